//! The few webhooks that serve any number of policies.
//!
//! One webhook, which fails open, sends every write that could matter, so each is judged and recorded once. Another
//! sends the updates that may need a patch. Those that fail closed decide what is refused in an outage.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::Arc;

use serde_json::{Value, json};

use super::cel::{TRUE, any, not, only_if};
use super::endpoint::Endpoint;
use super::filter::Filter;
use super::live::name_of;
use super::outage::{Closed, NamespaceLabels, common_selector, plain_names};
use super::paths::Token;
use super::protection::{self, Protections};
use super::purpose::Purpose;
use super::resources::Resource;
use super::write;
use crate::fields::text::digest;
use crate::ownership::{Policy, Protection};
use crate::policy::{Mode, Requirement, Selector, is_dns_label};
use crate::verdict::Suspended;

/// Shorter than any leader election's deadline.
const TIMEOUT_SECONDS: u8 = 3;
/// Listing all that a large namespace holds takes longer, and no controller's life depends on such a write.
const SEARCH_TIMEOUT_SECONDS: u8 = 10;
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const EVERY_WRITE: &[&str] = &["CREATE", "UPDATE", "DELETE"];

/// All that the webhooks are made from, apart from the policies.
#[derive(Clone, PartialEq)]
pub(super) struct Setting {
    pub(super) resources: BTreeSet<Resource>,
    pub(super) namespaces: Arc<NamespaceLabels>,
    pub(super) own_namespace: String,
    pub(super) endpoint: Endpoint,
    pub(super) bundle: String,
    pub(super) token: Token,
    pub(super) suspended: Suspended,
}

/// Each write to a user's object is of one shape, and each shape has webhooks of its own.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Namespaced,
    /// These are apart, since the API server would select a Namespace by its new labels only.
    Cluster,
    /// A write to a Namespace or a CRD that is judged by what is in it.
    Contents,
}

/// One webhook for users' objects.
struct Webhook<'a> {
    purpose: Purpose,
    shape: Shape,
    /// The resources that it is for, apart from their shape.
    resources: Box<dyn Fn(&Resource) -> bool + 'a>,
    /// What it asks of a namespace's labels.
    requirements: Vec<Requirement>,
    /// The only namespaces that it is for.
    names: Option<BTreeSet<&'a str>>,
    conditions: Vec<(&'static str, String)>,
}

impl<'a> Webhook<'a> {
    fn failing_open(
        purpose: Purpose,
        shape: Shape,
        policies: &'a [&'a Policy],
        condition: String,
    ) -> Self {
        Self {
            purpose,
            shape,
            resources: Box::new(move |resource| is_guarded_by(policies, resource, purpose)),
            requirements: common_selector(policies)
                .into_iter()
                .flat_map(Selector::requirements)
                .collect(),
            names: plain_names(policies).filter(|_| shape == Shape::Namespaced),
            conditions: vec![("could-matter", condition)],
        }
    }

    fn failing_closed(closed: &'a Closed<'a>, shape: Shape) -> Self {
        Self {
            purpose: Purpose::Closed,
            shape,
            resources: Box::new(|resource| {
                is_guarded_by(&closed.policies, resource, Purpose::Closed)
            }),
            requirements: common_selector(&closed.policies)
                .into_iter()
                .flat_map(Selector::requirements)
                .collect(),
            names: closed.names.clone(),
            conditions: closed.conditions(shape == Shape::Namespaced),
        }
    }

    fn protecting(
        protections: &'a Protections<'a>,
        shape: Shape,
        served: &BTreeSet<Resource>,
    ) -> Self {
        let is_protected = |resource: &Resource| {
            let is_in_reach = resource.is_namespaced || resource.target().is_namespace();
            resource.subresource != "scale"
                && protections.all.iter().any(|protection| {
                    protection.has_resource(&resource.group, &resource.plural)
                        && (is_in_reach || !protection.is_limited_to_namespaces())
                })
        };
        Self {
            purpose: Purpose::Protects,
            shape,
            resources: Box::new(is_protected),
            requirements: protections.requirements.clone(),
            names: None,
            conditions: protections.conditions(shape == Shape::Namespaced, served),
        }
    }

    fn takes(&self, resource: &Resource) -> bool {
        let target = resource.target();
        let is_for_this_purpose = match &*resource.subresource {
            // Tenure only records these, so neither a drain nor `kubectl debug` ever waits for it.
            "eviction" | "ephemeralcontainers" => self.purpose == Purpose::Open,
            // The API server drops changes to a custom resource's metadata here, so there is nothing to judge. But it
            // does credit the writer with those fields, which would end a claim unless `/mutate` gave them back.
            "status" if target.is_custom() => self.purpose == Purpose::Repairs,
            _ => true,
        };
        is_for_this_purpose
            && match self.shape {
                Shape::Namespaced => resource.is_namespaced && (self.resources)(resource),
                Shape::Cluster => !resource.is_namespaced && (self.resources)(resource),
                // Whether or not a policy matches the container itself.
                Shape::Contents => {
                    target.is_namespace()
                        || (target.is_a_container() && resource.subresource.is_empty())
                }
            }
    }

    fn operations(&self) -> &'static [&'static str] {
        match self.purpose {
            Purpose::Repairs => &["UPDATE"],
            Purpose::Open | Purpose::Closed if self.shape != Shape::Contents => EVERY_WRITE,
            _ => &["UPDATE", "DELETE"],
        }
    }
}

