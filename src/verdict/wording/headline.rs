//! The first line of a refusal: what was refused, and whose it is.

use super::names::{AtIssue, joined, object_in_words, objects, others_text};
use crate::fields::text::quoted;
use crate::verdict::decision::Decision;
use crate::verdict::facts::review::Review;
use crate::verdict::finding::{Contents, Finding, Move, OverTheLimit};
use crate::verdict::reason::Reason;

/// Whom and what a headline names.
struct Names {
    object: String,
    holder: String,
    user: String,
}

pub(super) fn of(decision: &Decision<'_>, review: &Review<'_>, fields: &AtIssue<'_, '_>) -> String {
    let object = match review.uninstall.get() {
        Some(uninstall) if decision.reason == Reason::Contains => {
            format!("release {}", others_text(&uninstall.release))
        }
        _ => object_in_words(&review.target),
    };
    let finding = &decision.finding;
    if !matches!(finding, Finding::Fields(_)) {
        let names = Names {
            object: object.clone(),
            holder: decision
                .holder()
                .map_or("another sync".to_owned(), ToString::to_string),
            user: quoted(&review.user.name),
        };
        let headline = about_a_claim(finding, &names)
            .or_else(|| about_a_deletion(finding, &names))
            .or_else(|| about_tenure_itself(finding, &names));
        if let Some(headline) = headline {
            return headline;
        }
    }
    if finding.fields().is_some_and(|found| found.leaves_the_count)
        && decision.reason == Reason::Deferred
    {
        return format!(
            "this write would scale {object} down to 1, although an autoscaler targets it"
        );
    }
    let what = match fields.conflicts.len() {
        1 => "a field",
        _ => "fields",
    };
    let holders = joined(&fields.holders);
    format!("this write changes {what} of {object} held by {holders}")
}

fn about_a_claim(finding: &Finding<'_>, names: &Names) -> Option<String> {
    let Names {
        object,
        holder,
        user,
    } = names;
    Some(match finding {
        Finding::ReservedFieldManager { name, manager } => format!(
            "the field manager name {} belongs to {}, so {user} may not write {object} under it",
            quoted(name),
            manager.map_or("Tenure", |manager| &manager.name),
        ),
        Finding::AnotherReconcilers { cause, .. } => {
            format!("{object} is held by {holder}: {}", others_text(cause))
        }
        Finding::Inventory(manager) => format!(
            "{object} is an inventory that only {} may write",
            manager.name
        ),
        Finding::ReleaseRecord(manager) => format!(
            "{object} records a release, and {user} is not among the subjects of {}",
            manager.name
        ),
        Finding::ForgedClaim(claim) => {
            format!("{user} may not mark {object} as held by {}", claim.holder)
        }
        Finding::Takeover(claim) => format!(
            "{object} is held by {holder}, so {} may not take it over",
            claim.holder
        ),
        Finding::MarkEdited(_) => format!(
            "{object} is held by {holder}, and this write changes the labels or annotations that \
             govern it"
        ),
        _ => return None,
    })
}

fn about_a_deletion(finding: &Finding<'_>, names: &Names) -> Option<String> {
    let Names {
        object,
        holder,
        user,
    } = names;
    Some(match finding {
        Finding::Claimed => {
            format!("{object} is held by {holder}, and only its holder may delete it")
        }
        Finding::Collected => format!(
            "{object} is held by {holder}, which did not declare the owner that it would be \
             collected with"
        ),
        Finding::MovePending(pending) => about_a_move(pending, names),
        Finding::ForcedRecreate => format!(
            "the last write to {object} did not fit a value that Tenure keeps, which is no reason \
             to delete it"
        ),
        Finding::Protected => format!("{object} is protected from deletion"),
        Finding::ProtectionRemoved => {
            format!("{object} is protected from deletion, and {user} may not change that")
        }
        Finding::Unprotects(contents) => format!(
            "this would end the protection of {} in {object}, which {user} may not do",
            objects(contents.count),
        ),
        Finding::Narrows(contents) => format!(
            "this change to {object} would take a version or a field from {}",
            objects(contents.count)
        ),
        Finding::PolicyPruned => of_a_pruned_policy(object),
        Finding::TooManyDeletions { limit, planned } => match planned {
            Some(planned) => format!(
                "{holder} is about to delete {}, and the limit is {limit}, so {object} stays",
                objects(*planned)
            ),
            None => format!(
                "{holder} may delete {} in ten minutes, and this is more, so {object} stays",
                objects(*limit)
            ),
        },
        Finding::Contains(contents) => about_a_cascade(contents, names),
        Finding::UninstallRefused { release, .. } => format!(
            "the uninstall of release {} was refused, and {object} is a part of it",
            others_text(release)
        ),
        _ => return None,
    })
}

fn about_a_cascade(contents: &Contents<'_>, Names { object, user, .. }: &Names) -> String {
    let mut line = format!(
        "deleting {object} would destroy {}",
        objects(contents.count)
    );
    let mut reasons = contents.examples.iter().map(|(.., reason)| *reason);
    if let Some(OverTheLimit { account, limit }) = &contents.over_the_limit
        && reasons.all(|reason| reason == Reason::TooManyDeletions)
    {
        let account = others_text(account);
        return format!("{line}, and {account} may delete {limit} in ten minutes");
    }
    line.extend([" that ", user, " may not delete"]);
    if !contents.holders.is_empty() {
        line.extend([", held by ", &joined(&Vec::from_iter(&contents.holders))]);
    }
    line
}

fn about_a_move(pending: &Move, Names { object, holder, .. }: &Names) -> String {
    match pending {
        Move::OfferedTo(to) => format!(
            "{object} is offered to {}, so {holder} may not delete it",
            others_text(to)
        ),
        Move::AwaitedBy(rival) => {
            format!("{object} may be moving to {rival}, so its deletion by {holder} is held back")
        }
        Move::JustArrived => format!(
            "{object} has just moved to {holder}, and this may be its former holder's prune"
        ),
        Move::Unknown(_) => format!(
            "Tenure cannot tell whether {object} is moving, so its deletion by {holder} is held back"
        ),
    }
}

fn about_tenure_itself(finding: &Finding<'_>, Names { object, .. }: &Names) -> Option<String> {
    Some(match finding {
        Finding::ContentsUnknown(cause) => format!(
            "Tenure could not find out what {object} holds: {}",
            others_text(cause)
        ),
        Finding::Undecided { cause, .. } => format!(
            "Tenure cannot tell who holds {object}: {}",
            others_text(cause)
        ),
        Finding::TooLarge { cause, .. } => {
            format!("Tenure cannot judge this write to {object}: {cause}")
        }
        Finding::UnlockRefused(cause) | Finding::ExceptionRefused(cause) => others_text(cause),
        _ => return None,
    })
}

pub(super) fn of_a_pruned_policy(policy: &str) -> String {
    format!("{policy} protects objects from deletion, so only a person may delete it")
}
