//! Electing one replica, through a Lease.
//!
//! No crate does this here, because it must work with only get, create and patch on one named
//! Lease, and kube has no elector.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, Client};
use serde_json::json;

use super::declare::{ApplyError, Declaration, apply};
use crate::fields::{ConflictPolicy, FieldPath};

const TERM: Duration = Duration::from_secs(10);

/// One replica that stands for a Lease. A term lasts ten seconds, so stand again every few.
///
/// As in client-go, another's Lease is free once this candidate has seen it unchanged for its
/// `leaseDurationSeconds`, so clocks need not agree. Keep one candidate for all calls: a new one
/// starts that wait again.
///
/// A leader that stalls may go on working after its term, so give writes preconditions too.
pub struct Candidate {
    api: Api<Lease>,
    /// Of the Lease, and of the field manager that writes it.
    name: String,
    identity: String,
    observer: LeaseObserver,
}

impl Candidate {
    /// A candidate for the Lease `name`, which it needs the rights to get, create and patch.
    #[must_use]
    pub fn new(client: &Client, namespace: &str, name: &str) -> Self {
        let pod = std::env::var("HOSTNAME").unwrap_or_else(|_| name.to_owned());
        let identity = format!("{pod}_{:08x}", fastrand::u32(..));
        Self {
            api: Api::namespaced(client.clone(), namespace),
            name: name.to_owned(),
            identity,
            observer: LeaseObserver::default(),
        }
    }

    /// Takes or renews the Lease, and says whether this replica now holds it.
    ///
    /// # Errors
    ///
    /// The Lease cannot be read or written.
    pub async fn stand(&self) -> Result<bool, ApplyError> {
        let mut term_start = Instant::now();
        let applied = apply(&self.api, &self.name, |lease| {
            term_start = Instant::now();
            let may_take = self.holds(lease) || self.observer.is_free(lease, term_start);
            Ok(may_take.then(|| self.held_by(&self.identity)))
        })
        .await?;
        // An answer that took a whole term to arrive may name a holder that has been replaced.
        Ok(self.holds(applied.object.as_ref()) && term_start.elapsed() < TERM)
    }

    /// Lets another replica take over at once.
    ///
    /// # Errors
    ///
    /// The Lease cannot be read or written.
    pub async fn resign(&self) -> Result<(), ApplyError> {
        apply(&self.api, &self.name, |lease| {
            Ok(self.holds(lease).then(|| self.held_by("")))
        })
        .await
        .map(drop)
    }

    fn holds(&self, lease: Option<&Lease>) -> bool {
        held_spec(lease).is_some_and(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
    }

    fn held_by(&self, holder: &str) -> Declaration {
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "spec": {
                "holderIdentity": holder,
                "leaseDurationSeconds": TERM.as_secs(),
                "renewTime": MicroTime(Timestamp::now()),
            },
        });
        Declaration::new(&self.name, lease)
            .policy(FieldPath::of_fields(["spec"]), ConflictPolicy::Override)
    }
}

/// The spec of a Lease that exists and has a holder.
fn held_spec(lease: Option<&Lease>) -> Option<&LeaseSpec> {
    let spec = lease?.spec.as_ref()?;
    let holder = spec.holder_identity.as_ref()?;
    (!holder.is_empty()).then_some(spec)
}

/// A Lease that states no duration gets ours.
fn term_of(spec: &LeaseSpec) -> Duration {
    spec.lease_duration_seconds
        .and_then(|seconds| u64::try_from(seconds).ok())
        .map_or(TERM, Duration::from_secs)
}

/// Times another's Lease by this process's monotonic clock. `renewTime` is by the holder's clock,
/// so all that counts is whether it changes.
#[derive(Default)]
struct LeaseObserver(Mutex<Option<Sighting>>);

struct Sighting {
    spec: LeaseSpec,
    first_seen: Instant,
}

impl LeaseObserver {
    /// Notes that `lease` was read at `now`, and says whether it may be taken.
    fn is_free(&self, lease: Option<&Lease>, now: Instant) -> bool {
        let Some(spec) = held_spec(lease) else {
            return true;
        };
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(sighting) = &*last
            && sighting.spec == *spec
        {
            return now.saturating_duration_since(sighting.first_seen) >= term_of(spec);
        }
        *last = Some(Sighting {
            spec: spec.clone(),
            first_seen: now,
        });
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG_AGO: &str = "2001-01-01T00:00:00.000000Z";
    const FAR_AHEAD: &str = "2999-01-01T00:00:00.000000Z";

    fn lease(holder: &str, renewed: &str, seconds: Option<i32>) -> Lease {
        let spec = json!({
            "holderIdentity": holder,
            "renewTime": renewed,
            "leaseDurationSeconds": seconds,
        });
        serde_json::from_value(json!({"spec": spec})).unwrap()
    }

    /// What one observer says of each Lease, read that many seconds after the start.
    fn are_free<const N: usize>(readings: [(u64, &Lease); N]) -> [bool; N] {
        let observer = LeaseObserver::default();
        let start = Instant::now();
        readings.map(|(seconds, lease)| {
            observer.is_free(Some(lease), start + Duration::from_secs(seconds))
        })
    }

    #[test]
    fn a_lease_with_no_holder_is_free_at_once() {
        assert!(LeaseObserver::default().is_free(None, Instant::now()));
        assert_eq!(are_free([(0, &Lease::default())]), [true]);
        assert_eq!(are_free([(0, &lease("", FAR_AHEAD, Some(10)))]), [true]);
    }

    #[test]
    fn a_held_lease_is_free_after_its_duration_whatever_the_holders_clock_says() {
        for renewed in [LONG_AGO, FAR_AHEAD] {
            for (stated, term) in [(Some(3), 3), (Some(30), 30), (None, 10)] {
                let held = lease("other", renewed, stated);
                assert_eq!(
                    are_free([(0, &held), (term - 1, &held), (term, &held)]),
                    [false, false, true]
                );
            }
        }
    }

    #[test]
    fn a_renewal_or_a_new_holder_starts_the_wait_again() {
        let first = lease("other", FAR_AHEAD, Some(10));
        for next in [
            lease("other", LONG_AGO, Some(10)),
            lease("third", FAR_AHEAD, Some(10)),
        ] {
            assert_eq!(
                are_free([(0, &first), (10, &next), (19, &next), (20, &next)]),
                [false, false, false, true]
            );
        }
    }
}
