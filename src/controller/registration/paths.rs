//! The paths that the API server is told to call.
//!
//! Any pod can reach the Service, so each path has a token that only a reader of the registration
//! knows. The API server shows a fail-closed webhook's URL to whomever it refuses in an outage. So
//! those webhooks have a token of their own, and a call with it has no effects.

use anyhow::{Result, anyhow};
use ring::rand::{SystemRandom, generate};
use serde_json::Value;

use crate::fields::text::digest;

const VIA: &str = "/via/";
const TOKEN_LENGTH: usize = 32;

/// What a call asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Mutate,
    Validate,
    /// The answer of `Validate`, without its effects.
    Check,
}

impl Call {
    pub(crate) const ALL: [Self; 3] = [Self::Mutate, Self::Validate, Self::Check];

    pub(crate) fn route(self) -> &'static str {
        match self {
            Self::Mutate => "/mutate",
            Self::Validate => "/validate",
            Self::Check => "/check",
        }
    }

    /// The route with a token, as a router spells it.
    pub(crate) fn private_route(self) -> String {
        format!("{}{VIA}{{token}}", self.route())
    }

    pub(super) fn path(self, PathToken(token): &PathToken) -> String {
        let token = if self == Self::Check {
            &digest(token)
        } else {
            token
        };
        format!("{}{VIA}{token}", self.route())
    }
}

/// It has no `Debug` or `Display`, so that it is never logged.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct PathToken(String);

impl PathToken {
    pub(super) fn random() -> Result<Self> {
        let bytes = generate(&SystemRandom::new())
            .map_err(|_| anyhow!("the system gives no random numbers"))?;
        let number = u128::from_be_bytes(bytes.expose());
        Ok(Self(format!("{number:0TOKEN_LENGTH$x}")))
    }

    pub(super) fn of(webhook: &Value) -> Option<Self> {
        let (_, token) = path_of(webhook)?.split_once(VIA)?;
        let is_token =
            token.len() == TOKEN_LENGTH && token.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_token.then(|| Self(token.to_owned()))
    }

    /// For an error in which the API server may quote a URL.
    pub(super) fn hidden_in(&self, text: &str) -> String {
        text.replace(&self.0, "TOKEN")
            .replace(&digest(&self.0), "TOKEN")
    }
}

/// The path at which a replica gets this webhook's calls, without any prefix that `--url` has.
pub(super) fn path_of(webhook: &Value) -> Option<&str> {
    let client = webhook.get("clientConfig")?;
    let address = client
        .get("url")
        .or_else(|| client.pointer("/service/path"))?
        .as_str()?;
    let start = Call::ALL
        .iter()
        .filter_map(|call| address.rfind(call.route()))
        .max()?;
    address.get(start..)
}
