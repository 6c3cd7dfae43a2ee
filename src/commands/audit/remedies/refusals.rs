//! What each ServiceAccount was refused, gathered in a fixed amount of memory.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::seen::Seen;
use crate::commands::shared::authenticated;
use crate::policy::{ConflictPolicy, Subject, User, is_dns_label, is_dns_subdomain};
use crate::records::Record;
use crate::records::report::fights::Fight;
use crate::verdict::{Reason, Verdict};

const MAX_BYTES: usize = 16 << 20;
/// Roughly what an entry takes beside its texts.
const ENTRY_BYTES: usize = 512;
/// Of an object's name.
const MAX_NAME_BYTES: usize = 253;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Account {
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Account {
    /// Nothing for a person. A real account's name has no `*`, which a policy would take for a
    /// wildcard.
    fn of(user: &str) -> Option<Self> {
        let user = User {
            name: user.into(),
            groups: Vec::new(),
        };
        let (namespace, name) = user.service_account()?;
        if !is_dns_label(namespace) || !is_dns_subdomain(name) || user.is_person() {
            return None;
        }
        Some(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }

    pub(super) fn collects_garbage(&self) -> bool {
        self.namespace == "kube-system" && self.name == "generic-garbage-collector"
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
    pub(super) is_a_deletion: bool,
    /// Of a `Contains`: why something that would go along may not.
    pub(super) obstacle: Option<Reason>,
}

/// What one account was refused, and where.
pub(super) type Sightings = BTreeMap<Refusal, Seen>;

pub(super) fn seen_in(sightings: &Sightings, refusals: &[&Refusal]) -> Seen {
    let mut all = Seen::default();
    for seen in refusals
        .iter()
        .filter_map(|refusal| sightings.get(*refusal))
    {
        all.merge(seen);
    }
    all
}

/// What one policy refused, or would have.
#[derive(Default)]
pub(super) struct Refused {
    pub(super) accounts: BTreeMap<Account, Sightings>,
    /// How many records are of people.
    pub(super) people: u64,
    /// How many have a reason that no entry of a policy takes away, such as `Undecided`.
    pub(super) incurable: u64,
    /// Whether a record had more refused fields than it lists.
    pub(super) has_unlisted_fields: bool,
}

impl Refused {
    pub(super) fn has_accounts(&self) -> bool {
        !self.accounts.is_empty()
    }
}

#[derive(Default)]
pub(crate) struct Refusals {
    pub(super) by_policy: BTreeMap<String, Refused>,
    pub(super) is_incomplete: bool,
    bytes: usize,
}

impl Refusals {
    pub(crate) fn concern(&self, policy: &Value) -> bool {
        let name = policy.pointer("/metadata/name").and_then(Value::as_str);
        name.is_some_and(|name| self.by_policy.contains_key(name))
    }

    /// A key that a controller keeps adding is never refused, and needs a rule all the same.
    pub(crate) fn add_fight(&mut self, fight: &Fight) {
        for round in &fight.rounds {
            let mut round = Record::clone(round);
            round.fields.retain(|field| field.path == fight.over);
            if round.reason == Reason::Unheld {
                round.verdict = Verdict::Deny;
                round.reason = Reason::FieldConflict;
                for field in &mut round.fields {
                    field.holder = round.holder.clone().unwrap_or_default();
                    field.resolution = ConflictPolicy::Error;
                }
            }
            if Account::of(&round.user).is_some() {
                self.add(&round);
            }
        }
    }

    pub(crate) fn add(&mut self, record: &Record<'_>) {
        if record.verdict != Verdict::Deny || follows_a_refused_uninstall(record) {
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
            let seen = known.entry(refusal).or_insert_with(|| {
                self.bytes += bytes;
                Seen::default()
            });
            seen.add(record.object.home(), &record.object.name);
        }
    }
}

/// The record of the uninstall's first step has the cause.
fn follows_a_refused_uninstall(record: &Record<'_>) -> bool {
    let cause = record.cause.as_deref().unwrap_or_default();
    record.reason == Reason::Contains && cause.starts_with("the uninstall of release ")
}

/// Why what would go along with a `Contains` may not, from the examples in its cause. There are
/// none if Tenure could not find out.
fn obstacles(cause: &str) -> Vec<Option<Reason>> {
    cause.split("; ").map(obstacle).collect()
}

/// An example ends with its reason in brackets. All but the two guards are about its holder.
fn obstacle(example: &str) -> Option<Reason> {
    let (_, reason) = example.strip_suffix(']')?.rsplit_once('[')?;
    Some(match reason {
        "Protected" => Reason::Protected,
        "TooManyDeletions" => Reason::TooManyDeletions,
        _ => Reason::Claimed,
    })
}

fn refusals_in(record: &Record<'_>) -> Vec<Refusal> {
    let resource = record.object.resource_name();
    let home = record.object.home();
    let is_an_address = is_dns_subdomain(&resource)
        && (home.is_empty() || is_dns_label(home))
        && record.object.name.len() <= MAX_NAME_BYTES;
    if !is_an_address {
        return Vec::new();
    }
    let holder = match record.reason {
        Reason::FieldConflict => {
            return record
                .fields
                .iter()
                .filter(|field| field.resolution == ConflictPolicy::Error)
                .map(|field| refusal(record, &resource, &field.path, &field.holder))
                .collect();
        }
        Reason::Contains => {
            let holder = record.holder.as_deref().unwrap_or_default();
            return obstacles(record.cause.as_deref().unwrap_or_default())
                .into_iter()
                .map(|obstacle| Refusal {
                    obstacle,
                    ..refusal(record, &resource, "", holder)
                })
                .collect();
        }
        Reason::Protected | Reason::TooManyDeletions => None,
        Reason::ForgedClaim => record.claim.as_deref(),
        Reason::ReservedFieldManager | Reason::Claimed | Reason::Takeover | Reason::MarkEdited => {
            record.holder.as_deref()
        }
        _ => return Vec::new(),
    };
    vec![refusal(record, &resource, "", holder.unwrap_or_default())]
}

fn refusal(record: &Record<'_>, resource: &str, path: &str, holder: &str) -> Refusal {
    let holding_manager = holder.split(':').next().and_then(manager_name);
    Refusal {
        reason: record.reason,
        resource: resource.to_owned(),
        path: path.to_owned(),
        holder: holding_manager.unwrap_or_default(),
        writer: record.writer.as_deref().and_then(manager_name),
        dry_run: record.dry_run,
        is_a_deletion: record.is_a_deletion(),
        obstacle: None,
    }
}

/// Nothing if a policy could not have a manager of that name.
fn manager_name(text: &str) -> Option<String> {
    is_dns_label(text).then(|| text.to_owned())
}
