//! The objects that make up an installation. `deploy/` is generated from these.

mod all;
mod common;
mod rbac;
mod workload;

pub(crate) use all::build;
pub(crate) use common::{INJECT_CA, INSTALLED, IssuerRef, NAME, Parameters, SECRET};
