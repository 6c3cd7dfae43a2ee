//! `tenure test`, and the cases that ship with it.

use std::fs;

use serde_json::{Value, json};

use crate::lab::objects::{APPS, cfg, flux_policy, service, web, widget, with};
use crate::lab::{Cluster, Server, eventually, run, run_with_input, shipped, tenure};

fn suite(cases: &Value) -> Value {
    json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "PolicyTest", "cases": cases})
}

#[test]
fn every_example_policy_has_cases_that_pass() {
    let report = run(&mut tenure(&["test", "examples/tests", "-o", "json"]))
        .succeeded()
        .json();
    for policy in fs::read_dir(shipped("examples/policies")).unwrap() {
        let name = policy.unwrap().file_name().into_string().unwrap();
        let file = format!("examples/tests/{name}");
        assert!(
            report["files"]
                .as_array()
                .unwrap()
                .iter()
                .any(|found| found["file"] == file),
            "{file} is missing"
        );
        assert!(
            fs::read_to_string(shipped(&file))
                .unwrap()
                .contains(&format!("../policies/{name}"))
        );
    }
}

#[test]
fn each_recipe_is_an_example_policy() {
    let examples = fs::read_dir(shipped("examples/policies")).unwrap();
    let examples: String = examples
        .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    let pages = ["docs/recipes.md", "docs/roll-out.md"]
        .map(|page| fs::read_to_string(shipped(page)).unwrap())
        .concat();
    let recipes: Vec<_> = pages
        .split("```")
        .filter_map(|block| block.strip_prefix("yaml\nspec:\n  mode:"))
        .collect();
    assert!(recipes.len() > 7);
    for recipe in recipes {
        assert!(examples.contains(recipe), "{recipe}");
    }
}

#[test]
fn the_page_shows_what_happens() {
    let (page, folder) = (
        fs::read_to_string(shipped("docs/testing.md")).unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let block = |language: &str| {
        page.split(&format!("```{language}\n"))
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap()
    };
    fs::write(folder.path().join("settings.yaml"), block("yaml")).unwrap();
    let output =
        run(tenure(&["test", "settings.yaml", "--junit", "report.xml"]).current_dir(&folder))
            .ended(1);
    assert_eq!(output.out, block("text"));
    let xml = fs::read_to_string(folder.path().join("report.xml")).unwrap();
    assert!(
        xml.contains(r#"<testsuites tests="3" failures="1">"#),
        "{xml}"
    );
}

#[test]
fn it_gives_no_all_clear_on_what_it_did_not_run() {
    run(&mut tenure(&["test", "examples/policies"]))
        .ended(2)
        .says(&["examples/policies holds no PolicyTest"]);
    let case = json!({"name": "it", "object": cfg(), "write": {"user": "a", "delete": true}, "expect": "Allow"});
    let good = suite(&json!([case]));
    for (change, expected) in [
        (json!({}), "standard input: there is no policy to test"),
        (json!({"kind": "PolicyTests"}), "and kind PolicyTest"),
        (json!({"cases": []}), "cases is empty"),
        (json!({"policies": ["gone.yaml"]}), "cannot read gone.yaml"),
        (
            json!({"cases": [with(&case, &json!({"object": "examples/policies"}))]}),
            "objects; expected one",
        ),
    ] {
        run_with_input(
            &mut tenure(&["test", "-"]),
            with(&good, &change).to_string(),
        )
        .ended(2)
        .says(&[expected]);
    }
    run(&mut tenure(&[
        "test",
        "examples/tests/flux.yaml",
        "--policy",
        "examples/policies/helm.yaml",
    ]))
    .ended(1)
    .says(&["FAIL a person cannot scale it verdict: expected Deny, got Allow"]);
}

#[test]
fn an_exception_in_the_tests_own_file_counts() {
    let application = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": "shop", "namespace": "argocd"},
    });
    let exception = json!({
        "apiVersion": "tenure.dev/v1alpha1",
        "kind": "OwnershipException",
        "metadata": {"name": "load-tests", "namespace": "shop"},
        "spec": {
            "reason": "We scale by hand during load tests",
            "fields": [{
                "path": "spec.replicas",
                "onConflict": "Share",
                "subjects": [{"kind": "Group", "name": "shop-devs"}],
            }],
        },
    });
    let cases = json!([{
        "name": "the team may scale",
        "object": "examples/tests/web.yaml",
        "heldBy": "argocd:shop",
        "cluster": [application],
        "write": {"user": "alice", "groups": ["shop-devs"], "scale": 9},
        "expect": {"verdict": "Allow", "reason": "Overridden"},
    }]);
    let policies = json!({"policies": ["examples/policies/team-exceptions.yaml"]});
    let tests = with(&suite(&cases), &policies);

    run_with_input(&mut tenure(&["test", "-"]), tests.to_string())
        .ended(1)
        .says(&["verdict: expected Allow, got Deny"]);

    let with_exception = json!([exception, tests]).to_string();
    run_with_input(&mut tenure(&["test", "-"]), with_exception)
        .succeeded()
        .says(&["1 passed, 0 failed"]);
}

