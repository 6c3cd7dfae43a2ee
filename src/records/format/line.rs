//! Finding records in a line of Tenure's own log or of the API server's audit log, bare or wrapped
//! by kubectl, a container runtime or a log store.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use crate::records::Record;

/// How often a record may have been quoted into a string.
const MAX_WRAPPINGS: usize = 4;

/// What one line of a log holds. If its parts differ, the variant that is listed last wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Line {
    /// A diagnostic, or an event of the API server's that Tenure had no part in.
    Other,
    /// Nothing that a log is known to hold.
    Unknown,
    Records,
    /// A record that cannot be read.
    Damaged,
}

type Found<'f> = &'f mut dyn FnMut(&Record<'_>);

/// An event of the API server's audit log.
#[derive(Deserialize)]
struct AuditEvent<'a> {
    #[serde(borrow)]
    stage: Cow<'a, str>,
    #[serde(borrow, default)]
    annotations: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
}

impl AuditEvent<'_> {
    fn is_real(&self) -> bool {
        matches!(
            &*self.stage,
            "RequestReceived" | "ResponseStarted" | "ResponseComplete" | "Panic"
        )
    }

    /// Only the annotations count: the bodies hold whatever users wrote.
    fn read(&self, found: Found<'_>) -> Line {
        // The API server repeats the annotations at every stage.
        if self.stage == "ResponseStarted" {
            return Line::Other;
        }
        let mut kind = Line::Other;
        for (key, list) in &self.annotations {
            // The API server puts the webhook's name in front of the key.
            if !key.ends_with("/decisions") {
                continue;
            }
            match serde_json::from_str::<Vec<Record<'_>>>(list) {
                Ok(records) => {
                    records.iter().for_each(&mut *found);
                    kind = kind.max(Line::Records);
                }
                Err(_) => kind = Line::Damaged,
            }
        }
        kind
    }
}

fn mentions(line: &[u8], words: &[&str]) -> bool {
    words
        .iter()
        .any(|word| memchr::memmem::find(line, word.as_bytes()).is_some())
}

/// Looks for words that are still there however often the record was quoted.
fn mentions_a_record(line: &[u8]) -> bool {
    mentions(line, &["\"Decision\"", "\"Decision\\", "requestUID"])
}

