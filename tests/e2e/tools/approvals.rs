//! Each real tool is refused, someone runs the command that the refusal prints, and the tool recovers.

use serde_json::{Value, json};

use super::{application, cluster, enforce, pipeline, replica, replicas_of, settings};
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::{volume, web, with};
use crate::lab::tofu::Tofu;
use crate::lab::{Api, Output, eventually, run};

const DATA: &str = "persistentvolumeclaims/data";

fn guard(shop: &Api<'_>, managers: &Value) {
    let deletions = json!({"protect": [{"resources": ["persistentvolumeclaims"]}], "limit": 3});
    enforce(shop, &json!({"managers": managers, "deletions": deletions}));
}

fn with_helm(namespace: &str, version: Version) -> (Api<'static>, Helm<'static>) {
    let shop = cluster().namespace(namespace);
    let account = pipeline("helm", namespace);
    guard(
        &shop,
        &json!([{"name": "helm", "preset": "Helm", "subjects": [account.subject()]}]),
    );
    let helm = Helm::new(version, &shop, &account);
    (shop, helm)
}

fn said(output: &Output) -> String {
    format!("{}{}", output.out, output.err)
}

#[test]
fn helms_prunes_and_uninstalls_finish_with_one_approval() {
    for (namespace, version) in [
        ("approve-helm3", Version::Three),
        ("approve-helm4", Version::Four),
    ] {
        let (shop, helm) = with_helm(namespace, version);
        let oncall = shop.by("oncall");
        let volumes = ["data", "logs", "cache"].map(volume);
        let [data, logs, cache] = &volumes;
        helm.upgrade("shop", &[data, logs, cache], &[]).succeeded();

        let refusal = said(&helm.upgrade("shop", &[data], &[]));
        // Helm 4 logs its error, and then prints it.
        let once = refusal.rsplit("UPGRADE FAILED").next().unwrap();
        assert_eq!(once.matches("tenure approve").count(), 1, "{refusal}");
        assert!(!refusal.contains("uninstall"), "{refusal}");
        oncall
            .approve(&refusal)
            .succeeded()
            .says(&["logs", "cache"]);
        if version == Version::Three {
            assert!(refusal.contains("delete it by hand"), "{refusal}");
            run(&mut oncall.kubectl(&["delete", "pvc", "logs", "cache"])).succeeded();
        }
        helm.upgrade("shop", &[data], &[]).succeeded();
        assert!(!shop.has("persistentvolumeclaims/logs") && shop.has(DATA));

        let refusal = said(&helm.run(&["uninstall", "shop"]).ended(1));
        oncall
            .approve(&refusal)
            .succeeded()
            .says(&["uninstall release", "data", "protected"]);
        helm.run(&["uninstall", "shop"]).succeeded();
        assert!(!shop.has(DATA));
    }
}

#[test]
fn a_person_rolls_a_release_back_once_that_is_approved() {
    for (namespace, version) in [
        ("approve-back3", Version::Three),
        ("approve-back4", Version::Four),
    ] {
        let (shop, helm) = with_helm(namespace, version);
        for release in ["shop", "other"] {
            for value in ["1", "2"] {
                helm.upgrade(release, &[&settings(release, value)], &[])
                    .succeeded();
            }
        }
        let by_hand = helm.by("alice");
        let refusal = said(&by_hand.run(&["rollback", "shop"]).ended(1));
        shop.by("oncall")
            .approve(&refusal)
            .succeeded()
            .says(&["alice", "run Helm on release"]);
        run(&mut shop.tenure(&["lock", "cm/shop"])).says(&["is still unlocked", "delete unlock"]);
        by_hand.run(&["rollback", "other"]).ended(1);
        by_hand.run(&["rollback", "shop"]).succeeded();
        assert_eq!(
            shop.get("configmaps/shop")["data"],
            settings("shop", "1")["data"]
        );
        helm.upgrade("shop", &[&settings("shop", "3")], &[])
            .succeeded();
    }
}

