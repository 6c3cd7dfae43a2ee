//! Feeding logs to a report, and keeping track of what could not be read.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::filter::Filter;
use super::gaps;
use super::reports::{Report, Totals};
use crate::commands::shared::output::{Exit, Terminal, counted, note};
use crate::files::STANDARD_INPUT;
use crate::records::report::coverage::Coverage;
use crate::records::report::{read, unjudged};
use crate::records::{Follower, Line, Pieces, Record, parse_line};

const NO_LOG: &str = "is no audit log, or most of it is damaged: expected one JSON record on each line, plain or gzipped";

/// How many lines of each kind one log had.
#[derive(Default)]
struct Lines {
    records: u64,
    others: u64,
    unknown: u64,
    damaged: u64,
    pieces: Pieces,
}

impl Lines {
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
    report: Box<dyn Report + 'a>,
    pub(crate) terminal: Terminal,
    totals: Totals,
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
    pub(crate) fn new(filter: &'a Filter, report: Box<dyn Report + 'a>) -> Self {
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
        let (mut line, mut lines, may_be_live) = (Vec::new(), Lines::default(), !path.is_file());
        while !self.terminal.is_closed() {
            match read::next_line(&mut reader, &mut line) {
                Ok(true) => self.take(&line, &mut lines)?,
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
        self.totals.damaged += lines.pieces.unfinished();
        // A command that failed earlier in the pipe looks like a quiet log.
        if may_be_live && lines.records + lines.others + lines.skipped() == 0 {
            note(format!("{} is empty", name(path)));
        }
        self.judge(path, &lines);
        Ok(())
    }

    /// This ends only when nobody reads the output, so it says at once what it cannot read.
    pub(crate) fn follow(&mut self, paths: &[&PathBuf]) -> Result<()> {
        let mut followers = Vec::new();
        for path in paths {
            let mut follower =
                Follower::open(path).with_context(|| format!("cannot read {}", name(path)))?;
            let mut lines = Lines::default();
            self.catch_up(&mut follower, &mut lines)?;
            self.judge(path, &lines);
            if lines.records > 0 || !lines.is_unread() {
                followers.push((follower, lines));
            }
        }
        if followers.is_empty() {
            return Ok(());
        }
        self.begin_to_follow()?;
        while !self.terminal.is_closed() {
            for (follower, lines) in &mut followers {
                self.catch_up(follower, lines)?;
            }
            self.flush()?;
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    /// Says now what would otherwise be said at the end.
    pub(crate) fn begin_to_follow(&mut self) -> io::Result<()> {
        self.flush()?;
        gaps::lines(
            &std::mem::take(&mut self.coverage).within(self.filter.since, self.filter.until),
        )
        .for_each(note);
        self.unread.iter().for_each(note);
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        note_skipped(std::mem::take(&mut self.totals.damaged));
        self.terminal.flush()
    }

    fn catch_up(&mut self, follower: &mut Follower, lines: &mut Lines) -> io::Result<()> {
        while let Some(line) = follower.next_line()? {
            self.take(&line, lines)?;
        }
        self.terminal.flush()
    }

    /// A record of a history, or nothing if it cannot be read. In a fleet, `context` says whose it is.
    pub(crate) fn take_stored(
        &mut self,
        record: Option<Record<'_>>,
        context: Option<&str>,
    ) -> io::Result<()> {
        let Some(record) = record else {
            const UNKNOWN: &str =
                "the history has records that this release cannot read; use the cluster's release";
            self.totals.damaged += 1;
            self.unread.extend(
                self.unread
                    .iter()
                    .all(|known| known != UNKNOWN)
                    .then(|| UNKNOWN.to_owned()),
            );
            return Ok(());
        };
        self.coverage.see(&record, context);
        self.report(&Record {
            cluster: record.cluster.or(context.map(Into::into)),
            ..record
        })
    }

    fn report(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.totals.records += 1;
        if self.filter.keeps(record) {
            self.report.add(record, &mut self.terminal)
        } else {
            Ok(())
        }
    }

    fn take(&mut self, line: &[u8], lines: &mut Lines) -> io::Result<()> {
        let Some(line) = lines.pieces.join(line) else {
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
            Line::Records => lines.records += 1,
            Line::Other => lines.others += u64::from(!line.trim_ascii().is_empty()),
            Line::Unknown => lines.unknown += 1,
            Line::Damaged => lines.damaged += 1,
        }
        self.totals.damaged += u64::from(matches!(kind, Line::Unknown | Line::Damaged));
        result
    }

    fn judge(&mut self, path: &Path, lines: &Lines) {
        if lines.is_unread() {
            self.unread.push(format!("{} {NO_LOG}", name(path)));
        }
    }

    /// What was found stands. But that nothing was found means nothing while a log is unread.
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
        let failure = unread.pop_if(|_| !has_finding);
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
