//! Writes over time. It is SVG, because the content security policy allows no `style` attribute.

use jiff::SignedDuration;
use maud::{Markup, html};

use super::links::{Links, link};
use super::parts::{number, time};
use crate::records::report::summary::{Bucket, Summary};
use crate::verdict::Verdict;

const HEIGHT: u64 = 1000;
const COLUMN: usize = 10;
/// With fewer, one minute's writes would be a wall.
const MIN_COLUMNS: usize = 24;

fn total(bucket: &Bucket) -> u64 {
    bucket.verdicts.values().sum()
}

fn column(left: usize, bucket: &Bucket, peak: u64) -> Markup {
    let mut top = HEIGHT;
    html! {
        title { (time(bucket.start)) @for (verdict, count) in &bucket.verdicts { ", " (count) " " (verdict) } }
        rect .slot x=(left) width=(COLUMN) height=(HEIGHT) {}
        @for (verdict, count) in bucket.verdicts.iter().rev() {
            @let height = (count.saturating_mul(HEIGHT) / peak).max(HEIGHT / 100);
            @let y = { top = top.saturating_sub(height); top };
            rect .(verdict) x=(left + 1) y=(y) width=(COLUMN - 2) height=(height) {}
        }
    }
}

pub(crate) fn timeline(summary: &Summary, links: &Links<'_>) -> Markup {
    let (Some(first), buckets) = (summary.timeline.first(), &summary.timeline) else {
        return html! {};
    };
    let (peak, columns) = (
        buckets.iter().map(total).max().unwrap_or(1).max(1),
        buckets.len().max(MIN_COLUMNS),
    );
    let width = SignedDuration::from_secs(summary.bucket_seconds);
    let after = |count: usize| {
        first
            .start
            .checked_add(width.checked_mul(count.try_into().ok()?)?)
            .ok()
    };
    html! {
        section .wide #timeline {
            h2 { "Timeline" }
            p .axis {
                span { "Writes per " (format!("{width:#}")) "; the peak is " (number(peak)) }
                span { @for verdict in [Verdict::Deny, Verdict::Defer, Verdict::Allow] { i .key.(verdict) {} (verdict) } }
            }
            svg .chart viewBox={ "0 0 " (columns * COLUMN) " " (HEIGHT) } preserveAspectRatio="none"
                aria-label="Writes over time" {
                @for (position, bucket) in buckets.iter().enumerate().filter(|(_, bucket)| total(bucket) > 0) {
                    @let until = after(position + 1).map(|end| end.to_string()).unwrap_or_default();
                    @let address = links.address("decisions", &[("since", &bucket.start.to_string()), ("until", &until)]);
                    g { (link(address, column(position * COLUMN, bucket, peak))) }
                }
            }
            p .axis { (time(first.start)) @if let Some(end) = after(columns) { (time(end)) } }
        }
    }
}
