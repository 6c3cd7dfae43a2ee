//! `tenure audit`

use std::fs;
use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::objects::{
    APPS, FLUX, cfg, config_map, edit_review, flux_policy, in_kustomization, web, with,
};
use crate::lab::{Cluster, Process, Server, eventually, run, run_with_input, shipped, tenure};

const SAMPLE: &str = "examples/audit/decisions.jsonl";

/// A line of a log, `minute` minutes into a day.
pub(super) fn line(minute: u32, patch: &Value) -> String {
    let record = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "Decision", "time": format!("2026-01-05T10:{minute:02}:00Z"),
        "policy": "p", "mode": "Warn", "verdict": "Deny", "reason": "FieldConflict", "operation": "UPDATE", "user": "alice",
        "holder": APPS, "object": {"group": "apps", "resource": "deployments", "namespace": "shop", "name": "web"}});
    format!("{}\n", with(&record, patch))
}

#[test]
fn it_finds_real_fights_and_takes_no_busy_writer_for_one() {
    let (cluster, replica) = Cluster::uncached().with_tenure();
    cluster.adopt(&with(&flux_policy(), &json!({"spec": {"mode": "Audit"}})));
    let (shop, moved, busy) = (
        cluster.namespace("shop"),
        config_map("moved", &json!({})),
        config_map("busy", &json!({"a": "1"})),
    );
    shop.flux(&busy).passed();
    for round in 0..4 {
        shop.flux(&cfg()).passed();
        for name in ["cfg", "busy"] {
            shop.by("alice")
                .patch(
                    &format!("configmaps/{name}"),
                    &json!({"data": {"a": format!("edit {round}")}}),
                )
                .passed();
        }
        shop.flux(&web("app:1")).passed();
        shop.by("downscaler")
            .scale("deployments/web", "downscaler", 0)
            .passed();
        shop.flux(&moved).passed();
        shop.by(FLUX)
            .apply("kustomize-controller", &in_kustomization("infra", &moved))
            .passed();
    }
    shop.by("bob").delete("configmaps/busy").passed();
    replica.record(&json!({"user": "bob"}));
    for log in [
        replica.file("audit.jsonl"),
        cluster.file("apiserver-audit.jsonl"),
    ] {
        let fights = run(tenure(&["audit", "--fights"]).arg(log))
            .ended(1)
            .says(&[
                &format!("configmaps/cfg -n shop data.a alice and {APPS}"),
                &format!("deployments.apps/web -n shop spec.replicas downscaler and {APPS}"),
                &format!(
                    "configmaps/moved -n shop claim {APPS} and flux:kustomization/flux-system/infra"
                ),
            ]);
        assert_eq!(fights.out.lines().count(), 4, "{}", fights.out);
    }
}

#[test]
fn writes_that_the_api_server_asks_about_again_are_no_fight() {
    let (cluster, replica) = Cluster::start().with_tenure();
    cluster.adopt(&with(&flux_policy(), &json!({"spec": {"mode": "Audit"}})));
    eventually("one field to be recorded as taken three times", || {
        let shop = cluster.namespace(&format!("shop-{}", fastrand::u32(..)));
        shop.flux(&cfg()).passed();
        // The holder's time has whole seconds, so a write just after it could be one of a fight.
        std::thread::sleep(Duration::from_secs(3));
        std::thread::scope(|scope| {
            for edit in 0..16 {
                let (alice, patch) = (
                    shop.by("alice"),
                    json!({"data": {"a": format!("edit {edit}")}}),
                );
                scope.spawn(move || alice.patch("configmaps/cfg", &patch).passed());
            }
        });
        shop.by("bob").delete("configmaps/cfg").passed();
        replica.record(&json!({"user": "bob", "object": {"namespace": shop.namespace}}));
        let ours = replica
            .records()
            .into_iter()
            .filter(|record| record["object"]["namespace"] == *shop.namespace);
        ours.filter(|record| record["fields"][0]["taken"] == true)
            .count()
            >= 3
    });
    run(tenure(&["audit", "--summary"]).arg(replica.file("audit.jsonl")))
        .says(&["No fights", "a write counts once"]);
}

