//! What a refused writer can do next.

use super::advice::{first_step, if_the_deletion_is_meant, in_an_incident};
use super::names::{AtIssue, object_arguments};
use crate::fields::text::shell_word;
use crate::ownership::{Claim, HAND_OVER_TO, Holder, Manager, Place};
use crate::policy::ConflictPolicy;
use crate::verdict::decision::Decision;
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::facts::sources::GoneSource;
use crate::verdict::finding::{Conflict, Contents, Finding, Move};
use crate::verdict::reason::Reason;

const HAVE_THE_LABELS_CHANGED: &str =
    "have one of the policy's breakGlass subjects make this change";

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

fn only(step: &str) -> Vec<String> {
    vec![step.to_owned()]
}

impl<'d, 'p> Help<'d, 'p> {
    pub(super) fn new(decision: &'d Decision<'p>, review: &'d Review<'d>) -> Self {
        Self {
            decision,
            review,
            object: object_arguments(&review.target),
        }
    }

    /// How to be rid of the holders whose sources are gone.
    pub(super) fn releases(&self) -> Vec<String> {
        let mut steps = Vec::new();
        for GoneSource { manager, evidence } in &self.decision.sources.gone {
            steps.push(format!(
                "{evidence}; if it is gone for good: tenure release {} --manager {}",
                self.object, manager.name
            ));
        }
        steps
    }

    pub(super) fn steps(&self, fields: &AtIssue<'_, 'p>) -> Vec<String> {
        if let Some(steps) = self.past_a_deletion_guard() {
            return steps;
        }
        let review = self.review;
        let mut steps = self.releases();
        steps.extend(self.the_proper_way(fields));
        if review.verb != Verb::Create {
            let keeps_edits = review.verb == Verb::Update && !review.target.is_namespace();
            let command = in_an_incident(&self.object, keeps_edits);
            steps.push(format!("in an incident: {command}"));
        }
        steps
    }

    /// An ordinary unlock is no way past these.
    fn past_a_deletion_guard(&self) -> Option<Vec<String>> {
        let object = &self.object;
        Some(match &self.decision.finding {
            Finding::Protected | Finding::ProtectionRemoved => self.when_it_is_meant(object),
            Finding::Unprotects(_) => only(HAVE_THE_LABELS_CHANGED),
            Finding::TooManyDeletions { .. } => self.past_the_limit(),
            Finding::Contains(contents) => self.empty_it_first(contents),
            Finding::UninstallRefused(_) => only("see the warning, which says why"),
            Finding::ContentsUnknown(_)
                if self.review.target.is_namespace() && self.review.verb == Verb::Update =>
            {
                vec![format!("try again, or {HAVE_THE_LABELS_CHANGED}")]
            }
            Finding::ContentsUnknown(_) => {
                let command = if_the_deletion_is_meant(object);
                let anyway = format!("to delete it unchecked: {command}");
                vec!["try again".to_owned(), anyway]
            }
            _ => return None,
        })
    }

    fn the_proper_way(&self, fields: &AtIssue<'_, 'p>) -> Vec<String> {
        let object = &self.object;
        let first = first_step(self.decision.reason).to_owned();
        match &self.decision.finding {
            Finding::ReservedFieldManager { manager, .. } => match manager {
                Some(manager) => vec![first, subjects_hint(manager)],
                None => vec![first],
            },
            Finding::ReleaseRecord(manager) => vec![subjects_hint(manager)],
            Finding::Inventory(_) => only("change the sync's source instead"),
            Finding::ForgedClaim(claim) => vec![first, subjects_hint(claim.holder.manager)],
            Finding::Takeover(claim) => {
                let rival = shell_word(&claim.holder.to_string());
                let move_it = format!("to move it: tenure hand-over {object} --to {rival}");
                vec![first, move_it]
            }
            Finding::AnotherReconcilers { .. } => {
                only("remove the object from the source of the sync that holds it first")
            }
            Finding::MovePending(Move::AwaitedBy(_)) => vec![first],
            Finding::MovePending(Move::Unknown(_)) => only(first_step(Reason::Undecided)),
            Finding::MovePending(Move::OfferedTo(_)) => vec![format!(
                "have the new holder apply it, or withdraw the offer: kubectl annotate {object} {}-",
                HAND_OVER_TO.key
            )],
            Finding::MovePending(Move::JustArrived) => {
                only("if its holder does mean to delete it, sync again in a minute")
            }
            Finding::ForcedRecreate => {
                let by_hand =
                    "if the object really has to be made again, delete it by hand under an unlock";
                vec![first, by_hand.to_owned()]
            }
            Finding::Collected => {
                let patch = r#"--type=merge -p '{"metadata":{"ownerReferences":null}}'"#;
                vec![
                    format!(
                        "to keep it, remove the owner reference: kubectl patch {object} {patch}"
                    ),
                    "to delete it, remove it from its holder's source".to_owned(),
                ]
            }
            Finding::Undecided { .. } => only("try again; the policy's failurePolicy is Fail"),
            Finding::TooLarge { .. } => {
                only("make the change in smaller steps, or have the holder make it")
            }
            _ => self.change_it_at_the_source(fields),
        }
    }

