//! CPU time and memory beside OPA, on objects that a real API server made.

use std::process::Command;

use serde_json::{Value, json};

use crate::lab::objects::{FLUX, cfg, config_map, flux_policy, review, web};
use crate::lab::{Cluster, Process, eventually, free_port, shipped, tool};
use crate::load::{cost, pinned, server};

/// A Deployment of an ordinary size.
pub fn deployment() -> Value {
    let mut deployment = web("app:1");
    let container = |name: &str| {
        let env: Value = (0..12)
            .map(|number| json!({"name": format!("SETTING_{number}"), "value": "on"}))
            .collect();
        let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}});
        json!({"name": name, "image": "app:1", "env": env, "readinessProbe": probe, "livenessProbe": probe,
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}}})
    };
    deployment["spec"]["template"]["spec"]["containers"] =
        json!(["app", "proxy", "agent"].map(container));
    deployment
}

/// Each review with its name and its right answer.
pub fn reviews() -> Vec<(&'static str, Value, bool)> {
    let cluster = Cluster::start();
    let shop = cluster.namespace("shop");
    let wide = config_map(
        "wide",
        &(0..3000)
            .map(|number| (format!("key-{number}"), "a value"))
            .collect(),
    );
    let (image, note) = (
        "/spec/template/spec/containers/0/image",
        "/metadata/labels/note",
    );
    let cases = [
        (
            "ConfigMap, refused",
            "alice",
            "configmaps",
            cfg(),
            "/data/a",
            false,
        ),
        (
            "Deployment, a free field",
            "alice",
            "deployments",
            deployment(),
            note,
            true,
        ),
        (
            "Deployment, refused",
            "alice",
            "deployments",
            deployment(),
            image,
            false,
        ),
        (
            "Deployment, by its holder",
            FLUX,
            "deployments",
            deployment(),
            image,
            true,
        ),
        (
            "ConfigMap of 3,000 keys, refused",
            "alice",
            "configmaps",
            wide,
            "/data/key-1500",
            false,
        ),
    ];
    let recorded = cases.map(|(name, user, resource, manifest, path, allowed)| {
        let old = shop.flux(&manifest).allowed();
        let target = format!(
            "{resource}/{}?dryRun=All",
            old["metadata"]["name"].as_str().unwrap()
        );
        let new = shop
            .by(user)
            .patch(
                &target,
                &json!([{"op": "add", "path": path, "value": "edited"}]),
            )
            .allowed();
        (name, review(user, resource, &old, &new), allowed)
    });
    recorded.into()
}

pub fn measure() {
    let (reviews, tenure, port) = (reviews(), server(&[flux_policy()]), free_port());
    let mut opa = Command::new(tool("opa"));
    let flags = "run --server --skip-version-check --log-level=error --tls-cert-file=tls.crt --tls-private-key-file=tls.key";
    opa.args(flags.split(' '))
        .arg(format!("--addr=127.0.0.1:{port}"))
        .arg(shipped("benches/figures/peer.rego"));
    let opa = pinned(|| Process::start(opa.current_dir(tenure.file("")), &tenure.file("opa.log")));
    let (agent, opa_url) = (
        tenure.certificate.agent(),
        format!("https://127.0.0.1:{port}/"),
    );
    eventually("OPA", || agent.get(&opa_url).call().is_ok());

    println!("| Review | Size | Tenure, µs | OPA, µs | Ratio |\n|---|--:|--:|--:|--:|");
    let mut product = 1.0_f64;
    for (name, review, allowed) in &reviews {
        let [ours, theirs] = [
            (&tenure.process, tenure.url("validate")),
            (&opa, opa_url.clone()),
        ]
        .map(|(process, url)| {
            let answer = agent
                .post(&url)
                .send(review.to_string())
                .unwrap()
                .body_mut()
                .read_to_string()
                .unwrap();
            assert!(
                answer.contains(&format!(r#""allowed":{allowed}"#)),
                "{url} on {name}: {answer}"
            );
            cost(process, &url, review, 3).0
        });
        product *= theirs / ours;
        println!(
            "| {name} | {} KB | {ours:.0} | {theirs:.0} | {:.1} |",
            review.to_string().len().div_ceil(1000),
            theirs / ours
        );
    }
    let mean = product.powf(1.0 / f64::from(u8::try_from(reviews.len()).unwrap()));
    let [ours, theirs] = [&tenure.process, &opa].map(|process| process.memory("VmHWM"));
    println!("\nGeometric mean {mean:.1}. Peak memory {ours:.0} MiB against {theirs:.0} MiB.");
}
