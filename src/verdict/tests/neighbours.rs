//! What well-behaved controllers do, and what sources say.

use super::*;

fn widget(spec: &Value) -> Value {
    let bare = with(
        bare(),
        &json!({"apiVersion": "example.com/v1", "kind": "Widget"}),
    );
    applied(
        bare,
        "kustomize-controller",
        &with(marks("apps"), &json!({"spec": spec})),
    )
}

fn of_group(group: &str, write: TestWrite) -> TestWrite {
    write.and(&json!({"resource": {"group": group, "resource": "widgets"}}))
}

#[test]
fn an_unknown_controller_gets_the_milder_mode() {
    for (policy, user, is_refused, is_warned) in [
        (
            json!({"unknownControllers": "Audit"}),
            OPERATOR,
            false,
            false,
        ),
        (json!({"unknownControllers": "Warn"}), OPERATOR, false, true),
        (json!({"unknownControllers": "Audit"}), "alice", true, false),
        (json!({"unknownControllers": "Audit"}), ARGO, true, false),
        (
            json!({"unknownControllers": "Enforce", "mode": "Warn"}),
            OPERATOR,
            false,
            true,
        ),
        (json!({}), OPERATOR, true, false),
    ] {
        let policies = policies(std::slice::from_ref(&policy));
        let answer = hand_edit(user).answer(Route::Validate, &policies);
        assert_eq!(
            (answer.denial.is_some(), !answer.warnings.is_empty()),
            (is_refused, is_warned),
            "{user} under {policy}"
        );
    }
    let deferred = TestWrite::edit(OPERATOR, &held(&json!({})), &json!({"data": {"kept": "2"}}));
    assert_eq!(
        World::new(&json!({"unknownControllers": "Audit"}))
            .send(&deferred)
            .object["data"]["kept"],
        "2"
    );
}

#[test]
fn only_a_controller_may_normalise_and_only_a_custom_resource() {
    let old = widget(&json!({"interval": "1h", "cpu": "0.5", "paused": false, "size": 3}));
    let normalised = json!({"spec": {"interval": "1h0m0s", "cpu": "500m", "paused": null}});
    let all = "Deny FieldConflict spec.cpu spec.interval spec.paused";
    for (user, group, patch, expected) in [
        (OPERATOR, "example.com", &normalised, ""),
        (OPERATOR, "gateway.networking.k8s.io", &normalised, ""),
        (OPERATOR, "networking.k8s.io", &normalised, all),
        ("alice", "example.com", &normalised, all),
        (
            OPERATOR,
            "example.com",
            &json!({"spec": {"interval": "2h0m0s", "cpu": "500m"}}),
            "Deny FieldConflict spec.interval",
        ),
        (
            OPERATOR,
            "example.com",
            &json!({"spec": {"size": null}}),
            "Deny FieldConflict spec.size",
        ),
    ] {
        let outcome = World::new(&json!({})).expect(
            &of_group(group, TestWrite::edit(user, &old, patch)),
            expected,
        );
        assert!(
            !expected.is_empty() || (outcome.object == old && outcome.said.is_empty()),
            "{}",
            outcome.object
        );
    }
}

#[test]
fn a_finalizer_comes_off_whatever_else_changes() {
    let finalized = |more: Value| {
        with(
            held(&json!({})),
            &with(json!({"metadata": {"finalizers": ["a", "b"]}}), &more),
        )
    };
    let terminating = finalized(json!({"metadata": {"deletionTimestamp": NOW}}));
    let patch =
        |finalizers: Value| json!({"metadata": {"finalizers": finalizers}, "data": {"a": "2"}});
    assert_verdicts([
        (
            TestWrite::edit("alice", &terminating, &patch(json!(["b"]))),
            "",
        ),
        (
            TestWrite::edit("alice", &terminating, &patch(json!(["b", "a"]))),
            REFUSED,
        ),
        (
            TestWrite::edit("alice", &finalized(json!({})), &patch(json!(["b"]))),
            REFUSED,
        ),
    ]);
}

#[test]
fn a_controller_may_adopt_unless_a_rule_says_otherwise() {
    let adopt = |user| {
        TestWrite::edit(
            user,
            &held(&json!({})),
            &json!({"metadata": {"ownerReferences": [{"uid": "u"}]}}),
        )
    };
    let refused = r#"Deny FieldConflict metadata.ownerReferences[uid="u"]"#;
    assert_verdicts([
        (
            adopt(OPERATOR),
            r#"Allow OwnerAdded metadata.ownerReferences[uid="u"]"#,
        ),
        (adopt("alice"), refused),
    ]);
    assert_eq!(
        adopt(OPERATOR).under(
            &json!({"fields": [{"path": "metadata.ownerReferences", "onConflict": "Error"}]})
        ),
        refused
    );
}

