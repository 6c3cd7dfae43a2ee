//! One webhook for users' objects: which writes it takes, and on what conditions.

use std::collections::BTreeSet;

use serde_json::Value;

use super::cel::{TRUE, any, not, only_if};
use super::live::name_of;
use super::outage::{ClosedPolicies, common_selector, plain_names};
use super::protection::Protections;
use super::purpose::Purpose;
use super::request;
use super::resources::Resource;
use crate::fields::text::digest;
use crate::ownership::{Policy, Protection};
use crate::policy::{Requirement, Selector};

/// Shorter than any leader election's deadline.
pub(super) const TIMEOUT_SECONDS: u8 = 3;
/// Listing all that a large namespace holds takes longer, and no controller's life depends on such
/// a write.
const SEARCH_TIMEOUT_SECONDS: u8 = 10;
pub(super) const EVERY_WRITE: &[&str] = &["CREATE", "UPDATE", "DELETE"];

/// Each write to a user's object is of one shape, and each shape has webhooks of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WriteShape {
    Namespaced,
    /// These are apart, since the API server would select a Namespace by its new labels only.
    Cluster,
    /// A write to a Namespace or a CRD that is judged by what is in it.
    Contents,
    /// Where a policy protects or limits, the other deletions are apart too, since they count in any
    /// namespace. Pods and Secrets are left to the first shape, which sends few of them.
    Deletion,
}

impl WriteShape {
    fn name_suffix(self) -> &'static str {
        match self {
            Self::Namespaced => "",
            Self::Cluster => "-cluster",
            Self::Contents => "-contents",
            Self::Deletion => "-deletions",
        }
    }

    pub(super) fn timeout_seconds(self) -> u8 {
        match self {
            Self::Namespaced | Self::Cluster | Self::Deletion => TIMEOUT_SECONDS,
            Self::Contents => SEARCH_TIMEOUT_SECONDS,
        }
    }

    /// Whether a write that the webhook's rules let through is of this shape.
    pub(super) fn condition(self, policies: &[&Policy]) -> String {
        match self {
            Self::Namespaced => TRUE.to_owned(),
            Self::Cluster => not(&is_judged_by_its_contents(policies)),
            Self::Contents => is_judged_by_its_contents(policies),
            Self::Deletion => not(&request::deletes_a_container()),
        }
    }
}

fn is_judged_by_its_contents(policies: &[&Policy]) -> String {
    let protects = policies.iter().any(|policy| !policy.protected.is_empty());
    let labels_protect = policies
        .iter()
        .flat_map(|policy| policy.protections())
        .any(Protection::selects_namespaces);
    any([
        request::deletes_a_container(),
        request::changes_a_definition(),
        only_if(labels_protect, request::relabels_a_namespace()),
        only_if(protects, request::marks_a_namespace_deletable()),
    ])
}

pub(super) struct Webhook<'a> {
    pub(super) purpose: Purpose,
    pub(super) shape: WriteShape,
    /// The resources that it is for, apart from their shape.
    resources: Box<dyn Fn(&Resource) -> bool + 'a>,
    /// What it asks of a namespace's labels.
    pub(super) requirements: Vec<Requirement>,
    /// The only namespaces that it is for.
    pub(super) names: Option<BTreeSet<&'a str>>,
    pub(super) conditions: Vec<(&'static str, String)>,
    /// Whether there is another webhook for [`WriteShape::Deletion`].
    leaves_deletions: bool,
}

