//! What waits while Tenure is down, whatever `failurePolicy` says: the writes that could destroy a
//! protected object.
//!
//! | Write | Waits unless |
//! |---|---|
//! | Deleting what may be protected | The control plane does, other than as the garbage collector |
//! | Deleting a Namespace or CRD that may hold such an object | The same |
//! | Deleting the `PersistentVolume` that such a claim is bound to | The same |
//! | An update after which it may no longer be protected | The control plane makes it |
//! | Deleting a policy that protects | A person does, or it is marked deletable |
//!
//! A refused deletion is tried again and again, so an outage would otherwise carry out every one of
//! them.

use std::collections::{BTreeMap, BTreeSet};

use super::cel::{Limit, MAX_LISTED, TRUE, all, any, explained, list, matches, not, only_if};
use super::filter::is_at_an_address_in;
use super::request::{self, IS_DELETE, NAME, NAMESPACE, USER, is_deletable};
use super::resources::Resource;
use crate::ownership::{Policy, Protection, disposable};
use crate::policy::{Requirement, ResourcePattern, Scope, Selector};
use crate::verdict::control_plane::GARBAGE_COLLECTORS;

/// Each has a webhook of its own.
const MAX_SELECTORS: usize = 8;
const IS_STILL_THERE: &str = "!has(before.deletionTimestamp)";
const RESOURCE: [&str; 2] = ["request.resource.group", "request.resource.resource"];
const RESOURCE_OF_A_CRD: [&str; 2] = ["oldObject.spec.group", "oldObject.spec.names.plural"];

/// Protections that share a webhook.
pub(super) struct Protections<'p> {
    pub(super) all: Vec<Protection<'p>>,
    /// What the webhook's `namespaceSelector` can ask for.
    pub(super) requirements: Vec<Requirement>,
}

fn requirements_of(protection: Protection<'_>) -> Vec<Requirement> {
    protection
        .scopes
        .iter()
        .flat_map(|scope| &scope.selector)
        .flat_map(Selector::requirements)
        .collect()
}

