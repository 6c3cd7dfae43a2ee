//! The patch that `/mutate` returns: deferred fields put back, and a former holder's traces removed.

use std::collections::BTreeSet;

use super::digests::is_tenures;
use super::entries::Entries;
use crate::fields::patch::{Patch, member_pointer};
use crate::fields::{FieldPath, FieldSet};
use crate::ownership::{Claim, Declared, Entry, HAND_OVER_TO, Manager, Object, Place, Policy};
use crate::policy::ConflictPolicy;
use crate::verdict::decision::Decision;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::review::Review;
use crate::verdict::finding::Fixups;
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
    stale_marks: BTreeSet<(Place, String)>,
    former_holders: Vec<&'p Manager>,
    new_holders: Vec<&'p Manager>,
}

impl<'p> Repair<'p> {
    pub(crate) fn add(&mut self, fixups: Fixups) {
        self.has_work |= !fixups.is_empty();
        self.fixups.absorb(fixups);
    }

    /// The API server keeps ten updaters' entries and merges the oldest, which would end a manager's hold.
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

    /// Anyone who may update an object can edit its managedFields, and Tenure keeps its notes there.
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
            let [before, after] = [old, new].map(|side| side.entry_like(entry).map(Entry::raw));
            if before != after && !context.ledger.has_ended(&entry.manager, context.now) {
                self.changed_notes.insert(entry.manager.to_string());
                self.has_work = true;
            }
        }
    }

    /// Adds what `decision` asks for, and says whether it asked for anything.
    pub(crate) fn include(&mut self, decision: &Decision<'p>, new: &Object<'_>) -> bool {
        let is_deferred = decision.verdict == Verdict::Defer;
        if is_deferred {
            self.fixups.values.extend(
                decision
                    .resolved_by(ConflictPolicy::Defer)
                    .map(|conflict| &conflict.path),
            );
        }
        let asks = decision
            .hand_over()
            .is_some_and(|(from, to)| self.hand_over(from, to, new))
            || is_deferred;
        self.has_work |= asks;
        asks
    }

    fn hand_over(&mut self, from: &Claim<'p>, to: &Claim<'p>, new: &Object<'_>) -> bool {
        // Another installation of the same tool goes on with the same managedFields entries.
        let changes_manager = from.holder.manager != to.holder.manager
            && !from
                .holder
                .manager
                .is_another_installation_of(to.holder.manager);
        let declared = Declared::by(to.holder.manager, new)
            .ok()
            .filter(|_| changes_manager);
        let stale = new.marks().filter(|(place, key, _)| {
            // A note that names only a manager would let its instances take turns for ever.
            let is_spent_note = HAND_OVER_TO.covers(*place, key)
                && !to
                    .holder
                    .manager
                    .entries(new)
                    .any(|entry| entry.owns(&HAND_OVER_TO));
            let is_old_mark = from.has_mark(*place, key) && !to.has_mark(*place, key);
            (is_spent_note || is_old_mark)
                && !declared
                    .as_ref()
                    .is_some_and(|declared| declared.contains(&place.path(key)))
        });
        let stale: Vec<_> = stale
            .map(|(place, key, _)| (place, key.into_owned()))
            .collect();
        let has_work = changes_manager || !stale.is_empty();
        self.stale_marks.extend(stale);
        self.former_holders
            .extend(changes_manager.then_some(from.holder.manager));
        self.new_holders
            .extend(changes_manager.then_some(to.holder.manager));
        has_work
    }

    pub(crate) fn into_patch(self, review: &Review<'_>) -> Patch {
        let (mut patch, mut entries) = (Patch::default(), Entries::of(review));
        let Fixups {
            values,
            owners,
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
        let mut removed_marks = FieldSet::default();
        for (place, key) in &self.stale_marks {
            let mark = place.path(key);
            if !values.contains(&mark) {
                patch.remove(&member_pointer(
                    &format!("/metadata/{}", place.field()),
                    key,
                ));
                removed_marks.insert(&mark);
            }
        }
        entries.forget(&removed_marks);
        entries.change_tenures_own(&forgotten, &touched);
        entries.remove(&removed_entries);
        for (name, fields) in noted {
            entries.add(&name, fields);
        }
        entries.write_into(&mut patch);
        patch
    }

    /// Through `/status`, most kinds ignore a change to their metadata and still take the fields from
    /// their owners. This gives them back. A change that does count is then refused for its values.
    pub(crate) fn keep_owners_of_metadata(review: &Review<'_>, patch: &mut Patch) {
        let mut entries = Entries::of(review);
        entries.give_back(&FieldSet::from_iter([FieldPath::of_fields(["metadata"])]));
        entries.write_into(patch);
    }
}
