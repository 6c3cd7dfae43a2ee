//! Who gets the pages, and what they show to a user with few rights or a cluster that is away.

use serde_json::{Value, json};

use super::SAMPLE;
use crate::lab::objects::{APPS, cfg, flux_policy, with};
use crate::lab::{Cluster, Ui, eventually, free_port, run, tenure};

#[test]
fn it_answers_only_with_the_token_and_on_loopback() {
    let ui = Ui::start(&mut tenure(&["ui", SAMPLE]));
    let (root, token) = ui.address.trim_end_matches('/').rsplit_once('/').unwrap();
    assert!(
        root.starts_with("http://127.0.0.1:") && token.len() == 32,
        "{}",
        ui.address
    );
    let status = |address: &str, host: &str| {
        ui.agent
            .get(address)
            .header("Host", host)
            .call()
            .unwrap()
            .status()
    };
    for path in [
        "",
        "decisions",
        "page.css",
        "version",
        &"0".repeat(32),
        token.get(1..).unwrap(),
    ] {
        assert_eq!(
            status(&format!("{root}/{path}"), "127.0.0.1"),
            403,
            "{path}"
        );
    }
    for (host, expected) in [
        ("localhost:9", 200),
        ("elsewhere.example", 403),
        ("localhost.elsewhere.example", 403),
    ] {
        assert_eq!(status(&ui.address, host), expected, "{host}");
    }
    assert_eq!(status(&format!("{}nothing", ui.address), "localhost"), 404);
    assert_eq!(ui.agent.post(&ui.address).send("").unwrap().status(), 405);
    let page = ui.agent.get(format!("{root}/{token}")).call().unwrap();
    let policy = page.headers()["Content-Security-Policy"].to_str().unwrap();
    assert!(
        page.status() == 200
            && policy.starts_with("default-src 'none'")
            && !policy.contains("unsafe"),
        "{policy}"
    );
}

#[test]
fn files_show_what_audit_counts() {
    let ui = Ui::start(&mut tenure(&["ui", SAMPLE]));
    for (query, flag) in [
        ("", "-A"),
        ("refused=on", "--refused"),
        ("would-refuse=on", "--would-refuse"),
        ("by=people", "--by=people"),
        ("field=spec.replicas", "--field=spec.replicas"),
        ("namespace=shop", "-n=shop"),
    ] {
        let summary = run(&mut tenure(&[
            "audit",
            SAMPLE,
            "--summary",
            "-o=json",
            flag,
        ]))
        .json();
        assert_ne!(summary["records"], 0, "{flag}");
        let totals = format!(
            "{} refused {} more that",
            summary["refused"], summary["wouldRefuse"]
        );
        ui.shows(
            &format!("decisions?{query}"),
            &[&format!(" {} write", summary["records"]), &totals],
        );
    }
    ui.shows(
        "unlocks",
        &[
            "INC-42: checkout fails after the 2.4 release",
            "was held off",
            "offered to argocd:blog",
        ],
    );
    ui.shows("holders", &["Log files do not say who holds what"]);
    ui.shows("decisions?user=nobody&page=99", &["No record matches"]);
    ui.shows(
        "decisions?since=soon",
        &["This filter cannot be used", "expected a time such as"],
    );
    ui.shows("decisions?html=x", &["This filter cannot be used"]);
    run(&mut tenure(&["ui", "Cargo.toml"]))
        .ended(2)
        .says(&["is no audit log"]);
}

#[test]
fn it_shows_what_the_user_may_read_and_names_what_it_cannot() {
    let (cluster, _replica) = Cluster::uncached().with_tenure();
    let shop = cluster.namespace("shop");
    let everything = json!({"spec": {"match": {"resources": ["secrets", "configmaps"]}}});
    cluster.adopt(&with(&flux_policy(), &everything));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": "hunter2"}});
    shop.flux(&secret).passed();
    shop.flux(&cfg()).passed();
    let edit = json!({"stringData": {"password": "hunter3"}});
    eventually("the guard", || {
        !shop
            .by("alice")
            .patch("secrets/db?dryRun=All", &edit)
            .is_allowed()
    });
    shop.by("alice").patch("secrets/db", &edit).denied(&[APPS]);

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
    let fleet =
        Ui::start(tenure(&["ui", "--all-contexts", "--kubeconfig"]).arg(cluster.file("fleet")));
    let notices = [
        "Cannot read broken: the API server cannot be reached",
        "again is the same cluster as a",
    ];
    fleet.shows(
        "",
        &[
            notices[0],
            notices[1],
            "2 held",
            "1 refused",
            "shop in a Enforced",
        ],
    );
    let page = "object?cluster=a&namespace=shop&resource=secrets&name=db";
    fleet.shows(page, &[&format!("data.password {APPS}"), "Refused"]);
    assert!(!fleet.html(page).contains("hunter") && !fleet.html(page).contains("aHVudGVy"));

    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"], "resourceNames": ["cfg"]},
        {"apiGroups": [""], "resources": ["services"], "verbs": ["list"]}]);
    let developer = cluster.account("shop", "developer").allowed_to(&rules);
    let own = Ui::start(tenure(&["ui", "--kubeconfig"]).arg(&developer.kubeconfig));
    let text = own.shows(
        "",
        &[
            "ask for the Role tenure-auditor",
            "The scan of lab is incomplete",
            "Not known",
        ],
    );
    assert!(
        ["alice", "0 refused", "0 unguarded"]
            .iter()
            .all(|guess| !text.contains(guess)),
        "{text}"
    );
    own.shows(
        "object?namespace=shop&resource=configmaps&name=cfg",
        &[APPS, "Policy not known"],
    );
    own.shows(
        "object?namespace=shop&resource=secrets&name=db",
        &["It cannot be read", "forbidden"],
    );
    let text = own.shows("unlocks", &["Those of lab cannot be listed"]);
    assert!(!text.contains("None is open"), "{text}");

    cluster.stop_api_server();
    fleet.shows("decisions", &["Cannot read a:", "out of date", "alice"]);
}
