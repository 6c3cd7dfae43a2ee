//! `Share`, teams' exceptions, and what is recorded of people.

use super::*;

fn set(user: &str, old: &Value, value: &str) -> TestWrite {
    TestWrite::edit(user, old, &json!({"data": {"a": value}}))
}

fn sharing() -> World {
    World::new(
        &json!({"fields": [{"path": "data.a", "subjects": [{"kind": "User", "name": OPERATOR}], "onConflict": "Share"}]}),
    )
}

const SHARED: &str = "Allow Overridden data.a";
const RESENT: &str = "Defer Deferred data.a";

#[test]
fn the_last_real_change_wins() {
    let (mut world, mut object) = (sharing(), held(&json!({})));
    for (user, value, expected, stored) in [
        (OPERATOR, "1.1", SHARED, "1.1"),
        (OPERATOR, "1.2", SHARED, "1.2"),
        (FLUX, "1", RESENT, "1.2"),
        (FLUX, "1", RESENT, "1.2"),
        (FLUX, "2", "", "2"),
        (FLUX, "1", "", "1"),
    ] {
        world.expect(&set("alice", &object, "x"), REFUSED);
        object = world.expect(&set(user, &object, value), expected).object;
        assert_eq!(object["data"]["a"], stored);
    }
    assert_eq!(object, held(&json!({})));
}

#[test]
fn once_the_holder_has_caught_up_its_earlier_value_is_a_change() {
    let (mut world, apply) = (
        sharing(),
        json!({"options": {"fieldManager": "kustomize-controller"}}),
    );
    let shared = world
        .expect(&set(OPERATOR, &held(&json!({})), "2"), SHARED)
        .object;
    // After another webhook's change, /mutate sees its own patch.
    let patched = world
        .expect(&set(FLUX, &shared, "1").and(&apply), RESENT)
        .object;
    let again = world
        .expect(&TestWrite::new(FLUX, &shared, &patched).and(&apply), "")
        .object;
    world.expect(&set(FLUX, &again, "1"), RESENT);

    let caught_up = world.expect(&set(FLUX, &again, "2").and(&apply), "").object;
    world.expect(&set(FLUX, &caught_up, "1"), "");
}

#[test]
fn a_digest_counts_for_nothing_without_its_rule() {
    let shared = sharing()
        .expect(&set(OPERATOR, &held(&json!({})), "2"), SHARED)
        .object;
    assert_eq!(
        World::new(&json!({}))
            .expect(&set(FLUX, &shared, "1"), "")
            .object,
        held(&json!({}))
    );
}

fn exception(name: &str, spec: &Value) -> Value {
    let spec = with(
        json!({"reason": "load tests", "fields": [{"path": "data.a", "onConflict": "Override"}]}),
        spec,
    );
    json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "OwnershipException", "metadata": {"name": name, "namespace": "shop"}, "spec": spec})
}

fn rule(path: &str) -> Value {
    json!({"fields": [{"path": path, "onConflict": "Override"}]})
}

#[test]
fn an_exception_counts_in_its_namespace_within_what_is_delegated_and_after_the_policy() {
    let delegating = |paths: Value| json!({"delegate": {"paths": paths}});
    let refusing = with(
        delegating(json!(["data"])),
        &json!({"fields": [{"path": "data", "onConflict": "Error"}]}),
    );
    let elsewhere = with(
        exception("e", &json!({})),
        &json!({"metadata": {"namespace": "blog"}}),
    );
    for (policy, exception, expected) in [
        (
            delegating(json!(["data"])),
            exception("e", &json!({})),
            SHARED,
        ),
        (
            delegating(json!(["data"])),
            exception("e", &json!({"until": NOW})),
            REFUSED,
        ),
        (delegating(json!(["data"])), elsewhere, REFUSED),
        (
            delegating(json!(["data.a"])),
            exception("e", &rule("data")),
            REFUSED,
        ),
        (json!({}), exception("e", &json!({})), REFUSED),
        (refusing, exception("e", &json!({})), REFUSED),
    ] {
        let mut world = World::new(&policy);
        world.policies.exceptions.add_valid([exception]);
        world.expect(&hand_edit("alice"), expected);
    }
}

