//! What a report covers, in words.

use crate::records::report::coverage::{Covered, Gap};
use crate::records::report::summary::TOP;

pub(crate) fn covers(covered: &Covered) -> Option<String> {
    let periods: Vec<_> = covered.covers.iter().map(ToString::to_string).collect();
    (!periods.is_empty()).then(|| format!("This covers {}.", periods.join(", ")))
}

fn line(gap: &Gap) -> String {
    let until = match gap.until {
        Some(until) if until == gap.from => String::new(),
        Some(until) => format!(" to {until:.0}"),
        None => " to now".to_owned(),
    };
    format!("Gap at {:.0}{until}: {}", gap.from, gap.what())
}

/// The time covered, and the latest gaps.
pub(crate) fn lines(covered: &Covered) -> impl Iterator<Item = String> {
    let count = covered.gaps.len();
    let mut lines = Vec::from_iter(covers(covered));
    let latest = covered.gaps.iter().skip(count.saturating_sub(TOP));
    lines.extend(latest.map(line));
    if count > TOP {
        lines.push(format!(
            "These are the latest {TOP} of {count} gaps; --summary -o json lists them all."
        ));
    }
    lines.into_iter()
}
