//! What the history costs etcd, and how long it takes to read.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::lab::history::{self, Fleet};
use crate::lab::objects::{config_map, flux_policy, with};
use crate::lab::{Cluster, Server, Ui, at_once, eventually, run};

const SECONDS: u32 = 40;
const PER_SECOND: u32 = 200;
const OBJECTS: usize = 20_000;
const NAMESPACES: usize = 200;
const RECORDS_PER_PAGE: usize = 800;
const PAGES: usize = 245;
const CLUSTERS: usize = 30;

/// The writes that etcd has taken, and their bytes.
fn etcd(cluster: &Cluster) -> [f64; 2] {
    let mut answer = cluster
        .agent
        .get(format!("http://127.0.0.1:{}/metrics", cluster.etcd_port))
        .call()
        .unwrap();
    let text = answer.body_mut().read_to_string().unwrap();
    [
        "etcd_mvcc_put_total ",
        "etcd_debugging_mvcc_total_put_size_in_bytes ",
    ]
    .map(|name| {
        text.lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
            .parse()
            .unwrap()
    })
}

fn cost(name: &str, cluster: &Cluster, per_second: u32, write: impl Fn(usize) + Sync) {
    let (before, started, count) = (etcd(cluster), Instant::now(), per_second * SECONDS);
    at_once(8, count as usize, |number| {
        let due = Duration::from_secs(1) * u32::try_from(number).unwrap() / per_second;
        std::thread::sleep(due.saturating_sub(started.elapsed()));
        write(number);
    });
    std::thread::sleep(Duration::from_secs(SECONDS.into()).saturating_sub(started.elapsed()));
    let (after, seconds) = (etcd(cluster), started.elapsed().as_secs_f64());
    let [writes, bytes] = [0, 1].map(|which| (after[which] - before[which]) * 60.0 / seconds);
    println!(
        "| {name} | {:.0} | {writes:.0} | {:.0} |",
        f64::from(count) / seconds,
        bytes / 1024.0
    );
}

/// A page of a full history in which no two records are alike, over the last four weeks.
fn page(name: &str, number: usize, record: &Value) -> Value {
    let record = |position: usize| {
        let age = SignedDuration::from_secs(
            ((PAGES * RECORDS_PER_PAGE - position) * 12)
                .try_into()
                .unwrap(),
        );
        let object = json!({"namespace": format!("team-{}", position % NAMESPACES), "name": format!("cfg-{}", position % OBJECTS)});
        let own = json!({"time": Timestamp::now() - age, "requestUID": format!("{:032x}", fastrand::u128(..)),
            "mode": "Warn", "user": format!("user-{}", position % 37), "object": object});
        with(record, &own)
    };
    let records: Vec<_> = (number * RECORDS_PER_PAGE..(number + 1) * RECORDS_PER_PAGE)
        .map(record)
        .collect();
    history::page(
        &format!("{name}-{number}"),
        &records,
        flate2::Compression::default(),
    )
}

/// Clusters that are 100 ms away, behind a credential plugin that takes half a second.
fn fleet(cluster: &Cluster, record: &Value) {
    let names: Vec<_> = (0..CLUSTERS)
        .map(|number| format!("fleet-{number}"))
        .collect();
    let namespaces: Vec<_> = names.iter().map(|name| cluster.namespace(name)).collect();
    let fleet = Fleet::new(cluster, &names, Duration::from_millis(100), "sleep 0.5");
    println!("\n| `tenure audit --summary` | Seconds |\n|---|--:|");
    for pages in [0..1, 1..10, 10..100] {
        for number in pages.clone() {
            let page = page("page", number, record);
            at_once(4, CLUSTERS, |at| {
                let name = json!({"metadata": {"name": format!("{}-{number}", names[at])}});
                namespaces[at].create(&with(&page, &name)).allowed();
            });
        }
        for (count, flag) in [(1, "--context=fleet-0"), (CLUSTERS, "--all-contexts")] {
            timed(
                &format!("{count} with {} records each", pages.end * RECORDS_PER_PAGE),
                || {
                    let mut audit = cluster.command(env!("CARGO_BIN_EXE_tenure"));
                    audit
                        .args(["audit", "--summary", "-o=json", flag, "--kubeconfig"])
                        .arg(&fleet.kubeconfig);
                    assert_eq!(
                        run(&mut audit).ended(1).json()["records"],
                        count * pages.end * RECORDS_PER_PAGE
                    );
                },
            );
        }
    }
    let mut ui = cluster.command(env!("CARGO_BIN_EXE_tenure"));
    ui.args(["ui", "--all-contexts", "-n=team-1", "--kubeconfig"]);
    let ui = Ui::start(ui.arg(&fleet.kubeconfig));
    timed("`tenure ui`, reading the last of those fleets", || {
        eventually("the histories", || !ui.html("unlocks").contains("Reading"));
    });
    for page in ["", "decisions"] {
        timed(&format!("`./{page}`"), || drop(ui.html(page)));
    }
    let shown = ui.text("decisions");
    let (before, _) = shown.split_once(" writes recorded").unwrap();
    println!(
        "\nIt showed {} writes, and peaked at {:.0} MiB.",
        before.rsplit(' ').next().unwrap(),
        ui.process.memory("VmHWM")
    );
}

