//! Tenure makes ownership in a Kubernetes cluster binding.
//!
//! Most people want the `tenure` binary. The library offers the parts that are useful alone:
//!
//! - [`kit`]: for writing well-behaved operators.
//! - [`fields`]: field paths and FieldsV1 sets.
//!
//! Those two are all there is with `default-features = false`. The feature `webhook` adds the
//! binary, and:
//!
//! - `plan`: the three-way diff of declared, previous and live objects.
//! - `policy`: the OwnershipPolicy resource.
//! - `ownership::config_sync`: Config Sync's rules for its reconcilers.

#![cfg_attr(
    not(feature = "webhook"),
    expect(
        dead_code,
        unused_imports,
        reason = "the webhook uses the rest of `fields`"
    )
)]

#[cfg(feature = "webhook")]
pub mod cli;
#[cfg(feature = "webhook")]
mod commands;
#[cfg(feature = "webhook")]
mod controller;
pub mod fields;
#[cfg(feature = "webhook")]
mod files;
#[cfg(all(feature = "webhook", any(feature = "fuzzing", test)))]
pub mod fuzzing;
#[cfg(feature = "webhook")]
mod install;
mod json;
mod k8s;
pub mod kit;
#[cfg(feature = "webhook")]
pub mod ownership;
#[cfg(feature = "webhook")]
pub mod policy;
#[cfg(feature = "webhook")]
mod records;
#[cfg(feature = "webhook")]
mod server;
#[cfg(feature = "webhook")]
mod simulator;
#[cfg(feature = "webhook")]
mod state;
#[cfg(feature = "webhook")]
mod verdict;
#[cfg(feature = "webhook")]
mod web;

#[cfg(feature = "webhook")]
pub use commands::plan;
