//! What one policy finds in one write, with all that a message or a record needs to explain it.

use super::facts::changes::Edit;
use super::facts::permit::ActiveUnlock;
use super::reason::{Reason, Verdict};
use crate::fields::{FieldPath, FieldSet};
use crate::ownership::{Claim, Holder, Manager, Policy};
use crate::policy::{ConflictPolicy, FailurePolicy};

#[derive(Clone, Debug)]
pub(crate) enum Finding<'p> {
    /// A name that the manager reserves, or that Tenure does if there is none.
    ReservedFieldManager {
        name: String,
        manager: Option<&'p Manager>,
    },
    /// One Config Sync reconciler writes to another's object. The cause is in Config Sync's words.
    AnotherReconcilers {
        rival: Option<Claim<'p>>,
        cause: String,
    },
    Inventory(&'p Manager),
    ReleaseRecord(&'p Manager),
    ForgedClaim(Claim<'p>),
    Claimed,
    /// The garbage collector follows an owner reference that the holder did not declare.
    Collected,
    Shared(Claim<'p>),
    Takeover(Claim<'p>),
    MarkEdited(Vec<Conflict<'p>>),
    /// No rule about the whole object has decided, so the fields do. Most writes end here, with
    /// none.
    Fields(Fields<'p>),
    /// With the number of held objects that go with it.
    Deleted {
        inside: usize,
    },
    OwnerGone(Fields<'p>),
    MovePending(Move),
    ForcedRecreate,
    Unlocked(ActiveUnlock, Fields<'p>),
    Released(ActiveUnlock, Fields<'p>),
    Protected,
    ProtectionRemoved,
    /// A Namespace's new labels, or its being marked deletable, end the protection of these objects.
    Unprotects(Contents<'p>),
    /// A controller deletes a policy that protects something.
    PolicyPruned,
    /// `planned` is how many the source shows that it is about to delete.
    TooManyDeletions {
        limit: usize,
        planned: Option<usize>,
    },
    Contains(Contents<'p>),
    /// A change to a CRD drops a version or a field that these objects use.
    Narrows(Contents<'p>),
    /// A later step of an uninstall that was refused.
    UninstallRefused {
        release: String,
        request: String,
    },
    /// With the reason why Tenure could not find out what a deletion takes along.
    ContentsUnknown(String),
    /// A write that is recorded only because a person makes it.
    ByAPerson(Fields<'p>),
    Undecided {
        cause: String,
        fails_closed: bool,
    },
    /// Past a limit on its size, which only the holder's write gets through.
    TooLarge {
        cause: String,
        is_refused: bool,
    },
    UnlockOpened(ActiveUnlock),
    UnlockClosed(ActiveUnlock),
    UnlockRefused(String),
    HandOverOffered(String),
    /// With the exception's `spec.reason`.
    ExceptionChanged(String),
    ExceptionRefused(String),
}

/// What an update does to the fields of another's object.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fields<'p> {
    /// Each field once, in order.
    pub(crate) conflicts: Vec<Conflict<'p>>,
    /// The changed fields that the holder's source ignores.
    pub(crate) ignored: Vec<FieldPath>,
    /// The changed fields that nobody holds.
    pub(crate) free: Vec<FieldPath>,
    /// The undeclared fields that it adds, in order.
    pub(crate) added: Vec<FieldPath>,
    /// Whether the holder stops declaring the count, which stays for an autoscaler.
    pub(crate) leaves_the_count: bool,
    /// The claim that takes the holder's place.
    pub(crate) new_claim: Option<Claim<'p>>,
    /// Whether a controller adds an owner reference.
    pub(crate) adopts: bool,
    /// The unlock under which the deferred fields were edited.
    pub(crate) kept_under: Option<ActiveUnlock>,
    /// The held fields that a controller only writes back in another spelling.
    pub(crate) respelt: Vec<FieldPath>,
    /// Present for an update under an unlock.
    pub(crate) edit: Option<Edit>,
}

/// A field held by someone else that a write touches.
#[derive(Clone, Debug)]
pub(crate) struct Conflict<'p> {
    pub(crate) path: FieldPath,
    pub(crate) holder: Holder<'p>,
    pub(crate) resolution: ConflictPolicy,
    /// Whether the write takes the field out of the holder's managedFields entry.
    pub(crate) taken: bool,
    /// Whether it is taken, and the holder is to go on holding it all the same.
    pub(crate) stays_held: bool,
    /// The OwnershipException that resolves it.
    pub(crate) exception: Option<String>,
}

/// Why a holder's deletion is held back.
#[derive(Clone, Debug)]
pub(crate) enum Move {
    OfferedTo(String),
    AwaitedBy(String),
    JustArrived,
    /// With the reason why this replica cannot tell.
    Unknown(String),
}

/// Whose limit a cascade runs into.
#[derive(Clone, Debug)]
pub(crate) struct OverTheLimit {
    pub(crate) account: String,
    pub(crate) limit: usize,
}

/// The objects that may not go with a deletion.
#[derive(Clone, Debug, Default)]
pub(crate) struct Contents<'p> {
    pub(crate) count: usize,
    /// A few of them, each with its name and holder, and why it may not be deleted.
    pub(crate) examples: Vec<(String, Option<Holder<'p>>, Reason)>,
    pub(crate) holders: Vec<Holder<'p>>,
    pub(crate) over_the_limit: Option<OverTheLimit>,
}

impl<'p> Contents<'p> {
    /// A refusal names this many objects, and this many holders.
    const MAX_NAMED: usize = 5;

    pub(crate) fn add(
        &mut self,
        name: impl FnOnce() -> String,
        holder: Option<&Holder<'p>>,
        reason: Reason,
    ) {
        self.count += 1;
        let new_holder = holder.filter(|holder| {
            self.holders.len() < Self::MAX_NAMED && !self.holders.contains(holder)
        });
        let is_a_new_reason = self.examples.iter().all(|(.., known)| *known != reason);
        if self.examples.len() < Self::MAX_NAMED || new_holder.is_some() || is_a_new_reason {
            self.examples.push((name(), holder.cloned(), reason));
        }
        self.holders.extend(new_holder.cloned());
    }
}

impl<'p> Conflict<'p> {
    pub(crate) fn new(path: FieldPath, holder: Holder<'p>, resolution: ConflictPolicy) -> Self {
        Self {
            path,
            holder,
            resolution,
            taken: false,
            stays_held: false,
            exception: None,
        }
    }
}

impl Fields<'_> {
    pub(crate) fn conflicting_paths(&self) -> FieldSet {
        FieldSet::of(self.conflicts.iter().map(|conflict| &conflict.path))
    }

    /// Whether `field`, or a part of it, keeps its old value.
    pub(crate) fn defers(&self, field: &FieldPath) -> bool {
        self.conflicts.iter().any(|conflict| {
            conflict.resolution == ConflictPolicy::Defer && field.covers(&conflict.path)
        })
    }

    fn has(&self, resolution: ConflictPolicy) -> bool {
        self.conflicts
            .iter()
            .any(|conflict| conflict.resolution == resolution)
    }

    /// The weightiest thing that the write does.
    fn outcome(&self) -> Option<(Verdict, Reason)> {
        if self.has(ConflictPolicy::Error) {
            return Some((Verdict::Deny, Reason::FieldConflict));
        }
        if self.has(ConflictPolicy::Defer) {
            return Some((Verdict::Defer, Reason::Deferred));
        }
        let reason = if self.new_claim.is_some() {
            Reason::HandedOver
        } else if self.adopts {
            Reason::OwnerAdded
        } else if !self.conflicts.is_empty() {
            Reason::Overridden
        } else if !self.ignored.is_empty() {
            Reason::Ignored
        } else if !self.free.is_empty() {
            Reason::Unheld
        } else {
            return None;
        };
        Some((Verdict::Allow, reason))
    }
}

impl<'p> Finding<'p> {
    pub(crate) fn nothing() -> Self {
        Self::Fields(Fields::default())
    }

    pub(crate) fn undecided(cause: String, policy: &Policy) -> Self {
        Self::Undecided {
            cause,
            fails_closed: policy.on_failure == FailurePolicy::Fail,
        }
    }

    /// Nothing if there is nothing to record.
    pub(crate) fn outcome(&self) -> Option<(Verdict, Reason)> {
        use Verdict::{Allow, Deny};
        Some(match self {
            Self::ReservedFieldManager { .. } => (Deny, Reason::ReservedFieldManager),
            Self::AnotherReconcilers { .. } | Self::Takeover(_) => (Deny, Reason::Takeover),
            Self::Inventory(_) | Self::ReleaseRecord(_) | Self::Claimed | Self::Collected => {
                (Deny, Reason::Claimed)
            }
            Self::ForgedClaim(_) => (Deny, Reason::ForgedClaim),
            Self::Shared(_) => (Allow, Reason::Shared),
            Self::MarkEdited(_) => (Deny, Reason::MarkEdited),
            Self::Fields(fields) => fields.outcome()?,
            Self::Deleted { .. } => (Allow, Reason::Deleted),
            Self::OwnerGone(_) => (Allow, Reason::OwnerGone),
            Self::MovePending(_) => (Deny, Reason::MovePending),
            Self::ForcedRecreate => (Deny, Reason::ForcedRecreate),
            Self::Unlocked(..) => (Allow, Reason::Unlocked),
            Self::Released(..) => (Allow, Reason::Released),
            Self::Protected
            | Self::ProtectionRemoved
            | Self::Unprotects(_)
            | Self::PolicyPruned => (Deny, Reason::Protected),
            Self::TooManyDeletions { .. } => (Deny, Reason::TooManyDeletions),
            Self::Contains(_)
            | Self::Narrows(_)
            | Self::UninstallRefused { .. }
            | Self::ContentsUnknown(_) => (Deny, Reason::Contains),
            Self::ByAPerson(_) => (Allow, Reason::Unheld),
            Self::Undecided { fails_closed, .. } => {
                (if *fails_closed { Deny } else { Allow }, Reason::Undecided)
            }
            Self::TooLarge { is_refused, .. } => {
                (if *is_refused { Deny } else { Allow }, Reason::Undecided)
            }
            Self::UnlockOpened(_) => (Allow, Reason::UnlockOpened),
            Self::UnlockClosed(_) => (Allow, Reason::UnlockClosed),
            Self::UnlockRefused(_) => (Deny, Reason::UnlockRefused),
            Self::HandOverOffered(_) => (Allow, Reason::HandOverOffered),
            Self::ExceptionChanged(_) => (Allow, Reason::ExceptionChanged),
            Self::ExceptionRefused(_) => (Deny, Reason::ExceptionRefused),
        })
    }

    pub(crate) fn verdict(&self) -> Verdict {
        self.outcome()
            .map_or(Verdict::Allow, |(verdict, _)| verdict)
    }

    pub(crate) fn fields(&self) -> Option<&Fields<'p>> {
        match self {
            Self::Fields(fields)
            | Self::OwnerGone(fields)
            | Self::Unlocked(_, fields)
            | Self::Released(_, fields)
            | Self::ByAPerson(fields) => Some(fields),
            _ => None,
        }
    }

    pub(crate) fn conflicts(&self) -> &[Conflict<'p>] {
        match self {
            Self::MarkEdited(conflicts) => conflicts,
            _ => self.fields().map_or(&[], |fields| &fields.conflicts),
        }
    }

    /// The other objects that it is about.
    pub(crate) fn contents(&self) -> Option<&Contents<'p>> {
        match self {
            Self::Contains(contents) | Self::Narrows(contents) | Self::Unprotects(contents) => {
                Some(contents)
            }
            _ => None,
        }
    }

    /// The claim that the write adds, if that is at issue.
    pub(crate) fn new_claim(&self) -> Option<&Claim<'p>> {
        match self {
            Self::AnotherReconcilers { rival, .. } => rival.as_ref(),
            Self::ForgedClaim(claim) | Self::Shared(claim) | Self::Takeover(claim) => Some(claim),
            _ => self.fields()?.new_claim.as_ref(),
        }
    }

    /// The manager whose name or own state the write uses.
    pub(crate) fn impersonated(&self) -> Option<&'p Manager> {
        match self {
            Self::ReservedFieldManager { manager, .. } => *manager,
            Self::Inventory(manager) | Self::ReleaseRecord(manager) => Some(manager),
            _ => None,
        }
    }

    /// The unlock that the write opens, ends, passes under, or is deferred by.
    pub(crate) fn unlock(&self) -> Option<&ActiveUnlock> {
        match self {
            Self::Unlocked(unlock, _)
            | Self::Released(unlock, _)
            | Self::UnlockOpened(unlock)
            | Self::UnlockClosed(unlock) => Some(unlock),
            _ => self.fields()?.kept_under.as_ref(),
        }
    }
}
