//! One table over every tool's file.

use serde_json::{Value, json};

use super::tool::{FILES, Tool, read};
use crate::fields::FieldSet;
use crate::ownership::config_sync::with_object;
use crate::ownership::{Claims, PolicySet};

/// The claims on `object`.
fn claims(object: &Value) -> Vec<String> {
    let presets = PolicySet::every_preset().unwrap();
    let policy = presets.iter().next().unwrap();
    with_object(object, |object| {
        Claims::on(object, policy)
            .all
            .iter()
            .map(|claim| claim.holder.to_string())
            .collect()
    })
}

/// `object` as `instance` leaves it, writing under `field_manager`.
fn marked(tool: &Tool, instance: &str, field_manager: &str, object: &Value) -> Value {
    let marks = with_object(object, |object| {
        tool.claims
            .iter()
            .find_map(|scheme| scheme.marks_of(instance, object))
    });
    let mut object = object.clone();
    let mut owned = FieldSet::default();
    for (mark, value) in marks.unwrap() {
        object["metadata"][mark.place.field()][&*mark.key] = value.into();
        owned.insert(&mark.place.path(&mark.key));
    }
    let owned: Value = serde_json::from_str(&owned.to_string()).unwrap();
    object["metadata"]["managedFields"] = json!([{"manager": field_manager, "fieldsV1": owned}]);
    object
}

#[test]
fn every_file_is_a_tool_whose_marks_claim_and_whose_copies_do_not() {
    let objects = [
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": "web"}}),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "a:b_c"}}),
    ];
    for file in FILES {
        let tool = &read(file).unwrap();
        assert!(
            tool.description.ends_with('.') && !tool.name.is_empty(),
            "{}",
            file.0
        );
        assert_eq!(Tool::of(tool.preset).rank, tool.rank);
        assert_eq!(
            tool.claims.is_empty(),
            tool.examples.is_empty(),
            "{}",
            file.0
        );
        assert!(tool.subjects().len() >= tool.accounts.len(), "{}", file.0);
        for (instance, object) in tool
            .examples
            .iter()
            .flat_map(|one| objects.iter().map(move |object| (one, object)))
        {
            for name in tool.field_managers.iter().chain(&tool.other_field_managers) {
                let own = marked(tool, instance, &name.replace('*', "x"), object);
                assert_eq!(claims(&own), [format!("{}:{instance}", tool.name)], "{own}");
            }
            let mut child = marked(tool, instance, "some-controller", object);
            child["metadata"]["name"] = json!("child");
            assert_eq!(claims(&child), [""; 0], "{child}");
            assert_eq!(
                tool.source(instance).is_some(),
                tool.reconciles,
                "{instance}"
            );
            assert_ne!(
                tool.change_it(instance),
                tool.change_it(""),
                "{instance} has no help of its own"
            );
        }
    }
}

/// A row of the table in `docs/policy.md`.
fn row(tool: &Tool) -> String {
    let listed = |names: Vec<String>| match names.as_slice() {
        [] => "none".to_owned(),
        _ => names
            .iter()
            .map(|name| format!("`{name}`"))
            .collect::<Vec<_>>()
            .join(", "),
    };
    let subjects = tool
        .subjects()
        .into_iter()
        .map(|subject| match subject.namespace {
            Some(namespace) => format!("{namespace}/{}", subject.name),
            None => subject.name,
        });
    let marks = tool
        .claims
        .iter()
        .flat_map(super::ClaimScheme::keys)
        .map(|mark| mark.key.to_string());
    let cells = [
        format!("`{}`", tool.preset.unwrap()),
        listed(subjects.collect()),
        listed([&tool.field_managers[..], &tool.other_field_managers].concat()),
        listed(marks.collect()),
        listed(tool.examples.clone()),
    ];
    format!("| {} |\n", cells.join(" | "))
}

#[test]
fn the_table_in_the_docs_is_made_from_the_files() {
    const HEADER: &str = "| Preset | Subjects | Field managers | Marks | Instances look like |\n|---|---|---|---|---|\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/policy.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once(HEADER).unwrap();
    let rows: String = Tool::all().iter().map(row).collect();
    let current = format!(
        "{before}{HEADER}{rows}\n{}",
        rest.split_once("\n\n").unwrap().1
    );
    if std::env::var_os("TENURE_UPDATE_DEPLOY").is_some() {
        std::fs::write(path, &current).unwrap();
    } else {
        assert!(
            page == current,
            "docs/policy.md has drifted; run this test with TENURE_UPDATE_DEPLOY=1"
        );
    }
}
