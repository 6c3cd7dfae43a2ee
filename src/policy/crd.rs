//! The CRD: the types' schema, and the rules that let `kubectl apply` refuse a bad policy.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::OwnershipPolicy;
use super::syntax::LABEL_VALUE;

const MANAGERS: &str = "/properties/spec/properties/managers";
const MANAGER: &str = "/properties/spec/properties/managers/items";
const RULE: &str = "/properties/spec/properties/fields/items";

/// Where in the schema, what must hold there, and what to say if it does not.
const RULES: [(&str, &str, &str); 10] = [
    (
        "",
        "self.metadata.name.size() <= 200",
        "a policy's name has at most 200 characters",
    ),
    (
        "/properties/spec",
        "!has(self.fields) || self.fields.all(f, !has(f.owner) || has(self.managers) && self.managers.exists(m, m.name == f.owner))",
        "a rule's owner must be one of spec.managers",
    ),
    (
        "/properties/spec",
        "!has(self.fields) || self.fields.all(f, !has(f.writers) || has(self.managers) && f.writers.all(w, self.managers.exists(m, m.name == w)))",
        "a rule's writers must be among spec.managers",
    ),
    (
        MANAGER,
        "!has(self.claim) || [has(self.claim.label), has(self.claim.annotation), has(self.claim.controller), has(self.claim.byFieldManager) && self.claim.byFieldManager].exists_one(given, given)",
        "claim takes one of label, annotation, controller and byFieldManager",
    ),
    (
        RULE,
        "has(self.owner) || has(self.onConflict)",
        "a rule needs owner or onConflict",
    ),
    (
        RULE,
        "!has(self.writers) || has(self.onConflict)",
        "writers needs onConflict",
    ),
    (
        RULE,
        "!has(self.subjects) || has(self.onConflict)",
        "subjects needs onConflict",
    ),
    (
        MANAGERS,
        "self.all(m, !has(m.installation) || self.exists_one(n, has(n.installation) && n.installation == m.installation))",
        "two managers may not have the same installation",
    ),
    (
        MANAGERS,
        "self.all(m, !has(m.fieldManagers) || self.all(n, n.name == m.name || !has(n.fieldManagers) || has(m.installation) || has(n.installation) || !sets.intersects(m.fieldManagers, n.fieldManagers)))",
        "two managers may not share a field manager name",
    ),
    (
        RULE,
        r#"!has(self.onConflict) || self.onConflict != 'Defer' || !self.path.matches(r'^([^"|]|"([^"\\]|\\.)*")*\|')"#,
        "Defer cannot reach inside a string, since it would rewrite the comments there",
    ),
];

const SUBJECT_LISTS: [&str; 3] = ["managers/items/properties/subjects", "exempt", "breakGlass"];

fn add_rule(schema: &mut Value, pointer: &str, rule: &str, message: &str) {
    let Some(Value::Object(node)) = schema.pointer_mut(pointer) else {
        return;
    };
    if let Value::Array(rules) = node.entry("x-kubernetes-validations").or_insert(json!([])) {
        rules.push(json!({"rule": rule, "message": message}));
    }
}

pub(super) fn set(document: &mut Value, pointer: &str, key: &str, value: Value) {
    if let Some(Value::Object(node)) = document.pointer_mut(pointer) {
        node.insert(key.to_owned(), value);
    }
}

/// Gives each string, list and map of `crd` that has no bound of its own a generous one. What a replica keeps in
/// memory is then bounded too.
pub(super) fn bound(crd: &mut Value) {
    if let Some(schema) = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema") {
        bound_beneath(schema, "");
    }
}

/// `name` is the key that `schema` describes, or that of the list around it.
fn bound_beneath(schema: &mut Value, name: &str) {
    let Value::Object(schema) = schema else {
        return;
    };
    let limit = match schema.get("type").and_then(Value::as_str) {
        Some("string") => Some(("maxLength", longest_text(name))),
        Some("array") => Some(("maxItems", if name == "acceptedBy" { 4096 } else { 1024 })),
        Some("object") if schema.contains_key("additionalProperties") => {
            Some(("maxProperties", 64))
        }
        _ => None,
    };
    if let Some((key, limit)) = limit {
        schema.entry(key).or_insert(json!(limit));
    }
    for (key, child) in schema {
        match (key.as_str(), child) {
            ("items" | "additionalProperties", child) => bound_beneath(child, name),
            ("properties", Value::Object(properties)) => {
                properties
                    .iter_mut()
                    .for_each(|(name, child)| bound_beneath(child, name));
            }
            _ => {}
        }
    }
}

fn longest_text(name: &str) -> usize {
    match name {
        "lastValidSpec" => 1 << 20,
        "message" => 32 << 10,
        // The longest name of a resource or a label: a DNS name, a separator and a DNS label.
        _ => 317,
    }
}

