//! Reading the lines of many pages in one order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bytes::Bytes;
use jiff::Timestamp;

use super::page::Page;

/// The lines of `pages` in order of time, each with its page's tag. An error names a page that
/// cannot be unpacked.
///
/// Only the pages that overlap in time are unpacked at once.
pub(crate) fn in_order<'p, T: Copy + Ord>(
    pages: impl Iterator<Item = (T, &'p Page)>,
) -> impl Iterator<Item = (T, Result<Bytes, String>)> {
    let mut packed: Vec<_> = pages.collect();
    packed.sort_by_key(|(_, page)| Reverse(page.header.from));
    Merge {
        packed,
        unpacked: BinaryHeap::new(),
        lines_read: 0,
    }
}

struct Merge<'p, T> {
    /// The oldest last.
    packed: Vec<(T, &'p Page)>,
    unpacked: BinaryHeap<Reverse<UnpackedLine<T>>>,
    lines_read: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct UnpackedLine<T> {
    time: Timestamp,
    /// Keeps lines of the same time in the order in which they were read.
    position: u64,
    tag: T,
    text: Bytes,
}

impl<'p, T: Copy + Ord> Merge<'p, T> {
    /// The next page, unless it begins after the oldest unpacked line.
    fn next_due_page(&mut self) -> Option<(T, &'p Page)> {
        let oldest = self.unpacked.peek().map(|Reverse(line)| line.time);
        self.packed
            .pop_if(|(_, page)| oldest.is_none_or(|time| page.header.from <= time))
    }

    fn unpack(&mut self, tag: T, page: &Page) -> Result<(), String> {
        let lines = page
            .lines()
            .map_err(|error| format!("the ConfigMap {} is damaged: {error}", page.name))?;
        for text in lines {
            self.lines_read += 1;
            self.unpacked.push(Reverse(UnpackedLine {
                time: time_of(&text).unwrap_or(page.header.from),
                position: self.lines_read,
                tag,
                text,
            }));
        }
        Ok(())
    }
}

impl<T: Copy + Ord> Iterator for Merge<'_, T> {
    type Item = (T, Result<Bytes, String>);

    fn next(&mut self) -> Option<Self::Item> {
        while let Some((tag, page)) = self.next_due_page() {
            if let Err(damage) = self.unpack(tag, page) {
                return Some((tag, Err(damage)));
            }
        }
        let Reverse(line) = self.unpacked.pop()?;
        Some((line.tag, Ok(line.text)))
    }
}

/// Tenure writes `time` before any text of a user's, so this need not parse the line.
fn time_of(line: &[u8]) -> Option<Timestamp> {
    let mut texts = line
        .split(|byte| *byte == b'"')
        .skip_while(|text| *text != b"time");
    std::str::from_utf8(texts.nth(2)?).ok()?.parse().ok()
}
