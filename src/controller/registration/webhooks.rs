//! The few webhooks that serve any number of policies.
//!
//! One webhook, which fails open, sends every write that could matter, so each is judged and
//! recorded once. Another sends the updates that may need a patch. Those that fail closed decide
//! what is refused in an outage.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::Arc;

use serde_json::{Value, json};

use super::cel::TRUE;
use super::endpoint::Endpoint;
use super::filter::WriteFilter;
use super::outage::{ClosedPolicies, LabelsByNamespace};
use super::paths::PathToken;
use super::protection::{self, Protections};
use super::purpose::Purpose;
use super::resources::Resource;
use super::webhook::{EVERY_WRITE, TIMEOUT_SECONDS, Webhook, WriteShape};
use crate::ownership::Policy;
use crate::policy::{Mode, is_dns_label};
use crate::verdict::Suspended;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// All that the webhooks are made from, apart from the policies.
#[derive(Clone, PartialEq)]
pub(super) struct Setting {
    pub(super) resources: BTreeSet<Resource>,
    pub(super) namespaces: Arc<LabelsByNamespace>,
    pub(super) own_namespace: String,
    pub(super) endpoint: Endpoint,
    pub(super) bundle: String,
    pub(super) token: PathToken,
    pub(super) suspended: Suspended,
}

impl Setting {
    /// The mutating webhooks and the validating ones.
    pub(super) fn webhooks(&self, policies: &[&Policy]) -> [Vec<Value>; 2] {
        let mut mutating = self.mutating(policies);
        let mut validating = self.validating(policies);

        // These fail open: a policy can always be repaired, an Unlock that Tenure did not see is
        // void, and an exception counts only within what is delegated.
        mutating.push(self.for_own_resource(
            "unlocks",
            Purpose::Repairs,
            "unlocks",
            &["CREATE", "UPDATE"],
        ));
        validating.push(self.for_own_resource("unlocks", Purpose::Open, "unlocks", EVERY_WRITE));
        validating.push(self.for_own_resource(
            "exceptions",
            Purpose::Open,
            "ownershipexceptions",
            EVERY_WRITE,
        ));
        let mut for_policies =
            self.for_own_resource("policies", Purpose::Open, "ownershippolicies", EVERY_WRITE);
        json_patch::merge(&mut for_policies, &json!({"timeoutSeconds": 1}));
        validating.push(for_policies);

        if policies.iter().any(|policy| policy.enforces_protection()) {
            validating.push(self.protecting_policies(policies));
        }
        [mutating, validating]
    }

    fn for_own_resource(
        &self,
        name: &str,
        purpose: Purpose,
        resource: &str,
        operations: &[&str],
    ) -> Value {
        let rules = [rule("tenure.dev", &[resource.to_owned()], operations, "*")];
        self.bare(name, purpose, &rules)
    }

    fn protecting_policies(&self, policies: &[&Policy]) -> Value {
        let name = format!("{}-policies", Purpose::Protects.name());
        let mut webhook =
            self.for_own_resource(&name, Purpose::Protects, "ownershippolicies", &["DELETE"]);
        let conditions = match_conditions(&protection::conditions_for_a_policy(policies));
        json_patch::merge(&mut webhook, &json!({"matchConditions": conditions}));
        webhook
    }

    fn mutating(&self, policies: &[&Policy]) -> Vec<Value> {
        let enforced: Vec<_> = policies
            .iter()
            .copied()
            .filter(|policy| policy.mode == Mode::Enforce)
            .collect();
        let mut webhooks = Vec::new();
        for shape in [WriteShape::Namespaced, WriteShape::Cluster] {
            let condition = WriteFilter::of(&enforced).mutating(shape == WriteShape::Namespaced);
            let webhook = Webhook::failing_open(Purpose::Repairs, shape, &enforced, condition);
            self.add(&mut webhooks, &webhook);
        }
        webhooks
    }

