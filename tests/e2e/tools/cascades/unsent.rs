//! What the API server keeps from Tenure, though any deletion may take something along.

use serde_json::json;

use super::{DATA, guards};
use crate::lab::Cluster;
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::{job, secret, volume};

const DELETERS_OF_PODS: [&str; 4] = [
    "system:serviceaccount:kube-system:replicaset-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:pod-garbage-collector",
    "system:kube-scheduler",
];

/// It counts reviews, so it has a cluster in which nothing else happens.
#[test]
fn release_records_other_secrets_and_the_control_planes_deletions_of_pods_are_not_sent() {
    let (cluster, replica) = Cluster::start().with_tenure();
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let deployer = cluster.account("ci", "deployer").allowed_to(&everything);
    let shop = cluster.namespace("shop");
    let alice = shop.by("alice");
    let pod_spec = job("job")["spec"]["template"]["spec"].take();
    // A Job's Pods have this finalizer.
    for (name, finalizers) in [
        ("plain", json!([])),
        ("of-a-job", json!(["batch.kubernetes.io/job-tracking"])),
    ] {
        for number in 0..DELETERS_OF_PODS.len() {
            let metadata = json!({"name": format!("{name}-{number}"), "finalizers": finalizers});
            let pod =
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec});
            shop.create(&pod).allowed();
        }
    }
    shop.create(&volume("data")).allowed();
    cluster.adopt(&guards());
    alice.await_the_guard_of(DATA);
    let reviews = || replica.metric("tenure_reviews_total");
    let before = reviews();

    for (release, version) in [("three", Version::Three), ("four", Version::Four)] {
        let helm = Helm::new(version, &shop, &deployer);
        for password in ["one", "two", "three"] {
            helm.upgrade(release, &[&secret(release, password)], &["--history-max=2"])
                .succeeded();
        }
        helm.run(&["rollback", release]).succeeded();
    }
    assert_eq!(reviews(), before, "for Helm's records");

    alice.create(&secret("login", "one")).passed();
    alice
        .replace("secrets/login", &secret("login", "two"))
        .passed();
    alice.delete("secrets/login").passed();
    assert_eq!(reviews(), before, "for a Secret");

    for (number, user) in DELETERS_OF_PODS.into_iter().enumerate() {
        for name in ["plain", "of-a-job"] {
            shop.by(user)
                .delete(&format!("pods/{name}-{number}"))
                .passed();
            assert_eq!(reviews(), before, "for {user} and the Pod {name}");
        }
    }

    let helm = Helm::new(Version::Four, &shop, &deployer);
    helm.run(&["uninstall", "four"]).succeeded();
    assert!(reviews() > before);
}
