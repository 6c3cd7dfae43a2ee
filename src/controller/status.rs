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
    let differs = match (&*known, &new) {
        (Ok(Some(known)), Ok(Some(new))) => !Arc::ptr_eq(known, new),
        (Ok(None), Ok(None)) => false,
        (Err(known), Err(new)) => known != new,
        _ => true,
    };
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

/// With a copy of a larger spec, the policy would not fit in etcd, and would get no status at all.
const MAX_KEPT_SPEC_BYTES: usize = 512 << 10;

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
        let spec = serde_json::to_string(&policy.spec).ok();
        let status = policy.status.get_or_insert_default();
        let outcome = match checked {
            Ok(_) => {
                status.last_valid_spec = spec.filter(|spec| spec.len() <= MAX_KEPT_SPEC_BYTES);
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
        let outcome = match &*self.0.borrow() {
            Ok(None) => waiting_for_registration(),
            Ok(Some(screening)) => registration_outcome(policy, screening),
            Err(cause) => Outcome::Stop(cause.clone()),
        };
        Box::pin(std::future::ready(Ok(outcome)))
    }
}

fn waiting_for_registration() -> Outcome {
    Outcome::Pending(
        Duration::from_secs(5),
        "waiting for the webhook configurations".to_owned(),
    )
}

fn registration_outcome(policy: &OwnershipPolicy, screening: &Screening) -> Outcome {
    let accepted = screening.accepted(&policy.name_any());
    let refusal = screening
        .refused()
        .find(|(refused, _)| is_same_version(refused, policy));
    if let Some((_, cause)) = refusal {
        let consequence = if accepted.is_some() {
            ". Its last registered version decides which writes are judged"
        } else {
            ""
        };
        return Outcome::Stop(format!("it cannot be registered: {cause}{consequence}"));
    }
    if !accepted.is_some_and(|accepted| is_same_version(accepted, policy)) {
        return waiting_for_registration();
    }
    match impossible_namespace(policy) {
        Some(name) => Outcome::Stop(format!(
            "spec.match.namespaces: no namespace can be named {name:?}; a pattern takes a `*`. \
             The rest of the policy is in force"
        )),
        None => Outcome::Done,
    }
}

fn is_same_version(checked: &Policy, policy: &OwnershipPolicy) -> bool {
    checked.name == policy.name_any() && checked.generation == policy.metadata.generation
}

fn impossible_namespace(policy: &OwnershipPolicy) -> Option<&String> {
    policy
        .spec
        .matches
        .iter()
        .flat_map(|matches| matches.namespaces.iter().flatten())
        .find(|name| !name.contains('*') && !is_dns_label(name))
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
            let mut unknown = resources_named_in(policy);
            if unknown.is_empty() {
                return Ok(Outcome::Done);
            }
            let catalog = Catalog::discover(context.client()).await?;
            unknown.retain(|name| !catalog.serves(&ResourcePattern::new(name)));
            if unknown.is_empty() {
                return Ok(Outcome::Done);
            }
            let message = unknown_resources_message(&unknown, &catalog);
            Ok(Outcome::StopFor(Duration::from_secs(20), message))
        })
    }
}

/// Patterns are left out.
fn resources_named_in(policy: &OwnershipPolicy) -> Vec<&str> {
    let of_rules = policy.spec.fields.iter().flat_map(|rule| &rule.matches);
    let matches = policy.spec.matches.iter().chain(of_rules);
    matches
        .flat_map(|matches| matches.resources.iter().flatten())
        .map(String::as_str)
        .filter(|name| !name.contains('*'))
        .collect()
}

fn unknown_resources_message(unknown: &[&str], catalog: &Catalog) -> String {
    let down = catalog.unavailable.iter().find(|version| {
        let group = version.split('/').next().unwrap_or_default();
        let mut groups = unknown.iter().filter_map(|name| name.split_once('.'));
        groups.any(|(_, of_the_name)| of_the_name == group)
    });
    let cure = match down {
        Some(version) if !version.is_empty() => format!("the API {version} is down"),
        _ => "write plurals, such as deployments.apps".to_owned(),
    };
    let names = unknown.join(", ");
    format!("the cluster has no resource named {names}; {cure}. The rest of the policy is in force")
}
