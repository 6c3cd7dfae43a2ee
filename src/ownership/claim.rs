//! Which manager an object is under.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use super::{ClaimScheme, HAND_OVER_TO, Manager, Mark, Object, Place, Policy, Source, Tool};
use crate::fields::text::{clipped, printable};

/// The kinds that hold data, or other objects.
const HOLD_DATA: [(&str, &str); 6] = [
    ("", "PersistentVolumeClaim"),
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("argoproj.io", "Application"),
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
];

static NAMESPACE_NAME: Mark = Mark::label("kubernetes.io/metadata.name");

/// A manager, or one instance of it: `flux:kustomization/flux-system/apps`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Holder<'p> {
    pub(crate) manager: &'p Manager,
    /// Empty for a manager without marks.
    pub(crate) instance: Arc<str>,
}

impl<'p> Holder<'p> {
    pub(crate) fn whole(manager: &'p Manager) -> Self {
        Self {
            manager,
            instance: Arc::default(),
        }
    }

    /// The parts of `NAME` or `NAME:INSTANCE`.
    pub(crate) fn split(text: &str) -> (&str, Option<&str>) {
        match text.split_once(':') {
            Some((name, instance)) => (name, Some(instance)),
            None => (text, None),
        }
    }

    /// Whether `NAME` or `NAME:INSTANCE` means this holder.
    pub(crate) fn is_named_by(&self, text: &str) -> bool {
        let (name, instance) = Self::split(text);
        *self.manager.name == *name && instance.is_none_or(|instance| *self.instance == *instance)
    }

    /// Whether `object` was handed over to this holder, `held` has a lower precedence, or the tool
    /// is upgrading.
    pub(crate) fn may_take_over(&self, held: &Holder<'_>, object: &Object<'_>) -> bool {
        object
            .mark(&HAND_OVER_TO)
            .is_some_and(|name| self.is_named_by(&name))
            || self.manager.precedence > held.manager.precedence
            || (self.manager == held.manager && self.manager.tool.succeeds_itself)
    }

    /// Where a change to what it holds belongs.
    pub(crate) fn change_it(&self) -> String {
        let instance = self.shown_instance();
        self.manager
            .help(&instance)
            .unwrap_or_else(|| self.manager.tool.change_it(&instance))
    }

    /// The instance comes from an annotation, which can hold anything.
    pub(crate) fn shown_instance(&self) -> Cow<'_, str> {
        printable(clipped(&self.instance, 512))
    }
}

impl fmt::Display for Holder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.manager.name)?;
        if !self.instance.is_empty() {
            f.write_str(":")?;
            f.write_str(&self.shown_instance())?;
        }
        Ok(())
    }
}

/// What a claim rests on. A weaker kind counts only where there is no stronger one.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Basis<'p> {
    Marks(&'p ClaimScheme),
    /// The object's controller reference.
    Controller,
    /// The manager's own managedFields entry.
    Entry,
}

/// What puts an object under one instance of a manager.
#[derive(Clone, Debug)]
pub(crate) struct Claim<'p> {
    pub(crate) holder: Holder<'p>,
    pub(crate) basis: Basis<'p>,
}

impl<'p> Claim<'p> {
    /// The claim that a manager without marks has, or would have if no stronger one stood in its
    /// way.
    pub(crate) fn unmarked(manager: &'p Manager, object: &Object<'_>) -> Option<Self> {
        by_controller(manager, object).or_else(|| by_entry(manager, object))
    }

    pub(crate) fn is_by_marks(&self) -> bool {
        matches!(self.basis, Basis::Marks(_))
    }

    /// People delete an operator's child to have it made again, so that is allowed, unless the
    /// child holds data that would be lost.
    pub(crate) fn guards_against_deletion(&self, object: &Object<'_>) -> bool {
        !matches!(self.basis, Basis::Controller)
            || HOLD_DATA.iter().any(|(group, kind)| object.is(group, kind))
    }

