//! Reading many clusters at once.

use std::time::Duration;

use flate2::Compression;
use serde_json::{Value, json};

use super::{record, records};
use crate::lab::history::{Fleet, page};
use crate::lab::{Cluster, run};

#[test]
fn thirty_clusters_log_in_side_by_side_and_come_out_in_one_order_of_time() {
    let (cluster, logins) = (Cluster::shared(), tempfile::tempdir().unwrap());
    let names: Vec<_> = (10..40).map(|number| format!("fleet-{number}")).collect();
    for (name, position) in names.iter().zip(0..) {
        let own = [100, 50].map(|hours| record(hours - position, &json!({})));
        cluster
            .namespace(name)
            .create(&page(name, &own, Compression::fast()))
            .allowed();
    }
    // No login ends before all have begun.
    let all_begun = format!(
        "cd {} && touch $0 && until [ $(ls | wc -l) = 30 ]; do sleep 0.2; done",
        logins.path().display()
    );
    let login = format!(
        "{{ test -e {0}/.late || timeout 60 sh -c '{all_begun}' $0 || ! touch {0}/.late; }}",
        logins.path().display()
    );
    let fleet = Fleet::new(cluster, &names, Duration::ZERO, &login);

    let mut audit = cluster.command(env!("CARGO_BIN_EXE_tenure"));
    let found = run(audit
        .args(["audit", "--all-contexts", "-o=json", "--kubeconfig"])
        .arg(&fleet.kubeconfig))
    .ended(1);
    assert!(
        !logins.path().join(".late").exists(),
        "one login waited for another"
    );
    let clusters: Value = records(&found)
        .iter()
        .map(|one| one["cluster"].clone())
        .collect();
    assert_eq!(clusters, json!([names.clone(), names].concat()));
}
