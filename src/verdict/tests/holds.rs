//! Additions, the weaker claims, and the inside of one field.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn pod(containers: &Value) -> Value {
    json!({"spec": {"template": {"spec": {"containers": containers}}}})
}

#[test]
fn an_addition_is_named_once_at_its_top() {
    let (app, side) = (
        json!({"name": "app", "image": "a"}),
        json!({"name": "side", "image": "s"}),
    );
    let old = applied(
        held(&pod(&json!([app, side]))),
        "bob",
        &json!({"data": {"bobs": "1"}}),
    );
    let with_env = with(
        app.clone(),
        &json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}]}),
    );
    let restart = json!({"spec": {"template": annotations(&json!({"kubectl.kubernetes.io/restartedAt": NOW}))}});
    for (patch, expected) in [
        (
            pod(&json!([with_env, side])),
            r#"spec.template.spec.containers[name="app"].env"#,
        ),
        (
            pod(&json!([app, side, {"name": "new", "image": "n", "args": ["a"]}])),
            r#"spec.template.spec.containers[name="new"]"#,
        ),
        (pod(&json!([side, app])), "spec.template.spec.containers"),
        (
            json!({"spec": {"strategy": {"a": {"b": 1, "c": 2}}}}),
            "spec.strategy",
        ),
        (json!({"data": {"bobs": "2"}}), "data.bobs"),
        (json!({"data": {"bobs": null}}), "Allow Unheld data.bobs"),
        (
            restart,
            r#"Allow Unheld spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]"#,
        ),
        (
            json!({"metadata": {"labels": {"a": "b"}}, "status": {"a": 1}}),
            "",
        ),
    ] {
        let write = TestWrite::edit("alice", &old, &patch);
        let verdict = write.under(&json!({"undeclaredFields": "Held"}));
        assert_eq!(
            verdict.trim_start_matches("Deny FieldConflict "),
            expected,
            "{patch}"
        );
        assert_eq!(write.under(&json!({})), verdict, "{patch}");
        // Whatever is no conflict is recorded under the same name.
        let recorded = verdict.replace("Deny FieldConflict", "Allow Unheld");
        assert_eq!(
            write.under(&json!({"undeclaredFields": "Free"})),
            recorded,
            "{patch}"
        );
        assert_eq!(
            TestWrite::edit(OPERATOR, &old, &patch).under(&json!({})),
            recorded,
            "{patch}"
        );
    }
}

