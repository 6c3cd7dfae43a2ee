//! The kinds whose objects Tenure would not see in a Namespace or CRD that is being deleted.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::authorization::v1::ResourceAttributes;

use super::facts::may;
use crate::commands::shared::Coverage;
use crate::commands::shared::kube::Cluster;
use crate::json::Document;
use crate::k8s::catalog::Served;
use crate::ownership::{Object, Policy};
use crate::policy::Target;
use crate::simulator::Policies;

/// Those that are protected or have held objects, and that Tenure, installed in `namespace`, may not list.
pub(crate) async fn unlistable(
    cluster: &Cluster,
    policies: &Policies,
    namespace: &str,
) -> Result<Vec<String>> {
    let can_be_inside = |served: &&Served| {
        let target = served.target();
        (served.is_namespaced || target.is_custom())
            && (!target.is("", "secrets") || is_protected(&target, policies))
            && policies
                .own
                .iter()
                .any(|policy| policy.scope.has_resource(&target.group, &target.resource))
    };
    let if_hidden = async |served: &Served| {
        let (group, resource) = (
            Some(served.resource.group.clone()),
            Some(served.resource.plural.clone()),
        );
        let listing = ResourceAttributes {
            verb: Some("list".to_owned()),
            group,
            resource,
            ..ResourceAttributes::default()
        };
        if may(&cluster.client, namespace, listing).await? {
            return Ok(None);
        }
        let mut matters = is_protected(&served.target(), policies);
        if !matters {
            let look = async |object| {
                matters |= is_held(
                    &Object::new(Document::of(&object)?.root()),
                    served,
                    policies,
                );
                Ok(())
            };
            cluster.for_each(served, None, None, look).await?;
        }
        anyhow::Ok(matters.then(|| served.name()))
    };
    let kinds = futures::stream::iter(cluster.guardable(false, policies).filter(can_be_inside));
    let answers: Vec<_> = kinds.map(if_hidden).buffered(8).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

fn is_protected(kind: &Target<'_>, policies: &Policies) -> bool {
    policies
        .own
        .iter()
        .flat_map(Policy::protections)
        .any(|protection| protection.has_resource(&kind.group, &kind.resource))
}

fn is_held(object: &Object<'_>, served: &Served, policies: &Policies) -> bool {
    let coverage = Coverage::of(object, &served.resource.plural, policies);
    !coverage.policy_names().is_empty()
        && coverage
            .holding()
            .is_some_and(|claim| claim.guards_against_deletion(object))
}
