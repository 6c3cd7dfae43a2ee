//! Judging the deletion of a large namespace, in a cluster with many CRDs. `cascades.rs` measures
//! other deletions.

mod cascades;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::lab::objects::{FLUX, config_map, flux_policy, open_definition};
use crate::lab::{Cluster, at_once};

const OBJECTS: usize = 5000;
const CRDS: usize = 500;

fn row(name: &str, cluster: &Cluster, user: &str, is_allowed: bool) {
    let attempt = |_| {
        // Longer than Tenure keeps what it has looked up.
        std::thread::sleep(Duration::from_secs(6));
        let (api, started) = (cluster.admin().by(user), Instant::now());
        let reply = api.send(
            "DELETE",
            "namespaces/large?dryRun=All",
            "json",
            &Value::Null,
        );
        (started.elapsed(), reply)
    };
    let mut tries: Vec<_> = (0..5).map(attempt).collect();
    tries.sort_by_key(|(time, _)| *time);
    let [median, (worst, reply)] = [&tries[2], &tries[4]];
    assert_eq!(reply.is_allowed(), is_allowed, "{}", reply.message());
    let answer = if reply.is_allowed() {
        "allowed"
    } else {
        reply.message().lines().next().unwrap()
    };
    println!(
        "| {name} | {} | {} | {answer} |",
        median.0.as_millis(),
        worst.as_millis()
    );
}

pub fn measure() {
    of_a_large_namespace();
    println!();
    cascades::measure();
}

fn of_a_large_namespace() {
    // The controller manager fills the role `view`, which Tenure lists by.
    let cluster = Cluster::with_flags("--audit-policy-file=").with_controllers();
    let large = cluster.namespace("large");
    at_once(4, CRDS, |number| {
        cluster
            .admin()
            .create(&open_definition(&format!("Kind{number}"), "many.example"))
            .allowed()
    });
    at_once(8, OBJECTS, |number| {
        drop(
            large
                .flux(&config_map(&format!("cfg-{number}"), &json!({"a": "1"})))
                .allowed(),
        );
    });
    println!(
        "| {OBJECTS} objects, {CRDS} CRDs | Median ms | Worst of 5 | Its answer |\n|---|--:|--:|---|"
    );
    row("No webhook", &cluster, "alice", true);
    let (cluster, _tenure) = cluster.with_tenure();
    cluster.adopt(&flux_policy());
    row("Tenure, a person", &cluster, "alice", false);
    row("Tenure, their holder", &cluster, FLUX, true);
}
