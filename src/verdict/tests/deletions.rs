//! What a deletion takes along, and the guards that bind the holder too.

use super::unlocks::{of_unlock, unlock};
use super::*;

pub(super) const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
pub(super) const PROTECTED: &str = "Deny Protected";
const TOO_MANY: &str = "Deny TooManyDeletions";
pub(super) const CONTAINS: &str = "Deny Contains";

pub(super) fn delete(user: &str, object: &Value) -> TestWrite {
    TestWrite::new(user, object, &Value::Null)
}

pub(super) fn metadata(metadata: &Value) -> Value {
    json!({"metadata": metadata})
}

pub(super) fn numbered(number: usize) -> Value {
    with(
        held(&json!({})),
        &metadata(&json!({"uid": number.to_string(), "name": format!("cfg-{number}")})),
    )
}

fn owned_by(kind: &str) -> Value {
    metadata(
        &json!({"ownerReferences": [{"apiVersion": "v1", "kind": kind, "name": "o", "uid": "o", "blockOwnerDeletion": true}]}),
    )
}

pub(super) fn protecting(more: &Value) -> World {
    World::new(&with(
        json!({"deletions": {"protect": [{"resources": ["configmaps"]}]}}),
        more,
    ))
}

pub(super) fn unlocked_for(mut world: World, spec: &Value) -> World {
    world.stored["unlocks"] = unlock(spec);
    world.expect(
        &of_unlock("bob sre", &Value::Null, &unlock(spec)),
        "Allow UnlockOpened",
    );
    world
}

