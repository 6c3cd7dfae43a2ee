//! What an object, or the source that applies it, tells a tool.

use serde::Deserialize;

use crate::json::Json;
use crate::ownership::{Object, Place};

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields, rename_all_fields = "camelCase")]
pub(super) enum Condition {
    /// The annotation has exactly this value.
    Is { annotation: String, is: String },
    /// The annotation starts with this.
    Starts {
        annotation: String,
        starts_with: String,
    },
    /// The annotation is a list with commas that has this `KEY=VALUE`. If it has no such key, the
    /// first of these lists of the source that has the key decides.
    Lists {
        annotation: String,
        lists: String,
        #[serde(default)]
        or_else: Vec<String>,
    },
    /// The label or the annotation has this value, in any case.
    Says { key: String, says: String },
    /// The object does not have this annotation.
    Lacks { lacks: String },
    /// The field, such as `spec.prune`, has this value.
    Field { field: String, equals: String },
    /// The object is of this kind.
    Kind { kind: String },
}

fn at<'a>(object: Json<'a>, path: &str) -> Json<'a> {
    path.split('.').fold(object, Json::get)
}

fn has_the_same_key(option: &str, other: &str) -> bool {
    option.split('=').next() == other.split('=').next()
}

impl Condition {
    /// `source` is absent where it is not known.
    pub(super) fn any_holds(conditions: &[Self], object: &Object<'_>, source: Json<'_>) -> bool {
        conditions
            .iter()
            .any(|condition| condition.holds_for(object, source))
    }

    fn holds_for(&self, object: &Object<'_>, source: Json<'_>) -> bool {
        let annotations = object.map(Place::Annotations);
        match self {
            Self::Is { annotation, is } => annotations.get(annotation).text() == *is,
            Self::Starts {
                annotation,
                starts_with,
            } => annotations.get(annotation).text().starts_with(starts_with),
            Self::Lists {
                annotation,
                lists,
                or_else,
            } => {
                let own = annotations.get(annotation).text();
                let mut options: Vec<_> = own.split(',').map(|item| item.trim().into()).collect();
                for path in or_else {
                    options.extend(at(source, path).items().map(Json::text));
                }
                let first = options.iter().find(|item| has_the_same_key(item, lists));
                first.is_some_and(|item| item == lists)
            }
            Self::Says { key, says } => Place::BOTH.iter().any(|place| {
                let value = object.map(*place).get(key).text();
                value.eq_ignore_ascii_case(says)
            }),
            Self::Lacks { lacks } => object.exists() && !annotations.get(lacks).exists(),
            Self::Field { field, equals } => {
                at(object.json, field).raw().trim_matches('"') == equals
            }
            Self::Kind { kind } => object.kind == *kind,
        }
    }
}
