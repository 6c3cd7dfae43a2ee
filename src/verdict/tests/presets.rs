//! The ordinary work of the presets' tools, and who is taken for one.

use super::*;

const FLAGGER: &str = "system:serviceaccount:flagger-system:flagger";
const ROLLOUTS: &str = "system:serviceaccount:argo-rollouts:argo-rollouts";
const VELERO: &str = "system:serviceaccount:velero:velero";

fn with_presets(fields: &Value) -> World {
    let presets = [
        "Flux",
        "ArgoCD",
        "Autoscaler",
        "Flagger",
        "ArgoRollouts",
        "Velero",
    ];
    let managers: Value = presets
        .iter()
        .map(|preset| json!({"name": preset.to_lowercase(), "preset": preset}))
        .collect();
    World::new(&json!({"fields": fields, "managers": managers}))
}

fn to(resource: &str, write: TestWrite) -> TestWrite {
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    write.and(&json!({"resource": {"group": group, "resource": resource}}))
}

#[test]
fn a_tools_ordinary_work_needs_no_rule() {
    let spec = |spec: Value| json!({"spec": spec});
    let routes = spec(json!({"http": [{"route": [{"weight": 100}]}]}));
    let more_routes = spec(json!({"http": [{"match": [1]}, {"route": [{"weight": 100}]}]}));
    let drift = annotations(&json!({"helm.toolkit.fluxcd.io/driftDetection": "disabled"}));
    for (user, resource, declared, patch, is_for_anyone) in [
        (
            "alice",
            "kustomizations.kustomize.toolkit.fluxcd.io",
            spec(json!({"suspend": false})),
            spec(json!({"suspend": true})),
            true,
        ),
        (
            "alice",
            "rollouts.argoproj.io",
            json!({}),
            spec(json!({"paused": true})),
            true,
        ),
        (
            ROLLOUTS,
            "rollouts.argoproj.io",
            spec(json!({"replicas": 2})),
            spec(json!({"replicas": 1})),
            false,
        ),
        (
            ROLLOUTS,
            "virtualservices.networking.istio.io",
            routes.clone(),
            more_routes.clone(),
            false,
        ),
        (
            FLAGGER,
            "virtualservices.networking.istio.io",
            routes,
            with(more_routes, &json!({"metadata": {"labels": null}})),
            false,
        ),
        (FLAGGER, "services", json!({}), drift, false),
    ] {
        for (user, is_allowed) in [(user, true), ("mallory", is_for_anyone)] {
            let outcome = with_presets(&Value::Null).send(&to(
                resource,
                TestWrite::edit(user, &held(&declared), &patch),
            ));
            assert_eq!(
                outcome.verdicts.starts_with("Allow Overridden"),
                is_allowed,
                "{user} on {resource}: {}",
                outcome.verdicts
            );
        }
    }
}

#[test]
fn a_tools_name_in_another_namespace_counts_for_nothing() {
    let old = held(&json!({"spec": {"replicas": 2}}));
    let write = TestWrite::edit(
        "system:serviceaccount:shop:flagger",
        &old,
        &json!({"spec": {"replicas": 0}}),
    );
    with_presets(&Value::Null).expect(
        &to("deployments.apps", write),
        "Deny FieldConflict spec.replicas",
    );
}

#[test]
fn flaggers_copy_of_a_service_is_nobodys() {
    let mut world = with_presets(&Value::Null);
    let (original, by_a_canary) = (
        with(held(&json!({})), &json!({"kind": "Service"})),
        json!({"metadata": {"ownerReferences": [{"kind": "Canary", "uid": "c", "controller": true}]}}),
    );
    let copy = with(original.clone(), &by_a_canary);
    world.expect(&TestWrite::new(FLAGGER, &Value::Null, &copy), "");
    let promoted = world
        .expect(&TestWrite::new(FLAGGER, &copy, &original), "")
        .object;
    world.expect(&TestWrite::new("alice", &promoted, &Value::Null), "");
    world.expect(
        &TestWrite::edit(OPERATOR, &original, &by_a_canary),
        "Deny MarkEdited metadata.ownerReferences",
    );
}

#[test]
fn velero_restores_but_does_not_delete() {
    let (mut world, object) = (with_presets(&Value::Null), held(&json!({})));
    world.expect(&TestWrite::new(VELERO, &Value::Null, &object), "");
    world.expect(&hand_edit(VELERO), "Allow Overridden data.a");
    world.expect(
        &TestWrite::new(VELERO, &object, &Value::Null),
        "Deny Claimed",
    );
}

#[test]
fn an_opt_out_is_freed_only_by_a_rule_that_names_it() {
    let key = r#"metadata.annotations["kustomize.toolkit.fluxcd.io/reconcile"]"#;
    let write = TestWrite::edit(
        "alice",
        &held(&json!({})),
        &annotations(&json!({"kustomize.toolkit.fluxcd.io/reconcile": "disabled"})),
    );
    for (path, expected) in [
        ("metadata.annotations", "Deny MarkEdited"),
        (key, "Allow Overridden"),
    ] {
        with_presets(&json!([{"path": path, "onConflict": "Override"}]))
            .expect(&write, &format!("{expected} {key}"));
    }
}

#[test]
fn flux_may_remove_the_last_applied_annotation_of_what_it_is_about_to_take() {
    let key = "kubectl.kubernetes.io/last-applied-configuration";
    let argos = |to: &str| {
        with(
            bare(),
            &with(
                tracked(),
                &annotations(&json!({key: "{}", "tenure.dev/hand-over-to": to})),
            ),
        )
    };
    let refused = r#"Deny MarkEdited metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]"#;
    let cleaned = |user, to| TestWrite::edit(user, &argos(to), &annotations(&json!({key: null})));
    assert_verdicts([
        (cleaned(FLUX, "flux:kustomization/f/apps"), ""),
        (cleaned(FLUX, "sync"), refused),
        (cleaned("alice", "flux"), refused),
    ]);
}

#[test]
fn an_ignored_field_manager_name_counts_only_for_a_controller_that_it_can_belong_to() {
    let rule =
        json!({"kind": "ConfigMap", "managedFieldsManagers": ["kube-controller-manager", "tuner"]});
    let old = applied(
        bare(),
        "argocd-controller",
        &with(tracked(), &json!({"data": {"a": "1"}})),
    );
    for (user, name, expected) in [
        (OPERATOR, "tuner", "Allow Ignored data.a"),
        ("alice", "tuner", REFUSED),
        (OPERATOR, "kube-controller-manager", REFUSED),
    ] {
        let write = TestWrite::new(
            user,
            &old,
            &applied(old.clone(), name, &json!({"data": {"a": "2"}})),
        );
        let mut world = World::new(&json!({}))
            .having(json!({"applications": [{"spec": {"ignoreDifferences": [rule]}}]}));
        world.expect(
            &write.and(&json!({"options": {"fieldManager": name}})),
            expected,
        );
    }
}

#[test]
fn a_release_record_is_guarded_without_secrets_in_match_and_other_secrets_are_not() {
    let policy = json!({"fields": null, "managers": [{"name": "helm", "preset": "Helm", "subjects": [{"kind": "User", "name": "ci"}]}]});
    for (type_, expected) in [
        ("helm.sh/release.v1", "Deny ReservedFieldManager"),
        ("Opaque", ""),
    ] {
        let write = TestWrite::new(
            "alice",
            &Value::Null,
            &with(bare(), &json!({"kind": "Secret", "type": type_})),
        );
        assert_eq!(
            to("secrets", write)
                .and(&json!({"options": {"fieldManager": "helm"}}))
                .under(&policy),
            expected
        );
    }
}