#[test]
fn instances_of_one_tool_share_a_namespace_that_they_agree_on() {
    let old = with(
        held(&json!({})),
        &json!({"kind": "Namespace", "data": null}),
    );
    let relabelled = with(
        marks("infra"),
        &json!({"metadata": {"labels": {"team": "b"}}}),
    );
    assert_verdicts([
        (TestWrite::edit(FLUX, &old, &marks("infra")), "Allow Shared"),
        (TestWrite::edit(FLUX, &old, &relabelled), "Deny Takeover"),
        (
            TestWrite::edit(
                ARGO,
                &old,
                &annotations(&json!({"argocd.argoproj.io/tracking-id": "app:/Namespace:shop/cfg"})),
            ),
            "Deny Takeover",
        ),
    ]);
}

#[test]
fn nobody_else_may_write_a_release_record() {
    let policy = json!({"match": {"resources": ["secrets"]}, "fields": null, "managers": [{"name": "flux", "preset": "Flux"},
        {"name": "helm", "preset": "Helm", "subjects": [{"kind": "User", "name": "ci"}]}]});
    for (user, type_, expected) in [
        ("alice", "helm.sh/release.v1", "Deny Claimed"),
        ("ci", "helm.sh/release.v1", ""),
        (FLUX, "helm.sh/release.v1", ""),
        ("alice", "Opaque", ""),
    ] {
        let secret = with(bare(), &json!({"kind": "Secret", "type": type_}));
        for write in [
            TestWrite::new(user, &Value::Null, &secret),
            TestWrite::new(user, &secret, &Value::Null),
        ] {
            assert_eq!(
                write
                    .and(&json!({"resource": {"resource": "secrets"}}))
                    .under(&policy),
                expected,
                "{user}"
            );
        }
    }
}

fn releasing() -> Value {
    json!({"fields": null, "managers": [{"name": "flux", "preset": "Flux", "whenOwnerIsGone": "Release"}, {"name": "argocd", "preset": "ArgoCD"}]})
}

#[test]
fn only_a_definite_answer_releases_a_claim() {
    let listing =
        |ids: Value| json!({"kustomizations": [{"status": {"inventory": {"entries": ids}}}]});
    let gone = "Allow OwnerGone";
    for (stored, written, expected) in [
        (json!({"kustomizations": []}), NOW, gone),
        (json!({"kustomizations": null}), NOW, REFUSED),
        (json!({}), NOW, REFUSED),
        (
            json!({"kustomizations": [{}]}),
            "2026-01-05T09:00:00Z",
            REFUSED,
        ),
        (
            listing(json!([{"id": "shop_cfg__ConfigMap"}])),
            "2026-01-05T09:00:00Z",
            REFUSED,
        ),
        (listing(json!([])), "2026-01-05T09:00:00Z", gone),
        (listing(json!([])), "2026-01-05T09:59:50Z", REFUSED),
    ] {
        let mut old = held(&json!({}));
        old["metadata"]["managedFields"][0]["time"] = json!(written);
        World::new(&releasing()).having(stored).expect(
            &TestWrite::edit("alice", &old, &json!({"data": {"a": "2"}})),
            expected,
        );
    }
}

#[test]
fn a_lapsed_claim_is_cleared_away_by_the_next_and_otherwise_named() {
    let taken = TestWrite::edit(ARGO, &held(&json!({})), &tracked());
    let outcome = World::new(&releasing())
        .having(json!({"kustomizations": []}))
        .expect(&taken, "Allow OwnerGone");
    assert_eq!(outcome.object["metadata"]["labels"], json!({}));

    let said = World::new(&json!({}))
        .having(json!({"kustomizations": []}))
        .expect(&hand_edit("alice"), REFUSED)
        .said;
    assert!(
        said.contains("Kustomization f/apps was not found")
            && said.contains("tenure release configmaps/cfg -n shop"),
        "{said}"
    );

    let with_help = json!({"fields": null, "managers": [{"name": "flux", "preset": "Flux", "help": "ask in #apps"}]});
    let mut world = World::new(&with_help).having(json!({"kustomizations": []}));
    let said = world.expect(&hand_edit("alice"), REFUSED).said;
    assert!(said.contains("help: ask in #apps; Kustomization"), "{said}");
}

