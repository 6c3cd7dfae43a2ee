//! Where an account was refused, which is as far as a suggestion may reach.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Map, Value, json};

use crate::commands::shared::wording::listed;
use crate::policy::{Glob, Scope};

/// This many namespaces, or names, show a habit that does not depend on them.
const HABIT: usize = 3;

/// Each set stops growing at [`HABIT`].
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Seen {
    /// None for a cluster-scoped object. A Namespace is in itself.
    namespaces: BTreeSet<String>,
    names: BTreeSet<String>,
}

impl Seen {
    /// An empty text is none.
    pub(super) fn add(&mut self, namespace: &str, name: &str) {
        add_to(&mut self.namespaces, namespace);
        add_to(&mut self.names, name);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for namespace in &other.namespaces {
            add_to(&mut self.namespaces, namespace);
        }
        for name in &other.names {
            add_to(&mut self.names, name);
        }
    }

    pub(super) fn is_cluster_wide(&self) -> bool {
        if self.namespaces.is_empty() {
            self.names.len() >= HABIT
        } else {
            self.namespaces.len() >= HABIT
        }
    }

    /// The keys of a `match` that reaches no further.
    pub(super) fn limits(&self) -> Map<String, Value> {
        let mut limits = Map::new();
        for (key, values) in [("namespaces", &self.namespaces), ("names", &self.names)] {
            if (1..HABIT).contains(&values.len()) {
                limits.insert(key.to_owned(), json!(values));
            }
        }
        limits
    }

    /// Whether `scope` is sure to match all of it. A record has no labels.
    pub(super) fn is_within(&self, scope: &Scope) -> bool {
        let has_namespaces = if (1..HABIT).contains(&self.namespaces.len()) {
            self.namespaces
                .iter()
                .all(|name| scope.has_namespace(Some(name)))
        } else {
            scope.namespaces.is_empty() && scope.excluded_namespaces.is_empty()
        };
        let has_names = scope.names.is_empty()
            || ((1..HABIT).contains(&self.names.len())
                && self.names.iter().all(|name| Glob::any(&scope.names, name)));
        has_namespaces && has_names && scope.selector.is_none() && scope.object_selector.is_none()
    }
}

fn add_to(set: &mut BTreeSet<String>, text: &str) {
    if set.len() < HABIT && !text.is_empty() {
        set.insert(text.to_owned());
    }
}

/// `cfg, old in shop`
impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&examples(&self.names))?;
        if !self.namespaces.is_empty() && self.namespaces != self.names {
            write!(f, " in {}", examples(&self.namespaces))?;
        }
        Ok(())
    }
}

fn examples(set: &BTreeSet<String>) -> String {
    let more = if set.len() >= HABIT { ", ..." } else { "" };
    format!("{}{more}", listed(set))
}