#[test]
fn an_exception_reaches_neither_marks_nor_deletions() {
    let (mut world, old) = (
        World::new(&json!({"delegate": {"paths": ["metadata"]}})),
        held(&json!({})),
    );
    world
        .policies
        .exceptions
        .add_valid([exception("e", &rule("metadata"))]);
    let owned = json!({"metadata": {"ownerReferences": [{"uid": "u"}]}});
    for write in [
        TestWrite::edit("alice", &old, &json!({"metadata": {"labels": null}})),
        TestWrite::edit("alice", &old, &owned),
        TestWrite::new("alice", &old, &Value::Null),
    ] {
        assert!(world.send(&write).verdicts.starts_with("Deny"), "{write:?}");
    }
}

#[test]
fn an_exception_that_would_count_for_nothing_is_refused_with_the_cause() {
    let mut world = World::new(&json!({"delegate": {"paths": ["data.a"]}}));
    let create = |object: &Value| {
        TestWrite::new("alice", &Value::Null, object)
            .and(&json!({"resource": {"group": "tenure.dev", "resource": "ownershipexceptions"}}))
    };
    assert!(
        world
            .expect(&hand_edit("alice"), REFUSED)
            .said
            .contains("OwnershipException")
    );
    world.expect(
        &create(&exception("e", &json!({}))),
        "Allow ExceptionChanged",
    );
    world
        .policies
        .exceptions
        .add_valid((0..64).map(|number| exception(&format!("e{number}"), &json!({}))));
    for (spec, cause) in [
        (rule("data"), "policy p0 delegates only data.a"),
        (
            json!({"fields": [{"path": "data.a", "owner": "ops"}]}),
            "spec.fields[0].owner",
        ),
        (
            json!({"fields": [{"path": "data.a", "onConflict": "Override", "match": {"namespaces": ["*"]}}]}),
            "its own namespace",
        ),
        (json!({}), "has 64 exceptions"),
    ] {
        let said = world
            .expect(&create(&exception("new", &spec)), "Deny ExceptionRefused")
            .said;
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn where_paths_are_delegated_a_source_ignores_only_those() {
    let application =
        json!({"spec": {"ignoreDifferences": [{"kind": "ConfigMap", "jsonPointers": ["/data"]}]}});
    let old = applied(
        bare(),
        "argocd-controller",
        &with(tracked(), &json!({"data": {"a": "1", "b": "1"}})),
    );
    let mut world = World::new(&json!({"delegate": {"paths": ["data.a"]}}))
        .having(json!({"applications": [application]}));
    world.expect(&set("alice", &old, "2"), "Allow Ignored data.a");
    world.expect(
        &TestWrite::edit("alice", &old, &json!({"data": {"b": "2"}})),
        "Deny FieldConflict data.b",
    );
}

#[test]
fn every_write_by_a_person_can_be_recorded() {
    let mut world = World::new(&json!({"record": "AllByPeople"}));
    let change = json!({"metadata": {"labels": {"l": "1"}}, "data": {"a": "2"}});
    for (write, expected) in [
        (
            TestWrite::new("alice", &Value::Null, &bare()),
            "Allow Unheld",
        ),
        (
            TestWrite::edit("alice", &bare(), &change),
            "Allow Unheld metadata.labels.l data.a",
        ),
        (
            TestWrite::new("backup", &bare(), &Value::Null),
            "Allow Unheld",
        ),
        (TestWrite::edit(OPERATOR, &bare(), &change), ""),
        (hand_edit("alice"), REFUSED),
    ] {
        world.expect(&write, expected);
    }
}