impl<'p> Protections<'p> {
    pub(super) fn of(policies: &[&'p Policy]) -> Self {
        let enforced = policies
            .iter()
            .filter(|policy| policy.enforces_protection());
        Self {
            all: enforced.flat_map(|policy| policy.protections()).collect(),
            requirements: Vec::new(),
        }
    }

    /// Only the API server knows a namespace's labels. Past a few selectors, the rest count as
    /// taking every namespace.
    pub(super) fn by_namespace_selector(&self) -> Vec<Self> {
        let mut parts: BTreeMap<String, Self> = BTreeMap::new();
        for protection in &self.all {
            let mut requirements = requirements_of(*protection);
            if parts.len() >= MAX_SELECTORS && !parts.contains_key(&format!("{requirements:?}")) {
                requirements.clear();
            }
            let part = parts.entry(format!("{requirements:?}")).or_insert(Self {
                all: Vec::new(),
                requirements,
            });
            part.all.push(*protection);
        }
        parts.into_values().collect()
    }

    /// Each condition with its name. The write waits if all of them hold.
    pub(super) fn conditions(
        &self,
        is_namespaced: bool,
        served: &BTreeSet<Resource>,
    ) -> Vec<(&'static str, String)> {
        let is_protected = all([
            not(&is_let_go("before")),
            self.any_or_roughly(
                |protection| ends_for_the_object(protection, is_namespaced),
                || self.roughly(),
            ),
        ]);
        let destroys_it = any([
            explained(
                "The object may be protected, and would be gone or no longer protected.",
                is_protected,
            ),
            only_if(!is_namespaced, self.ends_for_its_contents(served)),
        ]);
        vec![
            (
                "may-be-protected",
                request::with_metadata(all([IS_STILL_THERE.to_owned(), destroys_it])),
            ),
            (
                "not-the-control-plane",
                any([
                    not(&request::is_by_the_control_plane()),
                    is_by_the_garbage_collector(),
                ]),
            ),
        ]
    }

    /// Whether `exactly` holds for one of them. With hundreds of policies that would not fit in a
    /// condition.
    fn any_or_roughly(
        &self,
        exactly: impl Fn(Protection<'_>) -> String,
        roughly: impl FnOnce() -> String,
    ) -> String {
        let each: BTreeSet<_> = self.all.iter().copied().map(exactly).collect();
        if each.iter().map(String::len).sum::<usize>() <= MAX_LISTED {
            any(each)
        } else {
            roughly()
        }
    }

    fn roughly(&self) -> String {
        let has_selectors =
            |scope: &&Scope| scope.selector.is_some() || scope.object_selector.is_some();
        let labels_matter = self
            .all
            .iter()
            .any(|protection| protection.scopes.iter().any(has_selectors));
        all([
            any([
                IS_DELETE.to_owned(),
                is_let_go("after"),
                only_if(labels_matter, request::CHANGES_THE_LABELS),
            ]),
            is_at_an_address_in(self.all.iter().map(
                |Protection {
                     scopes: [policy, item],
                 }| (*item, *policy),
            )),
        ])
    }

    fn ends_for_its_contents(&self, served: &BTreeSet<Resource>) -> String {
        let can_be_in_a_namespace = |protection: Protection<'_>| {
            let mut named = served
                .iter()
                .filter(|one| protection.has_resource(&one.group, &one.plural))
                .peekable();
            named.peek().is_none() || named.any(|resource| resource.is_namespaced)
        };
        let is_gone = any([IS_DELETE.to_owned(), is_deletable("after")]);
        let for_a_namespace = |protection: Protection<'_>| {
            let ends = ends_with_the_labels(&requirements_of(protection), is_gone.clone());
            only_if(
                can_be_in_a_namespace(protection),
                all([is_in_its_namespaces(protection, NAME), ends]),
            )
        };
        let labels_matter = self
            .all
            .iter()
            .any(|protection| protection.selects_namespaces());
        let roughly = || {
            any([
                is_gone.clone(),
                only_if(labels_matter, request::CHANGES_THE_LABELS),
            ])
        };
        let for_a_crd =
            |protection: Protection<'_>| has_its_resources(protection, RESOURCE_OF_A_CRD);
        any([
            explained(
                "The Namespace may hold such an object.",
                all([
                    request::is_to("", "namespaces"),
                    not(&is_deletable("before")),
                    self.any_or_roughly(for_a_namespace, roughly),
                ]),
            ),
            explained(
                "The CRD may have such an object.",
                all([
                    request::deletes_a_definition(),
                    self.any_or_roughly(for_a_crd, || TRUE.to_owned()),
                ]),
            ),
            explained(
                "The volume may be bound to such a claim.",
                all([
                    format!("{IS_DELETE} && {}", request::is_to("", "persistentvolumes")),
                    "oldObject.spec.?claimRef.?uid.hasValue()".to_owned(),
                    "!(oldObject.?status.?phase.orValue('') in ['Released', 'Failed'])".to_owned(),
                    self.any_or_roughly(may_have_its_claim, || TRUE.to_owned()),
                ]),
            ),
        ])
    }
}

/// The conditions for the deletion of a policy.
pub(super) fn conditions_for_a_policy(policies: &[&Policy]) -> Vec<(&'static str, String)> {
    let says_so = "oldObject.?spec.?mode.orValue('') == 'Enforce' && oldObject.?spec.?deletions.?protect.orValue([]) != []";
    // An invalid policy is in force in its last valid version.
    let names = list(
        policies
            .iter()
            .filter(|policy| policy.enforces_protection())
            .map(|policy| &policy.name),
    );
    let protects = any([
        says_so.to_owned(),
        only_if(names.len() <= MAX_LISTED, format!("{NAME} in {names}")),
    ]);
    vec![
        (
            "protects",
            request::with_metadata(all([
                IS_STILL_THERE.to_owned(),
                not(&is_deletable("before")),
                protects,
            ])),
        ),
        (
            "not-a-person",
            any([
                request::is_by_a_controller(),
                request::is_by_the_control_plane(),
            ]),
        ),
    ]
}

