//! Objects that are not worth keeping from deletion. `disposable.yaml` has the names.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::{Identity, Manager, Mark, Object};
use crate::fields::documents;
use crate::json::Json;
use crate::policy::Target;

/// A backup is long over by then. What is older may be an operator's only copy of some data.
const SCRATCH_FOR: SignedDuration = SignedDuration::from_hours(24);
const CLAIM: &str = "PersistentVolumeClaim";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Names {
    jobs: Vec<String>,
    passing_hooks: Vec<(Mark, String)>,
    stamps: Vec<Mark>,
}

/// Empty if the file cannot be read, which fails a test.
static NAMES: LazyLock<Names> = LazyLock::new(|| {
    let document = documents::parse(include_str!("disposable.yaml"));
    let document = document.ok().and_then(|mut documents| documents.pop());
    serde_json::from_value(document.unwrap_or_default()).unwrap_or_default()
});

/// Such as `batch/Job` and `v1/Pod`.
pub(crate) fn job_kinds() -> &'static [String] {
    &NAMES.jobs
}

fn is_a_job(owner: Json<'_>) -> bool {
    let [api_version, kind] = owner.get_each(["apiVersion", "kind"]).map(Json::text);
    let group = api_version.split('/').next().unwrap_or_default();
    let mut kinds = job_kinds().iter();
    kinds.any(|job| job.split_once('/') == Some((group, &kind)))
}

pub(crate) fn is_a_jobs_volume(object: &Object<'_>) -> bool {
    object.is("", CLAIM) && object.owner_references().any(is_a_job)
}

/// Whether `manager` itself has made it a hook that lasts for one run. Any other hook may well hold
/// data, although its tool would delete it to make it again.
pub(crate) fn is_a_passing_hook(object: &Object<'_>, manager: &Manager) -> bool {
    object.is_a_hook()
        && NAMES.passing_hooks.iter().any(|(policy, value)| {
            object
                .mark(policy)
                .is_some_and(|values| values.contains(value))
                && manager.entries(object).any(|entry| entry.owns(policy))
        })
}

/// The owner reference of a volume that an operator may have made for one backup or restore. A
/// populator's is controlled by the claim that it fills.
pub(crate) fn owner_of_a_scratch_volume<'a>(
    object: &Object<'a>,
    now: Timestamp,
) -> Option<Json<'a>> {
    if !object.is("", CLAIM) || now.duration_since(object.created()?) >= SCRATCH_FOR {
        return None;
    }
    let owner = object.controller()?;
    let Identity { group, kind, .. } = Identity::of_owner(owner, "");
    let api = Target {
        group: group.into(),
        ..Target::default()
    };
    (api.is_custom() || kind == CLAIM).then_some(owner)
}

/// Anyone may add a label, so it has to be the holder's own.
pub(crate) fn is_stamped(object: &Object<'_>, holder: &Manager) -> bool {
    let mut entries = holder.entries(object);
    entries.any(|entry| NAMES.stamps.iter().any(|stamp| entry.owns(stamp)))
}

/// The name of a ConfigMap or Secret without the hash that kustomize has added to it.
pub(crate) fn generated_stem<'n>(kind: &str, name: &'n str) -> Option<&'n str> {
    let (stem, hash) = name.rsplit_once('-')?;
    let is_a_hash = hash.len() == 10 && hash.chars().all(|c| "2456789bcdfghkmt".contains(c));
    (is_a_hash && matches!(kind, "ConfigMap" | "Secret")).then_some(stem)
}
