//! Cancelling a deletion that is still being tried.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::Change;
use crate::commands::shared::PolicyCoverage;
use crate::commands::shared::kube::Cluster;
use crate::json::Json;
use crate::ownership::{Identity, Object, Place, Tool, release};

/// The patch that ends the tries of the garbage collector, and of the object's tool.
pub(super) async fn keep(
    cluster: &Cluster,
    object: &Object<'_>,
    coverage: &PolicyCoverage<'_, '_>,
) -> Result<Change> {
    if object.is_terminating() {
        bail!("its deletion has begun, and Kubernetes cannot take that back");
    }
    let mut metadata = json!({"resourceVersion": object.metadata.get("resourceVersion").text()});
    let mut done = Vec::new();
    let mut advice = Vec::new();

    let mut staying = Vec::new();
    for owner in object.owner_references() {
        let identity = Identity::of_owner(owner, &object.namespace);
        if is_gone(cluster, &identity, owner).await? {
            done.push(format!(
                "no longer names the owner {}/{}",
                identity.kind, identity.name
            ));
        } else {
            staying.push(serde_json::from_str::<Value>(owner.raw())?);
        }
    }
    if !done.is_empty() {
        json_patch::merge(&mut metadata, &json!({"ownerReferences": staying}));
    } else if let Some(claim) = coverage.holding()
        && let Some(annotations) = telling_to_keep(claim.holder.manager.tool, object)
    {
        json_patch::merge(&mut metadata, &json!({"annotations": annotations}));
        if release::of_object(object).is_some() {
            done.push(format!(
                "is marked for upgrades of {} to leave it in place, but NOT for an uninstall",
                claim.holder
            ));
            advice.push(
                "`helm uninstall` goes by the chart alone. Before one, put the annotation \
                 helm.sh/resource-policy: keep into the chart, and upgrade."
                    .to_owned(),
            );
        } else {
            done.push(format!(
                "is marked for {} to leave it in place",
                claim.holder
            ));
        }
        advice.push(
            "The tool keeps its claim. To end that too: tenure release. To have it manage the \
             object again, revert the commit."
                .to_owned(),
        );
    }
    if done.is_empty() {
        let how = coverage
            .holding()
            .and_then(|claim| claim.holder.manager.tool.to_keep.as_ref());
        match how {
            Some(how) => bail!("its tool cannot be told on the object; {how}"),
            None => bail!("it has no owner that is gone, and no tool that can be told to leave it"),
        }
    }
    Ok(Change {
        patch: Some(json!({"metadata": metadata})),
        outcome: done.join(", and "),
        advice,
    })
}

/// An owner that is terminating counts, since it may be waiting for this very object.
async fn is_gone(cluster: &Cluster, owner: &Identity, reference: Json<'_>) -> Result<bool> {
    let Some(served) = cluster.catalog.in_any_version(&owner.group, &owner.kind) else {
        return Ok(cluster.catalog.unavailable.is_empty());
    };
    let api = served.api(&cluster.client, Some(&owner.namespace));
    let Some(live) = api.get_metadata_opt(&owner.name).await? else {
        return Ok(true);
    };
    let is_the_same = live.metadata.uid.as_deref() == Some(&reference.get("uid").text());
    Ok(!is_the_same || live.metadata.deletion_timestamp.is_some())
}

/// The annotations with which `tool` leaves an object in place. A list of options keeps its others.
fn telling_to_keep(tool: &Tool, object: &Object<'_>) -> Option<Value> {
    if tool.keep_with.is_empty() {
        return None;
    }
    let annotations = tool.keep_with.iter().map(|(key, wanted)| {
        let present = object.map(Place::Annotations).get(key).text();
        let mut options: Vec<_> = wanted.split(',').collect();
        for option in present.split(',').map(str::trim) {
            if let Some((name, _)) = option.split_once('=')
                && !wanted.contains(&format!("{name}="))
            {
                options.push(option);
            }
        }
        (key.clone(), options.join(","))
    });
    Some(annotations.collect())
}
