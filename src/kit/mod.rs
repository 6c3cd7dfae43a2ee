//! A kit for operators that should get along with other writers.
//!
//! - [`declare`] writes fields by server-side apply, with a policy for each conflict.
//! - [`desired`] builds whole objects and keeps them as built.
//! - [`merge`] merges metadata, CRDs and configuration, and says whether anything changed.
//! - [`lifecycle`] runs a reconcile loop made of steps.
//! - [`leader`] elects one replica.

pub mod declare;
pub mod desired;
pub mod leader;
pub mod lifecycle;
pub mod merge;

pub use crate::fields::ConflictPolicy;
pub use crate::k8s::{BoxError, connect};
