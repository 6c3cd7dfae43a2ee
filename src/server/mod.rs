//! HTTPS, TLS and metrics around the decision.

mod admin;
mod body;
mod connection;
mod engine;
mod events;
mod judging;
mod listener;
mod metrics;
mod record_tasks;
mod recorder;
mod reload;
mod replica;
mod response;
mod routes;
mod shortlist;
mod tls;
mod wiring;

use self::engine::Engine;
pub(crate) use wiring::Server;