#[test]
fn it_filters_rotated_gzipped_and_damaged_logs() {
    let folder = tempfile::tempdir().unwrap();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed
        .write_all(line(1, &json!({"user": "bob", "mode": "Enforce"})).as_bytes())
        .unwrap();
    fs::write(folder.path().join("a.jsonl.1.gz"), packed.finish().unwrap()).unwrap();
    let other = json!({"verdict": "Allow", "reason": "Overridden", "holder": "hpa", "object": {"namespace": "blog", "name": "api"}});
    let current = [
        &line(2, &json!({})),
        "2026-01-05T10:02:30Z  INFO loaded policies\n",
        "{\"kind\":\"Deci\n",
        &line(3, &other),
    ];
    fs::write(folder.path().join("a.jsonl"), current.concat()).unwrap();
    for (filter, minutes) in [
        ("--policy=p", "123"),
        ("--since=2026-01-05T10:02:00Z", "23"),
        ("--until=2026-01-05T10:02:00Z", "1"),
        ("--user=b*", "1"),
        ("--holder=flux", "12"),
        ("--namespace=blog", "3"),
        ("--object=deploy/web", "12"),
        ("--verdict=allow", "3"),
        ("--reason=FieldConflict", "12"),
        ("--would-refuse", "2"),
    ] {
        let found = run(tenure(&["audit", "-o", "json", filter]).arg(folder.path()))
            .says(&["skipped 1 damaged line"]);
        let times = found.out.lines().map(|record| {
            record
                .split_once("T10:0")
                .unwrap()
                .1
                .chars()
                .next()
                .unwrap()
        });
        assert_eq!(times.collect::<String>(), minutes, "{filter}");
    }
    let summary = run(tenure(&["audit", "--summary"]).arg(folder.path())).ended(1);
    summary.says(&[
        "3 writes",
        "Enforce refused 1, and would have refused 1 more",
        "No fights",
    ]);

    run_with_input(&mut tenure(&["audit", "--summary"]), "kind: ConfigMap\n")
        .ended(2)
        .says(&["no audit log"]);
    let log = folder.path().join("a.jsonl");
    run(tenure(&["audit", "--html"]).args([&log, &log]))
        .ended(2)
        .says(&["is an audit log"]);
}

#[test]
fn it_tells_each_unlock() {
    run(&mut tenure(&["audit", SAMPLE, "--unlocks"])).ended(1).says(&[
        "Unlock inc-42 -n shop Why INC-42: checkout fails",
        "Opened 2026-03-10T09:04:00Z by oncall, until 2026-03-10T11:04:00Z",
        "Closed 2026-03-10T09:49:00Z by oncall, after 45m",
        "alice changed configmaps/settings -n shop data.retries 1",
        r#"was held off deployments.apps/web -n shop spec.template.spec.containers[name="app"].image 4"#,
    ]);
    let found = run(&mut tenure(&[
        "audit",
        SAMPLE,
        "--unlocks",
        "-o",
        "json",
        "--verdict=Allow",
    ]))
    .succeeded()
    .json();
    let unlock = &found["unlocks"][0];
    assert_eq!(
        json!([
            unlock["name"],
            unlock["opened"]["user"],
            unlock["state"],
            unlock["seconds"],
            unlock["changes"][2]["fields"]
        ]),
        json!(["inc-42", "oncall", "Closed", 2700, ["data.retries"]])
    );
    run(&mut tenure(&["audit", SAMPLE, "--unlocks", "-n", "blog"]))
        .succeeded()
        .says(&["No unlocks."]);

    let annotated = json!({"verdict": "Allow", "reason": "Unlocked", "unlockReason": "a\u{1b}[2J", "operation": "DELETE"});
    run_with_input(&mut tenure(&["audit", "--unlocks"]), line(1, &annotated))
        .succeeded()
        .says(&[
            r"Unlock on deployments.apps/web -n shop Why a\u001b[2J Opened not among these records",
            "alice deleted deployments.apps/web",
        ]);
}

#[test]
fn every_view_shows_the_trail() {
    for view in [&[][..], &["--summary"], &["--html", "-"]] {
        run(tenure(&["audit", SAMPLE]).args(view)).ended(1).says(&[
            "INC-42: checkout fails after the 2.4 release",
            "offered to argocd:blog",
            "from Audit to Enforce",
        ]);
    }
    let values = |text: &str| {
        text.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    };
    let printed = run(&mut tenure(&["audit", SAMPLE, "-o", "json"])).out;
    assert_eq!(
        values(&printed),
        values(&fs::read_to_string(shipped(SAMPLE)).unwrap())
    );
}

#[test]
fn a_holders_deletion_and_a_change_to_an_exception_contest_nothing() {
    let deleted =
        json!({"verdict": "Allow", "reason": "Deleted", "operation": "DELETE", "fields": []});
    let exception = json!({"verdict": "Allow", "reason": "ExceptionChanged", "operation": "CREATE", "fields": [],
        "cause": "load tests", "object": {"group": "tenure.dev", "resource": "ownershipexceptions", "name": "scale"}});
    let log = line(1, &deleted) + &line(2, &exception);
    let summary = run_with_input(&mut tenure(&["audit", "--summary", "-o=json"]), &log)
        .succeeded()
        .json();
    assert_eq!(
        json!([summary["pairings"], summary["uncontested"][0]["reason"]]),
        json!([[], "Deleted"])
    );
    run_with_input(&mut tenure(&["audit", "--summary"]), &log)
        .says(&["alice scale -n shop created: load tests"]);
}

