//! `helm uninstall`, which begins with an update of the release's record.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::control_plane;
use super::effort::Effort;
use crate::ownership::release::{self, Release, Rendered};
use crate::ownership::{Object, Tool};

/// Helm goes on to delete the objects at once, and each refused deletion starts this time again.
/// It is short, since Tenure cannot tell those deletions from the prunes of the next upgrade.
const REFUSED_FOR: SignedDuration = SignedDuration::from_secs(15);

/// What the record of a release says that is being uninstalled.
#[derive(Clone, Debug)]
pub(crate) struct Uninstall {
    /// `NAMESPACE/NAME`
    pub(crate) release: String,
    pub(crate) objects: Vec<Rendered>,
    /// When the release was first installed, if it has never deployed.
    failed_install: Option<Timestamp>,
}

impl Uninstall {
    /// `record` is as it was before the update.
    pub(crate) fn of(record: &Object<'_>, effort: &Effort) -> Option<Self> {
        // A record unpacks to many times its size.
        effort.spend(record.json.raw().len() * 8);
        if effort.is_spent() {
            return None;
        }
        let release = Release::in_record(record.json)?;
        effort.spend(release.manifest_bytes() * 4);
        if effort.is_spent() {
            return None;
        }
        let status = release::status_in(record)?;
        let has_failed =
            release.is_an_install() && matches!(&*status, release::INSTALLING | "failed");
        Some(Self {
            release: release.id(),
            objects: release.objects(),
            failed_install: if has_failed { record.created() } else { None },
        })
    }

    /// Whether an install that never deployed has made `object`, and not adopted it.
    pub(crate) fn undoes(&self, object: &Object<'_>) -> bool {
        let (Some(installed), Some(created)) = (self.failed_install, object.created()) else {
            return false;
        };
        // These times are in whole seconds.
        created > installed || (created == installed && !has_another_maker(object))
    }
}

/// Whether something other than Helm, a tool that embeds it, or Kubernetes has written to it.
fn has_another_maker(object: &Object<'_>) -> bool {
    object.entries.iter().any(|entry| {
        let name = &*entry.manager;
        let mut of_tools = Tool::all().iter().flat_map(|tool| &tool.field_managers);
        let is_helms = entry.owns(&release::NAME) && of_tools.any(|known| known == name);
        !is_helms && !control_plane::FIELD_MANAGERS.contains(&name)
    })
}

/// Stored data: Helm has ignored the refusal of its update, and is about to delete the objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RefusedUninstall {
    pub(crate) policy: String,
    /// `NAMESPACE/NAME`
    pub(crate) release: String,
    pub(crate) by: String,
    /// The id by which it can be approved.
    pub(crate) request: String,
    pub(crate) at: Timestamp,
}

impl RefusedUninstall {
    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        now.duration_since(self.at) > REFUSED_FOR
    }

    pub(crate) fn needs_renewal(&self, now: Timestamp) -> bool {
        now.duration_since(self.at) > REFUSED_FOR / 3
    }

    pub(crate) fn namespace(&self) -> &str {
        self.release.split('/').next().unwrap_or_default()
    }
}
