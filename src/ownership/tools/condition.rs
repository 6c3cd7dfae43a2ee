//! What a label or an annotation tells a tool.

use serde::Deserialize;

use crate::ownership::{Object, Place};

#[derive(Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(super) enum Condition {
    /// The annotation has exactly this value.
    Is { annotation: String, is: String },
    /// The annotation is a list with commas that has this item.
    Lists { annotation: String, lists: String },
    /// The label or the annotation has this value, in any case.
    Says { key: String, says: String },
}

impl Condition {
    pub(super) fn any_holds(conditions: &[Self], object: &Object<'_>) -> bool {
        conditions
            .iter()
            .any(|condition| condition.holds_for(object))
    }

    fn holds_for(&self, object: &Object<'_>) -> bool {
        let value = |place, key: &str| object.map(place).get(key).text();
        match self {
            Self::Is { annotation, is } => value(Place::Annotations, annotation) == *is,
            Self::Lists { annotation, lists } => value(Place::Annotations, annotation)
                .split(',')
                .any(|item| item.trim() == lists),
            Self::Says { key, says } => Place::BOTH
                .iter()
                .any(|place| value(*place, key).eq_ignore_ascii_case(says)),
        }
    }
}
