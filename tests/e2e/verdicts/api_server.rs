//! What the API server does that would open a side door, or cause a wrong refusal.

use serde_json::{Value, json};

use super::play;
use crate::lab::objects::{
    APPS, FLUX, HPA, cfg, config_map, in_kustomization, namespace, owners, service, web, widget,
    widget_definition, with,
};
use crate::lab::{eventually, found};

#[test]
fn ownership_cannot_be_wiped_or_edited_away() {
    play(|scene| {
        scene.flux(&cfg()).passed();
        let alice = scene.by("alice");
        alice
            .patch(
                "configmaps/cfg",
                &json!({"metadata": {"managedFields": [{}]}}),
            )
            .denied(&["data.a"]);
        let removal =
            json!([{"op": "remove", "path": "/metadata/managedFields/0/fieldsV1/f:data"}]);
        alice.patch("configmaps/cfg", &removal).denied(&["data.a"]);
        // Applying the same value shares the field, and takes nothing.
        alice.apply("alice", &cfg()).passed();
        alice
            .apply("alice", &config_map("cfg", &json!({})))
            .passed();
    });
}

#[test]
fn the_merging_of_old_entries_is_no_conflict() {
    play(|scene| {
        scene
            .by("tuner")
            .send("POST", "configmaps?fieldManager=tuner", "json", &cfg())
            .passed();
        for number in 0..12 {
            let target = format!("configmaps/cfg?fieldManager=writer-{number}");
            scene
                .by("alice")
                .patch(&target, &json!({"data": {format!("k{number}"): "1"}}))
                .passed();
        }
        let stored = scene.get("configmaps/cfg");
        assert_eq!(owners(&stored, "data.a"), ["tuner"]);
        assert_ne!(owners(&stored, "data.k0"), ["writer-0"]);
    });
}

#[test]
fn scale_is_judged_as_its_parent() {
    play(|scene| {
        scene.flux(&web("app:1")).passed();
        scene.flux(&widget()).passed();
        let alice = scene.by("alice");
        alice
            .scale("deployments/web", "alice", 0)
            .denied(&["spec.replicas", APPS]);
        alice.scale("deployments/web", "alice", 2).passed();
        alice
            .scale("widgets/toy", "alice", 3)
            .denied(&["spec.size", APPS]);
        scene
            .by(HPA)
            .scale("deployments/web", "kube-controller-manager", 3)
            .passed();
        alice
            .scale("deployments/web", "alice", 4)
            .denied(&["held by hpa"]);

        alice
            .create(&with(&web("app:1"), &json!({"metadata": {"name": "free"}})))
            .passed();
        scene.by("bob").scale("deployments/free", "bob", 1).passed();
    });
}

#[test]
fn an_autoscaler_holds_replicas_at_and_after_zero() {
    play(|scene| {
        let keda = scene.by("system:serviceaccount:keda:keda-operator");
        scene.flux(&web("app:1")).passed();
        for replicas in [0, 1] {
            keda.scale("deployments/web", "keda", replicas).passed();
            assert_eq!(
                scene.flux(&web("app:1")).warned(&["spec.replicas"])["spec"]["replicas"],
                replicas
            );
        }
    });
}

#[test]
fn status_is_free_and_its_metadata_is_judged() {
    play(|scene| {
        let marked = json!({"metadata": {"annotations": {"team": "a"}, "labels": {"tier": "a"}}});
        for object in [web("app:1"), service(), namespace(&scene.namespace)] {
            scene.flux(&with(&object, &marked)).passed();
        }
        let alice = scene.by("alice");
        alice
            .annotate("deployments/web/status", &json!({"team": "b"}))
            .denied(&["metadata.annotations.team"]);
        for target in [
            "services/web/status",
            &format!("namespaces/{}/status", scene.namespace),
        ] {
            alice
                .patch(target, &json!({"metadata": {"labels": {"tier": "b"}}}))
                .denied(&["metadata.labels.tier"]);
        }
        let status = json!({"status": {"collisionCount": 1}, "spec": {"replicas": 9}});
        assert_eq!(
            alice.patch("deployments/web/status", &status).passed()["spec"]["replicas"],
            2
        );
    });
}

