//! What differs between two JSON values. Old and new objects are mostly the same bytes, so every
//! comparison tries the bytes first.

use std::borrow::Cow;

use super::token::{common_prefix, skip_until};
use super::{Children, Json, Members};

/// A value before and after a write.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pair<'a> {
    pub(crate) old: Json<'a>,
    pub(crate) new: Json<'a>,
}

impl<'a> Pair<'a> {
    pub(crate) fn new(old: Json<'a>, new: Json<'a>) -> Self {
        Self { old, new }
    }

    pub(crate) fn get(self, key: &str) -> Self {
        Self::new(self.old.get(key), self.new.get(key))
    }

    #[inline]
    pub(crate) fn is_identical(self) -> bool {
        self.old.bytes() == self.new.bytes()
    }

    pub(crate) fn differs(self) -> bool {
        !same(self.old, self.new)
    }
}

/// Each level compares the bytes of all that is beneath it again. Past this many, other bytes are another value.
const MAX_COMPARED_DEPTH: usize = 256;

/// Equality as Kubernetes sees it: key order, number spelling and null fields do not count.
pub(crate) fn same(old: Json<'_>, new: Json<'_>) -> bool {
    let mut pending = Vec::new();
    let mut next = Some((Pair::new(old, new), 0)).filter(|(pair, _)| !pair.is_identical());
    while let Some((pair @ Pair { old, new }, depth)) = next {
        if depth > MAX_COMPARED_DEPTH {
            return false;
        }
        if old.is_object() && new.is_object() {
            pending.extend(
                changed_members(pair)
                    .into_iter()
                    .map(|(_, pair)| (pair, depth + 1)),
            );
        } else if old.is_array() && new.is_array() && old.items().count() == new.items().count() {
            let pairs = old
                .items()
                .zip(new.items())
                .map(|(old, new)| Pair::new(old, new));
            pending.extend(
                pairs
                    .filter(|pair| !pair.is_identical())
                    .map(|pair| (pair, depth + 1)),
            );
        } else if !same_scalar(old, new) {
            return false;
        }
        next = pending.pop();
    }
    true
}

fn same_scalar(old: Json<'_>, new: Json<'_>) -> bool {
    if !old.exists() || !new.exists() {
        return old.exists() == new.exists();
    }
    if let (Some(old), Some(new)) = (old.as_str(), new.as_str()) {
        return old == new;
    }
    if let (Ok(old), Ok(new)) = (old.raw().parse::<i128>(), new.raw().parse::<i128>()) {
        return old == new;
    }
    old.raw()
        .parse::<f64>()
        .is_ok_and(|old| new.raw().parse() == Ok(old))
}

/// The members whose text differs between two objects, sorted by name.
///
/// Both sides nearly always list their keys in one order, so they are walked together and only
/// the keys that fall out of step are paired afterwards.
pub(crate) fn changed_members<'a>(objects: Pair<'a>) -> Vec<(Cow<'a, str>, Pair<'a>)> {
    let mut changed = Vec::new();
    let (mut olds, mut news) = (objects.old.raw_members(), objects.new.raw_members());
    let (mut old, mut new) = next_unlike(&mut olds, &mut news);
    loop {
        match (old, new) {
            (Some((name, before)), Some((other, after))) if name.bytes() == other.bytes() => {
                if before.bytes() != after.bytes() {
                    changed.push((name.text(), Pair::new(before, after)));
                }
                (old, new) = next_unlike(&mut olds, &mut news);
            }
            (Some((name, before)), _)
                if new.is_none_or(|(other, _)| name.text() < other.text()) =>
            {
                changed.push((name.text(), Pair::new(before, Json::ABSENT)));
                old = olds.next();
            }
            (_, Some((name, after))) => {
                changed.push((name.text(), Pair::new(Json::ABSENT, after)));
                new = news.next();
            }
            (_, None) => break,
        }
    }
    if changed.len() < 2 {
        return changed;
    }
    changed.sort_by(|a, b| a.0.cmp(&b.0));
    changed.dedup_by(|(name, later), (same, first)| {
        if name == same {
            let either = |first: Json<'a>, later| {
                if first.tokens.is_empty() {
                    later
                } else {
                    first
                }
            };
            *first = Pair::new(either(first.old, later.old), either(first.new, later.new));
        }
        name == same
    });
    changed.retain(|(_, pair)| !pair.is_identical());
    changed
}

type Member<'a> = Option<(Json<'a>, Json<'a>)>;

/// The next member of each side, after those that are the same text on both. The same text has
/// the same tokens, so only one side is walked.
fn next_unlike<'a>(olds: &mut Members<'a>, news: &mut Members<'a>) -> (Member<'a>, Member<'a>) {
    let text = |&Children { text, rest }: &Children<'a>| {
        let (start, end) = (rest.first()?.start as usize, rest.last()?.end as usize);
        Some((start, text.as_bytes().get(start..end)?))
    };
    if let Some(((start, old), (_, new))) = text(&olds.0).zip(text(&news.0)) {
        let (count, _) = skip_until(start + common_prefix(old, new), olds.0.rest, true);
        olds.0.rest = olds.0.rest.get(count..).unwrap_or_default();
        news.0.rest = news.0.rest.get(count..).unwrap_or_default();
    }
    (olds.next(), news.next())
}

/// A list item with its position.
pub(crate) type Placed<'a> = (usize, Json<'a>);

/// The items of each list, without those that stand unchanged at the same position in both.
pub(crate) fn changed_items(lists: Pair<'_>) -> (Vec<Placed<'_>>, Vec<Placed<'_>>) {
    let (mut olds, mut news) = (Vec::new(), Vec::new());
    let (mut old_items, mut new_items) =
        (lists.old.items().enumerate(), lists.new.items().enumerate());
    loop {
        match (old_items.next(), new_items.next()) {
            (None, None) => return (olds, news),
            (Some((_, old)), Some((_, new))) if old.bytes() == new.bytes() => {}
            (old, new) => {
                olds.extend(old);
                news.extend(new);
            }
        }
    }
}
