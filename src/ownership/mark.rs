//! The labels and annotations with which tools mark their objects.

use std::borrow::Cow;

use super::{Entry, Object};
use crate::fields::FieldPath;
use crate::fields::touched::has_field;

pub(crate) static HAND_OVER_TO: Mark = Mark::annotation("tenure.dev/hand-over-to");
pub(crate) static UNLOCK_REASON: Mark = Mark::annotation("tenure.dev/unlock-reason");
pub(crate) static UNLOCKED_UNTIL: Mark = Mark::annotation("tenure.dev/unlocked-until");
pub(crate) static OWN_ANNOTATIONS: Mark = Mark::annotation("tenure.dev/");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Labels,
    Annotations,
}

impl Place {
    pub(crate) const BOTH: [Self; 2] = [Self::Labels, Self::Annotations];

    /// Its field in `metadata`.
    pub(crate) fn field(self) -> &'static str {
        match self {
            Self::Labels => "labels",
            Self::Annotations => "annotations",
        }
    }

    pub(crate) fn path(self, key: &str) -> FieldPath {
        FieldPath::of_fields(["metadata", self.field(), key])
    }
}

/// The key of a label or an annotation. One that ends in `/` stands for all with that prefix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark {
    pub(crate) place: Place,
    pub(crate) key: Cow<'static, str>,
}

impl Mark {
    pub(crate) const fn label(key: &'static str) -> Self {
        Self { place: Place::Labels, key: Cow::Borrowed(key) }
    }

    pub(crate) const fn annotation(key: &'static str) -> Self {
        Self { place: Place::Annotations, key: Cow::Borrowed(key) }
    }

    pub(crate) fn covers(&self, place: Place, key: &str) -> bool {
        place == self.place && if self.key.ends_with('/') { key.starts_with(&*self.key) } else { key == self.key }
    }

    pub(crate) fn is_owned_by(&self, entry: &Entry<'_>) -> bool {
        has_field(entry.fields, &["metadata", self.place.field(), &self.key])
    }
}

/// One way in which a tool claims an object.
#[derive(Clone, Debug)]
pub(crate) struct Marking {
    /// The marks that say which instance it is. The first is always there.
    pub(crate) keys: Cow<'static, [Mark]>,
    /// Marks that the tool writes along with them.
    pub(crate) companions: &'static [Mark],
    /// Marks get copied to child objects. They count if they name the object itself, which
    /// `instance` then checks, or else if the tool's own entry owns them.
    pub(crate) names_itself: bool,
    /// The instance that the keys' values stand for. A missing value is empty.
    pub(crate) instance: fn(&[Cow<'_, str>], &Object<'_>) -> Option<String>,
    /// The reverse: the values that an instance writes.
    pub(crate) values: fn(&str, &Object<'_>) -> Option<Vec<String>>,
}

impl Marking {
    /// A single mark whose value is the instance.
    pub(super) fn by_key(key: Mark) -> Self {
        Self {
            keys: vec![key].into(),
            companions: &[],
            names_itself: false,
            instance: |values, _| values.first().map(ToString::to_string),
            values: |instance, _| Some(vec![instance.to_owned()]),
        }
    }

    pub(crate) fn covers(&self, place: Place, key: &str) -> bool {
        self.keys.iter().chain(self.companions).any(|mark| mark.covers(place, key))
    }
}

/// `NS/NAME` from a name and a namespace.
pub(super) fn qualified(values: &[Cow<'_, str>]) -> Option<String> {
    match values {
        [name, namespace] if !namespace.is_empty() => Some(format!("{namespace}/{name}")),
        _ => None,
    }
}

/// The name and the namespace in `NS/NAME`.
pub(super) fn unqualified(instance: &str) -> Option<Vec<String>> {
    instance.split_once('/').map(|(namespace, name)| vec![name.to_owned(), namespace.to_owned()])
}
