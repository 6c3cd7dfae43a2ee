use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::records::report::stories::{Gatherer, Stories};
use crate::records::{Unfolder, sample};

fn at(minute: i64) -> Timestamp {
    Timestamp::from_second(minute * 60).unwrap()
}

/// From each record's minute, reason, and the minute at which its unlock ends.
fn stories(records: &[(i64, &str, i64, &Value)]) -> Stories {
    let mut gatherer = Gatherer::default();
    for (minute, reason, until, patch) in records {
        let under = json!({"verdict": "Allow", "reason": reason, "unlock": "inc", "unlockReason": "INC-1",
                "unlockedUntil": at(*until), "requestUID": format!("{minute}")});
        let line = sample(minute * 60_000, &[&under, patch]);
        for timed in Unfolder::default().unfold(&serde_json::from_str(&line).unwrap()) {
            gatherer.add(timed, drop);
        }
    }
    gatherer.finish(Timestamp::now(), drop)
}

/// For each unlock: its state, its minutes, and how many renewals and writes it had.
fn told(records: &[(i64, &str, i64)]) -> Vec<(UnlockState, Option<i64>, usize, u64)> {
    let plain = json!({});
    let records: Vec<_> = records
        .iter()
        .map(|(minute, reason, until)| (*minute, *reason, *until, &plain))
        .collect();
    let brief = |unlock: &UnlockStory| {
        let writes = unlock.changes.iter().map(|change| change.count).sum();
        (
            unlock.state,
            unlock.seconds.map(|seconds| seconds / 60),
            unlock.renewals.len(),
            writes,
        )
    };
    stories(&records).unlocks.iter().map(brief).collect()
}

#[test]
fn an_unlock_is_told_the_same_in_any_order() {
    let mut records = vec![
        (0, "UnlockOpened", 60),
        (5, "Unlocked", 60),
        (6, "Unlocked", 60),
        (50, "UnlockOpened", 120),
        (70, "Unlocked", 120),
        (80, "UnlockClosed", 120),
        (81, "Unlocked", 120),
        (200, "UnlockOpened", 230),
        (210, "Unlocked", 230),
        // The leader removes it a day after it expired.
        (1670, "UnlockClosed", 230),
    ];
    for _ in 0..20 {
        assert_eq!(
            told(&records),
            [
                (UnlockState::Closed, Some(80), 1, 4),
                (UnlockState::Expired, Some(30), 0, 1)
            ]
        );
        fastrand::shuffle(&mut records);
    }
}

#[test]
fn a_name_used_again_and_a_log_that_starts_late() {
    let once = |start| {
        [
            (start, "UnlockOpened", 60),
            (start + 1, "Unlocked", 60),
            (start + 2, "UnlockClosed", 60),
        ]
    };
    assert_eq!(
        told(&[once(0), once(10)].concat()),
        [(UnlockState::Closed, Some(2), 0, 1); 2]
    );
    assert_eq!(
        told(&[(5, "Unlocked", 60), (9, "UnlockClosed", 60)]),
        [(UnlockState::Closed, None, 0, 1)]
    );
    assert_eq!(
        told(&[(0, "UnlockOpened", 99_000_000)]),
        [(UnlockState::Open, Some(99_000_000), 0, 0)]
    );
}

#[test]
fn what_did_not_happen_is_not_told_as_a_change() {
    let refusal = json!({"policy": "q", "verdict": "Deny", "unlock": null, "unlockReason": null});
    let found = stories(&[
        (1, "Unlocked", 60, &json!({})),
        (1, "Unlocked", 60, &json!({"policy": "q"})),
        (2, "Unlocked", 60, &json!({})),
        (2, "FieldConflict", 60, &refusal),
        (3, "Unlocked", 60, &json!({"dryRun": true})),
        (
            4,
            "Deferred",
            60,
            &json!({"verdict": "Defer", "unlockedUntil": null}),
        ),
    ]);
    let [unlock] = found.unlocks.as_slice() else {
        panic!("{:?}", found.unlocks)
    };
    let outcomes: Vec<_> = unlock
        .changes
        .iter()
        .map(|change| (change.edit.outcome, change.count))
        .collect();
    assert_eq!(
        outcomes,
        [
            (EditOutcome::Changed, 1),
            (EditOutcome::Refused, 1),
            (EditOutcome::HeldOff, 1)
        ]
    );
}

#[test]
fn a_flood_of_changes_is_cut_short_and_hides_no_opening() {
    let long = "x".repeat(200_000);
    let patches: Vec<_> = (0..100)
        .map(|number| json!({"object": {"name": format!("{long}{number}")}}))
        .collect();
    let mut records: Vec<_> = patches
        .iter()
        .map(|patch| (1, "Unlocked", 60, patch))
        .collect();
    let other = json!({"unlock": "other"});
    records.push((2, "UnlockOpened", 60, &other));
    let found = stories(&records);
    let [flooded, other] = found.unlocks.as_slice() else {
        panic!("{}", found.unlocks.len())
    };
    assert!(found.left_out > 0 && other.opened.is_some());
    assert_eq!(flooded.changes.len() as u64 + found.left_out, 100);
}
