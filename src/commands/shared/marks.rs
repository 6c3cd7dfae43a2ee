//! Tracking labels and annotations (marks) that count for nothing, though they may be a tool's own.

use crate::commands::check::KUBECTL_NAMES;
use crate::ownership::{ClaimScheme, MERGED_ENTRY, Manager, Mark, Object, Place, Policy, Tool};
use crate::policy::{Glob, Preset};
use crate::verdict::control_plane;

/// The names under which Kubernetes itself writes, or files what it cannot attribute.
fn control_plane_names() -> impl Iterator<Item = &'static str> {
    let own = control_plane::FIELD_MANAGERS.into_iter();
    own.chain(["before-first-apply"])
}

fn names_of_presets() -> impl Iterator<Item = &'static str> {
    let names = Tool::all().iter().flat_map(|tool| {
        [
            &tool.field_managers,
            &tool.other_field_managers,
            &tool.seen_as,
        ]
    });
    names.flatten().map(String::as_str)
}

/// An autoscaler shares its name with the control plane, which some distributions rename.
pub(crate) fn is_of_kubernetes(name: &str) -> bool {
    let mut shared = Tool::all()
        .iter()
        .filter(|tool| tool.is_an_autoscaler())
        .flat_map(|tool| &tool.other_field_managers);
    control_plane_names().any(|known| known == name) || shared.any(|known| known == name)
}

pub(crate) fn well_known_names() -> impl Iterator<Item = &'static str> {
    names_of_presets()
        .chain(KUBECTL_NAMES)
        .chain(control_plane_names())
        .chain([MERGED_ENTRY])
}

/// Each manager whose marks were written under a field manager name that nobody knows, with that
/// name. An object's controller copies marks from its owner, and so does Kubernetes, so those are
/// left out.
pub(crate) fn under_unknown_names<'p>(
    object: &Object<'_>,
    policy: &'p Policy,
) -> Vec<(&'p Manager, String)> {
    if object.controller().is_some() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for manager in &policy.managers {
        let writer = manager
            .schemes
            .iter()
            .filter(|scheme| scheme.self_naming_key().is_none() && scheme.is_on(object))
            .find_map(|scheme| unknown_writer(scheme, object, policy));
        if let Some(name) = writer {
            found.push((manager, name));
        }
    }
    found
}

/// The first field manager that owns all of the scheme's keys, unless a known one owns them too.
fn unknown_writer(scheme: &ClaimScheme, object: &Object<'_>, policy: &Policy) -> Option<String> {
    let writers: Vec<_> = object
        .entries
        .iter()
        .filter(|entry| scheme.keys().all(|key| entry.owns(key)))
        .map(|entry| &*entry.manager)
        .collect();
    if !writers.iter().all(|name| is_unknown(name, policy)) {
        return None;
    }
    writers.first().map(ToString::to_string)
}

fn is_unknown(name: &str, policy: &Policy) -> bool {
    !name.is_empty()
        && !name.contains('*')
        && well_known_names().all(|known| known != name)
        && !policy
            .managers
            .iter()
            .any(|manager| manager.writes_as(name))
}

/// The tracking keys of `manager` that are on the object and do not count, with the name that they
/// were written under. That is how objects look which were applied by hand before the tool came.
/// What a controller copied is left out.
pub(crate) fn under_another_name<'m>(
    object: &Object<'_>,
    manager: &'m Manager,
) -> Option<(Vec<&'m Mark>, String)> {
    let scheme = manager
        .schemes
        .iter()
        .find(|scheme| scheme.self_naming_key().is_none() && scheme.is_on(object))?;
    let first = scheme.keys().next()?;
    let writer = object
        .entries
        .iter()
        .find(|entry| entry.owns(first) && !manager.writes_as(&entry.manager))?;
    if object.controller().is_some() || is_of_kubernetes(&writer.manager) {
        return None;
    }
    Some((scheme.keys().collect(), writer.manager.to_string()))
}

