//! Every difference beneath a path, whoever owns the fields.

use std::collections::{BTreeMap, BTreeSet};

use super::embedded::{self, Strings};
use super::items::{only, same_items};
use super::{FieldPath, ListKind, MAX_PATH_DEPTH, Shape, Step, USUAL_DEPTH};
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
    pattern: &[Step],
    objects: Pair<'_>,
    shape: &Shape<'_>,
    strings: Strings,
) -> Vec<(FieldPath, How)> {
    let mut walk = Walk {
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

struct Walk<'a> {
    pattern: &'a [Step],
    shape: &'a Shape<'a>,
    strings: Strings,
    path: Vec<Step>,
    /// The length of `path` where the old object ended, if it has.
    added_at: Option<usize>,
    found: Vec<(FieldPath, How)>,
}

impl Walk<'_> {
    /// The step that the pattern still asks for here, if any.
    fn wanted(&self) -> Option<&Step> {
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

    fn inside(&mut self, step: Step, visit: impl FnOnce(&mut Self)) {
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
        self.added_at = self.added_at.or((!old.exists()).then_some(self.path.len()));
        if self.wanted() == Some(&Step::Embedded) {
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

    /// A string that starts or stops being a document is one field. One that never was has no parts.
    fn document(&mut self, strings: Pair<'_>) {
        let parse = |string| embedded::parse(string, self.strings);
        match strings
            .differs()
            .then(|| (parse(strings.old), parse(strings.new)))
        {
            Some((Some(old), Some(new))) => {
                let outer = std::mem::replace(&mut self.strings, Strings::Plain);
                self.inside(Step::Embedded, |walk| {
                    walk.value(Pair::new(old.root(), new.root()));
                });
                self.strings = outer;
            }
            None | Some((None, None)) => {}
            Some(_) => self.report(strings.old.exists(), strings.new.exists()),
        }
    }

    fn list(&mut self, lists: Pair<'_>) {
        let known = self
            .shape
            .list_kind(&self.path, lists.old.items().chain(lists.new.items()));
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
                    self.report(lists.old.exists(), lists.new.exists());
                }
                return;
            }
        };
        let (old, new) = changed_items(lists);
        let step = |(position, item): (usize, Json<'_>)| {
            kind.step(position, item).unwrap_or(Step::Index(position))
        };
        let [old, new] = [old, new].map(|items| {
            items
                .into_iter()
                .map(|item| (step(item), item))
                .collect::<Vec<_>>()
        });
        let keep_their_places = || {
            old.len() == new.len()
                && old
                    .iter()
                    .zip(&new)
                    .all(|((a, (at, _)), (b, (now_at, _)))| a == b && at == now_at)
        };
        if self.wanted().is_none() && !keep_their_places() && is_reordered(lists, step) {
            self.found
                .push((FieldPath::from_steps(self.path.as_slice()), How::Reordered));
        }
        let mut runs: BTreeMap<Step, (Vec<_>, Vec<_>)> = BTreeMap::new();
        for (step, item) in old {
            runs.entry(step).or_default().0.push(item);
        }
        for (step, item) in new {
            runs.entry(step).or_default().1.push(item);
        }
        for (step, (old, new)) in runs
            .into_iter()
            .filter(|(_, (old, new))| !same_items(old, new))
        {
            self.inside(step, |walk| match (old.len(), new.len()) {
                (1, 1) => walk.value(Pair::new(only(&old), only(&new))),
                _ if walk.wanted().is_none() => walk.report(!old.is_empty(), !new.is_empty()),
                (before, after) => (0..before.max(after)).for_each(|nth| {
                    let (old, new) = (
                        old.get(nth..).unwrap_or_default(),
                        new.get(nth..).unwrap_or_default(),
                    );
                    walk.value(Pair::new(only(old), only(new)));
                }),
            });
        }
    }
}

/// Whether the items that both lists have stand in another order.
fn is_reordered(lists: Pair<'_>, step: impl Fn((usize, Json<'_>)) -> Step) -> bool {
    let [old, new] =
        [lists.old, lists.new].map(|list| list.items().enumerate().map(&step).collect::<Vec<_>>());
    let (in_old, in_new) = (BTreeSet::from_iter(&old), BTreeSet::from_iter(&new));
    let mut pairs = old
        .iter()
        .filter(|item| in_new.contains(item))
        .zip(new.iter().filter(|item| in_old.contains(item)));
    pairs.any(|(old, new)| old != new)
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
