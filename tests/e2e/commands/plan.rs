//! `tenure plan`

use std::fs;

use serde_json::{Value, json};

use crate::lab::objects::{FLUX, HPA, cfg, config_map, in_kustomization, service, web, with};
use crate::lab::{Cluster, run, run_with_input, shipped};

const MANAGER: &str = "--manager=flux:kustomization/flux-system/apps";

fn operations(plan: &Value) -> Vec<String> {
    let row = |row: &Value| {
        format!(
            "{} {}",
            row["operation"].as_str().unwrap(),
            row["name"].as_str().unwrap()
        )
    };
    plan["objects"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect()
}

#[test]
fn each_object_gets_its_operation_and_nothing_is_written() {
    let space = Cluster::shared().namespace("plan");
    let named = |name| config_map(name, &json!({}));
    let opted = |name, key: &str| {
        with(
            &named(name),
            &json!({"metadata": {"annotations": {format!("kustomize.toolkit.fluxcd.io/{key}"): "disabled"}}}),
        )
    };
    let previous = [
        named("changed"),
        named("dropped"),
        opted("kept", "prune"),
        named("long-gone"),
    ];
    previous
        .iter()
        .take(3)
        .for_each(|object| _ = space.flux(object).passed());
    space
        .by(FLUX)
        .apply(
            "kustomize-controller",
            &in_kustomization("infra", &named("theirs")),
        )
        .passed();
    let unserved = with(&named("unserved"), &json!({"apiVersion": "v9"}));
    let declared = [
        named("changed"),
        named("fresh"),
        named("theirs"),
        opted("skipped", "reconcile"),
        unserved,
    ];

    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("old.json"),
        json!({"kind": "List", "items": previous})
            .to_string()
            .replace("v1", "v1beta1"),
    )
    .unwrap();
    let stream = format!(
        "\u{feff}{}",
        declared
            .map(|object| format!("---\r\n{object}\r\n"))
            .concat()
    );
    let before = space.get("configmaps")["items"].clone();
    let mut plan = space.tenure(&[
        "plan",
        "-f",
        "-",
        MANAGER,
        "-o",
        "json",
        "--previous",
        folder.path().to_str().unwrap(),
    ]);
    assert_eq!(
        operations(&run_with_input(&mut plan, &stream).ended(1).json()),
        [
            "update changed",
            "delete dropped",
            "create fresh",
            "abandon kept",
            "no-op long-gone",
            "no-op skipped",
            "management-conflict theirs",
            "error unserved"
        ]
    );
    assert_eq!(space.get("configmaps")["items"], before);

    let blind = run_with_input(plan.arg("--as=visitor"), &stream)
        .ended(2)
        .says(&["the plan is incomplete"]);
    assert_eq!(
        operations(&blind.json())
            .iter()
            .filter(|row| row.starts_with("unknown"))
            .count(),
        8
    );
}

#[test]
fn it_lists_refused_deferred_and_immutable_fields() {
    let space = Cluster::shared().namespace("plan-fields");
    for object in &[web("app:1"), service(), cfg()] {
        space.flux(object).passed();
    }
    let plan = |policy: &str, manager: &str, objects: &[Value]| {
        let policy = shipped("examples/policies").join(policy);
        run_with_input(
            space
                .tenure(&["plan", "-f-", manager])
                .arg("--policy")
                .arg(policy),
            json!(objects).to_string(),
        )
    };
    plan("flux.yaml", MANAGER, &[web("app:2"), service(), cfg()])
        .succeeded()
        .says(&[
            "2 unchanged, 1 update; 0 would be refused",
            "changes: spec.template.spec.containers",
        ]);
    space
        .by(HPA)
        .scale("deployments/web", "kube-controller-manager", 3)
        .passed();
    plan("flux.yaml", MANAGER, &[web("app:2")])
        .succeeded()
        .says(&["deferred: spec.replicas, held by hpa"]);
    let moved = with(
        &web("app:1"),
        &json!({"spec": {"selector": {"matchLabels": {"app": "other"}}}}),
    );
    plan("flux.yaml", MANAGER, &[moved])
        .ended(1)
        .says(&["immutable: spec.selector"]);
    space
        .create(&config_map("banner", &json!({"motd": "hi"})))
        .passed();
    let banner = config_map("banner", &json!({"motd": "bye"}));
    plan("custom.yaml", "--manager=acme:x", &[banner])
        .ended(1)
        .says(&["refused: data.motd, held by ops"]);
    plan("flux.yaml", "--manager=flux:apps", &[cfg()])
        .ended(2)
        .says(&["expected kustomization/NS/NAME"]);
    run(&mut space.tenure(&["plan", "-f", "none.yaml", MANAGER]))
        .ended(2)
        .says(&["cannot read none.yaml"]);
}

