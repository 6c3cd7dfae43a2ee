//! Records in memory, where each page can filter and add them up anew.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::html::number;
use crate::commands::audit::Collected;
use crate::records::Record;
use crate::records::report::coverage::{Coverage, Covered};
use crate::records::store::{History, Page};
use crate::verdict::Reason;

/// For all clusters together. A record takes about 1 KiB.
pub(super) const MAX_RECORDS: usize = 400_000;

/// The records of one page of the history, or of all the files.
#[derive(Clone, Default)]
struct Chunk {
    records: Arc<[Record<'static>]>,
    /// Whether all of it could be read.
    is_whole: bool,
}

#[derive(Clone, Default)]
pub(super) struct Records {
    /// By the page's name and resourceVersion.
    chunks: BTreeMap<(String, String), Chunk>,
    coverage: Coverage,
    /// What is missing from them, and why.
    pub(super) problems: Vec<String>,
    /// Before this time, they are not complete.
    from: Option<Timestamp>,
    pub(super) last_policy_change: Option<Timestamp>,
}

fn parse(page: &Page, cluster: Option<&str>) -> Chunk {
    let Ok(lines) = page.lines() else {
        return Chunk::default();
    };
    let records = lines
        .iter()
        .filter_map(|line| serde_json::from_slice::<Record<'_>>(line).ok());
    // The context's name replaces `--cluster-name`, since links must lead back to the cluster.
    let records: Arc<[_]> = records
        .map(|record| {
            Record {
                cluster: cluster.map(Into::into),
                ..record
            }
            .into_owned()
        })
        .collect();
    let is_whole = records.len() == lines.len();
    Chunk { records, is_whole }
}

impl Records {
    pub(super) fn of_files(collected: Collected) -> Self {
        let Collected {
            records,
            left_out,
            coverage,
            unread: mut problems,
            ..
        } = collected;
        if left_out > 0 {
            problems.push(format!(
                "The first {} records are left out; `tenure audit` reads them all",
                number(left_out)
            ));
        }
        let chunk = Chunk {
            records: Vec::from(records).into(),
            is_whole: true,
        };
        Self {
            chunks: BTreeMap::from([(Default::default(), chunk)]),
            coverage,
            problems,
            ..Self::default()
        }
    }

    /// The newest pages of `history`, up to about `limit` records. Pages that `self` has are not
    /// parsed again.
    pub(super) fn updated(
        &self,
        history: &History,
        cluster: Option<&str>,
        limit: usize,
        now: Timestamp,
    ) -> Self {
        let mut new = Self {
            problems: history.unreadable.iter().map(ToString::to_string).collect(),
            ..Self::default()
        };
        history.cover(&mut new.coverage, cluster, now);
        let mut count = 0;
        let mut pages = Vec::from_iter(&history.pages);
        pages.sort_by_key(|page| page.until());
        while count < limit
            && let Some(page) = pages.pop()
        {
            let key = (page.name.clone(), page.version.clone());
            let chunk = match self.chunks.get(&key) {
                Some(parsed) => parsed.clone(),
                None => parse(page, cluster),
            };
            if !chunk.is_whole {
                new.problems.push(format!(
                    "the ConfigMap {} has records that this release cannot read",
                    page.name
                ));
            }
            for record in chunk.records.iter() {
                new.coverage.see(record, cluster);
            }
            count += chunk.records.len();
            new.chunks.insert(key, chunk);
        }
        let changes = new
            .iter()
            .filter(|record| record.reason == Reason::PolicyChanged);
        new.last_policy_change = changes.map(|record| record.time).max();
        new.from = pages.last().map(|page| page.until());
        if let Some(from) = new.from {
            new.problems.push(format!(
                "records before {from:.0} are left out; choose fewer contexts"
            ));
        }
        new
    }

    /// In no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Record<'static>> {
        self.chunks.values().flat_map(|chunk| chunk.records.iter())
    }

    pub(super) fn covered(&self, since: Option<Timestamp>, until: Option<Timestamp>) -> Covered {
        self.coverage.clone().within(since.max(self.from), until)
    }
}
