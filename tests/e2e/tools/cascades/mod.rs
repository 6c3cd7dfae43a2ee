//! A refusal comes before anything is lost, so a revert or a second thought is the whole recovery.
//! Cascades cross namespaces, so these tests share a cluster of their own, with one policy for all
//! of it.

mod application_sets;
mod argo;
mod helm;
mod owners;
mod unsent;
mod volumes;

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::lab::argo::ArgoCd;
use crate::lab::objects::{open_definition, policy, volume, with};
use crate::lab::{Account, Cluster, Server};

const LIMIT: usize = 20;
const DATA: &str = "persistentvolumeclaims/data";
const OPERATOR: &str = "system:serviceaccount:tools:operator";

fn guards() -> Value {
    let [deployer, tofu] = ["deployer", "tofu"]
        .map(|name| json!([{"kind": "ServiceAccount", "namespace": "ci", "name": name}]));
    let managers = json!([{"name": "argocd", "preset": "ArgoCD"},
        {"name": "helm", "preset": "Helm", "subjects": deployer, "fieldManagers": ["helm", "terraform-provider-helm*"]},
        {"name": "terraform", "preset": "Terraform", "subjects": tofu}]);
    let protect = json!([{"resources": ["persistentvolumeclaims", "databases.example.com"]},
        {"resources": ["applications.argoproj.io"], "names": ["protected-*"]}]);
    let spec = json!({"mode": "Enforce", "unknownControllers": "Audit", "managers": managers,
        "breakGlass": [{"kind": "User", "name": "oncall"}], "deletions": {"limit": LIMIT, "protect": protect}});
    policy("cluster", &spec)
}

fn bare_cluster() -> &'static Cluster {
    static CLUSTER: OnceLock<Cluster> = OnceLock::new();
    CLUSTER.get_or_init(|| Cluster::start().with_controllers())
}

fn define(cluster: &Cluster, kind: &str, scope: &str) {
    let definition = open_definition(kind, "example.com");
    cluster.define(&with(&definition, &json!({"spec": {"scope": scope}})));
    cluster.let_tenure_read("example.com", &format!("{}s", kind.to_lowercase()));
}

struct World {
    argo_cd: ArgoCd<'static>,
    replica: Server,
    deployer: Account<'static>,
    tofu: Account<'static>,
}

fn world() -> &'static World {
    static WORLD: OnceLock<World> = OnceLock::new();
    WORLD.get_or_init(|| {
        let cluster = bare_cluster();
        define(cluster, "Gadget", "Namespaced");
        define(cluster, "Database", "Namespaced");
        define(cluster, "Provider", "Cluster");
        define(cluster, "ProviderRevision", "Cluster");
        let argo_cd = ArgoCd::start(cluster).with_application_sets();
        cluster.install();
        let replica = cluster.start_replica();
        cluster.adopt(&guards());
        let probe = cluster.namespace("probe");
        probe.create(&volume("data")).allowed();
        probe.by("alice").await_the_guard_of(DATA);
        let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        World {
            argo_cd,
            replica,
            deployer: cluster.account("ci", "deployer").allowed_to(&everything),
            tofu: cluster.account("ci", "tofu").allowed_to(&everything),
        }
    })
}

/// With the policy enforced.
fn cluster() -> &'static Cluster {
    world();
    bare_cluster()
}
