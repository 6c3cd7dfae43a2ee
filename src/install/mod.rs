//! Putting Tenure into a cluster, finding it there, and taking it out.

mod apply;
mod installed;
pub(crate) mod locate;
pub(crate) mod manifests;
mod removal;

pub(crate) use apply::install;
pub(crate) use installed::installed_namespace;
pub(crate) use removal::uninstall;
