//! What a refused write does, for whoever is asked to approve it.

use super::names::{examples, object_arguments, objects, others_text, shown};
use crate::ownership::{Holder, release};
use crate::verdict::decision::MAX_LISTED_FIELDS;
use crate::verdict::facts::asking;
use crate::verdict::facts::review::Review;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Finding;

fn held_by(holder: Option<&Holder<'_>>) -> String {
    holder.map_or(String::new(), |holder| format!(", held by {holder}"))
}

/// For a write that is no deletion.
pub(crate) fn of(write: &Write<'_, '_>, finding: &Finding<'_>) -> String {
    let record = release::of_record(write.new).or_else(|| release::of_record(write.old));
    if let Some(release) = record
        && write.actor.manager.is_none()
    {
        return format!(
            "run Helm on release {}, and change or delete any of its objects",
            others_text(&release)
        );
    }
    let object = object_arguments(&write.review.target);
    let held_by = held_by(write.held().map(|held| &held.holder));
    if let Some(rival) = asking::rival_claim(write) {
        return format!("have {} take over {object}{held_by}", rival.holder);
    }
    let mut text = if write.is_an_update() {
        format!("change {} of {object}{held_by}", fields_in_a_line(write))
    } else {
        format!("create {object}{}", claimed_by(write))
    };
    if let Finding::Narrows(contents) = finding {
        let users = objects(contents.count);
        text.extend([
            ", which takes data from ",
            &users,
            ": ",
            &examples(contents).join("; "),
        ]);
    }
    if let Some((_, name)) = write.actor.borrowed {
        text.extend([", under the field manager name ", &others_text(name)]);
    }
    text
}

fn claimed_by(write: &Write<'_, '_>) -> String {
    let claim = write.added_claims().next();
    claim.map_or(String::new(), |claim| {
        format!(", marked as held by {}", claim.holder)
    })
}

fn fields_in_a_line(write: &Write<'_, '_>) -> String {
    let fields = asking::fields_of(write);
    let listed: Vec<_> = fields.iter().take(MAX_LISTED_FIELDS).map(shown).collect();
    match fields.len() - listed.len() {
        _ if fields.is_empty() => "any field".to_owned(),
        0 => listed.join(", "),
        more => format!("{} and {more} more fields", listed.join(", ")),
    }
}

pub(crate) fn of_a_deletion(
    review: &Review<'_>,
    holder: Option<&Holder<'_>>,
    is_unchecked: bool,
) -> String {
    let mut text = match review.uninstall.get() {
        Some(uninstall) => format!("uninstall release {}", others_text(&uninstall.release)),
        None => format!(
            "delete {}{}",
            object_arguments(&review.target),
            held_by(holder)
        ),
    };
    if is_unchecked {
        text.push_str(", although Tenure cannot tell what goes with it");
    }
    text
}
