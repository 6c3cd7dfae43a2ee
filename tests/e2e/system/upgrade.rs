//! A replica of this build takes over what 4ba2f43 has stored. `promises/4ba2f43` holds what that
//! binary stored for [`Shop::begin_an_incident_and_a_move`], and never changes.

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::in_flight::{Shop, policy};
use crate::lab::objects::with;
use crate::lab::{Cluster, eventually, shipped};

/// Without what only the API server may set.
fn stored(name: &str) -> Value {
    let text = std::fs::read_to_string(shipped(&format!("tests/e2e/promises/4ba2f43/{name}.json")))
        .unwrap();
    let unset = json!({"metadata": {"uid": null, "resourceVersion": null, "creationTimestamp": null, "generation": null}});
    with(&serde_json::from_str(&text).unwrap(), &unset)
}

/// The key that 4ba2f43 gives a note, whose JSON is `text`.
fn key_of(text: &str) -> String {
    let note: Value = serde_json::from_str(text).unwrap();
    let (kind, identity) = match note["kind"].as_str().unwrap() {
        "Grant" => ("grant", json!([note["uid"], note["spec"]])),
        kind => (
            if kind == "LetGo" { "let-go" } else { "dispute" },
            json!([note["policy"], note["holder"], note["uid"]]),
        ),
    };
    let digest = ring::digest::digest(&ring::digest::SHA256, identity.to_string().as_bytes());
    digest.as_ref()[..12]
        .iter()
        .fold(format!("{kind}-"), |mut key, byte| {
            write!(key, "{byte:02x}").unwrap();
            key
        })
}

/// The stored ledger, with this cluster's uids and today's times.
fn ledger(shop: &Shop<'_>, unlock: &Value) -> Value {
    let (mut ledger, now) = (stored("ledger"), json!(Timestamp::now()));
    let renew = |(key, text): (&String, &Value)| {
        let text = text.as_str().unwrap();
        assert_eq!(*key, key_of(text));
        let note: Value = serde_json::from_str(text).unwrap();
        let changes = match note["kind"].as_str().unwrap() {
            "Grant" => {
                vec![
                    ("/uid", &unlock["metadata"]["uid"]),
                    ("/since", &now),
                    ("/spec/until", &unlock["spec"]["until"]),
                ]
            }
            "Dispute" => vec![("/uid", &shop.uids["wanted"]), ("/at", &now)],
            _ => vec![("/uid", &shop.uids["pruned"]), ("/at", &now)],
        };
        let replace = |text: String, (pointer, new): (&str, &Value)| {
            text.replace(
                &note.pointer(pointer).unwrap().to_string(),
                &new.to_string(),
            )
        };
        let text = changes.into_iter().fold(text.to_owned(), replace);
        (key_of(&text), text)
    };
    ledger["data"] = ledger["data"]
        .as_object()
        .unwrap()
        .iter()
        .map(renew)
        .collect();
    ledger
}

#[test]
fn a_new_replica_takes_over_an_open_unlock_and_a_pending_move() {
    let cluster = Cluster::start();
    cluster.install();
    let own = cluster.within("tenure-system");
    let shop = Shop::deploy(cluster.namespace("shop"));
    let until = format!("{:.0}", Timestamp::now() + SignedDuration::from_hours(1));
    let unlock = shop
        .api
        .by("oncall")
        .create(&with(&stored("unlock"), &json!({"spec": {"until": until}})))
        .passed();
    own.create(&ledger(&shop, &unlock)).allowed();
    let _replica = cluster.start_replica();
    cluster.adopt(&policy());
    eventually("the guard", || {
        shop.api
            .by("alice")
            .delete("configmaps/busy?dryRun=All")
            .status
            == 403
    });
    shop.stays_guarded_during(|| {
        cluster.adopt(&with(
            &policy(),
            &json!({"spec": {"unknownControllers": "Enforce"}}),
        ));
    });
    shop.finish_the_incident_and_the_move();
}
