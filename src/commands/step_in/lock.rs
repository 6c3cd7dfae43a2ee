//! Locking: the Unlocks to delete.

use jiff::Timestamp;
use kube::ResourceExt;

use serde_json::json;

use super::{Change, Extent};
use crate::ownership::Object;
use crate::policy::{InScope, OPENED_BY, Target, Unlock};
use crate::verdict::is_tenures;

pub(crate) struct Locking {
    /// The names of the Unlocks to delete.
    pub(crate) ended: Vec<String>,
    /// Whether that leaves the object locked when it was not.
    pub(crate) ends_an_unlock: bool,
    /// When the first of those Unlocks was made.
    pub(crate) opened: Option<Timestamp>,
    /// Whether something may have been edited without `keepEdits`, which leaves no trace on a held
    /// field.
    pub(crate) has_unseen_edits: bool,
    pub(crate) change: Change,
}

fn is_only_for(unlock: &Unlock, target: &Target<'_>) -> bool {
    let Some(matches) = &unlock.spec.matches else {
        return false;
    };
    matches
        .names
        .as_ref()
        .is_some_and(|names| names.iter().all(|name| *name == target.name))
        && matches!(matches.resources.as_deref(), Some([resource]) if !resource.contains('*'))
}

/// `unlocks` are those in `namespace`, where the object's would be. Expired ones stay, as a record.
pub(crate) fn lock(
    (object, target): (&Object<'_>, &Target<'_>),
    extent: Extent,
    (namespace, unlocks): (&str, &[Unlock]),
    now: Timestamp,
) -> Locking {
    let (mut ended, mut wider) = (Vec::new(), Vec::new());
    for unlock in unlocks.iter().filter(|unlock| unlock.spec.until.0 > now) {
        let covers = unlock.spec.reach().is_ok_and(|(_, scope)| {
            scope.covers(target, &[]) == InScope::Yes
                && (target.home().is_some() || !scope.resources.is_empty())
        });
        if extent == Extent::WholeNamespace || (covers && is_only_for(unlock, target)) {
            ended.push(unlock);
        } else if covers && unlock.annotations().contains_key(OPENED_BY) {
            wider.push(unlock.name_any());
        }
    }
    let opened = ended
        .iter()
        .filter_map(|unlock| Some(unlock.creation_timestamp()?.0))
        .min();
    let keeps_edits = ended.iter().all(|unlock| unlock.spec.keep_edits);
    let ended: Vec<_> = ended.into_iter().map(ResourceExt::name_any).collect();
    let mut change = Change::none(if !wider.is_empty() {
        format!(
            "is still unlocked, by the wider Unlock {}",
            wider.join(" and ")
        )
    } else if !ended.is_empty() {
        format!("locked (ended Unlock {})", ended.join(", "))
    } else {
        "was not unlocked".to_owned()
    });
    // Any write to a Secret has Tenure drop the digests that it kept for the unlock.
    if object.is_secret()
        && !ended.is_empty()
        && object
            .entries
            .iter()
            .any(|entry| is_tenures(&entry.manager))
    {
        change.patch = Some(json!({}));
    }
    if !wider.is_empty() {
        change.advice.push(format!(
            "To end that: kubectl delete unlock {} -n {namespace}",
            wider.join(" ")
        ));
    }
    Locking {
        ends_an_unlock: wider.is_empty() && !ended.is_empty(),
        opened,
        has_unseen_edits: !keeps_edits,
        ended,
        change,
    }
}
