//! Who may claim, move, mark and delete an object.

use serde_json::{Value, json};

use super::{ARGO, Scene, play, play_under};
use crate::lab::objects::{APPS, FLUX, cfg, config_map, in_kustomization, namespace, web, with};
use crate::lab::{Reply, eventually, run, tool};

fn edit(scene: &Scene, user: &str) -> Reply {
    scene.by(user).patch(
        "configmaps/cfg",
        &json!({"data": {"a": fastrand::u64(..).to_string()}}),
    )
}

fn annotated(object: &Value, annotations: &Value) -> Value {
    with(object, &json!({"metadata": {"annotations": annotations}}))
}

#[test]
fn a_refusal_says_what_whose_why_and_what_next() {
    play(|scene| {
        scene.flux(&web("app:1")).passed();
        let refusal =
            run(&mut scene
                .by("alice")
                .kubectl(&["set", "image", "deploy/web", "app=app:secret"]))
            .ended(1);
        assert!(!refusal.err.contains("app:secret"));
        refusal.says(&[
            r#"field: spec.template.spec.containers[name="app"].image"#,
            &format!(
                "deployments.apps/web in namespace {} held by {APPS}",
                scene.namespace
            ),
            "policy: enforce [FieldConflict]",
            "change it in the source of Kustomization flux-system/apps",
            "tenure approve",
        ]);
        scene.record(
            &json!({"user": "alice", "verdict": "Deny", "holder": APPS, "operation": "UPDATE"}),
        );
        run(&mut scene
            .by("alice")
            .kubectl(&["rollout", "restart", "deploy/web"]))
        .succeeded();
        scene.flux(&web("app:2")).passed();
    });
}

#[test]
fn only_the_holder_deletes() {
    play(|scene| {
        scene.flux(&cfg()).passed();
        run(&mut scene.by("alice").kubectl(&["delete", "cm/cfg"]))
            .ended(1)
            .says(&["(Forbidden)", APPS, "[Claimed]"]);
        scene
            .by(ARGO)
            .delete("configmaps/cfg")
            .denied(&["[Claimed]"]);
        scene
            .by("alice")
            .delete("configmaps")
            .denied(&["configmaps/cfg"]);
        scene.by(FLUX).delete("configmaps/cfg").passed();
    });
}

#[test]
fn a_name_is_reserved_whether_it_is_an_option_or_a_user_agent() {
    play(|scene| {
        let alice = scene.by("alice");
        alice
            .apply("kustomize-controller", &cfg())
            .denied(&["[ReservedFieldManager]", "impersonates"]);
        let headers = [
            ("Content-Type", "application/json"),
            ("User-Agent", "argocd-controller/v3"),
        ];
        alice
            .try_send("POST", "configmaps", &headers, &cfg())
            .unwrap()
            .denied(&["[ReservedFieldManager]"]);
        alice.apply("kube-controller-manager", &cfg()).passed();
        let headers = [
            ("Content-Type", "application/merge-patch+json"),
            ("User-Agent", "helm/4"),
        ];
        let patch = json!({"data": {"b": "1"}});
        alice
            .try_send("PATCH", "configmaps/cfg", &headers, &patch)
            .unwrap()
            .denied(&["[ReservedFieldManager]"]);
    });
}

#[test]
fn a_dry_run_previews_the_truth() {
    play(|scene| {
        scene.flux(&cfg()).passed();
        let (alice, changed) = (scene.by("alice"), config_map("cfg", &json!({"a": "2"})));
        alice
            .apply(
                "kustomize-controller&dryRun=All",
                &in_kustomization("apps", &changed),
            )
            .passed();
        alice
            .apply(
                "kustomize-controller&dryRun=All",
                &in_kustomization("infra", &changed),
            )
            .denied(&["[Takeover]"]);
        alice
            .apply("alice&dryRun=All", &changed)
            .denied(&["data.a"]);
        scene.record(&json!({"reason": "FieldConflict", "dryRun": true}));
    });
}

#[test]
fn claims_cannot_be_forged_and_copies_are_no_claims() {
    play(|scene| {
        let (alice, key) = (scene.by("alice"), "argocd.argoproj.io/tracking-id");
        let own_id = json!({key: format!("shop:/ConfigMap:{}/cfg", scene.namespace)});
        alice
            .create(&annotated(&cfg(), &own_id))
            .denied(&["[ForgedClaim]", "argocd:shop"]);
        alice
            .create(&annotated(
                &in_kustomization("apps", &cfg()),
                &json!({key: "shop:apps/Deployment:a/b"}),
            ))
            .passed();
        edit(scene, "bob").passed();
        alice
            .annotate("configmaps/cfg", &own_id)
            .denied(&["[ForgedClaim]"]);
        alice.delete("configmaps/cfg").passed();
    });
}

