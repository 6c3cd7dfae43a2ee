//! A drafted claim for each program that made objects which nothing claims.

use super::Evidence;
use super::manager::MAX_FIELD_MANAGER_LENGTH;
use super::traces::Trace;
use crate::commands::shared::{makers, marks};
use crate::policy::Glob;

/// The programs' field manager names with what they made, the one with the most objects first.
/// `in_use` are the other managers' names, and `notes` gets a line for each program that is left
/// out.
pub(super) fn find<'t>(
    evidence: &Evidence<'t>,
    mut in_use: Vec<String>,
    notes: &mut Vec<String>,
) -> Vec<(&'t String, &'t Trace)> {
    for trace in evidence.traces.children.values() {
        in_use.extend(trace.names.iter().cloned());
    }
    in_use.extend(marks::well_known_names().map(str::to_owned));

    let mut by_size = Vec::from_iter(&evidence.traces.made);
    by_size.sort_by_key(|(_, trace)| std::cmp::Reverse(trace.objects));
    let mut programs = Vec::new();
    for (name, trace) in by_size {
        if let Some(obstacle) = obstacle_to_reserving(name, &in_use) {
            notes.push(format!(
                "No claim is drafted for what {name:?} made, since {obstacle}."
            ));
        } else {
            in_use.push(name.clone());
            programs.push((name, trace));
        }
    }
    programs
}

fn obstacle_to_reserving(name: &str, in_use: &[String]) -> Option<&'static str> {
    if makers::is_common(name) {
        return Some("many programs write under that name");
    }
    let clashes = name.len() > MAX_FIELD_MANAGER_LENGTH
        || name.trim_end_matches('*').contains('*')
        || in_use
            .iter()
            .any(|other| Glob::new(other).matches(name) || Glob::new(name).matches(other));
    clashes.then_some("that name would clash with another")
}

/// A manager's name that resembles the field manager's.
pub(super) fn label_for(name: &str) -> String {
    let words = name
        .trim_end_matches("v*")
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}
