//! What the holder last sent for a field that someone else has since changed, kept as a digest in
//! a managedFields entry. So it survives restarts, is written together with the change, and goes
//! with the object.
//!
//! The entry `tenure-share` lists each field beneath `tenure.dev` and the digest, where it owns
//! nothing and stands in no applier's way. A `Scale` can only carry entries that own the count, so
//! there the digest is in the entry's name, or waits in the ledger: see `scale_notes.rs`.

use serde_json::Value;

use super::digest_key::DigestKey;
use super::grants::KEPT_EDITS;
use super::write::Write;
use crate::fields::text::digest;
use crate::fields::{FieldPath, FieldSet, Locator, PathStep};
use crate::json::Json;
use crate::ownership::{Entry, Holder, Holders, NOTES_ROOT, Object};

pub(crate) const SHARED: &str = "tenure-share";
/// Each makes the object larger.
pub(crate) const MAX_DIGESTS: usize = 256;

/// Whether this is a field manager name that only Tenure uses.
pub(crate) fn is_tenures(name: &str) -> bool {
    name.starts_with(KEPT_EDITS) || name.starts_with(SHARED)
}

pub(crate) fn plain_digest(write: &Write<'_, '_>, value: Json<'_>) -> String {
    write.context.spend(value.raw().len() * 2);
    if write.context.is_spent() {
        return String::new();
    }
    // Parsing sorts the keys.
    let parsed: Value = serde_json::from_str(value.raw()).unwrap_or_default();
    digest(&parsed.to_string())
}

/// A Secret's old value could be found from a plain digest by trying.
pub(crate) fn as_noted(write: &Write<'_, '_>, plain: String) -> String {
    if write.old.is_secret() {
        write.context.digest_key.seal(&write.old.uid(), &plain)
    } else {
        plain
    }
}

/// The path under which the entry `tenure-share` lists a field.
pub(crate) fn listed_path(digest: &str, field: &FieldPath) -> FieldPath {
    FieldPath::from_steps(
        [
            &[PathStep::field(NOTES_ROOT), PathStep::field(digest)],
            field.steps(),
        ]
        .concat(),
    )
}

/// One field's digest.
pub(crate) struct Sent<'a> {
    pub(crate) field: FieldPath,
    pub(crate) entry: &'a Entry<'a>,
    pub(crate) digest: String,
    /// The path that the entry lists.
    pub(crate) listed: FieldPath,
}

impl<'a> Sent<'a> {
    pub(crate) fn all_on(object: &'a Object<'a>) -> Vec<Self> {
        let mut found = Vec::new();
        for entry in &object.entries {
            if !entry.manager.starts_with(SHARED) || found.len() == MAX_DIGESTS {
                continue;
            }
            let paths = FieldSet::from_json(entry.fields)
                .unwrap_or_default()
                .paths();
            let digests = paths.into_iter().filter_map(|path| Self::read(entry, path));
            found.extend(digests.take(MAX_DIGESTS - found.len()));
        }
        found
    }

    fn read(entry: &'a Entry<'a>, listed: FieldPath) -> Option<Self> {
        let in_the_name = entry.manager.strip_prefix(SHARED)?.strip_prefix('-');
        let (digest, field) = match (in_the_name, listed.steps()) {
            (Some(digest), field) => (digest, field),
            (None, [_, PathStep::Field(digest), field @ ..]) => (digest.as_str(), field),
            _ => return None,
        };
        Some(Self {
            field: FieldPath::from_steps(field),
            entry,
            digest: digest.to_owned(),
            listed,
        })
    }

    /// The digests of the fields that the writer holds, each with the writer as that holder.
    pub(crate) fn of_the_writer<'p>(write: &Write<'p, 'a>) -> Vec<(Self, Holder<'p>)> {
        let digests = Self::all_on(write.old);
        if digests.is_empty() {
            return Vec::new();
        }
        let holders = Holders::new(write.policy, write.rules, write.old, &write.old_claims);
        let mut own = Vec::new();
        for sent in digests {
            if let Some(holder) = holder_of(&sent.field, write, &holders)
                && write.actor.is(holder.manager)
            {
                own.push((sent, holder));
            }
        }
        own
    }

    /// Whether the write has the value that the holder sent before. Nothing for a digest under
    /// another key.
    pub(crate) fn is_sent_again(
        &self,
        write: &Write<'_, '_>,
        values: &Locator<'_>,
    ) -> Option<bool> {
        let plain = plain_digest(write, values.at(&self.field).new);
        if !DigestKey::is_sealed(&self.digest) {
            return Some(plain == self.digest);
        }
        if !write.context.digest_key.made(&self.digest) {
            return None;
        }
        Some(as_noted(write, plain) == self.digest)
    }
}

fn holder_of<'p>(
    field: &FieldPath,
    write: &Write<'p, '_>,
    holders: &Holders<'p, '_>,
) -> Option<Holder<'p>> {
    if let Some(owner) = holders.by_rule(field) {
        return Some(owner.clone());
    }
    if let Some(held) = write.held() {
        return Some(held.holder.clone());
    }
    let (holder, _) = holders.of(field).ok()??;
    Some(holder)
}
