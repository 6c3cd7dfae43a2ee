//! What a refused writer can do next: the proper way, or ask for an approval.

use super::advice::{approve, first_step};
use super::names::{AtIssue, object_arguments, others_text};
use crate::fields::text::shell_word;
use crate::ownership::{Claim, HAND_OVER_TO, Holder, Manager, Policy};
use crate::policy::{ConflictPolicy, Wish};
use crate::verdict::decision::Decision;
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::facts::sources::GoneSource;
use crate::verdict::finding::{Conflict, Finding, Move};
use crate::verdict::reason::Reason;

const MAX_SUBJECTS_NAMED: usize = 3;

/// For one refusal.
pub(super) struct Help<'d, 'p> {
    decision: &'d Decision<'p>,
    review: &'d Review<'d>,
    /// As Tenure's commands take it.
    object: String,
}

fn subjects_hint(Manager { name, tool, .. }: &Manager) -> String {
    format!(
        "if this user does act for {name}, add it to that manager's subjects, which must list {}",
        tool.other_users()
    )
}

/// The policy's `contact`, or else its `breakGlass` subjects.
fn whom_to_ask(policy: &Policy) -> String {
    if let Some(contact) = &policy.contact {
        return others_text(contact);
    }
    let users = policy
        .break_glass
        .users
        .iter()
        .map(|user| others_text(user.as_str()));
    let groups = policy.break_glass.groups.iter();
    let groups = groups.map(|group| format!("someone in {}", others_text(group.as_str())));
    let named: Vec<_> = users.chain(groups).take(MAX_SUBJECTS_NAMED).collect();
    if named.is_empty() {
        return "a breakGlass subject, once the policy has one,".to_owned();
    }
    named.join(" or ")
}

impl<'d, 'p> Help<'d, 'p> {
    pub(super) fn new(decision: &'d Decision<'p>, review: &'d Review<'d>) -> Self {
        Self {
            decision,
            review,
            object: object_arguments(&review.target),
        }
    }

    /// How to be rid of a holder whose source is gone.
    pub(super) fn release(&self) -> Option<String> {
        let GoneSource {
            manager, evidence, ..
        } = self.decision.sources.gone.first()?;
        Some(format!(
            "{evidence}; if it is gone for good: tenure release {} --manager {}",
            self.object, manager.name
        ))
    }

    /// The line with the command. Only a write that is really refused has one.
    pub(super) fn asking(&self) -> Option<String> {
        let id = self.decision.request.as_ref()?;
        let is_destructive = Wish::of(id) == Some(Wish::Deletion)
            || matches!(self.decision.reason, Reason::Protected | Reason::Contains);
        let condition = if is_destructive {
            "if it is meant"
        } else {
            "if it cannot wait"
        };
        Some(format!(
            "{condition}, ask {} to run: {}",
            whom_to_ask(self.decision.policy),
            approve(id, self.review.target.home())
        ))
    }

    /// What to do that needs nobody's approval.
    pub(super) fn the_proper_way(&self, fields: &AtIssue<'_, 'p>) -> String {
        if let Some(step) = self.after_a_move() {
            return step;
        }
        if let Some(release) = self.release() {
            // A manager's own help may know where the source has gone.
            let holder = self.decision.holder();
            return match holder.and_then(|one| one.manager.help(&one.shown_instance())) {
                Some(help) => format!("{help}; {release}"),
                None => release,
            };
        }
        let usual = first_step(self.decision.reason);
        let object = &self.object;
        match &self.decision.finding {
            Finding::ReservedFieldManager {
                manager: Some(manager),
                ..
            } => format!("{usual}; {}", subjects_hint(manager)),
            Finding::ForgedClaim(claim) => {
                format!("{usual}; {}", subjects_hint(claim.holder.manager))
            }
            Finding::ReleaseRecord(manager) => subjects_hint(manager),
            Finding::Inventory(_) => "change the sync's source instead".to_owned(),
            Finding::AnotherReconcilers { .. } => {
                "remove the object from the source of the sync that holds it first".to_owned()
            }
            Finding::MovePending(Move::OfferedTo(_)) => format!(
                "have the new holder apply it, or withdraw the offer: kubectl annotate {object} {}-",
                HAND_OVER_TO.key
            ),
            Finding::MovePending(Move::JustArrived) => {
                "if its holder does mean to delete it, sync again in a minute".to_owned()
            }
            Finding::MovePending(Move::Unknown(_)) | Finding::ContentsUnknown(_) => {
                first_step(Reason::Undecided).to_owned()
            }
            Finding::Collected | Finding::Protected => self.how_to_keep_it(),
            Finding::ProtectionRemoved | Finding::Unprotects(_) => {
                "leave that label, annotation or owner reference as it is".to_owned()
            }
            Finding::Narrows(_) => {
                "keep the newer CRD, or first change those objects in their source".to_owned()
            }
            Finding::Contains(_) | Finding::UninstallRefused { .. } => self.second_thought(),
            Finding::TooManyDeletions { .. } if !self.is_by_a_reconciler() => {
                "if that is a mistake, put the objects back in what you deploy".to_owned()
            }
            Finding::Undecided { .. } => "try again; the policy's failurePolicy is Fail".to_owned(),
            Finding::TooLarge { .. } => {
                "make the change in smaller steps, or have the holder make it".to_owned()
            }
            Finding::Claimed | Finding::MarkEdited(_) | Finding::Fields(_) => {
                self.at_the_source(fields)
            }
            _ => usual.to_owned(),
        }
    }

