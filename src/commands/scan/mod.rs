//! Adding up who holds what.

pub(crate) mod command;
mod drift;
mod patch;
pub(crate) mod suggest;
pub(crate) mod survey;
mod unguarded;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

pub(crate) use drift::{Drift, Fate};
pub(crate) use patch::Patches;
pub(crate) use unguarded::Unguarded;

use self::suggest::Traces;
use super::shared::{Coverage, marks};
use crate::ownership::{Claim, Object};
use crate::policy::Preset;
use crate::simulator::Policies;
use crate::verdict::message;
use crate::verdict::{LookedUp, Needs, SourcesAnswers};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Holding {
    pub(crate) namespace: String,
    pub(crate) resource: String,
    pub(crate) holder: String,
    /// Those that guard it. Nothing if that is not known.
    pub(crate) policies: Option<Vec<String>>,
    pub(crate) objects: usize,
    pub(crate) names: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Contested {
    pub(crate) object: String,
    pub(crate) claims: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Copied {
    pub(crate) object: String,
    pub(crate) manager: String,
    /// Whether it is among the [`UnknownName`]s, and so perhaps no copy.
    #[serde(skip)]
    pub(crate) is_doubtful: bool,
}

/// A field manager name that wrote a manager's marks and is not among its `fieldManagers`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UnknownName {
    pub(crate) manager: String,
    pub(crate) field_manager: String,
    /// The manager's `fieldManagers` with this one added.
    pub(crate) field_managers: Vec<String>,
    pub(crate) objects: Vec<String>,
}

/// Objects with a manager's tracking keys, which do not count because another field manager wrote them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Claimable {
    pub(crate) manager: String,
    pub(crate) field_manager: String,
    /// What makes them count.
    pub(crate) how: String,
    pub(crate) objects: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Orphan {
    pub(crate) object: String,
    pub(crate) holder: String,
    pub(crate) evidence: String,
    /// Whether that has ended the hold.
    pub(crate) released: bool,
}

#[derive(Serialize)]
pub(crate) struct Skipped {
    pub(crate) resource: String,
    pub(crate) reason: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub(crate) objects: usize,
    pub(crate) claimed: usize,
    pub(crate) holdings: Vec<Holding>,
    pub(crate) contested: Vec<Contested>,
    pub(crate) copied_marks: Vec<Copied>,
    pub(crate) unknown_field_managers: Vec<UnknownName>,
    pub(crate) claimable: Vec<Claimable>,
    pub(crate) owner_gone: Vec<Orphan>,
    pub(crate) unguarded: Vec<Unguarded>,
    /// Claimed objects that are stored without managedFields.
    pub(crate) untracked: Vec<String>,
    /// Nothing unless it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) drift: Option<Vec<Drift>>,
    pub(crate) skipped: Vec<Skipped>,
    /// The presets that would hold something, whatever the policies say.
    pub(crate) tools: BTreeSet<Preset>,
    /// Objects that a tool tracks by its label alone, and that no policy sees as claimed.
    pub(crate) tracked_by_label: usize,
    #[serde(skip)]
    pub(crate) label_trackers: BTreeSet<Preset>,
    #[serde(skip)]
    pub(crate) traces: Traces,
}

impl Report {
    /// Whether the holder of a drifted object, a `resource`, has one of the same name in another namespace.
    pub(crate) fn has_namesake(&self, row: &Drift, resource: &str) -> bool {
        let mut alike = self
            .holdings
            .iter()
            .filter(|other| other.holder == row.holder && other.resource == resource);
        alike.any(|other| other.namespace != row.id.namespace && other.names.contains(&row.id.name))
    }
}

pub(crate) struct Survey<'p> {
    policies: &'p Policies,
    names: BTreeMap<Holding, Vec<String>>,
    unknown: BTreeMap<(String, String), UnknownName>,
    claimable: BTreeMap<[String; 3], Vec<String>>,
    unguarded: unguarded::Groups,
    report: Report,
}

impl<'p> Survey<'p> {
    pub(crate) fn new(policies: &'p Policies, lists_drift: bool) -> Self {
        let report = Report {
            drift: lists_drift.then(Vec::new),
            ..Report::default()
        };
        let (names, unknown, claimable, unguarded) = Default::default();
        Self {
            policies,
            names,
            unknown,
            claimable,
            unguarded,
            report,
        }
    }

    pub(crate) fn skip(&mut self, resource: String, reason: String) {
        self.report.skipped.push(Skipped { resource, reason });
    }

    /// Whether metadata is not enough: marks count without managedFields only on a very large object, and drift from
    /// a client-side apply shows in the values.
    pub(crate) fn needs_all_of(&self, object: &Object<'_>) -> bool {
        let mut policies = self.policies.own.iter().chain(self.policies.presets.iter());
        if object.entries.is_empty() {
            let managers = policies.flat_map(|policy| &policy.managers);
            return managers
                .flat_map(|manager| &manager.schemes)
                .any(|scheme| scheme.is_on(object));
        }
        self.report.drift.is_some() && policies.any(|policy| drift::needs_values(object, policy))
    }

