//! `tenure who`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use jiff::Timestamp;
use serde_json::Value;

use super::print::print;
use super::report;
use crate::commands::shared::input::read_manifests;
use crate::commands::shared::kube::{Cluster, KubeFlags, PolicyFlag};
use crate::commands::shared::output::{Exit, OutputFlag, Terminal, explain, note};
use crate::k8s::has_code;
use crate::simulator::{id_of, settled, usual_plural};
use crate::verdict::LookedUp;

/// Show who holds an object and each of its fields, and why. With --as, also what that user could change
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure who deploy/web -n shop
  tenure who deploy/web -n shop --as alice --as-group developers
  tenure who -f web.yaml --policy policy.yaml
  kubectl get cm cfg -o yaml --show-managed-fields | tenure who -f -")]
pub(crate) struct Who {
    /// The objects
    #[arg(
        value_name = "TYPE/NAME",
        required_unless_present = "filename",
        conflicts_with = "filename"
    )]
    objects: Vec<String>,
    /// Read objects from a file, a folder or - . One without managedFields is looked up in the cluster
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlag,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    kube: KubeFlags,
}

impl Who {
    pub(crate) async fn run(self) -> Result<Exit> {
        let manifests = read_manifests(&self.filename)?;
        let user = self.kube.impersonated();
        // The user who is asked about may not be able to read policies and sources, so one's own
        // rights come first.
        let as_oneself = self.kube.without_impersonation();
        let (cluster, objects) = match self.read(&as_oneself, &manifests).await {
            Err(error) if user.is_some() && is_forbidden(&error) => {
                self.read(&self.kube, &manifests).await?
            }
            read => read?,
        };
        let policies = self.policy.load(cluster.as_ref()).await?;
        let now = Timestamp::now();
        let mut reports = Vec::new();
        for (resource, object) in &objects {
            let ask = |looked_up: &LookedUp| {
                settled(report(
                    object,
                    resource,
                    &policies,
                    user.as_ref(),
                    now,
                    looked_up,
                ))
            };
            reports.push(match &cluster {
                Some(cluster) => cluster.settle(ask).await?,
                None => LookedUp::offline(ask)?,
            });
        }
        let mut terminal = Terminal::new();
        match reports.as_slice() {
            [] => bail!("the files hold no object"),
            [only] if self.output.is_json() => terminal.json(only)?,
            several if self.output.is_json() => terminal.json(&several)?,
            reports => print(reports, &mut terminal)?,
        }
        terminal.flush()?;
        Ok(Exit::Fine)
    }

    /// The cluster, if there is one, and each object with the plural of its kind.
    async fn read(
        &self,
        kube: &KubeFlags,
        manifests: &[(String, Value)],
    ) -> Result<(Option<Cluster>, Vec<(String, Value)>)> {
        let cluster = match kube.cluster().await {
            Err(error) if self.filename.is_empty() || kube.is_explicit() => return Err(error),
            Err(error) if kube.client().await.is_ok() => {
                note(format!(
                    "warning: the cluster's policies are not known: {}",
                    explain(&error)
                ));
                None
            }
            cluster => cluster.ok(),
        };
        let mut objects = Vec::new();
        if self.filename.is_empty()
            && let Some(cluster) = &cluster
        {
            objects = cluster.named(&self.objects).await?;
        }
        for (_, manifest) in manifests {
            objects.push(with_managed_fields(manifest.clone(), cluster.as_ref()).await?);
        }
        Ok((cluster, objects))
    }
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    error
        .downcast_ref()
        .is_some_and(|error| has_code(error, 403))
}

/// The plural of the manifest's kind, and the manifest itself or else its live object.
async fn with_managed_fields(
    manifest: Value,
    cluster: Option<&Cluster>,
) -> Result<(String, Value)> {
    let id = id_of(&manifest);
    let api_version = manifest
        .get("apiVersion")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let served = cluster.and_then(|cluster| cluster.catalog.of_kind(api_version, &id.kind));
    let resource = match served {
        Some(served) => served.resource.plural.clone(),
        None => usual_plural(&id.group, &id.kind),
    };
    if manifest.pointer("/metadata/managedFields").is_some() {
        return Ok((resource, manifest));
    }
    if let Some(cluster) = cluster
        && let Some(served) = served
    {
        let namespace = if id.namespace.is_empty() {
            cluster.client.default_namespace()
        } else {
            &id.namespace
        };
        if let Some(live) = cluster.get(served, namespace, &id.name).await? {
            return Ok((resource, live));
        }
    }
    note(format!(
        "warning: {resource}/{} has no managedFields; \
         save it with kubectl get --show-managed-fields",
        id.name
    ));
    Ok((resource, manifest))
}
