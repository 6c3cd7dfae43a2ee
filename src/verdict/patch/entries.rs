//! Rewriting the managedFields of a write that `/mutate` patches.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::digests::is_tenures;
use crate::fields::owned::changed_in;
use crate::fields::patch::Patch;
use crate::fields::{FieldSet, Shape};
use crate::ownership::{Entry, MAX_UPDATE_ENTRIES, MERGED_ENTRY, Manager};
use crate::verdict::facts::review::Review;

/// One entry across the write.
struct Slot<'r> {
    before: Option<&'r Entry<'r>>,
    after: Option<&'r Entry<'r>>,
    /// The one after, or else the one before.
    entry: &'r Entry<'r>,
    had: FieldSet,
    /// What it is to own.
    fields: FieldSet,
    /// In place of the entry's own.
    time: Option<Timestamp>,
}

pub(crate) struct Entries<'r> {
    review: &'r Review<'r>,
    /// In their old order, or the API server would not see a repeated apply as a no-op.
    slots: Vec<Slot<'r>>,
    added: Vec<String>,
}

fn fields_of(entry: Option<&Entry<'_>>) -> FieldSet {
    Shape::new(entry.map(|entry| entry.fields)).fields().clone()
}

impl<'r> Entries<'r> {
    pub(crate) fn of(review: &'r Review<'r>) -> Self {
        let Review { old, new, .. } = review;
        let kept = old
            .entries
            .iter()
            .map(|entry| (Some(entry), new.entry_like(entry), entry));
        let added = new
            .entries
            .iter()
            .filter(|entry| old.entry_like(entry).is_none())
            .map(|entry| (None, Some(entry), entry));
        let slots = kept.chain(added).map(|(before, after, either)| Slot {
            before,
            after,
            entry: after.unwrap_or(either),
            had: fields_of(before),
            fields: fields_of(after),
            time: None,
        });
        Self {
            review,
            slots: slots.collect(),
            added: Vec::new(),
        }
    }

    /// Makes the entries with these names what they were, less the fields that left them with a new value.
    pub(crate) fn restore(&mut self, names: &BTreeSet<String>) {
        for slot in self
            .slots
            .iter_mut()
            .filter(|slot| names.contains(&*slot.entry.manager))
        {
            let Some(before) = slot.before else {
                slot.fields = FieldSet::default();
                continue;
            };
            let lost = slot.had.difference(&slot.fields);
            let changed = if lost.is_empty() {
                Vec::new()
            } else {
                changed_in(before.fields, self.review.objects())
            };
            let changed: FieldSet = changed.into_iter().map(|change| change.path).collect();
            slot.fields = slot
                .had
                .intersection(&slot.fields)
                .union(&lost.outside(&changed));
            // The API server would drop an entry of a version that it does not know.
            if slot.entry.api_version() != before.api_version() {
                slot.entry = before;
                slot.after = None;
            }
        }
    }

    /// Returns `fields` to the entries that had them.
    pub(crate) fn give_back(&mut self, fields: &FieldSet) {
        for slot in &mut self.slots {
            slot.fields = slot.fields.outside(fields);
            slot.fields.absorb(slot.had.along(fields));
        }
    }

    fn is_of(&self, slot: &Slot<'_>, managers: &[&Manager]) -> bool {
        let object = if slot.before.is_some() {
            &self.review.old
        } else {
            &self.review.new
        };
        managers
            .iter()
            .any(|manager| manager.owns_entry(slot.entry, object))
    }

