//! What the reports say about one record.

use crate::records::Record;
use crate::verdict::Reason;

/// Whom the write was up against, or nothing. Under an unlock, fields that nobody holds are listed too.
pub(crate) fn against<'a>(record: &'a Record<'_>) -> &'a str {
    let of_fields = record
        .fields
        .iter()
        .map(|field| field.holder.as_str())
        .find(|holder| !holder.is_empty());
    of_fields.or(record.holder.as_deref()).unwrap_or_default()
}

/// The keys of a policy that a write changes beside its mode, after `lead`.
fn changed_keys(record: &Record<'_>, lead: &str) -> String {
    let keys: Vec<_> = record
        .fields
        .iter()
        .map(|key| key.path.as_str())
        .filter(|key| *key != "spec.mode")
        .collect();
    if keys.is_empty() {
        String::new()
    } else {
        format!("{lead}{}", keys.join(", "))
    }
}

/// What the reason alone does not say, or nothing.
pub(crate) fn detail(record: &Record<'_>) -> String {
    if let Some(why) = &record.unlock_reason {
        let name = record
            .unlock
            .as_ref()
            .map(|name| format!(" {name}"))
            .unwrap_or_default();
        let until = record
            .unlocked_until
            .filter(|_| record.reason == Reason::UnlockOpened);
        return format!(
            "unlock{name}{}: {why}",
            until
                .map(|until| format!(" until {until:.0}"))
                .unwrap_or_default()
        );
    }
    match (record.reason, record.mode_before, record.mode_after) {
        (Reason::PolicyChanged, Some(before), Some(after)) if before == after => {
            format!("changed{}, still {after}", changed_keys(record, " "))
        }
        (Reason::PolicyChanged, Some(before), Some(after)) => {
            format!(
                "from {before} to {after}{}",
                changed_keys(record, ", and changed ")
            )
        }
        (Reason::PolicyChanged, None, Some(after)) if record.operation == "CREATE" => {
            format!("created in {after}")
        }
        (Reason::PolicyChanged, Some(before), None) if record.operation == "DELETE" => {
            format!("deleted in {before}")
        }
        (Reason::PolicyChanged, ..) => format!("{}d", record.operation.to_lowercase()),
        (Reason::ExceptionChanged, ..) => {
            let why = record
                .cause
                .as_ref()
                .filter(|why| !why.is_empty())
                .map(|why| format!(": {why}"));
            format!(
                "{}d{}",
                record.operation.to_lowercase(),
                why.unwrap_or_default()
            )
        }
        _ => match (&record.claim, &record.cause) {
            (Some(new_holder), _) if record.reason == Reason::HandOverOffered => {
                format!("offered to {new_holder}")
            }
            (Some(claim), _) => format!("claims it for {claim}"),
            (None, Some(cause)) => cause.clone(),
            (None, None) => record
                .exception
                .as_ref()
                .map(|name| format!("exception {name}"))
                .unwrap_or_default(),
        },
    }
}
