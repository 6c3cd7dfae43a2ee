//! How much of the ledger one kind of note may take, and one tenant of that.

use std::collections::HashMap;

use anyhow::{Result, bail};

use super::pages::{LEDGER, SizedNote};
use crate::verdict::Note;

/// For each section, so that a flood of one kind of note leaves room for the others.
const MAX_BYTES: usize = 2 << 20;
/// A second `MAX_BYTES` is kept for tenants that use less than this, so that one tenant's flood
/// stays that tenant's problem.
const SMALL_SHARE: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Room {
    used: usize,
    shares: HashMap<String, usize>,
}

impl Room {
    pub(super) fn taken_by<'s>(notes: impl Iterator<Item = &'s SizedNote>) -> Self {
        let mut room = Self::default();
        for SizedNote { note, bytes } in notes {
            room.add(note.share(), *bytes);
        }
        room
    }

    fn add(&mut self, share: &str, bytes: usize) {
        self.used += bytes;
        match self.shares.get_mut(share) {
            Some(used) => *used += bytes,
            None => {
                self.shares.insert(share.to_owned(), bytes);
            }
        }
    }

    pub(super) fn take(&mut self, note: &Note, bytes: usize) -> Result<()> {
        self.check(note.kind(), note.share(), bytes)?;
        self.add(note.share(), bytes);
        Ok(())
    }

    pub(super) fn check(&self, kind: &str, share: &str, bytes: usize) -> Result<()> {
        let is_small = self.shares.get(share).copied().unwrap_or_default() + bytes <= SMALL_SHARE;
        let limit = if is_small { 2 * MAX_BYTES } else { MAX_BYTES };
        if bytes > 0 && self.used + bytes > limit {
            let cure = if kind == "grant" {
                "end some Unlocks first"
            } else {
                "wait for some to end"
            };
            bail!(
                "{LEDGER} is full, with {} MiB of {kind} notes; {cure}",
                MAX_BYTES >> 20
            );
        }
        Ok(())
    }
}
