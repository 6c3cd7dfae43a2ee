//! Which edits are refused while Tenure is down, for the policies with `failurePolicy: Fail`.
//!
//! | Who writes to an object that may be held | |
//! |---|---|
//! | The control plane, and the managers, `exempt` and `breakGlass` subjects of any such policy | Passes |
//! | An unknown controller | Passes if the write is harmless, or some such policy's `unknownControllers` is milder |
//! | Any other person | Refused |
//!
//! While Tenure is up this webhook only repeats the verdict of the one that fails open. So lagging
//! behind the namespaces leaves nothing unguarded.

use std::collections::{BTreeMap, BTreeSet};

use super::cel::{Limit, MAX_LISTED, TRUE, all, any, exists, explained, matches, not, only_if};
use super::filter::{Copies, WriteFilter, is_in_a_group};
use super::request::{self, NAME, NAMESPACE, USER};
use crate::ownership::Policy;
use crate::policy::{Glob, Mode, Scope, Selector, Subjects};

/// Each namespace's labels, by its name.
pub(super) type LabelsByNamespace = BTreeMap<String, BTreeMap<String, String>>;

/// Each list of subjects has a condition, and so a budget, to itself.
const SUBJECTS: Limit = Limit {
    cost: 600_000,
    otherwise: false,
};
/// Never reached, since a namespace's name is short.
const NAMESPACES: Limit = Limit {
    cost: 200_000,
    otherwise: false,
};

/// The policies that fail closed.
pub(super) struct ClosedPolicies<'p> {
    pub(super) policies: Vec<&'p Policy>,
    /// Their namespaces, if the webhook lists those by name.
    pub(super) names: Option<BTreeSet<&'p str>>,
}

/// The policies' namespaces, if each policy has only plain names.
pub(super) fn plain_names<'p>(policies: &[&'p Policy]) -> Option<BTreeSet<&'p str>> {
    let mut names = BTreeSet::new();
    for Policy { scope, .. } in policies {
        if scope.namespaces.is_empty() || !scope.namespaces.iter().all(Glob::is_literal) {
            return None;
        }
        names.extend(
            scope
                .namespaces
                .iter()
                .map(Glob::as_str)
                .filter(|name| scope.has_namespace(Some(name))),
        );
    }
    Some(names)
}

/// The existing namespaces that one of the policies matches.
fn matched_names<'n>(policies: &[&Policy], namespaces: &'n LabelsByNamespace) -> BTreeSet<&'n str> {
    let mut names = BTreeSet::new();
    for (name, labels) in namespaces {
        let is_matched = policies
            .iter()
            .any(|policy| policy.scope.may_have_namespace(Some(name), Some(labels)));
        if is_matched {
            names.insert(name.as_str());
        }
    }
    names
}

/// The `namespaceSelector` that all of the policies have, if they have the same.
pub(super) fn common_selector<'p>(policies: &[&'p Policy]) -> Option<&'p Selector> {
    let first = policies.first()?.scope.selector.as_ref()?;
    policies
        .iter()
        .all(|policy| policy.scope.selector.as_ref() == Some(first))
        .then_some(first)
}

