//! The side doors of `deletions.protect`, and writes that are too large to judge.

use super::deletions::*;
use super::unlocks::{of_unlock, unlock};
use super::*;

fn protect(item: &Value) -> Value {
    json!({"deletions": {"protect": [item]}})
}

#[test]
fn only_a_suspension_of_deletions_lifts_protection() {
    let rules = protect(&json!({"resources": ["configmaps"]}));
    for (suspended, protects) in [
        (Suspended::AllButProtection, true),
        (Suspended::Everything, false),
    ] {
        let mut world = World {
            suspended,
            ..holding(&rules, &[bare()])
        };
        let let_go = annotations(&json!({"tenure.dev/deletable": "true"}));
        for write in [
            delete(FLUX, &bare()),
            TestWrite::edit("alice", &bare(), &let_go),
            delete_namespace(FLUX, &namespace()),
        ] {
            assert_eq!(
                world.send(&write).said.contains("tenure approve"),
                protects,
                "{}",
                write.0
            );
        }
        assert_eq!(world.send(&hand_edit("alice")).said, "");
    }
}

#[test]
fn the_annotations_that_once_unlocked_open_nothing() {
    let open = annotations(
        &json!({"tenure.dev/unlock-reason": "x", "tenure.dev/unlocked-until": "2026-01-05T11:00:00Z",
        "tenure.dev/unlock-deletions": "true"}),
    );
    let (mut world, object) = (protecting(&json!({})), with(held(&json!({})), &open));
    world.expect(&delete(FLUX, &object), PROTECTED);
    world.expect(
        &TestWrite::edit("bob sre", &object, &json!({"data": {"a": "2"}})),
        REFUSED,
    );
}

#[test]
fn a_cluster_scoped_object_is_unlocked_from_tenures_namespace_by_its_resource() {
    let volume =
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pv"}});
    let deletion =
        delete("alice", &volume).and(&json!({"resource": {"resource": "persistentvolumes"}}));
    let named = json!({"deletions": true, "match": {"resources": ["persistentvolumes"]}});
    for (namespace, spec, expected) in [
        ("tenure-system", &named, "Allow Unlocked"),
        ("tenure-system", &json!({"deletions": true}), PROTECTED),
        ("shop", &named, PROTECTED),
    ] {
        let unlock = with(unlock(spec), &metadata(&json!({"namespace": namespace})));
        let mut world = World::new(&protect(&json!({"resources": ["persistentvolumes"]})))
            .having(json!({"unlocks": unlock}));
        world.expect(
            &of_unlock("bob sre", &Value::Null, &unlock),
            "Allow UnlockOpened",
        );
        world.expect(&deletion, expected);
    }
}

#[test]
fn a_controller_does_not_delete_a_policy_that_protects() {
    let protects = with(
        protect(&json!({"resources": ["configmaps"]})),
        &json!({"mode": "Enforce"}),
    );
    let policy = |spec: &Value| json!({"kind": "OwnershipPolicy", "metadata": {"name": "other"}, "spec": spec});
    let deletable = with(
        policy(&protects),
        &annotations(&json!({"tenure.dev/deletable": "true"})),
    );
    for (user, policy, is_refused) in [
        (FLUX, policy(&protects), true),
        (COLLECTOR, policy(&protects), true),
        ("alice", policy(&protects), false),
        (FLUX, deletable, false),
        (
            FLUX,
            policy(&with(protects.clone(), &json!({"mode": "Warn"}))),
            false,
        ),
        (FLUX, policy(&json!({"mode": "Enforce"})), false),
    ] {
        let write = delete(user, &policy)
            .and(&json!({"resource": {"group": "tenure.dev", "resource": "ownershippolicies"}}));
        assert_eq!(
            World::new(&json!({}))
                .send(&write)
                .said
                .contains("[Protected]"),
            is_refused,
            "{user} {policy}"
        );
    }
}

#[test]
fn a_change_of_a_policy_names_its_keys() {
    let old = json!({"kind": "OwnershipPolicy", "metadata": {"name": "p"}, "spec": {"mode": "Enforce", "deletions": {"limit": 2, "protect": [{}]}}});
    let write = TestWrite::edit(
        FLUX,
        &old,
        &json!({"spec": {"deletions": {"protect": null}, "failurePolicy": "Fail"}}),
    );
    let write =
        write.and(&json!({"resource": {"group": "tenure.dev", "resource": "ownershippolicies"}}));
    let change = write
        .answer(Route::Validate, &policies(&[]))
        .policy_change
        .unwrap();
    let mut keys: Vec<_> = change.keys.iter().map(ToString::to_string).collect();
    keys.sort();
    assert_eq!(keys, ["spec.deletions.protect", "spec.failurePolicy"]);
}

