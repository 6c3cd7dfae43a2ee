//! How notes are laid out in ConfigMaps: a key for each, on the first page that has room.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::verdict::{Ledger, Note, Section};

/// The name of the first page. The others are `tenure-ledger-1` and so on.
pub(crate) const LEDGER: &str = "tenure-ledger";

/// Far below a ConfigMap's mebibyte: every write sends the whole page to every replica, and several
/// may add to one page at the same moment.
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
pub(super) struct SizedNote {
    pub(super) note: Arc<Note>,
    pub(super) bytes: usize,
}

impl SizedNote {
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
pub(super) struct LedgerPage {
    pub(super) version: u64,
    pub(super) notes: BTreeMap<String, SizedNote>,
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

impl LedgerPage {
    /// A note that a later release wrote and this one cannot read is left alone.
    pub(super) fn read(stored: &ConfigMap) -> Self {
        let mut page = Self {
            version: version_of(stored),
            ..Self::default()
        };
        for (key, text) in stored.data.iter().flatten() {
            let bytes = key.len() + text.len();
            page.bytes += bytes;
            if let Ok(note) = serde_json::from_str(text) {
                let note = Arc::new(note);
                page.notes.insert(key.clone(), SizedNote { note, bytes });
            }
        }
        page
    }

    /// The sections in which the two pages differ.
    pub(super) fn sections_unlike(&self, other: &Self) -> BTreeSet<Section> {
        self.sections_missing_from(other)
            .chain(other.sections_missing_from(self))
            .collect()
    }

    /// The section of each note that `other` lacks, or has in another form.
    fn sections_missing_from(&self, other: &Self) -> impl Iterator<Item = Section> {
        self.notes
            .iter()
            .filter(|(key, stored)| other.notes.get(*key) != Some(stored))
            .map(|(_, stored)| stored.note.section())
    }
}

/// By page, a merge patch of its data. Each note has its own key, so replicas do not overwrite each
/// other.
pub(super) type PagePatches = BTreeMap<usize, BTreeMap<String, Option<String>>>;

/// What it takes to store `changes`, in which nothing stands for a removal. Only expired notes ever
/// make room.
pub(super) fn patches<'c>(
    pages: &BTreeMap<usize, LedgerPage>,
    changes: impl Iterator<Item = (&'c String, Option<&'c SizedNote>)>,
    ledger: &Ledger,
    now: Timestamp,
) -> PagePatches {
    let mut layout = PageLayout::default();
    for (&number, page) in pages {
        layout.used.insert(number, page.bytes);
        for (key, stored) in &page.notes {
            if ledger.has_expired(&stored.note, now) {
                layout.set(number, key, None);
            }
        }
    }
    for (key, change) in changes {
        match change {
            Some(note) => layout.store(pages, key, note),
            None => layout.remove(pages, key),
        }
    }
    layout.patches
}

#[derive(Default)]
struct PageLayout {
    patches: PagePatches,
    /// By page, its bytes with the notes that have been placed so far.
    used: BTreeMap<usize, usize>,
}

impl PageLayout {
    fn set(&mut self, number: usize, key: &str, note: Option<&SizedNote>) {
        let text = note.map(|stored| text_of(&stored.note));
        let patch = self.patches.entry(number).or_default();
        patch.insert(key.to_owned(), text);
    }

    fn remove(&mut self, pages: &BTreeMap<usize, LedgerPage>, key: &str) {
        for (&number, page) in pages {
            if page.notes.contains_key(key) {
                self.set(number, key, None);
            }
        }
    }

    fn store(&mut self, pages: &BTreeMap<usize, LedgerPage>, key: &str, note: &SizedNote) {
        let mut is_placed = false;
        for (&number, page) in pages {
            let Some(earlier) = page.notes.get(key) else {
                continue;
            };
            let used = self.used.entry(number).or_default();
            *used -= earlier.bytes;
            // A tally grows, and one that would overfill its page moves to another.
            let stays = note.bytes <= earlier.bytes || *used + note.bytes <= 2 * PAGE_BYTES;
            if stays {
                *used += note.bytes;
                self.set(number, key, Some(note));
                is_placed = true;
            } else {
                self.set(number, key, None);
            }
        }
        if !is_placed {
            let number = self.first_page_with_room(note.bytes);
            *self.used.entry(number).or_default() += note.bytes;
            self.set(number, key, Some(note));
        }
    }

    /// An empty page takes a note of any size.
    fn first_page_with_room(&self, bytes: usize) -> usize {
        let mut number = 0;
        while let Some(&used) = self.used.get(&number)
            && used > 0
            && used + bytes > PAGE_BYTES
        {
            number += 1;
        }
        number
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn grant(number: usize, until: &str) -> (String, SizedNote) {
        let grant = json!({
            "kind": "Grant", "namespace": "shop", "name": "inc", "user": "bob", "groups": [],
            "uid": number.to_string(), "since": until,
            "spec": {"until": until, "reason": "x".repeat(1000)},
        });
        let note: Note = serde_json::from_value(grant).unwrap();
        (note.key(), SizedNote::new(&note.key(), note))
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
        let as_stored =
            |data| LedgerPage::read(&serde_json::from_value(json!({"data": data})).unwrap());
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
