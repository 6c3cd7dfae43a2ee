//! The cluster that all seeds are played on: two replicas, and a policy that Argo CD delivers.

use serde_json::{Value, json};

use crate::lab::argo::{Application, ArgoCd};
use crate::lab::objects::{condition, config_map, open_definition, policy};
use crate::lab::proxy::{self, Proxies};
use crate::lab::{Account, Cluster, Output, Server, eventually, run};
use crate::system::pair::Pair;

pub struct Stage<'c> {
    pub cluster: &'c Cluster,
    pub argo: &'c ArgoCd<'c>,
    /// The account that runs Helm.
    pub pipeline: Account<'c>,
    pub proxies: Proxies,
    pub pair: Pair,
    pub replicas: [Option<Server>; 2],
    platform: Application<'c>,
}

/// An application that syncs and prunes by itself, and tries again as often as by default, but
/// sooner.
pub fn automated() -> Value {
    let retry = json!({"limit": 5, "backoff": {"duration": "1s", "factor": 1}});
    json!({"syncPolicy": {"automated": {"prune": true, "selfHeal": true}, "retry": retry}})
}

/// An application that is synced by hand, and soon done: it applies only what differs.
pub fn selective() -> Value {
    json!({"syncPolicy": {"syncOptions": ["ApplyOutOfSyncOnly=true"]}})
}

impl<'c> Stage<'c> {
    pub fn new(cluster: &'c Cluster, argo: &'c ArgoCd<'c>) -> Self {
        cluster.install();
        cluster.define(&open_definition("Gadget", "example.com"));
        cluster.let_tenure_read("example.com", "gadgets");
        let everything =
            json!({"spec": {"clusterResourceWhitelist": [{"group": "*", "kind": "*"}]}});
        cluster
            .admin()
            .patch(
                "/apis/argoproj.io/v1alpha1/namespaces/argocd/appprojects/default",
                &everything,
            )
            .allowed();
        let rights = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        let (proxies, pipeline) = (
            Proxies::new(0),
            cluster.account("ci", "helm").allowed_to(&rights),
        );
        let pair = Pair::behind(cluster, &proxies);
        let (replicas, platform) = (
            pair.start_both().map(Some),
            argo.application("platform", "default", &automated()),
        );
        let mut stage = Self {
            cluster,
            argo,
            pipeline,
            proxies,
            pair,
            replicas,
            platform,
        };
        stage.recover();
        stage
    }

    /// As `tenure scan --suggest` writes it, and with one protection that depends on a namespace's
    /// label.
    fn policy(&self) -> Value {
        let in_production = json!({"resources": ["gadgets.example.com"], "namespaceSelector": {"matchLabels": {"env": "prod"}}});
        let managers = json!([{"name": "argocd", "preset": "ArgoCD"}, {"name": "helm", "preset": "Helm", "subjects": [self.pipeline.subject()]}]);
        let spec = json!({"mode": "Enforce", "failurePolicy": "Ignore", "unknownControllers": "Audit",
            "match": {"namespaces": ["team-*"]}, "breakGlass": [{"kind": "User", "name": "oncall"}], "managers": managers,
            "deletions": {"limit": 20, "protect": [{"resources": ["persistentvolumeclaims"]}, in_production]}});
        policy("cluster", &spec)
    }

    pub fn commit_the_platform(&self, has_the_policy: bool) {
        let objects = [config_map("platform", &json!({})), self.policy()];
        self.platform.push(
            &objects
                .iter()
                .take(1 + usize::from(has_the_policy))
                .collect::<Vec<_>>(),
        );
    }

    pub fn tenure(&self, arguments: &str) -> Output {
        run(&mut self
            .cluster
            .within("tenure-system")
            .tenure(&arguments.split(' ').collect::<Vec<_>>()))
    }

    /// Ends every fault, and waits until Tenure works.
    pub fn recover(&mut self) {
        self.proxies.inject(proxy::Fault::None);
        self.restart();
        self.replicas =
            std::mem::take(&mut self.replicas).map(|replica| replica.map(Server::ready));
        self.tenure("resume").succeeded();
        self.commit_the_platform(true);
        self.platform.becomes("Synced");
        let is_ready = |policy: Value| condition(&policy, "Ready")["status"] == "True";
        eventually("the policy", || {
            self.cluster
                .admin()
                .find("ownershippolicies/cluster")
                .is_some_and(is_ready)
        });
    }

    /// Starts each replica that was killed, and wakes each that hangs.
    pub fn restart(&mut self) {
        for (number, replica) in self.replicas.iter_mut().enumerate() {
            replica
                .get_or_insert_with(|| self.pair.start(number))
                .process
                .signal("CONT");
        }
    }
}
