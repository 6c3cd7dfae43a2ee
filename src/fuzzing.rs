//! What must hold for any input. The targets in `.fuzz/` call these, and a test replays their seeds
//! and findings.

#![expect(
    clippy::unwrap_used,
    clippy::missing_panics_doc,
    reason = "a panic is how a finding is reported"
)]

use std::sync::LazyLock;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::commands::audit::Filter;
use crate::commands::audit::counter::Counter;
use crate::fields::{FieldPath, FieldSet};
use crate::json::Document;
use crate::ownership::PolicySet;
use crate::records::{Record, parse_line};
use crate::verdict::{Answer, Context, LookedUp, Review, Route};

fn round_trips<T: std::str::FromStr + ToString + PartialEq + std::fmt::Debug>(input: &[u8]) {
    if let Some(value) = str::from_utf8(input)
        .ok()
        .and_then(|text| text.parse::<T>().ok())
    {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}

/// A path prints as a text that parses to the same path.
pub fn path(input: &[u8]) {
    round_trips::<FieldPath>(input);
}

/// A set prints as a text that parses to the same set.
pub fn fields_v1(input: &[u8]) {
    round_trips::<FieldSet>(input);
}

/// Both ways to scan agree and take only JSON, a patch applies, and a record can be read back.
pub fn review(input: &[u8]) {
    static POLICIES: LazyLock<PolicySet> = LazyLock::new(|| {
        let mut policies = PolicySet::default();
        policies
            .read("policy.yaml", include_str!("../.fuzz/policy.yaml"))
            .unwrap();
        policies
    });
    let Ok(text) = str::from_utf8(input) else {
        return;
    };
    assert_eq!(
        Document::parse_review(text).ok(),
        Document::parse(text).ok()
    );
    let Ok(document) = Review::scan(input) else {
        return;
    };
    serde_json::from_slice::<IgnoredAny>(input).unwrap();
    let Ok(review) = Review::new(document.root()) else {
        return;
    };
    let now = Timestamp::UNIX_EPOCH;
    let policies: Vec<_> = POLICIES.iter().collect();
    for route in [Route::Mutate, Route::Validate] {
        let answer = LookedUp::offline(|looked_up| {
            Answer::new(
                route,
                &policies,
                &review,
                &Context::new(now, "tenure-system", looked_up),
            )
        });
        for decision in &answer.decisions {
            let record = Record::new(decision, &review, now);
            assert_eq!(
                serde_json::from_str::<Record<'_>>(&record.to_line()).unwrap(),
                record
            );
        }
        // An API server repeats no key, and `Value` would keep another of them than Tenure reads.
        let object = review.new.json.raw();
        if let Ok(mut value) = serde_json::from_str::<Value>(object)
            && !repeats_a_key(document.root())
            && let Ok(patch) = serde_json::from_str::<json_patch::Patch>(&answer.patch.to_json())
        {
            json_patch::patch(&mut value, &patch).unwrap();
        }
    }
}

fn repeats_a_key(json: crate::json::Json<'_>) -> bool {
    let mut seen = std::collections::HashSet::new();
    json.members()
        .any(|(name, value)| !seen.insert(name) || repeats_a_key(value))
        || json.items().any(repeats_a_key)
}

/// Any records can be summarised.
pub fn audit_line(input: &[u8]) {
    let everything = Filter::default();
    let mut counter = Counter::new(&everything);
    for line in input.split(|byte| *byte == b'\n') {
        parse_line(line, |record| counter.add(record));
    }
    let summary = counter.finish();
    assert_eq!(summary.verdicts.values().sum::<u64>(), summary.records);
}

#[test]
fn the_seeds_and_findings_pass() {
    for (target, check) in [
        ("path", path as fn(&[u8])),
        ("fields_v1", fields_v1),
        ("review", review),
        ("audit_line", audit_line),
    ] {
        let seeds = std::fs::read_dir(format!(
            "{}/.fuzz/seeds/{target}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        assert!(
            seeds
                .map(|seed| check(&std::fs::read(seed.unwrap().path()).unwrap()))
                .count()
                > 0
        );
    }
}
