//! Field paths, FieldsV1 sets, diffs and patches. Nothing here needs a schema.

#[cfg(test)]
pub(crate) mod arbitrary;
mod conflict;
pub(crate) mod diff;
pub(crate) mod documents;
pub(crate) mod embedded;
mod fields_v1;
pub(crate) mod inside;
mod items;
mod literal;
mod locator;
pub(crate) mod manifest;
pub(crate) mod owned;
pub(crate) mod patch;
mod path;
mod path_syntax;
pub(crate) mod schema;
mod set;
mod shape;
pub(crate) mod spelling;
pub(crate) mod text;
mod union;

pub use conflict::ConflictPolicy;
pub use fields_v1::FieldsV1Error;
pub use path::FieldPath;
pub use path_syntax::PathError;
pub use set::FieldSet;

pub(crate) use items::ListKind;
pub(crate) use literal::Literal;
pub(crate) use locator::Locator;
pub(crate) use path::PathStep;
pub(crate) use shape::Shape;
pub(crate) use union::Union;

/// Below this depth a subtree counts as one field, which bounds every recursive walk.
pub(crate) const MAX_PATH_DEPTH: usize = 100;
/// The capacity with which a walk allocates its path.
const USUAL_DEPTH: usize = 12;