impl<'a> Webhook<'a> {
    pub(super) fn failing_open(
        purpose: Purpose,
        shape: WriteShape,
        policies: &'a [&'a Policy],
        condition: String,
    ) -> Self {
        Self {
            purpose,
            shape,
            resources: Box::new(move |resource| is_guarded_by(policies, resource, purpose)),
            requirements: common_requirements(policies),
            names: match shape {
                WriteShape::Namespaced => plain_names(policies),
                _ => None,
            },
            conditions: vec![("could-matter", condition)],
            leaves_deletions: policies.iter().any(|policy| policy.guards_deletions()),
        }
    }

    pub(super) fn failing_closed(closed: &'a ClosedPolicies<'a>, shape: WriteShape) -> Self {
        Self {
            purpose: Purpose::Closed,
            shape,
            resources: Box::new(|resource| {
                is_guarded_by(&closed.policies, resource, Purpose::Closed)
            }),
            requirements: common_requirements(&closed.policies),
            names: closed.names.clone(),
            conditions: closed.conditions(shape == WriteShape::Namespaced),
            leaves_deletions: false,
        }
    }

    pub(super) fn protecting(
        protections: &'a Protections<'a>,
        shape: WriteShape,
        served: &BTreeSet<Resource>,
    ) -> Self {
        Self {
            purpose: Purpose::Protects,
            shape,
            resources: Box::new(|resource| is_protected_by(protections, resource)),
            requirements: protections.requirements.clone(),
            names: None,
            conditions: protections.conditions(shape == WriteShape::Namespaced, served),
            leaves_deletions: false,
        }
    }

    pub(super) fn takes(&self, resource: &Resource) -> bool {
        let target = resource.target();
        let is_for_this_purpose = match &*resource.subresource {
            // Tenure only records these, so neither a drain nor `kubectl debug` ever waits for it.
            "eviction" | "ephemeralcontainers" => self.purpose == Purpose::Open,
            // The API server drops changes to a custom resource's metadata here, so there is
            // nothing to judge. But it does credit the writer with those fields, which would end a
            // claim unless `/mutate` gave them back.
            "status" if target.is_custom() => self.purpose == Purpose::Repairs,
            _ => true,
        };
        if !is_for_this_purpose {
            return false;
        }
        match self.shape {
            WriteShape::Namespaced => resource.is_namespaced && (self.resources)(resource),
            WriteShape::Cluster => !resource.is_namespaced && (self.resources)(resource),
            WriteShape::Deletion => {
                resource.subresource.is_empty() && has_its_deletions_apart(resource)
            }
            // Whether or not a policy matches the container itself.
            WriteShape::Contents => {
                target.is_namespace()
                    || (target.is_a_container() && resource.subresource.is_empty())
            }
        }
    }

    /// A selector that a cloud provider has added to is left alone. A changed one therefore needs a
    /// new name.
    pub(super) fn unique_name(&self, selector: &Value, earlier: &[Value]) -> String {
        let fingerprint: String = digest(&selector.to_string()).chars().take(8).collect();
        let suffix = self.shape.name_suffix();
        let name = format!("{}{suffix}-{fingerprint}", self.purpose.name());
        let namesakes = earlier
            .iter()
            .filter(|other| name_of(other).starts_with(&name))
            .count();
        if namesakes == 0 {
            name
        } else {
            format!("{name}-{namesakes}")
        }
    }

    pub(super) fn operations(&self, resource: &Resource) -> &'static [&'static str] {
        match (self.purpose, self.shape) {
            (Purpose::Repairs, _) => &["UPDATE"],
            (_, WriteShape::Deletion) => &["DELETE"],
            (Purpose::Protects, _) | (_, WriteShape::Contents) => &["UPDATE", "DELETE"],
            _ if self.leaves_deletions && has_its_deletions_apart(resource) => {
                &["CREATE", "UPDATE"]
            }
            _ => EVERY_WRITE,
        }
    }
}

fn has_its_deletions_apart(resource: &Resource) -> bool {
    let target = resource.target();
    !target.is("", "pods") && !target.is("", "secrets")
}

fn common_requirements(policies: &[&Policy]) -> Vec<Requirement> {
    common_selector(policies)
        .into_iter()
        .flat_map(Selector::requirements)
        .collect()
}

/// Whether a scope that is limited to namespaces can match it.
fn is_in_a_namespace(resource: &Resource) -> bool {
    resource.is_namespaced || resource.target().is_namespace()
}

/// GKE Autopilot refuses a mutating webhook that names one of these, and Tenure could not register.
fn is_barred_from_mutation(resource: &Resource) -> bool {
    let target = resource.target();
    target.is("", "persistentvolumes")
        || target.is("certificates.k8s.io", "certificatesigningrequests")
}

/// Whether a `Defer` or `Share` rule is for this very resource.
fn patches_by_name(policy: &Policy, resource: &Resource) -> bool {
    let mut patching = policy.rules.iter().filter(|rule| rule.patches());
    patching.any(|rule| {
        let mut patterns = rule.scope.resources.iter().chain(&policy.scope.resources);
        patterns.any(|pattern| {
            pattern.resource.is_literal() && pattern.matches(&resource.group, &resource.plural)
        })
    })
}

fn is_guarded_by(policies: &[&Policy], resource: &Resource, purpose: Purpose) -> bool {
    let Resource { group, plural, .. } = resource;
    if group.is_empty() && plural == "secrets" && purpose != Purpose::Repairs {
        return policies
            .iter()
            .any(|policy| policy.needs_resource("", "secrets"));
    }
    if purpose == Purpose::Repairs && is_barred_from_mutation(resource) {
        return policies
            .iter()
            .any(|policy| patches_by_name(policy, resource));
    }
    let is_in_reach = is_in_a_namespace(resource);
    policies.iter().any(|policy| {
        policy.scope.has_resource(group, plural)
            && (is_in_reach || !policy.scope.is_limited_to_namespaces())
    })
}

fn is_protected_by(protections: &Protections<'_>, resource: &Resource) -> bool {
    if resource.subresource == "scale" {
        return false;
    }
    let is_in_reach = is_in_a_namespace(resource);
    let is_a_volume =
        resource.target().is("", "persistentvolumes") && resource.subresource.is_empty();
    protections.all.iter().any(|protection| {
        let is_named = protection.has_resource(&resource.group, &resource.plural)
            && (is_in_reach || !protection.is_limited_to_namespaces());
        is_named || (is_a_volume && protection.has_resource("", "persistentvolumeclaims"))
    })
}
