//! Probes and metrics, over plain HTTP.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use super::Engine;
use crate::records::store::Queue;
use crate::verdict::Suspended;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn serve_admin(listener: TcpListener, engine: Arc<Engine>) {
    let router = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    if let Err(error) = axum::serve(listener, router.with_state(engine)).await {
        tracing::error!(%error, "cannot serve the probes");
    }
}

async fn ready(State(engine): State<Arc<Engine>>) -> impl IntoResponse {
    match engine.unready() {
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
        None => (StatusCode::OK, "ok\n".to_owned()),
    }
}

async fn metrics(State(engine): State<Arc<Engine>>) -> impl IntoResponse {
    let metrics = &engine.metrics;
    let is_suspended = engine.suspended(jiff::Timestamp::now()) != Suspended::Nothing;
    metrics.suspended.set(is_suspended.into());
    let dropped = engine.audit.history.as_ref().map_or(0, Queue::dropped);
    metrics
        .history
        .dropped
        .inner()
        .store(dropped, Ordering::Relaxed);
    let (records_lost, _) = engine.audit.log.losses();
    let text = metrics.encode(
        records_lost,
        engine.tls.expiry(),
        engine.ledger().as_deref(),
    );
    ([(CONTENT_TYPE, OPENMETRICS)], text)
}
