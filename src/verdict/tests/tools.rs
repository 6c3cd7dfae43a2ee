//! What kapp, Pulumi, Fleet, OLM and Kyverno write, and one tool that is installed twice.

use super::*;

const CI: &str = "system:serviceaccount:ci:deployer";
const FLEET: &str = "system:serviceaccount:cattle-fleet-system:fleet-agent";
const OLM: &str = "system:serviceaccount:olm:olm-operator-serviceaccount";
const KYVERNO: &str = "system:serviceaccount:kyverno:kyverno-background-controller";
const HANDED_OVER: &str = "Allow HandedOver";

fn with_managers(managers: &Value) -> World {
    World::new(&json!({"fields": null, "managers": managers}))
}

fn with_the_tools() -> World {
    let ci = json!([{"kind": "User", "name": CI}]);
    with_managers(&json!([{"name": "kapp", "preset": "Kapp", "subjects": ci},
        {"name": "pulumi", "preset": "Pulumi", "subjects": ci}, {"name": "helm", "preset": "Helm", "subjects": ci},
        {"name": "fleet", "preset": "Fleet"}, {"name": "olm", "preset": "OLM"},
        {"name": "kyverno", "preset": "Kyverno"}, {"name": "flux", "preset": "Flux"}]))
}

/// The ConfigMap as `field_manager` has written it.
fn made(field_manager: &str, metadata: &Value, value: &str) -> Value {
    applied(
        bare(),
        field_manager,
        &json!({"metadata": metadata, "data": {"a": value}}),
    )
}

fn under(field_manager: &str, write: TestWrite) -> TestWrite {
    write.and(&json!({"options": {"fieldManager": field_manager}}))
}

fn of_kapp(app: &str) -> Value {
    json!({"labels": {"kapp.k14s.io/app": app}, "annotations": {"kapp.k14s.io/identity": "v1;shop//ConfigMap/cfg;v1"}})
}

fn of_fleet(release: &str) -> Value {
    json!({"annotations": {"objectset.rio.cattle.io/id": format!("default-{release}"),
        "meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": "shop"}})
}

fn of_olm(version: &str) -> Value {
    json!({"labels": {"olm.owner": version, "olm.owner.namespace": "shop", "olm.owner.kind": "ClusterServiceVersion"}})
}

fn of_kyverno(policy: &str) -> Value {
    json!({"labels": {"generate.kyverno.io/policy-name": policy, "generate.kyverno.io/policy-namespace": ""}})
}

#[test]
fn each_tool_makes_changes_and_prunes_its_objects_and_a_person_is_sent_to_it() {
    for (user, name, metadata, holder, help) in [
        (CI, "kapp", of_kapp("17"), "kapp:17", "kapp.k14s.io/app=17"),
        (
            CI,
            "pulumi-kubernetes-5f1c0a9e",
            json!({}),
            "pulumi",
            "pulumi up",
        ),
        (CI, "pulumi-kubernetes", json!({}), "pulumi", "pulumi up"),
        (
            FLEET,
            "fleetagent",
            of_fleet("web"),
            "fleet:shop/web",
            "Fleet bundle",
        ),
        (
            OLM,
            "olm",
            of_olm("db.v1"),
            "olm:ClusterServiceVersion/shop/db.v1",
            "Subscription",
        ),
        (
            OLM,
            "catalog",
            of_olm("db.v1"),
            "olm:ClusterServiceVersion/shop/db.v1",
            "Subscription",
        ),
        (
            KYVERNO,
            "Kyverno",
            of_kyverno("quota"),
            "kyverno:quota",
            "Kyverno policy quota",
        ),
        (
            KYVERNO,
            "kyverno-generate",
            of_kyverno("quota"),
            "kyverno:quota",
            "Kyverno policy quota",
        ),
    ] {
        let (mut world, old, new) = (
            with_the_tools(),
            made(name, &metadata, "1"),
            made(name, &metadata, "2"),
        );
        world.expect(&under(name, TestWrite::new(user, &Value::Null, &old)), "");
        world.expect(&under(name, TestWrite::new(user, &old, &new)), "");
        let said = world
            .expect(
                &TestWrite::edit("alice", &old, &json!({"data": {"a": "2"}})),
                REFUSED,
            )
            .said;
        assert!(
            said.contains(&format!("held by {holder}")) && said.contains(help),
            "{said}"
        );
        world.expect(
            &under(name, TestWrite::new("alice", &old, &new)),
            "Deny ReservedFieldManager",
        );
        world.expect(&TestWrite::new("alice", &old, &Value::Null), "Deny Claimed");
        world.expect(&TestWrite::new(user, &old, &Value::Null), DELETED);
    }
}

