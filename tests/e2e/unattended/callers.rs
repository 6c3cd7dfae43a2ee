//! Only calls that came through the registration are believed.

use serde_json::json;

use super::certificates::{balance, registered_ca};
use super::{MUTATING, VALIDATING, failing_closed};
use crate::lab::objects::{APPS, cfg, edit_review};
use crate::lab::{Cluster, Server, eventually, free_port};

/// Posts a hand edit by `mallory` straight to the replica, and gives the HTTP status.
fn post(agent: &ureq::Agent, replica: &Server, path: &str) -> u16 {
    let review = edit_review("mallory", &json!({"a": "1"}), "a").to_string();
    agent
        .post(replica.url(path))
        .send(review)
        .unwrap()
        .status()
        .as_u16()
}

#[test]
fn a_call_that_the_registration_does_not_name_has_no_effect() {
    let cluster = Cluster::start();
    cluster.install();
    let ports = [free_port(), free_port()];
    let service = balance(ports);
    let mut leader = cluster.replica(ports[0], service).ready();
    cluster.adopt(&failing_closed());
    let follower = cluster.replica(ports[1], service).ready();
    let (admin, shop, agent) = (
        cluster.admin(),
        cluster.namespace("shop"),
        registered_ca(&cluster).agent(),
    );
    shop.flux(&cfg()).passed();

    // An outage shows the fail-closed path to whomever it refuses.
    let (shown, path) = (
        cluster.registered_path("closed"),
        cluster.registered_path("open"),
    );
    let guesses = [
        "validate",
        "mutate",
        "validate/via/0",
        &shown.replace("check", "validate"),
    ];
    for replica in [&leader, &follower] {
        assert_eq!(guesses.map(|guess| post(&agent, replica, guess)), [403; 4]);
        assert_eq!(
            replica.metric(r#"tenure_requests_rejected_total{code="403"}"#),
            4
        );
        assert_eq!(post(&agent, replica, "validate/gitops"), 404);
        assert_eq!(post(&agent, replica, &shown), 200);
        assert_eq!(replica.metric("tenure_decisions_total"), 0);
    }

    leader.process.signal("TERM");
    leader.process.wait();
    let is_guarded = || {
        shop.by("alice")
            .delete("configmaps/cfg?dryRun=All")
            .message()
            .contains(APPS)
    };
    cluster.adopt(&crate::lab::objects::with(
        &failing_closed(),
        &json!({"spec": {"unknownControllers": "Warn"}}),
    ));
    assert_eq!(
        cluster.registered_path("open"),
        path,
        "a new leader changed the path"
    );
    eventually("a refusal under the new leader", is_guarded);

    // As `helm upgrade --force` or a sync with Replace=true leaves it.
    admin
        .patch(
            &format!("{VALIDATING}?fieldManager=helm"),
            &json!({"webhooks": null}),
        )
        .allowed();
    eventually("the webhooks to return", || {
        admin.get(VALIDATING)["webhooks"].is_array() && is_guarded()
    });
    assert_eq!(cluster.registered_path("open"), path);

    for target in [VALIDATING, MUTATING] {
        admin.delete(target).allowed();
    }
    eventually("the registration to return", || {
        admin.find(VALIDATING).is_some() && is_guarded()
    });
    assert_ne!(
        cluster.registered_path("open"),
        path,
        "deleting both did not replace the token"
    );
    follower.record(&json!({"user": "alice"}));
    for replica in [&leader, &follower] {
        assert!(!replica.read("audit.jsonl").contains("mallory"));
        assert!(
            !replica
                .read("diagnostics.log")
                .contains(path.rsplit('/').next().unwrap())
        );
    }
    assert!(!admin.get("/api/v1/events").to_string().contains("mallory"));
}
