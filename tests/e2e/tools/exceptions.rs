//! Teams' own OwnershipExceptions.

use std::fs;

use serde_json::{Value, json};

use super::{cluster, enforce, replica, replicas_of, set_image};
use crate::lab::objects::{flux_policy, web, with};
use crate::lab::{Api, Cluster, Reply, eventually, found, run, run_with_input, tenure};

fn delegating(namespace: &str) -> Api<'static> {
    let shop = cluster().namespace(namespace);
    enforce(
        &shop,
        &json!({"managers": [{"name": "flux", "preset": "Flux"}], "delegate": {"paths": ["spec.replicas"]}}),
    );
    shop.flux(&web("app:1")).passed();
    shop
}

/// Shares `path` with Alice.
fn exception(name: &str, path: &str) -> Value {
    let rule = json!({"path": path, "onConflict": "Share", "subjects": [{"kind": "User", "name": "alice"}]});
    json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "OwnershipException", "metadata": {"name": name},
        "spec": {"reason": "load tests", "fields": [rule]}})
}

fn scale(shop: &Api<'_>, user: &str, replicas: u32) -> Reply {
    shop.by(user).scale("deployments/web", "kubectl", replicas)
}

/// Its status, once that is about its latest spec.
fn status_of(shop: &Api<'_>, name: &str) -> Value {
    found("the exception's status", || {
        let mut stored = shop.get(&format!("ownershipexceptions/{name}"));
        (stored["status"]["observedGeneration"] == stored["metadata"]["generation"])
            .then(|| stored["status"].take())
    })
}

#[test]
fn one_counts_within_bounds_until_it_ends_and_is_recorded() {
    let shop = delegating("exception-life");
    let (alice, policy) = (shop.by("alice"), &shop.namespace);
    scale(&shop, "alice", 5).denied(&["OwnershipException"]);
    alice
        .create(&exception("wide", "spec"))
        .denied(&["delegates only spec.replicas", "[ExceptionRefused]"]);
    alice
        .create(&exception("load-tests", "spec.replicas"))
        .allowed();
    replica()
        .record(&json!({"policy": policy, "reason": "ExceptionChanged", "user": "alice", "exception": "load-tests"}));
    assert_eq!(
        status_of(&shop, "load-tests")["acceptedBy"],
        json!([policy])
    );

    scale(&shop, "alice", 5).allowed();
    replica().record(&json!({"policy": policy, "reason": "Overridden", "user": "alice", "exception": "load-tests"}));
    shop.flux(&web("app:2")).warned(&["[Deferred]"]);
    assert_eq!(replicas_of(&shop), 5);
    scale(&shop, "bob", 6).denied(&["[FieldConflict]"]);
    assert!(
        !set_image(&alice, "web", "app:by-hand")
            .denied(&["[FieldConflict]"])
            .contains("OwnershipException")
    );

    alice
        .patch(
            "ownershipexceptions/load-tests",
            &json!({"spec": {"until": "2020-01-01T00:00:00Z"}}),
        )
        .allowed();
    assert_eq!(status_of(&shop, "load-tests")["message"], "it has ended");
    scale(&shop, "alice", 7).denied(&["[FieldConflict]"]);
    shop.flux(&web("app:2")).passed();
    assert_eq!(replicas_of(&shop), 2);
}

#[test]
fn one_stops_counting_when_its_path_is_no_longer_delegated() {
    let shop = delegating("exception-withdrawn");
    shop.create(&exception("load-tests", "spec.replicas"))
        .allowed();
    status_of(&shop, "load-tests");
    shop.patch(
        &format!("ownershippolicies/{}", shop.namespace),
        &json!({"spec": {"delegate": null}}),
    )
    .allowed();
    eventually("the status to say so", || {
        status_of(&shop, "load-tests")["acceptedBy"] == json!([])
    });
    scale(&shop, "alice", 5).denied(&["[FieldConflict]"]);
    shop.delete("ownershipexceptions/load-tests").allowed();
}

