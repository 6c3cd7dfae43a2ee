//! What the leader does with a history that is full.

use serde_json::{Value, json};

use super::{audit, count, edit, gaps, record};
use crate::lab::objects::{APPS, cfg, flux_policy, with};
use crate::lab::{Cluster, eventually, history, run};

const BUDGET: u64 = 16 << 20;

/// A closed page from `hours` ago, with a record for each of `patches`.
fn page(name: &str, hours: i64, patches: &[Value]) -> Value {
    let records: Vec<_> = patches.iter().map(|patch| record(hours, patch)).collect();
    history::page(name, &records, flate2::Compression::none())
}

#[test]
fn the_leader_trims_a_flood_expires_old_pages_and_reports_a_slow_fight() {
    let cluster = Cluster::uncached();
    cluster.install();
    let (own, shop) = (cluster.within("tenure-system"), cluster.namespace("shop"));
    let flood = json!({"user": "bot", "cause": "x".repeat(60_000)});
    for number in 0..29 {
        let records = [vec![flood.clone(); 10], vec![json!({})]].concat();
        own.create(&page(&format!("flood-{number}"), 200 + number, &records))
            .allowed();
    }
    own.create(&page("expired", 31 * 24, &[json!({"user": "long-ago"})]))
        .allowed();
    let taken =
        json!([{"path": "spec.replicas", "holder": APPS, "resolution": "Error", "taken": true}]);
    for day in 0..7 {
        own.create(&page(
            &format!("day-{day}"),
            day * 24 + 5,
            &[json!({"user": "downscaler", "fields": taken})],
        ))
        .allowed();
    }

    let replica = cluster.start_replica();
    cluster.adopt(&flux_policy());
    shop.flux(&cfg()).passed();
    edit(&shop, "newcomer").denied(&[APPS]);
    eventually("the replica to wait for room", || {
        replica.read("diagnostics.log").contains("it is full")
    });
    eventually("the fight", || replica.metric("tenure_fights") == 1);
    eventually("its Event", || {
        shop.get("events?fieldSelector=reason=Fight")["items"][0].is_object()
    });
    run(&mut shop.kubectl(&["events", "--for=deployment/web"])).says(&[
        "Fight",
        "downscaler and",
        "6 times on spec.replicas",
    ]);

    let kept = |user: &str| count(&audit(&cluster, &["-o", "json", "--user", user]));
    eventually("the record that waited", || kept("newcomer") == 1);
    let pages = own.get("configmaps?labelSelector=tenure.dev/history");
    let weights = pages["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|page| &page["metadata"]["annotations"]["tenure.dev/bytes"]);
    assert!(
        weights
            .map(|bytes| bytes.as_str().unwrap().parse::<u64>().unwrap())
            .sum::<u64>()
            < BUDGET
    );
    assert_eq!(["alice", "downscaler", "long-ago"].map(kept), [29, 7, 0]);
    let dropped = gaps(&cluster, "Dropped");
    assert!(
        !dropped.is_empty() && dropped.iter().all(|gap| gap["user"] == "bot"),
        "{dropped:?}"
    );
    assert_eq!(
        dropped
            .iter()
            .map(|gap| gap["count"].as_u64().unwrap())
            .sum::<u64>()
            + kept("bot"),
        290
    );

    own.create(&with(
        &page("damaged", 1, &[json!({})]),
        &json!({"binaryData": {"records.jsonl.gz": "AAAA"}}),
    ))
    .allowed();
    audit(&cluster, &["--user=nobody"])
        .ended(2)
        .says(&["the ConfigMap damaged is damaged"]);
}
