//! Feeding clusters' histories to a report.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;

use super::fleet_count;
use super::reading::Reading;
use crate::commands::shared::fleet::{Member, Remote};
use crate::commands::shared::output::{explain, note};
use crate::records::Record;
use crate::records::store::{Page, in_order};
use crate::state::suspension::MAX_SUSPENSION;

const POLL: Duration = Duration::from_secs(2);

struct Source {
    remote: Remote,
    /// What tells it from the others, if there are any.
    label: Option<String>,
    /// By the page's name.
    shown: HashMap<String, ShownPage>,
    is_failing: bool,
}

/// A page as it was last shown.
#[derive(Default)]
struct ShownPage {
    version: String,
    /// How many records each line stood for.
    counts: Vec<u64>,
}

impl Source {
    /// Reads the cluster's history for the first time.
    async fn open(member: Member, is_fleet: bool) -> (Self, Result<()>) {
        let label = is_fleet.then(|| member.name.clone());
        let mut remote = Remote::new(member);
        let result = remote.refresh().await;
        let source = Self {
            remote,
            label,
            shown: HashMap::new(),
            is_failing: result.is_err(),
        };
        (source, result)
    }

    fn is_same_cluster_as(&self, other: &Self) -> bool {
        self.remote
            .history
            .is_of_the_same_cluster_as(&other.remote.history)
    }

    fn problem(&self, text: impl std::fmt::Display) -> String {
        format!("cannot read {}: {text}", self.remote.member.name)
    }

    /// Says when the cluster goes away, and when it is back.
    fn note_availability(&mut self, refreshed: &Result<()>) {
        match refreshed {
            Err(error) if !self.is_failing => note(self.problem(explain(error))),
            Ok(()) if self.is_failing => note(format!("reading {} again", self.remote.member.name)),
            _ => {}
        }
        self.is_failing = refreshed.is_err();
    }

    /// Calls `found` with each record that is new since the last call, or stands for more repeats.
    /// It is called with nothing for what cannot be read.
    fn news(
        &mut self,
        mut found: impl FnMut(Option<Record<'_>>) -> io::Result<()>,
    ) -> io::Result<()> {
        let pages = &self.remote.history.pages;
        self.shown
            .retain(|name, _| pages.iter().any(|page| page.name == *name));
        for page in pages {
            let shown = self.shown.entry(page.name.clone()).or_default();
            shown.catch_up(page, &mut found)?;
        }
        Ok(())
    }
}

impl ShownPage {
    fn catch_up(
        &mut self,
        page: &Page,
        mut found: impl FnMut(Option<Record<'_>>) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.version == page.version {
            return Ok(());
        }
        self.version.clone_from(&page.version);
        if page.is_rewritten() {
            return Ok(());
        }
        let Ok(lines) = page.lines() else {
            return found(None);
        };
        let before = std::mem::take(&mut self.counts);
        for (position, line) in lines.iter().enumerate() {
            let record = serde_json::from_slice::<Record<'_>>(line).ok();
            self.counts.push(record.as_ref().map_or(0, Record::count));
            let Some(shown) = before.get(position) else {
                found(record)?;
                continue;
            };
            if let Some(further) = record.and_then(|record| record.after(*shown)) {
                found(Some(further))?;
            }
        }
        Ok(())
    }
}

/// Reads all clusters at once, and gives their records in one order of time.
pub(crate) async fn read(
    members: Vec<Member>,
    follows: bool,
    reading: &mut Reading<'_>,
) -> Result<()> {
    let sources = open_all(members, reading).await;
    if reading.report.counter().is_some() {
        let histories = sources.iter().map(|source| fleet_count::Cluster {
            name: &source.remote.member.name,
            label: source.label.as_deref(),
            history: &source.remote.history,
        });
        fleet_count::count(histories.collect(), reading);
        return Ok(());
    }
    // A suspension that began earlier can reach into the time that was asked for.
    let since = reading
        .filter
        .since
        .and_then(|since| since.checked_sub(MAX_SUSPENSION).ok())
        .unwrap_or(Timestamp::MIN);
    let pages = sources.iter().enumerate().flat_map(|(position, source)| {
        let pages = source.remote.history.since(since);
        pages.map(move |page| (position, page))
    });
    for (position, line) in in_order(pages) {
        let Some(source) = sources.get(position) else {
            continue;
        };
        match line {
            Ok(line) => {
                reading.take_stored(serde_json::from_slice(&line).ok(), source.label.as_deref())?;
            }
            Err(damage) => reading.unread.push(source.problem(damage)),
        }
        if reading.terminal.is_closed() {
            return Ok(());
        }
    }
    if follows && reading.has_input {
        follow(sources, reading).await
    } else {
        Ok(())
    }
}

/// One source for each cluster. `reading` learns what they cover, and what could not be read.
async fn open_all(members: Vec<Member>, reading: &mut Reading<'_>) -> Vec<Source> {
    let is_fleet = members.len() > 1;
    let now = Timestamp::now();
    let opened = members
        .into_iter()
        .map(|member| Source::open(member, is_fleet));
    let mut sources: Vec<Source> = Vec::new();
    for (source, result) in join_all(opened).await {
        if let Some(other) = sources
            .iter()
            .find(|other| source.is_same_cluster_as(other))
        {
            note(format!(
                "{} is the same cluster as {}",
                source.remote.member.name, other.remote.member.name
            ));
            continue;
        }
        if let Err(error) = result {
            reading.unread.push(source.problem(explain(&error)));
        }
        let history = &source.remote.history;
        for page in &history.unreadable {
            reading.unread.push(source.problem(page));
        }
        reading.has_input |= !history.pages.is_empty();
        history.cover(&mut reading.coverage, source.label.as_deref(), now);
        sources.push(source);
    }
    sources
}

/// Each cluster is asked at its own pace, so that one which is away holds up no other.
async fn follow(mut sources: Vec<Source>, reading: &mut Reading<'_>) -> Result<()> {
    // What is there now has been shown already.
    for source in &mut sources {
        source.news(|_| Ok(()))?;
    }
    reading.begin_to_follow()?;
    let mut asked: FuturesUnordered<_> = sources.into_iter().map(ask).collect();
    while let Some((mut source, result)) = asked.next().await {
        if reading.terminal.is_closed() {
            break;
        }
        source.note_availability(&result);
        let label = source.label.clone();
        source.news(|record| reading.take_stored(record, label.as_deref()))?;
        reading.flush()?;
        asked.push(ask(source));
    }
    Ok(())
}

async fn ask(mut source: Source) -> (Source, Result<()>) {
    tokio::time::sleep(POLL).await;
    let result = source.remote.refresh().await;
    (source, result)
}
