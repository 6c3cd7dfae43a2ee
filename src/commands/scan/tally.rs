//! Adding up who holds what, an object at a time.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::drift;
use super::forgotten::OfARelease;
use super::report::{
    Claimable, Contested, CopiedMarks, Holding, Orphan, ScanReport, Skipped, UnknownName,
};
use super::unguarded::UnguardedGroups;
use crate::commands::shared::{PolicyCoverage, marks};
use crate::json::{Document, Json};
use crate::ownership::{Claim, Claims, Manager, Object, Policy, config_sync};
use crate::simulator::Policies;
use crate::verdict::{LookedUp, Needs, ScaleNotes, SourcesAnswers, message, with_its_lister};

pub(crate) struct Survey<'p> {
    policies: &'p Policies,
    /// The names of the objects in each row.
    holdings: BTreeMap<Holding, Vec<String>>,
    /// By manager and field manager name.
    unknown_names: BTreeMap<(String, String), UnknownName>,
    claimable: BTreeMap<ClaimableGroup, Vec<String>>,
    unguarded: UnguardedGroups,
    report: ScanReport,
}

/// What the objects of one [`Claimable`] have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ClaimableGroup {
    manager: String,
    field_manager: String,
    how: String,
}

impl<'p> Survey<'p> {
    pub(crate) fn new(policies: &'p Policies, lists_drift: bool) -> Self {
        Self {
            policies,
            holdings: BTreeMap::new(),
            unknown_names: BTreeMap::new(),
            claimable: BTreeMap::new(),
            unguarded: UnguardedGroups::default(),
            report: ScanReport {
                drift: lists_drift.then(Vec::new),
                ..ScanReport::default()
            },
        }
    }

    pub(crate) fn skip(&mut self, resource: String, reason: String) {
        self.report.skipped.push(Skipped { resource, reason });
    }

    /// Whether metadata is not enough: marks count without managedFields only on a very large
    /// object, and drift from a client-side apply shows in the values.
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

    /// `resource` is the plural of the object's kind. Nothing is added until every lookup has been
    /// made.
    pub(crate) fn add(
        &mut self,
        resource: &str,
        object: &Object<'_>,
        now: Timestamp,
        looked_up: &LookedUp,
    ) -> Needs<()> {
        let listed = with_its_lister(object, looked_up)?;
        let object = listed.as_ref().unwrap_or(object);
        let coverage = PolicyCoverage::of(object, resource, self.policies);
        let Some((policy, claims)) = coverage.views.first() else {
            return Ok(());
        };
        let context = coverage.context(now, looked_up);
        let sources = SourcesAnswers::about(object, claims, policy, &context)?;
        let notes = context
            .scale_notes_of(object)
            .and_then(ScaleNotes::as_entries);
        let name = message::object_arguments(&coverage.target);
        let claim = claims
            .holding()
            .filter(|claim| !sources.releases(claim.holder.manager));
        let is_marked = is_marked(&coverage);

        self.report.objects += 1;
        if claim.is_some() || coverage.unguarded_claim.is_some() {
            self.report.claimed += 1;
        }
        if !coverage
            .target
            .is_never_guarded(&self.policies.own_namespace)
        {
            for presets in self.policies.presets.iter() {
                self.report.traces.add(object, &coverage.target, presets);
            }
            if !is_marked {
                self.unguarded.add(object, &coverage.target, &name);
            }
        }
        if !is_marked && let Some(preset) = marks::tracked_by_label(object) {
            self.report.tracked_by_label += 1;
            *self.report.label_trackers.entry(preset).or_default() += 1;
        }
        if let Some(claim) = claim {
            self.report
                .of_releases
                .extend(OfARelease::new(object, &name, claim));
            if object.is_too_large_to_track() {
                self.report.untracked.push(name.clone());
            }
            if let Some(drift) = &mut self.report.drift {
                let notes = notes.as_ref().map_or(Json::ABSENT, Document::root);
                let object = &object.with_entries(notes);
                drift.extend(drift::on(object, &name, claim, policy, &sources.ignored));
            }
        }
        self.add_contested(&name, claims);
        self.add_orphans(&name, claims, &sources);
        self.add_void_marks(object, &name, &coverage);
        self.add_holdings(object, &coverage, policy, claim, &sources);
        Ok(())
    }

    fn add_contested(&mut self, name: &str, claims: &Claims<'_>) {
        // Two tools without marks may each hold their own part of an object.
        if claims.all.len() > 1 && claims.all.iter().all(Claim::is_by_marks) {
            let holders = claims.all.iter().map(|claim| claim.holder.to_string());
            self.report.contested.push(Contested {
                object: name.to_owned(),
                claims: holders.collect(),
            });
        }
    }

