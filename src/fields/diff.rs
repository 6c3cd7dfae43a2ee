//! Every difference beneath a path, whoever owns the fields.

use std::collections::{BTreeMap, BTreeSet};

use super::embedded::{self, Strings};
use super::items::{ItemRuns, Placed, only, same_items};
use super::{FieldPath, ListKind, MAX_PATH_DEPTH, PathStep, Shape, USUAL_DEPTH};
use crate::json::{Json, Pair, changed_items, changed_members};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum How {
    /// With the number of steps to the topmost thing that is new.
    Added(usize),
    Changed,
    Removed,
    /// The path is that of a list with keys, whose items stand in another order.
    Reordered,
}

/// The fields covered by `pattern` that differ. A list item that comes or goes is one field.
pub(crate) fn changes_under(
    pattern: &[PathStep],
    objects: Pair<'_>,
    shape: &Shape<'_>,
    strings: Strings,
) -> Vec<(FieldPath, How)> {
    let mut walk = DiffWalk {
        pattern,
        shape,
        strings,
        path: Vec::with_capacity(USUAL_DEPTH),
        added_at: None,
        found: Vec::new(),
    };
    walk.value(objects);
    walk.found
}

struct DiffWalk<'a> {
    pattern: &'a [PathStep],
    shape: &'a Shape<'a>,
    strings: Strings,
    path: Vec<PathStep>,
    /// The length of `path` where the old object ended, if it has.
    added_at: Option<usize>,
    found: Vec<(FieldPath, How)>,
}

impl DiffWalk<'_> {
    /// The step that the pattern still asks for here, if any.
    fn wanted(&self) -> Option<&PathStep> {
        self.pattern.get(self.path.len())
    }

    fn report(&mut self, was_there: bool, is_there: bool) {
        let how = match (was_there, is_there) {
            (false, _) => How::Added(self.added_at.unwrap_or(self.path.len())),
            (true, true) => How::Changed,
            (true, false) => How::Removed,
        };
        self.found
            .push((FieldPath::from_steps(self.path.as_slice()), how));
    }

    fn inside(&mut self, step: PathStep, visit: impl FnOnce(&mut Self)) {
        if self.wanted().is_none_or(|wanted| wanted.covers(&step)) {
            let added_at = self.added_at;
            self.path.push(step);
            visit(self);
            self.path.pop();
            self.added_at = added_at;
        }
    }

    fn value(&mut self, values: Pair<'_>) {
        let Pair { old, new } = values;
        if self.added_at.is_none() && !old.exists() {
            self.added_at = Some(self.path.len());
        }
        if self.wanted() == Some(&PathStep::Embedded) {
            return self.document(values);
        }
        let retyped = old.exists()
            && new.exists()
            && (old.is_object(), old.is_array()) != (new.is_object(), new.is_array());
        let is_whole = retyped
            || !(old.has_children() || new.has_children())
            || self.path.len() == MAX_PATH_DEPTH;
        if is_whole && self.wanted().is_none() {
            if values.differs() {
                self.report(old.exists(), new.exists());
            }
            return;
        }
        if let Some(PathStep::Field(name)) = self.wanted().cloned() {
            let values = values.get(&name);
            if !values.is_identical() {
                self.inside(PathStep::Field(name), |walk| walk.value(values));
            }
            return;
        }
        for (name, values) in changed_members(values) {
            self.inside(PathStep::field(name), |walk| walk.value(values));
        }
        if old.is_array() || new.is_array() {
            self.list(values);
        }
    }

    /// A string that starts or stops being a document is one field. One that never was has no
    /// parts.
    fn document(&mut self, strings: Pair<'_>) {
        if !strings.differs() {
            return;
        }
        let old = embedded::parse(strings.old, self.strings);
        let new = embedded::parse(strings.new, self.strings);
        match (old, new) {
            (Some(old), Some(new)) => {
                let outer = std::mem::replace(&mut self.strings, Strings::Plain);
                self.inside(PathStep::Embedded, |walk| {
                    walk.value(Pair::new(old.root(), new.root()));
                });
                self.strings = outer;
            }
            (None, None) => {}
            _ => self.report(strings.old.exists(), strings.new.exists()),
        }
    }

    /// How the pattern, or else the shape, tells these items apart. `None` if the list is one
    /// field.
    fn list_kind(&self, lists: Pair<'_>) -> Option<ListKind> {
        let items = lists.old.items().chain(lists.new.items());
        let known = self.shape.list_kind(&self.path, items);
        let Some(wanted) = self.wanted() else {
            return known;
        };
        Some(match (ListKind::of(wanted), known) {
            (Some(ListKind::Keyed(partial)), Some(ListKind::Keyed(full)))
                if partial.iter().all(|name| full.contains(name)) =>
            {
                ListKind::Keyed(full)
            }
            (Some(kind), _) | (None, Some(kind)) => kind,
            (None, None) => ListKind::Positional,
        })
    }

    fn list(&mut self, lists: Pair<'_>) {
        let Some(kind) = self.list_kind(lists) else {
            if lists.differs() {
                self.report(lists.old.exists(), lists.new.exists());
            }
            return;
        };
        let (old, new) = changed_items(lists);
        let old = with_steps(&kind, old);
        let new = with_steps(&kind, new);
        if self.wanted().is_none() && !keep_their_places(&old, &new) && is_reordered(&kind, lists) {
            self.found
                .push((FieldPath::from_steps(self.path.as_slice()), How::Reordered));
        }
        let mut runs_by_step: BTreeMap<PathStep, ItemRuns<'_>> = BTreeMap::new();
        for (step, item) in old {
            runs_by_step.entry(step).or_default().old.push(item);
        }
        for (step, item) in new {
            runs_by_step.entry(step).or_default().new.push(item);
        }
        for (step, runs) in runs_by_step {
            if !same_items(&runs.old, &runs.new) {
                self.inside(step, |walk| walk.items(runs));
            }
        }
    }

    fn items(&mut self, runs: ItemRuns<'_>) {
        if runs.old.len() == 1 && runs.new.len() == 1 {
            self.value(Pair::new(only(&runs.old), only(&runs.new)));
        } else if self.wanted().is_none() {
            self.report(!runs.old.is_empty(), !runs.new.is_empty());
        } else {
            for (_, items) in runs.into_pairs() {
                self.value(items);
            }
        }
    }
}

