//! A scan, by object, so that a number and the list behind it come from one filter.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::html::Place;
use crate::commands::scan::Report;
use crate::policy::Mode;
use crate::simulator::Policies;

/// What the scan found out about one object.
#[derive(Default)]
pub(super) struct Item {
    pub(super) namespace: String,
    pub(super) resource: String,
    pub(super) name: String,
    pub(super) holders: Vec<String>,
    /// Those that guard it. Nothing if that is not known.
    pub(super) policies: Option<BTreeSet<String>>,
    /// The claims, if there are several.
    pub(super) claims: Vec<String>,
    /// Each field that someone else wrote, with the field manager.
    pub(super) drift: Vec<(String, String)>,
    pub(super) source_is_gone: Option<String>,
    /// The field manager that made it, if nothing claims it.
    pub(super) maker: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Held,
    Contested,
    Drifted,
    SourceGone,
    Unguarded,
}

impl Kind {
    pub(super) const ALL: [Self; 5] = [
        Self::Held,
        Self::Contested,
        Self::Drifted,
        Self::SourceGone,
        Self::Unguarded,
    ];

    /// Its word in an address, its title, and what it means.
    pub(super) fn words(self) -> [&'static str; 3] {
        match self {
            Self::Held => [
                "held",
                "Held",
                "A tool or an operator holds the object, or some of its fields.",
            ],
            Self::Contested => [
                "contested",
                "Contested",
                "Two tools or applications claim it. The first one holds it.",
            ],
            Self::Drifted => [
                "drifted",
                "Drifted",
                "Someone other than its holder changed or added a field.",
            ],
            Self::SourceGone => [
                "gone",
                "Source gone",
                "Its Application or Kustomization no longer has it.",
            ],
            Self::Unguarded => [
                "unguarded",
                "Unguarded",
                "Nothing claims it, or no policy names its holder.",
            ],
        }
    }

    pub(super) fn includes(self, item: &Item) -> bool {
        match self {
            Self::Held => !item.holders.is_empty(),
            Self::Contested => !item.claims.is_empty(),
            Self::Drifted => !item.drift.is_empty(),
            Self::SourceGone => item.source_is_gone.is_some(),
            Self::Unguarded => {
                item.maker.is_some() || item.policies.as_ref().is_some_and(BTreeSet::is_empty)
            }
        }
    }
}

pub(super) struct Inventory {
    pub(super) time: Timestamp,
    /// In order of namespace, resource and name.
    pub(super) items: Vec<Item>,
    /// By policy.
    pub(super) modes: BTreeMap<String, Mode>,
    /// What could not be read.
    pub(super) skipped: Vec<String>,
}

#[derive(Default)]
struct Items(BTreeMap<[String; 3], Item>);

impl Items {
    fn at(&mut self, key: [&str; 3]) -> &mut Item {
        self.0.entry(key.map(str::to_owned)).or_default()
    }

    fn called(&mut self, object: &str) -> &mut Item {
        let Place {
            namespace,
            resource,
            name,
            ..
        } = Place::parse(object, &[]);
        self.at([namespace, resource, name])
    }
}

impl Inventory {
    pub(super) fn new(report: Report, policies: &Policies, time: Timestamp) -> Self {
        let mut items = Items::default();
        for row in &report.holdings {
            for name in &row.names {
                let item = items.at([&row.namespace, &row.resource, name]);
                item.holders.push(row.holder.clone());
                if let Some(policies) = &row.policies {
                    item.policies
                        .get_or_insert_default()
                        .extend(policies.iter().cloned());
                }
            }
        }
        for row in report.contested {
            items.called(&row.object).claims = row.claims;
        }
        for row in report.drift.into_iter().flatten() {
            items
                .called(&row.object)
                .drift
                .push((row.path, row.field_manager));
        }
        for row in report.owner_gone {
            items.called(&row.object).source_is_gone = Some(row.evidence);
        }
        for row in report.unguarded {
            row.objects
                .iter()
                .for_each(|object| items.called(object).maker = Some(row.field_manager.clone()));
        }
        let named = |([namespace, resource, name], item): ([String; 3], Item)| Item {
            namespace,
            resource,
            name,
            ..item
        };
        Self {
            time,
            items: items.0.into_iter().map(named).collect(),
            modes: policies
                .own
                .iter()
                .map(|policy| (policy.name.clone(), policy.mode))
                .collect(),
            skipped: report
                .skipped
                .into_iter()
                .map(|skipped| skipped.resource)
                .collect(),
        }
    }
}
