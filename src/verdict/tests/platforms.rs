//! Writes of hosted control planes and of tools that look like someone else's.

use super::*;

fn by_a_user(name: &str) -> Value {
    json!([{"kind": "User", "name": name}])
}

fn managed_by(manager: &Value) -> World {
    World::new(&json!({"fields": null, "managers": [manager]}))
}

fn deletion(user: &str, object: &Value) -> TestWrite {
    TestWrite::new(user, object, &Value::Null)
}

#[test]
fn a_providers_own_users_are_the_control_plane_and_its_customers_are_not() {
    let like_the_control_plane = hand_edit("system:kube-controller-manager").under(&json!({}));
    assert_ne!(like_the_control_plane, REFUSED);
    for user in ["eks:node-manager", "system:addon-manager", "aksService"] {
        assert_eq!(
            hand_edit(user).under(&json!({})),
            like_the_control_plane,
            "{user}"
        );
    }
    for user in ["eks:alice", "masterclient"] {
        assert_eq!(hand_edit(user).under(&json!({})), REFUSED, "{user}");
    }
}

#[test]
fn openshifts_api_server_writes_for_a_person() {
    let mut world = World::new(&json!({"unknownControllers": "Warn"}));
    let said = |world: &mut World, account| {
        let user = format!("system:serviceaccount:openshift-apiserver:{account}");
        world.send(&deletion(&user, &held(&json!({})))).said
    };
    assert!(said(&mut world, "another").contains("would"));
    assert!(!said(&mut world, "openshift-apiserver-sa").contains("would"));
}

#[test]
fn an_edit_in_argo_cds_page_is_a_hand_edit_under_any_account() {
    let synced = applied(
        bare(),
        "argocd-controller",
        &with(tracked(), &json!({"data": {"a": "1"}})),
    );
    for (field_manager, expected) in [
        ("argocd-server", REFUSED),
        ("argocd-application-controller", ""),
    ] {
        let edited = applied(synced.clone(), field_manager, &json!({"data": {"a": "2"}}));
        World::new(&json!({})).expect(&TestWrite::new(ARGO, &synced, &edited), expected);
    }
}

#[test]
fn a_holders_dry_run_may_send_what_its_source_ignores() {
    let synced = applied(bare(), "argocd-controller", &tracked());
    let patched = applied(synced, "ops", &json!({"data": {"a": "1"}}));
    let rule = json!({"fields": [{"path": "data.a", "owner": "ops"}]});
    let sync = TestWrite::edit(ARGO, &patched, &json!({"data": {"a": "2"}}));
    let dry_run = sync.clone().and(&json!({"dryRun": true}));
    for (ignored, write, is_refused) in [
        ("/data/a", &dry_run, false),
        ("/data/b", &dry_run, true),
        ("/data/a", &sync, true),
    ] {
        let ignores = json!([{"kind": "ConfigMap", "jsonPointers": [ignored]}]);
        let application =
            json!({"metadata": {"name": "app"}, "spec": {"ignoreDifferences": ignores}});
        let mut world = World::new(&rule).having(json!({"applications": [application]}));
        let verdicts = world.send(write).verdicts;
        assert_eq!(verdicts == REFUSED, is_refused, "{ignored}: {verdicts}");
    }
}

#[test]
fn a_tools_own_bookkeeping_is_held_only_where_losing_it_does_harm() {
    let of_fleet = |id| {
        annotations(&json!({"objectset.rio.cattle.io/id": id,
        "meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"}))
    };
    let of_kyverno = |kind| json!({"kind": kind, "metadata": {"labels": {"generate.kyverno.io/policy-name": "quota"}}});
    let kapps_record = json!({"metadata": {"labels": {"kapp.k14s.io/is-app": ""}}});
    for (preset, field_manager, marks, expected) in [
        (
            "Fleet",
            "fleetagent",
            of_fleet("default-web"),
            "Deny Claimed",
        ),
        ("Fleet", "fleetagent", of_fleet("fleet-agent-bootstrap"), ""),
        (
            "Kyverno",
            "Kyverno",
            of_kyverno("ConfigMap"),
            "Deny Claimed",
        ),
        ("Kyverno", "Kyverno", of_kyverno("UpdateRequest"), ""),
        ("Kapp", "kapp", kapps_record, "Deny Claimed"),
    ] {
        let manager = json!({"name": "tool", "preset": preset, "subjects": by_a_user("tool")});
        let object = applied(bare(), field_manager, &marks);
        managed_by(&manager).expect(&deletion("alice", &object), expected);
    }
}

#[test]
fn pulumi_holds_what_it_made_and_not_what_it_patched() {
    let pulumi = json!({"name": "pulumi", "preset": "Pulumi", "subjects": by_a_user("ci")});
    let written_by = |managers: &[&str]| {
        let mut object = with(
            bare(),
            &json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}}),
        );
        for (day, manager) in managers.iter().enumerate() {
            object = applied(object, manager, &json!({"data": {*manager: "1"}}));
            object["metadata"]["managedFields"][day]["time"] =
                format!("2026-01-0{}T00:00:00Z", day + 1).into();
        }
        object
    };
    for (managers, expected) in [
        (["pulumi-kubernetes", "eks"], "Deny Claimed"),
        (["eks", "pulumi-kubernetes"], ""),
    ] {
        managed_by(&pulumi).expect(&deletion("alice", &written_by(&managers)), expected);
    }
}

#[test]
fn a_copy_that_velero_restored_into_another_namespace_is_nobodys() {
    let helm = json!({"name": "helm", "preset": "Helm", "subjects": by_a_user("ci")});
    let restored = json!({"metadata": {"labels": {"velero.io/restore-name": "monday"}}});
    let of_a_release_in = |namespace| {
        let marks = json!({"labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": namespace}});
        applied(bare(), "helm", &json!({"metadata": marks}))
    };
    for (object, expected) in [
        (with(of_a_release_in("live"), &restored), ""),
        (with(of_a_release_in("shop"), &restored), "Deny Claimed"),
        (of_a_release_in("live"), "Deny Claimed"),
    ] {
        managed_by(&helm).expect(&deletion("alice", &object), expected);
    }
    let posing = managed_by(&helm).send(&TestWrite::edit(
        "alice",
        &of_a_release_in("live"),
        &restored,
    ));
    assert!(
        posing.verdicts.starts_with("Deny MarkEdited"),
        "{}",
        posing.verdicts
    );
}