    fn validating(&self, policies: &[&Policy]) -> Vec<Value> {
        if policies.is_empty() {
            return Vec::new();
        }
        let closed = ClosedPolicies::of(policies, &self.namespaces);
        let protections = Protections::of(policies);
        let by_selector = protections.by_namespace_selector();

        let mut webhooks = Vec::new();
        for shape in [
            WriteShape::Namespaced,
            WriteShape::Cluster,
            WriteShape::Contents,
        ] {
            let protecting = match shape {
                WriteShape::Namespaced => by_selector.as_slice(),
                _ => slice::from_ref(&protections),
            };
            let could_matter = match shape {
                WriteShape::Namespaced => WriteFilter::of(policies).validating(true),
                WriteShape::Cluster => WriteFilter::of(policies).validating(false),
                _ => TRUE.to_owned(),
            };

            let mut of_this_shape = Vec::new();
            for protections in protecting {
                if !protections.all.is_empty() {
                    of_this_shape.push(Webhook::protecting(protections, shape, &self.resources));
                }
            }
            if !closed.policies.is_empty() {
                of_this_shape.push(Webhook::failing_closed(&closed, shape));
            }
            of_this_shape.push(Webhook::failing_open(
                Purpose::Open,
                shape,
                policies,
                could_matter,
            ));

            let is_of_its_shape = shape.condition(policies);
            for mut webhook in of_this_shape {
                webhook
                    .conditions
                    .push(("is-of-its-shape", is_of_its_shape.clone()));
                self.add(&mut webhooks, &webhook);
            }
        }
        if policies.iter().any(|policy| policy.guards_deletions()) {
            let shape = WriteShape::Deletion;
            let could_matter = WriteFilter::of(policies).deleting();
            let mut webhook = Webhook::failing_open(Purpose::Open, shape, policies, could_matter);
            let is_of_its_shape = ("is-of-its-shape", shape.condition(policies));
            webhook.conditions.push(is_of_its_shape);
            self.add(&mut webhooks, &webhook);
        }
        webhooks
    }

    /// Adds nothing for a webhook that could match nothing.
    fn add(&self, webhooks: &mut Vec<Value>, webhook: &Webhook<'_>) {
        let Some(selector) = self.namespace_selector(webhook) else {
            return;
        };
        let rules = self.rules(webhook);
        if rules.is_empty() {
            return;
        }
        let name = webhook.unique_name(&selector, webhooks);
        let mut whole = self.bare(&name, webhook.purpose, &rules);
        let rest = json!({
            "namespaceSelector": selector,
            "matchConditions": match_conditions(&webhook.conditions),
            "timeoutSeconds": webhook.shape.timeout_seconds(),
        });
        json_patch::merge(&mut whole, &rest);
        webhooks.push(whole);
    }

    /// Nothing if the webhook is for namespaced objects, and no namespace is left for it.
    fn namespace_selector(&self, webhook: &Webhook<'_>) -> Option<Value> {
        let is_namespaced = webhook.shape == WriteShape::Namespaced;
        let mut expressions = Vec::new();
        if is_namespaced {
            expressions.extend(
                webhook
                    .requirements
                    .iter()
                    .map(|requirement| json!(requirement)),
            );
        }
        let by_name = match &webhook.names {
            None => json!({"key": NAME_LABEL, "operator": "NotIn", "values": [self.own_namespace]}),
            Some(names) => {
                // A name that is no DNS label is no namespace's, and the API server would refuse
                // the selector.
                let names: Vec<_> = names
                    .iter()
                    .filter(|name| is_dns_label(name) && **name != self.own_namespace)
                    .collect();
                if !names.is_empty() {
                    json!({"key": NAME_LABEL, "operator": "In", "values": names})
                } else if is_namespaced {
                    return None;
                } else {
                    json!({"key": NAME_LABEL, "operator": "DoesNotExist"})
                }
            }
        };
        expressions.push(by_name);
        Some(json!({"matchExpressions": expressions}))
    }

    /// One rule for each API group, unless its resources differ in scope or operations.
    fn rules(&self, webhook: &Webhook<'_>) -> Vec<Value> {
        let guarded = self
            .resources
            .iter()
            .filter(|resource| !resource.target().is_never_guarded(&self.own_namespace));
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for resource in guarded.filter(|resource| webhook.takes(resource)) {
            let scope = if resource.is_namespaced {
                "Namespaced"
            } else {
                "Cluster"
            };
            let key = (&resource.group, webhook.operations(resource), scope);
            groups.entry(key).or_default().push(resource.name());
        }
        groups
            .iter()
            .map(|((group, operations, scope), names)| rule(group, names, operations, scope))
            .collect()
    }

