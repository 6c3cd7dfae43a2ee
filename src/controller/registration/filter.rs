//! Could this write matter? The match conditions that keep all others inside the API server.
//!
//! This is no verdict. It looks for a trace of any manager on the object, with the policies only as
//! lists of names, and errs towards sending. So a new kind of contested write needs nothing here.

use std::collections::BTreeSet;

use super::cel::{
    FALSE, Limit, TRUE, all, any, exists, explained, list, matches, matches_regex, not, only_if,
    pattern,
};
use super::request::{self, GROUPS, IS_CREATE, MAX_KEYS, NAME, NAMESPACE, USER};
use crate::ownership::config_sync::INVENTORY_ID;
use crate::ownership::{ClaimScheme, Manager, OWN_ANNOTATIONS, Policy};
use crate::policy::{Glob, ResourcePattern, Scope, Subjects};
use crate::verdict::control_plane::GARBAGE_COLLECTORS;

/// An object with more managedFields entries or owner references than this is sent without a look
/// at them.
const MAX_ITEMS: usize = 32;
const IS_CONTROLLED: &str =
    "metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))";
/// `kind.group` in lower case.
const OWNERS_KIND: &str = "owner.kind.lowerAscii() + \
    (owner.apiVersion.contains('/') ? '.' + owner.apiVersion.split('/')[0] : '')";

/// Controllers copy tracking labels and annotations to their child objects, where they claim
/// nothing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copies {
    Count,
    Ignore,
}

/// The filter for some policies.
#[derive(Clone, Copy)]
pub(super) struct WriteFilter<'a> {
    policies: &'a [&'a Policy],
}