/// Each object's target, and patches of it.
fn edits() -> [(&'static str, Value, Vec<Value>); 4] {
    let pod = |spec| json!({"spec": {"template": {"spec": spec}}});
    let app = |change: Value| pod(json!({"containers": [with(&change, &json!({"name": "app"}))]}));
    let spec = |spec| json!({"spec": spec});
    let of_web = vec![
        app(json!({"image": "b"})),
        app(json!({"args": ["serve", "--fast"]})),
        app(json!({"env": [{"name": "C", "value": "3"}]})),
        app(json!({"env": [{"name": "A", "value": "3"}]})),
        app(json!({"env": [{"name": "B", "$patch": "delete"}]})),
        app(json!({"ports": [{"containerPort": 81}]})),
        app(json!({"ports": [{"containerPort": 80, "$patch": "delete"}]})),
        app(json!({"resources": {"limits": {"cpu": "1"}}})),
        pod(json!({"containers": [{"name": "sidecar", "image": "s"}]})),
        json!([{"op": "remove", "path": "/spec/template/spec/containers/0/env"}]),
        json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": null}}}),
    ];
    let of_service = [
        json!({"selector": {"tier": "a"}}),
        json!({"ports": [{"port": 80, "name": "web"}]}),
    ];
    let of_widget = [
        json!({"steps": ["a", "b", "c"]}),
        json!({"settings": {"c": "3"}}),
        json!({"free": null}),
    ];
    [
        ("deployments/web", web("a"), of_web),
        (
            "configmaps/cfg",
            cfg(),
            vec![
                json!({"data": {"a": null}}),
                json!({"data": {"a": "1", "b": "2"}}),
            ],
        ),
        ("services/web", service(), of_service.map(spec).into()),
        ("widgets/toy", widget(), of_widget.map(spec).into()),
    ]
}

#[test]
fn a_case_gets_the_verdict_that_the_api_server_leads_to() {
    let (cluster, name) = (Cluster::shared(), "policy-tests");
    let policy = with(
        &flux_policy(),
        &json!({"spec": {"undeclaredFields": "Free"}}),
    );
    let (api, server) = (
        cluster.namespace(name),
        Server::start(std::slice::from_ref(&policy), &[]),
    );
    cluster.register_by_hand(
        name,
        &server,
        &json!({"matchLabels": {"kubernetes.io/metadata.name": name}}),
    );
    let mut cases = Vec::new();
    for (target, object, patches) in edits() {
        let (alice, dry_run) = (api.by("alice"), format!("{target}?dryRun=All"));
        api.flux(&object).allowed();
        eventually("a refusal", || {
            alice.delete(&dry_run).message().contains(APPS)
        });
        let written = with(&object, &json!({"metadata": {"namespace": name}}));
        for patch in patches {
            let reply = if patch.is_object() && !target.starts_with("widgets") {
                alice.send("PATCH", &dry_run, "strategic-merge-patch+json", &patch)
            } else {
                alice.patch(&dry_run, &patch)
            };
            let mut expect = json!({"verdict": "Allow"});
            if !reply.is_allowed() {
                let refusal = reply.denied(&[]);
                let fields = refusal
                    .lines()
                    .filter_map(|line| line.trim().strip_prefix("field: "));
                expect = json!({"verdict": "Deny", "fields": fields.collect::<Value>()});
            }
            let write = json!({"user": "alice", "patch": patch});
            for (how, object, holder) in [
                ("written", written.clone(), Some(APPS)),
                ("real", api.get(target), None),
            ] {
                let name = format!("{how} {target} {patch}");
                cases.push(json!({"name": name, "object": object, "heldBy": holder, "write": write, "expect": expect}));
            }
        }
    }
    assert!(
        cases
            .iter()
            .any(|case| case["expect"]["verdict"] == "Allow")
    );
    let input = json!([policy, suite(&cases.into())]).to_string();
    run_with_input(&mut tenure(&["test", "-"]), input)
        .succeeded()
        .says(&["36 passed"]);
}
