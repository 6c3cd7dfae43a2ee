//! Disputes, and prunes that are held back.

use super::*;

fn object(uid: &str, namespace: &str) -> Value {
    with(
        held(&json!({})),
        &json!({"metadata": {"uid": uid, "namespace": namespace}}),
    )
}

fn take(object: &Value) -> TestWrite {
    TestWrite::edit(FLUX, object, &marks("infra"))
}

fn prune(object: &Value) -> TestWrite {
    TestWrite::new(FLUX, object, &Value::Null)
}

const HELD_BACK: &str = "Deny MovePending";

#[test]
fn a_refusal_holds_back_the_prune_which_hands_the_object_over() {
    let (mut world, [one, two]) = (
        World::new(&json!({})),
        ["1", "2"].map(|uid| object(uid, "shop")),
    );
    world.expect(&prune(&one), DELETED);
    world.expect(&take(&one).and(&json!({"dryRun": true})), "Deny Takeover");
    world.expect(&take(&one), "Deny Takeover");
    world.expect(&prune(&object("3", "blog")), HELD_BACK);
    world.expect(&prune(&object("4", "")), HELD_BACK);
    world.expect(&prune(&two), HELD_BACK);
    world.expect(&take(&one), "Deny Takeover");
    world.expect(&prune(&one), HELD_BACK);
    world.expect(
        &TestWrite::edit("alice", &one, &json!({"data": {"a": "2"}})),
        REFUSED,
    );
    // The API server may ask twice about one write.
    for object in [&one, &one, &two] {
        world.expect(&take(object), "Allow HandedOver");
    }
    world.expect(&prune(&object("5", "shop")), DELETED);
}

#[test]
fn a_contest_with_another_tool_holds_back_other_namespaces_only_if_its_application_may_want_them() {
    let listing = |name| {
        let resources = json!([{"kind": "ConfigMap", "namespace": "blog", "name": name}]);
        json!([{"spec": {"destination": {"name": "in-cluster"}}, "status": {"resources": resources}}])
    };
    for (sources, elsewhere) in [
        (json!({"applications": listing("cfg")}), HELD_BACK),
        (json!({"applications": listing("other")}), DELETED),
        (json!({"applications": null}), DELETED),
        (json!({}), HELD_BACK),
    ] {
        let (mut world, one) = (World::new(&json!({})).having(sources), object("1", "shop"));
        world.expect(
            &TestWrite::new(
                ARGO,
                &one,
                &applied(one.clone(), "argocd-controller", &tracked()),
            ),
            "Deny Takeover",
        );
        world.expect(&prune(&object("2", "shop")), HELD_BACK);
        world.expect(&prune(&object("3", "")), HELD_BACK);
        world.expect(&prune(&object("4", "blog")), elsewhere);
    }
}

#[test]
fn a_prune_that_arrives_just_after_the_move_is_held_back_too() {
    let in_application = |name: &str| {
        let id = annotations(
            &json!({"argocd.argoproj.io/tracking-id": format!("{name}:/ConfigMap:shop/cfg")}),
        );
        let mut object = with(
            applied(bare(), "argocd-controller", &id),
            &json!({"metadata": {"uid": "1"}}),
        );
        object["metadata"]["managedFields"][0]["time"] = json!(NOW);
        object
    };
    let (mut world, before, moved) = (
        World::new(&json!({})),
        in_application("old"),
        in_application("new"),
    );
    let (take, prune) = (TestWrite::new(ARGO, &before, &moved), |object| {
        TestWrite::new(ARGO, object, &Value::Null)
    });
    let another = with(moved.clone(), &json!({"metadata": {"uid": "2"}}));
    world.expect(&prune(&moved), DELETED);
    world.expect(&take, "Deny Takeover");
    world.expect(&prune(&before), HELD_BACK);
    world.expect(&take, "Allow HandedOver");
    world.expect(&prune(&moved), HELD_BACK);
    world.expect(&prune(&another), DELETED);
    world.wait(1);
    world.expect(&prune(&moved), DELETED);
}

#[test]
fn a_prune_waits_an_hour_at_most_however_long_the_dispute_lasts() {
    let (mut world, [disputed, removed]) = (
        World::new(&json!({})),
        ["1", "2"].map(|uid| object(uid, "shop")),
    );
    for expected in [HELD_BACK, HELD_BACK, HELD_BACK, DELETED, DELETED] {
        world.expect(&take(&disputed), "Deny Takeover");
        world.expect(&prune(&removed), expected);
        world.wait(25);
    }
    world.wait(60);
    world.expect(&prune(&object("3", "shop")), DELETED);
    world.expect(&prune(&disputed), HELD_BACK);
}

