//! The HTTPS routes.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode, Version};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::Engine;
use super::body::{BodyBudget, BodyError, Received};
use super::judging::{JudgingError, Timing};
use crate::controller::Call;

/// The index of a large review can be several times its size, so few are judged at once.
const LARGE_REVIEWS_AT_ONCE: usize = 2;
/// How long the API server waits, unless its call says.
const USUAL_TIMEOUT_SECONDS: u64 = 3;
const LONGEST_TIMEOUT_SECONDS: u64 = 30;
/// The part of that time in which a review comes and its answer goes back.
const ON_THE_WAY: Duration = Duration::from_millis(500);

struct RouterState {
    engine: Arc<Engine>,
    budget: BodyBudget,
    large_reviews: Semaphore,
}

/// What is sent in place of an AdmissionReview.
struct HttpError {
    status: StatusCode,
    cause: String,
}

impl HttpError {
    fn new(status: StatusCode, cause: impl Display) -> Self {
        Self {
            status,
            cause: cause.to_string(),
        }
    }
}

impl From<BodyError> for HttpError {
    fn from(error: BodyError) -> Self {
        let status = match error {
            BodyError::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            BodyError::TooSlow => StatusCode::REQUEST_TIMEOUT,
            BodyError::Busy => StatusCode::SERVICE_UNAVAILABLE,
            BodyError::Broken => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error)
    }
}

impl From<JudgingError> for HttpError {
    fn from(error: JudgingError) -> Self {
        let status = match error {
            JudgingError::NotAReview(_) => StatusCode::BAD_REQUEST,
            JudgingError::NotReady => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

pub(super) fn router(engine: Arc<Engine>) -> Router {
    let shared = RouterState {
        engine,
        budget: BodyBudget::new(),
        large_reviews: Semaphore::new(LARGE_REVIEWS_AT_ONCE),
    };
    let mut router = Router::new();
    for call in Call::ALL {
        let handler = post(move |State(shared), request| handle(shared, call, request));
        if call != Call::Check {
            router = router.route(call.route(), handler.clone());
        }
        if shared.engine.registration.is_some() {
            router = router.route(&call.private_route(), handler);
        }
    }
    router.with_state(Arc::new(shared))
}

async fn handle(shared: Arc<RouterState>, call: Call, request: Request) -> Response {
    let is_http1 = request.version() < Version::HTTP_2;
    let mut response = match answer(&shared, call, request).await {
        Ok(reply) => {
            let headers = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
            (headers, Body::from(reply)).into_response()
        }
        Err(HttpError { status, cause }) => {
            shared.engine.metrics.count_rejection(status);
            (status, format!("{cause}\n")).into_response()
        }
    };
    // Closing an idle connection races with its next request. Saying so in an answer does not.
    if is_http1 && shared.engine.is_draining() {
        response
            .headers_mut()
            .insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn answer(
    shared: &Arc<RouterState>,
    call: Call,
    request: Request,
) -> Result<Vec<u8>, HttpError> {
    let (head, body) = request.into_parts();
    let arrived = Instant::now();
    let timing = Timing {
        arrived,
        deadline: arrived + timeout_in(head.uri.query()) - ON_THE_WAY,
    };
    if let Some(registration) = &shared.engine.registration
        && !registration.names(call, head.uri.path()).await
    {
        let cause = "Tenure's registration does not name this path";
        return Err(HttpError::new(StatusCode::FORBIDDEN, cause));
    }
    let body = shared.budget.read(body).await?;
    // A task of its own outlives a request that is cancelled, so the verdict is still stored and
    // recorded. It also lets a busy core read all waiting reviews and then judge them, which keeps
    // the code of each stage in its caches.
    match tokio::spawn(judge(Arc::clone(shared), call, body, timing)).await {
        Ok(reply) => Ok(reply?),
        Err(error) => Err(HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, error)),
    }
}

/// The API server adds the likes of `?timeout=3s` to each call.
fn timeout_in(query: Option<&str>) -> Duration {
    let seconds = query
        .and_then(|query| query.strip_prefix("timeout="))
        .and_then(|value| value.strip_suffix('s'))
        .and_then(|digits| digits.parse().ok())
        .unwrap_or(USUAL_TIMEOUT_SECONDS);
    Duration::from_secs(seconds.clamp(1, LONGEST_TIMEOUT_SECONDS))
}

async fn judge(
    shared: Arc<RouterState>,
    call: Call,
    body: Received,
    timing: Timing,
) -> Result<Vec<u8>, JudgingError> {
    let _turn = if body.is_large() {
        Some(shared.large_reviews.acquire().await)
    } else {
        None
    };
    shared.engine.review(call, body.bytes(), timing).await
}
