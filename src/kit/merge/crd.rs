//! Custom resource definitions.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceConversion, CustomResourceDefinition, CustomResourceDefinitionSpec,
};
use serde_json::Value;

use super::merge_metadata;

/// Merges the metadata, and replaces the spec if it differs by more than the API server's defaults.
pub fn merge_crd(
    existing: &mut CustomResourceDefinition,
    required: &CustomResourceDefinition,
) -> bool {
    let spec = defaulted(required.spec.clone());
    let differs = comparable(&defaulted(existing.spec.clone())) != comparable(&spec);
    if differs {
        existing.spec = spec;
    }
    merge_metadata(&mut existing.metadata, &required.metadata) | differs
}

fn defaulted(mut spec: CustomResourceDefinitionSpec) -> CustomResourceDefinitionSpec {
    let names = &mut spec.names;
    if names.singular.as_deref().is_none_or(str::is_empty) {
        names.singular = Some(names.kind.to_lowercase());
    }
    if names.list_kind.as_deref().is_none_or(str::is_empty) {
        names.list_kind = Some(format!("{}List", names.kind));
    }
    if spec.preserve_unknown_fields == Some(false) {
        spec.preserve_unknown_fields = None;
    }
    let conversion = spec.conversion.get_or_insert(CustomResourceConversion {
        strategy: "None".to_owned(),
        webhook: None,
    });
    if let Some(webhook) = &mut conversion.webhook
        && let Some(client_config) = &mut webhook.client_config
        && let Some(service) = &mut client_config.service
    {
        service.port.get_or_insert(443);
    }
    spec
}

/// The API server drops empty lists. An empty map can mean something, as `status: {}` does.
fn comparable(spec: &CustomResourceDefinitionSpec) -> Value {
    fn drop_empty_lists(value: &mut Value) {
        match value {
            Value::Object(members) => members.retain(|name, member| {
                drop_empty_lists(member);
                name == "default" || member.as_array().is_none_or(|items| !items.is_empty())
            }),
            Value::Array(items) => items.iter_mut().for_each(drop_empty_lists),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(spec).unwrap_or_default();
    drop_empty_lists(&mut value);
    value
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_are_no_change_and_a_subresource_is() {
        let crd = |names: Value, version: Value| -> CustomResourceDefinition {
            serde_json::from_value(json!({"metadata": {}, "spec": {"group": "a.io", "scope": "Cluster", "names": names, "versions": [version]}})).unwrap()
        };
        let short = json!({"kind": "Toy", "plural": "toys", "shortNames": []});
        let mut live = crd(
            json!({"kind": "Toy", "plural": "toys", "singular": "toy", "listKind": "ToyList"}),
            json!({"name": "v1"}),
        );
        assert!(!merge_crd(
            &mut live,
            &crd(short.clone(), json!({"name": "v1"}))
        ));
        assert!(merge_crd(
            &mut live,
            &crd(short, json!({"name": "v1", "subresources": {"status": {}}}))
        ));
        assert!(live.spec.versions[0].subresources.is_some());
    }
}
