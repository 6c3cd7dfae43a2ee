//! The webhook configurations that Tenure keeps.

use serde_json::{Value, json};

use super::{MUTATING, VALIDATING, failing_closed};
use crate::lab::objects::{
    FLUX, HPA, cfg, config_map, in_kustomization, namespace, policy, volume, web, with,
};
use crate::lab::{Cluster, eventually, run};

#[test]
fn with_every_replica_dead_fail_follows_the_outage_table() {
    let (cluster, replica) = Cluster::start().with_controllers().with_tenure();
    let managers =
        json!([{"name": "flux", "preset": "Flux"}, {"name": "hpa", "preset": "Autoscaler"}]);
    cluster.adopt(&with(
        &failing_closed(),
        &json!({"spec": {"managers": managers, "exempt": [{"kind": "User", "name": "backup"}],
        "breakGlass": [{"kind": "Group", "name": "oidc:*-on-call"}],
        "deletions": {"protect": [{"resources": ["persistentvolumeclaims"]}]}}}),
    ));
    let (shop, own) = (cluster.namespace("shop"), cluster.within("tenure-system"));
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "l"}, "spec": {}});
    for object in [cfg(), web("app:1"), lease, volume("data")] {
        shop.flux(&object).passed();
    }
    own.flux(&cfg()).passed();
    let held = |name: &str, metadata| {
        with(
            &with(&cfg(), &json!({"metadata": {"name": name}})),
            &json!({"metadata": metadata}),
        )
    };
    shop.flux(&held(
        "going",
        json!({"finalizers": ["example.com/cleanup"]}),
    ))
    .passed();
    shop.by(FLUX).delete("configmaps/going").allowed();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": web("app:1")["spec"]["template"]["spec"]});
    shop.flux(&pod).passed();
    drop(replica);

    let (alice, edit) = (shop.by("alice"), json!({"data": {"a": "2"}}));
    let (controller, note) = (
        shop.by("system:serviceaccount:tools:scanner"),
        json!({"note": "1"}),
    );
    for refused in [
        alice.patch("configmaps/cfg", &edit),
        alice.annotate("configmaps/cfg", &note),
        alice.delete("configmaps/cfg"),
        alice.scale("deployments/web", "kubectl", 0),
        shop.by("system:serviceaccount:argocd:argocd-server")
            .annotate("configmaps/cfg", &note),
        controller.patch("configmaps/cfg", &edit),
        controller.delete("configmaps/cfg"),
        alice.delete("namespaces/shop"),
        shop.by(FLUX).delete("persistentvolumeclaims/data"),
        shop.by("backup").delete("persistentvolumeclaims/data"),
        shop.by(FLUX).delete("namespaces/shop"),
    ] {
        assert!(
            refused.message().contains("failed calling webhook"),
            "{refused:?}"
        );
    }
    controller.annotate("configmaps/cfg", &note).passed();
    controller
        .annotate("deployments/web/status", &note)
        .passed();
    controller
        .patch(
            "configmaps/going",
            &json!({"metadata": {"finalizers": null}}),
        )
        .passed();
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": true,
        "uid": shop.get("deployments/web")["metadata"]["uid"]});
    controller
        .create(&in_kustomization(
            "apps",
            &held("child", json!({"ownerReferences": [owner]})),
        ))
        .passed();
    shop.by("backup").patch("configmaps/cfg", &edit).passed();
    let on_call = [
        ("Impersonate-Group", "oidc:shop-on-call"),
        ("Content-Type", "application/merge-patch+json"),
    ];
    alice
        .try_send(
            "PATCH",
            "configmaps/cfg",
            &on_call,
            &json!({"data": {"a": "3"}}),
        )
        .unwrap()
        .passed();
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "bare"}});
    alice
        .send("POST", "pods/bare/eviction", "json", &eviction)
        .passed();
    alice
        .patch("leases/l", &json!({"spec": {"holderIdentity": "alice"}}))
        .passed();
    alice.create(&config_map("free", &json!({}))).passed();
    alice.patch("configmaps/free", &edit).passed();
    alice.delete("configmaps/free").passed();
    alice.create(&namespace("new")).passed();
    alice
        .patch(
            "deployments/web/status",
            &json!({"status": {"collisionCount": 1}}),
        )
        .passed();
    own.by("alice").patch("configmaps/cfg", &edit).passed();

    shop.flux(&web("app:2")).passed();
    shop.flux(&config_map("more", &json!({}))).passed();
    shop.by(FLUX).delete("configmaps/more").passed();
    shop.by(HPA)
        .scale("deployments/web", "kube-controller-manager", 3)
        .passed();
    shop.flux(&web("app:2")).passed();
    eventually("the rollout to start", || {
        shop.get("pods").to_string().contains("app:2")
    });
    let delete_the_namespace = || {
        alice
            .try_send("DELETE", "namespaces/shop", &on_call[..1], &Value::Null)
            .unwrap()
    };
    assert!(
        delete_the_namespace()
            .message()
            .contains("protects-from-deletion")
    );
    run(&mut own.tenure(&["suspend", "--reason=teardown", "--deletions", "--yes"])).succeeded();
    eventually("the namespace's deletion", || {
        delete_the_namespace().is_allowed()
    });
    run(&mut own.tenure(&["resume"])).succeeded();
    eventually("the namespace to be emptied", || {
        shop.find("configmaps/cfg").is_none()
    });
    alice.delete("ownershippolicies/gitops").passed();
    assert_eq!(alice.find("ownershippolicies/gitops"), None);
}

