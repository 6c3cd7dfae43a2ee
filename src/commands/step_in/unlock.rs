//! Unlocking: the Unlock to make.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use jiff::{RoundMode, SignedDuration, Timestamp, TimestampRound, Unit};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::json;

use super::Extent;
use crate::commands::shared::PolicyCoverage;
use crate::fields::text::digest;
use crate::ownership::Policy;
use crate::policy::{
    Mode, OPENED_BY, Subject, SubjectKind, Target, Unlock, UnlockMatch, UnlockSpec, User,
};
use crate::simulator::Policies;
use crate::verdict::MAX_UNLOCK;

const LIFTS_THE_GUARDS: &str =
    "Until then, deletions.protect and deletions.limit do not apply there, whoever deletes.";
const CANNOT_KEEP: &str = "--keep does nothing here: only a policy under Enforce keeps edits.";
const COULD_KEEP: &str =
    "To keep your edits in place instead, run this again with --keep before you edit.";

pub(crate) fn end_of_unlock(
    now: Timestamp,
    duration: SignedDuration,
    reason: &str,
) -> Result<Timestamp> {
    if !duration.is_positive() || duration > MAX_UNLOCK {
        bail!("--for must be more than nothing and at most 24h");
    }
    if reason.trim().is_empty() {
        bail!("--reason is empty; say why, for the audit log");
    }
    // An unlock that ends more than 24 hours ahead by the server's clock is void.
    let until = now.checked_add(duration.min(MAX_UNLOCK - SignedDuration::from_mins(1)))?;
    Ok(until.round(
        TimestampRound::new()
            .smallest(Unit::Second)
            .mode(RoundMode::Ceil),
    )?)
}

/// Tenure would admit the Unlock, since the user is some policy's `breakGlass` subject, and it
/// would open nothing.
#[derive(Debug, thiserror::Error)]
#[error(
    "you are not among the breakGlass subjects of policy {0}, so an Unlock of yours would open \
     nothing here"
)]
pub(crate) struct NotHonoured(String);

/// What `tenure unlock` was asked for.
pub(crate) struct Unlocking<'a> {
    pub(crate) reason: &'a str,
    pub(crate) now: Timestamp,
    pub(crate) until: Timestamp,
    pub(crate) keeps_edits: bool,
    pub(crate) is_for_deletions: bool,
    pub(crate) for_users: &'a [String],
    /// Who asks, if the API server says.
    pub(crate) user: Option<User<'a>>,
}

fn guarding<'p>(
    coverage: &PolicyCoverage<'_, '_>,
    extent: Extent,
    policies: &'p Policies,
) -> Vec<&'p Policy> {
    let mut guarding: Vec<_> = policies.own.iter().collect();
    match extent {
        Extent::Object => {
            let names = coverage.policy_names();
            guarding.retain(|policy| names.contains(&policy.name.as_str()));
        }
        Extent::WholeNamespace => {
            let home = coverage.target.home();
            let is_tenures = home == Some(&policies.own_namespace);
            let labels = coverage.labels.as_ref();
            guarding.retain(|policy| !is_tenures && policy.scope.may_have_namespace(home, labels));
        }
    }
    guarding
}

