//! Tracking labels and annotations (marks) that count for nothing, though they may be a tool's own.

use crate::commands::check::KUBECTL_NAMES;
use crate::ownership::{
    ClaimScheme, Entry, MERGED_ENTRY, Manager, Mark, Object, Place, Policy, Tool,
};
use crate::policy::{Glob, Preset};

/// The names under which Kubernetes itself writes, or files what it cannot attribute.
const CONTROL_PLANE_NAMES: [&str; 6] = [
    "kube-apiserver",
    "api-priority-and-fairness-config-producer-v1",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "before-first-apply",
];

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
    CONTROL_PLANE_NAMES.contains(&name) || shared.any(|known| known == name)
}

pub(crate) fn well_known_names() -> impl Iterator<Item = &'static str> {
    names_of_presets()
        .chain(KUBECTL_NAMES)
        .chain(CONTROL_PLANE_NAMES)
        .chain([MERGED_ENTRY])
}

/// Each manager whose marks were written under a field manager name that nobody knows, with that name. An
/// object's controller copies marks from its owner, and so does Kubernetes, so those are left out.
pub(crate) fn under_unknown_names<'p>(
    object: &Object<'_>,
    policy: &'p Policy,
) -> Vec<(&'p Manager, String)> {
    let is_unknown = |name: &str| {
        !name.is_empty()
            && !name.contains('*')
            && well_known_names().all(|known| known != name)
            && !policy
                .managers
                .iter()
                .any(|manager| manager.writes_as(name))
    };
    let writer = |scheme: &ClaimScheme| {
        let wrote_them = |entry: &&Entry<'_>| scheme.keys().all(|key| entry.owns(key));
        let writers: Vec<_> = object
            .entries
            .iter()
            .filter(wrote_them)
            .map(|entry| &*entry.manager)
            .collect();
        writers
            .first()
            .filter(|_| writers.iter().all(|name| is_unknown(name)))
            .map(ToString::to_string)
    };
    let managers = policy
        .managers
        .iter()
        .filter(|_| object.controller().is_none());
    let found = managers.filter_map(|manager| {
        let schemes = manager
            .schemes
            .iter()
            .filter(|scheme| scheme.self_naming_key().is_none());
        Some((
            manager,
            schemes
                .filter(|scheme| scheme.is_on(object))
                .find_map(writer)?,
        ))
    });
    found.collect()
}

/// The tracking keys of `manager` that are on the object and do not count, with the name that they were written under.
/// That is how objects look which were applied by hand before the tool came. What a controller copied is left out.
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
    (object.controller().is_none() && !is_of_kubernetes(&writer.manager))
        .then(|| (scheme.keys().collect(), writer.manager.to_string()))
}

/// How a tool comes to hold objects on which someone else wrote its tracking `keys`.
pub(crate) fn how_to_claim(manager: &Manager, keys: &[&Mark]) -> String {
    let removal = |(place, verb): (Place, &str)| {
        let keys: Vec<_> = keys
            .iter()
            .filter(|mark| mark.place == place)
            .map(|mark| format!("{}-", mark.key))
            .collect();
        (!keys.is_empty()).then(|| format!("`kubectl {verb} OBJECT {}`", keys.join(" ")))
    };
    let commands: Vec<_> = [(Place::Labels, "label"), (Place::Annotations, "annotate")]
        .into_iter()
        .filter_map(removal)
        .collect();
    let adopting = manager
        .tool
        .to_adopt
        .as_ref()
        .map(|how| format!(" ({how})"))
        .unwrap_or_default();
    format!(
        "have {} apply them server-side. If it writes in another way, first run {}, so that it writes the keys anew{adopting}",
        manager.name,
        commands.join(" and ")
    )
}

/// What to list in `fieldManagers`. A program's name may end in its version, which the next upgrade changes,
/// or in a hash that differs from object to object.
pub(crate) fn name_pattern(name: &str) -> String {
    let starts_a_version = |at: &usize| {
        let (stem, rest) = name.split_at_checked(*at).unwrap_or_default();
        let stem = stem.strip_suffix('v').unwrap_or(stem);
        stem.len() > 1 && stem.ends_with(['_', '-']) && rest.contains('.')
    };
    let version = name
        .match_indices(|c: char| c.is_ascii_digit())
        .map(|(at, _)| at)
        .find(starts_a_version);
    let is_hash = |end: &str| {
        end.len() >= 8
            && end.chars().all(|c| c.is_ascii_hexdigit())
            && end.contains(|c: char| c.is_ascii_digit())
    };
    let hash = name
        .rsplit_once(['-', '/'])
        .filter(|(stem, end)| stem.len() > 1 && is_hash(end));
    let pattern = version
        .or(hash.map(|(stem, _)| stem.len() + 1))
        .and_then(|at| name.get(..at))
        .map(|stem| format!("{stem}*"));
    pattern
        .filter(|pattern| !well_known_names().any(|known| Glob::new(pattern).matches(known)))
        .unwrap_or(name.into())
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
        let owns_it = |entry: &Entry<'_>| {
            tool.field_managers
                .iter()
                .any(|name| *name == entry.manager)
                && entry.owns(&label)
        };
        tool.preset.filter(|_| object.entries.iter().any(owns_it))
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
