//! The fields that a source tells its tool to leave alone.

use super::{Inventory, Object, Place};
use crate::fields::{FieldPath, ListKind, Literal, PathStep, Shape};
use crate::json::Json;
use crate::policy::{Glob, Selector};

/// Teams write sources, and each rule and path is tried on the whole object. Those past the limits
/// free nothing.
const MAX_RULES: usize = 128;
const MAX_PATHS: usize = 128;
const MAX_PATTERN_BYTES: usize = 1024;

/// What a source tells its tool to leave alone on one object.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ignored {
    pub(crate) paths: Vec<FieldPath>,
    /// All that these field managers write.
    pub(crate) field_managers: Vec<String>,
}

impl Ignored {
    /// `sides` are the object before and after a write, in which a pointer's positions are looked
    /// up.
    pub(crate) fn by(format: &Inventory, source: Json<'_>, sides: [&Object<'_>; 2]) -> Self {
        let spec = source.get("spec");
        match format {
            Inventory::Application => Self::by_application(spec, sides),
            Inventory::Flux => Self::by_flux_source(spec, sides),
            Inventory::ResourceGroup(_) => Self::default(),
        }
    }

    fn by_application(spec: Json<'_>, sides: [&Object<'_>; 2]) -> Self {
        let [object, _] = sides;
        let rules: Vec<_> = spec
            .get("ignoreDifferences")
            .items()
            .take(MAX_RULES)
            .filter(|rule| is_argo_target(*rule, object))
            .collect();
        let mut paths = from_pointers(listed(&rules, "jsonPointers"), sides);
        paths.extend(listed(&rules, "jqPathExpressions").filter_map(|path| from_jq(&path.text())));
        let field_managers = listed(&rules, "managedFieldsManagers")
            .map(|name| name.text().into())
            .collect();
        Self {
            paths,
            field_managers,
        }
    }

    fn by_flux_source(spec: Json<'_>, sides: [&Object<'_>; 2]) -> Self {
        let [object, _] = sides;
        let kustomization_rules = spec.get("ignore").items();
        let helm_release_rules = spec.get("driftDetection").get("ignore").items();
        let rules: Vec<_> = kustomization_rules
            .chain(helm_release_rules)
            .take(MAX_RULES)
            .filter(|rule| is_flux_target(rule.get("target"), object))
            .collect();
        Self {
            paths: from_pointers(listed(&rules, "paths"), sides),
            field_managers: Vec::new(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.field_managers.is_empty()
    }
}

/// What `rules` list under `key`.
fn listed<'a>(rules: &[Json<'a>], key: &str) -> impl Iterator<Item = Json<'a>> {
    rules
        .iter()
        .flat_map(move |rule| rule.get(key).items())
        .take(MAX_PATHS)
}

/// An empty group is the core group; an empty name or namespace is any.
fn is_argo_target(rule: Json<'_>, object: &Object<'_>) -> bool {
    let is_like = |key, text: &str| Glob::new(rule.get(key).text()).matches(text);
    let is_or_any = |key, text: &str| ["", text].contains(&&*rule.get(key).text());
    is_like("group", object.group())
        && is_like("kind", &object.kind)
        && is_or_any("name", &object.name)
        && is_or_any("namespace", &object.namespace)
}

/// Each key is an anchored regular expression or a selector, and one that is left out matches all.
fn is_flux_target(target: Json<'_>, object: &Object<'_>) -> bool {
    target.raw().len() <= MAX_PATTERN_BYTES
        && pattern_matches(target.get("group"), object.group())
        && pattern_matches(target.get("version"), object.version())
        && pattern_matches(target.get("kind"), &object.kind)
        && pattern_matches(target.get("name"), &object.name)
        && pattern_matches(target.get("namespace"), &object.namespace)
        && selector_matches(target.get("labelSelector"), object.map(Place::Labels))
        && selector_matches(
            target.get("annotationSelector"),
            object.map(Place::Annotations),
        )
}

fn pattern_matches(pattern: Json<'_>, text: &str) -> bool {
    let pattern = pattern.text();
    if pattern.is_empty() || pattern == text {
        return true;
    }
    // Names are ASCII, and Unicode's classes are slow to compile.
    let regex = regex::bytes::RegexBuilder::new(&format!("^(?:{pattern})$"))
        .unicode(false)
        .size_limit(1 << 16)
        .build();
    regex.is_ok_and(|regex| regex.is_match(text.as_bytes()))
}

fn selector_matches(selector: Json<'_>, marks: Json<'_>) -> bool {
    let Some(selector) = Selector::from_text(&selector.text()) else {
        return false;
    };
    selector.matches(|key| marks.get(key).as_str())
}

fn from_pointers<'a>(
    pointers: impl Iterator<Item = Json<'a>>,
    sides: [&Object<'_>; 2],
) -> Vec<FieldPath> {
    let shape = Shape::new(sides.iter().flat_map(|side| side.field_sets()));
    pointers
        .filter_map(|pointer| from_pointer(&pointer.as_str()?, sides, &shape))
        .collect()
}

