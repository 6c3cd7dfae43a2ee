//! Feeding logs to a report, and keeping track of what could not be read.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::filter::Filter;
use super::gaps;
use super::reports::{AuditReport, Totals};
use crate::commands::shared::output::{Exit, Terminal, counted, note};
use crate::files::STANDARD_INPUT;
use crate::records::report::coverage::Coverage;
use crate::records::report::{read, unjudged};
use crate::records::{Follower, Line, Pieces, Record, parse_line};

const NO_LOG: &str = "is no audit log, or most of it is damaged: \
    expected one JSON record on each line, plain or gzipped";
const UNKNOWN_RECORDS: &str =
    "the history has records that this release cannot read; use the cluster's release";
const POLL: Duration = Duration::from_millis(100);

/// How many lines of each kind one log had.
#[derive(Default)]
struct LineCounts {
    records: u64,
    others: u64,
    unknown: u64,
    damaged: u64,
    pieces: Pieces,
}

impl LineCounts {
    fn skipped(&self) -> u64 {
        self.unknown + self.damaged
    }

    /// A crash leaves a line or two behind. More than that, and the form is not understood.
    fn is_unread(&self) -> bool {
        self.damaged > self.records || self.skipped() > self.records + self.others
    }
}

pub(crate) struct Reading<'a> {
    pub(crate) filter: &'a Filter,
    pub(super) report: Box<dyn AuditReport<'a> + 'a>,
    pub(crate) terminal: Terminal,
    pub(super) totals: Totals,
    pub(crate) coverage: Coverage,
    /// Whether a cluster was read, which is worth a report even with no records.
    pub(crate) has_input: bool,
    /// Each log or cluster that was not read to its end, and why.
    pub(crate) unread: Vec<String>,
}

fn name(path: &Path) -> String {
    if path == Path::new("-") {
        STANDARD_INPUT.to_owned()
    } else {
        path.display().to_string()
    }
}

impl<'a> Reading<'a> {
    pub(crate) fn new(filter: &'a Filter, report: Box<dyn AuditReport<'a> + 'a>) -> Self {
        Self {
            filter,
            report,
            terminal: Terminal::new(),
            totals: Totals::default(),
            coverage: Coverage::default(),
            has_input: false,
            unread: Vec::new(),
        }
    }

    pub(crate) fn read(&mut self, path: &Path) -> Result<()> {
        let mut reader = read::open(path).with_context(|| format!("cannot read {}", name(path)))?;
        let mut line = Vec::new();
        let mut counts = LineCounts::default();
        let may_be_live = !path.is_file();
        while !self.terminal.is_closed() {
            match read::next_line(&mut reader, &mut line) {
                Ok(true) => self.take_line(&line, &mut counts)?,
                Ok(false) => break,
                Err(error) => {
                    self.totals.damaged += 1;
                    self.unread
                        .push(format!("{} ends early: {error}", name(path)));
                    return Ok(());
                }
            }
            if may_be_live {
                self.terminal.flush()?;
            }
        }
        self.totals.damaged += counts.pieces.unfinished();
        // A command that failed earlier in the pipe looks like a quiet log.
        if may_be_live && counts.records + counts.others + counts.skipped() == 0 {
            note(format!("{} is empty", name(path)));
        }
        self.note_if_unread(path, &counts);
        Ok(())
    }

