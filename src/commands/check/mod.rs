//! Mistakes in a valid policy: names that guard nothing, and names that would lock people out.

pub(crate) mod command;
pub(crate) mod diagnostics;
mod paths;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use self::paths::{Fit, nearest};
use crate::k8s::catalog::{Catalog, Served};
use crate::ownership::Policy;
use crate::policy::{FieldRule, Match, OwnershipPolicySpec, ResourcePattern};

/// What kubectl's commands write under when they are given no `--field-manager`.
pub(crate) const KUBECTL_NAMES: [&str; 14] = [
    "kubectl",
    "kubectl-annotate",
    "kubectl-autoscale",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-edit",
    "kubectl-expose",
    "kubectl-label",
    "kubectl-last-applied",
    "kubectl-patch",
    "kubectl-replace",
    "kubectl-rollout",
    "kubectl-run",
    "kubectl-set",
];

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
    let diagnostics = policy.managers.iter().enumerate().filter_map(|(index, manager)| {
        let name = KUBECTL_NAMES.into_iter().find(|name| manager.reserves(name))?;
        let message = format!(
            "reserves {name:?}, kubectl's own name, so anyone else's kubectl is refused even on objects that nobody \
             holds; have {} pass --field-manager=NAME, and list that name",
            manager.name
        );
        Some(Diagnostic {
            severity: Severity::Warning,
            place: format!("spec.managers[{index}].fieldManagers"),
            message,
        })
    });
    diagnostics.collect()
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

/// A policy against what one cluster serves.
pub(crate) struct Lint<'a> {
    pub(crate) spec: &'a OwnershipPolicySpec,
    pub(crate) catalog: &'a Catalog,
}

impl Lint<'_> {
    /// The resources that both the policy and the rule match.
    fn under(&self, rule: &FieldRule) -> Vec<&Served> {
        let has = |names: &[String], Served { resource, .. }: &Served| {
            names
                .iter()
                .any(|name| ResourcePattern::new(name).matches(&resource.group, &resource.plural))
        };
        let (every, own) = (["*".to_owned()], resources_in(rule.matches.as_ref()));
        let guarded = Some(resources_in(self.spec.matches.as_ref()))
            .filter(|names| !names.is_empty())
            .unwrap_or(&every);
        self.catalog
            .preferred()
            .filter(|served| has(guarded, served) && (own.is_empty() || has(own, served)))
            .collect()
    }

    /// The group versions whose OpenAPI documents [`Self::diagnostics`] reads.
    pub(crate) fn api_versions(&self) -> BTreeSet<String> {
        self.spec
            .fields
            .iter()
            .flat_map(|rule| self.under(rule))
            .map(|served| served.resource.api_version.clone())
            .collect()
    }

    pub(crate) fn diagnostics(&self, documents: &BTreeMap<String, Value>) -> Vec<Diagnostic> {
        let mut diagnostics = self.unknown_resources("spec", self.spec.matches.as_ref());
        for (index, rule) in self.spec.fields.iter().enumerate() {
            let place = format!("spec.fields[{index}]");
            let (unknown, under) = (
                self.unknown_resources(&place, rule.matches.as_ref()),
                self.under(rule),
            );
            if under.is_empty()
                && unknown.is_empty()
                && !resources_in(rule.matches.as_ref()).is_empty()
            {
                let message = "names no resource that spec.match covers, so the rule never applies"
                    .to_owned();
                diagnostics.push(Diagnostic {
                    severity: Severity::Error,
                    place: format!("{place}.match.resources"),
                    message,
                });
            }
            diagnostics.extend(unknown);
            let misfit = unknown_path(&rule.path, &under, documents);
            diagnostics.extend(misfit.map(|(severity, message)| Diagnostic {
                severity,
                place: format!("{place}.path"),
                message,
            }));
        }
        diagnostics
    }

    fn unknown_resources(&self, place: &str, matches: Option<&Match>) -> Vec<Diagnostic> {
        let names = resources_in(matches).iter().enumerate();
        let unknown = names.filter(|(_, name)| !self.catalog.serves(&ResourcePattern::new(name)));
        let diagnostic = |(index, name): (usize, &String)| {
            let (severity, message) = self.unknown_resource(name);
            Diagnostic {
                severity,
                place: format!("{place}.match.resources[{index}]"),
                message,
            }
        };
        unknown.map(diagnostic).collect()
    }

    fn unknown_resource(&self, name: &str) -> (Severity, String) {
        let (pattern, resource) = (
            ResourcePattern::new(name),
            name.split('.').next().unwrap_or_default(),
        );
        let could_hold_it = |version: &&String| {
            pattern.matches(version.split('/').next().unwrap_or_default(), resource)
        };
        let spellings = self.catalog.preferred().flat_map(|served| {
            [
                served.name(),
                served.resource.plural.clone(),
                format!("*.{}", served.resource.group),
            ]
        });
        let in_another_group = || self.catalog.resolve(resource).map(Served::name);
        let guess = self
            .catalog
            .resolve(name)
            .map(Served::name)
            .or_else(|| nearest(name, spellings))
            .or_else(in_another_group);
        match self.catalog.unavailable.iter().find(could_hold_it) {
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
}

/// A path is good if one of the resources has it. One with no schema there could have it, so a near miss
/// in another is then only a warning.
fn unknown_path(
    path: &str,
    under: &[&Served],
    documents: &BTreeMap<String, Value>,
) -> Option<(Severity, String)> {
    let parsed = path.parse().ok()?;
    let (mut misses, mut open) = (Vec::new(), false);
    for served in under {
        let document = documents
            .get(&served.resource.api_version)
            .unwrap_or(&Value::Null);
        match paths::fit(&parsed, document, &served.resource) {
            Fit::Found => return None,
            Fit::Open => open = true,
            Fit::Missing(miss) => misses.push((miss, served)),
        }
    }
    let (miss, served) = misses
        .into_iter()
        .rev()
        .max_by_key(|(miss, _)| (miss.guess.is_some(), miss.depth))?;
    let subject = match under {
        [_] => format!("{} has no", served.name()),
        _ if open => "no resource with a schema has a".to_owned(),
        _ => "no matched resource has a".to_owned(),
    };
    let message = format!(
        "{subject} field {path}{}",
        did_you_mean(miss.guess.as_ref())
    );
    if open {
        miss.guess.map(|_| (Severity::Warning, message))
    } else {
        Some((Severity::Error, message))
    }
}
