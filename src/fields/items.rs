//! Finding list items by key, in time linear in the list.

use foldhash::HashMap;

use super::{FieldPath, Literal, PathStep};
use crate::json::{Json, Pair};

/// A list item with its position.
pub(super) type Placed<'a> = (usize, Json<'a>);

/// How a list's items are told apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ListKind {
    /// By these fields, sorted by name.
    Keyed(Vec<String>),
    Set,
    Positional,
}

impl ListKind {
    /// The kind of list that `step` leads into.
    pub(crate) fn of(step: &PathStep) -> Option<Self> {
        match step {
            PathStep::Key(fields) => Some(Self::Keyed(
                fields.iter().map(|(name, _)| name.clone()).collect(),
            )),
            PathStep::Value(_) => Some(Self::Set),
            PathStep::Index(_) => Some(Self::Positional),
            PathStep::Field(_) | PathStep::Any | PathStep::Embedded => None,
        }
    }

    /// The step that names an item of such a list. A key field that the item lacks is left out.
    pub(crate) fn step(&self, position: usize, item: Json<'_>) -> Option<PathStep> {
        match self {
            Self::Keyed(names) => {
                let fields: Vec<_> = names
                    .iter()
                    .filter_map(|name| Some((name.clone(), Literal::of(item.get(name))?)))
                    .collect();
                (!fields.is_empty()).then(|| PathStep::Key(fields.into()))
            }
            Self::Set => Literal::of(item).map(PathStep::Value),
            Self::Positional => Some(PathStep::Index(position)),
        }
    }
}

/// Items, indexed on first use by each kind of step that is asked for.
pub(super) struct ItemIndex<'a> {
    items: Vec<Placed<'a>>,
    indexes: Vec<(ListKind, HashMap<PathStep, Vec<Placed<'a>>>)>,
}

impl<'a> ItemIndex<'a> {
    /// A real list has one set of key names. A forged `managedFields` could name thousands.
    const MAX_KINDS: usize = 8;

    pub(super) fn new(items: Vec<Placed<'a>>) -> Self {
        Self {
            items,
            indexes: Vec::new(),
        }
    }

    pub(super) fn of(list: Json<'a>) -> Self {
        Self::new(list.items().enumerate().collect())
    }

    /// The items that `step` names: several only where a list repeats a key, as `env` may.
    pub(super) fn find(&mut self, step: &PathStep) -> &[Placed<'a>] {
        let Some(kind) = ListKind::of(step) else {
            return &[];
        };
        if self.indexes.len() < Self::MAX_KINDS
            && !self.indexes.iter().any(|(known, _)| *known == kind)
        {
            let mut index: HashMap<_, Vec<_>> = HashMap::default();
            for &(position, item) in &self.items {
                if let Some(step) = kind.step(position, item) {
                    index.entry(step).or_default().push((position, item));
                }
            }
            self.indexes.push((kind.clone(), index));
        }
        let index = self.indexes.iter().find(|(known, _)| *known == kind);
        index
            .and_then(|(_, index)| index.get(step))
            .map_or(&[], Vec::as_slice)
    }
}

/// The items that go by one key, in the old list and in the new one.
#[derive(Default)]
pub(super) struct ItemRuns<'a> {
    pub(super) old: Vec<Placed<'a>>,
    pub(super) new: Vec<Placed<'a>>,
}

impl<'a> ItemRuns<'a> {
    /// Pairs the items in order. A pair has the position of its old item, or else of its new one.
    pub(super) fn into_pairs(self) -> impl Iterator<Item = (usize, Pair<'a>)> {
        let length = self.old.len().max(self.new.len());
        (0..length).map(move |nth| {
            let old = self.old.get(nth..).unwrap_or_default();
            let new = self.new.get(nth..).unwrap_or_default();
            let position = old
                .first()
                .or(new.first())
                .map_or(nth, |(position, _)| *position);
            (position, Pair::new(only(old), only(new)))
        })
    }
}

/// Whether two runs of items that share a key are equal, in order.
pub(super) fn same_items(old: &[Placed<'_>], new: &[Placed<'_>]) -> bool {
    old.len() == new.len()
        && old
            .iter()
            .zip(new)
            .all(|((_, old), (_, new))| crate::json::same(*old, *new))
}

/// The only item, or an absent value.
pub(super) fn only<'a>(items: &[Placed<'a>]) -> Json<'a> {
    items.first().map_or(Json::ABSENT, |(_, item)| *item)
}

impl Pair<'_> {
    /// The values at `path`. Of items that share a key, the first.
    pub(crate) fn at(self, path: &FieldPath) -> Self {
        path.steps().iter().fold(self, |values, step| match step {
            PathStep::Field(name) => values.get(name),
            _ => Self::new(
                only(ItemIndex::of(values.old).find(step)),
                only(ItemIndex::of(values.new).find(step)),
            ),
        })
    }
}
