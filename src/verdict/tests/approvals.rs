//! An approval lets through what was refused, and nothing else.

use super::cascades::{
    HELM, cluster, config_maps, delete, object, of_flux, of_helm, owned, uninstall, volume,
};
use super::deletions::{COLLECTOR, CONTAINS, PROTECTED, metadata};
use super::unlocks::{of_unlock, unlock};
use super::*;

const UNLOCKED: &str = "Allow Unlocked";
const OPENED: &str = "Allow UnlockOpened";

fn id_in(refusal: &Observed) -> String {
    let (_, rest) = refusal
        .said
        .split_once("tenure approve ")
        .expect(&refusal.said);
    rest.split_whitespace().next().unwrap().to_owned()
}

impl World {
    fn waiting(&self) -> usize {
        Ledger::of(self.notes.clone()).waiting(self.now).count()
    }

    /// Gives the verdict on the Unlock.
    fn approve(&mut self, user: &str, refusal: &Observed) -> String {
        let approval = unlock(&json!({"request": id_in(refusal)}));
        self.stored["unlocks"] = approval.clone();
        self.send(&of_unlock(user, &Value::Null, &approval))
            .verdicts
    }
}

#[test]
fn an_approved_edit_is_for_one_user_object_and_set_of_fields_and_is_kept() {
    let old = with(
        held(&json!({"data": {"b": "1"}})),
        &metadata(&json!({"uid": "1"})),
    );
    let edit = |user, old: &Value, data: Value| TestWrite::edit(user, old, &json!({"data": data}));
    let fix = edit("alice", &old, json!({"a": "2"}));
    let mut world = World::new(&json!({"contact": "#oncall"}));
    let refusal = world.expect(&fix, REFUSED);
    assert!(
        refusal.said.contains("ask #oncall to run") && refusal.said.matches("help:").count() == 2
    );
    assert_eq!(id_in(&refusal), id_in(&World::new(&json!({})).send(&fix)));
    assert_eq!(world.approve("alice", &refusal), "Deny UnlockRefused");
    assert_eq!(world.approve("bob sre", &refusal), OPENED);

    for other in [
        edit("carol", &old, json!({"a": "2"})),
        edit("bob sre", &old, json!({"a": "2"})),
        edit("alice", &old, json!({"b": "2"})),
        edit("alice", &old, json!({"a": "2", "b": "2"})),
        edit(
            "alice",
            &with(old.clone(), &metadata(&json!({"uid": "made again"}))),
            json!({"a": "2"}),
        ),
        TestWrite::new("alice", &old, &Value::Null),
    ] {
        assert!(
            world.send(&other).verdicts.starts_with("Deny"),
            "{}",
            other.0
        );
    }
    let fixed = world.expect(&fix, "Allow Unlocked data.a").object;
    let sync = edit(FLUX, &fixed, json!({"a": "1"}));
    world.expect(&sync, "Defer Deferred data.a");
    let others = world.waiting();
    world.wait(60);
    world.expect(&sync, "");
    assert_eq!(world.waiting(), others);
    world.expect(&fix, REFUSED);
    assert_eq!(world.waiting(), others + 1);
}

#[test]
fn an_approved_deletion_takes_what_was_shown_and_not_what_came_later() {
    let database = object("db.example/v1", "Database", "db");
    let data = owned(volume("data"), &[&database]);
    let later = owned(volume("later"), &[&database]);
    let mut world = cluster(&json!({}), &[&data]);
    let refusal = world.expect(&delete("alice", &database), CONTAINS);
    assert_eq!(world.approve("bob sre", &refusal), OPENED);
    world.expect(&delete("alice", &database), UNLOCKED);
    world.expect(&delete(COLLECTOR, &data), UNLOCKED);
    world.expect(&delete(COLLECTOR, &later), PROTECTED);

    world.objects = Some(vec![data, later]);
    let grown = world.expect(&delete("alice", &database), CONTAINS);
    assert_ne!(id_in(&grown), id_in(&refusal));
}