#[test]
fn what_the_rival_asked_for_is_kept_until_its_source_is_gone_or_content() {
    let ready = |status, since| json!([{"status": {"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": since}]}}]);
    for (sources, is_kept) in [
        (json!({}), true),
        (
            json!({"kustomizations": ready("False", "2026-01-05T10:01:00Z")}),
            true,
        ),
        (
            json!({"kustomizations": ready("True", "2026-01-05T09:00:00Z")}),
            true,
        ),
        (
            json!({"kustomizations": ready("True", "2026-01-05T10:01:00Z")}),
            false,
        ),
        (json!({"kustomizations": []}), false),
    ] {
        let (mut world, one) = (
            World::new(&json!({})).having(sources.clone()),
            object("1", "shop"),
        );
        world.expect(&take(&one), "Deny Takeover");
        world.expect(&prune(&one), HELD_BACK);
        world.wait(60 * 24 * 30);
        assert_eq!(
            world.send(&prune(&one)).verdicts == HELD_BACK,
            is_kept,
            "{sources}"
        );
        assert_eq!(world.ended_disputes(), usize::from(!is_kept), "{sources}");
    }
}

#[test]
fn only_the_rival_may_take_what_was_let_go() {
    let (mut world, [one, two]) = (
        World::new(&json!({})),
        ["1", "2"].map(|uid| object(uid, "shop")),
    );
    let by_a_third = |object| TestWrite::edit(FLUX, object, &marks("third"));
    world.expect(&take(&one), "Deny Takeover");
    for object in [&one, &two] {
        world.expect(&prune(object), HELD_BACK);
        world.expect(&by_a_third(object), "Deny Takeover");
    }
    world.expect(&by_a_third(&one), "Deny Takeover");
    world.expect(&take(&one), "Allow HandedOver");
    // Another webhook may yet have refused that write.
    world.expect(&prune(&one), HELD_BACK);
}

#[test]
fn a_notes_age_counts_when_it_is_read() {
    let (mut world, [one, two]) = (
        World::new(&json!({})),
        ["1", "2"].map(|uid| object(uid, "shop")),
    );
    world.expect(&take(&one), "Deny Takeover");
    world.expect(&prune(&one), HELD_BACK);
    world.expect(&prune(&two), HELD_BACK);
    world.wait(60 * 25);
    world.expect(&take(&two), "Deny Takeover");
    world.expect(&take(&one), "Allow HandedOver");
}

#[test]
fn a_replica_that_cannot_confirm_the_ledger_holds_prunes_back() {
    let mut world = World {
        is_a_replica: true,
        ..World::new(&json!({}))
    };
    let said = world.expect(&prune(&object("1", "shop")), HELD_BACK).said;
    assert!(
        said.contains("cannot tell whether") && said.contains("note: it is forbidden"),
        "{said}"
    );
    world
        .having(json!({"configmaps": null}))
        .expect(&prune(&object("1", "shop")), DELETED);
}

#[test]
fn a_holder_that_writes_again_has_not_let_go() {
    let (mut world, mut one) = (World::new(&json!({})), object("1", "shop"));
    world.expect(&take(&one), "Deny Takeover");
    world.expect(&prune(&one), HELD_BACK);
    one["metadata"]["managedFields"][0]["time"] = json!("2026-01-05T10:00:01Z");
    world.expect(&take(&one), "Deny Takeover");
}

#[test]
fn only_an_enforced_refusal_of_a_reconciler_opens_a_dispute() {
    let one = object("1", "shop");
    let preview = json!({"dryRun": true, "options": {"fieldManager": "kustomize-controller"}, "userInfo": {"username": "alice"}});
    let helm = json!({"fields": null, "managers": [{"name": "flux", "preset": "Flux"},
        {"name": "helm", "preset": "Helm", "subjects": [{"kind": "User", "name": "ci"}]}]});
    let release = annotations(
        &json!({"meta.helm.sh/release-name": "r", "meta.helm.sh/release-namespace": "shop"}),
    );
    for (policy, write) in [
        (json!({}), take(&one).and(&preview)),
        (json!({"mode": "Warn"}), take(&one)),
        (
            helm,
            TestWrite::new("ci", &one, &applied(one.clone(), "helm", &release)),
        ),
    ] {
        let mut world = World::new(&policy);
        world.expect(&write, "Deny Takeover");
        assert_eq!(world.notes_besides_requests(), 0);
    }
}

#[test]
fn an_offered_object_is_not_its_holders_to_delete() {
    let offered = |to| prune(&held(&annotations(&json!({"tenure.dev/hand-over-to": to}))));
    assert_verdicts([
        (offered("argocd:shop"), HELD_BACK),
        (offered("flux:kustomization/f/infra"), HELD_BACK),
        (offered("flux:kustomization/f/apps"), DELETED),
    ]);
}

/// Replicas of two releases share the ledger during an upgrade.
#[test]
fn stored_notes_stay_readable() {
    let seen = r#""policy":"p","holder":"flux:a","namespace":"shop","uid":"1","rival":"flux:b","at":"2026-01-05T10:00:00Z""#;
    let grant = r#""namespace":"shop","name":"inc","uid":"2","user":"bob","groups":["sre"],"since":"2026-01-05T10:00:00Z",
        "spec":{"until":"2026-01-05T11:00:00Z","reason":"INC-1","keepEdits":false}"#;
    for (kind, rest) in [("Dispute", seen), ("LetGo", seen), ("Grant", grant)] {
        let stored: Value =
            serde_json::from_str(&format!(r#"{{"kind":"{kind}",{rest}}}"#)).unwrap();
        assert_eq!(
            json!(serde_json::from_value::<Note>(stored.clone()).unwrap()),
            stored
        );
    }
}
