//! What a writer feels: the time of a PATCH through a real API server.

use std::time::Instant;

use serde_json::json;

use crate::lab::objects::{FLUX, flux_policy, with};
use crate::lab::{Cluster, eventually};
use crate::peer::deployment;

const ROUNDS: usize = 1000;

pub fn measure() {
    let (cluster, tenure) = Cluster::start().with_tenure();
    let only = |namespace: &str| json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}});
    let [plain, guarded, native] =
        ["plain", "guarded", "native"].map(|name| cluster.namespace(name));
    cluster.adopt(&with(
        &flux_policy(),
        &json!({"spec": {"match": only("guarded")}}),
    ));
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["*"], "resources": ["deployments"], "operations": ["UPDATE"]});
    let expression = format!(
        "request.userInfo.username == '{FLUX}' || !('kustomize.toolkit.fluxcd.io/name' in oldObject.metadata.labels) \
         || object.spec == oldObject.spec"
    );
    for (kind, spec) in [
        (
            "",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}),
        ),
        (
            "Binding",
            json!({"policyName": "lock", "validationActions": ["Deny"], "matchResources": only("native")}),
        ),
    ] {
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("ValidatingAdmissionPolicy{kind}"),
            "metadata": {"name": "lock"}, "spec": spec});
        cluster.admin().create(&object).allowed();
    }
    for space in [&plain, &guarded, &native] {
        space.flux(&deployment()).allowed();
    }
    guarded
        .create(&with(&deployment(), &json!({"metadata": {"name": "free"}})))
        .allowed();
    for space in [&guarded, &native] {
        eventually("a refusal", || {
            !space
                .patch(
                    "deployments/web?dryRun=All",
                    &json!({"spec": {"replicas": 9}}),
                )
                .is_allowed()
        });
    }

    let cases = [
        ("No webhook", plain.by("alice"), "deployments/web"),
        (
            "Tenure, a write that it is sent",
            guarded.by("alice"),
            "deployments/web",
        ),
        (
            "Tenure, a write that its filter keeps back",
            guarded.by("alice"),
            "deployments/free",
        ),
        (
            "A whole-object ValidatingAdmissionPolicy",
            native.by("alice"),
            "deployments/web",
        ),
    ];
    let (mut times, reviews) = (cases.each_ref().map(|_| Vec::new()), || {
        tenure.metric("tenure_reviews_total")
    });
    let before = reviews();
    // In turn, so that the machine's moods fall on every case alike.
    for round in 0..ROUNDS {
        for ((_, api, target), times) in cases.iter().zip(&mut times) {
            let started = Instant::now();
            api.annotate(target, &json!({"round": round.to_string()}))
                .passed();
            times.push(started.elapsed().as_secs_f64() * 1e3);
        }
    }
    println!("| Milliseconds per write | Median | 99th percentile |\n|---|--:|--:|");
    for ((name, ..), mut times) in cases.iter().zip(times) {
        times.sort_by(f64::total_cmp);
        println!(
            "| {name} | {:.2} | {:.2} |",
            times[ROUNDS / 2],
            times[ROUNDS * 99 / 100]
        );
    }
    println!(
        "\nTenure was called {} times for {ROUNDS} writes in each case.",
        reviews() - before
    );
}