    /// This ends only when nobody reads the output, so it says at once what it cannot read.
    pub(crate) fn follow(&mut self, paths: &[&PathBuf]) -> Result<()> {
        let mut followers = Vec::new();
        for path in paths {
            let mut follower =
                Follower::open(path).with_context(|| format!("cannot read {}", name(path)))?;
            let mut counts = LineCounts::default();
            self.catch_up(&mut follower, &mut counts)?;
            self.note_if_unread(path, &counts);
            if counts.records > 0 || !counts.is_unread() {
                followers.push((follower, counts));
            }
        }
        if followers.is_empty() {
            return Ok(());
        }
        self.begin_to_follow()?;
        while !self.terminal.is_closed() {
            for (follower, counts) in &mut followers {
                self.catch_up(follower, counts)?;
            }
            self.flush()?;
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// Says now what would otherwise be said at the end.
    pub(crate) fn begin_to_follow(&mut self) -> io::Result<()> {
        self.flush()?;
        let coverage = std::mem::take(&mut self.coverage);
        let covered = coverage.within(self.filter.since, self.filter.until);
        gaps::lines(&covered).for_each(note);
        self.unread.iter().for_each(note);
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        note_skipped(std::mem::take(&mut self.totals.damaged));
        self.terminal.flush()
    }

    fn catch_up(&mut self, follower: &mut Follower, counts: &mut LineCounts) -> io::Result<()> {
        while let Some(line) = follower.next_line()? {
            self.take_line(&line, counts)?;
        }
        self.terminal.flush()
    }

    /// A record of a history, or nothing if it cannot be read. In a fleet, `context` says whose it
    /// is.
    pub(crate) fn take_stored(
        &mut self,
        record: Option<Record<'_>>,
        context: Option<&str>,
    ) -> io::Result<()> {
        let Some(record) = record else {
            self.note_unknown_records(1);
            return Ok(());
        };
        self.coverage.see(&record, context);
        self.report(&Record {
            cluster: record.cluster.or(context.map(Into::into)),
            ..record
        })
    }

    pub(super) fn note_unknown_records(&mut self, count: u64) {
        self.totals.damaged += count;
        if count > 0 && !self.unread.iter().any(|known| known == UNKNOWN_RECORDS) {
            self.unread.push(UNKNOWN_RECORDS.to_owned());
        }
    }

    fn report(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.totals.records += 1;
        if let Some(counter) = self.report.counter() {
            counter.add(record);
        } else if let Some(record) = self.filter.record(record) {
            self.report.add(&record, &mut self.terminal)?;
        }
        Ok(())
    }

    fn take_line(&mut self, line: &[u8], counts: &mut LineCounts) -> io::Result<()> {
        let Some(line) = counts.pieces.join(line) else {
            return Ok(());
        };
        let mut result = Ok(());
        let kind = parse_line(&line, |record| {
            self.coverage.see(record, record.cluster.as_deref());
            if result.is_ok() {
                result = self.report(record);
            }
        });
        if kind == Line::Other
            && let Some(gap) = unjudged::unjudged(&line)
        {
            self.coverage.add(gap);
        }
        match kind {
            Line::Records => counts.records += 1,
            Line::Other if line.trim_ascii().is_empty() => {}
            Line::Other => counts.others += 1,
            Line::Unknown => counts.unknown += 1,
            Line::Damaged => counts.damaged += 1,
        }
        if matches!(kind, Line::Unknown | Line::Damaged) {
            self.totals.damaged += 1;
        }
        result
    }

    fn note_if_unread(&mut self, path: &Path, counts: &LineCounts) {
        if counts.is_unread() {
            self.unread.push(format!("{} {NO_LOG}", name(path)));
        }
    }

    /// A finding counts even if some log is unread. Without a finding, an unread log is an error.
    pub(crate) fn finish(self) -> Result<Exit> {
        let Self {
            filter,
            report,
            mut terminal,
            mut totals,
            coverage,
            has_input,
            mut unread,
        } = self;
        let damaged = totals.damaged;
        totals.covered = coverage.within(filter.since, filter.until);
        let mut has_finding = false;
        if totals.records > 0 || has_input || unread.is_empty() {
            has_finding = report.finish(totals, &mut terminal)?;
            terminal.flush()?;
            note_skipped(damaged);
        }
        let failure = if has_finding { None } else { unread.pop() };
        unread.iter().for_each(note);
        match failure {
            Some(failure) => bail!(failure),
            None => Ok(Exit::conflict_if(has_finding)),
        }
    }
}

fn note_skipped(lines: u64) {
    if lines > 0 {
        note(format!("skipped {}", counted(lines, "damaged line")));
    }
}
