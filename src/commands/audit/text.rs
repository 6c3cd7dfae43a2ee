//! Records and summaries on a terminal.

use std::io;

use super::{gaps, unlocks};
use crate::commands::shared::output::{
    BOLD, RED, Terminal, cell, cells, counted, style_of, styled,
};
use crate::records::report::summary::{Act, Acts, Counted, Summary, TOP};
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

pub(crate) fn record(
    record: &Record<'_>,
    is_first: bool,
    terminal: &mut Terminal,
) -> io::Result<()> {
    let widths = COLUMNS.map(|(_, width)| width);
    if is_first {
        terminal.row(&COLUMNS.map(|(title, _)| styled(title, BOLD)), &widths)?;
    }
    let more = record
        .fields
        .len()
        .saturating_sub(3)
        .saturating_add(record.more_fields);
    let fields = record
        .fields
        .iter()
        .take(3)
        .map(|field| field.path.clone())
        .chain((more > 0).then(|| format!("+{more}")));
    let repeats = record.count.map(|count| {
        format!(
            "{}, until {:.0}",
            counted(count, "time"),
            record.last_time()
        )
    });
    let details: Vec<_> = [detail(record)]
        .into_iter()
        .chain(repeats)
        .filter(|detail| !detail.is_empty())
        .collect();
    let detail = (!details.is_empty()).then(|| details.join("; "));
    let mut cells = vec![
        cell(format_args!("{:.0}", record.time)),
        cell(if record.dry_run {
            "dry run".to_owned()
        } else {
            record.mode.to_string()
        }),
        styled(record.verdict, style_of(record.verdict)),
        cell(record.reason),
        cell(record.party()),
        cell(record.place()),
        cell(against(record)),
        cell(fields.collect::<Vec<_>>().join(" ")),
    ];
    cells.extend(detail.map(cell));
    terminal.row(&cells, &widths)
}

pub(crate) fn fights(fights: &[Fight], terminal: &mut Terminal) -> io::Result<()> {
    if fights.is_empty() {
        return terminal.line("No fights.");
    }
    let row = |fight @ Fight {
                   object,
                   over,
                   reversals,
                   last,
                   ..
               }: &Fight| {
        vec![
            cell(object),
            cell(over),
            cell(fight.between()),
            styled(reversals, RED),
            cell(format_args!("{last:.0}")),
        ]
    };
    terminal.table(
        &["FIGHT ON", "OVER", "BETWEEN", "REVERSALS", "LAST"],
        fights.iter().map(row),
    )
}

pub(crate) fn headline(summary: &Summary) -> String {
    let Some((first, last)) = summary.first.zip(summary.last) else {
        return "No decisions.".to_owned();
    };
    let writes = format!(
        "{} from {first:.0} to {last:.0}.",
        counted(summary.records, "write")
    );
    match summary.repeats {
        0 => writes,
        repeats => format!(
            "{writes} They left {} records: a write counts once, however many policies or retries recorded it.",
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

fn hand_over(act: &Act) -> Vec<String> {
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
fn policy_change(act: &Act) -> Vec<String> {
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
    (count, flag): (usize, &str),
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
    let rows = summary.unlocks.iter().map(unlocks::in_a_row);
    latest(
        &unlocks::ROW_HEADER,
        rows,
        (summary.unlocks.len(), "--unlocks"),
        terminal,
    )?;
    unlocks::left_out(summary).map_or(Ok(()), |note| terminal.line(note))?;
    let Acts {
        count,
        latest: acts,
    } = &summary.hand_overs;
    let header = ["TIME", "USER", "OBJECT", "HOLDER", "HAND-OVER"];
    latest(
        &header,
        acts.iter().map(hand_over),
        (*count, "--reason HandOverOffered,Released"),
        terminal,
    )?;
    let Acts {
        count,
        latest: acts,
    } = &summary.policy_changes;
    let header = ["TIME", "USER", "POLICY", "CHANGE"];
    latest(
        &header,
        acts.iter().map(policy_change),
        (*count, "--reason PolicyChanged"),
        terminal,
    )?;
    let Acts {
        count,
        latest: acts,
    } = &summary.exception_changes;
    let header = ["TIME", "USER", "EXCEPTION", "CHANGE"];
    latest(
        &header,
        acts.iter().map(policy_change),
        (*count, "--reason ExceptionChanged"),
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
    let counted = |list: &[Counted]| {
        list.iter()
            .map(|Counted { name, count }| vec![cell(name), cell(count)])
            .collect::<Vec<_>>()
    };
    let pairings = summary.pairings.iter().map(|pairing| {
        vec![
            cell(&pairing.writer),
            cell(&pairing.holder),
            cell(pairing.count),
        ]
    });
    let uncontested = summary.uncontested.iter().map(|one| {
        vec![
            cell(&one.user),
            cell(one.reason),
            cell(&one.object),
            cell(one.count),
        ]
    });
    let tables: [(&[&str], Vec<_>); 5] = [
        (
            &["REASON", "COUNT"],
            summary
                .reasons
                .iter()
                .map(|(reason, count)| vec![cell(reason), cell(count)])
                .collect(),
        ),
        (&["WRITER", "AGAINST", "COUNT"], pairings.collect()),
        (&["OBJECT", "COUNT"], counted(&summary.objects)),
        (&["FIELD", "COUNT"], counted(&summary.fields)),
        (
            &["WITH NO CONFLICT, BY", "REASON", "OBJECT", "COUNT"],
            uncontested.collect(),
        ),
    ];
    for (header, rows) in tables.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        terminal.line("")?;
        terminal.table(header, rows)?;
    }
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