#[test]
fn an_object_moves_between_instances_only_by_a_hand_over() {
    play(|scene| {
        let infra = || {
            scene
                .by(FLUX)
                .apply("kustomize-controller", &in_kustomization("infra", &cfg()))
        };
        let note = json!({"tenure.dev/hand-over-to": "flux:kustomization/flux-system/infra"});
        scene.flux(&cfg()).passed();
        infra().denied(&["[Takeover]", APPS, "tenure approve"]);
        scene
            .by("alice")
            .annotate("configmaps/cfg", &note)
            .denied(&["[MarkEdited]"]);
        scene
            .by("oncall")
            .annotate("configmaps/cfg", &note)
            .passed();
        scene.argo("shop", &cfg()).denied(&["[Takeover]"]);
        assert_eq!(infra().allowed()["metadata"]["annotations"], Value::Null);
        scene.record(&json!({"reason": "HandedOver", "verdict": "Allow"}));
        scene.flux(&cfg()).denied(&["[Takeover]"]);
    });
}

#[test]
fn a_hand_over_between_tools_leaves_one_claim() {
    play(|scene| {
        scene
            .flux(&annotated(
                &cfg(),
                &json!({"tenure.dev/hand-over-to": "argocd"}),
            ))
            .passed();
        let moved = scene
            .argo("shop", &config_map("cfg", &json!({"a": "2"})))
            .warned(&["[HandedOver]"]);
        assert!(
            !moved["metadata"].to_string().contains("kustomize"),
            "{moved}"
        );
        scene
            .argo("blog", &cfg())
            .denied(&["argocd:shop", "argocd:blog"]);
        scene
            .by(FLUX)
            .delete("configmaps/cfg")
            .denied(&["argocd:shop"]);
    });
}

#[test]
fn a_higher_precedence_takes_over_and_anyone_may_drop_their_own_claim() {
    play(|scene| {
        scene.flux(&cfg()).passed();
        scene
            .by("acme")
            .apply(
                "acme",
                &annotated(&cfg(), &json!({"acme.io/instance": "x"})),
            )
            .warned(&["acme:x"]);
        scene.flux(&cfg()).denied(&["[Takeover]", "acme:x"]);
        scene.by("acme").apply("acme", &cfg()).passed();
        edit(scene, "alice").passed();
    });
}