#[test]
fn the_garbage_collector_follows_only_the_holders_owner_references() {
    let mut world = World::new(&json!({}));
    let adopted = world
        .send(&TestWrite::edit(
            OPERATOR,
            &held(&json!({})),
            &owned_by("Secret"),
        ))
        .object;
    assert_eq!(
        adopted["metadata"]["ownerReferences"][0]["blockOwnerDeletion"],
        false
    );
    let said = world
        .expect(&delete(COLLECTOR, &adopted), "Deny Claimed")
        .said;
    assert!(
        said.contains("tenure keep configmaps/cfg -n shop"),
        "{said}"
    );

    let mut declared = adopted.clone();
    declared["metadata"]["managedFields"][0]["fieldsV1"]["f:metadata"]["f:ownerReferences"] =
        json!({r#"k:{"uid":"o"}"#: {}});
    world.expect(&delete(COLLECTOR, &declared), DELETED);
    world.expect(&delete(COLLECTOR, &with(bare(), &owned_by("Secret"))), "");
    world.expect(
        &delete(
            "system:serviceaccount:kube-system:namespace-controller",
            &adopted,
        ),
        DELETED,
    );
}

#[test]
fn protection_binds_everyone_but_the_control_plane() {
    let mut world = protecting(&json!({"unknownControllers": "Audit"}));
    for user in [FLUX, "alice", "backup", "bob sre", OPERATOR, COLLECTOR] {
        for object in [held(&json!({})), bare()] {
            let said = world
                .expect(&delete(user, &with(object, &owned_by("Secret"))), PROTECTED)
                .said;
            assert!(
                said.contains("if it is meant, ask someone in sre to run: tenure approve d"),
                "{user}: {said}"
            );
        }
    }
    world.expect(
        &delete(
            "system:serviceaccount:kube-system:namespace-controller",
            &bare(),
        ),
        "",
    );
    let said = world.send(&delete(FLUX, &held(&json!({})))).said;
    assert!(said.contains("prune: disabled"), "{said}");
}

#[test]
fn a_provisioner_may_delete_a_volume_that_it_has_reclaimed() {
    for (user, phase, reclaim_policy, expected) in [
        (OPERATOR, "Released", "Delete", ""),
        (OPERATOR, "Released", "Retain", PROTECTED),
        (OPERATOR, "Bound", "Delete", PROTECTED),
        ("a hosted provisioner", "Released", "Delete", ""),
    ] {
        let volume = json!({
            "kind": "PersistentVolume",
            "spec": {"persistentVolumeReclaimPolicy": reclaim_policy},
            "status": {"phase": phase},
        });
        World::new(&json!({"deletions": {"protect": [{"names": ["*"]}]}}))
            .expect(&delete(user, &with(bare(), &volume)), expected);
    }
}

#[test]
fn only_the_holder_or_a_break_glass_subject_ends_protection() {
    let selected =
        json!({"deletions": {"protect": [{"objectSelector": {"matchLabels": {"keep": "yes"}}}]}});
    let volume = json!({"kind": "PersistentVolumeClaim", "metadata": {"labels": {"keep": "yes"}}});
    let ways = [
        annotations(&json!({"tenure.dev/deletable": "true"})),
        metadata(&json!({"labels": {"keep": null}})),
        owned_by("Pod"),
    ];
    for way in &ways {
        let (mut world, unclaimed) = (World::new(&selected), with(bare(), &volume));
        for user in ["alice", OPERATOR, FLUX, "backup"] {
            world.expect(&TestWrite::edit(user, &unclaimed, way), PROTECTED);
        }
        for write in [
            TestWrite::edit("bob sre", &unclaimed, way),
            TestWrite::edit(FLUX, &with(held(&json!({})), &volume), way),
        ] {
            let outcome = world.send(&write);
            assert!(
                !world
                    .send(&delete(FLUX, &outcome.object))
                    .verdicts
                    .contains("Deny")
                    && outcome.said.is_empty(),
                "{way}"
            );
        }
    }
}

#[test]
fn only_an_unlock_for_deletions_lifts_protection_and_it_lifts_nothing_else() {
    let object = held(&json!({}));
    unlocked_for(World::new(&json!({})), &json!({}))
        .expect(&delete("bob sre", &object), "Deny Claimed");
    unlocked_for(protecting(&json!({})), &json!({})).expect(&delete("bob sre", &object), PROTECTED);
    let mut world = unlocked_for(protecting(&json!({})), &json!({"deletions": true}));
    world.expect(&delete("alice", &object), "Deny Claimed");
    for user in [FLUX, "bob sre"] {
        world.expect(&delete(user, &object), "Allow Unlocked");
    }
}

#[test]
fn a_protected_object_can_still_move() {
    let (mut world, one) = (protecting(&json!({})), numbered(1));
    let take = TestWrite::edit(FLUX, &one, &marks("infra"));
    world.expect(&take, "Deny Takeover");
    world.expect(&delete(FLUX, &one), "Deny MovePending");
    world.expect(&take, "Allow HandedOver");
}

#[test]
fn a_holder_stays_past_the_limit_while_it_goes_on_trying() {
    for mode in ["Enforce", "Warn"] {
        let mut world = World::new(&json!({"mode": mode, "deletions": {"limit": 2}}));
        world.expect(
            &delete(FLUX, &numbered(9)).and(&json!({"dryRun": true})),
            DELETED,
        );
        // The API server may ask twice about one deletion.
        for (number, expected) in [
            (0, DELETED),
            (1, DELETED),
            (1, DELETED),
            (2, TOO_MANY),
            (3, TOO_MANY),
        ] {
            world.expect(&delete(FLUX, &numbered(number)), expected);
        }
        world.expect(&delete(FLUX, &with(numbered(4), &marks("infra"))), DELETED);
        for exception in [
            json!({"helm.sh/hook": "test"}),
            json!({"tenure.dev/deletable": "true"}),
        ] {
            world.expect(
                &delete(FLUX, &with(numbered(5), &annotations(&exception))),
                DELETED,
            );
        }
        for _ in 0..3 {
            world.wait(60);
            world.expect(&delete(FLUX, &numbered(2)), TOO_MANY);
        }
        world.wait(11);
        world.expect(&delete(FLUX, &numbered(6)), DELETED);
        world.wait(60);
        world.expect(&delete(FLUX, &numbered(2)), DELETED);
    }
}

#[test]
fn an_application_that_shows_too_many_prunes_deletes_none() {
    let object = with(
        applied(bare(), "argocd-controller", &tracked()),
        &metadata(&json!({"uid": "1"})),
    );
    let application = |pruned: usize, more: Value| {
        let names = ["cfg", "b", "c", "d"].iter().enumerate();
        let resources = names.map(|(at, name)| json!({"kind": "ConfigMap", "namespace": "shop", "name": name, "requiresPruning": at < pruned}));
        json!({"applications": [with(json!({"status": {"resources": resources.collect::<Value>()}}), &more)], "configmaps": null})
    };
    let mut world = World::new(&json!({"deletions": {"limit": 2}}));
    for (stored, expected) in [
        (application(3, json!({})), TOO_MANY),
        (
            application(0, metadata(&json!({"deletionTimestamp": NOW}))),
            TOO_MANY,
        ),
        // The commit has been reverted, or someone prunes this one alone.
        (application(0, json!({})), DELETED),
        (application(2, json!({})), DELETED),
        (
            application(
                4,
                json!({"operation": {"sync": {"resources": [{"kind": "ConfigMap", "name": "cfg"}]}}}),
            ),
            DELETED,
        ),
    ] {
        world.stored = stored;
        world.expect(&delete(ARGO, &object), expected);
    }
}

pub(super) fn namespace() -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
}

pub(super) fn delete_namespace(user: &str, namespace: &Value) -> TestWrite {
    delete(user, namespace).and(&json!({"resource": {"resource": "namespaces"}}))
}

pub(super) fn holding(policy: &Value, items: &[Value]) -> World {
    let list = json!({"apiVersion": "v1", "kind": "ConfigMap", "resource": "configmaps", "list": {"items": items}});
    World::new(policy).having(json!({"contents": {"lists": [list]}}))
}

#[test]
fn a_namespace_goes_only_if_the_user_could_delete_all_that_is_in_it() {
    let (none, own) = (json!({}), || numbered(1));
    let argos = with(
        bare(),
        &json!({"listedBy": {"tool": "argocd", "instance": "app"}}),
    );
    let terminating = with(own(), &metadata(&json!({"deletionTimestamp": NOW})));
    let claimed = |name| applied(namespace(), "kustomize-controller", &marks(name));
    let protecting = json!({"deletions": {"protect": [{"resources": ["configmaps"]}]}});
    let limited = json!({"deletions": {"limit": 2}});
    for (policy, items, user, container, expected) in [
        (&none, vec![bare(), terminating], "alice", namespace(), ""),
        (&none, vec![own()], "alice", namespace(), CONTAINS),
        (
            &json!({"match": {"resources": ["configmaps"]}}),
            vec![own()],
            "alice",
            namespace(),
            CONTAINS,
        ),
        (
            &json!({"match": {"namespaces": ["blog"]}}),
            vec![own()],
            "alice",
            namespace(),
            "",
        ),
        (
            &none,
            vec![own()],
            COLLECTOR,
            with(namespace(), &owned_by("Node")),
            CONTAINS,
        ),
        (&none, vec![own()], FLUX, namespace(), DELETED),
        (&none, vec![own()], "backup", namespace(), DELETED),
        (&none, vec![own()], FLUX, claimed("apps"), DELETED),
        (&none, vec![own()], FLUX, claimed("infra"), CONTAINS),
        (
            &none,
            vec![own(), argos.clone()],
            FLUX,
            namespace(),
            CONTAINS,
        ),
        (&none, vec![argos], ARGO, namespace(), DELETED),
        (&protecting, vec![bare()], "backup", namespace(), CONTAINS),
        (
            &limited,
            vec![own(), numbered(2)],
            FLUX,
            namespace(),
            DELETED,
        ),
        (
            &limited,
            vec![own(), numbered(2), numbered(3)],
            FLUX,
            namespace(),
            CONTAINS,
        ),
    ] {
        holding(policy, &items).expect(&delete_namespace(user, &container), expected);
    }
}

#[test]
fn another_instances_objects_do_not_count_once_it_is_being_deleted() {
    let mut world = holding(&json!({}), &[numbered(1)]);
    world.stored["kustomizations"] = json!([metadata(&json!({"deletionTimestamp": NOW}))]);
    world.expect(
        &delete_namespace(
            FLUX,
            &applied(namespace(), "kustomize-controller", &marks("infra")),
        ),
        DELETED,
    );
}

#[test]
fn a_refusal_names_every_holder_and_a_few_objects_and_asks_no_source() {
    let mut items: Vec<_> = (0..100).map(numbered).collect();
    items.push(applied(bare(), "argocd-controller", &tracked()));
    let mut world = holding(&json!({}), &items);
    let said = world
        .expect(&delete_namespace("alice", &namespace()), CONTAINS)
        .said;
    for part in [
        "101 objects",
        "held by flux:kustomization/f/apps and argocd:app",
        "configmaps/cfg-4,",
        "and 95 more",
        "tenure approve",
    ] {
        assert!(said.contains(part), "{said}");
    }
    assert_eq!(world.lookups.len(), 1);
    unlocked_for(world, &json!({"deletions": true}))
        .expect(&delete_namespace("bob sre", &namespace()), "Allow Unlocked");
}

#[test]
fn contents_that_are_not_known_are_not_deleted_under_either_failure_policy() {
    for failure in ["Ignore", "Fail"] {
        let mut world = World::new(&json!({"failurePolicy": failure}));
        let said = world
            .expect(&delete_namespace(FLUX, &namespace()), CONTAINS)
            .said;
        assert!(
            said.contains("could not find out") && said.contains("help: try again"),
            "{said}"
        );
        unlocked_for(world, &json!({"deletions": true}))
            .expect(&delete_namespace(FLUX, &namespace()), "Allow Unlocked");
    }
}

#[test]
fn a_claim_by_field_manager_guards_the_namespace_that_it_made() {
    let terraform =
        json!({"name": "tf", "preset": "Terraform", "subjects": [{"kind": "User", "name": "ci"}]});
    let mut world = holding(&json!({"fields": null, "managers": [terraform]}), &[]);
    let label = |key: &str| metadata(&json!({"labels": {key: "shop"}}));
    let made_by = |name| applied(namespace(), name, &label("kubernetes.io/metadata.name"));
    world.expect(
        &delete_namespace("alice", &made_by("HashiCorp")),
        "Deny Claimed",
    );
    world.expect(
        &delete_namespace(
            "alice",
            &applied(made_by("kubectl"), "Terraform", &label("team")),
        ),
        "",
    );
}
