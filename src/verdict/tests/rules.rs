//! The nine rules, scopes and modes.

use proptest::prelude::*;

use super::*;
use crate::fields::arbitrary::seeded;

#[test]
fn the_control_plane_is_known_by_name() {
    assert_verdicts(
        [
            ("system:kube-controller-manager", ""),
            (
                "system:serviceaccount:kube-system:generic-garbage-collector",
                "",
            ),
            ("system:node:a system:nodes", ""),
            ("backup", ""),
            ("system:node:a", REFUSED),
            ("system:serviceaccount:kube-system:addon", REFUSED),
            ("system:serviceaccount:shop:namespace-controller", REFUSED),
            ("root system:masters", REFUSED),
        ]
        .map(|(user, expected)| (hand_edit(user), expected)),
    );
}

#[test]
fn the_first_rule_that_decides_ends_it() {
    let (old, none) = (held(&json!({})), Value::Null);
    let as_flux = json!({"options": {"fieldManager": "kustomize-controller"}});
    let everything = with(
        with(tracked(), &marks("infra")),
        &json!({"data": {"a": "2"}}),
    );
    assert_verdicts([
        (
            TestWrite::edit("backup", &old, &everything).and(&as_flux),
            "",
        ),
        (
            hand_edit("alice")
                .and(&as_flux)
                .and(&json!({"dryRun": true})),
            "",
        ),
        (
            TestWrite::edit("alice", &old, &everything).and(&as_flux),
            "Deny ReservedFieldManager",
        ),
        (hand_edit(ARGO).and(&as_flux), "Deny ReservedFieldManager"),
        (
            TestWrite::edit("alice", &old, &everything),
            "Deny ForgedClaim",
        ),
        (
            TestWrite::new(FLUX, &none, &with(bare(), &tracked())),
            "Deny ForgedClaim",
        ),
        (TestWrite::new("ops", &old, &none), "Deny Claimed"),
        (
            TestWrite::new(
                "alice",
                &applied(bare(), "ops", &json!({"data": {"a": "1"}})),
                &none,
            ),
            "",
        ),
        (TestWrite::edit(ARGO, &old, &tracked()), "Deny Takeover"),
        (
            TestWrite::edit(FLUX, &old, &marks("infra")),
            "Deny Takeover",
        ),
        (
            TestWrite::edit(FLUX, &old, &json!({"metadata": {"labels": null}})),
            "",
        ),
        (
            TestWrite::edit(
                "alice",
                &old,
                &with(
                    annotations(&json!({"tenure.dev/x": ""})),
                    &json!({"data": {"a": "2"}}),
                ),
            ),
            r#"Deny MarkEdited metadata.annotations["tenure.dev/x"]"#,
        ),
        (hand_edit("alice"), REFUSED),
        (hand_edit(FLUX), ""),
    ]);
}

#[test]
fn an_inventory_is_closed_to_all_but_config_sync() {
    let inventory = json!({"apiVersion": "kpt.dev/v1alpha1", "kind": "ResourceGroup",
        "metadata": {"labels": {"cli-utils.sigs.k8s.io/inventory-id": "shop_cfg"}}});
    let inventory = with(bare(), &inventory);
    assert_verdicts([
        (
            TestWrite::new("alice", &Value::Null, &inventory),
            "Deny Claimed",
        ),
        (
            TestWrite::new(FLUX, &inventory, &Value::Null),
            "Deny Claimed",
        ),
        (TestWrite::new(SYNC, &inventory, &Value::Null), ""),
        (
            TestWrite::new(
                "alice",
                &with(inventory, &json!({"metadata": {"name": "other"}})),
                &Value::Null,
            ),
            "",
        ),
    ]);
}

#[test]
fn a_hand_over_gives_the_old_holders_fields_and_no_others() {
    let to = |name: &str| {
        applied(
            held(&annotations(&json!({"tenure.dev/hand-over-to": name}))),
            "ops",
            &json!({"data": {"o": "1"}}),
        )
    };
    let take = |name, data: Value| {
        TestWrite::edit(ARGO, &to(name), &with(tracked(), &json!({"data": data})))
    };
    let self_granted = with(
        tracked(),
        &annotations(&json!({"tenure.dev/hand-over-to": "argocd"})),
    );
    assert_verdicts([
        (take("argocd", json!({"a": "2"})), "Allow HandedOver"),
        (take("argocd:app", json!({})), "Allow HandedOver"),
        (take("argocd:other", json!({})), "Deny Takeover"),
        (
            take("argocd", json!({"a": "2", "o": "2"})),
            "Deny FieldConflict data.o",
        ),
        (
            TestWrite::edit(ARGO, &held(&json!({})), &self_granted),
            "Deny Takeover",
        ),
    ]);
}

