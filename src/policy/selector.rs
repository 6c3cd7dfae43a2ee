//! Label selectors. Unlike Kubernetes' own type, these refuse a misspelt key.

use std::collections::BTreeMap;
use std::slice;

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

/// The operators between a key and its values. `!=` and `==` come before the `=` that they contain.
const WRITTEN_OPERATORS: [(&str, SelectorOperator); 5] = [
    ("!=", NotIn),
    ("==", In),
    ("=", In),
    (" notin ", NotIn),
    (" in ", In),
];

fn check_label(key: &str, values: &[String]) -> Result<(), String> {
    if !is_qualified_name(key) {
        return Err(format!("{key:?} is not a label key"));
    }
    match values.iter().find(|value| !is_label_value(value)) {
        Some(value) => Err(format!("{value:?} is not a label value")),
        None => Ok(()),
    }
}

fn has_one_of<T: AsRef<str>>(label: Option<T>, values: &[String]) -> bool {
    label.is_some_and(|label| values.iter().any(|value| label.as_ref() == value))
}

impl Requirement {
    fn check(&self) -> Result<(), Problem> {
        check_label(&self.key, &self.values).map_err(|cause| Problem::at("key", cause))?;
        let takes_values = matches!(self.operator, In | NotIn);
        let has_values = !self.values.is_empty();
        if takes_values != has_values {
            return Err(Problem::at(
                "values",
                "In and NotIn need values; Exists and DoesNotExist take none",
            ));
        }
        Ok(())
    }

    /// One term of a selector as kubectl takes it.
    fn from_text(term: &str) -> Option<Self> {
        for (written, operator) in WRITTEN_OPERATORS {
            if let Some((key, list)) = term.split_once(written) {
                let values = list
                    .trim_matches([' ', '(', ')'])
                    .split(',')
                    .map(|value| value.trim().to_owned())
                    .collect();
                return Self::on_key(key, operator, values);
            }
        }
        match term.strip_prefix('!') {
            Some(key) => Self::on_key(key, DoesNotExist, Vec::new()),
            None => Self::on_key(term, Exists, Vec::new()),
        }
    }

    fn on_key(key: &str, operator: SelectorOperator, values: Vec<String>) -> Option<Self> {
        let key = key.trim();
        if !is_qualified_name(key) {
            return None;
        }
        Some(Self {
            key: key.to_owned(),
            operator,
            values,
        })
    }

    /// `label` is the value of its key.
    fn is_met_by<T: AsRef<str>>(&self, label: Option<T>) -> bool {
        match self.operator {
            In => has_one_of(label, &self.values),
            NotIn => !has_one_of(label, &self.values),
            Exists => label.is_some(),
            DoesNotExist => label.is_none(),
        }
    }
}

impl Selector {
    pub(super) fn check(&self) -> Result<(), Problem> {
        for (key, value) in &self.match_labels {
            check_label(key, slice::from_ref(value))
                .map_err(|cause| Problem::at("matchLabels", cause))?;
        }
        Problem::each(
            "matchExpressions",
            &self.match_expressions,
            Requirement::check,
        )?;
        Ok(())
    }

    /// A selector as kubectl takes it: `a=b,c!=d,e in (f,g),!h`.
    pub(crate) fn from_text(text: &str) -> Option<Self> {
        let mut is_in_list = false;
        let terms = text.split(|c| {
            is_in_list = (is_in_list || c == '(') && c != ')';
            c == ',' && !is_in_list
        });
        let requirements = terms
            .map(str::trim)
            .filter(|term| !term.is_empty())
            .map(Requirement::from_text);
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
        let has_labels = self
            .match_labels
            .iter()
            .all(|(key, value)| has_one_of(label(key), slice::from_ref(value)));
        has_labels
            && self
                .match_expressions
                .iter()
                .all(|requirement| requirement.is_met_by(label(&requirement.key)))
    }
}
