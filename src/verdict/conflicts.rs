//! Rule 9: the fields held by someone else that a write changes, removes or takes.

use std::collections::BTreeSet;

use super::decision::Conflict;
use super::rules::Case;
use crate::fields::diff::changes_under;
use crate::fields::json::{Json, Pair};
use crate::fields::outline::is_never_held;
use crate::fields::touched::{Touch, collapsed, dropped, touched};
use crate::fields::{FieldPath, FieldSet, ListKind, Shape, Step};
use crate::ownership::{Claim, Declared, Entry, Holder, Holders, Manager, OWN_ANNOTATIONS, Place, Source, Unreadable};
use crate::policy::{ConflictPolicy, Preset};

/// The API server keeps this many `Update` entries, and merges older ones into one.
const MAX_UPDATE_ENTRIES: usize = 10;
const MERGED_ENTRY: &str = "ancient-changes";

/// Touched fields, each with whether it left its holder's entry. A field may come more than once.
type Touched = Vec<(FieldPath, bool)>;

pub(super) struct Search<'p, 'a> {
    case: &'a Case<'p, 'a>,
    holders: &'a Holders<'p, 'a>,
    /// The manager that this write takes the object over from. Its fields count as the writer's.
    predecessor: Option<&'p Manager>,
    objects: Pair<'a>,
    shape: Shape<'a>,
    found: Vec<Conflict<'p>>,
}

impl<'p, 'a> Search<'p, 'a> {
    pub(super) fn new(case: &'a Case<'p, 'a>, holders: &'a Holders<'p, 'a>, predecessor: Option<&'p Manager>) -> Self {
        let shape = Shape::new(case.old.field_sets().chain(case.new.field_sets()));
        Self { case, holders, predecessor, objects: Pair::new(case.old.json, case.new.json), shape, found: Vec::new() }
    }

    pub(super) fn run(mut self, held: Option<&Claim<'p>>) -> Result<Vec<Conflict<'p>>, Unreadable> {
        let holders = self.holders;
        for (pattern, owner) in
            holders.owned.iter().filter(|(_, owner)| self.is_foreign(owner.manager)).collect::<Vec<_>>()
        {
            let changed =
                changes_under(pattern.steps(), self.objects, &self.shape).into_iter().map(|path| (path, false));
            let is_field = |path: &FieldPath| pattern.covers(path) && !self.only_carries(path);
            let taken: Vec<_> = self.taken_from(owner.manager).into_iter().filter(is_field).collect();
            for (path, taken) in changed.chain(taken.into_iter().map(|path| (path, true))) {
                let holder = holders.by_rule(&path).unwrap_or(owner);
                self.note(path, holder, taken);
            }
        }
        if held.is_some_and(|held| self.is_foreign(held.holder.manager))
            && let Some((claimant, declared)) = holders.claimed()?
        {
            let added_owners = self.added_owners().into_iter().map(|path| (path, false));
            for (path, taken) in added_owners.chain(self.touched(claimant.manager, declared)) {
                let holder = holders.by_rule(&path).unwrap_or(claimant);
                self.note(path, holder, taken);
            }
        }
        for (manager, declared) in &holders.unmarked {
            if !self.is_foreign(manager) {
                continue;
            }
            for (path, taken) in self.touched(manager, declared) {
                let Some((holder, source)) = holders.of(&path)? else { continue };
                // A client-side holder declares replicas for good, so its Defer rule would never apply.
                let gives_way = manager.is(Preset::Autoscaler)
                    && source != Source::Rule
                    && self.case.is_writer(holder.manager)
                    && resolution(self.case, &path) == ConflictPolicy::Defer;
                if holder.manager == *manager || gives_way {
                    self.note(path, &Holder::whole(manager), taken);
                }
            }
        }
        Ok(self.into_conflicts())
    }

    /// Each field once, in order, under the holder that was found first.
    fn into_conflicts(self) -> Vec<Conflict<'p>> {
        let mut conflicts = self.found;
        // They were found in a few sorted runs, which a stable sort merges in linear time.
        conflicts.sort_by(|a, b| a.path.cmp(&b.path));
        conflicts.dedup_by(|later, first| {
            let is_repeat = later.path == first.path;
            first.taken |= is_repeat && later.taken;
            is_repeat
        });
        // Items without keys may have moved, so a value cannot be put back into one by position.
        for Conflict { path, .. } in conflicts.iter_mut().filter(|found| found.resolution == ConflictPolicy::Defer) {
            if let Some(list) = path.steps().iter().position(|step| matches!(step, Step::Index(_))) {
                *path = FieldPath::from_steps(path.steps().split_at(list).0);
            }
        }
        conflicts.dedup_by(|a, b| a.path == b.path && a.resolution == b.resolution);
        conflicts
    }

