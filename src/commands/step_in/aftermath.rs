//! What becomes of the edits made under an unlock, once it has ended.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::commands::scan::{Drift, Fate};

const MAX_LINES: usize = 20;

/// One line for each field that was written since `opened`, and what to do about them. `namespace`
/// is the unlock's.
pub(crate) fn aftermath(
    drift: &[Drift],
    opened: Option<Timestamp>,
    namespace: &str,
) -> Vec<String> {
    // An addition that is kept has two rows: the writer's, and the unlock's.
    let mut fields = BTreeMap::new();
    for row in drift.iter().filter(|row| is_recent(row, opened)) {
        let known: &mut &Drift = fields.entry((&row.object, &row.path)).or_insert(row);
        if row.fate < known.fate {
            *known = row;
        }
    }
    let mut rows: Vec<_> = fields.into_values().collect();
    if rows.is_empty() {
        return Vec::new();
    }
    rows.sort_by_key(|row| row.fate);

    let mut lines: Vec<_> = rows.iter().copied().take(MAX_LINES).map(line).collect();
    if rows.len() > MAX_LINES {
        lines.push(format!("And {} more.", rows.len() - MAX_LINES));
    }
    let place = if namespace.is_empty() {
        String::new()
    } else {
        format!(" -n {namespace}")
    };
    lines.push(format!(
        "To put these into Git: tenure scan{place} --drift -o patch"
    ));
    lines
}

/// Where either time is not known, it may be.
fn is_recent(row: &Drift, opened: Option<Timestamp>) -> bool {
    let written: Option<Timestamp> = row.time.as_ref().and_then(|time| time.parse().ok());
    match (written, opened) {
        (Some(written), Some(opened)) => written >= opened,
        _ => true,
    }
}

fn line(row: &Drift) -> String {
    let holder = &row.holder;
    let field = format!("{} of {}", row.path, row.object);
    match row.fate {
        Fate::Reverted => format!("Will be reverted: {field}, unless {holder} has the same change"),
        Fate::Unknown => {
            format!("Will be reverted if {holder} declares it, and else stay: {field}")
        }
        Fate::Stays => format!("Will stay, since {holder} does not declare it: {field}"),
    }
}