#[test]
fn an_empty_struct_is_open_and_an_atomic_map_is_closed() {
    play(|scene| {
        scene.flux(&web("app:1")).passed();
        scene.flux(&service()).passed();
        let limits = json!([{"op": "add", "path": "/spec/template/spec/containers/0/resources/limits", "value": {"cpu": "1"}}]);
        scene
            .by(super::OPERATOR)
            .patch("deployments/web", &limits)
            .passed();
        scene
            .by(super::OPERATOR)
            .patch("services/web", &json!({"spec": {"selector": {"b": "1"}}}))
            .denied(&["spec.selector"]);
    });
}

#[test]
fn string_data_is_data_and_no_value_is_ever_said() {
    play(|scene| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"pin": "old-value"}});
        scene.flux(&secret).passed();
        let mut said = String::new();
        for patch in [
            json!({"stringData": {"pin": "new-value"}}),
            json!({"data": {"pin": null}}),
        ] {
            said += &scene
                .by("alice")
                .patch("secrets/db", &patch)
                .denied(&["data.pin"]);
        }
        scene
            .by(super::OPERATOR)
            .patch("secrets/db", &json!({"stringData": {"other": "new-value"}}))
            .passed();
        scene.record(&json!({"reason": "FieldConflict"}));
        said.extend(["audit.jsonl", "diagnostics.log"].map(|log| scene.server.read(log)));
        said += &scene.get("events").to_string();
        assert!(
            !["old-value", "new-value", "b2xkLXZhbHVl", "bmV3LXZhbHVl"]
                .iter()
                .any(|value| said.contains(value))
        );
    });
}

#[test]
fn children_that_inherit_marks_are_free() {
    play(|scene| {
        let id = json!({"argocd.argoproj.io/tracking-id": format!("shop:apps/Deployment:{}/web", scene.namespace)});
        let deployment = with(&web("app:1"), &json!({"metadata": {"annotations": id}}));
        scene
            .by(super::ARGO)
            .apply("argocd-controller", &deployment)
            .passed();
        scene.flux(&service()).passed();
        let child = |resource: &str| {
            found(resource, || {
                scene.get(resource)["items"]
                    .get(0)
                    .map(|item| item["metadata"].clone())
            })
        };
        let (replica_set, endpoints) = (child("replicasets"), child("endpoints"));
        assert!(
            replica_set.to_string().contains("tracking-id")
                && endpoints.to_string().contains("fluxcd.io/name")
        );
        scene
            .by("alice")
            .delete(&format!(
                "replicasets/{}",
                replica_set["name"].as_str().unwrap()
            ))
            .allowed();
        scene.by("alice").delete("endpoints/web").allowed();
    });
}

#[test]
fn a_generated_name_is_taken_from_the_object() {
    play(|scene| {
        let unnamed = with(
            &cfg(),
            &json!({"metadata": {"name": null, "generateName": "job-"}}),
        );
        scene.by("alice").create(&unnamed).passed();
        let held = in_kustomization("apps", &unnamed);
        let flux = scene.by(FLUX);
        flux.send(
            "POST",
            "configmaps?fieldManager=kustomize-controller",
            "json",
            &held,
        )
        .passed();
        assert_eq!(
            scene.get("configmaps")["items"].as_array().map(Vec::len),
            Some(2)
        );
    });
}

#[test]
fn leases_are_never_guarded() {
    play(|scene| {
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "l"}, "spec": {"holderIdentity": "a"}});
        scene.flux(&lease).passed();
        scene
            .by("alice")
            .patch("leases/l", &json!({"spec": {"holderIdentity": "b"}}))
            .passed();
    });
}

#[test]
fn a_twelve_megabyte_review_is_judged() {
    play(|scene| {
        scene
            .flux(&config_map(
                "cfg",
                &json!({"a": "1", "page": "<".repeat(1_000_000)}),
            ))
            .passed();
        scene
            .by("alice")
            .patch("configmaps/cfg", &json!({"data": {"a": "2"}}))
            .denied(&["data.a"]);
    });
}