impl<'a> WriteFilter<'a> {
    pub(super) fn of(policies: &'a [&'a Policy]) -> Self {
        Self { policies }
    }

    /// For the webhook that sends a write to be judged and recorded.
    pub(super) fn validating(self, is_namespaced: bool) -> String {
        let needs_no_trace = only_if(is_namespaced, request::is_to_subresource("eviction"));
        let is_recorded = only_if(
            self.policies
                .iter()
                .any(|policy| policy.records_all_by_people),
            not(&request::is_by_a_controller()),
        );
        let is_judged = any([
            not(&request::is_by_the_control_plane()),
            request::is_a_deletion_worth_a_look(),
        ]);
        all([
            request::changes_something(),
            explained(
                "Of the control plane's writes, only deletions matter.",
                is_judged,
            ),
            self.is_in_a_namespace(is_namespaced),
            request::with_metadata(any([
                needs_no_trace,
                only_if(is_namespaced, self.is_part_of_an_uninstall()),
                all([is_recorded, self.is_in_scope_if_a_secret()]),
                self.may_be_held(Copies::Count),
            ])),
        ])
    }

    /// For the webhook that sends deletions where a policy protects or limits. Any object may own a
    /// protected one, wherever it is and whoever holds it.
    pub(super) fn deleting(self) -> String {
        let is_the_collectors = all([
            format!("{USER} in {}", list(GARBAGE_COLLECTORS)),
            not(&request::is_to("", "pods")),
            request::with_metadata("has(before.finalizers)".to_owned()),
        ]);
        any([
            not(&request::is_by_the_control_plane()),
            explained(
                "A finalizer may take other objects along.",
                is_the_collectors,
            ),
            self.validating(false),
        ])
    }

    /// No other Secret is sent for a policy that does not match Secrets.
    fn is_part_of_an_uninstall(self) -> String {
        let policies = self.policies.iter().copied();
        let guarding = policies.filter(|policy| policy.guards_deletions());
        if guarding.clone().next().is_none() {
            return FALSE.to_owned();
        }
        explained(
            "An uninstall is refused as a whole.",
            all([request::uninstalls(), is_in_a_namespace_of(guarding)]),
        )
    }

    /// For the webhook that may patch an update.
    pub(super) fn mutating(self, is_namespaced: bool) -> String {
        let is_worth_a_patch = any([
            request::changes_something(),
            explained(
                "`tenure lock` has digests dropped by an empty patch.",
                request::is_to("", "secrets"),
            ),
            only_if(
                self.has_reconcilers(),
                request::is_to("kpt.dev", "resourcegroups"),
            ),
        ]);
        let is_a_scale = explained(
            "An autoscaler's write may lack its managedFields entry.",
            request::is_to_subresource("scale"),
        );
        let is_held = any([
            explained(
                "Only what is already held is patched.",
                self.bears_a_trace("[before]", Copies::Count),
            ),
            self.is_needed_by_a_rule(),
        ]);
        let edits_what_is_held = all([
            not(&request::is_by_the_control_plane()),
            request::with_an_updates_metadata(self.is_in_scope_and(is_held)),
        ]);
        all([
            is_worth_a_patch,
            self.is_in_a_namespace(is_namespaced),
            any([is_a_scale, edits_what_is_held]),
        ])
    }

    /// The caller must bind `before` and `after`, with `request::with_metadata`.
    pub(super) fn may_be_held(self, copies: Copies) -> String {
        any([
            explained(
                "A Scale does not show who holds its parent.",
                request::is_to_subresource("scale"),
            ),
            explained(
                "Helm writes its release record first.",
                self.is_anyone_elses_release_record(),
            ),
            self.is_in_scope_and(any([
                explained(
                    "The object bears a trace of some manager.",
                    self.bears_a_trace("[before, after]", copies),
                ),
                explained(
                    "The write uses a manager's field manager name.",
                    self.uses_a_managers_name(),
                ),
                explained(
                    "A rule needs objects of this kind.",
                    self.is_needed_by_a_rule(),
                ),
            ])),
        ])
    }

    fn managers(self) -> impl Iterator<Item = &'a Manager> + Clone {
        self.policies.iter().flat_map(|policy| &policy.managers)
    }

    fn has_reconcilers(self) -> bool {
        self.managers().any(|manager| manager.tool.reconciler_rules)
    }

    /// Plain names are left to the webhook's selector.
    fn is_in_a_namespace(self, is_namespaced: bool) -> String {
        let has_patterns = self
            .policies
            .iter()
            .flat_map(|policy| &policy.scope.namespaces)
            .any(|glob| !glob.is_literal());
        if is_namespaced && has_patterns {
            is_in_a_namespace_of(self.policies.iter().copied())
        } else {
            TRUE.to_owned()
        }
    }

    /// Other Secrets never leave the API server.
    fn is_in_scope_if_a_secret(self) -> String {
        let guarding = self
            .policies
            .iter()
            .copied()
            .filter(|policy| policy.scope.has_resource("", "secrets"));
        let has_secrets = self
            .policies
            .iter()
            .any(|policy| policy.needs_resource("", "secrets"));
        any([
            (!has_secrets).to_string(),
            not(&request::is_to("", "secrets")),
            is_in_a_namespace_of(guarding),
        ])
    }

    fn is_in_scope_and(self, matters: String) -> String {
        all([
            not(&request::is_a_plain_status_update()),
            self.is_in_scope_if_a_secret(),
            matters,
        ])
    }

    fn bears_a_trace(self, sides: &str, copies: Copies) -> String {
        let has_an_entry = some_item("managedFields", "entry", &self.is_a_managers_entry());
        let kinds = self
            .managers()
            .filter_map(|manager| manager.controller.as_ref());
        let is_of_a_kind = exists(
            &format!("[{OWNERS_KIND}]"),
            "kind",
            &matches("kind", kinds, Limit::EACH),
        );
        let is_a_child = some_item("ownerReferences", "owner", &is_of_a_kind);
        let is_no_copy = if copies == Copies::Ignore {
            not(IS_CONTROLLED)
        } else {
            TRUE.to_owned()
        };
        let trace = any([
            has_an_entry,
            is_a_child,
            all([self.has_a_tracking_key(), is_no_copy]),
        ]);
        any([
            exists(sides, "metadata", &trace),
            "size(before) + size(after) == 0".to_owned(),
        ])
    }

    /// Whether `key` is a tracking label or annotation, or one of Tenure's.
    fn is_a_tracking_key(self) -> String {
        let mut keys: Vec<_> = self
            .managers()
            .flat_map(|manager| &manager.schemes)
            .flat_map(ClaimScheme::keys)
            .map(|mark| Glob::new(&*mark.key))
            .collect();
        if self.has_reconcilers() {
            keys.push(Glob::new(&*INVENTORY_ID.key));
        }
        any([matches("key", &keys, Limit::EACH), is_tenures_key()])
    }

    fn has_a_tracking_key(self) -> String {
        let has_one = any([
            format!("size(keys) > {MAX_KEYS}"),
            exists("keys", "key", &self.is_a_tracking_key()),
        ]);
        exists(
            "[metadata.?labels.orValue({}), metadata.?annotations.orValue({})]",
            "keys",
            &has_one,
        )
    }

    fn autoscalers_field_managers(self) -> impl Iterator<Item = &'a Glob> {
        self.managers()
            .filter(|manager| manager.tool.is_an_autoscaler())
            .flat_map(|manager| &manager.field_managers)
    }

    fn other_field_managers(self) -> impl Iterator<Item = &'a Glob> {
        self.managers()
            .filter(|manager| !manager.tool.is_an_autoscaler())
            .flat_map(|manager| &manager.field_managers)
    }

    /// Whether the managedFields `entry` is under a manager's name.
    fn is_a_managers_entry(self) -> String {
        // An autoscaler shares its name with the whole controller manager.
        let is_an_autoscalers = all([
            "entry.?subresource == optional.of('scale')".to_owned(),
            matches(
                "entry.manager",
                self.autoscalers_field_managers(),
                Limit::EACH,
            ),
        ]);
        let is_anothers = matches("entry.manager", self.other_field_managers(), Limit::EACH);
        all([
            "has(entry.manager)".to_owned(),
            any([is_anothers, is_an_autoscalers]),
        ])
    }

    fn uses_a_managers_name(self) -> String {
        all([
            "has(request.options) && request.options != null && has(request.options.fieldManager)"
                .to_owned(),
            matches(
                "request.options.fieldManager",
                self.other_field_managers(),
                Limit::EACH,
            ),
        ])
    }

    /// An `owner` rule holds a field of any object that it matches, unless that owner holds only
    /// what it claims. And an object is protected whether or not it is claimed.
    fn is_needed_by_a_rule(self) -> String {
        let mut scopes = Vec::new();
        for policy in self.policies {
            for rule in &policy.rules {
                let owner = rule.owner.as_ref().and_then(|name| policy.manager(name));
                if owner.is_some_and(|owner| !owner.has_marks()) {
                    scopes.push((&rule.scope, &policy.scope));
                }
            }
            for protected in &policy.protected {
                scopes.push((protected, &policy.scope));
            }
        }
        any([
            all([not(IS_CREATE), is_at_an_address_in(scopes.into_iter())]),
            only_if(
                self.has_reconcilers(),
                "request.resource.group == 'configsync.gke.io'",
            ),
        ])
    }

    fn is_anyone_elses_release_record(self) -> String {
        let policies: Vec<_> = self
            .policies
            .iter()
            .copied()
            .filter(|policy| policy.release_keepers().next().is_some())
            .collect();
        let types: BTreeSet<_> = policies
            .iter()
            .flat_map(|policy| policy.release_keepers())
            .filter_map(|manager| manager.tool.release_secret_type.as_ref())
            .collect();
        let is_of_a_release_type = format!(
            "[oldObject, object].exists(secret, secret != null && secret.?type.orValue('') in {})",
            list(&types)
        );
        let users = keepers_in_every_policy(&policies, |subjects| &subjects.users);
        let groups = keepers_in_every_policy(&policies, |subjects| &subjects.groups);
        let limit = Limit {
            otherwise: false,
            ..Limit::ONCE
        };
        let is_by_a_keeper = any([matches(USER, users, limit), is_in_a_group(groups, limit)]);
        all([
            only_if(!types.is_empty(), request::is_to("", "secrets")),
            is_of_a_release_type,
            is_in_a_namespace_of(policies.iter().copied()),
            not(&is_by_a_keeper),
        ])
    }
}

