//! Verdicts through the API server. Each scenario runs twice: with every write sent to Tenure, and
//! behind the filter that Tenure registers. Both runs must leave the same records.

mod api_server;
mod claims;
mod fields;
mod filter;
mod holds;
mod moves;
mod neighbours;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::lab::objects::{config_map, policy};
use crate::lab::{Api, Cluster, Server, eventually};

const ARGO: &str = "system:serviceaccount:argocd:argocd-application-controller";

const OPERATOR: &str = "system:serviceaccount:tools:operator";
const ROLLOUTS: &str = "system:serviceaccount:argo-rollouts:argo-rollouts";

struct Stage {
    sides: [(&'static str, Server); 2],
    cluster: Cluster,
}

/// The policies for the namespaces named `SIDE-MODE-*`.
fn policies(side: &str) -> Vec<Value> {
    let user = |name| json!([{"kind": "User", "name": name}]);
    let of_mode = |mode: &str| {
        let spec = json!({
            "mode": mode,
            // A condition that fails to evaluate then fails the write.
            "failurePolicy": "Fail",
            "match": {"resources": ["*", "secrets"], "namespaces": [format!("{side}-{}-*", mode.to_lowercase())]},
            "managers": [
                {"name": "flux", "preset": "Flux"},
                {"name": "argocd", "preset": "ArgoCD"},
                {"name": "config-sync", "preset": "ConfigSync"},
                {"name": "hpa", "preset": "Autoscaler"},
                {"name": "helm", "preset": "Helm", "subjects": user("deployer")},
                {"name": "ops", "subjects": user("ops-*")},
                {"name": "tuner", "subjects": user("tuner"), "fieldManagers": ["tuner"]},
                {"name": "acme", "subjects": user("acme"), "fieldManagers": ["acme"],
                    "claim": {"annotation": "acme.io/instance"}, "precedence": 10}],
            "fields": [
                {"path": "spec.replicas", "writers": ["flux", "argocd"], "onConflict": "Defer"},
                {"path": "spec.free.routes[*].host", "owner": "ops", "onConflict": "Defer"},
                {"path": "spec", "onConflict": "Defer", "match": {"names": ["deferred"]}},
                {"path": "data.kept", "onConflict": "Defer"},
                {"path": "data.open", "onConflict": "Override"},
                {"path": "data.motd", "owner": "ops", "match": {"resources": ["configmaps"]}}],
            "exempt": user("backup"),
            "breakGlass": user("oncall")});
        policy(&mode.to_lowercase(), &spec)
    };
    let selected = json!({"mode": "Enforce", "failurePolicy": "Fail", "managers": [{"name": "flux", "preset": "Flux"}],
        "match": {"namespaces": [format!("{side}-selected-*")], "excludeNamespaces": ["*-sandbox"],
            "namespaceSelector": {"matchLabels": {"env": "prod"}}}});
    let strict = json!({"mode": "Enforce", "failurePolicy": "Fail", "undeclaredFields": "Held", "unknownControllers": "Warn",
        "match": {"namespaces": [format!("{side}-strict-*")],
            "objectSelector": {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["scratch"]}]}},
        "managers": [
            {"name": "flux", "preset": "Flux"},
            {"name": "hpa", "preset": "Autoscaler", "whenOwnerIsGone": "Release"},
            {"name": "rollouts", "preset": "ArgoRollouts"},
            {"name": "operator", "subjects": user(OPERATOR), "claim": {"controller": "Widget.example.com"}},
            {"name": "pipeline", "subjects": user("deployer"), "fieldManagers": ["pipeline-*"], "claim": {"byFieldManager": true}}],
        "fields": [
            {"path": "spec.replicas", "writers": ["flux"], "onConflict": "Defer"},
            {"path": r#"data["app.yaml"]|log.level"#, "onConflict": "Override"}],
        "breakGlass": user("oncall")});
    ["Enforce", "Warn", "Audit"]
        .map(of_mode)
        .into_iter()
        .chain([policy("selected", &selected), policy("strict", &strict)])
        .collect()
}

fn stage() -> &'static Stage {
    static STAGE: OnceLock<Stage> = OnceLock::new();
    STAGE.get_or_init(|| {
        let cluster = Cluster::uncached().with_controllers();
        cluster.install();
        cluster.let_tenure_read("example.com", "widgets");
        let filtered = cluster.start_replica();
        let direct = Server::start(
            &policies("direct"),
            &["--kubeconfig", cluster.kubeconfig().to_str().unwrap()],
        );
        cluster.register_by_hand("direct", &direct, &json!({}));
        for policy in &policies("filtered") {
            cluster.adopt(policy);
        }
        Stage {
            sides: [("direct", direct), ("filtered", filtered)],
            cluster,
        }
    })
}

/// One run of a scenario, in a namespace of its own.
struct Scene {
    api: Api<'static>,
    cluster: &'static Cluster,
    server: &'static Server,
}

impl std::ops::Deref for Scene {
    type Target = Api<'static>;

    fn deref(&self) -> &Self::Target {
        &self.api
    }
}

impl Scene {
    /// Waits for a record of this namespace that has all that `part` has.
    #[track_caller]
    fn record(&self, part: &Value) -> Value {
        self.server.record(&crate::lab::objects::with(
            part,
            &json!({"object": {"namespace": self.namespace}}),
        ))
    }

    fn argo(&self, application: &str, object: &Value) -> crate::lab::Reply {
        let id = format!(
            "{application}:/ConfigMap:{}/{}",
            self.namespace,
            object["metadata"]["name"].as_str().unwrap()
        );
        let marks = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": id}}});
        self.by(ARGO).apply(
            "argocd-controller",
            &crate::lab::objects::with(object, &marks),
        )
    }
}

/// Plays `scenario` under the policy named `policy`.
fn play_under(policy: &str, scenario: impl Fn(&Scene)) {
    static PLAYED: AtomicU32 = AtomicU32::new(1000);
    let (Stage { sides, cluster }, number) = (stage(), PLAYED.fetch_add(1, Ordering::Relaxed));
    let [direct, filtered] = sides.each_ref().map(|(side, server)| {
        let name = format!("{side}-{policy}-{number}");
        println!("in {name}");
        scenario(&Scene { api: cluster.namespace(&name), cluster, server });

        // Records are written in order, so one more shows that the others are in.
        let last = cluster.namespace(&format!("{side}-audit-last-{number}"));
        last.by("alice").apply("helm", &config_map("last", &json!({}))).allowed();
        eventually("the last record", || server.read("audit.jsonl").contains(&last.namespace));
        let ours = server.records().into_iter().filter(|record| record["object"].to_string().contains(&name));
        let varying =
            json!({"unlockedUntil": null, "time": null, "holderWrote": null, "requestUID": null, "request": null, "cause": null});
        let plain = |record| crate::lab::objects::with(&record, &varying);
        let mut records: Vec<_> = ours.map(|record| plain(record).to_string().replace(&name, "NS")).collect();
        // The API server asks again if a controller wrote in between.
        records.dedup();
        records
    });
    assert!(
        direct == filtered,
        "without the filter:\n{}\nwith it:\n{}",
        direct.join("\n"),
        filtered.join("\n")
    );
}

fn play(scenario: impl Fn(&Scene)) {
    play_under("enforce", scenario);
}