/// An item that has none of its keys goes by its position.
fn step_to(kind: &ListKind, (position, item): Placed<'_>) -> PathStep {
    kind.step(position, item)
        .unwrap_or(PathStep::Index(position))
}

fn with_steps<'a>(kind: &ListKind, items: Vec<Placed<'a>>) -> Vec<(PathStep, Placed<'a>)> {
    items
        .into_iter()
        .map(|item| (step_to(kind, item), item))
        .collect()
}

fn keep_their_places(old: &[(PathStep, Placed<'_>)], new: &[(PathStep, Placed<'_>)]) -> bool {
    old.len() == new.len()
        && old.iter().zip(new).all(|(old, new)| {
            let (old_step, (old_position, _)) = old;
            let (new_step, (new_position, _)) = new;
            old_step == new_step && old_position == new_position
        })
}

fn steps_in(kind: &ListKind, list: Json<'_>) -> Vec<PathStep> {
    list.items()
        .enumerate()
        .map(|item| step_to(kind, item))
        .collect()
}

/// Whether the items that both lists have stand in another order.
fn is_reordered(kind: &ListKind, lists: Pair<'_>) -> bool {
    let old = steps_in(kind, lists.old);
    let new = steps_in(kind, lists.new);
    let in_old = BTreeSet::from_iter(&old);
    let in_new = BTreeSet::from_iter(&new);
    let old_order = old.iter().filter(|step| in_new.contains(step));
    let new_order = new.iter().filter(|step| in_old.contains(step));
    old_order.zip(new_order).any(|(old, new)| old != new)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    #[test]
    fn finds_what_a_pattern_covers() {
        let old = json!({"m": {"a": 1}, "c": [{"name": "x", "v": 1, "w": 1}], "args": [1], "bare": [{"v": 1}], "text": "a: 1\nb: 1", "order": [{"name": "a"}, {"name": "b"}]});
        let new = json!({"m": {"a": 1, "b": 2}, "c": [{"name": "y", "v": 1}, {"name": "x", "v": 2, "w": 2}],
            "args": [2], "bare": [{"v": 2}], "n": {"k": 1}, "text": "{a: 1, b: 2}", "order": [{"name": "b"}, {"name": "a"}]});
        let (old, new) = (Document::of(&old).unwrap(), Document::of(&new).unwrap());
        for (pattern, expected) in [
            ("m", "m.b"),
            ("m.a", ""),
            ("text|a", ""),
            ("text|b", "text|b"),
            ("order", "order"),
            ("n", "n.k"),
            ("args", "args"),
            ("bare[*].v", "bare[0].v"),
            ("c[*].v", r#"c[name="x"].v c[name="y"].v"#),
            ("c", r#"c[name="x"].v c[name="x"].w c[name="y"]"#),
            (r#"c[name="y"]"#, r#"c[name="y"]"#),
        ] {
            let pattern: FieldPath = pattern.parse().unwrap();
            let found = changes_under(
                pattern.steps(),
                Pair::new(old.root(), new.root()),
                &Shape::new([]),
                Strings::Plain,
            );
            assert_eq!(
                found
                    .iter()
                    .map(|(path, _)| path.to_string())
                    .collect::<Vec<_>>()
                    .join(" "),
                expected,
                "{pattern}"
            );
        }
    }
}
