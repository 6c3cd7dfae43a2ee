//! Following a rule's path through a resource's OpenAPI v3 schema.

use kube::api::ApiResource;
use serde_json::{Map, Value, json};

use crate::fields::{FieldPath, PathStep};

const MAX_REPAIRS: usize = 3;

/// The known word that `word` is most likely a slip for.
pub(super) fn nearest<S: AsRef<str>>(word: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let best = known
        .into_iter()
        .min_by_key(|other| edit_distance(word, other.as_ref()))?;
    let most_slips = (word.len() / 3).clamp(1, 3);
    (edit_distance(word, best.as_ref()) <= most_slips).then_some(best)
}

fn edit_distance(word: &str, other: &str) -> usize {
    strsim::damerau_levenshtein(&word.to_lowercase(), &other.to_lowercase())
}

pub(super) enum Fit {
    Found,
    /// The schema stops before the path does, and allows anything there.
    Open,
    Missing(Miss),
}

pub(super) struct Miss {
    /// How many steps fit.
    pub(super) depth: usize,
    /// A path that does fit, and is close.
    pub(super) guess: Option<FieldPath>,
}

/// `document` describes the resource's group version.
pub(super) fn fit(path: &FieldPath, document: &Value, resource: &ApiResource) -> Fit {
    let Some(root) = schema_of(resource, document) else {
        return Fit::Open;
    };
    let steps = path.steps();
    match (SchemaWalk { document, steps }).descend(root, 0) {
        Ok(Reach::End) => Fit::Found,
        Ok(Reach::Open) => Fit::Open,
        Err(misstep) => Fit::Missing(Miss {
            depth: misstep.at,
            guess: repaired(misstep, document, root),
        }),
    }
}

fn schema_of<'a>(resource: &ApiResource, document: &'a Value) -> Option<&'a Value> {
    let kind = json!({"group": resource.group, "version": resource.version, "kind": resource.kind});
    let schemas = document.pointer("/components/schemas")?.as_object()?;
    schemas.values().find(|schema| {
        schema
            .get("x-kubernetes-group-version-kind")
            .and_then(Value::as_array)
            .is_some_and(|kinds| kinds.contains(&kind))
    })
}

/// A guess is offered only if all of it fits, which may take more than one repair.
fn repaired(mut misstep: Misstep, document: &Value, root: &Value) -> Option<FieldPath> {
    for _ in 0..MAX_REPAIRS {
        let steps = misstep.corrected?;
        let walk = SchemaWalk {
            document,
            steps: &steps,
        };
        match walk.descend(root, 0) {
            Ok(_) => return Some(FieldPath::from_steps(steps)),
            Err(next) => misstep = next,
        }
    }
    None
}

/// How far the schema goes along a path that fits it. The greater is the better fit.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// It stops early, and allows anything there.
    Open,
    End,
}

/// The first step that does not fit.
struct Misstep {
    at: usize,
    /// All the steps, with that one corrected.
    corrected: Option<Vec<PathStep>>,
}

type Walked = Result<Reach, Misstep>;

struct SchemaWalk<'a> {
    document: &'a Value,
    steps: &'a [PathStep],
}

fn properties(schema: &Value) -> Option<&Map<String, Value>> {
    schema.get("properties")?.as_object()
}

fn property_names(schema: &Value) -> impl Iterator<Item = &String> {
    properties(schema).into_iter().flat_map(Map::keys)
}

/// An object that lists no properties, such as a `RawExtension`, takes any.
fn is_open(schema: &Value) -> bool {
    schema
        .get("x-kubernetes-preserve-unknown-fields")
        .is_some_and(|keeps| keeps == true)
        || (schema.get("type").is_some_and(|name| name == "object") && properties(schema).is_none())
}

impl<'a> SchemaWalk<'a> {
    fn resolved(&self, schema: &'a Value) -> &'a Value {
        let reference = schema
            .get("$ref")
            .or_else(|| schema.pointer("/allOf/0/$ref"))
            .and_then(Value::as_str);
        reference
            .and_then(|reference| self.document.pointer(reference.strip_prefix('#')?))
            .unwrap_or(schema)
    }

    /// A miss at `at`, where `replacement` would do in place of that step.
    fn miss(&self, at: usize, replacement: Option<Vec<PathStep>>) -> Walked {
        let before = self.steps.iter().take(at);
        let after = self.steps.iter().skip(at + 1);
        let corrected =
            replacement.map(|steps| before.chain(&steps).chain(after).cloned().collect());
        Err(Misstep { at, corrected })
    }

    fn descend(&self, schema: &'a Value, at: usize) -> Walked {
        let schema = self.resolved(schema);
        match self.steps.get(at) {
            Some(step @ PathStep::Field(name)) => self.field(schema, step, name, at),
            Some(step) if step.is_item() => match schema.get("items") {
                Some(item) => self.item(self.resolved(item), step, at),
                None => self.item_of_no_list(schema, step, at),
            },
            // The end, or a step into a string, whose content has no schema.
            _ => Ok(Reach::End),
        }
    }

    fn field(&self, schema: &'a Value, step: &PathStep, name: &str, at: usize) -> Walked {
        if let Some(field) = properties(schema).and_then(|fields| fields.get(name)) {
            return self.descend(field, at + 1);
        }
        if schema.get("items").is_some() {
            return self.miss(at, Some(vec![PathStep::Any, step.clone()]));
        }
        if let Some(walked) = self.any_member(schema, at) {
            return walked;
        }
        let guess = nearest(name, property_names(schema));
        self.miss(at, guess.map(|name| vec![PathStep::field(name)]))
    }

    /// `[*]` also stands for every member of a map.
    fn item_of_no_list(&self, schema: &'a Value, step: &PathStep, at: usize) -> Walked {
        if *step != PathStep::Any {
            if is_open(schema) && schema.get("additionalProperties").is_none() {
                return Ok(Reach::Open);
            }
            return self.miss(at, None);
        }
        if let Some(walked) = self.any_member(schema, at) {
            return walked;
        }
        let fields = properties(schema).into_iter().flat_map(Map::values);
        let reaches = fields.filter_map(|field| self.descend(field, at + 1).ok());
        match reaches.max() {
            Some(reach) => Ok(reach),
            None => self.miss(at, None),
        }
    }

    /// The rest of the walk, if the schema takes members of any name.
    fn any_member(&self, schema: &'a Value, at: usize) -> Option<Walked> {
        match schema.get("additionalProperties") {
            Some(member) if member.is_object() => Some(self.descend(member, at + 1)),
            _ if is_open(schema) => Some(Ok(Reach::Open)),
            _ => None,
        }
    }

    fn item(&self, item: &'a Value, step: &PathStep, at: usize) -> Walked {
        let PathStep::Key(keys) = step else {
            return self.descend(item, at + 1);
        };
        let is_a_property = |key: &String| property_names(item).any(|name| name == key);
        if is_open(item) || keys.iter().all(|(key, _)| is_a_property(key)) {
            return self.descend(item, at + 1);
        }
        let corrected: Option<Vec<_>> = keys
            .iter()
            .map(|(key, value)| Some((nearest(key, property_names(item))?.clone(), value.clone())))
            .collect();
        self.miss(at, corrected.map(|keys| vec![PathStep::key(keys)]))
    }
}
