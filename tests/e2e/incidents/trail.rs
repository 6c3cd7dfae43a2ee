//! The records that stepping in leaves, and reading them back.

use serde_json::json;

use super::{edit, on_call_in, shared, tenure};
use crate::lab::objects::{APPS, cfg, with};
use crate::lab::{self, run};

#[test]
fn every_step_is_recorded_and_audit_tells_the_story() {
    let (oncall, (_, replica)) = (
        on_call_in("trail", &json!({"undeclaredFields": "Free"})),
        shared(),
    );
    let record = |part| {
        replica.record(&with(
            &json!({"policy": "trail", "verdict": "Allow", "user": "oncall", "dryRun": false}),
            &part,
        ))
    };
    oncall.flux(&cfg()).passed();

    tenure(&oncall, "unlock cm/cfg --reason=INC-9").succeeded();
    let name = record(json!({"reason": "UnlockOpened", "unlockReason": "INC-9"}))["unlock"].clone();
    oncall
        .patch("configmaps/cfg", &json!({"data": {"free": "1"}}))
        .allowed();
    let free = record(json!({"reason": "Unlocked", "unlock": name}));
    assert_eq!(
        [&free["fields"][0]["path"], &free["fields"][0]["holder"]],
        ["data.free", ""]
    );
    edit(&oncall, "cfg").allowed();
    tenure(&oncall, "unlock cm/cfg --reason=INC-9 --for=2h").succeeded();
    tenure(&oncall, "lock cm/cfg").succeeded();
    record(json!({"reason": "UnlockClosed", "unlock": name}));
    tenure(&oncall, "hand-over cm/cfg --to=argocd:shop").succeeded();
    record(json!({"reason": "HandOverOffered", "holder": APPS, "claim": "argocd:shop"}));
    tenure(&oncall, "release cm/cfg --reason=retired").succeeded();
    record(json!({"reason": "Released", "holder": APPS, "unlockReason": "retired"}));
    oncall
        .by("alice")
        .patch(
            "ownershippolicies/trail",
            &json!({"spec": {"mode": "Audit"}}),
        )
        .passed();
    record(
        json!({"reason": "PolicyChanged", "user": "alice", "modeBefore": "Enforce", "modeAfter": "Audit"}),
    );

    let story =
        run(lab::tenure(&["audit", "--unlocks", "-n", "trail"]).arg(replica.file("audit.jsonl")))
            .succeeded();
    let count = |label: &str| {
        story
            .out
            .lines()
            .filter(|line| line.trim_start().starts_with(label))
            .count()
    };
    // The release unlocks the object for its one write.
    assert_eq!(
        ["Unlock ", "Opened", "Renewed", "Closed"].map(count),
        [2, 2, 1, 2],
        "{}",
        story.out
    );
    assert!(
        !story.out.contains("not among these records"),
        "{}",
        story.out
    );
    story.says(&[
        name.as_str().unwrap(),
        "Why INC-9",
        "by oncall",
        "data.free",
        "data.a",
    ]);
}
