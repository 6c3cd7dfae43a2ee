//! `tenure audit`

mod clusters;
mod collected;
mod filter;
pub(crate) mod gaps;
mod reading;
pub(crate) mod remedies;
mod reports;
mod suggest;
pub(crate) mod text;
pub(crate) mod unlocks;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use self::reading::Reading;
use self::reports::{Listing, Part, Report, Summarising};
use self::suggest::Suggesting;
use super::shared::fleet::{FleetFlags, Member};
use super::shared::output::{Exit, OutputFlag, note};
use crate::records::report::logs;
use crate::records::report::summary::Summariser;
pub(crate) use collected::Collected;
pub(crate) use filter::Filter;
pub(crate) use text::headline;

/// Filter, follow and summarise decisions, and find fights and unlocks
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure audit --since 7d --would-refuse --summary
  tenure audit --follow --verdict Deny -n shop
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
        if let Some(log) = self
            .html
            .as_deref()
            .filter(|path| logs::first_time(path).is_some())
        {
            bail!(
                "{} is an audit log; --html takes the name of the page to write",
                log.display()
            );
        }
        if self.files.is_empty() && !self.fleet.is_explicit() && is_piped() {
            self.files.push("-".into());
        }
        let base = self
            .filter
            .policy
            .take_if(|_| self.suggest)
            .map(|file| PathBuf::from(file.as_str()));
        if self.files.is_empty() {
            let members = self.fleet.members()?;
            let mut reading = Reading::new(&self.filter, self.report(base, &members).await?);
            clusters::read(members, self.follow, &mut reading).await?;
            return reading.finish();
        }
        let files = logs::oldest_first(&self.files, self.html.as_deref())?;
        let (live, finished): (Vec<_>, Vec<_>) = files
            .iter()
            .partition(|file| self.follow && logs::may_grow(file, &files));

        let mut reading = Reading::new(&self.filter, self.report(base, &[]).await?);
        finished.iter().try_for_each(|file| reading.read(file))?;
        if !live.is_empty() {
            reading.follow(&live)?;
        } else if self.follow && finished.iter().all(|file| file.is_file()) {
            note("only a plain UTF-8 file can be followed, so this was read once");
        }
        reading.finish()
    }

    async fn report(
        &self,
        base: Option<PathBuf>,
        members: &[Member],
    ) -> Result<Box<dyn Report + '_>> {
        let parts = [
            (self.summary, Part::All),
            (self.fights, Part::Fights),
            (self.unlocks, Part::Unlocks),
        ];
        let part = parts
            .into_iter()
            .find_map(|(is_asked_for, part)| is_asked_for.then_some(part));
        let is_json = self.output.is_json();
        Ok(if self.suggest {
            Box::new(Suggesting::new(base, &self.files, members, is_json).await?)
        } else if part.is_some() || self.html.is_some() {
            Box::new(Summarising {
                part,
                page: self.html.as_deref(),
                is_json,
                summariser: Summariser::default(),
            })
        } else {
            Box::new(Listing::new(is_json))
        })
    }
}
