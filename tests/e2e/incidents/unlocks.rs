//! Opening, renewing and ending an Unlock, and what happens under one.

use serde_json::{Value, json};

use super::{argo, edit, guarding, on_call_in, shared, tenure, unlocks_in, user};
use crate::lab::objects::{APPS, cfg, config_map, policy, web, with};
use crate::lab::{Api, eventually, run};

fn image_and_replicas(api: &Api<'_>) -> Value {
    let spec = &api.get("deployments/web")["spec"];
    json!([
        spec["template"]["spec"]["containers"][0]["image"],
        spec["replicas"]
    ])
}

#[test]
fn an_unlock_is_for_those_on_call_and_running_it_again_renews() {
    let oncall = on_call_in("help", &json!({}));
    for name in ["cfg", "other"] {
        oncall.flux(&config_map(name, &json!({"a": "1"}))).passed();
    }
    edit(&oncall, "cfg").denied(&[APPS]);
    let by = |name: &str| tenure(&oncall.by(name), "unlock cm/cfg --reason=INC-1 --keep");
    by("alice").ended(1).says(&["breakGlass subject"]);
    by("oncall").succeeded().says(&[
        "configmaps/cfg -n help unlocked until",
        "are kept until it ends",
    ]);
    edit(&oncall, "cfg").warned(&["[Unlocked]"]);
    edit(&oncall, "other").denied(&[APPS]);
    edit(&oncall.by("alice"), "cfg").denied(&[APPS]);

    tenure(&oncall, "unlock cm/cfg --for=2h --reason=INC-2 --keep")
        .succeeded()
        .says(&["renewed"]);
    tenure(&oncall, "unlock cm/cfg --for=3h --reason=INC-3")
        .succeeded()
        .says(&["renewed", "are kept"]);
    assert_eq!(unlocks_in(&oncall).len(), 1);
    run(&mut oncall.kubectl(&["get", "unlocks"]))
        .succeeded()
        .says(&["BY UNTIL KEEP REASON", "oncall", "true INC-3"]);

    oncall.delete("configmaps/cfg").denied(&["[Claimed]"]);
    tenure(&oncall, "lock cm/cfg")
        .succeeded()
        .says(&["locked (ended Unlock cfg-"]);
    assert_eq!(unlocks_in(&oncall).len(), 0);
}

#[test]
fn a_namespace_is_unlocked_whole_and_a_lock_says_what_is_still_open() {
    let oncall = on_call_in("whole", &json!({}));
    oncall.flux(&cfg()).passed();
    tenure(&oncall, "unlock namespace/whole --reason=INC-7")
        .succeeded()
        .says(&["and everything in it unlocked"]);
    tenure(&oncall, "unlock cm/cfg --reason=INC-7").succeeded();
    tenure(&oncall, "lock cm/cfg")
        .succeeded()
        .says(&["is still unlocked, by the wider Unlock whole-"]);
    edit(&oncall, "cfg").warned(&["[Unlocked]"]);
    tenure(&oncall, "lock namespace/whole").succeeded();
    edit(&oncall, "cfg").denied(&[APPS]);

    // A Namespace that is merely among what a tool holds does not stand for all that is in it.
    oncall
        .flux(&crate::lab::objects::namespace("whole"))
        .passed();
    tenure(
        &oncall,
        "unlock ns --holder=flux -l kubernetes.io/metadata.name=whole --reason=INC-7",
    )
    .succeeded();
    edit(&oncall, "cfg").denied(&[APPS]);
    let unmarking = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": null}}});
    oncall
        .patch("namespaces/whole?dryRun=All", &unmarking)
        .allowed();
}

#[test]
fn each_policy_honours_its_own_break_glass_subjects() {
    let (oncall, (cluster, _)) = (on_call_in("teams", &json!({})), shared());
    let (platform, alice) = (oncall.by("platform"), oncall.by("alice"));
    cluster.adopt(&policy(
        "teams-platform",
        &guarding("teams", &json!({"breakGlass": user("platform")}))["spec"],
    ));
    cluster.adopt(&guarding(
        "teams-elsewhere",
        &json!({"breakGlass": user("outsider")}),
    ));
    oncall.flux(&cfg()).passed();
    let for_alice = "unlock cm/cfg --reason=INC-4 --for-user=alice";

    tenure(&oncall.by("outsider"), for_alice)
        .ended(1)
        .says(&["would open nothing"]);
    tenure(&oncall, for_alice).succeeded().says(&[
        "for alice",
        "policy teams-platform does not honour this Unlock",
    ]);
    edit(&alice, "cfg").denied(&["policy: teams-platform"]);
    tenure(&platform, for_alice).succeeded();
    edit(&alice, "cfg").warned(&["[Unlocked]"]);
    edit(&oncall, "cfg").denied(&[APPS]);
    tenure(&alice, "lock cm/cfg").succeeded();
    assert_eq!(unlocks_in(&oncall).len(), 0);
}

