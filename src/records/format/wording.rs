//! What the reports say about one record.

use crate::records::Record;
use crate::verdict::Reason;

/// Whom the write was up against, or nothing. Under an unlock, fields that nobody holds are listed
/// too.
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
        return unlock_detail(record, why);
    }
    match record.reason {
        Reason::PolicyChanged => policy_change_detail(record),
        Reason::ExceptionChanged => match &record.cause {
            Some(why) if !why.is_empty() => format!("{}: {why}", past_tense(record)),
            _ => past_tense(record),
        },
        reason => match (&record.claim, &record.cause, &record.exception) {
            (Some(new_holder), ..) if reason == Reason::HandOverOffered => {
                format!("offered to {new_holder}")
            }
            (Some(claim), ..) => format!("claims it for {claim}"),
            (None, Some(cause), _) => cause.clone(),
            (None, None, Some(name)) => format!("exception {name}"),
            (None, None, None) => String::new(),
        },
    }
}

fn unlock_detail(record: &Record<'_>, why: &str) -> String {
    let name = match &record.unlock {
        Some(name) => format!(" {name}"),
        None => String::new(),
    };
    match record.unlocked_until {
        Some(until) if record.reason == Reason::UnlockOpened => {
            format!("unlock{name} until {until:.0}: {why}")
        }
        _ => format!("unlock{name}: {why}"),
    }
}

fn policy_change_detail(record: &Record<'_>) -> String {
    match (record.mode_before, record.mode_after) {
        (Some(before), Some(after)) if before == after => {
            format!("changed{}, still {after}", changed_keys(record, " "))
        }
        (Some(before), Some(after)) => {
            let keys = changed_keys(record, ", and changed ");
            format!("from {before} to {after}{keys}")
        }
        (None, Some(after)) if record.operation == "CREATE" => format!("created in {after}"),
        (Some(before), None) if record.operation == "DELETE" => format!("deleted in {before}"),
        _ => past_tense(record),
    }
}

/// `created`, `updated` or `deleted`
fn past_tense(record: &Record<'_>) -> String {
    format!("{}d", record.operation.to_lowercase())
}