    fn add_orphans(&mut self, name: &str, claims: &Claims<'_>, sources: &SourcesAnswers<'_>) {
        for gone in &sources.gone {
            let holder = match claims.of(gone.manager) {
                Some(claim) => claim.holder.to_string(),
                None => gone.manager.name.to_string(),
            };
            self.report.owner_gone.push(Orphan {
                object: name.to_owned(),
                holder,
                evidence: gone.evidence.clone(),
                released: sources.releases(gone.manager),
            });
        }
    }

    /// Counts the object for the holder of its claim, and for each manager that holds only fields
    /// of it.
    fn add_holdings(
        &mut self,
        object: &Object<'_>,
        coverage: &PolicyCoverage<'_, '_>,
        policy: &Policy,
        claim: Option<&Claim<'_>>,
        sources: &SourcesAnswers<'_>,
    ) {
        let policy_names = coverage.policy_names();
        if let Some(claim) = claim {
            // A policy that matches the object and knows nothing of its holder does not guard it.
            let mut guarding = Vec::new();
            for ((_, claims), name) in coverage.views.iter().zip(&policy_names) {
                if claims.holding().is_some() {
                    guarding.push(*name);
                }
            }
            self.add_holding(object, coverage, claim.holder.to_string(), &guarding);
        }
        for manager in &policy.managers {
            let holds_fields = !manager.has_marks()
                && claim.is_none_or(|claim| claim.holder.manager != manager)
                && !sources.releases(manager)
                && manager.entries(object).next().is_some();
            if holds_fields {
                self.add_holding(object, coverage, manager.name.to_string(), &policy_names);
            }
        }
        if let Some(holder) = &coverage.unguarded_claim {
            self.add_holding(object, coverage, holder.clone(), &[]);
        }
    }

    fn add_holding(
        &mut self,
        object: &Object<'_>,
        coverage: &PolicyCoverage<'_, '_>,
        holder: String,
        policies: &[&str],
    ) {
        let policies = policies.iter().map(ToString::to_string).collect();
        let row = Holding {
            namespace: object.namespace.to_string(),
            resource: coverage.target.resource_name(),
            holder,
            policies: coverage.is_certain().then_some(policies),
            objects: 0,
            names: Vec::new(),
        };
        let names = self.holdings.entry(row).or_default();
        names.push(object.name.to_string());
    }

    /// Tracking keys that are on the object and make no claim.
    fn add_void_marks(
        &mut self,
        object: &Object<'_>,
        name: &str,
        coverage: &PolicyCoverage<'_, '_>,
    ) {
        // It has one of Config Sync's marks, and is guarded without a claim.
        if config_sync::is_inventory(object) {
            return;
        }
        let unknown = coverage.marks_under_unknown_names(object);
        for manager in coverage.copied_marks() {
            self.report.copied_marks.push(CopiedMarks {
                object: name.to_owned(),
                manager: manager.name.to_string(),
                is_doubtful: unknown.iter().any(|(other, _)| *other == manager),
            });
            if !is_marked(coverage) && unknown.is_empty() {
                self.add_claimable(object, name, manager);
            }
        }
        for (manager, field_manager) in unknown {
            let key = (manager.name.to_string(), field_manager.clone());
            let row = self
                .unknown_names
                .entry(key)
                .or_insert_with(|| UnknownName {
                    manager: manager.name.to_string(),
                    field_managers: marks::field_managers_with(manager, &field_manager),
                    field_manager,
                    objects: Vec::new(),
                });
            row.objects.push(name.to_owned());
        }
    }

    fn add_claimable(&mut self, object: &Object<'_>, name: &str, manager: &Manager) {
        let Some((keys, field_manager)) = marks::under_another_name(object, manager) else {
            return;
        };
        let group = ClaimableGroup {
            manager: manager.name.to_string(),
            field_manager,
            how: marks::how_to_claim(manager, &keys),
        };
        let objects = self.claimable.entry(group).or_default();
        objects.push(name.to_owned());
    }

    pub(crate) fn finish(self) -> ScanReport {
        let mut report = self.report;
        for (row, names) in self.holdings {
            report.holdings.push(Holding {
                objects: names.len(),
                names,
                ..row
            });
        }
        for (group, objects) in self.claimable {
            report.claimable.push(Claimable {
                manager: group.manager,
                field_manager: group.field_manager,
                how: group.how,
                objects,
            });
        }
        report.unknown_field_managers = self.unknown_names.into_values().collect();
        report.unguarded = self.unguarded.finish();
        report.tools = report.traces.presets();
        report
    }
}

/// Whether some tool claims the object, be it one that no policy names or one whose hold has ended.
fn is_marked(coverage: &PolicyCoverage<'_, '_>) -> bool {
    coverage.holding().is_some() || coverage.unguarded_claim.is_some()
}
