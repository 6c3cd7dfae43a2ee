//! YAML or JSON inside a string, which a path reaches into after `|`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::json::{Document, Json};

/// Parsing happens in the path of a write. Past these limits the string is one field.
const MAX_BYTES: usize = 256 << 10;
const MAX_DEPTH: usize = 32;
const MAX_ALIASES: usize = 100;
const MAX_NODES: usize = 50_000;

/// How an object stores its strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strings {
    Plain,
    /// As a Secret's `data` does.
    Base64,
}

/// The map or list that `value` holds as text. An absent or empty string holds an absent one.
pub(crate) fn parse(value: Json<'_>, strings: Strings) -> Option<Document<'static>> {
    let text = if value.exists() {
        value.as_str()?
    } else {
        "".into()
    };
    let text = match strings {
        Strings::Plain => text,
        Strings::Base64 => {
            let bytes = BASE64_STANDARD.decode(&*text).ok()?;
            String::from_utf8(bytes).ok()?.into()
        }
    };
    if text.len() > MAX_BYTES {
        return None;
    }
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_aliases: MAX_ALIASES,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_total_scalar_bytes: 4 * MAX_BYTES,
        },
    };
    match serde_saphyr::from_str_with_options(&text, options).ok()? {
        value @ (Value::Null | Value::Object(_) | Value::Array(_)) => Document::of(&value).ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_no_single_small_document_does_not_parse() {
        let doubling = (1..30)
            .map(|n| format!("a{n}: &a{n} [*a{}, *a{}]\n", n - 1, n - 1))
            .collect::<Vec<_>>()
            .concat();
        for (text, expected) in [
            (
                "\u{feff}# note\r\na: {b: 1}\r\n".to_owned(),
                Some(r#"{"a":{"b":1}}"#),
            ),
            (r#"[{"a": "no"}]"#.to_owned(), Some(r#"[{"a":"no"}]"#)),
            (String::new(), Some("null")),
            ("plain words".to_owned(), None),
            ("a: [unclosed".to_owned(), None),
            ("a: 1\na: 2".to_owned(), None),
            ("a: 1\n---\nb: 2".to_owned(), None),
            (format!("{}{}", "[".repeat(40), "]".repeat(40)), None),
            (format!("a: {}", "x".repeat(MAX_BYTES)), None),
            (format!("a0: &a0 x\n{doubling}"), None),
        ] {
            let string = Document::of(&text.as_str().into()).unwrap();
            let parsed = parse(string.root(), Strings::Plain);
            assert_eq!(
                parsed.as_ref().map(|document| document.root().raw()),
                expected,
                "{text:.40}"
            );
        }
    }
}
