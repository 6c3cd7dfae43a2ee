//! The fields that a manifest lists.

use foldhash::HashMap;

use super::items::{ItemIndex, only};
use super::{FieldSet, ListKind, MAX_PATH_DEPTH, PathStep, Shape};
use crate::json::Json;

/// What identifies an object, and what the API server maintains, is nobody's field.
pub(crate) fn is_never_held(path: &[PathStep]) -> bool {
    match path {
        [PathStep::Field(top), ..] if matches!(top.as_str(), "apiVersion" | "kind" | "status") => {
            true
        }
        [PathStep::Field(top), PathStep::Field(name), ..] if top == "metadata" => !matches!(
            name.as_str(),
            "labels" | "annotations" | "finalizers" | "ownerReferences"
        ),
        _ => false,
    }
}

/// The fields of `manifest`. `live` supplies key fields that the manifest leaves to their defaults.
pub(crate) fn listed_fields(manifest: Json<'_>, live: Json<'_>, shape: &Shape<'_>) -> FieldSet {
    let mut walk = ManifestWalk {
        shape,
        path: Vec::new(),
        fields: FieldSet::default(),
    };
    walk.members(manifest, live);
    walk.fields
}

struct ManifestWalk<'a> {
    shape: &'a Shape<'a>,
    path: Vec<PathStep>,
    fields: FieldSet,
}

impl ManifestWalk<'_> {
    fn members(&mut self, listed: Json<'_>, live: Json<'_>) {
        let live: HashMap<_, _> = live.members().collect();
        for (name, value) in listed.members().filter(|(_, value)| value.exists()) {
            let live = live.get(&name).copied().unwrap_or(Json::ABSENT);
            self.path.push(PathStep::field(name));
            if !is_never_held(&self.path) {
                self.value(value, live);
            }
            self.path.pop();
        }
    }

    fn value(&mut self, listed: Json<'_>, live: Json<'_>) {
        let has_parts = listed.has_children() && self.path.len() < MAX_PATH_DEPTH - 1;
        if has_parts
            && listed.is_object()
            && !(live.has_children() && self.shape.looks_atomic(&self.path))
        {
            self.members(listed, live);
        } else if has_parts
            && listed.is_array()
            && let Some(kind) = self.shape.list_kind(&self.path, listed.items())
        {
            self.items(&kind, listed, live);
        } else {
            self.fields.insert_steps(&self.path);
        }
    }

    fn items(&mut self, kind: &ListKind, listed: Json<'_>, live: Json<'_>) {
        let mut live_items = ItemIndex::of(live);
        for (position, item) in listed.items().enumerate() {
            let Some(step) = kind.step(position, item) else {
                continue;
            };
            let candidates = live_items.find(&step);
            // A port that names no protocol is the TCP one.
            let default = candidates
                .iter()
                .find(|(_, live)| live.get("protocol").text() == "TCP");
            let live = default.map_or(only(candidates), |(_, live)| *live);
            let live_step = if live.exists() {
                kind.step(position, live)
            } else {
                None
            };
            self.path.push(live_step.unwrap_or(step));
            self.fields.insert_steps(&self.path);
            if *kind != ListKind::Set {
                self.members(item, live);
            }
            self.path.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    #[test]
    fn list_keys_come_from_entries_then_name_then_nowhere() {
        let manifest = json!({"kind": "X", "metadata": {"name": "x", "creationTimestamp": null}, "status": {"a": 1},
            "ports": [{"port": 53}], "named": [{"name": "a"}], "subjects": [{"name": "a"}], "args": ["a"]});
        let live =
            json!({"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]});
        let entry = json!({"f:ports": {r#"k:{"port":53,"protocol":"UDP"}"#: {}}, "f:subjects": {}});
        let [manifest, live, entry] =
            [manifest, live, entry].map(|value| Document::of(&value).unwrap());
        let paths =
            listed_fields(manifest.root(), live.root(), &Shape::new([entry.root()])).paths();
        assert_eq!(
            paths.iter().map(ToString::to_string).collect::<Vec<_>>(),
            [
                "args",
                r#"named[name="a"]"#,
                r#"named[name="a"].name"#,
                r#"ports[port=53,protocol="TCP"]"#,
                r#"ports[port=53,protocol="TCP"].port"#,
                "subjects"
            ]
        );
    }
}
