//! Finding records in Tenure's own log, in `kubectl logs` output and in the API server's audit log.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use serde::Deserialize;

use super::Record;

/// Above an API server's audit event with both bodies in it.
const MAX_LINE: u64 = 32 << 20;

/// What one line of a log holds.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Line {
    Records,
    /// A diagnostic, or an event of the API server's that Tenure had no part in.
    Other,
    Damaged,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, default)]
    stage: Cow<'a, str>,
    #[serde(borrow, default)]
    annotations: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
}

/// Calls `found` with each record in `line`.
pub(crate) fn parse_line(line: &[u8], mut found: impl FnMut(&Record<'_>)) -> Line {
    let mentions = |text: &str| memchr::memmem::find(line, text.as_bytes()).is_some();
    // `kubectl logs --prefix --timestamps` puts text in front.
    let json = memchr::memchr(b'{', line).and_then(|start| line.get(start..)).unwrap_or_default().trim_ascii_end();
    if let Ok(record) = serde_json::from_slice::<Record<'_>>(json)
        && record.kind == Record::KIND
    {
        found(&record);
        return Line::Records;
    }
    let Ok(event) = serde_json::from_slice::<Event<'_>>(json) else {
        let is_diagnostic =
            [" INFO ", " WARN ", "ERROR ", "DEBUG "].into_iter().any(mentions) && !mentions("\"requestUID\"");
        return if line.trim_ascii().is_empty() || is_diagnostic { Line::Other } else { Line::Damaged };
    };
    // The API server puts the webhook's name in front of the key, and repeats it at every stage.
    let mut lists = event
        .annotations
        .iter()
        .filter(|(key, _)| key.ends_with("/decisions") && event.stage != "ResponseStarted")
        .peekable();
    if lists.peek().is_none() {
        return if event.stage.is_empty() && (mentions("\"Decision\"") || mentions("requestUID")) {
            Line::Damaged
        } else {
            Line::Other
        };
    }
    let mut kind = Line::Records;
    for (_, list) in lists {
        match serde_json::from_str::<Vec<Record<'_>>>(list) {
            Ok(records) => records.iter().for_each(&mut found),
            Err(_) => kind = Line::Damaged,
        }
    }
    kind
}

/// A log file, or standard input for `-`, unpacked if it is gzipped.
pub(crate) fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut reader = BufReader::with_capacity(1 << 16, source);
    let is_gzipped = reader.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    Ok(if is_gzipped { Box::new(BufReader::new(MultiGzDecoder::new(reader))) } else { Box::new(reader) })
}

/// Reads the next line into `line`, and says whether there was one. An endless line is cut short.
pub(crate) fn next_line(reader: &mut dyn BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    if reader.take(MAX_LINE).read_until(b'\n', line)? as u64 == MAX_LINE && !line.ends_with(b"\n") {
        reader.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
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
        for (line, kind, count) in [
            (format!("{RECORD}\r\n"), Line::Records, 1),
            (format!("\u{feff}{RECORD}"), Line::Records, 1),
            (format!("[pod/tenure-1/tenure] 2026-12-25T16:31:07Z {RECORD}"), Line::Records, 1),
            (event(&format!("[{RECORD},{RECORD}]")), Line::Records, 2),
            (event("[{"), Line::Damaged, 0),
            (r#"{"kind":"Event","stage":"ResponseComplete"}"#.to_owned(), Line::Other, 0),
            ("2026-12-25T16:31:07Z  INFO serving at={a}".to_owned(), Line::Other, 0),
            ("\n".to_owned(), Line::Other, 0),
            (RECORD.replace("Enforce", "Odd"), Line::Damaged, 0),
            (RECORD.split_at(90).0.to_owned(), Line::Damaged, 0),
            (RECORD.split_at(90).1.to_owned(), Line::Damaged, 0),
        ] {
            let mut found = Vec::new();
            assert_eq!(parse_line(line.as_bytes(), |record| found.push(record.to_line())), kind, "{line}");
            assert_eq!(found, vec![RECORD; count], "{line}");
        }
    }
}
