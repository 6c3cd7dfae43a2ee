//! Choosing objects by who holds them.

use anyhow::Result;

use crate::commands::plan::Applier;
use crate::commands::shared::PolicyCoverage;
use crate::ownership::{Holder, Manager, Object};
use crate::simulator::Policies;

/// What `--holder NAME[:INSTANCE]` means.
pub(crate) struct NamedHolder<'a> {
    manager: &'a Manager,
    instance: Option<&'a str>,
}

/// What a holder has of one object.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Hold {
    /// The holder's name in the policy that covers the object.
    pub(crate) manager: String,
    /// Otherwise it has only some fields, or a claim that another outranks.
    pub(crate) is_of_the_object: bool,
}

impl<'a> NamedHolder<'a> {
    pub(crate) fn new(text: &'a str, policies: &'a Policies) -> Result<Self> {
        let (name, instance) = Holder::split(text);
        let (policy, manager) = policies.manager_called(name)?;
        if manager.controller.is_none() {
            Applier::under(policy, manager, instance)?;
        }
        Ok(Self { manager, instance })
    }

    pub(crate) fn hold_on(
        &self,
        object: &Object<'_>,
        coverage: &PolicyCoverage<'_, '_>,
    ) -> Option<Hold> {
        // Where no policy applies, the tool goes by its preset's name.
        let preset = self
            .manager
            .tool
            .preset
            .filter(|_| coverage.policy_names().is_empty());
        let is_it = |one: &&Manager| {
            *one == self.manager || (preset.is_some() && one.tool.preset == preset)
        };
        let holds = coverage.views.iter().filter_map(|(policy, claims)| {
            let manager = policy.managers.iter().find(is_it)?;
            let is_named = |holder: &Holder<'_>| {
                holder.manager == manager
                    && self
                        .instance
                        .is_none_or(|instance| *holder.instance == *instance)
            };
            let has_fields = || {
                self.instance.is_none()
                    && !manager.has_marks()
                    && manager.entries(object).next().is_some()
            };
            let rank = claims.all.iter().position(|claim| is_named(&claim.holder));
            (rank.is_some() || has_fields()).then(|| Hold {
                manager: manager.name.to_string(),
                is_of_the_object: rank == Some(0),
            })
        });
        holds.max_by_key(|hold| hold.is_of_the_object)
    }
}