#[test]
fn a_kept_fix_outlasts_the_holder_until_the_lock() {
    let oncall = on_call_in("kept", &json!({}));
    oncall.flux(&web("app:2")).passed();
    tenure(&oncall, "unlock deploy/web --reason=INC-5 --keep").succeeded();
    run(&mut oncall.kubectl(&["set", "image", "deploy/web", "app=app:1"])).succeeded();
    oncall
        .scale("deployments/web", "kubectl", 5)
        .warned(&["it is kept"]);
    for _ in 0..2 {
        let more = json!({"spec": {"minReadySeconds": 7}});
        let stored = oncall
            .flux(&with(&web("app:2"), &more))
            .warned(&["edited under Unlock web-"]);
        assert_eq!(
            (
                image_and_replicas(&oncall),
                &stored["spec"]["minReadySeconds"]
            ),
            (json!(["app:1", 5]), &json!(7))
        );
    }

    tenure(&oncall, "lock deploy/web").succeeded();
    oncall
        .scale("deployments/web", "kubectl", 6)
        .denied(&[APPS, "spec.replicas"]);
    run(&mut oncall.kubectl(&["set", "image", "deploy/web", "app=app:0"]))
        .ended(1)
        .says(&[APPS]);
    let stored = oncall.flux(&web("app:2")).passed();
    assert_eq!(image_and_replicas(&oncall), json!(["app:2", 2]));
    assert!(
        !stored["metadata"]["managedFields"]
            .to_string()
            .contains("tenure-unlock-")
    );
}

#[test]
fn each_kept_edit_lasts_until_its_holder_sends_a_new_value() {
    let oncall = on_call_in("kept-in-turn", &json!({}));
    oncall.flux(&web("app:2")).passed();
    tenure(&oncall, "unlock deploy/web --reason=INC-6 --keep").succeeded();
    oncall.scale("deployments/web", "kubectl", 5).allowed();
    run(&mut oncall.kubectl(&["set", "image", "deploy/web", "app=app:1"])).succeeded();
    let sync = |image: &str, replicas: u32| {
        let count = json!({"spec": {"replicas": replicas}});
        oncall.flux(&with(&web(image), &count)).allowed();
        image_and_replicas(&oncall)
    };
    assert_eq!(sync("app:2", 2), json!(["app:1", 5]));
    oncall.scale("deployments/web", "kubectl", 6).allowed();
    assert_eq!(sync("app:2", 2), json!(["app:1", 6]));
    assert_eq!(sync("app:3", 2), json!(["app:3", 6]));
    assert_eq!(sync("app:4", 3), json!(["app:4", 3]));
    assert_eq!(sync("app:2", 2), json!(["app:2", 2]));
}

#[test]
fn rollout_undo_keeps_the_marks_and_the_unlock() {
    let oncall = on_call_in("undo", &json!({}));
    let revision = |number: &str| {
        let noted = || {
            oncall.get("deployments/web")["metadata"]["annotations"]["deployment.kubernetes.io/revision"]
                == number
        };
        eventually("the revision", noted);
    };
    let undo = || run(&mut oncall.kubectl(&["rollout", "undo", "deploy/web"]));
    // The first revision is from before there was a holder.
    oncall.by("alice").create(&web("app:1")).passed();
    revision("1");
    argo(&oncall, &web("app:2")).passed();
    revision("2");
    undo().ended(1).says(&["argocd:shop"]);

    tenure(&oncall, "unlock deploy/web --reason=INC-8").succeeded();
    undo().succeeded();
    oncall
        .scale("deployments/web", "kubectl", 3)
        .warned(&["[Unlocked]"]);
    assert_eq!(image_and_replicas(&oncall), json!(["app:1", 3]));
    oncall
        .by("alice")
        .delete("deployments/web")
        .denied(&["argocd:shop"]);
    revision("3");
    tenure(&oncall, "lock deploy/web").succeeded();
    undo().ended(1).says(&["argocd:shop"]);
}

