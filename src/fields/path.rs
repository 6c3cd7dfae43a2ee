//! Paths to fields, and which paths cover which.

use std::sync::Arc;

use serde_json::Value;
use smol_str::SmolStr;

use super::Literal;

/// One step into an object. The variants stand in the order that FieldsV1 lists them. Paths are
/// cloned often, so cloning a name or a key allocates nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum PathStep {
    Field(SmolStr),
    /// The list item with these key fields, sorted by name.
    Key(Arc<[(String, Literal)]>),
    /// The item of a set-like list that has this value.
    Value(Literal),
    Index(usize),
    /// `[*]`: every item or key.
    Any,
    /// `|`: into the YAML or JSON that a string holds.
    Embedded,
}

impl PathStep {
    pub(crate) fn field(name: impl AsRef<str>) -> Self {
        Self::Field(SmolStr::new(name))
    }

    pub(crate) fn key(fields: impl IntoIterator<Item = (String, Literal)>) -> Self {
        let mut fields: Vec<_> = fields.into_iter().collect();
        fields.sort();
        Self::Key(fields.into())
    }

    pub(crate) fn is_item(&self) -> bool {
        !matches!(self, Self::Field(_) | Self::Embedded)
    }

    /// Items without keys may move, and a string is written whole, so a value cannot be put back by
    /// these.
    pub(crate) fn is_stable(&self) -> bool {
        !matches!(self, Self::Index(_) | Self::Embedded)
    }

    /// A key may leave fields out, so `[port=80]` covers `[port=80,protocol="TCP"]`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, _) => *other != Self::Embedded,
            (Self::Key(partial), Self::Key(full)) => {
                partial.iter().all(|field| full.contains(field))
            }
            _ => self == other,
        }
    }

    /// Whether this step names `item`, which stands at `position` in its list.
    pub(crate) fn selects(&self, position: usize, item: &Value) -> bool {
        match self {
            Self::Field(_) | Self::Embedded => false,
            Self::Key(fields) => fields
                .iter()
                .all(|(name, value)| item.get(name) == Some(value.value())),
            Self::Value(value) => value.value() == item,
            Self::Index(index) => *index == position,
            Self::Any => true,
        }
    }

    fn position_in(&self, items: &[Value]) -> Option<usize> {
        let exact = items
            .iter()
            .enumerate()
            .position(|(position, item)| self.selects(position, item));
        match self {
            // A manifest may leave a key field to its default, as a port does its protocol.
            Self::Key(key) if exact.is_none() => {
                items.iter().position(|item| matches_in_part(key, item))
            }
            _ => exact,
        }
    }
}

/// Whether `item` has some of the fields of `key`, each with the key's value.
fn matches_in_part(key: &[(String, Literal)], item: &Value) -> bool {
    let mut has_a_field = false;
    for (name, value) in key {
        match item.get(name) {
            Some(given) if given == value.value() => has_a_field = true,
            Some(_) => return false,
            None => {}
        }
    }
    has_a_field
}

/// A field and everything beneath it, such as `spec.containers[name="app"].image`.
///
/// ```
/// use tenure::fields::FieldPath;
///
/// let rule: FieldPath = "spec.containers[*]".parse()?;
/// assert!(rule.covers(&r#".spec.containers[name="app"].image"#.parse()?));
/// # Ok::<(), tenure::fields::PathError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<PathStep>);

impl FieldPath {
    pub(crate) fn from_steps(steps: impl Into<Vec<PathStep>>) -> Self {
        Self(steps.into())
    }

