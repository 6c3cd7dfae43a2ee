//! Adding up who holds what.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use crate::cli::kube::Policies;
use crate::cli::standing::{Labels, Standing};
use crate::cluster::catalog::Served;
use crate::fields::json::Document;
use crate::ownership::presets::tool;
use crate::ownership::{Claims, Entry, Manager, Mark, Object};
use crate::policy::Preset;
use crate::verdict::message;

/// What Argo CD tracked its objects by before version 3, and still can.
pub(super) const ARGO_LABEL: &str = "app.kubernetes.io/instance";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Holding {
    pub(super) namespace: String,
    pub(super) resource: String,
    pub(super) holder: String,
    pub(super) policies: Vec<String>,
    pub(super) objects: usize,
}

#[derive(Serialize)]
pub(super) struct Contested {
    pub(super) object: String,
    pub(super) claims: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Copied {
    pub(super) object: String,
    pub(super) manager: String,
}

#[derive(Serialize)]
pub(super) struct Skipped {
    pub(super) resource: String,
    pub(super) reason: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub(super) objects: usize,
    pub(super) claimed: usize,
    pub(super) holdings: Vec<Holding>,
    pub(super) contested: Vec<Contested>,
    pub(super) copied_marks: Vec<Copied>,
    pub(super) skipped: Vec<Skipped>,
    /// The presets that would hold something, whatever the policies say.
    pub(super) tools: BTreeSet<Preset>,
    /// Objects of Argo CD that have its label and no tracking id, and that no policy sees as claimed.
    pub(super) tracked_by_label: usize,
}

pub(super) struct Survey<'p> {
    policies: &'p Policies,
    namespaces: BTreeMap<String, Labels>,
    counts: BTreeMap<Holding, usize>,
    report: Report,
}

impl<'p> Survey<'p> {
    pub(super) fn new(policies: &'p Policies, namespaces: BTreeMap<String, Labels>) -> Self {
        Self { policies, namespaces, counts: BTreeMap::new(), report: Report::default() }
    }

    pub(super) fn skip(&mut self, resource: String, reason: String) {
        self.report.skipped.push(Skipped { resource, reason });
    }

    pub(super) fn add(&mut self, served: &Served, object: &Value) -> Result<()> {
        let document = Document::of(object)?;
        let object = Object::new(document.root());
        let holds_fields = |manager: &&Manager| !manager.has_marks() && manager.entries(&object).next().is_some();
        let report = &mut self.report;
        report.objects += 1;
        for presets in self.policies.presets.iter() {
            let claimants = Claims::on(&object, presets).all.into_iter().map(|claim| claim.holder.manager);
            report.tools.extend(
                claimants.chain(presets.managers.iter().filter(holds_fields)).filter_map(|manager| manager.preset),
            );
        }

        let standing = Standing::of(&object, &served.resource.plural, self.policies, &self.namespaces);
        let Some((policy, claims)) = standing.views.first() else { return Ok(()) };
        let has_argo_label = |entry: &Entry<'_>| {
            tool(Some(Preset::ArgoCD)).field_managers.contains(&&*entry.manager)
                && Mark::label(ARGO_LABEL).is_owned_by(entry)
        };
        let is_unclaimed = claims.holding().is_none() && standing.unguarded_claim.is_none();
        report.tracked_by_label += usize::from(is_unclaimed && object.entries.iter().any(has_argo_label));
        let name = || message::object_arguments(&standing.target);
        report.claimed += usize::from(!is_unclaimed);
        if claims.all.len() > 1 {
            report.contested.push(Contested {
                object: name(),
                claims: claims.all.iter().map(|claim| claim.holder.to_string()).collect(),
            });
        }
        // Helm's marks on a HelmRelease's object belong to that claim.
        let is_companion = |manager: &Manager| {
            let mut keys = manager.markings.iter().flat_map(|marking| marking.keys.iter());
            keys.all(|key| claims.all.iter().any(|claim| claim.marking.covers(key.place, &key.key)))
        };
        let copied = claims.copied.iter().filter(|manager| !is_companion(manager));
        report.copied_marks.extend(copied.map(|manager| Copied { object: name(), manager: manager.name.to_string() }));
        let of_fields = policy.managers.iter().filter(holds_fields).map(|manager| manager.name.to_string());
        let guarded = claims.holding().map(|claim| claim.holder.to_string()).into_iter().chain(of_fields);
        let guarded = guarded.map(|holder| (holder, standing.policy_names().into_iter().map(str::to_owned).collect()));
        for (holder, policies) in guarded.chain(standing.unguarded_claim.clone().map(|holder| (holder, Vec::new()))) {
            let row = Holding {
                namespace: object.namespace.to_string(),
                resource: served.name(),
                holder,
                policies,
                objects: 0,
            };
            *self.counts.entry(row).or_default() += 1;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Report {
        Report {
            holdings: self.counts.into_iter().map(|(row, objects)| Holding { objects, ..row }).collect(),
            ..self.report
        }
    }
}
