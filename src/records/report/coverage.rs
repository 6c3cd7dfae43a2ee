//! What time a report covers, and what it cannot show of that time.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::records::format::record::Record;
use crate::verdict::Reason;

/// Further writes that passed unjudged are only counted.
const MAX_UNJUDGED: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum GapKind {
    NotServing,
    Suspended,
    Dropped,
    /// A write that the API server let through because its call to Tenure failed.
    Unjudged,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Gap {
    pub(crate) kind: GapKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster: Option<String>,
    pub(crate) from: Timestamp,
    /// Nothing while it lasts.
    pub(crate) until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
    /// How many records were dropped, or how many writes passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) count: Option<u64>,
    /// A suspension's reason, or an unjudged write's verb and object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) detail: Option<String>,
}

impl Gap {
    pub(crate) fn new(
        kind: GapKind,
        cluster: Option<&str>,
        from: Timestamp,
        until: Option<Timestamp>,
    ) -> Self {
        Self {
            kind,
            cluster: cluster.map(str::to_owned),
            from,
            until,
            user: None,
            count: None,
            detail: None,
        }
    }

    /// What happened, without its times.
    pub(crate) fn what(&self) -> String {
        let detail = self.detail.as_deref().unwrap_or_default();
        let count = self.count.unwrap_or_default();
        let what = match (self.kind, &self.user) {
            (GapKind::NotServing, _) => "no replica was serving".to_owned(),
            (GapKind::Suspended, Some(user)) => format!("suspended by {user}: {detail}"),
            (GapKind::Suspended, None) => format!("suspended: {detail}"),
            (GapKind::Dropped, Some(user)) => {
                format!("no room for {count} of the records of {user}")
            }
            (GapKind::Dropped, None) => format!("no room for {count} of the records"),
            (GapKind::Unjudged, Some(user)) => format!("passed unjudged: {detail}, by {user}"),
            (GapKind::Unjudged, None) => format!("passed unjudged: {count} more"),
        };
        match &self.cluster {
            Some(cluster) => format!("{cluster}: {what}"),
            None => what,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Period {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster: Option<String>,
    pub(crate) from: Timestamp,
    pub(crate) until: Timestamp,
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} to {:.0}", self.from, self.until)?;
        if let Some(cluster) = &self.cluster {
            write!(f, " in {cluster}")?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Covered {
    /// One for each cluster.
    pub(crate) covers: Vec<Period>,
    /// The oldest first.
    pub(crate) gaps: Vec<Gap>,
}

/// Gathers the periods and gaps from all the input, before any filter.
#[derive(Clone, Default)]
pub(crate) struct Coverage {
    /// By cluster, which is empty if the records name none.
    periods: BTreeMap<String, (Timestamp, Timestamp)>,
    gaps: Vec<Gap>,
    resumptions: Vec<(Option<String>, Timestamp)>,
    unjudged: usize,
    more_unjudged: Option<Gap>,
}

impl Coverage {
    pub(crate) fn include(&mut self, cluster: Option<&str>, from: Timestamp, until: Timestamp) {
        let cluster = cluster.unwrap_or_default();
        if let Some((first, last)) = self.periods.get_mut(cluster) {
            *first = from.min(*first);
            *last = until.max(*last);
        } else {
            self.periods.insert(cluster.to_owned(), (from, until));
        }
    }

    pub(crate) fn add(&mut self, gap: Gap) {
        if gap.kind == GapKind::Unjudged {
            self.include(gap.cluster.as_deref(), gap.from, gap.from);
            self.unjudged += 1;
            if self.unjudged > MAX_UNJUDGED {
                let more = self
                    .more_unjudged
                    .get_or_insert(Gap::new(gap.kind, None, gap.from, gap.until));
                more.from = more.from.min(gap.from);
                more.until = more.until.max(gap.until);
                more.count = Some((self.unjudged - MAX_UNJUDGED) as u64);
                return;
            }
        }
        self.gaps.push(gap);
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        for (cluster, (from, until)) in other.periods {
            self.include(Some(&cluster), from, until);
        }
        self.gaps
            .extend(other.gaps.into_iter().chain(other.more_unjudged));
        self.resumptions.extend(other.resumptions);
    }

    /// `cluster` is where the record was read, or else what it says itself.
    pub(crate) fn see(&mut self, record: &Record<'_>, cluster: Option<&str>) {
        self.include(cluster, record.time, record.last_time());
        match record.reason {
            Reason::Suspended => self.gaps.push(Gap {
                user: Some(record.user.to_string()).filter(|user| !user.is_empty()),
                detail: record.cause.clone(),
                ..Gap::new(
                    GapKind::Suspended,
                    cluster,
                    record.time,
                    record.suspended_until,
                )
            }),
            Reason::Resumed => self
                .resumptions
                .push((cluster.map(str::to_owned), record.time)),
            _ => {}
        }
    }

    /// The part between `since` and `until`.
    pub(crate) fn within(self, since: Option<Timestamp>, until: Option<Timestamp>) -> Covered {
        let since = since.unwrap_or(Timestamp::MIN);
        let until = until.unwrap_or(Timestamp::MAX);
        let mut gaps: Vec<_> = self.gaps.into_iter().chain(self.more_unjudged).collect();
        for gap in gaps.iter_mut().filter(|gap| gap.kind == GapKind::Suspended) {
            let ends = self
                .resumptions
                .iter()
                .filter(|(cluster, time)| *cluster == gap.cluster && *time >= gap.from);
            gap.until = ends.map(|(_, time)| *time).chain(gap.until).min();
        }
        gaps.retain(|gap| gap.from < until && gap.until.is_none_or(|end| end >= since));
        gaps.sort_by_key(|gap| gap.from);
        let mut covers = Vec::new();
        for (cluster, (first, last)) in self.periods {
            let period = Period {
                cluster: Some(cluster).filter(|cluster| !cluster.is_empty()),
                from: first.max(since),
                until: last.min(until),
            };
            if period.from <= period.until {
                covers.push(period);
            }
        }
        Covered { covers, gaps }
    }
}
