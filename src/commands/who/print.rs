//! A report as YAML, with a comment beside each field.

use std::io;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::{Held, ObjectReport, WriteOutcome};
use crate::commands::shared::output::{CYAN, FAINT, GREEN, PLAIN, RED, Terminal, YELLOW};

/// Longer lines push their comment out, rather than everyone's.
const MAX_COMMENT_COLUMN: usize = 64;

pub(super) fn print(reports: &[ObjectReport], terminal: &mut Terminal) -> io::Result<()> {
    for (position, report) in reports.iter().enumerate() {
        if position > 0 {
            terminal.line("---")?;
        }
        print_head(report, terminal)?;
        print_yaml(report, terminal)?;
    }
    Ok(())
}

fn print_head(report: &ObjectReport, terminal: &mut Terminal) -> io::Result<()> {
    let claim = match &report.claim {
        Some(claim) => claim.as_str(),
        None if report.policies.is_some() => "none",
        None => "none that a preset knows",
    };
    heading("object:", &report.object, terminal)?;
    heading("claim:", claim, terminal)?;
    if let Some(claim) = &report.unguarded_claim {
        let text = format!("by {claim}, which no policy names");
        heading("marked:", &text, terminal)?;
    }
    heading("rivals:", &report.other_claims.join(", "), terminal)?;
    heading("policy:", &report.guards(), terminal)?;
    if let Some(asked_for) = &report.asked_for {
        let (outcome, _) = worded(asked_for.deletion);
        let text = format!("{}, whose deletion of it is {outcome}", asked_for.user);
        heading("as:", &text, terminal)?;
    }
    for note in &report.notes {
        heading("note:", note, terminal)?;
    }
    Ok(())
}

fn heading(label: &str, text: &str, terminal: &mut Terminal) -> io::Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    terminal.heading(format!("# {label:8} {text}"))
}

fn print_yaml(report: &ObjectReport, terminal: &mut Terminal) -> io::Result<()> {
    let commented = report.lines.iter().filter(|line| line.field.is_some());
    let column = commented
        .map(|line| line.text.width())
        .filter(|width| *width <= MAX_COMMENT_COLUMN)
        .max()
        .unwrap_or_default();
    for line in &report.lines {
        terminal.paint(&line.text, PLAIN)?;
        if let Some(field) = line.field.and_then(|position| report.fields.get(position)) {
            let padding = column.saturating_sub(line.text.width()) + 2;
            terminal.paint(" ".repeat(padding), PLAIN)?;
            print_comment(field, terminal)?;
        }
        terminal.line("")?;
    }
    Ok(())
}

fn print_comment(field: &Held, terminal: &mut Terminal) -> io::Result<()> {
    let style = if field.holder.is_some() { CYAN } else { FAINT };
    terminal.paint("# ", style)?;
    if let Some((outcome, outcome_style)) = field.change.map(worded) {
        terminal.paint(format!("{outcome}: "), outcome_style)?;
    }
    terminal.paint(field.comment(), style)
}

fn worded(outcome: WriteOutcome) -> (&'static str, Style) {
    match outcome {
        WriteOutcome::Allowed => ("allowed", GREEN),
        WriteOutcome::Recorded => ("recorded", YELLOW),
        WriteOutcome::Warned => ("warned", YELLOW),
        WriteOutcome::Deferred => ("deferred", YELLOW),
        WriteOutcome::Unknown => ("not known", YELLOW),
        WriteOutcome::Refused => ("refused", RED),
    }
}
