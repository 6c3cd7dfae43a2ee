//! What a manager wants its fields to be.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::ApplyError;
use crate::fields::documents::drop_nulls;
use crate::fields::{ConflictPolicy, FieldPath, PathStep};
use crate::k8s::BoxError;

/// A field manager's fields on one object, each with a policy for conflicts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Declaration {
    pub(super) field_manager: String,
    pub(super) policies: Vec<(FieldPath, ConflictPolicy)>,
    pub(super) predecessors: Vec<String>,
    owned: Value,
}

impl Declaration {
    /// `owned` is a partial object with its `apiVersion` and `kind`. A field that is left out or
    /// null is given up.
    pub fn new(field_manager: impl Into<String>, owned: Value) -> Self {
        Self {
            field_manager: field_manager.into(),
            policies: Vec::new(),
            predecessors: Vec::new(),
            owned,
        }
    }

    /// Declares what is set in a typed object, with a [`policy`](Self::policy) for each path.
    ///
    /// A struct that the type requires, such as a Deployment's `selector`, is not declared while it
    /// is empty. A required string, number or list always is; to leave one out, use
    /// [`new`](Self::new).
    ///
    /// # Errors
    ///
    /// A path cannot be parsed, or `owned` cannot be serialized.
    pub fn of<K: Serialize + DeserializeOwned>(
        field_manager: impl Into<String>,
        owned: &K,
        policies: &[(&str, ConflictPolicy)],
    ) -> Result<Self, BoxError> {
        let owned = without_placeholders::<K>(&serde_json::to_value(owned)?);
        let mut declaration = Self::new(field_manager, owned);
        for (path, policy) in policies {
            declaration = declaration.policy(path.parse()?, *policy);
        }
        Ok(declaration)
    }

    /// Governs `path` and all beneath it. Every owned field needs a policy; the longest path wins.
    pub fn policy(mut self, path: FieldPath, policy: ConflictPolicy) -> Self {
        self.policies.push((path, policy));
        self
    }

    /// Takes fields from `earlier_manager` whatever their policy, and deletes its field at any
    /// policy path that has no value here. Use it after a rename, or a move from updates to apply.
    pub fn reclaim_from(mut self, earlier_manager: impl Into<String>) -> Self {
        self.predecessors.push(earlier_manager.into());
        self
    }

    /// To the API server, a manager's own earlier updates are another owner's.
    pub(super) fn is_ours(&self, manager: &str) -> bool {
        manager == self.field_manager || self.predecessors.iter().any(|name| name == manager)
    }

    pub(super) fn governing(&self, field: &FieldPath) -> Option<ConflictPolicy> {
        let covering = self.policies.iter().filter(|(path, _)| path.covers(field));
        covering
            .max_by_key(|(path, _)| (path.steps().len(), named_steps(path)))
            .map(|(_, policy)| *policy)
    }

    /// The owned fields alone, without what identifies the object.
    pub(super) fn fields(&self) -> Result<Value, ApplyError> {
        let mut fields = self.owned.clone();
        drop_nulls(&mut fields);
        for required in ["apiVersion", "kind"] {
            if !FieldPath::of_fields([required]).remove_from(&mut fields) {
                return Err(ApplyError::Untyped);
            }
        }
        for identity in ["name", "namespace", "resourceVersion"] {
            FieldPath::of_fields(["metadata", identity]).remove_from(&mut fields);
        }
        if let Some(members) = fields.as_object_mut() {
            members.retain(|name, value| name != "metadata" || *value != json!({}));
        }
        let paths: Vec<_> = self.policies.iter().map(|(path, _)| path.steps()).collect();
        if fields != json!({})
            && let Some(steps) = first_ungoverned(&fields, &paths, &[])
        {
            return Err(ApplyError::NoPolicy(FieldPath::from_steps(steps)));
        }
        Ok(fields)
    }

