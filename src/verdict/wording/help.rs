//! What a refused writer can do next.

use crate::fields::text::shell_word;
use crate::ownership::{DELETABLE, HAND_OVER_TO, Holder, Manager, Place};
use crate::policy::{ConflictPolicy, Glob};
use crate::verdict::decision::{Decision, GoneSource};
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::finding::{Conflict, Contents, Finding, Move};
use crate::verdict::reason::Reason;

/// One refusal. `arguments` name its object as Tenure's commands take it.
pub(crate) struct Help<'d, 'p> {
    pub(crate) decision: &'d Decision<'p>,
    pub(crate) review: &'d Review<'d>,
    pub(crate) arguments: &'d str,
}

fn subjects_hint(Manager { name, tool, .. }: &Manager) -> String {
    format!(
        "if this user does act for {name}, add it to that manager's subjects, which must list {}",
        tool.other_users()
    )
}

impl<'p> Help<'_, 'p> {
    /// How to be rid of the holders whose sources are gone.
    pub(crate) fn releases(&self) -> impl Iterator<Item = String> {
        self.decision
            .sources
            .gone
            .iter()
            .map(|GoneSource { manager, evidence }| {
                format!(
                    "{evidence}; if it is gone for good: tenure release {} --manager {}",
                    self.arguments, manager.name
                )
            })
    }

    /// `holders` are those of the `conflicts` that the refusal is about.
    pub(crate) fn steps(
        &self,
        conflicts: &[&Conflict<'p>],
        holders: &[&Holder<'p>],
    ) -> Vec<String> {
        let Self {
            decision,
            review,
            arguments,
        } = *self;
        let own = |text: &str| vec![text.to_owned()];
        let steps = match &decision.finding {
            Finding::Protected | Finding::ProtectionRemoved => return self.when_it_is_meant(arguments),
            Finding::Unprotects(_) => return own("have one of the policy's breakGlass subjects change these labels"),
            Finding::ContentsUnknown(_) if review.verb == Verb::Update => {
                return own("try again, or have one of the policy's breakGlass subjects change these labels");
            }
            Finding::TooManyDeletions { .. } => return self.past_the_limit(),
            Finding::Contains(contents) => return self.empty_it_first(contents),
            Finding::ContentsUnknown(_) => {
                let anyway = format!("to delete it unchecked: tenure unlock {arguments} --deletions --reason TEXT");
                return vec!["try again".to_owned(), anyway];
            }
            Finding::ReservedFieldManager { manager, .. } => {
                own("use a field manager name of your own").into_iter().chain(manager.map(subjects_hint)).collect()
            }
            Finding::ReleaseRecord(manager) => vec![subjects_hint(manager)],
            Finding::Inventory(_) => own("change the sync's source instead"),
            Finding::ForgedClaim(claim) => {
                vec!["leave that tool's labels and annotations out".to_owned(), subjects_hint(claim.holder.manager)]
            }
            Finding::Takeover(claim) => vec![
                "remove the object from one of the two sources; until then the rest of this sync may stall".to_owned(),
                format!("to move it: tenure hand-over {arguments} --to {}", shell_word(&claim.holder.to_string())),
            ],
            Finding::AnotherReconcilers { .. } => {
                own("remove the object from the source of the sync that holds it first")
            }
            Finding::MovePending(Move::Unknown(_)) => own("try again; if this lasts, see `tenure doctor`"),
            Finding::MovePending(Move::OfferedTo(_)) => {
                vec![format!(
                    "have the new holder apply it, or withdraw the offer: kubectl annotate {arguments} {}-",
                    HAND_OVER_TO.key
                )]
            }
            Finding::MovePending(Move::JustArrived) => {
                own("if its holder does mean to delete it, sync again in a minute")
            }
            Finding::MovePending(Move::AwaitedBy(_)) => own(
                "nothing is needed: its next sync takes it over; an hour after it has stopped asking, the deletion is allowed",
            ),
            Finding::ForcedRecreate => vec![
                "make the manifest fit the value that Tenure keeps, or remove that value by hand under an unlock"
                    .to_owned(),
                "if the object really has to be made again, delete it by hand under an unlock".to_owned(),
            ],
            Finding::Collected => vec![
                format!(
                    "to keep it, remove the owner reference: kubectl patch {arguments} --type=merge -p '{{\"metadata\":{{\"ownerReferences\":null}}}}'"
                ),
                "to delete it, remove it from its holder's source".to_owned(),
            ],
            Finding::Undecided { .. } => own("try again; the policy's failurePolicy is Fail"),
            Finding::TooLarge { .. } => own("make the change in smaller steps, or have the holder make it"),
            _ => self.change_it_at_the_source(conflicts, holders),
        };
        // Without --keep, the holder would revert the fix within seconds.
        let keep = if review.verb == Verb::Update && !review.target.is_namespace() {
            " --keep"
        } else {
            ""
        };
        let in_an_incident =
            format!("in an incident: tenure unlock {arguments} --for 1h --reason TEXT{keep}");
        self.releases()
            .chain(steps)
            .chain((review.verb != Verb::Create).then_some(in_an_incident))
            .collect()
    }

    fn change_it(&self, holder: &Holder<'_>) -> String {
        match self
            .decision
            .held
            .as_ref()
            .filter(|held| held.holder == *holder)
        {
            Some(claim) => claim.change_it(&self.review.target.namespace),
            None => holder.change_it(),
        }
    }

    fn change_it_at_the_source(
        &self,
        conflicts: &[&Conflict<'p>],
        holders: &[&Holder<'p>],
    ) -> Vec<String> {
        let Self {
            decision,
            review,
            arguments,
        } = *self;
        let holders = if holders.is_empty() {
            Vec::from_iter(decision.holder())
        } else {
            holders.to_vec()
        };
        let mut steps: Vec<_> = holders
            .iter()
            .map(|holder| self.change_it(holder))
            .collect();
        if conflicts
            .first()
            .is_some_and(|conflict| conflict.resolution == ConflictPolicy::Defer)
        {
            steps.push(
                "a Defer rule covers this, but /mutate did not patch the write: check Tenure's mutating webhook"
                    .to_owned(),
            );
        }
        let is_delegated = |one: &&Conflict<'_>| {
            decision
                .policy
                .delegated
                .as_ref()
                .is_some_and(|paths| paths.covers(&one.path))
        };
        if decision.reason == Reason::FieldConflict
            && !review.target.namespace.is_empty()
            && conflicts.iter().any(is_delegated)
        {
            steps.push(
                "the policy delegates this field, so your team can allow this with an OwnershipException".to_owned(),
            );
        }
        let Some(held) = decision
            .held
            .as_ref()
            .filter(|held| decision.writer != Some(held.holder.manager))
        else {
            return steps;
        };
        let manager = held.holder.manager;
        if decision.reason == Reason::MarkEdited {
            let is_an_opt_out = |one: &&Conflict<'_>| {
                manager.tool.opt_outs.iter().any(|mark| {
                    mark.place == Place::Annotations && one.path == mark.place.path(&mark.key)
                })
            };
            let name = manager
                .field_managers
                .iter()
                .find(|name| name.is_literal())
                .map(Glob::as_str);
            steps.extend(name.filter(|_| review.dry_run).map(|name| format!(
                "a local copy lacks the holder's labels and annotations; to see the difference: kubectl diff --server-side --force-conflicts --field-manager={} -f FILE",
                shell_word(name)
            )));
            if conflicts.iter().any(is_an_opt_out) {
                steps.push(
                    "to set this key on the live object, use an unlock, or an Override rule that names it".to_owned(),
                );
            }
        }
        if held.guards_against_deletion(&review.old) {
            steps.push(format!(
                "to move it to another manager: tenure hand-over {arguments} --to NAME"
            ));
        }
        steps
    }

    /// `unlocked` is what to unlock.
    fn when_it_is_meant(&self, unlocked: &str) -> Vec<String> {
        let tool = self
            .decision
            .writer
            .or(self.decision.holder().map(|holder| holder.manager))
            .map(|manager| manager.tool);
        let retry = tool
            .and_then(|tool| tool.to_retry.as_ref())
            .map(|retry| format!("; then {retry}"))
            .unwrap_or_default();
        let mut steps = vec![
            format!(
                "if the deletion is meant: tenure unlock {unlocked} --deletions --reason TEXT{retry}"
            ),
            format!(
                "or have its holder, or a breakGlass subject, give the object the annotation {}: \"true\"",
                DELETABLE.key
            ),
        ];
        let is_collected =
            self.decision.writer.is_none() && self.review.old.owner_references().next().is_some();
        if is_collected && self.review.verb == Verb::Delete {
            steps.push(
                "to keep it, and let an owner that is being deleted go: remove its metadata.ownerReferences".to_owned(),
            );
        }
        steps.extend(
            tool.and_then(|tool| tool.to_keep.as_ref())
                .map(|how| format!("to let the tool finish and leave the object: {how}")),
        );
        steps
    }

    fn past_the_limit(&self) -> Vec<String> {
        let namespace = self
            .review
            .target
            .home()
            .map(|name| format!("namespace/{}", shell_word(name)));
        let meant = self.when_it_is_meant(namespace.as_deref().unwrap_or(self.arguments));
        ["if it comes from a bad commit, revert that; nothing else is needed".to_owned()]
            .into_iter()
            .chain(meant)
            .collect()
    }

    fn empty_it_first(&self, contents: &Contents<'_>) -> Vec<String> {
        let Self {
            review, arguments, ..
        } = *self;
        let is_a_guard =
            |reason: &Reason| matches!(reason, Reason::Protected | Reason::TooManyDeletions);
        let reasons = || contents.examples.iter().map(|(.., reason)| reason);
        let mut steps = Vec::new();
        if !reasons().all(is_a_guard) {
            steps
                .push("have each holder remove its objects first, and then delete this".to_owned());
            let user = shell_word(&review.user.name);
            steps.push(format!(
                "to delete it with all of them: tenure unlock {arguments} --for 1h --reason TEXT --for-user {user}"
            ));
        }
        if reasons().any(is_a_guard) {
            steps.extend(self.when_it_is_meant(arguments));
        }
        steps
    }
}