    /// For a prune by a tool that does not get over a move by itself.
    fn after_a_move(&self) -> Option<String> {
        let decision = self.decision;
        if let Finding::MovePending(Move::AwaitedBy(rival)) = &decision.finding {
            let mark = decision.policy.mark_that_keeps_out(rival)?;
            self.review.old.mark(mark)?;
            return Some(format!(
                "that holder takes nothing that has another's {}; if it is moving there: \
                 tenure hand-over {} --to {}",
                mark.key,
                self.object,
                shell_word(rival)
            ));
        }
        let is_anothers = match decision.finding {
            Finding::AnotherReconcilers { .. } => true,
            Finding::Claimed | Finding::Protected => {
                decision.holder().map(|holder| holder.manager) != decision.writer
            }
            _ => false,
        };
        let how = decision.writer?.tool.to_forget.as_ref()?;
        (is_anothers && self.review.verb == Verb::Delete)
            .then(|| format!("Tenure takes it out of this sync's inventory; if this lasts, {how}"))
    }

    fn is_by_a_reconciler(&self) -> bool {
        self.decision
            .writer
            .is_some_and(|writer| writer.tool.reconciles)
    }

    fn second_thought(&self) -> String {
        if self.is_by_a_reconciler() {
            first_step(Reason::Contains).to_owned()
        } else {
            "nothing has been deleted; if this was a mistake, nothing else is needed".to_owned()
        }
    }

    fn how_to_keep_it(&self) -> String {
        let Decision { writer, held, .. } = self.decision;
        let is_a_prune = held
            .as_ref()
            .is_some_and(|held| Some(held.holder.manager) == *writer);
        if is_a_prune && let Some(how) = writer.and_then(|writer| writer.tool.to_keep.as_ref()) {
            return format!("to keep it, revert the change; or {how}");
        }
        if self.review.user.is_person() {
            return self.second_thought();
        }
        format!(
            "to keep it, and end these tries: tenure keep {}",
            self.object
        )
    }

    fn change_it(&self, holder: &Holder<'_>) -> String {
        match &self.decision.held {
            Some(claim) if claim.holder == *holder => {
                claim.change_it(&self.review.target.namespace)
            }
            _ => holder.change_it(),
        }
    }

    fn at_the_source(&self, fields: &AtIssue<'_, 'p>) -> String {
        let decision = self.decision;
        if let Some(first) = fields.conflicts.first()
            && first.resolution == ConflictPolicy::Defer
        {
            return "a Defer rule covers this, but /mutate did not patch the write: check Tenure's \
                    mutating webhook"
                .to_owned();
        }
        if let Some(held) = &decision.held
            && let Some(diff) = self.how_to_diff(held)
        {
            return diff;
        }
        let mut holders = fields.holders.clone();
        if holders.is_empty() {
            holders.extend(decision.holder());
        }
        let mut steps: Vec<_> = holders
            .iter()
            .map(|holder| self.change_it(holder))
            .collect();
        if self.may_be_excepted(&fields.conflicts) {
            steps.push(
                "or allow it with an OwnershipException, since the policy delegates this field"
                    .to_owned(),
            );
        }
        steps.join("; ")
    }

    fn may_be_excepted(&self, conflicts: &[&Conflict<'_>]) -> bool {
        let Some(delegated) = &self.decision.policy.delegated else {
            return false;
        };
        self.decision.reason == Reason::FieldConflict
            && !self.review.target.namespace.is_empty()
            && conflicts
                .iter()
                .any(|conflict| delegated.covers(&conflict.path))
    }

    /// For `kubectl diff` of a local copy.
    fn how_to_diff(&self, held: &Claim<'_>) -> Option<String> {
        let manager = held.holder.manager;
        let is_a_diff = self.review.dry_run
            && self.review.verb == Verb::Update
            && self.decision.reason == Reason::MarkEdited
            && self.decision.writer != Some(manager);
        if !is_a_diff {
            return None;
        }
        let name = manager
            .field_managers
            .iter()
            .find(|name| name.is_literal())?;
        Some(format!(
            "a local copy lacks the holder's labels and annotations; to see the difference: \
             kubectl diff --server-side --force-conflicts --field-manager={} -f FILE",
            shell_word(name.as_str())
        ))
    }
}