    /// Whether the instance comes from a label that is as long as labels get, and so may hold only
    /// the start of a name.
    pub(crate) fn may_be_cut_short(&self, object: &Object<'_>) -> bool {
        let Basis::Marks(scheme) = self.basis else {
            return false;
        };
        // Argo CD also drops a dash at the cut.
        let longest = if self.holder.manager.tool.claim_label.is_some() {
            62
        } else {
            63
        };
        let Some(label) = scheme.keys().find(|mark| mark.place == Place::Labels) else {
            return false;
        };
        object
            .mark(label)
            .is_some_and(|value| value.len() >= longest)
    }

    /// The Application, Kustomization or the like that it stands for.
    pub(crate) fn source(&self) -> Option<Source<'_>> {
        if !self.is_by_marks() {
            return None;
        }
        let source = self.holder.manager.tool.source(&self.holder.instance)?;
        if source.name.is_empty() {
            None
        } else {
            Some(source)
        }
    }

    pub(crate) fn has_mark(&self, place: Place, key: &str) -> bool {
        matches!(self.basis, Basis::Marks(scheme) if scheme.covers(place, key))
    }

    /// Where a change to the claimed object belongs.
    pub(crate) fn change_it(&self, namespace: &str) -> String {
        let instance = self.holder.shown_instance();
        if let Some(help) = self.holder.manager.help(&instance) {
            return help;
        }
        match (self.basis, instance.split_once('/')) {
            (Basis::Controller, Some((kind, name))) if namespace.is_empty() => {
                format!("change {kind} {name}")
            }
            (Basis::Controller, Some((kind, name))) => {
                format!("change {kind} {}/{name}", printable(namespace))
            }
            _ => self.holder.manager.tool.change_it(&instance),
        }
    }
}

/// Controllers copy marks to child objects, so it takes more than their presence.
fn are_genuine(scheme: &ClaimScheme, manager: &Manager, object: &Object<'_>) -> bool {
    let is_owned = |key: &Mark| manager.entries(object).any(|entry| entry.owns(key));
    if scheme.self_naming_key().is_some() || scheme.keys().all(is_owned) {
        return true;
    }
    // Where the API server has lost track of who wrote them, a copy is told by its controller.
    if object.controller().is_some() {
        return false;
    }
    object.is_too_large_to_track()
        || scheme
            .keys()
            .all(|key| is_owned(key) || object.has_merged_away(key))
}

/// A restore into another namespace copies the marks of a release that is not there. A tool with a
/// source is asked instead.
fn was_restored_elsewhere(manager: &Manager, instance: &str, object: &Object<'_>) -> bool {
    if object.namespace.is_empty() || !Tool::has_restored(object) {
        return false;
    }
    let home = manager.tool.applies_in(instance);
    home.is_some_and(|home| home != object.namespace)
}

fn by_marks<'p>(manager: &'p Manager, scheme: &'p ClaimScheme, instance: &str) -> Claim<'p> {
    Claim {
        holder: Holder {
            manager,
            instance: instance.into(),
        },
        basis: Basis::Marks(scheme),
    }
}

fn by_controller<'p>(manager: &'p Manager, object: &Object<'_>) -> Option<Claim<'p>> {
    let owner = manager.controller_of(object)?;
    let instance = format!("{}/{}", owner.get("kind").text(), owner.get("name").text()).into();
    Some(Claim {
        holder: Holder { manager, instance },
        basis: Basis::Controller,
    })
}

fn by_entry<'p>(manager: &'p Manager, object: &Object<'_>) -> Option<Claim<'p>> {
    let is_only_a_patch =
        manager.tool.claims_only_what_it_made && has_another_maker(manager, object);
    if !manager.claims_by_entries || is_only_a_patch {
        return None;
    }
    // A Namespace has only metadata. Whoever creates one owns its name label, unless that was by an
    // apply.
    let is_a_namespace = object.is("", "Namespace");
    let was_applied = is_a_namespace
        && !object
            .entries
            .iter()
            .any(|entry| entry.owns(&NAMESPACE_NAME));
    for entry in manager.entries(object) {
        if !entry.subresource.is_empty() {
            continue;
        }
        let made_the_namespace = is_a_namespace && (was_applied || entry.owns(&NAMESPACE_NAME));
        if made_the_namespace || entry.owns_content() {
            return Some(Claim {
                holder: Holder::whole(manager),
                basis: Basis::Entry,
            });
        }
    }
    None
}

