//! Label selectors. Unlike Kubernetes' own type, these refuse a misspelt key.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Problem;
use super::selector::SelectorOperator::{DoesNotExist, Exists, In, NotIn};
use super::syntax::{is_label_value, is_qualified_name};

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
    #[schemars(pattern(super::syntax::QUALIFIED_NAME))]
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
    values
        .find(|value| !is_label_value(value))
        .map_or(Ok(()), |value| {
            Err(format!("{value:?} is not a label value"))
        })
}

impl Selector {
    pub(super) fn check(&self) -> Result<(), Problem> {
        for (key, value) in &self.match_labels {
            check_label(key, std::iter::once(value))
                .map_err(|cause| Problem::at("matchLabels", cause))?;
        }
        Problem::each(
            "matchExpressions",
            &self.match_expressions,
            |Requirement {
                 key,
                 operator,
                 values,
             }| {
                check_label(key, values.iter()).map_err(|cause| Problem::at("key", cause))?;
                if matches!(operator, In | NotIn) == values.is_empty() {
                    return Err(Problem::at(
                        "values",
                        "In and NotIn need values; Exists and DoesNotExist take none",
                    ));
                }
                Ok(())
            },
        )
        .map(drop)
    }

    /// A selector as kubectl takes it: `a=b,c!=d,e in (f,g),!h`.
    pub(crate) fn from_text(text: &str) -> Option<Self> {
        let mut is_in_list = false;
        let terms = text.split(|c| {
            is_in_list = (is_in_list || c == '(') && c != ')';
            c == ',' && !is_in_list
        });
        let requirement = |term: &str| {
            let operators = [
                ("!=", NotIn),
                ("==", In),
                ("=", In),
                (" notin ", NotIn),
                (" in ", In),
            ];
            let binary = operators
                .into_iter()
                .find_map(|(word, operator)| Some((term.split_once(word)?, operator)));
            let (key, operator, values) = match binary {
                Some(((key, values), operator)) => (
                    key,
                    operator,
                    values.trim_matches([' ', '(', ')']).split(',').collect(),
                ),
                None => term
                    .strip_prefix('!')
                    .map_or((term, Exists, Vec::new()), |key| {
                        (key, DoesNotExist, Vec::new())
                    }),
            };
            let values = values
                .into_iter()
                .map(|value| value.trim().to_owned())
                .collect();
            is_qualified_name(key.trim()).then(|| Requirement {
                key: key.trim().to_owned(),
                operator,
                values,
            })
        };
        let requirements = terms
            .map(str::trim)
            .filter(|term| !term.is_empty())
            .map(requirement);
        Some(Self {
            match_labels: BTreeMap::new(),
            match_expressions: requirements.collect::<Option<_>>()?,
        })
    }

    /// How many labels it looks at.
    pub(crate) fn key_count(&self) -> usize {
        self.match_labels.len() + self.match_expressions.len()
    }

    /// All of it as requirements.
    pub(crate) fn requirements(&self) -> impl Iterator<Item = Requirement> {
        let labels = self.match_labels.iter().map(|(key, value)| Requirement {
            key: key.clone(),
            operator: In,
            values: vec![value.clone()],
        });
        labels.chain(self.match_expressions.iter().cloned())
    }

    /// `label` gives the value of a key.
    pub(crate) fn matches<T: AsRef<str>>(&self, label: impl Fn(&str) -> Option<T>) -> bool {
        let is_among = |key: &str, values: &[String]| {
            label(key).is_some_and(|found| values.iter().any(|value| found.as_ref() == value))
        };
        self.match_labels
            .iter()
            .all(|(key, value)| is_among(key, std::slice::from_ref(value)))
            && self.match_expressions.iter().all(
                |Requirement {
                     key,
                     operator,
                     values,
                 }| match operator {
                    In => is_among(key, values),
                    NotIn => !is_among(key, values),
                    Exists => label(key).is_some(),
                    DoesNotExist => label(key).is_none(),
                },
            )
    }
}
