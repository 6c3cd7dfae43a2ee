//! Policies as objects.

use serde_json::json;

use super::{VALIDATING, failing_closed};
use crate::lab::objects::{
    APPS, cfg, condition, flux_policy, policy, web, widget_definition, with,
};
use crate::lab::{Cluster, eventually, found, run, shipped, tenure};

#[test]
fn an_applied_policy_becomes_ready_refuses_anyone_else_and_leaves_one_event() {
    let (cluster, replica) = Cluster::uncached().with_tenure();
    let shop = cluster.namespace("shop");
    cluster.adopt(&with(
        &flux_policy(),
        &json!({"spec": {"fields": [{"path": "spec.replicas", "onConflict": "Defer"}]}}),
    ));
    run(&mut shop.kubectl(&["get", "ownershippolicies"]))
        .says(&["MODE FAILURE READY", "gitops Enforce Ignore True"]);
    shop.flux(&cfg()).passed();
    shop.flux(&web("app:1")).passed();
    let edit = json!({"data": {"a": "2"}});
    shop.by("previewer")
        .patch("configmaps/cfg?dryRun=All", &edit)
        .denied(&[APPS]);
    for _ in 0..5 {
        shop.by("alice")
            .patch("configmaps/cfg", &edit)
            .denied(&[APPS]);
    }
    shop.by("alice")
        .scale("deployments/web", "alice", 5)
        .warned(&["[Deferred]"]);

    let events = found("the Events", || {
        Some(shop.get("events")).filter(|events| events.to_string().contains("Deferred"))
    });
    assert_eq!(events["items"].as_array().unwrap().len(), 2, "{events}");
    assert_eq!(replica.metric("tenure_events_suppressed_total"), 4);
    run(&mut shop.kubectl(&["describe", "cm/cfg"])).says(&[
        "Warning FieldConflict",
        "refused a write by alice",
        "data.a",
    ]);
    run(&mut shop.kubectl(&["describe", "deploy/web"]))
        .says(&["Warning Deferred", "spec.replicas"]);

    shop.delete("ownershippolicies/gitops").allowed();
    eventually("the registration to empty", || {
        !shop.get(VALIDATING).to_string().contains("configmaps")
    });
    shop.by("alice").patch("configmaps/cfg", &edit).passed();
}

#[test]
fn kubectl_refuses_a_bad_policy_and_takes_every_example() {
    let cluster = Cluster::start();
    cluster.install();
    let flux = json!({"name": "flux", "preset": "Flux"});
    for (spec, cause) in [
        (json!({"mode": "enforce"}), "spec.mode"),
        (
            json!({"managers": [{"name": "Flux", "preset": "Flux"}]}),
            "spec.managers[0].name",
        ),
        (json!({"managers": [flux, flux]}), "Duplicate"),
        (
            json!({"managers": [flux, {"name": "twin", "preset": "Flux"}]}),
            "field manager names",
        ),
        (
            json!({"managers": [flux, {"name": "a", "preset": "ArgoCD", "fieldManagers": ["helm-controller"]}]}),
            "Flux preset",
        ),
        (
            json!({"managers": [{"name": "helm", "preset": "Helm"}]}),
            "subjects is required",
        ),
        (
            json!({"managers": [with(&flux, &json!({"claim": {"label": "a"}}))]}),
            "claim goes with",
        ),
        (
            json!({"fields": [{"path": "spec", "owner": "ghost"}]}),
            "owner must be",
        ),
        (
            json!({"managers": [flux], "fields": [{"path": "a", "writers": ["ghost"], "onConflict": "Defer"}]}),
            "writers must be",
        ),
        (
            json!({"fields": [{"path": "a..b", "onConflict": "Defer"}]}),
            "spec.fields[0].path",
        ),
        (json!({"fields": [{"path": "a"}]}), "owner or onConflict"),
        (
            json!({"exempt": [{"kind": "ServiceAccount", "name": "a"}]}),
            "needs a namespace",
        ),
        (
            json!({"match": {"namespaceSelector": {"matchLabels": {"env": "prod-*"}}}}),
            "matchLabels.env",
        ),
        (
            json!({"fields": [{"path": "data.a|b", "onConflict": "Defer"}]}),
            "inside a string",
        ),
        (
            json!({"match": {"resources": ["Deployment"]}}),
            "spec.match.resources[0]",
        ),
    ] {
        let policy = policy("bad", &spec);
        let reply = cluster.admin().create(&policy);
        assert!(
            reply.status == 422 && reply.message().contains(cause),
            "{spec}: {}",
            reply.body
        );
        crate::lab::run_with_input(&mut tenure(&["check", "--policy", "-"]), policy.to_string())
            .ended(2);
    }
    run(cluster
        .admin()
        .kubectl(&["apply", "-f"])
        .arg(shipped("examples/policies")))
    .succeeded();
    run(&mut cluster
        .admin()
        .kubectl(&["explain", "ownershippolicy.spec.fields.onConflict"]))
    .says(&["Defer keeps the holder"]);
}

