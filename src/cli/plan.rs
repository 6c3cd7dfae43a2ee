//! `tenure plan`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use futures::StreamExt;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::kube::{Cluster, KubeFlags, Policies, PolicyFlag, read_manifests};
use super::output::{OutputFlag, Style, Terminal, cell, counted, explain, styled};
use super::standing::{Labels, Standing};
use super::{DEFAULT_NAMESPACE, Finding};
use crate::cluster::catalog::Served;
use crate::fields::json::Document;
use crate::ownership::Object;
use crate::plan::{Applier, Apply, Diff, Live, ObjectId, Operation, Preview, id_of, three_way};
use crate::policy::Preset;
use crate::verdict::Context;

/// Show what applying manifests as a manager would do. Nothing is written
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  kustomize build apps | tenure plan -f - --manager flux:kustomization/flux-system/apps
  helm template web ./chart | tenure plan -f - -n shop --manager helm:shop/web
  tenure plan -f new/ --previous old/ --manager argocd:shop -o json")]
pub(super) struct Plan {
    /// The manifests: a file, a folder, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH", required = true)]
    filename: Vec<PathBuf>,
    /// Who applies them. Without an instance, whichever one of the manager's has each object
    #[arg(long, value_name = "NAME[:INSTANCE]")]
    manager: String,
    /// What was applied before, to find what would be pruned; may be repeated
    #[arg(long, value_name = "PATH")]
    previous: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlag,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    kube: KubeFlags,
}

#[derive(Serialize)]
struct Row {
    group: String,
    kind: String,
    namespace: String,
    name: String,
    /// `unknown` where the live object could not be read.
    operation: String,
    holder: Option<String>,
    notes: Vec<String>,
    #[serde(flatten)]
    preview: Preview,
}

impl Row {
    fn is_refused(&self) -> bool {
        matches!(&*self.operation, "management-conflict" | "error")
            || !self.preview.refused.is_empty()
            || !self.preview.immutable.is_empty()
    }
}

struct Planner<'a> {
    cluster: &'a Cluster,
    policies: &'a Policies,
    namespaces: BTreeMap<String, Labels>,
    /// For manifests that name none.
    namespace: &'a str,
    manager: &'a str,
    instance: Option<&'a str>,
    /// The CRDs among the manifests, whose kinds the cluster need not know yet.
    definitions: Vec<Value>,
}

impl Plan {
    pub(super) async fn run(self) -> Result<Finding> {
        let (declared, previous) = (read_manifests(&self.filename)?, read_manifests(&self.previous)?);
        if declared.is_empty() && previous.is_empty() {
            bail!("the manifests hold no object");
        }
        let cluster = self.kube.cluster().await?;
        let policies = self.policy.load(Some(&cluster)).await?;
        let (manager, instance) =
            self.manager.split_once(':').map_or((&*self.manager, None), |(name, instance)| (name, Some(instance)));
        let definitions = declared
            .iter()
            .map(|(_, object)| object)
            .filter(|object| id_of(object).kind == "CustomResourceDefinition")
            .cloned()
            .collect();
        let mut planner = Planner {
            namespace: cluster.client.default_namespace(),
            namespaces: cluster.namespace_labels(&policies.own).await,
            cluster: &cluster,
            policies: &policies,
            manager,
            instance,
            definitions,
        };
        if planner.applier(None)?.is(Preset::Helm) && self.kube.namespace.is_none() {
            planner.namespace = instance.and_then(|release| release.split('/').next()).unwrap_or(planner.namespace);
        }

        let mut files: BTreeMap<ObjectId, Vec<String>> = BTreeMap::new();
        let previous: Vec<_> = previous.into_iter().map(|(_, object)| planner.placed(object)).collect();
        let declared = declared.into_iter().map(|(file, object)| (file, planner.placed(object)));
        let declared: Vec<_> = declared
            .inspect(|(file, object)| files.entry(id_of(object)).or_default().push(file.clone()))
            .map(|(_, object)| object)
            .collect();
        let manifests: BTreeMap<_, _> =
            previous.iter().chain(&declared).map(|object| (id_of(object), object)).collect();
        let reads = futures::stream::iter(&manifests)
            .map(async |(id, manifest)| (id.clone(), planner.read(id, manifest).await));
        let reads: BTreeMap<_, _> = reads.buffer_unordered(16).collect().await;
        let live = reads.iter().map(|(id, read)| (id.clone(), read.clone().unwrap_or(Live::Unknown))).collect();

        let earlier: BTreeMap<_, _> = previous.iter().map(|object| (id_of(object), object)).collect();
        let mut rows = Vec::new();
        for diff in three_way(&declared, &previous, &live) {
            let mut row = planner.row(&diff, earlier.get(&diff.id).copied())?;
            if let Some(Err(cause)) = reads.get(&diff.id) {
                (row.operation, row.notes) = ("unknown".to_owned(), vec![cause.clone()]);
            }
            if let Some(files) = files.get(&diff.id).filter(|files| files.len() > 1) {
                (row.operation, row.notes) =
                    (Operation::Error.to_string(), vec![format!("declared more than once: {}", files.join(", "))]);
            }
            rows.push(row);
        }
        let mut terminal = Terminal::new();
        if self.output.is_json() {
            terminal.json(&json!({"manager": self.manager, "objects": rows}))
        } else {
            print(&rows, &mut terminal)
        }?;
        terminal.flush()?;
        match rows.iter().filter(|row| row.operation == "unknown").count() {
            0 => Ok(Finding::conflict_if(rows.iter().any(Row::is_refused))),
            unknown => bail!("the plan is incomplete: {} could not be read", counted(unknown, "object")),
        }
    }
}

