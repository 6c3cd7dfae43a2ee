//! Label selectors. Unlike Kubernetes' own type, these refuse a misspelt key.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Problem, is_label_value, is_qualified_name};

/// A label selector. All of it must match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Selector {
    /// Labels that must have these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub match_expressions: Vec<Requirement>,
}

/// A requirement on one label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Requirement {
    /// The label's key.
    #[schemars(pattern(super::crd::QUALIFIED_NAME))]
    pub key: String,
    /// How the label relates to the values.
    pub operator: SelectorOperator,
    /// The values, for the operators that take some.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// The operators of a label selector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum SelectorOperator {
    /// The label has one of the values.
    In,
    /// The label is absent, or has none of the values.
    NotIn,
    /// The label is present.
    Exists,
    /// The label is absent.
    DoesNotExist,
}

fn check_label<'a>(key: &str, mut values: impl Iterator<Item = &'a String>) -> Result<(), String> {
    if !is_qualified_name(key) {
        return Err(format!("{key:?} is not a label key"));
    }
    values.find(|value| !is_label_value(value)).map_or(Ok(()), |value| Err(format!("{value:?} is not a label value")))
}

impl Selector {
    pub(super) fn check(&self) -> Result<(), Problem> {
        for (key, value) in &self.match_labels {
            check_label(key, std::iter::once(value)).map_err(|cause| Problem::at("matchLabels", cause))?;
        }
        Problem::each("matchExpressions", &self.match_expressions, |Requirement { key, operator, values }| {
            check_label(key, values.iter()).map_err(|cause| Problem::at("key", cause))?;
            if matches!(operator, SelectorOperator::In | SelectorOperator::NotIn) == values.is_empty() {
                return Err(Problem::at("values", "In and NotIn need values; Exists and DoesNotExist take none"));
            }
            Ok(())
        })
        .map(drop)
    }

    pub(super) fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|Requirement { key, operator, values }| {
                let is_listed = labels.get(key).is_some_and(|value| values.contains(value));
                match operator {
                    SelectorOperator::In => is_listed,
                    SelectorOperator::NotIn => !is_listed,
                    SelectorOperator::Exists => labels.contains_key(key),
                    SelectorOperator::DoesNotExist => !labels.contains_key(key),
                }
            })
    }
}
