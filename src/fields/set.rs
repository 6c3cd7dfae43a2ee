//! Sets of fields, and their FieldsV1 encoding.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::fields_v1::{FieldsV1Error, decode_step, encode_step};
use super::{FieldPath, MAX_PATH_DEPTH, PathStep};
use crate::json::{Document, Json};

/// A set of fields. It parses from, and prints as, the FieldsV1 JSON of `managedFields`.
///
/// ```
/// use tenure::fields::FieldSet;
///
/// let set: FieldSet = r#"{"f:spec":{"f:replicas":{}}}"#.parse()?;
/// assert!(set.contains(&"spec.replicas".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSet {
    member: bool,
    /// No child is empty.
    children: BTreeMap<PathStep, FieldSet>,
}

impl FieldSet {
    pub(crate) const EMPTY: &'static Self = &Self {
        member: false,
        children: BTreeMap::new(),
    };

    /// The set of these paths, in linear time if they come in order.
    pub(crate) fn of<'p>(paths: impl IntoIterator<Item = &'p FieldPath>) -> Self {
        fn build(sorted: &[&[PathStep]], depth: usize) -> FieldSet {
            let runs = sorted.chunk_by(|a, b| a.get(depth) == b.get(depth));
            let children = runs.filter_map(|run| {
                let step = run.first()?.get(depth)?;
                Some((step.clone(), build(run, depth + 1)))
            });
            FieldSet {
                member: sorted.first().is_some_and(|path| path.len() == depth),
                children: children.collect(),
            }
        }
        let mut paths: Vec<_> = paths.into_iter().map(FieldPath::steps).collect();
        paths.sort();
        build(&paths, 0)
    }

    /// Whether the set has no member.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    /// Whether exactly this path is a member.
    #[must_use]
    pub fn contains(&self, path: &FieldPath) -> bool {
        self.at(path.steps()).member
    }

    /// Adds a member.
    pub fn insert(&mut self, path: &FieldPath) {
        self.insert_steps(path.steps());
    }

    /// The members, in FieldsV1 order.
    #[must_use]
    pub fn paths(&self) -> Vec<FieldPath> {
        fn collect(set: &FieldSet, path: &mut Vec<PathStep>, found: &mut Vec<FieldPath>) {
            for (step, child) in &set.children {
                path.push(step.clone());
                if child.member {
                    found.push(FieldPath::from_steps(path.as_slice()));
                }
                collect(child, path, found);
                path.pop();
            }
        }
        let mut found = Vec::new();
        collect(self, &mut Vec::new(), &mut found);
        found
    }

    /// The members of either set.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        let mut union = self.clone();
        union.absorb(other.clone());
        union
    }

    /// The members of both sets.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.combined(other, self.member && other.member, Self::intersection)
    }

    /// The members that `other` lacks.
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        self.combined(other, self.member && !other.member, Self::difference)
    }

    /// The set without the members of `roots` and all beneath them.
    pub(crate) fn outside(&self, roots: &Self) -> Self {
        if roots.member {
            return Self::default();
        }
        self.combined(roots, self.member, Self::outside)
    }

    /// The members at or beneath a member of `roots`, and those on the way there.
    pub(crate) fn along(&self, roots: &Self) -> Self {
        if roots.member {
            self.clone()
        } else if roots.is_empty() {
            Self::default()
        } else {
            self.combined(roots, self.member, Self::along)
        }
    }

    /// Each child, combined with its counterpart in `other`. Both are in order, so nothing is
    /// looked up.
    fn combined(&self, other: &Self, member: bool, combine: fn(&Self, &Self) -> Self) -> Self {
        let mut others = other.children.iter().peekable();
        let children = self.children.iter().map(|(step, child)| {
            while others.next_if(|(other, _)| *other < step).is_some() {}
            let counterpart = others
                .next_if(|(other, _)| *other == step)
                .map_or(Self::EMPTY, |(_, other)| other);
            (step, combine(child, counterpart))
        });
        let children = children
            .filter(|(_, child)| !child.is_empty())
            .map(|(step, child)| (step.clone(), child));
        Self {
            member,
            children: children.collect(),
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
            return;
        }
        self.member |= other.member;
        for (step, child) in other.children {
            self.children.entry(step).or_default().absorb(child);
        }
    }

    pub(crate) fn extend<'p>(&mut self, paths: impl IntoIterator<Item = &'p FieldPath>) {
        self.absorb(Self::of(paths));
    }

    /// Whether `path` is a member or lies beneath one.
    pub(crate) fn covers(&self, path: &FieldPath) -> bool {
        let mut node = self;
        for step in path.steps() {
            node = node.child(step);
            if node.member {
                return true;
            }
        }
        false
    }

    pub(crate) fn insert_steps(&mut self, steps: &[PathStep]) {
        let mut node = self;
        for step in steps {
            node = node.children.entry(step.clone()).or_default();
        }
        node.member = true;
    }

    pub(crate) fn is_member(&self) -> bool {
        self.member
    }

    pub(crate) fn has_children(&self) -> bool {
        !self.children.is_empty()
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = (&PathStep, &Self)> {
        self.children.iter()
    }

    pub(crate) fn child(&self, step: &PathStep) -> &Self {
        self.children.get(step).unwrap_or(Self::EMPTY)
    }

    pub(crate) fn at(&self, steps: &[PathStep]) -> &Self {
        steps.iter().fold(self, Self::child)
    }

    pub(crate) fn from_json(json: Json<'_>) -> Result<Self, FieldsV1Error> {
        if !json.exists() {
            return Ok(Self::default());
        }
        Ok(Self {
            member: false,
            ..Self::decode(json, 0)?
        })
    }

    fn decode(json: Json<'_>, depth: usize) -> Result<Self, FieldsV1Error> {
        if !json.is_object() {
            return Err(FieldsV1Error("a value is not an object".to_owned()));
        }
        if depth == MAX_PATH_DEPTH {
            return Ok(Self {
                member: true,
                children: BTreeMap::new(),
            });
        }
        let mut member = !json.has_children();
        let mut children = Vec::new();
        for (key, child) in json.members() {
            if key == "." {
                member = true;
            } else if let Some(step) = decode_step(&key)? {
                let child = Self::decode(child, depth + 1)?;
                if !child.is_empty() {
                    children.push((step, child));
                }
            }
        }
        // The API server writes keys in order, which makes this linear. Two spellings may name one
        // step.
        children.sort_by(|(a, _), (b, _)| a.cmp(b));
        children.dedup_by(|(step, child), (first_step, first)| {
            let is_repeat = step == first_step;
            if is_repeat {
                first.absorb(std::mem::take(child));
            }
            is_repeat
        });
        Ok(Self {
            member,
            children: children.into_iter().collect(),
        })
    }
}

