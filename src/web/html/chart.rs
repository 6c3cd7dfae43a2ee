//! Writes over time. It is SVG, because the content security policy allows no `style` attribute.

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use super::links::Links;
use super::parts::{link, number, time};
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
    let mut bars = Vec::new();
    let mut top = HEIGHT;
    for (verdict, count) in bucket.verdicts.iter().rev() {
        let height = (count.saturating_mul(HEIGHT) / peak).max(HEIGHT / 100);
        top = top.saturating_sub(height);
        bars.push((verdict, top, height));
    }
    html! {
        title {
            (time(bucket.start))
            @for (verdict, count) in &bucket.verdicts { ", " (count) " " (verdict) }
        }
        rect .slot x=(left) width=(COLUMN) height=(HEIGHT) {}
        @for (verdict, top, height) in bars {
            rect .(verdict) x=(left + 1) y=(top) width=(COLUMN - 2) height=(height) {}
        }
    }
}

/// `start`, moved by `count` buckets.
fn moved(start: Timestamp, count: usize, width: SignedDuration) -> Option<Timestamp> {
    let length = width.checked_mul(count.try_into().ok()?)?;
    start.checked_add(length).ok()
}

/// The first and the last bucket may reach beyond the chosen time.
fn address(bucket: &Bucket, end: Option<Timestamp>, links: &Links<'_>) -> Option<String> {
    let since = links
        .since
        .into_iter()
        .fold(bucket.start, Ord::max)
        .to_string();
    let until = end.into_iter().chain(links.until).min();
    let until = until.map(|end| end.to_string()).unwrap_or_default();
    links.address("decisions", &[("since", &since), ("until", &until)])
}

pub(crate) fn timeline(summary: &Summary, links: &Links<'_>) -> Markup {
    let buckets = &summary.timeline;
    let Some(first) = buckets.first() else {
        return html! {};
    };
    let peak = buckets.iter().map(total).max().unwrap_or(1).max(1);
    let columns = buckets.len().max(MIN_COLUMNS);
    // On the left, or the axis would run into the future.
    let padding = columns - buckets.len();
    let width = SignedDuration::from_secs(summary.bucket_seconds);
    html! {
        section .wide #timeline {
            h2 { "Timeline" }
            p .axis {
                span { "Writes per " (format!("{width:#}")) "; the peak is " (number(peak)) }
                span {
                    @for verdict in [Verdict::Deny, Verdict::Defer, Verdict::Allow] {
                        i .key.(verdict) {} (verdict)
                    }
                }
            }
            svg .chart viewBox={ "0 0 " (columns * COLUMN) " " (HEIGHT) } preserveAspectRatio="none"
                aria-label="Writes over time" {
                @for (position, bucket) in buckets.iter().enumerate() {
                    @if total(bucket) > 0 {
                        @let end = moved(bucket.start, 1, width);
                        @let column = column((padding + position) * COLUMN, bucket, peak);
                        g { (link(address(bucket, end, links), column)) }
                    }
                }
            }
            p .axis {
                @if let Some(start) = moved(first.start, padding, -width) { (time(start)) }
                @if let Some(end) = moved(first.start, buckets.len(), width) { (time(end)) }
            }
        }
    }
}
