//! Unlocks, and the trail.

use super::*;

pub(super) fn unlock(spec: &Value) -> Value {
    let spec = with(
        json!({"until": "2026-01-05T11:00:00Z", "reason": "INC-1", "keepEdits": false}),
        spec,
    );
    json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "Unlock", "metadata": {"name": "inc", "namespace": "shop", "uid": "u"}, "spec": spec})
}

pub(super) fn of_unlock(user: &str, old: &Value, new: &Value) -> TestWrite {
    TestWrite::new(user, old, new)
        .and(&json!({"resource": {"group": "tenure.dev", "resource": "unlocks"}}))
}

fn opened(spec: &Value) -> World {
    let mut world = World::new(&json!({})).having(json!({"unlocks": unlock(spec)}));
    let stored = world
        .expect(
            &of_unlock("bob sre", &Value::Null, &unlock(spec)),
            "Allow UnlockOpened",
        )
        .object;
    assert_eq!(
        stored["metadata"]["annotations"]["tenure.dev/opened-by"],
        "bob"
    );
    world
}

const UNLOCKED: &str = "Allow Unlocked data.a";

#[test]
fn an_unlock_covers_its_subjects_and_objects_until_it_ends() {
    let for_alice = json!({"subjects": [{"kind": "User", "name": "alice"}]});
    for (spec, user, expected) in [
        (json!({}), "carol sre", UNLOCKED),
        (json!({}), "alice", REFUSED),
        (for_alice.clone(), "alice", UNLOCKED),
        (for_alice, "bob sre", REFUSED),
        (
            json!({"match": {"resources": ["configmaps"], "names": ["c*"]}}),
            "bob sre",
            UNLOCKED,
        ),
        (
            json!({"match": {"resources": ["deployments.apps"]}}),
            "bob sre",
            REFUSED,
        ),
    ] {
        let mut world = opened(&spec);
        world.expect(&hand_edit(user), expected);
        world.expect(
            &hand_edit(user).and(&json!({"oldObject": {"metadata": {"namespace": "blog"}}})),
            REFUSED,
        );
        world.wait(60);
        world.expect(&hand_edit(user), REFUSED);
    }
}

#[test]
fn an_unlock_counts_only_as_it_was_granted() {
    let granted = unlock(&json!({}));
    for (stored, expected) in [
        (json!({"unlocks": null}), REFUSED),
        (
            json!({"unlocks": unlock(&json!({"reason": "another"}))}),
            REFUSED,
        ),
        (
            json!({"unlocks": with(granted.clone(), &json!({"metadata": {"uid": "another"}}))}),
            REFUSED,
        ),
        (json!({}), REFUSED),
        (json!({"unlocks": granted}), UNLOCKED),
    ] {
        opened(&json!({}))
            .having(stored)
            .expect(&hand_edit("bob sre"), expected);
    }
    let mut world = World::new(&json!({})).having(json!({"unlocks": granted}));
    world.expect(
        &of_unlock("bob sre", &Value::Null, &granted).and(&json!({"dryRun": true})),
        "Allow UnlockOpened",
    );
    world.expect(
        &of_unlock("alice", &Value::Null, &granted),
        "Deny UnlockRefused",
    );
    world.expect(
        &of_unlock(
            "bob sre",
            &Value::Null,
            &unlock(&json!({"until": "2026-01-06T10:00:01Z"})),
        ),
        "Deny UnlockRefused",
    );
    world.expect(&hand_edit("bob sre"), REFUSED);

    let mut world = opened(&json!({}));
    world.expect(
        &of_unlock("alice", &granted, &Value::Null),
        "Allow UnlockClosed",
    );
    world.expect(&hand_edit("bob sre"), REFUSED);
}

#[test]
fn an_edit_under_an_unlock_is_recorded_whole_and_leaves_the_claim_alone() {
    let (mut world, old) = (opened(&json!({})), held(&json!({})));
    let undone =
        json!({"metadata": {"labels": null, "managedFields": []}, "data": {"a": "2", "free": "1"}});
    let outcome = world.expect(
        &TestWrite::edit("bob sre", &old, &undone),
        "Allow Unlocked data.a data.free",
    );
    assert_eq!(
        outcome.object["metadata"]["labels"],
        old["metadata"]["labels"]
    );
    assert_eq!(
        outcome.object["metadata"]["managedFields"][0],
        old["metadata"]["managedFields"][0]
    );
    world.expect(
        &TestWrite::edit("bob sre", &bare(), &json!({"data": {"a": "2"}})),
        "",
    );
    let released = world.send(&TestWrite::edit(
        "bob sre",
        &old,
        &json!({"metadata": {"labels": null}}),
    ));
    assert!(
        released.verdicts.starts_with("Allow Released")
            && released.object["metadata"]["labels"].is_null()
    );
}

