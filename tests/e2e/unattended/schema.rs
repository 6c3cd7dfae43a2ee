//! The JSON Schema for editors, which is made from the CRD.

use serde_json::{Value, json};

use super::deploy::{assert_generated, built};

/// OpenAPI's dialect as JSON Schema. An unknown key is a mistake, and a key with no value is left
/// out.
fn translate(schema: &mut Value) {
    let members = schema.as_object_mut().unwrap();
    members.retain(|key, _| {
        !key.starts_with("x-kubernetes-") && !matches!(key.as_str(), "nullable" | "format")
    });
    for nested in ["items", "additionalProperties"] {
        members.get_mut(nested).into_iter().for_each(translate);
    }
    if let Some(Value::Array(choices)) = members.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    let required = members
        .get("required")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    let Some(Value::Object(properties)) = members.get_mut("properties") else {
        return;
    };
    for (name, property) in properties {
        translate(property);
        if !required.contains(&json!(name))
            && matches!(property["type"].as_str(), Some("array" | "object"))
        {
            property["type"] = json!([property["type"], "null"]);
        }
    }
    members.insert("additionalProperties".to_owned(), json!(false));
}

#[test]
fn the_schema_for_editors_is_what_the_crd_says() {
    let crd = built(&[])
        .into_iter()
        .find(|object| object["metadata"]["name"] == "ownershippolicies.tenure.dev")
        .unwrap();
    let version = &crd["spec"]["versions"][0];
    let mut schema = version["schema"]["openAPIV3Schema"].clone();
    translate(&mut schema);
    let api_version = format!(
        "{}/{}",
        crd["spec"]["group"].as_str().unwrap(),
        version["name"].as_str().unwrap()
    );
    let name = json!({"type": "string", "description": "The policy's name, as refusals and records give it."});
    let envelope = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "properties": {
            "apiVersion": {"type": "string", "enum": [api_version]},
            "kind": {"type": "string", "enum": [crd["spec"]["names"]["kind"]]},
            "metadata": {"type": "object", "required": ["name"], "properties": {"name": name}}}});
    json_patch::merge(&mut schema, &envelope);
    assert_generated(
        "deploy/schema/ownershippolicy.json",
        &format!("{schema:#}\n"),
    );
}
