//! What the holder last sent for a field that someone else has since changed, kept as a digest in a managedFields
//! entry. So it survives restarts, is written together with the change, and goes with the object.
//!
//! The entry `tenure-share` lists each field beneath `tenure.dev` and the digest, where it owns nothing and stands in
//! no applier's way. A `Scale` can only carry entries that own the count, so there the digest is in the entry's name.

use serde_json::Value;

use crate::fields::text::digest;
use crate::fields::{FieldPath, FieldSet, Locator, Shape, Step};
use crate::json::{Document, Json, Pair};
use crate::ownership::{Declared, Entry, LAST_APPLIED, Object};
use crate::policy::ConflictPolicy;
use crate::verdict::facts::digest_key::DigestKey;
use crate::verdict::facts::grants;
use crate::verdict::facts::ledger::KEPT_EDITS;
use crate::verdict::facts::review::Verb;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Fixups;

pub(crate) const SHARED: &str = "tenure-share";
const ROOT: &str = "tenure.dev";
/// Each makes the object larger.
const MAX_DIGESTS: usize = 256;

/// Whether this is a field manager name that only Tenure uses.
pub(crate) fn is_tenures(name: &str) -> bool {
    name.starts_with(KEPT_EDITS) || name.starts_with(SHARED)
}

fn plain_digest(write: &Write<'_, '_>, value: Json<'_>) -> String {
    write.context.spend(value.raw().len() * 2);
    if write.context.is_spent() {
        return String::new();
    }
    // Parsing sorts the keys.
    digest(
        &serde_json::from_str::<Value>(value.raw())
            .unwrap_or_default()
            .to_string(),
    )
}

/// A Secret's old value could be found from a plain digest by trying.
fn as_noted(write: &Write<'_, '_>, plain: String) -> String {
    if write.old.is_secret() {
        write.context.digest_key.seal(&write.old.uid(), &plain)
    } else {
        plain
    }
}

fn listed_path(digest: &str, field: &FieldPath) -> FieldPath {
    FieldPath::from_steps([&[Step::field(ROOT), Step::field(digest)], field.steps()].concat())
}

/// One field's digest.
pub(crate) struct Sent<'a> {
    pub(crate) field: FieldPath,
    pub(crate) entry: &'a Entry<'a>,
    digest: String,
    /// The path that the entry lists.
    listed: FieldPath,
}

impl<'a> Sent<'a> {
    pub(crate) fn all_on(object: &'a Object<'a>) -> Vec<Self> {
        let read = |entry: &'a Entry<'a>| {
            let paths = FieldSet::from_json(entry.fields)
                .unwrap_or_default()
                .paths()
                .into_iter();
            paths.filter_map(move |listed| {
                let (digest, field) = match (
                    entry.manager.strip_prefix(SHARED)?.strip_prefix('-'),
                    listed.steps(),
                ) {
                    (Some(digest), field) => (digest, field),
                    (None, [_, Step::Field(digest), field @ ..]) => (digest.as_str(), field),
                    _ => return None,
                };
                Some(Self {
                    field: FieldPath::from_steps(field),
                    entry,
                    digest: digest.to_owned(),
                    listed: listed.clone(),
                })
            })
        };
        object
            .entries
            .iter()
            .filter(|entry| entry.manager.starts_with(SHARED))
            .flat_map(read)
            .take(MAX_DIGESTS)
            .collect()
    }

    /// Whether the write has the value that the holder sent before. Nothing for a digest under another key.
    pub(crate) fn is_sent_again(
        &self,
        write: &Write<'_, '_>,
        values: &Locator<'_>,
    ) -> Option<bool> {
        let plain = plain_digest(write, values.at(&self.field).new);
        if !DigestKey::is_sealed(&self.digest) {
            return Some(plain == self.digest);
        }
        write
            .context
            .digest_key
            .made(&self.digest)
            .then(|| as_noted(write, plain) == self.digest)
    }

    pub(crate) fn forget(&self, fixups: &mut Fixups) {
        fixups.forgotten.insert(&self.listed);
    }
}

/// Notes the old values of `fields` as the holder's, where none is noted yet.
pub(crate) fn remember(
    write: &Write<'_, '_>,
    fields: impl IntoIterator<Item = FieldPath>,
    fixups: &mut Fixups,
) {
    let mut fields: Vec<_> = fields.into_iter().map(|field| field.restorable()).collect();
    fields.sort();
    fields.dedup_by(|later, earlier| earlier.covers(later));
    let (Write { old, .. }, known) = (write, Sent::all_on(write.old));
    let (holders, others): (Vec<_>, Vec<_>) = old.entries.iter().partition(|entry| {
        write
            .held()
            .is_none_or(|held| held.holder.manager.owns_entry(entry, old))
    });
    let [holders, others] =
        [holders, others].map(|entries| Shape::new(entries.into_iter().map(|entry| entry.fields)));
    let is_client_side = write
        .held()
        .is_some_and(|held| Declared::is_client_side(held.holder.manager, old));
    let manifest = old
        .mark(&LAST_APPLIED)
        .filter(|_| is_client_side)
        .and_then(|text| Document::parse(text).ok());
    let written = Locator::new(write.objects());
    let in_the_manifest = manifest
        .as_ref()
        .map(|manifest| Locator::new(Pair::new(manifest.root(), Json::ABSENT)));
    for field in fields.into_iter().take(MAX_DIGESTS - known.len()) {
        let values = written.at(&field);
        // A client-side apply never takes back a field that already has its value, but its manifest says what it sends.
        let is_anothers_value = others.has_whole(&field) && !holders.has_whole(&field);
        let declared = in_the_manifest
            .as_ref()
            .map(|manifest| manifest.at(&field).old);
        let sent = if is_anothers_value {
            declared.filter(|value| value.exists())
        } else {
            Some(values.old)
        };
        let Some(sent) = sent
            .filter(|_| values.differs() && !known.iter().any(|sent| sent.field.covers(&field)))
        else {
            continue;
        };
        known
            .iter()
            .filter(|sent| field.covers(&sent.field))
            .for_each(|sent| sent.forget(fixups));
        let digest = as_noted(write, plain_digest(write, sent));
        let (name, listed) = if write.review.is_scale() {
            (format!("{SHARED}-{digest}"), field)
        } else {
            (SHARED.to_owned(), listed_path(&digest, &field))
        };
        fixups.noted.entry(name).or_default().insert(&listed);
    }
}

/// Whoever writes to a Secret, a digest goes once no rule and no unlock needs it, and one without a key gets that.
pub(crate) fn tidy_a_secrets(write: &Write<'_, '_>, fixups: &mut Fixups) {
    let Write {
        review,
        context,
        old,
        ..
    } = write;
    if review.verb != Verb::Update || !old.is_secret() || review.has_too_many_entries() {
        return;
    }
    let may_be_unlocked =
        !context.ledger.is_known || !grants::open_for(&review.target, context).is_empty();
    for sent in Sent::all_on(old) {
        let is_shared = write
            .rules_about(&sent.field)
            .any(|rule| rule.on_conflict == Some(ConflictPolicy::Share));
        if context.is_spent() || fixups.forgotten.covers(&sent.listed) {
            continue;
        }
        if !is_shared && !may_be_unlocked {
            sent.forget(fixups);
        } else if !DigestKey::is_sealed(&sent.digest) {
            sent.forget(fixups);
            let sealed = listed_path(&as_noted(write, sent.digest), &sent.field);
            fixups
                .noted
                .entry(SHARED.to_owned())
                .or_default()
                .insert(&sealed);
        }
    }
}
