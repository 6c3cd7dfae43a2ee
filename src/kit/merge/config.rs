//! Configuration in layers.

use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::fields::{FieldPath, PathStep, documents};
use crate::k8s::BoxError;

/// Why configuration could not be merged or used. Layers count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A layer is not a YAML or JSON mapping.
    #[error("layer {0}: {1}")]
    Unreadable(usize, String),
    /// A layer's `apiVersion` and `kind` are not those of the layers before it.
    #[error("layer {0} has another apiVersion or kind than the layers before it")]
    OtherKind(usize),
    /// A special case failed.
    #[error("cannot merge {0}")]
    SpecialCase(FieldPath, #[source] BoxError),
    /// The configuration does not fit the type that prunes it.
    #[error("the configuration does not fit its type")]
    Mistyped(#[from] serde_json::Error),
    /// A required path has no value.
    #[error("{0} is required, and is missing")]
    Missing(FieldPath),
    /// A required path is null.
    #[error("{0} is required, and is null")]
    Null(FieldPath),
    /// A required path is an empty list or string.
    #[error("{0} is required, and is empty")]
    Empty(FieldPath),
}

type SpecialCase =
    Box<dyn Fn(Option<Value>, Value, &FieldPath) -> Result<Option<Value>, BoxError> + Send + Sync>;

/// Lays YAML or JSON documents over each other. Maps merge key by key, and every other value,
/// lists and null included, replaces what was there.
///
/// ```
/// use tenure::kit::merge::ConfigMerger;
///
/// let merged = ConfigMerger::new().merge(&["log: {level: info, json: true}", r#"{"log": {"level": "debug"}}"#])?;
/// assert_eq!(merged, serde_json::json!({"log": {"level": "debug", "json": true}}));
/// # Ok::<(), tenure::kit::merge::ConfigError>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct ConfigMerger {
    special_cases: Vec<(FieldPath, SpecialCase)>,
}

impl ConfigMerger {
    /// A merger with no special cases.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where a layer after the first sets `path`, `merge` decides the result from the value so far,
    /// the layer's value and the path. `None` removes the key. A map around `path` cannot be
    /// replaced.
    pub fn special_case(
        mut self,
        path: FieldPath,
        merge: impl Fn(Option<Value>, Value, &FieldPath) -> Result<Option<Value>, BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.special_cases.push((path, Box::new(merge)));
        self
    }

    /// Later layers cannot set `path`: the first layer's value, or its absence, stays.
    pub fn pin(self, path: FieldPath) -> Self {
        self.special_case(path, |first, _, _| Ok(first))
    }

    /// Merges `layers` from left to right. An empty layer changes nothing.
    ///
    /// # Errors
    ///
    /// A layer is no mapping or is of another kind, or a special case fails.
    pub fn merge(&self, layers: &[impl AsRef<str>]) -> Result<Value, ConfigError> {
        let mut merged = Map::new();
        for (number, text) in (1..).zip(layers) {
            let documents = documents::parse(text.as_ref())
                .map_err(|cause| ConfigError::Unreadable(number, cause))?;
            for document in documents {
                let Value::Object(layer) = document else {
                    return Err(ConfigError::Unreadable(number, "not a mapping".to_owned()));
                };
                if number == 1 && merged.is_empty() {
                    merged = layer;
                } else if !merged.is_empty() && names_another_kind(&layer, &merged) {
                    return Err(ConfigError::OtherKind(number));
                } else {
                    self.overlay(&mut merged, layer, &[])?;
                }
            }
        }
        Ok(merged.into())
    }

    fn overlay(
        &self,
        base: &mut Map<String, Value>,
        layer: Map<String, Value>,
        parent: &[PathStep],
    ) -> Result<(), ConfigError> {
        for (key, value) in layer {
            let path = FieldPath::from_steps([parent, &[PathStep::field(&key)]].concat());
            let old = base.remove(&key);
            if let Some(merged) = self.merge_value(old, value, path)? {
                base.insert(key, merged);
            }
        }
        Ok(())
    }

    /// The value at `path` once a layer has set it to `new`. `None` removes the key.
    fn merge_value(
        &self,
        old: Option<Value>,
        new: Value,
        path: FieldPath,
    ) -> Result<Option<Value>, ConfigError> {
        if let Some(merge) = self.special_case_at(&path) {
            return merge(old, new, &path).map_err(|error| ConfigError::SpecialCase(path, error));
        }
        let merged = match (old, new) {
            (old, Value::Object(layer)) => {
                let mut map = match old {
                    Some(Value::Object(map)) => map,
                    _ => Map::new(),
                };
                self.overlay(&mut map, layer, path.steps())?;
                map.into()
            }
            // Replacing a map would take the special cases inside it away.
            (Some(old @ Value::Object(_)), _) if self.has_special_case_within(&path) => old,
            (_, new) => new,
        };
        Ok(Some(merged))
    }

    fn special_case_at(&self, path: &FieldPath) -> Option<&SpecialCase> {
        self.special_cases
            .iter()
            .find(|(case, _)| case.covers(path) && case.steps().len() == path.steps().len())
            .map(|(_, merge)| merge)
    }

    fn has_special_case_within(&self, path: &FieldPath) -> bool {
        self.special_cases.iter().any(|(case, _)| path.covers(case))
    }
}

/// A layer with neither `apiVersion` nor `kind` fits any.
fn names_another_kind(layer: &Map<String, Value>, merged: &Map<String, Value>) -> bool {
    let keys = ["apiVersion", "kind"];
    keys.iter().any(|key| layer.contains_key(*key))
        && keys.iter().any(|key| layer.get(*key) != merged.get(*key))
}

