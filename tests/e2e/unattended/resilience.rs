//! A silent API server, and a lost CRD or registration.

use std::time::{Duration, Instant};

use super::{VALIDATING, failing_closed};
use crate::lab::{Cluster, eventually};

#[test]
fn it_says_when_its_watches_go_silent_and_when_the_crd_or_the_registration_is_lost() {
    let (cluster, replica) = Cluster::start().with_tenure();
    cluster.adopt(&failing_closed());
    let says =
        |phrase: &str| eventually(phrase, || replica.read("diagnostics.log").contains(phrase));
    let shows =
        |series: &str, is_set: bool| eventually(series, || (replica.metric(series) > 0) == is_set);
    assert_eq!(
        replica.metric("tenure_watches_stale") + replica.metric("tenure_missing"),
        0
    );

    cluster.signal_api_server("STOP");
    says("the API server has gone silent");
    shows("tenure_watches_stale", true);
    cluster.signal_api_server("CONT");
    shows("tenure_watches_stale", false);

    cluster.admin().delete(VALIDATING).allowed();
    says("the ValidatingWebhookConfiguration tenure is missing");
    shows(r#"tenure_missing{what="registration"}"#, true);
    shows(r#"tenure_missing{what="registration"}"#, false);

    cluster
        .admin()
        .delete("customresourcedefinitions/ownershippolicies.tenure.dev")
        .allowed();
    says("the OwnershipPolicy CRD is missing");
    shows(r#"tenure_missing{what="crd"}"#, true);
}

#[test]
fn a_replica_that_leads_only_after_the_registration_is_lost_says_so_and_waits_too() {
    let (cluster, mut leader) = Cluster::start().with_tenure();
    let follower = cluster.start_replica();
    cluster.adopt(&failing_closed());
    leader.process.signal("TERM");
    let (admin, deleted) = (cluster.admin(), Instant::now());
    admin.delete(VALIDATING).allowed();
    leader.process.wait();

    eventually("it to be put back", || admin.find(VALIDATING).is_some());
    assert!(
        deleted.elapsed() >= Duration::from_secs(5),
        "an uninstall had no time to finish"
    );
    assert!(
        follower
            .read("diagnostics.log")
            .contains("the ValidatingWebhookConfiguration tenure is missing")
    );
}
