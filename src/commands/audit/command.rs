//! The flags of `tenure audit`, and which input and report they choose.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::clusters;
use super::counter::Counter;
use super::filter::Filter;
use super::reading::Reading;
use super::reports::{AuditReport, Listing, Part, Summarising};
use super::suggest::Suggesting;
use crate::commands::shared::fleet::{FleetFlags, Member};
use crate::commands::shared::output::{Exit, OutputFlag, note};
use crate::records::report::logs;

/// Filter, follow and summarise decisions, and find fights and unlocks
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure audit --since 7d --would-refuse --summary
  tenure audit --follow --verdict Deny -n shop
  tenure audit --since 24h --operation delete
  tenure audit --all-contexts --fights
  tenure audit --suggest > proposed.yaml
  tenure audit decisions.jsonl* --unlocks --since 90d
  tenure audit kube-apiserver-audit.log --html report.html")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct Audit {
    /// Tenure's or the API server's audit logs, plain or gzipped, or folders of them [default: what is piped in,
    /// else the cluster's history]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Go on reading as records arrive
    #[arg(short, long, conflicts_with_all = ["report", "html"])]
    follow: bool,
    /// Print totals in place of the records
    #[arg(long, group = "report")]
    summary: bool,
    /// Print only where two parties keep reversing each other
    #[arg(long, group = "report")]
    fights: bool,
    /// Print each unlock: who, why, how long, and what was changed under it
    #[arg(long, group = "report")]
    unlocks: bool,
    /// Print a policy that would have let the recorded controllers through
    #[arg(long, group = "report", conflicts_with = "html")]
    suggest: bool,
    /// Write the summary as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    fleet: FleetFlags,
}

/// Whether standard input is a pipe or a file. A terminal is not, nor the `/dev/null` that a scheduled job gets.
fn is_piped() -> bool {
    let input = io::stdin()
        .as_fd()
        .try_clone_to_owned()
        .and_then(|input| File::from(input).metadata());
    input.is_ok_and(|input| !input.file_type().is_char_device())
}

impl Audit {
    pub(crate) async fn run(mut self) -> Result<Exit> {
        if let Some(page) = &self.html
            && logs::first_time(page).is_some()
        {
            bail!(
                "{} is an audit log; --html takes the name of the page to write",
                page.display()
            );
        }
        if self.files.is_empty() && !self.fleet.is_explicit() && is_piped() {
            self.files.push("-".into());
        }
        // With `--suggest`, `--policy` names a file and filters nothing.
        let policy_file = if self.suggest {
            let file = self.filter.policy.take();
            file.map(|file| PathBuf::from(file.as_str()))
        } else {
            None
        };
        if self.files.is_empty() {
            self.read_clusters(policy_file).await
        } else {
            self.read_logs(policy_file).await
        }
    }

    async fn read_clusters(&self, policy_file: Option<PathBuf>) -> Result<Exit> {
        let members = self.fleet.members()?;
        let report = self.report(policy_file, &members).await?;
        let mut reading = Reading::new(&self.filter, report);
        clusters::read(members, self.follow, &mut reading).await?;
        reading.finish()
    }

    async fn read_logs(&self, policy_file: Option<PathBuf>) -> Result<Exit> {
        let files = logs::oldest_first(&self.files, self.html.as_deref())?;
        let (live, finished): (Vec<_>, Vec<_>) = files
            .iter()
            .partition(|file| self.follow && logs::may_grow(file, &files));

        let report = self.report(policy_file, &[]).await?;
        let mut reading = Reading::new(&self.filter, report);
        for file in &finished {
            reading.read(file)?;
        }
        if !live.is_empty() {
            reading.follow(&live)?;
        } else if self.follow && finished.iter().all(|file| file.is_file()) {
            note("only a plain UTF-8 file can be followed, so this was read once");
        }
        reading.finish()
    }

    async fn report(
        &self,
        policy_file: Option<PathBuf>,
        members: &[Member],
    ) -> Result<Box<dyn AuditReport<'_> + '_>> {
        let is_json = self.output.is_json();
        if self.suggest {
            let suggesting = Suggesting::new(policy_file, &self.files, members, is_json).await?;
            return Ok(Box::new(suggesting));
        }
        let part = self.part();
        if part.is_none() && self.html.is_none() {
            return Ok(Box::new(Listing::new(is_json)));
        }
        Ok(Box::new(Summarising {
            part,
            page: self.html.as_deref(),
            is_json,
            counter: Counter::new(&self.filter),
        }))
    }

    fn part(&self) -> Option<Part> {
        if self.summary {
            Some(Part::All)
        } else if self.fights {
            Some(Part::Fights)
        } else if self.unlocks {
            Some(Part::Unlocks)
        } else {
            None
        }
    }
}
