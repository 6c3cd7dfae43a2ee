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
use super::state::UiState;
use crate::fields::text::digest;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
         img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

/// Every path starts with a token, which other users of the machine do not know. A cookie would not
/// do: browsers send it to every port of a host.
#[derive(Clone)]
pub(super) struct AccessToken {
    secret: String,
}

impl AccessToken {
    pub(super) fn new() -> Result<Self> {
        let bytes = generate(&SystemRandom::new())
            .map_err(|_| anyhow!("the system gives no random numbers"))?;
        Ok(Self {
            secret: format!("{:032x}", u128::from_be_bytes(bytes.expose())),
        })
    }

    pub(super) fn path(&self) -> String {
        format!("/{}/", self.secret)
    }

    /// Comparing digests takes a time that says nothing about the token.
    fn matches(&self, token: &str) -> bool {
        digest(token) == digest(&self.secret)
    }
}

/// A web site can point its own name at 127.0.0.1, but the browser then sends that name. Any port
/// will do, since a tunnel may change it.
fn is_for_loopback(headers: &HeaderMap) -> bool {
    let host = headers
        .get(header::HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| ["127.0.0.1", "localhost"].contains(&host.host()))
}

pub(super) fn router(token: AccessToken, state: Arc<UiState>) -> Router {
    Router::new().fallback(async move |method: Method, uri: Uri, headers: HeaderMap| {
        (
            HEADERS,
            answer(&token, state, &method, &uri, &headers).await,
        )
    })
}

async fn answer(
    token: &AccessToken,
    state: Arc<UiState>,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
) -> Response {
    let path = uri.path().trim_start_matches('/');
    let (given, name) = match path.split_once('/') {
        Some((given, name)) => (given, Some(name)),
        None => (path, None),
    };
    if !is_for_loopback(headers) || !token.matches(given) {
        let message = "Open the address that `tenure ui` printed.\n";
        return (StatusCode::FORBIDDEN, message).into_response();
    }
    if ![Method::GET, Method::HEAD].contains(method) {
        let message = "This page changes nothing.\n";
        return (StatusCode::METHOD_NOT_ALLOWED, message).into_response();
    }
    state.note_a_visit();
    match name {
        None => Redirect::to(&token.path()).into_response(),
        Some("page.css") => file("text/css", STYLE),
        Some("live.js") => file("text/javascript", include_str!("live.js")),
        Some("icon.svg") => file("image/svg+xml", include_str!("icon.svg")),
        Some("scan") => {
            state.ask_for_a_scan();
            let query = Query::parse(uri.query().unwrap_or_default());
            let back = query.get("from").filter(|page| *page == "holders");
            Redirect::to(&query.with(&[("from", "")]).at(back.unwrap_or_default())).into_response()
        }
        Some("version") => state.version().to_string().into_response(),
        Some(name) => {
            let query = Query::parse(uri.query().unwrap_or_default());
            page(state, name.to_owned(), query).await
        }
    }
}

fn file(content_type: &'static str, text: &'static str) -> Response {
    ([(header::CONTENT_TYPE, content_type)], text).into_response()
}

async fn page(state: Arc<UiState>, name: String, query: Query) -> Response {
    // Adding up a full history takes long enough to hold up other requests.
    let rendering = tokio::task::spawn_blocking(move || {
        Handle::current().block_on(pages::render(&state, &name, &query))
    });
    match rendering.await {
        Ok((status, page)) => (status, Html(page)).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
