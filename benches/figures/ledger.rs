//! What a writer waits on the paths that read or write the ledger.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::lab::objects::{FLUX, config_map, flux_policy, in_kustomization, policy, with};
use crate::lab::{Api, Cluster, Reply};

const ROUNDS: usize = 41;
const UPDATER: &str = "system:serviceaccount:tools:updater";

/// A ConfigMap whose key `shared` another writer may change.
fn settings(name: &str, release: usize) -> Value {
    config_map(
        name,
        &json!({"shared": "1", "release": release.to_string()}),
    )
}

/// The times of each kind of write, in the order in which they first came.
#[derive(Default)]
struct Times(Vec<(&'static str, Vec<Duration>)>);

impl Times {
    fn take(&mut self, name: &'static str, write: impl FnOnce() -> Reply) -> Reply {
        let started = Instant::now();
        let reply = write();
        let time = started.elapsed();
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, times)) => times.push(time),
            None => self.0.push((name, vec![time])),
        }
        reply
    }

    fn print(self) {
        println!("| Milliseconds | Median | Worst |\n|---|--:|--:|");
        for (name, mut times) in self.0 {
            times.sort();
            let [median, worst] = [times.len() / 2, times.len() - 1]
                .map(|position| times[position].as_secs_f64() * 1e3);
            println!("| {name} | {median:.1} | {worst:.1} |");
        }
    }
}

fn release(times: &mut Times, name: &'static str, space: &Api<'_>, object: &Value) -> Reply {
    times.take(name, || space.flux(object))
}

fn prune(times: &mut Times, name: &'static str, space: &Api<'_>) {
    space.flux(&settings("pruned", 0)).passed();
    let flux = space.by(FLUX);
    times
        .take(name, || flux.delete("configmaps/pruned"))
        .passed();
}

fn step_in(times: &mut Times, space: &Api<'_>, round: usize) {
    let until = format!("{:.0}", Timestamp::now() + SignedDuration::from_hours(1));
    let unlock = json!({
        "apiVersion": "tenure.dev/v1alpha1",
        "kind": "Unlock",
        "metadata": {"name": "incident"},
        "spec": {"until": until, "reason": "INC-1", "match": {"names": ["plain"]}},
    });
    let edit = json!({"data": {"release": format!("fix-{round}")}});
    times
        .take("Opening an Unlock", || space.create(&unlock))
        .allowed();
    times
        .take("An edit under it", || {
            space.patch("configmaps/plain", &edit)
        })
        .warned(&["[Unlocked]"]);
    space.delete("unlocks/incident").allowed();
}

fn move_one(times: &mut Times, space: &Api<'_>, round: usize) {
    let name = format!("moved-{round}");
    space.flux(&settings(&name, 0)).passed();
    let flux = space.by(FLUX);
    let moved = in_kustomization("infra", &settings(&name, 0));
    let apply = || flux.apply("kustomize-controller", &moved);
    let delete = || flux.delete(&format!("configmaps/{name}"));
    times
        .take("A move: the new holder is refused", apply)
        .denied(&["[Takeover]"]);
    times
        .take("A move: the prune is held back", delete)
        .denied(&["[MovePending]"]);
    times
        .take("A move: the new holder takes it", apply)
        .allowed();
}

pub fn measure() {
    let (cluster, _tenure) = Cluster::with_flags("--audit-policy-file=").with_tenure();
    let [unguarded, guarded, limited] =
        ["unguarded", "guarded", "limited"].map(|name| cluster.namespace(name));
    let updater = json!({"kind": "User", "name": UPDATER});
    let rule = json!({"path": "data.shared", "subjects": [updater], "onConflict": "Share"});
    let sharing = json!({"spec": {"match": {"namespaces": ["guarded"]}, "fields": [rule]}});
    let limits = json!({"match": {"namespaces": ["limited"]}, "deletions": {"limit": 1000}});
    cluster.adopt(&with(&flux_policy(), &sharing));
    cluster.adopt(&with(&flux_policy(), &policy("limits", &limits)));
    guarded.flux(&settings("shared", 0)).passed();
    let update = json!({"data": {"shared": "2"}});
    guarded
        .by(UPDATER)
        .patch("configmaps/shared", &update)
        .allowed();

    let times = &mut Times::default();
    for _ in 0..5 {
        // Longer than a replica trusts its copy of the ledger.
        std::thread::sleep(Duration::from_secs(5));
        prune(times, "The first prune for some seconds", &guarded);
    }
    // In turn, so that the machine's moods fall on every case alike.
    for round in 1..=ROUNDS {
        let plain = settings("plain", round);
        release(times, "A release, with no policy", &unguarded, &plain).passed();
        release(times, "A release", &guarded, &plain).passed();
        let shared = settings("shared", round);
        release(times, "A release that is deferred", &guarded, &shared).warned(&["[Deferred]"]);
        prune(times, "A prune, with no policy", &unguarded);
        prune(times, "A prune", &guarded);
        prune(times, "A prune under a limit", &limited);
        step_in(times, &guarded, round);
    }
    // Last, since a dispute holds the old holder's prunes back.
    for round in 1..=ROUNDS {
        move_one(times, &guarded, round);
    }
    std::mem::take(times).print();
}