#[test]
fn it_repairs_its_own_fields_and_leaves_those_of_others() {
    let (cluster, replica) = Cluster::start().with_tenure();
    let admin = cluster.admin();
    cluster.adopt(&failing_closed());
    let webhook = |target| admin.get(target)["webhooks"][0].clone();
    assert_eq!(
        [
            &webhook(VALIDATING)["failurePolicy"],
            &webhook(MUTATING)["failurePolicy"]
        ],
        ["Fail", "Ignore"]
    );
    assert!(
        [VALIDATING, MUTATING]
            .iter()
            .all(|target| webhook(target)["timeoutSeconds"] == 3)
    );

    let selector =
        json!({"matchExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}]});
    let theirs = [
        ("namespaceSelector", selector.clone()),
        ("clientConfig/caBundle", json!("dGhlaXJz")),
        ("timeoutSeconds", json!(30)),
    ];
    let theirs = theirs.map(
        |(path, value)| json!({"op": "add", "path": format!("/webhooks/0/{path}"), "value": value}),
    );
    admin
        .patch(
            &format!("{VALIDATING}?fieldManager=provider"),
            &json!(theirs),
        )
        .allowed();
    eventually("the timeout to be repaired", || {
        webhook(VALIDATING)["timeoutSeconds"] == 3
    });
    cluster.adopt(&with(
        &failing_closed(),
        &json!({"spec": {"match": {"resources": ["configmaps"]}}}),
    ));
    let kept = webhook(VALIDATING);
    assert_eq!(
        [
            &kept["namespaceSelector"],
            &kept["clientConfig"]["caBundle"]
        ],
        [&selector, &json!("dGhlaXJz")]
    );
    assert_eq!(kept["rules"][0]["resources"], json!(["configmaps"]));

    assert_eq!(
        replica.metric(r#"tenure_reload_failing{source="caBundle"}"#),
        1
    );

    let share = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "tenure"}, "webhooks": [{"name": kept["name"], "namespaceSelector": selector}]});
    admin.apply("provider", &share).allowed();
    admin.delete("ownershippolicies/gitops").allowed();
    eventually("the shared webhook to go", || {
        webhook(VALIDATING)["name"] != kept["name"]
    });
    cluster.adopt(&failing_closed());

    admin.delete(VALIDATING).allowed();
    eventually("the configuration to return", || {
        admin.find(VALIDATING).is_some()
    });
    let writes = || {
        std::fs::read_to_string(cluster.file("apiserver-audit.jsonl"))
            .unwrap()
            .matches("configurations/tenure?")
            .count()
    };
    std::thread::sleep(std::time::Duration::from_secs(2));
    let settled = writes();
    assert!(settled > 0);
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(writes(), settled, "it goes on writing");
}

