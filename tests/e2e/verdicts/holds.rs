//! Additions, operators' children, pipelines, and holds that must not wear off.

use serde_json::{Value, json};

use super::{ARGO, OPERATOR, play, play_under};
use crate::lab::objects::{cfg, config_map, owners, service, web, widget, with};
use crate::lab::run;

#[test]
fn the_commonest_hand_edits_are_refused_once_undeclared_fields_are_held() {
    play_under("strict", |scene| {
        let jobs = ["backup", "migrate"].map(|name| json!({"name": name, "image": "job:1"}));
        scene
            .flux(&with(
                &web("app:1"),
                &json!({"spec": {"template": {"spec": {"initContainers": jobs}}}}),
            ))
            .passed();
        scene.flux(&service()).passed();
        let sidecar =
            r#"{"spec":{"template":{"spec":{"containers":[{"name":"side","image":"s:1"}]}}}}"#;
        let swap = r#"[{"op":"move","from":"/spec/template/spec/initContainers/1","path":"/spec/template/spec/initContainers/0"}]"#;
        let kubectl = |command: &str| {
            run(&mut scene
                .by("alice")
                .kubectl(&command.split(' ').collect::<Vec<_>>()))
        };
        for (command, field) in [
            (
                "set env deploy/web -c app DEBUG=1",
                r#"containers[name="app"].env[name="DEBUG"] policy"#,
            ),
            (
                &format!("patch deploy/web -p {sidecar}"),
                r#"containers[name="side"] policy"#,
            ),
            (
                &format!("patch deploy/web --type=json -p {swap}"),
                "spec.initContainers policy",
            ),
            ("rollout pause deploy/web", "spec.paused policy"),
            (
                r#"patch service/web -p {"spec":{"type":"NodePort"}}"#,
                "field: spec.type",
            ),
        ] {
            kubectl(command).ended(1).says(&[field]);
        }
        kubectl("rollout restart deploy/web").succeeded();
        kubectl("label deploy/web note=x").succeeded();

        scene
            .flux(&with(
                &cfg(),
                &json!({"metadata": {"labels": {"tier": "scratch"}}}),
            ))
            .passed();
        kubectl("delete configmap/cfg").succeeded();
    });
}

#[test]
fn an_operators_child_sends_the_user_to_its_owner() {
    play_under("strict", |scene| {
        let uid = scene.create(&widget()).passed()["metadata"]["uid"].take();
        let owner = json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "toy", "uid": uid, "controller": true});
        let child = with(&cfg(), &json!({"metadata": {"ownerReferences": [owner]}}));
        scene
            .by(OPERATOR)
            .send("POST", "configmaps?fieldManager=manager", "json", &child)
            .passed();
        let help = format!("change Widget {}/toy", scene.namespace);
        for data in [json!({"a": "2"}), json!({"new": "1"})] {
            scene
                .by("alice")
                .patch("configmaps/cfg", &json!({"data": data}))
                .denied(&["operator:Widget/toy", &help]);
        }
        scene
            .by(OPERATOR)
            .patch(
                "configmaps/cfg?fieldManager=manager",
                &json!({"data": {"a": "2"}}),
            )
            .passed();
        scene.by("alice").delete("configmaps/cfg").passed();
    });
}

#[test]
fn a_pipeline_holds_what_it_applies() {
    play_under("strict", |scene| {
        scene.by("deployer").apply("pipeline-shop", &cfg()).passed();
        scene
            .by("alice")
            .delete("configmaps/cfg")
            .denied(&["held by pipeline"]);
        scene
            .by("alice")
            .apply("pipeline-mine", &config_map("mine", &json!({})))
            .denied(&["[ReservedFieldManager]"]);
        scene.by("deployer").delete("configmaps/cfg").passed();
    });
}

#[test]
fn a_file_stays_held_after_a_key_inside_it_is_changed() {
    play_under("strict", |scene| {
        let file = |level: &str, port: u8| json!({"app.yaml": format!("# settings\nlog:\n  level: {level}\nport: {port}\n")});
        scene.flux(&config_map("cfg", &file("info", 80))).passed();
        let edit = |data| {
            scene
                .by("alice")
                .patch("configmaps/cfg", &json!({"data": data}))
        };
        assert_eq!(
            owners(&edit(file("debug", 80)).passed(), r#"data["app.yaml"]"#),
            ["kustomize-controller"]
        );
        edit(file("debug", 81)).denied(&["app.yaml"]);
    });
}

#[test]
fn a_hold_outlasts_any_number_of_other_entries() {
    play(|scene| {
        let release =
            json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"});
        let of_helm = with(
            &config_map("helm", &json!({"a": "1"})),
            &json!({"metadata": {"annotations": release}}),
        );
        scene
            .by("deployer")
            .send("POST", "configmaps?fieldManager=helm", "json", &of_helm)
            .passed();
        let id = format!("shop:/ConfigMap:{}/argo", scene.namespace);
        let of_argo = with(
            &config_map("argo", &json!({"a": "1"})),
            &json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": id}}}),
        );
        let mut apply =
            scene
                .by(ARGO)
                .kubectl(&["apply", "--field-manager=argocd-controller", "-f-"]);
        crate::lab::run_with_input(&mut apply, of_argo.to_string()).succeeded();
        // Of entries with one time, the API server merges by name.
        std::thread::sleep(std::time::Duration::from_secs(1));
        for name in ["helm", "argo"] {
            for tool in 0..25 {
                scene
                    .by("alice")
                    .annotate(
                        &format!("configmaps/{name}?fieldManager=tool-{tool}"),
                        &json!({format!("tool-{tool}"): "1"}),
                    )
                    .passed();
            }
            let target = format!("configmaps/{name}");
            assert_ne!(
                owners(&scene.get(&target), "metadata.annotations.tool-0"),
                ["tool-0"],
                "nothing was merged"
            );
            scene
                .by("alice")
                .patch(&target, &json!({"data": {"a": "2"}}))
                .denied(&["data.a"]);
            scene
                .by("alice")
                .annotate(&target, &json!({"tool-0": "2"}))
                .passed();
        }
    });
}

#[test]
fn an_object_stored_without_entries_keeps_its_claim() {
    play(|scene| {
        let data: Value = (0..17_000)
            .map(|number| {
                (
                    format!("a-key-with-a-rather-long-name-for-a-setting-{number}"),
                    "on",
                )
            })
            .collect();
        let release =
            json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"});
        let large = with(
            &config_map("large", &data),
            &json!({"metadata": {"annotations": release}}),
        );
        let stored = scene
            .by("deployer")
            .send("POST", "configmaps?fieldManager=helm", "json", &large)
            .passed();
        assert!(stored["metadata"]["managedFields"].is_null());
        scene
            .by("alice")
            .delete("configmaps/large")
            .denied(&["helm:shop/web"]);
        scene
            .by("alice")
            .annotate(
                "configmaps/large",
                &json!({"meta.helm.sh/release-name": null}),
            )
            .denied(&["[MarkEdited]"]);
        scene.by("deployer").delete("configmaps/large").passed();
    });
}