#[test]
fn an_addition_is_resolved_as_any_conflict_and_free_where_the_holder_has_let_go() {
    let mut world = World::new(
        &json!({"undeclaredFields": "Held", "fields": [{"path": "data.new", "onConflict": "Defer"}]}),
    );
    let add = |old: Value| TestWrite::edit("alice", &old, &json!({"data": {"new": "1"}}));
    assert_eq!(
        world
            .expect(&add(held(&json!({}))), "Defer Deferred data.new")
            .object,
        held(&json!({}))
    );
    world.expect(
        &add(held(&annotations(
            &json!({"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}),
        ))),
        "Allow Unheld data.new",
    );
    world.expect(&add(bare()), "");
}

#[test]
fn an_operators_child_is_held_and_may_be_deleted() {
    let operator = json!({"name": "db", "subjects": [{"kind": "User", "name": OPERATOR}], "claim": {"controller": "*.example.com"}});
    let mut world = World::new(&json!({"fields": null, "managers": [operator]}));
    let child = |version: &str| {
        let owner = json!({"apiVersion": version, "kind": "Database", "name": "main", "uid": "u", "controller": true});
        let mut child = applied(
            with(bare(), &json!({"metadata": {"ownerReferences": [owner]}})),
            "manager",
            &json!({"data": {"a": "1"}}),
        );
        child["metadata"]["managedFields"][0]["fieldsV1"]["f:metadata"] =
            json!({"f:ownerReferences": {r#"k:{"uid":"u"}"#: {}}});
        child
    };
    let (own, edit) = (child("example.com/v1"), json!({"data": {"a": "2"}}));
    let said = world
        .expect(&TestWrite::edit("alice", &own, &edit), REFUSED)
        .said;
    assert!(
        said.contains("held by db:Database/main")
            && said.contains("help: change Database shop/main"),
        "{said}"
    );
    world.expect(&TestWrite::edit(OPERATOR, &own, &edit), "");
    world.expect(&TestWrite::new("alice", &own, &Value::Null), DELETED);
    world.expect(&TestWrite::edit("alice", &child("other.io/v1"), &edit), "");
}

#[test]
fn a_claim_by_field_manager_is_the_weakest() {
    let pipeline = json!({"name": "ci", "subjects": [{"kind": "User", "name": "ci"}], "fieldManagers": ["ci-*"], "claim": {"byFieldManager": true}});
    let mut world = World::new(
        &json!({"fields": null, "managers": [pipeline, {"name": "argocd", "preset": "ArgoCD"}]}),
    );
    let own = applied(bare(), "ci-shop", &json!({"data": {"a": "1"}}));
    world.expect(&TestWrite::new("alice", &own, &Value::Null), "Deny Claimed");
    world.expect(
        &TestWrite::new(
            "alice",
            &applied(bare(), "ci-shop", &annotations(&json!({"a": "b"}))),
            &Value::Null,
        ),
        "",
    );
    world.expect(&TestWrite::edit(ARGO, &own, &tracked()), "");
    world.expect(
        &TestWrite::edit(ARGO, &own, &with(tracked(), &json!({"data": {"a": "2"}}))),
        REFUSED,
    );
    world.expect(
        &TestWrite::new("ci", &with(own, &tracked()), &Value::Null),
        "Deny Claimed",
    );
}

#[test]
fn a_rule_reaches_inside_a_string() {
    let text = |level: &str, role: &str| {
        format!("log: {{level: {level}}}\nroles: [{{arn: node, user: {role}}}]\n")
    };
    let mut world = World::new(
        &json!({"fields": [{"path": "data.file|log.level", "onConflict": "Override"},
        {"path": r#"data.file|roles[arn="node"]"#, "owner": "ops"}]}),
    );
    let old = held(&json!({"data": {"file": text("info", "a")}}));
    let (allowed, refused) = ("Allow Overridden data.file", "Deny FieldConflict data.file");
    for (user, file, expected) in [
        ("alice", text("debug", "a"), allowed),
        ("alice", format!("# why\n{}", text("info", "a")), allowed),
        ("alice", format!("{}port: 1\n", text("debug", "a")), refused),
        ("alice", "log: [unclosed".to_owned(), refused),
        ("ops", text("info", "b"), allowed),
        (FLUX, text("debug", "a"), ""),
        (
            FLUX,
            text("info", "b"),
            r#"Deny FieldConflict data.file|roles[arn="node"].user"#,
        ),
    ] {
        world.expect(
            &TestWrite::edit(user, &old, &json!({"data": {"file": file}})),
            expected,
        );
    }
}

#[test]
fn nothing_from_inside_a_secret_is_shown() {
    let secret =
        |text: &str| json!({"kind": "Secret", "data": {"file": BASE64_STANDARD.encode(text)}});
    let policy = json!({"match": {"resources": ["secrets"]}, "fields": [{"path": "data.file|users", "owner": "ops"}]});
    let write = TestWrite::edit(
        "alice",
        &with(bare(), &secret("users: {}")),
        &secret("users: {hidden: 1}"),
    );
    let said = World::new(&policy)
        .expect(
            &write.and(&json!({"resource": {"resource": "secrets"}})),
            "Deny FieldConflict data.file",
        )
        .said;
    assert!(!said.contains("hidden"), "{said}");
}

#[test]
fn objects_are_selected_by_their_old_or_new_labels() {
    let tier = |value: Value| json!({"metadata": {"labels": {"tier": value}}, "data": {"a": "2"}});
    let critical = with(
        held(&json!({})),
        &json!({"metadata": {"labels": {"tier": "critical"}}}),
    );
    let mut world =
        World::new(&json!({"match": {"objectSelector": {"matchLabels": {"tier": "critical"}}}}));
    world.expect(&hand_edit("alice"), "");
    world.expect(
        &TestWrite::edit("alice", &critical, &tier(Value::Null)),
        REFUSED,
    );
    world.expect(
        &TestWrite::edit("alice", &held(&json!({})), &tier(json!("critical"))),
        REFUSED,
    );
}

#[test]
fn an_object_too_large_for_entries_keeps_its_claim() {
    let old = with(
        with(bare(), &marks("apps")),
        &json!({"data": {"a": "1", "large": "x".repeat(200_000)}}),
    );
    assert_verdicts([
        (TestWrite::new("alice", &old, &Value::Null), "Deny Claimed"),
        (
            TestWrite::edit("alice", &old, &json!({"data": {"large": null}})),
            "Deny MarkEdited metadata.managedFields",
        ),
        (
            TestWrite::edit("alice", &old, &json!({"data": {"a": "2"}})),
            REFUSED,
        ),
    ]);
    assert_eq!(
        TestWrite::edit("alice", &old, &json!({"data": {"a": "2"}}))
            .under(&json!({"undeclaredFields": "Free"})),
        "Allow Unheld data.a"
    );
}