/// How a tool comes to hold objects on which someone else wrote its tracking `keys`.
pub(crate) fn how_to_claim(manager: &Manager, keys: &[&Mark]) -> String {
    let mut commands = Vec::new();
    for (place, verb) in [(Place::Labels, "label"), (Place::Annotations, "annotate")] {
        let removals: Vec<_> = keys
            .iter()
            .filter(|mark| mark.place == place)
            .map(|mark| format!("{}-", mark.key))
            .collect();
        if !removals.is_empty() {
            commands.push(format!("`kubectl {verb} OBJECT {}`", removals.join(" ")));
        }
    }
    let adopting = manager
        .tool
        .to_adopt
        .as_ref()
        .map(|how| format!(" ({how})"))
        .unwrap_or_default();
    format!(
        "have {} apply them server-side. If it writes in another way, first run {}, \
         so that it writes the keys anew{adopting}",
        manager.name,
        commands.join(" and ")
    )
}

/// What to list in `fieldManagers`. A program's name may end in its version, which the next upgrade
/// changes, or in a hash that differs from object to object.
pub(crate) fn name_pattern(name: &str) -> String {
    let Some(stem) = before_version(name).or_else(|| before_hash(name)) else {
        return name.to_owned();
    };
    let pattern = format!("{stem}*");
    let takes_a_known_name = well_known_names().any(|known| Glob::new(&pattern).matches(known));
    if takes_a_known_name {
        name.to_owned()
    } else {
        pattern
    }
}

/// `deployer_v` of `deployer_v1.4`.
fn before_version(name: &str) -> Option<&str> {
    let mut digits = name.match_indices(|c: char| c.is_ascii_digit());
    digits.find_map(|(at, _)| {
        let (stem, version) = name.split_at_checked(at)?;
        let program = stem.strip_suffix('v').unwrap_or(stem);
        let is_version =
            program.len() > 1 && program.ends_with(['_', '-']) && version.contains('.');
        is_version.then_some(stem)
    })
}

/// `gen-` of `gen-0a1b2c3d`.
fn before_hash(name: &str) -> Option<&str> {
    let (program, end) = name.rsplit_once(['-', '/'])?;
    let is_hash = end.len() >= 8
        && end.chars().all(|c| c.is_ascii_hexdigit())
        && end.contains(|c: char| c.is_ascii_digit());
    if program.len() > 1 && is_hash {
        name.strip_suffix(end)
    } else {
        None
    }
}

/// `fieldManagers` replaces a preset's names, so the usual ones have to be listed too.
pub(crate) fn field_managers_with(manager: &Manager, name: &str) -> Vec<String> {
    manager
        .field_managers
        .iter()
        .map(|known| known.as_str().to_owned())
        .chain([name_pattern(name)])
        .collect()
}

/// The tool that wrote its tracking label on the object.
pub(crate) fn tracked_by_label(object: &Object<'_>) -> Option<Preset> {
    Tool::all().iter().find_map(|tool| {
        let label = Mark {
            place: Place::Labels,
            key: tool.claim_label.as_deref()?.into(),
        };
        let wrote_it = object.entries.iter().any(|entry| {
            let is_the_tools = tool
                .field_managers
                .iter()
                .any(|name| *name == entry.manager);
            is_the_tools && entry.owns(&label)
        });
        if wrote_it { tool.preset } else { None }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_becomes_a_wildcard_unless_that_would_take_anothers_name() {
        for (name, pattern) in [
            (
                "terraform-provider-helm_v3.1.2",
                "terraform-provider-helm_v*",
            ),
            (
                "terraform-provider-helm_v2.9.0_x5",
                "terraform-provider-helm_v*",
            ),
            ("deployer-1.4", "deployer-*"),
            ("helm-3.17", "helm-3.17"),
            ("k8s-deployer-2", "k8s-deployer-2"),
            ("fleetagent", "fleetagent"),
        ] {
            assert_eq!(name_pattern(name), pattern);
        }
    }
}