#[test]
fn of_two_claims_the_one_it_is_offered_to_holds_then_the_higher_then_the_first() {
    let both = |more: &Value| applied(held(more), "argocd-controller", &tracked());
    let higher = json!({"fields": null, "managers": [{"name": "flux", "preset": "Flux"}, {"name": "argocd", "preset": "ArgoCD", "precedence": 1}]});
    for (object, policy, holder) in [
        (both(&json!({})), json!({}), FLUX),
        (both(&json!({})), higher.clone(), ARGO),
        (
            both(&annotations(&json!({"tenure.dev/hand-over-to": "flux"}))),
            higher,
            FLUX,
        ),
    ] {
        for user in [FLUX, ARGO] {
            let expected = if user == holder {
                DELETED
            } else {
                "Deny Claimed"
            };
            assert_eq!(
                TestWrite::new(user, &object, &Value::Null).under(&policy),
                expected,
                "{user} under {policy}"
            );
        }
    }
}

#[test]
fn each_conflict_is_resolved_by_the_first_rule_that_lists_the_writer() {
    let edit = |user, data: Value| {
        TestWrite::edit(
            user,
            &held(&json!({"status": {"a": 1}})),
            &json!({"data": data, "status": {"a": 2}}),
        )
    };
    assert_verdicts([
        (
            edit(OPERATOR, json!({"free": "1"})),
            "Allow Unheld data.free",
        ),
        (edit("alice", json!({"a": null})), REFUSED),
        (
            edit("alice", json!({"open": "2"})),
            "Allow Overridden data.open",
        ),
        (
            edit("ops", json!({"open": "2"})),
            "Deny FieldConflict data.open",
        ),
        (
            edit("alice", json!({"kept": "2", "open": "2"})),
            "Defer Deferred data.kept data.open",
        ),
        (
            edit("alice", json!({"a": "2", "kept": "2"})),
            "Deny FieldConflict data.a data.kept",
        ),
        // Argo CD does not claim this object, so the next owner stands.
        (
            edit(ARGO, json!({"argos": "1"})),
            "Deny FieldConflict data.argos",
        ),
        (edit("ops", json!({"argos": "1"})), ""),
        (
            TestWrite::edit(
                "alice",
                &applied(bare(), "kustomize-controller", &json!({"data": {"a": "1"}})),
                &json!({"data": null}),
            ),
            "",
        ),
    ]);
}

#[test]
fn a_policy_guards_only_what_it_matches() {
    let of =
        |group: &str, resource: &str| json!({"resource": {"group": group, "resource": resource}});
    let placed = |namespace: Value| json!({"oldObject": {"metadata": {"namespace": namespace}}});
    for (matches, request, is_guarded) in [
        (json!({}), of("", "secrets"), false),
        (json!({"resources": ["sec*"]}), of("", "secrets"), false),
        (json!({"resources": ["secrets"]}), of("", "secrets"), true),
        (
            json!({"resources": ["*.example.com"]}),
            of("example.com", "toys"),
            true,
        ),
        (
            json!({"resources": ["deployments.apps"]}),
            of("", "configmaps"),
            false,
        ),
        (
            json!({"resources": ["leases"]}),
            of("coordination.k8s.io", "leases"),
            false,
        ),
        (json!({"resources": ["nodes"]}), of("", "nodes"), false),
        (json!({}), of("tenure.dev", "ownershippolicies"), false),
        (json!({}), placed(json!("tenure-system")), false),
        (json!({}), placed(Value::Null), true),
        (json!({"namespaces": ["*"]}), placed(Value::Null), false),
        (
            json!({"namespaces": ["cfg"]}),
            with(of("", "namespaces"), &placed(Value::Null)),
            true,
        ),
        (
            json!({"namespaces": ["sh*"], "excludeNamespaces": ["shop"]}),
            json!({}),
            false,
        ),
        (
            json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}, "names": ["c*"]}),
            json!({}),
            true,
        ),
        (
            json!({"namespaceSelector": {"matchLabels": {"env": "dev"}}}),
            json!({}),
            false,
        ),
        (json!({"names": ["other"]}), json!({}), false),
    ] {
        let verdict = hand_edit("alice")
            .and(&request)
            .under(&json!({"match": matches}));
        assert_eq!(
            verdict,
            if is_guarded { REFUSED } else { "" },
            "{matches} and {request}"
        );
    }
}

