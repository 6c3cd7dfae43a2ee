//! The rights that Tenure needs, which are those that its roles ship with.

use std::fmt;

use anyhow::Result;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::install::manifests::{self, Parameters};

#[derive(Debug)]
pub(crate) struct Right(pub(crate) ResourceAttributes);

/// `patch ownershippolicies.tenure.dev/status`, `get secrets tenure-tls`
impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ResourceAttributes {
            verb,
            resource,
            group,
            subresource,
            name,
            ..
        } = &self.0;
        for (separator, part) in [
            ("", verb),
            (" ", resource),
            (".", group),
            ("/", subresource),
            (" ", name),
        ] {
            if let Some(part) = part
                && !part.is_empty()
            {
                write!(f, "{separator}{part}")?;
            }
        }
        Ok(())
    }
}

fn granted_by(rule: &PolicyRule, namespace: Option<&String>, rights: &mut Vec<Right>) {
    let names = match &rule.resource_names {
        Some(names) => names.iter().map(Some).collect(),
        None => vec![None],
    };
    for group in rule.api_groups.iter().flatten() {
        for resource in rule.resources.iter().flatten() {
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            for verb in &rule.verbs {
                for &name in &names {
                    rights.push(Right(ResourceAttributes {
                        verb: Some(verb.clone()),
                        group: Some(group.clone()),
                        resource: Some(resource.to_owned()),
                        subresource: Some(subresource.to_owned()),
                        name: name.cloned(),
                        namespace: namespace.cloned(),
                        ..ResourceAttributes::default()
                    }));
                }
            }
        }
    }
}

/// For an installation in `namespace`.
pub(crate) fn needed(namespace: &str) -> Result<Vec<Right>> {
    let parameters = Parameters {
        namespace: namespace.to_owned(),
        image: String::new(),
        replicas: 1,
        issuer: None,
    };
    let mut rights = Vec::new();
    for object in manifests::build(&parameters)? {
        // The other roles are for users.
        if object.metadata.name.as_deref() != Some(manifests::NAME) {
            continue;
        }
        let Some(rules) = object.data.get("rules") else {
            continue;
        };
        for rule in serde_json::from_value::<Vec<PolicyRule>>(rules.clone())? {
            granted_by(&rule, object.metadata.namespace.as_ref(), &mut rights);
        }
    }
    Ok(rights)
}
