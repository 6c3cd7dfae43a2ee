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
struct DecisionLabels(String, Mode, Verdict, Reason);

impl EncodeLabelSet for DecisionLabels {
    fn encode(&self, encoder: &mut LabelSetEncoder<'_>) -> std::fmt::Result {
        let Self(policy, mode, verdict, reason) = self;
        let values = [
            policy.clone(),
            mode.to_string(),
            verdict.to_string(),
            reason.to_string(),
        ];
        ["policy", "mode", "verdict", "reason"]
            .into_iter()
            .zip(values)
            .collect::<Vec<_>>()
            .encode(encoder)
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
    unlocks_open: Gauge,
    oldest_unlock: Gauge,
    policies: Family<Labels<1>, Gauge>,
    reload_failing: Family<Labels<1>, Gauge>,
    records_lost: Counter,
    watch_errors: Counter,
    certificate_expiry: Gauge,
    pub(super) suspended: Gauge,
    pub(super) unlocks_ending: Gauge,
    pub(super) events_suppressed: Counter,
    pub(super) connections_refused: Counter,
    pub(super) handshakes_failed: Counter,
    pub(super) fights: Gauge,
    pub(super) history_bytes: Gauge,
    pub(super) history_dropped: Counter,
}

fn added<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(format!("tenure_{name}"), help, metric.clone());
    metric
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::default();
        let all = &mut registry;
        let reviews: Family<Labels<2>, Counter> = added(all, "reviews", "Reviews answered");
        let durations = Family::<Labels<1>, Histogram, _>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.000_025, 4.0, 10))
        });
        all.register(
            "tenure_review_duration_seconds",
            "Time from a whole body to its answer",
            durations.clone(),
        );
        let series = |route: &str| {
            let count = |result: &str| {
                reviews
                    .get_or_create(&[("route", route.into()), ("result", result.into())])
                    .clone()
            };
            let duration = durations.get_or_create(&[("route", route.into())]).clone();
            RouteSeries {
                uncontested: count("uncontested"),
                allowed: count("allowed"),
                patched: count("patched"),
                denied: count("denied"),
                duration,
            }
        };
        let missing: Family<Labels<1>, Gauge> = added(
            all,
            "missing",
            "1 while the CRD or the registration is not there",
        );
        for what in ["crd", "registration"] {
            missing.get_or_create(&[("what", what.to_owned())]).set(0);
        }
        let held_back: Family<Labels<1>, Counter> =
            added(all, "deletions_held_back", "Deletions that were refused");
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
        Self {
            missing,
            held_back,
            mutate: series("mutate"),
            validate: series("validate"),
            check: series("check"),
            suspended: added(
                all,
                "suspended",
                "1 while `tenure suspend` stops all refusing and patching",
            ),
            decisions: added(all, "decisions", "Audit records, by what Enforce would do"),
            rejections: added(
                all,
                "requests_rejected",
                "Requests that got an HTTP error in place of an answer",
            ),
            lookups: added(
                all,
                "lookups",
                "Reads of the API server that a verdict asked for",
            ),

            watches_stale: added(
                all,
                "watches_stale",
                "Watches that are failing or silent, and so may be behind",
            ),
            unlocks_open: added(
                all,
                "unlocks_open",
                "Unlocks that are granted and have not ended",
            ),
            unlocks_ending: added(
                all,
                "unlocks_ending",
                "Unlocks that keep edits and end within 15 minutes",
            ),
            oldest_unlock: added(
                all,
                "unlock_oldest_age_seconds",
                "How long the oldest open Unlock has been open, renewals included",
            ),
            policies: added(all, "policies", "Policies in force"),
            reload_failing: added(
                all,
                "reload_failing",
                "1 while a bad source is ignored in favour of its last good state",
            ),
            records_lost: added(
                all,
                "audit_records_lost",
                "Audit records that could not be written",
            ),
            watch_errors: added(all, "watch_errors", "Lists and watches that failed"),
            certificate_expiry: added(
                all,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires",
            ),
            events_suppressed: added(
                all,
                "events_suppressed",
                "Kubernetes Events held back by the rate limit",
            ),
            connections_refused: added(
                all,
                "connections_refused",
                "Connections closed at the limit, or for want of a certificate",
            ),
            handshakes_failed: added(
                all,
                "tls_handshakes_failed",
                "TLS handshakes that failed or timed out",
            ),
            fights: added(
                all,
                "fights",
                "Fights that are going on. Only the leader counts them",
            ),
            history_bytes: added(
                all,
                "history_bytes",
                "What the history counts against its budget, on the leader",
            ),
            history_dropped: added(
                all,
                "history_records_dropped",
                "Records that found no room in the history's queue",
            ),
            registry: Mutex::new(registry),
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
        let result = match answer {
            Answer {
                denial: Some(_), ..
            } => &series.denied,
            Answer { patch, .. } if !patch.is_empty() => &series.patched,
            Answer { decisions, .. } if !decisions.is_empty() => &series.allowed,
            Answer { .. } => &series.uncontested,
        };
        result.inc();
        series.duration.observe(took.as_secs_f64());
        for decision in &answer.decisions {
            let labels = DecisionLabels(
                decision.policy.name.clone(),
                decision.mode,
                decision.verdict,
                decision.reason,
            );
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
        let all = self.lookups.clone();
        move |lookup, succeeded| {
            let result = ("result", if succeeded { "ok" } else { "failed" }.to_owned());
            all.get_or_create(&[("topic", lookup.topic.label().to_owned()), result])
                .inc();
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
            self.policies
                .get_or_create(&[("mode", mode.to_string())])
                .set(count.try_into().unwrap_or(i64::MAX));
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
        let now = Timestamp::now();
        let open = ledger
            .into_iter()
            .flat_map(Ledger::grants)
            .filter(|grant| grant.is_open(now));
        let open: BTreeMap<_, _> = open
            .map(|grant| (&grant.uid, now.duration_since(grant.since).as_secs()))
            .collect();
        self.unlocks_open
            .set(open.len().try_into().unwrap_or(i64::MAX));
        self.oldest_unlock
            .set(open.into_values().max().unwrap_or_default());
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
