//! Scanned JSON text.

use std::borrow::Cow;

use super::scan::{self, JsonError};
use super::token::Token;
use super::value::Json;

/// Valid JSON text with an index of its values.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Document<'a> {
    text: Cow<'a, str>,
    pub(super) tokens: Vec<Token>,
}

impl<'a> Document<'a> {
    pub(crate) fn parse(text: impl Into<Cow<'a, str>>) -> Result<Self, JsonError> {
        let text = text.into();
        Ok(Self {
            tokens: scan::scan(&text, |scanner| scanner.value(0, 0))?,
            text,
        })
    }

    /// The same, only quicker for an AdmissionReview.
    pub(crate) fn parse_review(text: &'a str) -> Result<Self, JsonError> {
        Ok(Self {
            tokens: scan::scan(text, |scanner| scanner.value_like(0, 0, None))?,
            text: text.into(),
        })
    }

    pub(crate) fn of(value: &serde_json::Value) -> Result<Self, JsonError> {
        Self::parse(value.to_string())
    }

    pub(crate) fn into_text(self) -> String {
        self.text.into_owned()
    }

    pub(crate) fn root(&self) -> Json<'_> {
        Json {
            text: &self.text,
            tokens: &self.tokens,
        }
    }
}
