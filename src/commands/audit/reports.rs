//! What becomes of the records. A new report implements `AuditReport`, and `Audit::report` chooses
//! it.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::counter::Counter;
use super::{gaps, text, unlocks};
use crate::commands::shared::output::{Terminal, note};
use crate::records::Record;
use crate::records::report::coverage::Covered;
use crate::records::report::summary::Summary;
use crate::verdict::Verdict;
use crate::web::html;

/// What the input held, before any filter.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) records: u64,
    pub(crate) damaged: u64,
    pub(crate) covered: Covered,
}

pub(crate) trait AuditReport<'a> {
    /// A report that has one gets every record there, and none through `add`.
    fn counter(&mut self) -> Option<&mut Counter<'a>> {
        None
    }

    /// Takes each record that passes the filters. There may be any number of them.
    fn add(&mut self, _: &Record<'_>, _: &mut Terminal) -> io::Result<()> {
        Ok(())
    }

    /// Prints what is left to print, and says whether it found something that makes the exit status
    /// 1.
    fn finish(self: Box<Self>, input: Totals, terminal: &mut Terminal) -> Result<bool>;
}

/// Every record, as it is read.
pub(crate) struct Listing {
    is_json: bool,
    is_empty: bool,
    has_denial: bool,
}

impl Listing {
    pub(crate) fn new(is_json: bool) -> Self {
        Self {
            is_json,
            is_empty: true,
            has_denial: false,
        }
    }
}

impl AuditReport<'_> for Listing {
    fn add(&mut self, record: &Record<'_>, terminal: &mut Terminal) -> io::Result<()> {
        self.has_denial |= record.verdict == Verdict::Deny;
        let is_first = self.is_empty;
        self.is_empty = false;
        if self.is_json {
            terminal.line(record.to_line())
        } else {
            text::record(record, is_first, terminal)
        }
    }

    fn finish(self: Box<Self>, input: Totals, terminal: &mut Terminal) -> Result<bool> {
        terminal.flush()?;
        gaps::lines(&input.covered).for_each(note);
        match input.records {
            0 => note("no records were found"),
            records if self.is_empty => note(format!("no record matches, of {records}")),
            _ => {}
        }
        Ok(self.has_denial)
    }
}

/// Which part of a summary is printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    All,
    Fights,
    Unlocks,
}

/// `--summary`, `--fights`, `--unlocks` and `--html`, which are views of one summary.
pub(crate) struct Summarising<'a> {
    pub(crate) part: Option<Part>,
    pub(crate) page: Option<&'a Path>,
    pub(crate) is_json: bool,
    pub(crate) counter: Counter<'a>,
}

impl<'a> AuditReport<'a> for Summarising<'a> {
    fn counter(&mut self) -> Option<&mut Counter<'a>> {
        Some(&mut self.counter)
    }

    fn finish(self: Box<Self>, input: Totals, terminal: &mut Terminal) -> Result<bool> {
        let summary = Summary {
            covered: input.covered,
            damaged_lines: input.damaged,
            ..self.counter.finish()
        };
        let counts_denials = self.part != Some(Part::Fights);
        let has_finding = !summary.fights.is_empty()
            || (counts_denials && summary.verdicts.contains_key(&Verdict::Deny));
        if let Some(path) = self.page {
            write_page(path, &html::page(&summary), terminal)?;
        }
        if self.is_json {
            print_json(&summary, self.part, terminal)?;
        } else if let Some(part) = self.part {
            print_text(&summary, part, terminal)?;
        }
        Ok(has_finding)
    }
}

fn print_json(summary: &Summary, part: Option<Part>, terminal: &mut Terminal) -> io::Result<()> {
    let Covered { covers, gaps } = &summary.covered;
    match part {
        Some(Part::Fights) => terminal.json(&json!({
            "fights": summary.fights,
            "covers": covers,
            "gaps": gaps,
        })),
        Some(Part::Unlocks) => terminal.json(&json!({
            "unlocks": summary.unlocks,
            "unlockWritesLeftOut": summary.unlock_writes_left_out,
            "covers": covers,
            "gaps": gaps,
        })),
        Some(Part::All) | None => terminal.json(summary),
    }
}

fn print_text(summary: &Summary, part: Part, terminal: &mut Terminal) -> io::Result<()> {
    match part {
        // The whole summary lists the gaps itself.
        Part::All => return text::summary(summary, terminal),
        Part::Fights => text::fights(&summary.fights, terminal)?,
        Part::Unlocks => unlocks::print(summary, terminal)?,
    }
    terminal.flush()?;
    gaps::lines(&summary.covered).for_each(note);
    Ok(())
}

fn write_page(path: &Path, page: &str, terminal: &mut Terminal) -> Result<()> {
    if path == Path::new("-") {
        return Ok(terminal.own_text(page.as_bytes())?);
    }
    std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
    note(format!("wrote {}", path.display()));
    Ok(())
}
