//! `tenure who --as` against the webhook: every field gets a real dry-run write.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::lab::objects::{
    FLUX, HPA, cfg, config_map, open_definition, policy, service, web, widget, with,
};
use crate::lab::{Api, Cluster, Reply, eventually, run, run_with_input};

const OPERATOR: &str = "system:serviceaccount:tools:operator";
const ARGO: &str = "system:serviceaccount:argocd:argocd-application-controller";

/// The JSON pointer to a path that `who` printed. `repeat` picks among items that share a key.
fn pointer(object: &Value, path: &str, repeat: usize) -> String {
    let steps = regex::Regex::new(r#"\["([^"]*)"\]|\[([^\]]*)\]|([^.\[]+)"#).unwrap();
    steps
        .captures_iter(path)
        .fold(String::new(), |pointer, step| {
            let Some(keys) = step.get(2) else {
                return format!(
                    "{pointer}/{}",
                    step.get(1)
                        .or(step.get(3))
                        .unwrap()
                        .as_str()
                        .replace('/', "~1")
                );
            };
            let is_it = |item: &Value| {
                let mut keys = keys
                    .as_str()
                    .split(',')
                    .map(|key| key.split_once('=').unwrap());
                keys.all(|(key, value)| {
                    *item.get(key).unwrap_or(item) == value.parse::<Value>().unwrap()
                })
            };
            let items = object
                .pointer(&pointer)
                .unwrap()
                .as_array()
                .unwrap()
                .iter()
                .enumerate();
            format!(
                "{pointer}/{}",
                items
                    .filter(|(_, item)| is_it(item))
                    .take(repeat + 1)
                    .last()
                    .unwrap()
                    .0
            )
        })
}

/// Another value, which the API server is likely to take.
fn edited(path: &str, value: &Value) -> Value {
    match value {
        Value::Bool(value) => json!(!value),
        Value::Number(number) => json!(number.as_i64().unwrap() + 1),
        Value::Array(items) => items.iter().chain(items.first()).cloned().collect(),
        Value::Object(_) if path.ends_with("resources") => json!({"limits": {"cpu": "1"}}),
        Value::Object(_) if path.ends_with("securityContext") => json!({"runAsUser": 1}),
        Value::Object(members) if members.contains_key("matchLabels") => {
            json!({"matchLabels": {"added": "1"}})
        }
        Value::Object(_) => with(value, &json!({"added": "1"})),
        _ => match value.as_str().unwrap() {
            "TCP" | "UDP" => json!("SCTP"),
            "IfNotPresent" if path.ends_with("Policy") => json!("Never"),
            "ClusterFirst" => json!("Default"),
            "File" => json!("FallbackToLogsOnError"),
            "25%" => json!("30%"),
            "None" => json!("ClientIP"),
            "Cluster" => json!("Local"),
            text => json!(format!("x{text}")),
        },
    }
}

/// As `who` words it. Nothing if the API server itself finds the write invalid.
fn outcome(reply: &Reply, is_kept: bool) -> Option<&'static str> {
    match reply.status {
        403 if reply.message().contains("denied the request") => Some("refused"),
        200 | 202 if is_kept => Some("deferred"),
        200 | 202 if reply.warnings.contains("policy ") => Some("warned"),
        200 | 202 => Some("allowed"),
        422 => None,
        _ => panic!("{reply:?}"),
    }
}

/// Gives what `who` says of each field, once every answer has been found to be the webhook's.
fn compared(user: &Api<'_>, target: &str) -> BTreeMap<String, String> {
    let (object, report) = (
        user.get(target),
        run(&mut user.tenure(&["who", target, "-o", "json"]))
            .succeeded()
            .json(),
    );
    let (dry_run, mut repeats, mut said) = (
        format!("{target}?dryRun=All"),
        BTreeMap::new(),
        BTreeMap::new(),
    );
    let fields: Vec<_> = report["fields"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|one| one["change"].is_string())
        .collect();
    for field in &fields {
        let path = field["path"].as_str().unwrap();
        let pointer = pointer(
            &object,
            path,
            *repeats
                .entry(path)
                .and_modify(|count| *count += 1)
                .or_insert(0),
        );
        let value = object.pointer(&pointer).unwrap();
        let reply = user.patch(
            &dry_run,
            &json!([{"op": "replace", "path": pointer, "value": edited(path, value)}]),
        );
        if let Some(real) = outcome(&reply, reply.body.pointer(&pointer) == Some(value)) {
            assert_eq!(
                field["change"],
                real,
                "{}: {field}\n{}{}",
                report["as"],
                reply.message(),
                reply.warnings
            );
            said.insert(
                path.to_owned(),
                format!("{real} {}", field["why"].as_str().unwrap()),
            );
        }
    }
    assert!(
        said.len() * 2 > fields.len(),
        "most edits of {target} were invalid: {said:?}"
    );
    assert_eq!(
        report["as"]["deletion"].as_str(),
        outcome(&user.delete(&dry_run), false),
        "{target}: {}",
        report["as"]
    );
    said
}

