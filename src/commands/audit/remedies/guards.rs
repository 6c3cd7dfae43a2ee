//! The answers to deletions that were refused for what they would destroy. Each is a comment, since
//! every key that could let one through would weaken a guard for everyone.

use super::refusals::{Account, Refusal};
use super::seen::Seen;
use crate::verdict::Reason;

const MARK: &str = "the annotation tenure.dev/deletable: \"true\"";

/// Nothing for a refusal that a rule or an exemption is for.
pub(super) fn answer(account: &Account, refusal: &Refusal, seen: &Seen) -> Option<Vec<String>> {
    let (why, ways) = match (refusal.reason, refusal.obstacle) {
        (Reason::Protected, _) if !refusal.is_a_deletion => (
            "the write would end a protection",
            vec!["Have the holder or a breakGlass subject make that change.".to_owned()],
        ),
        (Reason::Protected, _) => ("it is protected", past_protection()),
        (Reason::TooManyDeletions, _) => ("that is over the limit", past_the_limit()),
        (Reason::Contains, Some(Reason::Protected)) => {
            ("protected objects would go with it", past_protection())
        }
        (Reason::Contains, Some(Reason::TooManyDeletions)) => {
            ("too many objects would go with it", past_the_limit())
        }
        (Reason::Contains, Some(_)) => ("others' objects would go with it", past_holders(refusal)),
        (Reason::Contains, None) => (
            "Tenure could not tell what would go with it",
            vec!["Run tenure doctor, which prints the role that Tenure lacks, if any.".to_owned()],
        ),
        (Reason::Claimed, _) if account.collects_garbage() => (
            "its holder did not declare the owner that is gone",
            vec![
                "Remove the object from its source, or declare the owner reference there."
                    .to_owned(),
            ],
        ),
        _ => return None,
    };
    let resource = &refusal.resource;
    let mut lines = vec![format!(
        "{account} stays refused on {resource} ({seen}): {why}."
    )];
    lines.extend(ways.iter().map(|way| format!("  {way}")));
    Some(lines)
}

fn for_a_preview() -> String {
    format!("If nothing in the namespace is worth keeping, as in a preview, give it {MARK}.")
}

fn past_protection() -> Vec<String> {
    vec![
        for_a_preview(),
        "If only these objects are meant to go, give them that annotation, or narrow deletions.protect.".to_owned(),
    ]
}

fn past_the_limit() -> Vec<String> {
    vec![
        for_a_preview(),
        "If deletions of this size are routine, raise deletions.limit. For one, use tenure unlock --deletions.".to_owned(),
    ]
}

fn past_holders(refusal: &Refusal) -> Vec<String> {
    let mut ways = vec!["Have each holder remove its objects first.".to_owned()];
    if !refusal.holder.is_empty() && refusal.writer.is_none() {
        ways.push(format!(
            "If this account acts for {}, add it to that manager's subjects.",
            refusal.holder
        ));
    }
    ways
}
