//! Keeping the two webhook configurations what the policies and the cluster call for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use kube::api::DynamicObject;
use kube::{Client, ResourceExt};
use serde_json::Value;

use super::configuration::trusts;
use super::endpoint::Endpoint;
use super::live::{LiveRegistration, webhooks_of};
use super::outage::LabelsByNamespace;
use super::paths::PathToken;
use super::resources::Resources;
use super::screening::Screening;
use super::webhooks::Setting;
use crate::controller::Namespaces;
use crate::ownership::PolicySet;
use crate::verdict::Suspended;

/// Namespaces that come and go change the registration no more often than this.
const NAMESPACE_INTERVAL: Duration = Duration::from_secs(10);

/// What the leader knows at one tick.
pub(crate) struct Inputs<'a> {
    pub(crate) policies: &'a PolicySet,
    pub(crate) namespaces: Namespaces,
    pub(crate) bundle: &'a str,
    pub(crate) suspended: Suspended,
}

pub(crate) struct WrittenRegistration {
    pub(crate) policies: Arc<Screening>,
    /// False if someone else supplies a `caBundle` without Tenure's CA.
    pub(crate) has_our_bundle: bool,
}

/// Webhooks that the API server has accepted in a dry run.
struct RegistrationPlan {
    setting: Setting,
    policies: Arc<Screening>,
    webhooks: [Vec<Value>; 2],
    /// For each configuration, the version that holds its webhooks.
    written: [Option<WrittenVersion>; 2],
}

struct WrittenVersion {
    resource_version: Option<String>,
    has_our_bundle: bool,
}

impl WrittenVersion {
    fn of(stored: &DynamicObject, bundle: &str) -> Self {
        Self {
            resource_version: stored.resource_version(),
            has_our_bundle: trusts(stored, bundle),
        }
    }
}

pub(crate) struct Registrar {
    client: Client,
    namespace: String,
    endpoint: Endpoint,
    live: Arc<LiveRegistration>,
    resources: Resources,
    namespaces: Option<(Arc<LabelsByNamespace>, Instant)>,
    /// Kept alive, so that their versions stay unique.
    policies: Option<PolicySet>,
    /// The token to register while the registration has none.
    new_token: Option<PathToken>,
    screening: Screening,
    plan: Option<RegistrationPlan>,
}

impl Registrar {
    pub(crate) fn new(
        client: &Client,
        namespace: String,
        endpoint: Endpoint,
        live: Arc<LiveRegistration>,
    ) -> Self {
        Self {
            client: client.clone(),
            namespace,
            endpoint,
            live,
            resources: Resources::new(client.clone()),
            namespaces: None,
            policies: None,
            new_token: None,
            screening: Screening::default(),
            plan: None,
        }
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.live
            .both()
            .iter()
            .any(|configuration| configuration.get().is_none())
    }

    /// Writes each configuration if it, or what it should hold, has changed since the last call.
    /// Gives nothing while a deleted one may not be put back yet.
    pub(crate) async fn register(
        &mut self,
        inputs: Inputs<'_>,
    ) -> Result<Option<WrittenRegistration>> {
        let live: Vec<_> = self
            .live
            .both()
            .iter()
            .filter_map(|configuration| configuration.get())
            .collect();
        let mut registered = live
            .iter()
            .flat_map(|configuration| webhooks_of(configuration));
        let has_new_policies = self
            .policies
            .as_ref()
            .is_none_or(|last| last.versions() != inputs.policies.versions());
        self.resources
            .refresh(has_new_policies, registered.clone())
            .await?;
        if has_new_policies {
            self.screening.restart(inputs.policies);
            self.policies = Some(inputs.policies.clone());
            self.namespaces = None;
            self.plan = None;
        }
        let namespaces = self.namespace_labels(&inputs.namespaces);
        let token = self.token(registered.find_map(PathToken::of))?;
        let setting = Setting {
            resources: self.resources.settled.clone(),
            namespaces,
            own_namespace: self.namespace.clone(),
            endpoint: self.endpoint.clone(),
            bundle: inputs.bundle.to_owned(),
            token: token.clone(),
            suspended: inputs.suspended,
        };
        let written = async {
            self.plan_for(setting, inputs.policies).await?;
            self.write().await
        };
        written
            .await
            .map_err(|error| anyhow!(token.hidden_in(&format!("{error:#}"))))
    }

    /// A snapshot of `namespaces`, which is taken again once it is `NAMESPACE_INTERVAL` old.
    fn namespace_labels(&mut self, namespaces: &Namespaces) -> Arc<LabelsByNamespace> {
        if let Some((labels, taken)) = &self.namespaces
            && taken.elapsed() < NAMESPACE_INTERVAL
        {
            return Arc::clone(labels);
        }
        let labels = namespaces
            .iter()
            .map(|namespace| (namespace.name.clone(), namespace.labels.clone()))
            .collect();
        let labels = Arc::new(labels);
        self.namespaces = Some((Arc::clone(&labels), Instant::now()));
        labels
    }

    /// Every leader goes on with the registered token, so a change of leader changes no path.
    fn token(&mut self, registered: Option<PathToken>) -> Result<PathToken> {
        if let Some(registered) = registered {
            self.new_token = None;
            return Ok(registered);
        }
        if let Some(token) = &self.new_token {
            return Ok(token.clone());
        }
        let token = PathToken::random()?;
        self.new_token = Some(token.clone());
        Ok(token)
    }

    async fn plan_for(&mut self, setting: Setting, policies: &PolicySet) -> Result<()> {
        if let Some(plan) = &mut self.plan
            && (plan.setting == setting || plan.webhooks == self.screening.webhooks(&setting))
        {
            plan.setting = setting;
            return Ok(());
        }
        self.plan = None;
        self.screening.run(&self.live, &setting, policies).await?;
        self.plan = Some(RegistrationPlan {
            policies: Arc::new(self.screening.clone()),
            webhooks: self.screening.webhooks(&setting),
            setting,
            written: [None, None],
        });
        Ok(())
    }

    async fn write(&mut self) -> Result<Option<WrittenRegistration>> {
        let Some(plan) = &mut self.plan else {
            return Ok(None);
        };
        let wanted = self.live.both().into_iter().zip(&plan.webhooks);
        for ((configuration, webhooks), written) in wanted.zip(&mut plan.written) {
            if !configuration.may_be_written() {
                return Ok(None);
            }
            let live_version = configuration.get().and_then(|live| live.resource_version());
            if let Some(written) = written
                && written.resource_version == live_version
            {
                continue;
            }
            let stored = configuration.write(&self.client, webhooks).await?;
            let version = WrittenVersion::of(&stored, &plan.setting.bundle);
            if !version.has_our_bundle {
                let kind = &configuration.resource.kind;
                tracing::warn!(
                    kind,
                    "another manager set a caBundle without Tenure's CA, so calls may fail"
                );
            }
            *written = Some(version);
        }
        let has_our_bundle = plan
            .written
            .iter()
            .flatten()
            .all(|version| version.has_our_bundle);
        Ok(Some(WrittenRegistration {
            policies: Arc::clone(&plan.policies),
            has_our_bundle,
        }))
    }
}
