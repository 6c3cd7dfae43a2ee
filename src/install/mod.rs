//! Putting Tenure into a cluster, finding it there, and taking it out.

pub(crate) mod apply;
pub(crate) mod locate;
pub(crate) mod manifests;
