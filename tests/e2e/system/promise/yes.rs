//! After any refusal, its printed command makes that write pass, and no other.

use serde_json::json;

use super::story::{Story, seeds};
use crate::lab::objects::{FLUX, config_map, owned_by, policy, volume, with};
use crate::lab::proxy::Proxies;
use crate::lab::{Api, Cluster, Reply, eventually};
use crate::system::pair::Pair;

const STEPS: usize = 6;
const USERS: [&str; 2] = ["alice", "system:serviceaccount:tools:operator"];
const HELD: [&str; 2] = ["configmaps/one", "configmaps/two"];

/// A write that Tenure refuses until it is approved.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Attempt {
    Edit {
        user: &'static str,
        object: &'static str,
        keys: &'static [&'static str],
    },
    Mark(&'static str),
    Delete(&'static str, &'static str),
}

fn all_attempts() -> Vec<Attempt> {
    let mut all = vec![Attempt::Delete(FLUX, "persistentvolumeclaims/data")];
    for user in USERS {
        for object in HELD {
            for keys in [&["a"][..], &["b"], &["a", "b"]] {
                all.push(Attempt::Edit { user, object, keys });
            }
        }
        all.push(Attempt::Mark(user));
        for object in [HELD[0], HELD[1], "configmaps/owner"] {
            all.push(Attempt::Delete(user, object));
        }
    }
    all
}

impl Attempt {
    fn make(self, team: &Api<'_>, is_a_dry_run: bool) -> Reply {
        let query = if is_a_dry_run { "?dryRun=All" } else { "" };
        match self {
            Self::Edit { user, object, keys } => {
                let value = fastrand::u64(..).to_string();
                let data: serde_json::Value = keys.iter().map(|key| (*key, &*value)).collect();
                team.by(user)
                    .patch(&format!("{object}{query}"), &json!({"data": data}))
            }
            Self::Mark(user) => {
                let target = format!("persistentvolumeclaims/spare{query}");
                team.by(user)
                    .annotate(&target, &json!({"tenure.dev/deletable": "true"}))
            }
            Self::Delete(user, object) => team.by(user).delete(&format!("{object}{query}")),
        }
    }

    /// Whether it is what `approved` was, or has nothing left to do after that.
    fn ends_with(self, approved: Self) -> bool {
        match (self, approved) {
            (Self::Delete(_, object) | Self::Edit { object, .. }, Self::Delete(_, deleted)) => {
                object == deleted
            }
            (Self::Mark(_), Self::Mark(_)) => true,
            _ => self == approved,
        }
    }
}

#[test]
#[ignore = "takes both cores for minutes"]
fn a_printed_command_lets_its_write_through_and_no_other() {
    let cluster = Cluster::start().with_controllers();
    cluster.install();
    let proxies = Proxies::new(0);
    let _replicas = Pair::behind(&cluster, &proxies).start_both();
    let spec = json!({"mode": "Enforce", "match": {"namespaces": ["team-*"]},
        "breakGlass": [{"kind": "User", "name": "oncall"}], "managers": [{"name": "flux", "preset": "Flux"}],
        "deletions": {"protect": [{"resources": ["persistentvolumeclaims"]}]}});
    cluster.adopt(&policy("cluster", &spec));
    for seed in seeds() {
        play(&cluster.namespace(&format!("team-{seed}")), seed);
    }
}

fn deploy(team: &Api<'_>) {
    for name in ["one", "two"] {
        team.flux(&config_map(name, &json!({"a": "1", "b": "1"})))
            .allowed();
    }
    team.flux(&volume("data")).allowed();
    let owner = team.create(&config_map("owner", &json!({}))).allowed();
    team.create(&with(&volume("owned"), &owned_by(&owner)))
        .allowed();
    team.create(&volume("spare")).allowed();
    eventually("the owner to be known", || {
        !team.delete("configmaps/owner?dryRun=All").is_allowed()
    });
}

fn play(team: &Api<'_>, seed: u64) {
    let mut story = Story::new(seed);
    let mut random = fastrand::Rng::with_seed(seed);
    deploy(team);
    let mut refused = all_attempts();
    for _ in 0..STEPS {
        let Some(attempt) = random.choice(refused.clone()) else {
            break;
        };
        story.steps.push(format!("{attempt:?}"));
        let refusal = attempt.make(team, false).denied(&[]);
        team.by("oncall").approve(&refusal).succeeded();
        refused.retain(|other| !other.ends_with(attempt));
        for other in &refused {
            assert_eq!(other.make(team, true).status, 403, "{other:?} passes too");
        }
        attempt.make(team, false).allowed();
        if attempt == Attempt::Delete(USERS[0], "configmaps/owner") {
            eventually("its volume to go", || {
                !team.has("persistentvolumeclaims/owned")
            });
        }
    }
}
