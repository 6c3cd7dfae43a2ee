//! The three-way diff: what a manager would do to each object, given what it declares now, what it
//! declared before, and what is live. It is Config Sync's table, and works for every preset.
//!
//! ```
//! use serde_json::json;
//! use tenure::plan::{Applier, Live, PlannedAction};
//! use tenure::policy::Preset;
//!
//! let flux = Applier::new(Preset::Flux, "kustomization/flux-system/apps")?;
//! let declared = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cfg"}});
//! assert_eq!(flux.operation(Some(&declared), &Live::Absent), PlannedAction::Create);
//! assert_eq!(flux.operation(Some(&declared), &Live::Unknown), PlannedAction::NoOp);
//! # Ok::<(), tenure::plan::InstanceError>(())
//! ```

mod applier;
mod changes;
pub(crate) mod command;
mod operation;
mod planner;
mod print;
mod row;

use std::collections::BTreeMap;

use serde_json::Value;

pub use crate::ownership::config_sync::ObjectId;
pub use crate::simulator::id_of;
pub use applier::{Applier, InstanceError};
pub use operation::PlannedAction;

pub(crate) use applier::ANY;
pub(crate) use planner::Planner;
pub(crate) use row::Row;

/// What is known about an object in the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Live {
    /// It does not exist.
    Absent,
    /// It exists, and is this.
    Found(Value),
    /// It could not be read. That never leads to an action.
    Unknown,
}

/// One object's two sides.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diff {
    /// Which object it is.
    pub id: ObjectId,
    /// Its declaration, or nothing if only the previous declarations have it.
    pub declared: Option<Value>,
    /// Its state in the cluster.
    pub live: Live,
}

/// Pairs everything that is or was declared with its live state, in the order of their ids. An
/// object that `live` lacks is absent, and one that only `live` has is none of this manager's
/// business.
#[must_use]
pub fn three_way(
    declared: &[Value],
    previous: &[Value],
    live: &BTreeMap<ObjectId, Live>,
) -> Vec<Diff> {
    let mut declarations = BTreeMap::new();
    for object in previous {
        declarations.insert(id_of(object), None);
    }
    for object in declared {
        declarations.insert(id_of(object), Some(object.clone()));
    }
    declarations
        .into_iter()
        .map(|(id, declared)| Diff {
            live: live.get(&id).cloned().unwrap_or(Live::Absent),
            id,
            declared,
        })
        .collect()
}