impl Planner<'_> {
    /// Under the first policy that knows the manager, preferring those that match the object.
    fn applier(&self, standing: Option<&Standing<'_, '_>>) -> Result<Applier> {
        let matching = standing.map(Standing::policy_names).unwrap_or_default();
        let mut policies: Vec<_> = self.policies.or_presets().shared().iter().collect();
        policies.sort_by_key(|policy| !matching.contains(&policy.name.as_str()));
        let Some((policy, manager)) =
            policies.iter().find_map(|policy| Some((policy, policy.manager_called(self.manager)?)))
        else {
            bail!("no policy has a manager {:?}; there are: {}", self.manager, self.policies.manager_names());
        };
        Ok(Applier::under(policy, manager, self.instance)?)
    }

    /// An earlier manifest may be in a version that the cluster has since dropped.
    fn served(&self, manifest: &Value) -> Option<&Served> {
        let id = id_of(manifest);
        self.served_as_written(manifest).or_else(|| self.cluster.catalog.in_any_version(&id.group, &id.kind))
    }

    fn served_as_written(&self, manifest: &Value) -> Option<&Served> {
        self.cluster.catalog.of_kind(manifest.get("apiVersion")?.as_str()?, manifest.get("kind")?.as_str()?)
    }

    fn definition(&self, id: &ObjectId) -> Option<&Value> {
        self.definitions.iter().find(|crd| {
            crd.pointer("/spec/group") == Some(&json!(id.group))
                && crd.pointer("/spec/names/kind") == Some(&json!(id.kind))
        })
    }

    /// The manifest in the namespace that it would be applied to.
    fn placed(&self, mut manifest: Value) -> Value {
        let id = id_of(&manifest);
        let by_definition =
            || self.definition(&id).is_none_or(|crd| crd.pointer("/spec/scope") != Some(&json!("Cluster")));
        let is_namespaced = self.served(&manifest).map_or_else(by_definition, |served| served.is_namespaced);
        let namespace = if id.namespace.is_empty() { self.namespace } else { &id.namespace };
        json_patch::merge(&mut manifest, &json!({"metadata": {"namespace": is_namespaced.then_some(namespace)}}));
        manifest
    }

    /// The error says why the live state is unknown.
    async fn read(&self, id: &ObjectId, manifest: &Value) -> Result<Live, String> {
        let Some(served) = self.served(manifest) else {
            let is_unavailable = self
                .cluster
                .catalog
                .unavailable
                .iter()
                .any(|version| manifest.get("apiVersion") == Some(&json!(version)));
            return if is_unavailable { Err("its API does not answer".to_owned()) } else { Ok(Live::Absent) };
        };
        let live = served
            .api(&self.cluster.client, Some(&id.namespace))
            .get_opt(&id.name)
            .await
            .map_err(|error| explain(&error.into()))?;
        Ok(live.map_or(Live::Absent, |live| Live::Found(served.typed(&live))))
    }

    fn row(&self, Diff { id, declared, live }: &Diff, previous: Option<&Value>) -> Result<Row> {
        let served = declared.as_ref().or(previous).and_then(|manifest| self.served(manifest));
        let is_unserved = declared.as_ref().is_some_and(|manifest| self.served_as_written(manifest).is_none());
        let found = if let Live::Found(object) = live { Some(object) } else { None };
        let resource = served.map_or("", |served| &served.resource.plural);
        let document = Document::of(found.or(declared.as_ref()).unwrap_or(&Value::Null))?;
        let object = Object::new(document.root());
        let standing = Standing::of(&object, resource, self.policies, &self.namespaces);
        let applier = self.applier(Some(&standing))?;
        let declared = declared.as_ref().map(|manifest| applier.marked(manifest, found));

        let (mut operation, mut preview) = (applier.operation(declared.as_ref(), live), Preview::default());
        if let (Operation::Create | Operation::Update, Some(declared)) = (operation, &declared) {
            let context = Context {
                namespace_labels: standing.labels.as_ref(),
                ..Context::offline(Timestamp::now(), DEFAULT_NAMESPACE)
            };
            preview = Preview::of(
                &applier,
                self.policies.or_presets(),
                Apply { resource, declared, previous, live: found },
                &context,
            )?;
        }
        let holder =
            standing.claims().filter(|_| found.is_some()).and_then(|claims| Some(claims.holding()?.holder.to_string()));
        let mut notes = std::mem::take(&mut preview.denials);
        match operation {
            Operation::Create | Operation::Update if !notes.is_empty() => operation = Operation::ManagementConflict,
            Operation::Create | Operation::Update if is_unserved && self.definition(id).is_none() => {
                operation = Operation::Error;
                notes.push("the cluster does not serve this kind in this apiVersion".to_owned());
            }
            Operation::Error => notes.push("configmanagement.gke.io/managed must be `disabled` or left out".to_owned()),
            Operation::ManagementConflict => notes
                .push(format!("held by {}; see `tenure hand-over`", holder.as_deref().unwrap_or("another manager"))),
            Operation::Update if applier.is(Preset::Helm) && applier.operation(None, live) == Operation::NoOp => {
                notes.push("not this release's yet, so Helm needs --take-ownership".to_owned());
            }
            Operation::UpdateMarks => notes.push("only its marks, since the live object ignores mutation".to_owned()),
            _ => {}
        }
        let ObjectId { group, kind, namespace, name } = id.clone();
        Ok(Row { group, kind, namespace, name, operation: operation.to_string(), holder, notes, preview })
    }
}

