//! Mistakes in a valid policy: names that guard nothing, and names that would lock people out.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::KUBECTL_NAMES;
use super::paths::{self, Fit, nearest};
use crate::k8s::catalog::{Catalog, Served};
use crate::ownership::Policy;
use crate::policy::{Match, OwnershipPolicySpec, ResourcePattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Severity {
    /// It may be meant, or cannot be checked.
    Warning,
    /// That part of the policy does nothing in this cluster.
    Error,
}

#[derive(Debug, Serialize)]
pub(crate) struct Diagnostic {
    pub(crate) severity: Severity,
    /// Where in the policy, such as `spec.fields[0].path`.
    pub(crate) place: String,
    pub(crate) message: String,
}

pub(crate) fn reserved_kubectl_names(policy: &Policy) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    for (index, manager) in policy.managers.iter().enumerate() {
        let Some(name) = KUBECTL_NAMES
            .into_iter()
            .find(|name| manager.reserves(name))
        else {
            continue;
        };
        let message = format!(
            "reserves {name:?}, kubectl's own name, so anyone else's kubectl is refused even on \
             objects that nobody holds; have {} pass --field-manager=NAME, and list that name",
            manager.name
        );
        diagnostics.push(Diagnostic {
            severity: Severity::Warning,
            place: format!("spec.managers[{index}].fieldManagers"),
            message,
        });
    }
    diagnostics
}

fn did_you_mean(guess: Option<impl std::fmt::Display>) -> String {
    guess
        .map(|guess| format!("; did you mean {guess}?"))
        .unwrap_or_default()
}

fn resources_in(matches: Option<&Match>) -> &[String] {
    matches
        .and_then(|matches| matches.resources.as_deref())
        .unwrap_or_default()
}

fn is_named_in(names: &[String], served: &Served) -> bool {
    let resource = &served.resource;
    names
        .iter()
        .any(|name| ResourcePattern::new(name).matches(&resource.group, &resource.plural))
}

/// A policy against what one cluster serves.
pub(crate) struct Lint<'a> {
    pub(crate) spec: &'a OwnershipPolicySpec,
    pub(crate) catalog: &'a Catalog,
}

