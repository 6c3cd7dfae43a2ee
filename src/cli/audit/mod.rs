//! `tenure audit`

mod filter;
mod html;
mod report;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use jiff::Timestamp;

use super::Finding;
use super::output::{OutputFlag, Terminal, counted, note};
use crate::audit::Follower;
use crate::audit::read::{self, Line, parse_line};
use crate::audit::summary::Summariser;
use crate::verdict::Verdict;

/// Filter, follow and summarise decisions, and find fights
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure audit decisions.jsonl* --since 7d --would-refuse --summary
  tenure audit decisions.jsonl --follow --verdict Deny -n shop
  kubectl logs -n tenure-system -l app.kubernetes.io/name=tenure --tail=-1 | tenure audit --fights
  tenure audit kube-apiserver-audit.log --html report.html")]
pub(super) struct Audit {
    /// Tenure's or the API server's audit logs, plain or gzipped, or folders of them [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Go on reading the newest file as it grows and rotates
    #[arg(short, long, conflicts_with_all = ["summary", "fights", "html"])]
    follow: bool,
    /// Print totals in place of the records
    #[arg(long)]
    summary: bool,
    /// Print only where two parties keep reversing each other
    #[arg(long, conflicts_with = "summary")]
    fights: bool,
    /// Write the summary as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    filter: filter::Filter,
}

struct Reading<'a> {
    audit: &'a Audit,
    terminal: Terminal,
    summariser: Option<Summariser>,
    read: u64,
    shown: u64,
    /// Lines that are whole and hold no record.
    others: u64,
    damaged: u64,
    has_denial: bool,
}

impl Audit {
    pub(super) fn run(self) -> Result<Finding> {
        if let Some(log) = self.html.as_deref().filter(|path| first_time(path).is_some()) {
            bail!("{} is an audit log; --html takes the name of the page to write", log.display());
        }
        let mut files = self.oldest_first()?;
        let followed = files.pop_if(|last| self.follow && last.is_file());
        let summariser = (self.summary || self.fights || self.html.is_some()).then(Summariser::default);
        let mut reading = Reading {
            audit: &self,
            terminal: Terminal::new(),
            summariser,
            read: 0,
            others: 0,
            shown: 0,
            damaged: 0,
            has_denial: false,
        };
        for file in &files {
            reading.read(file)?;
        }
        if let Some(file) = followed {
            reading.follow(&file)?;
        }
        let Reading { mut terminal, summariser, read, shown, others, damaged, mut has_denial, .. } = reading;
        if read == 0 && damaged > others {
            bail!(
                "this is no audit log, or all of it is damaged: expected one JSON record on each line, plain or gzipped"
            );
        }
        match summariser.map(|summariser| summariser.finish(damaged)) {
            None if read == 0 => note("no records were found"),
            None if shown == 0 => note(format!("no record matches, of {read}")),
            None => {}
            Some(summary) => {
                if let Some(path) = &self.html {
                    write_page(path, &html::page(&summary), &mut terminal)?;
                }
                match (self.summary, self.fights, self.output.is_json()) {
                    (_, true, true) => terminal.json(&serde_json::json!({"fights": summary.fights}))?,
                    (_, true, false) => report::fights(&summary.fights, &mut terminal)?,
                    (_, _, true) => terminal.json(&summary)?,
                    (true, ..) => report::summary(&summary, &mut terminal)?,
                    _ => {}
                }
                has_denial = !summary.fights.is_empty() || (has_denial && !self.fights);
            }
        }
        terminal.flush()?;
        if damaged > 0 {
            note(format!("skipped {}", counted(usize::try_from(damaged)?, "damaged line")));
        }
        Ok(Finding::conflict_if(has_denial))
    }

    /// Fights show only in order, and a shell lists rotated files newest first.
    fn oldest_first(&self) -> Result<Vec<PathBuf>> {
        if self.files.is_empty() && io::stdin().is_terminal() {
            bail!("name an audit log, or pipe one in; see `tenure audit --help`");
        }
        let mut files = if self.files.is_empty() { vec![PathBuf::from("-")] } else { Vec::new() };
        for path in &self.files {
            match std::fs::read_dir(path) {
                Ok(entries) => files.extend(entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file())),
                Err(_) => files.push(path.clone()),
            }
        }
        files.sort_by_cached_key(|path| first_time(path).unwrap_or(Timestamp::MAX));
        Ok(files)
    }
}

fn write_page(path: &Path, page: &str, terminal: &mut Terminal) -> Result<()> {
    if path == Path::new("-") {
        return Ok(terminal.own_text(page.as_bytes())?);
    }
    std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
    note(format!("wrote {}", path.display()));
    Ok(())
}

/// Only a regular file can be read twice.
fn first_time(path: &Path) -> Option<Timestamp> {
    let mut reader = read::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let (mut line, mut time) = (Vec::new(), None);
    while time.is_none() && read::next_line(&mut reader, &mut line).ok()? {
        parse_line(&line, |record| time = Some(record.time));
    }
    time
}

impl Reading<'_> {
    fn read(&mut self, path: &Path) -> Result<()> {
        let mut reader = read::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut line = Vec::new();
        let may_be_live = self.summariser.is_none() && !path.is_file();
        while !self.terminal.is_closed() {
            match read::next_line(&mut reader, &mut line) {
                Ok(true) => self.take(&line)?,
                Ok(false) => return Ok(()),
                Err(error) => {
                    self.damaged += 1;
                    note(format!("{} ends early: {error}", path.display()));
                    return Ok(());
                }
            }
            if may_be_live {
                self.terminal.flush()?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, path: &Path) -> Result<()> {
        let mut follower = Follower::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        while !self.terminal.is_closed() {
            while let Some(line) = follower.next_line()? {
                self.take(&line)?;
            }
            self.terminal.flush()?;
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn take(&mut self, line: &[u8]) -> io::Result<()> {
        let mut result = Ok(());
        let kind = parse_line(line, |record| {
            self.read += 1;
            if !self.audit.filter.keeps(record) {
                return;
            }
            self.has_denial |= record.verdict == Verdict::Deny;
            match &mut self.summariser {
                Some(summariser) => summariser.add(record),
                None if self.audit.output.is_json() => result = self.terminal.line(record.to_line()),
                None => result = report::record(record, self.shown == 0, &mut self.terminal),
            }
            self.shown += 1;
        });
        self.damaged += u64::from(kind == Line::Damaged);
        self.others += u64::from(kind == Line::Other && !line.trim_ascii().is_empty());
        result
    }
}
