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
        let is_guarded = !coverage.policy_names().is_empty();
        let holds = coverage.views.iter().filter_map(|(policy, claims)| {
            let mut managers = policy.managers.iter();
            let manager = managers.find(|manager| self.goes_by(manager, is_guarded))?;
            let mut claims = claims.all.iter();
            let rank = claims.position(|claim| self.is(&claim.holder, manager));
            if rank.is_none() && !self.has_fields(manager, object) {
                return None;
            }
            Some(Hold {
                manager: manager.name.to_string(),
                is_of_the_object: rank == Some(0),
            })
        });
        holds.max_by_key(|hold| hold.is_of_the_object)
    }

    /// Where no policy guards an object, the tool goes by its preset's name.
    fn goes_by(&self, manager: &Manager, is_guarded: bool) -> bool {
        let preset = self.manager.tool.preset;
        manager == self.manager
            || (!is_guarded && preset.is_some() && manager.tool.preset == preset)
    }

    fn is(&self, holder: &Holder<'_>, manager: &Manager) -> bool {
        let is_the_instance = self.instance.is_none_or(|named| *holder.instance == *named);
        holder.manager == manager && is_the_instance
    }

    /// Only a manager without marks holds fields of an object that it does not claim.
    fn has_fields(&self, manager: &Manager, object: &Object<'_>) -> bool {
        self.instance.is_none() && !manager.has_marks() && manager.entries(object).next().is_some()
    }
}
