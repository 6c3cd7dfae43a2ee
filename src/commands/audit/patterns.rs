//! What people type to name an object, a writer or a time. Whatever a report shows can be typed.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};

use crate::commands::shared::arguments::duration;
use crate::policy::Glob;
use crate::records::RecordedObject;

/// No cluster is asked, so only the most common are known.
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

/// `web`, `deploy/web` or `deployments.apps/web -n shop`.
#[derive(Clone, Debug)]
pub(crate) struct ObjectPattern {
    kind: Option<Glob>,
    name: Glob,
    namespace: Option<Glob>,
}

impl ObjectPattern {
    pub(crate) fn whole(text: &str) -> Self {
        let (text, namespace) = match text.trim().rsplit_once(" -n ") {
            Some((object, namespace)) => (object, Some(Glob::new(namespace))),
            None => (text.trim(), None),
        };
        let (kind, name) = match text.split_once('/') {
            Some((kind, name)) => (Some(kind.to_lowercase()), name),
            None => (None, text),
        };
        let plural = |kind: String| match SHORT_NAMES.iter().find(|(short, _)| *short == kind) {
            Some((_, plural)) => Glob::new(*plural),
            None => Glob::new(kind),
        };
        Self {
            kind: kind.map(plural),
            name: Glob::new(name),
            namespace,
        }
    }

    /// Any part of the name will do, unless the text has a wildcard of its own.
    pub(crate) fn part(text: &str) -> Self {
        let mut pattern = Self::whole(text);
        if pattern.name.is_literal() {
            pattern.name = Glob::new(format!("*{}*", pattern.name.as_str()));
        }
        pattern
    }

    pub(crate) fn matches(&self, object: &RecordedObject<'_>) -> bool {
        let mut namespace = self.namespace.iter();
        self.name.matches(&object.name)
            && namespace.all(|namespace| namespace.matches(&object.namespace))
            && self.kind.iter().all(|kind| is_of_kind(object, kind))
    }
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

/// A ServiceAccount is shown as `NAMESPACE/NAME`.
pub(crate) fn shown_account(user: &str) -> Option<String> {
    let account = user.strip_prefix("system:serviceaccount:")?;
    Some(account.replacen(':', "/", 1))
}

/// Whether `wanted` matches a user, a holder or that holder's manager.
pub(super) fn names(wanted: &Glob, party: &str) -> bool {
    if wanted.matches(party) {
        return true;
    }
    match party.split_once(':') {
        Some(("system", _)) => {
            wanted.as_str().contains('/')
                && shown_account(party).is_some_and(|account| wanted.matches(&account))
        }
        Some((manager, _)) => wanted.matches(manager),
        None => false,
    }
}

/// An age, or a time. One without a zone is in UTC, and one without a date is in the last 24 hours.
pub(crate) fn moment(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let text = text.trim();
    // First, since `09:00:00` is a duration too.
    if text.get(2..3) == Some(":")
        && let Some(time) = last_time_it_was(text, now)
    {
        return Ok(time);
    }
    if let Ok(age) = duration(text)
        && let Ok(time) = now.checked_sub(age)
    {
        return Ok(time);
    }
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>()?);
    text.parse().or_else(in_utc).map_err(|_| {
        "expected a time such as 2026-12-25 09:00, a date, or an age such as 7d".to_owned()
    })
}

fn last_time_it_was(time_of_day: &str, now: Timestamp) -> Option<Timestamp> {
    let today = TimeZone::UTC.to_datetime(now).date();
    let time = today.to_datetime(time_of_day.parse().ok()?);
    let time = TimeZone::UTC.to_timestamp(time).ok()?;
    if time <= now {
        return Some(time);
    }
    time.checked_sub(SignedDuration::from_hours(24)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_shown_can_be_typed() {
        let web = RecordedObject {
            group: "apps".into(),
            resource: "deployments".into(),
            namespace: "shop".into(),
            name: "web-api".into(),
            ..RecordedObject::default()
        };
        for (text, as_a_whole, as_a_part) in [
            ("web-api ", true, true),
            ("api", false, true),
            ("api*", false, false),
            ("deploy/web", false, true),
            ("Deployment/web-api", true, true),
            ("cm/web-api", false, false),
            (&web.to_string(), true, true),
            ("deploy/web-api -n blog", false, false),
        ] {
            let found =
                [ObjectPattern::whole, ObjectPattern::part].map(|of| of(text).matches(&web));
            assert_eq!(found, [as_a_whole, as_a_part], "{text}");
        }
        assert!(names(
            &Glob::new("ops/bot"),
            "system:serviceaccount:ops:bot"
        ));
        assert!(!names(
            &Glob::new("system"),
            "system:serviceaccount:ops:bot"
        ));
        let nine: Timestamp = "2026-12-25T09:00:00Z".parse().unwrap();
        for text in [
            "2026-12-25 09:00:00",
            "2026-12-25 09:00 ",
            "2026-12-25T10:00:00+01:00",
        ] {
            assert_eq!(moment(text, Timestamp::MIN), Ok(nine), "{text}");
        }
        for (text, hours_later) in [("09:00:00", 0), ("09:00", 3), ("09:00:00", 23)] {
            let now = nine + SignedDuration::from_hours(hours_later);
            assert_eq!(moment(text, now), Ok(nine), "{text} at {now}");
        }
    }
}