/// No object says who made it, and an entry has only the time of its latest write. But the maker's
/// is from the creation, or owns a map that `manager` only has keys in, or is older and larger.
fn has_another_maker(manager: &Manager, object: &Object<'_>) -> bool {
    let created = object.metadata.get("creationTimestamp").text();
    let Some(own) = manager.entries(object).min_by_key(|entry| entry.time()) else {
        return false;
    };
    let mut others = object.entries.iter().filter(|entry| {
        entry.subresource.is_empty() && entry.owns_content() && !manager.owns_entry(entry, object)
    });
    others.any(|other| {
        let made_its_map = own
            .content()
            .any(|(key, _)| other.fields.get(&key).get(".").exists());
        let came_first = other.time() == created
            || (other.time() < own.time() && other.fields.raw().len() > own.fields.raw().len());
        made_its_map || (came_first && own.time() != created)
    })
}

/// The claims on an object.
#[derive(Clone, Debug, Default)]
pub(crate) struct Claims<'p> {
    /// The holder's comes first.
    pub(crate) all: Vec<Claim<'p>>,
    /// Managers whose marks are on the object but were only copied there.
    pub(crate) copied: Vec<&'p Manager>,
}

impl<'p> Claims<'p> {
    pub(crate) fn on(object: &Object<'_>, policy: &'p Policy) -> Self {
        let managers = &policy.managers;
        let is_a_copy = managers.iter().any(|manager| manager.has_copied(object));
        let mut claims = Self::default();
        for manager in managers {
            for scheme in manager.schemes.iter().filter(|scheme| scheme.is_on(object)) {
                if let Some(instance) = scheme.instance_on(object)
                    && !is_a_copy
                    && are_genuine(scheme, manager, object)
                    && !was_restored_elsewhere(manager, &instance, object)
                {
                    claims.all.push(by_marks(manager, scheme, &instance));
                } else {
                    claims.copied.push(manager);
                }
            }
        }
        if let Some((tool, instance)) = &object.listed_by
            && claims.all.is_empty()
        {
            return Self::by_inventory(tool, instance, policy);
        }
        for weaker_claim in [by_controller, by_entry] {
            if claims.all.is_empty() && !is_a_copy {
                let found = managers
                    .iter()
                    .filter_map(|manager| weaker_claim(manager, object));
                claims.all.extend(found);
            }
        }
        claims.put_holder_first(object);
        claims
    }

    /// For an object without marks that is in the inventory of this `instance` of `tool`.
    fn by_inventory(tool: &str, instance: &str, policy: &'p Policy) -> Self {
        let mut claims = Self::default();
        for manager in &policy.managers {
            if manager.tool.name == tool
                && let Some(scheme) = manager.schemes.first()
            {
                claims.all.push(by_marks(manager, scheme, instance));
            }
        }
        claims
    }

    fn put_holder_first(&mut self, object: &Object<'_>) {
        if self.all.len() < 2 {
            return;
        }
        let offered_to = object.mark(&HAND_OVER_TO).unwrap_or_default();
        // The sort is stable, so the first listed wins a tie.
        self.all.sort_by_key(|claim| {
            let was_offered_it = claim.holder.is_named_by(&offered_to);
            Reverse((was_offered_it, claim.holder.manager.precedence))
        });
    }

    pub(crate) fn holding(&self) -> Option<&Claim<'p>> {
        self.all.first()
    }

    pub(crate) fn of(&self, manager: &Manager) -> Option<&Claim<'p>> {
        self.all
            .iter()
            .find(|claim| claim.holder.manager == manager)
    }

    pub(crate) fn include(&self, holder: &Holder<'_>) -> bool {
        self.all.iter().any(|claim| claim.holder == *holder)
    }
}
