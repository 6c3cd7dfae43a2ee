//! A scan, by object, so that a number and the list behind it come from one filter.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::html::ObjectRef;
use crate::commands::audit::patterns::ObjectPattern;
use crate::commands::scan::ScanReport;
use crate::ownership::{Object, Policy};
use crate::policy::Mode;
use crate::records::RecordedObject;
use crate::simulator::Policies;

/// What the scan found out about one object.
#[derive(Default)]
pub(super) struct ScannedObject {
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

impl ScannedObject {
    pub(super) fn is_named_by(&self, pattern: &ObjectPattern) -> bool {
        let (resource, group) = self
            .resource
            .split_once('.')
            .unwrap_or((&self.resource, ""));
        pattern.matches(&RecordedObject {
            group: group.into(),
            resource: resource.into(),
            subresource: "".into(),
            namespace: self.namespace.as_str().into(),
            name: self.name.as_str().into(),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Category {
    Held,
    Guarded,
    Contested,
    Drifted,
    SourceGone,
    Unguarded,
}

impl Category {
    pub(super) const ALL: [Self; 6] = [
        Self::Held,
        Self::Guarded,
        Self::Contested,
        Self::Drifted,
        Self::SourceGone,
        Self::Unguarded,
    ];

    /// Its word in an address.
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Guarded => "guarded",
            Self::Contested => "contested",
            Self::Drifted => "drifted",
            Self::SourceGone => "gone",
            Self::Unguarded => "unguarded",
        }
    }

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Held => "Held",
            Self::Guarded => "Guarded",
            Self::Contested => "Contested",
            Self::Drifted => "Drifted",
            Self::SourceGone => "Source gone",
            Self::Unguarded => "Unguarded",
        }
    }

    pub(super) fn meaning(self) -> &'static str {
        match self {
            Self::Held => "A tool or an operator holds the object, or some of its fields.",
            Self::Guarded => "It is held, and a policy guards it.",
            Self::Contested => "Two tools or applications claim it. The first one holds it.",
            Self::Drifted => "Someone other than its holder changed or added a field.",
            Self::SourceGone => "Its Application or Kustomization no longer has it.",
            Self::Unguarded => "Nothing claims it, or no policy names its holder.",
        }
    }

    pub(super) fn depends_on_policies(self) -> bool {
        matches!(self, Self::Guarded | Self::Unguarded)
    }

    pub(super) fn includes(self, item: &ScannedObject) -> bool {
        match self {
            Self::Held => !item.holders.is_empty(),
            Self::Guarded => item.policies.iter().flatten().next().is_some(),
            Self::Contested => !item.claims.is_empty(),
            Self::Drifted => !item.drift.is_empty(),
            Self::SourceGone => item.source_is_gone.is_some(),
            Self::Unguarded => {
                item.maker.is_some() || item.policies.as_ref().is_some_and(BTreeSet::is_empty)
            }
        }
    }
}

pub(super) struct ScannedNamespace {
    pub(super) created: Timestamp,
    /// The last write by someone who has set one of its labels.
    pub(super) labelled: Option<Timestamp>,
}

impl ScannedNamespace {
    pub(super) fn of(namespace: &Object<'_>) -> Option<Self> {
        let created = namespace.metadata.get("creationTimestamp").text();
        let labellers = namespace.entries.iter().filter(|entry| {
            let metadata = entry.fields.get_field("metadata");
            metadata.get_field("labels").exists()
        });
        Some(Self {
            created: created.parse().ok()?,
            labelled: labellers
                .filter_map(|entry| entry.time().parse().ok())
                .max(),
        })
    }
}

pub(super) struct ScannedPolicy {
    pub(super) mode: Mode,
    pub(super) unknown_controllers: Mode,
    pub(super) selects_namespaces: bool,
}

impl ScannedPolicy {
    fn of(policy: &Policy) -> Self {
        Self {
            mode: policy.mode,
            unknown_controllers: policy.unknown_controllers,
            selects_namespaces: policy.scope.selector.is_some(),
        }
    }
}

pub(super) struct ScanResult {
    pub(super) time: Timestamp,
    /// In order of namespace, resource and name.
    pub(super) items: Vec<ScannedObject>,
    pub(super) knows_policies: bool,
    /// By name. There are none if the user may not list them.
    pub(super) namespaces: BTreeMap<String, ScannedNamespace>,
    /// By name.
    pub(super) policies: BTreeMap<String, ScannedPolicy>,
    /// What could not be read.
    pub(super) skipped: Vec<String>,
}

#[derive(Default)]
struct ObjectsByName(BTreeMap<[String; 3], ScannedObject>);

impl ObjectsByName {
    fn at(&mut self, namespace: &str, resource: &str, name: &str) -> &mut ScannedObject {
        let key = [namespace, resource, name].map(str::to_owned);
        self.0.entry(key).or_default()
    }

    fn called(&mut self, object: &str) -> &mut ScannedObject {
        let place = ObjectRef::parse(object, &[]);
        self.at(place.namespace, place.resource, place.name)
    }

    fn into_sorted(self) -> Vec<ScannedObject> {
        self.0
            .into_iter()
            .map(|([namespace, resource, name], item)| ScannedObject {
                namespace,
                resource,
                name,
                ..item
            })
            .collect()
    }
}

impl ScanResult {
    pub(super) fn new(report: ScanReport, policies: &Policies, time: Timestamp) -> Self {
        let mut items = ObjectsByName::default();
        for row in &report.holdings {
            for name in &row.names {
                let item = items.at(&row.namespace, &row.resource, name);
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
            for object in &row.objects {
                items.called(object).maker = Some(row.field_manager.clone());
            }
        }
        Self {
            time,
            items: items.into_sorted(),
            knows_policies: policies.unknown.is_none(),
            namespaces: BTreeMap::new(),
            policies: policies
                .own
                .iter()
                .map(|policy| (policy.name.clone(), ScannedPolicy::of(policy)))
                .collect(),
            skipped: report
                .skipped
                .into_iter()
                .map(|skipped| skipped.resource)
                .collect(),
        }
    }
}
