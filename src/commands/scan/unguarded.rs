//! Objects that nothing claims, by the field manager that made them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::commands::shared::makers;
use crate::ownership::Object;
use crate::policy::Target;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Unguarded {
    pub(crate) field_manager: String,
    /// Otherwise it is a program.
    pub(crate) is_by_hand: bool,
    pub(crate) resources: BTreeSet<String>,
    pub(crate) objects: Vec<String>,
}

#[derive(Default)]
pub(super) struct UnguardedGroups(BTreeMap<String, Unguarded>);

impl UnguardedGroups {
    pub(super) fn add(&mut self, object: &Object<'_>, target: &Target<'_>, name: &str) {
        let Some(maker) = makers::of(object) else {
            return;
        };
        let field_manager = maker.name;
        let group = self
            .0
            .entry(field_manager.clone())
            .or_insert_with(|| Unguarded {
                is_by_hand: makers::is_run_by_hand(&field_manager),
                field_manager,
                ..Unguarded::default()
            });
        group.resources.insert(target.resource_name());
        group.objects.push(name.to_owned());
    }

    /// The largest first.
    pub(super) fn finish(self) -> Vec<Unguarded> {
        let mut groups: Vec<_> = self.0.into_values().collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.objects.len()));
        groups
    }
}