/// The users or groups that keep releases in all of `policies`. One that does so in only some of
/// them is anyone else in the rest.
fn keepers_in_every_policy<'p>(
    policies: &[&'p Policy],
    names_of: fn(&Subjects) -> &Vec<Glob>,
) -> Vec<&'p Glob> {
    let Some((first, others)) = policies.split_first() else {
        return Vec::new();
    };
    let mut common: Vec<_> = first
        .release_keepers()
        .flat_map(|keeper| names_of(&keeper.subjects))
        .collect();
    for policy in others {
        common.retain(|name| {
            policy
                .release_keepers()
                .any(|keeper| names_of(&keeper.subjects).contains(name))
        });
    }
    common
}

fn is_tenures_key() -> String {
    format!("key.startsWith('{}')", OWN_ANNOTATIONS.key)
}

/// Whether some `item` of the metadata's list `field` meets `condition`.
fn some_item(field: &str, item: &str, condition: &str) -> String {
    let found = exists(&format!("metadata.{field}"), item, condition);
    let is_too_long = only_if(
        found != FALSE,
        format!("size(metadata.{field}) > {MAX_ITEMS}"),
    );
    all([format!("has(metadata.{field})"), any([is_too_long, found])])
}

fn is_in_a_namespace_of<'p>(policies: impl Iterator<Item = &'p Policy> + Clone) -> String {
    if policies
        .clone()
        .any(|policy| policy.scope.namespaces.is_empty())
    {
        return TRUE.to_owned();
    }
    matches(
        NAMESPACE,
        policies.flat_map(|policy| &policy.scope.namespaces),
        Limit::ONCE,
    )
}

