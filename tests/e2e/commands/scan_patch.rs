//! `tenure scan --drift -o patch`, through the kustomize in kubectl and back into the cluster.

use serde_json::{Value, json};

use crate::lab::objects::{config_map, in_kustomization, service, web, widget, with};
use crate::lab::{Api, Cluster, run, run_with_input};

fn kubectl(space: &Api<'_>, command: &str) {
    run(&mut space.kubectl(&command.split(' ').collect::<Vec<_>>())).succeeded();
}

/// What kustomize makes of `manifests` with `component`.
pub fn built(space: &Api<'_>, manifests: &[Value], component: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    std::fs::create_dir(folder.path().join("hotfix")).unwrap();
    write(
        "all.yaml",
        &manifests
            .iter()
            .map(Value::to_string)
            .collect::<Vec<_>>()
            .join("\n---\n"),
    );
    write(
        "kustomization.yaml",
        "{resources: [all.yaml], components: [hotfix]}",
    );
    write("hotfix/kustomization.yaml", component);
    run(space.kubectl(&["kustomize"]).arg(folder.path()))
        .succeeded()
        .out
}

#[test]
fn applying_the_patches_changes_nothing_and_leaves_no_drift() {
    let mut deployment = web("app:1");
    let pod = &mut deployment["spec"]["template"]["spec"];
    pod["containers"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "side", "image": "side:1"}));
    pod["nodeSelector"] = json!({"pool": "old"});
    let manifests = [
        deployment,
        service(),
        widget(),
        config_map("a.b", &json!({"a": "1"})),
        config_map("a-b", &json!({})),
    ]
    .map(|object| in_kustomization("apps", &object));
    for (namespace, how) in [
        ("patch-server", "--server-side"),
        ("patch-client", "--server-side=false"),
    ] {
        let space = Cluster::shared().namespace(namespace);
        let apply = |text: &str| {
            let arguments = ["apply", "-f-", "--field-manager=kustomize-controller", how];
            run_with_input(&mut space.kubectl(&arguments), text).succeeded();
        };
        let contents = || {
            let targets = [
                "deployments/web",
                "services/web",
                "widgets/toy",
                "configmaps/a.b",
                "configmaps/a-b",
            ];
            targets
                .map(|target| space.get(target))
                .map(|one| json!([one["spec"], one["data"], one["metadata"]["labels"]]))
        };
        apply(&json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string());
        for edit in [
            "set image deploy/web side=side:2",
            "set env deploy/web -c app DEBUG=$(B) B=on",
            "scale deploy/web --replicas=5",
            "label svc/web tier=edge",
            r#"patch deploy/web --type=json -p [{"op":"replace","path":"/spec/template/spec/nodeSelector","value":{"zone":"b"}}]"#,
            r#"patch deploy/web -p {"spec":{"template":{"spec":{"containers":[{"name":"app","ports":[{"containerPort":80,"name":"http"}]},{"name":"side","ports":[{"containerPort":81}]}]}}}}"#,
            r#"patch svc/web --type=json -p [{"op":"add","path":"/spec/ports/-","value":{"name":"admin","port":81}}]"#,
            r#"patch widget/toy --type=merge -p {"spec":{"parts":[{"id":"a","weight":2},{"id":"b"}],"tags":["a","b","c"],"steps":["b"]}}"#,
        ] {
            kubectl(&space, edit);
        }
        let awkward =
            json!({"data": {"a": "010", "no": "- \"x\"\n\u{1b}[2J\n  # y: ü\n", "1": "null"}});
        space
            .patch("configmaps/a.b?fieldManager=kubectl-edit", &awkward)
            .passed();
        let edited = contents();

        let scan = |more: &[&str]| {
            run(space
                .tenure(&["scan", "deploy,svc,cm,widgets", "--drift"])
                .args(more))
        };
        let component = scan(&["-o", "patch"])
            .ended(1)
            .says(&["change it in the source of Kustomization"])
            .out;
        assert!(!component.contains("terminationMessagePath"), "{component}");
        // Without --force-conflicts, a server-side apply fails for any value that differs.
        apply(&built(&space, &manifests, &component));
        assert_eq!(contents(), edited, "{component}");
        scan(&[]).succeeded().says(&["Others wrote 0 fields"]);
        built(
            &space,
            &manifests,
            &scan(&["-o", "patch"])
                .succeeded()
                .says(&["patches: []"])
                .out,
        );
    }
}

#[test]
fn a_secrets_values_are_left_out() {
    let space = Cluster::shared().namespace("patch-secret");
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"a": "1"}});
    space.flux(&secret).passed();
    let edit =
        json!({"metadata": {"labels": {"rotated": "today"}, "annotations": {"copy": "hunter2"}}});
    space
        .patch(
            "secrets/db",
            &with(&edit, &json!({"stringData": {"password": "hunter2"}})),
        )
        .passed();
    let printed = run(&mut space.tenure(&["scan", "secrets", "--drift", "-o", "patch"])).ended(1);
    let printed = printed.says(&[
        "Left out, since it is a Secret's: data.password",
        "rotated: today",
    ]);
    assert!(
        !printed.out.contains("hunter2") && !printed.out.contains("aHVudGVyMg"),
        "{}",
        printed.out
    );
    run(&mut space.tenure(&["scan", "-o", "patch"]))
        .ended(2)
        .says(&["--drift"]);
}