#[test]
fn the_conditions_say_what_keeps_a_policy_from_being_ready() {
    let (cluster, replica) = Cluster::start().with_tenure();
    let admin = cluster.admin();
    let becomes = |status: &str, phrase: &str| {
        eventually(phrase, || {
            let ready = condition(&admin.get("ownershippolicies/gitops"), "Ready");
            ready["status"] == status && ready["message"].as_str().unwrap().contains(phrase)
        });
    };
    admin
        .apply(
            "lab",
            &with(
                &flux_policy(),
                &json!({"spec": {"match": {"resources": ["configmaps", "gizmos.example.com"]}}}),
            ),
        )
        .allowed();
    becomes("False", "no resource named gizmos.example.com");
    eventually("the registration", || {
        condition(&admin.get("ownershippolicies/gitops"), "Registered")["status"] == "True"
    });
    admin.flux(&cfg()).passed();
    admin.by("alice").delete("configmaps/cfg").denied(&[APPS]);
    let names = json!({"metadata": {"name": "gizmos.example.com"}, "spec": {"names": {"kind": "Gizmo", "plural": "gizmos"}}});
    cluster.define(&with(&widget_definition(), &names));
    becomes("True", "");

    // The CRD's schema cannot check a selector's keys.
    admin
        .patch(
            "ownershippolicies/gitops",
            &json!({"spec": {"match": {"namespaceSelector": {"matchLabels": {"a b": "c"}}}}}),
        )
        .allowed();
    becomes("False", "is not a label key");
    admin.by("alice").delete("configmaps/cfg").denied(&[APPS]);
    assert_eq!(
        replica.metric(r#"tenure_reload_failing{source="policies"}"#),
        1
    );

    drop(replica);
    let restarted = cluster.start_replica();
    eventually("the new leader", || {
        admin
            .get(VALIDATING)
            .to_string()
            .contains(&restarted.url("validate"))
    });
    eventually("its refusal", || {
        admin
            .by("alice")
            .delete("configmaps/cfg?dryRun=All")
            .message()
            .contains(APPS)
    });
    becomes("False", "the last valid version stays in force");
}

#[test]
fn the_policies_outlast_a_restart_of_the_api_server() {
    let (cluster, replica) = Cluster::start().with_tenure();
    cluster.adopt(&failing_closed());
    let shop = cluster.namespace("shop");
    shop.flux(&cfg()).passed();
    let review = crate::lab::objects::edit_review("alice", &json!({"a": "1"}), "a");
    let ca = super::certificates::registered_ca(&cluster);
    let url = replica.url(&cluster.registered_path("open"));
    let is_denied = || {
        ca.agent()
            .post(&url)
            .send(review.to_string())
            .unwrap()
            .body_mut()
            .read_to_string()
            .unwrap()
            .contains("data.a")
    };

    cluster.stop_api_server();
    let port = crate::lab::free_port();
    let late = crate::lab::Server::spawn(
        port,
        &["--kubeconfig", cluster.kubeconfig().to_str().unwrap()],
        None,
    );
    eventually("a failed watch", || {
        replica.read("diagnostics.log").contains("cannot watch")
    });
    assert_eq!(
        (0..100).filter(|_| !is_denied()).count(),
        0,
        "wrong verdicts"
    );
    assert!(replica.metric("tenure_watch_errors_total") > 0);
    assert_eq!(replica.admin("readyz").unwrap().0, 200);
    assert_eq!(
        found("the late replica", || late.admin("readyz")),
        (503, "waiting for the policies\n".to_owned())
    );

    cluster.start_api_server();
    late.ready();
    shop.by("alice").delete("configmaps/cfg").denied(&[APPS]);
    cluster.adopt(&with(&flux_policy(), &json!({"spec": {"mode": "Audit"}})));
    shop.by("alice").delete("configmaps/cfg").passed();
    replica.record(&json!({"mode": "Audit"}));
    assert_eq!(
        replica
            .records()
            .iter()
            .filter(|record| record["reason"] == "FieldConflict")
            .count(),
        100,
        "records"
    );
}

#[test]
fn another_replica_takes_over_when_the_leader_stops() {
    let (cluster, mut leader) = Cluster::start().with_tenure();
    cluster.adopt(&flux_policy());
    let follower = cluster.start_replica();
    leader.process.signal("TERM");
    assert!(leader.process.wait().success());
    cluster.adopt(&failing_closed());
    assert!(
        cluster
            .admin()
            .get(VALIDATING)
            .to_string()
            .contains(&follower.url("validate"))
    );
}

#[test]
fn a_policy_that_cannot_be_registered_is_the_only_one_that_is_not_ready() {
    let (cluster, replica) = Cluster::start().with_tenure();
    let (admin, shop) = (cluster.admin(), cluster.namespace("shop"));
    let like_it = |name: &str, spec| policy(name, &with(&failing_closed()["spec"], &spec));
    cluster.adopt(&like_it("shop", json!({"match": {"namespaces": ["shop"]}})));
    shop.flux(&cfg()).passed();
    let ready = |name: &str| condition(&admin.get(&format!("ownershippolicies/{name}")), "Ready");

    // Each of these subjects fits in the CRD, and all of them are too many for a match condition.
    let long = |number| json!({"kind": "User", "name": format!("{number}{}", "é".repeat(500))});
    let crowded = json!({"match": {"namespaces": ["crowd"]}, "exempt": (0..32).map(long).collect::<Vec<_>>()});
    let values: Vec<_> = (0..1000).map(|number| format!("{number:060}")).collect();
    let selector = json!({"matchExpressions": vec![json!({"key": "team", "operator": "In", "values": values}); 18]});
    let bad = [
        (
            "typo",
            json!({"match": {"namespaces": ["team-"]}}),
            "no namespace can be named \"team-\"",
        ),
        (
            "selector",
            json!({"match": {"namespaceSelector": {"matchLabels": {"a b": "c"}}}}),
            "not a label key",
        ),
        ("crowded", crowded, "cannot be registered"),
        (
            "huge",
            // A protection's selector goes into a webhook as it is.
            json!({
                "match": {"namespaceSelector": selector},
                "deletions": {"protect": [{"resources": ["persistentvolumeclaims"]}]},
            }),
            "cannot be registered",
        ),
    ];
    for (name, spec, _) in &bad {
        admin.create(&like_it(name, spec.clone())).allowed();
    }
    let odd = json!([{"kind": "User", "name": "a\u{1}\u{7f}\u{85}\u{fffe}\n*"}, {"kind": "Group", "name": "b\u{0}\u{9b}*"}]);
    admin
        .create(&like_it(
            "odd",
            json!({"match": {"namespaces": ["odd"]}, "exempt": odd}),
        ))
        .allowed();
    for (name, _, cause) in bad {
        eventually(name, || {
            shop.by("alice").delete("configmaps/cfg").denied(&[APPS]);
            ready(name)["status"] == "False"
                && ready(name)["message"].as_str().unwrap().contains(cause)
        });
    }
    eventually("the others to be Ready", || {
        ["shop", "odd"]
            .iter()
            .all(|name| ready(name)["status"] == "True")
    });

    // Later policies are still taken up, and an edit that cannot be registered ends no guard.
    let later = cluster.namespace("later");
    cluster.adopt(&like_it(
        "later",
        json!({"match": {"namespaces": ["later"]}}),
    ));
    later.flux(&cfg()).passed();
    let crowd = admin.get("ownershippolicies/crowded")["spec"]["exempt"].take();
    admin
        .patch(
            "ownershippolicies/later",
            &json!({"spec": {"exempt": crowd}}),
        )
        .allowed();
    eventually("the edit to be refused", || {
        ready("later")["message"]
            .to_string()
            .contains("last registered version")
    });
    later.by("alice").delete("configmaps/cfg").denied(&[APPS]);
    assert_eq!(
        replica.metric(r#"tenure_reload_failing{source="registeredPolicies"}"#),
        1
    );
}