impl<'p> ClosedPolicies<'p> {
    pub(super) fn of(policies: &[&'p Policy], namespaces: &'p LabelsByNamespace) -> Self {
        let policies: Vec<_> = policies
            .iter()
            .copied()
            .filter(|policy| policy.fails_closed())
            .collect();
        // A webhook has one selector, and its conditions cannot see a namespace's labels.
        let selectors_differ = common_selector(&policies).is_none()
            && policies
                .iter()
                .any(|policy| policy.scope.selector.is_some());
        let are_all_limited = policies
            .iter()
            .all(|policy| policy.scope.is_limited_to_namespaces());
        let names = if selectors_differ && are_all_limited {
            Some(matched_names(&policies, namespaces))
        } else {
            plain_names(&policies)
        };
        Self { policies, names }
    }

    /// Each condition with its name. The webhook is called, or the write refused, if all of them
    /// hold.
    pub(super) fn conditions(&self, is_namespaced: bool) -> Vec<(&'static str, String)> {
        let spares_controllers = self
            .policies
            .iter()
            .any(|policy| policy.unknown_controllers != Mode::Enforce);
        let is_harmless = any([
            spares_controllers.to_string(),
            request::is_to_subresource("status"),
            request::finishes_a_deletion(),
            request::is_metadata_only(),
        ]);
        let may_be_held = all([
            explained(
                "A policy matches the object.",
                self.match_the_object(is_namespaced),
            ),
            any([
                only_if(!is_namespaced, request::deletes_a_container()),
                WriteFilter::of(&self.policies).may_be_held(Copies::Ignore),
            ]),
        ]);
        let is_judged = all([
            request::changes_something(),
            not(&request::is_by_the_control_plane()),
        ]);
        let users = self.passing_subjects().flat_map(|subjects| &subjects.users);
        let groups = self
            .passing_subjects()
            .flat_map(|subjects| &subjects.groups);
        vec![
            (
                "may-be-held",
                all([is_judged, request::with_metadata(may_be_held)]),
            ),
            (
                "not-a-controllers-harmless-write",
                not(&all([
                    request::is_by_a_controller(),
                    request::with_metadata(is_harmless),
                ])),
            ),
            ("not-a-listed-user", not(&matches(USER, users, SUBJECTS))),
            (
                "not-in-a-listed-group",
                not(&is_in_a_group(groups, SUBJECTS)),
            ),
        ]
    }

    fn passing_subjects(&self) -> impl Iterator<Item = &'p Subjects> {
        self.policies.iter().flat_map(|policy| {
            let managers = policy.managers.iter().map(|manager| &manager.subjects);
            managers.chain([&policy.exempt, &policy.break_glass])
        })
    }

    /// What the webhook's rules and selector cannot say. Hundreds of different policies would not
    /// fit in a condition.
    fn match_the_object(&self, is_namespaced: bool) -> String {
        // Policies that differ only in their lists of namespaces share one test.
        let mut alike: BTreeMap<String, Vec<&Scope>> = BTreeMap::new();
        for Policy { scope, .. } in &self.policies {
            let rest = Scope {
                namespaces: Vec::new(),
                resources: Vec::new(),
                ..scope.clone()
            };
            alike.entry(format!("{rest:?}")).or_default().push(scope);
        }
        let is_left_to_the_selector = self.names.is_some() && alike.len() == 1;
        let tests: BTreeSet<_> = alike
            .values()
            .map(|scopes| match_alike_scopes(scopes, is_namespaced, is_left_to_the_selector))
            .collect();
        if tests.iter().map(String::len).sum::<usize>() <= MAX_LISTED {
            any(tests)
        } else {
            TRUE.to_owned()
        }
    }
}

/// The `scopes` differ only in their namespaces and resources.
fn match_alike_scopes(
    scopes: &[&Scope],
    is_namespaced: bool,
    are_namespaces_listed: bool,
) -> String {
    let Some(scope) = scopes.first() else {
        return TRUE.to_owned();
    };
    let namespace = if is_namespaced { NAMESPACE } else { NAME };
    let needs_no_test =
        are_namespaces_listed || scopes.iter().any(|scope| scope.namespaces.is_empty());
    let listed = scopes.iter().flat_map(|scope| &scope.namespaces);
    let in_namespace = all([
        any([
            needs_no_test.to_string(),
            matches(namespace, listed, NAMESPACES),
        ]),
        not(&matches(namespace, &scope.excluded_namespaces, NAMESPACES)),
        // The API server would select a Namespace by its new labels only.
        if is_namespaced {
            TRUE.to_owned()
        } else {
            selects(scope.selector.as_ref())
        },
    ]);
    all([
        any([
            only_if(!is_namespaced, not(&request::is_to("", "namespaces"))),
            in_namespace,
        ]),
        any([
            scope.names.is_empty().to_string(),
            matches(NAME, &scope.names, Limit::ONCE),
        ]),
        any([
            request::is_to_subresource("scale"),
            selects(scope.object_selector.as_ref()),
        ]),
    ])
}

/// Whether `selector` takes the object's labels, before the write or after it.
fn selects(selector: Option<&Selector>) -> String {
    let requirements: Vec<_> = selector
        .into_iter()
        .flat_map(Selector::requirements)
        .collect();
    if requirements.is_empty() {
        return TRUE.to_owned();
    }
    let takes_it = all([
        "size(metadata) > 0".to_owned(),
        request::meets("metadata", &requirements),
    ]);
    exists("[before, after]", "metadata", &takes_it)
}
