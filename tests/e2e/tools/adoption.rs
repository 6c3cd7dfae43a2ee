//! From nothing to Enforce, with no policy written by hand.

use std::collections::BTreeSet;

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use super::{
    application, autoscale, cluster, fights_in, image_of, pipeline, replica, replicas_of,
    set_image, settings,
};
use crate::lab::argo::Application;
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::{config_map, web, with};
use crate::lab::tofu::Tofu;
use crate::lab::{Account, Api, eventually, found, run, run_with_input, tenure};

/// The tools of one namespace.
struct Team {
    shop: Api<'static>,
    argo: Application<'static>,
    helm: Helm<'static>,
    tofu: Tofu,
    /// Controllers that leave no tracking labels, so that only the audit log can tell of them.
    injector: Account<'static>,
    image_updater: Account<'static>,
    downscaler: Account<'static>,
}

impl Team {
    fn new(namespace: &str) -> Self {
        let shop = cluster().namespace(namespace);
        let injects = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch", "patch"]}]);
        let patches = |resource| json!([{"apiGroups": ["apps"], "resources": [resource], "verbs": ["get", "patch"]}]);
        Self {
            image_updater: cluster()
                .account("keel", "keel")
                .allowed_to(&patches("deployments")),
            downscaler: cluster()
                .account("downscaler", "downscaler")
                .allowed_to(&patches("deployments/scale")),
            argo: application(&shop, "web", &json!({})),
            helm: Helm::new(Version::Four, &shop, &pipeline("helm", namespace)),
            tofu: Tofu::init("kubernetes", &pipeline("terraform", namespace)),
            injector: cluster()
                .account("certificates", "injector")
                .allowed_to(&injects),
            shop,
        }
    }

    /// What Git has in this round. `worker` has no autoscaler, and stays at the version `release`.
    fn sync(&self, round: u32, release: u32) {
        let image = format!("app:{round}");
        let greeting = json!({"apiVersion": "example.com/v1", "kind": "Greeting", "metadata": {"name": "hello"},
            "spec": {"image": image, "settings": "text: Hello"}});
        let trust = config_map("trust", &json!({"ca.crt": "to be injected"}));
        let worker = with(
            &web(&format!("worker:{release}.0")),
            &json!({"metadata": {"name": "worker"}}),
        );
        self.argo
            .sync(&[
                &web(&image),
                &greeting,
                &trust,
                &worker,
                &settings(&format!("synced-{round}"), "1"),
            ])
            .unwrap();
    }

    fn worker(&self) -> Value {
        let spec = &self.shop.get("deployments/worker")["spec"];
        json!([
            spec["template"]["spec"]["containers"][0]["image"],
            spec["replicas"]
        ])
    }

    fn update_the_worker(&self, image: &str) {
        set_image(
            &self.shop.by(&self.image_updater.user()),
            "worker?fieldManager=keel",
            image,
        )
        .passed();
    }

    fn scale_the_worker(&self, replicas: u32) {
        self.shop
            .by(&self.downscaler.user())
            .scale("deployments/worker", "downscaler", replicas)
            .passed();
    }

    /// Each tool changes something, and Argo CD and Helm also drop an object and make another.
    fn work(&self, round: u32) {
        let Self {
            shop,
            helm,
            tofu,
            injector,
            ..
        } = self;
        let (value, image) = (round.to_string(), format!("app:{round}"));
        self.sync(round, 1);
        self.update_the_worker(&format!("worker:1.{round}"));
        self.scale_the_worker(0);
        self.scale_the_worker(2);
        assert_eq!(image_of(shop), image);
        autoscale(shop, 2 + round);
        eventually("the operator", || {
            let child = shop.find("deployments/hello").unwrap_or_default();
            child["spec"]["template"]["spec"]["containers"][0]["image"] == image
        });
        let injected = json!({"data": {"ca.crt": value}});
        shop.by(&injector.user())
            .patch("configmaps/trust?fieldManager=injector", &injected)
            .passed();
        helm.upgrade(
            "cache",
            &[
                &settings("cache", &value),
                &settings(&format!("charted-{round}"), "1"),
            ],
            &[],
        )
        .succeeded();
        let network = json!({"metadata": {"name": "network", "namespace": shop.namespace}, "data": {"a": value}});
        tofu.apply(&json!({"kubernetes_config_map_v1": {"network": network}}))
            .succeeded();
        for dropped in ["synced", "charted"] {
            assert_eq!(
                shop.find(&format!("configmaps/{dropped}-{}", round - 1)),
                None
            );
        }
    }
}

/// The example operator, with the rights that it needs and no more.
async fn start_operator() -> tokio::task::JoinHandle<Result<(), tenure::kit::BoxError>> {
    let rule = |group, resources: &[&str]| {
        let verbs = [
            "get", "list", "watch", "create", "update", "patch", "delete",
        ];
        json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
    };
    let account = cluster().account("greeter", "greeter").allowed_to(&json!([
        rule("apiextensions.k8s.io", &["customresourcedefinitions"]),
        rule(
            "example.com",
            &["greetings", "greetings/status", "greetings/finalizers"]
        ),
        rule("apps", &["deployments"]),
        rule("", &["configmaps"]),
    ]));
    let kubeconfig = Kubeconfig::read_from(&account.kubeconfig).unwrap();
    let mut config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
            .await
            .unwrap();
    config.proxy_url = None;
    let operator = tokio::spawn(crate::kit::greeting::run(
        tenure::kit::connect(config).unwrap(),
    ));
    found("the operator's CRD", || cluster().admin().find("greetings"));
    operator
}

