//! `onConflict: Share` beside each way of applying.

use serde_json::{Value, json};

use super::argo::syncing_by_itself;
use super::{
    application, cluster, enforce, fights_in, image_of, pipeline, replica, replicas_of, set_image,
};
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::{APPS, web, widget, with};
use crate::lab::{Api, eventually, free_port, run, run_with_input};

const UPDATER: &str = "system:serviceaccount:tools:updater";

/// A namespace where `manager` shares images, counts and a few other fields with [`UPDATER`].
fn shared_by(namespace: &str, manager: &Value) -> Api<'static> {
    let shop = cluster().namespace(namespace);
    let paths = [
        "spec.template.spec.containers[*].image",
        "spec.replicas",
        "spec.size",
        "spec.parts[*].weight",
        "spec.steps",
    ];
    let rule = |path| json!({"path": path, "subjects": [{"kind": "User", "name": UPDATER}], "onConflict": "Share"});
    enforce(
        &shop,
        &json!({"managers": [manager], "fields": paths.map(rule)}),
    );
    shop
}

fn flux() -> Value {
    json!({"name": "flux", "preset": "Flux"})
}

fn release(image: &str, replicas: u32) -> Value {
    with(&web(image), &json!({"spec": {"replicas": replicas}}))
}

/// The same release, with a change that has nothing to do with what is shared.
fn with_a_delay(release: &Value, seconds: u32) -> Value {
    with(release, &json!({"spec": {"minReadySeconds": seconds}}))
}

#[track_caller]
fn assert_runs(shop: &Api<'_>, image: &str, replicas: u32) {
    assert_eq!(
        (image_of(shop), replicas_of(shop)),
        (json!(image), json!(replicas)),
        "in {}",
        shop.namespace
    );
}

/// `deploy` applies a manifest as the holder.
fn the_last_real_change_wins(shop: &Api<'_>, deploy: impl Fn(&Value)) {
    let (updater, first) = (shop.by(UPDATER), release("app:1.0", 2));
    deploy(&first);
    for (round, (image, replicas)) in (1..).zip([("app:1.1", 0), ("app:1.2", 2), ("app:1.3", 5)]) {
        set_image(&updater, "web", image).allowed();
        updater
            .scale("deployments/web", "updater", replicas)
            .allowed();
        deploy(&with_a_delay(&first, round));
        assert_runs(shop, image, replicas);
        assert_eq!(
            shop.get("deployments/web")["spec"]["minReadySeconds"],
            round
        );
    }
    set_image(&shop.by("alice"), "web", "app:by-hand").denied(&["[FieldConflict]"]);
    shop.by("alice")
        .scale("deployments/web", "kubectl", 9)
        .denied(&["[FieldConflict]"]);

    for (image, replicas, running) in [("app:2.0", 2, 5), ("app:2.0", 3, 3), ("app:1.0", 2, 2)] {
        deploy(&release(image, replicas));
        assert_runs(shop, image, running);
    }
    let entries = shop.get("deployments/web")["metadata"]["managedFields"].to_string();
    assert!(!entries.contains("tenure-share"), "{entries}");
    assert_eq!(fights_in(shop), json!([]));
}

#[test]
fn beside_a_server_side_apply() {
    let shop = shared_by("share-server-side", &flux());
    the_last_real_change_wins(&shop, |manifest| _ = shop.flux(manifest).allowed());
}

#[test]
fn beside_a_client_side_apply() {
    let manager = json!({"name": "ci", "subjects": [{"kind": "User", "name": "ci"}], "fieldManagers": ["ci"],
        "claim": {"byFieldManager": true}});
    let shop = shared_by("share-client-side", &manager);
    the_last_real_change_wins(&shop, |manifest| {
        let mut apply = shop
            .by("ci")
            .kubectl(&["apply", "--field-manager=ci", "-f-"]);
        run_with_input(&mut apply, manifest.to_string()).succeeded();
    });
}

fn helm_in(namespace: &str, version: Version) -> (Api<'static>, Helm<'static>) {
    let subject =
        json!({"kind": "ServiceAccount", "namespace": "ci", "name": format!("{namespace}-helm")});
    let shop = shared_by(
        namespace,
        &json!({"name": "helm", "preset": "Helm", "subjects": [subject]}),
    );
    let helm = Helm::new(version, &shop, &pipeline("helm", namespace));
    (shop, helm)
}

