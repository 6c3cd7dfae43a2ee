//! Keeping the history within its age and its budget: which pages are deleted, and which are
//! rewritten.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::excess::{LineScale, excess_by_share};
use super::history::History;
use super::page::{self, BUDGET, Header, KEPT_FOR, MAX_TEXT, Page, Serving};
use super::share::{Outline, Share};
use crate::fields::text::digest;

/// Below the budget by more than the replicas write between two rounds.
const TRIM_ABOVE: usize = BUDGET / 16 * 15;
/// Far enough below that a flood causes a trim every few minutes, and not at every round.
const TRIM_TO: usize = BUDGET / 16 * 13;
/// Restarts and trims leave small pages. They are joined once there are many.
const SMALL_PAGE: usize = 64 << 10;
const MAX_SMALL_PAGES: usize = 128;
/// Pages expire whole, so a joined one may not span more than this.
const MAX_SPAN: SignedDuration = SignedDuration::from_hours(24);
/// By now `tenure audit --follow` has seen a page.
const SETTLED_AFTER: SignedDuration = SignedDuration::from_mins(1);
/// The open page of a replica that has been silent for this long will not be written again.
const ABANDONED_AFTER: SignedDuration = SignedDuration::from_hours(1);

/// Store the page, if there is one, and only then delete the others.
#[derive(Debug, Default)]
pub(crate) struct TidyStep {
    pub(crate) write: Option<Page>,
    /// Each page's name and resourceVersion.
    pub(crate) delete: Vec<(String, String)>,
}

fn reference(page: &Page) -> (String, String) {
    (page.name.clone(), page.version.clone())
}

/// What to do to `history`, in order. Stopping after any write or deletion loses nothing and
/// repeats nothing.
pub(crate) fn tidying(history: &History, now: Timestamp) -> io::Result<Vec<TidyStep>> {
    let (expired, kept): (Vec<_>, Vec<_>) = history
        .pages
        .iter()
        .map(Arc::as_ref)
        .partition(|page| is_expired(page.header.until, now));
    let mut steps = vec![clearing(history, &expired, now)];

    let expired_weight: usize = expired.iter().map(|page| page.weight()).sum();
    let weight = history.weight() - expired_weight;
    let excess = if weight > TRIM_ABOVE {
        excess_by_share(&kept, weight - TRIM_TO)
    } else {
        HashMap::new()
    };
    let small_pages = kept.iter().filter(|page| is_small(page)).count();
    if !excess.is_empty() || small_pages > MAX_SMALL_PAGES {
        let replicas = history.replicas();
        let closed = kept
            .into_iter()
            .filter(|page| is_closed(page, &replicas, now));
        steps.extend(rewriting(closed, excess)?);
    }
    Ok(steps)
}

fn is_expired(time: Timestamp, now: Timestamp) -> bool {
    now.duration_since(time) > KEPT_FOR
}

fn is_small(page: &Page) -> bool {
    page.header.text_bytes < SMALL_PAGE
}

/// Whether the page has settled, and no replica will write to it again.
fn is_closed(page: &Page, replicas: &BTreeMap<&str, &Serving>, now: Timestamp) -> bool {
    let header = &page.header;
    if now.duration_since(header.until) <= SETTLED_AFTER {
        return false;
    }
    let mut writers = header
        .serving
        .iter()
        .filter_map(|serving| replicas.get(&*serving.replica));
    !header.open || writers.all(|writer| now.duration_since(writer.until) > ABANDONED_AFTER)
}

/// Deletes the pages that were replaced or have expired.
fn clearing(history: &History, expired: &[&Page], now: Timestamp) -> TidyStep {
    let mut delete = Vec::new();
    delete.extend(history.replaced.iter().map(|page| reference(page)));
    delete.extend(expired.iter().map(|page| reference(page)));
    for page in &history.unreadable {
        if page.created.is_some_and(|created| is_expired(created, now)) {
            delete.push((page.name.clone(), page.version.clone()));
        }
    }
    TidyStep {
        write: None,
        delete,
    }
}

/// Drops the `excess` from `pages`, and joins what is left of them with the small ones.
fn rewriting<'p>(
    pages: impl Iterator<Item = &'p Page>,
    mut excess: HashMap<Share, usize>,
) -> io::Result<Vec<TidyStep>> {
    let mut steps = Vec::new();
    let mut run = Run::default();
    for page in pages {
        if !is_small(page) && excess.is_empty() {
            continue;
        }
        // A damaged page stays for a person to look at, until it expires.
        let Ok(trimmed) = Run::trimmed(page, &mut excess) else {
            continue;
        };
        if trimmed.has_dropped || is_small(page) {
            if !run.has_room_for(&trimmed) {
                steps.extend(std::mem::take(&mut run).into_step()?);
            }
            run.append(trimmed);
        }
    }
    steps.extend(run.into_step()?);
    Ok(steps)
}

/// What is left of some pages, on its way into one.
#[derive(Default)]
struct Run {
    header: Header,
    text: Vec<u8>,
    sources: Vec<(String, String)>,
    has_dropped: bool,
}

impl Run {
    /// `page` without the records of shares that have yet to lose some.
    fn trimmed(page: &Page, excess: &mut HashMap<Share, usize>) -> io::Result<Self> {
        let header = Header {
            open: false,
            replaces: vec![page.id()],
            ..page.header.clone()
        };
        let mut run = Self {
            header,
            sources: vec![reference(page)],
            ..Self::default()
        };
        let scale = LineScale::of(page);
        for line in page.lines()? {
            let outline = Outline::of(&line);
            let share = outline.share();
            if let Some(owed) = excess.remove(&share) {
                run.header.dropped.add(&share.user, outline.loss());
                run.has_dropped = true;
                let still_owed = owed.saturating_sub(scale.weigh(&line));
                if still_owed > 0 {
                    excess.insert(share, still_owed);
                }
            } else {
                run.text.extend_from_slice(&line);
                run.text.push(b'\n');
            }
        }
        Ok(run)
    }

    fn has_room_for(&self, next: &Self) -> bool {
        self.text.len() + next.text.len() <= MAX_TEXT
            && self.sources.len() < MAX_SMALL_PAGES
            && self.header.serving.len() < 4 * MAX_SMALL_PAGES
            && next.header.until.duration_since(self.header.from) <= MAX_SPAN
    }

    fn append(&mut self, next: Self) {
        if self.sources.is_empty() {
            *self = next;
            return;
        }
        let header = &mut self.header;
        header.from = header.from.min(next.header.from);
        header.until = header.until.max(next.header.until);
        let latest = page::latest(header.serving.iter().chain(&next.header.serving));
        header.serving = latest.into_values().cloned().collect();
        for (user, loss) in &next.header.dropped.0 {
            header.dropped.add(user, *loss);
        }
        header.replaces.extend(next.header.replaces);
        self.text.extend(next.text);
        self.sources.extend(next.sources);
        self.has_dropped |= next.has_dropped;
    }

    fn into_step(self) -> io::Result<Option<TidyStep>> {
        if !self.has_dropped && self.sources.len() < 2 {
            return Ok(None);
        }
        // The name follows from the sources, so two leaders that overlap for a moment write one
        // page, and not the same records twice.
        let name = format!("tenure-history-{}", digest(&self.header.replaces.join(" ")));
        Ok(Some(TidyStep {
            write: Some(Page::new(name, self.header, &self.text)?),
            delete: self.sources,
        }))
    }
}
