//! Looking inside one field: an atomic list or map, or a string that holds a document.

use super::embedded::{self, Strings};
use super::{Literal, Step};
use crate::json::{Json, Pair, changed_members};

/// What is left of a path beneath the field, and what it says of all that it covers.
pub(crate) type Pattern<'p, T> = (&'p [Step], T);

/// Gives each difference in `values` to the first pattern that covers it, or else to `otherwise`, and
/// returns the greatest of what they say. Nothing, if nothing differs but comments, spelling or the
/// place of an item that a pattern names.
pub(crate) fn greatest<'a, T: Copy + Ord>(
    values: Pair<'a>,
    patterns: &[Pattern<'_, T>],
    otherwise: T,
    strings: Strings,
) -> Option<T> {
    let Pair { old, new } = values;
    let (deeper, later) = patterns.split_at(
        patterns
            .iter()
            .take_while(|(rest, _)| !rest.is_empty())
            .count(),
    );
    let whole = later.first().map_or(otherwise, |(_, said)| *said);
    let beneath = |leads_there: &dyn Fn(&Step) -> bool| -> Vec<Pattern<'_, T>> {
        let onward = deeper
            .iter()
            .filter_map(|(steps, said)| Some((steps.split_first()?, *said)));
        onward
            .filter(|((step, _), _)| leads_there(step))
            .map(|((_, rest), said)| (rest, said))
            .collect()
    };
    let both = |is_kind: fn(Json<'a>) -> bool| {
        [old, new]
            .into_iter()
            .all(|side| is_kind(side) || !side.exists())
            && (old.has_children() || new.has_children())
    };
    if !values.differs() {
        None
    } else if deeper.is_empty() {
        Some(whole)
    } else if both(Json::is_object) {
        let members = changed_members(values)
            .into_iter()
            .filter_map(|(name, values)| {
                let name = Step::field(name);
                greatest(values, &beneath(&|step| step.covers(&name)), whole, strings)
            });
        members.max()
    } else if both(Json::is_array) {
        let steps: Vec<_> = deeper
            .iter()
            .filter_map(|(steps, _)| steps.first())
            .collect();
        let items = paired(values, &steps)
            .into_iter()
            .filter_map(|(position, items)| {
                let names_it = |step: &Step| {
                    names(step, position, items.old) || names(step, position, items.new)
                };
                greatest(items, &beneath(&names_it), whole, strings)
            });
        items.max()
    } else {
        let patterns = beneath(&|step| *step == Step::Embedded);
        let parse = |side| {
            (!patterns.is_empty())
                .then(|| embedded::parse(side, strings))
                .flatten()
        };
        let Some((old, new)) = parse(old).zip(parse(new)) else {
            return Some(whole);
        };
        greatest(
            Pair::new(old.root(), new.root()),
            &patterns,
            whole,
            Strings::Plain,
        )
    }
}

fn names(step: &Step, position: usize, item: Json<'_>) -> bool {
    match step {
        Step::Key(fields) => fields
            .iter()
            .all(|(name, value)| Literal::of(item.get(name)).as_ref() == Some(value)),
        Step::Value(value) => Literal::of(item).as_ref() == Some(value),
        _ => step.covers(&Step::Index(position)),
    }
}

/// Items that a step names by key or value go together wherever they stand, and the others in order.
fn paired<'a>(lists: Pair<'a>, steps: &[&Step]) -> Vec<(usize, Pair<'a>)> {
    let named: Vec<_> = steps
        .iter()
        .filter(|step| matches!(step, Step::Key(_) | Step::Value(_)))
        .collect();
    let mut groups = std::collections::BTreeMap::<_, [Vec<_>; 2]>::new();
    for (side, list) in [lists.old, lists.new].into_iter().enumerate() {
        for (position, item) in list.items().enumerate() {
            let group = groups
                .entry(named.iter().position(|step| names(step, position, item)))
                .or_default();
            group
                .iter_mut()
                .skip(side)
                .take(1)
                .for_each(|items| items.push((position, item)));
        }
    }
    let pairs = groups.into_values().flat_map(|[old, new]| {
        (0..old.len().max(new.len())).map(move |nth| {
            let [old, new] = [old.get(nth), new.get(nth)];
            let item =
                |found: Option<&(usize, Json<'a>)>| found.map_or(Json::ABSENT, |(_, item)| *item);
            (
                old.or(new).map_or(nth, |(position, _)| *position),
                Pair::new(item(old), item(new)),
            )
        })
    });
    pairs.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fields::FieldPath;
    use crate::json::Document;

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
            let (path, a, b) = (
                pattern.parse::<FieldPath>().unwrap(),
                Document::of(&old),
                Document::of(&new),
            );
            let (a, b) = (a.unwrap(), b.unwrap());
            let is_refused = greatest(
                Pair::new(a.root(), b.root()),
                &[(&path.steps()[1..], false)],
                true,
                Strings::Plain,
            );
            assert_eq!(is_refused, Some(!is_covered), "{pattern}: {old} to {new}");
        }
    }
}
