//! Who holds a field, and what each `onConflict` does.

use serde_json::{Value, json};

use super::play;
use crate::lab::objects::{
    APPS, FLUX, HPA, cfg, config_map, in_kustomization, owners, web, widget, with,
};
use crate::lab::run_with_input;

#[test]
fn a_rules_owner_holds_a_field_before_it_exists() {
    play(|scene| {
        scene.by("alice").create(&cfg()).passed();
        scene
            .by("alice")
            .patch("configmaps/cfg", &json!({"data": {"motd": "hi"}}))
            .denied(&["data.motd", "ops"]);
        scene
            .by("ops-1")
            .patch("configmaps/cfg", &json!({"data": {"motd": "hi"}}))
            .passed();
        scene
            .flux(&config_map("cfg", &json!({"motd": "bye"})))
            .denied(&["data.motd", "held by ops"]);
        scene
            .by("alice")
            .patch("configmaps/cfg", &json!({"data": null}))
            .denied(&["data.motd"]);
    });
}

#[test]
fn a_manager_without_marks_holds_what_its_entries_own() {
    play(|scene| {
        scene.flux(&cfg()).passed();
        scene
            .by("tuner")
            .apply("tuner", &config_map("cfg", &json!({"t": "1"})))
            .passed();
        scene
            .flux(&config_map("cfg", &json!({"a": "1", "t": "2"})))
            .denied(&["data.t", "held by tuner"]);
        let both = scene.by(super::OPERATOR).patch(
            "configmaps/cfg",
            &json!({"data": {"a": "2", "t": null, "free": "1"}}),
        );
        let message = both.denied(&[&format!("data.a ({APPS})"), "data.t (tuner)"]);
        assert!(!message.contains("data.free"));
    });
}

#[test]
fn override_allows_and_one_error_denies_the_lot() {
    play(|scene| {
        scene
            .flux(&config_map(
                "cfg",
                &json!({"a": "1", "open": "1", "kept": "1"}),
            ))
            .passed();
        let edit = |data: Value| {
            scene
                .by(super::OPERATOR)
                .patch("configmaps/cfg", &json!({"data": data}))
        };
        edit(json!({"a": "2", "open": "2", "kept": "2"})).denied(&["data.a"]);
        assert_eq!(edit(json!({"open": "2"})).passed()["data"]["open"], "2");
        scene.record(&json!({"reason": "Overridden", "verdict": "Allow"}));
        let stored = edit(json!({"kept": null, "new": "1"})).warned(&["data.kept", "[Deferred]"]);
        assert_eq!(
            stored["data"],
            json!({"a": "1", "open": "2", "kept": "1", "new": "1"})
        );
        assert_eq!(owners(&stored, "data.kept"), ["kustomize-controller"]);
    });
}

#[test]
fn flux_defers_to_the_autoscaler_and_a_repeat_changes_nothing() {
    play(|scene| {
        // No controller writes to a Widget, so its version moves only if these writes move it.
        let declared = with(&widget(), &json!({"metadata": {"name": "deferred"}}));
        scene.flux(&declared).passed();
        scene
            .by(HPA)
            .scale("widgets/deferred", "kube-controller-manager", 3)
            .passed();
        let first = scene.flux(&declared).warned(&["spec.size"]);
        std::thread::sleep(std::time::Duration::from_millis(1100));
        assert_eq!(scene.flux(&declared).warned(&["spec.size"]), first);

        scene.flux(&web("app:1")).passed();
        scene
            .by(HPA)
            .scale("deployments/web", "kube-controller-manager", 3)
            .passed();
        let stored =
            scene
                .flux(&web("app:2"))
                .warned(&["spec.replicas", "tenure release", "--manager hpa"]);
        assert_eq!(stored["spec"]["replicas"], 3);
        assert_eq!(
            stored["spec"]["template"]["spec"]["containers"][0]["image"],
            "app:2"
        );
        assert_eq!(
            owners(&stored, "spec.replicas"),
            ["kube-controller-manager"]
        );
    });
}

