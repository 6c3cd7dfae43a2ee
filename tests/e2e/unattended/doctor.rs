//! `tenure doctor` and `install --wait`. The tests play the kubelet, by writing the pods' status.

use serde_json::{Value, json};

use crate::lab::objects::{APPS, cfg, condition, flux_policy, policy};
use crate::lab::{Api, Cluster, eventually, run};

/// Gives a status to every pod that runs `image`.
fn set_pods(own: &Api<'_>, image: &str, status: &Value) {
    for pod in own.get("pods")["items"].as_array().unwrap() {
        if pod["spec"]["containers"][0]["image"] == image {
            let target = format!("pods/{}/status", pod["metadata"]["name"].as_str().unwrap());
            // A rollout may have removed it since.
            let _ = own.patch(&target, &json!({"status": status}));
        }
    }
}

/// Runs `install --wait` while the pods of `image` get `status`.
fn install(own: &Api<'_>, image: &str, status: &Value) -> crate::lab::Output {
    std::thread::scope(|scope| {
        let install = scope.spawn(|| {
            run(&mut own.tenure(&["install", "--wait", "--timeout=80s", "--image", image]))
        });
        eventually("the install to end", || {
            set_pods(own, image, status);
            install.is_finished()
        });
        install.join().unwrap()
    })
}

/// `STATUS: MESSAGE` of one check.
fn result(api: &Api<'_>, name: &str) -> String {
    let report = run(&mut api.tenure(&["doctor", "-o", "json"])).json();
    let check = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"] == name);
    let check = check.unwrap_or_else(|| panic!("no check {name} in {report}"));
    format!(
        "{}: {}",
        check["status"].as_str().unwrap(),
        check["message"].as_str().unwrap()
    )
}

#[track_caller]
fn assert_result(api: &Api<'_>, name: &str, expected: &str) {
    let found = result(api, name);
    assert!(found.starts_with(expected), "{name}: {found}");
}

#[test]
fn an_installation_is_followed_from_nothing_to_its_removal() {
    let cluster = Cluster::start().with_controllers();
    let own = cluster.within("tenure-system");
    let tenure = |arguments: &[&str]| run(&mut own.tenure(arguments));
    tenure(&["doctor"]).ended(1).says(&[
        "replicas FAILED namespace tenure-system has no Deployment",
        "CRD is missing",
    ]);
    tenure(&["install"])
        .succeeded()
        .says(&["Nothing is running yet"]);
    tenure(&["install", "--wait", "--timeout=1s"])
        .ended(2)
        .says(&["not ready after 1s: 0 of 2 replicas ready"]);

    let waiting = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}});
    let container = json!({"name": "tenure", "image": "typo", "imageID": "", "ready": false, "restartCount": 0, "state": waiting});
    install(&own, "typo", &json!({"containerStatuses": [container]}))
        .ended(2)
        .says(&[
            "does not start: 0 of 2 replicas ready; pod/tenure-",
            "ImagePullBackOff: no such image",
        ]);
    assert!(result(&own, "replicas").ends_with("ImagePullBackOff: no such image"));
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    tenure(&["install", "--image=good"])
        .succeeded()
        .says(&["There is no policy"]);
    eventually("ready pods", || {
        set_pods(&own, "good", &ready);
        result(&own, "replicas").starts_with("ok")
    });
    tenure(&["install", "--image=good", "--wait", "--timeout=1s"])
        .ended(2)
        .says(&["not ready after 1s: 2 of 2 replicas ready; leader: no replica holds the Lease"]);
    assert_result(&own, "leader", "failed: no replica holds the Lease");
    assert_result(
        &own,
        "write",
        "failed: a dry-run write did not reach Tenure",
    );

    own.apply("lab", &flux_policy()).allowed();
    cluster.admin().flux(&cfg()).passed();
    let replica = cluster.start_replica();
    let waited = install(&own, "good", &ready)
        .succeeded()
        .says(&["Tenure works"]);
    cluster
        .admin()
        .by("alice")
        .delete("configmaps/cfg")
        .denied(&[APPS]);
    assert!(!waited.err.contains("no policy"), "{}", waited.err);
    own.apply(
        "lab",
        &policy("typo", &json!({"match": {"resources": ["confgmaps"]}})),
    )
    .allowed();
    eventually("the typo to show", || {
        result(&own, "policy/typo").contains("confgmaps")
    });
    tenure(&["doctor"]).ended(1).says(&[
        "replicas ok",
        "rights ok",
        "leader ok",
        "certificate ok valid until",
        "registration ok",
        "policy/gitops ok Ready, in mode Enforce",
        "policy/typo FAILED not Ready",
    ]);
    assert_eq!(
        own.get("ownershippolicies")["items"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    tenure(&["doctor", "--as", "nobody"])
        .ended(2)
        .says(&["write unknown", "could not be made"]);
    own.delete("/apis/rbac.authorization.k8s.io/v1/namespaces/tenure-system/rolebindings/tenure")
        .allowed();
    eventually("the lost right to show", || {
        result(&own, "rights").contains("get secrets tenure-tls")
    });

    tenure(&["uninstall"])
        .succeeded()
        .says(&["ownershippolicy/gitops kept, and no longer Ready"]);
    eventually("the namespace to go", || {
        own.find("namespaces/tenure-system").is_none()
    });
    assert_eq!(
        condition(&own.get("ownershippolicies/gitops"), "Ready")["reason"],
        "Uninstalled"
    );
    drop(replica);
    cluster.install();
    let _replica = cluster.start_replica();
    cluster.adopt(&flux_policy());
}

#[test]
fn the_doctors_write_reaches_a_running_tenure() {
    let (cluster, mut replica) = Cluster::start().with_tenure();
    let own = cluster.within("tenure-system");
    own.delete("deployments/tenure").allowed();
    eventually("the write to reach Tenure", || {
        result(&own, "write").starts_with("ok")
    });
    run(&mut own.tenure(&["doctor"]))
        .succeeded()
        .says(&["a server runs elsewhere", "Tenure works"]);
    replica.process.kill();
    assert_result(
        &own,
        "write",
        "failed: a dry-run write did not reach Tenure",
    );
}