fn add_selector_rules(schema: &mut Value, selector: &str) {
    let requirement = format!("{selector}/properties/matchExpressions/items");
    let rule = "(self.operator in ['In', 'NotIn']) == (has(self.values) && self.values.size() > 0)";
    add_rule(
        schema,
        &requirement,
        rule,
        "In and NotIn need values; Exists and DoesNotExist take none",
    );
    for value in [
        format!("{selector}/properties/matchLabels/additionalProperties"),
        format!("{requirement}/properties/values/items"),
    ] {
        set(schema, &value, "pattern", json!(LABEL_VALUE));
    }
}

/// What the CRD's rules need to know about a preset.
pub(crate) struct PresetTraits<'a> {
    pub(crate) name: String,
    /// No other manager of a policy may take these.
    pub(crate) field_managers: &'a [String],
    pub(crate) needs_subjects: bool,
    pub(crate) takes_a_claim: bool,
    pub(crate) takes_an_installation: bool,
}

fn add_preset_rules(schema: &mut Value, presets: &[PresetTraits<'_>]) {
    let those_that = |has_trait: fn(&PresetTraits<'_>) -> bool| {
        let names: Vec<_> = presets
            .iter()
            .filter(|preset| has_trait(preset))
            .map(|preset| &*preset.name)
            .collect();
        (json!(names), names.join(", "))
    };
    let (list, names) = those_that(|preset| preset.needs_subjects);
    let rule = format!("has(self.subjects) || has(self.preset) && !(self.preset in {list})");
    add_rule(
        schema,
        MANAGER,
        &rule,
        &format!("subjects is required for {names} and for a manager without a preset"),
    );
    let (list, names) = those_that(|preset| preset.takes_a_claim);
    let rule = format!(
        "!has(self.claim) || (has(self.preset) ? self.preset in {list} && (has(self.claim.label) || has(self.claim.annotation)) : has(self.claim.controller) || has(self.fieldManagers))"
    );
    add_rule(
        schema,
        MANAGER,
        &rule,
        &format!(
            "claim goes with the {names} preset, or with no preset and fieldManagers; a controller needs no fieldManagers"
        ),
    );
    let (list, names) = those_that(|preset| preset.takes_an_installation);
    let rule = format!("!has(self.installation) || has(self.preset) && self.preset in {list}");
    add_rule(
        schema,
        MANAGER,
        &rule,
        &format!("installation goes with the {names} preset"),
    );
    let (list, _) = those_that(|preset| preset.field_managers.is_empty());
    let rule = format!(
        "self.all(m, !has(m.preset) || m.preset in {list} || has(m.fieldManagers) || has(m.installation) || \
         self.exists_one(n, has(n.preset) && n.preset == m.preset && !has(n.fieldManagers) && !has(n.installation)))"
    );
    let message = "two managers with one preset would share its field manager names; give one of them installation or fieldManagers";
    add_rule(schema, MANAGERS, &rule, message);
    for PresetTraits {
        name,
        field_managers,
        ..
    } in presets
        .iter()
        .filter(|preset| !preset.field_managers.is_empty())
    {
        let rule = format!(
            "!self.exists(m, has(m.preset) && m.preset == '{name}' && !has(m.fieldManagers)) || \
             self.all(m, !has(m.fieldManagers) || has(m.installation) || !sets.intersects(m.fieldManagers, {}))",
            json!(field_managers)
        );
        add_rule(
            schema,
            MANAGERS,
            &rule,
            &format!("a manager shares a field manager name with the {name} preset"),
        );
    }
}

/// The CRD of OwnershipPolicy.
pub(crate) fn definition(presets: &[PresetTraits<'_>]) -> Value {
    let mut crd = json!(OwnershipPolicy::crd());
    let ready = |field: &str| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let columns = json!([
        {"name": "Mode", "type": "string", "jsonPath": ".spec.mode"},
        {"name": "Failure", "type": "string", "jsonPath": ".spec.failurePolicy"},
        {"name": "Ready", "type": "string", "jsonPath": ready("status")},
        {"name": "Message", "type": "string", "jsonPath": ready("message"), "priority": 1},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
    set(
        &mut crd,
        "/spec/versions/0",
        "additionalPrinterColumns",
        columns,
    );
    if let Some(schema) = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema") {
        for (pointer, rule, message) in RULES {
            add_rule(schema, pointer, rule, message);
        }
        for list in SUBJECT_LISTS {
            let pointer = format!("/properties/spec/properties/{list}/items");
            let rule = "has(self.__namespace__) == (self.kind == 'ServiceAccount')";
            add_rule(
                schema,
                &pointer,
                rule,
                "a ServiceAccount needs a namespace, and other kinds have none",
            );
        }
        let protected = "/properties/spec/properties/deletions/properties/protect/items".to_owned();
        for matches in [
            "/properties/spec/properties/match".to_owned(),
            format!("{RULE}/properties/match"),
            protected,
        ] {
            for selector in ["namespaceSelector", "objectSelector"] {
                add_selector_rules(schema, &format!("{matches}/properties/{selector}"));
            }
        }
        add_preset_rules(schema, presets);
        set(schema, MANAGERS, "x-kubernetes-list-type", json!("map"));
        set(
            schema,
            MANAGERS,
            "x-kubernetes-list-map-keys",
            json!(["name"]),
        );
    }
    bound(&mut crd);
    crd
}
