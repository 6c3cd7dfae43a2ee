//! What is refused while Tenure is down: the webhooks that fail closed, for the policies with `failurePolicy: Fail`.
//!
//! | Who writes to an object that may be held | |
//! |---|---|
//! | The control plane, any manager, `exempt` and `breakGlass` subjects | Passes |
//! | An unknown controller | Passes if the write is harmless, or `unknownControllers` is milder |
//! | Any other person | Refused |
//!
//! While Tenure is up these webhooks only repeat the verdict of the one that fails open. So they may overlap, and
//! lagging behind the namespaces leaves nothing unguarded.

use std::collections::{BTreeMap, BTreeSet};

use super::cel::{Limit, TRUE, all, any, exists, explained, matches, not, only_if};
use super::filter::{Copies, Filter, is_in_a_group};
use super::write::{self, NAME, NAMESPACE, USER};
use crate::ownership::Policy;
use crate::policy::{Glob, Mode, Scope, Selector, Subjects};

/// Each namespace's labels, by its name.
pub(super) type NamespaceLabels = BTreeMap<String, BTreeMap<String, String>>;

/// For exact groups, and again for merged ones. Each has webhooks of its own, with a copy of the rules.
const MAX_GROUPS: usize = 8;
/// A group that neither a selector nor plain names narrow has its condition run for every write in the cluster.
const MAX_BROAD_GROUPS: usize = 2;
/// Each list of subjects has a condition, and so a budget, to itself.
const SUBJECTS: Limit = Limit { cost: 600_000, otherwise: false };
/// Never reached, since a namespace's name is short.
const NAMESPACES: Limit = Limit { cost: 200_000, otherwise: false };

/// Policies that share their fail-closed webhooks.
pub(super) struct Group<'p> {
    pub(super) policies: Vec<&'p Policy>,
    /// All that the policies' `match` has in common but their resources and namespaces. Nothing if they differ.
    shared: Option<&'p Scope>,
    /// The namespaces, if they are listed by name.
    pub(super) names: Option<BTreeSet<&'p str>>,
}

fn passing(policy: &Policy) -> impl Iterator<Item = &Subjects> + Clone {
    policy.managers.iter().map(|manager| &manager.subjects).chain([&policy.exempt, &policy.break_glass])
}

fn spares_controllers(policy: &Policy) -> bool {
    policy.unknown_controllers != Mode::Enforce
}

/// The policies' namespaces, if each policy has only plain names.
pub(super) fn plain_names<'p>(policies: &[&'p Policy]) -> Option<BTreeSet<&'p str>> {
    let lists = policies.iter().map(|policy| &policy.scope.namespaces);
    let are_plain = lists.clone().all(|list| !list.is_empty() && list.iter().all(Glob::is_literal));
    let names = |policy: &&'p Policy| {
        let scope = &policy.scope;
        scope.namespaces.iter().map(Glob::as_str).filter(|name| scope.has_namespace(Some(name)))
    };
    are_plain.then(|| policies.iter().flat_map(names).collect())
}

/// Equal for policies under which the same writers pass.
fn who_passes(policy: &Policy) -> String {
    format!("{:?} {}", passing(policy).collect::<Vec<_>>(), spares_controllers(policy))
}

fn partition<'p, K: Ord>(policies: &[&'p Policy], key: impl Fn(&Policy) -> K) -> Vec<Vec<&'p Policy>> {
    let mut parts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for policy in policies {
        parts.entry(key(policy)).or_default().push(*policy);
    }
    parts.into_values().collect()
}

/// Policies that differ only in their namespaces and rules make one exact group. Past a few of those the rest are
/// merged, with their namespaces listed by name. If these differ in their subjects in many ways too, whoever passes
/// under one of them passes under all.
pub(super) fn groups<'p>(
    policies: impl Iterator<Item = &'p Policy>,
    namespaces: &'p NamespaceLabels,
) -> Vec<Group<'p>> {
    let closed: Vec<_> = policies.filter(|policy| policy.fails_closed()).collect();
    let scope = |policy: &Policy| format!("{:?}", Scope { namespaces: Vec::new(), ..policy.scope.clone() });
    let alike = partition(&closed, |policy| (scope(policy), who_passes(policy)));
    let exact = |policies: Vec<&'p Policy>| Group {
        shared: policies.first().map(|policy| &policy.scope),
        names: plain_names(&policies),
        policies,
    };
    let mut alike: Vec<_> = alike.into_iter().map(exact).collect();
    // Merging costs least where the namespaces are plain names anyway, and most where there is no limit on them.
    let is_limited = |group: &Group<'_>| group.policies.iter().all(|policy| policy.scope.is_limited_to_namespaces());
    alike.sort_by_key(|group| (group.names.is_some(), is_limited(group)));

    let (mut groups, mut rest) = (Vec::<Group<'_>>::new(), Vec::new());
    for group in alike {
        let broad = groups.iter().filter(|group| group.is_broad()).count();
        if groups.len() < MAX_GROUPS && !(group.is_broad() && broad >= MAX_BROAD_GROUPS) {
            groups.push(group);
        } else {
            rest.extend(group.policies);
        }
    }
    let mut merged = partition(&rest, who_passes);
    if merged.len() > MAX_GROUPS {
        merged = partition(&rest, spares_controllers);
    }
    groups.extend(merged.into_iter().map(|policies| Group::merged(policies, namespaces)));
    groups
}

