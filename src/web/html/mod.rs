//! The templates that `audit --html` and `tenure ui` share.

mod chart;
mod fights;
mod links;
mod parts;
mod sections;

use maud::{PreEscaped, html};

use crate::commands::audit::text::headline;
use crate::records::report::summary::Summary;
pub(crate) use chart::timeline;
pub(crate) use fights::{StoredPolicies, fights};
pub(crate) use links::{Links, ObjectRef, Query};
pub(crate) use parts::{
    STYLE, card, copyable, document, header, long_name, number, table, tile, time,
};
pub(crate) use sections::{acts, contested, gaps, report, totals, unlock, unlock_anchor};

/// A summary as one page that has no script and loads nothing.
pub(crate) fn page(summary: &Summary) -> String {
    let head = html! {
        meta http-equiv="Content-Security-Policy"
            content="default-src 'none'; style-src 'unsafe-inline'";
        style { (PreEscaped(STYLE)) }
    };
    let body = html! {
        main {
            h1 { "Tenure audit" }
            p { (headline(summary)) }
            .grid { (report(summary, &Links::default())) }
        }
    };
    document("Tenure audit", &head, &body)
}
