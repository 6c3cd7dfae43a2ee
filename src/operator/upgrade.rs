//! Serving beside replicas of release 0.1, which know no token in the path.
//!
//! The registration may name a path with a token only while no such replica serves.
//!
//! - In an upgrade, they show themselves by taking the Lease whenever it is free. So while the registration has
//!   no token, a newer replica leads only after the Lease has been left alone for a while.
//! - In a rollback, the Deployment's pod template loses a label before their first pod starts.

use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};

use super::manifests::{NAME, PRIVATE_PATHS};
use crate::cluster::calls::untyped;

/// Longer than it takes a Lease to expire and be taken, and than a stopping replica goes on serving.
const IDLE_LEASE: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct OlderReplicas {
    deployments: Api<DynamicObject>,
    leases: Api<Lease>,
    polled: Option<Instant>,
    are_deployed: bool,
    /// The Lease's version, and since when it has been seen unchanged.
    idle: Option<(Option<String>, Instant)>,
    are_gone: bool,
}

impl OlderReplicas {
    pub(super) fn new(client: &Client, namespace: &str) -> Self {
        Self {
            deployments: untyped::<Deployment>(client, Some(namespace)),
            leases: Api::namespaced(client.clone(), namespace),
            polled: None,
            are_deployed: false,
            idle: None,
            are_gone: false,
        }
    }

    /// Whether the Deployment starts them. The last answer stands while it cannot be read.
    pub(super) async fn are_deployed(&mut self) -> bool {
        if self.polled.is_none_or(|polled| polled.elapsed() >= POLL_INTERVAL)
            && let Ok(deployment) = self.deployments.get_opt(NAME).await
        {
            let labels =
                deployment.as_ref().and_then(|deployment| deployment.data.pointer("/spec/template/metadata/labels"));
            let are_deployed = labels.is_some_and(|labels| labels.get(PRIVATE_PATHS).is_none());
            if are_deployed && !self.are_deployed {
                tracing::warn!(
                    "the Deployment's pods lack the label {PRIVATE_PATHS}, as in a rollback to release 0.1, so any \
                     caller is believed; unless this is a rollback, install this release's manifests"
                );
            }
            (self.are_deployed, self.polled) = (are_deployed, Some(Instant::now()));
            self.are_gone &= !are_deployed;
        }
        self.are_deployed
    }

    /// Whether the Lease has shown that none is left. That holds until [`Self::forget`].
    pub(super) fn are_gone(&self) -> bool {
        self.are_gone
    }

    pub(super) async fn observe_the_lease(&mut self) -> Result<(), kube::Error> {
        // Time in which the API server does not answer proves nothing, so a failure starts the wait again.
        let before = self.idle.take();
        let version = self.leases.get_opt(NAME).await?.and_then(|lease| lease.resource_version());
        let since = before.filter(|(known, _)| *known == version).map_or_else(Instant::now, |(_, since)| since);
        self.are_gone = since.elapsed() >= IDLE_LEASE;
        self.idle = Some((version, since));
        Ok(())
    }

    /// For when another replica leads, which may be an older one.
    pub(super) fn forget(&mut self) {
        self.are_gone = false;
    }
}
