//! Playing a write out without an API server, for `who`, `plan`, `test` and `check`.
//!
//! [`Stored`] does the API server's part, and [`Admission`] then asks `/mutate` and `/validate` as it would. What the
//! verdict looks up comes from a real cluster, or from a [`FakeCluster`].

mod admission;
mod fake_cluster;
mod id;
mod layout;
pub(crate) mod policies;
mod stored;

pub(crate) use admission::{Admission, Judgement, Played};
pub(crate) use admission::{Simulated, admit, settled};
pub(crate) use fake_cluster::FakeCluster;
pub(crate) use fake_cluster::usual_plural;
pub use id::id_of;
pub(crate) use layout::{ATOMIC_MAPS, DEFAULTED_STRUCTS};
pub(crate) use policies::{DEFAULT_NAMESPACE, Labels, Policies};
pub(crate) use stored::{Change, Stored, Writer, as_stored};