    fn is_foreign(&self, manager: &Manager) -> bool {
        !self.case.is_writer(manager) && self.predecessor != Some(manager)
    }

    fn note(&mut self, path: FieldPath, holder: &Holder<'p>, taken: bool) {
        let review = self.case.review;
        let is_judged = review.subresource.is_empty() || review.is_scale() || path.starts_with(&["metadata"]);
        let is_own_annotation = path.starts_with(&["metadata", "annotations"])
            && matches!(path.steps().get(2), Some(Step::Field(key)) if OWN_ANNOTATIONS.covers(Place::Annotations, key));
        if is_judged
            && self.is_foreign(holder.manager)
            && !is_never_held(path.steps())
            && !(is_own_annotation && self.case.may_edit_own_annotations())
        {
            let taken = taken || self.is_taken_by_scaling(&path, holder.manager);
            let resolution = resolution(self.case, &path);
            self.found.push(Conflict { path, holder: holder.clone(), resolution, taken });
        }
    }

    /// The API server moves a parent's replicas to the writer only after it has admitted the `Scale`.
    fn is_taken_by_scaling(&self, path: &FieldPath, manager: &Manager) -> bool {
        self.case.review.is_scale()
            && Shape::new(manager.entries(self.case.old).map(|entry| entry.fields)).fields().contains(path)
    }