    /// `resource` is the plural of the object's kind. Nothing is added until every lookup has been made.
    pub(crate) fn add(
        &mut self,
        resource: &str,
        object: &Object<'_>,
        now: Timestamp,
        looked_up: &LookedUp,
    ) -> Needs<()> {
        let coverage = Coverage::of(object, resource, self.policies);
        let Some((policy, claims)) = coverage.views.first() else {
            return Ok(());
        };
        let sources =
            SourcesAnswers::about(object, claims, policy, &coverage.context(now, looked_up))?;
        let (report, name) = (
            &mut self.report,
            message::object_arguments(&coverage.target),
        );
        report.objects += 1;
        if !coverage
            .target
            .is_never_guarded(&self.policies.own_namespace)
        {
            self.policies
                .presets
                .iter()
                .for_each(|presets| report.traces.add(object, &coverage.target, presets));
            if claims.holding().is_none() && coverage.unguarded_claim.is_none() {
                self.unguarded.add(object, &coverage.target, &name);
            }
        }
        let claim = claims
            .holding()
            .filter(|claim| !sources.releases(claim.holder.manager));
        let is_marked = claims.holding().is_some() || coverage.unguarded_claim.is_some();
        if !is_marked && let Some(preset) = marks::tracked_by_label(object) {
            report.tracked_by_label += 1;
            report.label_trackers.insert(preset);
        }
        report.claimed += usize::from(claim.is_some() || coverage.unguarded_claim.is_some());
        report
            .untracked
            .extend((claim.is_some() && object.is_too_large_to_track()).then(|| name.clone()));
        // Two tools without marks may each hold their own part of an object.
        if claims.all.len() > 1 && claims.all.iter().all(Claim::is_by_marks) {
            let claims = claims
                .all
                .iter()
                .map(|claim| claim.holder.to_string())
                .collect();
            report.contested.push(Contested {
                object: name.clone(),
                claims,
            });
        }
        report
            .owner_gone
            .extend(sources.gone.iter().map(|gone| Orphan {
                object: name.clone(),
                holder: claims.of(gone.manager).map_or_else(
                    || gone.manager.name.to_string(),
                    |its| its.holder.to_string(),
                ),
                evidence: gone.evidence.clone(),
                released: sources.releases(gone.manager),
            }));
        if let Some((drift, claim)) = report.drift.as_mut().zip(claim) {
            drift.extend(drift::on(object, &name, claim, policy, &sources.ignored));
        }
        self.add_void_marks(object, &name, &coverage);

        let of_fields = policy.managers.iter().filter(|manager| {
            !manager.has_marks()
                && claim.is_none_or(|claim| claim.holder.manager != *manager)
                && !sources.releases(manager)
                && manager.entries(object).next().is_some()
        });
        // A policy that matches the object and knows nothing of its holder does not guard it.
        let names = coverage.views.iter().zip(coverage.policy_names());
        let by_claim = names
            .filter(|((_, claims), _)| claims.holding().is_some())
            .map(|(_, name)| name.to_owned());
        let of_claim = claim.map(|claim| (claim.holder.to_string(), by_claim.collect()));
        let all: Vec<_> = coverage
            .policy_names()
            .into_iter()
            .map(str::to_owned)
            .collect();
        let guarded = of_claim
            .into_iter()
            .chain(of_fields.map(|manager| (manager.name.to_string(), all.clone())));
        for (holder, policies) in guarded.chain(
            coverage
                .unguarded_claim
                .clone()
                .map(|holder| (holder, Vec::new())),
        ) {
            let (namespace, resource) = (
                object.namespace.to_string(),
                coverage.target.resource_name(),
            );
            let policies = coverage.is_certain().then_some(policies);
            let row = Holding {
                namespace,
                resource,
                holder,
                policies,
                objects: 0,
                names: Vec::new(),
            };
            self.names
                .entry(row)
                .or_default()
                .push(object.name.to_string());
        }
        Ok(())
    }

    fn add_void_marks(&mut self, object: &Object<'_>, name: &str, coverage: &Coverage<'_, '_>) {
        let unknown = coverage.marks_under_unknown_names(object);
        self.report
            .copied_marks
            .extend(coverage.copied_marks().map(|manager| Copied {
                object: name.to_owned(),
                manager: manager.name.to_string(),
                is_doubtful: unknown.iter().any(|(other, _)| *other == manager),
            }));
        let is_unclaimed = coverage.holding().is_none() && coverage.unguarded_claim.is_none();
        for manager in coverage
            .copied_marks()
            .filter(|_| is_unclaimed && unknown.is_empty())
        {
            if let Some((keys, field_manager)) = marks::under_another_name(object, manager) {
                let group = [
                    manager.name.to_string(),
                    field_manager,
                    marks::how_to_claim(manager, &keys),
                ];
                self.claimable
                    .entry(group)
                    .or_default()
                    .push(name.to_owned());
            }
        }
        for (manager, field_manager) in unknown {
            let row = self
                .unknown
                .entry((manager.name.to_string(), field_manager.clone()))
                .or_insert_with(|| {
                    let field_managers = marks::field_managers_with(manager, &field_manager);
                    UnknownName {
                        manager: manager.name.to_string(),
                        field_manager,
                        field_managers,
                        objects: Vec::new(),
                    }
                });
            row.objects.push(name.to_owned());
        }
    }

    pub(crate) fn finish(self) -> Report {
        Report {
            holdings: self
                .names
                .into_iter()
                .map(|(row, names)| Holding {
                    objects: names.len(),
                    names,
                    ..row
                })
                .collect(),
            unknown_field_managers: self.unknown.into_values().collect(),
            claimable: self
                .claimable
                .into_iter()
                .map(|([manager, field_manager, how], objects)| Claimable {
                    manager,
                    field_manager,
                    how,
                    objects,
                })
                .collect(),
            unguarded: self.unguarded.finish(),
            tools: self.report.traces.presets(),
            ..self.report
        }
    }
}
