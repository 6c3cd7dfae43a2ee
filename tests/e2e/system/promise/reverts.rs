//! While Tenure is up, a refusal and a revert leave everything as it was, with nothing terminating.
//! So all seeds play on the same objects.

use serde_json::{Value, json};

use super::oracle::DEFINITION;
use super::stage::{Stage, selective};
use super::story::{Story, seeds};
use crate::lab::argo::{Application, ArgoCd};
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::{
    config_map, config_maps, controlled_by, custom, disk_of, namespace, secret, service,
    stateful_set, volume, web, with,
};
use crate::lab::{Api, Cluster, Snapshot, eventually};

const STEPS: usize = 4;
const OPERATOR: &str = "system:serviceaccount:tools:operator";

#[derive(Clone, Copy, Debug)]
enum Mistake {
    CommitWithout(&'static str),
    DropTheChild,
    DeleteTheRoot,
    UpgradeWithout(&'static str),
    Uninstall,
    Delete(&'static str),
    DeleteTheDisk,
    DeleteTheNamespace,
}

const MISTAKES: [Mistake; 15] = [
    Mistake::CommitWithout("PersistentVolumeClaim"),
    Mistake::CommitWithout("StatefulSet"),
    Mistake::CommitWithout("Namespace"),
    Mistake::CommitWithout("ConfigMap"),
    Mistake::DropTheChild,
    Mistake::DeleteTheRoot,
    Mistake::UpgradeWithout("PersistentVolumeClaim"),
    Mistake::UpgradeWithout("StatefulSet"),
    Mistake::Uninstall,
    Mistake::Delete("persistentvolumeclaims"),
    Mistake::Delete("configmaps/owner"),
    Mistake::Delete("configmaps/owner?propagationPolicy=Foreground"),
    Mistake::Delete(DEFINITION),
    Mistake::DeleteTheDisk,
    Mistake::DeleteTheNamespace,
];

#[test]
#[ignore = "takes both cores for a minute"]
fn a_refusal_and_a_revert_leave_everything_as_it_was() {
    let cluster = Cluster::start().with_controllers();
    let argo = ArgoCd::start(&cluster);
    let stage = Stage::new(&cluster, &argo);
    let teams = Teams::deploy(&stage);
    let before = teams.snapshots();
    for seed in seeds() {
        let mut story = Story::new(seed);
        let mut random = fastrand::Rng::with_seed(seed);
        for mistake in random.choose_multiple(MISTAKES, STEPS) {
            let team = random.usize(..teams.shops.len());
            story.steps.push(format!("{mistake:?} in team {team}"));
            teams.make_and_revert(mistake, team);
            assert_eq!(teams.snapshots(), before);
        }
        println!("seed {seed}: nothing changed by {}", story.steps.join(", "));
    }
    // What had been set off would be under way by now.
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(teams.snapshots(), before);
}

/// One team with Helm 3, one with Helm 4, and one with the child of an app-of-apps.
struct Teams<'c> {
    argocd: Api<'c>,
    shops: [Api<'c>; 3],
    helms: [Helm<'c>; 2],
    root: Application<'c>,
    child: Application<'c>,
}

fn in_the_chart() -> Vec<Value> {
    vec![
        web("app:1"),
        service(),
        secret("login", "one"),
        volume("data"),
        stateful_set(1),
    ]
}

/// With more ConfigMaps than the limit.
fn in_git() -> Vec<Value> {
    [
        in_the_chart(),
        config_maps(21),
        vec![namespace("team-argo")],
    ]
    .concat()
}

fn without<'v>(objects: &'v [Value], kind: &str) -> Vec<&'v Value> {
    objects
        .iter()
        .filter(|object| object["kind"] != kind)
        .collect()
}

fn disk_in(shop: &Api<'_>) -> String {
    let claim = shop.get("persistentvolumeclaims/owned");
    format!(
        "persistentvolumes/{}",
        claim["metadata"]["uid"].as_str().unwrap()
    )
}

/// An operator's volume at the end of a chain of owners, with its disk, and a protected gadget.
fn operate_in(shop: &Api<'_>) {
    let in_production = json!({"metadata": {"labels": {"env": "prod"}}});
    shop.patch(&format!("namespaces/{}", shop.namespace), &in_production)
        .allowed();
    let operator = shop.by(OPERATOR);
    let mut last = operator.create(&config_map("owner", &json!({}))).allowed();
    for object in [config_map("between", &json!({})), volume("owned")] {
        last = operator
            .create(&with(&object, &controlled_by(&last)))
            .allowed();
    }
    operator.create(&disk_of(&last)).allowed();
    operator.create(&custom("Gadget", "db")).allowed();
}

impl<'c> Teams<'c> {
    fn deploy(stage: &Stage<'c>) -> Self {
        let shops =
            ["team-helm-3", "team-helm-4", "team-argo"].map(|name| stage.cluster.namespace(name));
        let teams = Self {
            argocd: stage.cluster.within("argocd"),
            helms: [
                Helm::new(Version::Three, &shops[0], &stage.pipeline),
                Helm::new(Version::Four, &shops[1], &stage.pipeline),
            ],
            root: stage.argo.application("root", "argocd", &selective()),
            child: stage.argo.application("child", "team-argo", &selective()),
            shops,
        };
        for helm in &teams.helms {
            upgrade(helm);
        }
        teams.sync_the_child();
        teams.sync_the_root();
        teams
            .root
            .patch(&json!({"metadata": teams.root.manifest()["metadata"]}));
        for shop in &teams.shops {
            operate_in(shop);
            eventually("the StatefulSet's volume", || {
                let claim = shop
                    .find("persistentvolumeclaims/data-db-0")
                    .unwrap_or_default();
                claim["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet"
            });
            // Either replica may be asked.
            for _ in 0..4 {
                shop.by(OPERATOR).await_the_guard_of("configmaps/owner");
            }
        }
        teams
    }

    fn sync_the_child(&self) {
        self.child.sync(&Vec::from_iter(&in_git())).unwrap();
    }

    fn sync_the_root(&self) {
        self.root.sync(&[&self.child.manifest()]).unwrap();
    }

    /// The oracle.
    fn snapshots(&self) -> Vec<Snapshot> {
        let mut shared = Snapshot::default();
        for target in ["applications/root", "applications/child", DEFINITION] {
            shared.add(&self.argocd, target);
        }
        let mut all = vec![shared];
        for shop in &self.shops {
            let mut snapshot = Snapshot::of(shop);
            snapshot.add(shop, "gadgets/db");
            snapshot.add(shop, &disk_in(shop));
            all.push(snapshot);
        }
        all
    }

    fn make_and_revert(&self, mistake: Mistake, team: usize) {
        let helm = &self.helms[team % 2];
        let alice = self.shops[team].by("alice");
        match mistake {
            Mistake::CommitWithout(kind) => {
                // The limit goes by the prunes that Argo CD shows, as it does before anyone syncs.
                if kind == "ConfigMap" {
                    self.child.push(&without(&in_git(), kind));
                    self.child.becomes("OutOfSync");
                }
                assert_refused(self.child.sync(&without(&in_git(), kind)));
                self.sync_the_child();
            }
            Mistake::DropTheChild => {
                assert_refused(self.root.sync(&[]));
                self.sync_the_root();
            }
            Mistake::DeleteTheRoot => drop(self.root.start_deleting("alice").denied(&[])),
            Mistake::UpgradeWithout(kind) => {
                // Helm 4 fails, and Helm 3 reports success.
                helm.upgrade("db", &without(&in_the_chart(), kind), &[]);
                upgrade(helm);
            }
            Mistake::Uninstall => {
                helm.run(&["uninstall", "db"]).ended(1);
                upgrade(helm);
            }
            Mistake::Delete(target) => drop(alice.delete(target).denied(&[])),
            Mistake::DeleteTheDisk => drop(alice.delete(&disk_in(&alice)).denied(&[])),
            Mistake::DeleteTheNamespace => {
                alice
                    .delete(&format!("namespaces/{}", alice.namespace))
                    .denied(&[]);
            }
        }
    }
}

#[track_caller]
fn assert_refused(sync: Result<(), String>) {
    let failure = sync.unwrap_err();
    assert!(failure.contains("denied the request"), "{failure}");
}

fn upgrade(helm: &Helm<'_>) {
    helm.upgrade("db", &Vec::from_iter(&in_the_chart()), &["--history-max=3"])
        .succeeded();
}
