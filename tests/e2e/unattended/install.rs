//! Install, upgrade and uninstall, by each of the three ways.

use serde_json::json;

use super::protection::{protecting, volumes};
use super::{MUTATING, VALIDATING, failing_closed};
use crate::lab::objects::{APPS, cfg, config_map, web, with};
use crate::lab::{Cluster, Output, Server, eventually, run, shipped, tool};

/// Starts a replica, and shows that it enforces.
fn enforcing(cluster: &Cluster) -> Server {
    let replica = cluster.start_replica();
    cluster.adopt(&failing_closed());
    cluster.admin().flux(&cfg()).passed();
    eventually("a refusal", || {
        cluster
            .admin()
            .by("alice")
            .delete("configmaps/cfg?dryRun=All")
            .message()
            .contains(APPS)
    });
    replica
}

/// Shows that a replica which is still running does not put the registration back.
fn assert_unregistered(cluster: &Cluster, replica: &Server) {
    eventually("the replica to give up", || {
        replica
            .read("diagnostics.log")
            .contains("cannot keep the registration")
    });
    assert_eq!(
        [VALIDATING, MUTATING].map(|target| cluster.admin().find(target)),
        [None, None]
    );
    cluster
        .admin()
        .by("alice")
        .delete("configmaps/cfg")
        .passed();
}

fn image(cluster: &Cluster) -> serde_json::Value {
    cluster.within("tenure-system").get("deployments/tenure")["spec"]["template"]["spec"]["containers"][0]["image"]
        .clone()
}

fn helm(cluster: &Cluster, arguments: &str) -> Output {
    let chart = shipped("deploy/helm/tenure");
    let arguments = arguments.split(' ').map(|word| {
        if word == "CHART" {
            chart.to_str().unwrap()
        } else {
            word
        }
    });
    run(cluster
        .command(tool("helm"))
        .args(["-n", "tenure-system"])
        .args(arguments))
}

#[test]
fn tenure_installs_upgrades_and_uninstalls() {
    let cluster = Cluster::start().with_controllers();
    let own = cluster.within("tenure-system");
    let tenure = |arguments: &[&str]| run(&mut own.tenure(arguments));
    tenure(&["install", "--cert-manager-issuer=ca"])
        .ended(2)
        .says(&["cert-manager is not installed"]);
    tenure(&["install"])
        .succeeded()
        .says(&["deployment/tenure created"]);
    // The namespace enforces the restricted level, so there are pods only if they meet it.
    eventually("two pods", || {
        own.get("pods")["items"].as_array().unwrap().len() == 2
    });
    let replica = enforcing(&cluster);
    let again = tenure(&["install"]).succeeded();
    assert!(
        again.out.lines().all(|line| line.ends_with("unchanged")),
        "{}",
        again.out
    );

    let ours = json!({"metadata": {"labels": {"app.kubernetes.io/name": "tenure", "app.kubernetes.io/managed-by": "tenure"}}});
    own.create(&with(&config_map("retired", &json!({})), &ours))
        .allowed();
    own.create(&config_map("users-own", &json!({}))).allowed();
    own.delete("deployments/tenure").allowed();
    own.create(&with(
        &web("older"),
        &json!({"metadata": {"name": "tenure"}}),
    ))
    .allowed();
    tenure(&["install", "--image=tenure:next"])
        .succeeded()
        .says(&["deployment/tenure recreated", "configmap/retired pruned"]);
    assert!(image(&cluster) == "tenure:next" && own.find("configmaps/users-own").is_some());
    cluster
        .admin()
        .by("alice")
        .delete("configmaps/cfg")
        .denied(&[APPS]);

    run(&mut cluster.admin().tenure(&["uninstall"]))
        .ended(2)
        .says(&["installed in namespace tenure-system"]);
    let removal = tenure(&["uninstall"]).succeeded();
    let removal = removal.says(&["The history goes with Tenure", "configmap/tenure-history-"]);
    assert!(
        removal
            .out
            .starts_with("validatingwebhookconfiguration/tenure deleted"),
        "{}",
        removal.out
    );
    assert_unregistered(&cluster, &replica);
    assert!(
        own.find("ownershippolicies/gitops").is_some() && own.find("clusterroles/tenure").is_none()
    );

    eventually("the namespace to go", || {
        own.find("namespaces/tenure-system").is_none()
    });
    helm(&cluster, "install tenure CHART --create-namespace")
        .succeeded()
        .says(&["left from another installation"]);
    helm(
        &cluster,
        "upgrade tenure CHART --set crd.adopt=true --take-ownership --force-conflicts",
    )
    .succeeded();
    assert!(
        !helm(&cluster, "upgrade tenure CHART")
            .succeeded()
            .out
            .contains("another installation")
    );
    helm(&cluster, "uninstall tenure").succeeded();
    tenure(&["uninstall", "--delete-policies"]).succeeded();
    eventually("the policies to go", || {
        own.find("ownershippolicies/gitops").is_none()
    });
}

