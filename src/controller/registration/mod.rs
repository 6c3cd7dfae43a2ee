//! The two webhook configurations, derived from the policies.

mod cel;
mod filter;
mod webhooks;

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::reflector::Store;
use kube::runtime::watcher;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

pub(crate) use webhooks::Endpoint;

use crate::cluster::declare::{Declaration, apply};
use crate::cluster::manifests::{INJECT_CA, NAME};
use crate::cluster::{FIELD_MANAGER, watch};
use crate::ownership::PolicySet;
use crate::policy::ConflictPolicy::{Defer, Override};
use crate::verdict::Route;

/// An uninstall removes the configurations and then Tenure's right to write them. Waiting this long
/// before putting one back lets it finish.
const RECREATION_DELAY: Duration = Duration::from_secs(5);

pub(super) struct Outcome {
    pub(super) is_written: bool,
    /// False if someone else supplies `caBundle`.
    pub(super) has_our_bundle: bool,
}

/// The policies' versions, the CA bundle, and the configuration's own version.
type Inputs = (Vec<usize>, String, Option<String>);

struct Configuration {
    route: Route,
    resource: ApiResource,
    api: Api<DynamicObject>,
    mirror: Store<DynamicObject>,
    /// What it was last written from, which is kept alive so that its versions stay unique.
    written: Option<(Inputs, PolicySet, bool)>,
    last_seen: Option<Instant>,
}

pub(super) struct Registrar {
    client: Client,
    namespace: String,
    endpoint: Endpoint,
    configurations: [Configuration; 2],
}

impl Registrar {
    pub(super) fn new(client: &Client, namespace: String, endpoint: Endpoint) -> Self {
        // The mutating one goes first, so that a Defer rule is never enforced without its patch.
        let kinds =
            [(Route::Mutate, "MutatingWebhookConfiguration"), (Route::Validate, "ValidatingWebhookConfiguration")];
        let configurations = kinds.map(|(route, kind)| {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", kind));
            let api = Api::all_with(client.clone(), &resource);
            let mirror = watch::mirror(
                api.clone(),
                watcher::Config::default().fields(&format!("metadata.name={NAME}")),
                resource.clone(),
                |_| {},
            );
            Configuration { route, resource, api, mirror, written: None, last_seen: None }
        });
        Self { client: client.clone(), namespace, endpoint, configurations }
    }

    /// Writes each configuration if it, the policies or the bundle changed since the last call.
    pub(super) async fn register(&mut self, policies: &PolicySet, bundle: &str) -> Result<Outcome> {
        let mut outcome = Outcome { is_written: true, has_our_bundle: true };
        for configuration in &mut self.configurations {
            let version = configuration.mirror.state().first().and_then(|live| live.resource_version());
            if version.is_some() {
                configuration.last_seen = Some(Instant::now());
            } else if configuration.last_seen.is_some_and(|seen| seen.elapsed() < RECREATION_DELAY) {
                return Ok(Outcome { is_written: false, has_our_bundle: false });
            }
            let inputs = (policies.versions(), bundle.to_owned(), version);
            if configuration.written.as_ref().is_none_or(|(written, ..)| *written != inputs) {
                let hooks =
                    |bundle| webhooks::all(configuration.route, policies, &self.namespace, &self.endpoint, bundle);
                let (version, has_our_bundle) = configuration.write(&self.client, bundle, hooks).await?;
                configuration.written = Some(((inputs.0, inputs.1, version), policies.clone(), has_our_bundle));
            }
            outcome.has_our_bundle &= configuration.written.as_ref().is_some_and(|written| written.2);
        }
        Ok(outcome)
    }
}

impl Configuration {
    /// Gives the version written, and whether `bundle` is in it.
    async fn write<'b>(
        &self,
        client: &Client,
        bundle: &'b str,
        hooks: impl Fn(Option<&'b str>) -> Vec<serde_json::Value>,
    ) -> Result<(Option<String>, bool)> {
        // A configuration that no installer made belongs to Tenure's role, and is collected with it.
        let role =
            if self.mirror.is_empty() { Api::<ClusterRole>::all(client.clone()).get_opt(NAME).await? } else { None };
        let mut is_injected = false;
        let applied = apply(&self.api, NAME, |live| {
            is_injected = live.is_some_and(|live| live.annotations().contains_key(INJECT_CA));
            let owner = match live {
                Some(live) => live
                    .owner_references()
                    .iter()
                    .find(|owner| owner.kind == "ClusterRole" && owner.name == NAME)
                    .cloned(),
                None => role.as_ref().and_then(|role| role.owner_ref(&())),
            };
            let fields = json!({"apiVersion": self.resource.api_version, "kind": self.resource.kind,
                "metadata": {"ownerReferences": owner.map(|owner| [owner])}, "webhooks": hooks(Some(bundle).filter(|_| !is_injected))});
            let declaration = Declaration::new(FIELD_MANAGER, fields)
                .policy("metadata.ownerReferences".parse()?, Override)
                .policy("webhooks".parse()?, Override)
                .policy("webhooks[*].clientConfig.caBundle".parse()?, Defer)
                .policy("webhooks[*].namespaceSelector".parse()?, Defer);
            Ok(Some(declaration))
        });
        let applied = applied.await?;
        let is_deferred = applied.deferred.iter().any(|path| path.to_string().ends_with("caBundle"));
        if is_deferred {
            tracing::warn!(
                kind = self.resource.kind,
                "another manager set caBundle, so Tenure leaves it; calls fail unless it holds Tenure's CA"
            );
        }
        Ok((applied.or_refused()?.and_then(|written| written.resource_version()), !is_deferred && !is_injected))
    }
}
