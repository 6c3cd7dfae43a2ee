//! An object as YAML lines, each of which knows its field.

use crate::commands::shared::wording::is_yaml_word;
use crate::fields::text::{clipped, quoted};
use crate::fields::{FieldPath, MAX_PATH_DEPTH, PathStep, Shape};
use crate::json::Json;
use crate::ownership::Object;
use crate::simulator::{ATOMIC_MAPS, DEFAULTED_STRUCTS};

const MAX_VALUE_LENGTH: usize = 100;
const HIDDEN: &str = "<hidden>";

/// A scalar, or a list or map that is owned whole.
pub(super) struct Field {
    pub(super) path: FieldPath,
    /// The way there by names and positions, since items may share a key.
    pub(super) place: Vec<PathStep>,
    /// Owning an empty map does not close it, unless it is atomic.
    pub(super) is_open_map: bool,
}

pub(super) struct YamlLine {
    pub(super) text: String,
    /// The position of its field, if it has one.
    pub(super) field: Option<usize>,
}

/// `is_public` says which of a Secret's annotations may be shown: several tools copy the whole
/// manifest into one.
pub(super) fn lines(
    object: &Object<'_>,
    shape: &Shape<'_>,
    is_public: &dyn Fn(&str) -> bool,
) -> (Vec<YamlLine>, Vec<Field>) {
    let mut writer = YamlWriter {
        shape,
        is_secret: object.is_secret(),
        is_workload: object.group() == "apps",
        is_public,
        path: Vec::new(),
        place: Vec::new(),
        lines: Vec::new(),
        fields: Vec::new(),
    };
    writer.members(object.json, "", "", true);
    (writer.lines, writer.fields)
}

struct YamlWriter<'a> {
    shape: &'a Shape<'a>,
    is_secret: bool,
    is_workload: bool,
    is_public: &'a dyn Fn(&str) -> bool,
    path: Vec<PathStep>,
    place: Vec<PathStep>,
    lines: Vec<YamlLine>,
    fields: Vec<Field>,
}

fn text_of(text: &str) -> String {
    if is_yaml_word(text, "-_./:") {
        text.to_owned()
    } else {
        quoted(text)
    }
}

impl YamlWriter<'_> {
    fn is_hidden(&self) -> bool {
        self.is_secret
            && match self.path.as_slice() {
                [PathStep::Field(top), ..] if top == "data" || top == "stringData" => true,
                [_, PathStep::Field(map), PathStep::Field(key), ..] => {
                    map == "annotations" && !(self.is_public)(key)
                }
                _ => false,
            }
    }

    /// `field` is the value on the line, if that is a field.
    fn push(&mut self, text: String, field: Option<Json<'_>>) {
        let Some(value) = field else {
            self.lines.push(YamlLine { text, field: None });
            return;
        };
        let is_atomic = matches!(self.path.last(), Some(PathStep::Field(name)) if ATOMIC_MAPS.contains(&&**name));
        self.lines.push(YamlLine {
            text,
            field: Some(self.fields.len()),
        });
        self.fields.push(Field {
            path: FieldPath::from_steps(self.path.as_slice()),
            place: self.place.clone(),
            is_open_map: value.is_object() && !value.has_children() && !is_atomic,
        });
    }

    fn scalar(&self, value: Json<'_>) -> String {
        match value.as_str() {
            _ if self.is_hidden() => HIDDEN.to_owned(),
            Some(text) => text_of(&clipped(&text, MAX_VALUE_LENGTH)),
            None => clipped(value.raw(), MAX_VALUE_LENGTH).into_owned(),
        }
    }

    /// `first` starts the first line and `indent` the others. They differ in a list item.
    fn members(&mut self, object: Json<'_>, first: &str, indent: &str, has_fields: bool) {
        let is_metadata = self.path == [PathStep::field("metadata")];
        let shown = object
            .members()
            .filter(|(name, _)| !(is_metadata && name == "managedFields"));
        for (position, (name, value)) in shown.enumerate() {
            let prefix = if position == 0 { first } else { indent };
            let key = format!("{prefix}{}:", text_of(&name));
            let is_struct = self.is_workload && DEFAULTED_STRUCTS.contains(&&*name);
            self.place.push(PathStep::field(&*name));
            self.path.push(PathStep::field(name));
            if !value.has_children() || self.path.len() >= MAX_PATH_DEPTH {
                self.push(
                    format!("{key} {}", self.scalar(value)),
                    has_fields.then_some(value),
                );
            } else if value.is_object() {
                let is_atomic = !is_struct && self.shape.looks_atomic(&self.path);
                self.push(key, (has_fields && is_atomic).then_some(value));
                let indent = format!("{indent}  ");
                self.members(value, &indent, &indent, has_fields && !is_atomic);
            } else {
                self.items(key, value, indent, has_fields);
            }
            self.path.pop();
            self.place.pop();
        }
    }

    fn items(&mut self, key: String, list: Json<'_>, indent: &str, has_fields: bool) {
        let kind = if has_fields {
            self.shape.list_kind(&self.path, list.items())
        } else {
            None
        };
        self.push(key, (has_fields && kind.is_none()).then_some(list));
        for (position, item) in list.items().enumerate() {
            let step = kind.as_ref().and_then(|kind| kind.step(position, item));
            let is_field = step.is_some();
            self.place.push(PathStep::Index(position));
            self.path.push(step.unwrap_or(PathStep::Index(position)));
            if item.is_object() && item.has_children() {
                self.members(
                    item,
                    &format!("{indent}- "),
                    &format!("{indent}  "),
                    is_field,
                );
            } else {
                self.push(
                    format!("{indent}- {}", self.scalar(item)),
                    is_field.then_some(item),
                );
            }
            self.path.pop();
            self.place.pop();
        }
    }
}
