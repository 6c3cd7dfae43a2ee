//! Unlocks in words, for the terminal and the page.

use std::io;

use jiff::SignedDuration;

use crate::commands::shared::output::{Terminal, cells, counted};
use crate::records::report::summary::Summary;
use crate::records::report::unlocks::{
    EditOutcome, RecordedEdit, RepeatedEdit, UnlockScope, UnlockState, UnlockStep, UnlockStory,
};

pub(crate) const NO_CHANGES: &str = "No write under it is among these records.";
pub(crate) const ROW_HEADER: [&str; 7] =
    ["UNLOCK", "OPENED", "BY", "FOR", "STATE", "CHANGES", "WHY"];

pub(crate) fn title(unlock: &UnlockStory) -> String {
    let UnlockScope {
        namespace,
        name,
        object,
        cluster,
    } = &unlock.scope;
    match (name, cluster) {
        (Some(name), Some(cluster)) => format!("{name} -n {namespace} in {cluster}"),
        (Some(name), None) => format!("{name} -n {namespace}"),
        (None, _) => format!("on {}", object.as_deref().unwrap_or_default()),
    }
}

fn length(unlock: &UnlockStory) -> Option<String> {
    unlock
        .seconds
        .map(|seconds| format!("{:#}", SignedDuration::from_secs(seconds)))
}

/// Why, who and how long, each with its label.
pub(crate) fn facts(unlock: &UnlockStory) -> Vec<(&'static str, String)> {
    let opened = match &unlock.opened {
        Some(opening) => granted(opening, unlock),
        None => "not among these records".to_owned(),
    };
    let mut facts = vec![("Why", unlock.reason.clone()), ("Opened", opened)];
    for renewal in &unlock.renewals {
        facts.push(("Renewed", granted(renewal, unlock)));
    }
    let after = match length(unlock) {
        Some(length) => format!(", after {length}"),
        None => String::new(),
    };
    if let Some(closing) = &unlock.closed {
        facts.push(("Closed", format!("{}{after}", when_and_who(closing))));
    } else if let Some(until) = unlock.until {
        if unlock.state == UnlockState::Open {
            facts.push(("Expires", format!("{until:.0}{after}; still open")));
        } else {
            facts.push(("Expired", format!("{until:.0}{after}")));
        }
    }
    facts
}

fn when_and_who(step: &UnlockStep) -> String {
    format!("{:.0} by {}", step.time, step.user)
}

/// An opening or a renewal, with its reason if that is not the unlock's.
fn granted(step: &UnlockStep, unlock: &UnlockStory) -> String {
    let until = match step.until {
        Some(until) => format!(", until {until:.0}"),
        None => String::new(),
    };
    let why = if step.reason == unlock.reason {
        String::new()
    } else {
        format!(": {}", step.reason)
    };
    format!("{}{until}{why}", when_and_who(step))
}

pub(crate) fn did(edit: &RecordedEdit) -> &'static str {
    match (edit.outcome, edit.operation.as_str()) {
        (EditOutcome::HeldOff, _) => "was held off",
        (EditOutcome::Refused, _) => "was refused",
        (EditOutcome::Changed, "CREATE") => "created",
        (EditOutcome::Changed, "DELETE") => "deleted",
        (EditOutcome::Changed, _) => "changed",
    }
}

pub(crate) fn fields(edit: &RecordedEdit) -> String {
    let mut words: Vec<_> = edit.fields.iter().cloned().collect();
    if edit.more_fields > 0 {
        words.push(format!("+{}", edit.more_fields));
    }
    words.join(" ")
}

fn change_row(change: &RepeatedEdit) -> Vec<String> {
    let edit = &change.edit;
    vec![
        format!("{:.0}", change.first),
        edit.user.clone(),
        did(edit).to_owned(),
        edit.object.clone(),
        fields(edit),
        change.count.to_string(),
    ]
}

pub(crate) fn in_a_row(unlock: &UnlockStory) -> Vec<String> {
    let opening = unlock.opened.as_ref();
    let opened = opening.map(|step| format!("{:.0}", step.time));
    let user = opening.map(|step| step.user.clone());
    let changes: u64 = unlock
        .changes
        .iter()
        .filter(|change| change.edit.outcome == EditOutcome::Changed)
        .map(|change| change.count)
        .sum();
    vec![
        title(unlock),
        opened.unwrap_or_default(),
        user.unwrap_or_default(),
        length(unlock).unwrap_or_default(),
        format!("{:?}", unlock.state),
        changes.to_string(),
        unlock.reason.clone(),
    ]
}

pub(crate) fn left_out(summary: &Summary) -> Option<String> {
    if summary.unlock_writes_left_out == 0 {
        return None;
    }
    Some(format!(
        "The unlocks are incomplete: {} did not fit. Narrow the report with --since or -n.",
        counted(summary.unlock_writes_left_out, "write")
    ))
}

pub(crate) fn print(summary: &Summary, terminal: &mut Terminal) -> io::Result<()> {
    if summary.unlocks.is_empty() {
        return terminal.line("No unlocks.");
    }
    for (number, unlock) in summary.unlocks.iter().enumerate() {
        if number > 0 {
            terminal.line("")?;
        }
        terminal.heading(format_args!("Unlock {}", title(unlock)))?;
        for (label, text) in facts(unlock) {
            terminal.line(format_args!("  {label:<8} {text}"))?;
        }
        if unlock.changes.is_empty() {
            terminal.line(NO_CHANGES)?;
        } else {
            let rows = unlock.changes.iter().map(change_row).map(cells);
            terminal.table(&["TIME", "USER", "DID", "OBJECT", "FIELDS", "WRITES"], rows)?;
        }
    }
    if summary.repeats > 0 {
        terminal.line("")?;
        terminal.line("A write counts once, however many policies or retries recorded it.")?;
    }
    if let Some(note) = left_out(summary) {
        terminal.line(note)?;
    }
    Ok(())
}