/// `config` with only the keys that survive a round trip through `T`. Values stay as they were
/// written, and `T`'s defaults are not added.
///
/// # Errors
///
/// `config` is not a `T`.
pub fn prune<T: Serialize + DeserializeOwned>(config: &Value) -> Result<Value, ConfigError> {
    fn common(written: &Value, known: &Value) -> Value {
        match (written, known) {
            (Value::Object(written), Value::Object(known)) => written
                .iter()
                .filter_map(|(key, value)| Some((key.clone(), common(value, known.get(key)?))))
                .collect(),
            (Value::Array(written), Value::Array(known)) => written
                .iter()
                .zip(known)
                .map(|(item, known)| common(item, known))
                .collect(),
            _ => written.clone(),
        }
    }
    let known = serde_json::to_value(T::deserialize(config)?)?;
    Ok(common(config, &known))
}

/// Checks that each of `paths` has a value. `{}`, `0` and `false` are values.
///
/// # Errors
///
/// The first path that is missing, null, `[]` or `""`.
pub fn require(config: &Value, paths: &[FieldPath]) -> Result<(), ConfigError> {
    paths.iter().try_for_each(|path| match path.find(config) {
        None => Err(ConfigError::Missing(path.clone())),
        Some(Value::Null) => Err(ConfigError::Null(path.clone())),
        Some(value) if value == "" || value.as_array().is_some_and(Vec::is_empty) => {
            Err(ConfigError::Empty(path.clone()))
        }
        Some(_) => Ok(()),
    })
}

/// Stores `config` under `key` as compact JSON with sorted keys, and says whether that changed
/// anything.
pub fn set_config_map_key(config_map: &mut ConfigMap, key: &str, config: &Value) -> bool {
    let mut config = config.clone();
    config.sort_all_objects();
    let data = config_map.data.get_or_insert_default();
    let stored = data.entry(key.to_owned()).or_default();
    super::set(stored, format!("{config}\n"))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    fn path(text: &str) -> FieldPath {
        text.parse().unwrap()
    }

    #[test]
    fn layers_merge_from_left_to_right() {
        let sum = |old: Option<Value>, new: Value, _: &FieldPath| {
            Ok(Some(json!(
                old.and_then(|old| old.as_i64()).unwrap_or(100)
                    + new.as_i64().ok_or("no number")?
            )))
        };
        let merger = ConfigMerger::new()
            .pin(path(".fixed"))
            .special_case(path("a.sum"), sum)
            .special_case(path("gone"), |_, _, _| Ok(None));
        for (layers, expected) in [
            (vec![], Ok(json!({}))),
            (
                vec!["", "a: 9007199254740993", ""],
                Ok(json!({"a": 9_007_199_254_740_993_u64})),
            ),
            (
                vec!["{a: 1, l: [1, 2], s: x}", "{a: {b: 1}, l: [3], s: null}"],
                Ok(json!({"a": {"b": 1}, "l": [3], "s": null})),
            ),
            (
                vec!["{fixed: 1, gone: 1}", "{fixed: 2, gone: 2}"],
                Ok(json!({"fixed": 1})),
            ),
            (
                vec!["{}", "{fixed: 2, a: {sum: 1}}", "a: {sum: 2}"],
                Ok(json!({"a": {"sum": 103}})),
            ),
            (vec!["{}", "a: {sum: x}"], Err("cannot merge a.sum")),
            (
                vec!["{apiVersion: v1, kind: A}", "kind: A"],
                Err("layer 2 has another apiVersion or kind than the layers before it"),
            ),
            (vec!["a: {sum: 1}", "a: null"], Ok(json!({"a": {"sum": 1}}))),
            (vec!["{}", "[1]"], Err("layer 2: not a mapping")),
        ] {
            assert_eq!(
                merger.merge(&layers).map_err(|error| error.to_string()),
                expected.map_err(str::to_owned),
                "{layers:?}"
            );
        }
    }

    #[test]
    fn pruning_keeps_known_keys_and_adds_none() {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(default)]
        struct Node {
            size: u8,
            children: Vec<Node>,
        }
        let pruned = prune::<Node>(&json!({"odd": 1, "children": [{"size": 2, "odd": 1}]}));
        assert_eq!(pruned.unwrap(), json!({"children": [{"size": 2}]}));
        assert!(matches!(
            prune::<Node>(&json!({"size": "big"})),
            Err(ConfigError::Mistyped(_))
        ));
    }

    #[test]
    fn required_paths_need_a_value() {
        let config =
            json!({"map": {}, "zero": 0, "no": false, "null": null, "list": [], "text": ""});
        assert!(require(&config, &["map", "zero", "no"].map(path)).is_ok());
        for (required, state) in [
            ("zero.a", "missing"),
            ("null", "null"),
            ("list", "empty"),
            ("text", "empty"),
        ] {
            assert_eq!(
                require(&config, &[path(required)]).unwrap_err().to_string(),
                format!("{required} is required, and is {state}")
            );
        }
    }

    #[test]
    fn a_config_map_changes_once() {
        let mut config_map = ConfigMap::default();
        assert!(set_config_map_key(
            &mut config_map,
            "c",
            &json!({"b": 1, "a": 2})
        ));
        assert!(!set_config_map_key(
            &mut config_map,
            "c",
            &json!({"a": 2, "b": 1})
        ));
        assert_eq!(config_map.data.unwrap()["c"], "{\"a\":2,\"b\":1}\n");
    }
}
