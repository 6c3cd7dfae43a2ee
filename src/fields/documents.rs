//! Reading and writing YAML and JSON documents. Every file that users hand to Tenure comes
//! through here.

use serde::Serialize;
use serde_json::Value;

/// How much longer aliases may make a text.
const MAX_ALIASED_BYTES: usize = 64 << 20;

/// The documents in a text, without the empty ones.
pub(crate) fn parse(text: &str) -> Result<Vec<Value>, String> {
    // Files that were joined into one each bring their byte order mark.
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\n\u{feff}", "\n");
    let documents = json_objects(&text).unwrap_or_else(|| yaml_documents(&text))?;
    Ok(documents
        .into_iter()
        .filter(|document| !document.is_null())
        .collect())
}

/// JSON objects one after another, as jq prints them, are the one form of JSON that is not YAML.
fn json_objects(text: &str) -> Option<Result<Vec<Value>, String>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let first = values.next()?.ok().filter(Value::is_object)?;
    let has_second = text
        .get(values.byte_offset()..)?
        .trim_start()
        .starts_with('{');
    if !has_second {
        return None;
    }
    let objects: Result<Vec<Value>, _> = std::iter::once(Ok(first)).chain(values).collect();
    Some(objects.map_err(|error| error.to_string()))
}

fn yaml_documents(text: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        // As kubectl reads them: `defaultMode: 0644` is octal.
        legacy_octal_numbers: true,
        // A rendered chart full of CRDs is far above the default budget. What aliases add stays
        // limited.
        budget: serde_saphyr::budget! {
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: text.len().saturating_add(MAX_ALIASED_BYTES),
            enforce_alias_anchor_ratio: false,
            max_depth: 120,
        },
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        error
            .to_string()
            .replace(", set DuplicateKeyPolicy in Options if acceptable", "")
    })
}

/// The objects in a text: its documents, with each `List` replaced by its items.
pub(crate) fn objects(text: &str) -> Result<Vec<Value>, String> {
    fn flatten(mut document: Value, objects: &mut Vec<Value>) {
        let is_list = document
            .get("kind")
            .and_then(Value::as_str)
            .is_some_and(|kind| kind.ends_with("List"));
        if is_list
            && let Some(items) = document.get_mut("items")
            && items.is_array()
        {
            document = items.take();
        }
        match document {
            Value::Array(items) => items.into_iter().for_each(|item| flatten(item, objects)),
            object => objects.push(object),
        }
    }
    let mut objects = Vec::new();
    flatten(parse(text)?.into(), &mut objects);
    Ok(objects)
}

pub(crate) fn to_yaml(value: &impl Serialize) -> Result<String, serde_saphyr::SerializeError> {
    serde_saphyr::to_string_with_options(
        value,
        serde_saphyr::ser_options! { compact_list_indent: true },
    )
}

/// As in the API server, a key with no value is a key left out.
pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => members.retain(|_, member| {
            drop_nulls(member);
            !member.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn files_as_people_save_them_read_like_clean_ones() {
        for text in [
            "a: 1\n---\nb: 2\n",
            "\u{feff}---\r\na: 1\r\n---\r\n# nothing\r\n---\r\nb: 2\r\n---\r\n",
            "kind: List\nitems:\n- a: 1\n- b: 2",
            "\u{feff}{\"kind\": \"WidgetList\",\r\n\t\"items\": [{\"a\": 1}, {\"b\": 2}]}",
            r#"[{"a": 1}, {"b": 2}]"#,
            r#"{"a": 1}{"b": 2}"#,
            "\u{feff}{\r\n  \"a\": 1\r\n}\r\n\u{feff}{\"b\": 2}\r\n",
            "{\"a\": 1}\n---\n{b: 2}",
            "a: 1\n---\n\u{feff}b: 2\n",
            "a: 1\n\u{feff}---\n\u{feff}# second\nb: 2\n",
        ] {
            assert_eq!(
                objects(text).unwrap(),
                [json!({"a": 1}), json!({"b": 2})],
                "{text:?}"
            );
        }
    }

    #[test]
    fn scalars_read_as_kubectl_reads_them() {
        assert_eq!(
            objects("mode: 0644\nbig: 9007199254740993").unwrap(),
            [json!({"mode": 420, "big": 9_007_199_254_740_993_u64})]
        );
    }

    #[test]
    fn an_anchor_may_be_used_often_but_not_to_fill_the_memory() {
        let aliased =
            |value: &str, times| parse(&format!("- &a {value}\n{}", "- *a\n".repeat(times)));
        assert_eq!(
            aliased("{b: 1}", 150).unwrap(),
            [Value::from(vec![json!({"b": 1}); 151])]
        );
        assert!(aliased(&"x".repeat(100_000), 1000).is_err());
        assert!(aliased(&format!("[{}]", "x,".repeat(1000)), 2000).is_err());
    }

    #[test]
    fn a_broken_object_among_several_is_found_by_its_line() {
        let error = objects("{\"a\": 1}\n{\"b\": 2}\n{\"c\": }").unwrap_err();
        assert!(error.contains("line 3"), "{error}");
    }

    #[test]
    fn an_error_gives_the_line_and_no_value() {
        let error = objects("password: hunter2\npassword: hunter3\n").unwrap_err();
        assert!(
            error.contains("line 2") && !error.contains("hunter") && !error.contains("Options"),
            "{error}"
        );
    }
}
