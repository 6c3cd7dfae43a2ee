//! `tenure suspend` and `tenure resume`.

use serde_json::json;

use super::{VALIDATING, failing_closed};
use crate::lab::objects::{APPS, cfg, web, with};
use crate::lab::{Cluster, eventually, run};

#[test]
fn the_role_edit_suspends_tenure_whether_it_is_up_or_down() {
    let (cluster, replica) = Cluster::start().with_controllers().with_tenure();
    let deferring = json!({"spec": {"fields": [{"path": "spec.replicas", "onConflict": "Defer"}]}});
    cluster.adopt(&with(&failing_closed(), &deferring));
    let (shop, on_call) = (
        cluster.namespace("shop"),
        cluster.account("tools", "on-call"),
    );
    let binding = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "on-call"},
        "subjects": [on_call.subject()], "roleRef": {"kind": "ClusterRole", "name": "edit"}});
    shop.send(
        "POST",
        "/apis/rbac.authorization.k8s.io/v1/namespaces/tenure-system/rolebindings",
        "json",
        &binding,
    )
    .allowed();
    for object in [cfg(), web("app:1")] {
        shop.flux(&object).passed();
    }
    let tenure = |words: &str| {
        run(cluster
            .command(env!("CARGO_BIN_EXE_tenure"))
            .env("KUBECONFIG", &on_call.kubeconfig)
            .args(words.split(' ')))
    };
    let edit = || {
        shop.by("alice")
            .patch("configmaps/cfg?dryRun=All", &json!({"data": {"a": "2"}}))
    };

    tenure("suspend --for=25h --reason=x")
        .ended(2)
        .says(&["at most 24h"]);
    run(&mut shop.tenure(&["suspend", "--reason=x"]))
        .ended(2)
        .says(&["not installed in namespace shop"]);
    eventually("the role to count", || tenure("resume").code == Some(0));
    edit().denied(&[APPS]);

    tenure("suspend --for=10m --reason=INC-1")
        .succeeded()
        .says(&["suspended until"]);
    eventually("the suspension", || replica.metric("tenure_suspended") == 1);
    edit().passed();
    run(&mut cluster.within("tenure-system").tenure(&["doctor"]))
        .says(&["has suspended Tenure", "tenure resume"]);
    assert_eq!(
        shop.by("alice")
            .scale("deployments/web", "alice", 7)
            .passed()["spec"]["replicas"],
        7
    );
    replica.record(&json!({"user": "alice", "mode": "Audit", "verdict": "Deny"}));
    replica.record(&json!({"reason": "Suspended", "user": on_call.user(), "cause": "INC-1"}));
    tenure("suspend --for=2s --reason=INC-1").succeeded();
    replica.record(&json!({"reason": "Resumed", "cause": "it expired"}));
    edit().denied(&[APPS]);
    eventually("Fail to return", || {
        shop.get(VALIDATING)["webhooks"][0]["failurePolicy"] == "Fail"
    });

    let port = replica.port;
    drop(replica);
    eventually("the outage", || !edit().is_allowed());
    tenure("suspend --reason=INC-2").succeeded();
    eventually("writes to pass", || edit().is_allowed());
    tenure("resume").succeeded().says(&["has resumed"]);
    eventually("writes to be refused", || !edit().is_allowed());
    tenure("suspend --reason=INC-3").succeeded();

    // Neither a replica that comes back nor the manifests, applied again, end it.
    cluster
        .within("tenure-system")
        .delete("leases/tenure")
        .allowed();
    let replica = cluster.replica(port, port).ready();
    cluster.install();
    cluster.adopt(&failing_closed());
    replica.record(&json!({"reason": "Suspended", "cause": "INC-3"}));
    edit().passed();
    assert_eq!(
        shop.get(VALIDATING)["webhooks"][0]["failurePolicy"],
        "Ignore"
    );
    tenure("resume").succeeded();
    replica.record(&json!({"reason": "Resumed", "user": on_call.user()}));
    edit().denied(&[APPS]);
    assert_eq!(
        replica
            .records()
            .iter()
            .filter(|record| record["policy"] == "*")
            .count(),
        2
    );
}