#[test]
fn a_cluster_scoped_object_has_its_unlock_in_tenures_namespace() {
    let (oncall, (cluster, _)) = (on_call_in("narrow", &json!({})), shared());
    let of_roles =
        json!({"match": {"namespaces": null, "resources": ["clusterroles"], "names": ["narrow"]}});
    cluster.adopt(&guarding("narrow-roles", &of_roles));
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "patch"]});
    let named = |kind| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "narrow"}});
    oncall
        .flux(&with(&named("ClusterRole"), &json!({"rules": [rule]})))
        .passed();
    oncall.flux(&cfg()).passed();

    let emptied = || oncall.patch("clusterroles/narrow?dryRun=All", &json!({"rules": []}));
    emptied().denied(&[APPS]);
    tenure(&oncall, "unlock clusterrole/narrow --reason=x")
        .succeeded()
        .says(&["(Unlock narrow-"]);
    let unlocks = json!(unlocks_in(&cluster.within("tenure-system")));
    assert!(
        unlocks.to_string().contains(r#""name":"narrow-"#),
        "{unlocks}"
    );
    emptied().warned(&["[Unlocked]"]);
    tenure(&oncall, "lock clusterrole/narrow").succeeded();
    emptied().denied(&[APPS]);

    let binding =
        json!({"subjects": user("oncall"), "roleRef": {"kind": "ClusterRole", "name": "narrow"}});
    cluster
        .admin()
        .create(&with(&named("ClusterRoleBinding"), &binding))
        .allowed();
    let with_few_rights = |arguments: &str| {
        run(cluster
            .command(env!("CARGO_BIN_EXE_tenure"))
            .args(arguments.split(' '))
            .args(["-n=narrow", "--as=oncall"]))
    };
    eventually("the binding", || {
        with_few_rights("lock cm/cfg")
            .err
            .contains("an Unlock may still be open")
    });
    with_few_rights("unlock cm/cfg --reason=x")
        .ended(2)
        .says(&["nothing was unlocked", "RBAC"]);
    edit(&oncall, "cfg").denied(&[APPS]);
}

#[test]
fn kept_edits_are_warned_of_and_find_their_way_into_git() {
    let (oncall, (_, replica)) = (on_call_in("hotfix", &json!({})), shared());
    let kubectl = |command: &str| {
        run(&mut oncall.kubectl(&command.split(' ').collect::<Vec<_>>())).succeeded()
    };
    let warnings = || {
        oncall.get("events?fieldSelector=reason%3DUnlockEnding")["items"]
            .as_array()
            .unwrap()
            .clone()
    };
    let manifest = with(&web("app:2"), &json!({"spec": {"minReadySeconds": 7}}));
    argo(&oncall, &manifest).passed();
    oncall.flux(&cfg()).passed();
    tenure(&oncall, "unlock cm/cfg --reason=INC-1 --for=10m").succeeded();
    tenure(&oncall, "unlock deploy/web --reason=INC-9 --for=10m --keep").succeeded();
    eventually("the Event", || !warnings().is_empty());
    assert!(warnings()[0]["message"].as_str().unwrap().contains("INC-9"));
    assert_eq!(replica.metric("tenure_unlocks_ending"), 1);
    tenure(&oncall, "unlock deploy/web --reason=INC-9 --keep").succeeded();
    eventually("the end of the alert", || {
        replica.metric("tenure_unlocks_ending") == 0
    });
    assert_eq!(warnings().len(), 1);

    kubectl("set image deploy/web app=app:1");
    kubectl("set env deploy/web DEBUG=1 A-");
    oncall
        .patch(
            "deployments/web",
            &json!({"spec": {"minReadySeconds": null}}),
        )
        .allowed();
    let fixed = oncall.get("deployments/web")["spec"].take();
    let component = tenure(&oncall, "scan deploy --drift -o patch").ended(1).out;
    let app = r#"spec.template.spec.containers[name="app"]"#;
    let expected = [
        &format!("Will be reverted: {app}.image of deployments.apps/web"),
        &format!(r#"Will be reverted: {app}.env[name="A"]"#),
        &format!(r#"Will stay, since argocd:shop does not declare it: {app}.env[name="DEBUG"]"#),
        "tenure scan -n hotfix --drift -o patch",
    ];
    tenure(&oncall, "lock namespace/hotfix --dry-run")
        .succeeded()
        .says(&expected)
        .says(&["without --keep"]);
    tenure(&oncall, "lock deploy/web")
        .succeeded()
        .says(&expected);

    let built = crate::commands::scan_patch::built(&oncall, &[manifest], &component);
    let to_json = ["create", "-f-", "--dry-run=client", "-o", "json"];
    let patched = crate::lab::run_with_input(&mut oncall.kubectl(&to_json), built)
        .succeeded()
        .json();
    assert_eq!(
        argo(&oncall, &patched).allowed()["spec"],
        fixed,
        "{component}"
    );
    tenure(&oncall, "scan deploy --drift").succeeded();
}