#[test]
fn a_write_that_two_policies_recorded_counts_once() {
    let policy = |name, mode| {
        with(
            &flux_policy(),
            &json!({"metadata": {"name": name}, "spec": {"mode": mode}}),
        )
    };
    let server = Server::start(
        &[policy("a", "Warn"), policy("b", "Enforce")],
        &["--audit-log=log"],
    );
    server.validate(&edit_review("alice", &json!({"a": "1"}), "a"));
    eventually("both records", || {
        server.read("log").matches('\n').count() == 2
    });
    run(tenure(&["audit", "--summary"]).arg(server.file("log")))
        .ended(1)
        .says(&[
            "1 write from",
            "They left 2 records: a write counts once",
            "Enforce refused 1, and would have refused 0 more",
            "data.a 1",
        ]);
    let summary = run(&mut tenure(&["audit", SAMPLE, "--summary", "-o", "json"])).json();
    assert_eq!(
        ["records", "repeats", "refused", "wouldRefuse"].map(|key| summary[key].clone()),
        [19, 1, 3, 6]
    );
}

#[test]
fn a_summary_lists_only_the_worst_fights() {
    let fields =
        json!([{"path": "spec.replicas", "holder": APPS, "resolution": "Error", "taken": true}]);
    let fight = |name: u32| {
        let patch = json!({"object": {"name": format!("web-{name}")}, "fields": fields});
        (0..if name == 39 { 9 } else { 5 }).map(move |minute| line(minute, &patch))
    };
    let log: String = (0..40).flat_map(fight).collect();
    let listed = |view| {
        let out = run_with_input(&mut tenure(&["audit", view]), &log)
            .ended(1)
            .out;
        out.lines()
            .skip_while(|line| !line.starts_with("FIGHT ON"))
            .skip(1)
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let worst = listed("--summary");
    assert!(worst[0].contains("web-39"), "{worst:?}");
    assert_eq!(
        worst[15..],
        ["These are the worst 15 of 40; --fights lists them all."]
    );
    assert_eq!(listed("--fights").len(), 40);
}

#[test]
fn it_follows_a_servers_log_across_rotations() {
    let server = Server::start(
        &[flux_policy()],
        &[
            "--audit-log=log",
            "--audit-log-max-bytes=4000",
            "--audit-log-keep=100",
        ],
    );
    let mut follow = tenure(&["audit", "--follow", "-o", "json"]);
    follow
        .arg(server.file("log"))
        .stdout(fs::File::create(server.file("followed")).unwrap());
    let _follower = Process::start(&mut follow, &server.file("follower.log"));
    let mut sent = 0;
    for burst in [1, 50, 50] {
        for _ in 0..burst {
            server.validate(&edit_review("alice", &json!({"a": "1"}), "a"));
        }
        sent += burst;
        eventually("every record", || {
            server.read("followed").lines().count() == sent
        });
    }
    assert!(server.file("log.10").exists());
}

#[test]
#[ignore = "needs chromium on PATH; .ci/run installs it and runs this"]
fn in_a_browser_names_with_markup_stay_text() {
    let markup = r#"<img src=x onerror="document.title='owned'"></td><script>document.title='owned'</script>"#;
    let fields = json!([{"path": markup, "holder": markup, "resolution": "Error", "taken": true}]);
    let hostile =
        json!({"user": markup, "holder": markup, "object": {"name": markup}, "fields": fields});
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    let mut log: String = (0..5).map(|minute| line(minute, &hostile)).collect();
    let unlock = json!({"unlock": markup, "unlockReason": markup});
    for (minute, reason, patch) in [
        (10, "UnlockOpened", &unlock),
        (11, "Unlocked", &unlock),
        (12, "HandOverOffered", &json!({"claim": markup})),
        (13, "PolicyChanged", &json!({})),
    ] {
        log += &line(
            minute,
            &with(
                &with(&hostile, patch),
                &json!({"verdict": "Allow", "reason": reason}),
            ),
        );
    }
    run_with_input(tenure(&["audit", "--html"]).arg(&page), log).ended(1);

    let mut browser = crate::lab::Browser::start();
    browser.open(&format!("file://{}", page.display()));
    browser.sees("main", &["Tenure audit", "Timeline", "Who against whom"]);
    for part in [
        "#fights",
        ".unlock",
        "#hand-overs",
        "#policy-changes",
        "#pairings",
        "#objects",
        "#fields",
    ] {
        browser.sees(part, &[markup]);
    }
    assert_eq!(
        browser.evaluate("document.querySelectorAll('img, script, a').length"),
        0
    );
    assert_eq!(browser.errors, [Value::Null; 0]);
}
