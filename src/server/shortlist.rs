//! The policies that can match a write, remembered so that those which cannot cost it nothing.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;

use crate::ownership::{Policy, PolicySet};
use crate::policy::Target;
use crate::state::namespaces::Namespace;

/// With no more than these, asking each is quicker than remembering.
const FEW: usize = 8;
const MAX_REMEMBERED: usize = 8192;

pub(super) struct Shortlists {
    pub(super) all: Arc<PolicySet>,
    /// Positions in `all`.
    remembered: RwLock<HashMap<String, Box<[usize]>>>,
}

impl Shortlists {
    pub(super) fn new(policies: PolicySet) -> Self {
        Self {
            all: policies.into(),
            remembered: RwLock::default(),
        }
    }

    pub(super) fn for_target(
        &self,
        target: &Target<'_>,
        namespace: Option<&Namespace>,
    ) -> Vec<&Policy> {
        // Any policy's breakGlass subjects may make an Unlock, and any policy may guard what is in a Namespace or a CRD.
        if self.all.len() <= FEW || target.group == "tenure.dev" || target.is_a_container() {
            return self.all.iter().collect();
        }
        let at = |positions: &[usize]| {
            positions
                .iter()
                .filter_map(|at| self.all.shared().get(*at))
                .map(Arc::as_ref)
                .collect()
        };
        let key = [
            &*target.group,
            &*target.resource,
            target.home().unwrap_or_default(),
            namespace.map_or("", |namespace| &namespace.version),
        ]
        .join("/");
        if let Some(positions) = self
            .remembered
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&key)
        {
            return at(positions);
        }
        let can_match = |policy: &Policy| {
            policy.needs_resource(&target.group, &target.resource)
                && policy
                    .scope
                    .may_have_namespace(target.home(), namespace.map(|namespace| &namespace.labels))
        };
        let positions: Box<_> = self
            .all
            .iter()
            .enumerate()
            .filter(|(_, policy)| can_match(policy))
            .map(|(at, _)| at)
            .collect();
        let mut remembered = self
            .remembered
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        at(remembered.entry(key).or_insert(positions))
    }
}