/// Objects with every kind of holder and of field.
fn furnish(space: &Api<'_>) -> [&'static str; 8] {
    let mut deployment = with(&web("app:1"), &json!({"spec": {"strategy": {}}}));
    space.flux(&deployment).passed();
    space
        .by(HPA)
        .scale("deployments/web", "kube-controller-manager", 3)
        .passed();
    deployment["metadata"] = json!({"name": "twice", "annotations": {"meta.helm.sh/release-name": "a", "meta.helm.sh/release-namespace": "b"}});
    deployment["spec"]["template"]["spec"]["containers"][0]["env"][1]["name"] = json!("A");
    space
        .by("deployer")
        .send("POST", "deployments?fieldManager=helm", "json", &deployment)
        .allowed();

    let data = json!({"a": "1", "kept": "1", "open": "1", "ignored": "1", "app.yaml": "log: {level: info}"});
    space.flux(&config_map("cfg", &data)).passed();
    space
        .by("backup")
        .patch(
            "configmaps/cfg",
            &json!({"data": {"added": "1", "motd": "1"}}),
        )
        .passed();
    let once = json!({"metadata": {"name": "once", "annotations": {"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}}});
    space.flux(&with(&cfg(), &once)).passed();
    let id = format!("shop:/Service:{}/web", space.namespace);
    let tracked = with(
        &service(),
        &json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": id}}}),
    );
    let mut apply = space
        .by(ARGO)
        .kubectl(&["apply", "--field-manager=argocd-controller", "-f-"]);
    run_with_input(&mut apply, tracked.to_string()).succeeded();

    let uid = space.flux(&widget()).passed()["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "toy", "uid": uid, "controller": true});
    let child = with(
        &cfg(),
        &json!({"metadata": {"name": "child", "ownerReferences": [owner]}}),
    );
    space
        .by(OPERATOR)
        .send("POST", "configmaps?fieldManager=manager", "json", &child)
        .passed();
    let orphan =
        crate::lab::objects::in_kustomization("gone", &config_map("orphan", &json!({"a": "1"})));
    space
        .by(FLUX)
        .apply("kustomize-controller", &orphan)
        .passed();
    [
        "deployments/web",
        "deployments/twice",
        "configmaps/cfg",
        "configmaps/once",
        "services/web",
        "widgets/toy",
        "configmaps/child",
        "configmaps/orphan",
    ]
}

#[test]
fn every_field_gets_the_answer_that_a_real_write_gets() {
    let cluster = Cluster::uncached();
    cluster.define(&open_definition(
        "Kustomization",
        "kustomize.toolkit.fluxcd.io",
    ));
    let (cluster, _replica) = cluster.with_tenure();
    let apps = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
        "metadata": {"name": "apps"}, "spec": {"ignore": [{"paths": ["/data/ignored"]}]}});
    cluster.namespace("flux-system").create(&apps).allowed();
    let user = |name| json!([{"kind": "User", "name": name}]);
    for (name, undeclared_fields, added) in [
        ("usual", "Free", "allowed notDeclared"),
        ("strict", "Held", "refused undeclared"),
    ] {
        cluster.adopt(&policy(
            name,
            &json!({"mode": "Enforce", "unknownControllers": "Warn",
            "undeclaredFields": undeclared_fields, "match": {"namespaces": [name]}, "exempt": user("backup"),
            "managers": [
                {"name": "flux", "preset": "Flux", "whenOwnerIsGone": "Release"},
                {"name": "argocd", "preset": "ArgoCD"},
                {"name": "hpa", "preset": "Autoscaler"},
                {"name": "helm", "preset": "Helm", "subjects": user("deployer")},
                {"name": "ops", "subjects": [{"kind": "User", "name": "ops"}]},
                {"name": "operator", "subjects": user(OPERATOR), "claim": {"controller": "Widget.example.com"}}],
            "fields": [
                {"path": "spec.replicas", "writers": ["flux"], "onConflict": "Defer"},
                {"path": "data.kept", "onConflict": "Defer"},
                {"path": "data.open", "onConflict": "Override"},
                {"path": r#"data["app.yaml"]|log.level"#, "onConflict": "Override"},
                {"path": "data.motd", "owner": "ops"}]}),
        ));
        let space = cluster.namespace(name);
        let (targets, alice) = (furnish(&space), space.by("alice"));
        eventually("the guard", || {
            !alice.delete("configmaps/cfg?dryRun=All").is_allowed()
        });
        for writer in ["ops", FLUX, "system:serviceaccount:tools:unknown"] {
            for target in targets {
                compared(&space.by(writer), target);
            }
        }
        let said: BTreeMap<_, _> = targets
            .map(|target| (target, compared(&alice, target)))
            .into();
        for (target, path, expected) in [
            ("deployments/web", "spec.replicas", "refused autoscaler"),
            (
                "deployments/twice",
                r#"spec.template.spec.containers[name="app"].env[name="A"].value"#,
                "refused declared",
            ),
            ("configmaps/cfg", "data.added", added),
            ("configmaps/cfg", "data.kept", "deferred declared"),
            ("configmaps/cfg", "data.motd", "refused rule"),
            ("configmaps/cfg", "data.ignored", "allowed ignoredByOwner"),
            ("configmaps/once", "data.a", "allowed letGo"),
            ("configmaps/orphan", "data.a", "allowed ownerGone"),
        ] {
            assert_eq!(said[target][path], expected, "{name}: {target} {path}");
        }
    }
    run(&mut cluster
        .within("usual")
        .tenure(&["who", "cm/cfg", "--as=nobody"]))
    .succeeded()
    .says(&[
        "# as: nobody, whose deletion of it is refused",
        r#"ignored: "1" # allowed: free (its source ignores it)"#,
    ]);
    run(&mut cluster.within("usual").tenure(&["scan"]))
        .succeeded()
        .says(&["released Kustomization flux-system/gone was not found"]);
    let plan = [
        "plan",
        "-f-",
        "--manager=flux:kustomization/flux-system/apps",
    ];
    run_with_input(&mut cluster.within("usual").tenure(&plan), config_map("orphan", &json!({"a": "2"})).to_string())
        .succeeded()
        .says(&["update usual configmap/orphan takes it from flux:kustomization/flux-system/gone [OwnerGone]"]);
}
