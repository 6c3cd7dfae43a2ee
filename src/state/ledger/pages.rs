//! How notes are laid out in ConfigMaps: a key for each, on the first page that has room.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::verdict::{Ledger, Note, Section};

/// The name of the first page. The others are `tenure-ledger-1` and so on.
pub(crate) const LEDGER: &str = "tenure-ledger";

/// Far below a ConfigMap's mebibyte: every write sends the whole page to every replica, and several may add to one
/// page at the same moment.
const PAGE_BYTES: usize = 192 << 10;

pub(crate) fn page_number(name: &str) -> Option<usize> {
    let number = if name == LEDGER {
        0
    } else {
        name.strip_prefix(LEDGER)?.strip_prefix('-')?.parse().ok()?
    };
    (page_name(number) == name).then_some(number)
}

pub(super) fn page_name(number: usize) -> String {
    if number == 0 {
        LEDGER.to_owned()
    } else {
        format!("{LEDGER}-{number}")
    }
}

/// A note, and the room that it takes.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stored {
    pub(super) note: Arc<Note>,
    pub(super) bytes: usize,
}

impl Stored {
    pub(super) fn new(key: &str, note: Note) -> Self {
        Self {
            bytes: key.len() + text_of(&note).len(),
            note: note.into(),
        }
    }
}

fn text_of(note: &Note) -> String {
    serde_json::json!(note).to_string()
}

#[derive(Debug, Default)]
pub(super) struct Page {
    pub(super) version: u64,
    pub(super) notes: BTreeMap<String, Stored>,
    bytes: usize,
}

pub(super) fn version_of(stored: &ConfigMap) -> u64 {
    stored
        .metadata
        .resource_version
        .as_ref()
        .and_then(|version| version.parse().ok())
        .unwrap_or_default()
}

impl Page {
    /// A note that a later release wrote and this one cannot read is left alone.
    pub(super) fn read(stored: &ConfigMap) -> Self {
        let mut page = Self {
            version: version_of(stored),
            ..Self::default()
        };
        for (key, text) in stored.data.iter().flatten() {
            let bytes = key.len() + text.len();
            page.bytes += bytes;
            page.notes.extend(serde_json::from_str(text).map(|note| {
                (
                    key.clone(),
                    Stored {
                        note: Arc::new(note),
                        bytes,
                    },
                )
            }));
        }
        page
    }

    /// The sections in which the two pages differ.
    pub(super) fn sections_unlike(&self, other: &Self) -> BTreeSet<Section> {
        let mut sections = BTreeSet::new();
        for (one, another) in [(self, other), (other, self)] {
            let unlike = one
                .notes
                .iter()
                .filter(|(key, stored)| another.notes.get(*key) != Some(stored));
            sections.extend(unlike.map(|(_, stored)| stored.note.section()));
        }
        sections
    }
}

/// By page, a merge patch of its data. Each note has its own key, so replicas do not overwrite each other.
pub(super) type Patches = BTreeMap<usize, BTreeMap<String, Option<String>>>;

/// What it takes to store `changes`, in which nothing stands for a removal. Only expired notes ever make room.
pub(super) fn patches<'c>(
    pages: &BTreeMap<usize, Page>,
    changes: impl Iterator<Item = (&'c String, Option<&'c Stored>)>,
    ledger: &Ledger,
    now: Timestamp,
) -> Patches {
    let (mut patches, mut used) = (Patches::new(), BTreeMap::new());
    for (number, page) in pages {
        used.insert(*number, page.bytes);
        for (key, _) in page
            .notes
            .iter()
            .filter(|(_, stored)| ledger.has_expired(&stored.note, now))
        {
            patches
                .entry(*number)
                .or_default()
                .insert(key.clone(), None);
        }
    }
    for (key, change) in changes {
        let having = pages
            .iter()
            .filter(|(_, page)| page.notes.contains_key(key));
        let mut numbers: Vec<_> = having.map(|(number, _)| *number).collect();
        // A tally grows, and one that would overfill its page moves to another.
        if let Some(Stored { bytes, .. }) = change {
            numbers.retain(|number| {
                let before = pages
                    .get(number)
                    .and_then(|page| page.notes.get(key))
                    .map_or(0, |stored| stored.bytes);
                let used = used.entry(*number).or_default();
                let stays = *bytes <= before || *used + bytes - before <= 2 * PAGE_BYTES;
                *used = *used - before + if stays { *bytes } else { 0 };
                if !stays {
                    patches
                        .entry(*number)
                        .or_default()
                        .insert(key.clone(), None);
                }
                stays
            });
        }
        if let Some(Stored { bytes, .. }) = change.filter(|_| numbers.is_empty()) {
            let mut number = 0;
            while used
                .get(&number)
                .is_some_and(|used| *used > 0 && used + bytes > PAGE_BYTES)
            {
                number += 1;
            }
            *used.entry(number).or_default() += bytes;
            numbers.push(number);
        }
        for number in numbers {
            patches
                .entry(number)
                .or_default()
                .insert(key.clone(), change.map(|stored| text_of(&stored.note)));
        }
    }
    patches
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn grant(number: usize, until: &str) -> (String, Stored) {
        let note: Note = serde_json::from_value(json!({"kind": "Grant", "namespace": "shop", "name": "inc", "user": "bob",
            "uid": number.to_string(), "groups": [], "since": until, "spec": {"until": until, "reason": "x".repeat(1000)}}))
        .unwrap();
        (note.key(), Stored::new(&note.key(), note))
    }

    #[test]
    fn a_full_page_spills_over_and_only_what_has_expired_is_dropped() {
        let (now, ledger) = ("2026-01-05T10:00:00Z".parse().unwrap(), Ledger::default());
        let until = |number| {
            if number == 0 {
                "2026-01-05T09:00:00Z"
            } else {
                "2026-01-05T11:00:00Z"
            }
        };
        let notes: Vec<_> = (0..400)
            .map(|number| grant(number, until(number)))
            .collect();
        let written = patches(
            &BTreeMap::new(),
            notes.iter().map(|(key, note)| (key, Some(note))),
            &ledger,
            now,
        );
        let as_stored = |data| Page::read(&serde_json::from_value(json!({"data": data})).unwrap());
        let pages: BTreeMap<_, _> = written
            .iter()
            .map(|(number, data)| (*number, as_stored(data)))
            .collect();
        assert_eq!(
            pages.values().map(|page| page.notes.len()).sum::<usize>(),
            400
        );
        assert!(pages.len() == 3 && pages.values().all(|page| page.bytes <= PAGE_BYTES));

        let (expired, closed) = (&notes[0].0, &notes[399].0);
        let next = patches(&pages, [(closed, None)].into_iter(), &ledger, now);
        assert_eq!(
            json!(next),
            json!({"0": {expired: null}, "2": {closed: null}})
        );
    }

    #[test]
    fn only_the_ledgers_own_names_are_pages() {
        let names = [
            "tenure-ledger",
            "tenure-ledger-12",
            "tenure-ledger-0",
            "tenure-ledger-01",
            "tenure-ledger-old",
        ];
        assert_eq!(
            names.map(page_number),
            [Some(0), Some(12), None, None, None]
        );
    }
}
