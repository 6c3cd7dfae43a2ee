//! What can go wrong with a declared write.

use crate::fields::FieldPath;
use crate::k8s::BoxError;

/// Why a declaration was not written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApplyError {
    /// The caller's function failed.
    #[error("cannot declare the fields")]
    Declare(#[source] BoxError),
    /// The owned fields lack `apiVersion` or `kind`.
    #[error("the declared fields need an apiVersion and a kind")]
    Untyped,
    /// No policy covers this field.
    #[error("the declared field {0} has no conflict policy")]
    NoPolicy(FieldPath),
    /// The API server refused, or the object kept changing under every attempt.
    #[error("cannot apply")]
    Api(#[from] kube::Error),
}