#[test]
fn modes_and_policies_add_up_and_one_denial_denies() {
    let (warn, audit) = (json!({"mode": "Warn"}), json!({"mode": "Audit"}));
    let (defers, strict) = (json!({}), json!({"fields": null}));
    let write = TestWrite::edit("alice", &held(&json!({})), &json!({"data": {"kept": "2"}}));
    // Whether it is patched and denied, and how many warnings and records there are.
    for (patches, expected) in [
        (vec![defers.clone()], (true, false, 1, 1)),
        (vec![defers.clone(), defers.clone()], (true, false, 2, 2)),
        (vec![defers, strict], (false, true, 0, 2)),
        (
            vec![warn.clone(), warn, audit.clone()],
            (false, false, 2, 3),
        ),
        (vec![audit], (false, false, 0, 1)),
    ] {
        let policies = policies(&patches);
        let (first, second) = (
            write.answer(Route::Mutate, &policies),
            write.mutated(&policies).answer(Route::Validate, &policies),
        );
        assert!(first.denial.is_none() && second.patch.is_empty());
        let counts = (
            first.warnings.len() + second.warnings.len(),
            first.decisions.len() + second.decisions.len(),
        );
        assert_eq!(
            (
                !first.patch.is_empty(),
                second.denial.is_some(),
                counts.0,
                counts.1
            ),
            expected,
            "{patches:?}"
        );
    }
    let unpatched = write
        .answer(Route::Validate, &policies(&[json!({})]))
        .denial
        .unwrap()
        .message;
    assert!(
        unpatched.contains("check Tenure's mutating webhook"),
        "{unpatched}"
    );
}

#[test]
fn a_refusal_lists_fifty_fields_and_keeps_names_as_text() {
    let data: Value = (0..60)
        .map(|number| (format!("k{number:02}\u{1b}"), "value"))
        .collect();
    let write = TestWrite::edit(
        "alice",
        &applied(bare(), "ops", &json!({"data": data})),
        &json!({"data": null}),
    );
    let refusal = write
        .answer(Route::Validate, &policies(&[json!({})]))
        .denial
        .unwrap()
        .message;
    assert_eq!(refusal.matches("field: data[").count(), 50);
    assert!(
        refusal.contains("and 10 more")
            && !refusal.contains("value")
            && !refusal.contains('\u{1b}'),
        "{refusal}"
    );
}

fn spec() -> impl Strategy<Value = Value> {
    let map = || prop::collection::btree_map("[a-c]", 0..3u8, 0..4);
    let list = prop::collection::btree_map("[a-d]", map(), 0..4)
        .prop_map(Vec::from_iter)
        .prop_shuffle();
    (map(), list, prop::collection::vec(0..2u8, 0..3)).prop_map(|(map, list, atomic)| {
        let list: Value = list.into_iter().map(|(name, fields)| with(json!(fields), &json!({"name": name}))).collect();
        let parts = [("map", json!(map)), ("list", list), ("atomic", json!(atomic))];
        json!({"spec": parts.into_iter().filter(|(_, part)| *part != json!({}) && *part != json!([])).collect::<Value>()})
    })
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn after_a_defer_patch_the_holder_has_its_fields_and_nothing_is_deferred(declared in spec(), written in spec(), wipes: bool) {
        let policies = policies(&[json!({"fields": [{"path": "spec", "onConflict": "Defer"}]})]);
        prop_assume!(declared["spec"] != json!({}));
        let old = applied(bare(), "ops", &declared);
        let mut new = with(old.clone(), &json!({"metadata": {"managedFields": (!wipes).then_some(&old["metadata"]["managedFields"])}}));
        new["spec"] = with(written["spec"].clone(), &json!({"free": 1}));

        let patched = TestWrite::new("alice", &old, &new).mutated(&policies);
        let (second, object) = (patched.answer(Route::Mutate, &policies), &patched.0["object"]);
        prop_assert!(second.patch.is_empty() && patched.answer(Route::Validate, &policies).decisions.is_empty());
        prop_assert_eq!((&object["spec"]["free"], &object["metadata"]), (&json!(1), &old["metadata"]));
        let held: FieldSet = old["metadata"]["managedFields"][0]["fieldsV1"].to_string().parse()?;
        for path in held.paths().iter().filter(|path| !path.find(&old).unwrap().is_object()) {
            prop_assert_eq!(path.find(object), path.find(&old), "{}", path);
        }
    }
}
