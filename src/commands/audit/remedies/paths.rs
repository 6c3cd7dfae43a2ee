//! A few paths for rules, from the many that were recorded.

use std::collections::{BTreeMap, BTreeSet};

use crate::fields::{FieldPath, PathStep};

/// For one manager on one resource. More would not be read, and a policy has room for only so many
/// rules.
const MAX_PATHS: usize = 12;

/// A recorded path. Of one that was cut short, this is the part that is whole.
pub(super) fn recorded(text: &str) -> Option<FieldPath> {
    text.parse().ok().or_else(|| above(text))
}

fn above(text: &str) -> Option<FieldPath> {
    text.rmatch_indices(['.', '[', '|'])
        .find_map(|(at, _)| text.get(..at)?.parse().ok())
}

/// Narrow paths that cover all of `paths`.
pub(super) fn covering(paths: &BTreeSet<FieldPath>) -> BTreeSet<FieldPath> {
    let mut paths = with_like_items_joined(paths);
    while paths.len() > MAX_PATHS {
        let Some(fewer) = with_the_largest_families_joined(&paths) else {
            return paths;
        };
        paths = fewer;
    }
    paths
        .iter()
        .filter(|path| !is_covered_by_another(path, &paths))
        .cloned()
        .collect()
}

fn is_covered_by_another(path: &FieldPath, paths: &BTreeSet<FieldPath>) -> bool {
    paths
        .iter()
        .any(|other| other != path && other.covers(path))
}

/// Paths that differ only in their list items become one, with `[*]` where they differ.
fn with_like_items_joined(paths: &BTreeSet<FieldPath>) -> BTreeSet<FieldPath> {
    let mut alike: BTreeMap<Vec<PathStep>, Vec<PathStep>> = BTreeMap::new();
    for path in paths {
        let outline = path.steps().iter().map(|step| {
            if step.is_item() {
                PathStep::Any
            } else {
                step.clone()
            }
        });
        let shared = alike
            .entry(outline.collect())
            .or_insert_with(|| path.steps().to_vec());
        for (shared, step) in shared.iter_mut().zip(path.steps()) {
            if shared != step || is_accidental(step) {
                *shared = PathStep::Any;
            }
        }
    }
    alike.into_values().map(FieldPath::from_steps).collect()
}

/// The next object will have another position or uid.
fn is_accidental(step: &PathStep) -> bool {
    matches!(step, PathStep::Index(_))
        || matches!(step, PathStep::Key(fields) if fields.iter().any(|(name, _)| name == "uid"))
}

/// The parents with the most children take their place, the deepest first. Nothing, if no path has
/// a parent.
fn with_the_largest_families_joined(paths: &BTreeSet<FieldPath>) -> Option<BTreeSet<FieldPath>> {
    let mut families: BTreeMap<FieldPath, Vec<&FieldPath>> = BTreeMap::new();
    for path in paths {
        if let Some(parent) = above(&path.to_string()) {
            families.entry(parent).or_default().push(path);
        }
    }
    let rank = |parent: &FieldPath, children: &[&FieldPath]| (children.len(), parent.steps().len());
    let largest = families
        .iter()
        .map(|(parent, children)| rank(parent, children))
        .max()?;
    families.retain(|parent, children| rank(parent, children) == largest);
    let mut joined = paths.clone();
    for child in families.values().flatten() {
        joined.remove(*child);
    }
    joined.extend(families.into_keys());
    Some(joined)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covered(paths: &[String]) -> Vec<String> {
        covering(&paths.iter().filter_map(|path| recorded(path)).collect())
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    #[test]
    fn a_path_is_widened_only_where_it_has_to_be() {
        for (paths, expected) in [
            (r#"c[name="a"].image data.a"#, r#"c[name="a"].image data.a"#),
            (
                r#"c[name="a"].env[name="A"] c[name="a"].env[name="B"]"#,
                r#"c[name="a"].env[*]"#,
            ),
            (
                r#"metadata.ownerReferences[uid="1"] a[2].b"#,
                "a[*].b metadata.ownerReferences[*]",
            ),
            ("a a.b", "a"),
            (r#"data["a.very.lo…"#, "data"),
        ] {
            assert_eq!(
                covered(&paths.split(' ').map(str::to_owned).collect::<Vec<_>>()).join(" "),
                expected
            );
        }
    }

    #[test]
    fn many_keys_become_their_map_and_leave_other_paths_narrow() {
        let keys = (0..40).map(|key| format!(r#"data["{key}.crt"]"#));
        assert_eq!(
            covered(&keys.chain(["spec.a.b.c".to_owned()]).collect::<Vec<_>>()),
            ["data", "spec.a.b.c"]
        );
        assert_eq!(
            covered(&(0..40).map(|key| format!("top{key}")).collect::<Vec<_>>()).len(),
            40
        );
    }
}
