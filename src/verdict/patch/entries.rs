//! Rewriting the managedFields of a write that `/mutate` patches.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fields::owned::changed_in;
use crate::fields::patch::Patch;
use crate::fields::{FieldSet, Shape};
use crate::ownership::{Entry, MAX_UPDATE_ENTRIES, MERGED_ENTRY, Manager};
use crate::verdict::facts::digests::is_tenures;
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
        let mut slots = Vec::new();
        for before in &old.entries {
            slots.push(Slot::new(Some(before), new.entry_like(before), before));
        }
        for after in &new.entries {
            if old.entry_like(after).is_none() {
                slots.push(Slot::new(None, Some(after), after));
            }
        }
        Self {
            review,
            slots,
            added: Vec::new(),
        }
    }

    /// Makes the entries with these names what they were, less the fields that left them with a new
    /// value.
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

    /// Removes the entries of `former`. An update owns only what it changes, so a new holder that
    /// does not apply inherits the rest.
    pub(crate) fn pass_on(&mut self, former: &[&Manager], new_holders: &[&Manager]) {
        let new_holders = self.positions_of(new_holders);
        for position in self.positions_of(former) {
            let Some(left) = self.slots.get_mut(position) else {
                continue;
            };
            let version = left.entry.api_version();
            let fields = std::mem::take(&mut left.fields);
            for &heir in &new_holders {
                if let Some(slot) = self.slots.get_mut(heir)
                    && !slot.entry.is_apply
                    && slot.entry.subresource.is_empty()
                    && slot.entry.api_version() == version
                {
                    slot.fields.absorb(fields.clone());
                }
            }
        }
    }

    /// Takes the entries of `managers` back out of `ancient-changes`, and merges the oldest of the
    /// others in their place.
    pub(crate) fn unmerge(&mut self, managers: &[&Manager]) {
        let theirs = self.positions_of(managers);
        if theirs.is_empty() {
            return;
        }
        for &position in &theirs {
            let entry = match self.slots.get(position) {
                Some(slot) if slot.after.is_none() => slot.entry,
                _ => continue,
            };
            if let Some(merged) = self.merged_for(entry) {
                let own = fields_of(Some(entry)).intersection(&merged.fields);
                merged.fields = merged.fields.difference(&own);
                self.set_fields(position, own);
            }
        }
        self.merge_the_oldest_but(&theirs);
    }

    /// It leaves room for one more entry, since the control plane's writes never come here. At its
    /// next merge the API server may then drop `ancient-changes`, which is no longer the oldest.
    fn merge_the_oldest_but(&mut self, spared: &[usize]) {
        let mut updates = 0_usize;
        let mut candidates = Vec::new();
        for (position, slot) in self.slots.iter().enumerate() {
            if slot.entry.is_apply || slot.fields.is_empty() {
                continue;
            }
            updates += 1;
            if !spared.contains(&position) && slot.entry.manager != MERGED_ENTRY {
                candidates.push((slot.entry, position));
            }
        }
        candidates.sort_by_key(|(entry, _)| entry.time());
        candidates.truncate((updates + 1).saturating_sub(MAX_UPDATE_ENTRIES));
        for (entry, position) in candidates {
            if let Some(merged) = self.merged_for(entry) {
                merged.fields.absorb(fields_of(Some(entry)));
                self.set_fields(position, FieldSet::default());
            }
        }
    }

    fn set_fields(&mut self, position: usize, fields: FieldSet) {
        if let Some(slot) = self.slots.get_mut(position) {
            slot.fields = fields;
        }
    }

    fn merged_for(&mut self, entry: &Entry<'_>) -> Option<&mut Slot<'r>> {
        if entry.is_apply {
            return None;
        }
        self.slots.iter_mut().find(|slot| {
            slot.entry.manager == MERGED_ENTRY && slot.entry.api_version() == entry.api_version()
        })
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

    /// Makes `name` an owner of `fields` beside the others. An applier's entry is never merged
    /// away.
    pub(crate) fn add(&mut self, name: &str, fields: FieldSet) {
        if let Some(slot) = self
            .slots
            .iter_mut()
            .find(|slot| slot.entry.manager == name)
        {
            return slot.fields.absorb(fields);
        }
        let version = self.review.new.json.get("apiVersion").text();
        let head = json!({
            "manager": name,
            "operation": "Apply",
            "apiVersion": version,
            "fieldsType": "FieldsV1",
        });
        let head = head.to_string();
        self.added.push(format!(
            r#"{},"fieldsV1":{fields}}}"#,
            head.trim_end_matches('}')
        ));
    }

    pub(crate) fn write_into(self, patch: &mut Patch) {
        let kept = self.slots.iter().filter(|slot| !slot.fields.is_empty());
        let entries: Vec<_> = kept.map(Slot::text).chain(self.added).collect();
        let as_written = self.review.new.entries.iter().map(Entry::raw);
        if !entries.iter().eq(as_written) {
            let list = format!("[{}]", entries.join(","));
            patch.add("/metadata/managedFields", &list);
        }
    }
}

impl<'r> Slot<'r> {
    /// `either` is one of the two.
    fn new(
        before: Option<&'r Entry<'r>>,
        after: Option<&'r Entry<'r>>,
        either: &'r Entry<'r>,
    ) -> Self {
        Self {
            before,
            after,
            entry: after.unwrap_or(either),
            had: fields_of(before),
            fields: fields_of(after),
            time: None,
        }
    }

    fn text(&self) -> String {
        if self.time.is_some() {
            return self.rewritten();
        }
        if self.fields == fields_of(self.after) {
            return self.entry.raw().to_owned();
        }
        match self.before {
            Some(before) if self.fields == self.had && !self.entry.is_apply => {
                before.raw().to_owned()
            }
            _ => self.rewritten(),
        }
    }

    fn rewritten(&self) -> String {
        let mut members = Vec::new();
        for (name, value) in self.entry.json.members() {
            let is_replaced = name == "fieldsV1" || (name == "time" && self.time.is_some());
            if !is_replaced {
                members.push(format!("{}:{}", Value::from(name), value.raw()));
            }
        }
        if let Some(time) = self.time {
            members.push(format!(r#""time":"{time:.0}""#));
        }
        members.push(format!(r#""fieldsV1":{}"#, self.fields));
        format!("{{{}}}", members.join(","))
    }
}