impl FromStr for FieldSet {
    type Err = FieldsV1Error;

    fn from_str(text: &str) -> Result<Self, FieldsV1Error> {
        let document = Document::parse(text).map_err(|error| FieldsV1Error(error.to_string()))?;
        Self::from_json(document.root())
    }
}

impl fmt::Display for FieldSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = if self.member && self.has_children() {
            r#"".":{},"#
        } else {
            ""
        };
        f.write_str("{")?;
        for (step, child) in &self.children {
            write!(f, "{separator}{}:{child}", Value::from(encode_step(step)))?;
            separator = ",";
        }
        f.write_str("}")
    }
}

impl FromIterator<FieldPath> for FieldSet {
    fn from_iter<I: IntoIterator<Item = FieldPath>>(paths: I) -> Self {
        Self::of(&Vec::from_iter(paths))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::fields::arbitrary::{seeded, set};

    #[test]
    fn any_order_reads_and_one_order_prints() {
        let written = r#"{"f:a":{"i:0":{},"v:\"x\"":{},"v:2":{},"k:{\"p\":\"TCP\",\"n\":80.0}":{"f:é":{},".":{}},"z:?":{}}}"#;
        let printed = r#"{"f:a":{"k:{\"n\":80,\"p\":\"TCP\"}":{".":{},"f:é":{}},"v:2":{},"v:\"x\"":{},"i:0":{}}}"#;
        assert_eq!(written.parse::<FieldSet>().unwrap().to_string(), printed);
        assert!("null".parse::<FieldSet>().unwrap().is_empty());
        assert!(r#"{"f:a":{"z:1":{}}}"#.parse::<FieldSet>().unwrap().is_empty());
    }

    #[test]
    fn two_spellings_of_a_key_are_one_item() {
        let written = r#"{"k:{\"n\":1}":{"f:a":{}},"f:z":{},"k:{\"n\":1.0}":{".":{},"f:b":{}}}"#;
        let printed = r#"{"f:z":{},"k:{\"n\":1}":{".":{},"f:a":{},"f:b":{}}}"#;
        assert_eq!(written.parse::<FieldSet>().unwrap().to_string(), printed);
    }

    #[test]
    fn malformed_sets_are_errors() {
        for text in [
            "",
            "[]",
            r#"{"a":{}}"#,
            r#"{"é":{}}"#,
            r#"{"f:a":1}"#,
            r#"{"k:1":{}}"#,
            r#"{"i:-1":{}}"#,
            r#"{"v:x":{}}"#,
            "{}{}",
        ] {
            assert!(text.parse::<FieldSet>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_very_deep_subtree_is_one_field() {
        let text = format!("{}{{}}{}", r#"{"f:a":"#.repeat(9000), "}".repeat(9000));
        assert_eq!(
            text.parse::<FieldSet>().unwrap().paths(),
            [FieldPath::of_fields(["a"; MAX_PATH_DEPTH])]
        );
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn printing_and_parsing_round_trip(a in set()) {
            prop_assert_eq!(a.to_string().parse::<FieldSet>(), Ok(a));
        }

        #[test]
        fn collecting_agrees_with_inserting_one_by_one(a in set(), b in set()) {
            let paths = [a.paths(), b.paths(), a.paths()].concat();
            let mut inserted = FieldSet::default();
            for path in &paths {
                inserted.insert(path);
            }
            prop_assert_eq!(FieldSet::from_iter(paths), inserted);
        }

        #[test]
        fn operations_agree_with_plain_sets(a in set(), b in set()) {
            let (x, y) = (BTreeSet::from_iter(a.paths()), BTreeSet::from_iter(b.paths()));
            prop_assert_eq!(a.union(&b), x.union(&y).cloned().collect());
            prop_assert_eq!(a.intersection(&b), x.intersection(&y).cloned().collect());
            prop_assert_eq!(a.difference(&b), x.difference(&y).cloned().collect());
        }

        #[test]
        fn set_laws_hold(a in set(), b in set(), c in set()) {
            prop_assert_eq!(a.union(&b), b.union(&a));
            prop_assert_eq!(a.intersection(&b.union(&c)), a.intersection(&b).union(&a.intersection(&c)));
            prop_assert_eq!(a.difference(&b.union(&c)), a.difference(&b).difference(&c));
            prop_assert_eq!(a.outside(&b).union(&a.along(&b)), a);
        }
    }
}