    pub(super) fn kind(&self) -> &str {
        self.owned
            .get("kind")
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    /// The body of an apply that holds only while the object is at `resource_version`. Without
    /// `uid`, it would also bring back an object that has been deleted.
    pub(super) fn payload(
        &self,
        fields: &Value,
        name: &str,
        resource_version: &str,
        uid: Option<&str>,
    ) -> Value {
        let mut payload = fields.clone();
        let identity = json!({
            "apiVersion": self.owned.get("apiVersion"),
            "kind": self.kind(),
            "metadata": {"name": name, "resourceVersion": resource_version, "uid": uid},
        });
        json_patch::merge(&mut payload, &identity);
        payload
    }
}

/// How many steps of `path` are not `[*]`.
fn named_steps(path: &FieldPath) -> usize {
    path.steps()
        .iter()
        .filter(|step| **step != PathStep::Any)
        .count()
}

/// Leaves out each empty map that `K` would fill in again. One that was set, such as
/// `emptyDir: {}`, stays.
fn without_placeholders<K: Serialize + DeserializeOwned>(whole: &Value) -> Value {
    let mut kept = whole.clone();
    for path in empty_maps(whole, &[]) {
        let mut without = kept.clone();
        path.remove_from(&mut without);
        let refilled = K::deserialize(&without).and_then(serde_json::to_value);
        if refilled.is_ok_and(|refilled| refilled == *whole) {
            kept = without;
        }
    }
    kept
}

fn empty_maps(value: &Value, at: &[&str]) -> Vec<FieldPath> {
    match value {
        Value::Object(members) if members.is_empty() => {
            vec![FieldPath::of_fields(at.iter().copied())]
        }
        Value::Object(members) => members
            .iter()
            .flat_map(|(name, member)| empty_maps(member, &[at, &[name.as_str()]].concat()))
            .collect(),
        _ => Vec::new(),
    }
}

/// The path from `value` to a field that none of `paths` covers. `keys` only name a list item.
fn first_ungoverned(value: &Value, paths: &[&[PathStep]], keys: &[&str]) -> Option<Vec<PathStep>> {
    if paths.iter().any(|path| path.is_empty()) {
        return None;
    }
    match value {
        Value::Object(members) if !members.is_empty() => members
            .iter()
            .filter(|(name, _)| !keys.contains(&name.as_str()))
            .find_map(|(name, child)| {
                let field = PathStep::field(name);
                first_ungoverned_at(&field, child, paths, |first| first.covers(&field))
            }),
        Value::Array(items) if !paths.is_empty() => {
            items.iter().enumerate().find_map(|(at, item)| {
                first_ungoverned_at(&PathStep::Index(at), item, paths, |first| {
                    first.selects(at, item)
                })
            })
        }
        Value::Object(_) if !paths.is_empty() => None,
        _ => Some(Vec::new()),
    }
}

/// [`first_ungoverned`] in the `child` at `step`, under the paths whose first step `leads_there`.
fn first_ungoverned_at(
    step: &PathStep,
    child: &Value,
    paths: &[&[PathStep]],
    leads_there: impl Fn(&PathStep) -> bool,
) -> Option<Vec<PathStep>> {
    let mut onward = Vec::new();
    let mut keys = Vec::new();
    for (first, rest) in paths.iter().filter_map(|path| path.split_first()) {
        if !leads_there(first) {
            continue;
        }
        onward.push(rest);
        if step.is_item() {
            match first {
                PathStep::Key(fields) => keys.extend(fields.iter().map(|(name, _)| name.as_str())),
                _ => keys.push("name"),
            }
        }
    }
    let mut steps = first_ungoverned(child, &onward, &keys)?;
    steps.insert(0, step.clone());
    Some(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_declared_field_needs_a_policy() {
        let owned = json!({"apiVersion": "v1", "kind": "X", "metadata": {"name": "x", "labels": {"a.io/b": "c"}},
            "spec": {"unset": null, "list": [{"name": "a", "image": "i"}]}});
        for (paths, missing) in [
            (vec!["spec"], Some(r#"metadata.labels["a.io/b"]"#)),
            (vec!["metadata.labels"], Some("spec.list")),
            (
                vec!["metadata", r#"spec.list[name="b"]"#],
                Some("spec.list[0].image"),
            ),
            (vec!["metadata", r#"spec.list[name="a"].image"#], None),
            (
                vec![r#"metadata.labels["a.io/b"]"#, "spec.list[*].image"],
                None,
            ),
        ] {
            let declare = |declaration: Declaration, path: &&str| {
                declaration.policy(path.parse().unwrap(), ConflictPolicy::Error)
            };
            let error = paths
                .iter()
                .fold(Declaration::new("m", owned.clone()), declare)
                .fields()
                .err();
            assert_eq!(
                error.map(|error| error.to_string()),
                missing.map(|path| format!("the declared field {path} has no conflict policy"))
            );
        }
    }
}
