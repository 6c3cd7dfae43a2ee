//! Locking: the Unlocks to delete.

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::{Change, Extent};
use crate::ownership::{Object, release};
use crate::policy::{InScope, OPENED_BY, Target, Unlock};
use crate::verdict::{Ledger, is_tenures};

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

/// `unlocks` are those in `namespace`, where the object's would be, and `ledger` says which objects an
/// approval is for. Expired ones stay, as a record.
pub(crate) fn lock(
    object: &Object<'_>,
    target: &Target<'_>,
    extent: Extent,
    namespace: &str,
    unlocks: &[Unlock],
    ledger: &Ledger,
    now: Timestamp,
) -> Locking {
    let mut to_end = Vec::new();
    let mut wider = Vec::new();
    for unlock in unlocks.iter().filter(|unlock| unlock.spec.until.0 > now) {
        let covers = covers(unlock, target);
        let mut approvals = ledger.grants.approvals_about(target, now);
        let approves_it = approvals.any(|grant| unlock.uid().as_ref() == Some(&grant.uid));
        if extent == Extent::WholeNamespace
            || approves_it
            || (covers && is_only_for(unlock, target))
        {
            to_end.push(unlock);
        } else if covers && unlock.annotations().contains_key(OPENED_BY) {
            wider.push((namespace, unlock.name_any()));
        }
    }
    for grant in ledger.grants.open_approvals(now) {
        let is_ended = to_end
            .iter()
            .any(|one| one.uid().as_ref() == Some(&grant.uid));
        let mut approved = grant.objects.iter().map(|address| address.target());
        if !is_ended && approved.any(|approved| reaches(&approved, object, target, extent)) {
            wider.push((&grant.namespace, grant.name.clone()));
        }
    }
    let ended: Vec<_> = to_end.iter().map(|unlock| unlock.name_any()).collect();

    let mut change = what_to_say(&ended, &wider);
    // Any write to a Secret has Tenure drop the digests that it kept for the unlock.
    let mut entries = object.entries.iter();
    if object.is_secret() && !ended.is_empty() && entries.any(|entry| is_tenures(&entry.manager)) {
        change.patch = Some(json!({}));
    }
    let made = to_end.iter().filter_map(|one| one.creation_timestamp());
    Locking {
        ends_an_unlock: wider.is_empty() && !ended.is_empty(),
        opened: made.map(|time| time.0).min(),
        has_unseen_edits: to_end.iter().any(|unlock| !unlock.spec.keeps_edits()),
        ended,
        change,
    }
}

/// Whether the approval of a write to `approved` opens what is being locked. That of a Helm release's
/// record opens all of the release.
fn reaches(
    approved: &Target<'_>,
    object: &Object<'_>,
    target: &Target<'_>,
    extent: Extent,
) -> bool {
    if extent == Extent::WholeNamespace {
        return approved.home() == target.home();
    }
    let release = release::of_record_named(&approved.namespace, &approved.name);
    approved == target || (release.is_some() && release == release::of_object(object))
}

/// The Unlock of a cluster-scoped object has to name its resource.
fn covers(unlock: &Unlock, target: &Target<'_>) -> bool {
    let Ok((_, scope)) = unlock.spec.reach() else {
        return false;
    };
    scope.covers(target, &[]) == InScope::Yes
        && (target.home().is_some() || !scope.resources.is_empty())
}

fn is_only_for(unlock: &Unlock, target: &Target<'_>) -> bool {
    let Some(matches) = &unlock.spec.matches else {
        return false;
    };
    let (Some(names), Some([resource])) = (&matches.names, matches.resources.as_deref()) else {
        return false;
    };
    names.iter().all(|name| *name == target.name) && !resource.contains('*')
}

/// `wider` has the namespace and the name of each Unlock that stays.
fn what_to_say(ended: &[String], wider: &[(&str, String)]) -> Change {
    if !wider.is_empty() {
        let names: Vec<_> = wider.iter().map(|(_, name)| name.as_str()).collect();
        let outcome = format!(
            "is still unlocked, by the wider Unlock {}",
            names.join(" and ")
        );
        let to_end = |(namespace, name): &(&str, String)| {
            format!("To end that: kubectl delete unlock {name} -n {namespace}")
        };
        return Change {
            advice: wider.iter().map(to_end).collect(),
            ..Change::none(outcome)
        };
    }
    if ended.is_empty() {
        return Change::none("was not unlocked");
    }
    Change::none(format!("locked (ended Unlock {})", ended.join(", ")))
}
