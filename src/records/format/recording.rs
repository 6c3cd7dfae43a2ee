//! Making the record of a decision, a policy change or a suspension.

use std::borrow::Cow;

use jiff::Timestamp;

use super::record::{Record, RecordedField, RecordedObject};
use crate::fields::FieldPath;
use crate::fields::text::clipped;
use crate::policy::{API_VERSION, ConflictPolicy, Mode, Target};
use crate::verdict::message;
use crate::verdict::{
    Decision, Finding, MAX_LISTED_FIELDS, Move, PolicyChange, Reason, Review, Verdict,
};

/// Of a free text, such as a cause or an unlock's reason.
const MAX_TEXT_BYTES: usize = 1024;

impl<'a> Record<'a> {
    pub(crate) fn new(decision: &'a Decision<'_>, review: &'a Review<'_>, time: Timestamp) -> Self {
        let (fields, more_fields) = listed_fields(decision);
        let policy = &decision.policy.name;
        let unlock = decision.finding.unlock();
        Self {
            verdict: decision.verdict,
            writer: decision.writer.map(|writer| Cow::Borrowed(&*writer.name)),
            holder: decision.holder().map(ToString::to_string),
            fields,
            more_fields,
            holder_wrote: decision.holder_wrote,
            claim: new_holder(&decision.finding),
            exception: exception_name(decision, review),
            request: decision.request.clone().or_else(|| unlock?.request.clone()),
            unlocked_by: unlock.map(|unlock| unlock.by.clone()),
            unlock_reason: unlock.map(|unlock| shortened(&unlock.reason)),
            unlock: unlock.map(|unlock| unlock.name.clone()),
            unlocked_until: unlock.map(|unlock| unlock.until),
            cause: message::cause(decision).as_deref().map(shortened),
            ..Self::of_write(policy, decision.mode, decision.reason, review, time)
        }
    }

    pub(crate) fn of_policy_change(
        change: &PolicyChange,
        review: &'a Review<'_>,
        time: Timestamp,
    ) -> Self {
        let policy = &review.target.name;
        let mode = change.after.or(change.before).unwrap_or_default();
        let listed_keys = change.keys.iter().take(MAX_LISTED_FIELDS);
        Self {
            mode_before: change.before,
            mode_after: change.after,
            fields: listed_keys.map(free_field).collect(),
            ..Self::of_write(policy, mode, Reason::PolicyChanged, review, time)
        }
    }

    /// A suspension concerns every policy, and `object` is its ConfigMap.
    pub(crate) fn of_suspension(
        reason: Reason,
        time: Timestamp,
        user: &'a str,
        object: RecordedObject<'a>,
        cause: &str,
        suspended_until: Option<Timestamp>,
    ) -> Self {
        Self {
            mode: if reason == Reason::Suspended {
                Mode::Audit
            } else {
                Mode::Enforce
            },
            cause: Some(shortened(cause)),
            suspended_until,
            ..Self::bare(reason, time, user, object)
        }
    }

    /// What every record says of a write.
    fn of_write(
        policy: &'a str,
        mode: Mode,
        reason: Reason,
        review: &'a Review<'_>,
        time: Timestamp,
    ) -> Self {
        let Target {
            group,
            resource,
            namespace,
            name,
        } = &review.target;
        let object = RecordedObject {
            group: Cow::Borrowed(group),
            resource: Cow::Borrowed(resource),
            subresource: Cow::Borrowed(&review.subresource),
            namespace: Cow::Borrowed(namespace),
            name: Cow::Borrowed(name),
        };
        Self {
            request_uid: Cow::Borrowed(&review.uid),
            policy: Cow::Borrowed(policy),
            mode,
            operation: review.verb.as_str().into(),
            dry_run: review.dry_run,
            ..Self::bare(reason, time, &review.user.name, object)
        }
    }

    fn bare(reason: Reason, time: Timestamp, user: &'a str, object: RecordedObject<'a>) -> Self {
        Self {
            api_version: API_VERSION.into(),
            kind: Self::KIND.into(),
            time,
            request_uid: "".into(),
            cluster: None,
            count: None,
            writes: None,
            last_time: None,
            repeats: Vec::new(),
            policy: "*".into(),
            mode: Mode::default(),
            verdict: Verdict::Allow,
            reason,
            operation: "UPDATE".into(),
            dry_run: false,
            user: user.into(),
            writer: None,
            holder: None,
            object,
            fields: Vec::new(),
            more_fields: 0,
            holder_wrote: None,
            claim: None,
            exception: None,
            request: None,
            unlocked_by: None,
            unlock_reason: None,
            unlock: None,
            unlocked_until: None,
            suspended_until: None,
            mode_before: None,
            mode_after: None,
            cause: None,
        }
    }
}

/// The fields that the record lists, and how many more there are.
fn listed_fields(decision: &Decision<'_>) -> (Vec<RecordedField>, usize) {
    let goes_through = decision.goes_through();
    let added = match decision.finding.fields() {
        Some(fields) if goes_through => fields.added.as_slice(),
        _ => &[],
    };
    // The fields that decided come first, so that the limit never cuts them off.
    let strictest_first = ConflictPolicy::MILDEST_FIRST.into_iter().rev();
    let held = strictest_first
        .flat_map(|resolution| decision.resolved_by(resolution))
        .map(|conflict| RecordedField {
            path: message::shown(&conflict.path),
            holder: conflict.holder.to_string(),
            resolution: conflict.resolution,
            taken: conflict.taken && goes_through,
            added: added.binary_search(&conflict.path).is_ok(),
        });
    let unheld: Vec<_> = match decision.finding.fields() {
        Some(fields) if goes_through => fields.ignored.iter().chain(&fields.free).collect(),
        _ => Vec::new(),
    };
    let total = decision.finding.conflicts().len() + unheld.len();
    let free = unheld.into_iter().map(|path| RecordedField {
        added: added.binary_search(path).is_ok(),
        ..free_field(path)
    });
    let listed = held.chain(free).take(MAX_LISTED_FIELDS).collect();
    (listed, total.saturating_sub(MAX_LISTED_FIELDS))
}

fn free_field(path: &FieldPath) -> RecordedField {
    RecordedField {
        path: message::shown(path),
        holder: String::new(),
        resolution: ConflictPolicy::Override,
        taken: false,
        added: false,
    }
}

fn new_holder(finding: &Finding<'_>) -> Option<String> {
    if let Some(claim) = finding.new_claim() {
        return Some(claim.holder.to_string());
    }
    match finding {
        Finding::HandOverOffered(to) | Finding::MovePending(Move::OfferedTo(to)) => {
            Some(shortened(to))
        }
        _ => None,
    }
}

fn exception_name(decision: &Decision<'_>, review: &Review<'_>) -> Option<String> {
    if matches!(
        decision.reason,
        Reason::ExceptionChanged | Reason::ExceptionRefused
    ) {
        return Some(review.target.name.to_string());
    }
    let conflicts = decision.finding.conflicts();
    conflicts
        .iter()
        .find_map(|conflict| conflict.exception.clone())
}

fn shortened(text: &str) -> String {
    clipped(text, MAX_TEXT_BYTES).into_owned()
}
