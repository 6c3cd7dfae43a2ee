//! Updates that would destroy something, or never end.

use serde_json::{Value, json};

use super::{application, cluster, enforce, pipeline, replica, replicas_of};
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::{open_definition, policy, web, with};
use crate::lab::{Api, eventually, run, tenure};

const DEFINITION: &str = "customresourcedefinitions/routes.gateway.example.com";

fn with_argo_cd(namespace: &str, more: &Value) -> Api<'static> {
    let shop = cluster().namespace(namespace);
    let managers =
        json!([{"name": "argocd", "preset": "ArgoCD"}, {"name": "hpa", "preset": "Autoscaler"}]);
    enforce(&shop, &with(&json!({"managers": managers}), more));
    shop
}

/// Its `spec` has `fields`, and so has each item of the atomic list `spec.rules`.
fn routes(fields: &[&str]) -> Value {
    let mut properties: Value = fields
        .iter()
        .map(|name| (*name, json!({"type": "string"})))
        .collect();
    properties["rules"] =
        json!({"type": "array", "items": {"type": "object", "properties": properties}});
    let mut definition = open_definition("Route", "gateway.example.com");
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    definition
}

#[test]
fn a_crd_that_argo_cd_applied_is_held_and_may_drop_only_what_no_held_object_uses() {
    let only_this_definition = json!({"match": {"resources": ["customresourcedefinitions"], "names": ["routes.gateway.example.com"]},
        "mode": "Enforce", "managers": [{"name": "argocd", "preset": "ArgoCD"}]});
    let shop = with_argo_cd("older-crd", &json!({}));
    cluster().adopt(&policy("older-crd-itself", &only_this_definition));
    cluster().let_tenure_read("gateway.example.com", "routes");
    let [platform, site] = ["platform", "site"].map(|name| application(&shop, name, &json!({})));
    platform
        .sync(&[&routes(&["host", "timeout", "retries", "unused"])])
        .unwrap();
    let route = json!({"apiVersion": "gateway.example.com/v1", "kind": "Route", "metadata": {"name": "web"},
        "spec": {"host": "shop", "timeout": "5s", "rules": [{"retries": "3"}]}});
    eventually("the new kind", || site.sync(&[&route]).is_ok());

    let rename = json!({"spec": {"names": {"shortNames": ["rt"]}}});
    eventually("the CRD to be held", || {
        let reply = shop
            .by("alice")
            .patch(&format!("{DEFINITION}?dryRun=All"), &rename);
        reply
            .message()
            .contains(&format!("argocd:{}", platform.name))
    });
    let holder = format!("argocd:{}", platform.name);
    for arguments in [
        &["release", DEFINITION][..],
        &["release", DEFINITION, "--manager", "argocd"],
        &["release", DEFINITION, "--manager", &holder],
        &["release", "crd", "--holder", &holder, "--dry-run"],
    ] {
        run(&mut shop.by("oncall").tenure(arguments)).says(&["take it out of that source"]);
    }
    for (fields, lost) in [
        (["host", "retries"], "spec.timeout"),
        (["host", "timeout"], "spec.rules"),
    ] {
        let refusal = platform.sync(&[&routes(&fields)]).unwrap_err();
        assert!(
            refusal.contains("[Contains]") && refusal.contains(lost),
            "{refusal}"
        );
    }
    platform
        .sync(&[&routes(&["host", "timeout", "retries"])])
        .unwrap();
    assert_eq!(shop.get("routes/web")["spec"], route["spec"]);
}

fn counted(replicas: &Value) -> Value {
    with(&web("app:1"), &json!({"spec": {"replicas": replicas}}))
}

/// It never writes, since no metrics arrive.
fn autoscaler() -> Value {
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"maxReplicas": 20, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}})
}

#[test]
fn argo_cd_keeps_the_count_that_it_hands_to_an_autoscaler() {
    for (namespace, options) in [
        ("count-client-side", json!([])),
        ("count-server-side", json!(["ServerSideApply=true"])),
    ] {
        let shop = with_argo_cd(namespace, &json!({}));
        let site = application(
            &shop,
            "web",
            &json!({"syncPolicy": {"syncOptions": options}}),
        );
        for (replicas, is_autoscaled, expected) in [
            (json!(6), false, 6),
            (Value::Null, false, 1),
            (json!(6), true, 6),
            (Value::Null, true, 6),
            (Value::Null, true, 6),
            (json!(1), true, 1),
        ] {
            let objects = [&counted(&replicas), &autoscaler()];
            site.sync(&objects[..=usize::from(is_autoscaled)]).unwrap();
            assert_eq!(replicas_of(&shop), expected, "{namespace}: {replicas}");
        }
    }
}

#[test]
fn helm_keeps_the_count_that_it_hands_to_an_autoscaler() {
    for (namespace, version) in [
        ("count-helm-3", Version::Three),
        ("count-helm-4", Version::Four),
    ] {
        let (shop, account) = (cluster().namespace(namespace), pipeline("helm", namespace));
        let managers = json!([{"name": "helm", "preset": "Helm", "subjects": [account.subject()]}]);
        enforce(&shop, &json!({"managers": managers}));
        let helm = Helm::new(version, &shop, &account);
        for replicas in [json!(6), Value::Null, Value::Null] {
            helm.upgrade("shop", &[&counted(&replicas), &autoscaler()], &[])
                .succeeded();
            assert_eq!(replicas_of(&shop), 6, "{namespace}");
        }
    }
}

#[test]
fn a_key_that_is_added_and_removed_is_a_fight_which_the_suggested_rule_ends() {
    let (operator, mesh) = (
        "system:serviceaccount:tools:operator",
        "system:serviceaccount:mesh:enroller",
    );
    let shop = cluster().namespace("added-key");
    let mut spec = json!({"managers": [{"name": "operator", "subjects": [{"kind": "User", "name": operator}],
        "fieldManagers": ["operator"], "claim": {"label": "example.com/made-by"}}]});
    enforce(&shop, &spec);
    let made = with(
        &web("app:1"),
        &json!({"metadata": {"labels": {"example.com/made-by": "operator"}}}),
    );
    shop.by(operator).apply("operator", &made).passed();
    let rollouts = || {
        let generation = || {
            shop.get("deployments/web")["metadata"]["generation"]
                .as_u64()
                .unwrap()
        };
        let before = generation();
        for _ in 0..3 {
            for (user, name, annotations) in [
                (mesh, "enroller", json!({"mesh.example/hash": "1"})),
                (operator, "operator", Value::Null),
            ] {
                let patch =
                    json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
                shop.by(user)
                    .patch(&format!("deployments/web?fieldManager={name}"), &patch)
                    .allowed();
                std::thread::sleep(std::time::Duration::from_millis(1100));
            }
        }
        generation() - before
    };
    assert_eq!(rollouts(), 6);

    let mut audit = tenure(&["audit", "--suggest", "-n", &shop.namespace, "-o", "json"]);
    let mut suggested = run(audit.arg(replica().file("audit.jsonl"))).json();
    spec["fields"] = suggested["spec"]["fields"].take();
    assert_eq!(
        spec["fields"][0]["path"],
        r#"spec.template.metadata.annotations["mesh.example/hash"]"#
    );
    enforce(&shop, &spec);
    assert_eq!(rollouts(), 1);
}
