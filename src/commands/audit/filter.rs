//! Choosing records.

use clap::builder::{StringValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::commands::shared::arguments::duration;
use crate::policy::{Glob, Mode};
use crate::records::{Record, RecordedObject};
use crate::verdict::{Reason, Verdict};

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Filters (* is a wildcard)")]
pub(crate) struct Filter {
    /// From this time (RFC 3339, or a date in UTC) or this long ago, such as 7d or 90m
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub(crate) since: Option<Timestamp>,
    /// Before this time, or this long ago
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub(crate) until: Option<Timestamp>,
    /// Writes by this user or manager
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
    /// Objects in this namespace
    #[arg(short, long, value_name = "NS", value_parser = glob())]
    namespace: Option<Glob>,
    /// Every namespace, which is also what happens without -n
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Objects with this name, such as web or deployments/web
    #[arg(long, value_name = "[TYPE/]NAME", value_parser = object_globs())]
    object: Option<(Glob, Glob)>,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Writers {
    People,
    Controllers,
}

fn glob() -> impl TypedValueParser<Value = Glob> {
    StringValueParser::new().map(Glob::new)
}

fn object_globs() -> impl TypedValueParser<Value = (Glob, Glob)> {
    StringValueParser::new().map(|text| object(&text))
}

/// No cluster is asked, so only the most common short names are known.
fn object(text: &str) -> (Glob, Glob) {
    const SHORT_NAMES: [(&str, &str); 14] = [
        ("cm", "configmaps"),
        ("cj", "cronjobs"),
        ("crd", "customresourcedefinitions"),
        ("hpa", "horizontalpodautoscalers"),
        ("pdb", "poddisruptionbudgets"),
        ("pv", "persistentvolumes"),
        ("pvc", "persistentvolumeclaims"),
        ("deploy", "deployments"),
        ("ds", "daemonsets"),
        ("ing", "ingresses"),
        ("ns", "namespaces"),
        ("sa", "serviceaccounts"),
        ("sts", "statefulsets"),
        ("svc", "services"),
    ];
    let (kind, name) = text.split_once('/').unwrap_or(("*", text));
    let plural = SHORT_NAMES
        .iter()
        .find(|(short, _)| *short == kind)
        .map_or(kind, |(_, plural)| plural);
    (Glob::new(plural.to_lowercase()), Glob::new(name))
}

fn variant<T: DeserializeOwned>(text: &str) -> Result<T, serde::de::value::Error> {
    let (first, rest) = text.split_at_checked(1).unwrap_or(("", text));
    T::deserialize((first.to_ascii_uppercase() + rest).into_deserializer())
}

fn moment(text: &str) -> Result<Timestamp, String> {
    if let Ok(age) = duration(text)
        && let Ok(time) = Timestamp::now().checked_sub(age)
    {
        return Ok(time);
    }
    let written = text
        .parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse());
    written.map_err(|_| {
        "expected a time such as 2026-12-25T09:00:00Z, a date, or an age such as 7d".to_owned()
    })
}

impl Filter {
    pub(crate) fn keeps(&self, record: &Record<'_>) -> bool {
        self.keeps_time(record)
            && self.keeps_writer(record)
            && self.keeps_target(record)
            && self.keeps_decision(record)
            && self.keeps_conflict(record)
    }

    fn keeps_time(&self, record: &Record<'_>) -> bool {
        self.since.is_none_or(|since| record.last_time() >= since)
            && self.until.is_none_or(|until| record.time < until)
    }

    fn keeps_writer(&self, record: &Record<'_>) -> bool {
        let user = self.user.as_ref();
        if !passes(user, &record.user) && !passes(user, record.party()) {
            return false;
        }
        match self.by {
            Some(Writers::People) => record.is_by_a_person(),
            Some(Writers::Controllers) => !record.is_by_a_person(),
            None => true,
        }
    }

    fn keeps_target(&self, record: &Record<'_>) -> bool {
        let object = &record.object;
        let cluster = record.cluster.as_deref().unwrap_or_default();
        (self.all_namespaces || passes(self.namespace.as_ref(), &object.namespace))
            && passes(self.cluster.as_ref(), cluster)
            && self
                .object
                .as_ref()
                .is_none_or(|(kind, name)| name.matches(&object.name) && is_of_kind(object, kind))
    }

    fn keeps_decision(&self, record: &Record<'_>) -> bool {
        let was_refused =
            record.verdict == Verdict::Deny && !record.went_through() && !record.dry_run;
        passes(self.policy.as_ref(), &record.policy)
            && (self.verdict.is_empty() || self.verdict.contains(&record.verdict))
            && (self.reason.is_empty() || self.reason.contains(&record.reason))
            && (self.mode.is_empty() || self.mode.contains(&record.mode))
            && (!self.would_refuse || record.would_be_refused())
            && (!self.refused || was_refused)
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

/// Whether `wanted` matches a holder in the record, or that holder's manager.
fn is_against(record: &Record<'_>, wanted: &Glob) -> bool {
    let of_fields = record.fields.iter().map(|field| &field.holder);
    record.holder.iter().chain(of_fields).any(|holder| {
        wanted.matches(holder)
            || holder
                .split_once(':')
                .is_some_and(|(manager, _)| wanted.matches(manager))
    })
}

/// Whether `kind` matches the object's resource, in the singular or the plural, with or without its group.
fn is_of_kind(object: &RecordedObject<'_>, kind: &Glob) -> bool {
    const ENDINGS: [(&str, &str); 4] = [("s", ""), ("es", ""), ("ies", "y"), ("", "")];
    ENDINGS.into_iter().any(|(ending, replacement)| {
        let Some(stem) = object.resource.strip_suffix(ending) else {
            return false;
        };
        let word = [stem, replacement].concat();
        kind.matches(&word) || kind.matches(&format!("{word}.{}", object.group))
    })
}
