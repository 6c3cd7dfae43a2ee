//! Choosing records, writes and stories.

use std::borrow::Cow;

use clap::builder::{StringValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, IntoDeserializer};

use super::patterns::{self, ObjectPattern, names};
use crate::policy::{Glob, Mode};
use crate::records::format::repeats::Occurrence;
use crate::records::report::stories::Stories;
use crate::records::{Fight, Record, RecordedWrite, TimedRecord};
use crate::verdict::{Reason, Verdict};

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Filters (* is a wildcard)")]
pub(crate) struct Filter {
    /// From this time (in UTC, unless it has a zone) or this long ago, such as 7d or 90m
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub(crate) since: Option<Timestamp>,
    /// Before this time, or this long ago
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub(crate) until: Option<Timestamp>,
    /// Writes by this user, manager or NAMESPACE/SERVICEACCOUNT
    #[arg(long, value_parser = glob())]
    user: Option<Glob>,
    /// Writes by people, or by controllers
    #[arg(long, value_enum, value_name = "WHOM")]
    by: Option<Writers>,
    /// Writes against this manager or instance
    #[arg(long, value_name = "NAME[:INSTANCE]", value_parser = glob())]
    holder: Option<Glob>,
    /// Records of this cluster: its --cluster-name, or else its context
    #[arg(long, value_name = "NAME", value_parser = glob())]
    cluster: Option<Glob>,
    /// Objects in this namespace, and the namespace itself
    #[arg(short, long, value_name = "NS", value_parser = glob())]
    namespace: Option<Glob>,
    /// Every namespace, which is also what happens without -n
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Objects with this name, such as web or deployments/web
    #[arg(long, value_name = "[TYPE/]NAME", value_parser = object(ObjectPattern::whole))]
    object: Option<ObjectPattern>,
    /// Objects with this in their name
    #[arg(long, value_name = "[TYPE/]PART", value_parser = object(ObjectPattern::part))]
    name: Option<ObjectPattern>,
    /// Writes of this kind, whatever their verdict
    #[arg(
        long,
        value_name = "VERB",
        value_delimiter = ',',
        ignore_case = true,
        value_parser = ["create", "update", "delete"]
    )]
    operation: Vec<String>,
    /// Writes to this field, as the records spell it
    #[arg(long, value_name = "PATH", value_parser = glob())]
    field: Option<Glob>,
    /// Writes that make, change or use this OwnershipException
    #[arg(long, value_name = "NAME", value_parser = glob())]
    exception: Option<Glob>,
    /// Decisions of this policy. With --suggest, the file of the policy to add to
    #[arg(long, value_name = "NAME|FILE", value_parser = glob())]
    pub(crate) policy: Option<Glob>,
    /// Allow, Defer or Deny: what Enforce does or would do
    #[arg(long, value_delimiter = ',', value_parser = variant::<Verdict>)]
    verdict: Vec<Verdict>,
    /// Such as Takeover or Unlocked
    #[arg(long, value_delimiter = ',', value_parser = variant::<Reason>)]
    reason: Vec<Reason>,
    /// Audit, Warn or Enforce
    #[arg(long, value_delimiter = ',', value_parser = variant::<Mode>)]
    mode: Vec<Mode>,
    /// Writes that went through, and that Enforce would have refused
    #[arg(long)]
    would_refuse: bool,
    /// Writes that were refused
    #[arg(long)]
    refused: bool,
    /// The names of the summary's rows that a write must count in. The page's links set them.
    #[arg(skip)]
    pub(crate) facets: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Writers {
    People,
    Controllers,
}

fn glob() -> impl TypedValueParser<Value = Glob> {
    StringValueParser::new().map(|text| Glob::new(text.trim()))
}

fn moment(text: &str) -> Result<Timestamp, String> {
    patterns::moment(text, Timestamp::now())
}

fn object(read: fn(&str) -> ObjectPattern) -> impl TypedValueParser<Value = ObjectPattern> {
    StringValueParser::new().map(move |text| read(&text))
}

fn variant<T: DeserializeOwned>(text: &str) -> Result<T, serde::de::value::Error> {
    let (first, rest) = text.split_at_checked(1).unwrap_or(("", text));
    T::deserialize((first.to_ascii_uppercase() + rest).into_deserializer())
}

impl Filter {
    /// For a list of records: what is left of one that stands for many.
    pub(crate) fn record<'r, 'a>(&self, record: &'r Record<'a>) -> Option<Cow<'r, Record<'a>>> {
        let is_chosen = self.keeps_policy(record)
            && self.keeps_writer(record)
            && self.keeps_answer(record)
            && self.keeps_outcome(record);
        if !is_chosen {
            return None;
        }
        if self.covers(record.time) && self.covers(record.last_time()) {
            return Some(Cow::Borrowed(record));
        }
        let mut occurrences = record.occurrences();
        occurrences.retain(|one| self.covers(one.time));
        record.standing_for(&occurrences).map(Cow::Owned)
    }

