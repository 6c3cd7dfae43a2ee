//! What one policy says about one write.

use jiff::Timestamp;

use super::facts::ledger::Amendment;
use super::facts::request::Asked;
use super::facts::sources::GoneSource;
use super::facts::write::Write;
use super::finding::{Conflict, Finding};
use super::patch::fixups::Fixups;
use super::reason::{Reason, Verdict};
use crate::ownership::{Claim, Holder, Manager, Policy};
use crate::policy::{ConflictPolicy, Mode};

/// Messages and records list this many fields and count the rest.
pub(crate) const MAX_LISTED_FIELDS: usize = 50;

/// A finding that is to be recorded, with those whom it is about.
#[derive(Clone, Debug)]
pub(crate) struct Decision<'p> {
    pub(crate) policy: &'p Policy,
    /// The policy's mode for this writer.
    pub(crate) mode: Mode,
    pub(crate) verdict: Verdict,
    pub(crate) reason: Reason,
    pub(crate) finding: Finding<'p>,
    pub(crate) writer: Option<&'p Manager>,
    /// The old object's claim.
    pub(crate) held: Option<Claim<'p>>,
    /// When a holder of the taken fields last wrote.
    pub(crate) holder_wrote: Option<Timestamp>,
    pub(crate) sources: Sources<'p>,
    /// The id by which the write can be approved, if this refuses it.
    pub(crate) request: Option<String>,
}

/// What asking the holders' sources came to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sources<'p> {
    pub(crate) gone: Vec<GoneSource<'p>>,
    /// Why one could not be asked.
    pub(crate) unasked: Option<String>,
}

/// All that one policy makes of one write.
#[derive(Debug, Default)]
pub(crate) struct Ruling<'p> {
    /// Nothing if the write is not contested.
    pub(crate) decision: Option<Decision<'p>>,
    /// What is to be recorded besides: that the object is offered to a new holder.
    pub(crate) trail: Option<Decision<'p>>,
    pub(crate) fixups: Fixups,
    /// What the ledger is to hold.
    pub(crate) amendments: Vec<Amendment>,
    pub(crate) asked: Asked,
}

impl Ruling<'_> {
    pub(crate) fn refuses(&self) -> bool {
        let decision = self.decision.as_ref();
        decision.is_some_and(|decision| decision.enforces(Verdict::Deny))
    }
}

impl<'p> Decision<'p> {
    /// Nothing for a finding that is not worth a record.
    pub(crate) fn new(policy: &'p Policy, mode: Mode, finding: Finding<'p>) -> Option<Self> {
        let (verdict, reason) = finding.outcome()?;
        Some(Self {
            policy,
            mode,
            verdict,
            reason,
            finding,
            writer: None,
            held: None,
            holder_wrote: None,
            sources: Sources::default(),
            request: None,
        })
    }

    /// The same with all that the facts say about it.
    pub(crate) fn about(
        write: &Write<'p, '_>,
        finding: Finding<'p>,
        sources: Sources<'p>,
    ) -> Option<Self> {
        let mode = match finding {
            Finding::Protected | Finding::ProtectionRemoved => {
                write.context.protection_mode(write.policy)
            }
            _ => write.actor.mode,
        };
        let mut decision = Self::new(write.policy, mode, finding)?;
        decision.writer = write.actor.manager;
        if !matches!(decision.finding, Finding::Undecided { .. }) {
            decision.held = write.held().cloned();
        }
        if decision.finding.unlock().is_none() {
            decision.sources = sources;
        }
        if decision.goes_through() {
            decision.holder_wrote = last_write_by_a_loser(write, decision.finding.conflicts());
        }
        Some(decision)
    }

    pub(crate) fn is_enforced(&self) -> bool {
        self.mode == Mode::Enforce
    }

    /// Whether this policy lets the write through as it is.
    pub(crate) fn goes_through(&self) -> bool {
        !self.is_enforced() || self.verdict == Verdict::Allow
    }

    pub(crate) fn enforces(&self, verdict: Verdict) -> bool {
        self.is_enforced() && self.verdict == verdict
    }

    /// The claim's holder. On an unclaimed object it is that of the first contested field, or of
    /// the first object inside.
    pub(crate) fn holder(&self) -> Option<&Holder<'p>> {
        match (&self.finding, &self.held) {
            (Finding::Contains(contents) | Finding::Narrows(contents), _)
                if !contents.holders.is_empty() =>
            {
                contents.holders.first()
            }
            (_, Some(claim)) => Some(&claim.holder),
            (finding, None) => finding.conflicts().first().map(|conflict| &conflict.holder),
        }
    }

    pub(crate) fn resolved_by(
        &self,
        resolution: ConflictPolicy,
    ) -> impl Iterator<Item = &Conflict<'p>> {
        self.finding
            .conflicts()
            .iter()
            .filter(move |conflict| conflict.resolution == resolution)
    }

    /// The claim that goes and the claim that comes, if this write may move the object.
    pub(crate) fn hand_over(&self) -> Option<(&Claim<'p>, &Claim<'p>)> {
        if self.verdict == Verdict::Deny {
            return None;
        }
        let new = self.finding.fields()?.new_claim.as_ref()?;
        let held = self.held.as_ref()?;
        (Some(new.holder.manager) == self.writer).then_some((held, new))
    }
}

/// When a holder of the taken fields last wrote.
fn last_write_by_a_loser(write: &Write<'_, '_>, conflicts: &[Conflict<'_>]) -> Option<Timestamp> {
    let taken = conflicts.iter().filter(|conflict| conflict.taken);
    let mut losers: Vec<_> = taken
        .take(MAX_LISTED_FIELDS)
        .map(|conflict| conflict.holder.manager)
        .collect();
    losers.dedup();
    losers
        .into_iter()
        .filter_map(|manager| write.last_write_by(manager))
        .max()
}
