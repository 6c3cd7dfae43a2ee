//! What the namespaces of the other objects that a write reaches say about them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::cascade::Cascade;
use super::context::Context;
use super::lookup::{Fetched, Lookup, Needs, Topic, together};
use crate::ownership::Object;

/// Past this many, one list of all is quicker.
const MAX_READ_BY_NAME: usize = 8;

struct Namespace {
    labels: BTreeMap<String, String>,
    is_deletable: bool,
    is_terminating: bool,
}

/// By name. One that could not be read is left out, and then taken to be guarded.
pub(crate) struct Namespaces(HashMap<String, Namespace>);

impl Namespaces {
    pub(crate) fn of(cascade: &Cascade<'_>, context: &Context<'_>) -> Needs<Self> {
        let mut known = Self(HashMap::new());
        let mut names = BTreeSet::new();
        for (position, casualty) in cascade.objects.iter().enumerate() {
            if casualty.target.is_namespace() {
                known.add(&casualty.object);
            } else if position > 0 && !casualty.target.namespace.is_empty() {
                names.insert(&*casualty.target.namespace);
            }
        }
        names.retain(|name| !known.0.contains_key(*name));
        known.0.extend(Self::named(names, context)?.0);
        Ok(known)
    }

    pub(crate) fn named<'n>(
        names: impl IntoIterator<Item = &'n str>,
        context: &Context<'_>,
    ) -> Needs<Self> {
        let mut known = Self(HashMap::new());
        let mut names = BTreeSet::from_iter(names);
        if names.len() > MAX_READ_BY_NAME {
            names = BTreeSet::from([""]);
        }
        let answers = together(names.into_iter().map(|name| {
            let lookup = Lookup::new(Topic::Namespace, ["", "v1", "namespaces"], "", name);
            context.looked_up.get(lookup)
        }))?;
        for answer in answers {
            if let Fetched::Found(list) = answer {
                context.spend(list.raw().len() / 8);
                for item in list.get("items").items() {
                    known.add(&Object::new(item));
                }
            }
        }
        Ok(known)
    }

    fn add(&mut self, object: &Object<'_>) {
        let namespace = Namespace {
            labels: object.labels(),
            is_deletable: object.is_marked_deletable(),
            is_terminating: object.is_terminating(),
        };
        self.0.insert(object.name.to_string(), namespace);
    }

    /// `context`, for an object that is in or is the namespace `home`.
    pub(crate) fn context_in<'c>(
        &'c self,
        home: Option<&str>,
        context: &Context<'c>,
    ) -> Context<'c> {
        let namespace = home.and_then(|name| self.0.get(name));
        Context {
            namespace_labels: namespace.map(|namespace| &namespace.labels),
            is_namespace_deletable: namespace.is_some_and(|namespace| namespace.is_deletable),
            is_namespace_terminating: namespace.is_some_and(|namespace| namespace.is_terminating),
            ..*context
        }
    }
}
