//! The templates that `audit --html` and `tenure ui` share.

mod chart;
mod links;
mod parts;
mod sections;

use maud::{PreEscaped, html};

pub(in crate::cli) use self::chart::timeline;
pub(in crate::cli) use self::links::{Links, Place, Query};
pub(in crate::cli) use self::parts::{STYLE, card, document, number, table, tile, time};
pub(in crate::cli) use self::sections::{
    acts, contested, fights, gaps, report, totals, unlock, unlock_anchor,
};
use super::text::headline;
use crate::audit::summary::Summary;

/// A summary as one page that has no script and loads nothing.
pub(super) fn page(summary: &Summary) -> String {
    let head = html! {
        meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
        style { (PreEscaped(STYLE)) }
    };
    let body = html! {
        main { h1 { "Tenure audit" } p { (headline(summary)) } .grid { (report(summary, &Links::none())) } }
    };
    document("Tenure audit", &head, &body)
}
