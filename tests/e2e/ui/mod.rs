//! `tenure ui`

mod access;
mod browsing;

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::lab::objects::with;

const SAMPLE: &str = "examples/audit/decisions.jsonl";

/// A page of the history from a replica that has served for ten days, with a record for each patch
/// and its age in hours.
fn earlier_days(records: &[(i64, Value)]) -> Value {
    let ago = |hours| Timestamp::now() - SignedDuration::from_hours(hours);
    let line = |(hours, patch): &(i64, Value)| {
        let record = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "Decision", "time": ago(*hours),
            "policy": "trial", "mode": "Warn", "verdict": "Deny", "reason": "FieldConflict", "operation": "UPDATE"});
        with(&record, patch).to_string() + "\n"
    };
    let text: String = records.iter().map(line).collect();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    let serving = json!([{"replica": "earlier", "from": ago(240), "until": ago(0) + SignedDuration::from_mins(1), "stopped": true}]);
    let header =
        json!({"from": ago(240), "until": ago(0), "textBytes": text.len(), "serving": serving});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "earlier", "labels": {"tenure.dev/history": "v1"}},
        "data": {"page.json": header.to_string()},
        "binaryData": {"records.jsonl.gz": BASE64_STANDARD.encode(encoder.finish().unwrap())}})
}
