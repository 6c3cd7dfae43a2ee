//! Controllers that must go on working under `Enforce`.

use serde_json::json;

use super::{OPERATOR, ROLLOUTS, play, play_under};
use crate::lab::eventually;
use crate::lab::objects::{HPA, cfg, owners, service, web, widget, with};

#[test]
fn a_typed_clients_spelling_is_put_back_without_a_word() {
    play(|scene| {
        let declared = json!({"interval": "1h", "cpu": "0.5", "paused": false, "tags": []});
        let live = scene
            .flux(&with(&widget(), &json!({"spec": {"free": declared}})))
            .passed();
        let normalised = json!({"metadata": {"finalizers": ["example.com/a"]},
            "spec": {"free": {"interval": "1h0m0s", "cpu": "500m", "paused": null, "tags": null}}});
        let stored = scene
            .by(OPERATOR)
            .replace("widgets/toy", &with(&live, &normalised))
            .passed();
        assert_eq!(
            (&stored["spec"], &stored["metadata"]["generation"]),
            (&live["spec"], &json!(1))
        );
        assert_eq!(
            owners(&stored, "spec.free.interval"),
            ["kustomize-controller"]
        );
        scene
            .by("alice")
            .patch("widgets/toy", &normalised)
            .denied(&["spec.free.cpu"]);
    });
}

#[test]
fn an_unknown_controller_is_only_warned() {
    play_under("strict", |scene| {
        scene.flux(&cfg()).passed();
        scene
            .by("alice")
            .patch("configmaps/cfg", &json!({"data": {"a": "2"}}))
            .denied(&["data.a"]);
        let unknown = scene.by("system:serviceaccount:tools:unknown");
        unknown
            .patch("configmaps/cfg", &json!({"data": {"a": "2"}}))
            .warned(&["would refuse"]);
        unknown.delete("configmaps/cfg").warned(&["would refuse"]);
        scene.record(&json!({"mode": "Warn", "reason": "Claimed"}));
    });
}

#[test]
fn argo_rollouts_steers_a_selector_that_stays_its_holders() {
    play_under("strict", |scene| {
        scene.flux(&service()).passed();
        let select = |user, labels| {
            scene
                .by(user)
                .patch("services/web", &json!({"spec": {"selector": labels}}))
        };
        for hash in ["5d9f", "77ab"] {
            let steered = select(ROLLOUTS, json!({"rollouts-pod-template-hash": hash})).passed();
            assert_eq!(owners(&steered, "spec.selector"), ["kustomize-controller"]);
        }
        scene.record(&json!({"reason": "Overridden", "writer": "rollouts"}));
        select(ROLLOUTS, json!({"app": "other"})).denied(&["spec.selector"]);
        select("alice", json!({"rollouts-pod-template-hash": "0"})).denied(&["spec.selector"]);
    });
}

#[test]
fn replicas_return_to_their_source_when_the_autoscaler_is_gone() {
    play_under("strict", |scene| {
        let synced = || scene.flux(&web("app:1")).allowed()["spec"]["replicas"].clone();
        synced();
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
            "spec": {"scaleTargetRef": target, "maxReplicas": 9}});
        scene.create(&autoscaler).passed();
        scene
            .by(HPA)
            .scale("deployments/web", "kube-controller-manager", 5)
            .passed();
        assert_eq!(synced(), 5);
        scene.delete("horizontalpodautoscalers/web").passed();
        eventually("the declared count", || synced() == 2);
        scene.record(&json!({"reason": "OwnerGone"}));
    });
}

#[test]
fn a_held_pod_may_be_debugged_but_not_resized() {
    play(|scene| {
        let container =
            json!({"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "100m"}}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": {"containers": [container]}});
        scene.flux(&pod).passed();
        let alice = scene.by("alice");
        let more = json!([{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "2"}]);
        alice
            .patch("pods/one/resize", &more)
            .denied(&["resources.requests.cpu", "[FieldConflict]"]);
        let debugger =
            json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "shell:1"}]}});
        alice
            .patch("pods/one/ephemeralcontainers", &debugger)
            .passed();
        scene.record(&json!({"verdict": "Allow", "reason": "Unheld"}));
    });
}
