//! What a deletion takes along, with the real garbage collector and namespace controller.

use serde_json::{Value, json};

use super::{guarding, on_call_in, shared, tenure};
use crate::lab::objects::{APPS, FLUX, cfg, config_map, owned_by, review, volume, web, with};
use crate::lab::{Cluster, at_once, eventually, free_port};
use crate::unattended::certificates::registered_ca;

const OPERATOR: &str = "system:serviceaccount:tools:operator";

fn protecting_volumes() -> Value {
    json!({"deletions": {"protect": [{"resources": ["persistentvolumeclaims"]}]}})
}

#[test]
fn a_namespace_with_held_objects_goes_only_under_an_unlock_and_then_empties() {
    let oncall = on_call_in("contains", &protecting_volumes());
    let (alice, target) = (oncall.by("alice"), "namespaces/contains");
    oncall.flux(&web("app:1")).passed();
    eventually("the guard", || {
        !alice.delete(&format!("{target}?dryRun=All")).is_allowed()
    });
    alice
        .delete(target)
        .denied(&["[Contains]", APPS, "deployments.apps/web", "tenure approve"]);
    tenure(&alice, "who namespace/contains")
        .succeeded()
        .says(&["deletion of it is refused"]);

    alice.create(&volume("data")).passed();
    tenure(
        &oncall,
        "unlock namespace/contains --reason=retired --for-user=alice",
    )
    .succeeded();
    eventually("the volume to count", || {
        alice
            .delete(target)
            .denied(&[])
            .contains("persistentvolumeclaims/data")
    });
    tenure(
        &oncall,
        "unlock namespace/contains --reason=retired --for-user=alice --deletions",
    )
    .succeeded();
    alice.delete(target).warned(&["[Unlocked]"]);
    eventually("the namespace to go", || alice.find(target).is_none());
}

#[test]
fn warn_says_what_a_namespace_would_take_along() {
    let oncall = on_call_in("contains-warn", &json!({"mode": "Warn"}));
    oncall.flux(&cfg()).passed();
    eventually("the warning", || {
        !oncall
            .delete("namespaces/contains-warn?dryRun=All")
            .warnings
            .is_empty()
    });
    oncall.delete("namespaces/contains-warn").warned(&[
        "would refuse this under Enforce [Contains]",
        "configmaps/cfg",
    ]);
}

#[test]
fn an_added_owner_takes_nothing_along_and_does_not_stay_terminating() {
    let oncall = on_call_in("collected", &json!({}));
    let operator = oncall.by(OPERATOR);
    oncall.flux(&cfg()).passed();
    eventually("the guard", || {
        !operator.delete("configmaps/cfg?dryRun=All").is_allowed()
    });
    let parent = operator.create(&config_map("parent", &json!({}))).passed();
    operator
        .patch("configmaps/cfg", &owned_by(&parent))
        .allowed();
    operator
        .delete("configmaps/parent?propagationPolicy=Foreground")
        .passed();

    let collector = "system:serviceaccount:kube-system:generic-garbage-collector";
    shared()
        .1
        .record(&json!({"policy": "collected", "verdict": "Deny", "user": collector}));
    eventually("the owner to go", || {
        operator.find("configmaps/parent").is_none()
    });
    assert!(operator.has("configmaps/cfg"));
}

#[test]
fn an_owner_that_the_holder_declared_takes_the_object_along() {
    let oncall = on_call_in("declared-owner", &json!({}));
    let parent = oncall.flux(&config_map("parent", &json!({}))).passed();
    oncall.flux(&with(&cfg(), &owned_by(&parent))).passed();
    oncall.by(FLUX).delete("configmaps/parent").passed();
    eventually("the child to go", || {
        oncall.find("configmaps/cfg").is_none()
    });
}

#[test]
fn a_write_that_does_not_fit_a_kept_value_cannot_be_forced_by_deleting() {
    let oncall = on_call_in("forced", &json!({}));
    let limited_to = |limit: &str| {
        let mut deployment = web("app:1");
        deployment["spec"]["template"]["spec"]["containers"][0]["resources"] =
            json!({"requests": {"memory": "50Mi"}, "limits": {"memory": limit}});
        deployment
    };
    oncall.flux(&limited_to("100Mi")).passed();
    tenure(&oncall, "unlock deploy/web --keep --reason=INC-1").succeeded();
    let request = "/spec/template/spec/containers/0/resources/requests/memory";
    let fix = json!([{"op": "replace", "path": request, "value": "90Mi"}]);
    eventually("the kept fix", || {
        oncall
            .patch("deployments/web", &fix)
            .warnings
            .contains("kept until")
    });

    let reply = oncall.flux(&limited_to("60Mi"));
    assert_eq!(reply.status, 422, "{reply:?}");
    oncall
        .by(FLUX)
        .delete("deployments/web")
        .denied(&["[ForcedRecreate]"]);

    // As the refusal says.
    oncall.flux(&limited_to("95Mi")).allowed();
    oncall.by(FLUX).delete("deployments/web").passed();
}

#[test]
fn the_limit_holds_across_replicas_and_a_restart_with_few_lookups() {
    const LIMIT: usize = 10;
    let cluster = Cluster::start();
    cluster.install();
    let shop = cluster.namespace("shop");
    let leader = cluster.start_replica();
    let start = || cluster.replica(free_port(), leader.port).ready();
    cluster.adopt(&guarding("shop", &json!({"deletions": {"limit": LIMIT}})));
    let (follower, agent, path) = (
        start(),
        registered_ca(&cluster).agent(),
        cluster.registered_path("open"),
    );
    let stored = shop.flux(&cfg()).passed();
    let prunes = |replica: &crate::lab::Server, number: usize| {
        let object = with(
            &stored,
            &json!({"metadata": {"name": format!("cfg-{number}"), "uid": number.to_string()}}),
        );
        let deletion = json!({"request": {"operation": "DELETE", "object": null}});
        let deletion = with(&review(FLUX, "configmaps", &object, &object), &deletion);
        let answer = agent
            .post(replica.url(&path))
            .send(deletion.to_string())
            .unwrap()
            .body_mut()
            .read_to_string();
        serde_json::from_str::<Value>(&answer.unwrap()).unwrap()["response"]["allowed"] == true
    };

    let answers = at_once(20, 500, |number| {
        prunes([&leader, &follower][number % 2], number)
    });
    let deleted = answers.iter().filter(|is_allowed| **is_allowed).count();
    let lookups = leader.metric("tenure_lookups_total") + follower.metric("tenure_lookups_total");
    println!(
        "of 500 deletions at two replicas, {deleted} passed a limit of {LIMIT}, with {lookups} lookups"
    );
    assert!(
        (1..=2 * LIMIT).contains(&deleted) && lookups < 20,
        "{deleted} deletions, {lookups} lookups"
    );
    drop(follower);
    assert!(!prunes(&start(), 500));
}

/// With no controller manager, the role `view` is empty.
#[test]
fn a_namespace_is_not_taken_for_empty_when_tenure_may_list_nothing() {
    let (cluster, _tenure) = crate::lab::Cluster::start().with_tenure();
    cluster.adopt(&crate::lab::objects::flux_policy());
    let shop = cluster.namespace("shop");
    shop.flux(&crate::lab::objects::cfg()).passed();
    crate::lab::eventually("the guard", || {
        !shop
            .by("alice")
            .delete("configmaps/cfg?dryRun=All")
            .is_allowed()
    });
    shop.by("alice")
        .delete("namespaces/shop")
        .denied(&["lacks the role view"]);
}
