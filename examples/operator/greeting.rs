//! A Greeting runs a web server with its settings, and is listed in its namespace's directory.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, CustomResource, CustomResourceExt, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tenure::kit::declare::{Declaration, apply};
use tenure::kit::desired::{OnImmutable, child_of, ensure_typed};
use tenure::kit::lifecycle::{Context, HasConditions, Lifecycle, Outcome};
use tenure::kit::merge::{ConfigMerger, require, set_config_map_key};
use tenure::kit::{BoxError, ConflictPolicy};

const MANAGER: &str = "greeter";
const DEFAULT_SETTINGS: &str = "{port: 8080, language: en}";

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Greeting",
    namespaced,
    status = "GreetingStatus"
)]
pub(crate) struct GreetingSpec {
    image: String,
    /// YAML, laid over the defaults.
    settings: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct GreetingStatus {
    #[serde(default)]
    conditions: Vec<Condition>,
}

impl HasConditions for Greeting {
    fn conditions_mut(&mut self) -> &mut Vec<Condition> {
        &mut self.status.get_or_insert_default().conditions
    }
}

pub(crate) async fn run(client: Client) -> Result<(), BoxError> {
    ensure_typed(&client, MANAGER, &Greeting::crd(), OnImmutable::Fail).await?;
    let controller = Controller::new(
        Api::<Greeting>::all(client.clone()),
        watcher::Config::default(),
    )
    .owns(
        Api::<Deployment>::all(client.clone()),
        watcher::Config::default(),
    );
    let lifecycle = Lifecycle::new(MANAGER, client)
        .step_fn("Workload", workload)
        .step_fn_with_cleanup(
            "Listed",
            directory_entry,
            &["example.com/directory"],
            directory_entry,
        );
    lifecycle.with_conditions().run(controller).await;
    Ok(())
}

/// Desired objects: what the Greeting owns whole. The garbage collector removes them.
async fn workload(greeting: &mut Greeting, context: &Context) -> Result<Outcome, BoxError> {
    ensure_typed(
        context.client(),
        MANAGER,
        &settings(greeting)?,
        OnImmutable::Recreate,
    )
    .await?;
    ensure_typed(
        context.client(),
        MANAGER,
        &deployment(greeting)?,
        OnImmutable::Recreate,
    )
    .await?;
    Ok(Outcome::Done)
}

/// Merging: the user's settings over the defaults, apart from the port.
fn settings(greeting: &Greeting) -> Result<ConfigMap, BoxError> {
    let settings = ConfigMerger::new()
        .pin("port".parse()?)
        .merge(&[DEFAULT_SETTINGS, &greeting.spec.settings])?;
    require(&settings, &["text".parse()?])?;
    let mut config_map = ConfigMap {
        metadata: child_of(greeting),
        ..ConfigMap::default()
    };
    set_config_map_key(&mut config_map, "settings.json", &settings);
    Ok(config_map)
}

/// It names no replicas, which leaves them to an autoscaler.
fn deployment(greeting: &Greeting) -> serde_json::Result<Deployment> {
    let (name, labels) = (
        greeting.name_any(),
        json!({"example.com/greeting": greeting.name_any()}),
    );
    let mount = json!({"name": "settings", "mountPath": "/etc/greeting"});
    let pod = json!({"containers": [{"name": "server", "image": greeting.spec.image, "volumeMounts": [mount]}],
        "volumes": [{"name": "settings", "configMap": {"name": name}}]});
    serde_json::from_value(json!({"metadata": child_of(greeting),
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}}))
}

/// A declared write: one key of a ConfigMap that others share, so a finalizer has to clean up.
async fn directory_entry(greeting: &mut Greeting, context: &Context) -> Result<Outcome, BoxError> {
    let api = Api::<ConfigMap>::namespaced(
        context.client().clone(),
        &greeting.namespace().unwrap_or_default(),
    );
    let (name, is_deleted) = (
        greeting.name_any(),
        greeting.metadata.deletion_timestamp.is_some(),
    );
    let applied = apply(&api, "directory", |directory| {
        let listed = directory.and_then(|directory| directory.data.as_ref()?.get("greetings"));
        let mut names: BTreeSet<_> = listed.into_iter().flat_map(|names| names.lines()).collect();
        let has_changed = if is_deleted {
            names.remove(&*name)
        } else {
            names.insert(&name)
        };
        let data = [("greetings".to_owned(), Vec::from_iter(names).join("\n"))];
        let owned = ConfigMap {
            data: Some(data.into()),
            ..ConfigMap::default()
        };
        Ok(has_changed.then_some(Declaration::of(
            MANAGER,
            &owned,
            &[("data.greetings", ConflictPolicy::Override)],
        )?))
    });
    applied.await?.or_refused()?;
    Ok(Outcome::Done)
}
