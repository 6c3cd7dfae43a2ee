//! What a release stored or documented goes on working. The folder `302e806` holds what that commit
//! wrote.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::lab::objects::{edit_review, flux_policy, scale_review, with};
use crate::lab::{Certificate, Cluster, eventually, run, shipped, tenure};

fn fixture(name: &str) -> std::path::PathBuf {
    shipped("tests/e2e/promises/302e806").join(name)
}

fn lines_of(name: &str) -> Vec<String> {
    std::fs::read_to_string(fixture(name))
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect()
}

#[test]
fn every_flag_and_variable_is_still_taken() {
    for line in lines_of("flags.txt") {
        let (command, flags) = line.split_once(' ').unwrap();
        let help = run(&mut tenure(&[command, "-h"])).succeeded().out;
        let words: Vec<_> = help
            .split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c))
            .collect();
        for flag in flags.split(' ') {
            assert!(words.contains(&flag), "tenure {command} has lost {flag}");
        }
    }
}

#[test]
fn an_audit_log_reads_back_whole() {
    let read = run(tenure(&["audit", "-o", "json"]).arg(fixture("audit.jsonl"))).ended(1);
    assert_eq!(
        read.out.lines().collect::<Vec<_>>(),
        lines_of("audit.jsonl")
    );
}

#[test]
fn policies_the_secret_routes_and_metrics_still_work() {
    run(tenure(&["check", "--policy"]).arg(fixture("policies"))).succeeded();
    let cluster = Cluster::start();
    cluster.install();
    run(cluster
        .admin()
        .kubectl(&["apply", "--dry-run=server", "-f"])
        .arg(fixture("policies")))
    .succeeded();

    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority
        .distinguished_name
        .push(DnType::CommonName, "tenure-ca");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (hosts, key) = (
        ["tenure.tenure-system.svc", "127.0.0.1"].map(String::from),
        KeyPair::generate().unwrap(),
    );
    let serving = CertificateParams::new(hosts)
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let files = [
        ("ca.crt", authority.pem()),
        ("ca.key", authority.key().serialize_pem()),
        ("tls.crt", serving.pem()),
        ("tls.key", key.serialize_pem()),
    ];
    let layout: Value = serde_json::from_str(&lines_of("tenure-tls.json").concat()).unwrap();
    let blocks = |pem: &str| json!([pem.split("-----").nth(1).unwrap().strip_prefix("BEGIN ")]);
    assert_eq!(
        files
            .iter()
            .map(|(name, pem)| (*name, blocks(pem)))
            .collect::<Value>(),
        layout["data"]
    );
    let data: Value = files
        .iter()
        .map(|(name, pem)| (*name, BASE64_STANDARD.encode(pem)))
        .collect();
    let own = cluster.within("tenure-system");
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tenure-tls"}, "type": layout["type"], "data": data});
    own.apply("tenure", &secret).allowed();
    let replica = cluster.start_replica();
    cluster.adopt(&flux_policy());
    assert_eq!(
        with(
            &own.get("secrets/tenure-tls")["data"],
            &json!({"digest.key": null})
        ),
        data
    );

    let agent = Certificate {
        pem: authority.pem(),
        key: String::new(),
    }
    .agent();
    let post = |webhook, body: &Value| {
        agent
            .post(replica.url(&cluster.registered_path(webhook)))
            .send(body.to_string())
            .unwrap()
            .into_body()
    };
    let edit = edit_review("alice", &json!({"a": "1"}), "a");
    for (webhook, is_allowed) in [("open", false), ("repairs", true)] {
        let answer: Value =
            serde_json::from_str(&post(webhook, &edit).read_to_string().unwrap()).unwrap();
        assert_eq!(answer["response"]["allowed"], is_allowed, "{webhook}");
    }
    post("open", &scale_review("alice"));
    post("open", &json!({}));
    for line in lines_of("metrics.txt") {
        let (name, labels) = line.split_once(' ').unwrap_or((&line, ""));
        let has_them = |series: &str| {
            series.split(['{', ' ']).next() == Some(name)
                && labels
                    .split_whitespace()
                    .all(|label| series.contains(&format!("{label}=\"")))
        };
        eventually(&line, || {
            replica.admin("metrics").unwrap().1.lines().any(has_them)
        });
    }
}

/// `history-v1.json` holds the pages that a replica left: a hot loop, an unlock, a restart and a
/// suspension.
#[test]
fn a_history_of_the_first_format_reads_back() {
    let own = Cluster::shared().namespace("history-v1");
    run(own
        .kubectl(&["create", "-f"])
        .arg(shipped("tests/e2e/promises/history-v1.json")))
    .succeeded();
    let audit = |view: &[&str]| {
        let mut command = Cluster::shared().command(env!("CARGO_BIN_EXE_tenure"));
        run(command
            .args(["audit", "--tenure-namespace=history-v1", "-o", "json"])
            .args(view))
        .ended(1)
    };
    assert_eq!(audit(&["--user=*:operator"]).json()["count"], 20);
    let summary = audit(&["--summary"]).json();
    let gaps: Value = summary["gaps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|gap| gap["kind"].clone())
        .collect();
    assert_eq!(
        (gaps, &summary["unlocks"][0]["reason"]),
        (
            json!(["NotServing", "Suspended", "NotServing"]),
            &json!("INC-1")
        )
    );
}
