//! Playing a write out without an API server, for `who`, `plan`, `test` and `check`.
//!
//! [`StoredObject`] does the API server's part, and [`Admission`] then asks `/mutate` and
//! `/validate` as it would. What the verdict looks up comes from a real cluster, or from a
//! [`FakeCluster`].

mod admission;
mod entry;
mod fake_cluster;
mod id;
mod layout;
mod manifest;
pub(crate) mod policies;
mod stored;

pub(crate) use admission::{Admission, Judgement, Played, Simulated, admit, settled};
pub(crate) use fake_cluster::{FakeCluster, usual_plural};
pub use id::id_of;
pub(crate) use layout::{ATOMIC_MAPS, DEFAULTED_STRUCTS};
pub(crate) use manifest::as_stored;
pub(crate) use policies::{DEFAULT_NAMESPACE, Labels, Policies};
pub(crate) use stored::{Requester, SimulatedWrite, StoredObject};