    fn change_it(&self, holder: &Holder<'_>) -> String {
        match &self.decision.held {
            Some(claim) if claim.holder == *holder => {
                claim.change_it(&self.review.target.namespace)
            }
            _ => holder.change_it(),
        }
    }

    fn change_it_at_the_source(&self, fields: &AtIssue<'_, 'p>) -> Vec<String> {
        let decision = self.decision;
        let mut steps = Vec::new();
        for holder in &fields.holders {
            steps.push(self.change_it(holder));
        }
        if steps.is_empty()
            && let Some(holder) = decision.holder()
        {
            steps.push(self.change_it(holder));
        }
        if let Some(first) = fields.conflicts.first()
            && first.resolution == ConflictPolicy::Defer
        {
            let unpatched = "a Defer rule covers this, but /mutate did not patch the write: check \
                             Tenure's mutating webhook";
            steps.push(unpatched.to_owned());
        }
        if self.may_be_excepted(&fields.conflicts) {
            let exception = "the policy delegates this field, so your team can allow this with an \
                             OwnershipException";
            steps.push(exception.to_owned());
        }
        let Some(held) = &decision.held else {
            return steps;
        };
        if decision.writer == Some(held.holder.manager) {
            return steps;
        }
        if decision.reason == Reason::MarkEdited {
            steps.extend(self.about_marks(held, &fields.conflicts));
        }
        if held.guards_against_deletion(&self.review.old) {
            let object = &self.object;
            steps.push(format!(
                "to move it to another manager: tenure hand-over {object} --to NAME"
            ));
        }
        steps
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

    fn about_marks(&self, held: &Claim<'_>, conflicts: &[&Conflict<'_>]) -> Vec<String> {
        let manager = held.holder.manager;
        let mut steps = Vec::new();
        if self.review.dry_run
            && let Some(name) = manager.field_managers.iter().find(|name| name.is_literal())
        {
            steps.push(format!(
                "a local copy lacks the holder's labels and annotations; to see the difference: \
                 kubectl diff --server-side --force-conflicts --field-manager={} -f FILE",
                shell_word(name.as_str())
            ));
        }
        let sets_an_opt_out = manager.tool.opt_outs.iter().any(|mark| {
            let path = mark.place.path(&mark.key);
            mark.place == Place::Annotations
                && conflicts.iter().any(|conflict| conflict.path == path)
        });
        if sets_an_opt_out {
            let step = "to set this key on the live object, use an unlock, or an Override rule \
                        that names it";
            steps.push(step.to_owned());
        }
        steps
    }

    /// `unlocked` is what to unlock.
    fn when_it_is_meant(&self, unlocked: &str) -> Vec<String> {
        let decision = self.decision;
        let holders_manager = decision.holder().map(|holder| holder.manager);
        let tool = decision
            .writer
            .or(holders_manager)
            .map(|manager| manager.tool);
        let command = if_the_deletion_is_meant(unlocked);
        let mut unlock = format!("if the deletion is meant: {command}");
        if let Some(retry) = tool.and_then(|tool| tool.to_retry.as_ref()) {
            unlock.extend(["; then ", retry]);
        }
        let mut steps = vec![unlock, format!("or {}", first_step(Reason::Protected))];
        let has_an_owner = self.review.old.owner_references().next().is_some();
        if decision.writer.is_none() && has_an_owner && self.review.verb == Verb::Delete {
            let step = "to keep it, and let an owner that is being deleted go: remove its \
                        metadata.ownerReferences";
            steps.push(step.to_owned());
        }
        if let Some(how) = tool.and_then(|tool| tool.to_keep.as_ref()) {
            steps.push(format!(
                "to let the tool finish and leave the object: {how}"
            ));
        }
        steps
    }

    fn past_the_limit(&self) -> Vec<String> {
        let unlocked = match self.review.target.home() {
            Some(namespace) => format!("namespace/{}", shell_word(namespace)),
            None => self.object.clone(),
        };
        let mut steps = only(first_step(Reason::TooManyDeletions));
        steps.extend(self.when_it_is_meant(&unlocked));
        steps
    }

    fn empty_it_first(&self, contents: &Contents<'_>) -> Vec<String> {
        let guarded = contents
            .examples
            .iter()
            .filter(|(.., reason)| matches!(reason, Reason::Protected | Reason::TooManyDeletions));
        let guarded = guarded.count();
        let mut steps = Vec::new();
        if guarded < contents.examples.len() {
            let command = in_an_incident(&self.object, false);
            let user = shell_word(&self.review.user.name);
            steps.push(first_step(Reason::Contains).to_owned());
            steps.push(format!(
                "to delete it with all of them: {command} --for-user {user}"
            ));
        }
        if let Some(target) = &contents.to_unlock {
            steps.extend(self.when_it_is_meant(&object_arguments(target)));
        }
        steps
    }
}
