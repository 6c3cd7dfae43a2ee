//! What a deletion waits while Tenure asks what goes with it, in a cluster with many Applications
//! and volumes.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::lab::objects::{
    annotated, config_map, controlled_by, open_definition, policy, volume, with,
};
use crate::lab::{Api, Cluster, Server, at_once, eventually};

const APPLICATIONS: usize = 5000;
/// Each application has one in Git, and one that an operator has made for its ConfigMap.
const VOLUMES: usize = 2 * APPLICATIONS;
const NAMESPACES: usize = 100;
const DELETIONS: usize = 500;
const ARGO_CD: &str = "system:serviceaccount:argocd:argocd-application-controller";

fn shop_of(cluster: &Cluster, number: usize) -> Api<'_> {
    cluster.within(&format!("shop-{}", number % NAMESPACES))
}

/// Applies `object` as Argo CD does for the application with this number.
fn deploy(cluster: &Cluster, number: usize, object: &Value) -> Value {
    let shop = shop_of(cluster, number);
    let kind = object["kind"].as_str().unwrap();
    let name = object["metadata"]["name"].as_str().unwrap();
    let id = format!("app-{number}:/{kind}:{}/{name}", shop.namespace);
    let tracked = annotated(object, "argocd.argoproj.io/tracking-id", &id);
    shop.by(ARGO_CD)
        .apply("argocd-controller", &tracked)
        .allowed()
}

fn add_application(cluster: &Cluster, number: usize) {
    let shop = shop_of(cluster, number);
    let data = deploy(cluster, number, &volume(&format!("data-{number}")));
    let owner = deploy(
        cluster,
        number,
        &config_map(&format!("owner-{number}"), &json!({})),
    );
    shop.create(&with(
        &volume(&format!("owned-{number}")),
        &controlled_by(&owner),
    ))
    .allowed();
    let resources = [data, owner].map(|object| {
        json!({"version": "v1", "kind": object["kind"], "namespace": shop.namespace,
            "name": object["metadata"]["name"], "status": "Synced"})
    });
    let application = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
        "metadata": {"name": format!("app-{number}"), "finalizers": ["resources-finalizer.argocd.argoproj.io"]},
        "spec": {"destination": {"server": "https://kubernetes.default.svc", "namespace": shop.namespace}},
        "status": {"resources": resources}});
    cluster.within("argocd").create(&application).allowed();
}

fn populated() -> Cluster {
    // The controller manager fills the role `view`, which Tenure lists by.
    let cluster = Cluster::with_flags("--audit-policy-file=").with_controllers();
    let mut definition = open_definition("Application", "argoproj.io");
    definition["spec"]["versions"][0]["name"] = json!("v1alpha1");
    cluster.define(&definition);
    cluster.namespace("argocd");
    for number in 0..NAMESPACES {
        cluster.namespace(&format!("shop-{number}"));
    }
    at_once(8, APPLICATIONS, |number| add_application(&cluster, number));
    cluster
}

/// Times `delete` with each number below [`DELETIONS`], one after the other.
fn row(name: &str, tenure: &Server, delete: impl Fn(usize)) {
    let lookups = || tenure.metric("tenure_lookups_total");
    let before = lookups();
    let mut times: Vec<_> = (0..DELETIONS)
        .map(|number| {
            let started = Instant::now();
            delete(number);
            started.elapsed()
        })
        .collect();
    times.sort();
    let [median, p99] = [50, 99].map(|share| times[DELETIONS * share / 100].as_secs_f64() * 1e3);
    println!(
        "| {name} | {median:.1} | {p99:.1} | {} |",
        lookups() - before
    );
}

/// Each prune is another application's, so none meets the limit.
fn harmless_rows(setting: &str, cluster: &Cluster, tenure: &Server) {
    for number in 0..DELETIONS {
        let unheld = config_map(&format!("unheld-{number}"), &json!({}));
        shop_of(cluster, number).create(&unheld).allowed();
        deploy(
            cluster,
            number,
            &config_map(&format!("pruned-{number}"), &json!({})),
        );
    }
    // Longer than Tenure keeps what it has looked up.
    std::thread::sleep(Duration::from_secs(6));
    for (what, user, name) in [
        ("an unheld ConfigMap", "alice", "unheld"),
        ("a prune", ARGO_CD, "pruned"),
    ] {
        row(&format!("{setting}: {what}"), tenure, |number| {
            let user = shop_of(cluster, number).by(user);
            user.delete(&format!("configmaps/{name}-{number}")).passed();
        });
    }
}

pub fn measure() {
    let (cluster, tenure) = populated().with_tenure();
    let spec = json!({"mode": "Enforce", "managers": [{"name": "argocd", "preset": "ArgoCD"}]});
    println!(
        "| {DELETIONS} deletions beside {APPLICATIONS} Applications and {VOLUMES} volumes | Median ms | p99 ms \
         | Lookups |\n|---|--:|--:|--:|"
    );
    cluster.adopt(&policy("cluster", &spec));
    harmless_rows("No deletion guards", &cluster, &tenure);

    let guards =
        json!({"deletions": {"limit": 20, "protect": [{"resources": ["persistentvolumeclaims"]}]}});
    cluster.adopt(&policy("cluster", &with(&spec, &guards)));
    eventually("the watch of owner references", || {
        let argo_cd = shop_of(&cluster, 0).by(ARGO_CD);
        argo_cd
            .delete("configmaps/owner-0?dryRun=All")
            .message()
            .contains("[Contains]")
    });
    harmless_rows("With guards", &cluster, &tenure);
    row("A refused Application", &tenure, |number| {
        let alice = cluster.within("argocd").by("alice");
        alice
            .delete(&format!("applications/app-{number}"))
            .denied(&["[Contains]"]);
    });
    row("A refused owner", &tenure, |number| {
        let argo_cd = shop_of(&cluster, number).by(ARGO_CD);
        argo_cd
            .delete(&format!("configmaps/owner-{number}"))
            .denied(&["[Contains]"]);
    });
    println!(
        "\nTenure's memory at its peak: {:.0} MiB",
        tenure.process.memory("VmHWM")
    );
}
