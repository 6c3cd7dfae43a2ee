//! Records and summaries on a terminal.

use std::io;

use super::{gaps, unlocks};
use crate::commands::shared::output::{
    BOLD, Cell, RED, Terminal, cell, cells, counted, style_of, styled,
};
use crate::records::report::summary::{Act, Counted, Summary, TOP};
use crate::records::{Fight, Record, against, detail};
use crate::verdict::Reason;

/// Records are printed as they are read, so the widths cannot follow the data.
const COLUMNS: [(&str, usize); 9] = [
    ("TIME", 20),
    ("MODE", 7),
    ("VERDICT", 7),
    ("REASON", 20),
    ("WRITER", 16),
    ("OBJECT", 36),
    ("HOLDER", 36),
    ("FIELDS", 24),
    ("DETAIL", 0),
];

const SHOWN_FIELDS: usize = 3;

pub(crate) fn record(
    record: &Record<'_>,
    is_first: bool,
    terminal: &mut Terminal,
) -> io::Result<()> {
    let widths = COLUMNS.map(|(_, width)| width);
    if is_first {
        terminal.row(&COLUMNS.map(|(title, _)| styled(title, BOLD)), &widths)?;
    }
    let mode = if record.dry_run {
        cell("dry run")
    } else {
        cell(record.mode)
    };
    let mut row = vec![
        cell(format_args!("{:.0}", record.time)),
        mode,
        styled(record.verdict, style_of(record.verdict)),
        cell(record.reason),
        cell(record.party()),
        cell(record.place()),
        cell(against(record)),
        cell(first_fields(record)),
    ];
    let detail = detail_and_repeats(record);
    if !detail.is_empty() {
        row.push(cell(detail));
    }
    terminal.row(&row, &widths)
}

/// `a b c +2`
fn first_fields(record: &Record<'_>) -> String {
    let shown = record.fields.iter().take(SHOWN_FIELDS);
    let mut words: Vec<_> = shown.map(|field| field.path.clone()).collect();
    let more = (record.fields.len() - words.len()).saturating_add(record.more_fields);
    if more > 0 {
        words.push(format!("+{more}"));
    }
    words.join(" ")
}

fn detail_and_repeats(record: &Record<'_>) -> String {
    let detail = detail(record);
    let Some(count) = record.count else {
        return detail;
    };
    let times = counted(count, "time");
    let repeats = format!("{times}, until {:.0}", record.last_time());
    if detail.is_empty() {
        repeats
    } else {
        format!("{detail}; {repeats}")
    }
}

pub(crate) fn fights(fights: &[Fight], terminal: &mut Terminal) -> io::Result<()> {
    if fights.is_empty() {
        return terminal.line("No fights.");
    }
    let header = ["FIGHT ON", "OVER", "BETWEEN", "REVERSALS", "LAST"];
    terminal.table(&header, fights.iter().map(fight_row))
}

fn fight_row(fight: &Fight) -> Vec<Cell> {
    vec![
        cell(&fight.object),
        cell(&fight.over),
        cell(fight.between()),
        styled(fight.reversals, RED),
        cell(format_args!("{:.0}", fight.last)),
    ]
}

pub(crate) fn headline(summary: &Summary) -> String {
    let (Some(first), Some(last)) = (summary.first, summary.last) else {
        return "No decisions.".to_owned();
    };
    let writes = format!(
        "{} from {first:.0} to {last:.0}.",
        counted(summary.records, "write")
    );
    match summary.repeats {
        0 => writes,
        repeats => format!(
            "{writes} They left {} records: \
             a write counts once, however many policies or retries recorded it.",
            summary.records + repeats
        ),
    }
}

pub(crate) fn what_was_done(act: &Act) -> &str {
    if act.reason == Reason::Released {
        "released"
    } else {
        &act.detail
    }
}

fn hand_over_row(act: &Act) -> Vec<String> {
    let what = what_was_done(act).to_owned();
    vec![
        format!("{:.0}", act.time),
        act.user.clone(),
        act.object.clone(),
        act.holder.clone(),
        what,
    ]
}

/// A change to a policy or to an exception.
fn policy_change_row(act: &Act) -> Vec<String> {
    let name = act
        .object
        .split_once('/')
        .map_or(&*act.object, |(_, name)| name);
    vec![
        format!("{:.0}", act.time),
        act.user.clone(),
        name.to_owned(),
        act.detail.clone(),
    ]
}

