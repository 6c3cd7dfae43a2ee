//! Offering an object to a new holder.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::Change;
use crate::commands::plan::Applier;
use crate::commands::shared::PolicyCoverage;
use crate::ownership::{Basis, HAND_OVER_TO, Holder, Manager, Mark, Object};
use crate::policy::{Mode, is_dns_label};
use crate::simulator::Policies;

/// A manager, or one instance of it, that can claim an object.
pub(crate) struct NewHolder<'a> {
    to: &'a str,
    /// Nothing where there are no policies to read. The server may have files that know the name.
    manager: Option<&'a Manager>,
}

impl<'a> NewHolder<'a> {
    pub(crate) fn new(to: &'a str, policies: &'a Policies) -> Result<Self> {
        let (name, instance) = Holder::split(to);
        if !is_dns_label(name) {
            bail!("{name:?} is not a manager's name; --to takes NAME or NAME:INSTANCE");
        }
        let mut known = policies.or_presets().shared().iter();
        let Some((policy, manager)) = known.find_map(|one| Some((one, one.manager(name)?))) else {
            if policies.own.len() > 0 {
                return Err(policies.no_manager(name));
            }
            return Ok(Self { to, manager: None });
        };
        if manager.has_marks() {
            Applier::under(policy, manager, instance)?;
        } else {
            check_a_claim_without_marks(manager, name, instance)?;
        }
        Ok(Self {
            to,
            manager: Some(manager),
        })
    }

    pub(crate) fn offer(
        &self,
        object: &Object<'_>,
        coverage: &PolicyCoverage<'_, '_>,
    ) -> Result<Change> {
        let to = self.to;
        let held = coverage.holding();
        if held.is_some_and(|held| self.is(&held.holder)) {
            return Ok(Change::none(format!("is already held by {to}")));
        }
        self.check_that_it_could_take(coverage)?;

        let mut patch = json!({"metadata": {"annotations": {&*HAND_OVER_TO.key: to}}});
        let mut is_offered = object.mark(&HAND_OVER_TO).is_some_and(|offer| offer == to);
        if let Some(mark) = self.mark_in_its_way()
            && object.mark(mark).is_some()
            && let Some(marks) = patch.pointer_mut("/metadata/annotations")
            && let Some(marks) = marks.as_object_mut()
        {
            marks.insert(mark.key.to_string(), Value::Null);
            is_offered = false;
        }
        let mut change = if is_offered {
            Change::none(format!("is already offered to {to}"))
        } else {
            Change {
                patch: Some(patch),
                ..Change::none(format!("may be taken over by {to}"))
            }
        };
        if let Some(held) = held {
            let takes_it = self.how_it_takes_an_object();
            let advice = format!("{} holds it until {to} {takes_it}", held.holder);
            change.advice.push(advice);
        }
        Ok(change)
    }

    fn mark_in_its_way(&self) -> Option<&'static Mark> {
        let (_, instance) = Holder::split(self.to);
        self.manager?.tool.mark_that_keeps_out(instance?)
    }

    /// A bare name may mean another instance of the holder's own tool.
    fn is(&self, holder: &Holder<'_>) -> bool {
        let (_, instance) = Holder::split(self.to);
        holder.is_named_by(self.to) && (instance.is_some() || holder.instance.is_empty())
    }

    fn check_that_it_could_take(&self, coverage: &PolicyCoverage<'_, '_>) -> Result<()> {
        let (name, _) = Holder::split(self.to);
        let is_guarded = !coverage.policy_names().is_empty();
        for (policy, claims) in &coverage.views {
            let enforces = is_guarded && policy.mode == Mode::Enforce && claims.holding().is_some();
            ensure!(
                !enforces || policy.manager(name).is_some(),
                "policy {} guards it and has no manager {name}, so it would refuse the move; \
                 add one",
                policy.name
            );
        }
        if let Some(held) = coverage.holding()
            && matches!(held.basis, Basis::Controller)
            && self
                .manager
                .is_some_and(|manager| manager.claims_by_entries)
        {
            bail!(
                "{} holds it as its controller, which outranks {name}'s claim by field manager; \
                 remove the owner reference instead",
                held.holder
            );
        }
        Ok(())
    }

    fn how_it_takes_an_object(&self) -> String {
        match self.manager {
            Some(manager) if manager.controller.is_some() => "becomes its controller".to_owned(),
            Some(Manager { tool, .. }) if let Some(needs) = &tool.to_adopt => {
                format!("applies it. {needs} for it")
            }
            _ => "applies it".to_owned(),
        }
    }
}

fn check_a_claim_without_marks(
    manager: &Manager,
    name: &str,
    instance: Option<&str>,
) -> Result<()> {
    if manager.controller.is_some() {
        if let Some(instance) = instance {
            let (kind, owner) = instance.split_once('/').unwrap_or_default();
            ensure!(
                !kind.is_empty() && !owner.is_empty(),
                "{instance:?} is no instance of {name}; expected KIND/NAME of the owner"
            );
        }
        return Ok(());
    }
    ensure!(
        manager.claims_by_entries,
        "{name} has no tracking labels and no `claim` in the policy, so it holds only fields and \
         cannot claim an object; to free the object instead, use `tenure release`"
    );
    ensure!(
        instance.is_none(),
        "{name} claims by its field manager, and so has no instances; use --to {name}"
    );
    Ok(())
}
