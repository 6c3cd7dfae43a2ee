//! The keys and nodes of FieldsV1, the JSON in which `managedFields` lists fields.

use serde_json::Value;

use super::{Literal, PathStep};
use crate::json::Json;

/// A text that is not FieldsV1. It never quotes the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not FieldsV1: {0}")]
pub struct FieldsV1Error(pub(super) String);

fn malformed_key() -> FieldsV1Error {
    FieldsV1Error("a key is malformed".to_owned())
}

/// The step that a FieldsV1 key names. Keys of an unknown kind are skipped, as the API server does.
pub(super) fn decode_step(key: &str) -> Result<Option<PathStep>, FieldsV1Error> {
    let (kind, text) = key.split_once(':').ok_or_else(malformed_key)?;
    let step = match kind {
        "f" => PathStep::field(text),
        "k" => decode_item_key(text)?,
        "v" => PathStep::Value(Literal::new(decode_value(text)?)),
        "i" => PathStep::Index(text.parse().map_err(|_| malformed_key())?),
        _ if kind.chars().count() == 1 => return Ok(None),
        _ => return Err(malformed_key()),
    };
    Ok(Some(step))
}

fn decode_item_key(text: &str) -> Result<PathStep, FieldsV1Error> {
    if let Some(name) = plain_name(text) {
        return Ok(PathStep::key([(
            "name".to_owned(),
            Literal::new(name.into()),
        )]));
    }
    match decode_value(text)? {
        Value::Object(fields) if !fields.is_empty() => {
            let fields = fields
                .into_iter()
                .map(|(name, value)| (name, Literal::new(value)));
            Ok(PathStep::key(fields))
        }
        _ => Err(malformed_key()),
    }
}

fn decode_value(text: &str) -> Result<Value, FieldsV1Error> {
    serde_json::from_str(text).map_err(|_| malformed_key())
}

/// `web` of `{"name":"web"}`. Most keys are like that, and need no parser.
fn plain_name(key: &str) -> Option<&str> {
    let name = key.strip_prefix(r#"{"name":""#)?.strip_suffix(r#""}"#)?;
    name.bytes()
        .all(|byte| !matches!(byte, b'"' | b'\\' | ..b' '))
        .then_some(name)
}

/// Whether unparsed FieldsV1 has nothing beneath this node.
pub(super) fn is_leaf(node: Json<'_>) -> bool {
    node.members().all(|(key, _)| key == ".")
}

/// Whether the node is a member itself, and does not only lead to some.
pub(super) fn has_own_member(node: Json<'_>) -> bool {
    node.exists() && (!node.has_children() || node.get(".").exists())
}

pub(super) fn encode_step(step: &PathStep) -> String {
    match step {
        PathStep::Field(name) => format!("f:{name}"),
        PathStep::Key(fields) => {
            let key: Value = fields
                .iter()
                .map(|(name, value)| (name.as_str(), value.value().clone()))
                .collect();
            format!("k:{key}")
        }
        PathStep::Value(value) => format!("v:{}", value.value()),
        PathStep::Index(index) => format!("i:{index}"),
        PathStep::Any => "*:".to_owned(),
        PathStep::Embedded => "|:".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_reads_the_same_however_it_is_spaced() {
        for name in [
            "web",
            "",
            "é",
            r"w\u0065b",
            r#"a\"}"#,
            r#"a","port":"b"#,
            "a\"",
            "a\\",
            "a\n",
        ] {
            let [tight, spaced] =
                ["", " "].map(|space| decode_step(&format!(r#"k:{{{space}"name":"{name}"}}"#)));
            assert_eq!(tight, spaced, "{name}");
        }
    }
}
