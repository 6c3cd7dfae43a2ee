//! One cluster, and what is known of it.

use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use kube::Client;
use kube::api::DynamicObject;
use serde_json::Value;

use super::inventory::ScanResult;
use super::records::Records;
use crate::commands::doctor::{Health, HealthCheck};
use crate::commands::shared::fleet::Member;
use crate::records::store::History;

/// The last answer to a question that is asked again and again, and why the latest try failed, if
/// it did.
pub(super) struct Latest<T> {
    pub(super) value: Option<Arc<T>>,
    pub(super) problem: Option<String>,
}

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self {
            value: None,
            problem: None,
        }
    }
}

impl<T> Clone for Latest<T> {
    fn clone(&self) -> Self {
        Self {
            value: self.value.clone(),
            problem: self.problem.clone(),
        }
    }
}

impl<T> Latest<T> {
    pub(super) fn set(&mut self, result: Result<T, String>) {
        match result {
            Ok(value) => {
                *self = Self {
                    value: Some(Arc::new(value)),
                    problem: None,
                }
            }
            Err(problem) => self.problem = Some(problem),
        }
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.value.is_none() && self.problem.is_none()
    }
}

#[derive(Clone, Default)]
pub(super) struct ClusterData {
    /// For the page of an object, which is read when it is asked for.
    pub(super) client: Option<Client>,
    pub(super) history: History,
    pub(super) records: Latest<Records>,
    pub(super) inventory: Latest<ScanResult>,
    /// How far the first scan has come.
    pub(super) progress: String,
    /// When somebody last asked for a new scan.
    pub(super) scan_asked: Option<Timestamp>,
    pub(super) checks: Latest<Vec<HealthCheck>>,
    pub(super) suspension: Option<Arc<HealthCheck>>,
    pub(super) policies: Arc<Vec<Value>>,
    pub(super) unlocks: Latest<Vec<DynamicObject>>,
    pub(super) exceptions: Latest<Vec<DynamicObject>>,
}

impl ClusterData {
    pub(super) fn checks_with(&self, status: Health) -> impl Iterator<Item = &HealthCheck> {
        let checks = self.checks.value.iter().flat_map(|checks| checks.iter());
        checks
            .chain(self.suspension.as_deref())
            .filter(move |check| check.result.status == status)
    }
}

pub(super) struct Site {
    pub(super) member: Member,
    /// The only namespace that is scanned.
    pub(super) namespace: Option<String>,
    known: Mutex<ClusterData>,
}

impl Site {
    pub(super) fn new(member: Member, namespace: Option<String>) -> Self {
        Self {
            member,
            namespace,
            known: Mutex::default(),
        }
    }

    pub(super) fn with<T>(&self, act: impl FnOnce(&mut ClusterData) -> T) -> T {
        act(&mut self.known.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
