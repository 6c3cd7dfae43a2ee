//! Joining the lines that a container runtime splits.
//!
//! containerd and CRI-O write `TIME STREAM TAG TEXT`, and tag each piece of a long line but the
//! last with `P`.

use std::borrow::Cow;

/// Far above any record. A longer line is passed on in parts, which count as damaged.
const MAX_JOINED: usize = 32 << 20;

/// What has been read of an unfinished line, on standard output and on standard error.
#[derive(Default)]
pub(crate) struct Pieces {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Pieces {
    /// The whole line that `line` is or ends. Nothing if it is still to be continued.
    pub(crate) fn join<'l>(&mut self, line: &'l [u8]) -> Option<Cow<'l, [u8]>> {
        let has_time = line.first().is_some_and(u8::is_ascii_digit);
        if !has_time {
            return Some(line.into());
        }
        let mut words = line.splitn(4, |byte| *byte == b' ');
        let start = match words.nth(1) {
            Some(b"stdout") => &mut self.stdout,
            Some(b"stderr") => &mut self.stderr,
            _ => return Some(line.into()),
        };
        let tag = words.next();
        let text = words.next().unwrap_or_default();
        if tag == Some(b"P") && start.len() < MAX_JOINED {
            start.extend_from_slice(text.strip_suffix(b"\n").unwrap_or(text));
            return None;
        }
        if start.is_empty() {
            return Some(line.into());
        }
        Some([&std::mem::take(start), text].concat().into())
    }

    /// How many lines were left unfinished.
    pub(crate) fn unfinished(&self) -> u64 {
        u64::from(!self.stdout.is_empty()) + u64::from(!self.stderr.is_empty())
    }
}
