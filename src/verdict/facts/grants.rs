//! The ledger's notes about Unlocks, and how they are found for a write.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::request::Address;
use crate::fields::text::digest;
use crate::policy::{Glob, Scope, Subjects, Target, UnlockSpec, User};

/// With an Unlock's uid, the name of the managedFields entry that lists the fields edited under it.
pub(crate) const KEPT_EDITS: &str = "tenure-unlock-";

/// An Unlock as Tenure admitted it. One that differs from its grant is void.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    /// Who made it, and those of their groups that some policy's `breakGlass` names.
    pub(crate) user: String,
    pub(crate) groups: Vec<String>,
    /// When it was first opened. Renewing it leaves this as it is.
    pub(crate) since: Timestamp,
    pub(crate) spec: UnlockSpec,
    /// For an approval: the keys and the objects of the writes that its request had by then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) keys: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) objects: Vec<Address>,
}

impl Grant {
    pub(crate) fn author(&self) -> User<'_> {
        User {
            name: self.user.as_str().into(),
            groups: self.groups.iter().map(Into::into).collect(),
        }
    }

    pub(crate) fn is_open(&self, now: Timestamp) -> bool {
        now < self.spec.until.0
    }
}

/// The key of the grant for this version of an Unlock. An edit may yet fail, so the grant before it
/// has to stay.
pub(crate) fn grant_key(uid: &str, spec: &UnlockSpec) -> String {
    format!("grant-{}", digest(&json!([uid, spec]).to_string()))
}

/// A grant, ready to match.
#[derive(Debug)]
pub(crate) struct Granted {
    pub(crate) grant: Grant,
    pub(crate) subjects: Option<Subjects>,
    pub(crate) scope: Scope,
}

#[derive(Debug, Default)]
pub(crate) struct Grants {
    all: Vec<Granted>,
    /// Positions in `all`, by namespace, and there by each name that a grant is limited to. The
    /// empty name has the rest.
    by_object: BTreeMap<String, BTreeMap<String, Vec<usize>>>,
    /// The grants with a request, and their positions by the request's id, by each of their keys,
    /// and by the name of the entry that lists their edits.
    approvals: Vec<Grant>,
    by_key: HashMap<String, Vec<usize>>,
    /// By uid, when the last of an Unlock's grants that keep edits ends.
    keeping_edits: BTreeMap<String, Timestamp>,
}

impl Grants {
    pub(super) fn of<'g>(grants: impl Iterator<Item = &'g Grant>) -> Self {
        let mut index = Self::default();
        for grant in grants {
            if grant.spec.keeps_edits() {
                let until = index.keeping_edits.entry(grant.uid.clone()).or_default();
                *until = grant.spec.until.0.max(*until);
            }
            if let Some(id) = &grant.spec.request {
                index.add_approval(id, grant);
            }
            let Ok((subjects, scope)) = grant.spec.reach() else {
                continue;
            };
            let by_name = index.by_object.entry(grant.namespace.clone()).or_default();
            if scope.names.is_empty() || !scope.names.iter().all(Glob::is_literal) {
                by_name
                    .entry(String::new())
                    .or_default()
                    .push(index.all.len());
            } else {
                for name in &scope.names {
                    by_name
                        .entry(name.as_str().to_owned())
                        .or_default()
                        .push(index.all.len());
                }
            }
            index.all.push(Granted {
                grant: grant.clone(),
                subjects,
                scope,
            });
        }
        index
    }

    fn add_approval(&mut self, id: &str, grant: &Grant) {
        let mut keys = vec![[KEPT_EDITS, &grant.uid].concat()];
        keys.extend(grant.keys.iter().cloned());
        if !keys.iter().any(|key| key == id) {
            keys.push(id.to_owned());
        }
        for key in keys {
            self.by_key
                .entry(key)
                .or_default()
                .push(self.approvals.len());
        }
        self.approvals.push(grant.clone());
    }

    /// The grants in `namespace` that may be for an object of this name.
    pub(crate) fn granted_for<'l>(
        &'l self,
        namespace: &str,
        name: &str,
    ) -> impl Iterator<Item = &'l Granted> + use<'l> {
        let by_name = self.by_object.get(namespace);
        let positions = [name, ""].map(|name| by_name.and_then(|by_name| by_name.get(name)));
        positions
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|position| self.all.get(*position))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Grant> {
        let in_advance = self.all.iter().map(|granted| &granted.grant);
        in_advance.chain(&self.approvals)
    }

    pub(crate) fn has_approvals(&self) -> bool {
        !self.approvals.is_empty()
    }

    pub(crate) fn may_approve_an_edit(&self, now: Timestamp) -> bool {
        let mut open = self.open_approvals(now);
        open.any(|grant| !grant.spec.is_for_deletions())
    }

    /// `key` is an id, an object's key, or the name of the entry that lists an approval's edits.
    pub(crate) fn approvals_of<'l>(
        &'l self,
        key: &str,
    ) -> impl Iterator<Item = &'l Grant> + use<'l> {
        let positions = self.by_key.get(key).into_iter().flatten();
        positions.filter_map(|position| self.approvals.get(*position))
    }

    pub(crate) fn open_approvals(&self, now: Timestamp) -> impl Iterator<Item = &Grant> {
        let approvals = self.approvals.iter();
        approvals.filter(move |grant| grant.is_open(now))
    }

    /// The open approvals of writes to `target`.
    pub(crate) fn approvals_about(
        &self,
        target: &Target<'_>,
        now: Timestamp,
    ) -> impl Iterator<Item = &Grant> + use<'_> {
        let address = Address::of(target);
        let approvals = self.open_approvals(now);
        approvals.filter(move |grant| grant.objects.contains(&address))
    }

    /// When the Unlock stops keeping the edits that the managedFields entry of this name lists.
    pub(crate) fn end_of_kept_edits(&self, entry: &str) -> Option<Timestamp> {
        let uid = entry.strip_prefix(KEPT_EDITS)?;
        self.keeping_edits.get(uid).copied()
    }
}