#[test]
fn marks_and_opt_outs_are_guarded() {
    play(|scene| {
        scene.flux(&cfg()).passed();
        for metadata in [
            json!({"labels": {"kustomize.toolkit.fluxcd.io/name": null}}),
            json!({"labels": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}}),
            json!({"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}),
            json!({"annotations": {"tenure.dev/anything": "x"}}),
        ] {
            scene
                .by("alice")
                .patch("configmaps/cfg", &json!({"metadata": metadata}))
                .denied(&["[MarkEdited]"]);
        }
        scene
            .by("alice")
            .annotate("configmaps/cfg", &json!({"note": "free"}))
            .passed();
    });
}

#[test]
fn config_syncs_reconcilers_keep_their_own_order() {
    play(|scene| {
        let namespace = &scene.namespace;
        let account = |reconciler: &str| {
            scene.by(&format!(
                "system:serviceaccount:config-management-system:{reconciler}"
            ))
        };
        let sync = |reconciler: &str, manager: &str| {
            let marks = json!({"configmanagement.gke.io/managed": "enabled", "configsync.gke.io/manager": manager,
                "configsync.gke.io/resource-id": format!("_configmap_{namespace}_cfg"),
                "configsync.gke.io/declared-fields": r#"{"f:data":{"f:a":{}}}"#});
            account(reconciler).apply(
                "configsync.gke.io",
                &annotated(&config_map("cfg", &json!({"a": "1", "b": "1"})), &marks),
            )
        };
        sync(&format!("ns-reconciler-{namespace}"), namespace).passed();
        edit(scene, "alice").denied(&["data.a", "RepoSync"]);
        scene
            .by(super::OPERATOR)
            .patch("configmaps/cfg", &json!({"data": {"b": "undeclared"}}))
            .passed();
        account("root-reconciler")
            .delete("configmaps/cfg")
            .denied(&["[Takeover]"]);
        sync("root-reconciler", ":root").passed();
        sync(&format!("ns-reconciler-{namespace}"), namespace).denied(&["[Takeover]"]);
        sync("root-reconciler-other", ":root_other").denied(&["[Takeover]"]);

        account("root-reconciler")
            .annotate(
                "configmaps/cfg",
                &json!({"configsync.gke.io/declared-fields": "{"}),
            )
            .passed();
        edit(scene, "alice").denied(&["[Undecided]", "declared-fields is corrupt"]);
        // The refused reconcilers have opened a dispute.
        account("root-reconciler")
            .delete("configmaps/cfg")
            .denied(&["[MovePending]"]);
    });
}

#[test]
fn a_real_helm_release_is_held() {
    play(|scene| {
        let helm = |user: &str, arguments: &str| {
            let identity = [
                "--kube-as-user",
                user,
                "--kube-as-group",
                "writers",
                "-n",
                &scene.namespace,
            ];
            run(scene
                .cluster
                .command(tool("helm"))
                .args(identity)
                .args(arguments.replace("CHART", &scene.namespace).split(' ')))
        };
        helm("deployer", "create CHART").succeeded();
        helm("deployer", "install one ./CHART --set fullnameOverride=web").succeeded();
        scene
            .by("alice")
            .scale("deployments/web", "alice", 3)
            .denied(&[&format!("helm:{}/one", scene.namespace)]);
        helm(
            "deployer",
            "upgrade one ./CHART --set fullnameOverride=web,replicaCount=2",
        )
        .succeeded();
        let theirs = json!({"meta.helm.sh/release-name": "two", "meta.helm.sh/release-namespace": scene.namespace});
        scene
            .by("deployer")
            .annotate("services/web?fieldManager=helm", &theirs)
            .denied(&["[Takeover]"]);
        helm("deployer", "uninstall one").succeeded();
    });
}

#[test]
fn the_control_plane_and_exempt_users_are_never_blocked() {
    play(|scene| {
        scene.flux(&web("app:1")).passed();
        scene.flux(&cfg()).passed();
        eventually("pods", || {
            scene.get("pods")["items"].as_array().unwrap().len() == 2
        });
        edit(scene, "system:serviceaccount:kube-system:some-addon").denied(&["data.a"]);
        scene
            .patch("configmaps/cfg", &json!({"data": {"a": "system:masters"}}))
            .denied(&["data.a"]);
        edit(scene, "backup").passed();
        scene
            .by(FLUX)
            .delete("deployments/web?propagationPolicy=Foreground")
            .passed();
        eventually("the Deployment to go", || {
            scene.find("deployments/web").is_none()
        });
        scene
            .by("backup")
            .delete(&format!("namespaces/{}", scene.namespace))
            .passed();
        eventually("the namespace to be emptied", || {
            scene.find("configmaps/cfg").is_none()
        });
    });
}

#[test]
fn anyone_may_finish_a_deletion() {
    play(|scene| {
        let (alice, target) = (scene.by("alice"), "configmaps/cfg");
        scene
            .flux(&with(
                &cfg(),
                &json!({"metadata": {"finalizers": ["a.io/b"]}}),
            ))
            .passed();
        let removal = json!({"metadata": {"finalizers": null}});
        alice
            .patch(target, &removal)
            .denied(&[r#"metadata.finalizers[="a.io/b"]"#]);
        scene.by(FLUX).delete(target).passed();
        alice.delete(target).passed();
        alice
            .patch(target, &json!({"data": {"a": "2"}}))
            .denied(&["data.a"]);
        alice
            .patch(target, &with(&removal, &json!({"data": {"a": "2"}})))
            .passed();
        assert_eq!(scene.find(target), None);
    });
}

#[test]
fn warn_warns_and_audit_only_records() {
    play_under("warn", |scene| {
        scene
            .flux(&config_map("cfg", &json!({"a": "1", "kept": "1"})))
            .passed();
        let reply = edit(scene, "alice");
        assert_eq!(reply.warnings.matches("data.a").count(), 1);
        reply.warned(&["would refuse", APPS]);
        let stored = scene
            .by("alice")
            .patch("configmaps/cfg", &json!({"data": {"kept": "2"}}))
            .warned(&["would keep"]);
        assert_eq!(stored["data"]["kept"], "2");
        scene.record(&json!({"mode": "Warn", "verdict": "Defer"}));
    });
    play_under("audit", |scene| {
        scene.flux(&cfg()).passed();
        edit(scene, "alice").passed();
        scene.record(&json!({"mode": "Audit", "verdict": "Deny"}));
    });
}

#[test]
fn a_selector_follows_a_namespaces_labels_old_or_new() {
    play_under("selected", |scene| {
        let (own, labelled) = (
            format!("namespaces/{}", scene.namespace),
            json!({"metadata": {"labels": {"env": "prod"}}}),
        );
        scene.flux(&cfg()).passed();
        edit(scene, "alice").passed();
        scene
            .flux(&with(&namespace(&scene.namespace), &labelled))
            .passed();
        eventually("the label to count", || {
            scene.flux(&cfg()).passed();
            !edit(scene, "alice").is_allowed()
        });
        scene
            .by("alice")
            .patch(&own, &json!({"metadata": {"labels": {"env": null}}}))
            .denied(&["metadata.labels.env"]);
        scene.by("alice").delete(&own).denied(&["[Claimed]"]);

        let sandbox = scene
            .cluster
            .namespace(&format!("{}-sandbox", scene.namespace));
        sandbox
            .patch(&format!("namespaces/{}", sandbox.namespace), &labelled)
            .passed();
        sandbox.flux(&cfg()).passed();
        sandbox.by("alice").delete("configmaps/cfg").passed();
    });
}

#[test]
fn an_heir_that_updates_holds_what_it_did_not_change() {
    play(|scene| {
        scene
            .flux(&annotated(
                &cfg(),
                &json!({"tenure.dev/hand-over-to": "helm"}),
            ))
            .passed();
        let release =
            json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"});
        scene
            .by("deployer")
            .annotate("configmaps/cfg?fieldManager=helm", &release)
            .warned(&["[HandedOver]"]);
        edit(scene, "alice").denied(&["data.a", "helm:shop/web"]);
    });
}
