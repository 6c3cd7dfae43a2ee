//! Audit records: their format, where they are written, and how they are read again.

pub(crate) mod format;
pub(crate) mod report;
pub(crate) mod store;

pub(crate) use format::line::{Line, parse_line};
pub(crate) use format::pieces::Pieces;
pub(crate) use format::record::{Record, RecordedObject};
pub(crate) use format::wording::{against, detail};
pub(crate) use report::fights::{Fight, Fights};
pub(crate) use report::follow::Follower;
pub(crate) use report::unfolding::{SharedRecord, TimedRecord, Unfolder};
pub(crate) use report::write::RecordedWrite;
pub(crate) use store::file::RotatingFile;
pub(crate) use store::sink::Sink;

/// The line of a refusal at this time, with `patches` merged in.
#[cfg(test)]
pub(crate) fn sample(millisecond: i64, patches: &[&serde_json::Value]) -> String {
    let mut record = serde_json::json!({
        "apiVersion": "",
        "kind": "Decision",
        "policy": "p",
        "mode": "Enforce",
        "time": jiff::Timestamp::from_millisecond(millisecond).unwrap(),
        "verdict": "Deny",
        "reason": "FieldConflict",
        "operation": "UPDATE",
        "user": "alice",
        "object": {"resource": "configmaps", "namespace": "shop", "name": "cfg"},
        "fields": [{"path": "a", "holder": "flux", "resolution": "Error"}],
    });
    for patch in patches {
        json_patch::merge(&mut record, patch);
    }
    record.to_string()
}
