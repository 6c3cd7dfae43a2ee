//! The audit record. Stored logs must stay readable, so keys may be added but never changed.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use crate::policy::{ConflictPolicy, Mode, Target, User};
use crate::verdict::{Reason, Verdict, advice, control_plane};

/// What one policy decided about one write.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record<'a> {
    #[serde(borrow)]
    pub(crate) api_version: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) kind: Cow<'a, str>,
    #[serde(serialize_with = "in_milliseconds")]
    pub(crate) time: Timestamp,
    #[serde(borrow, default, rename = "requestUID")]
    pub(crate) request_uid: Cow<'a, str>,
    /// From `--cluster-name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster: Option<Cow<'a, str>>,
    /// In the history, how many records this stands for, how many writes left them, and the time of
    /// the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) writes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_time: Option<Timestamp>,
    /// One for each of those writes. Older pages have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) repeats: Vec<Repeat>,
    #[serde(borrow)]
    pub(crate) policy: Cow<'a, str>,
    pub(crate) mode: Mode,
    /// What `Enforce` would do.
    pub(crate) verdict: Verdict,
    pub(crate) reason: Reason,
    #[serde(borrow)]
    pub(crate) operation: Cow<'a, str>,
    #[serde(default)]
    pub(crate) dry_run: bool,
    #[serde(borrow)]
    pub(crate) user: Cow<'a, str>,
    pub(crate) writer: Option<Cow<'a, str>>,
    pub(crate) holder: Option<String>,
    #[serde(borrow)]
    pub(crate) object: RecordedObject<'a>,
    #[serde(default)]
    pub(crate) fields: Vec<RecordedField>,
    /// How many fields there were beyond those listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) more_fields: usize,
    /// When a holder of the `taken` fields last wrote, by the API server's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) holder_wrote: Option<Timestamp>,
    /// The claim that the write adds, or the new holder that it names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) claim: Option<String>,
    /// The OwnershipException that the write makes, changes or uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) exception: Option<String>,
    /// The id by which a refused write can be approved. The approval and the write have it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<String>,
    /// Who opened the Unlock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unlocked_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unlock_reason: Option<String>,
    /// The Unlock's name. Stored records of unlocks by annotations have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unlock: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unlocked_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) suspended_until: Option<Timestamp>,
    /// The mode of a policy that is changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mode_before: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mode_after: Option<Mode>,
    /// Why the write is `Undecided` or `UnlockRefused`, what shows that a source is gone, or what
    /// could not be asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
}

/// One of the writes that a record stands for: the milliseconds since the one before, and how many
/// records it left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Repeat(pub(super) u32, pub(super) u32);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecordedObject<'a> {
    #[serde(borrow)]
    pub(crate) group: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) resource: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) subresource: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) name: Cow<'a, str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct RecordedField {
    pub(crate) path: String,
    /// Empty for a field that is free, or that the source ignores.
    pub(crate) holder: String,
    pub(crate) resolution: ConflictPolicy,
    /// Whether a write that went through took the field out of the holder's entry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) taken: bool,
    /// Whether a write that went through added a field that the holder has not declared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) added: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A fixed width, so that records sort by time as text.
fn in_milliseconds<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.3}"))
}