#[test]
fn the_approver_of_a_held_owner_is_shown_what_goes_with_it() {
    let database = of_flux(object("db.example/v1", "Database", "db"));
    let mut world = cluster(&json!({}), &[&owned(volume("data"), &[&database])]);
    let refusal = world.expect(&delete("alice", &database), "Deny Claimed");
    let ledger = Ledger::of(world.notes.clone());
    let (_, write) = ledger.waiting(world.now).next().unwrap();
    assert_eq!(
        write.destroys,
        ["persistentvolumeclaims/data -n shop (protected)"]
    );
    world.approve("bob sre", &refusal);
    assert!(
        !world
            .send(&delete("alice", &database))
            .verdicts
            .contains("Deny")
    );
    assert_eq!(world.waiting(), 0);
}

#[test]
fn one_approval_finishes_what_a_tool_was_refused_in_one_go() {
    let objects: Vec<_> = config_maps(4).into_iter().map(of_flux).collect();
    let mut world = cluster(&json!({"deletions": {"limit": 0}}), &[]);
    let reverted = of_flux(volume("data"));
    world.expect(&delete(FLUX, &reverted), PROTECTED);
    world.wait(20);
    let refusals: Vec<_> = objects[..3]
        .iter()
        .map(|object| world.send(&delete(FLUX, object)))
        .collect();
    assert!(
        refusals
            .iter()
            .all(|refusal| id_in(refusal) == id_in(&refusals[0]))
    );
    world.approve("bob sre", &refusals[0]);
    for object in &objects[..3] {
        world.expect(&delete(FLUX, object), UNLOCKED);
    }
    world.expect(&delete(FLUX, &objects[3]), "Deny TooManyDeletions");
    world.expect(&delete(FLUX, &reverted), PROTECTED);
}

#[test]
fn one_run_of_helm_is_helped_once() {
    let volumes = ["a", "b", "c"].map(|name| of_helm(volume(name)));
    let mut world = cluster(&json!({}), &[]);
    for _ in 0..2 {
        let mut said = String::new();
        for volume in &volumes {
            said += &world.expect(&delete(HELM, volume), PROTECTED).said;
            world.now += jiff::SignedDuration::from_millis(20);
        }
        assert_eq!(said.matches("tenure approve").count(), 1, "{said}");
        world.wait(1);
    }
}

#[test]
fn a_reconcilers_prunes_are_helped_once_and_a_kept_object_leaves_their_request() {
    let [kept, other] = ["a", "b"].map(|name| of_flux(volume(name)));
    let mut world = cluster(&json!({}), &[]);
    let first = world.expect(&delete(FLUX, &kept), PROTECTED);
    world.now += jiff::SignedDuration::from_millis(20);
    let second = world.expect(&delete(FLUX, &other), PROTECTED).said;
    let command = format!("tenure approve {} -n shop", id_in(&first));
    assert!(second.ends_with(&command), "{second}");
    assert!(!second.contains("help:"), "{second}");

    let keep = annotations(&json!({"kustomize.toolkit.fluxcd.io/prune": "disabled"}));
    let volumes = json!({"resource": resource_of(&kept)});
    world.expect(&TestWrite::edit(FLUX, &kept, &keep).and(&volumes), "");
    assert_eq!(world.waiting(), 1);
    let alone = world.expect(&delete(FLUX, &other), PROTECTED);
    world.approve("bob sre", &alone);
    world.expect(&delete(FLUX, &other), UNLOCKED);
    world.expect(&delete(FLUX, &kept), PROTECTED);
}

#[test]
fn an_approved_uninstall_goes_through_whole() {
    let data = of_helm(volume("data"));
    let mut world = cluster(&json!({}), &[&data]);
    let refusal = world.expect(&uninstall(HELM, "deployed", &[&data]), CONTAINS);
    world.approve("bob sre", &refusal);
    world.expect(&uninstall(HELM, "deployed", &[&data]), UNLOCKED);
    world.expect(&delete(HELM, &data), UNLOCKED);
}