#[test]
fn what_the_source_ignores_is_free_and_nothing_else_asks_it() {
    let rule = json!({"kind": "ConfigMap", "jsonPointers": ["/data/a"]});
    let application = json!({"spec": {"ignoreDifferences": [rule]}});
    let old = applied(
        bare(),
        "argocd-controller",
        &with(tracked(), &json!({"data": {"a": "1", "b": "1"}})),
    );
    let edit = |user, data: Value| TestWrite::edit(user, &old, &json!({"data": data}));
    let mut world = World::new(&json!({})).having(json!({"applications": [application]}));
    world.expect(
        &edit(OPERATOR, json!({"free": "1"})),
        "Allow Unheld data.free",
    );
    world.expect(&edit(ARGO, json!({"b": "2"})), "");
    assert_eq!(world.lookups, []);
    world.expect(&edit("alice", json!({"a": "2"})), "Allow Ignored data.a");
    world.expect(
        &edit("alice", json!({"a": "2", "b": "2"})),
        "Deny FieldConflict data.b",
    );
    world.expect(&TestWrite::new("alice", &old, &Value::Null), "Deny Claimed");
    world.stored = json!({"applications": [application, {}]});
    world.expect(&edit("alice", json!({"a": "2"})), REFUSED);
}

#[test]
fn an_autoscaler_holds_nothing_once_nothing_scales_the_object() {
    let policy = json!({"fields": null, "managers": [{"name": "hpa", "preset": "Autoscaler", "whenOwnerIsGone": "Release"}]});
    let mut old = applied(
        with(bare(), &json!({"kind": "Deployment"})),
        "keda",
        &json!({"spec": {"replicas": 0}}),
    );
    old["metadata"]["managedFields"][0]["subresource"] = json!("scale");
    let aimed_at = |name| json!([{"spec": {"scaleTargetRef": {"name": name}}}]);
    let refused = "Deny FieldConflict spec.replicas";
    for (stored, expected) in [
        (
            json!({"horizontalpodautoscalers": [], "scaledobjects": null}),
            "Allow OwnerGone",
        ),
        (
            json!({"horizontalpodautoscalers": aimed_at("other"), "scaledobjects": []}),
            "Allow OwnerGone",
        ),
        (
            json!({"horizontalpodautoscalers": [], "scaledobjects": aimed_at("cfg")}),
            refused,
        ),
        (
            json!({"horizontalpodautoscalers": [{"spec": {"scaleTargetRef": {"name": "cfg", "kind": "deployment"}}}], "scaledobjects": []}),
            refused,
        ),
        (json!({"horizontalpodautoscalers": []}), refused),
    ] {
        World::new(&policy).having(stored).expect(
            &TestWrite::edit("alice", &old, &json!({"spec": {"replicas": 2}})),
            expected,
        );
    }
}

#[test]
fn an_account_that_runs_two_tools_is_the_one_whose_name_it_uses() {
    let ci = json!([{"kind": "User", "name": "ci"}]);
    let policy = json!({"fields": [], "managers": [{"name": "terraform", "preset": "Terraform", "subjects": ci},
        {"name": "helm", "preset": "Helm", "subjects": ci}, {"name": "flux", "preset": "Flux"}]});
    let release = annotations(
        &json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"}),
    );
    let (data, edit) = (json!({"data": {"a": "1"}}), json!({"data": {"a": "2"}}));
    let helms = applied(bare(), "helm", &with(release, &data));
    let terraforms = applied(bare(), "Terraform", &data);
    let edit_as = |name, old| {
        TestWrite::edit("ci", old, &edit).and(&json!({"options": {"fieldManager": name}}))
    };
    for (write, expected) in [
        (TestWrite::new("ci", &Value::Null, &helms), ""),
        (edit_as("helm", &helms), ""),
        (edit_as("Terraform", &terraforms), ""),
        (TestWrite::new("ci", &helms, &Value::Null), DELETED),
        (TestWrite::new("ci", &terraforms, &Value::Null), DELETED),
        (edit_as("Terraform", &helms), "Deny FieldConflict data.a"),
        (edit_as("helm", &terraforms), "Deny FieldConflict data.a"),
        (
            edit_as("kustomize-controller", &helms),
            "Deny ReservedFieldManager",
        ),
        (
            TestWrite::new("ci", &held(&json!({})), &Value::Null),
            "Deny Claimed",
        ),
    ] {
        assert_eq!(write.under(&policy), expected, "{write:?}");
    }
}

#[test]
fn a_source_that_could_not_be_asked_is_named() {
    let said = World::new(&releasing())
        .expect(&hand_edit("alice"), REFUSED)
        .said;
    assert!(
        said.contains("note: Kustomization f/apps could not be asked: it is forbidden"),
        "{said}"
    );
}

#[test]
fn only_a_label_that_is_full_may_have_been_cut_short() {
    // The first makes an instance of 63 characters.
    for (length, expected) in [(47, "Allow OwnerGone"), (63, REFUSED)] {
        let edit = TestWrite::edit(
            "alice",
            &held(&marks(&"a".repeat(length))),
            &json!({"data": {"a": "2"}}),
        );
        World::new(&releasing())
            .having(json!({"kustomizations": []}))
            .expect(&edit, expected);
    }
}
