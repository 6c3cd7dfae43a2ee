//! Declared writes: say which fields you own, and what to do when someone else has changed one.
//!
//! ```no_run
//! # async fn run(api: kube::Api<k8s_openapi::api::apps::v1::Deployment>) -> Result<(), tenure::kit::BoxError> {
//! use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
//! use tenure::kit::ConflictPolicy::{Defer, Error};
//! use tenure::kit::declare::{Declaration, apply};
//!
//! let spec = DeploymentSpec { replicas: Some(2), paused: Some(true), ..Default::default() };
//! let owned = Deployment { spec: Some(spec), ..Default::default() };
//! let applied = apply(&api, "web", |_current| {
//!     Declaration::of("my-operator", &owned, &[("spec.replicas", Defer), ("spec.paused", Error)]).map(Some)
//! });
//! applied.await?.or_refused()?;
//! # Ok(()) }
//! ```

mod conflict;
mod declaration;
mod error;
mod owners;
mod rulings;
mod write;

pub use conflict::FieldConflict;
pub use declaration::Declaration;
pub use error::ApplyError;
pub use write::{Applied, apply};