#[test]
fn an_upgrade_is_no_takeover_and_a_second_app_is() {
    let suffixed = |suffix| format!("pulumi-kubernetes-{suffix}");
    for (user, [before, after], [old, new], expected) in [
        (OLM, ["olm"; 2], ["db.v1", "db.v2"].map(of_olm), HANDED_OVER),
        (
            KYVERNO,
            ["background-controller", "Kyverno"],
            ["quota", "quota"].map(of_kyverno),
            "",
        ),
        (
            KYVERNO,
            ["Kyverno"; 2],
            ["quota", "renamed"].map(of_kyverno),
            HANDED_OVER,
        ),
        (
            CI,
            [&*suffixed("5f1c0a9e"), &*suffixed("77d3b2c1")],
            [json!({}), json!({})],
            "",
        ),
        (CI, ["kapp"; 2], ["17", "18"].map(of_kapp), "Deny Takeover"),
        (
            FLEET,
            ["fleetagent"; 2],
            ["web", "blog"].map(of_fleet),
            "Deny Takeover",
        ),
    ] {
        let write = TestWrite::new(user, &made(before, &old, "1"), &made(after, &new, "2"));
        with_the_tools().expect(&under(after, write), expected);
    }
    let over_fluxs = applied(
        held(&json!({})),
        "olm",
        &json!({"metadata": of_olm("db.v1")}),
    );
    with_the_tools().expect(
        &TestWrite::new(OLM, &held(&json!({})), &over_fluxs),
        "Deny Takeover",
    );
}

#[test]
fn what_only_looks_like_a_tools_object_is_free() {
    for object in [
        made(
            "kube-controller-manager",
            &json!({"labels": {"kapp.k14s.io/app": "17"}}),
            "1",
        ),
        made(
            "deploy@node",
            &json!({"annotations": {"objectset.rio.cattle.io/id": ""}}),
            "1",
        ),
        made(
            "Kyverno",
            &json!({"labels": {"generate.kyverno.io/clone-source": ""}}),
            "1",
        ),
    ] {
        with_the_tools().expect(&TestWrite::new("alice", &object, &Value::Null), "");
    }
}

#[test]
fn kapp_orphans_and_kyverno_clones() {
    let mut world = with_the_tools();
    let orphaned =
        json!({"metadata": {"labels": {"kapp.k14s.io/app": null, "kapp.k14s.io/orphaned": ""}}});
    let write = TestWrite::edit(CI, &made("kapp", &of_kapp("17"), "1"), &orphaned);
    let orphan = world.expect(&under("kapp", write), "").object;
    world.expect(&TestWrite::new("alice", &orphan, &Value::Null), "");

    // A clone has the labels of its source, which Flux holds.
    let clone = made(
        "Kyverno",
        &with(of_kyverno("copy"), &marks("apps")["metadata"]),
        "1",
    );
    world.expect(&TestWrite::new(KYVERNO, &Value::Null, &clone), "");
    assert!(
        world
            .expect(&TestWrite::new(FLUX, &clone, &Value::Null), "Deny Claimed")
            .said
            .contains("kyverno:copy")
    );
}

fn with_two_installations(first: Option<&str>) -> World {
    with_managers(
        &json!([{"name": "blue", "preset": "ArgoCD", "installation": first},
        {"name": "green", "preset": "ArgoCD", "installation": "green", "help": "ask for {instance} in #green",
            "subjects": [{"kind": "User", "name": OPERATOR}]}]),
    )
}

fn synced_by(id: Option<&str>) -> Value {
    let marks = with(
        tracked(),
        &annotations(&json!({"argocd.argoproj.io/installation-id": id})),
    );
    made("argocd-controller", &marks["metadata"], "1")
}

#[test]
fn two_installations_keep_off_each_others_objects() {
    for id in [Some("blue"), None] {
        let (mut world, blues, greens) = (
            with_two_installations(id),
            synced_by(id),
            synced_by(Some("green")),
        );
        let mut sync = |user, old: &Value, new: &Value, expected| {
            world
                .expect(
                    &under("argocd-controller", TestWrite::new(user, old, new)),
                    expected,
                )
                .said
        };
        sync(ARGO, &Value::Null, &blues, "");
        sync(OPERATOR, &Value::Null, &greens, "");
        sync(ARGO, &Value::Null, &greens, "Deny ForgedClaim");
        assert!(sync(OPERATOR, &blues, &greens, "Deny Takeover").contains("held by blue:app"));
        assert!(
            sync(ARGO, &greens, &Value::Null, "Deny Claimed").contains("ask for app in #green")
        );
        let moved = TestWrite::edit(
            "alice",
            &greens,
            &annotations(&json!({"argocd.argoproj.io/installation-id": "other"})),
        );
        assert!(world.send(&moved).verdicts.starts_with("Deny"));
    }
}

#[test]
fn an_object_that_is_handed_to_the_other_installation_keeps_its_entry() {
    let offer = annotations(&json!({"tenure.dev/hand-over-to": "green"}));
    let write = TestWrite::new(
        OPERATOR,
        &with(synced_by(Some("blue")), &offer),
        &with(synced_by(Some("green")), &offer),
    );
    let outcome = with_two_installations(Some("blue"))
        .expect(&under("argocd-controller", write), HANDED_OVER);
    assert_eq!(outcome.object, synced_by(Some("green")));
}