impl Unlocking<'_> {
    fn subjects(&self) -> Option<Vec<Subject>> {
        if self.for_users.is_empty() {
            return None;
        }
        let names: BTreeSet<_> = self.for_users.iter().collect();
        let users = names
            .into_iter()
            .map(|name| Subject::named(SubjectKind::User, name));
        Some(users.collect())
    }

    /// The Unlock's name. The same request gives the same name, and so renews. Another user's does
    /// not, since each policy honours its own subjects' Unlocks.
    pub(crate) fn name(&self, target: &Target<'_>, extent: Extent) -> Result<String> {
        if target.name.contains('*') {
            bail!(
                "an Unlock would take the * in its name for a wildcard; if that is meant, write \
                 the Unlock by hand"
            );
        }
        let words = target
            .name
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        let stem: String = words
            .flat_map(|word| word.chars().chain(['-']))
            .take(40)
            .collect();
        let identity = json!([
            (extent == Extent::Object).then(|| target.resource_name()),
            target.name,
            self.user.as_ref().map(|user| &user.name),
            self.subjects(),
        ]);
        let suffix: String = digest(&identity.to_string()).chars().take(8).collect();
        let name = format!("{}-{suffix}", stem.trim_end_matches('-').to_lowercase());
        Ok(name.trim_start_matches('-').to_owned())
    }

    fn is_honoured_by(&self, policy: &Policy) -> bool {
        self.user
            .as_ref()
            .is_none_or(|user| policy.honours_an_unlock_by(user, self.is_for_deletions))
    }

    /// Whether an Unlock of this user's could let anything through to the object.
    pub(crate) fn may_help(&self, coverage: &PolicyCoverage<'_, '_>, policies: &Policies) -> bool {
        policies.unknown.is_some()
            || guarding(coverage, Extent::Object, policies)
                .iter()
                .any(|one| self.is_honoured_by(one))
    }

    pub(crate) fn check(
        &self,
        coverage: &PolicyCoverage<'_, '_>,
        extent: Extent,
        policies: &Policies,
    ) -> Result<()> {
        let guarding = guarding(coverage, extent, policies);
        // One that no policy honours is left for Tenure to refuse, and so to record.
        let is_admitted = policies
            .own
            .iter()
            .any(|policy| self.is_honoured_by(policy));
        let opens_it = guarding.iter().any(|policy| self.is_honoured_by(policy));
        if is_admitted && !guarding.is_empty() && !opens_it {
            let names: Vec<_> = guarding.iter().map(|policy| policy.name.as_str()).collect();
            return Err(NotHonoured(names.join(" or ")).into());
        }
        Ok(())
    }

    /// The Unlock to write. `stored` is the one that has its name, if there is one.
    pub(crate) fn object(
        &self,
        name: &str,
        target: &Target<'_>,
        extent: Extent,
        stored: Option<&Unlock>,
    ) -> Unlock {
        let matches = UnlockMatch {
            resources: Some(vec![target.resource_name()]),
            names: Some(vec![target.name.to_string()]),
        };
        let spec = UnlockSpec {
            until: Time(self.until),
            reason: self.reason.to_owned(),
            request: None,
            subjects: self.subjects(),
            matches: (extent == Extent::Object).then_some(matches),
            // Forgetting --keep when renewing must not hand the fix back to the reconciler.
            keep_edits: self.keeps_edits
                || stored.is_some_and(|stored| self.renews(stored) && stored.spec.keep_edits),
            deletions: self.is_for_deletions,
        };
        let mut unlock = Unlock::new(name, spec);
        if let Some(stored) = stored {
            unlock.metadata = stored.metadata.clone();
            unlock.annotations_mut().remove(OPENED_BY);
        }
        unlock
    }

    fn renews(&self, stored: &Unlock) -> bool {
        stored.spec.until.0 > self.now
    }

    /// What to say once `unlock` is written in place of `stored`.
    pub(crate) fn outcome(
        &self,
        unlock: &Unlock,
        stored: Option<&Unlock>,
        extent: Extent,
    ) -> String {
        let whole = if extent == Extent::WholeNamespace {
            "and everything in it "
        } else {
            ""
        };
        let users = if self.for_users.is_empty() {
            String::new()
        } else {
            format!(" for {}", self.for_users.join(", "))
        };
        let renewed = if stored.is_some_and(|stored| self.renews(stored)) {
            ", renewed"
        } else {
            ""
        };
        format!(
            "{whole}unlocked until {:.0}{users} (Unlock {}{renewed})",
            self.until,
            unlock.name_any()
        )
    }

    /// What `unlock` will and will not do.
    pub(crate) fn advice(
        &self,
        unlock: &Unlock,
        coverage: &PolicyCoverage<'_, '_>,
        extent: Extent,
        policies: &Policies,
    ) -> Vec<String> {
        let guarding = guarding(coverage, extent, policies);
        let is_known = policies.own.len() > 0;
        let can_keep = !is_known || guarding.iter().any(|policy| policy.mode == Mode::Enforce);
        let mut advice = Vec::new();
        if is_known && guarding.is_empty() {
            advice.push("No policy guards it, so nothing there is refused.".to_owned());
        }
        if self.is_for_deletions {
            advice.push(LIFTS_THE_GUARDS.to_owned());
            return advice;
        }
        if unlock.spec.keep_edits && can_keep {
            advice.push(will_keep(coverage, extent));
            return advice;
        }
        let reverting = will_revert(coverage, extent);
        let has_a_holder = reverting.is_some();
        advice.extend(reverting);
        if unlock.spec.keep_edits {
            advice.push(CANNOT_KEEP.to_owned());
        } else if can_keep && has_a_holder {
            advice.push(COULD_KEEP.to_owned());
        }
        advice
    }
}

fn will_keep(coverage: &PolicyCoverage<'_, '_>, extent: Extent) -> String {
    let kept = "Edits made from now on are kept until it ends.";
    match coverage.holding() {
        Some(claim) if extent == Extent::Object => {
            let change_it = claim.change_it(&coverage.target.namespace);
            format!("{kept} Before that, {change_it}")
        }
        _ => kept.to_owned(),
    }
}

fn will_revert(coverage: &PolicyCoverage<'_, '_>, extent: Extent) -> Option<String> {
    if extent == Extent::WholeNamespace {
        return Some("Each object's holder will still revert your edits.".to_owned());
    }
    let holder = &coverage.holding()?.holder;
    let pause = holder.manager.tool.pause_it(&holder.shown_instance());
    Some(format!(
        "{holder} will still revert your edit. To pause it: {pause}"
    ))
}
