//! The patch that `/mutate` returns: deferred fields put back, and a former holder's traces
//! removed.

use std::collections::BTreeSet;

use super::entries::Entries;
use super::fixups::Fixups;
use crate::fields::patch::{Patch, member_pointer};
use crate::fields::{FieldPath, FieldSet};
use crate::ownership::config_sync::SyncId;
use crate::ownership::{Claim, Declared, Entry, HAND_OVER_TO, Manager, Object, Policy};
use crate::policy::ConflictPolicy;
use crate::verdict::decision::Decision;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::digests::is_tenures;
use crate::verdict::facts::review::Review;
use crate::verdict::reason::Verdict;

/// What several policies want done, gathered so that nothing is patched twice.
#[derive(Default)]
pub(crate) struct Repair<'p> {
    pub(crate) has_work: bool,
    pub(crate) fixups: Fixups,
    /// The managers whose entries must not be merged away.
    unmerged: Vec<&'p Manager>,
    /// The names of Tenure's own entries that the write has changed.
    changed_notes: BTreeSet<String>,
    former_holders: Vec<&'p Manager>,
    new_holders: Vec<&'p Manager>,
}

/// A RootSync may take any RepoSync's object, unless an offer says that it was given.
fn could_take_it_back(from: &Claim<'_>, to: &Claim<'_>) -> bool {
    let is_root = |claim: &Claim<'_>| {
        let sync = SyncId::from_manager(&claim.holder.instance);
        sync.filter(|_| claim.holder.manager.tool.reconciler_rules)
            .map(|sync| sync.is_root())
    };
    is_root(from) == Some(true) && is_root(to) == Some(false)
}

impl<'p> Repair<'p> {
    pub(crate) fn add(&mut self, fixups: Fixups) {
        self.has_work |= !fixups.is_empty();
        self.fixups.absorb(fixups);
    }

    /// The API server keeps ten updaters' entries and merges the oldest, which would end a
    /// manager's hold.
    pub(crate) fn keep_entries_of(&mut self, policy: &'p Policy, review: &Review<'_>) {
        if policy
            .managers
            .iter()
            .any(|manager| manager.is_merged_away(&review.old, &review.new))
        {
            self.unmerged.extend(&policy.managers);
            self.has_work = true;
        }
    }

    /// Anyone who may update an object can edit its managedFields, and Tenure keeps its notes
    /// there.
    pub(crate) fn keep_notes(&mut self, review: &Review<'_>, context: &Context<'_>) {
        let Review { old, new, .. } = review;
        // The API server takes no managedFields from a write to a subresource.
        if !review.subresource.is_empty() {
            return;
        }
        for entry in old
            .entries
            .iter()
            .chain(&new.entries)
            .filter(|entry| is_tenures(&entry.manager))
        {
            let before = old.entry_like(entry).map(Entry::raw);
            let after = new.entry_like(entry).map(Entry::raw);
            if before != after && !context.ledger.has_ended(&entry.manager, context.now) {
                self.changed_notes.insert(entry.manager.to_string());
                self.has_work = true;
            }
        }
    }

    /// Adds what `decision` asks for, and says whether it asked for anything.
    pub(crate) fn include(&mut self, decision: &Decision<'p>, new: &Object<'_>) -> bool {
        let mut asks = decision.verdict == Verdict::Defer;
        if asks {
            for conflict in decision.resolved_by(ConflictPolicy::Defer) {
                self.fixups.values.insert(&conflict.path);
            }
        }
        if let Some((from, to)) = decision.hand_over() {
            asks |= self.hand_over(from, to, new);
        }
        self.has_work |= asks;
        asks
    }

    /// Says whether the former holder has left anything to remove.
    fn hand_over(&mut self, from: &Claim<'p>, to: &Claim<'p>, new: &Object<'_>) -> bool {
        let former = from.holder.manager;
        let next = to.holder.manager;
        // Another installation of the same tool goes on with the same managedFields entries.
        let changes_manager = former != next && !former.is_another_installation_of(next);
        let mut declared = None;
        if changes_manager {
            self.former_holders.push(former);
            self.new_holders.push(next);
            declared = Declared::by(next, new).ok();
        }
        // An offer that names only a manager would let its instances take turns for ever.
        let is_the_offer_spent = !next.entries(new).any(|entry| entry.owns(&HAND_OVER_TO))
            && !could_take_it_back(from, to);
        let mut has_work = changes_manager;
        for (place, key, _) in new.marks() {
            let is_stale = (is_the_offer_spent && HAND_OVER_TO.covers(place, &key))
                || (from.has_mark(place, &key) && !to.has_mark(place, &key));
            if !is_stale {
                continue;
            }
            if let Some(declared) = &declared
                && declared.contains(&place.path(&key))
            {
                continue;
            }
            self.fixups.removed_marks.insert((place, key.into_owned()));
            has_work = true;
        }
        has_work
    }

    pub(crate) fn into_patch(self, review: &Review<'_>) -> Patch {
        let mut patch = Patch::default();
        let mut entries = Entries::of(review);
        let Fixups {
            values,
            owners,
            disowned,
            removed_marks,
            removed_items,
            noted,
            forgotten,
            touched,
            removed_entries,
            unblocked,
        } = self.fixups;
        for position in unblocked {
            patch.add(
                &format!("/metadata/ownerReferences/{position}/blockOwnerDeletion"),
                "false",
            );
        }
        for position in removed_items.iter().rev() {
            patch.remove(&format!("/spec/resources/{position}"));
        }
        let mut restored = patch.restore(&values, review.objects());
        restored.absorb(owners);
        if review.old.is_secret() {
            restored.absorb(
                restored
                    .paths()
                    .iter()
                    .filter_map(|path| path.rerooted("data", "stringData"))
                    .collect(),
            );
        }
        entries.restore(&self.changed_notes);
        entries.unmerge(&self.unmerged);
        entries.give_back(&restored);
        entries.pass_on(&self.former_holders, &self.new_holders);
        let mut unowned = disowned;
        for (place, key) in &removed_marks {
            let mark = place.path(key);
            if !values.contains(&mark) {
                patch.remove(&member_pointer(
                    &format!("/metadata/{}", place.field()),
                    key,
                ));
                unowned.insert(&mark);
            }
        }
        entries.forget(&unowned);
        entries.change_tenures_own(&forgotten, &touched);
        entries.remove(&removed_entries);
        for (name, fields) in noted {
            entries.add(&name, fields);
        }
        entries.write_into(&mut patch);
        patch
    }

    /// Through `/status`, most kinds ignore a change to their metadata and still take the fields
    /// from their owners. This gives them back. A change that does count is then refused for its
    /// values.
    pub(crate) fn keep_owners_of_metadata(review: &Review<'_>, patch: &mut Patch) {
        let mut entries = Entries::of(review);
        entries.give_back(&FieldSet::from_iter([FieldPath::of_fields(["metadata"])]));
        entries.write_into(patch);
    }
}
