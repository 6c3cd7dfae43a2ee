//! What the server knows, and the path of one review through it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::PartialObjectMeta;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};

use super::metrics::Metrics;
use super::response;
use super::tls::Tls;
use crate::audit::{Record, Sink};
use crate::cluster::events::Events;
use crate::cluster::{parent, watch};
use crate::ownership::{Charter, Object, PolicySet};
use crate::policy::{ConflictPolicy, Mode};
use crate::verdict::{Answer, Context, Parent, Review, ReviewError, Route, Verdict, needs_parent};

/// What a server that is connected to a cluster can do besides.
pub(crate) struct Connection {
    client: Client,
    namespaces: Store<PartialObjectMeta<Namespace>>,
    has_namespaces: Arc<AtomicBool>,
    events: Events,
}

impl Connection {
    pub(crate) fn start(client: &Client) -> Self {
        let has_namespaces = Arc::new(AtomicBool::new(false));
        let listed = Arc::clone(&has_namespaces);
        let namespaces = watch::mirror(Api::all(client.clone()), watcher::Config::default(), (), move |_| {
            listed.store(true, Ordering::Relaxed);
        });
        Self { client: client.clone(), namespaces, has_namespaces, events: Events::start(client.clone()) }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    NotAReview(#[from] ReviewError),
    #[error("the policies are not loaded yet")]
    NotReady,
}

pub(crate) struct Engine {
    pub(crate) tls: Tls,
    pub(crate) metrics: Metrics,
    pub(crate) audit: Sink,
    policies: ArcSwapOption<PolicySet>,
    own_namespace: String,
    connection: Option<Connection>,
    draining: AtomicBool,
}

impl Engine {
    pub(crate) fn new(own_namespace: String, audit: Sink, connection: Option<Connection>) -> Self {
        let (tls, metrics) = (Tls::default(), Metrics::new());
        Self {
            tls,
            metrics,
            audit,
            policies: ArcSwapOption::empty(),
            own_namespace,
            connection,
            draining: AtomicBool::new(false),
        }
    }

    pub(crate) fn set_policies(&self, policies: PolicySet) {
        self.metrics.count_policies(&policies);
        self.policies.store(Some(Arc::new(policies)));
    }

    pub(crate) fn policies(&self) -> Option<Arc<PolicySet>> {
        self.policies.load_full()
    }

    pub(crate) fn start_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    /// Why no reviews should be sent here now, if there is a reason.
    pub(crate) fn unready(&self) -> Option<&'static str> {
        let lacks_namespaces =
            self.connection.as_ref().is_some_and(|connection| !connection.has_namespaces.load(Ordering::Relaxed));
        [
            (self.is_draining(), "shutting down"),
            (self.policies.load().is_none(), "waiting for the policies"),
            (self.tls.current().is_none(), "waiting for the certificate"),
            (lacks_namespaces, "waiting for the namespaces"),
        ]
        .into_iter()
        .find_map(|(applies, reason)| applies.then_some(reason))
    }

    /// The JSON answer to the review in `body`, under every policy or `only` the named one.
    pub(super) async fn review(&self, route: Route, only: Option<&str>, body: &[u8]) -> Result<Vec<u8>, Failure> {
        let started = Instant::now();
        let document = Review::scan(body)?;
        let review = Review::new(document.root())?;
        let policies = self.policies.load_full().ok_or(Failure::NotReady)?;
        let policies: Vec<_> = policies.iter().collect();

        let connection = self.connection.as_ref().filter(|_| !review.target.namespace.is_empty());
        let namespace =
            connection.and_then(|connection| connection.namespaces.get(&ObjectRef::new(&review.target.namespace)));
        let mut context = Context::offline(Timestamp::now(), &self.own_namespace);
        context.namespace_labels = namespace.as_deref().map(ResourceExt::labels);
        let parent = self
            .parent(
                route,
                policies.iter().copied().filter(|policy| only.is_none_or(|name| policy.name == name)),
                &review,
                &context,
            )
            .await;
        if let Some(parent) = &parent {
            context.parent = parent.as_ref().map_err(String::as_str);
        }

        let answer = match only {
            Some(name) => Answer::of_one(name, &policies, &review, &context),
            None => Answer::new(route, &policies, &review, &context),
        };
        let records: Vec<_> =
            answer.decisions.iter().map(|decision| Record::new(decision, &review, context.now).to_line()).collect();
        for record in &records {
            self.audit.send(record.as_bytes());
        }
        self.report_events(&answer, &review, &context);
        let reply = response::encode(&review, &answer, &records);
        self.metrics.count_review(route, &answer, started.elapsed());
        Ok(reply)
    }

    /// The only network call that a review can cause.
    async fn parent(
        &self,
        route: Route,
        mut policies: impl Iterator<Item = &Charter> + Clone,
        review: &Review<'_>,
        context: &Context<'_>,
    ) -> Option<Result<Parent, String>> {
        let client = &self.connection.as_ref().filter(|_| review.is_scale())?.client;
        let can_patch = |policy: &Charter| {
            policy.mode == Mode::Enforce
                && policy.rules.iter().any(|rule| rule.on_conflict == Some(ConflictPolicy::Defer))
        };
        let matters = route == Route::Validate || policies.clone().any(can_patch);
        if !matters || !policies.any(|policy| needs_parent(policy, review, context)) {
            return None;
        }
        // Boxed, so that every other review's future stays small.
        let parent = Box::pin(parent::look_up(client, review)).await;
        self.metrics.count_lookup(parent.is_ok());
        Some(parent)
    }

    fn report_events(&self, answer: &Answer<'_>, review: &Review<'_>, context: &Context<'_>) {
        let Some(connection) = self.connection.as_ref().filter(|_| !review.dry_run) else { return };
        let acted_on = if answer.denial.is_some() { Verdict::Deny } else { Verdict::Defer };
        for decision in
            answer.decisions.iter().filter(|decision| decision.is_enforced() && decision.verdict == acted_on)
        {
            let parent = context.parent.ok().map(|parent| Object::new(parent.object.root()));
            let object = parent.as_ref().unwrap_or(if review.old.exists() { &review.old } else { &review.new });
            if !connection.events.report(decision, review, object, context.now) {
                self.metrics.events_suppressed.inc();
            }
        }
    }
}
