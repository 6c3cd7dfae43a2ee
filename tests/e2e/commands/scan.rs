//! `tenure scan`

use serde_json::json;

use crate::lab::objects::{
    APPS, HPA, cfg, config_map, in_kustomization, web, widget, widget_definition, with,
};
use crate::lab::{Cluster, run, run_with_input, tenure};

#[test]
fn it_pages_and_finds_holders_rivals_and_copies() {
    let space = Cluster::shared().namespace("scan");
    for number in 0..501 {
        space
            .flux(&config_map(&format!("page-{number}"), &json!({})))
            .passed();
    }
    space
        .apply(
            "kubectl",
            &in_kustomization("apps", &config_map("copy", &json!({}))),
        )
        .passed();
    let tracked = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:scan/cfg"}}});
    space.flux(&with(&cfg(), &tracked)).passed();
    run(&mut space.tenure(&["scan"])).ended(1).says(&[
        &format!("scan configmaps {APPS} 502"),
        &format!("configmaps/cfg -n scan {APPS}, argocd:shop"),
        "COPIED TRACKING METADATA, IGNORED OF configmaps/copy -n scan flux",
    ]);
}

#[test]
fn a_kind_that_may_not_be_listed_is_reported_and_skipped() {
    let cluster = Cluster::shared();
    let space = cluster.namespace("scan-limited");
    space.flux(&cfg()).passed();
    run(&mut space.kubectl(&[
        "create",
        "role",
        "r",
        "--verb=list",
        "--resource=configmaps",
    ]))
    .succeeded();
    run(&mut space.kubectl(&["create", "rolebinding", "r", "--role=r", "--user=visitor"]))
        .succeeded();
    let scan = run(&mut space.tenure(&["scan", "--as=visitor", "-o", "json"]))
        .succeeded()
        .says(&["skipped secrets"]);
    assert_eq!(scan.json()["holdings"][0]["holder"], APPS);
}

#[test]
fn the_suggestion_is_a_valid_warn_policy_with_the_accounts_that_flux_impersonates() {
    let cluster = Cluster::shared();
    let space = cluster.namespace("scan-suggest");
    let mut definition = with(
        &widget_definition(),
        &json!({"metadata": {"name": "kustomizations.kustomize.toolkit.fluxcd.io"},
        "spec": {"group": "kustomize.toolkit.fluxcd.io", "names": {"kind": "Kustomization", "plural": "kustomizations"}}}),
    );
    definition["spec"]["versions"][0]["schema"] = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    cluster.define(&definition);
    let tenant = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": "t"}, "spec": {"serviceAccountName": "tenant"}});
    crate::lab::eventually("the kind", || {
        run_with_input(&mut space.kubectl(&["create", "-f-"]), tenant.to_string()).code == Some(0)
    });
    space.flux(&web("app:1")).passed();
    space
        .by(HPA)
        .scale("deployments/web", "kube-controller-manager", 3)
        .passed();

    let suggested = run(&mut space.tenure(&["scan", "--suggest"])).succeeded();
    let suggested = suggested.says(&[
        "namespace: scan-suggest, name: tenant",
        "every account that Flux impersonates",
    ]);
    run_with_input(&mut tenure(&["check", "--policy", "-"]), suggested.out)
        .succeeded()
        .says(&["valid: Warn, 2 managers, 1 field rule"]);
}

#[test]
fn it_sees_label_tracking_and_unnamed_tools_and_suggests_no_name_in_use() {
    let space = Cluster::shared().namespace("scan-label");
    let labelled =
        json!({"metadata": {"name": "tracked", "labels": {"app.kubernetes.io/instance": "shop"}}});
    space
        .apply("argocd-controller", &with(&cfg(), &labelled))
        .passed();
    space.flux(&cfg()).passed();
    let existing =
        crate::lab::objects::policy("scan-label", &json!({"mode": "Enforce"})).to_string();
    let under_it = |arguments: &[&str]| {
        run_with_input(space.tenure(arguments).arg("--policy=-"), &existing).succeeded()
    };
    under_it(&["scan", "cm,configmaps", "all"])
        .says(&[&format!("{APPS} 1 -"), "tracks 1 object by label"]);
    under_it(&["who", "cm/cfg"]).says(&[&format!("by {APPS}, which no policy names")]);
    under_it(&["who", "cm/tracked", "-A"]).says(&["configmaps/tracked -n scan-label"]);
    under_it(&["scan", "--suggest"]).says(&[
        "name: scan-label-2",
        "claim: {label: app.kubernetes.io/instance}",
    ]);
    run(&mut Cluster::shared().within("typo").tenure(&["scan"]))
        .ended(2)
        .says(&["there is no namespace typo"]);
}

