//! The records of a replica's open page, and those that wait for the next. Adding one never waits
//! for the API server.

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

struct QueuedRecord {
    line: Arc<str>,
    time: Timestamp,
    repeats: Repeats,
    /// When the latest of its writes began.
    latest_write: Timestamp,
    share: Share,
    /// How many bytes of its share were waiting before it. A flood then waits behind everyone else.
    rank: usize,
}

impl QueuedRecord {
    fn bytes(&self) -> usize {
        self.line.len() + GROWTH
    }
}

#[derive(Default)]
struct Backlog {
    entries: Vec<QueuedRecord>,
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
            if repeats.count.is_some()
                && let Ok(first) = serde_json::from_str::<Record<'_>>(line)
            {
                text.extend(first.repeated(*repeats).to_line().bytes());
            } else {
                text.extend_from_slice(line.as_bytes());
            }
            text.push(b'\n');
        }
        text
    }
}

#[derive(Clone, Default)]
pub(crate) struct Queue(Arc<Mutex<Backlog>>);

impl Queue {
    fn lock(&self) -> MutexGuard<'_, Backlog> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `line` is `record` as JSON.
    pub(crate) fn add(&self, record: &Record<'_>, line: &str) {
        let likeness = record.likeness();
        let outline = Outline::of(line.as_bytes());
        let share = outline.share();
        let mut backlog = self.lock();
        backlog.has_news = true;
        if let Some(likeness) = &likeness
            && let Some(earlier) = backlog.latest_like(likeness)
            && record.time.duration_since(earlier.time) <= FOLDED_FOR
        {
            earlier.repeats.add(record.time, &mut earlier.latest_write);
            return;
        }
        let entry = QueuedRecord {
            line: line.into(),
            time: record.time,
            repeats: Repeats::default(),
            latest_write: record.time,
            rank: backlog.bytes_of(&share),
            share,
        };
        if !backlog.has_room_for(&entry) {
            backlog.dropped.add(&record.user, outline.loss());
            backlog.total_dropped += 1;
            return;
        }
        if let Some(likeness) = likeness {
            let position = backlog.entries.len();
            backlog.foldable.insert(likeness, position);
        }
        backlog.push(entry);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lock().entries.is_empty()
    }

    /// How many records found no room so far.
    pub(crate) fn dropped(&self) -> u64 {
        self.lock().total_dropped
    }

    /// The open page, if it has changed. Once a batch is not `open`, the queue has forgotten its
    /// records.
    pub(super) fn take(&self, now: Timestamp, must_close: bool) -> Option<Batch> {
        let mut backlog = self.lock();
        let age = now.duration_since(backlog.start()?);
        if must_close || backlog.bytes >= FULL_PAGE || age > MAX_PAGE_AGE {
            return Some(backlog.close_page());
        }
        if !backlog.has_news {
            return None;
        }
        backlog.placed = backlog.entries.len();
        backlog.has_news = false;
        Some(batch(&backlog.entries, backlog.dropped.clone(), true))
    }
}

impl Backlog {
    fn latest_like(&mut self, likeness: &str) -> Option<&mut QueuedRecord> {
        let position = *self.foldable.get(likeness)?;
        self.entries.get_mut(position)
    }

    fn bytes_of(&self, share: &Share) -> usize {
        self.shares.get(share).copied().unwrap_or_default()
    }

    fn has_room_for(&self, entry: &QueuedRecord) -> bool {
        let tenant = entry.share.tenant();
        let tenant_bytes = self.tenants.get(tenant).copied().unwrap_or_default();
        let room = if entry.rank < SMALL_SHARE && tenant_bytes < MAX_FOR_A_TENANT {
            2 * MAX_WAITING
        } else {
            MAX_WAITING
        };
        self.bytes + entry.bytes() <= room && entry.bytes() <= FULL_PAGE
    }

    /// When the open page begins. Nothing if it has neither a record nor a loss.
    fn start(&self) -> Option<Timestamp> {
        let first_record = self.entries.first().map(|first| first.time);
        let losses = self.dropped.0.values().map(|loss| loss.from);
        losses.chain(first_record).min()
    }

    /// Hands out what fits in a page. The rest begins the next one.
    fn close_page(&mut self) -> Batch {
        let mut closed = std::mem::take(self);
        self.has_news = true;
        self.total_dropped = closed.total_dropped;
        if let Some(unplaced) = closed.entries.get_mut(closed.placed..) {
            unplaced.sort_by_key(|entry| entry.rank);
        }
        let fitting = count_fitting(&closed.entries);
        for mut entry in closed.entries.split_off(fitting) {
            entry.rank = self.bytes_of(&entry.share);
            self.push(entry);
        }
        batch(&closed.entries, closed.dropped, false)
    }

    fn push(&mut self, entry: QueuedRecord) {
        self.bytes += entry.bytes();
        *self.shares.entry(entry.share.clone()).or_default() += entry.bytes();
        *self
            .tenants
            .entry(entry.share.tenant().to_owned())
            .or_default() += entry.bytes();
        self.entries.push(entry);
    }
}

/// How many of `entries`, from the first on, fit in one page.
fn count_fitting(entries: &[QueuedRecord]) -> usize {
    let mut bytes = 0;
    for (position, entry) in entries.iter().enumerate() {
        bytes += entry.bytes();
        if bytes > MAX_TEXT {
            return position;
        }
    }
    entries.len()
}

fn batch(entries: &[QueuedRecord], dropped: Dropped, open: bool) -> Batch {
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
