//! Keeping the two webhook configurations what the policies and the cluster call for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use kube::{Client, ResourceExt};
use serde_json::Value;

use super::configuration::trusts;
use super::endpoint::Endpoint;
use super::live::{LiveRegistration, webhooks_of};
use super::outage::NamespaceLabels;
use super::paths::Token;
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

pub(crate) struct Written {
    pub(crate) policies: Arc<Screening>,
    /// False if someone else supplies a `caBundle` without Tenure's CA.
    pub(crate) has_our_bundle: bool,
}

/// Webhooks that the API server has accepted in a dry run.
struct Plan {
    setting: Setting,
    policies: Arc<Screening>,
    webhooks: [Vec<Value>; 2],
    /// For each configuration, the version that holds its webhooks, and whether that has Tenure's CA.
    written: [Option<(Option<String>, bool)>; 2],
}

pub(crate) struct Registrar {
    client: Client,
    namespace: String,
    endpoint: Endpoint,
    live: Arc<LiveRegistration>,
    resources: Resources,
    namespaces: Option<(Arc<NamespaceLabels>, Instant)>,
    /// Kept alive, so that their versions stay unique.
    policies: Option<PolicySet>,
    /// The token to register while the registration has none.
    new_token: Option<Token>,
    screening: Screening,
    plan: Option<Plan>,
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

    /// Writes each configuration if it, or what it should hold, has changed since the last call. Gives nothing
    /// while a deleted one may not be put back yet.
    pub(crate) async fn register(&mut self, inputs: Inputs<'_>) -> Result<Option<Written>> {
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
            (self.policies, self.namespaces, self.plan) =
                (Some(inputs.policies.clone()), None, None);
        }
        self.namespaces
            .take_if(|(_, taken)| taken.elapsed() >= NAMESPACE_INTERVAL);
        let (namespaces, _) = self.namespaces.get_or_insert_with(|| {
            let labels = inputs
                .namespaces
                .iter()
                .map(|namespace| (namespace.name.clone(), namespace.labels.clone()));
            (Arc::new(labels.collect()), Instant::now())
        });

        // Every leader goes on with the registered token, so a change of leader changes no path.
        let token = match (registered.find_map(Token::of), self.new_token.take()) {
            (Some(registered), _) => registered,
            (None, new) => self
                .new_token
                .insert(new.map_or_else(Token::random, Ok)?)
                .clone(),
        };
        let setting = Setting {
            resources: self.resources.settled.clone(),
            namespaces: Arc::clone(namespaces),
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

    async fn plan_for(&mut self, setting: Setting, policies: &PolicySet) -> Result<()> {
        match &mut self.plan {
            Some(plan)
                if plan.setting == setting
                    || plan.webhooks == self.screening.webhooks(&setting) =>
            {
                plan.setting = setting;
            }
            _ => {
                self.plan = None;
                self.screening.run(&self.live, &setting, policies).await?;
                let (policies, webhooks) = (
                    Arc::new(self.screening.clone()),
                    self.screening.webhooks(&setting),
                );
                self.plan = Some(Plan {
                    setting,
                    policies,
                    webhooks,
                    written: [None, None],
                });
            }
        }
        Ok(())
    }

    async fn write(&mut self) -> Result<Option<Written>> {
        let Some(Plan {
            setting,
            policies,
            webhooks,
            written,
        }) = &mut self.plan
        else {
            return Ok(None);
        };
        let mut has_our_bundle = true;
        for ((configuration, webhooks), written) in
            self.live.both().into_iter().zip(&*webhooks).zip(written)
        {
            if !configuration.may_be_written() {
                return Ok(None);
            }
            let version = configuration.get().and_then(|live| live.resource_version());
            if written
                .as_ref()
                .is_none_or(|(written, _)| *written != version)
            {
                let stored = configuration.write(&self.client, webhooks).await?;
                let is_trusted = trusts(&stored, &setting.bundle);
                if !is_trusted {
                    let kind = &configuration.resource.kind;
                    tracing::warn!(
                        kind,
                        "another manager set a caBundle without Tenure's CA, so calls may fail"
                    );
                }
                *written = Some((stored.resource_version(), is_trusted));
            }
            has_our_bundle &= written.as_ref().is_some_and(|(_, is_trusted)| *is_trusted);
        }
        Ok(Some(Written {
            policies: Arc::clone(policies),
            has_our_bundle,
        }))
    }
}
