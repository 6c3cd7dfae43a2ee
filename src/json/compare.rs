//! What differs between two JSON values. Old and new objects are mostly the same bytes, so every
//! comparison tries the bytes first.

use std::borrow::Cow;

use super::token::{common_prefix, skip_until};
use super::value::{Children, Json, Members};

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

/// Each level compares the bytes of all that is beneath it again. Below this depth, values
/// whose bytes differ count as different.
const MAX_COMPARED_DEPTH: usize = 256;

/// Equality as Kubernetes sees it: key order, number spelling and null fields do not count.
pub(crate) fn same(old: Json<'_>, new: Json<'_>) -> bool {
    let root = Pair::new(old, new);
    if root.is_identical() {
        return true;
    }
    let mut pending = Vec::new();
    // The root stays out of `pending`, so that comparing two scalars allocates nothing.
    let mut next = Some((root, 0));
    while let Some((pair, depth)) = next {
        if depth > MAX_COMPARED_DEPTH {
            return false;
        }
        let Pair { old, new } = pair;
        if old.is_object() && new.is_object() {
            let members = changed_members(pair).into_iter();
            pending.extend(members.map(|(_, member)| (member, depth + 1)));
        } else if old.is_array() && new.is_array() && old.items().count() == new.items().count() {
            for (old_item, new_item) in old.items().zip(new.items()) {
                let item = Pair::new(old_item, new_item);
                if !item.is_identical() {
                    pending.push((item, depth + 1));
                }
            }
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
pub(crate) fn changed_members(objects: Pair<'_>) -> Vec<(Cow<'_, str>, Pair<'_>)> {
    let mut changed = Vec::new();
    let mut olds = objects.old.raw_members();
    let mut news = objects.new.raw_members();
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
    if changed.len() > 1 {
        pair_up_by_name(&mut changed);
    }
    changed
}

/// A key that fell out of step was noted twice: as removed, and as added.
fn pair_up_by_name(changed: &mut Vec<(Cow<'_, str>, Pair<'_>)>) {
    changed.sort_by(|a, b| a.0.cmp(&b.0));
    changed.dedup_by(|(later_name, later), (name, kept)| {
        if later_name != name {
            return false;
        }
        if kept.old.tokens.is_empty() {
            kept.old = later.old;
        }
        if kept.new.tokens.is_empty() {
            kept.new = later.new;
        }
        true
    });
    changed.retain(|(_, pair)| !pair.is_identical());
}

/// A key and its value, or nothing at the end of the object.
type NextMember<'a> = Option<(Json<'a>, Json<'a>)>;

/// The next member of each side, after those that are the same text on both. The same text has
/// the same tokens, so only one side is walked.
fn next_unlike<'a>(
    olds: &mut Members<'a>,
    news: &mut Members<'a>,
) -> (NextMember<'a>, NextMember<'a>) {
    if let Some((start, old)) = remaining_text(&olds.0)
        && let Some((_, new)) = remaining_text(&news.0)
    {
        let first_difference = start + common_prefix(old, new);
        let (count, _) = skip_until(first_difference, olds.0.rest, true);
        olds.0.rest = olds.0.rest.get(count..).unwrap_or_default();
        news.0.rest = news.0.rest.get(count..).unwrap_or_default();
    }
    (olds.next(), news.next())
}

/// The text of the children that are left, and the offset at which it starts.
#[inline]
fn remaining_text<'a>(children: &Children<'a>) -> Option<(usize, &'a [u8])> {
    let start = children.rest.first()?.start as usize;
    let end = children.rest.last()?.end as usize;
    Some((start, children.text.as_bytes().get(start..end)?))
}

/// A list item with its position.
pub(crate) type Placed<'a> = (usize, Json<'a>);

/// The items of each list, without those that stand unchanged at the same position in both.
pub(crate) fn changed_items(lists: Pair<'_>) -> (Vec<Placed<'_>>, Vec<Placed<'_>>) {
    let mut olds = Vec::new();
    let mut news = Vec::new();
    let mut old_items = lists.old.items().enumerate();
    let mut new_items = lists.new.items().enumerate();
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
