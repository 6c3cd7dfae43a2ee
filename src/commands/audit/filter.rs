//! Choosing records.

use clap::builder::{StringValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::commands::shared::arguments::duration;
use crate::policy::{Glob, Mode};
use crate::records::Record;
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
    #[arg(long, value_name = "[TYPE/]NAME", value_parser = StringValueParser::new().map(|text| object(&text)))]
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
    let ago = duration(text)
        .ok()
        .and_then(|ago| Timestamp::now().checked_sub(ago).ok());
    let written = || {
        text.parse()
            .or_else(|_| format!("{text}T00:00:00Z").parse())
            .ok()
    };
    ago.or_else(written).ok_or_else(|| {
        "expected a time such as 2026-12-25T09:00:00Z, a date, or an age such as 7d".to_owned()
    })
}

impl Filter {
    pub(crate) fn keeps(&self, record: &Record<'_>) -> bool {
        let matches =
            |glob: &Option<Glob>, text: &str| glob.as_ref().is_none_or(|glob| glob.matches(text));
        let is_holder = |glob: &Glob| {
            let mut holders = record
                .holder
                .iter()
                .chain(record.fields.iter().map(|field| &field.holder));
            holders.any(|holder| {
                glob.matches(holder)
                    || holder
                        .split_once(':')
                        .is_some_and(|(manager, _)| glob.matches(manager))
            })
        };
        let is_object = |(kind, name): &(Glob, Glob)| {
            let (plural, group) = (&*record.object.resource, &record.object.group);
            let singulars = [("s", ""), ("es", ""), ("ies", "y")]
                .into_iter()
                .filter_map(|(ending, stem)| Some([plural.strip_suffix(ending)?, stem].concat()));
            name.matches(&record.object.name)
                && singulars
                    .chain([plural.to_owned()])
                    .any(|word| kind.matches(&word) || kind.matches(&format!("{word}.{group}")))
        };
        self.since.is_none_or(|since| record.last_time() >= since)
            && self.until.is_none_or(|until| record.time < until)
            && (matches(&self.user, &record.user) || matches(&self.user, record.party()))
            && (self.all_namespaces || matches(&self.namespace, &record.object.namespace))
            && matches(&self.cluster, record.cluster.as_deref().unwrap_or_default())
            && matches(&self.policy, &record.policy)
            && self.holder.as_ref().is_none_or(is_holder)
            && self.object.as_ref().is_none_or(is_object)
            && (self.verdict.is_empty() || self.verdict.contains(&record.verdict))
            && (self.reason.is_empty() || self.reason.contains(&record.reason))
            && (self.mode.is_empty() || self.mode.contains(&record.mode))
            && self
                .by
                .is_none_or(|by| record.is_by_a_person() == (by == Writers::People))
            && self
                .field
                .as_ref()
                .is_none_or(|glob| record.fields.iter().any(|field| glob.matches(&field.path)))
            && (self.exception.is_none()
                || record
                    .exception
                    .as_ref()
                    .is_some_and(|name| matches(&self.exception, name)))
            && (!self.would_refuse || record.would_be_refused())
            && (!self.refused
                || (record.verdict == Verdict::Deny && !record.went_through() && !record.dry_run))
    }
}
