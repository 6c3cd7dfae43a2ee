//! Every difference beneath a path, whoever owns the fields.

use std::collections::BTreeMap;

use super::items::{only, same_items};
use super::json::{Pair, changed_items, changed_members};
use super::{FieldPath, ListKind, MAX_PATH_DEPTH, Shape, Step};

/// The fields covered by `pattern` that are added, changed or removed. A list item that comes or
/// goes is one field.
pub(crate) fn changes_under(pattern: &[Step], objects: Pair<'_>, shape: &Shape<'_>) -> Vec<FieldPath> {
    let mut walk = Walk { pattern, shape, path: Vec::new(), found: Vec::new() };
    walk.value(objects);
    walk.found
}

struct Walk<'a> {
    pattern: &'a [Step],
    shape: &'a Shape<'a>,
    path: Vec<Step>,
    found: Vec<FieldPath>,
}

impl Walk<'_> {
    /// The step that the pattern still asks for here, if any.
    fn wanted(&self) -> Option<&Step> {
        self.pattern.get(self.path.len())
    }

    fn report(&mut self) {
        if self.wanted().is_none() {
            self.found.push(FieldPath::from_steps(self.path.as_slice()));
        }
    }

    fn inside(&mut self, step: Step, visit: impl FnOnce(&mut Self)) {
        if self.wanted().is_none_or(|wanted| wanted.covers(&step)) {
            self.path.push(step);
            visit(self);
            self.path.pop();
        }
    }

    fn value(&mut self, values: Pair<'_>) {
        let Pair { old, new } = values;
        let retyped =
            old.exists() && new.exists() && (old.is_object(), old.is_array()) != (new.is_object(), new.is_array());
        let is_whole = retyped || !(old.has_children() || new.has_children()) || self.path.len() == MAX_PATH_DEPTH;
        if is_whole && self.wanted().is_none() {
            if values.differs() {
                self.report();
            }
            return;
        }
        if let Some(Step::Field(name)) = self.wanted().cloned() {
            let values = values.get(&name);
            if !values.is_identical() {
                self.inside(Step::Field(name), |walk| walk.value(values));
            }
            return;
        }
        for (name, values) in changed_members(values) {
            self.inside(Step::field(name), |walk| walk.value(values));
        }
        if old.is_array() || new.is_array() {
            self.list(values);
        }
    }

    fn list(&mut self, lists: Pair<'_>) {
        let known = self.shape.list_kind(&self.path, lists.old.items().chain(lists.new.items()));
        let kind = match (self.wanted().map(ListKind::of), known) {
            (Some(Some(ListKind::Keyed(some))), Some(ListKind::Keyed(all)))
                if some.iter().all(|name| all.contains(name)) =>
            {
                ListKind::Keyed(all)
            }
            (Some(Some(kind)), _) | (_, Some(kind)) => kind,
            (Some(None), None) => ListKind::Positional,
            (None, None) => {
                if lists.differs() {
                    self.report();
                }
                return;
            }
        };
        let (old, new) = changed_items(lists);
        let step = |(position, item)| kind.step(position, item).unwrap_or(Step::Index(position));
        let mut runs: BTreeMap<Step, (Vec<_>, Vec<_>)> = BTreeMap::new();
        for item in old {
            runs.entry(step(item)).or_default().0.push(item);
        }
        for item in new {
            runs.entry(step(item)).or_default().1.push(item);
        }
        for (step, (old, new)) in runs.into_iter().filter(|(_, (old, new))| !same_items(old, new)) {
            self.inside(step, |walk| match (old.len(), new.len()) {
                (1, 1) => walk.value(Pair::new(only(&old), only(&new))),
                _ if walk.wanted().is_none() => walk.report(),
                (before, after) => (0..before.max(after)).for_each(|nth| {
                    let (old, new) = (old.get(nth..).unwrap_or_default(), new.get(nth..).unwrap_or_default());
                    walk.value(Pair::new(only(old), only(new)));
                }),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fields::json::Document;

    #[test]
    fn finds_what_a_pattern_covers() {
        let old = json!({"m": {"a": 1}, "c": [{"name": "x", "v": 1, "w": 1}], "args": [1], "bare": [{"v": 1}]});
        let new = json!({"m": {"a": 1, "b": 2}, "c": [{"name": "y", "v": 1}, {"name": "x", "v": 2, "w": 2}],
            "args": [2], "bare": [{"v": 2}], "n": {"k": 1}});
        let (old, new) = (Document::of(&old).unwrap(), Document::of(&new).unwrap());
        for (pattern, expected) in [
            ("m", "m.b"),
            ("m.a", ""),
            ("n", "n.k"),
            ("args", "args"),
            ("bare[*].v", "bare[0].v"),
            ("c[*].v", r#"c[name="x"].v c[name="y"].v"#),
            ("c", r#"c[name="x"].v c[name="x"].w c[name="y"]"#),
            (r#"c[name="y"]"#, r#"c[name="y"]"#),
        ] {
            let pattern: FieldPath = pattern.parse().unwrap();
            let found = changes_under(pattern.steps(), Pair::new(old.root(), new.root()), &Shape::new([]));
            assert_eq!(found.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "), expected, "{pattern}");
        }
    }
}
