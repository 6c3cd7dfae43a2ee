//! The records of a replica's open page, and those that wait for the next. Adding one never waits for the API server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::{SignedDuration, Timestamp};

use super::page::{Dropped, Header, MAX_TEXT};
use super::share::{Outline, Share};
use crate::records::{Record, Repeats};

/// Every write sends the whole page again, so a page is closed well before it has to be.
const FULL_PAGE: usize = 256 << 10;
/// Pages expire whole.
const MAX_PAGE_AGE: SignedDuration = SignedDuration::from_hours(24);
/// How long one record stands for its repeats. A timeline is exact to this.
const FOLDED_FOR: SignedDuration = SignedDuration::from_mins(10);
/// About 15,000 records. As much again is kept for accounts with less than `SMALL_SHARE` waiting.
const MAX_WAITING: usize = 8 << 20;
const SMALL_SHARE: usize = 256 << 10;
/// One tenant's many accounts cannot take all of that.
const MAX_FOR_A_TENANT: usize = MAX_WAITING * 3 / 2;
/// What the keys of `Repeats` and the line's end can add.
const GROWTH: usize = 100;

struct Entry {
    line: Arc<str>,
    time: Timestamp,
    repeats: Repeats,
    /// When the latest of its writes began.
    latest_write: Timestamp,
    share: Share,
    /// How many bytes of its share were waiting before it. A flood then waits behind everyone else.
    rank: usize,
}

impl Entry {
    fn bytes(&self) -> usize {
        self.line.len() + GROWTH
    }
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    /// How many entries have been handed out for the open page, and so keep their place.
    placed: usize,
    /// Positions in `entries`, by what a repeat has in common with them.
    foldable: HashMap<String, usize>,
    shares: HashMap<Share, usize>,
    tenants: HashMap<String, usize>,
    bytes: usize,
    dropped: Dropped,
    has_news: bool,
    total_dropped: u64,
}

/// All that one page is to hold.
#[derive(Clone)]
pub(super) struct Batch {
    pub(super) header: Header,
    lines: Vec<(Arc<str>, Repeats)>,
}

impl Batch {
    pub(super) fn text(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for (line, repeats) in &self.lines {
            match repeats
                .count
                .and_then(|_| serde_json::from_str::<Record<'_>>(line).ok())
            {
                Some(first) => text.extend(first.repeated(*repeats).to_line().bytes()),
                None => text.extend_from_slice(line.as_bytes()),
            }
            text.push(b'\n');
        }
        text
    }
}

#[derive(Clone, Default)]
pub(crate) struct Queue(Arc<Mutex<State>>);

impl Queue {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `line` is `record` as JSON.
    pub(crate) fn add(&self, record: &Record<'_>, line: &str) {
        let (likeness, outline) = (record.likeness(), Outline::of(line.as_bytes()));
        let (share, time) = (outline.share(), record.time);
        let state = &mut *self.lock();
        state.has_news = true;
        let earlier = likeness
            .as_ref()
            .and_then(|likeness| state.entries.get_mut(*state.foldable.get(likeness)?));
        if let Some(earlier) =
            earlier.filter(|earlier| time.duration_since(earlier.time) <= FOLDED_FOR)
        {
            earlier.repeats.add(time, &mut earlier.latest_write);
            return;
        }
        let rank = state.shares.get(&share).copied().unwrap_or_default();
        let entry = Entry {
            line: line.into(),
            time,
            repeats: Repeats::default(),
            latest_write: time,
            share,
            rank,
        };
        let of_the_tenant = state
            .tenants
            .get(entry.share.tenant())
            .copied()
            .unwrap_or_default();
        let room = if rank < SMALL_SHARE && of_the_tenant < MAX_FOR_A_TENANT {
            2 * MAX_WAITING
        } else {
            MAX_WAITING
        };
        if state.bytes + entry.bytes() > room || entry.bytes() > FULL_PAGE {
            state.dropped.add(&record.user, outline.loss());
            state.total_dropped += 1;
            return;
        }
        state
            .foldable
            .extend(likeness.map(|likeness| (likeness, state.entries.len())));
        state.push(entry);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lock().entries.is_empty()
    }

    /// How many records found no room so far.
    pub(crate) fn dropped(&self) -> u64 {
        self.lock().total_dropped
    }

    /// The open page, if it has changed. Once a batch is not `open`, the queue has forgotten its records.
    pub(super) fn take(&self, now: Timestamp, must_close: bool) -> Option<Batch> {
        let state = &mut *self.lock();
        let losses = state.dropped.0.values().map(|loss| loss.from);
        let start = state
            .entries
            .first()
            .map(|first| first.time)
            .into_iter()
            .chain(losses)
            .min()?;
        let closes =
            must_close || state.bytes >= FULL_PAGE || now.duration_since(start) > MAX_PAGE_AGE;
        if !closes && !state.has_news {
            return None;
        }
        if !closes {
            (state.placed, state.has_news) = (state.entries.len(), false);
            return Some(batch(&state.entries, state.dropped.clone(), true));
        }
        let State {
            mut entries,
            placed,
            dropped,
            total_dropped,
            ..
        } = std::mem::take(state);
        if let Some(unplaced) = entries.get_mut(placed..) {
            unplaced.sort_by_key(|entry| entry.rank);
        }
        let mut bytes = 0;
        let fitting = entries.iter().take_while(|entry| {
            bytes += entry.bytes();
            bytes <= MAX_TEXT
        });
        for entry in entries.split_off(fitting.count()) {
            state.push(Entry {
                rank: state.shares.get(&entry.share).copied().unwrap_or_default(),
                ..entry
            });
        }
        (state.has_news, state.total_dropped) = (true, total_dropped);
        Some(batch(&entries, dropped, false))
    }
}

impl State {
    fn push(&mut self, entry: Entry) {
        self.bytes += entry.bytes();
        *self.shares.entry(entry.share.clone()).or_default() += entry.bytes();
        *self
            .tenants
            .entry(entry.share.tenant().to_owned())
            .or_default() += entry.bytes();
        self.entries.push(entry);
    }
}

fn batch(entries: &[Entry], dropped: Dropped, open: bool) -> Batch {
    let times = entries
        .iter()
        .map(|entry| entry.time)
        .chain(dropped.0.values().map(|loss| loss.from));
    let header = Header {
        from: times.min().unwrap_or_default(),
        open,
        dropped,
        ..Header::default()
    };
    Batch {
        header,
        lines: entries
            .iter()
            .map(|entry| (Arc::clone(&entry.line), entry.repeats))
            .collect(),
    }
}
