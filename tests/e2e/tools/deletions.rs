//! Under the `deletions` that `scan --suggest` writes: ordinary deletions stay easy, and a refused
//! tool can finish.

use serde_json::{Value, json};

use super::{application, cluster, enforce, replica, settings};
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::{config_maps, open_definition, volume, web, with};
use crate::lab::tofu::Tofu;
use crate::lab::{Account, Api, eventually, run};

const LIMIT: usize = 20;

/// `more` is laid over the policy's spec.
fn guard(shop: &Api<'_>, managers: &Value, more: &Value) {
    let deletions = json!({"protect": [{"resources": ["persistentvolumeclaims"]}], "limit": LIMIT});
    enforce(
        shop,
        &with(&json!({"managers": managers, "deletions": deletions}), more),
    );
}

fn for_argo_cd(namespace: &str, more: &Value) -> Api<'static> {
    let shop = cluster().namespace(namespace);
    guard(
        &shop,
        &json!([{"name": "argocd", "preset": "ArgoCD"}]),
        more,
    );
    shop
}

/// A namespace of a pipeline that may also make and delete Namespaces and CRDs.
fn for_a_pipeline(shop: &Api<'_>, name: &str, preset: &str) -> Account<'static> {
    let containers = json!([{"apiGroups": ["", "apiextensions.k8s.io"], "verbs": ["*"],
        "resources": ["namespaces", "customresourcedefinitions", "configmaps"]}]);
    let account = cluster()
        .account("ci", &format!("{}-{name}", shop.namespace))
        .allowed_to(&containers);
    let managers = json!([{"name": name, "preset": preset, "subjects": [account.subject()]},
        {"name": "flux", "preset": "Flux"}]);
    guard(shop, &managers, &json!({}));
    account.administering(&shop.namespace)
}

fn unlock_deletions(shop: &Api<'_>, target: &str) {
    run(&mut shop
        .by("oncall")
        .tenure(&["unlock", target, "--deletions", "--reason=retired"]))
    .succeeded();
}

fn count(shop: &Api<'_>, resource: &str) -> usize {
    shop.get(resource)["items"].as_array().unwrap().len()
}

#[test]
fn a_pipeline_removes_its_preview_namespace_and_a_person_does_not() {
    let shop = cluster().namespace("delete-preview");
    let account = for_a_pipeline(&shop, "helm", "Helm");
    Helm::new(Version::Four, &shop, &account)
        .upgrade("shop", &[&web("app:1"), &settings("cfg", "1")], &[])
        .succeeded();
    let target = "namespaces/delete-preview";
    shop.by("alice").delete(target).denied(&[
        "[Contains]",
        "helm:delete-preview/shop",
        "deployments.apps/web",
    ]);
    shop.by(&account.user()).delete(target).passed();
    eventually("the namespace to go", || shop.find(target).is_none());
}

#[test]
fn helm_uninstall_is_refused_for_a_volume_and_finishes_once_that_is_meant() {
    for (namespace, version) in [
        ("delete-helm-3", Version::Three),
        ("delete-helm-4", Version::Four),
    ] {
        let shop = cluster().namespace(namespace);
        let helm = Helm::new(version, &shop, &for_a_pipeline(&shop, "helm", "Helm"));
        let kept = with(
            &volume("kept"),
            &json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}),
        );
        helm.upgrade("plain", &[&settings("cfg", "1"), &kept], &[])
            .succeeded();
        helm.run(&["uninstall", "plain"]).succeeded();
        assert!(shop.has("persistentvolumeclaims/kept") && !shop.has("configmaps/cfg"));

        helm.upgrade("db", &[&settings("cfg", "1"), &volume("data")], &[])
            .succeeded();
        helm.run(&["uninstall", "db"]).ended(1);
        assert!(shop.has("persistentvolumeclaims/data") && shop.has("configmaps/cfg"));
        assert_eq!(helm.status("db").0, "deployed");
        unlock_deletions(&shop, "pvc/data");
        helm.run(&["uninstall", "db"]).succeeded();
        assert!(!shop.has("persistentvolumeclaims/data"));
    }
}

#[test]
fn helm_uninstall_does_not_take_another_tools_objects_along_with_a_crd() {
    let shop = cluster().namespace("delete-crd");
    let helm = Helm::new(Version::Four, &shop, &for_a_pipeline(&shop, "helm", "Helm"));
    let reader = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "gadgets", "labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}},
        "rules": [{"apiGroups": ["example.com"], "resources": ["gadgets"], "verbs": ["list"]}]});
    shop.create(&reader).allowed();
    helm.upgrade(
        "operator",
        &[&open_definition("Gadget", "example.com")],
        &[],
    )
    .succeeded();
    let (gadget, crd) = (
        json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "one"}, "spec": {"size": 1}}),
        "customresourcedefinitions/gadgets.example.com",
    );
    eventually("the CRD to be served", || shop.find("gadgets").is_some());
    shop.flux(&gadget).passed();
    eventually("the guard", || {
        !shop.delete(&format!("{crd}?dryRun=All")).is_allowed()
    });

    helm.run(&["uninstall", "operator"]).ended(1);
    replica().record(&json!({"policy": shop.namespace, "reason": "Contains", "dryRun": false}));
    shop.by(crate::lab::objects::FLUX)
        .delete("gadgets/one")
        .passed();
    eventually("the second try", || {
        helm.run(&["uninstall", "operator"]).code == Some(0)
    });
    assert!(!shop.has(crd));
}