#[test]
fn a_kept_edit_outlasts_the_holder_until_the_unlock_ends() {
    let mut world = opened(&json!({"keepEdits": true}));
    let fixed = world.expect(&hand_edit("bob sre"), UNLOCKED).object;
    let sync = TestWrite::edit(FLUX, &fixed, &json!({"data": {"a": "1", "open": "2"}}));
    assert_eq!(
        world.expect(&sync, "Defer Deferred data.a").object["data"],
        json!({"a": "2", "kept": "1", "open": "2"})
    );
    let proper_fix = TestWrite::edit(FLUX, &fixed, &json!({"data": {"a": "3"}}));
    assert_eq!(world.expect(&proper_fix, "").object["data"]["a"], "3");
    world.wait(60);
    assert_eq!(
        world.expect(&sync, "").object,
        held(&json!({"data": {"open": "2"}}))
    );
}

#[test]
fn an_offer_leaves_a_trail() {
    let (mut world, old) = (World::new(&json!({})), held(&json!({})));
    world.expect(
        &TestWrite::edit(
            "bob sre",
            &old,
            &annotations(&json!({"tenure.dev/hand-over-to": "argocd"})),
        ),
        "Allow HandOverOffered",
    );
}

#[test]
fn nobody_else_writes_the_entry_that_keeps_edits() {
    let (mut world, old) = (opened(&json!({"keepEdits": true})), held(&json!({})));
    let under = |name: &str| {
        TestWrite::edit("alice", &old, &json!({"data": {"open": "2"}}))
            .and(&json!({"options": {"fieldManager": name}}))
    };
    let with_entry = |name| {
        TestWrite::new(
            "alice",
            &old,
            &applied(old.clone(), name, &json!({"data": {"a": "1"}})),
        )
    };
    for write in [
        under("tenure-unlock-u"),
        under("tenure-share"),
        with_entry("tenure-unlock-u"),
        with_entry("tenure-unlock-x"),
    ] {
        world.expect(&write, "Deny ReservedFieldManager");
    }
}

#[test]
fn a_team_unlocks_its_own_where_that_is_delegated_but_never_deletions() {
    let mut world = World::new(&json!({"delegate": {"unlocks": true}}))
        .having(json!({"unlocks": unlock(&json!({}))}));
    world.expect(
        &of_unlock("alice", &Value::Null, &unlock(&json!({"deletions": true}))),
        "Deny UnlockRefused",
    );
    world.expect(
        &of_unlock("alice", &Value::Null, &unlock(&json!({}))),
        "Allow UnlockOpened",
    );
    world.expect(&hand_edit("alice"), UNLOCKED);
    world.expect(&hand_edit("mallory"), REFUSED);
}

#[test]
fn a_deletion_that_follows_an_invalid_deferral_is_refused() {
    let mut world = World::new(&json!({}));
    let mixed = json!({"data": {"kept": "2", "free": "2"}});
    let unclaimed = applied(
        with(bare(), &json!({"metadata": {"uid": "1"}})),
        "ops",
        &json!({"data": {"kept": "1"}}),
    );
    let (write, forced) = (
        TestWrite::edit(FLUX, &unclaimed, &mixed),
        TestWrite::new(FLUX, &unclaimed, &Value::Null),
    );
    world.expect(&write, "Defer Deferred data.kept");
    world.expect(&forced, "");

    // The API server finds the patched object invalid, and never calls /validate.
    let policies = world.policies.clone();
    let [Amendment::Add(note)] = &write.answer(Route::Mutate, &policies).amendments[..] else {
        panic!()
    };
    world.notes.push(note.clone());
    world.expect(&forced, "Deny ForcedRecreate");
    world.expect(&TestWrite::new("alice", &unclaimed, &Value::Null), "");
    world.wait(3);
    world.expect(&forced, "");
}
