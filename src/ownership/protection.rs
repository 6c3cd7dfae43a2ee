//! Which objects one item of `deletions.protect` names.

use std::collections::BTreeMap;

use super::disposable::is_a_jobs_volume;
use super::{Object, Place};
use crate::policy::{InScope, Scope, Target};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Protection<'p> {
    /// The policy's `match`, and the item. An object must be in both.
    pub(crate) scopes: [&'p Scope; 2],
}

impl Protection<'_> {
    /// Whether it protects `object`. `labels` are its namespace's. If they are not known, they are
    /// taken to match.
    pub(crate) fn covers(
        self,
        target: &Target<'_>,
        object: &Object<'_>,
        labels: Option<&BTreeMap<String, String>>,
    ) -> bool {
        self.may_cover(target, labels)
            && self
                .scopes
                .iter()
                .all(|scope| scope.selects([object.map(Place::Labels)]))
            && !object.is_marked_deletable()
            && !is_a_jobs_volume(object)
    }

    /// The same for any object at this address.
    pub(crate) fn may_cover(
        self,
        target: &Target<'_>,
        labels: Option<&BTreeMap<String, String>>,
    ) -> bool {
        self.scopes
            .iter()
            .all(|scope| scope.covers(target, labels.as_slice()) != InScope::No)
    }

    pub(crate) fn has_resource(self, group: &str, resource: &str) -> bool {
        self.scopes
            .iter()
            .all(|scope| scope.has_resource(group, resource))
    }

    pub(crate) fn has_group(self, group: &str) -> bool {
        self.scopes.iter().all(|scope| scope.has_group(group))
    }

    pub(crate) fn may_have_namespace(
        self,
        name: &str,
        labels: Option<&BTreeMap<String, String>>,
    ) -> bool {
        self.scopes
            .iter()
            .all(|scope| scope.may_have_namespace(Some(name), labels))
    }

    pub(crate) fn selects_namespaces(self) -> bool {
        self.scopes.iter().any(|scope| scope.selector.is_some())
    }

    pub(crate) fn is_limited_to_namespaces(self) -> bool {
        self.scopes
            .iter()
            .any(|scope| scope.is_limited_to_namespaces())
    }
}
