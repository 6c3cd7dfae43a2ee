//! The policies that a command goes by.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, anyhow};

use crate::ownership::{Manager, Policy, PolicySet};
use crate::policy::PolicyError;
use crate::verdict::Ledger;

/// Tenure's own namespace, unless it is told another.
pub(crate) const DEFAULT_NAMESPACE: &str = "tenure-system";

pub(crate) type Labels = BTreeMap<String, String>;

pub(crate) struct Policies {
    /// Empty if there are none, or they are not known.
    pub(crate) own: PolicySet,
    /// Why the cluster's policies are not known, if they are not.
    pub(crate) unknown: Option<&'static str>,
    /// Stands in where no policy applies, so that the commands are of use before Tenure is
    /// installed.
    pub(crate) presets: PolicySet,
    /// The labels of each namespace, where a policy needs them and they are known.
    pub(crate) namespaces: BTreeMap<String, Labels>,
    /// The names of those that are marked deletable.
    pub(crate) deletable_namespaces: BTreeSet<String>,
    /// Tenure's, which no policy guards.
    pub(crate) own_namespace: String,
    /// Open Unlocks and moves, if they may be read.
    pub(crate) ledger: Ledger,
}

impl Policies {
    pub(crate) fn new(own: PolicySet) -> Result<Self, PolicyError> {
        let presets = PolicySet::every_preset()?;
        let own_namespace = DEFAULT_NAMESPACE.to_owned();
        Ok(Self {
            own,
            unknown: None,
            presets,
            namespaces: BTreeMap::new(),
            deletable_namespaces: BTreeSet::new(),
            own_namespace,
            ledger: Ledger::default(),
        })
    }

    /// The manager that a person means, in the first policy that has it, or else among the presets.
    pub(crate) fn manager_called(&self, name: &str) -> Result<(&Arc<Policy>, &Manager)> {
        let mut policies = self.own.shared().iter().chain(self.presets.shared());
        policies
            .find_map(|policy| Some((policy, policy.manager_called(name)?)))
            .ok_or_else(|| self.no_manager(name))
    }

    pub(crate) fn no_manager(&self, name: &str) -> anyhow::Error {
        let names: BTreeSet<_> = self
            .or_presets()
            .iter()
            .flat_map(|policy| &policy.managers)
            .map(|manager| &*manager.name)
            .collect();
        let names = Vec::from_iter(names).join(", ");
        match self.unknown {
            Some(cause) => {
                anyhow!("{name:?} is no preset, and {cause}; pass --policy, or use one of: {names}")
            }
            None => anyhow!("no policy has a manager {name:?}; there are: {names}"),
        }
    }

    /// What to say beside a verdict that was reached without the ledger.
    pub(crate) fn ledger_warning(&self) -> Option<&'static str> {
        (!self.ledger.is_known && self.own.len() > 0).then_some(
            "open Unlocks and pending moves could not be read, and may change these answers",
        )
    }

    pub(crate) fn or_presets(&self) -> &PolicySet {
        if self.own.len() == 0 {
            &self.presets
        } else {
            &self.own
        }
    }
}
