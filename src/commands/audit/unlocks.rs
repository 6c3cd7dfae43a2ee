//! Unlocks in words, for the terminal and the page.

use std::io;

use jiff::SignedDuration;

use crate::commands::shared::output::{Terminal, cells, counted};
use crate::records::report::summary::Summary;
use crate::records::report::unlocks::{Change, Edit, Outcome, Scope, State, Step, Unlock};

pub(crate) const NO_CHANGES: &str = "No write under it is among these records.";
pub(crate) const ROW_HEADER: [&str; 7] =
    ["UNLOCK", "OPENED", "BY", "FOR", "STATE", "CHANGES", "WHY"];

pub(crate) fn title(unlock: &Unlock) -> String {
    match &unlock.scope {
        Scope {
            name: Some(name),
            namespace,
            cluster: Some(cluster),
            ..
        } => {
            format!("{name} -n {namespace} in {cluster}")
        }
        Scope {
            name: Some(name),
            namespace,
            ..
        } => format!("{name} -n {namespace}"),
        Scope { object, .. } => format!("on {}", object.as_deref().unwrap_or_default()),
    }
}

fn length(unlock: &Unlock) -> Option<String> {
    unlock
        .seconds
        .map(|seconds| format!("{:#}", SignedDuration::from_secs(seconds)))
}

/// Why, who and how long, each with its label.
pub(crate) fn facts(unlock: &Unlock) -> Vec<(&'static str, String)> {
    let done = |step: &Step| format!("{:.0} by {}", step.time, step.user);
    let granted = |step: &Step| {
        let until = step
            .until
            .map(|until| format!(", until {until:.0}"))
            .unwrap_or_default();
        let why = if step.reason == unlock.reason {
            String::new()
        } else {
            format!(": {}", step.reason)
        };
        format!("{}{until}{why}", done(step))
    };
    let opened = unlock
        .opened
        .as_ref()
        .map_or_else(|| "not among these records".to_owned(), granted);
    let mut facts = vec![("Why", unlock.reason.clone()), ("Opened", opened)];
    facts.extend(
        unlock
            .renewals
            .iter()
            .map(|step| ("Renewed", granted(step))),
    );
    let after = length(unlock)
        .map(|length| format!(", after {length}"))
        .unwrap_or_default();
    facts.extend(match (&unlock.closed, unlock.until) {
        (Some(step), _) => Some(("Closed", format!("{}{after}", done(step)))),
        (None, Some(until)) if unlock.state == State::Open => {
            Some(("Expires", format!("{until:.0}{after}; still open")))
        }
        (None, Some(until)) => Some(("Expired", format!("{until:.0}{after}"))),
        (None, None) => None,
    });
    facts
}

pub(crate) fn did(edit: &Edit) -> &'static str {
    match (edit.outcome, edit.operation.as_str()) {
        (Outcome::HeldOff, _) => "was held off",
        (Outcome::Refused, _) => "was refused",
        (Outcome::Changed, "CREATE") => "created",
        (Outcome::Changed, "DELETE") => "deleted",
        (Outcome::Changed, _) => "changed",
    }
}

pub(crate) fn fields(edit: &Edit) -> String {
    let more = (edit.more_fields > 0).then(|| format!("+{}", edit.more_fields));
    edit.fields
        .iter()
        .cloned()
        .chain(more)
        .collect::<Vec<_>>()
        .join(" ")
}

fn change(
    Change {
        edit, first, count, ..
    }: &Change,
) -> Vec<String> {
    let (user, object) = (edit.user.clone(), edit.object.clone());
    vec![
        format!("{first:.0}"),
        user,
        did(edit).to_owned(),
        object,
        fields(edit),
        count.to_string(),
    ]
}

pub(crate) fn in_a_row(unlock: &Unlock) -> Vec<String> {
    let (opened, by) = unlock
        .opened
        .as_ref()
        .map(|step| (format!("{:.0}", step.time), step.user.clone()))
        .unzip();
    let changes = unlock
        .changes
        .iter()
        .filter(|change| change.edit.outcome == Outcome::Changed);
    vec![
        title(unlock),
        opened.unwrap_or_default(),
        by.unwrap_or_default(),
        length(unlock).unwrap_or_default(),
        format!("{:?}", unlock.state),
        changes.map(|change| change.count).sum::<u64>().to_string(),
        unlock.reason.clone(),
    ]
}

pub(crate) fn left_out(summary: &Summary) -> Option<String> {
    let count = Some(summary.unlock_writes_left_out).filter(|count| *count > 0)?;
    Some(format!(
        "The unlocks are incomplete: {} did not fit. Narrow the report with --since or -n.",
        counted(count, "write")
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
        facts(unlock)
            .into_iter()
            .try_for_each(|(label, text)| terminal.line(format_args!("  {label:<8} {text}")))?;
        if unlock.changes.is_empty() {
            terminal.line(NO_CHANGES)?;
        } else {
            let rows = unlock.changes.iter().map(change).map(cells);
            terminal.table(&["TIME", "USER", "DID", "OBJECT", "FIELDS", "WRITES"], rows)?;
        }
    }
    if summary.repeats > 0 {
        terminal.line("")?;
        terminal.line("A write counts once, however many policies or retries recorded it.")?;
    }
    left_out(summary).map_or(Ok(()), |note| terminal.line(note))
}
