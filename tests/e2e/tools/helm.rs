//! The Helm command line, 3 and 4.

use serde_json::{Value, json};

use super::{
    assert_held, autoscale, cluster, enforce, image_of, pipeline, replica, replicas_of, settings,
};
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::web;
use crate::lab::{Api, run};

/// A namespace where a pipeline's Helm holds what it installs, and that Helm.
fn guarded(namespace: &str, version: Version, fields: &Value) -> (Api<'static>, Helm<'static>) {
    let shop = cluster().namespace(namespace);
    let account = pipeline("helm", namespace);
    let managers = json!([{"name": "helm", "preset": "Helm", "subjects": [account.subject()]},
        {"name": "hpa", "preset": "Autoscaler"}]);
    enforce(&shop, &json!({"managers": managers, "fields": fields}));
    let helm = Helm::new(version, &shop, &account);
    (shop, helm)
}

fn holder(shop: &Api<'_>, release: &str) -> String {
    format!("helm:{}/{release}", shop.namespace)
}

#[test]
fn anyone_else_leaves_the_release_deployed_and_the_holders_work_passes() {
    for (namespace, version) in [
        ("helm-3-others", Version::Three),
        ("helm-4-others", Version::Four),
    ] {
        let (shop, helm) = guarded(namespace, version, &Value::Null);
        let value = || shop.get("configmaps/cfg")["data"]["a"].take();
        helm.upgrade(
            "shop",
            &[&settings("cfg", "1"), &settings("dropped", "1")],
            &[],
        )
        .succeeded();
        helm.upgrade("shop", &[&settings("cfg", "2")], &[])
            .succeeded();
        assert_eq!(shop.find("configmaps/dropped"), None);
        assert_held(&shop, "cfg", &holder(&shop, "shop"));

        let alice = helm.by("alice");
        let upgrade = alice.upgrade("shop", &[&settings("cfg", "3")], &[]);
        for attempt in [upgrade, alice.run(&["rollback", "shop"])] {
            attempt
                .ended(1)
                .says(&["denied the request", "records a release"]);
        }
        // Here Helm does not pass the reason on.
        alice.run(&["uninstall", "shop"]).ended(1);
        assert_eq!(
            (helm.status("shop"), value()),
            (("deployed".to_owned(), 2), json!("2"))
        );

        helm.run(&["rollback", "shop"]).succeeded();
        assert_eq!(
            (helm.status("shop"), value()),
            (("deployed".to_owned(), 3), json!("1"))
        );
        helm.run(&["uninstall", "shop"]).succeeded();
        assert_eq!(shop.find("configmaps/cfg"), None);
    }
}

#[test]
fn an_upgrade_defers_to_the_autoscaler_once_helm_4_forces_conflicts() {
    let rules = json!([{"path": "spec.replicas", "writers": ["helm"], "onConflict": "Defer"},
        {"path": "spec.replicas", "writers": ["hpa"], "onConflict": "Override"}]);
    for (namespace, version) in [
        ("helm-3-defer", Version::Three),
        ("helm-4-defer", Version::Four),
    ] {
        let (shop, helm) = guarded(namespace, version, &rules);
        helm.upgrade("shop", &[&web("app:1")], &[]).succeeded();
        autoscale(&shop, 4);
        let upgrade = |flags| helm.upgrade("shop", &[&web("app:2")], flags);
        let flags: &[&str] = if version == Version::Four {
            upgrade(&[])
                .ended(1)
                .says(&["conflict with", ".spec.replicas"]);
            &["--force-conflicts"]
        } else {
            &[]
        };
        upgrade(flags)
            .succeeded()
            .says(&["kept spec.replicas", "[Deferred]"]);
        assert_eq!(
            (image_of(&shop), replicas_of(&shop)),
            (json!("app:2"), json!(4))
        );
    }
}

#[test]
fn an_offered_object_survives_the_old_holders_uninstall() {
    for (namespace, version) in [
        ("helm-3-offer", Version::Three),
        ("helm-4-offer", Version::Four),
    ] {
        let (shop, helm) = guarded(namespace, version, &Value::Null);
        let (offered, new_holder) = (settings("offered", "1"), holder(&shop, "new"));
        helm.upgrade("old", &[&offered, &settings("other", "1")], &[])
            .succeeded();
        let uid = shop.get("configmaps/offered")["metadata"]["uid"].take();
        run(&mut shop.by("oncall").tenure(&[
            "hand-over",
            "configmaps/offered",
            "--to",
            &new_holder,
        ]))
        .succeeded();

        helm.run(&["uninstall", "old"]).ended(1);
        replica().record(&json!({"policy": namespace, "reason": "MovePending"}));
        assert_eq!(shop.find("configmaps/other"), None);

        helm.upgrade("new", &[&offered], &["--take-ownership"])
            .succeeded();
        assert_held(&shop, "offered", &new_holder);
        assert_eq!(shop.get("configmaps/offered")["metadata"]["uid"], uid);
    }
}

#[test]
fn the_hold_of_helm_3_survives_twelve_other_tools() {
    let (shop, helm) = guarded("helm-3-crowd", Version::Three, &Value::Null);
    helm.upgrade("shop", &[&settings("cfg", "1")], &[])
        .succeeded();
    let mut has_merged = false;
    for tool in (1..=12).map(|number| format!("tool-{number}")) {
        let account = shop.by(&format!("system:serviceaccount:tools:{tool}"));
        let written = account
            .annotate(
                &format!("configmaps/cfg?fieldManager={tool}"),
                &json!({tool: "was here"}),
            )
            .passed();
        // The API server keeps ten such entries, and merges the oldest under this name. A later
        // merge may drop that entry again.
        has_merged |= written.to_string().contains("ancient-changes");
    }
    assert!(has_merged);
    assert_held(&shop, "cfg", &holder(&shop, "shop"));

    helm.upgrade("shop", &[&settings("cfg", "2")], &[])
        .succeeded();
    assert_held(&shop, "cfg", &holder(&shop, "shop"));
    helm.run(&["uninstall", "shop"]).succeeded();
}

#[test]
fn a_scan_finds_what_helm_3_forgot_when_its_deletion_was_refused() {
    let shop = cluster().namespace("helm-3-forgets");
    let account = pipeline("helm", &shop.namespace);
    let managers = json!([{"name": "helm", "preset": "Helm", "subjects": [account.subject()]}]);
    enforce(
        &shop,
        &json!({"managers": managers, "deletions": {"protect": [{"names": ["data"]}]}}),
    );
    let helm = Helm::new(Version::Three, &shop, &account);
    let gone = |flags: &[&str]| {
        let scan = run(shop.tenure(&["scan", "cm", "-o", "json"]).args(flags));
        scan.succeeded().json()["ownerGone"].take()
    };
    helm.upgrade("web", &[&settings("cfg", "1"), &settings("data", "1")], &[])
        .succeeded();
    assert_eq!(gone(&[]), json!([]));

    helm.upgrade("web", &[&settings("cfg", "2")], &[])
        .succeeded();
    assert_eq!(
        gone(&[]),
        json!([{"object": "configmaps/data -n helm-3-forgets", "holder": holder(&shop, "web"), "released": false,
            "evidence": "Helm release helm-3-forgets/web no longer lists the object"}])
    );

    for command in [
        "create role reader --verb=list --resource=configmaps",
        "create rolebinding reader --role=reader --user=visitor",
    ] {
        run(&mut shop.kubectl(&command.split(' ').collect::<Vec<_>>())).succeeded();
    }
    assert_eq!(gone(&["--as=visitor"]), json!([]));
}
