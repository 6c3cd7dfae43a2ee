//! Who is answered, and with what.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::header::{self, HeaderMap, HeaderName};
use http::uri::Authority;
use http::{Method, StatusCode, Uri};
use ring::rand::{SystemRandom, generate};
use tokio::runtime::Handle;

use super::html::{Query, STYLE};
use super::pages;
use super::state::State;
use crate::fields::text::digest;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

/// Every path starts with a token, which other users of the machine do not know. A cookie would not do: browsers
/// send it to every port of a host.
#[derive(Clone)]
pub(super) struct Door {
    token: String,
}

impl Door {
    pub(super) fn new() -> Result<Self> {
        let bytes = generate(&SystemRandom::new())
            .map_err(|_| anyhow!("the system gives no random numbers"))?;
        Ok(Self {
            token: format!("{:032x}", u128::from_be_bytes(bytes.expose())),
        })
    }

    pub(super) fn path(&self) -> String {
        format!("/{}/", self.token)
    }

    /// Comparing digests takes a time that says nothing about the token.
    fn opens_for(&self, token: &str) -> bool {
        digest(token) == digest(&self.token)
    }
}

/// A web site can point its own name at 127.0.0.1, but the browser then sends that name. Any port will do, since a
/// tunnel may change it.
fn is_for_loopback(headers: &HeaderMap) -> bool {
    let host = headers
        .get(header::HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| ["127.0.0.1", "localhost"].contains(&host.host()))
}

pub(super) fn router(door: Door, state: Arc<State>) -> Router {
    Router::new().fallback(async move |method: Method, uri: Uri, headers: HeaderMap| {
        (HEADERS, answer(&door, state, &method, &uri, &headers).await)
    })
}

async fn answer(
    door: &Door,
    state: Arc<State>,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
) -> Response {
    let path = uri.path().trim_start_matches('/');
    let (token, name) = path
        .split_once('/')
        .map_or((path, None), |(token, name)| (token, Some(name)));
    if !is_for_loopback(headers) || !door.opens_for(token) {
        return (
            StatusCode::FORBIDDEN,
            "Open the address that `tenure ui` printed.\n",
        )
            .into_response();
    }
    if ![Method::GET, Method::HEAD].contains(method) {
        return (
            StatusCode::METHOD_NOT_ALLOWED,
            "This page changes nothing.\n",
        )
            .into_response();
    }
    state.note_a_visit();
    let file = |kind: &'static str, text: &'static str| {
        ([(header::CONTENT_TYPE, kind)], text).into_response()
    };
    match name {
        None => Redirect::to(&door.path()).into_response(),
        Some("page.css") => file("text/css", STYLE),
        Some("live.js") => file("text/javascript", include_str!("live.js")),
        Some("icon.svg") => file("image/svg+xml", include_str!("icon.svg")),
        Some("version") => state.version().to_string().into_response(),
        Some(name) => {
            let (name, query) = (
                name.to_owned(),
                Query::parse(uri.query().unwrap_or_default()),
            );
            // Adding up a full history takes long enough to hold up other requests.
            let page = move || Handle::current().block_on(pages::render(&state, &name, &query));
            match tokio::task::spawn_blocking(page).await {
                Ok((status, page)) => (status, Html(page)).into_response(),
                Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            }
        }
    }
}
