//! Prometheus metrics. No label takes its value from a request.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use jiff::Timestamp;
use prometheus_client::encoding::{EncodeLabelSet, LabelSetEncoder};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::controller::Call;
use crate::k8s::watch;
use crate::ownership::PolicySet;
use crate::policy::Mode;
use crate::verdict::{Answer, Ledger, Lookup, Reason, Verdict};

type Labels<const N: usize> = [(&'static str, String); N];

/// They become text only when they are scraped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct DecisionLabels {
    policy: String,
    mode: Mode,
    verdict: Verdict,
    reason: Reason,
}

impl EncodeLabelSet for DecisionLabels {
    fn encode(&self, encoder: &mut LabelSetEncoder<'_>) -> std::fmt::Result {
        let labels: Labels<4> = [
            ("policy", self.policy.clone()),
            ("mode", self.mode.to_string()),
            ("verdict", self.verdict.to_string()),
            ("reason", self.reason.to_string()),
        ];
        labels.encode(encoder)
    }
}

/// One route's series, looked up once so that counting a review is a few atomic additions.
struct RouteSeries {
    uncontested: Counter,
    allowed: Counter,
    patched: Counter,
    denied: Counter,
    duration: Histogram,
}

impl RouteSeries {
    fn new(
        route: &str,
        reviews: &Family<Labels<2>, Counter>,
        durations: &Family<Labels<1>, Histogram>,
    ) -> Self {
        let duration = durations.get_or_create(&[("route", route.into())]).clone();
        Self {
            uncontested: review_counter(reviews, route, "uncontested"),
            allowed: review_counter(reviews, route, "allowed"),
            patched: review_counter(reviews, route, "patched"),
            denied: review_counter(reviews, route, "denied"),
            duration,
        }
    }
}

fn review_counter(reviews: &Family<Labels<2>, Counter>, route: &str, result: &str) -> Counter {
    let labels = [("route", route.into()), ("result", result.into())];
    reviews.get_or_create(&labels).clone()
}

pub(super) struct UnlockMetrics {
    open: Gauge,
    pub(super) ending: Gauge,
    oldest_age: Gauge,
}

impl UnlockMetrics {
    fn register(registry: &mut Registry) -> Self {
        Self {
            open: added(
                registry,
                "unlocks_open",
                "Unlocks that are granted and have not ended",
            ),
            ending: added(
                registry,
                "unlocks_ending",
                "Unlocks that keep edits and end within 15 minutes",
            ),
            oldest_age: added(
                registry,
                "unlock_oldest_age_seconds",
                "How long the oldest open Unlock has been open, renewals included",
            ),
        }
    }

    fn update(&self, ledger: Option<&Ledger>) {
        let now = Timestamp::now();
        let ages_by_uid: BTreeMap<_, _> = ledger
            .into_iter()
            .flat_map(|ledger| ledger.grants.all())
            .filter(|grant| grant.is_open(now))
            .map(|grant| (&grant.uid, now.duration_since(grant.since).as_secs()))
            .collect();
        set_count(&self.open, ages_by_uid.len());
        let oldest_age = ages_by_uid.into_values().max().unwrap_or_default();
        self.oldest_age.set(oldest_age);
    }
}

pub(super) struct ConnectionMetrics {
    pub(super) refused: Counter,
    pub(super) handshakes_failed: Counter,
}

impl ConnectionMetrics {
    fn register(registry: &mut Registry) -> Self {
        Self {
            refused: added(
                registry,
                "connections_refused",
                "Connections closed at the limit, or for want of a certificate",
            ),
            handshakes_failed: added(
                registry,
                "tls_handshakes_failed",
                "TLS handshakes that failed or timed out",
            ),
        }
    }
}

pub(super) struct HistoryMetrics {
    pub(super) bytes: Gauge,
    pub(super) dropped: Counter,
}

impl HistoryMetrics {
    fn register(registry: &mut Registry) -> Self {
        Self {
            bytes: added(
                registry,
                "history_bytes",
                "What the history counts against its budget, on the leader",
            ),
            dropped: added(
                registry,
                "history_records_dropped",
                "Records that found no room in the history's queue",
            ),
        }
    }
}

pub(crate) struct Metrics {
    registry: Mutex<Registry>,
    mutate: RouteSeries,
    validate: RouteSeries,
    check: RouteSeries,
    decisions: Family<DecisionLabels, Counter>,
    held_back: Family<Labels<1>, Counter>,
    rejections: Family<Labels<1>, Counter>,
    lookups: Family<Labels<2>, Counter>,
    missing: Family<Labels<1>, Gauge>,
    watches_stale: Gauge,
    policies: Family<Labels<1>, Gauge>,
    reload_failing: Family<Labels<1>, Gauge>,
    records_lost: Counter,
    watch_errors: Counter,
    certificate_expiry: Gauge,
    pub(super) suspended: Gauge,
    pub(super) unlocks: UnlockMetrics,
    pub(super) events_suppressed: Counter,
    pub(super) connections: ConnectionMetrics,
    pub(super) fights: Gauge,
    pub(super) history: HistoryMetrics,
}

fn added<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(format!("tenure_{name}"), help, metric.clone());
    metric
}

