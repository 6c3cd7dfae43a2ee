//! The CRD: the types' schema, and the rules that let `kubectl apply` refuse a bad policy.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::OwnershipPolicy;
use super::schema::{self, add_rule, set};
use super::syntax::LABEL_VALUE;

const MANAGERS: &str = "/properties/spec/properties/managers";
const MANAGER: &str = "/properties/spec/properties/managers/items";
const FIELD_RULE: &str = "/properties/spec/properties/fields/items";

/// One of the schema's `x-kubernetes-validations`.
struct CelRule {
    /// Where in the schema it must hold.
    pointer: &'static str,
    rule: &'static str,
    message: &'static str,
}

const RULES: [CelRule; 10] = [
    CelRule {
        pointer: "",
        rule: "self.metadata.name.size() <= 200",
        message: "a policy's name has at most 200 characters",
    },
    CelRule {
        pointer: "/properties/spec",
        rule: "!has(self.fields) || self.fields.all(f, !has(f.owner) || \
               has(self.managers) && self.managers.exists(m, m.name == f.owner))",
        message: "a rule's owner must be one of spec.managers",
    },
    CelRule {
        pointer: "/properties/spec",
        rule: "!has(self.fields) || self.fields.all(f, !has(f.writers) || \
               has(self.managers) && f.writers.all(w, self.managers.exists(m, m.name == w)))",
        message: "a rule's writers must be among spec.managers",
    },
    CelRule {
        pointer: MANAGER,
        rule: "!has(self.claim) || [has(self.claim.label), has(self.claim.annotation), \
               has(self.claim.controller), has(self.claim.byFieldManager) && \
               self.claim.byFieldManager].exists_one(given, given)",
        message: "claim takes one of label, annotation, controller and byFieldManager",
    },
    CelRule {
        pointer: FIELD_RULE,
        rule: "has(self.owner) || has(self.onConflict)",
        message: "a rule needs owner or onConflict",
    },
    CelRule {
        pointer: FIELD_RULE,
        rule: "!has(self.writers) || has(self.onConflict)",
        message: "writers needs onConflict",
    },
    CelRule {
        pointer: FIELD_RULE,
        rule: "!has(self.subjects) || has(self.onConflict)",
        message: "subjects needs onConflict",
    },
    CelRule {
        pointer: MANAGERS,
        rule: "self.all(m, !has(m.installation) || self.exists_one(n, \
               has(n.installation) && n.installation == m.installation))",
        message: "two managers may not have the same installation",
    },
    CelRule {
        pointer: MANAGERS,
        rule: "self.all(m, !has(m.fieldManagers) || self.all(n, n.name == m.name || \
               !has(n.fieldManagers) || has(m.installation) || has(n.installation) || \
               !sets.intersects(m.fieldManagers, n.fieldManagers)))",
        message: "two managers may not share a field manager name",
    },
    CelRule {
        pointer: FIELD_RULE,
        rule: concat!(
            "!has(self.onConflict) || self.onConflict != 'Defer' || ",
            r#"!self.path.matches(r'^([^"|]|"([^"\\]|\\.)*")*\|')"#,
        ),
        message: "Defer cannot reach inside a string, \
                  since it would rewrite the comments there",
    },
];

const SUBJECT_LISTS: [&str; 3] = ["managers/items/properties/subjects", "exempt", "breakGlass"];

/// Each place in the schema that holds a `Match`.
const MATCHES: [&str; 3] = [
    "/properties/spec/properties/match",
    "/properties/spec/properties/fields/items/properties/match",
    "/properties/spec/properties/deletions/properties/protect/items",
];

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

fn names_of<'p>(
    presets: &'p [PresetTraits<'_>],
    has_trait: fn(&PresetTraits<'_>) -> bool,
) -> Vec<&'p str> {
    presets
        .iter()
        .filter(|preset| has_trait(preset))
        .map(|preset| &*preset.name)
        .collect()
}

