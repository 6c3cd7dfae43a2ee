//! The kinds whose objects Tenure would not see in a Namespace or CRD that is being deleted.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::authorization::v1::ResourceAttributes;

use super::facts::may;
use crate::commands::shared::PolicyCoverage;
use crate::commands::shared::kube::Cluster;
use crate::json::Document;
use crate::k8s::catalog::Served;
use crate::ownership::{Object, Policy};
use crate::policy::Target;
use crate::simulator::Policies;

/// Those that are protected or have held objects, and that Tenure, installed in `namespace`, may
/// not list.
pub(crate) async fn unlistable(
    cluster: &Cluster,
    policies: &Policies,
    namespace: &str,
) -> Result<Vec<String>> {
    let kinds = cluster
        .guardable(false, policies)
        .filter(|served| can_be_inside(served, policies));
    let answers: Vec<_> = futures::stream::iter(kinds)
        .map(|served| name_if_hidden(cluster, policies, namespace, served))
        .buffered(8)
        .try_collect()
        .await?;
    Ok(answers.into_iter().flatten().collect())
}

fn can_be_inside(served: &Served, policies: &Policies) -> bool {
    let target = served.target();
    (served.is_namespaced || target.is_custom())
        && (!target.is("", "secrets") || is_protected(&target, policies))
        && policies
            .own
            .iter()
            .any(|policy| policy.scope.has_resource(&target.group, &target.resource))
}

async fn name_if_hidden(
    cluster: &Cluster,
    policies: &Policies,
    namespace: &str,
    served: &Served,
) -> Result<Option<String>> {
    let listing = ResourceAttributes {
        verb: Some("list".to_owned()),
        group: Some(served.resource.group.clone()),
        resource: Some(served.resource.plural.clone()),
        ..ResourceAttributes::default()
    };
    if may(&cluster.client, namespace, listing).await? {
        return Ok(None);
    }
    let matters = is_protected(&served.target(), policies)
        || has_a_held_object(cluster, served, policies).await?;
    Ok(matters.then(|| served.name()))
}

async fn has_a_held_object(
    cluster: &Cluster,
    served: &Served,
    policies: &Policies,
) -> Result<bool> {
    let mut found = false;
    cluster
        .for_each(served, None, None, async |object| {
            let document = Document::of(&object)?;
            found |= is_held(&Object::new(document.root()), served, policies);
            Ok(())
        })
        .await?;
    Ok(found)
}

fn is_protected(kind: &Target<'_>, policies: &Policies) -> bool {
    policies
        .own
        .iter()
        .flat_map(Policy::protections)
        .any(|protection| protection.has_resource(&kind.group, &kind.resource))
}

fn is_held(object: &Object<'_>, served: &Served, policies: &Policies) -> bool {
    let coverage = PolicyCoverage::of(object, &served.resource.plural, policies);
    !coverage.policy_names().is_empty()
        && coverage
            .holding()
            .is_some_and(|claim| claim.guards_against_deletion(object))
}