#[test]
fn a_team_approves_edits_in_its_own_namespace_and_no_deletions() {
    let mut world = World::new(&json!({"delegate": {"unlocks": true}}));
    let deletion = world.expect(
        &TestWrite::new("alice", &held(&json!({})), &Value::Null),
        "Deny Claimed",
    );
    assert_eq!(world.approve("lead", &deletion), "Deny UnlockRefused");
    let elsewhere = TestWrite::edit(
        "alice",
        &with(held(&json!({})), &metadata(&json!({"namespace": "blog"}))),
        &json!({"data": {"a": "2"}}),
    );
    for (write, expected) in [
        (elsewhere, REFUSED),
        (hand_edit("alice"), "Allow Unlocked data.a"),
    ] {
        let refusal = world.expect(&write, REFUSED);
        assert_eq!(world.approve("lead", &refusal), OPENED);
        world.expect(&write, expected);
    }
}

#[test]
fn a_second_person_has_to_say_yes() {
    let data = volume("data");
    let marking = TestWrite::edit(
        "bob sre",
        &data,
        &annotations(&json!({"tenure.dev/deletable": "true"})),
    )
    .and(&json!({"resource": resource_of(&data)}));
    for write in [delete("bob sre", &data), marking] {
        let mut world = cluster(&json!({"secondPerson": "ForDeletions"}), &[]);
        let own = unlock(&json!({"deletions": true}));
        world.stored["unlocks"] = own.clone();
        world.expect(&of_unlock("bob sre", &Value::Null, &own), OPENED);
        let refusal = world.expect(&write, PROTECTED);
        assert_eq!(world.approve("bob sre", &refusal), "Deny UnlockRefused");
        assert_eq!(world.approve("carol sre", &refusal), OPENED);
        assert!(world.send(&write).verdicts.starts_with(UNLOCKED));
    }
    for (second_person, expected) in [
        ("ForDeletions", "Allow Unlocked data.a"),
        ("Always", REFUSED),
    ] {
        let own = unlock(&json!({}));
        let mut world =
            World::new(&json!({"secondPerson": second_person})).having(json!({"unlocks": own}));
        world.expect(&of_unlock("bob sre", &Value::Null, &own), OPENED);
        world.expect(&hand_edit("bob sre"), expected);
        world.expect(
            &TestWrite::new("carol sre", &held(&json!({})), &Value::Null),
            "Deny Claimed",
        );
    }
}

#[test]
fn nobody_gets_round_a_second_person_in_two_steps() {
    let data = volume("data");
    let adopted = owned(data.clone(), &[&object("v1", "ConfigMap", "gone")]);
    let adopting =
        TestWrite::new("bob sre", &data, &adopted).and(&json!({"resource": resource_of(&data)}));
    for write in [adopting, unlabelling("bob sre")] {
        let mut world = cluster(&json!({"secondPerson": "ForDeletions"}), &[]);
        let own = unlock(&json!({}));
        world.stored["unlocks"] = own.clone();
        world.expect(&of_unlock("bob sre", &Value::Null, &own), OPENED);
        let refusal = world.send(&write);
        assert_eq!(world.approve("bob sre", &refusal), "Deny UnlockRefused");
        assert_eq!(world.approve("carol sre", &refusal), OPENED);
        assert!(world.send(&write).verdicts.starts_with("Allow"));
    }
}

fn unlabelling(user: &'static str) -> TestWrite {
    let old = held(&json!({}));
    let mut new = old.clone();
    new["metadata"]["labels"] = json!({});
    TestWrite::new(user, &old, &new)
}

#[test]
fn an_unlock_for_edits_lets_nobody_begin_a_deletion() {
    let subjects = json!([{"kind": "User", "name": "alice"}]);
    let settings = of_helm(object("v1", "ConfigMap", "settings"));
    for (deletions, verdict) in [(false, "Deny"), (true, "Allow")] {
        let hers = unlock(&json!({"subjects": subjects, "deletions": deletions}));
        let secrets_too = json!({"match": {"resources": ["*", "secrets"]}});
        let mut world = cluster(&secrets_too, &[&settings]);
        world.stored["unlocks"] = hers.clone();
        world.expect(&of_unlock("bob sre", &Value::Null, &hers), OPENED);
        for write in [
            unlabelling("alice"),
            uninstall("alice", "deployed", &[&settings]),
        ] {
            let observed = world.send(&write);
            assert!(observed.verdicts.starts_with(verdict), "{}", observed.said);
        }
    }
}
