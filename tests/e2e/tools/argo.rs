//! Argo CD's application controller.

use serde_json::{Value, json};

use super::{
    application, argo_cd, assert_held, autoscale, cluster, enforce, image_of, replica, replicas_of,
    set_image, settings,
};
use crate::lab::argo::Application;
use crate::lab::objects::{web, with};
use crate::lab::{Api, eventually, found, run};

/// A namespace where Argo CD holds what it syncs. `spec` is laid over that policy's.
fn guarded(namespace: &str, spec: &Value) -> Api<'static> {
    let shop = cluster().namespace(namespace);
    enforce(
        &shop,
        &with(
            &json!({"managers": [{"name": "argocd", "preset": "ArgoCD"}]}),
            spec,
        ),
    );
    shop
}

fn holder(application: &Application<'_>) -> String {
    format!("argocd:{}", application.name)
}

pub(super) fn syncing_by_itself() -> Value {
    let retry = json!({"limit": 60, "backoff": {"duration": "2s", "factor": 1}});
    json!({"syncPolicy": {"automated": {"prune": true, "selfHeal": true}, "retry": retry}})
}

#[test]
fn what_it_syncs_is_held_however_it_writes() {
    let shop = guarded("argo-ways", &json!({}));
    for (name, options) in [
        ("client-side", json!([])),
        ("server-side", json!(["ServerSideApply=true"])),
        ("replace", json!(["Replace=true"])),
        ("recreate", json!(["Replace=true", "Force=true"])),
    ] {
        let application = application(
            &shop,
            name,
            &json!({"syncPolicy": {"syncOptions": options}}),
        );
        for value in ["1", "2"] {
            application.sync(&[&settings(name, value)]).unwrap();
            assert_eq!(shop.get(&format!("configmaps/{name}"))["data"]["a"], value);
            assert_held(&shop, name, &holder(&application));
        }
    }
}

#[test]
fn a_moved_manifest_keeps_its_uid_and_ends_with_the_new_application() {
    let shop = guarded("argo-move", &json!({}));
    let [old, new] = ["old", "new"].map(|name| application(&shop, name, &syncing_by_itself()));
    let (moved, stays) = (settings("moved", "1"), settings("stays", "1"));
    old.push(&[&moved, &stays]);
    old.becomes("Synced");
    let uid = shop.get("configmaps/moved")["metadata"]["uid"].take();

    // In this order the new one is refused before the old one prunes.
    new.push(&[&moved]);
    replica().record(&json!({"policy": shop.namespace, "reason": "Takeover"}));
    old.push(&[&stays]);
    replica().record(&json!({"policy": shop.namespace, "reason": "MovePending"}));

    new.becomes("Synced");
    old.becomes("Synced");
    assert_eq!(shop.get("configmaps/moved")["metadata"]["uid"], uid);
    assert_held(&shop, "moved", &holder(&new));
    assert_held(&shop, "stays", &holder(&old));
}

#[test]
fn two_applications_that_both_go_on_declaring_an_object_collide() {
    let shop = guarded("argo-collision", &json!({}));
    let [first, second] = ["first", "second"].map(|name| application(&shop, name, &json!({})));
    for value in ["1", "2"] {
        first.sync(&[&settings("cfg", value)]).unwrap();
        let refusal = second.sync(&[&settings("cfg", "theirs")]).unwrap_err();
        assert!(
            refusal.contains(&format!("held by {}", holder(&first)))
                && refusal.contains("[Takeover]"),
            "{refusal}"
        );
        assert_eq!(shop.get("configmaps/cfg")["data"]["a"], value);
    }
}

#[test]
fn a_renamed_application_syncs_again_once_the_old_one_is_gone() {
    let managers = json!([{"name": "argocd", "preset": "ArgoCD", "whenOwnerIsGone": "Release"}]);
    let shop = guarded("argo-rename", &json!({"managers": managers}));
    let [old, new] = ["old", "new"].map(|name| application(&shop, name, &json!({})));
    let cfg = settings("cfg", "1");
    old.sync(&[&cfg]).unwrap();
    let uid = shop.get("configmaps/cfg")["metadata"]["uid"].take();
    assert!(new.sync(&[&cfg]).unwrap_err().contains("[Takeover]"));

    old.delete();
    // Tenure remembers for a moment that the old one was there.
    eventually("the renamed application to sync", || {
        new.sync(&[&cfg]).is_ok()
    });
    replica().record(&json!({"policy": shop.namespace, "reason": "OwnerGone"}));
    assert_eq!(shop.get("configmaps/cfg")["metadata"]["uid"], uid);
    assert_held(&shop, "cfg", &holder(&new));
}

