//! What goes with a deletion, in a cluster that answers each lookup from its objects.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::deletions::{COLLECTOR, CONTAINS, PROTECTED, metadata};
use super::*;

const TOO_MANY: &str = "Deny TooManyDeletions";
pub(super) const HELM: &str = "system:serviceaccount:ci:helm";
const EARLIER: &str = "2026-01-05T09:00:00Z";

pub(super) fn object(api_version: &str, kind: &str, name: &str) -> Value {
    let metadata =
        json!({"name": name, "namespace": "shop", "uid": name, "creationTimestamp": EARLIER});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

pub(super) fn volume(name: &str) -> Value {
    object("v1", "PersistentVolumeClaim", name)
}

pub(super) fn owned(child: Value, owners: &[&Value]) -> Value {
    let references = owners.iter().map(|owner| {
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
            "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]})
    });
    with(
        child,
        &metadata(&json!({"ownerReferences": references.collect::<Value>()})),
    )
}

pub(super) fn delete(user: &str, object: &Value) -> TestWrite {
    TestWrite::new(user, object, &Value::Null).and(&json!({"resource": resource_of(object)}))
}

pub(super) fn cluster(more: &Value, objects: &[&Value]) -> World {
    let helm = json!({"name": "helm", "preset": "Helm",
        "subjects": [{"kind": "ServiceAccount", "namespace": "ci", "name": "helm"}]});
    let policy = json!({"fields": null,
        "managers": [{"name": "flux", "preset": "Flux"}, {"name": "argocd", "preset": "ArgoCD"}, helm],
        "deletions": {"protect": [{"resources": ["persistentvolumeclaims"]}], "limit": 3}});
    let mut world = World::new(&with(policy, more));
    world.objects = Some(objects.iter().copied().cloned().collect());
    world
}

fn of_argo(object: Value) -> Value {
    let id = format!(
        "app:/{}:shop/{}",
        object["kind"].as_str().unwrap(),
        object["metadata"]["name"].as_str().unwrap()
    );
    applied(
        object,
        "argocd-controller",
        &annotations(&json!({"argocd.argoproj.io/tracking-id": id})),
    )
}

pub(super) fn of_flux(object: Value) -> Value {
    applied(object, "kustomize-controller", &marks("apps"))
}

pub(super) fn config_maps(count: usize) -> Vec<Value> {
    (0..count)
        .map(|number| object("v1", "ConfigMap", &format!("cfg-{number}")))
        .collect()
}

fn application(objects: &[&Value], more: &Value) -> Value {
    let resources = objects.iter().map(|object| json!({"kind": object["kind"], "namespace": "shop", "name": object["metadata"]["name"]}));
    let rest = json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]},
        "spec": {"destination": {"name": "in-cluster"}}, "status": {"resources": resources.collect::<Value>()}});
    with(
        with(object("argoproj.io/v1alpha1", "Application", "app"), &rest),
        more,
    )
}

#[test]
fn an_owner_takes_along_what_has_no_other_owner() {
    let top = object("db.example/v1", "Cluster", "top");
    let other = object("db.example/v1", "Cluster", "other");
    let middle = owned(object("apps/v1", "StatefulSet", "middle"), &[&top]);
    let orphan = json!({"options": {"propagationPolicy": "Orphan"}});
    for (data, options, expected) in [
        (owned(volume("data"), &[&middle]), json!({}), CONTAINS),
        (owned(volume("data"), &[&middle, &top]), json!({}), CONTAINS),
        (owned(volume("data"), &[&middle]), orphan, ""),
        (owned(volume("data"), &[&middle, &other]), json!({}), ""),
        (
            with(
                owned(volume("data"), &[&middle]),
                &annotations(&json!({"tenure.dev/deletable": "true"})),
            ),
            json!({}),
            "",
        ),
    ] {
        let mut world = cluster(&json!({}), &[&top, &other, &middle, &data]);
        world.expect(&delete("alice", &top).and(&options), expected);
    }
    let data = owned(volume("data"), &[&middle]);
    let said = cluster(&json!({}), &[&middle, &data])
        .send(&delete("alice", &top))
        .said;
    assert!(
        said.contains("statefulsets.apps/middle > persistentvolumeclaims/data [Protected]"),
        "{said}"
    );
}

#[test]
fn a_circle_of_owners_ends() {
    let [a, b] = ["a", "b"].map(|name| object("v1", "ConfigMap", name));
    let circle = [owned(a.clone(), &[&b]), owned(b, &[&a])];
    cluster(&json!({}), &[&circle[0], &circle[1]]).expect(&delete("alice", &circle[0]), "");
}

