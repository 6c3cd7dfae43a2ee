//! A scan's report, as tables.

use std::collections::BTreeSet;
use std::io;

use serde_json::Value;

use super::drift::Drift;
use super::report::ScanReport;
use crate::commands::shared::output::{CYAN, Cell, RED, Terminal, YELLOW, cell, counted, styled};
use crate::commands::shared::wording::listed;

const MAX_OBJECTS_SHOWN: usize = 20;
const NO_LIMIT: usize = usize::MAX;

pub(super) fn print(report: &ScanReport, terminal: &mut Terminal) -> io::Result<()> {
    match &report.drift {
        Some(drift) => print_drift(drift, report.claimed, terminal)?,
        None => print_overview(report, terminal)?,
    }
    if !report.skipped.is_empty() {
        let unread = listed(report.unread());
        terminal.line(format!("This is incomplete: {unread} could not be read."))?;
    }
    Ok(())
}

fn print_overview(report: &ScanReport, terminal: &mut Terminal) -> io::Result<()> {
    print_holdings(report, terminal)?;
    print_contested(report, terminal)?;
    print_orphans(report, terminal)?;
    print_unknown_field_managers(report, terminal)?;
    print_copied_marks(report, terminal)?;
    print_claimable(report, terminal)?;
    print_untracked(report, terminal)?;
    print_unguarded(report, terminal)?;
    terminal.line(format!(
        "{}: {} claimed, {} contested.",
        counted(report.objects, "object"),
        report.claimed,
        report.contested.len()
    ))
}

fn print_holdings(report: &ScanReport, terminal: &mut Terminal) -> io::Result<()> {
    let header = ["NAMESPACE", "RESOURCE", "HOLDER", "OBJECTS", "POLICY"];
    let rows = report.holdings.iter().map(|row| {
        let policies = match &row.policies {
            Some(names) => names.join(","),
            None => "not known".to_owned(),
        };
        vec![
            cell(&row.namespace),
            cell(&row.resource),
            styled(&row.holder, CYAN),
            cell(row.objects),
            cell(policies),
        ]
    });
    section(terminal, &header, NO_LIMIT, rows)
}

fn print_contested(report: &ScanReport, terminal: &mut Terminal) -> io::Result<()> {
    let header = ["CONTESTED", "CLAIMS (THE FIRST HOLDS)"];
    let rows = report
        .contested
        .iter()
        .map(|row| vec![styled(&row.object, RED), cell(row.claims.join(", "))]);
    section(terminal, &header, NO_LIMIT, rows)
}

fn print_orphans(report: &ScanReport, terminal: &mut Terminal) -> io::Result<()> {
    let header = ["SOURCE GONE", "HOLDER", "HOLD", "EVIDENCE"];
    let rows = report.owner_gone.iter().map(|row| {
        let hold = if row.released {
            "released"
        } else {
            "still held"
        };
        vec![
            styled(&row.object, YELLOW),
            cell(&row.holder),
            cell(hold),
            cell(&row.evidence),
        ]
    });
    section(terminal, &header, MAX_OBJECTS_SHOWN, rows)
}

fn print_unknown_field_managers(report: &ScanReport, terminal: &mut Terminal) -> io::Result<()> {
    let header = [
        "UNGUARDED TRACKING METADATA OF",
        "WRITTEN AS",
        "OBJECTS",
        "IF THAT IS THE TOOL, SET",
    ];
    let rows = report.unknown_field_managers.iter().map(|row| {
        let names = Value::from(row.field_managers.as_slice());
        vec![
            styled(&row.manager, YELLOW),
            cell(&row.field_manager),
            cell(row.objects.len()),
            cell(format!("fieldManagers: {names}")),
        ]
    });
    section(terminal, &header, NO_LIMIT, rows)
}

fn print_copied_marks(report: &ScanReport, terminal: &mut Terminal) -> io::Result<()> {
    let header = ["COPIED TRACKING METADATA, IGNORED", "OF"];
    let copies = report.copied_marks.iter().filter(|row| !row.is_doubtful);
    let rows = copies.map(|row| vec![cell(&row.object), cell(&row.manager)]);
    section(terminal, &header, MAX_OBJECTS_SHOWN, rows)
}

fn print_claimable(report: &ScanReport, terminal: &mut Terminal) -> io::Result<()> {
    for row in &report.claimable {
        let count = counted(row.objects.len(), "object");
        let objects = listed(&row.objects);
        terminal.line(format!(
            "{} wrote the tracking keys of {} on {count}: {objects}",
            row.field_manager, row.manager
        ))?;
        terminal.line(format!("  To claim them, {}.", row.how))?;
        terminal.line("")?;
    }
    Ok(())
}

fn print_untracked(report: &ScanReport, terminal: &mut Terminal) -> io::Result<()> {
    let header = ["TOO LARGE FOR MANAGEDFIELDS; SEE TENURE WHO"];
    let rows = report.untracked.iter().map(|object| vec![cell(object)]);
    section(terminal, &header, MAX_OBJECTS_SHOWN, rows)
}

fn print_unguarded(report: &ScanReport, terminal: &mut Terminal) -> io::Result<()> {
    let header = ["UNGUARDED, WRITTEN AS", "MADE", "OBJECTS", "RESOURCES"];
    let rows = report.unguarded.iter().map(|row| {
        let maker = if row.is_by_hand {
            "by hand"
        } else {
            "by a program"
        };
        vec![
            styled(&row.field_manager, YELLOW),
            cell(maker),
            cell(row.objects.len()),
            cell(listed(&row.resources)),
        ]
    });
    section(terminal, &header, MAX_OBJECTS_SHOWN, rows)
}

fn print_drift(drift: &[Drift], claimed: usize, terminal: &mut Terminal) -> io::Result<()> {
    let header = ["OBJECT", "FIELD", "FIELD MANAGER", "TIME"];
    let rows = drift.iter().map(|row| {
        vec![
            cell(&row.object),
            styled(&row.path, YELLOW),
            cell(&row.field_manager),
            cell(row.time.as_deref().unwrap_or_default()),
        ]
    });
    section(terminal, &header, NO_LIMIT, rows)?;
    // Several field managers can own one field.
    let fields: BTreeSet<_> = drift.iter().map(|row| (&row.object, &row.path)).collect();
    let fields = counted(fields.len(), "field");
    let objects = drift.chunk_by(|a, b| a.object == b.object).count();
    let claimed = counted(claimed, "claimed object");
    terminal.line(format!("Others wrote {fields} on {objects} of {claimed}."))
}

/// A table, if it has rows, and at most `limit` of them.
fn section(
    terminal: &mut Terminal,
    header: &[&str],
    limit: usize,
    rows: impl Iterator<Item = Vec<Cell>>,
) -> io::Result<()> {
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return Ok(());
    }
    let more = rows.len().saturating_sub(limit);
    terminal.table(header, rows.into_iter().take(limit))?;
    if more > 0 {
        terminal.line(format!("and {more} more; -o json lists them all"))?;
    }
    terminal.line("")
}