fn is_guarded_by(policies: &[&Policy], resource: &Resource, purpose: Purpose) -> bool {
    let is_in_reach = resource.is_namespaced || resource.target().is_namespace();
    policies
        .iter()
        .any(|policy| match (&*resource.group, &*resource.plural) {
            ("", "secrets") if purpose != Purpose::Repairs => policy.needs_resource("", "secrets"),
            (group, plural) => {
                policy.scope.has_resource(group, plural)
                    && (is_in_reach || !policy.scope.is_limited_to_namespaces())
            }
        })
}

impl Setting {
    /// The mutating webhooks and the validating ones.
    pub(super) fn webhooks(&self, policies: &[&Policy]) -> [Vec<Value>; 2] {
        let enforced: Vec<_> = policies
            .iter()
            .copied()
            .filter(|policy| policy.mode == Mode::Enforce)
            .collect();
        let mut mutating = Vec::new();
        for shape in [Shape::Namespaced, Shape::Cluster] {
            let condition = Filter(&enforced).mutating(shape == Shape::Namespaced);
            self.add(
                &mut mutating,
                Webhook::failing_open(Purpose::Repairs, shape, &enforced, condition),
            );
        }
        let mut validating = self.validating(policies);

        // These fail open: a policy can always be repaired, an Unlock that Tenure did not see is void, and an
        // exception counts only within what is delegated.
        let own = |resource: &str, operations| {
            [rule("tenure.dev", &[resource.to_owned()], operations, "*")]
        };
        mutating.push(self.bare(
            "unlocks",
            Purpose::Repairs,
            &own("unlocks", &["CREATE", "UPDATE"]),
        ));
        validating.push(self.bare("unlocks", Purpose::Open, &own("unlocks", EVERY_WRITE)));
        validating.push(self.bare(
            "exceptions",
            Purpose::Open,
            &own("ownershipexceptions", EVERY_WRITE),
        ));
        let mut of_policies = self.bare(
            "policies",
            Purpose::Open,
            &own("ownershippolicies", EVERY_WRITE),
        );
        json_patch::merge(&mut of_policies, &json!({"timeoutSeconds": 1}));
        validating.push(of_policies);

        if policies.iter().any(|policy| policy.enforces_protection()) {
            let name = format!("{}-policies", Purpose::Protects.name());
            let mut webhook = self.bare(
                &name,
                Purpose::Protects,
                &own("ownershippolicies", &["DELETE"]),
            );
            let conditions = match_conditions(&protection::conditions_for_a_policy(policies));
            json_patch::merge(&mut webhook, &json!({"matchConditions": conditions}));
            validating.push(webhook);
        }
        [mutating, validating]
    }

    fn validating(&self, policies: &[&Policy]) -> Vec<Value> {
        let closed = Closed::of(policies, &self.namespaces);
        let protections = Protections::of(policies);
        let by_selector = protections.by_namespace_selector();
        let labels_protect = policies
            .iter()
            .flat_map(|policy| policy.protections())
            .any(Protection::selects_namespaces);
        let is_judged_by_its_contents = any([
            write::deletes_a_container(),
            only_if(labels_protect, write::relabels_a_namespace()),
        ]);

        let mut webhooks = Vec::new();
        for shape in [Shape::Namespaced, Shape::Cluster, Shape::Contents]
            .into_iter()
            .filter(|_| !policies.is_empty())
        {
            let (protecting, condition, is_its_shape) = match shape {
                Shape::Namespaced => (
                    &*by_selector,
                    Filter(policies).validating(true),
                    TRUE.to_owned(),
                ),
                Shape::Cluster => (
                    slice::from_ref(&protections),
                    Filter(policies).validating(false),
                    not(&is_judged_by_its_contents),
                ),
                Shape::Contents => (
                    slice::from_ref(&protections),
                    TRUE.to_owned(),
                    is_judged_by_its_contents.clone(),
                ),
            };
            let protecting = protecting
                .iter()
                .filter(|protections| !protections.all.is_empty());
            let of_this_shape = (protecting
                .map(|protections| Webhook::protecting(protections, shape, &self.resources)))
            .chain((!closed.policies.is_empty()).then(|| Webhook::failing_closed(&closed, shape)))
            .chain([Webhook::failing_open(
                Purpose::Open,
                shape,
                policies,
                condition,
            )]);
            for mut webhook in of_this_shape {
                webhook
                    .conditions
                    .push(("is-of-its-shape", is_its_shape.clone()));
                self.add(&mut webhooks, webhook);
            }
        }
        webhooks
    }