#[test]
fn an_application_takes_along_what_argo_cd_does_not_keep() {
    let options = |text| annotations(&json!({"argocd.argoproj.io/sync-options": text}));
    let keeps_all = json!({"spec": {"syncPolicy": {"syncOptions": ["Delete=false"]}}});
    let moved = annotations(
        &json!({"argocd.argoproj.io/tracking-id": "new:/PersistentVolumeClaim:shop/data"}),
    );
    let by_another_name = json!({"spec": {"destination": {"name": "prod"}}});
    let unmarked = annotations(&json!({"argocd.argoproj.io/tracking-id": null}));
    for (on_the_volume, on_the_application, expected) in [
        (json!({}), json!({}), CONTAINS),
        (options("Prune=false"), json!({}), CONTAINS),
        (options("Replace=true, Delete=false"), json!({}), ""),
        (json!({}), keeps_all.clone(), ""),
        (options("Delete=true"), keeps_all, CONTAINS),
        (
            annotations(&json!({"helm.sh/resource-policy": "keep"})),
            json!({}),
            "",
        ),
        (moved, json!({}), ""),
        (json!({}), metadata(&json!({"finalizers": null})), ""),
        (json!({}), by_another_name.clone(), CONTAINS),
        (unmarked, by_another_name, ""),
    ] {
        let data = with(of_argo(volume("data")), &on_the_volume);
        let app = application(&[&data], &on_the_application);
        cluster(&json!({}), &[&data, &app]).expect(&delete("alice", &app), expected);
    }
}

#[test]
fn a_kustomization_takes_its_objects_along_as_its_spec_says() {
    let data = of_flux(volume("data"));
    for (spec, expected) in [
        (json!({"prune": true}), CONTAINS),
        (json!({"prune": false}), ""),
        (
            json!({"prune": false, "deletionPolicy": "Delete"}),
            CONTAINS,
        ),
        (json!({"prune": true, "deletionPolicy": "Orphan"}), ""),
        (json!({"prune": true, "suspend": true}), ""),
    ] {
        let rest = json!({"spec": spec, "metadata": {"namespace": "f", "finalizers": ["finalizers.fluxcd.io"]},
            "status": {"inventory": {"entries": [{"id": "shop_data__PersistentVolumeClaim"}]}}});
        let source = with(
            object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps"),
            &rest,
        );
        cluster(&json!({}), &[&data]).expect(&delete("alice", &source), expected);
    }
}

#[test]
fn a_dropped_application_goes_whole_or_not_at_all() {
    let objects: Vec<_> = config_maps(4).into_iter().map(of_argo).collect();
    let all: Vec<_> = objects.iter().collect();
    let mut world = cluster(&json!({}), &all);
    let said = world
        .expect(&delete("alice", &application(&all, &json!({}))), CONTAINS)
        .said;
    assert!(
        said.contains("4 objects, and user alice may delete 3"),
        "{said}"
    );

    // Argo CD has used most of its own limit, which does not stop it half-way.
    for name in ["a", "b"] {
        world.expect(
            &delete(ARGO, &of_argo(object("v1", "ConfigMap", name))),
            DELETED,
        );
    }
    world.expect(
        &delete("alice", &application(&all[..3], &json!({}))),
        DELETED,
    );
    for object in &all[..3] {
        world.expect(&delete(ARGO, object), DELETED);
    }

    // Alice's next one stays refused for as long as it is tried.
    let next = with(
        application(&all[3..], &json!({})),
        &metadata(&json!({"uid": "next"})),
    );
    for _ in 0..3 {
        world.expect(&delete("alice", &next), CONTAINS);
        world.wait(30);
    }
}

#[test]
fn the_limit_leaves_out_a_generated_object_that_another_replaces() {
    let generated = |name: &str| of_flux(object("v1", "ConfigMap", name));
    let new = generated("cfg-hhhhhhhhhh");
    for (beside, expected) in [(vec![&new], DELETED), (vec![], TOO_MANY)] {
        let mut world = cluster(&json!({"deletions": {"limit": 0}}), &beside);
        world.expect(&delete(FLUX, &generated("cfg-2b4c5d6f7g")), expected);
        world.expect(&delete(FLUX, &generated("cfg-production")), TOO_MANY);
    }
}