pub(super) fn set_count(gauge: &Gauge, count: usize) {
    gauge.set(count.try_into().unwrap_or(i64::MAX));
}

fn register_durations(registry: &mut Registry) -> Family<Labels<1>, Histogram> {
    let durations: Family<Labels<1>, Histogram> =
        Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_025, 4.0, 10)));
    registry.register(
        "tenure_review_duration_seconds",
        "Time from a whole body to its answer",
        durations.clone(),
    );
    durations
}

fn register_missing(registry: &mut Registry) -> Family<Labels<1>, Gauge> {
    let missing: Family<Labels<1>, Gauge> = added(
        registry,
        "missing",
        "1 while the CRD or the registration is not there",
    );
    for what in ["crd", "registration"] {
        missing.get_or_create(&[("what", what.to_owned())]).set(0);
    }
    missing
}

fn register_held_back(registry: &mut Registry) -> Family<Labels<1>, Counter> {
    let held_back: Family<Labels<1>, Counter> = added(
        registry,
        "deletions_held_back",
        "Deletions that were refused",
    );
    // An alert sees the first increase only of a series that was there before.
    for reason in [
        Reason::Claimed,
        Reason::Contains,
        Reason::Protected,
        Reason::TooManyDeletions,
        Reason::MovePending,
        Reason::ForcedRecreate,
    ] {
        drop(held_back.get_or_create(&[("reason", reason.to_string())]));
    }
    held_back
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut filled = Registry::default();
        let registry = &mut filled;
        let reviews = added(registry, "reviews", "Reviews answered");
        let durations = register_durations(registry);
        Self {
            mutate: RouteSeries::new("mutate", &reviews, &durations),
            validate: RouteSeries::new("validate", &reviews, &durations),
            check: RouteSeries::new("check", &reviews, &durations),
            missing: register_missing(registry),
            held_back: register_held_back(registry),
            suspended: added(
                registry,
                "suspended",
                "1 while `tenure suspend` stops all refusing and patching",
            ),
            decisions: added(
                registry,
                "decisions",
                "Audit records, by what Enforce would do",
            ),
            rejections: added(
                registry,
                "requests_rejected",
                "Requests that got an HTTP error in place of an answer",
            ),
            lookups: added(
                registry,
                "lookups",
                "Reads of the API server that a verdict asked for",
            ),
            watches_stale: added(
                registry,
                "watches_stale",
                "Watches that are failing or silent, and so may be behind",
            ),
            unlocks: UnlockMetrics::register(registry),
            policies: added(registry, "policies", "Policies in force"),
            reload_failing: added(
                registry,
                "reload_failing",
                "1 while a bad source is ignored in favour of its last good state",
            ),
            records_lost: added(
                registry,
                "audit_records_lost",
                "Audit records that could not be written",
            ),
            watch_errors: added(registry, "watch_errors", "Lists and watches that failed"),
            certificate_expiry: added(
                registry,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires",
            ),
            events_suppressed: added(
                registry,
                "events_suppressed",
                "Kubernetes Events held back by the rate limit",
            ),
            connections: ConnectionMetrics::register(registry),
            fights: added(
                registry,
                "fights",
                "Fights that are going on. Only the leader counts them",
            ),
            history: HistoryMetrics::register(registry),
            registry: Mutex::new(filled),
        }
    }

    pub(crate) fn registry(&self) -> MutexGuard<'_, Registry> {
        self.registry.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn count_review(&self, call: Call, answer: &Answer<'_>, took: Duration) {
        let series = match call {
            Call::Mutate => &self.mutate,
            Call::Validate => &self.validate,
            Call::Check => &self.check,
        };
        let result = if answer.denial.is_some() {
            &series.denied
        } else if !answer.patch.is_empty() {
            &series.patched
        } else if !answer.decisions.is_empty() {
            &series.allowed
        } else {
            &series.uncontested
        };
        result.inc();
        series.duration.observe(took.as_secs_f64());
        for decision in &answer.decisions {
            let labels = DecisionLabels {
                policy: decision.policy.name.clone(),
                mode: decision.mode,
                verdict: decision.verdict,
                reason: decision.reason,
            };
            self.decisions.get_or_create(&labels).inc();
        }
    }

    pub(super) fn count_held_back(&self, answer: &Answer<'_>) {
        if let Some(refusal) = answer
            .decisions
            .iter()
            .find(|decision| decision.enforces(Verdict::Deny))
        {
            self.held_back
                .get_or_create(&[("reason", refusal.reason.to_string())])
                .inc();
        }
    }

    pub(super) fn count_rejection(&self, status: StatusCode) {
        self.rejections
            .get_or_create(&[("code", status.as_str().to_owned())])
            .inc();
    }

    pub(super) fn lookup_counter(&self) -> impl Fn(&Lookup, bool) + use<> {
        let lookups = self.lookups.clone();
        move |lookup, succeeded| {
            let result = if succeeded { "ok" } else { "failed" };
            let labels = [
                ("topic", lookup.topic.label().to_owned()),
                ("result", result.to_owned()),
            ];
            lookups.get_or_create(&labels).inc();
        }
    }

    pub(super) fn set_missing(&self, what: &str, is_missing: bool) {
        self.missing
            .get_or_create(&[("what", what.to_owned())])
            .set(is_missing.into());
    }

    pub(super) fn count_policies(&self, policies: &PolicySet) {
        for mode in [Mode::Audit, Mode::Warn, Mode::Enforce] {
            let count = policies.iter().filter(|policy| policy.mode == mode).count();
            let labels = [("mode", mode.to_string())];
            set_count(&self.policies.get_or_create(&labels), count);
        }
    }

    pub(crate) fn set_reload_failing(&self, source: &str, is_failing: bool) {
        self.reload_failing
            .get_or_create(&[("source", source.to_owned())])
            .set(is_failing.into());
    }

    pub(super) fn encode(
        &self,
        records_lost: u64,
        certificate_expiry: Option<Timestamp>,
        ledger: Option<&Ledger>,
    ) -> String {
        self.unlocks.update(ledger);
        self.watches_stale.set(watch::STALE.load(Ordering::Relaxed));
        self.records_lost
            .inner()
            .store(records_lost, Ordering::Relaxed);
        self.watch_errors
            .inner()
            .store(watch::ERRORS.load(Ordering::Relaxed), Ordering::Relaxed);
        self.certificate_expiry
            .set(certificate_expiry.map_or(0, Timestamp::as_second));
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry());
        text
    }
}