fn timed(name: &str, act: impl FnOnce()) {
    let started = Instant::now();
    act();
    println!("| {name} | {:.2} |", started.elapsed().as_secs_f64());
}

fn writing(cluster: &Cluster) -> Value {
    println!("| | Refusals a second | etcd's writes a minute | KiB a minute |\n|---|--:|--:|--:|");
    cost("No Tenure", cluster, 0, |_| ());
    cluster.install();
    let tenure: Server = cluster.start_replica();
    cluster.adopt(&flux_policy());
    let edit = |number: usize| {
        let team = cluster
            .within(&format!("team-{}", number % NAMESPACES))
            .by("system:serviceaccount:tools:bot");
        team.patch(
            &format!("configmaps/cfg-{number}"),
            &json!({"data": {"a": "2"}}),
        )
    };
    std::thread::sleep(Duration::from_secs(5));
    cost("One replica, idle", cluster, 0, |_| ());
    cost("One refusal, repeated", cluster, PER_SECOND, |_| {
        drop(edit(0).denied(&[]));
    });
    cost("Each on another object", cluster, PER_SECOND, |number| {
        drop(edit(number).denied(&[]));
    });
    tenure.record(&json!({"verdict": "Deny"}))
}

pub fn measure() {
    let cluster = Cluster::with_flags("--audit-policy-file=");
    let teams: Vec<_> = (0..NAMESPACES)
        .map(|number| cluster.namespace(&format!("team-{number}")))
        .collect();
    at_once(8, OBJECTS, |number| {
        drop(
            teams[number % NAMESPACES]
                .flux(&config_map(&format!("cfg-{number}"), &json!({"a": "1"})))
                .allowed(),
        );
    });
    let (record, own) = (writing(&cluster), cluster.within("tenure-system"));
    at_once(2, PAGES, |number| {
        drop(own.create(&page("page", number, &record)).allowed());
    });

    let tenure = || cluster.command(env!("CARGO_BIN_EXE_tenure"));
    println!(
        "\n| {} records, {OBJECTS} objects | Seconds |\n|---|--:|",
        PAGES * RECORDS_PER_PAGE
    );
    let fetch = [
        "get",
        "--raw",
        "/api/v1/namespaces/tenure-system/configmaps",
    ];
    timed("kubectl, only fetching the pages", || {
        drop(run(&mut cluster.admin().kubectl(&fetch)).succeeded());
    });
    timed("`tenure audit --summary`", || {
        let summary = run(tenure().args(["audit", "--context=lab", "--summary"])).ended(1);
        assert!(!summary.err.contains("damaged"), "{}", summary.err);
        eprintln!("{}", summary.out.lines().next().unwrap());
    });
    let ui = Ui::start(tenure().arg("ui"));
    timed("`tenure ui`, its first scan", || {
        eventually("the scan", || !ui.html("holders").contains("Scanning"));
    });
    eventually("the history", || !ui.html("unlocks").contains("Reading"));
    let object = "object?namespace=team-1&resource=configmaps&name=cfg-1";
    for page in [
        "",
        "holders",
        "holders?show=held",
        object,
        "decisions",
        "decisions?since=7d",
        "unlocks",
    ] {
        timed(&format!("`./{page}`"), || {
            let html = ui.html(page);
            assert!(!html.contains("annot ") && !html.contains("damaged"));
        });
    }
    println!(
        "\n`tenure ui` peaked at {:.0} MiB.",
        ui.process.memory("VmHWM")
    );
    drop(ui);
    fleet(&cluster, &record);
}
