//! Which policy speaks for an object, and the claims that it sees there.

use std::collections::BTreeMap;

use super::DEFAULT_NAMESPACE;
use super::kube::Policies;
use crate::ownership::{Charter, Claims, Object, Place};
use crate::policy::{InScope, Target};

pub(super) type Labels = BTreeMap<String, String>;

pub(super) struct Standing<'p, 'o> {
    pub(super) target: Target<'o>,
    /// The labels of the namespace that the object is in, or is.
    pub(super) labels: Option<Labels>,
    /// The policies that match it with their claims, those with a claim first. If none does, the presets.
    pub(super) views: Vec<(&'p Charter, Claims<'p>)>,
    /// Whether the views are real policies.
    is_guarded: bool,
    /// A claim of a tool that none of the matching policies names.
    pub(super) unguarded_claim: Option<String>,
}

impl<'p, 'o> Standing<'p, 'o> {
    /// `resource` is the plural of the object's kind.
    pub(super) fn of(
        object: &'o Object<'o>,
        resource: &'o str,
        policies: &'p Policies,
        namespaces: &BTreeMap<String, Labels>,
    ) -> Self {
        let target = Target {
            group: object.group().into(),
            resource: resource.into(),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
        };
        let own_labels =
            || object.map(Place::Labels).members().map(|(key, value)| (key.into(), value.text().into())).collect();
        let labels =
            if target.is_namespace() { Some(own_labels()) } else { namespaces.get(&*target.namespace).cloned() };
        let matches = |policy: &&Charter| {
            !target.is_never_guarded(DEFAULT_NAMESPACE)
                && policy.scope.covers(&target, labels.as_ref().as_slice()) != InScope::No
        };
        let view = |policy| (policy, Claims::on(object, policy));
        let mut views: Vec<_> = policies.own.iter().filter(matches).map(view).collect();
        let is_guarded = !views.is_empty();
        if !is_guarded {
            views.extend(policies.presets.iter().map(view));
        }
        views.sort_by_key(|(_, claims)| claims.holding().is_none());
        let by_presets = policies.presets.iter().filter(|_| views.iter().all(|(_, claims)| claims.holding().is_none()));
        let unguarded_claim = by_presets.map(view).find_map(|(_, claims)| Some(claims.holding()?.holder.to_string()));
        Self { target, labels, views, is_guarded, unguarded_claim }
    }

    pub(super) fn claims(&self) -> Option<&Claims<'p>> {
        self.views.first().map(|(_, claims)| claims)
    }

    pub(super) fn policy_names(&self) -> Vec<&'p str> {
        self.views.iter().filter(|_| self.is_guarded).map(|(policy, _)| policy.name.as_str()).collect()
    }
}