/// Applies a printed policy with kubectl. Only its mode is changed, as a team does when it is
/// ready.
fn adopt(printed: &str, mode: &str) {
    let line = |line: &str| {
        if line.starts_with("  mode: ") {
            format!("  mode: {mode}\n")
        } else {
            format!("{line}\n")
        }
    };
    let policy: String = printed.lines().map(line).collect();
    eprintln!("Applying:\n{policy}");
    run_with_input(
        &mut cluster().admin().kubectl(&["apply", "-f", "-"]),
        &policy,
    )
    .succeeded();
    // A role may follow, which has no conditions.
    let without_the_role = policy.split("\n---\n").next().unwrap();
    let wait = ["wait", "--for=condition=Ready", "--timeout=90s", "-f", "-"];
    run_with_input(&mut cluster().admin().kubectl(&wait), without_the_role).succeeded();
}

/// The accounts that were refused, or would have been.
fn refused_tools(records: &[Value]) -> BTreeSet<String> {
    let refusals = records
        .iter()
        .filter(|record| record["verdict"] == "Deny" && record["user"] != "alice");
    refusals
        .inspect(|record| eprintln!("{record}"))
        .map(|record| record["user"].as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_two_suggestions_let_all_work_pass_and_refuse_hand_edits() {
    let operator = start_operator().await;
    let team = Team::new("adoption");
    let (shop, alice) = (&team.shop, team.shop.by("alice"));
    let is_ours = |record: &Value| record["object"]["namespace"] == shop.namespace;
    let records = || {
        replica()
            .records()
            .into_iter()
            .filter(is_ours)
            .collect::<Vec<_>>()
    };
    let try_an_edit = || {
        alice.patch(
            "configmaps/cache?dryRun=All",
            &json!({"data": {"a": "by hand"}}),
        )
    };
    team.work(1);

    adopt(
        &run(&mut shop.tenure(&["scan", "--suggest"]))
            .succeeded()
            .out,
        "Audit",
    );
    eventually("the policy to be audited", || {
        try_an_edit().is_allowed() && !records().is_empty()
    });
    team.work(2);
    // Records are written in order, so all of the work's come before this one.
    alice.delete("configmaps/network?dryRun=All").passed();
    replica()
        .record(&json!({"policy": shop.namespace, "user": "alice", "object": {"name": "network"}}));
    let unknown = [&team.injector, &team.image_updater, &team.downscaler].map(Account::user);
    assert_eq!(refused_tools(&records()), BTreeSet::from(unknown));

    let stored = run(&mut shop.kubectl(&["get", "ownershippolicy", &shop.namespace, "-o", "yaml"]))
        .succeeded()
        .out;
    let mut suggest = tenure(&["audit", "--suggest", "-n", &shop.namespace, "--policy=-"]);
    adopt(
        &run_with_input(suggest.arg(replica().file("audit.jsonl")), stored)
            .succeeded()
            .out,
        "Enforce",
    );
    eventually("the policy to be enforced", || !try_an_edit().is_allowed());
    let audited = records().len();
    team.work(3);

    // Argo CD syncs during two nights, and undoes neither controller's work. A release in Git still
    // goes out.
    for (release, image) in [(1, "worker:1.3"), (2, "worker:2.0")] {
        team.scale_the_worker(0);
        team.sync(3, release);
        assert_eq!(team.worker(), json!([image, 0]));
        team.scale_the_worker(2);
    }
    assert_eq!(shop.get("configmaps/trust")["data"]["ca.crt"], "3");
    set_image(&alice, "worker", "worker:by-hand").denied(&["held by argocd:adoption-web"]);

    let add_a_command = json!([{"op": "add", "path": "/spec/template/spec/containers/0/command", "value": ["sleep"]}]);
    alice
        .patch("deployments/web", &add_a_command)
        .denied(&["held by argocd:adoption-web", ".command"]);
    alice
        .scale("deployments/web", "kubectl", 1)
        .denied(&["spec.replicas", "[FieldConflict]"]);
    alice
        .patch("configmaps/cache", &json!({"data": {"a": "by hand"}}))
        .denied(&["held by helm:adoption/cache"]);
    set_image(&alice, "hello", "app:by-hand").denied(&["change Greeting adoption/hello"]);
    alice
        .delete("configmaps/network")
        .denied(&["held by terraform"]);
    assert_eq!(replicas_of(shop), 5);

    // A controller that the policy does not know is only audited, so its work would pass even if it
    // was refused.
    replica()
        .record(&json!({"policy": shop.namespace, "mode": "Enforce", "user": "alice", "object": {"name": "network"}}));
    assert_eq!(refused_tools(&records()[audited..]), BTreeSet::new());
    assert_eq!(fights_in(shop), json!([]));
    operator.abort();
}
