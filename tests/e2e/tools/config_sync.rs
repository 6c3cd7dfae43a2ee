//! Config Sync's writes, played as its reconcilers make them.

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::lab::objects::{cfg, open_definition, policy, with};
use crate::lab::{Api, Cluster, Reply, Server, eventually, run};

const HOME: &str = "config-management-system";

/// Its own, since the policy has to match Config Sync's namespace too.
fn cluster() -> &'static Cluster {
    static INSTALLED: OnceLock<(Cluster, Server)> = OnceLock::new();
    let start = || {
        let (cluster, replica) = Cluster::start().with_controllers().with_tenure();
        let mut inventories = open_definition("ResourceGroup", "kpt.dev");
        inventories["spec"]["versions"][0]["name"] = "v1alpha1".into();
        cluster.define(&inventories);
        cluster.namespace(HOME);
        let spec = json!({"mode": "Enforce", "managers": [{"name": "sync", "preset": "ConfigSync"}],
            "breakGlass": [{"kind": "User", "name": "oncall"}]});
        cluster.adopt(&policy("synced", &spec));
        let probe = Reconciler::root(&cluster.namespace("probe"), "probe");
        probe.apply().allowed();
        probe.lists(&[]);
        for (namespace, target) in [
            ("probe", "configmaps/cfg"),
            (HOME, "resourcegroups/probe-probe"),
        ] {
            cluster
                .within(namespace)
                .by("alice")
                .await_the_guard_of(target);
        }
        (cluster, replica)
    };
    &INSTALLED.get_or_init(start).0
}

/// Of a RootSync or a RepoSync, whose source has `configmaps/cfg`.
struct Reconciler<'c> {
    shop: Api<'c>,
    home: String,
    name: String,
    instance: String,
}

impl<'c> Reconciler<'c> {
    fn root(shop: &Api<'c>, name: &str) -> Self {
        let name = format!("{}-{name}", shop.namespace);
        Self {
            shop: shop.by(&format!(
                "system:serviceaccount:{HOME}:root-reconciler-{name}"
            )),
            home: HOME.to_owned(),
            instance: format!(":root_{name}"),
            name,
        }
    }

    fn repo(shop: &Api<'c>, name: &str) -> Self {
        let home = shop.namespace.clone();
        Self {
            shop: shop.by(&format!(
                "system:serviceaccount:{HOME}:ns-reconciler-{home}-{name}-{}",
                name.len()
            )),
            instance: format!("{home}_{name}"),
            name: name.to_owned(),
            home,
        }
    }

    fn id(&self) -> String {
        format!("{}_{}", self.home, self.name)
    }

    fn apply(&self) -> Reply {
        let annotations = json!({"configmanagement.gke.io/managed": "enabled", "configsync.gke.io/manager": self.instance,
            "configsync.gke.io/resource-id": format!("_configmap_{}_cfg", self.shop.namespace),
            "config.k8s.io/owning-inventory": self.id()});
        let marks = json!({"metadata": {"annotations": annotations,
            "labels": {"app.kubernetes.io/managed-by": "configmanagement.gke.io"}}});
        self.shop.apply("configsync.gke.io", &with(&cfg(), &marks))
    }

    fn prune(&self) -> Reply {
        self.shop.delete("configmaps/cfg")
    }

    /// Writes its inventory, as it does before and after a sync. Gives the names that were stored.
    fn lists(&self, names: &[&str]) -> Vec<Value> {
        let mut home = self.shop.clone();
        home.namespace.clone_from(&self.home);
        let item = |name| json!({"group": "", "kind": "ConfigMap", "namespace": self.shop.namespace, "name": name});
        let inventory = json!({"apiVersion": "kpt.dev/v1alpha1", "kind": "ResourceGroup",
            "metadata": {"name": self.name, "labels": {"cli-utils.sigs.k8s.io/inventory-id": self.id()},
                "annotations": {"configmanagement.gke.io/managed": "enabled"}},
            "spec": {"resources": names.iter().map(item).collect::<Value>()}});
        let stored = home.apply("reconciler", &inventory).allowed();
        let items = stored["spec"]["resources"].as_array().unwrap();
        items.iter().map(|item| item["name"].clone()).collect()
    }

    fn is_offered_the_object(&self) {
        let to = format!("sync:{}", self.instance);
        run(&mut self
            .shop
            .by("oncall")
            .tenure(&["hand-over", "cm/cfg", "--to", &to]))
        .succeeded();
    }
}

#[test]
fn after_a_move_the_old_sync_forgets_the_object() {
    let shop = cluster().namespace("moved");
    let [old, new] = ["old", "new"].map(|name| Reconciler::root(&shop, name));
    old.lists(&["cfg", "stays"]);
    let uid = old.apply().passed()["metadata"]["uid"].take();
    new.apply().denied(&["[Takeover]"]);
    old.prune().denied(&["[MovePending]"]);
    assert_eq!(old.lists(&["cfg", "stays"]), ["cfg", "stays"]);
    eventually("the move", || new.apply().is_allowed());

    old.prune().denied(&[]);
    eventually("the shorter inventory", || {
        old.lists(&["cfg", "stays"]) == ["stays"]
    });
    assert_eq!(new.lists(&["cfg"]), ["cfg"]);
    assert_eq!(shop.get("configmaps/cfg")["metadata"]["uid"], uid);
}

#[test]
fn a_hand_over_goes_through_between_syncs_of_each_kind() {
    let (root, repo) = (
        Reconciler::root as fn(&_, &_) -> _,
        Reconciler::repo as fn(&_, &_) -> _,
    );
    for (namespace, from, to) in [
        ("roots", root, root),
        ("repos", repo, repo),
        ("down", root, repo),
    ] {
        let shop = cluster().namespace(namespace);
        let (old, new): (Reconciler<'_>, Reconciler<'_>) = (from(&shop, "old"), to(&shop, "new"));
        old.apply().passed();
        new.is_offered_the_object();
        // The old one syncs once more. A RepoSync skips what another's inventory is named on.
        let offered = old.apply().allowed();
        let keeps_out =
            offered["metadata"]["annotations"]["config.k8s.io/owning-inventory"].is_string();
        assert_eq!(keeps_out, new.home == HOME, "{namespace}");
        old.prune().denied(&["[MovePending]"]);

        new.apply().allowed();
        old.apply().denied(&[]);
        old.prune().denied(&[]);
        new.apply().passed();
    }
}

#[test]
fn a_repo_sync_that_lists_an_object_holds_back_its_prune() {
    let shop = cluster().namespace("listed");
    let [old, new] = ["old", "new"].map(|name| Reconciler::repo(&shop, name));
    old.lists(&["cfg"]);
    old.apply().passed();
    new.lists(&["cfg"]);
    new.lists(&[]);
    let hand_over = format!(
        "tenure hand-over configmaps/cfg -n listed --to sync:{}",
        new.instance
    );
    old.prune().denied(&["[MovePending]", &hand_over]);
}

#[test]
fn once_the_old_source_has_dropped_the_object_its_new_holder_may_prune() {
    let shop = cluster().namespace("settled");
    let [old, new] = ["old", "new"].map(|name| Reconciler::root(&shop, name));
    old.apply().passed();
    new.is_offered_the_object();
    new.apply().allowed();
    old.apply().denied(&["[Takeover]"]);
    new.prune().denied(&["[MovePending]"]);

    old.prune().denied(&[]);
    eventually("the prune", || new.prune().is_allowed());
}