#[test]
fn decisions_reach_the_api_servers_own_audit_log() {
    play(|scene| {
        scene.flux(&cfg()).passed();
        scene.by("alice").delete("configmaps/cfg").denied(&[]);
        let (record, log) = (
            scene.record(&json!({"reason": "Claimed"})),
            scene.cluster.file("apiserver-audit.jsonl"),
        );
        let read = || {
            crate::lab::run(
                crate::lab::tenure(&["audit", "-o", "json", "-n", &scene.namespace]).arg(&log),
            )
        };
        let logged = found("the API server's record", || {
            serde_json::from_str::<Value>(&read().out).ok()
        });
        assert_eq!(logged, record);
    });
}

#[test]
fn a_bare_status_write_leaves_a_custom_resources_claim() {
    play(|scene| {
        let version = scene.flux(&widget()).passed()["metadata"]["resourceVersion"].take();
        let bare = with(
            &widget(),
            &json!({"spec": null, "metadata": {"resourceVersion": version}, "status": {"size": 1}}),
        );
        assert_eq!(
            scene
                .by("operator")
                .replace("widgets/toy/status", &bare)
                .passed()["status"]["size"],
            1
        );
        scene.by("alice").delete("widgets/toy").denied(&[APPS]);
    });
}

#[test]
fn a_held_zero_cannot_be_taken_by_applying_it() {
    play(|scene| {
        scene
            .flux(&with(&web("app:1"), &json!({"spec": {"replicas": 0}})))
            .passed();
        let scale = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "web"}, "spec": {"replicas": 0}});
        scene
            .by("alice")
            .send(
                "PATCH",
                "deployments/web/scale?force=true&fieldManager=alice",
                "apply-patch+yaml",
                &scale,
            )
            .passed();
        scene
            .by("alice")
            .scale("deployments/web", "alice", 3)
            .denied(&[APPS]);
    });
}

#[test]
fn a_copy_with_the_originals_entries_borrows_no_name() {
    play(|scene| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"pin": "1"}});
        let renamed = json!({"metadata": {"name": "copy", "uid": null, "resourceVersion": null}});
        scene
            .by("replicator")
            .create(&with(&scene.flux(&secret).passed(), &renamed))
            .passed();
    });
}

#[test]
fn an_upgraded_crd_refuses_no_unrelated_write() {
    play(|scene| {
        let group = format!("{}.example.com", scene.namespace);
        let define = |version: &str, map_type: &str| {
            let mut definition = with(
                &widget_definition(),
                &json!({"metadata": {"name": format!("toys.{group}")},
                "spec": {"group": group, "names": {"kind": "Toy", "plural": "toys"}}}),
            );
            let served = &mut definition["spec"]["versions"][0];
            served["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["settings"]["x-kubernetes-map-type"] =
                json!(map_type);
            let (older, stored) = (
                with(served, &json!({"name": "v1beta1", "storage": false})),
                served.clone(),
            );
            definition["spec"]["versions"] = if version == "v1" {
                json!([stored])
            } else {
                json!([stored, older])
            };
            scene.cluster.define(&definition);
        };
        let target = |version: &str, name: &str| {
            format!(
                "/apis/{group}/{version}/namespaces/{}/toys/{name}",
                scene.namespace
            )
        };
        define("v1beta1", "granular");
        for version in ["v1", "v1beta1"] {
            let toy = with(
                &widget(),
                &json!({"apiVersion": format!("{group}/{version}"), "kind": "Toy", "metadata": {"name": version}}),
            );
            let target = format!(
                "{}?fieldManager=kustomize-controller",
                target(version, version)
            );
            scene
                .by(FLUX)
                .send(
                    "PATCH",
                    &target,
                    "apply-patch+yaml",
                    &in_kustomization("apps", &toy),
                )
                .passed();
        }
        let dry_run = format!("{}?dryRun=All", target("v1", "v1"));
        eventually("the new kind to be guarded", || {
            !scene.by("alice").delete(&dry_run).is_allowed()
        });
        define("v1", "atomic");
        for name in ["v1", "v1beta1"] {
            eventually("the new schema", || {
                let stored = scene
                    .by("alice")
                    .annotate(
                        &target("v1", name),
                        &json!({"note": fastrand::u64(..).to_string()}),
                    )
                    .passed();
                owners(&stored, "spec.settings.a").is_empty()
            });
        }
        scene
            .by("alice")
            .patch(
                &target("v1", "v1"),
                &json!({"spec": {"settings": {"a": "2"}}}),
            )
            .denied(&["spec.settings"]);
    });
}
