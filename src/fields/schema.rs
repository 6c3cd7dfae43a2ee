//! What a change to a CRD's schema takes from its objects. The API server prunes each field that
//! the schema does not have.

use super::{FieldPath, FieldSet, MAX_PATH_DEPTH, PathStep};
use crate::json::{Json, Pair, changed_members};

/// Fields that the old schema kept, and the new one prunes.
pub(crate) struct PrunedFields {
    /// With `[*]` for the items of a list and the values of a map.
    pattern: Vec<PathStep>,
    /// For a map that kept unknown fields: those that stay. The pattern ends in the others.
    but: Vec<String>,
    /// What the API server filled it in with, as JSON.
    default: Option<String>,
}

/// `schemas` are two of `openAPIV3Schema`. The status is its controller's to write again.
pub(crate) fn pruned_fields(schemas: Pair<'_>) -> Vec<PrunedFields> {
    let mut found = Vec::new();
    compare(schemas, &mut Vec::new(), &mut found);
    found
}

fn keeps_unknown_fields(schema: Json<'_>) -> bool {
    let values = schema.get("additionalProperties");
    schema.get("x-kubernetes-preserve-unknown-fields").is_true()
        || values.is_object()
        || values.is_true()
}

fn compare(schemas: Pair<'_>, path: &mut Vec<PathStep>, found: &mut Vec<PrunedFields>) {
    const NOT_CONTENT: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];
    let are_both_there = schemas.old.is_object() && schemas.new.is_object();
    if !are_both_there || !schemas.differs() || path.len() == MAX_PATH_DEPTH {
        return;
    }
    let spared: &[&str] = if path.is_empty() { &NOT_CONTENT } else { &[] };
    let prunes = !keeps_unknown_fields(schemas.new);
    let properties = schemas.get("properties");
    for (name, property) in changed_members(properties) {
        if spared.contains(&&*name) {
            continue;
        }
        path.push(PathStep::field(name));
        if prunes && !property.new.exists() {
            let default = property.old.get("default");
            found.push(PrunedFields {
                pattern: path.clone(),
                but: Vec::new(),
                default: default.exists().then(|| default.raw().to_owned()),
            });
        }
        compare(property, path, found);
        path.pop();
    }
    path.push(PathStep::Any);
    if prunes && keeps_unknown_fields(schemas.old) {
        let known = properties.new.members().map(|(name, _)| name.into_owned());
        found.push(PrunedFields {
            pattern: path.clone(),
            but: known
                .chain(spared.iter().map(ToString::to_string))
                .collect(),
            default: None,
        });
    }
    for nested in ["items", "additionalProperties"] {
        compare(schemas.get(nested), path, found);
    }
    path.pop();
}

impl PrunedFields {
    /// How many comparisons it takes to try one field.
    pub(crate) fn size(&self) -> usize {
        self.pattern.len() + self.but.len()
    }

    pub(crate) fn had_a_default(&self) -> bool {
        self.default.is_some()
    }

    /// Whether they lie inside a list or map that `fields` has whole. Only its value shows more.
    pub(crate) fn may_be_inside(&self, fields: &FieldSet) -> bool {
        fn leads_to_a_leaf(pattern: &[PathStep], fields: &FieldSet) -> bool {
            let Some((wanted, rest)) = pattern.split_first() else {
                return false;
            };
            (fields.is_member() && !fields.has_children())
                || fields.children().any(|(step, child)| {
                    (*wanted == PathStep::Any || wanted == step) && leads_to_a_leaf(rest, child)
                })
        }
        leads_to_a_leaf(&self.pattern, fields)
    }

    /// One of them to which `object` gives another value than its default.
    pub(crate) fn find_in_value(&self, object: Json<'_>) -> Option<FieldPath> {
        let mut path = Vec::new();
        self.follow_value(object, &mut path)
            .then(|| FieldPath::from_steps(path))
    }

    fn follow_value(&self, value: Json<'_>, path: &mut Vec<PathStep>) -> bool {
        let Some(wanted) = self.pattern.get(path.len()) else {
            return !self.is_spared(path) && self.default.as_deref() != Some(value.raw());
        };
        let members = value
            .members()
            .map(|(name, one)| (PathStep::field(name), one));
        let items = value.items().enumerate();
        let items = items.map(|(position, one)| (PathStep::Index(position), one));
        for (step, child) in members.chain(items) {
            if *wanted == PathStep::Any || *wanted == step {
                path.push(step);
                if self.follow_value(child, path) {
                    return true;
                }
                path.pop();
            }
        }
        false
    }

    fn is_spared(&self, path: &[PathStep]) -> bool {
        matches!(
            path.last(),
            Some(PathStep::Field(name)) if self.but.iter().any(|kept| kept == name)
        )
    }

    /// One of them that `fields` has.
    pub(crate) fn find_in(&self, fields: &FieldSet) -> Option<FieldPath> {
        let mut path = Vec::new();
        self.follow(fields, &mut path)
            .then(|| FieldPath::from_steps(path))
    }

    fn follow(&self, fields: &FieldSet, path: &mut Vec<PathStep>) -> bool {
        let Some(wanted) = self.pattern.get(path.len()) else {
            return !self.is_spared(path);
        };
        for (step, child) in fields.children() {
            if *wanted == PathStep::Any || wanted == step {
                path.push(step.clone());
                if self.follow(child, path) {
                    return true;
                }
                path.pop();
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json::Document;

    #[test]
    fn a_field_is_lost_only_if_the_new_schema_prunes_it() {
        let map = |properties: Value| json!({"type": "object", "properties": properties});
        let list = |item: Value| json!({"type": "array", "items": item});
        let text = json!({"type": "string"});
        let open = json!({"x-kubernetes-preserve-unknown-fields": true});
        let ports = list(map(json!({"name": text, "tls": text})));
        let old = map(json!({"host": text, "unused": text, "ports": ports}));
        let used = ["spec.host", r#"spec.ports[name="a"].tls"#, "status.phase"];
        let used: FieldSet = used.iter().map(|path| path.parse().unwrap()).collect();
        let root = |spec: &Value| Document::of(&map(json!({"spec": spec}))).unwrap();
        for (old, new, expected) in [
            (&old, map(json!({"host": text, "ports": ports})), ""),
            (&old, map(json!({"ports": ports})), "spec.host"),
            (
                &old,
                map(json!({"host": text, "ports": list(map(json!({"name": text})))})),
                r#"spec.ports[name="a"].tls"#,
            ),
            (&old, open.clone(), ""),
            (&open, old.clone(), ""),
            (&open, map(json!({"ports": ports})), "spec.host"),
        ] {
            let (before, after) = (root(old), root(&new));
            let pruned = pruned_fields(Pair::new(before.root(), after.root()));
            let in_use = pruned.iter().filter_map(|fields| fields.find_in(&used));
            let stripped: Vec<_> = in_use.map(|path| path.to_string()).collect();
            assert_eq!(stripped.join(" "), expected, "{new}");
        }
    }
}