#[test]
fn a_planned_prune_counts_without_what_is_kept_or_confirmed() {
    for (option, expected) in [
        ("Prune=false", DELETED),
        ("Prune=confirm", DELETED),
        ("Replace=true", TOO_MANY),
    ] {
        let mut objects: Vec<_> = config_maps(5).into_iter().map(of_argo).collect();
        for object in &mut objects[1..] {
            json_patch::merge(
                object,
                &annotations(&json!({"argocd.argoproj.io/sync-options": option})),
            );
        }
        let mut all: Vec<_> = objects.iter().collect();
        let mut app = application(&all, &json!({}));
        for item in app["status"]["resources"].as_array_mut().unwrap() {
            item["requiresPruning"] = true.into();
        }
        all.push(&app);
        cluster(&json!({}), &all).expect(&delete(ARGO, &objects[0]), expected);
    }
}

#[test]
fn only_an_operator_deletes_its_scratch_volume_and_only_while_it_is_young_and_owned() {
    let backup = object("backup.example/v1", "Backup", "nightly");
    let going = with(
        backup.clone(),
        &metadata(&json!({"deletionTimestamp": NOW})),
    );
    let scratch = owned(volume("scratch"), &[&backup]);
    for (user, owner, minutes, expected) in [
        (OPERATOR, vec![&backup], 0, ""),
        (OPERATOR, vec![&backup], 24 * 60, PROTECTED),
        (OPERATOR, vec![&going], 0, PROTECTED),
        (OPERATOR, vec![], 0, PROTECTED),
        (COLLECTOR, vec![&backup], 0, PROTECTED),
        (FLUX, vec![&backup], 0, PROTECTED),
        (HELM, vec![&backup], 0, PROTECTED),
        ("alice", vec![&backup], 0, PROTECTED),
    ] {
        let mut world = cluster(&json!({}), &owner);
        world.wait(minutes);
        world.expect(&delete(user, &scratch), expected);
    }
}

#[test]
fn a_jobs_volume_goes_at_any_age() {
    for (api_version, kind, expected) in [
        ("v1", "Pod", ""),
        ("batch/v1", "Job", ""),
        ("tekton.dev/v1", "PipelineRun", ""),
        ("argoproj.io/v1alpha1", "Workflow", ""),
        ("other.example/v1", "Job", PROTECTED),
    ] {
        let mut world = cluster(&json!({}), &[]);
        world.wait(10_000);
        world.expect(
            &delete(
                COLLECTOR,
                &owned(volume("work"), &[&object(api_version, kind, "job")]),
            ),
            expected,
        );
    }
}

fn shop() -> Value {
    with(
        object("v1", "Namespace", "shop"),
        &metadata(&json!({"namespace": null})),
    )
}

#[test]
fn a_deletable_namespace_protects_nothing_and_marking_one_takes_the_right() {
    let mark = annotations(&json!({"tenure.dev/deletable": "true"}));
    let data = volume("data");
    let mut world = cluster(&json!({}), &[&data]);
    for (user, expected) in [("alice", PROTECTED), ("bob sre", "")] {
        let marking =
            TestWrite::edit(user, &shop(), &mark).and(&json!({"resource": resource_of(&shop())}));
        world.expect(&marking, expected);
    }
    world.expect(&delete("alice", &shop()), CONTAINS);
    world.expect(&delete("alice", &with(shop(), &mark)), "");
}

#[test]
fn only_its_holders_own_stamp_lets_an_object_go_with_its_namespace() {
    let stamp = metadata(&json!({"labels": {"hnc.x-k8s.io/inherited-from": "parent"}}));
    let held = of_flux(object("v1", "ConfigMap", "cfg"));
    for (writer, expected) in [
        ("kustomize-controller", DELETED),
        ("kubectl-label", CONTAINS),
    ] {
        let stamped = applied(held.clone(), writer, &stamp);
        cluster(&json!({}), &[&stamped]).expect(&delete("alice", &shop()), expected);
    }
}

#[test]
fn a_volume_is_protected_by_the_claim_that_is_bound_to_it() {
    let data = volume("data");
    for (uid, expected) in [("data", CONTAINS), ("an earlier one", "")] {
        let bound = json!({"metadata": {"namespace": null}, "spec": {"claimRef": {"namespace": "shop", "name": "data", "uid": uid}}});
        let disk = with(object("v1", "PersistentVolume", "disk"), &bound);
        cluster(&json!({}), &[&data]).expect(&delete("alice", &disk), expected);
    }
}

pub(super) fn of_helm(object: Value) -> Value {
    let keys =
        json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"});
    applied(object, "helm", &annotations(&keys))
}