#[test]
fn helm_installs_upgrades_and_uninstalls() {
    let cluster = Cluster::start().with_controllers();
    helm(&cluster, "lint --strict CHART").succeeded();
    helm(&cluster, "install tenure CHART --create-namespace").succeeded();
    let replica = enforcing(&cluster);
    run(&mut cluster.within("tenure-system").tenure(&["install"]))
        .ended(2)
        .says(&["use `helm upgrade`"]);
    helm(
        &cluster,
        "upgrade tenure CHART --set certManager.issuer.name=ca",
    )
    .ended(1)
    .says(&["uninstall first"]);
    helm(&cluster, "upgrade tenure CHART --set image.tag=next").succeeded();
    assert_eq!(image(&cluster), "tenure:next");
    cluster
        .admin()
        .by("alice")
        .delete("configmaps/cfg")
        .denied(&[APPS]);
    helm(&cluster, "uninstall tenure").succeeded();
    assert_unregistered(&cluster, &replica);
    assert!(cluster.admin().find("ownershippolicies/gitops").is_some());
}

#[test]
fn each_way_uninstalls_from_a_pipeline_while_every_replica_is_gone() {
    let cluster = Cluster::start().with_controllers();
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let (pipeline, own) = (
        cluster.account("ci", "platform").allowed_to(&everything),
        cluster.within("tenure-system"),
    );
    let policy = with(&protecting(&volumes()), &failing_closed());
    let values = cluster.file("values.json");
    std::fs::write(
        &values,
        json!({"policies": {"gitops": policy["spec"]}}).to_string(),
    )
    .unwrap();
    let as_the_pipeline = |program: &std::path::Path, arguments: &str| {
        let words = arguments.split(' ').map(|word| {
            if word.starts_with("deploy/") {
                shipped(word)
            } else {
                word.into()
            }
        });
        run(cluster
            .command(program)
            .env("KUBECONFIG", &pipeline.kubeconfig)
            .args(words)
            .arg("-n=tenure-system"))
        .succeeded();
    };
    let helm_3 = crate::lab::helm::Version::Three.program();
    for (program, installs, uninstall) in [
        (
            helm_3,
            &[
                "install tenure deploy/helm/tenure --create-namespace",
                "upgrade tenure deploy/helm/tenure -f values.json",
            ][..],
            "uninstall tenure",
        ),
        (
            env!("CARGO_BIN_EXE_tenure").into(),
            &["install", "suspend --reason=x"],
            "uninstall --delete-policies",
        ),
        (
            tool("kubectl"),
            &["apply -k deploy/kustomize"],
            "delete --wait=false -k deploy/kustomize",
        ),
    ] {
        eventually("the CRD of the last way to go", || {
            own.find("customresourcedefinitions/ownershippolicies.tenure.dev")
                .is_none_or(|crd| crd["metadata"]["deletionTimestamp"].is_null())
        });
        for install in installs {
            as_the_pipeline(&program, install);
        }
        let replica = cluster.start_replica();
        cluster.adopt(&policy);
        drop(replica);
        as_the_pipeline(&program, uninstall);
        assert_eq!(
            [VALIDATING, MUTATING, "configmaps/tenure-suspension"].map(|target| own.find(target)),
            [None, None, None]
        );
        drop(own.delete("leases/tenure"));
    }
}

#[test]
fn kustomize_installs_and_leaves_no_registration() {
    let cluster = Cluster::start();
    let kubectl = |arguments: &[&str]| {
        run(cluster
            .within("tenure-system")
            .kubectl(arguments)
            .arg("-k")
            .arg(shipped("deploy/kustomize")))
        .succeeded()
    };
    assert_eq!(kubectl(&["apply"]).err, "");
    let replica = enforcing(&cluster);
    kubectl(&["apply"]);
    cluster
        .admin()
        .by("alice")
        .delete("configmaps/cfg")
        .denied(&[APPS]);
    kubectl(&["delete", "--wait=false"]);
    assert_unregistered(&cluster, &replica);
}
