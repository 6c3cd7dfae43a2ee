//! A plan as a table.

use std::collections::BTreeMap;
use std::io;

use super::row::{ContestedField, Row};
use crate::commands::shared::output::{Cell, PLAIN, RED, Terminal, YELLOW, cell, styled};
use crate::policy::Mode;
use crate::simulator::Policies;

pub(super) fn print(rows: &[Row], policies: &Policies, terminal: &mut Terminal) -> io::Result<()> {
    let mut table = Vec::new();
    for row in rows {
        let style = if row.is_refused() { RED } else { PLAIN };
        let kind = format!("{}.{}", row.kind.to_lowercase(), row.group);
        let object = format!("{}/{}", kind.trim_end_matches('.'), row.name);
        let mut details = details(row).into_iter();
        let mut first_line = vec![
            styled(row.outcome(), style),
            cell(&row.namespace),
            cell(object),
        ];
        first_line.extend(details.next());
        table.push(first_line);
        for detail in details {
            table.push(vec![cell(" "), cell(" "), cell(" "), detail]);
        }
    }
    terminal.table(&["OPERATION", "NAMESPACE", "OBJECT", "DETAILS"], table)?;
    terminal.line("")?;
    terminal.line(totals(rows, policies))
}

fn details(row: &Row) -> Vec<Cell> {
    let mut details: Vec<_> = row.notes.iter().map(cell).collect();
    if let Some(fields) = &row.fields {
        details.extend(listed("changes", &fields.changed).map(cell));
        details.extend(listed("removes", &fields.removed).map(cell));
        details.extend(listed("empties", &fields.emptied).map(|line| styled(line, YELLOW)));
    }
    for field in &row.refused {
        details.push(styled(contested("refused", field), RED));
    }
    for field in &row.deferred {
        details.push(styled(contested("deferred", field), YELLOW));
    }
    for path in &row.immutable {
        details.push(styled(format!("immutable: {path}"), RED));
    }
    details
}

/// A line for each of the first paths. `-o json` has them all.
fn listed(verb: &str, paths: &[String]) -> impl Iterator<Item = String> {
    const MAX_LISTED: usize = 10;
    let first = paths.iter().take(MAX_LISTED);
    let mut lines: Vec<_> = first.map(|path| format!("{verb}: {path}")).collect();
    if paths.len() > MAX_LISTED {
        lines.push(format!("{verb}: {} more", paths.len() - MAX_LISTED));
    }
    lines.into_iter()
}

fn contested(outcome: &str, field: &ContestedField) -> String {
    let text = format!("{outcome}: {}, held by {}", field.path, field.holder);
    if field.mode == Mode::Enforce {
        text
    } else {
        format!("{text} (once {} is enforced)", field.policy)
    }
}

fn totals(rows: &[Row], policies: &Policies) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for row in rows {
        *counts.entry(row.outcome()).or_default() += 1;
    }
    let doubt = if policies.unknown.is_some() || counts.contains_key(Row::UNKNOWN) {
        ", as far as is known"
    } else {
        ""
    };
    let counts: Vec<_> = counts
        .iter()
        .map(|(operation, count)| format!("{count} {operation}"))
        .collect();
    let refused = rows.iter().filter(|row| row.is_refused()).count();
    format!("{}; {refused} would be refused{doubt}.", counts.join(", "))
}