#[test]
fn beside_helm_3() {
    let (shop, helm) = helm_in("share-helm-3", Version::Three);
    the_last_real_change_wins(&shop, |manifest| {
        _ = helm.upgrade("shop", &[manifest], &[]).succeeded();
    });
}

#[test]
fn beside_helm_4_which_never_has_to_force() {
    let (shop, helm) = helm_in("share-helm-4", Version::Four);
    let upgrade = |manifest: &Value, flags| helm.upgrade("shop", &[manifest], flags);
    the_last_real_change_wins(&shop, |manifest| {
        _ = upgrade(manifest, &["--force-conflicts"]).succeeded();
    });

    set_image(&shop.by(UPDATER), "web", "app:1.1").allowed();
    upgrade(&web("app:1.0"), &[])
        .succeeded()
        .says(&["[Deferred]"]);
    assert_runs(&shop, "app:1.1", 2);
    upgrade(&web("app:2.0"), &[]).succeeded();
    assert_runs(&shop, "app:2.0", 2);
    shop.by(UPDATER)
        .scale("deployments/web", "updater", 4)
        .allowed();
    for image in ["app:2.0", "app:3.0"] {
        upgrade(&web(image), &[]).succeeded().says(&["[Deferred]"]);
        assert_runs(&shop, image, 4);
    }
}

#[test]
fn a_count_stays_shared_if_the_write_that_was_to_carry_its_note_fails() {
    let (shop, helm) = helm_in("share-retried", Version::Four);
    helm.upgrade("shop", &[&web("app:1.0")], &[]).succeeded();
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]});
    let unreachable = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "share-retried"},
        "webhooks": [{"name": "unreachable.example.com", "rules": [rule], "sideEffects": "None",
            "admissionReviewVersions": ["v1"], "objectSelector": {"matchLabels": {"share-retried": "fails"}},
            "clientConfig": {"url": format!("https://127.0.0.1:{}", free_port())}}]});
    cluster().admin().create(&unreachable).allowed();
    let label = json!({"metadata": {"labels": {"share-retried": "fails"}}});
    eventually("the other webhook", || {
        !shop
            .patch("deployments/web?dryRun=All", &label)
            .is_allowed()
    });

    shop.by(UPDATER)
        .scale("deployments/web", "updater", 4)
        .allowed();
    helm.upgrade("shop", &[&with(&web("app:2.0"), &label)], &[])
        .ended(1)
        .says(&["unreachable.example.com"]);
    for image in ["app:2.0", "app:3.0"] {
        helm.upgrade("shop", &[&web(image)], &[]).succeeded();
        assert_runs(&shop, image, 4);
    }
    for replicas in [3, 2] {
        helm.upgrade(
            "shop",
            &[&release("app:3.0", replicas)],
            &["--force-conflicts"],
        )
        .succeeded();
        assert_runs(&shop, "app:3.0", replicas);
    }
}

#[test]
fn a_repeated_apply_writes_nothing() {
    let shop = shared_by("share-repeated", &flux());
    shop.flux(&web("app:1.0")).passed();
    set_image(&shop.by(UPDATER), "web", "app:1.1").allowed();
    shop.by(UPDATER)
        .scale("deployments/web", "updater", 0)
        .allowed();
    // The Deployment's controller goes on writing its status for a moment.
    eventually("three applies that write nothing", || {
        let before = shop.get("deployments/web");
        (0..3).all(|_| shop.flux(&web("app:1.0")).warned(&["[Deferred]"]) == before)
    });
}