impl<'p> Group<'p> {
    fn merged(policies: Vec<&'p Policy>, namespaces: &'p NamespaceLabels) -> Self {
        let mut names = BTreeSet::new();
        for policy in &policies {
            if let Some(plain) = plain_names(&[policy]).filter(|_| policy.scope.selector.is_none()) {
                names.extend(plain);
                continue;
            }
            let matched =
                namespaces.iter().filter(|(name, labels)| policy.scope.may_have_namespace(Some(name), Some(labels)));
            names.extend(matched.map(|(name, _)| name.as_str()));
        }
        Self { policies, shared: None, names: Some(names) }
    }

    pub(super) fn selector(&self) -> Option<&'p Selector> {
        self.shared?.selector.as_ref().filter(|selector| **selector != Selector::default())
    }

    fn is_broad(&self) -> bool {
        self.names.is_none() && self.selector().is_none()
    }

    fn spares_controllers(&self) -> bool {
        self.policies.iter().all(|policy| spares_controllers(policy))
    }

    /// Each condition with its name. The webhook is called, or the write refused, if all of them hold.
    pub(super) fn conditions(&self, is_namespaced: bool) -> Vec<(&'static str, String)> {
        let is_harmless = any([
            self.spares_controllers().to_string(),
            write::is_to_subresource("status"),
            write::finishes_a_deletion(),
            write::is_metadata_only(),
        ]);
        let may_be_held = all([
            explained("The policy matches the object.", self.matches_the_object(is_namespaced)),
            any([
                only_if(!is_namespaced, write::deletes_a_container()),
                Filter(&self.policies).may_be_held(Copies::Ignore),
            ]),
        ]);
        let subjects = || self.policies.iter().copied().flat_map(passing);
        vec![
            ("may-be-held", all([not(&write::is_by_the_control_plane()), write::with_metadata(may_be_held)])),
            (
                "not-a-controllers-harmless-write",
                not(&all([write::is_by_a_controller(), write::with_metadata(is_harmless)])),
            ),
            ("not-a-listed-user", not(&matches(USER, subjects().flat_map(|one| &one.users), SUBJECTS))),
            ("not-in-a-listed-group", not(&is_in_a_group(subjects().flat_map(|one| &one.groups), SUBJECTS))),
        ]
    }

    /// What the webhook's rules and selector cannot say.
    fn matches_the_object(&self, is_namespaced: bool) -> String {
        let Some(scope) = self.shared else { return TRUE.to_owned() };
        let lists = self.policies.iter().map(|policy| &policy.scope.namespaces);
        let namespace = if is_namespaced { NAMESPACE } else { NAME };
        let needs_no_test = self.names.is_some() || lists.clone().any(Vec::is_empty);
        let in_namespace = all([
            any([needs_no_test.to_string(), matches(namespace, lists.flatten(), NAMESPACES)]),
            not(&matches(namespace, &scope.excluded_namespaces, NAMESPACES)),
            // The API server would select a Namespace by its new labels only.
            selects(self.selector().filter(|_| !is_namespaced)),
        ]);
        all([
            any([only_if(!is_namespaced, not(&write::is_to("", "namespaces"))), in_namespace]),
            any([scope.names.is_empty().to_string(), matches(NAME, &scope.names, Limit::ONCE)]),
            any([write::is_to_subresource("scale"), selects(scope.object_selector.as_ref())]),
        ])
    }
}

/// Whether `selector` takes the object's labels, before the write or after it.
fn selects(selector: Option<&Selector>) -> String {
    let requirements: Vec<_> = selector.into_iter().flat_map(Selector::requirements).collect();
    match write::meets("metadata", &requirements) {
        always if always == TRUE => always,
        condition => exists("[before, after]", "metadata", &all(["size(metadata) > 0".to_owned(), condition])),
    }
}
