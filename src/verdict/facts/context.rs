//! What a verdict is given besides the review, and which policies and rules apply.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::digest_key::DigestKey;
use super::effort::Effort;
use super::ledger::Ledger;
use super::lookup::{Fetched, LookedUp, Lookup, Needs, Topic};
use super::review::Review;
use super::scale_notes::ScaleNotes;
use super::uninstall::Uninstall;
use crate::ownership::{Exceptions, Object, Policy, Rule};
use crate::policy::{InScope, Mode, NamespaceLabels, Target};

/// What `tenure suspend` has lifted. Under that, a policy only records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Suspended {
    Nothing,
    /// An unrelated incident must not set off a deletion that was refused last week.
    AllButProtection,
    Everything,
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) now: Timestamp,
    /// Tenure's own namespace, which is never guarded.
    pub(crate) own_namespace: &'a str,
    pub(crate) looked_up: &'a LookedUp,
    pub(crate) ledger: &'a Ledger,
    pub(crate) exceptions: &'a Exceptions,
    /// The labels of the object's namespace, if they are known.
    pub(crate) namespace_labels: Option<&'a BTreeMap<String, String>>,
    pub(crate) is_namespace_terminating: bool,
    pub(crate) is_namespace_deletable: bool,
    /// Judges the write as this manager's, whoever the user is. `tenure plan` asks so.
    pub(crate) acting_as: Option<&'a str>,
    pub(crate) suspended: Suspended,
    /// The Namespace or CRD that the object is deleted with, if it is not deleted itself.
    pub(crate) container: Option<&'a Target<'a>>,
    /// Without one there is no bound.
    pub(crate) effort: Option<&'a Effort>,
    pub(crate) digest_key: &'a DigestKey,
    /// How many more of the holder's objects go with this one in one plan.
    pub(crate) deleted_along: usize,
    /// Set where no answer of a source could change the outcome any more.
    pub(crate) spares_sources: bool,
}

impl<'a> Context<'a> {
    pub(crate) fn new(now: Timestamp, own_namespace: &'a str, looked_up: &'a LookedUp) -> Self {
        Self {
            now,
            own_namespace,
            looked_up,
            ledger: Ledger::unknown(),
            namespace_labels: None,
            acting_as: None,
            suspended: Suspended::Nothing,
            exceptions: Exceptions::NONE,
            is_namespace_terminating: false,
            is_namespace_deletable: false,
            container: None,
            effort: None,
            digest_key: &DigestKey::FOR_COMMANDS,
            deleted_along: 0,
            spares_sources: false,
        }
    }

    pub(crate) fn mode(&self, usual: Mode) -> Mode {
        if self.suspended == Suspended::Nothing {
            usual
        } else {
            Mode::Audit
        }
    }

    /// Protection binds unknown controllers like everyone else, and outlasts an ordinary
    /// suspension.
    pub(crate) fn protection_mode(&self, policy: &Policy) -> Mode {
        if self.suspended == Suspended::Everything {
            Mode::Audit
        } else {
            policy.mode
        }
    }

    pub(crate) fn spend(&self, steps: usize) {
        if let Some(effort) = self.effort {
            effort.spend(steps);
        }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.effort.is_some_and(Effort::is_spent)
    }

    /// Why another replica may have noted something about `namespace` that [`Self::ledger`] lacks,
    /// if it may.
    pub(crate) fn doubt_about_the_ledger(&self, namespace: &str) -> Needs<Option<&'a str>> {
        if !self.ledger.is_a_replicas {
            return Ok(None);
        }
        let lookup = Lookup::new(Topic::Ledger, ["", "v1", "configmaps"], namespace, "");
        match self.looked_up.get(lookup)? {
            Fetched::Unknown(cause) => Ok(Some(cause)),
            _ => Ok(None),
        }
    }

    /// Brings [`Self::ledger`] up to date, if it can. A write may follow another so closely that the
    /// watch has not yet brought this replica the first one's note.
    pub(crate) fn catch_up_with_the_ledger(&self) -> Needs<()> {
        if self.ledger.is_a_replicas {
            let lookup = Lookup::new(Topic::Notes, ["", "v1", "configmaps"], "", "");
            self.looked_up.get(lookup)?;
        }
        Ok(())
    }

    /// The uninstall that `review` begins, if it begins one and the record can be read in time.
    pub(crate) fn uninstall_in<'r>(&self, review: &'r Review<'_>) -> Option<&'r Uninstall> {
        if review.uninstall.get().is_none() && review.begins_an_uninstall() {
            let read = Uninstall::of(&review.old, self.effort.unwrap_or(&Effort::default()))?;
            return Some(review.uninstall.get_or_init(|| read));
        }
        review.uninstall.get()
    }

    /// Tenure's notes about `object` that wait in the ledger.
    pub(crate) fn scale_notes_of(&self, object: &Object<'_>) -> Option<&'a ScaleNotes> {
        if self.ledger.scales.is_empty() {
            return None;
        }
        self.ledger.scales.get(&*object.uid())
    }

    /// A Namespace is selected by its own labels, old or new.
    fn with_labels<T>(
        &self,
        policy: &Policy,
        review: &Review<'_>,
        read: impl FnOnce(NamespaceLabels<'_>) -> T,
    ) -> T {
        if !review.target.is_namespace() || !policy.selects_namespaces() {
            return read(self.namespace_labels.as_slice());
        }
        let sides = [&review.old, &review.new]
            .into_iter()
            .filter(|object| object.exists());
        let sides: Vec<_> = sides.map(Object::labels).collect();
        read(&sides.iter().collect::<Vec<_>>())
    }

    pub(crate) fn scope_of(&self, policy: &Policy, review: &Review<'_>) -> InScope {
        if review.target.is_never_guarded(self.own_namespace) {
            return InScope::No;
        }
        // Helm writes its release record before any object, so that is where anyone else's Helm has
        // to stop.
        if review.release_keeper(policy).is_some() {
            return policy
                .scope
                .covers_namespace(review.target.home(), self.namespace_labels.as_slice());
        }
        self.with_labels(policy, review, |labels| {
            policy.scope.covers(&review.target, labels)
        })
    }

    /// Whether `policy` may match something in the namespace of the write, which is `namespace`.
    pub(crate) fn may_match_namespace(&self, policy: &Policy, namespace: &str) -> bool {
        policy
            .scope
            .may_have_namespace(Some(namespace), self.namespace_labels)
    }

    pub(crate) fn rules_of(
        &self,
        policy: &'a Policy,
        review: &Review<'_>,
    ) -> (Vec<&'a Rule>, bool) {
        self.with_labels(policy, review, |labels| {
            self.matching_rules(policy, &review.target, labels)
        })
    }

    /// The rules that may apply to `target`, and whether all of them surely do. Exceptions come
    /// last.
    pub(crate) fn matching_rules(
        &self,
        policy: &'a Policy,
        target: &Target<'_>,
        labels: NamespaceLabels<'_>,
    ) -> (Vec<&'a Rule>, bool) {
        let exceptions = self.exceptions.within(&target.namespace);
        let in_force = exceptions
            .filter(|exception| !exception.has_ended(self.now) && exception.is_within(policy));
        let teams_rules = in_force.flat_map(|exception| &exception.rules);
        let mut rules = Vec::new();
        let mut are_certain = true;
        for rule in policy.rules.iter().chain(teams_rules) {
            match rule.scope.covers(target, labels) {
                InScope::No => continue,
                InScope::Unknown => are_certain = false,
                InScope::Yes => {}
            }
            rules.push(rule);
        }
        (rules, are_certain)
    }
}