    /// Adds nothing for a webhook that could match nothing.
    fn add(&self, webhooks: &mut Vec<Value>, mut webhook: Webhook<'_>) {
        let is_namespaced = webhook.shape == Shape::Namespaced;
        let (rules, mut by_name) = (
            self.rules(&webhook),
            json!({"key": NAME_LABEL, "operator": "NotIn", "values": [self.own_namespace]}),
        );
        if let Some(names) = &mut webhook.names {
            // No namespace has any other name, and the API server would refuse the selector.
            names.retain(|name| is_dns_label(name) && *name != self.own_namespace);
            match (names.is_empty(), is_namespaced) {
                (true, true) => return,
                (true, false) => by_name = json!({"key": NAME_LABEL, "operator": "DoesNotExist"}),
                (false, _) => {
                    by_name = json!({"key": NAME_LABEL, "operator": "In", "values": names});
                }
            }
        }
        if rules.is_empty() {
            return;
        }
        let by_labels = webhook.requirements.iter().filter(|_| is_namespaced);
        let selector = json!({"matchExpressions": by_labels.map(|one| json!(one)).chain([by_name]).collect::<Value>()});

        let (shape, timeout) = match webhook.shape {
            Shape::Namespaced => ("", TIMEOUT_SECONDS),
            Shape::Cluster => ("-cluster", TIMEOUT_SECONDS),
            Shape::Contents => ("-contents", SEARCH_TIMEOUT_SECONDS),
        };
        // A selector that a cloud provider has added to is left alone. A changed one therefore needs a new name.
        let fingerprint: String = digest(&selector.to_string()).chars().take(8).collect();
        let name = format!("{}{shape}-{fingerprint}", webhook.purpose.name());
        let name = match webhooks
            .iter()
            .filter(|other| name_of(other).starts_with(&name))
            .count()
        {
            0 => name,
            earlier => format!("{name}-{earlier}"),
        };
        let mut whole = self.bare(&name, webhook.purpose, &rules);
        let conditions = match_conditions(&webhook.conditions);
        let rest = json!({"namespaceSelector": selector, "matchConditions": conditions, "timeoutSeconds": timeout});
        json_patch::merge(&mut whole, &rest);
        webhooks.push(whole);
    }

    /// One rule for each API group.
    fn rules(&self, webhook: &Webhook<'_>) -> Vec<Value> {
        let guarded = self
            .resources
            .iter()
            .filter(|resource| !resource.target().is_never_guarded(&self.own_namespace));
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for resource in guarded.filter(|resource| webhook.takes(resource)) {
            groups
                .entry(&resource.group)
                .or_default()
                .push(resource.name());
        }
        let scope = if webhook.shape == Shape::Namespaced {
            "Namespaced"
        } else {
            "Cluster"
        };
        groups
            .iter()
            .map(|(group, names)| rule(group, names, webhook.operations(), scope))
            .collect()
    }

    fn bare(&self, name: &str, purpose: Purpose, rules: &[Value]) -> Value {
        let is_mutating = purpose == Purpose::Repairs;
        let path = purpose.call().path(&self.token);
        let mut webhook = json!({
            "name": format!("{name}.{}.tenure.dev", if is_mutating { "mutate" } else { "validate" }),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": TIMEOUT_SECONDS,
            "failurePolicy": purpose.failure_policy(self.suspended),
            "matchPolicy": "Equivalent",
            "clientConfig": self.endpoint.client_config(&self.own_namespace, &path, &self.bundle),
            "rules": rules,
        });
        json_patch::merge(
            &mut webhook,
            &json!({"reinvocationPolicy": is_mutating.then_some("IfNeeded")}),
        );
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
    json!({"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": operations, "scope": scope})
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;

    fn differing_policy(number: usize) -> Policy {
        let subjects = |role: &str| {
            json!([{"kind": "Group", "name": format!("oidc:*-{number}-{role}")}, {"kind": "Group", "name": format!("{role}-{number}")},
                {"kind": "ServiceAccount", "namespace": format!("team-{number}"), "name": role}])
        };
        let spec = json!({"mode": "Enforce", "failurePolicy": "Fail", "exempt": subjects("bot"),
            "match": {"namespaces": [format!("team-{number}-*")], "objectSelector": {"matchLabels": {"team": number.to_string()}}},
            "managers": [
                {"name": "flux", "preset": "Flux"}, {"name": "hpa", "preset": "Autoscaler"}, {"name": "sync", "preset": "ConfigSync"},
                {"name": "helm", "preset": "Helm", "subjects": subjects("helm")},
                {"name": "op", "subjects": subjects("op"), "claim": {"controller": format!("Kind{number}.example.com")}},
                {"name": "ci", "subjects": subjects("ci"), "fieldManagers": [format!("ci-{number}-*")],
                    "claim": {"label": format!("example.com/ci-{number}")}}],
            "fields": [{"path": format!("data.k{number}"), "owner": "op", "match": {"resources": ["configmaps"]}}]});
        let metadata = json!({"name": format!("p{number}")});
        let policy = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "OwnershipPolicy", "metadata": metadata, "spec": spec});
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
            token: Token::random().unwrap(),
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
