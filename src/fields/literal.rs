//! The JSON values that name list items.

use std::cmp::Ordering;
use std::fmt;

use serde_json::Value;

use super::text::printable;
use crate::json::Json;

/// A key's or a set item's value. `1` and `1.0` are one literal, and literals sort as the API
/// server sorts them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Literal(Value);

impl Literal {
    pub(crate) fn new(value: Value) -> Self {
        Self(normalised(value))
    }

    pub(crate) fn of(json: Json<'_>) -> Option<Self> {
        match json.as_str() {
            Some(text) => Some(Self(text.into())),
            None => serde_json::from_str(json.raw()).ok().map(Self::new),
        }
    }

    pub(crate) fn value(&self) -> &Value {
        &self.0
    }
}

fn normalised(value: Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => {
            let whole = number
                .as_f64()
                .and_then(|float| float.to_string().parse::<i64>().ok());
            whole.map_or(Value::Number(number), Value::from)
        }
        Value::Array(items) => items.into_iter().map(normalised).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(name, value)| (name, normalised(value)))
            .collect(),
        other => other,
    }
}

fn rank(value: &Value) -> u8 {
    match value {
        Value::Number(_) => 0,
        Value::String(_) => 1,
        Value::Bool(_) => 2,
        Value::Array(_) => 3,
        Value::Object(_) => 4,
        Value::Null => 5,
    }
}

impl Ord for Literal {
    fn cmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (Value::String(a), Value::String(b)) => a.cmp(b),
            (Value::Number(a), Value::Number(b)) => {
                let float = |number: &serde_json::Number| number.as_f64().unwrap_or_default();
                float(a)
                    .total_cmp(&float(b))
                    .then_with(|| a.as_i128().cmp(&b.as_i128()))
            }
            (a, b) => rank(a)
                .cmp(&rank(b))
                .then_with(|| a.to_string().cmp(&b.to_string())),
        }
    }
}

impl PartialOrd for Literal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = serde_json::to_string(&self.0).map_err(|_| fmt::Error)?;
        f.write_str(&printable(json))
    }
}