    pub(crate) fn of_fields<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().map(PathStep::field).collect())
    }

    pub(crate) fn steps(&self) -> &[PathStep] {
        &self.0
    }

    /// Whether `other` is this field or lies beneath it.
    #[must_use]
    pub fn covers(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len() && self.0.iter().zip(&other.0).all(|(a, b)| a.covers(b))
    }

    pub(crate) fn ends_in_item(&self) -> bool {
        self.0.last().is_some_and(PathStep::is_item)
    }

    /// What is left of this path beneath `field`, if it leads there. Nothing is left if it covers
    /// it.
    pub(crate) fn beneath(&self, field: &Self) -> Option<&[PathStep]> {
        let leads_there = self.0.iter().zip(&field.0).all(|(a, b)| a.covers(b));
        leads_there.then(|| self.0.get(field.0.len()..).unwrap_or_default())
    }

    /// The path up to the first step for which `is_end` holds.
    pub(crate) fn until(&self, is_end: impl Fn(&PathStep) -> bool) -> Self {
        Self(
            self.0
                .iter()
                .take_while(|step| !is_end(step))
                .cloned()
                .collect(),
        )
    }

    /// The smallest field around this one that a patch can put back.
    pub(crate) fn restorable(&self) -> Self {
        self.until(|step| !step.is_stable())
    }

    pub(crate) fn first(&self, steps: usize) -> Self {
        Self(self.0.iter().take(steps).cloned().collect())
    }

    /// Whether the path begins with these field names.
    pub(crate) fn starts_with(&self, names: &[&str]) -> bool {
        names.len() <= self.0.len()
            && names
                .iter()
                .zip(&self.0)
                .all(|(name, step)| matches!(step, PathStep::Field(field) if field == name))
    }

    /// The same path with its first field renamed, if that field is `from`.
    pub(crate) fn rerooted(&self, from: &str, to: &str) -> Option<Self> {
        if !self.starts_with(&[from]) {
            return None;
        }
        let rest = self.0.get(1..)?;
        Some(Self([&[PathStep::field(to)], rest].concat()))
    }

    /// The first value in `object` that the path names.
    pub(crate) fn find<'v>(&self, object: &'v Value) -> Option<&'v Value> {
        self.0.iter().try_fold(object, |value, step| match step {
            PathStep::Field(name) => value.get(name.as_str()),
            _ => value.get(step.position_in(value.as_array()?)?),
        })
    }

    /// Removes the field from `object`, and with it any map that it leaves empty.
    pub(crate) fn remove_from(&self, object: &mut Value) -> bool {
        remove(&self.0, object)
    }
}

fn remove(steps: &[PathStep], value: &mut Value) -> bool {
    match (steps, value) {
        ([PathStep::Field(name)], Value::Object(members)) => {
            members.remove(name.as_str()).is_some()
        }
        ([PathStep::Field(name), rest @ ..], Value::Object(members)) => {
            let name = name.as_str();
            let Some(child) = members.get_mut(name) else {
                return false;
            };
            let removed = remove(rest, child);
            if removed && child.as_object().is_some_and(serde_json::Map::is_empty) {
                members.remove(name);
            }
            removed
        }
        ([step], Value::Array(items)) => {
            let Some(position) = step.position_in(items) else {
                return false;
            };
            items.remove(position);
            true
        }
        ([step, rest @ ..], Value::Array(items)) => step
            .position_in(items)
            .and_then(|at| items.get_mut(at))
            .is_some_and(|item| remove(rest, item)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_covers_what_lies_beneath_it() {
        for (rule, field, covered) in [
            ("spec", "spec.replicas", true),
            ("spec.replicas", "spec", false),
            ("spec.rep", "spec.replicas", false),
            ("a[*].b", r#"a[name="x"].b.c"#, true),
            ("a[*]", "a.key", true),
            ("a[port=80]", r#"a[port=80.0,protocol="TCP"].name"#, true),
            ("a[port=80]", r#"a[port="80"]"#, false),
            (r#"a["*"]"#, "a.key", false),
        ] {
            let (a, b): (FieldPath, FieldPath) = (rule.parse().unwrap(), field.parse().unwrap());
            assert_eq!(a.covers(&b), covered, "{rule} and {field}");
        }
    }
}
