//! What each ServiceAccount was refused, gathered in a fixed amount of memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::commands::shared::authenticated;
use crate::policy::{ConflictPolicy, Subject, User, is_dns_label, is_dns_subdomain};
use crate::records::Record;
use crate::verdict::{Reason, Verdict};

const MAX_BYTES: usize = 16 << 20;
/// Roughly what an entry takes beside its texts.
const ENTRY_BYTES: usize = 256;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Account {
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Account {
    /// Nothing for a person. A real account's name has no `*`, which a policy would take for a wildcard.
    fn of(user: &str) -> Option<Self> {
        let user = User {
            name: user.into(),
            groups: Vec::new(),
        };
        let (namespace, name) = user.service_account()?;
        (is_dns_label(namespace) && is_dns_subdomain(name) && !user.is_person()).then(|| Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }

    pub(super) fn subject(&self) -> Subject {
        Subject::service_account(&self.namespace, &self.name)
    }

    /// A record lists no groups, but those of an account follow from its name.
    pub(super) fn user(&self) -> User<'static> {
        authenticated(
            &format!("system:serviceaccount:{}:{}", self.namespace, self.name),
            &[],
        )
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Refusal {
    pub(super) reason: Reason,
    /// `deployments.apps`
    pub(super) resource: String,
    /// Of a `FieldConflict`.
    pub(super) path: String,
    /// The manager that it was up against, or nothing.
    pub(super) holder: String,
    /// The manager that it was judged as.
    pub(super) writer: Option<String>,
    pub(super) dry_run: bool,
}

/// What one policy refused, or would have.
#[derive(Default)]
pub(super) struct Refused {
    pub(super) accounts: BTreeMap<Account, BTreeSet<Refusal>>,
    /// How many records are of people.
    pub(super) people: u64,
    /// How many have a reason that no entry of a policy takes away, such as `Undecided`.
    pub(super) incurable: u64,
    /// Whether a record had more refused fields than it lists.
    pub(super) has_unlisted_fields: bool,
}

#[derive(Default)]
pub(crate) struct Refusals {
    pub(super) by_policy: BTreeMap<String, Refused>,
    pub(super) is_incomplete: bool,
    bytes: usize,
}

impl Refusals {
    pub(crate) fn add(&mut self, record: &Record<'_>) {
        if record.verdict != Verdict::Deny {
            return;
        }
        if self.bytes > MAX_BYTES {
            self.is_incomplete = true;
            return;
        }
        let refused = self
            .by_policy
            .entry(record.policy.to_string())
            .or_insert_with(|| {
                self.bytes += ENTRY_BYTES + record.policy.len();
                Refused::default()
            });
        let Some(account) = Account::of(&record.user) else {
            refused.people += 1;
            return;
        };
        let found = refusals_in(record);
        if found.is_empty() {
            refused.incurable += 1;
            return;
        }
        refused.has_unlisted_fields |= record.more_fields > 0 && found.len() == record.fields.len();
        let known = refused.accounts.entry(account).or_default();
        for refusal in found {
            let bytes =
                ENTRY_BYTES + record.user.len() + refusal.resource.len() + refusal.path.len();
            self.bytes += if known.insert(refusal) { bytes } else { 0 };
        }
    }
}

fn refusals_in(record: &Record<'_>) -> Vec<Refusal> {
    let (resource, group) = (&record.object.resource, &record.object.group);
    let resource = if group.is_empty() {
        resource.to_string()
    } else {
        format!("{resource}.{group}")
    };
    let name = |manager: &str| Some(manager.to_owned()).filter(|name| is_dns_label(name));
    let refusal = |path: &str, holder: &str| Refusal {
        reason: record.reason,
        resource: resource.clone(),
        path: path.to_owned(),
        holder: holder.split(':').next().and_then(name).unwrap_or_default(),
        writer: record.writer.as_deref().and_then(name),
        dry_run: record.dry_run,
    };
    match record.reason {
        _ if !is_dns_subdomain(&resource) => Vec::new(),
        Reason::FieldConflict => {
            let refused = record
                .fields
                .iter()
                .filter(|field| field.resolution == ConflictPolicy::Error);
            refused
                .map(|field| refusal(&field.path, &field.holder))
                .collect()
        }
        Reason::ForgedClaim => vec![refusal("", record.claim.as_deref().unwrap_or_default())],
        Reason::ReservedFieldManager | Reason::Claimed | Reason::Takeover | Reason::MarkEdited => {
            vec![refusal("", record.holder.as_deref().unwrap_or_default())]
        }
        _ => Vec::new(),
    }
}