/// Where one account runs all controllers, it also empties namespaces. It does that by deleting
/// collections.
fn is_by_the_garbage_collector() -> String {
    all([
        format!("{IS_DELETE} && request.?name.orValue('') != ''"),
        format!("{USER} in {}", list(GARBAGE_COLLECTORS)),
        "has(oldObject.metadata.ownerReferences)".to_owned(),
    ])
}

/// Whether it is marked deletable, or a job's volume.
fn is_let_go(metadata: &str) -> String {
    let has_a_job = format!(
        "{metadata}.?ownerReferences.orValue([]).exists(owner,\n  \
         owner.apiVersion.split('/')[0] + '/' + owner.kind in {})",
        list(disposable::job_kinds())
    );
    any([
        is_deletable(metadata),
        all([request::is_to("", "persistentvolumeclaims"), has_a_job]),
    ])
}

/// Whether a bound volume's claim may be one that `protection` names.
fn may_have_its_claim(protection: Protection<'_>) -> String {
    only_if(
        protection.has_resource("", "persistentvolumeclaims"),
        is_in_its_namespaces(protection, "oldObject.spec.claimRef.?namespace.orValue('')"),
    )
}

fn ends_for_the_object(protection: Protection<'_>, is_namespaced: bool) -> String {
    let mut requirements: Vec<_> = protection
        .scopes
        .iter()
        .flat_map(|scope| &scope.object_selector)
        .flat_map(Selector::requirements)
        .collect();
    let is_there = if is_namespaced {
        is_in_its_namespaces(protection, NAMESPACE)
    } else {
        // Of all cluster-scoped objects, only a Namespace is in a namespace, and it is selected by
        // its own labels.
        requirements.extend(requirements_of(protection));
        let is_a_namespace = request::is_to("", "namespaces");
        any([
            only_if(!protection.is_limited_to_namespaces(), not(&is_a_namespace)),
            all([is_a_namespace, is_in_its_namespaces(protection, NAME)]),
        ])
    };
    let named = protection
        .scopes
        .iter()
        .filter(|scope| !scope.names.is_empty());
    all([
        ends_with_the_labels(
            &requirements,
            any([IS_DELETE.to_owned(), is_let_go("after")]),
        ),
        has_its_resources(protection, RESOURCE),
        is_there,
        all(named.map(|scope| matches(NAME, &scope.names, Limit::ONCE))),
    ])
}

/// Whether the object met `requirements`, and now `is_gone` or no longer meets them.
fn ends_with_the_labels(requirements: &[Requirement], is_gone: String) -> String {
    all([
        request::meets("before", requirements),
        any([is_gone, not(&request::meets("after", requirements))]),
    ])
}

fn has_its_resources(protection: Protection<'_>, [group, plural]: [&str; 2]) -> String {
    let has = |pattern: &ResourcePattern| {
        all([
            matches(plural, [&pattern.resource], Limit::ONCE),
            matches(group, &pattern.groups, Limit::ONCE),
        ])
    };
    let limited = protection
        .scopes
        .iter()
        .filter(|scope| !scope.resources.is_empty());
    all(limited.map(|scope| any(scope.resources.iter().map(has))))
}

fn is_in_its_namespaces(protection: Protection<'_>, namespace: &str) -> String {
    all(protection.scopes.map(|scope| {
        all([
            any([
                scope.namespaces.is_empty().to_string(),
                matches(namespace, &scope.namespaces, Limit::ONCE),
            ]),
            not(&matches(
                namespace,
                &scope.excluded_namespaces,
                Limit {
                    otherwise: false,
                    ..Limit::ONCE
                },
            )),
        ])
    }))
}