impl Lint<'_> {
    /// The resources that both the policy and one of its rules or protections match.
    fn under(&self, narrower: Option<&Match>) -> Vec<&Served> {
        let wildcard = ["*".to_owned()];
        let of_policy = match resources_in(self.spec.matches.as_ref()) {
            [] => wildcard.as_slice(),
            names => names,
        };
        let of_rule = resources_in(narrower);
        self.catalog
            .preferred()
            .filter(|served| is_named_in(of_policy, served))
            .filter(|served| of_rule.is_empty() || is_named_in(of_rule, served))
            .collect()
    }

    /// The group versions whose OpenAPI documents [`Self::diagnostics`] reads.
    pub(crate) fn api_versions(&self) -> BTreeSet<String> {
        self.spec
            .fields
            .iter()
            .flat_map(|rule| self.under(rule.matches.as_ref()))
            .map(|served| served.resource.api_version.clone())
            .collect()
    }

    pub(crate) fn diagnostics(&self, documents: &BTreeMap<String, Value>) -> Vec<Diagnostic> {
        let mut diagnostics = self.unknown_resources("spec.match", self.spec.matches.as_ref());
        let protected = self
            .spec
            .deletions
            .iter()
            .flat_map(|guards| &guards.protect);
        for (index, item) in protected.enumerate() {
            let place = format!("spec.deletions.protect[{index}]");
            diagnostics.extend(self.idle_resources(&place, Some(item), "it protects nothing"));
        }
        for (index, rule) in self.spec.fields.iter().enumerate() {
            let place = format!("spec.fields[{index}]");
            let matches = rule.matches.as_ref();
            let consequence = "the rule never applies";
            diagnostics.extend(self.idle_resources(
                &format!("{place}.match"),
                matches,
                consequence,
            ));
            let under = self.under(matches);
            if let Some((severity, message)) = unknown_path(&rule.path, &under, documents) {
                diagnostics.push(Diagnostic {
                    severity,
                    place: format!("{place}.path"),
                    message,
                });
            }
        }
        diagnostics
    }

    /// The names at `place` that the cluster does not have, or that the policy's own leave out.
    fn idle_resources(
        &self,
        place: &str,
        matches: Option<&Match>,
        consequence: &str,
    ) -> Vec<Diagnostic> {
        let unknown = self.unknown_resources(place, matches);
        if !unknown.is_empty()
            || resources_in(matches).is_empty()
            || !self.under(matches).is_empty()
        {
            return unknown;
        }
        vec![Diagnostic {
            severity: Severity::Error,
            place: format!("{place}.resources"),
            message: format!("names no resource that spec.match covers, so {consequence}"),
        }]
    }

    fn unknown_resources(&self, place: &str, matches: Option<&Match>) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        for (index, name) in resources_in(matches).iter().enumerate() {
            if self.catalog.serves(&ResourcePattern::new(name)) {
                continue;
            }
            let (severity, message) = self.unknown_resource(name);
            diagnostics.push(Diagnostic {
                severity,
                place: format!("{place}.resources[{index}]"),
                message,
            });
        }
        diagnostics
    }

    fn unknown_resource(&self, name: &str) -> (Severity, String) {
        let pattern = ResourcePattern::new(name);
        let plural = name.split('.').next().unwrap_or_default();
        let guess = self.likely_meant(name, plural);
        let unavailable = self.catalog.unavailable.iter().find(|api_version| {
            let group = api_version.split('/').next().unwrap_or_default();
            pattern.matches(group, plural)
        });
        match unavailable {
            Some(version) if guess.is_none() || name.contains('.') => (
                Severity::Warning,
                format!("{name} cannot be checked: the API {version} does not answer"),
            ),
            _ => (
                Severity::Error,
                format!("the cluster has no resource {name}{}", did_you_mean(guess)),
            ),
        }
    }

    /// The resource that kubectl would take `name` for, or one that is spelt like it, or `plural`
    /// in another group.
    fn likely_meant(&self, name: &str, plural: &str) -> Option<String> {
        if let Some(served) = self.catalog.resolve(name) {
            return Some(served.name());
        }
        let spellings = self.catalog.preferred().flat_map(|served| {
            [
                served.name(),
                served.resource.plural.clone(),
                format!("*.{}", served.resource.group),
            ]
        });
        nearest(name, spellings).or_else(|| self.catalog.resolve(plural).map(Served::name))
    }
}

/// A path is good if one of the resources has it. One with no schema there could have it, so a near
/// miss in another is then only a warning.
fn unknown_path(
    path: &str,
    under: &[&Served],
    documents: &BTreeMap<String, Value>,
) -> Option<(Severity, String)> {
    let parsed = path.parse().ok()?;
    let mut misses = Vec::new();
    let mut any_is_open = false;
    for served in under {
        let document = documents
            .get(&served.resource.api_version)
            .unwrap_or(&Value::Null);
        match paths::fit(&parsed, document, &served.resource) {
            Fit::Found => return None,
            Fit::Open => any_is_open = true,
            Fit::Missing(miss) => misses.push((miss, served)),
        }
    }
    // Reversed, so that the first of equally good misses is the one reported.
    let (miss, served) = misses
        .into_iter()
        .rev()
        .max_by_key(|(miss, _)| (miss.guess.is_some(), miss.depth))?;
    let subject = match under {
        [_] => format!("{} has no", served.name()),
        _ if any_is_open => "no resource with a schema has a".to_owned(),
        _ => "no matched resource has a".to_owned(),
    };
    let message = format!(
        "{subject} field {path}{}",
        did_you_mean(miss.guess.as_ref())
    );
    if !any_is_open {
        Some((Severity::Error, message))
    } else if miss.guess.is_some() {
        Some((Severity::Warning, message))
    } else {
        None
    }
}
