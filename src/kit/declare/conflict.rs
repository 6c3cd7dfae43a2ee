//! Fields that a declaration was refused.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt;

use crate::fields::FieldPath;

/// Fields under an `Error` policy that another writer has changed, on one object or several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldConflict(Vec<(String, BTreeSet<FieldPath>)>);

impl FieldConflict {
    pub(super) fn new(object: String, fields: BTreeSet<FieldPath>) -> Option<Self> {
        (!fields.is_empty()).then(|| Self(vec![(object, fields)]))
    }

    /// Each refused field with its object, which reads `Kind namespace/name`.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &FieldPath)> {
        self.0
            .iter()
            .flat_map(|(object, fields)| fields.iter().map(move |field| (object.as_str(), field)))
    }

    /// The field conflict that `error` is or was caused by. The API server's own conflict is none.
    #[must_use]
    pub fn find<'e>(error: &'e (dyn Error + 'static)) -> Option<&'e Self> {
        std::iter::successors(Some(error), |error| (*error).source())
            .find_map(<dyn Error>::downcast_ref)
    }

    /// One conflict that names each field once, or nothing if there are no conflicts.
    pub fn join(conflicts: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut joined: Vec<(String, BTreeSet<FieldPath>)> = Vec::new();
        for (object, fields) in conflicts.into_iter().flat_map(|conflict| conflict.0) {
            match joined.iter_mut().find(|(known, _)| *known == object) {
                Some((_, known)) => known.extend(fields),
                None => joined.push((object, fields)),
            }
        }
        (!joined.is_empty()).then_some(Self(joined))
    }
}

impl fmt::Display for FieldConflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for (object, fields) in &self.0 {
            let fields: Vec<_> = fields.iter().map(ToString::to_string).collect();
            let fields = fields.join(", ");
            write!(f, "{separator}{object}: another writer changed {fields}")?;
            separator = "\n";
        }
        Ok(())
    }
}

impl Error for FieldConflict {}

#[cfg(test)]
mod tests {
    use super::*;

    fn conflict(object: &str, fields: &[&str]) -> FieldConflict {
        FieldConflict::new(
            object.to_owned(),
            fields.iter().map(|field| field.parse().unwrap()).collect(),
        )
        .unwrap()
    }

    #[test]
    fn joining_names_each_field_once() {
        let joined = FieldConflict::join([
            conflict("B b", &["y", "x"]),
            conflict("A a", &["x"]),
            conflict("B b", &["y", "z"]),
        ]);
        assert_eq!(
            joined.unwrap().to_string(),
            "B b: another writer changed x, y, z\nA a: another writer changed x"
        );
        assert_eq!(FieldConflict::join([]), None);
    }

    #[test]
    fn a_wrapped_conflict_is_found() {
        let wrapped = anyhow::Error::new(conflict("A a", &["x"])).context("reconciling");
        assert_eq!(
            FieldConflict::find(wrapped.as_ref()),
            Some(&conflict("A a", &["x"]))
        );
        assert_eq!(FieldConflict::find(&fmt::Error), None);
    }
}