#[test]
fn defer_puts_back_changed_and_removed_fields_and_items() {
    play(|scene| {
        let held = scene
            .flux(&with(&widget(), &json!({"metadata": {"name": "deferred"}})))
            .passed();
        for spec in [
            json!({"parts": [{"id": "b"}], "tags": ["b"], "settings": {"a": null}}),
            json!({"parts": [{"id": "a", "weight": 9}, {"id": "b"}], "steps": ["c"], "selector": {"b": "2"}}),
            json!({"parts": null, "free": null, "size": null}),
            Value::Null,
        ] {
            let stored = scene
                .by("alice")
                .patch("widgets/deferred", &json!({"spec": spec}))
                .warned(&["[Deferred]"]);
            assert_eq!(stored, held, "after {spec}");
        }
        let scaled = scene
            .by("alice")
            .scale("widgets/deferred", "alice", 5)
            .warned(&["spec.size"]);
        assert_eq!(scaled["spec"]["replicas"], 1);
        assert_eq!(
            owners(&scene.get("widgets/deferred"), "spec.size"),
            ["kustomize-controller"]
        );
    });
}

#[test]
fn a_client_side_holder_holds_what_it_last_applied() {
    play(|scene| {
        let manifest = in_kustomization("apps", &web("app:1")).to_string();
        let mut apply =
            scene
                .by(FLUX)
                .kubectl(&["apply", "--field-manager=kustomize-controller", "-f-"]);
        run_with_input(&mut apply, manifest).succeeded();
        let alice = scene.by("alice");
        scene
            .by(super::OPERATOR)
            .patch(
                "deployments/web",
                &json!({"spec": {"revisionHistoryLimit": 3}}),
            )
            .passed();
        let env = json!([{"op": "remove", "path": "/spec/template/spec/containers/0/env/1"}]);
        alice
            .patch("deployments/web", &env)
            .denied(&[r#"env[name="B"]"#]);
        let forgotten = json!({"kubectl.kubernetes.io/last-applied-configuration": "{}"});
        alice
            .annotate("deployments/web", &forgotten)
            .denied(&["[MarkEdited]"]);
    });
}

#[test]
fn the_holder_holds_the_owner_references() {
    play(|scene| {
        scene.flux(&cfg()).passed();
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"});
        let patch = json!({"metadata": {"ownerReferences": [owner]}});
        scene
            .by("alice")
            .patch("configmaps/cfg", &patch)
            .denied(&["metadata.ownerReferences"]);
    });
}

#[test]
fn a_client_side_holder_defers_to_the_autoscaler_too() {
    play(|scene| {
        let id = json!({"argocd.argoproj.io/tracking-id": format!("shop:apps/Deployment:{}/web", scene.namespace)});
        let sync = |image| {
            let mut apply = scene.by(super::ARGO).kubectl(&[
                "apply",
                "--field-manager=argocd-controller",
                "-f-",
            ]);
            run_with_input(
                &mut apply,
                with(&web(image), &json!({"metadata": {"annotations": id}})).to_string(),
            )
            .succeeded()
        };
        sync("app:1");
        scene
            .by(HPA)
            .scale("deployments/web", "kube-controller-manager", 3)
            .passed();
        sync("app:2").says(&["kept spec.replicas"]);
        assert_eq!(scene.get("deployments/web")["spec"]["replicas"], 3);
    });
}

#[test]
fn defer_keeps_a_list_without_keys_whole() {
    play(|scene| {
        let routed =
            |routes: Value| with(&widget(), &json!({"spec": {"free": {"routes": routes}}}));
        let shop = json!({"host": "shop", "backend": "shop"});
        scene.flux(&routed(json!([shop]))).passed();
        let stored = scene
            .flux(&routed(
                json!([{"host": "admin", "backend": "admin"}, shop]),
            ))
            .warned(&["kept spec.free.routes of"]);
        assert_eq!(stored["spec"]["free"]["routes"], json!([shop]));
    });
}

#[test]
fn a_list_that_becomes_a_map_has_changed() {
    play(|scene| {
        scene.flux(&widget()).passed();
        scene
            .by("alice")
            .patch(
                "widgets/toy",
                &json!({"spec": {"free": {"a": {"c": {"k": "v"}}}}}),
            )
            .denied(&["spec.free.a.c"]);
    });
}
