//! Which policies cover an object, and the claims that they see there.

use jiff::Timestamp;

use super::marks;
use crate::ownership::{Claim, ClaimScheme, Claims, Manager, Object, Place, Policy};
use crate::policy::{InScope, Target};
use crate::simulator::{Labels, Policies};
use crate::verdict::{Context, LookedUp};

pub(crate) struct PolicyCoverage<'p, 'o> {
    policies: &'p Policies,
    pub(crate) target: Target<'o>,
    /// The labels of the namespace that the object is in, or is.
    pub(crate) labels: Option<Labels>,
    /// The policies that match it with their claims, those with a claim first. If none does, the
    /// presets.
    pub(crate) views: Vec<(&'p Policy, Claims<'p>)>,
    /// Whether the views are real policies.
    is_guarded: bool,
    /// A claim of a tool that none of the matching policies names.
    pub(crate) unguarded_claim: Option<String>,
}

impl<'p, 'o> PolicyCoverage<'p, 'o> {
    /// `resource` is the plural of the object's kind.
    pub(crate) fn of(object: &'o Object<'o>, resource: &'o str, policies: &'p Policies) -> Self {
        let target = Target {
            group: object.group().into(),
            resource: resource.into(),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
        };
        let labels = if target.is_namespace() {
            Some(object.labels())
        } else {
            policies.namespaces.get(&*target.namespace).cloned()
        };
        let mut views = Vec::new();
        for policy in policies.own.iter() {
            let is_matched = !target.is_never_guarded(&policies.own_namespace)
                && policy.scope.covers(&target, labels.as_ref().as_slice()) != InScope::No
                && policy.scope.selects([object.map(Place::Labels)]);
            if is_matched {
                views.push((policy, Claims::on(object, policy)));
            }
        }
        let is_guarded = !views.is_empty();
        if !is_guarded {
            for presets in policies.presets.iter() {
                views.push((presets, Claims::on(object, presets)));
            }
        }
        views.sort_by_key(|(_, claims)| claims.holding().is_none());
        let is_claimed = views.iter().any(|(_, claims)| claims.holding().is_some());
        let unguarded_claim = if is_claimed {
            None
        } else {
            holder_by_presets(object, policies)
        };
        Self {
            policies,
            target,
            labels,
            views,
            is_guarded,
            unguarded_claim,
        }
    }

    /// What the server would judge a write to the object with.
    pub(crate) fn context<'c>(&'c self, now: Timestamp, looked_up: &'c LookedUp) -> Context<'c> {
        let Policies {
            own_namespace,
            ledger,
            own,
            deletable_namespaces,
            ..
        } = self.policies;
        Context {
            ledger,
            exceptions: &own.exceptions,
            namespace_labels: self.labels.as_ref(),
            is_namespace_deletable: deletable_namespaces.contains(&*self.target.namespace),
            ..Context::new(now, own_namespace, looked_up)
        }
    }

    /// The managers whose marks count for nothing. Helm's marks on a HelmRelease's object belong to
    /// that claim.
    pub(crate) fn copied_marks(&self) -> impl Iterator<Item = &'p Manager> {
        self.claims().into_iter().flat_map(|claims| {
            let copied = claims.copied.iter().copied();
            copied.filter(|manager| !are_marks_of_a_claim(manager, claims))
        })
    }

    /// On an object that no marks claim: each manager whose marks an unknown name wrote, with that
    /// name.
    pub(crate) fn marks_under_unknown_names(
        &self,
        object: &Object<'_>,
    ) -> Vec<(&'p Manager, String)> {
        if self.holding().is_some_and(Claim::is_by_marks) || self.unguarded_claim.is_some() {
            return Vec::new();
        }
        let policies = self
            .views
            .iter()
            .map(|(policy, _)| *policy)
            .chain(self.policies.presets.iter());
        policies
            .map(|policy| marks::under_unknown_names(object, policy))
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    pub(crate) fn claims(&self) -> Option<&Claims<'p>> {
        self.views.first().map(|(_, claims)| claims)
    }

    pub(crate) fn holding(&self) -> Option<&Claim<'p>> {
        self.claims()?.holding()
    }

    /// Whether the policies are known, and the namespace labels that they select by.
    pub(crate) fn is_certain(&self) -> bool {
        let labels = self.labels.as_ref();
        self.policies.unknown.is_none()
            && self.views.iter().all(|(policy, _)| {
                policy.scope.covers(&self.target, labels.as_slice()) != InScope::Unknown
            })
    }

    pub(crate) fn policy_names(&self) -> Vec<&'p str> {
        if !self.is_guarded {
            return Vec::new();
        }
        self.views
            .iter()
            .map(|(policy, _)| policy.name.as_str())
            .collect()
    }
}

fn holder_by_presets(object: &Object<'_>, policies: &Policies) -> Option<String> {
    policies.presets.iter().find_map(|presets| {
        let claims = Claims::on(object, presets);
        claims.holding().map(|claim| claim.holder.to_string())
    })
}

/// Whether each of the manager's tracking keys is part of one of `claims`.
fn are_marks_of_a_claim(manager: &Manager, claims: &Claims<'_>) -> bool {
    let mut marks = manager.schemes.iter().flat_map(ClaimScheme::keys);
    marks.all(|mark| {
        claims
            .all
            .iter()
            .any(|claim| claim.has_mark(mark.place, &mark.key))
    })
}
