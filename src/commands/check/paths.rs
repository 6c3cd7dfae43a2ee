//! Following a rule's path through a resource's OpenAPI v3 schema.

use kube::api::ApiResource;
use serde_json::{Map, Value, json};

use crate::fields::{FieldPath, Step};

const MAX_REPAIRS: usize = 3;

/// The known word that `word` is most likely a slip for.
pub(super) fn nearest<S: AsRef<str>>(word: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let distance = |other: &S| {
        strsim::damerau_levenshtein(&word.to_lowercase(), &other.as_ref().to_lowercase())
    };
    known
        .into_iter()
        .min_by_key(distance)
        .filter(|best| distance(best) <= (word.len() / 3).clamp(1, 3))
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
    let kind = json!({"group": resource.group, "version": resource.version, "kind": resource.kind});
    let is_it = |schema: &&Value| {
        schema
            .get("x-kubernetes-group-version-kind")
            .and_then(Value::as_array)
            .is_some_and(|all| all.contains(&kind))
    };
    let schemas = document
        .pointer("/components/schemas")
        .and_then(Value::as_object);
    let Some(root) = schemas.and_then(|schemas| schemas.values().find(is_it)) else {
        return Fit::Open;
    };
    let walk = |steps: &[Step]| Walk { document, steps }.descend(root, 0);
    match walk(path.steps()) {
        Err((depth, mut corrected)) => {
            // A guess is offered only if all of it fits, which may take more than one repair.
            let mut guess = None;
            for _ in 0..MAX_REPAIRS {
                let Some(steps) = corrected.take() else { break };
                match walk(&steps) {
                    Ok(_) => guess = Some(FieldPath::from_steps(steps)),
                    Err((_, next)) => corrected = next,
                }
            }
            Fit::Missing(Miss { depth, guess })
        }
        Ok(true) => Fit::Found,
        Ok(false) => Fit::Open,
    }
}

/// Whether the schema reaches to the path's end. Or else the step that does not fit, and the steps with that corrected.
type Walked = Result<bool, (usize, Option<Vec<Step>>)>;

struct Walk<'a> {
    document: &'a Value,
    steps: &'a [Step],
}

fn properties(schema: &Value) -> Option<&Map<String, Value>> {
    schema.get("properties")?.as_object()
}

/// An object that lists no properties, such as a `RawExtension`, takes any.
fn is_open(schema: &Value) -> bool {
    schema
        .get("x-kubernetes-preserve-unknown-fields")
        .is_some_and(|keeps| keeps == true)
        || (schema.get("type").is_some_and(|name| name == "object") && properties(schema).is_none())
}

impl<'a> Walk<'a> {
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
    fn miss(&self, at: usize, replacement: Option<Vec<Step>>) -> Walked {
        let (before, after) = (self.steps.iter().take(at), self.steps.iter().skip(at + 1));
        Err((
            at,
            replacement
                .map(|replacement| before.chain(&replacement).chain(after).cloned().collect()),
        ))
    }

    fn descend(&self, schema: &'a Value, at: usize) -> Walked {
        let schema = self.resolved(schema);
        match self.steps.get(at) {
            Some(step @ Step::Field(name)) => match properties(schema)
                .and_then(|all| all.get(name.as_str()))
            {
                Some(field) => self.descend(field, at + 1),
                None if schema.get("items").is_some() => {
                    self.miss(at, Some(vec![Step::Any, step.clone()]))
                }
                None => self.any_member(schema, at).unwrap_or_else(|| {
                    let guess = nearest(name, properties(schema).into_iter().flat_map(Map::keys));
                    self.miss(at, guess.map(|name| vec![Step::field(name)]))
                }),
            },
            Some(step) if step.is_item() => match schema.get("items") {
                Some(item) => self.item(self.resolved(item), step, at),
                None if *step == Step::Any => self.any_member(schema, at).unwrap_or_else(|| {
                    let fields = properties(schema).into_iter().flat_map(Map::values);
                    let fits = fields
                        .filter_map(|field| self.descend(field, at + 1).ok())
                        .max();
                    fits.map_or_else(|| self.miss(at, None), Ok)
                }),
                None if is_open(schema) && schema.get("additionalProperties").is_none() => {
                    Ok(false)
                }
                None => self.miss(at, None),
            },
            // The end, or a step into a string, whose content has no schema.
            _ => Ok(true),
        }
    }

    /// The rest of the walk, if the schema takes members of any name.
    fn any_member(&self, schema: &'a Value, at: usize) -> Option<Walked> {
        match schema.get("additionalProperties") {
            Some(member) if member.is_object() => Some(self.descend(member, at + 1)),
            _ => is_open(schema).then_some(Ok(false)),
        }
    }

    fn item(&self, item: &'a Value, step: &Step, at: usize) -> Walked {
        let Step::Key(keys) = step else {
            return self.descend(item, at + 1);
        };
        let names = || properties(item).into_iter().flat_map(Map::keys);
        if is_open(item) || keys.iter().all(|(key, _)| names().any(|name| name == key)) {
            return self.descend(item, at + 1);
        }
        let corrected: Option<Vec<_>> = keys
            .iter()
            .map(|(key, value)| Some((nearest(key, names())?.clone(), value.clone())))
            .collect();
        self.miss(at, corrected.map(|keys| vec![Step::key(keys)]))
    }
}
