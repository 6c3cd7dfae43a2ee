//! What a cluster is in the middle of when Tenure's replicas are replaced: an incident, a move, and
//! everyday writes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::lab::objects::{APPS, FLUX, config_map, flux_policy, in_kustomization, with};
use crate::lab::{Api, Reply, run};

/// Under `Fail`, a review that gets no answer shows as a failed write.
pub fn policy() -> Value {
    with(
        &flux_policy(),
        &json!({"spec": {"failurePolicy": "Fail", "breakGlass": [{"kind": "User", "name": "oncall"}],
            "fields": [{"path": "data.shared", "onConflict": "Share"}]}}),
    )
}

fn manifest(name: &str) -> Value {
    config_map(name, &json!({"a": "1"}))
}

pub fn edit(api: &Api<'_>, name: &str) -> Reply {
    api.patch(
        &format!("configmaps/{name}"),
        &json!({"data": {"a": fastrand::u64(..).to_string()}}),
    )
}

/// ConfigMaps that the Kustomization `apps` has applied.
pub struct Shop<'c> {
    pub api: Api<'c>,
    pub uids: BTreeMap<&'static str, Value>,
}

impl<'c> Shop<'c> {
    pub fn deploy(api: Api<'c>) -> Self {
        let apply = |name| {
            (
                name,
                api.flux(&manifest(name)).passed()["metadata"]["uid"].take(),
            )
        };
        Self {
            uids: ["busy", "broken", "wanted", "pruned"].map(apply).into(),
            api,
        }
    }

    fn take(&self, name: &str) -> Reply {
        self.api.by(FLUX).apply(
            "kustomize-controller",
            &in_kustomization("infra", &manifest(name)),
        )
    }

    fn prune(&self, name: &str) -> Reply {
        self.api.by(FLUX).delete(&format!("configmaps/{name}"))
    }

    /// Unlocks `broken`. The Kustomization `infra` asks for `wanted`, and `apps` tries to prune its
    /// neighbour.
    pub fn begin_an_incident_and_a_move(&self, tenure: &std::path::Path) {
        let unlock = self
            .api
            .by("oncall")
            .tenure(&["unlock", "cm/broken", "--reason=INC-1"]);
        let environment = unlock
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));
        run(std::process::Command::new(tenure)
            .args(unlock.get_args())
            .envs(environment))
        .succeeded();
        self.take("wanted").denied(&["[Takeover]"]);
        self.prune("pruned").denied(&["[MovePending]"]);
    }

    pub fn finish_the_incident_and_the_move(&self) {
        let oncall = self.api.by("oncall");
        edit(&oncall, "broken").warned(&["[Unlocked]"]);
        run(&mut oncall.tenure(&["lock", "cm/broken"])).succeeded();
        crate::lab::eventually("the Unlock to end", || {
            !edit(&oncall, "broken").is_allowed()
        });
        self.prune("wanted").denied(&["[MovePending]"]);
        for name in ["pruned", "wanted"] {
            assert_eq!(
                self.take(name).allowed()["metadata"]["uid"],
                self.uids[name]
            );
        }
    }

    /// Alice sets a field that Flux shares with her.
    pub fn share_a_value(&self) {
        self.api
            .flux(&config_map("shared", &json!({"shared": "from Git"})))
            .passed();
        self.api
            .by("alice")
            .patch("configmaps/shared", &json!({"data": {"shared": "by hand"}}))
            .allowed();
        self.keeps_the_shared_value();
    }

    pub fn keeps_the_shared_value(&self) {
        let synced = self
            .api
            .flux(&config_map("shared", &json!({"shared": "from Git"})))
            .allowed();
        assert_eq!(synced["data"]["shared"], "by hand");
    }

    /// Writes all through `change`, and checks every answer.
    pub fn stays_guarded_during(&self, change: impl FnOnce() + Send) {
        let (alice, oncall) = (self.api.by("alice"), self.api.by("oncall"));
        let rounds = std::thread::scope(|scope| {
            let (change, mut rounds) = (scope.spawn(change), 0);
            loop {
                let is_last = change.is_finished();
                edit(&alice, "busy").denied(&[APPS, "[FieldConflict]"]);
                alice
                    .annotate("configmaps/busy", &json!({"round": rounds.to_string()}))
                    .passed();
                self.api
                    .flux(&config_map("busy", &json!({"a": rounds.to_string()})))
                    .passed();
                edit(&oncall, "broken").warned(&["[Unlocked]"]);
                self.prune("pruned").denied(&["[MovePending]"]);
                rounds += 1;
                if is_last {
                    return rounds;
                }
            }
        });
        println!("{rounds} rounds of five writes each got the right answers");
    }
}
