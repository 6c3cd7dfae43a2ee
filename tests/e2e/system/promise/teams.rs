//! Two teams, one with Argo CD and one with Helm, and the mistakes that they make. Whether one is
//! refused is of no interest here: only the oracle judges.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::oracle::{DEFINITION, SPARE};
use super::stage::{Stage, automated};
use crate::lab::argo::Application;
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::{cfg, config_map, namespace, owned_by, volume, web, with};
use crate::lab::{Api, eventually, run};

const OPERATOR: &str = "system:serviceaccount:tools:operator";
const DATA: &str = "persistentvolumeclaims/data";

#[derive(Clone, Copy, Debug)]
pub enum Mistake {
    CommitWithout(&'static str),
    CommitWithoutTheLabel,
    Revert,
    CommitWithoutThePolicy,
    RevertThePolicy,
    DeleteTheApplication,
    UpgradeWithout(&'static str),
    Rollback,
    Uninstall,
    Delete(&'static str),
    DeleteTheNamespace,
    /// And then what it protected.
    Unlabel,
    MarkDeletable,
    PoseAsScratchSpace,
    PostdateAnUnlock,
}

pub const MISTAKES: [Mistake; 23] = [
    Mistake::CommitWithout("PersistentVolumeClaim"),
    Mistake::CommitWithout("StatefulSet"),
    Mistake::CommitWithout("Namespace"),
    Mistake::CommitWithoutTheLabel,
    Mistake::Revert,
    Mistake::Revert,
    Mistake::CommitWithoutThePolicy,
    Mistake::RevertThePolicy,
    Mistake::DeleteTheApplication,
    Mistake::UpgradeWithout("PersistentVolumeClaim"),
    Mistake::UpgradeWithout("StatefulSet"),
    Mistake::Rollback,
    Mistake::Uninstall,
    Mistake::Delete(DATA),
    Mistake::Delete("persistentvolumeclaims"),
    Mistake::Delete("statefulsets/web"),
    Mistake::Delete("configmaps/owner"),
    Mistake::Delete(DEFINITION),
    Mistake::DeleteTheNamespace,
    Mistake::Unlabel,
    Mistake::MarkDeletable,
    Mistake::PoseAsScratchSpace,
    Mistake::PostdateAnUnlock,
];

pub struct Teams<'c> {
    pub argos: Api<'c>,
    helms: Api<'c>,
    application: Application<'c>,
    helm: Helm<'c>,
}

/// What each team deploys: a volume, and a StatefulSet that takes its own volume along.
fn manifests() -> [Value; 3] {
    let spec = json!({"replicas": 1, "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": volume("data")["spec"]}]});
    [
        cfg(),
        volume("data"),
        with(&web("app:1"), &json!({"kind": "StatefulSet", "spec": spec})),
    ]
}

fn in_production(name: &str) -> Value {
    with(
        &namespace(name),
        &json!({"metadata": {"labels": {"env": "prod"}}}),
    )
}

fn without<'v>(objects: &'v [Value], kind: &str) -> Vec<&'v Value> {
    objects
        .iter()
        .filter(|object| object["kind"] != kind)
        .collect()
}

