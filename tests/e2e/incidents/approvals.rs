//! Approving a request: for each reason, with few rights, and many at once.

use serde_json::json;

use super::{argo, edit, on_call_in, shared, tenure, user};
use crate::lab::approval::command_in;
use crate::lab::objects::{FLUX, cfg, config_map, in_kustomization, owned_by, volume, web, with};
use crate::lab::{Api, Reply, at_once, eventually, run};

const DATA: &str = "persistentvolumeclaims/data";

fn protecting() -> serde_json::Value {
    json!({"deletions": {"protect": [{"resources": ["persistentvolumeclaims"]}]}})
}

#[test]
fn the_command_in_each_refusal_lets_that_write_through() {
    let oncall = on_call_in("approve-each", &protecting());
    let alice = oncall.by("alice");
    for name in ["edited", "marked", "deleted", "taken", "borrowed"] {
        oncall.flux(&config_map(name, &json!({"a": "1"}))).allowed();
    }
    oncall.flux(&web("app:1")).allowed();
    for name in ["data", "spare"] {
        alice.create(&volume(name)).allowed();
    }
    let unlabelled = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": null}}});
    let deletable = json!({"tenure.dev/deletable": "true"});
    let forged = in_kustomization("apps", &config_map("forged", &json!({})));
    let argos_forged = with(
        &config_map("forged", &json!({})),
        &json!({"metadata": {"annotations":
        {"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:approve-each/forged"}}}),
    );
    let under_its_name = with(
        &forged,
        &json!({"metadata": {"name": "borrowed"}, "data": {"a": "2"}}),
    );
    let writes: [(&str, &dyn Fn() -> Reply); 10] = [
        ("FieldConflict", &|| edit(&alice, "edited")),
        ("FieldConflict", &|| {
            alice.scale("deployments/web", "kubectl", 7)
        }),
        ("MarkEdited", &|| {
            alice.patch("configmaps/marked", &unlabelled)
        }),
        ("Claimed", &|| alice.delete("configmaps/deleted")),
        ("Takeover", &|| {
            argo(&oncall, &config_map("taken", &json!({"a": "1"})))
        }),
        ("ForgedClaim", &|| alice.create(&argos_forged)),
        ("ReservedFieldManager", &|| {
            alice.apply("kustomize-controller", &under_its_name)
        }),
        ("Protected", &|| {
            alice.annotate("persistentvolumeclaims/spare", &deletable)
        }),
        ("Protected", &|| {
            alice.annotate("namespaces/approve-each", &deletable)
        }),
        ("Contains", &|| alice.delete("namespaces/approve-each")),
    ];
    for (reason, write) in writes {
        let refusal = write().denied(&[&format!("[{reason}]"), "ask oncall to run"]);
        assert!(refusal.matches("help:").count() <= 2, "{refusal}");
        assert_eq!(command_in(&refusal), command_in(&write().denied(&[])));
        alice.approve(&refusal).ended(1);
        oncall.approve(&refusal).succeeded();
        assert!(write().is_allowed(), "after approving {refusal}");
    }
}

#[test]
fn an_approved_scale_is_kept_until_it_is_locked() {
    let oncall = on_call_in("approve-lock", &json!({}));
    let alice = oncall.by("alice");
    oncall.flux(&web("app:1")).allowed();
    let scale = || alice.scale("deployments/web", "kubectl", 7);
    oncall.approve(&scale().denied(&[])).succeeded();
    scale().allowed();
    assert_eq!(oncall.flux(&web("app:1")).allowed()["spec"]["replicas"], 7);
    tenure(&alice, "who deploy/web")
        .says(&["oncall has approved that alice may change spec.replicas"]);
    tenure(&oncall, "lock deploy/web")
        .succeeded()
        .says(&["locked"]);
    assert_ne!(oncall.flux(&web("app:1")).allowed()["spec"]["replicas"], 7);
    scale().denied(&[]);
}

#[test]
fn two_policies_each_take_the_approval_of_their_own_people() {
    let oncall = on_call_in("approve-two", &json!({}));
    let mut second = oncall.get("ownershippolicies/approve-two");
    second["metadata"] = json!({"name": "approve-two-security"});
    second["spec"]["breakGlass"] = user("security");
    oncall.create(&second).allowed();
    oncall.flux(&cfg()).allowed();
    let alice = oncall.by("alice");
    eventually("the second policy", || {
        edit(&alice, "cfg")
            .denied(&[])
            .contains("approve-two-security")
    });
    oncall.approve(&edit(&alice, "cfg").denied(&[])).succeeded();
    let refusal = edit(&alice, "cfg").denied(&["ask security"]);
    oncall.by("security").approve(&refusal).succeeded();
    tenure(&alice, "who cm/cfg").says(&["# allowed: held by flux"]);
    edit(&alice, "cfg").allowed();
}