    /// For a count: the write, with the answers of the chosen policies.
    pub(crate) fn write<'w>(&self, write: &'w RecordedWrite) -> Option<Cow<'w, RecordedWrite>> {
        if !self.covers(write.time) {
            return None;
        }
        self.at_any_time(write, |record| self.keeps_writer(record))
    }

    /// Those that go on in the chosen time, and have a write that the other flags choose.
    pub(crate) fn stories(&self, stories: &Stories, now: Timestamp) -> Stories {
        let fights = stories.fights.iter().filter(|one| self.keeps_fight(one));
        let mut unlocks = Vec::new();
        for unlock in &stories.unlocks {
            let is_chosen = |write| {
                self.at_any_time(write, |record| self.keeps_writer(record))
                    .is_some()
            };
            if self.overlaps(unlock.first, unlock.last(now)) && unlock.writes.iter().any(is_chosen)
            {
                let mut unlock = unlock.clone();
                unlock.settle(now);
                unlocks.push(unlock);
            }
        }
        Stories {
            fights: fights.cloned().collect(),
            unlocks,
            left_out: stories.left_out,
        }
    }

    /// A holder's side of a fight leaves no records, so it is chosen by its name.
    fn keeps_fight(&self, fight: &Fight) -> bool {
        let names_a_side = self.user.as_ref().is_some_and(|user| {
            let mut parties = fight.parties.iter();
            parties.any(|party| names(user, party))
        });
        self.overlaps(fight.first, fight.last)
            && fight.rounds.iter().any(|round| {
                let write = RecordedWrite::new(TimedRecord {
                    record: round.clone(),
                    when: Occurrence::at(fight.last),
                    call: None,
                });
                self.at_any_time(&write, |record| names_a_side || self.keeps_writer(record))
                    .is_some()
            })
    }

    fn at_any_time<'w>(
        &self,
        write: &'w RecordedWrite,
        keeps_writer: impl Fn(&Record<'_>) -> bool,
    ) -> Option<Cow<'w, RecordedWrite>> {
        let write = write.narrowed(|record| self.keeps_policy(record))?;
        let is_chosen = self.keeps_outcome(write.gravest())
            && write
                .answers()
                .any(|record| keeps_writer(record) && self.keeps_answer(record))
            && self.has_the_facets(&write);
        is_chosen.then_some(write)
    }

    fn covers(&self, time: Timestamp) -> bool {
        self.overlaps(time, time)
    }

    fn overlaps(&self, first: Timestamp, last: Timestamp) -> bool {
        self.since.is_none_or(|since| last >= since) && self.until.is_none_or(|until| first < until)
    }

    fn has_the_facets(&self, write: &RecordedWrite) -> bool {
        self.facets.iter().all(|wanted| {
            let facets = write.facets();
            facets.iter().any(|facet| facet.to_string() == *wanted)
        })
    }

    fn keeps_policy(&self, record: &Record<'_>) -> bool {
        passes(self.policy.as_ref(), &record.policy) && is_among(&self.mode, &record.mode)
    }

    fn keeps_writer(&self, record: &Record<'_>) -> bool {
        if let Some(user) = &self.user
            && !names(user, &record.user)
            && !user.matches(record.party())
        {
            return false;
        }
        match self.by {
            Some(Writers::People) => record.is_by_a_person(),
            Some(Writers::Controllers) => !record.is_by_a_person(),
            None => true,
        }
    }

    fn keeps_outcome(&self, record: &Record<'_>) -> bool {
        let was_refused =
            record.verdict == Verdict::Deny && !record.went_through() && !record.dry_run;
        is_among(&self.verdict, &record.verdict)
            && (!self.would_refuse || record.would_be_refused())
            && (!self.refused || was_refused)
    }

    fn keeps_answer(&self, record: &Record<'_>) -> bool {
        self.keeps_target(record)
            && is_among(&self.reason, &record.reason)
            && self.keeps_conflict(record)
    }

    fn keeps_target(&self, record: &Record<'_>) -> bool {
        let object = &record.object;
        let namespace = self.namespace.as_ref();
        let mut patterns = self.object.iter().chain(&self.name);
        let is_the_operation = |one: &String| one.eq_ignore_ascii_case(&record.operation);
        (self.all_namespaces
            || passes(namespace, &object.namespace)
            || passes(namespace, object.home()))
            && passes(
                self.cluster.as_ref(),
                record.cluster.as_deref().unwrap_or_default(),
            )
            && patterns.all(|pattern| pattern.matches(object))
            && (self.operation.is_empty() || self.operation.iter().any(is_the_operation))
    }

    fn keeps_conflict(&self, record: &Record<'_>) -> bool {
        if let Some(holder) = &self.holder
            && !is_against(record, holder)
        {
            return false;
        }
        if let Some(path) = &self.field
            && !record.fields.iter().any(|field| path.matches(&field.path))
        {
            return false;
        }
        match (&self.exception, &record.exception) {
            (Some(wanted), Some(name)) => wanted.matches(name),
            (Some(_), None) => false,
            (None, _) => true,
        }
    }
}

/// A flag that is not given lets everything pass.
fn passes(flag: Option<&Glob>, text: &str) -> bool {
    flag.is_none_or(|glob| glob.matches(text))
}

fn is_among<T: PartialEq>(flag: &[T], value: &T) -> bool {
    flag.is_empty() || flag.contains(value)
}

fn is_against(record: &Record<'_>, wanted: &Glob) -> bool {
    let of_fields = record.fields.iter().map(|field| &field.holder);
    let mut holders = record.holder.iter().chain(of_fields);
    holders.any(|holder| names(wanted, holder))
}