fn print(rows: &[Row], terminal: &mut Terminal) -> std::io::Result<()> {
    let mut table = Vec::new();
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for row in rows {
        *counts.entry(&row.operation).or_default() += 1;
        let Preview { refused, deferred, immutable, .. } = &row.preview;
        let contested = [("refused", refused, Style::Red), ("deferred", deferred, Style::Yellow)].into_iter().flat_map(
            |(outcome, fields, style)| {
                fields
                    .iter()
                    .map(move |field| styled(format!("{outcome}: {}, held by {}", field.path, field.holder), style))
            },
        );
        let immutable = immutable.iter().map(|path| styled(format!("immutable: {path}"), Style::Red));
        let mut details = row.notes.iter().map(cell).chain(contested).chain(immutable);
        let style = if row.is_refused() { Style::Red } else { Style::Plain };
        let object = format!(
            "{}{}{}/{}",
            row.kind.to_lowercase(),
            if row.group.is_empty() { "" } else { "." },
            row.group,
            row.name
        );
        table.push(
            [styled(&row.operation, style), cell(&row.namespace), cell(object)]
                .into_iter()
                .chain(details.next())
                .collect(),
        );
        table.extend(details.map(|detail| vec![cell(" "), cell(" "), cell(" "), detail]));
    }
    terminal.table(&["OPERATION", "NAMESPACE", "OBJECT", "DETAILS"], table)?;
    let counts: Vec<_> = counts.iter().map(|(operation, count)| format!("{count} {operation}")).collect();
    terminal.line("")?;
    terminal.line(format!(
        "{}; {} would be refused.",
        counts.join(", "),
        rows.iter().filter(|row| row.is_refused()).count()
    ))
}