/// A JSON pointer as a path. A position becomes the keys of the item there, where the list has
/// keys.
fn from_pointer(pointer: &str, sides: [&Object<'_>; 2], shape: &Shape<'_>) -> Option<FieldPath> {
    let mut values = sides.map(|side| side.json);
    let mut steps = Vec::new();
    if pointer.is_empty() {
        return Some(FieldPath::from_steps(steps));
    }
    for token in pointer.strip_prefix('/')?.split('/') {
        if let Some(list) = values.into_iter().find(|value| value.is_array()) {
            let position = token.parse().ok()?;
            let kind = shape.list_kind(&steps, list.items());
            values = values.map(|list| list.items().nth(position).unwrap_or(Json::ABSENT));
            let item = values.into_iter().find(|item| item.exists())?;
            steps.push(kind.unwrap_or(ListKind::Positional).step(position, item)?);
        } else {
            let name = token.replace("~1", "/").replace("~0", "~");
            values = values.map(|value| value.get(&name));
            steps.push(PathStep::field(name));
        }
    }
    Some(FieldPath::from_steps(steps))
}

/// What stands between the pipes, which are only those outside quotes.
fn jq_stages(expression: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let stages = expression.split(move |character| {
        is_quoted ^= character == '"';
        character == '|' && !is_quoted
    });
    stages.map(str::trim)
}

/// The part of jq that names fields: `.a."b"["c"][]?`, and `| select(.name == "x") |` after `[]`.
fn from_jq(expression: &str) -> Option<FieldPath> {
    let mut steps = Vec::new();
    for stage in jq_stages(expression) {
        if let Some(arguments) = stage.strip_prefix("select(")
            && let Some(test) = arguments.strip_suffix(')')
        {
            steps.pop_if(|last| *last == PathStep::Any)?;
            steps.push(from_jq_test(test)?);
        } else {
            steps.extend_from_slice(from_jq_path(stage)?.steps());
        }
    }
    Some(FieldPath::from_steps(steps))
}

/// `.name == "x"` as the step to the list item with that key.
fn from_jq_test(test: &str) -> Option<PathStep> {
    let (key, value) = test.split_once("==")?;
    let key = key.trim().strip_prefix('.')?;
    if !key.chars().all(char::is_alphanumeric) {
        return None;
    }
    let value = Literal::new(serde_json::from_str(value).ok()?);
    Some(PathStep::key([(key.to_owned(), value)]))
}

/// Between quotes stand keys; everything else differs from a field path only in spelling.
fn from_jq_path(jq_path: &str) -> Option<FieldPath> {
    let mut pieces = jq_path.split('"');
    let mut path = String::new();
    while let Some(unquoted) = pieces.next() {
        let syntax = unquoted
            .replace('?', "")
            .replace("[]", "[*]")
            .replace(".[", "[");
        let quoted_key = pieces.next();
        match (quoted_key, syntax.strip_suffix('.')) {
            (None, _) => path.push_str(&syntax),
            (Some(key), Some(before)) => path.extend([before, "[\"", key, "\"]"]),
            (Some(key), None) => path.extend([&syntax, "\"", key, "\""]),
        }
    }
    path.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json::Document;

    fn web() -> Value {
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"namespace": "shop", "name": "web", "labels": {"a": "1"}},
            "spec": {"containers": [{"name": "app"}], "args": ["x"]},
        })
    }

    #[test]
    fn a_sources_ignore_rules_become_paths() {
        let argo = |rule: Value| {
            (
                Inventory::Application,
                json!({"spec": {"ignoreDifferences": [rule]}}),
            )
        };
        let jq = |path: &str| argo(json!({"group": "*", "kind": "*", "jqPathExpressions": [path]}));
        let flux = |target: Value| {
            (
                Inventory::Flux,
                json!({"spec": {"driftDetection": {"ignore": [{"paths": ["/a"], "target": target}]}}}),
            )
        };
        for ((format, source), expected) in [
            (
                argo(
                    json!({"group": "apps", "kind": "Deploy*", "jsonPointers": ["/spec/containers/0/image", "/spec/args/0", "/a~1b"]}),
                ),
                r#"spec.containers[name="app"].image spec.args[0] ["a/b"]"#,
            ),
            (
                argo(json!({"kind": "Deployment", "jsonPointers": ["/a"]})),
                "",
            ),
            (
                argo(
                    json!({"group": "apps", "kind": "Deployment", "name": "db", "jsonPointers": ["/a"]}),
                ),
                "",
            ),
            (
                jq(".webhooks[]?.clientConfig.caBundle"),
                "webhooks[*].clientConfig.caBundle",
            ),
            (
                jq(r#".metadata.annotations."a.io/b""#),
                r#"metadata.annotations["a.io/b"]"#,
            ),
            (jq(r#".data.["a.b"]"#), r#"data["a.b"]"#),
            (
                jq(r#".spec.args[] | select(.name == "a|b") | ."c|d""#),
                r#"spec.args[name="a|b"]["c|d"]"#,
            ),
            (
                jq(r#".spec.containers[] | select(.name == "app") | .image"#),
                r#"spec.containers[name="app"].image"#,
            ),
            (
                jq(r#".spec.containers[] | select(.name | test("a")) | .image"#),
                "",
            ),
            (flux(Value::Null), "a"),
            (
                flux(
                    json!({"kind": "(Deployment|StatefulSet)", "labelSelector": "a in (1, 2), !b"}),
                ),
                "a",
            ),
            (flux(json!({"kind": "Deploy"})), ""),
            (flux(json!({"labelSelector": "a!=1"})), ""),
        ] {
            let document = Document::of(&source).unwrap();
            let web = Document::of(&web()).unwrap();
            let paths = Ignored::by(&format, document.root(), [&Object::new(web.root()); 2]).paths;
            assert_eq!(
                paths
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(" "),
                expected,
                "{source}"
            );
        }
    }
}
