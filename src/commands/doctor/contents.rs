//! The kinds whose objects Tenure would not see when it asks what a deletion takes along.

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

/// Those with held objects that Tenure, installed in `namespace`, may not list, and the protected
/// ones that it may not both list and watch.
pub(crate) async fn unlistable(
    cluster: &Cluster,
    policies: &Policies,
    namespace: &str,
) -> Result<Vec<String>> {
    let kinds = cluster
        .guardable(false, policies)
        .filter(|served| can_go_along(served, policies));
    let answers: Vec<_> = futures::stream::iter(kinds)
        .map(|served| name_if_hidden(cluster, policies, namespace, served))
        .buffered(8)
        .try_collect()
        .await?;
    Ok(answers.into_iter().flatten().collect())
}

fn can_go_along(served: &Served, policies: &Policies) -> bool {
    let target = served.target();
    let is_listed_if_held =
        (served.is_namespaced || target.is_custom()) && !target.is("", "secrets");
    (is_listed_if_held || is_protected(&target, policies))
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
    let may_list = may(&cluster.client, namespace, access("list", served)).await?;
    let is_hidden = if is_protected(&served.target(), policies) {
        // Pods are never watched for their owners.
        let is_watched = !served.target().is("", "pods");
        !may_list
            || (is_watched && !may(&cluster.client, namespace, access("watch", served)).await?)
    } else {
        !may_list && has_a_held_object(cluster, served, policies).await?
    };
    Ok(is_hidden.then(|| served.name()))
}

fn access(verb: &str, served: &Served) -> ResourceAttributes {
    ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(served.resource.group.clone()),
        resource: Some(served.resource.plural.clone()),
        ..ResourceAttributes::default()
    }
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
