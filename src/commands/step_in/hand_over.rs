//! Offering an object to a new holder.

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::Change;
use crate::commands::plan::Applier;
use crate::commands::shared::PolicyCoverage;
use crate::ownership::{Basis, HAND_OVER_TO, Holder, Manager, Object};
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
        let known = policies
            .or_presets()
            .shared()
            .iter()
            .find_map(|policy| Some((policy, policy.manager(name)?)));
        match (known, instance) {
            (Some((policy, manager)), _) if manager.has_marks() => {
                drop(Applier::under(policy, manager, instance)?);
            }
            (Some((_, manager)), Some(instance)) if manager.controller.is_some() => {
                let is_an_owner = instance
                    .split_once('/')
                    .is_some_and(|(kind, owner)| !kind.is_empty() && !owner.is_empty());
                ensure!(
                    is_an_owner,
                    "{instance:?} is no instance of {name}; expected KIND/NAME of the owner"
                );
            }
            (Some((_, manager)), Some(_)) if manager.claims_by_entries => {
                bail!(
                    "{name} claims by its field manager, and so has no instances; use --to {name}"
                );
            }
            (Some((_, manager)), _)
                if manager.controller.is_none() && !manager.claims_by_entries =>
            {
                bail!(
                    "{name} has no tracking labels and no `claim` in the policy, so it holds only fields and cannot claim an \
                 object; to free the object instead, use `tenure release`"
                )
            }
            (None, _) if policies.own.len() > 0 => {
                return Err(policies.no_manager(name));
            }
            _ => {}
        }
        Ok(Self {
            to,
            manager: known.map(|(_, manager)| manager),
        })
    }

    pub(crate) fn offer(
        &self,
        object: &Object<'_>,
        coverage: &PolicyCoverage<'_, '_>,
    ) -> Result<Change> {
        let (to, (name, instance), held) = (self.to, Holder::split(self.to), coverage.holding());
        // A bare name may mean another instance of the holder's own tool.
        if held.is_some_and(|held| {
            held.holder.is_named_by(to) && (instance.is_some() || held.holder.instance.is_empty())
        }) {
            return Ok(Change::none(format!("is already held by {to}")));
        }
        let guarding = coverage.policy_names();
        let holding = coverage
            .views
            .iter()
            .filter(|(_, claims)| !guarding.is_empty() && claims.holding().is_some());
        let mut unaware = holding
            .map(|(policy, _)| policy)
            .filter(|policy| policy.manager(name).is_none());
        if let Some(policy) = unaware.find(|policy| policy.mode == Mode::Enforce) {
            bail!(
                "policy {} guards it and has no manager {name}, so it would refuse the move; add one",
                policy.name
            );
        }
        if let Some(held) = held.filter(|held| matches!(held.basis, Basis::Controller))
            && self
                .manager
                .is_some_and(|new_holder| new_holder.claims_by_entries)
        {
            bail!(
                "{} holds it as its controller, which outranks {name}'s claim by field manager; remove the owner \
                 reference instead",
                held.holder
            );
        }
        let takes_it = match self.manager {
            Some(manager) if manager.controller.is_some() => "becomes its controller".to_owned(),
            Some(Manager { tool, .. }) if let Some(needs) = &tool.to_adopt => {
                format!("applies it. {needs} for it")
            }
            _ => "applies it".to_owned(),
        };
        let advice = held
            .map(|held| format!("{} holds it until {to} {takes_it}", held.holder))
            .into_iter()
            .collect();
        if object
            .mark(&HAND_OVER_TO)
            .is_some_and(|new_holder| new_holder == to)
        {
            return Ok(Change {
                advice,
                ..Change::none(format!("is already offered to {to}"))
            });
        }
        let patch = json!({"metadata": {"annotations": {&*HAND_OVER_TO.key: to}}});
        Ok(Change {
            patch: Some(patch),
            outcome: format!("may be taken over by {to}"),
            advice,
        })
    }
}
