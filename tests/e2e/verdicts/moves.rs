//! Owners and disputes, with replicas that share nothing but the cluster.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::lab::objects::{
    FLUX, cfg, config_map, flux_policy, in_kustomization, open_definition, review, with,
};
use crate::lab::{Cluster, Server, eventually};

#[test]
fn a_dispute_opened_on_one_replica_holds_on_another_and_after_a_restart() {
    let cluster = Cluster::start();
    let shop = cluster.namespace("shop");
    cluster.namespace("tenure-system");
    let start = || {
        Server::start(
            &[flux_policy()],
            &["--kubeconfig", cluster.kubeconfig().to_str().unwrap()],
        )
    };
    let [one, two] = ["one", "two"].map(|name| shop.flux(&config_map(name, &json!({}))).passed());
    let take = |object: &Value| {
        review(
            FLUX,
            "configmaps",
            object,
            &in_kustomization("infra", object),
        )
    };
    let prune = |object: &Value| {
        with(
            &take(object),
            &json!({"request": {"operation": "DELETE", "object": null}}),
        )
    };
    let refusal = |replica: &Server, review: &Value| {
        replica.validate(review)["status"]["message"].to_string()
    };

    let (first, second) = (start(), start());
    assert!(
        refusal(
            &first,
            &with(&take(&one), &json!({"request": {"dryRun": true}}))
        )
        .contains("[Takeover]")
    );
    assert!(refusal(&second, &prune(&one)).contains("[MovePending]"));
    drop((first, second));
    let restarted = start();
    assert!(refusal(&restarted, &prune(&two)).contains("[MovePending]"));
    drop(restarted);
    let restarted = start();
    for object in [&one, &two] {
        assert_eq!(refusal(&restarted, &take(object)), "null");
    }
}

#[test]
fn a_move_through_the_api_server_keeps_the_uid_and_a_hot_loop_asks_little() {
    let (cluster, replica) = Cluster::start().with_tenure();
    cluster.define(&open_definition(
        "Kustomization",
        "kustomize.toolkit.fluxcd.io",
    ));
    cluster.adopt(&with(
        &flux_policy(),
        &json!({"spec": {"failurePolicy": "Fail"}}),
    ));
    let (shop, flux) = (cluster.namespace("shop"), cluster.within("shop").by(FLUX));
    let before = shop.flux(&cfg()).passed();
    let moved = in_kustomization("infra", &cfg());

    // Straight to the replica, since the API server alone would not reach this rate.
    let (agent, refused) = (
        crate::unattended::certificates::registered_ca(&cluster).agent(),
        with(&before, &moved),
    );
    let url = replica.url(&cluster.registered_path("open"));
    let (started, mut sent) = (Instant::now(), 0_u32);
    while sent < 1000 {
        let mut answer = agent
            .post(&url)
            .send(review(FLUX, "configmaps", &before, &refused).to_string())
            .unwrap();
        assert!(
            answer
                .body_mut()
                .read_to_string()
                .unwrap()
                .contains("Kustomization flux-system/apps was not found")
        );
        sent += 1;
        std::thread::sleep((Duration::from_millis(5) * sent).saturating_sub(started.elapsed()));
    }
    let (lookups, seconds) = (
        replica.metric("tenure_lookups_total"),
        started.elapsed().as_secs(),
    );
    println!("{sent} refusals in {seconds} s made {lookups} lookups");
    assert!(
        (1..=seconds / 2 + 2).contains(&lookups),
        "{lookups} lookups in {seconds} s"
    );
    let audited = std::fs::read_to_string(cluster.file("apiserver-audit.jsonl")).unwrap();
    assert!(
        audited.matches("configmaps/tenure-ledger?").count() <= 6,
        "the ledger is written again and again"
    );

    flux.apply("kustomize-controller", &moved)
        .denied(&["[Takeover]"]);
    flux.delete("configmaps/cfg").denied(&["[MovePending]"]);
    assert_eq!(
        flux.apply("kustomize-controller", &moved).passed()["metadata"]["uid"],
        before["metadata"]["uid"]
    );
    shop.flux(&cfg()).denied(&["flux-system/infra"]);
    eventually("the record", || {
        replica.read("audit.jsonl").contains("HandedOver")
    });
}
