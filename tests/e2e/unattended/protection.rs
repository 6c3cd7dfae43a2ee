//! What waits for Tenure while it is down because it could destroy a protected object, and all that
//! does not.

use serde_json::{Value, json};

use crate::lab::objects::{
    FLUX, cfg, flux_policy, namespace, open_definition, policy, volume, web, widget, with,
};
use crate::lab::{Api, Cluster, Reply, eventually, run, run_with_input};

const OPERATOR: &str = "system:serviceaccount:tools:operator";
const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
const DATA: &str = "persistentvolumeclaims/data";

pub fn protecting(items: &Value) -> Value {
    let spec = json!({"breakGlass": [{"kind": "User", "name": "oncall"}], "deletions": {"protect": items}});
    with(&flux_policy(), &json!({"spec": spec}))
}

pub fn volumes() -> Value {
    json!([{"resources": ["persistentvolumeclaims"]}])
}

fn metadata(metadata: &Value) -> Value {
    json!({"metadata": metadata})
}

fn owner(kind: &str) -> Value {
    metadata(
        &json!({"ownerReferences": [{"apiVersion": "v1", "kind": kind, "name": "o", "uid": "1"}]}),
    )
}

/// A dry run of a patch, or of the deletion if that is null.
fn attempt(api: &Api<'_>, target: &str, patch: &Value) -> Reply {
    let target = format!("{target}?dryRun=All");
    if patch.is_null() {
        api.delete(&target)
    } else {
        api.patch(&target, patch)
    }
}