/// Patterns are tried on all of the user's groups at once, so that their cost has a limit.
pub(super) fn is_in_a_group<'g>(
    groups: impl IntoIterator<Item = &'g Glob>,
    limit: Limit,
) -> String {
    let (names, patterns): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|glob| glob.is_literal());
    let matches_a_line = matches_regex(
        "lines",
        &format!("(?m)^{}$", pattern(patterns.iter().copied())),
        limit,
    );
    any([
        exists(GROUPS, "group", &matches("group", names, limit)),
        only_if(
            !patterns.is_empty(),
            exists(&format!("[{GROUPS}.join('\\n')]"), "lines", &matches_a_line),
        ),
    ])
}

/// Whether the object may be in one of these scopes, each with the policy's that it narrows.
/// Selectors are left out.
pub(super) fn is_at_an_address_in<'s>(
    scopes: impl Iterator<Item = (&'s Scope, &'s Scope)>,
) -> String {
    let addresses: BTreeSet<_> = scopes
        .map(|(narrow, policy)| address_pattern(narrow, policy))
        .collect();
    if addresses.is_empty() {
        return FALSE.to_owned();
    }
    let regex = format!("(?s)^(?:{})$", Vec::from_iter(addresses).join("|"));
    let address = format!(
        "{NAMESPACE} + '/' + request.resource.group + '/' + request.resource.resource\n \
         + '/' + {NAME}"
    );
    exists(
        &format!("[{address}]"),
        "address",
        &matches_regex("address", &regex, Limit::ONCE),
    )
}

/// A regular expression for `NAMESPACE/GROUP/RESOURCE/NAME` of the objects that a rule may match.
fn address_pattern(rule: &Scope, policy: &Scope) -> String {
    let namespaces = pattern_or_anything(narrower(&rule.namespaces, &policy.namespaces));
    let resources: Vec<_> = narrower(&rule.resources, &policy.resources)
        .iter()
        .map(resource_pattern)
        .collect();
    let names = pattern_or_anything(narrower(&rule.names, &policy.names));
    // A Namespace's own address may have no namespace.
    format!("(?:{namespaces})?/(?:{})/{names}", resources.join("|"))
}

fn narrower<'s, T>(rule: &'s [T], policy: &'s [T]) -> &'s [T] {
    if rule.is_empty() { policy } else { rule }
}

fn pattern_or_anything(globs: &[Glob]) -> String {
    if globs.is_empty() {
        ".*".to_owned()
    } else {
        pattern(globs)
    }
}

fn resource_pattern(ResourcePattern { resource, groups }: &ResourcePattern) -> String {
    format!("{}/{}", pattern(groups), pattern([resource]))
}