#[test]
fn a_namespaces_admin_writes_one_and_the_commands_know_it() {
    let shop = delegating("exception-commands");
    let lead = cluster()
        .account("teams", "lead")
        .administering(&shop.namespace);
    let as_the_lead = format!("--kubeconfig={}", lead.kubeconfig.display());
    let manifest = exception("load-tests", "spec.replicas");
    let create_in = |namespace: &str| {
        let mut create = cluster()
            .within(namespace)
            .kubectl(&["create", "-f-", &as_the_lead]);
        run_with_input(&mut create, manifest.to_string())
    };
    let who = || {
        run(&mut shop.tenure(&["who", "deploy/web", "--as=alice"]))
            .succeeded()
            .out
    };
    let before = who();
    create_in(&shop.namespace).succeeded();
    create_in("default")
        .ended(1)
        .says(&["cannot create resource"]);
    let replicas = |shown: &str| {
        shown
            .lines()
            .find(|line| line.contains(" replicas:"))
            .unwrap()
            .to_owned()
    };
    assert!(
        replicas(&before).contains("refused") && !replicas(&who()).contains("refused"),
        "{before}\n{}",
        who()
    );

    status_of(&shop, "load-tests");
    scale(&shop, "alice", 5).allowed();
    let mut plan = shop.tenure(&[
        "plan",
        "-f-",
        "--manager=flux:kustomization/flux-system/apps",
    ]);
    run_with_input(&mut plan, web("app:1").to_string())
        .succeeded()
        .says(&["deferred: spec.replicas"]);

    // Policies are cluster-scoped, so reading them takes a ClusterRoleBinding.
    let binding = [
        "create",
        "clusterrolebinding",
        "lead",
        "--clusterrole=tenure-viewer",
        "--serviceaccount=teams:lead",
    ];
    run(&mut shop.kubectl(&binding)).succeeded();
    eventually("the lead to see the policy", || {
        let shown = run(&mut shop.tenure(&["who", "deploy/web", &as_the_lead])).out;
        shown
            .lines()
            .any(|line| line.starts_with("# policy:") && line.contains(&shop.namespace))
    });
}

#[test]
fn check_says_whether_a_policy_accepts_one() {
    let folder = tempfile::tempdir().unwrap();
    let policy = with(
        &flux_policy(),
        &json!({"spec": {"delegate": {"paths": ["spec.replicas"]}}}),
    );
    for (path, code, said) in [
        ("spec.replicas", 0, "exception shop/e"),
        ("spec", 1, "delegates only spec.replicas"),
    ] {
        let exception = with(
            &exception("e", path),
            &json!({"metadata": {"namespace": "shop"}}),
        );
        fs::write(
            folder.path().join("all.yaml"),
            format!("{policy}\n---\n{exception}"),
        )
        .unwrap();
        run(tenure(&["check", "--policy=all.yaml"]).current_dir(&folder))
            .ended(code)
            .says(&[said]);
    }
}

/// It has a cluster of its own, since the other tests' policies change the registration.
#[test]
fn two_thousand_leave_the_registration_and_other_teams_alone() {
    let (cluster, _replica) = Cluster::start().with_tenure();
    cluster.adopt(&with(
        &flux_policy(),
        &json!({"spec": {"delegate": {"paths": ["spec.replicas"]}}}),
    ));
    let teams: Vec<_> = (0..32)
        .map(|number| cluster.namespace(&format!("team-{number}")))
        .collect();
    let shop = cluster.namespace("shop");
    shop.flux(&web("app:1")).passed();
    eventually("the policy to be enforced", || {
        !shop.create(&exception("wide", "spec")).is_allowed()
    });
    let registration = || {
        ["validating", "mutating"].map(|kind| {
            shop.get(&format!("{kind}webhookconfigurations/tenure"))["metadata"]["generation"]
                .take()
        })
    };
    let before = registration();

    std::thread::scope(|scope| {
        for some in teams.chunks(8) {
            scope.spawn(move || {
                for (team, number) in some
                    .iter()
                    .flat_map(|team| (0..64).map(move |number| (team, number)))
                {
                    team.create(&exception(&format!("e{number}"), "spec.replicas"))
                        .allowed();
                }
            });
        }
    });
    teams[0]
        .create(&exception("one-more", "spec.replicas"))
        .denied(&["has 64 exceptions"]);
    scale(&shop, "alice", 5).denied(&["[FieldConflict]"]);
    shop.create(&exception("load-tests", "spec.replicas"))
        .allowed();
    assert_eq!(
        status_of(&shop, "load-tests")["acceptedBy"],
        json!(["gitops"])
    );
    scale(&shop, "alice", 5).allowed();
    assert_eq!(registration(), before);
}