#[track_caller]
fn waits(reply: &Reply) -> bool {
    assert!(
        reply.is_allowed()
            || reply
                .message()
                .contains(r#"calling webhook "protects-from-deletion"#),
        "{reply:?}"
    );
    !reply.is_allowed()
}

#[test]
fn only_what_could_destroy_a_protected_object_waits_in_an_outage() {
    // With no controllers, nothing here changes by itself.
    let (cluster, replica) = Cluster::start().with_tenure();
    cluster.define(&open_definition("Gadget", "example.com"));
    let prod = metadata(&json!({"labels": {"env": "prod"}}));
    let items = json!([{"resources": ["persistentvolumeclaims"], "namespaces": ["shop"]},
        {"resources": ["widgets.example.com"], "namespaceSelector": {"matchLabels": {"env": "prod"}}},
        {"resources": ["configmaps", "clusterroles"], "names": ["cfg"], "objectSelector": {"matchLabels": {"env": "prod"}}, "excludeNamespaces": ["sandbox"]}]);
    cluster.adopt(&protecting(&items));
    cluster
        .admin()
        .create(&policy("plain", &json!({"mode": "Audit"})))
        .allowed();
    cluster
        .admin()
        .create(&with(&namespace("shop"), &prod))
        .allowed();
    let (shop, sandbox) = (cluster.within("shop"), cluster.namespace("sandbox"));
    let deletable = metadata(&json!({"annotations": {"tenure.dev/deletable": "true"}}));
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "cfg"}});
    shop.create(&with(&role, &prod)).allowed();
    for team in [&shop, &sandbox] {
        let volumes = [
            volume("data"),
            with(&volume("scratch"), &owner("Pod")),
            with(&volume("owned"), &owner("Secret")),
        ];
        for object in volumes.into_iter().chain([
            with(&volume("marked"), &deletable),
            widget(),
            with(&cfg(), &prod),
        ]) {
            team.create(&object).allowed();
        }
        team.flux(&web("app:1")).passed();
    }
    eventually("the guard", || {
        attempt(&shop, DATA, &Value::Null).status == 403
    });
    drop(replica);

    let (gone, without_the_label) = (Value::Null, metadata(&json!({"labels": {"env": null}})));
    let relabelled = metadata(&json!({"labels": {"team": "a"}}));
    let provisioned = metadata(
        &json!({"annotations": {"volume.kubernetes.io/selected-node": "a"}, "finalizers": ["a/b"]}),
    );
    let of_the_status = json!({"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}});
    let namespace_controller = "system:serviceaccount:kube-system:namespace-controller";
    let rows = [
        (&shop, "oncall", DATA, &gone, true),
        (&shop, FLUX, "persistentvolumeclaims", &gone, true),
        (
            &shop,
            COLLECTOR,
            "persistentvolumeclaims/owned",
            &gone,
            true,
        ),
        (
            &shop,
            "system:kube-controller-manager",
            "persistentvolumeclaims/owned",
            &gone,
            true,
        ),
        (
            &shop,
            "system:kube-controller-manager",
            "persistentvolumeclaims",
            &gone,
            false,
        ),
        (&shop, namespace_controller, DATA, &gone, false),
        (
            &shop,
            COLLECTOR,
            "persistentvolumeclaims/scratch",
            &gone,
            false,
        ),
        (
            &shop,
            "alice",
            "persistentvolumeclaims/marked",
            &gone,
            false,
        ),
        (&sandbox, "alice", DATA, &gone, false),
        (&shop, "oncall", DATA, &deletable, true),
        (
            &shop,
            "alice",
            "persistentvolumeclaims/data/status",
            &deletable,
            true,
        ),
        (&shop, "alice", DATA, &owner("Pod"), true),
        (&shop, OPERATOR, DATA, &owner("Secret"), false),
        (&shop, OPERATOR, DATA, &provisioned, false),
        (&shop, OPERATOR, DATA, &relabelled, false),
        (
            &shop,
            OPERATOR,
            "persistentvolumeclaims/data/status",
            &of_the_status,
            false,
        ),
        (&shop, "alice", "widgets/toy", &gone, true),
        (&sandbox, "alice", "widgets/toy", &gone, false),
        (&shop, "alice", "configmaps/cfg", &without_the_label, true),
        (&shop, "alice", "configmaps/cfg", &relabelled, false),
        (&sandbox, "alice", "configmaps/cfg", &gone, false),
        (&shop, "alice", "clusterroles/cfg", &gone, true),
        (&shop, "alice", "clusterroles/cfg", &without_the_label, true),
        (&shop, "alice", "clusterroles/view", &gone, false),
        (&shop, FLUX, "deployments/web", &gone, false),
        (&shop, "oncall", "namespaces/shop", &gone, true),
        (&shop, "alice", "namespaces/shop", &without_the_label, true),
        (
            &shop,
            "alice",
            "namespaces/shop/status",
            &without_the_label,
            true,
        ),
        (&shop, "alice", "namespaces/shop", &relabelled, false),
        (&shop, "alice", "namespaces/sandbox", &gone, false),
        (&shop, "alice", "namespaces/tenure-system", &gone, false),
        (
            &shop,
            "alice",
            "customresourcedefinitions/widgets.example.com",
            &gone,
            true,
        ),
        (
            &shop,
            "alice",
            "customresourcedefinitions/gadgets.example.com",
            &gone,
            false,
        ),
        (
            &shop,
            FLUX,
            "customresourcedefinitions/ownershippolicies.tenure.dev",
            &gone,
            false,
        ),
        (&shop, FLUX, "ownershippolicies/gitops", &gone, true),
        (&shop, "alice", "ownershippolicies/gitops", &gone, false),
        (&shop, FLUX, "ownershippolicies/plain", &gone, false),
    ];
    let tenure = |words: &str| {
        cluster
            .within("tenure-system")
            .tenure(&words.split(' ').collect::<Vec<_>>())
    };
    for suspension in ["resume", "suspend --reason=INC-1"] {
        run(&mut tenure(suspension)).succeeded();
        for (team, user, target, patch, expected) in rows {
            assert_eq!(
                waits(&attempt(&team.by(user), target, patch)),
                expected,
                "{user} {} {target} {patch}",
                team.namespace
            );
        }
    }

    // A deploy, a resize and a drain.
    shop.flux(&web("app:2")).passed();
    shop.by(OPERATOR)
        .patch(&format!("{DATA}/status"), &of_the_status)
        .passed();
    let to_evict = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": web("app:1")["spec"]["template"]["spec"]});
    shop.flux(&to_evict).passed();
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}});
    shop.by("alice")
        .send("POST", "pods/a/eviction", "json", &eviction)
        .passed();
    grow_a_volume(&shop);

    let lifting = || tenure("suspend --reason=teardown --deletions");
    for answer in ["", "n\n"] {
        run_with_input(&mut lifting(), answer)
            .ended(2)
            .says(&["cannot be undone", "nothing was suspended"]);
    }
    assert!(waits(&attempt(&shop, DATA, &gone)));
    run_with_input(&mut lifting(), "yes\n").succeeded();
    eventually("all to pass", || {
        rows.iter()
            .all(|(team, user, target, patch, _)| !waits(&attempt(&team.by(user), target, patch)))
    });
    run(&mut tenure("resume")).succeeded();
    eventually("protection to return", || {
        waits(&attempt(&shop, DATA, &gone))
    });
}

fn grow_a_volume(shop: &Api<'_>) {
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "growing"},
        "provisioner": "example.com/disk", "allowVolumeExpansion": true});
    shop.send(
        "POST",
        "/apis/storage.k8s.io/v1/storageclasses",
        "json",
        &class,
    )
    .allowed();
    let (operator, target) = (shop.by(OPERATOR), "persistentvolumeclaims/growing");
    operator
        .create(&with(
            &volume("growing"),
            &json!({"spec": {"storageClassName": "growing"}}),
        ))
        .passed();
    operator
        .patch(target, &json!({"spec": {"volumeName": "pv"}}))
        .passed();
    operator
        .patch(
            &format!("{target}/status"),
            &json!({"status": {"phase": "Bound"}}),
        )
        .passed();
    let larger = json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}});
    eventually("the resize", || {
        shop.by("alice").patch(target, &larger).is_allowed()
    });
}

