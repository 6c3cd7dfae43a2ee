//! A drafted claim for each program that made objects which nothing claims.

use super::Evidence;
use super::traces::Trace;
use crate::commands::shared::{makers, marks};
use crate::policy::Glob;

/// The CRD's limit.
const MAX_NAME_LENGTH: usize = 128;

/// The programs' field manager names with what they made, the one with the most objects first. `in_use` are the other
/// managers' names, and `notes` gets a line for each program that is left out.
pub(super) fn find<'t>(
    evidence: &Evidence<'t>,
    mut in_use: Vec<String>,
    notes: &mut Vec<String>,
) -> Vec<(&'t String, &'t Trace)> {
    let mut all = Vec::from_iter(&evidence.traces.made);
    all.sort_by_key(|(_, trace)| std::cmp::Reverse(trace.objects));
    let of_operators = evidence
        .traces
        .children
        .values()
        .flat_map(|trace| &trace.names);
    in_use.extend(
        of_operators
            .cloned()
            .chain(marks::well_known_names().map(str::to_owned)),
    );
    all.retain(|(name, _)| {
        let overlaps =
            |other: &String| Glob::new(other).matches(name) || Glob::new(*name).matches(other);
        let obstacle = if makers::is_common(name) {
            "many programs write under that name"
        } else if name.len() > MAX_NAME_LENGTH
            || name.trim_end_matches('*').contains('*')
            || in_use.iter().any(overlaps)
        {
            "that name would clash with another"
        } else {
            in_use.push((*name).clone());
            return true;
        };
        notes.push(format!(
            "No claim is drafted for what {name:?} made, since {obstacle}."
        ));
        false
    });
    all
}

/// A manager's name that resembles the field manager's.
pub(super) fn label_for(name: &str) -> String {
    let words = name
        .trim_end_matches("v*")
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}
