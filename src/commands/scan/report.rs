//! What a scan found, as `-o json` prints it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::drift::Drift;
use super::forgotten::OfARelease;
use super::suggest::Traces;
use super::unguarded::Unguarded;
use crate::policy::Preset;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Holding {
    pub(crate) namespace: String,
    pub(crate) resource: String,
    pub(crate) holder: String,
    /// Those that guard it. Nothing if that is not known.
    pub(crate) policies: Option<Vec<String>>,
    pub(crate) objects: usize,
    pub(crate) names: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Contested {
    pub(crate) object: String,
    pub(crate) claims: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CopiedMarks {
    pub(crate) object: String,
    pub(crate) manager: String,
    /// Whether it is among the [`UnknownName`]s, and so perhaps no copy.
    #[serde(skip)]
    pub(crate) is_doubtful: bool,
}

/// A field manager name that wrote a manager's marks and is not among its `fieldManagers`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UnknownName {
    pub(crate) manager: String,
    pub(crate) field_manager: String,
    /// The manager's `fieldManagers` with this one added.
    pub(crate) field_managers: Vec<String>,
    pub(crate) objects: Vec<String>,
}

/// Objects with a manager's tracking keys, which do not count because another field manager wrote
/// them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Claimable {
    pub(crate) manager: String,
    pub(crate) field_manager: String,
    /// What makes them count.
    pub(crate) how: String,
    pub(crate) objects: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Orphan {
    pub(crate) object: String,
    pub(crate) holder: String,
    pub(crate) evidence: String,
    /// Whether that has ended the hold.
    pub(crate) released: bool,
}

impl Orphan {
    pub(super) fn forgotten(claimed: &OfARelease) -> Self {
        Self {
            object: claimed.object.clone(),
            holder: claimed.holder.clone(),
            evidence: format!(
                "Helm release {} no longer lists the object",
                claimed.release
            ),
            // The webhook reads no records, so it never learns of this.
            released: false,
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Skipped {
    pub(crate) resource: String,
    pub(crate) reason: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScanReport {
    pub(crate) objects: usize,
    pub(crate) claimed: usize,
    pub(crate) holdings: Vec<Holding>,
    pub(crate) contested: Vec<Contested>,
    pub(crate) copied_marks: Vec<CopiedMarks>,
    pub(crate) unknown_field_managers: Vec<UnknownName>,
    pub(crate) claimable: Vec<Claimable>,
    pub(crate) owner_gone: Vec<Orphan>,
    pub(crate) unguarded: Vec<Unguarded>,
    /// Claimed objects that are stored without managedFields.
    pub(crate) untracked: Vec<String>,
    /// Nothing unless it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) drift: Option<Vec<Drift>>,
    pub(crate) skipped: Vec<Skipped>,
    /// The presets that would hold something, whatever the policies say.
    pub(crate) tools: BTreeSet<Preset>,
    /// Objects that a tool tracks by its label alone, and that no policy sees as claimed.
    pub(crate) tracked_by_label: usize,
    #[serde(skip)]
    pub(crate) label_trackers: BTreeMap<Preset, usize>,
    #[serde(skip)]
    pub(crate) traces: Traces,
    #[serde(skip)]
    pub(crate) of_releases: Vec<OfARelease>,
}

impl ScanReport {
    /// The resources that were skipped.
    pub(super) fn unread(&self) -> Vec<String> {
        self.skipped
            .iter()
            .map(|skipped| skipped.resource.clone())
            .collect()
    }

    /// Whether the holder of a drifted object, a `resource`, has one of the same name in another
    /// namespace.
    pub(crate) fn has_namesake(&self, row: &Drift, resource: &str) -> bool {
        let mut alike = self
            .holdings
            .iter()
            .filter(|other| other.holder == row.holder && other.resource == resource);
        alike.any(|other| other.namespace != row.id.namespace && other.names.contains(&row.id.name))
    }
}