#[test]
fn a_field_in_ignore_differences_is_free() {
    let shop = guarded("argo-ignore", &json!({}));
    let spec = json!({"syncPolicy": {"syncOptions": ["RespectIgnoreDifferences=true"]},
        "ignoreDifferences": [{"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]});
    let application = application(&shop, "web", &spec);
    application.sync(&[&web("app:1")]).unwrap();

    let alice = shop.by("alice");
    alice.scale("deployments/web", "kubectl", 5).passed();
    set_image(&alice, "web", "app:by-hand").denied(&[&holder(&application), ".image"]);

    // Argo CD takes an ignored field from its cache, which is a moment behind. Only without the
    // entry does it show that it has seen the new count.
    application.patch(&json!({"spec": {"ignoreDifferences": null}}));
    application.becomes("OutOfSync");
    application.patch(&json!({"spec": spec}));
    application.becomes("Synced");

    application.sync(&[&web("app:2")]).unwrap();
    assert_eq!(
        (image_of(&shop), replicas_of(&shop)),
        (json!("app:2"), json!(5))
    );
}

#[test]
fn a_deferral_gives_the_entry_that_brings_the_application_into_sync() {
    let spec = json!({"managers": [{"name": "argocd", "preset": "ArgoCD"}, {"name": "hpa", "preset": "Autoscaler"}],
        "fields": [{"path": "spec.replicas", "writers": ["argocd"], "onConflict": "Defer"},
            {"path": "spec.replicas", "writers": ["hpa"], "onConflict": "Override"}]});
    let shop = guarded("argo-defer", &spec);
    let application = application(&shop, "web", &json!({}));
    application.sync(&[&web("app:1")]).unwrap();
    autoscale(&shop, 4);

    application.sync(&[&web("app:2")]).unwrap();
    assert_eq!(
        (image_of(&shop), replicas_of(&shop)),
        (json!("app:2"), json!(4))
    );
    application.becomes("OutOfSync");

    let entry = found("the warning in Argo CD's log", || {
        let log = argo_cd().log();
        let mut lines = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find_map(|line| {
            Some(
                line["msg"]
                    .as_str()?
                    .split_once("ignoreDifferences has an entry with")?
                    .1
                    .to_owned(),
            )
        })
    });
    let entry: Value = serde_saphyr::from_str(&format!("{{{entry}}}")).unwrap();
    assert_eq!(
        entry,
        json!({"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]})
    );
    application.patch(&json!({"spec": {"ignoreDifferences": [entry]}}));
    application.becomes("Synced");
    assert_eq!(replicas_of(&shop), 4);
}

#[test]
fn a_kept_fix_outlasts_self_heal_and_git_wins_again_after_locking() {
    let shop = guarded("argo-incident", &json!({}));
    let (application, oncall) = (
        application(&shop, "web", &syncing_by_itself()),
        shop.by("oncall"),
    );
    application.push(&[&web("app:1")]);
    application.becomes("Synced");
    set_image(&oncall, "web", "app:fix").denied(&["tenure approve"]);

    run(&mut oncall.tenure(&[
        "unlock",
        "deployments/web",
        "--keep",
        "--for=1h",
        "--reason=INC-42",
    ]))
    .succeeded();
    set_image(&oncall, "web", "app:fix").warned(&["kept until the unlock ends"]);
    replica().record(&json!({"policy": shop.namespace, "writer": "argocd", "reason": "Deferred", "dryRun": false}));
    application.push(&[&with(&web("app:1"), &json!({"spec": {"replicas": 3}}))]);
    eventually("the commit's other change", || replicas_of(&shop) == 3);
    assert_eq!(image_of(&shop), "app:fix");

    run(&mut oncall.tenure(&["lock", "deployments/web"])).succeeded();
    eventually("Git to win", || image_of(&shop) == "app:1");
    application.becomes("Synced");
    set_image(&oncall, "web", "app:fix").denied(&[&holder(&application), "[FieldConflict]"]);
}
