//! Records outlive replicas, and are read with a kubeconfig alone.

use serde_json::{Value, json};

use super::{audit, count, edit, gaps, in_background, records};
use crate::lab::objects::{APPS, cfg, flux_policy};
use crate::lab::{Cluster, eventually, free_port, run, tenure};

#[test]
fn records_outlive_replicas_and_an_api_server_that_is_away() {
    let cluster = Cluster::uncached();
    audit(&cluster, &[])
        .ended(2)
        .says(&["cannot read lab: there is no history in namespace tenure-system"]);
    cluster.install();
    let port = free_port();
    let mut replica = cluster
        .replica_with(port, port, &["--cluster-name=blue"])
        .ready();
    cluster.adopt(&flux_policy());
    let shop = cluster.namespace("shop");
    shop.flux(&cfg()).passed();
    let kept = |user: &str| audit(&cluster, &["-o", "json", "--user", user]);

    // A record that stands for more and more repeats is followed as the difference.
    let mut follow = cluster.command(env!("CARGO_BIN_EXE_tenure"));
    let (process, followed) = in_background(
        &cluster,
        "follow",
        follow.args(["audit", "-f", "-n=shop", "-o=json"]),
    );
    for sent in [20, 40] {
        (0..20).for_each(|_| drop(edit(&shop, "bot").denied(&[APPS])));
        eventually("the repeats", || count(&followed()) == sent);
    }
    drop(process);
    let folded = kept("bot").ended(1).json();
    assert_eq!(
        (&folded["count"], &folded["cluster"]),
        (&json!(40), &json!("blue"))
    );

    // A review that is on its way when the API server goes.
    let (path, review) = (
        cluster.registered_path("open"),
        crate::lab::objects::edit_review("late", &json!({"a": "1"}), "a"),
    );
    let authority =
        cluster.within("tenure-system").get("secrets/tenure-tls")["data"]["ca.crt"].clone();
    let pem = base64::Engine::decode(
        &base64::prelude::BASE64_STANDARD,
        authority.as_str().unwrap(),
    )
    .unwrap();
    let agent = crate::lab::Certificate {
        pem: String::from_utf8(pem).unwrap(),
        key: String::new(),
    }
    .agent();
    cluster.stop_api_server();
    assert_eq!(
        agent
            .post(replica.url(&path))
            .send(review.to_string())
            .unwrap()
            .status(),
        200
    );
    eventually("a write to fail", || {
        replica.metric(r#"tenure_reload_failing{source="history"}"#) == 1
    });
    cluster.start_api_server();
    eventually("the record that waited", || count(&kept("late")) == 1);
    assert_eq!(gaps(&cluster, "NotServing"), [Value::Null; 0]);

    edit(&shop, "alice").denied(&[APPS]);
    replica.process.signal("TERM");
    replica.process.wait();
    assert_eq!(count(&kept("alice")), 1);
    assert_eq!(gaps(&cluster, "NotServing")[0]["until"], Value::Null);
    edit(&shop, "mallory").passed();
    let _next = cluster.start_replica();
    eventually("the gap to end", || {
        gaps(&cluster, "NotServing")[0]["until"].is_string()
    });
    let api_server_log =
        run(tenure(&["audit", "--summary"]).arg(cluster.file("apiserver-audit.jsonl")));
    api_server_log.says(&["passed unjudged: patch configmaps/cfg -n shop, by mallory"]);

    let own = cluster.within("tenure-system");
    run(&mut own.tenure(&["suspend", "--for=1h", "--reason=INC-7"])).succeeded();
    eventually("the suspension", || {
        gaps(&cluster, "Suspended")
            .iter()
            .any(|gap| gap["detail"] == "INC-7")
    });
    audit(&cluster, &["--suggest"])
        .succeeded()
        .says(&["name: gitops", "preset: Flux"]);

    an_auditor_needs_only_the_shipped_role(&cluster);
    a_fleet_names_what_it_cannot_read(&cluster);
}

fn an_auditor_needs_only_the_shipped_role(cluster: &Cluster) {
    let auditor = cluster.account("audit", "auditor");
    let read = || run(tenure(&["audit", "--user=alice", "--kubeconfig"]).arg(&auditor.kubeconfig));
    read().ended(2).says(&["ask for the Role tenure-auditor"]);
    let bind = [
        "create",
        "rolebinding",
        "auditors",
        "--role=tenure-auditor",
        "--serviceaccount=audit:auditor",
    ];
    run(&mut cluster.within("tenure-system").kubectl(&bind)).succeeded();
    eventually("the binding", || read().code == Some(1));
}

fn a_fleet_names_what_it_cannot_read(cluster: &Cluster) {
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    let away = json!({"name": "away", "cluster": {"server": format!("https://127.0.0.1:{}", free_port())}});
    config["clusters"].as_array_mut().unwrap().push(away);
    config["contexts"] = [("a", "lab"), ("again", "lab"), ("broken", "away")]
        .map(
            |(name, cluster)| json!({"name": name, "context": {"cluster": cluster, "user": "lab"}}),
        )
        .into();
    std::fs::write(cluster.file("fleet"), config.to_string()).unwrap();
    let fleet = |arguments: &[&str]| {
        run(tenure(&["audit", "--kubeconfig"])
            .arg(cluster.file("fleet"))
            .args(arguments))
    };
    fleet(&["--all-contexts", "--user=nobody"])
        .ended(2)
        .says(&["cannot read broken", "again is the same cluster as a"]);
    let found = fleet(&[
        "--context=a",
        "--context=broken",
        "-o=json",
        "--reason=Suspended,FieldConflict",
    ])
    .ended(1);
    let clusters: Value = records(&found.says(&["cannot read broken"]))
        .iter()
        .map(|one| one["cluster"].clone())
        .collect();
    assert_eq!(clusters, json!(["blue", "blue", "blue", "a"]));
}
