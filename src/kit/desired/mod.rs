//! Desired objects: build them from parameters, and bring the cluster's copies in line.

mod builder;
mod ensure;
mod immutable;
mod kinds;
mod overlay;
mod pointer;
mod stored;
mod typed;
mod zeros;

pub use builder::Builder;
pub use ensure::{EnsureError, Ensured, ensure, recreate};
pub use overlay::{ImmutableChange, MergeError, merge_desired};
pub use typed::{OnImmutable, child_of, ensure_typed};

pub(crate) use ensure::api_for;
pub(crate) use immutable::immutable_changes;
pub(crate) use overlay::fold_string_data;
#[cfg(feature = "webhook")]
pub(crate) use stored::is_stored_field;
