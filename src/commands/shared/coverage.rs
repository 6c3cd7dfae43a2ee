//! Which policies cover an object, and the claims that they see there.

use jiff::Timestamp;

use super::marks;
use crate::ownership::{Claim, ClaimScheme, Claims, Manager, Object, Place, Policy};
use crate::policy::{InScope, Target};
use crate::simulator::{Labels, Policies};
use crate::verdict::{Context, LookedUp};

pub(crate) struct Coverage<'p, 'o> {
    policies: &'p Policies,
    pub(crate) target: Target<'o>,
    /// The labels of the namespace that the object is in, or is.
    pub(crate) labels: Option<Labels>,
    /// The policies that match it with their claims, those with a claim first. If none does, the presets.
    pub(crate) views: Vec<(&'p Policy, Claims<'p>)>,
    /// Whether the views are real policies.
    is_guarded: bool,
    /// A claim of a tool that none of the matching policies names.
    pub(crate) unguarded_claim: Option<String>,
}

impl<'p, 'o> Coverage<'p, 'o> {
    /// `resource` is the plural of the object's kind.
    pub(crate) fn of(object: &'o Object<'o>, resource: &'o str, policies: &'p Policies) -> Self {
        let target = Target {
            group: object.group().into(),
            resource: resource.into(),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
        };
        let of_namespace = || policies.namespaces.get(&*target.namespace).cloned();
        let labels = if target.is_namespace() {
            Some(object.labels())
        } else {
            of_namespace()
        };
        let matches = |policy: &&Policy| {
            !target.is_never_guarded(&policies.own_namespace)
                && policy.scope.covers(&target, labels.as_ref().as_slice()) != InScope::No
                && policy.scope.selects([object.map(Place::Labels)])
        };
        let view = |policy| (policy, Claims::on(object, policy));
        let mut views: Vec<_> = policies.own.iter().filter(matches).map(view).collect();
        let is_guarded = !views.is_empty();
        if !is_guarded {
            views.extend(policies.presets.iter().map(view));
        }
        views.sort_by_key(|(_, claims)| claims.holding().is_none());
        let by_presets = policies
            .presets
            .iter()
            .filter(|_| views.iter().all(|(_, claims)| claims.holding().is_none()));
        let unguarded_claim = by_presets
            .map(view)
            .find_map(|(_, claims)| Some(claims.holding()?.holder.to_string()));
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
            ..
        } = self.policies;
        Context {
            ledger,
            exceptions: &own.exceptions,
            namespace_labels: self.labels.as_ref(),
            ..Context::new(now, own_namespace, looked_up)
        }
    }

    /// The managers whose marks count for nothing. Helm's marks on a HelmRelease's object belong to that claim.
    pub(crate) fn copied_marks(&self) -> impl Iterator<Item = &'p Manager> {
        self.claims()
            .into_iter()
            .flat_map(|Claims { all, copied }| {
                copied.iter().copied().filter(|manager| {
                    let mut keys = manager.schemes.iter().flat_map(ClaimScheme::keys);
                    !keys.all(|key| all.iter().any(|claim| claim.has_mark(key.place, &key.key)))
                })
            })
    }

    /// On an object that no marks claim: each manager whose marks an unknown name wrote, with that name.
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
            .find(|all| !all.is_empty())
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
        let is_sure = |policy: &Policy| {
            policy
                .scope
                .covers(&self.target, self.labels.as_ref().as_slice())
                != InScope::Unknown
        };
        self.policies.unknown.is_none() && self.views.iter().all(|(policy, _)| is_sure(policy))
    }

    pub(crate) fn policy_names(&self) -> Vec<&'p str> {
        self.views
            .iter()
            .filter(|_| self.is_guarded)
            .map(|(policy, _)| policy.name.as_str())
            .collect()
    }
}