/// A ConfigMap with the marks of a Helm release.
fn released(name: &str) -> serde_json::Value {
    let marks =
        json!({"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "shop"});
    with(
        &config_map(name, &json!({"a": "1"})),
        &json!({"metadata": {"annotations": marks}}),
    )
}

#[test]
fn the_suggestion_has_operators_and_embedded_helm_with_accounts_from_rbac() {
    let cluster = Cluster::shared();
    let space = cluster.namespace("scan-rbac");
    for command in [
        "create role toys --verb=create,update --resource=configmaps,widgets.example.com/status",
        "create rolebinding toys --role=toys --serviceaccount=scan-rbac:toymaker",
        "create role deploy --verb=create --resource=configmaps",
        "create rolebinding deploy --role=deploy --user=alice --serviceaccount=ci:helm --serviceaccount=ci:tofu",
    ] {
        run(&mut space.kubectl(&command.split(' ').collect::<Vec<_>>())).succeeded();
    }
    let uid = space.apply("kubectl", &widget()).passed()["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "toy", "uid": uid, "controller": true});
    space
        .apply(
            "manager",
            &with(&cfg(), &json!({"metadata": {"ownerReferences": [owner]}})),
        )
        .passed();
    space.apply("installer_v1.2.3", &released("chart")).passed();
    space
        .apply("Terraform", &config_map("typed", &json!({"a": "1"})))
        .passed();

    let printed = run(&mut space.tenure(&["scan", "--suggest"])).succeeded();
    let printed = printed.says(&[
        "scan-rbac/toymaker: a guess from RBAC",
        "are left out: Group writers, User alice",
    ]);
    run_with_input(&mut tenure(&["check", "--policy", "-"]), &printed.out)
        .succeeded()
        .says(&["Warn, 3 managers"]);
    let account =
        |namespace, name| json!([{"kind": "ServiceAccount", "namespace": namespace, "name": name}]);
    assert_eq!(
        run(&mut space.tenure(&["scan", "--suggest", "-o", "json"])).json()["spec"]["managers"],
        json!([
            {"name": "helm", "preset": "Helm", "subjects": account("ci", "helm"), "fieldManagers": ["helm", "installer_v*"]},
            {"name": "terraform", "preset": "Terraform", "subjects": account("ci", "tofu")},
            {"name": "toymaker", "subjects": account("scan-rbac", "toymaker"), "claim": {"controller": "Widget.example.com"}}])
    );
    run_with_input(&mut space.tenure(&["scan", "--policy=-"]), &printed.out)
        .succeeded()
        .says(&[
            "configmaps helm:shop/shop 1 scan-rbac",
            "configmaps toymaker:Widget/toy 1 scan-rbac",
        ]);
}

#[test]
fn it_says_which_name_to_add_and_lists_objects_and_drift() {
    let space = Cluster::shared().namespace("scan-drift");
    space.apply("installer_v1.2.3", &released("chart")).passed();
    space.flux(&web("app:1")).passed();
    run(&mut space.tenure(&["scan"]))
        .succeeded()
        .says(&[r#"helm installer_v1.2.3 1 fieldManagers: ["helm","installer_v*"]"#]);
    assert_eq!(
        run(&mut space.tenure(&["scan", "-o", "json"])).json()["holdings"][0]["names"],
        json!(["web"])
    );

    space
        .by(HPA)
        .scale("deployments/web", "kube-controller-manager", 3)
        .passed();
    run(&mut space.tenure(&["scan", "--drift"]))
        .succeeded()
        .says(&["Others wrote 0 fields"]);
    for command in [
        "set image deploy/web app=app:2",
        "set env deploy/web DEBUG=1",
    ] {
        run(&mut space.kubectl(&command.split(' ').collect::<Vec<_>>())).succeeded();
    }
    let drift = run(&mut space.tenure(&["scan", "--drift", "-o", "json"]))
        .ended(1)
        .json()["drift"]
        .take();
    let time = drift[0]["time"].as_str().unwrap();
    run(&mut space.tenure(&["scan", "--drift"]))
        .ended(1)
        .says(&[
            &format!(r#"containers[name="app"].env[name="DEBUG"] kubectl-set {time}"#),
            r#"containers[name="app"].image kubectl-set"#,
            "Others wrote 2 fields on 1 of 1 claimed object.",
        ]);
}

#[test]
fn an_object_too_large_for_managed_fields_is_claimed_and_not_called_a_copy() {
    let space = Cluster::shared().namespace("scan-large");
    let data: serde_json::Value = (0..17_000)
        .map(|number| {
            (
                format!("a-key-with-a-rather-long-name-for-a-setting-{number}"),
                "on",
            )
        })
        .collect();
    let large = with(&released("large"), &json!({"data": data}));
    assert!(
        space
            .send("POST", "configmaps?fieldManager=helm", "json", &large)
            .passed()["metadata"]["managedFields"]
            .is_null()
    );
    let scan = run(&mut space.tenure(&["scan", "cm"]))
        .succeeded()
        .says(&["helm:shop/shop 1", "TOO LARGE"]);
    let who = run(&mut space.tenure(&["who", "cm/large"]))
        .succeeded()
        .says(&[
            "stores it without managedFields",
            "release-name: shop # held by helm:shop/shop (tracking annotation)",
            r#"a: "1" # held by helm:shop/shop (undeclared)"#,
        ]);
    assert!(!scan.out.contains("COPIED") && !who.out.contains("copied"));
}

#[test]
fn it_ends_with_what_nobody_guards_and_says_how_to_claim_it() {
    let space = Cluster::shared().namespace("scan-unguarded");
    let scan = |more: &[&str]| run(space.tenure(&["scan", "cm"]).args(more)).succeeded();
    for name in ["one", "two"] {
        space
            .apply("quota-maker", &config_map(name, &json!({"a": "1"})))
            .passed();
    }
    space
        .annotate(
            "configmaps/one?fieldManager=kubectl-annotate",
            &json!({"note": "x"}),
        )
        .passed();
    space
        .send(
            "POST",
            "configmaps?fieldManager=kubectl-create",
            "json",
            &in_kustomization("apps", &cfg()),
        )
        .passed();
    scan(&[]).says(&[
        "RESOURCES quota-maker by a program 2 configmaps kubectl-create by hand 1 configmaps 3 objects",
        "kubectl-create wrote the tracking keys of flux on 1 object: configmaps/cfg",
        "have flux apply them server-side",
        "`kubectl label OBJECT kustomize.toolkit.fluxcd.io/name- kustomize.toolkit.fluxcd.io/namespace-`",
    ]);

    space.flux(&cfg()).passed();
    scan(&["--suggest"]).says(&["# - {name: quota-maker, claim: {byFieldManager: true}"]);
    let binding = "create rolebinding r --clusterrole=cluster-admin --serviceaccount=scan-unguarded:quota-maker";
    run(&mut space.kubectl(&binding.split(' ').collect::<Vec<_>>())).succeeded();
    let suggested = scan(&["--suggest"]).says(&[
        "claim: {byFieldManager: true}",
        "fieldManagers: [quota-maker]",
    ]);
    let under_it = run_with_input(
        &mut space.tenure(&["scan", "cm", "--policy=-", "-o", "json"]),
        suggested.out,
    )
    .json();
    assert_eq!(
        json!([
            under_it["claimed"],
            under_it["unguarded"],
            under_it["claimable"]
        ]),
        json!([3, [], []])
    );
}
