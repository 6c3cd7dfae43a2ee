use serde_json::{Value, from_value, json};

use super::lint::Lint;
use crate::k8s::catalog::Catalog;

/// Each diagnostic on `spec`, in a cluster with Widgets, Blobs that have no schema, and an API that
/// is down.
fn diagnostics(spec: &Value) -> Vec<String> {
    let resource = |kind: &str| json!({"name": format!("{}s", kind.to_lowercase()), "kind": kind, "singularName": "", "namespaced": true, "verbs": []});
    let list = json!({"groupVersion": "example.com/v1", "resources": [resource("Widget"), resource("Blob")]});
    let catalog = Catalog::of(
        [from_value(list).unwrap()],
        vec!["metrics.k8s.io/v1beta1".to_owned()],
    );
    let text = json!({"type": "string"});
    let widget = json!({"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Widget"}],
        "properties": {"spec": {"type": "object", "properties": {
            "replicas": {"type": "integer"},
            "parts": {"type": "array", "items": {"allOf": [{"$ref": "#/components/schemas/Part"}]}},
            "settings": {"type": "object", "additionalProperties": text},
            "free": {"x-kubernetes-preserve-unknown-fields": true}}}}});
    let part = json!({"type": "object", "properties": {"name": text, "image": text}});
    let documents = [(
        "example.com/v1".to_owned(),
        json!({"components": {"schemas": {"Widget": widget, "Part": part}}}),
    )];
    let diagnostics = Lint {
        spec: &from_value(spec.clone()).unwrap(),
        catalog: &catalog,
    }
    .diagnostics(&documents.into());
    diagnostics
        .iter()
        .map(|diagnostic| {
            format!(
                "{:?} {}: {}",
                diagnostic.severity, diagnostic.place, diagnostic.message
            )
        })
        .collect()
}

#[test]
fn a_path_is_followed_through_the_schema() {
    let on_widgets = |path| {
        diagnostics(&json!({"match": {"resources": ["widgets"]}, "fields": [{"path": path}]}))
    };
    for good in [
        "spec.replicas",
        "spec.parts[*].image",
        r#"spec.parts[name="a"].image"#,
        "spec.parts[0]",
        r#"spec.settings["a.b"]"#,
        "spec.settings[*]",
        "spec[*][*].image",
        "spec.free.a[*].b",
    ] {
        assert_eq!(on_widgets(good), [""; 0], "{good}");
    }
    for (bad, guess) in [
        ("spec.replcas", "spec.replicas"),
        ("spec.Replicas", "spec.replicas"),
        ("spec.parts.image", "spec.parts[*].image"),
        ("sepc.prats[*].imgae", "spec.parts[*].image"),
        (
            r#"spec.parts[nmae="a"].image"#,
            r#"spec.parts[name="a"].image"#,
        ),
        ("spec.colour", ""),
        ("spec.replicas.count", ""),
        ("spec.replicas[*]", ""),
        ("spec.settings.a.b", ""),
        (r#"spec.settings[name="a"]"#, ""),
    ] {
        let guess = if guess.is_empty() {
            String::new()
        } else {
            format!("; did you mean {guess}?")
        };
        assert_eq!(
            on_widgets(bad),
            [format!(
                "Error spec.fields[0].path: widgets.example.com has no field {bad}{guess}"
            )]
        );
    }
}

#[test]
fn a_resource_with_no_schema_leaves_only_a_near_miss() {
    assert_eq!(
        diagnostics(&json!({"fields": [{"path": "spec.colour"}]})),
        [""; 0]
    );
    assert!(
        diagnostics(&json!({"fields": [{"path": "spec.replcas"}]}))[0]
            .starts_with("Warning spec.fields[0].path")
    );
}

#[test]
fn a_resource_is_looked_for_under_its_other_names() {
    for (name, expected) in [
        (
            "widget",
            "no resource widget; did you mean widgets.example.com?",
        ),
        ("wigdets", "no resource wigdets; did you mean widgets?"),
        (
            "widgets.apps",
            "no resource widgets.apps; did you mean widgets.example.com?",
        ),
        (
            "*.exmaple.com",
            "no resource *.exmaple.com; did you mean *.example.com?",
        ),
        ("rollouts.argoproj.io", "no resource rollouts.argoproj.io"),
        (
            "pods.metrics.k8s.io",
            "cannot be checked: the API metrics.k8s.io/v1beta1 does not answer",
        ),
    ] {
        let found = diagnostics(&json!({"match": {"resources": ["blobs", name]}}));
        assert!(
            found.len() == 1 && found[0].contains("resources[1]") && found[0].ends_with(expected),
            "{found:?}"
        );
    }
    let apart = json!({"match": {"resources": ["blobs"]}, "fields": [{"path": "a", "match": {"resources": ["widgets"]}}]});
    assert!(diagnostics(&apart)[0].ends_with("so the rule never applies"));
}
