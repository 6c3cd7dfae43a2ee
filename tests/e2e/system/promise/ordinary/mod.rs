//! Ordinary work is never refused under the policy that `tenure scan --suggest` prints. The oracle
//! is the API server's own audit log.

mod chores;
mod team;

use serde_json::{Value, json};

use super::story::{Story, seeds};
use crate::lab::argo::ArgoCd;
use crate::lab::objects::{open_definition, volume, with};
use crate::lab::proxy::Proxies;
use crate::lab::{Account, Cluster, eventually, run, tenure};
use crate::system::pair::Pair;
use chores::CHORES;
use team::{Team, Tool};

const TOOLS: [Tool; 3] = [Tool::ArgoCd, Tool::Helm3, Tool::Helm4];
/// The seeds take the tools and the chores in turn, so that any three in a row have them all.
const CHORES_IN_A_SEED: usize = CHORES.len().div_ceil(3);
/// The one user who is meant to be refused.
const PROBE: &str = "probe";

struct Site<'c> {
    cluster: &'c Cluster,
    argo: &'c ArgoCd<'c>,
    pipeline: Account<'c>,
}

#[test]
#[ignore = "takes both cores for a minute"]
fn ordinary_work_is_never_refused() {
    let cluster = Cluster::start().with_controllers();
    let argo = ArgoCd::start(&cluster);
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let site = Site {
        cluster: &cluster,
        argo: &argo,
        pipeline: cluster.account("ci", "deployer").allowed_to(&everything),
    };
    cluster.install();
    cluster.define(&open_definition("Backup", "example.com"));
    cluster.let_tenure_read("example.com", "backups");
    let proxies = Proxies::new(0);
    let _replicas = Pair::behind(&cluster, &proxies).start_both();
    give_the_scan_something_to_find(&site);
    enforce_the_suggestion(&cluster);

    for seed in seeds() {
        play(&site, seed);
    }
    eventually("the previews to go", || {
        !cluster
            .admin()
            .get("namespaces")
            .to_string()
            .contains("Terminating")
    });
    assert_nothing_was_refused(&cluster);
}

fn give_the_scan_something_to_find(site: &Site<'_>) {
    for (name, tool) in [("first-argo", Tool::ArgoCd), ("first-helm", Tool::Helm4)] {
        Team::deploy(site, name, tool);
    }
    chores::install_the_operator(site, 0);
}

fn enforce_the_suggestion(cluster: &Cluster) {
    let mut scan = tenure(&["scan", "--suggest", "-o", "json"]);
    let printed = run(scan.env("KUBECONFIG", cluster.kubeconfig()))
        .succeeded()
        .json();
    let objects = match printed["items"].as_array() {
        Some(items) => items.clone(),
        None => vec![printed],
    };
    for object in objects {
        if object["kind"] == "OwnershipPolicy" {
            cluster.adopt(&with(&object, &json!({"spec": {"mode": "Enforce"}})));
        } else {
            cluster.admin().apply("lab", &object).allowed();
        }
    }
    let probe = cluster.within("first-helm").by(PROBE);
    probe.create(&volume("probe")).allowed();
    probe.await_the_guard_of("persistentvolumeclaims/probe");
    for namespace in ["first-argo", "first-helm"] {
        let probe = cluster.within(namespace).by(PROBE);
        probe.await_the_guard_of("deployments/web");
    }
}

fn play(site: &Site<'_>, seed: u64) {
    let mut story = Story::new(seed);
    let mut random = fastrand::Rng::with_seed(seed);
    let turn = usize::try_from(seed).unwrap();
    let first = turn * CHORES_IN_A_SEED;
    let mut chores: Vec<_> = (first..first + CHORES_IN_A_SEED)
        .map(|number| CHORES[number % CHORES.len()])
        .collect();
    random.shuffle(&mut chores);
    let tool = TOOLS[turn % TOOLS.len()];
    story.steps.push(format!("{tool:?}"));
    let mut team = Team::deploy(site, &format!("team-{seed}"), tool);
    for chore in chores {
        story.steps.push(format!("{chore:?}"));
        chores::run(chore, &mut team, site, &mut random);
        assert_nothing_was_refused(site.cluster);
    }
    team.leave();
    println!("seed {seed}: no refusal in {}", story.steps.join(", "));
}

/// Tools and controllers hide some refusals, and try again. The probe's show that this would not
/// miss one.
#[track_caller]
fn assert_nothing_was_refused(cluster: &Cluster) {
    let log = std::fs::read_to_string(cluster.file("apiserver-audit.jsonl")).unwrap();
    let (probes, others): (Vec<Value>, Vec<Value>) = log
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .filter(|line| {
            line.contains("denied the request") || line.contains("failed calling webhook")
        })
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .partition(|event| event["impersonatedUser"]["username"] == PROBE);
    assert!(!probes.is_empty());
    let refusals: Vec<_> = others
        .iter()
        .map(|event| &event["responseStatus"]["message"])
        .collect();
    assert!(refusals.is_empty(), "{refusals:#?}");
}
