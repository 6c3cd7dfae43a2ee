//! Teams' OwnershipExceptions, checked and ready to judge with.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{Author, Policy, Rule};
use crate::policy::{FieldRule, OwnershipExceptionSpec, Problem};

/// Every write in a namespace goes through its exceptions, and those in others do not.
const MAX_IN_A_NAMESPACE: usize = 64;
/// Every replica keeps every exception in memory.
const MAX_SPEC_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct Exception {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) until: Option<Timestamp>,
    pub(crate) rules: Vec<Rule>,
}

impl Exception {
    pub(crate) fn new(namespace: &str, name: &str, spec: Value) -> Result<Self, Problem> {
        if spec.to_string().len() > MAX_SPEC_BYTES {
            return Err(Problem::at(
                "spec",
                format!("is larger than {} KiB", MAX_SPEC_BYTES >> 10),
            ));
        }
        let spec: OwnershipExceptionSpec = serde_path_to_error::deserialize(spec)
            .map_err(|error| Problem::at(error.path().to_string(), error.inner()).within("spec"))?;
        if spec.reason.trim().is_empty() {
            return Err(Problem::at(
                "spec.reason",
                "is empty; say why, for the audit log",
            ));
        }
        Problem::unless_filled("spec.fields", Some(&spec.fields))?;
        let rules = Problem::each("spec.fields", &spec.fields, |field| {
            checked_rule(field, name)
        })?;
        Ok(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            until: spec.until.map(|time| time.0),
            rules,
        })
    }

    pub(crate) fn from_document(object: &Value) -> Result<Self, Problem> {
        let namespace = required_metadata(object, "namespace")?;
        let name = required_metadata(object, "name")?;
        let spec = object.get("spec").cloned().unwrap_or_default();
        Self::new(namespace, name, spec)
    }

    pub(crate) fn has_ended(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    /// Whether `policy` delegates all of its paths. The caller knows whether the policy matches its
    /// namespace.
    pub(crate) fn is_within(&self, policy: &Policy) -> bool {
        policy
            .delegated
            .as_ref()
            .is_some_and(|delegated| self.rules.iter().all(|rule| delegated.covers(&rule.path)))
    }

    /// Those of the policies for its namespace that accept it, or else what they do delegate.
    pub(crate) fn accepted_by<'p>(
        &self,
        policies: &[&'p Policy],
    ) -> Result<Vec<&'p Policy>, String> {
        let accepting: Vec<_> = policies
            .iter()
            .copied()
            .filter(|policy| self.is_within(policy))
            .collect();
        if !accepting.is_empty() {
            return Ok(accepting);
        }
        let offers: Vec<_> = policies
            .iter()
            .copied()
            .filter_map(describe_delegation)
            .collect();
        let offers = if offers.is_empty() {
            "none has delegate.paths".to_owned()
        } else {
            offers.join("; ")
        };
        Err(format!(
            "no policy for namespace {} accepts this exception: {offers}",
            self.namespace
        ))
    }
}

fn checked_rule(field: &FieldRule, exception_name: &str) -> Result<Rule, Problem> {
    let rule = Rule::new(field, Author::Exception(exception_name.to_owned()))?;
    if rule.owner.is_some() {
        return Err(Problem::at(
            "owner",
            "only a policy can say who holds a field",
        ));
    }
    if rule.scope.is_limited_to_namespaces() || !rule.scope.excluded_namespaces.is_empty() {
        return Err(Problem::at(
            "match",
            "an exception is for its own namespace, and cannot choose others",
        ));
    }
    Ok(rule)
}

fn required_metadata<'v>(object: &'v Value, key: &str) -> Result<&'v str, Problem> {
    match object.pointer(&format!("/metadata/{key}")) {
        Some(Value::String(text)) if !text.is_empty() => Ok(text),
        _ => Err(Problem::at(format!("metadata.{key}"), "is missing")),
    }
}

fn describe_delegation(policy: &Policy) -> Option<String> {
    let paths: Vec<_> = policy
        .delegated_paths()
        .iter()
        .map(ToString::to_string)
        .collect();
    if paths.is_empty() {
        return None;
    }
    let paths = paths.join(", ");
    Some(format!("policy {} delegates only {paths}", policy.name))
}

/// By namespace, and there by name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Exceptions(BTreeMap<String, BTreeMap<String, Arc<Exception>>>);

impl Exceptions {
    pub(crate) const NONE: &'static Self = &Self(BTreeMap::new());

    /// An object that is invalid counts for nothing, and its status says why.
    pub(crate) fn add_valid(&mut self, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            if let Ok(exception) = Exception::from_document(&object) {
                self.add(Arc::new(exception));
            }
        }
    }

    /// It replaces the one of its name.
    pub(crate) fn add(&mut self, exception: Arc<Exception>) {
        self.0
            .entry(exception.namespace.clone())
            .or_default()
            .insert(exception.name.clone(), exception);
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Exception>> {
        self.0.values().flat_map(BTreeMap::values)
    }

    /// Those that count, in the order of their names.
    pub(crate) fn within(&self, namespace: &str) -> impl Iterator<Item = &Exception> {
        self.0
            .get(namespace)
            .into_iter()
            .flat_map(BTreeMap::values)
            .map(Arc::as_ref)
            .take(MAX_IN_A_NAMESPACE)
    }

    /// Fails if the namespace is full without the exception of this name.
    pub(crate) fn check_room(&self, namespace: &str, name: &str) -> Result<(), String> {
        let others = self.within(namespace).filter(|other| other.name != name);
        if others.count() < MAX_IN_A_NAMESPACE {
            return Ok(());
        }
        Err(format!(
            "namespace {namespace} has {MAX_IN_A_NAMESPACE} exceptions, which is the limit; \
             merge or delete some"
        ))
    }
}
