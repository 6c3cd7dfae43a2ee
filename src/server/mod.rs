//! HTTPS, TLS and metrics around the decision.

mod admin;
mod body;
mod engine;
mod listener;
mod metrics;
mod reload;
mod response;
mod routes;
mod tls;

pub(crate) use admin::serve_admin;
pub(crate) use engine::{Connection, Engine};
pub(crate) use listener::serve_reviews;
pub(crate) use reload::{follow_certificate, follow_policies};
pub(crate) use tls::ensure_self_made;
