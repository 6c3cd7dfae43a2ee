//! Feeding clusters' histories to a report.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;

use super::reading::Reading;
use crate::commands::shared::fleet::{Member, Remote};
use crate::commands::shared::output::{explain, note};
use crate::records::store::{Page, in_order};
use crate::records::{Record, Repeats};
use crate::state::suspension::MAX_SUSPENSION;

const POLL: Duration = Duration::from_secs(2);

struct Source {
    remote: Remote,
    /// What tells it from the others, if there are any.
    label: Option<String>,
    /// Each page's resourceVersion, and the counts of its records, as they were last shown.
    shown: HashMap<String, (String, Vec<Repeats>)>,
    is_failing: bool,
}

impl Source {
    fn problem(&self, text: impl std::fmt::Display) -> String {
        format!("cannot read {}: {text}", self.remote.member.name)
    }

    /// The records of `page` that are new since the last call, or stand for more repeats.
    fn news(
        &mut self,
        page: &Page,
        mut found: impl FnMut(Result<Record<'_>, ()>) -> Result<()>,
    ) -> Result<()> {
        let (version, counts) = self.shown.entry(page.name.clone()).or_default();
        if std::mem::replace(version, page.version.clone()) == page.version || page.is_rewritten() {
            return Ok(());
        }
        let Ok(lines) = page.lines() else {
            return found(Err(()));
        };
        let before = std::mem::take(counts);
        for (position, line) in lines.iter().enumerate() {
            let record = serde_json::from_slice::<Record<'_>>(line).map_err(drop);
            counts.push(record.as_ref().map(Record::repeats).unwrap_or_default());
            match before.get(position) {
                None => found(record)?,
                Some(shown) => {
                    record
                        .ok()
                        .and_then(|record| record.after(*shown))
                        .map_or(Ok(()), |new| found(Ok(new)))?;
                }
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
    let is_fleet = members.len() > 1;
    let fetched = members.into_iter().map(async |member| {
        let (label, mut remote) = (is_fleet.then(|| member.name.clone()), Remote::new(member));
        let result = remote.refresh().await;
        (
            Source {
                remote,
                label,
                shown: HashMap::new(),
                is_failing: result.is_err(),
            },
            result,
        )
    });
    let (mut sources, now) = (Vec::<Source>::new(), Timestamp::now());
    for (source, result) in join_all(fetched).await {
        let history = &source.remote.history;
        if let Some(other) = sources
            .iter()
            .find(|other| history.is_of_the_same_cluster_as(&other.remote.history))
        {
            note(format!(
                "{} is the same cluster as {}",
                source.remote.member.name, other.remote.member.name
            ));
            continue;
        }
        reading
            .unread
            .extend(result.err().map(|error| source.problem(explain(&error))));
        reading
            .unread
            .extend(history.unreadable.iter().map(|page| source.problem(page)));
        reading.has_input |= !history.pages.is_empty();
        history.cover(&mut reading.coverage, source.label.as_deref(), now);
        sources.push(source);
    }
    // A suspension that began earlier can reach into the time that was asked for.
    let since = reading
        .filter
        .since
        .and_then(|since| since.checked_sub(MAX_SUSPENSION).ok())
        .unwrap_or(Timestamp::MIN);
    let pages = sources
        .iter()
        .enumerate()
        .flat_map(|(at, one)| one.remote.history.since(since).map(move |page| (at, page)));
    for (source, line) in in_order(pages).filter_map(|(at, line)| Some((sources.get(at)?, line))) {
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

/// Each cluster is asked at its own pace, so that one which is away holds up no other.
async fn follow(mut sources: Vec<Source>, reading: &mut Reading<'_>) -> Result<()> {
    for source in &mut sources {
        source
            .remote
            .history
            .pages
            .clone()
            .iter()
            .try_for_each(|page| source.news(page, |_| Ok(())))?;
    }
    reading.begin_to_follow()?;
    let mut asked: FuturesUnordered<_> = sources.into_iter().map(ask).collect();
    while let Some((mut source, result)) =
        asked.next().await.filter(|_| !reading.terminal.is_closed())
    {
        match (
            &result,
            std::mem::replace(&mut source.is_failing, result.is_err()),
        ) {
            (Err(error), false) => note(source.problem(explain(error))),
            (Ok(()), true) => note(format!("reading {} again", source.remote.member.name)),
            _ => {}
        }
        let (pages, label) = (source.remote.history.pages.clone(), source.label.clone());
        source
            .shown
            .retain(|name, _| pages.iter().any(|page| page.name == *name));
        for page in &pages {
            source.news(page, |record| {
                Ok(reading.take_stored(record.ok(), label.as_deref())?)
            })?;
        }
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
