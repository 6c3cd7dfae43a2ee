//! Keeping the history within its age and its budget: which records go, and which pages are rewritten for that.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::history::History;
use super::page::{self, BUDGET, Header, KEPT_FOR, MAX_TEXT, Page};
use super::share::{Class, Outline, Share};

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
pub(crate) struct Step {
    pub(crate) write: Option<Page>,
    /// Each page's name and resourceVersion.
    pub(crate) delete: Vec<(String, String)>,
}

fn reference(page: &Page) -> (String, String) {
    (page.name.clone(), page.version.clone())
}

/// What to do to `history`, in order. Stopping after any write or deletion loses nothing and repeats nothing.
pub(crate) fn tidying(history: &History, now: Timestamp) -> io::Result<Vec<Step>> {
    let is_expired = |time: Timestamp| now.duration_since(time) > KEPT_FOR;
    let (expired, kept): (Vec<_>, Vec<_>) = history
        .pages
        .iter()
        .map(Arc::as_ref)
        .partition(|page| is_expired(page.header.until));
    let unreadable = history
        .unreadable
        .iter()
        .filter(|one| one.created.is_some_and(is_expired));
    let useless = history
        .replaced
        .iter()
        .map(Arc::as_ref)
        .chain(expired.iter().copied())
        .map(reference);
    let delete = useless
        .chain(unreadable.map(|one| (one.name.clone(), one.version.clone())))
        .collect();
    let mut steps = vec![Step {
        write: None,
        delete,
    }];

    let weight = history.weight() - expired.iter().map(|page| page.weight()).sum::<usize>();
    let mut excess = if weight > TRIM_ABOVE {
        excess(&kept, weight - TRIM_TO)
    } else {
        HashMap::new()
    };
    let is_small = |page: &Page| page.header.text_bytes < SMALL_PAGE;
    if excess.is_empty() && kept.iter().filter(|page| is_small(page)).count() <= MAX_SMALL_PAGES {
        return Ok(steps);
    }
    let replicas = history.replicas();
    let is_closed = |page: &&Page| {
        let mut writers = page
            .header
            .serving
            .iter()
            .filter_map(|serving| replicas.get(&*serving.replica));
        now.duration_since(page.header.until) > SETTLED_AFTER
            && (!page.header.open
                || writers.all(|writer| now.duration_since(writer.until) > ABANDONED_AFTER))
    };
    let mut run = Run::default();
    for page in kept.into_iter().filter(is_closed) {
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

/// What a line of this length counts against the budget, rounded up.
fn weigher(page: &Page) -> impl Fn(usize) -> usize + use<> {
    let (weight, text_bytes) = (page.weight(), page.header.text_bytes.max(1));
    move |length| ((length + 1) * weight).div_ceil(text_bytes)
}

/// How much each share must lose for `needed` bytes to be freed.
///
/// Deletions and the trail give way only where they take more than half of what is kept.
fn excess(pages: &[&Page], needed: usize) -> HashMap<Share, usize> {
    let mut weights: HashMap<Share, usize> = HashMap::new();
    for page in pages {
        let weigh = weigher(page);
        for line in page.lines().unwrap_or_default() {
            *weights.entry(Outline::of(&line).share()).or_default() += weigh(line.len());
        }
    }
    let room = weights.values().sum::<usize>().saturating_sub(needed);
    let (ordinary, guarded): (Vec<_>, Vec<_>) = weights
        .into_iter()
        .partition(|(share, _)| share.class == Class::Ordinary);
    let total = |shares: &[(Share, usize)]| shares.iter().map(|(_, weight)| weight).sum::<usize>();
    let for_guarded = total(&guarded).min(room.saturating_sub(total(&ordinary)).max(room / 2));
    excess_of(guarded, for_guarded)
        .chain(excess_of(ordinary, room - for_guarded))
        .collect()
}

/// `room` is divided among the tenants, and each one's part among its accounts.
fn excess_of(shares: Vec<(Share, usize)>, room: usize) -> impl Iterator<Item = (Share, usize)> {
    let mut tenants: HashMap<_, (Vec<_>, usize)> = HashMap::new();
    for (share, weight) in shares {
        let (accounts, total) = tenants
            .entry((share.tenant().to_owned(), share.class))
            .or_default();
        accounts.push((share, weight));
        *total += weight;
    }
    let parts = levelled(tenants.into_values().collect(), room);
    let cut = parts.flat_map(|(accounts, _, part)| levelled(accounts, part));
    cut.filter_map(|(share, weight, kept)| (kept < weight).then_some((share, weight - kept)))
}

/// Each with its weight and what it keeps. The largest are cut down to one level, at which all fit in `room`.
fn levelled<T>(
    mut all: Vec<(T, usize)>,
    mut room: usize,
) -> impl Iterator<Item = (T, usize, usize)> {
    all.sort_by_key(|(_, weight)| *weight);
    let left = (1..=all.len()).rev();
    all.into_iter().zip(left).map(move |((one, weight), left)| {
        let kept = weight.min(room / left);
        room -= kept;
        (one, weight, kept)
    })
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
        let (mut run, weigh) = (
            Self {
                header,
                sources: vec![reference(page)],
                ..Self::default()
            },
            weigher(page),
        );
        for line in page.lines()? {
            let outline = Outline::of(&line);
            let share = outline.share();
            if let Some(owed) = excess.remove(&share) {
                run.header.dropped.add(&share.user, outline.loss());
                run.has_dropped = true;
                excess.extend(
                    owed.checked_sub(weigh(line.len()))
                        .filter(|owed| *owed > 0)
                        .map(|owed| (share, owed)),
                );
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
        (header.from, header.until) = (
            header.from.min(next.header.from),
            header.until.max(next.header.until),
        );
        header.serving = page::latest(header.serving.iter().chain(&next.header.serving))
            .into_values()
            .cloned()
            .collect();
        next.header
            .dropped
            .0
            .iter()
            .for_each(|(user, loss)| header.dropped.add(user, *loss));
        header.replaces.extend(next.header.replaces);
        self.text.extend(next.text);
        self.sources.extend(next.sources);
        self.has_dropped |= next.has_dropped;
    }

    fn into_step(self) -> io::Result<Option<Step>> {
        if !self.has_dropped && self.sources.len() < 2 {
            return Ok(None);
        }
        // Two leaders that overlap for a moment then write one page, and not the same records twice.
        let name = format!(
            "tenure-history-{}",
            crate::fields::text::digest(&self.header.replaces.join(" "))
        );
        Ok(Some(Step {
            write: Some(Page::new(name, self.header, &self.text)?),
            delete: self.sources,
        }))
    }
}
