//! Logs that are read into memory, to be looked at in many ways.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;

use anyhow::Result;

use super::filter::Filter;
use super::reading::Reading;
use super::reports::{AuditReport, Totals};
use crate::commands::shared::output::Terminal;
use crate::records::report::coverage::Coverage;
use crate::records::report::logs;
use crate::records::{Record, TimedRecord, Unfolder};

#[derive(Default)]
pub(crate) struct Collected {
    pub(crate) records: VecDeque<TimedRecord>,
    /// How many of the oldest had no room.
    pub(crate) left_out: usize,
    pub(crate) coverage: Coverage,
    /// Each log that was not read to its end, and why.
    pub(crate) unread: Vec<String>,
    limit: usize,
    unfolder: Unfolder,
}

impl Collected {
    /// Keeps the last `limit` records. It fails if none could be read.
    pub(crate) fn read(files: &[PathBuf], limit: usize) -> Result<Self> {
        let mut collected = Self {
            limit,
            unfolder: Unfolder::remembering(limit),
            ..Self::default()
        };
        let everything = Filter::default();
        let mut reading = Reading::new(&everything, Box::new(&mut collected));
        for file in logs::oldest_first(files, None)? {
            reading.read(&file)?;
        }
        let coverage = reading.coverage.clone();
        let unread = reading.unread.clone();
        reading.finish()?;
        Ok(Self {
            coverage,
            unread,
            ..collected
        })
    }
}

impl AuditReport<'_> for &mut Collected {
    fn add(&mut self, record: &Record<'_>, _: &mut Terminal) -> io::Result<()> {
        self.records.extend(self.unfolder.unfold(record));
        while self.records.len() > self.limit {
            self.records.pop_front();
            self.left_out += 1;
        }
        Ok(())
    }

    fn finish(self: Box<Self>, _: Totals, _: &mut Terminal) -> Result<bool> {
        Ok(!self.records.is_empty())
    }
}