    /// What the write does to the fields that `manager` declared.
    fn touched(&self, manager: &Manager, declared: &Declared<'_>) -> Touched {
        let is_declared = |path: &FieldPath| declared.source == Source::ManagedFields || declared.contains(path);
        let mut fields: Touched =
            self.taken_from(manager).into_iter().filter(is_declared).map(|path| (path, true)).collect();
        let others = Shape::new(
            self.case.new.entries.iter().filter(|entry| !manager.owns_entry(entry)).map(|entry| entry.fields),
        );
        let mut carriers = BTreeSet::new();
        for set in declared.sets() {
            let mut touches = touched(set, self.objects);
            if self.case.old.is_secret() {
                let as_data = |touch: Touch<'a>| Touch {
                    path: FieldPath::from_steps([&[Step::field("data")], touch.path.steps()].concat()),
                    ..touch
                };
                touches.extend(touched(set.get("f:stringData"), self.objects.get("data")).into_iter().map(as_data));
            }
            for Touch { path, values: Pair { old, new } } in touches {
                let is_whole = |value: Json<'_>| !value.exists() || value.is_object() || value.is_array();
                let is_retyped = old.exists() && new.exists() && old.is_array() != new.is_array();
                let has_parts =
                    is_whole(old) && is_whole(new) && !is_retyped && (old.has_children() || new.has_children());
                if has_parts && self.only_carries(&path) {
                    carriers.insert(path);
                } else if !(has_parts && old.is_object() && new.is_object())
                    || Self::is_atomic_map(&path, &others, declared)
                {
                    fields.push((path, false));
                }
            }
        }
        fields.retain(|(path, _)| !carriers.contains(path));
        fields
    }

    /// A map or list whose parts have owners of their own is no field itself: declaring
    /// `annotations: {}` does not close the annotations to everyone else.
    fn only_carries(&self, path: &FieldPath) -> bool {
        !path.steps().last().is_some_and(Step::is_item) && self.shape.is_granular(path.steps())
    }

    /// An empty struct and an atomic map look the same in FieldsV1. Only a change to the map takes
    /// it from the holder's entry, or, where an annotation lists it, gives it to the writer's.
    fn is_atomic_map(path: &FieldPath, others: &Shape<'_>, declared: &Declared<'_>) -> bool {
        path.steps().last().is_some_and(Step::is_item)
            || (declared.source != Source::ManagedFields && others.fields().contains(path))
    }

    /// The fields that leave the manager's entries. The API server moves a field that really
    /// changed, by the real schema; a client can also edit the entries directly.
    fn taken_from(&self, manager: &Manager) -> Vec<FieldPath> {
        let Case { old, new, .. } = self.case;
        let is_full = new.entries.iter().filter(|entry| !entry.is_apply).count() >= MAX_UPDATE_ENTRIES;
        let mut taken = Vec::new();
        for entry in manager.entries(old) {
            let version = |json: Json<'a>| json.get("apiVersion").text();
            let merged = || {
                let mut candidates = new.entries.iter().filter(|_| is_full && !entry.is_apply);
                candidates.find(|other| other.manager == MERGED_ENTRY && version(other.json) == version(entry.json))
            };
            let after = new.entry_like(entry).or_else(merged).map_or(Json::ABSENT, |entry| entry.fields);
            let sets = Pair::new(entry.fields, after);
            let mut lost = dropped(sets);
            // When a CRD changes, the API server drops the entries of a version that is gone, and
            // folds a struct that became atomic into one field. Changed values are still found.
            if !lost.is_empty() && self.case.review.target.is_custom() {
                let is_other_version = |entry: &Entry<'a>| version(entry.json) != version(new.json);
                let is_wipe = new.entries.is_empty() && !old.entries.iter().all(is_other_version);
                let is_obsolete = !after.exists() && is_other_version(entry) && !is_wipe;
                let is_struct = |path: &FieldPath| path.steps().len() > 1 && !path.starts_with(&["metadata"]);
                let folded: FieldSet = collapsed(sets).into_iter().filter(is_struct).collect();
                lost = if is_obsolete { Vec::new() } else { FieldSet::from_iter(lost).outside(&folded).paths() };
            }
            taken.extend(lost);
        }
        if old.is_secret() {
            taken = taken.into_iter().map(|path| path.rerooted("stringData", "data").unwrap_or(path)).collect();
        }
        taken
    }

    /// Whoever can add an owner can have the object collected, so the holder holds the whole list.
    /// Pointing a reference at another name does the same.
    fn added_owners(&self) -> Vec<FieldPath> {
        let owners = self.objects.get("metadata").get("ownerReferences");
        let identity = |owner: Json<'a>| ["uid", "kind", "name"].map(|field| owner.get(field).text());
        let known: BTreeSet<_> = owners.old.items().map(identity).collect();
        let path = |(position, owner)| {
            let item = ListKind::Keyed(vec!["uid".to_owned()]).step(position, owner).unwrap_or(Step::Index(position));
            FieldPath::from_steps([Step::field("metadata"), Step::field("ownerReferences"), item])
        };
        owners.new.items().enumerate().filter(|(_, owner)| !known.contains(&identity(*owner))).map(path).collect()
    }
}

/// The first rule that covers the field, has an `onConflict` and lists the writer.
fn resolution(case: &Case<'_, '_>, field: &FieldPath) -> ConflictPolicy {
    let mut applies =
        case.rules.iter().filter(|rule| rule.path_on(case.old.is_secret()).covers(field) && rule.lists(case.writer));
    applies.find_map(|rule| rule.on_conflict).unwrap_or(ConflictPolicy::Error)
}
