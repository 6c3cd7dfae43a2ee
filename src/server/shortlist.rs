//! The policies that can match a write, remembered so that those which cannot cost it nothing.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;

use crate::ownership::{Policy, PolicySet};
use crate::policy::Target;
use crate::state::namespaces::Namespace;
use crate::verdict::{Review, Verb};

/// With no more than these, asking each is quicker than remembering.
const FEW: usize = 8;
const MAX_REMEMBERED: usize = 8192;

pub(super) struct Shortlists {
    pub(super) policies: Arc<PolicySet>,
    /// Positions in `policies`.
    remembered: RwLock<HashMap<String, Box<[usize]>>>,
}

impl Shortlists {
    pub(super) fn new(policies: PolicySet) -> Self {
        Self {
            policies: policies.into(),
            remembered: RwLock::default(),
        }
    }

    pub(super) fn for_review(
        &self,
        review: &Review<'_>,
        namespace: Option<&Namespace>,
    ) -> Vec<&Policy> {
        let target = &review.target;
        // Any policy's breakGlass subjects may make an Unlock, and any policy may guard what is in
        // a Namespace or a CRD, or what goes with a deletion.
        let concerns_all = target.group == "tenure.dev"
            || target.is_namespace()
            || review.verb == Verb::Delete
            || review.changes_a_definition()
            || review.begins_an_uninstall();
        if self.policies.len() <= FEW || concerns_all {
            return self.policies.iter().collect();
        }
        let key = [
            &*target.group,
            &*target.resource,
            target.home().unwrap_or_default(),
            namespace.map_or("", |namespace| &namespace.version),
        ]
        .join("/");
        if let Some(policies) = self.recall(&key) {
            return policies;
        }
        let positions = self.positions_matching(target, namespace);
        let mut remembered = self
            .remembered
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        self.policies_at(remembered.entry(key).or_insert(positions))
    }

    fn recall(&self, key: &str) -> Option<Vec<&Policy>> {
        let remembered = self
            .remembered
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        let positions = remembered.get(key)?;
        Some(self.policies_at(positions))
    }

    fn positions_matching(
        &self,
        target: &Target<'_>,
        namespace: Option<&Namespace>,
    ) -> Box<[usize]> {
        let labels = namespace.map(|namespace| &namespace.labels);
        let mut positions = Vec::new();
        for (position, policy) in self.policies.iter().enumerate() {
            if policy.needs_resource(&target.group, &target.resource)
                && policy.scope.may_have_namespace(target.home(), labels)
            {
                positions.push(position);
            }
        }
        positions.into()
    }

    fn policies_at(&self, positions: &[usize]) -> Vec<&Policy> {
        positions
            .iter()
            .filter_map(|position| self.policies.shared().get(*position))
            .map(Arc::as_ref)
            .collect()
    }
}