#[test]
fn tofu_destroys_a_namespace_with_its_objects() {
    let shop = cluster().namespace("delete-tofu");
    let account = for_a_pipeline(&shop, "terraform", "Terraform");
    let managers =
        json!([{"name": "terraform", "preset": "Terraform", "subjects": [account.subject()]}]);
    guard(
        &shop,
        &managers,
        &json!({"match": {"namespaces": ["delete-tofu", "delete-tofu-made"]}}),
    );
    let (tofu, namespace) = (
        Tofu::init("kubernetes", &account),
        "${kubernetes_namespace_v1.made.id}",
    );
    tofu.apply(&json!({"kubernetes_namespace_v1": {"made": {"metadata": {"name": "delete-tofu-made"}}},
        "kubernetes_config_map_v1": {"cfg": {"metadata": {"name": "cfg", "namespace": namespace}, "data": {"a": "1"}}}}))
        .succeeded();
    shop.by("alice")
        .delete("namespaces/delete-tofu-made")
        .denied(&["terraform"]);
    tofu.run(&["destroy", "-auto-approve"]).succeeded();
    assert_eq!(shop.find("namespaces/delete-tofu-made"), None);
}

#[test]
fn an_app_of_apps_goes_with_its_children_once_their_volume_is_unlocked() {
    let shop = for_argo_cd(
        "delete-apps",
        &json!({"match": {"namespaces": ["delete-apps", "argocd"], "names": ["cfg*", "probe", "data", "delete-apps-*"]}}),
    );
    let [parent, plain, database] =
        ["parent", "plain", "database"].map(|name| application(&shop, name, &json!({})));
    plain.sync(&[&settings("cfg", "1")]).unwrap();
    database.sync(&[&volume("data")]).unwrap();
    parent
        .sync(&[&plain.manifest(), &database.manifest()])
        .unwrap();
    parent.becomes("Synced");

    parent.start_deleting("alice").denied(&[
        "[Contains]",
        "delete-apps-database",
        "persistentvolumeclaims/data",
    ]);
    assert!(shop.has("configmaps/cfg") && shop.has("persistentvolumeclaims/data"));

    unlock_deletions(&shop, "pvc/data");
    parent.start_deleting("alice").allowed();
    eventually("the application to go", || !parent.exists());
    assert!(!plain.exists() && !shop.has("configmaps/cfg"));
    assert!(!database.exists() && !shop.has("persistentvolumeclaims/data"));
}

#[test]
fn a_bad_commit_prunes_nothing_and_a_revert_is_the_whole_cure() {
    let shop = for_argo_cd("delete-commit", &json!({}));
    let application = application(
        &shop,
        "web",
        &json!({"syncPolicy": {"automated": {"prune": true}, "retry": {"limit": 0}}}),
    );
    let objects = config_maps(LIMIT + 5);
    let objects: Vec<_> = objects.iter().collect();
    application.push(&objects);
    application.becomes("Synced");

    application.push(&objects[..1]);
    replica().record(&json!({"policy": shop.namespace, "reason": "TooManyDeletions"}));
    application.becomes("OutOfSync");
    assert_eq!(count(&shop, "configmaps"), objects.len());
    assert!(replica().metric(r#"tenure_deletions_held_back_total{reason="TooManyDeletions"}"#) > 0);

    application.push(&objects[1..]);
    application.becomes("Synced");
    assert_eq!(count(&shop, "configmaps"), objects.len() - 1);

    // Deleting the application is as large a deletion.
    application
        .start_deleting("alice")
        .denied(&["[Contains]", "24 objects"]);
    unlock_deletions(&shop, "namespace/delete-commit");
    application.start_deleting("alice").allowed();
    eventually("the application to go", || !application.exists());
    assert_eq!(count(&shop, "configmaps"), 0);
}

#[test]
fn kubernetes_cleans_up_scratch_volumes_and_drains_but_a_stateful_set_stays_for_its_data() {
    let shop = cluster().namespace("delete-scratch");
    guard(
        &shop,
        &json!([{"name": "flux", "preset": "Flux"}]),
        &json!({}),
    );
    let (flux, claim) = (
        shop.by(crate::lab::objects::FLUX),
        volume("data")["spec"].take(),
    );
    let stateful_set = |replicas: u32| {
        let retention = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
        let spec = json!({"replicas": replicas, "podManagementPolicy": "Parallel", "persistentVolumeClaimRetentionPolicy": retention,
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]});
        shop.flux(&with(
            &web("app:1"),
            &json!({"kind": "StatefulSet", "spec": spec}),
        ))
        .passed();
    };
    stateful_set(2);
    eventually("the pods", || shop.has("pods/web-1"));
    stateful_set(1);
    eventually("the scaled-down volume to go", || {
        shop.find("persistentvolumeclaims/data-web-1").is_none()
    });

    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": "app:1"}],
        "volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]});
    shop.flux(
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "once"}, "spec": pod}),
    )
    .passed();
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": {"template": {"spec": pod}}});
    shop.flux(&job).passed();
    eventually("the scratch volumes", || {
        count(&shop, "persistentvolumeclaims") == 3
    });
    flux.delete("jobs/job?propagationPolicy=Foreground")
        .passed();
    // A drain evicts.
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "once"}});
    shop.by("alice")
        .send("POST", "pods/once/eviction", "json", &eviction)
        .passed();
    replica().record(
        &json!({"policy": shop.namespace, "reason": "Deleted", "object": {"name": "once"}}),
    );
    eventually("the scratch volumes to go", || {
        count(&shop, "persistentvolumeclaims") == 1
    });

    flux.delete("statefulsets/web")
        .denied(&["[Contains]", "persistentvolumeclaims/data-web-0"]);
    assert!(shop.has("statefulsets/web") && shop.has("persistentvolumeclaims/data-web-0"));
}
