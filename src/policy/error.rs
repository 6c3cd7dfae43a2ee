//! What is wrong with a policy, and where.

use std::fmt;

use crate::fields::text::printable;

/// A policy that cannot be used. The message gives the file, the place in it and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct PolicyError(String);

impl PolicyError {
    pub(crate) fn new(source: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self(printable(format!("{source}: {cause}")).into_owned())
    }
}

/// One mistake inside a policy document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub(crate) struct Problem {
    place: String,
    cause: String,
}

impl Problem {
    pub(crate) fn at(place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self {
            place: place.to_string(),
            cause: cause.to_string(),
        }
    }

    /// The same problem, seen from the enclosing field.
    pub(crate) fn within(self, outer: impl fmt::Display) -> Self {
        let place = if self.place.is_empty() {
            outer.to_string()
        } else {
            format!("{outer}.{}", self.place)
        };
        Self { place, ..self }
    }

    /// Converts each item of the list `field`, and places any problem at its item.
    pub(crate) fn each<T, U>(
        field: &str,
        items: &[T],
        mut convert: impl FnMut(&T) -> Result<U, Self>,
    ) -> Result<Vec<U>, Self> {
        let mut converted = Vec::with_capacity(items.len());
        for (index, item) in items.iter().enumerate() {
            let value = convert(item)
                .map_err(|problem| problem.within(format_args!("{field}[{index}]")))?;
            converted.push(value);
        }
        Ok(converted)
    }

    /// An empty list could mean everything or nothing, so it is refused.
    pub(crate) fn unless_filled<T>(field: &str, list: Option<&Vec<T>>) -> Result<(), Self> {
        match list {
            Some(list) if list.is_empty() => Err(Self::at(
                field,
                "is empty; list something, or leave the key out",
            )),
            _ => Ok(()),
        }
    }
}