#[test]
fn in_a_custom_resources_lists_and_through_its_scale() {
    let shop = shared_by("share-lists", &flux());
    let (updater, spec) = (shop.by(UPDATER), || shop.get("widgets/toy")["spec"].take());
    shop.flux(&widget()).passed();
    cluster().let_tenure_read("example.com", "widgets");
    eventually("the role", || {
        updater
            .patch(
                "widgets/toy/scale?dryRun=All",
                &json!({"spec": {"replicas": 4}}),
            )
            .is_allowed()
    });
    let parts = |weight| json!([{"id": "a", "weight": weight}, {"id": "b", "weight": 7}]);
    updater
        .patch(
            "widgets/toy",
            &json!({"spec": {"parts": parts(5), "steps": ["c"]}}),
        )
        .allowed();
    updater.scale("widgets/toy", "updater", 4).allowed();
    updater
        .patch("widgets/toy", &json!({"spec": {"parts": [{"id": "b"}]}}))
        .denied(&[APPS]);
    let shared = spec();
    shop.flux(&widget()).warned(&["[Deferred]"]);
    assert_eq!(spec(), shared);

    // Each field is settled by itself.
    shop.flux(&with(
        &widget(),
        &json!({"spec": {"parts": [{"id": "a", "weight": 2}, {"id": "b"}]}}),
    ))
    .allowed();
    assert_eq!(spec(), with(&shared, &json!({"parts": parts(2)})));
}

#[test]
fn argo_cd_on_self_heal_is_out_of_sync_until_git_has_a_new_value() {
    let shop = shared_by("share-argo", &json!({"name": "argocd", "preset": "ArgoCD"}));
    let (application, updater) = (
        application(&shop, "web", &syncing_by_itself()),
        shop.by(UPDATER),
    );
    application.push(&[&web("app:1.0")]);
    application.becomes("Synced");

    set_image(&updater, "web", "app:1.1").allowed();
    updater.scale("deployments/web", "updater", 0).allowed();
    replica().record(&json!({"policy": shop.namespace, "writer": "argocd", "reason": "Deferred", "dryRun": false}));
    application.becomes("OutOfSync");
    assert_runs(&shop, "app:1.1", 0);

    application.push(&[&web("app:2.0")]);
    eventually("the release", || image_of(&shop) == "app:2.0");
    assert_eq!(replicas_of(&shop), 0);
    updater.scale("deployments/web", "updater", 2).allowed();
    application.becomes("Synced");
    assert_eq!(fights_in(&shop), json!([]));
}

#[test]
fn a_field_that_argo_cd_ignores_is_still_shared() {
    let shop = shared_by(
        "share-argo-ignored",
        &json!({"name": "argocd", "preset": "ArgoCD"}),
    );
    let ignored =
        json!({"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]});
    let application = application(&shop, "web", &json!({"ignoreDifferences": [ignored]}));
    application.sync(&[&web("app:1.0")]).unwrap();
    shop.by(UPDATER)
        .scale("deployments/web", "updater", 0)
        .allowed();
    application.becomes("Synced");
    application.sync(&[&web("app:2.0")]).unwrap();
    assert_runs(&shop, "app:2.0", 0);
    application.sync(&[&release("app:2.0", 3)]).unwrap();
    assert_runs(&shop, "app:2.0", 3);
}

#[test]
fn a_fix_in_git_replaces_a_kept_edit_while_the_unlock_is_open() {
    let shop = cluster().namespace("share-kept");
    enforce(
        &shop,
        &json!({"managers": [{"name": "argocd", "preset": "ArgoCD"}]}),
    );
    let (application, oncall) = (
        application(&shop, "web", &syncing_by_itself()),
        shop.by("oncall"),
    );
    application.push(&[&web("app:broken")]);
    application.becomes("Synced");

    run(&mut oncall.tenure(&["unlock", "deployments/web", "--keep", "--reason=INC-42"]))
        .succeeded();
    set_image(&oncall, "web", "app:hotfix").allowed();
    oncall.scale("deployments/web", "kubectl", 6).allowed();
    application.push(&[&with_a_delay(&web("app:broken"), 1)]);
    eventually("the commit's other change", || {
        shop.get("deployments/web")["spec"]["minReadySeconds"] == 1
    });
    assert_runs(&shop, "app:hotfix", 6);

    application.push(&[&web("app:fixed")]);
    eventually("the fix", || image_of(&shop) == "app:fixed");
    assert_eq!(replicas_of(&shop), 6);
    application.push(&[&release("app:fixed", 4)]);
    application.becomes("Synced");
}
