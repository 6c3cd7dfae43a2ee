//! Writes in memory, where each page can filter and add them up anew.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::html::number;
use crate::commands::audit::Collected;
use crate::records::report::coverage::{Coverage, Covered};
use crate::records::report::stories::{Gatherer, Stories};
use crate::records::report::unfolding::bytes_of;
use crate::records::store::{History, Page};
use crate::records::{Record, RecordedWrite, TimedRecord, Unfolder};
use crate::verdict::Reason;

/// Of log files.
pub(super) const MAX_RECORDS: usize = 400_000;
/// For the histories of all clusters together.
pub(super) const MAX_BYTES: usize = 512 << 20;
/// What a write takes beside its shared record. There are two of it while the history is updated.
const WRITE_BYTES: usize = size_of::<TimedRecord>() + 2 * size_of::<RecordedWrite>();

/// The records of one page of the history.
#[derive(Default)]
struct Chunk {
    records: Vec<TimedRecord>,
    coverage: Coverage,
    /// Whether all of it could be read.
    is_whole: bool,
}

impl Chunk {
    fn of(page: &Page, cluster: Option<&str>, unfolder: &mut Unfolder) -> Self {
        let mut chunk = Self::default();
        let Ok(lines) = page.lines() else {
            return chunk;
        };
        chunk.is_whole = true;
        for line in &lines {
            let Ok(mut record) = serde_json::from_slice::<Record<'_>>(line) else {
                chunk.is_whole = false;
                continue;
            };
            // The context's name replaces `--cluster-name`, since links must lead back to the cluster.
            record.cluster = cluster.map(Into::into);
            chunk.coverage.see(&record, cluster);
            chunk.records.extend(unfolder.unfold(&record));
        }
        chunk.records.shrink_to_fit();
        chunk
    }
}

#[derive(Default)]
struct Gathered {
    /// The oldest first.
    writes: Vec<RecordedWrite>,
    stories: Stories,
}

impl Gathered {
    fn of<'r>(records: impl Iterator<Item = &'r TimedRecord>, now: Timestamp) -> Self {
        let mut records: Vec<_> = records.collect();
        records.sort_by_key(|timed| timed.when.time);
        let mut writes = Vec::with_capacity(records.len());
        let mut gatherer = Gatherer::default();
        for timed in records {
            gatherer.add(timed.clone(), |write| writes.push(write));
        }
        let stories = gatherer.finish(now, |write| writes.push(write));
        Self { writes, stories }
    }
}

#[derive(Default)]
pub(super) struct Records {
    gathered: Arc<Gathered>,
    coverage: Coverage,
    /// What is missing from them, and why.
    pub(super) problems: Vec<String>,
    /// Whether a part of the history could not be read.
    pub(super) is_damaged: bool,
    /// Before this time, they are not complete.
    from: Option<Timestamp>,
}

impl Records {
    pub(super) fn of_files(collected: Collected) -> Self {
        let mut problems = collected.unread;
        if collected.left_out > 0 {
            problems.push(format!(
                "The first {} records are left out; `tenure audit` reads them all",
                number(collected.left_out)
            ));
        }
        Self {
            gathered: Gathered::of(collected.records.iter(), Timestamp::now()).into(),
            coverage: collected.coverage,
            problems,
            ..Self::default()
        }
    }

    /// The oldest first.
    pub(super) fn writes_since(&self, since: Option<Timestamp>) -> &[RecordedWrite] {
        let writes = &self.gathered.writes;
        let earlier = writes.partition_point(|write| Some(write.time) < since);
        writes.get(earlier..).unwrap_or_default()
    }

    pub(super) fn stories(&self) -> &Stories {
        &self.gathered.stories
    }

    /// The oldest first.
    pub(super) fn policy_changes(
        &self,
        since: Timestamp,
    ) -> impl DoubleEndedIterator<Item = &RecordedWrite> {
        let writes = self.writes_since(Some(since)).iter();
        writes.filter(|write| write.gravest().reason == Reason::PolicyChanged && write.was_stored())
    }

    pub(super) fn covered(&self, since: Option<Timestamp>, until: Option<Timestamp>) -> Covered {
        self.coverage.clone().within(since.max(self.from), until)
    }
}

/// Reads one cluster's history again and again, and parses each page once.
pub(super) struct HistoryReader<'c> {
    cluster: Option<&'c str>,
    max_bytes: usize,
    unfolder: Unfolder,
    /// By the page's name and resourceVersion.
    chunks: BTreeMap<(String, String), Chunk>,
    gathered: Arc<Gathered>,
}

impl<'c> HistoryReader<'c> {
    pub(super) fn new(cluster: Option<&'c str>, max_bytes: usize) -> Self {
        Self {
            cluster,
            max_bytes,
            unfolder: Unfolder::remembering(usize::MAX),
            chunks: BTreeMap::new(),
            gathered: Arc::default(),
        }
    }

    /// The newest pages of `history` that there is room for.
    pub(super) fn read(&mut self, history: &History, now: Timestamp) -> Records {
        let mut records = Records {
            problems: history.unreadable.iter().map(ToString::to_string).collect(),
            ..Records::default()
        };
        history.cover(&mut records.coverage, self.cluster, now);
        let mut pages = Vec::from_iter(&history.pages);
        pages.sort_by_key(|page| page.until());
        let mut earlier = std::mem::take(&mut self.chunks);
        let mut has_news = false;
        let (mut bytes, mut shared) = (0, HashSet::default());
        while bytes < self.max_bytes
            && let Some(page) = pages.pop()
        {
            let key = (page.name.clone(), page.version.clone());
            let chunk = earlier.remove(&key).unwrap_or_else(|| {
                let chunk = Chunk::of(page, self.cluster, &mut self.unfolder);
                has_news |= !chunk.records.is_empty();
                chunk
            });
            if !chunk.is_whole {
                records.problems.push(format!(
                    "the ConfigMap {} has records that this release cannot read",
                    page.name
                ));
            }
            for timed in &chunk.records {
                let is_new = shared.insert(Arc::as_ptr(&timed.record));
                bytes += WRITE_BYTES + if is_new { bytes_of(&timed.record) } else { 0 };
            }
            records.coverage.absorb(chunk.coverage.clone());
            self.chunks.insert(key, chunk);
        }
        if has_news || earlier.into_values().any(|gone| !gone.records.is_empty()) {
            let all = self.chunks.values().flat_map(|chunk| &chunk.records);
            self.gathered = Gathered::of(all, now).into();
            self.unfolder.forget_the_unused();
        }
        records.is_damaged = !records.problems.is_empty();
        records.gathered = Arc::clone(&self.gathered);
        records.from = pages.last().map(|page| page.until());
        if let Some(from) = records.from {
            records.problems.push(format!(
                "there is no room for the records before {from:.0}; `tenure audit` reads them all"
            ));
        }
        records
    }
}
