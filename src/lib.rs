//! Tenure makes ownership in a Kubernetes cluster binding.
//!
//! Most people want the `tenure` binary. The library offers the parts that are useful alone:
//!
//! - [`cluster`] and [`controller::lifecycle`]: a kit for writing well-behaved operators.
//! - [`fields`]: field paths and FieldsV1 sets.
//! - [`plan`]: the three-way diff of declared, previous and live objects.
//! - [`policy`]: the OwnershipPolicy resource.
//! - [`ownership::config_sync`]: Config Sync's rules for its reconcilers.

mod audit;
pub mod cli;
pub mod cluster;
pub mod controller;
pub mod fields;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
pub mod ownership;
pub mod plan;
pub mod policy;
mod server;
mod verdict;
