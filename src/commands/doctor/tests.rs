use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::facts::{Facts, Probe};
use super::rollout::Rollout;
use super::{Health, rights};
use crate::controller::authority::KeyedCertificate;

const NOW: Timestamp = Timestamp::constant(1_900_000_000, 0);
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// Serves a certificate of ten days for `host`, and registers its CA.
fn certify(facts: &mut Facts, host: &str, days_old: i32) {
    let authority = KeyedCertificate::new_authority(NOW, DAY * 100).unwrap();
    let serving = authority
        .issue(&[host.to_owned()], NOW - DAY * days_old, DAY * 10)
        .unwrap();
    let webhook = json!({"clientConfig": {"caBundle": BASE64_STANDARD.encode(&authority.certificate),
        "service": {"name": "tenure", "namespace": "ns"}}});
    facts.registration = Ok([Some(json!({"webhooks": [webhook]})), Some(json!({}))]);
    facts.certificate = Ok((
        "tenure-tls".to_owned(),
        Some(serving.certificate.into_bytes()),
    ));
}

fn policy(status: &str, observed: u8) -> Value {
    json!({"metadata": {"name": "p", "generation": 2}, "spec": {"mode": "Enforce"}, "status": {"conditions": [
        {"type": "Ready", "status": status, "observedGeneration": observed, "message": "why"}]}})
}

fn healthy() -> Facts {
    let lease = json!({"spec": {"holderIdentity": "pod", "renewTime": format!("{NOW:.6}")}});
    let mut facts = Facts {
        namespace: "ns".to_owned(),
        rollout: Ok(Some(Rollout {
            wanted: 2,
            ready: 2,
            is_complete: true,
            obstacle: None,
        })),
        lease: Ok(serde_json::from_value(lease).unwrap()),
        registration: Ok([None, None]),
        has_service: Ok(true),
        certificate: Err(String::new()),
        missing_rights: Ok(Vec::new()),
        policies: Ok(Some(vec![policy("True", 2)])),
        probe: Ok(Probe::Accepted {
            warnings: vec!["other".to_owned(), "tenure saw this write".to_owned()],
        }),
    };
    certify(&mut facts, "tenure.ns.svc", 0);
    facts
}

fn complaints(facts: &Facts, now: Timestamp) -> Vec<String> {
    let checks = facts
        .examine(now)
        .into_iter()
        .filter(|check| check.result.status != Health::Ok);
    checks
        .map(|check| {
            format!(
                "{:?} {}: {}",
                check.result.status, check.name, check.result.message
            )
        })
        .collect()
}

#[test]
fn each_fault_shows_in_its_own_check() {
    type Fault = fn(&mut Facts);
    fn replicas(facts: &mut Facts, ready: i32, wanted: i32) {
        facts.rollout = Ok(Some(Rollout {
            wanted,
            ready,
            ..Rollout::default()
        }));
    }
    let faults: [(Fault, &str); 20] = [
        (|facts| replicas(facts, 0, 2), "Failed replicas: 0 of 2"),
        (|facts| replicas(facts, 1, 2), "Warning replicas: 1 of 2"),
        (
            |facts| replicas(facts, 0, 0),
            "Failed replicas: the Deployment is scaled to zero",
        ),
        (
            |facts| facts.rollout = Ok(None),
            "Warning replicas: namespace ns has no Deployment",
        ),
        (
            |facts| facts.missing_rights = Ok(rights::needed("ns").unwrap()),
            "Failed rights: the ServiceAccount may not: ",
        ),
        (
            |facts| facts.lease = Err("forbidden".to_owned()),
            "Unknown leader: forbidden",
        ),
        (
            |facts| certify(facts, "tenure.ns.svc", 11),
            "Failed certificate: the certificate in the Secret tenure-tls expired",
        ),
        (
            |facts| certify(facts, "tenure.ns.svc", 9),
            "Warning certificate: valid until 2030-03-18, and overdue",
        ),
        (
            |facts| certify(facts, "other", 0),
            "Failed certificate: the certificate is for other, not for tenure.ns.svc",
        ),
        (
            |facts| facts.certificate = healthy().certificate,
            "Failed certificate: a webhook's caBundle lacks",
        ),
        (
            |facts| facts.certificate = Ok(("s".to_owned(), None)),
            "Failed certificate: there is no certificate",
        ),
        (
            |facts| facts.registration = Ok([Some(json!({})), None]),
            "Failed registration: a webhook configuration",
        ),
        (
            |facts| facts.registration = Ok([Some(json!({})), Some(json!({}))]),
            "Failed registration: no webhook",
        ),
        (
            |facts| facts.has_service = Ok(false),
            "Failed registration: the webhooks call the Service",
        ),
        (
            |facts| facts.policies = Ok(None),
            "Failed policies: the OwnershipPolicy CRD",
        ),
        (
            |facts| facts.policies = Ok(Some(Vec::new())),
            "Warning policies: there is no policy",
        ),
        (
            |facts| facts.policies = Ok(Some(vec![policy("False", 2)])),
            "Failed policy/p: not Ready: why",
        ),
        (
            |facts| facts.policies = Ok(Some(vec![policy("True", 1)])),
            "Failed policy/p: Tenure has not taken up",
        ),
        (
            |facts| {
                facts.probe = Ok(Probe::Accepted {
                    warnings: Vec::new(),
                });
            },
            "Failed write: a dry-run write did not",
        ),
        (
            |facts| facts.probe = Ok(Probe::Failed("why".to_owned())),
            "Failed write: a dry-run write of a policy failed",
        ),
    ];
    assert_eq!(complaints(&healthy(), NOW), [""; 0]);
    for (fault, expected) in faults {
        let mut facts = healthy();
        fault(&mut facts);
        let found = complaints(&facts, NOW);
        assert!(
            found.len() == 1 && found[0].starts_with(expected),
            "{expected}: {found:?}"
        );
    }
}

#[test]
fn a_ready_policy_is_not_believed_once_nobody_leads() {
    let found = complaints(&healthy(), NOW + SignedDuration::from_mins(1));
    assert!(
        found[0].starts_with("Failed leader") && found[1].starts_with("Failed policy/p"),
        "{found:?}"
    );
}