#[test]
fn an_approved_fix_breaks_no_later_upgrade_by_helm_4() {
    let (shop, helm) = with_helm("approve-fix", Version::Four);
    helm.upgrade("shop", &[&web("app:2")], &[]).succeeded();
    let fix = || {
        run(&mut shop
            .by("alice")
            .kubectl(&["set", "image", "deploy/web", "app=app:1"]))
    };
    let image = || {
        shop.get("deployments/web")["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    };
    shop.by("oncall")
        .approve(&said(&fix().ended(1)))
        .succeeded();
    fix().succeeded();
    helm.upgrade("shop", &[&web("app:2")], &[]).succeeded();
    assert_eq!(image(), "app:1");
    helm.upgrade("shop", &[&web("app:3")], &[]).succeeded();
    assert_eq!(image(), "app:3");

    let waiting = run(&mut shop.tenure(&["approve"])).succeeded();
    assert!(!waiting.out.contains("web"), "{}", waiting.out);
    let approved =
        json!({"object": {"namespace": "approve-fix"}, "user": "alice", "reason": "Unlocked"});
    assert_eq!(replica().record(&approved)["unlockedBy"], "oncall");
}

#[test]
fn an_approved_count_is_kept_against_helm_4_and_breaks_no_upgrade() {
    let (shop, helm) = with_helm("approve-count", Version::Four);
    let upgrade = |image| {
        helm.upgrade("shop", &[&web(image)], &[]).succeeded();
        replicas_of(&shop)
    };
    let declared = upgrade("app:1");
    let alice = shop.by("alice");
    let scale = |count| run(&mut alice.kubectl(&["scale", "deploy/web", "--replicas", count]));
    let oncall = shop.by("oncall");
    oncall.approve(&said(&scale("7").ended(1))).succeeded();
    scale("7").succeeded();
    run(&mut shop.tenure(&["scan", "--drift"])).says(&["spec.replicas"]);
    assert_eq!(upgrade("app:2"), 7);
    assert_eq!(upgrade("app:3"), 7);

    scale("9").succeeded();
    run(&mut oncall.tenure(&["lock", "deploy/web"])).says(&["Will be reverted: spec.replicas"]);
    eventually("the chart's count", || upgrade("app:3") == declared);
}

#[test]
fn argo_cd_finishes_a_prune_and_a_takeover() {
    let shop = cluster().namespace("approve-argo");
    guard(&shop, &json!([{"name": "argocd", "preset": "ArgoCD"}]));
    let oncall = shop.by("oncall");
    let [old, new] = ["old", "new"].map(|name| application(&shop, name, &json!({})));
    let [stays, moves] = ["stays", "moves"].map(|name| settings(name, "1"));
    let volumes = ["data", "logs"].map(volume);
    old.sync(&[&stays, &moves, &volumes[0], &volumes[1]])
        .unwrap();

    let refusal = old.sync(&[&stays, &moves]).unwrap_err();
    run(&mut shop.tenure(&["approve"]))
        .succeeded()
        .says(&["STILL TRIED", "tenure keep"]);
    run(&mut oncall.tenure(&["keep", DATA])).succeeded();
    oncall.approve(&refusal).succeeded();
    old.sync(&[&stays, &moves]).unwrap();
    assert!(shop.has(DATA) && !shop.has("persistentvolumeclaims/logs"));

    let refusal = new.sync(&[&moves]).unwrap_err();
    oncall.approve(&refusal).succeeded().says(&["take over"]);
    new.sync(&[&moves]).unwrap();
    shop.by("alice")
        .delete("configmaps/moves")
        .denied(&["argocd:approve-argo-new"]);
}

#[test]
fn an_approved_application_goes_with_all_its_objects() {
    let shop = cluster().namespace("approve-app");
    guard(&shop, &json!([{"name": "argocd", "preset": "ArgoCD"}]));
    let app = application(&shop, "shop", &json!({}));
    let mut objects: Vec<_> = (0..5)
        .map(|number| settings(&format!("cfg-{number}"), "1"))
        .collect();
    objects.push(volume("data"));
    app.sync(&objects.iter().collect::<Vec<_>>()).unwrap();
    app.patch(&json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}}));

    let target = "/apis/argoproj.io/v1alpha1/namespaces/argocd/applications/approve-app-shop";
    let refusal = shop.by("alice").delete(target).denied(&["[Contains]"]);
    shop.by("oncall")
        .approve(&refusal)
        .succeeded()
        .says(&["data", "cfg-4"]);
    shop.by("alice").delete(target).allowed();
    eventually("the application to go", || !app.exists());
    assert!(!shop.has(DATA) && !shop.has("configmaps/cfg-4"));
}

#[test]
fn tofu_destroys_a_volume_once_that_is_approved() {
    let shop = cluster().namespace("approve-tofu");
    let account = pipeline("tofu", "approve-tofu");
    guard(
        &shop,
        &json!([{"name": "tofu", "preset": "Terraform", "subjects": [account.subject()]}]),
    );
    let tofu = Tofu::init("kubernetes", &account);
    let spec =
        json!({"access_modes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"metadata": {"name": "data", "namespace": "approve-tofu"}, "wait_until_bound": false});
    let resources = json!({"kubernetes_persistent_volume_claim_v1": {"data": with(&claim, &json!({"spec": spec}))}});
    tofu.apply(&resources).succeeded();
    let destroy = || tofu.run(&["destroy", "-auto-approve"]);
    shop.by("oncall")
        .approve(&said(&destroy().ended(1)))
        .succeeded();
    destroy().succeeded();
    assert!(!shop.has(DATA));
}