/// Calls `found` with each record in `line`.
pub(crate) fn parse_line(line: &[u8], mut found: impl FnMut(&Record<'_>)) -> Line {
    in_text(line, 0, &mut found)
}

fn in_text(line: &[u8], depth: usize, found: Found<'_>) -> Line {
    // `kubectl logs --prefix --timestamps` and container runtimes put text in front.
    let brace = if line.starts_with(b"[{") {
        None
    } else {
        memchr::memchr(b'{', line)
    };
    let json = brace
        .and_then(|start| line.get(start..))
        .unwrap_or(line)
        .trim_ascii_end();
    if let Ok(record) = serde_json::from_slice::<Record<'_>>(json)
        && record.kind == Record::KIND
    {
        found(&record);
        return Line::Records;
    }
    if let Ok(event) = serde_json::from_slice::<AuditEvent<'_>>(json)
        && event.is_real()
    {
        return event.read(found);
    }
    if mentions_a_record(line) {
        return if depth < MAX_WRAPPINGS {
            in_wrappers(json, depth, found)
        } else {
            Line::Damaged
        };
    }
    let is_known = json.is_empty()
        || mentions(line, &[" INFO ", " WARN ", "ERROR ", "DEBUG "])
        || (brace.is_some() && serde_json::from_slice::<serde::de::IgnoredAny>(json).is_ok());
    if is_known { Line::Other } else { Line::Unknown }
}

fn in_wrappers(json: &[u8], depth: usize, found: Found<'_>) -> Line {
    // A log store may keep a record twice, as text and parsed.
    let mut seen = HashSet::new();
    let mut kind = None;
    for wrapper in serde_json::Deserializer::from_slice(json).into_iter::<Value>() {
        let wrapped = match wrapper {
            Ok(value) => in_value(&value, depth, &mut |record| {
                if seen.insert(record.to_line()) {
                    found(record);
                }
            }),
            Err(_) => Some(Line::Damaged),
        };
        kind = kind.max(wrapped);
    }
    kind.unwrap_or(Line::Damaged)
}

/// Every store has its own name for the key, so all are searched. Nothing, if none is about a
/// record.
fn in_value(value: &Value, depth: usize, found: Found<'_>) -> Option<Line> {
    match value {
        Value::String(text) if mentions_a_record(text.as_bytes()) => {
            Some(in_text(text.as_bytes(), depth + 1, found))
        }
        Value::Array(items) => items
            .iter()
            .filter_map(|item| in_value(item, depth, found))
            .max(),
        Value::Object(members) if members.get("kind").is_some_and(|kind| kind == Record::KIND) => {
            let Ok(record) = Record::deserialize(value) else {
                return Some(Line::Damaged);
            };
            found(&record);
            Some(Line::Records)
        }
        Value::Object(members) => match AuditEvent::deserialize(value) {
            Ok(event) if event.is_real() => Some(event.read(found)),
            _ => members
                .values()
                .filter_map(|member| in_value(member, depth, found))
                .max(),
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// As the first release wrote it. It must stay readable.
    const RECORD: &str = r#"{"apiVersion":"tenure.dev/v1alpha1","kind":"Decision","time":"2026-12-25T16:31:06.981Z","requestUID":"90ac","policy":"production","mode":"Enforce","verdict":"Deny","reason":"FieldConflict","operation":"UPDATE","dryRun":false,"user":"alice","writer":null,"holder":"flux:kustomization/flux-system/apps","object":{"group":"apps","resource":"deployments","subresource":"","namespace":"shop","name":"web"},"fields":[{"path":"spec.replicas","holder":"flux:kustomization/flux-system/apps","resolution":"Error"}]}"#;

    #[test]
    fn records_are_found_wherever_they_are_logged() {
        let event = |list: &str| {
            json!({"kind": "Event", "stage": "ResponseComplete", "annotations": {"a.tenure.dev/decisions": list}})
                .to_string()
        };
        let parsed: Value = serde_json::from_str(RECORD).unwrap();
        let stored = json!({"kind": "Event", "stage": "ResponseComplete", "requestObject": {"data": {"a": RECORD}}});
        for (line, kind, count) in [
            (format!("{RECORD}\r\n"), Line::Records, 1),
            (format!("\u{feff}{RECORD}"), Line::Records, 1),
            (
                format!("[pod/tenure-1/tenure] 2026-12-25T16:31:07Z {RECORD}"),
                Line::Records,
                1,
            ),
            (event(&format!("[{RECORD},{RECORD}]")), Line::Records, 2),
            (event("[{"), Line::Damaged, 0),
            (
                r#"{"kind":"Event","stage":"ResponseComplete"}"#.to_owned(),
                Line::Other,
                0,
            ),
            (
                "2026-12-25T16:31:07Z  INFO serving at={a}".to_owned(),
                Line::Other,
                0,
            ),
            ("\n".to_owned(), Line::Other, 0),
            ("kind: ConfigMap".to_owned(), Line::Unknown, 0),
            (RECORD.replace("Enforce", "Odd"), Line::Damaged, 0),
            (RECORD.split_at(90).0.to_owned(), Line::Damaged, 0),
            (RECORD.split_at(60).1.to_owned(), Line::Damaged, 0),
            (
                format!("2026-12-25T16:31:07.1Z stdout F {RECORD}"),
                Line::Records,
                1,
            ),
            (
                json!({"log": format!("{RECORD}\n"), "stream": "stdout"}).to_string(),
                Line::Records,
                1,
            ),
            (
                json!({"log": "2026-12-25T16:31:07Z  INFO serving\n"}).to_string(),
                Line::Other,
                0,
            ),
            (
                json!({"log": RECORD.split_at(90).0}).to_string(),
                Line::Damaged,
                0,
            ),
            (
                json!({"log": RECORD.split_at(60).1}).to_string(),
                Line::Damaged,
                0,
            ),
            (
                json!({"log": RECORD, "parsed": parsed}).to_string(),
                Line::Records,
                1,
            ),
            (
                json!({"_source": {"message": json!({"log": RECORD}).to_string()}}).to_string(),
                Line::Records,
                1,
            ),
            (
                json!({"message": event(&format!("[{RECORD}]"))}).to_string(),
                Line::Records,
                1,
            ),
            (
                format!(r#"{{"payload":{}}}"#, event(&format!("[{RECORD}]"))),
                Line::Records,
                1,
            ),
            (format!("[{RECORD}]"), Line::Records, 1),
            (format!(r#"{{"a":{RECORD}}}{{"log":"#), Line::Damaged, 1),
            // What someone stores in a ConfigMap is no record.
            (stored.to_string(), Line::Other, 0),
            (
                json!({"message": stored.to_string()}).to_string(),
                Line::Other,
                0,
            ),
            (json!({"payload": stored}).to_string(), Line::Other, 0),
        ] {
            let mut found = Vec::new();
            assert_eq!(
                parse_line(line.as_bytes(), |record| found.push(record.to_line())),
                kind,
                "{line}"
            );
            assert_eq!(found, vec![RECORD; count], "{line}");
        }
    }
}