fn add_required_subjects_rule(schema: &mut Value, presets: &[PresetTraits<'_>]) {
    let names = names_of(presets, |preset| preset.needs_subjects);
    let list = json!(names);
    let rule = format!("has(self.subjects) || has(self.preset) && !(self.preset in {list})");
    let message = format!(
        "subjects is required for {} and for a manager without a preset",
        names.join(", ")
    );
    add_rule(schema, MANAGER, &rule, &message);
}

fn add_claim_rule(schema: &mut Value, presets: &[PresetTraits<'_>]) {
    let names = names_of(presets, |preset| preset.takes_a_claim);
    let list = json!(names);
    let rule = format!(
        "!has(self.claim) || (has(self.preset) \
         ? self.preset in {list} && (has(self.claim.label) || has(self.claim.annotation)) \
         : has(self.claim.controller) || has(self.fieldManagers))"
    );
    let message = format!(
        "claim goes with the {} preset, or with no preset and fieldManagers; \
         a controller needs no fieldManagers",
        names.join(", ")
    );
    add_rule(schema, MANAGER, &rule, &message);
}

fn add_installation_rule(schema: &mut Value, presets: &[PresetTraits<'_>]) {
    let names = names_of(presets, |preset| preset.takes_an_installation);
    let list = json!(names);
    let rule = format!("!has(self.installation) || has(self.preset) && self.preset in {list}");
    let message = format!("installation goes with the {} preset", names.join(", "));
    add_rule(schema, MANAGER, &rule, &message);
}

fn add_repeated_preset_rule(schema: &mut Value, presets: &[PresetTraits<'_>]) {
    let list = json!(names_of(presets, |preset| preset.field_managers.is_empty()));
    let rule = format!(
        "self.all(m, !has(m.preset) || m.preset in {list} || \
         has(m.fieldManagers) || has(m.installation) || \
         self.exists_one(n, has(n.preset) && n.preset == m.preset && \
         !has(n.fieldManagers) && !has(n.installation)))"
    );
    let message = "two managers with one preset would share its field manager names; \
                   give one of them installation or fieldManagers";
    add_rule(schema, MANAGERS, &rule, message);
}

fn add_reserved_names_rule(schema: &mut Value, preset: &PresetTraits<'_>) {
    let name = &preset.name;
    let reserved = json!(preset.field_managers);
    let rule = format!(
        "!self.exists(m, has(m.preset) && m.preset == '{name}' && !has(m.fieldManagers)) || \
         self.all(m, !has(m.fieldManagers) || has(m.installation) || \
         !sets.intersects(m.fieldManagers, {reserved}))"
    );
    let message = format!("a manager shares a field manager name with the {name} preset");
    add_rule(schema, MANAGERS, &rule, &message);
}

fn add_preset_rules(schema: &mut Value, presets: &[PresetTraits<'_>]) {
    add_required_subjects_rule(schema, presets);
    add_claim_rule(schema, presets);
    add_installation_rule(schema, presets);
    add_repeated_preset_rule(schema, presets);
    for preset in presets {
        if !preset.field_managers.is_empty() {
            add_reserved_names_rule(schema, preset);
        }
    }
}

fn add_validation(schema: &mut Value, presets: &[PresetTraits<'_>]) {
    for cel in RULES {
        add_rule(schema, cel.pointer, cel.rule, cel.message);
    }
    for list in SUBJECT_LISTS {
        let pointer = format!("/properties/spec/properties/{list}/items");
        let rule = "has(self.__namespace__) == (self.kind == 'ServiceAccount')";
        let message = "a ServiceAccount needs a namespace, and other kinds have none";
        add_rule(schema, &pointer, rule, message);
    }
    for pointer in MATCHES {
        for selector in ["namespaceSelector", "objectSelector"] {
            add_selector_rules(schema, &format!("{pointer}/properties/{selector}"));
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
    schema::set_printer_columns(&mut crd, columns);
    if let Some(root) = crd.pointer_mut(schema::ROOT) {
        add_validation(root, presets);
    }
    schema::add_size_limits(&mut crd);
    crd
}