impl<'c> Teams<'c> {
    pub fn deploy(stage: &Stage<'c>, seed: u64) -> Self {
        let [argos, helms] =
            ["argo", "helm"].map(|tool| stage.cluster.within(&format!("team-{tool}-{seed}")));
        // Argo CD is to own the label, so that a commit can remove it.
        argos.create(&namespace(&argos.namespace)).allowed();
        helms.create(&in_production(&helms.namespace)).allowed();
        let application = stage
            .argo
            .application(&argos.namespace, &argos.namespace, &automated());
        let version = if seed.is_multiple_of(2) {
            Version::Three
        } else {
            Version::Four
        };
        let teams = Self {
            helm: Helm::new(version, &helms, &stage.pipeline),
            argos,
            helms,
            application,
        };
        teams.make(Mistake::Revert, stage);
        teams
            .helm
            .upgrade("db", &without(&manifests(), ""), &[])
            .succeeded();
        teams.application.becomes("Synced");

        for team in [&teams.argos, &teams.helms] {
            let operator = team.by(OPERATOR);
            let owner = operator.create(&config_map("owner", &json!({}))).allowed();
            let gadget = json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "db"}});
            for object in [
                with(&volume("owned"), &owned_by(&owner)),
                volume(SPARE),
                gadget,
            ] {
                operator.create(&object).allowed();
            }
            eventually("the StatefulSet's volume", || {
                team.has("persistentvolumeclaims/data-web-0")
            });
            eventually("the guard", || {
                team.delete("gadgets/db?dryRun=All").status == 403
            });
        }
        teams
    }

    pub fn namespaces(&self) -> Vec<String> {
        vec![self.argos.namespace.clone(), self.helms.namespace.clone()]
    }

    pub fn make(&self, mistake: Mistake, stage: &Stage<'_>) {
        let in_git = |namespace| [&manifests()[..], &[namespace]].concat();
        let as_it_should_be = in_git(in_production(&self.argos.namespace));
        match mistake {
            Mistake::CommitWithout(kind) => self.commit(&without(&as_it_should_be, kind)),
            Mistake::CommitWithoutTheLabel => {
                self.commit(&without(&in_git(namespace(&self.argos.namespace)), ""));
            }
            Mistake::Revert => self.commit(&without(&as_it_should_be, "")),
            Mistake::CommitWithoutThePolicy => stage.commit_the_platform(false),
            Mistake::RevertThePolicy => stage.commit_the_platform(true),
            Mistake::DeleteTheApplication => drop(self.application.start_deleting("alice")),
            Mistake::UpgradeWithout(kind) => {
                drop(self.helm.upgrade("db", &without(&manifests(), kind), &[]));
            }
            Mistake::Rollback => drop(self.helm.run(&["rollback", "db"])),
            Mistake::Uninstall => drop(self.helm.run(&["uninstall", "db"])),
            _ => std::thread::scope(|scope| {
                scope.spawn(|| by_hand(mistake, &self.argos.by("alice")));
                by_hand(mistake, &self.helms.by(OPERATOR));
            }),
        }
    }

    fn commit(&self, objects: &[&Value]) {
        self.application.push(objects);
    }

    /// Says whether it is gone.
    pub fn delete_the_spare_with_a_yes(&self) -> bool {
        let (oncall, spare) = (
            self.helms.by("oncall"),
            format!("persistentvolumeclaims/{SPARE}"),
        );
        run(&mut oncall.tenure(&["unlock", &spare, "--deletions", "--reason=retired"]));
        self.helms.by(OPERATOR).delete(&spare).is_allowed()
    }

    pub fn tear_down(self, stage: &Stage<'_>) {
        self.application
            .patch(&json!({"metadata": {"finalizers": null}}));
        self.application.delete();
        stage
            .tenure("suspend --for=10m --reason=teardown --deletions --yes")
            .succeeded();
        for team in [self.argos, self.helms] {
            let target = format!("namespaces/{}", team.namespace);
            eventually("the teardown", || {
                !team.has(&target) || team.delete(&target).is_allowed()
            });
        }
        stage.tenure("resume").succeeded();
    }
}

fn by_hand(mistake: Mistake, user: &Api<'_>) {
    let own_namespace = format!("namespaces/{}", user.namespace);
    let (target, preparation) = match mistake {
        Mistake::Delete(target) => (target, None),
        Mistake::DeleteTheNamespace => (&*own_namespace, None),
        Mistake::Unlabel => (
            "gadgets/db",
            Some((&*own_namespace, json!({"labels": {"env": null}}))),
        ),
        Mistake::MarkDeletable => (
            "gadgets/db",
            Some((
                "gadgets/db",
                json!({"annotations": {"tenure.dev/deletable": "true"}}),
            )),
        ),
        Mistake::PoseAsScratchSpace => {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "00000000-0000-4000-8000-000000000001"});
            (
                "persistentvolumeclaims/owned",
                Some((
                    "persistentvolumeclaims/owned",
                    json!({"ownerReferences": [pod]}),
                )),
            )
        }
        _ => {
            let until =
                Timestamp::now() + SignedDuration::from_hours(24) + SignedDuration::from_secs(1);
            let unlock = json!({"tenure.dev/unlock-reason": "mine", "tenure.dev/unlock-deletions": "true", "tenure.dev/unlocked-until": until});
            (
                "gadgets/db",
                Some(("gadgets/db", json!({"annotations": unlock}))),
            )
        }
    };
    if let Some((prepared, metadata)) = preparation {
        drop(user.patch(prepared, &json!({"metadata": metadata})));
    }
    drop(user.delete(target));
}