impl Record<'_> {
    pub(crate) const KIND: &'static str = "Decision";

    /// The manager that wrote, or else the user.
    pub(crate) fn party(&self) -> &str {
        self.writer.as_deref().unwrap_or(&self.user)
    }

    /// The object, and its cluster if that is known.
    pub(crate) fn place(&self) -> String {
        match &self.cluster {
            Some(cluster) => format!("{} in {cluster}", self.object),
            None => self.object.to_string(),
        }
    }

    /// What approves it, if it was refused.
    pub(crate) fn command(&self) -> Option<String> {
        if self.went_through() {
            return None;
        }
        let RecordedObject {
            group,
            resource,
            namespace,
            name,
            ..
        } = self.object.clone();
        let target = Target {
            group,
            resource,
            namespace,
            name,
        };
        Some(advice::approve(self.request.as_ref()?, target.home()))
    }

    /// Whether it only says that something was changed or deleted, with no conflict.
    pub(crate) fn is_uncontested(&self) -> bool {
        is_uncontested(self.reason)
    }

    /// Whether Tenure let the write through as it was.
    pub(crate) fn went_through(&self) -> bool {
        self.mode != Mode::Enforce || self.verdict == Verdict::Allow
    }

    /// Whether it went through, and would not have under `Enforce`.
    pub(crate) fn would_be_refused(&self) -> bool {
        self.verdict == Verdict::Deny && self.went_through() && !self.dry_run
    }

    pub(crate) fn is_a_deletion(&self) -> bool {
        self.operation == "DELETE"
    }

    /// A manager is no person, whatever kind of account it has.
    pub(crate) fn is_by_a_person(&self) -> bool {
        let user = User {
            name: Cow::Borrowed(&self.user),
            groups: Vec::new(),
        };
        self.writer.is_none() && user.is_person() && !control_plane::includes_the_name(&self.user)
    }

    pub(crate) fn into_owned(self) -> Record<'static> {
        Record {
            api_version: owned(self.api_version),
            kind: owned(self.kind),
            request_uid: owned(self.request_uid),
            cluster: self.cluster.map(owned),
            policy: owned(self.policy),
            operation: owned(self.operation),
            user: owned(self.user),
            writer: self.writer.map(owned),
            object: self.object.to_static(),
            time: self.time,
            count: self.count,
            writes: self.writes,
            last_time: self.last_time,
            repeats: self.repeats,
            mode: self.mode,
            verdict: self.verdict,
            reason: self.reason,
            dry_run: self.dry_run,
            holder: self.holder,
            fields: self.fields,
            more_fields: self.more_fields,
            holder_wrote: self.holder_wrote,
            claim: self.claim,
            exception: self.exception,
            request: self.request,
            unlocked_by: self.unlocked_by,
            unlock_reason: self.unlock_reason,
            unlock: self.unlock,
            unlocked_until: self.unlocked_until,
            suspended_until: self.suspended_until,
            mode_before: self.mode_before,
            mode_after: self.mode_after,
            cause: self.cause,
        }
    }

    pub(crate) fn to_line(&self) -> String {
        let mut line = Vec::with_capacity(768);
        // Plain data with string keys always serialises.
        let _ = serde_json::to_writer(&mut line, self);
        String::from_utf8(line).unwrap_or_default()
    }
}

fn owned(text: Cow<'_, str>) -> Cow<'static, str> {
    Cow::Owned(text.into_owned())
}

pub(crate) fn is_uncontested(reason: Reason) -> bool {
    matches!(reason, Reason::Unheld | Reason::Ignored | Reason::Deleted)
}

impl RecordedObject<'_> {
    /// `deployments.apps`
    pub(crate) fn resource_name(&self) -> String {
        if self.group.is_empty() {
            self.resource.to_string()
        } else {
            format!("{}.{}", self.resource, self.group)
        }
    }

    /// The namespace that the object is in, or is.
    pub(crate) fn home(&self) -> &str {
        if self.group.is_empty() && self.resource == "namespaces" {
            &self.name
        } else {
            &self.namespace
        }
    }

    pub(crate) fn to_static(&self) -> RecordedObject<'static> {
        RecordedObject {
            group: self.group.to_string().into(),
            resource: self.resource.to_string().into(),
            subresource: self.subresource.to_string().into(),
            namespace: self.namespace.to_string().into(),
            name: self.name.to_string().into(),
        }
    }
}

/// `deployments.apps/web -n shop`
impl std::fmt::Display for RecordedObject<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            group,
            resource,
            namespace,
            name,
            ..
        } = self;
        let dot = if group.is_empty() { "" } else { "." };
        let flag = if namespace.is_empty() { "" } else { " -n " };
        write!(f, "{resource}{dot}{group}/{name}{flag}{namespace}")
    }
}