#[test]
fn hundreds_of_protecting_policies_are_registered() {
    let (cluster, replica) = Cluster::start().with_tenure();
    let of_a_team = |number: usize| {
        let selector = json!({"matchLabels": {"team": number.to_string()}});
        let spec = json!({"match": {"namespaces": [format!("team-{number}-*")], "namespaceSelector": selector}});
        with(
            &protecting(&volumes()),
            &json!({"metadata": {"name": format!("team-{number}")}, "spec": spec}),
        )
    };
    crate::lab::at_once(4, 200, |number| {
        cluster.admin().create(&of_a_team(number)).allowed()
    });
    cluster.adopt(&of_a_team(200));
    cluster
        .admin()
        .create(&with(
            &namespace("team-200-a"),
            &metadata(&json!({"labels": {"team": "200"}})),
        ))
        .allowed();
    let (team, other) = (cluster.within("team-200-a"), cluster.namespace("other"));
    for api in [&team, &other] {
        api.create(&volume("data")).allowed();
    }
    eventually("the guard", || {
        attempt(&team, DATA, &Value::Null).status == 403
    });
    drop(replica);
    assert_eq!(
        [&team, &other].map(|api| waits(&attempt(api, DATA, &Value::Null))),
        [true, false]
    );
    assert!(waits(&attempt(
        &team,
        "namespaces/team-200-a",
        &Value::Null
    )));
}

#[test]
fn a_stale_watch_refuses_and_never_allows() {
    let (cluster, _replica) = Cluster::start().with_controllers().with_tenure();
    cluster.adopt(&protecting(&volumes()));
    let shop = cluster.namespace("shop");
    eventually("an empty namespace to be free to go", || {
        attempt(&shop, "namespaces/shop", &Value::Null).is_allowed()
    });
    shop.create(&volume("data")).allowed();
    shop.delete("namespaces/shop").denied(&["[Contains]", DATA]);
}

#[test]
fn one_tenants_objects_stop_no_watch() {
    let cluster = Cluster::start();
    cluster.install();
    let shop = cluster.namespace("shop");
    let entry = json!({"manager": "m", "operation": "Apply", "apiVersion": "v1", "time": "9999-12-31T23:59:59Z",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:labels": {"f:x": {}}}}});
    shop.patch(
        "namespaces/shop",
        &metadata(&json!({"managedFields": [entry]})),
    )
    .allowed();
    let names = json!({"names": ["*".repeat(1_000_000)]});
    let exception = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "OwnershipException", "metadata": {"name": "e"},
        "spec": {"reason": "x", "fields": [{"path": "spec.replicas", "onConflict": "Override", "match": names}]}});
    assert_eq!(shop.create(&exception).status, 422);
    let _replica = cluster.start_replica();
    cluster.adopt(&protecting(&volumes()));
    shop.create(&volume("data")).allowed();
    eventually("the guard", || {
        attempt(&shop, DATA, &Value::Null).status == 403
    });
    run(&mut shop.tenure(&["who", "namespace/shop"])).succeeded();
}

#[test]
fn a_secrets_digest_has_a_key_that_the_replicas_share_and_goes_with_the_unlock() {
    let (cluster, _replica) = Cluster::start().with_tenure();
    cluster.adopt(&with(
        &protecting(&volumes()),
        &json!({"spec": {"match": {"resources": ["secrets"]}}}),
    ));
    let (oncall, own) = (
        cluster.namespace("shop").by("oncall"),
        cluster.within("tenure-system"),
    );
    let key = || {
        own.find("secrets/tenure-tls")
            .map(|mut secret| secret["data"]["digest.key"].take())
            .unwrap_or_default()
    };
    let first = key();
    own.delete("secrets/tenure-tls").allowed();
    eventually("the same key to be stored again", || {
        first.is_string() && key() == first
    });

    oncall
        .flux(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"password": "b2xk"}}))
        .passed();
    eventually("an unlock", || {
        run(&mut oncall.tenure(&["unlock", "secret/db", "--reason=INC-1"])).code == Some(0)
    });
    let rotated = oncall
        .patch("secrets/db", &json!({"data": {"password": "bmV3"}}))
        .warned(&["[Unlocked]"]);
    let plain = ring::digest::digest(&ring::digest::SHA256, br#""b2xk""#);
    let plain = format!(
        "{:08x}",
        u32::from_be_bytes(plain.as_ref()[..4].try_into().unwrap())
    );
    let noted = rotated["metadata"].to_string();
    assert!(
        noted.contains("tenure-share") && !noted.contains(&plain),
        "{noted}"
    );
    run(&mut oncall.tenure(&["lock", "secret/db"])).succeeded();
    assert!(
        !oncall.get("secrets/db")["metadata"]
            .to_string()
            .contains("tenure-share")
    );
}
