//! The records of a replica's open page, and those that wait for the next. Adding one never waits
//! for the API server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::{SignedDuration, Timestamp};

use super::page::{Dropped, Header, MAX_TEXT};
use super::share::{Outline, Share};
use crate::records::Record;
use crate::records::format::repeats::{Occurrence, SAME_WRITE};

/// Every write sends the whole page again, so a page is closed well before it has to be.
const FULL_PAGE: usize = 256 << 10;
/// Pages expire whole.
const MAX_PAGE_AGE: SignedDuration = SignedDuration::from_hours(24);
/// How long one record stands for its repeats.
const FOLDED_FOR: SignedDuration = SignedDuration::from_mins(10);
/// About 15,000 records. As much again is kept for accounts with less than `SMALL_SHARE` waiting.
const MAX_WAITING: usize = 8 << 20;
const SMALL_SHARE: usize = 256 << 10;
/// One tenant's many accounts cannot take all of that.
const MAX_FOR_A_TENANT: usize = MAX_WAITING * 3 / 2;
/// What the keys of a folded record and the line's end can add.
const GROWTH: usize = 100;
/// What each of its writes counts for. Times compress badly, so this is more than their text.
const REPEAT_BYTES: usize = 40;

struct QueuedRecord {
    line: Arc<str>,
    time: Timestamp,
    occurrences: Vec<Occurrence>,
    share: Share,
    /// How many bytes of its share were waiting before it. A flood then waits behind everyone else.
    rank: usize,
}

impl QueuedRecord {
    fn bytes(&self) -> usize {
        self.line.len() + GROWTH + self.occurrences.len() * REPEAT_BYTES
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
    lines: Vec<(Arc<str>, Vec<Occurrence>)>,
}

impl Batch {
    pub(super) fn text(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for (line, occurrences) in &self.lines {
            if !matches!(occurrences[..], [Occurrence { records: 1, .. }])
                && let Ok(first) = serde_json::from_str::<Record<'_>>(line)
                && let Some(folded) = first.standing_for(occurrences)
            {
                text.extend(folded.to_line().bytes());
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
        let likeness = record.may_fold().then(|| record.timeless().to_line());
        let outline = Outline::of(line.as_bytes());
        let share = outline.share();
        let mut backlog = self.lock();
        backlog.has_news = true;
        if let Some(likeness) = &likeness
            && backlog.fold(likeness, record.time)
        {
            return;
        }
        let entry = QueuedRecord {
            line: line.into(),
            time: record.time,
            occurrences: vec![Occurrence::at(record.time)],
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

    /// All that waits, as the pages would hold it.
    #[cfg(test)]
    pub(crate) fn drain(&self) -> Vec<u8> {
        let pages = std::iter::from_fn(|| self.take(Timestamp::MAX, true));
        pages.flat_map(|page| page.text()).collect()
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
    /// Counts a repeat of the latest entry that is like it, and says whether that could be done.
    fn fold(&mut self, likeness: &str, time: Timestamp) -> bool {
        let position = self.foldable.get(likeness);
        let Some(entry) = position.and_then(|position| self.entries.get_mut(*position)) else {
            return false;
        };
        if let Some(latest) = entry.occurrences.last_mut()
            && time.as_millisecond() - latest.time.as_millisecond() <= SAME_WRITE.as_secs() * 1000
        {
            latest.records = latest.records.saturating_add(1);
            return true;
        }
        if time.duration_since(entry.time) > FOLDED_FOR || self.bytes >= 2 * MAX_WAITING {
            return false;
        }
        entry.occurrences.push(Occurrence::at(time));
        let share = entry.share.clone();
        self.charge(share, REPEAT_BYTES);
        true
    }

    fn charge(&mut self, share: Share, bytes: usize) {
        self.bytes += bytes;
        *self.tenants.entry(share.tenant().to_owned()).or_default() += bytes;
        *self.shares.entry(share).or_default() += bytes;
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
        self.charge(entry.share.clone(), entry.bytes());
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
            .map(|entry| (Arc::clone(&entry.line), entry.occurrences.clone()))
            .collect(),
    }
}