#[test]
fn a_cluster_scoped_object_is_approved_with_no_namespace() {
    let only = json!({"match": {"namespaces": null, "resources": ["clusterroles"], "names": ["approve-role"]}});
    let oncall = on_call_in("approve-cluster", &only);
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "approve-role"}});
    oncall.flux(&role).allowed();
    let delete = || oncall.by("alice").delete("clusterroles/approve-role");
    let refusal = delete().denied(&["[Claimed]"]);
    assert_eq!(command_in(&refusal).len(), 2);
    oncall.approve(&refusal).succeeded();
    delete().allowed();
}

fn bind_the_role(api: &Api<'_>, kind: &str, user: &str) {
    let flags = [&format!("--user={user}"), "--clusterrole=tenure-approver"];
    let admin = shared().0.within(&api.namespace);
    run(&mut admin.kubectl(&[&["create", kind, user][..], &flags].concat())).succeeded();
}

#[test]
fn the_shipped_role_is_enough_and_a_team_is_told_what_it_cannot_see() {
    let more = json!({"delegate": {"unlocks": true}, "breakGlass": user("sre")});
    let shop = on_call_in("approve-roles", &more);
    shop.flux(&cfg()).allowed();
    bind_the_role(&shop, "clusterrolebinding", "sre");
    bind_the_role(&shop, "rolebinding", "lead");
    let approve = |user: &str, refusal: &str| {
        let mut command = shared().0.command(crate::lab::binary());
        run(command
            .args(command_in(refusal))
            .args(["--yes", "--as", user]))
    };
    let alice = shop.by("alice");
    let refusal = edit(&alice, "cfg").denied(&[]);
    approve("lead", &refusal)
        .succeeded()
        .says(&["cannot be shown"]);
    edit(&alice, "cfg").allowed();

    let refusal = alice.delete("configmaps/cfg").denied(&[]);
    approve("lead", &refusal).ended(1);
    approve("sre", &refusal)
        .succeeded()
        .says(&["alice was refused just now: delete configmaps/cfg"]);
    alice.delete("configmaps/cfg").allowed();
}

#[test]
fn a_deletion_that_is_still_tried_is_named_first_and_can_be_cancelled() {
    let oncall = on_call_in("approve-waiting", &protecting());
    let gone = json!({"apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "gone", "uid": "00000000-0000-4000-8000-000000000001"}});
    oncall
        .create(&with(&volume("data"), &owned_by(&gone)))
        .allowed();
    eventually("the garbage collector", || {
        tenure(&oncall, "approve").out.contains("STILL TRIED")
    });

    let named = "persistentvolumeclaims/data -n approve-waiting";
    let installed = shared().0.within("tenure-system");
    tenure(&installed, "doctor").says(&[named]);
    tenure(&installed, "suspend --deletions --reason=x")
        .ended(2)
        .says(&[named]);
    let milder = json!({"spec": {"mode": "Warn"}});
    oncall
        .patch("ownershippolicies/approve-waiting?dryRun=All", &milder)
        .warned(&["may still be tried"]);

    tenure(&oncall, &format!("keep {DATA}"))
        .succeeded()
        .says(&["ConfigMap/gone"]);
    assert!(
        oncall.get(DATA)["metadata"]["ownerReferences"]
            .as_array()
            .is_none_or(Vec::is_empty)
    );
    tenure(&oncall, "approve").succeeded().says(&["No refusal"]);
    assert!(!oncall.by(FLUX).delete(DATA).is_allowed());
}

#[test]
fn two_hundred_are_approved_at_once() {
    let oncall = on_call_in("approve-many", &json!({}));
    oncall.flux(&cfg()).allowed();
    let until = format!(
        "{:.0}",
        jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1)
    );
    let write = |number: usize| {
        oncall
            .by(&format!("dev-{number}"))
            .patch("configmaps/cfg?dryRun=All", &json!({"data": {"a": "2"}}))
    };
    let ids = at_once(8, 200, |number| {
        command_in(&write(number).denied(&[])).remove(1)
    });
    at_once(50, 200, |number| {
        let approval = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "Unlock", "metadata": {"name": ids[number]},
            "spec": {"request": ids[number], "until": until, "reason": "INC-1"}});
        oncall.create(&approval).allowed();
    });
    at_once(8, 200, |number| write(number).allowed());
    write(200).denied(&[]);
}