    fn positions_of(&self, managers: &[&Manager]) -> Vec<usize> {
        self.slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| self.is_of(slot, managers))
            .map(|(position, _)| position)
            .collect()
    }

    /// Removes the entries of `former`. An update owns only what it changes, so a new holder that does not
    /// apply inherits the rest.
    pub(crate) fn pass_on(&mut self, former: &[&Manager], new_holders: &[&Manager]) {
        let new_holders = self.positions_of(new_holders);
        for position in self.positions_of(former) {
            let Some(Slot {
                entry: left,
                fields,
                ..
            }) = self.slots.get_mut(position)
            else {
                continue;
            };
            let (version, fields) = (left.api_version(), std::mem::take(fields));
            let inherits = |entry: &Entry<'_>| {
                !entry.is_apply && entry.subresource.is_empty() && entry.api_version() == version
            };
            let slots = self
                .slots
                .iter_mut()
                .enumerate()
                .filter(|(at, slot)| new_holders.contains(at) && inherits(slot.entry));
            slots.for_each(|(_, slot)| slot.fields.absorb(fields.clone()));
        }
    }

    /// Takes the entries of `managers` back out of `ancient-changes`, and merges the oldest of the others
    /// in their place. It leaves room for one more, since the control plane's writes never come here.
    /// At its next merge the API server may then drop `ancient-changes`, which is no longer the oldest entry.
    pub(crate) fn unmerge(&mut self, managers: &[&Manager]) {
        let theirs = self.positions_of(managers);
        for &position in &theirs {
            let Some(entry) = self
                .slots
                .get(position)
                .filter(|slot| slot.after.is_none())
                .map(|slot| slot.entry)
            else {
                continue;
            };
            let Some(merged) = self.merged_for(entry) else {
                continue;
            };
            let own = fields_of(Some(entry)).intersection(&merged.fields);
            merged.fields = merged.fields.difference(&own);
            self.slots
                .iter_mut()
                .skip(position)
                .take(1)
                .for_each(|slot| slot.fields = own.clone());
        }
        let updates = self
            .slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| !slot.entry.is_apply && !slot.fields.is_empty());
        let excess = (updates.clone().count() + 1).saturating_sub(MAX_UPDATE_ENTRIES);
        let others = updates.filter(|(at, slot)| {
            !theirs.is_empty() && !theirs.contains(at) && slot.entry.manager != MERGED_ENTRY
        });
        let mut others: Vec<_> = others
            .map(|(position, slot)| (slot.entry, position))
            .collect();
        others.sort_by_key(|(entry, _)| entry.time());
        for (entry, position) in others.into_iter().take(excess) {
            let fields = fields_of(Some(entry));
            let Some(merged) = self.merged_for(entry) else {
                continue;
            };
            merged.fields.absorb(fields);
            self.slots
                .iter_mut()
                .skip(position)
                .take(1)
                .for_each(|slot| slot.fields = FieldSet::default());
        }
    }

    fn merged_for(&mut self, entry: &Entry<'_>) -> Option<&mut Slot<'r>> {
        let is_it = |slot: &&mut Slot<'_>| {
            slot.entry.manager == MERGED_ENTRY && slot.entry.api_version() == entry.api_version()
        };
        self.slots
            .iter_mut()
            .find(is_it)
            .filter(|_| !entry.is_apply)
    }

    pub(crate) fn forget(&mut self, fields: &FieldSet) {
        if fields.is_empty() {
            return;
        }
        self.slots
            .iter_mut()
            .for_each(|slot| slot.fields = slot.fields.difference(fields));
    }

    /// Takes `forgotten` out of the entries that Tenure keeps, and gives some of them a new time.
    pub(crate) fn change_tenures_own(
        &mut self,
        forgotten: &FieldSet,
        times: &BTreeMap<String, Timestamp>,
    ) {
        for slot in self
            .slots
            .iter_mut()
            .filter(|slot| is_tenures(&slot.entry.manager))
        {
            slot.fields = slot.fields.outside(forgotten);
            slot.time = times.get(&*slot.entry.manager).copied();
        }
    }

    pub(crate) fn remove(&mut self, names: &[String]) {
        self.slots
            .retain(|slot| names.iter().all(|name| *name != slot.entry.manager));
    }

    /// Makes `name` an owner of `fields` beside the others. An applier's entry is never merged away.
    pub(crate) fn add(&mut self, name: &str, fields: FieldSet) {
        if let Some(slot) = self
            .slots
            .iter_mut()
            .find(|slot| slot.entry.manager == name)
        {
            return slot.fields.absorb(fields);
        }
        let version = self.review.new.json.get("apiVersion").text();
        let head =
            json!({"manager": name, "operation": "Apply", "apiVersion": version, "fieldsType": "FieldsV1"}).to_string();
        self.added.push(format!(
            r#"{},"fieldsV1":{fields}}}"#,
            head.trim_end_matches('}')
        ));
    }

    pub(crate) fn write_into(self, patch: &mut Patch) {
        let written = self
            .slots
            .iter()
            .filter(|slot| !slot.fields.is_empty())
            .map(|slot| match slot.before {
                _ if slot.time.is_some() => slot.rewritten(),
                _ if slot.fields == fields_of(slot.after) => slot.entry.json.raw().to_owned(),
                Some(before) if slot.fields == slot.had && !slot.entry.is_apply => {
                    before.json.raw().to_owned()
                }
                _ => slot.rewritten(),
            });
        let entries: Vec<_> = written.chain(self.added).collect();
        if !entries
            .iter()
            .eq(self.review.new.entries.iter().map(|entry| entry.json.raw()))
        {
            patch.add(
                "/metadata/managedFields",
                &format!("[{}]", entries.join(",")),
            );
        }
    }
}

impl Slot<'_> {
    fn rewritten(&self) -> String {
        let time = self.time.map(|time| format!(r#""time":"{time:.0}","#));
        let others = self
            .entry
            .json
            .members()
            .filter(|(name, _)| name != "fieldsV1" && (name != "time" || time.is_none()));
        let others: Vec<_> = others
            .map(|(name, value)| format!("{}:{},", Value::from(name), value.raw()))
            .collect();
        format!(
            r#"{{{}{}"fieldsV1":{}}}"#,
            others.concat(),
            time.unwrap_or_default(),
            self.fields
        )
    }
}