/// The end of a list of `count` rows, and which flag shows all of it.
fn latest(
    header: &[&str],
    rows: impl DoubleEndedIterator<Item = Vec<String>> + ExactSizeIterator,
    count: usize,
    flag: &str,
    terminal: &mut Terminal,
) -> io::Result<()> {
    if count == 0 {
        return Ok(());
    }
    terminal.line("")?;
    terminal.table(header, rows.rev().take(TOP).rev().map(cells))?;
    if count > TOP {
        terminal.line(format!(
            "These are the latest {TOP} of {count}; {flag} lists them all."
        ))?;
    }
    Ok(())
}

/// Unlocks, hand-overs and changes to policies and exceptions.
fn trail(summary: &Summary, terminal: &mut Terminal) -> io::Result<()> {
    latest(
        &unlocks::ROW_HEADER,
        summary.unlocks.iter().map(unlocks::in_a_row),
        summary.unlocks.len(),
        "--unlocks",
        terminal,
    )?;
    if let Some(note) = unlocks::left_out(summary) {
        terminal.line(note)?;
    }
    latest(
        &["TIME", "USER", "OBJECT", "HOLDER", "HAND-OVER"],
        summary.hand_overs.latest.iter().map(hand_over_row),
        summary.hand_overs.count,
        "--reason HandOverOffered,Released",
        terminal,
    )?;
    latest(
        &["TIME", "USER", "POLICY", "CHANGE"],
        summary.policy_changes.latest.iter().map(policy_change_row),
        summary.policy_changes.count,
        "--reason PolicyChanged",
        terminal,
    )?;
    latest(
        &["TIME", "USER", "EXCEPTION", "CHANGE"],
        summary
            .exception_changes
            .latest
            .iter()
            .map(policy_change_row),
        summary.exception_changes.count,
        "--reason ExceptionChanged",
        terminal,
    )
}

pub(crate) const APPROXIMATE: &str =
    "There were too many names to count them all, so these counts are lower bounds.";

pub(crate) fn summary(summary: &Summary, terminal: &mut Terminal) -> io::Result<()> {
    terminal.line(headline(summary))?;
    gaps::lines(&summary.covered).try_for_each(|line| terminal.line(line))?;
    if summary.records == 0 {
        return Ok(());
    }
    terminal.line(format!(
        "Enforce refused {}, and would have refused {} more.",
        summary.refused, summary.would_refuse
    ))?;
    count_tables(summary, terminal)?;
    if summary.approximate {
        terminal.line(APPROXIMATE)?;
    }
    trail(summary, terminal)?;
    terminal.line("")?;
    let count = summary.fights.len();
    fights(
        summary.fights.get(..TOP).unwrap_or(&summary.fights),
        terminal,
    )?;
    if count > TOP {
        terminal.line(format!(
            "These are the worst {TOP} of {count}; --fights lists them all."
        ))?;
    }
    Ok(())
}

fn count_tables(summary: &Summary, terminal: &mut Terminal) -> io::Result<()> {
    let reasons = summary
        .reasons
        .iter()
        .map(|(reason, count)| vec![cell(reason), cell(count)]);
    table_unless_empty(&["REASON", "COUNT"], reasons, terminal)?;

    let pairings = summary.pairings.iter().map(|pairing| {
        vec![
            cell(&pairing.writer),
            cell(&pairing.holder),
            cell(pairing.count),
        ]
    });
    table_unless_empty(&["WRITER", "AGAINST", "COUNT"], pairings, terminal)?;

    let objects = summary.objects.iter().map(counted_row);
    table_unless_empty(&["OBJECT", "COUNT"], objects, terminal)?;

    let fields = summary.fields.iter().map(counted_row);
    table_unless_empty(&["FIELD", "COUNT"], fields, terminal)?;

    let uncontested = summary.uncontested.iter().map(|writes| {
        vec![
            cell(&writes.user),
            cell(writes.reason),
            cell(&writes.object),
            cell(writes.count),
        ]
    });
    let header = ["WITH NO CONFLICT, BY", "REASON", "OBJECT", "COUNT"];
    table_unless_empty(&header, uncontested, terminal)
}

fn counted_row(counted: &Counted) -> Vec<Cell> {
    vec![cell(&counted.name), cell(counted.count)]
}

fn table_unless_empty(
    header: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<Cell>>,
    terminal: &mut Terminal,
) -> io::Result<()> {
    if rows.len() == 0 {
        return Ok(());
    }
    terminal.line("")?;
    terminal.table(header, rows)
}
