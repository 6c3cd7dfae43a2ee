//! What the tools and operators of a cluster have left on its objects, whatever the policies say.

use std::collections::{BTreeMap, BTreeSet};

use crate::commands::shared::{makers, marks};
use crate::k8s::catalog::Served;
use crate::ownership::{Claim, Claims, Identity, Manager, Object, Policy, Tool, disposable};
use crate::policy::{Preset, Target, is_dns_subdomain};

pub(super) type GroupKind = (String, String);

pub(super) fn group_kind(served: &Served) -> GroupKind {
    (served.resource.group.clone(), served.resource.kind.clone())
}

/// A resource in one namespace, or in none.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location {
    pub(super) namespace: String,
    pub(super) group: String,
    pub(super) resource: String,
}

/// The objects that one tool or one kind's operator has written.
#[derive(Default)]
pub(super) struct Trace {
    pub(super) objects: usize,
    pub(super) locations: BTreeSet<Location>,
    /// The field manager names that it used, apart from its preset's.
    pub(super) names: BTreeSet<String>,
    pub(super) instances: BTreeSet<String>,
    /// The installation ids on them. An empty one stands for objects that have none.
    pub(super) installations: BTreeSet<String>,
}

impl Trace {
    fn add(&mut self, target: &Target<'_>, name: Option<String>) {
        self.objects += 1;
        self.locations.insert(Location {
            namespace: target.namespace.to_string(),
            group: target.group.to_string(),
            resource: target.resource.to_string(),
        });
        self.names.extend(name);
    }
}

#[derive(Default)]
pub(crate) struct Traces {
    pub(super) tools: BTreeMap<Preset, Trace>,
    /// Tools that track some object by their label alone.
    pub(super) label_trackers: BTreeSet<Preset>,
    /// Names under which the marks of a tool that no program embeds were written.
    pub(super) doubtful_names: BTreeSet<(Preset, String)>,
    /// By the group and kind of the controller reference.
    pub(super) children: BTreeMap<(String, String), Trace>,
    /// What nothing else points to, by the field manager name of the program that made it.
    pub(super) made: BTreeMap<String, Trace>,
    /// Each kind that has objects, with the kinds of their owners.
    pub(super) owners: BTreeMap<GroupKind, BTreeSet<GroupKind>>,
}

impl Traces {
    pub(crate) fn add(&mut self, object: &Object<'_>, target: &Target<'_>, presets: &Policy) {
        self.add_owners(object);
        let claims = Claims::on(object, presets);
        for manager in &presets.managers {
            if is_at_work(manager, object, &claims) {
                self.add_tool(manager, object, target, &claims);
            }
        }
        if claims.all.iter().any(Claim::is_by_marks) {
            return;
        }
        let tracker = marks::tracked_by_label(object);
        let unknown = marks::under_unknown_names(object, presets);
        if claims.all.is_empty() && tracker.is_none() && unknown.is_empty() {
            self.add_made(object, target);
        }
        self.label_trackers.extend(tracker);
        for (manager, name) in unknown {
            let Some(preset) = manager.tool.preset else {
                continue;
            };
            let name = marks::name_pattern(&name);
            if manager.tool.embedded {
                let trace = self.tools.entry(preset).or_default();
                trace.add(target, Some(name));
            } else {
                self.doubtful_names.insert((preset, name));
            }
        }
        self.add_child(object, target);
    }

    fn add_owners(&mut self, object: &Object<'_>) {
        let Identity { group, kind, .. } = object.identity();
        let owners = self.owners.entry((group, kind)).or_default();
        if disposable::is_a_jobs_volume(object) {
            return;
        }
        for reference in object.owner_references() {
            let Identity { group, kind, .. } = Identity::of_owner(reference, "");
            owners.insert((group, kind));
        }
    }

    pub(super) fn has_objects_of(&self, served: &Served) -> bool {
        self.owners.contains_key(&group_kind(served))
    }

    fn add_tool(
        &mut self,
        manager: &Manager,
        object: &Object<'_>,
        target: &Target<'_>,
        claims: &Claims<'_>,
    ) {
        let Some(preset) = manager.tool.preset else {
            return;
        };
        let trace = self.tools.entry(preset).or_default();
        trace.add(target, None);
        if let Some(key) = &manager.tool.installation_key {
            let id = object.mark(key).unwrap_or_default();
            trace.installations.insert(id.into());
        }
        for claim in &claims.all {
            if claim.holder.manager == manager {
                trace.instances.insert(claim.holder.instance.to_string());
            }
        }
    }

    /// A suggested policy does not guard Secrets, and claims children by their controller.
    fn add_made(&mut self, object: &Object<'_>, target: &Target<'_>) {
        if object.controller().is_some() || object.is_secret() {
            return;
        }
        if let Some(maker) = makers::of(object)
            && maker.owns_content
            && !makers::is_run_by_hand(&maker.name)
        {
            self.made.entry(maker.name).or_default().add(target, None);
        }
    }

    /// Kubernetes' own controllers are never judged, and a tool with a preset has its manager.
    fn add_child(&mut self, object: &Object<'_>, target: &Target<'_>) {
        let Some(owner) = object.controller() else {
            return;
        };
        let version = owner.get("apiVersion").text();
        let kind = owner.get("kind").text();
        let group = version.split_once('/').map_or("", |(group, _)| group);
        // Nothing checks a reference, so it can hold any text.
        let is_well_formed = is_dns_subdomain(group)
            && (1..=63).contains(&kind.len())
            && kind.chars().all(|c| c.is_ascii_alphanumeric());
        let mut of_presets = Tool::all().iter().flat_map(|tool| &tool.own_groups);
        if !is_well_formed || !makers::is_custom_group(group) || of_presets.any(|own| own == group)
        {
            return;
        }
        let writer = object.entries.iter().find(|entry| {
            let metadata = entry.fields.get("f:metadata");
            metadata.get("f:ownerReferences").exists()
        });
        let key = (group.to_owned(), kind.into());
        let trace = self.children.entry(key).or_default();
        trace.add(target, writer.map(|entry| entry.manager.to_string()));
    }

    pub(crate) fn presets(&self) -> BTreeSet<Preset> {
        self.tools.keys().copied().collect()
    }
}

fn is_at_work(manager: &Manager, object: &Object<'_>, claims: &Claims<'_>) -> bool {
    let seen_as = &manager.tool.seen_as;
    claims.of(manager).is_some()
        || (manager.is_an_autoscaler() && manager.entries(object).next().is_some())
        || object
            .entries
            .iter()
            .any(|entry| seen_as.iter().any(|name| *name == entry.manager))
}