#[test]
fn it_foresees_client_side_removals_forged_claims_and_a_failed_build() {
    let space = Cluster::shared().namespace("plan-helm");
    let release = json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "a", "meta.helm.sh/release-namespace": "plan-helm"}}});
    space
        .send(
            "POST",
            "deployments?fieldManager=helm",
            "json",
            &with(&web("app:1"), &release),
        )
        .passed();
    space
        .by(HPA)
        .scale("deployments/web", "kube-controller-manager", 3)
        .passed();
    let previous = tempfile::NamedTempFile::new().unwrap();
    fs::write(&previous, web("app:1").to_string()).unwrap();
    let plan = |input: &str| {
        let mut plan = Cluster::shared().command(env!("CARGO_BIN_EXE_tenure"));
        run_with_input(
            plan.args([
                "--context",
                "lab",
                "plan",
                "-f-",
                "--manager=helm:plan-helm/a",
                "--previous",
            ])
            .arg(previous.path()),
            input,
        )
    };
    plan(&with(&web("app:1"), &json!({"spec": {"replicas": null}})).to_string())
        .ended(1)
        .says(&["refused: spec.replicas, held by hpa"]);
    let tracked = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:plan-helm/cfg"}}});
    plan(&with(&cfg(), &tracked).to_string())
        .ended(1)
        .says(&["may not mark configmaps/cfg"]);
    plan("").ended(2).says(&["standard input is empty"]);

    let claim = |class| {
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}}})
    };
    space.create(&claim("slow")).passed();
    plan(&claim("fast").to_string())
        .ended(1)
        .says(&["--take-ownership", "immutable: spec.storageClassName"]);
}

#[test]
fn it_names_the_fields_that_change_and_those_that_are_emptied() {
    let space = Cluster::shared().namespace("plan-changes");
    let settings = |data| config_map("cfg", &data);
    for object in [
        settings(json!({"host": "db", "same": "1", "old": "1", "port": "1"})),
        web("app:1"),
        service(),
    ] {
        space.flux(&object).passed();
    }
    let mut selects_nothing = service();
    selects_nothing["spec"]["selector"] = json!({});
    let items = [
        settings(json!({"host": "", "same": "1", "port": "2"})),
        web("app:1"),
        selects_nothing,
    ];
    let input = json!({"kind": "List", "items": items}).to_string();
    let plan = run_with_input(
        &mut space.tenure(&["plan", "-f-", MANAGER, "-o=json"]),
        &input,
    )
    .json();
    let of = |kind: &str| {
        let mut rows = plan["objects"].as_array().unwrap().iter();
        rows.find(|row| row["kind"] == kind)
            .unwrap_or_else(|| panic!("{plan}"))
    };
    assert_eq!(
        of("ConfigMap")["fields"],
        json!({"changed": ["data.port"], "emptied": ["data.host"], "removed": ["data.old"]})
    );
    assert_eq!(of("Service")["fields"]["emptied"], json!(["spec.selector"]));
    assert_eq!(
        of("Deployment")["fields"],
        json!({"changed": [], "emptied": [], "removed": []})
    );
}
