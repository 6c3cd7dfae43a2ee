//! What namespaces that come and go cost the API server, when policies choose namespaces by label.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::lab::objects::{flux_policy, namespace, with};
use crate::lab::{Cluster, Process};

const SECONDS: usize = 30;

fn row(name: &str, cluster: &Cluster, selectors: usize) {
    let generation = || {
        let stored = cluster
            .admin()
            .find("validatingwebhookconfigurations/tenure")
            .unwrap_or_default();
        stored["metadata"]["generation"]
            .as_u64()
            .unwrap_or_default()
    };
    std::thread::sleep(Duration::from_secs(5));
    let (started, cpu, before) = (
        Instant::now(),
        cluster.with_api_server(Process::cpu_seconds),
        generation(),
    );
    for second in 0..SECONDS {
        let labels =
            json!({"metadata": {"labels": {format!("team-{}", second % selectors.max(1)): "yes"}}});
        cluster
            .admin()
            .create(&with(
                &namespace(&format!("n-{selectors}-{second}")),
                &labels,
            ))
            .allowed();
        std::thread::sleep(Duration::from_secs(1));
    }
    let share =
        (cluster.with_api_server(Process::cpu_seconds) - cpu) / started.elapsed().as_secs_f64();
    println!(
        "| {name} | {:.0} | {} |",
        100.0 * share,
        generation() - before
    );
}

pub fn measure() {
    println!(
        "| One new namespace a second | The API server, % of a core | Rewrites in {SECONDS} s |\n|---|--:|--:|"
    );
    let cluster = Cluster::with_flags("--audit-policy-file=");
    row("No webhook", &cluster, 0);
    let (cluster, _tenure) = cluster.with_tenure();
    for selectors in [1, 6] {
        for team in (0..selectors).map(|number| format!("team-{number}")) {
            let chosen = json!({"match": {"namespaceSelector": {"matchLabels": {&team: "yes"}}}});
            cluster.adopt(&with(
                &flux_policy(),
                &json!({"metadata": {"name": team}, "spec": chosen}),
            ));
        }
        row(&format!("Selectors: {selectors}"), &cluster, selectors);
    }
}
