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
    let is_recent = |row: &&Drift| {
        let time = row
            .time
            .as_ref()
            .and_then(|time| time.parse::<Timestamp>().ok());
        time.zip(opened).is_none_or(|(time, opened)| time >= opened)
    };
    // An addition that is kept has two rows: the writer's, and the unlock's.
    let mut fields = BTreeMap::new();
    for row in drift.iter().filter(is_recent) {
        let known: &mut &Drift = fields.entry((&row.object, &row.path)).or_insert(row);
        if row.fate < known.fate {
            *known = row;
        }
    }
    let mut rows: Vec<_> = fields.into_values().collect();
    rows.sort_by_key(|row| row.fate);
    let line = |Drift {
                    object,
                    path,
                    holder,
                    fate,
                    ..
                }: &Drift| match fate {
        Fate::Reverted => {
            format!("Will be reverted: {path} of {object}, unless {holder} has the same change")
        }
        Fate::Unknown => {
            format!("Will be reverted if {holder} declares it, and else stay: {path} of {object}")
        }
        Fate::Stays => format!("Will stay, since {holder} does not declare it: {path} of {object}"),
    };
    let mut lines: Vec<_> = rows.iter().copied().take(MAX_LINES).map(line).collect();
    if rows.len() > MAX_LINES {
        lines.push(format!("And {} more.", rows.len() - MAX_LINES));
    }
    let place = if namespace.is_empty() {
        String::new()
    } else {
        format!(" -n {namespace}")
    };
    lines.extend(
        (!rows.is_empty())
            .then(|| format!("To put these into Git: tenure scan{place} --drift -o patch")),
    );
    lines
}