    fn bare(&self, name: &str, purpose: Purpose, rules: &[Value]) -> Value {
        let is_mutating = purpose == Purpose::Repairs;
        let phase = if is_mutating { "mutate" } else { "validate" };
        let path = purpose.call().path(&self.token);
        let mut webhook = json!({
            "name": format!("{name}.{phase}.tenure.dev"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": TIMEOUT_SECONDS,
            "failurePolicy": purpose.failure_policy(self.suspended),
            "matchPolicy": "Equivalent",
            "clientConfig": self.endpoint.client_config(&self.own_namespace, &path, &self.bundle),
            "rules": rules,
        });
        if is_mutating {
            json_patch::merge(&mut webhook, &json!({"reinvocationPolicy": "IfNeeded"}));
        }
        webhook
    }
}

fn match_conditions(conditions: &[(&str, String)]) -> Value {
    let needed = conditions
        .iter()
        .filter(|(_, expression)| expression != TRUE);
    needed
        .map(|(name, expression)| json!({"name": name, "expression": expression}))
        .collect()
}

fn rule(group: &str, resources: &[String], operations: &[&str], scope: &str) -> Value {
    json!({
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": resources,
        "operations": operations,
        "scope": scope,
    })
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;

    fn differing_policy(number: usize) -> Policy {
        let subjects = |role: &str| {
            json!([
                {"kind": "Group", "name": format!("oidc:*-{number}-{role}")},
                {"kind": "Group", "name": format!("{role}-{number}")},
                {"kind": "ServiceAccount", "namespace": format!("team-{number}"), "name": role},
            ])
        };
        let spec = json!({
            "mode": "Enforce",
            "failurePolicy": "Fail",
            "exempt": subjects("bot"),
            "match": {
                "namespaces": [format!("team-{number}-*")],
                "objectSelector": {"matchLabels": {"team": number.to_string()}},
            },
            "managers": [
                {"name": "flux", "preset": "Flux"},
                {"name": "hpa", "preset": "Autoscaler"},
                {"name": "sync", "preset": "ConfigSync"},
                {"name": "helm", "preset": "Helm", "subjects": subjects("helm")},
                {
                    "name": "op",
                    "subjects": subjects("op"),
                    "claim": {"controller": format!("Kind{number}.example.com")},
                },
                {
                    "name": "ci",
                    "subjects": subjects("ci"),
                    "fieldManagers": [format!("ci-{number}-*")],
                    "claim": {"label": format!("example.com/ci-{number}")},
                },
            ],
            "fields": [{
                "path": format!("data.k{number}"),
                "owner": "op",
                "match": {"resources": ["configmaps"]},
            }],
        });
        let policy = json!({
            "apiVersion": "tenure.dev/v1alpha1",
            "kind": "OwnershipPolicy",
            "metadata": {"name": format!("p{number}")},
            "spec": spec,
        });
        Policy::from_document(policy).unwrap()
    }

    #[test]
    fn with_500_differing_policies_each_condition_fits_on_a_screen_apart_from_its_names() {
        let resource = |plural: &str, is_namespaced| Resource {
            group: String::new(),
            plural: plural.to_owned(),
            subresource: String::new(),
            is_namespaced,
        };
        let setting = Setting {
            resources: [resource("configmaps", true), resource("namespaces", false)].into(),
            namespaces: Arc::new(
                (0..500)
                    .map(|number| (format!("team-{number}-a"), BTreeMap::new()))
                    .collect(),
            ),
            own_namespace: "tenure-system".to_owned(),
            endpoint: Endpoint::Service,
            bundle: String::new(),
            token: PathToken::random().unwrap(),
            suspended: Suspended::Nothing,
        };
        let policies: Vec<_> = (0..500).map(differing_policy).collect();
        let webhooks = setting.webhooks(&Vec::from_iter(&policies)).concat();
        assert!(webhooks.len() < 20, "{} webhooks", webhooks.len());
        let names = Regex::new(r"in \['[^\]]*\]|matches\('[^']*'\)").unwrap();
        let conditions = webhooks
            .iter()
            .filter_map(|webhook| webhook.get("matchConditions")?.as_array())
            .flatten();
        let conditions: Vec<_> = conditions
            .filter_map(|condition| condition.get("expression")?.as_str())
            .collect();
        assert!(
            conditions
                .iter()
                .any(|condition| condition.contains("example.com/ci-499"))
        );
        for condition in conditions {
            let logic = names.replace_all(condition, "NAMES");
            assert!(condition.len() < 100_000, "{logic}");
            assert!(
                logic.lines().count() <= 60 && logic.lines().all(|line| line.len() <= 160),
                "{logic}"
            );
        }
    }
}