#[test]
fn a_namespace_leaves_a_protection_only_with_the_right_to_end_it_for_each_object() {
    let selector = json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}});
    let by_the_item = protect(&with(
        selector.clone(),
        &json!({"resources": ["configmaps"]}),
    ));
    let by_the_policy = with(
        protect(&json!({"resources": ["configmaps"]})),
        &json!({"match": selector}),
    );
    let prod = with(namespace(), &metadata(&json!({"labels": {"env": "prod"}})));
    let deletable = with(
        bare(),
        &annotations(&json!({"tenure.dev/deletable": "true"})),
    );
    for policy in [by_the_item, by_the_policy] {
        for (user, items, labels, expected) in [
            ("alice", vec![bare()], json!({"env": null}), PROTECTED),
            ("alice", vec![bare()], json!({"env": "dev"}), PROTECTED),
            (
                FLUX,
                vec![numbered(1), bare()],
                json!({"env": null}),
                PROTECTED,
            ),
            (FLUX, vec![numbered(1)], json!({"env": null}), ""),
            ("bob sre", vec![bare()], json!({"env": null}), ""),
            ("alice", vec![deletable.clone()], json!({"env": null}), ""),
            ("alice", vec![bare()], json!({"team": "shop"}), ""),
        ] {
            let write = TestWrite::edit(user, &prod, &metadata(&json!({"labels": labels})));
            holding(&policy, &items).expect(
                &write.and(&json!({"resource": {"resource": "namespaces"}})),
                expected,
            );
        }
    }
}

#[test]
fn a_protected_kind_that_cannot_be_listed_is_not_taken_for_absent() {
    let databases = protect(&json!({"resources": ["databases.example.com"]}));
    for (unlisted, expected, said) in [
        (
            json!({"group": "example.com", "resource": "databases"}),
            CONTAINS,
            "aggregate-to-parents",
        ),
        (
            json!({"group": "example.com", "outage": "example.com/v1 is down"}),
            CONTAINS,
            "is down",
        ),
        (
            json!({"group": "example.com", "resource": "caches"}),
            "",
            "",
        ),
        (
            json!({"group": "metrics.k8s.io", "outage": "it is down"}),
            "",
            "",
        ),
    ] {
        let mut world =
            World::new(&databases).having(json!({"contents": {"unlisted": [unlisted]}}));
        let outcome = world.expect(&delete_namespace("backup", &namespace()), expected);
        assert!(outcome.said.contains(said), "{}", outcome.said);
    }
}

#[test]
fn the_sources_of_a_namespace_are_fetched_together() {
    let of_its_own_application = |number| {
        let id =
            json!({"argocd.argoproj.io/tracking-id": format!("app-{number}:/ConfigMap:shop/cfg")});
        applied(bare(), "argocd-controller", &annotations(&id))
    };
    let items: Vec<_> = (0..300).map(of_its_own_application).collect();
    let mut world = holding(&json!({"deletions": {"limit": 20}}), &items);
    world.stored["applications"] = json!([]);
    world.send(&delete_namespace(ARGO, &namespace()));
    assert!(
        world.rounds < 8,
        "{} rounds for {} lookups",
        world.rounds,
        world.lookups.len()
    );
}

#[test]
fn a_holder_has_one_note_however_much_it_deletes() {
    let mut world = World::new(&json!({"deletions": {"limit": 20}}));
    let allowed = (0..500)
        .filter(|number| world.send(&delete(FLUX, &numbered(*number))).verdicts == DELETED)
        .count();
    assert_eq!((allowed, world.notes_besides_requests()), (20, 1));
}

#[test]
fn a_write_with_too_many_entries_passes_only_for_the_holder() {
    let crowded = |object| {
        (0..300).fold(object, |object, number| {
            applied(object, &format!("m{number}"), &json!({"x": 1}))
        })
    };
    let (object, unheld) = (held(&json!({})), bare());
    for (user, old, is_refused) in [
        ("alice", &object, true),
        (OPERATOR, &object, true),
        (FLUX, &object, false),
        ("alice", &unheld, false),
    ] {
        let write = TestWrite::new(
            user,
            old,
            &crowded(with(old.clone(), &json!({"data": {"a": "2"}}))),
        );
        let said = World::new(&json!({"unknownControllers": "Enforce", "fields": null}))
            .send(&write)
            .said;
        assert_eq!(
            said.contains("more than 256 managedFields entries")
                && !said.contains("let this through"),
            is_refused,
            "{user}: {said}"
        );
    }
}

#[test]
fn a_verdict_that_runs_out_of_steps_refuses() {
    let many_marks: Value = (0..1000)
        .map(|number| (format!("tenure.dev/{number}"), "1"))
        .collect();
    let policies = policies(&[json!({})]);
    let policies: Vec<_> = policies.iter().collect();
    for (steps, change) in [
        (0, json!({"data": {"a": "1", "b": "2"}})),
        (100_000, json!({"metadata": {"annotations": many_marks}})),
    ] {
        let write = hand_edit("alice").and(&json!({"object": change}));
        let denial = write.reviewed(|review, context| {
            let effort = crate::verdict::Effort::new(steps, || false);
            let context = Context {
                effort: Some(&effort),
                ..*context
            };
            Ok(Answer::new(Route::Validate, &policies, review, &context)?.denial)
        });
        let message = denial.unwrap().message;
        assert!(message.contains("too large to judge in time"), "{message}");
    }
}
