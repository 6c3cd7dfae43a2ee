//! Finding the values of many fields. [`Pair::at`] walks each map and list on its way, which is
//! right for one field, and quadratic for all of a large object's.

use std::borrow::Cow;
use std::cell::RefCell;

use foldhash::HashMap;

use super::items::{ItemIndex, only};
use super::{FieldPath, PathStep};
use crate::json::{Json, Pair};

/// In bytes. A smaller map is walked faster than it is indexed.
const SMALL_MAP: usize = 2 << 10;

/// Two objects, with an index of each map and list that has been looked into, by where its text
/// starts.
pub(crate) struct Locator<'a> {
    objects: Pair<'a>,
    maps: RefCell<HashMap<usize, HashMap<Cow<'a, str>, Json<'a>>>>,
    lists: RefCell<HashMap<usize, ItemIndex<'a>>>,
}

impl<'a> Locator<'a> {
    pub(crate) fn new(objects: Pair<'a>) -> Self {
        Self {
            objects,
            maps: RefCell::default(),
            lists: RefCell::default(),
        }
    }

    /// The same as [`Pair::at`].
    pub(crate) fn at(&self, path: &FieldPath) -> Pair<'a> {
        path.steps().iter().fold(self.objects, |values, step| {
            Pair::new(self.child(values.old, step), self.child(values.new, step))
        })
    }

    fn child(&self, parent: Json<'a>, step: &PathStep) -> Json<'a> {
        let address = parent.raw().as_ptr().addr();
        match step {
            PathStep::Field(name) if parent.raw().len() <= SMALL_MAP => parent.get(name),
            PathStep::Field(name) => {
                let mut maps = self.maps.borrow_mut();
                let members = maps
                    .entry(address)
                    .or_insert_with(|| parent.members().collect());
                members.get(name.as_str()).copied().unwrap_or(Json::ABSENT)
            }
            _ => {
                let mut lists = self.lists.borrow_mut();
                let items = lists
                    .entry(address)
                    .or_insert_with(|| ItemIndex::of(parent));
                only(items.find(step))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json::Document;

    #[test]
    fn it_finds_what_a_walk_finds() {
        let object = |value: usize| {
            let map: Value = (0..500)
                .map(|number| (format!("k{number}"), number + value))
                .collect();
            let list: Value = (value..500)
                .map(|number| json!({"name": format!("n{number}"), "value": value}))
                .collect();
            Document::of(&json!({"map": map, "list": list})).unwrap()
        };
        let (old, new) = (object(0), object(1));
        let objects = Pair::new(old.root(), new.root());
        let locator = Locator::new(objects);
        for (path, expected) in [
            ("map.k7", ("7", "8")),
            ("map.k499", ("499", "500")),
            ("map.none.deeper", ("", "")),
            (r#"list[name="n0"].value"#, ("0", "")),
            (r#"list[name="n9"].value"#, ("0", "1")),
            ("list[0].name", (r#""n0""#, r#""n1""#)),
        ] {
            let path = path.parse().unwrap();
            for found in [locator.at(&path), objects.at(&path)] {
                assert_eq!((found.old.raw(), found.new.raw()), expected, "{path}");
            }
        }
    }
}