/// The update that begins the uninstall of a release, whose first revision has this status.
pub(super) fn uninstall(user: &str, status: &str, objects: &[&Value]) -> TestWrite {
    let manifest: Vec<_> = objects.iter().map(ToString::to_string).collect();
    let release = json!({"name": "web", "namespace": "shop", "manifest": manifest.join("\n---\n"),
        "info": {"first_deployed": EARLIER, "last_deployed": EARLIER}});
    let mut packing = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packing.write_all(release.to_string().as_bytes()).unwrap();
    let data = BASE64_STANDARD.encode(BASE64_STANDARD.encode(packing.finish().unwrap()));
    let labels = |status| metadata(&json!({"labels": {"name": "web", "status": status}}));
    let rest = json!({"type": "helm.sh/release.v1", "data": {"release": data}});
    let record = with(
        with(object("v1", "Secret", "record"), &rest),
        &labels(status),
    );
    TestWrite::edit(user, &record, &labels("uninstalling"))
        .and(&json!({"resource": {"resource": "secrets"}}))
}

#[test]
fn a_refused_uninstall_deletes_nothing_until_helm_is_done() {
    let data = of_helm(volume("data"));
    let secret = of_helm(object("v1", "Secret", "password"));
    let mut world = cluster(&json!({}), &[&data, &secret]);
    world.expect(&uninstall(HELM, "deployed", &[&data, &secret]), CONTAINS);
    world.expect(&delete(HELM, &secret), CONTAINS);
    let hook = with(
        object("batch/v1", "Job", "wipe"),
        &annotations(&json!({"helm.sh/hook": "pre-delete"})),
    );
    world.expect(&TestWrite::new(HELM, &Value::Null, &hook), CONTAINS);
    world.wait(1);
    world.expect(&delete(HELM, &secret), "");

    let kept = with(
        data.clone(),
        &annotations(&json!({"helm.sh/resource-policy": "keep"})),
    );
    world.expect(&uninstall(HELM, "deployed", &[&kept, &secret]), "");
}

#[test]
fn a_failed_first_install_may_delete_what_it_made_and_not_what_it_adopted() {
    let made = of_helm(volume("data"));
    let older = with(
        made.clone(),
        &metadata(&json!({"creationTimestamp": "2026-01-01T00:00:00Z"})),
    );
    let by_hand = applied(
        made.clone(),
        "kubectl-create",
        &json!({"spec": {"volumeMode": "Block"}}),
    );
    for (data, status, expected) in [
        (&made, "pending-install", DELETED),
        (&made, "failed", DELETED),
        (&made, "deployed", CONTAINS),
        (&older, "pending-install", CONTAINS),
        (&by_hand, "pending-install", CONTAINS),
    ] {
        let mut world = cluster(&json!({}), &[data]);
        world.expect(&uninstall(HELM, status, &[data]), expected);
        world.expect(&delete(HELM, data), expected);
        world.wait(1);
        let of_the_next_try = with(
            made.clone(),
            &metadata(&json!({"uid": "next", "creationTimestamp": NOW})),
        );
        world.expect(&delete(HELM, &of_the_next_try), PROTECTED);
    }
}

#[test]
fn a_failed_first_install_takes_nothing_that_others_put_into_its_namespace() {
    let namespace = of_helm(shop());
    let later = metadata(&json!({"creationTimestamp": NOW}));
    let mut world = cluster(&json!({}), &[&namespace, &with(volume("data"), &later)]);
    world.expect(&uninstall(HELM, "failed", &[&namespace]), CONTAINS);
}

#[test]
fn a_tool_may_delete_the_volume_of_a_hook_that_lasts_one_run() {
    for (written_as, policy, deleter, expected) in [
        ("helm", "before-hook-creation,hook-succeeded", HELM, ""),
        ("helm", "before-hook-creation", HELM, PROTECTED),
        ("helm", "hook-succeeded", "alice", PROTECTED),
        ("kubectl-annotate", "hook-succeeded", HELM, PROTECTED),
    ] {
        let hook = json!({"helm.sh/hook": "pre-upgrade", "helm.sh/hook-delete-policy": policy});
        let work = applied(volume("work"), written_as, &annotations(&hook));
        cluster(&json!({}), &[]).expect(&delete(deleter, &work), expected);
    }
}

#[test]
fn a_deletion_that_takes_nothing_along_asks_only_the_watch() {
    let mut world = cluster(&json!({}), &[&volume("data")]);
    world.expect(&delete("alice", &object("v1", "ConfigMap", "cfg")), "");
    let topics: Vec<_> = world.lookups.iter().map(|lookup| lookup.topic).collect();
    assert_eq!(topics, [Topic::Dependents]);
}