#[test]
fn names_stay_text_in_the_conditions() {
    let (cluster, _replica) = Cluster::start().with_tenure();
    let odd = r#"o'b"rien\) || true || (*.é"#;
    let spec = json!({"mode": "Enforce", "failurePolicy": "Fail", "match": {"names": [odd, "cfg"]},
        "managers": [{"name": "odd", "subjects": [{"kind": "User", "name": odd}], "fieldManagers": [odd]}],
        "fields": [{"path": "data.a", "owner": "odd"}, {"path": format!("data[{}]", Value::from(odd)), "owner": "odd"}]});
    cluster.adopt(&policy("odd", &spec));
    cluster.admin().create(&cfg()).passed();
    let edit = |user: &str| {
        run(&mut cluster.admin().by(user).kubectl(&[
            "patch",
            "cm/cfg",
            "-p",
            r#"{"data":{"a":"2"}}"#,
        ]))
    };
    edit(&odd.replace('.', "x")).ended(1).says(&["held by odd"]);
    edit(&odd.replace('*', "anything")).succeeded();
}

#[test]
fn the_service_account_can_do_nothing_else() {
    let cluster = Cluster::start();
    cluster.install();
    for (request, answer) in [
        ("get secrets/tenure-tls -n tenure-system", "yes"),
        ("get secrets/other -n tenure-system", "no"),
        ("list secrets -n tenure-system", "no"),
        ("create secrets -n tenure-system", "no"),
        ("get secrets/tenure-tls -n default", "no"),
        ("get configmaps", "no"),
        ("patch deployments", "no"),
        ("patch ownershippolicies", "no"),
        ("create validatingwebhookconfigurations", "no"),
        ("patch validatingwebhookconfigurations/other", "no"),
    ] {
        let mut kubectl = cluster.admin().kubectl(&[
            "auth",
            "can-i",
            "--as=system:serviceaccount:tenure-system:tenure",
        ]);
        assert_eq!(
            run(kubectl.args(request.split(' '))).out.trim(),
            answer,
            "{request}"
        );
    }
}

#[test]
fn a_large_policy_and_a_user_in_many_groups_stay_within_the_api_servers_budget() {
    let (cluster, replica) = Cluster::start().with_tenure();
    let groups = |team| {
        (0..16).map(move |number| json!({"kind": "Group", "name": format!("oidc:platform-team-{team}-{number}-*")}))
    };
    let managers: Value = (0..8)
        .map(|team| json!({"name": format!("team-{team}"), "subjects": groups(team).collect::<Value>()}))
        .collect();
    let fields: Value = (0..256)
        .map(|number| json!({"path": format!("data.k{number}"), "owner": "team-0"}))
        .collect();
    cluster.adopt(&with(
        &failing_closed(),
        &json!({"spec": {"managers": managers, "fields": fields}}),
    ));
    let alice = cluster.admin().by("alice");
    let groups: Vec<_> = (0..400)
        .map(|number| format!("oidc:platform-team-other-{number}"))
        .collect();
    let headers = groups
        .iter()
        .map(|group| ("Impersonate-Group", &**group))
        .chain([("Content-Type", "application/json")]);
    alice
        .try_send("POST", "configmaps", &headers.collect::<Vec<_>>(), &cfg())
        .unwrap()
        .passed();
    alice
        .patch("configmaps/cfg", &json!({"data": {"k255": "1"}}))
        .denied(&["data.k255"]);
    drop(replica);
    alice
        .by("system:serviceaccount:tools:scanner")
        .annotate("configmaps/cfg", &json!({"free": "1"}))
        .passed();
}

/// GKE Autopilot refuses a mutating webhook that names either.
#[test]
fn disks_and_signing_requests_are_patched_only_if_a_rule_names_them() {
    let (cluster, _replica) = Cluster::uncached().with_tenure();
    let mut spec = json!({"mode": "Enforce", "managers": [{"name": "flux", "preset": "Flux"}],
        "fields": [{"path": "spec.replicas", "onConflict": "Defer"}]});
    let names = |configuration, resource: &str| {
        let webhooks = cluster.admin().get(configuration)["webhooks"].take();
        let mut rules = webhooks
            .as_array()
            .unwrap()
            .iter()
            .map(|webhook| webhook["rules"].to_string());
        rules.any(|rules| {
            rules.contains(&format!("\"{resource}\"")) || rules.contains(r#""resources":["*"#)
        })
    };
    cluster.adopt(&policy("gitops", &spec));
    for resource in ["persistentvolumes", "certificatesigningrequests"] {
        assert!(
            names(VALIDATING, resource) && !names(MUTATING, resource),
            "{resource}"
        );
    }
    spec["fields"][0]["match"] = json!({"resources": ["persistentvolumes"]});
    cluster.adopt(&policy("gitops", &spec));
    assert!(names(MUTATING, "persistentvolumes"));
}
