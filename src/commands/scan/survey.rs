//! Reading a cluster's objects, to add up who holds what.

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::Value;

use super::{ScanReport, Survey};
use crate::commands::shared::kube::Cluster;
use crate::commands::shared::output::explain;
use crate::json::Document;
use crate::k8s::catalog::Served;
use crate::ownership::Object;
use crate::simulator::{Policies, id_of};

const PROGRESS_EVERY: usize = 500;

/// What cannot be read is listed in the report. It is an error only if that is everything.
pub(crate) async fn survey(
    cluster: &Cluster,
    policies: &Policies,
    kinds: &[&Served],
    namespace: Option<&str>,
    lists_drift: bool,
    progress: &dyn Fn(String),
) -> Result<ScanReport> {
    let mut survey = Survey::new(policies, lists_drift);
    let mut failures = Vec::new();
    for (position, served) in kinds.iter().enumerate() {
        let listed = list(cluster, served, namespace, &mut survey, &|count| {
            let number = position + 1;
            progress(format!(
                "{number} of {}, {count} read: {}",
                kinds.len(),
                served.name()
            ));
        })
        .await;
        if let Err(error) = listed {
            survey.skip(served.name(), explain(&error));
            failures.push(explain(&error));
        }
    }
    if let Some(first) = failures.first() {
        // A kind may be skipped, but not the rest of a cluster that has fallen silent.
        cluster.client.list_core_api_versions().await?;
        if failures.len() == kinds.len() {
            bail!("nothing could be listed ({first}); pass -n if your rights end at a namespace");
        }
    }
    for version in &cluster.catalog.unavailable {
        survey.skip(version.clone(), "its API does not answer".to_owned());
    }
    for resource in cluster.unanswered() {
        survey.skip(
            resource,
            "it could not be read, so a source that is gone may not show".to_owned(),
        );
    }
    if policies.unknown.is_some() {
        survey.skip(
            "ownershippolicies.tenure.dev".to_owned(),
            "only the presets' claims are shown".to_owned(),
        );
    }
    Ok(survey.finish())
}

pub(crate) async fn list(
    cluster: &Cluster,
    served: &Served,
    namespace: Option<&str>,
    survey: &mut Survey<'_>,
    progress: &dyn Fn(usize),
) -> Result<()> {
    let mut count = 0_usize;
    cluster
        .for_each(served, namespace, None, async |metadata: Value| {
            if count.is_multiple_of(PROGRESS_EVERY) {
                progress(count);
            }
            count += 1;
            add(cluster, served, &metadata, survey).await
        })
        .await
}

/// Reads the rest of the object if it has to.
pub(crate) async fn add(
    cluster: &Cluster,
    served: &Served,
    metadata: &Value,
    survey: &mut Survey<'_>,
) -> Result<()> {
    let mut document = Document::of(metadata)?;
    if survey.needs_all_of(&Object::new(document.root())) {
        let id = id_of(metadata);
        match cluster.get(served, &id.namespace, &id.name).await {
            Ok(Some(whole)) => document = Document::of(&whole)?,
            Ok(None) => return Ok(()),
            Err(error) => survey.skip(format!("{}/{}", served.name(), id.name), explain(&error)),
        }
    }
    let object = Object::new(document.root());
    let now = Timestamp::now();
    cluster
        .settle(|looked_up| survey.add(&served.resource.plural, &object, now, looked_up))
        .await;
    Ok(())
}
