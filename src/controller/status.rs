//! Each policy's conditions. There is no finalizer, so deleting a policy never waits for Tenure.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::PartialObjectMeta;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use super::registration::Screening;
use crate::k8s::FIELD_MANAGER;
use crate::k8s::catalog::Catalog;
use crate::kit::lifecycle::{
    Action, Context, HasConditions, Lifecycle, Outcome, Step, StepMetrics, StepResult,
};
use crate::ownership::Policy;
use crate::policy::{OwnershipPolicy, ResourcePattern, is_dns_label};

/// The policies that the webhook configurations were last written from, or why they could not be.
pub(super) type Registered = Result<Option<Arc<Screening>>, String>;

pub(super) fn replace_if_different(known: &mut Registered, new: Registered) -> bool {
    let identity = |registered: &Registered| {
        registered
            .clone()
            .map(|policies| policies.as_ref().map(Arc::as_ptr))
    };
    let differs = identity(known) != identity(&new);
    *known = new;
    differs
}

impl HasConditions for OwnershipPolicy {
    fn conditions_mut(&mut self) -> &mut Vec<Condition> {
        &mut self.status.get_or_insert_default().conditions
    }
}

pub(super) async fn keep(
    client: Client,
    registered: watch::Receiver<Registered>,
    metrics: StepMetrics,
) {
    let changes = futures::stream::unfold(registered.clone(), |mut registered| async {
        registered.changed().await.ok().map(|()| ((), registered))
    });
    let controller = Controller::new(
        Api::<PartialObjectMeta<OwnershipPolicy>>::all(client.clone()),
        watcher::Config::default().timeout(30),
    )
    .reconcile_all_on(changes);
    let lifecycle = Lifecycle::new(FIELD_MANAGER, client)
        .step(Valid)
        .step(Registration(registered))
        .step(ResourcesKnown);
    lifecycle
        .with_conditions()
        .with_metrics(metrics)
        .run(controller)
        .await;
}

struct Valid;

impl Step<OwnershipPolicy> for Valid {
    fn name(&self) -> &'static str {
        "Valid"
    }

    fn run<'a>(
        &'a self,
        _: Action,
        policy: &'a mut OwnershipPolicy,
        _: &'a Context,
    ) -> StepResult<'a> {
        let checked = Policy::new(policy);
        let (spec, status) = (
            serde_json::to_string(&policy.spec).ok(),
            policy.status.get_or_insert_default(),
        );
        let outcome = match checked {
            Ok(_) => {
                status.last_valid_spec = spec;
                Outcome::Done
            }
            Err(problem) if status.last_valid_spec.is_some() => {
                Outcome::Stop(format!("{problem}; the last valid version stays in force"))
            }
            Err(problem) => Outcome::Stop(format!(
                "{problem}; there is no valid version, so it guards nothing"
            )),
        };
        Box::pin(std::future::ready(Ok(outcome)))
    }
}

struct Registration(watch::Receiver<Registered>);

impl Step<OwnershipPolicy> for Registration {
    fn name(&self) -> &'static str {
        "Registered"
    }

    fn run<'a>(
        &'a self,
        _: Action,
        policy: &'a mut OwnershipPolicy,
        _: &'a Context,
    ) -> StepResult<'a> {
        let is_this = |checked: &Policy| {
            checked.name == policy.name_any() && checked.generation == policy.metadata.generation
        };
        let waiting = || {
            Outcome::Pending(
                Duration::from_secs(5),
                "waiting for the webhook configurations".to_owned(),
            )
        };
        let mut namespaces = policy
            .spec
            .matches
            .iter()
            .flat_map(|matches| matches.namespaces.iter().flatten());
        let impossible = namespaces.find(|name| !name.contains('*') && !is_dns_label(name));
        let outcome = match &*self.0.borrow() {
            Ok(None) => waiting(),
            Ok(Some(policies)) => {
                let refusal = policies.refused().find(|(refused, _)| is_this(refused));
                match (refusal, policies.accepted(&policy.name_any()), impossible) {
                    (Some((_, cause)), Some(_), _) => Outcome::Stop(format!(
                        "it cannot be registered: {cause}. Its last registered version decides which writes are judged"
                    )),
                    (Some((_, cause)), None, _) => {
                        Outcome::Stop(format!("it cannot be registered: {cause}"))
                    }
                    (None, accepted, _) if !accepted.is_some_and(is_this) => waiting(),
                    (None, _, Some(name)) => Outcome::Stop(format!(
                        "spec.match.namespaces: no namespace can be named {name:?}; a pattern takes a `*`. \
                         The rest of the policy is in force"
                    )),
                    (None, _, None) => Outcome::Done,
                }
            }
            Err(cause) => Outcome::Stop(cause.clone()),
        };
        Box::pin(std::future::ready(Ok(outcome)))
    }
}

struct ResourcesKnown;

impl Step<OwnershipPolicy> for ResourcesKnown {
    fn name(&self) -> &'static str {
        "ResourcesKnown"
    }

    fn run<'a>(
        &'a self,
        _: Action,
        policy: &'a mut OwnershipPolicy,
        context: &'a Context,
    ) -> StepResult<'a> {
        Box::pin(async move {
            let matches = policy
                .spec
                .matches
                .iter()
                .chain(policy.spec.fields.iter().flat_map(|rule| &rule.matches));
            let mut unknown: Vec<_> = matches
                .flat_map(|matches| matches.resources.iter().flatten())
                .filter(|name| !name.contains('*'))
                .collect();
            let mut down = String::new();
            if !unknown.is_empty() {
                let catalog = Catalog::discover(context.client()).await?;
                unknown.retain(|name| !catalog.serves(&ResourcePattern::new(name)));
                let is_named = |version: &&String| {
                    version
                        .split('/')
                        .next()
                        .is_some_and(|group| unknown.iter().any(|name| name.ends_with(group)))
                };
                down = catalog
                    .unavailable
                    .iter()
                    .find(is_named)
                    .cloned()
                    .unwrap_or_default();
            }
            if unknown.is_empty() {
                return Ok(Outcome::Done);
            }
            let names = unknown
                .iter()
                .map(|name| name.as_str())
                .collect::<Vec<_>>()
                .join(", ");
            let cure = if down.is_empty() {
                "write plurals, such as deployments.apps".to_owned()
            } else {
                format!("the API {down} is down")
            };
            let message = format!(
                "the cluster has no resource named {names}; {cure}. The rest of the policy is in force"
            );
            Ok(Outcome::StopFor(Duration::from_secs(20), message))
        })
    }
}
