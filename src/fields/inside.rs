//! Looking inside one field: an atomic list or map, or a string that holds a document.

use std::collections::BTreeMap;

use super::embedded::{self, Strings};
use super::items::ItemRuns;
use super::{Literal, PathStep};
use crate::json::{Json, Pair, changed_members};

/// What is left of a path beneath the field, and what it says of all that it covers.
pub(crate) type Pattern<'p, T> = (&'p [PathStep], T);

/// Gives each difference in `values` to the first pattern that covers it, or else to `otherwise`,
/// and returns the greatest of what they say. Nothing, if nothing differs but comments, spelling or
/// the place of an item that a pattern names.
pub(crate) fn greatest<T: Copy + Ord>(
    values: Pair<'_>,
    patterns: &[Pattern<'_, T>],
    otherwise: T,
    strings: Strings,
) -> Option<T> {
    if !values.differs() {
        return None;
    }
    // A pattern with no step left covers the whole value, so none after it counts.
    let deeper_count = patterns
        .iter()
        .take_while(|(rest, _)| !rest.is_empty())
        .count();
    let (deeper, later) = patterns.split_at(deeper_count);
    let whole = later.first().map_or(otherwise, |(_, said)| *said);
    if deeper.is_empty() {
        Some(whole)
    } else if have_parts(values, Json::is_object) {
        greatest_in_maps(values, deeper, whole, strings)
    } else if have_parts(values, Json::is_array) {
        greatest_in_lists(values, deeper, whole, strings)
    } else {
        greatest_in_documents(values, deeper, whole, strings)
    }
}

/// Whether each value is absent or of this kind, and one of them has something in it.
fn have_parts<'a>(values: Pair<'a>, is_kind: fn(Json<'a>) -> bool) -> bool {
    let Pair { old, new } = values;
    (is_kind(old) || !old.exists())
        && (is_kind(new) || !new.exists())
        && (old.has_children() || new.has_children())
}

fn greatest_in_maps<T: Copy + Ord>(
    maps: Pair<'_>,
    patterns: &[Pattern<'_, T>],
    otherwise: T,
    strings: Strings,
) -> Option<T> {
    let mut found = None;
    for (name, values) in changed_members(maps) {
        let field = PathStep::field(name);
        let onward = beneath(patterns, |step| step.covers(&field));
        found = found.max(greatest(values, &onward, otherwise, strings));
    }
    found
}

fn greatest_in_lists<T: Copy + Ord>(
    lists: Pair<'_>,
    patterns: &[Pattern<'_, T>],
    otherwise: T,
    strings: Strings,
) -> Option<T> {
    let first_steps: Vec<_> = patterns
        .iter()
        .filter_map(|(steps, _)| steps.first())
        .collect();
    let mut found = None;
    for (position, items) in paired(lists, &first_steps) {
        let onward = beneath(patterns, |step| {
            names(step, position, items.old) || names(step, position, items.new)
        });
        found = found.max(greatest(items, &onward, otherwise, strings));
    }
    found
}

fn greatest_in_documents<T: Copy + Ord>(
    texts: Pair<'_>,
    patterns: &[Pattern<'_, T>],
    otherwise: T,
    strings: Strings,
) -> Option<T> {
    let onward = beneath(patterns, |step| *step == PathStep::Embedded);
    if onward.is_empty() {
        return Some(otherwise);
    }
    let Some(old) = embedded::parse(texts.old, strings) else {
        return Some(otherwise);
    };
    let Some(new) = embedded::parse(texts.new, strings) else {
        return Some(otherwise);
    };
    let documents = Pair::new(old.root(), new.root());
    greatest(documents, &onward, otherwise, Strings::Plain)
}

/// What is left of each pattern whose first step `leads_there`.
fn beneath<'p, T: Copy>(
    patterns: &[Pattern<'p, T>],
    leads_there: impl Fn(&PathStep) -> bool,
) -> Vec<Pattern<'p, T>> {
    let mut onward = Vec::new();
    for &(steps, said) in patterns {
        if let Some((first, rest)) = steps.split_first()
            && leads_there(first)
        {
            onward.push((rest, said));
        }
    }
    onward
}

fn names(step: &PathStep, position: usize, item: Json<'_>) -> bool {
    match step {
        PathStep::Key(fields) => fields
            .iter()
            .all(|(name, value)| Literal::of(item.get(name)).as_ref() == Some(value)),
        PathStep::Value(value) => Literal::of(item).as_ref() == Some(value),
        _ => step.covers(&PathStep::Index(position)),
    }
}

/// Items that a step names by key or value go together wherever they stand, and the others in
/// order.
fn paired<'a>(lists: Pair<'a>, steps: &[&PathStep]) -> Vec<(usize, Pair<'a>)> {
    let named: Vec<_> = steps
        .iter()
        .filter(|step| matches!(step, PathStep::Key(_) | PathStep::Value(_)))
        .collect();
    let mut groups: BTreeMap<Option<usize>, ItemRuns<'a>> = BTreeMap::new();
    for (position, item) in lists.old.items().enumerate() {
        let named_by = named.iter().position(|step| names(step, position, item));
        groups
            .entry(named_by)
            .or_default()
            .old
            .push((position, item));
    }
    for (position, item) in lists.new.items().enumerate() {
        let named_by = named.iter().position(|step| names(step, position, item));
        groups
            .entry(named_by)
            .or_default()
            .new
            .push((position, item));
    }
    groups
        .into_values()
        .flat_map(ItemRuns::into_pairs)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fields::FieldPath;
    use crate::json::Document;

    fn is_refused(pattern: &str, old: &Value, new: &Value) -> Option<bool> {
        let path: FieldPath = pattern.parse().unwrap();
        let old = Document::of(old).unwrap();
        let new = Document::of(new).unwrap();
        let values = Pair::new(old.root(), new.root());
        greatest(values, &[(&path.steps()[1..], false)], true, Strings::Plain)
    }

    #[test]
    fn only_what_a_pattern_covers_may_differ() {
        let route = |host, weight| json!({"host": host, "weight": weight});
        let roles = |text: &str| json!(text.replace(';', "\n"));
        for (pattern, old, new, is_covered) in [
            (
                "a[*].weight",
                json!([route("a", 1)]),
                json!([route("a", 2)]),
                true,
            ),
            (
                "a[*].weight",
                json!([{"host": "a"}]),
                json!([route("a", 2)]),
                true,
            ),
            (
                "a[*].weight",
                json!([route("a", 1)]),
                json!([route("b", 2)]),
                false,
            ),
            (
                "a[*].weight",
                json!([route("a", 1)]),
                json!([route("a", 1), route("b", 0)]),
                false,
            ),
            (
                "a[*].weight",
                json!([route("a", 1)]),
                json!([route("a", 1), {}]),
                false,
            ),
            (
                "a[1].weight",
                json!([route("a", 1), route("b", 1)]),
                json!([route("a", 2), route("b", 2)]),
                false,
            ),
            (
                r#"a[host="b"]"#,
                json!([route("a", 1)]),
                json!([route("b", 1), route("a", 1)]),
                true,
            ),
            (r#"a[="x"]"#, json!(["x", "y"]), json!(["y"]), true),
            (
                "a.hash",
                json!({"app": "web"}),
                json!({"app": "web", "hash": "1"}),
                true,
            ),
            (
                "a.hash",
                json!({"app": "web"}),
                json!({"app": "db", "hash": "1"}),
                false,
            ),
            (
                "a|log.level",
                roles("log: {level: a};port: 1"),
                roles("# note;port: 1;log: {level: b}"),
                true,
            ),
            (
                "a|log.level",
                roles("log: {level: a};port: 1"),
                roles("log: {level: b};port: 2"),
                false,
            ),
            (
                "a|log.level",
                roles("log: {level: a}"),
                roles("log: [unclosed"),
                false,
            ),
            (
                r#"a|[arn="x"]"#,
                roles("- arn: y"),
                roles("- arn: x;- arn: y"),
                true,
            ),
            (
                r#"a|[arn="x"]"#,
                roles("- arn: y"),
                roles("- arn: x"),
                false,
            ),
        ] {
            let is_refused = is_refused(pattern, &old, &new);
            assert_eq!(is_refused, Some(!is_covered), "{pattern}: {old} to {new}");
        }
    }
}
