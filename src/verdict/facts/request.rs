//! A refusal is a request. It has an id, by which someone with the right can approve it, and leaves
//! a note that says what they would approve.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::tally::id_of;
use crate::ownership::Object;
use crate::policy::{SecondPerson, Target};

/// How long a request can be approved after its last refusal.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(6);
/// A tool's refused writes make one request while it tries them this closely together. One that it
/// has given up, such as after a revert, is then no part of what is approved next.
const TOGETHER: SignedDuration = SignedDuration::from_mins(15);
/// A reconciler may try again only once an hour.
const STILL_TRIED_FOR: SignedDuration = SignedDuration::from_mins(70);
/// So that a note, and the grant that is made from it, fit on a page of the ledger.
const MAX_BYTES: usize = 120 << 10;
pub(crate) const MAX_KEYS: usize = 6000;
pub(crate) const MAX_NAMED: usize = 200;

/// What an approval lists for an object that may be deleted.
pub(crate) fn key_of(object: &Object<'_>) -> String {
    id_of(&object.key())
}

/// What it lists for an object that may be deleted although Tenure cannot tell what goes with it.
pub(crate) fn unchecked_key_of(object: &Object<'_>) -> String {
    id_of(&format!("unchecked {}", object.key()))
}

/// What one policy has found out for the request, if the write is refused.
#[derive(Debug, Default)]
pub(crate) struct Asked {
    /// For a write that is no deletion: its id, and what it does in words.
    pub(crate) write: Option<(String, String)>,
    /// The id that it shares with the other refused writes of the same tool.
    pub(crate) batch: Option<String>,
    /// By key, the name of each held or protected object that goes with it, and whether that is
    /// protected.
    pub(crate) destroys: BTreeMap<String, (bool, String)>,
    pub(crate) is_retried: bool,
    pub(crate) is_a_preview: bool,
    /// Whether it would end a claim or a Helm release, after which anything could be deleted.
    pub(crate) lets_go: bool,
    pub(crate) second_person: Option<SecondPerson>,
}

impl Asked {
    pub(crate) fn absorb(&mut self, other: Self) {
        self.write = self.write.take().or(other.write);
        self.batch = self.batch.take().or(other.batch);
        self.destroys.extend(other.destroys);
        self.is_retried |= other.is_retried;
        self.is_a_preview |= other.is_a_preview;
        self.lets_go |= other.lets_go;
        self.second_person = self.second_person.max(other.second_person);
    }
}

/// Stored data: the object of a refused write.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Address {
    pub(crate) group: String,
    pub(crate) resource: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Address {
    pub(crate) fn of(target: &Target<'_>) -> Self {
        Self {
            group: target.group.to_string(),
            resource: target.resource.to_string(),
            namespace: target.namespace.to_string(),
            name: target.name.to_string(),
        }
    }

    pub(crate) fn target(&self) -> Target<'_> {
        Target {
            group: self.group.as_str().into(),
            resource: self.resource.as_str().into(),
            namespace: self.namespace.as_str().into(),
            name: self.name.as_str().into(),
        }
    }
}

/// Stored data. It holds no field's value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(crate) struct RefusedWrite {
    pub(crate) user: String,
    pub(crate) object: Address,
    /// The names of those that refused it.
    pub(crate) policies: Vec<String>,
    /// Such as `change spec.replicas of deployments.apps/web -n shop, held by argocd:shop`.
    pub(crate) summary: String,
    /// What an approval lets through: the write's own id, or the key of each object that it destroys.
    pub(crate) keys: Vec<String>,
    /// The names of the objects that go with it, and how many more there are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) destroys: Vec<String>,
    pub(crate) more: usize,
    /// Whether it deletes something, or ends a protection.
    pub(crate) is_destructive: bool,
    /// Whether a policy that refused it wants someone else than the writer to approve.
    pub(crate) takes_a_second_person: bool,
    /// Whether the writer tries again by itself.
    pub(crate) is_retried: bool,
    /// Whether it was only someone's dry run.
    pub(crate) is_a_trial: bool,
    /// Its first refusal, and its last to within two minutes.
    pub(crate) since: Timestamp,
    pub(crate) last: Timestamp,
    /// When it was last approved, and when its object was told to stay. A later refusal outdates
    /// both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approved: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kept: Option<Timestamp>,
}

impl RefusedWrite {
    fn bytes(&self) -> usize {
        let texts = self.keys.iter().chain(&self.destroys).chain(&self.policies);
        400 + self.user.len() + self.summary.len() + texts.map(|text| text.len() + 3).sum::<usize>()
    }

    pub(crate) fn was_approved(&self) -> bool {
        self.approved >= Some(self.last)
    }

    /// Whether it is a deletion that has been called off.
    pub(crate) fn was_kept(&self) -> bool {
        self.kept >= Some(self.last)
    }

    /// A deletion that is still being tried is waiting again as soon as its approval has ended.
    pub(crate) fn is_waiting(&self, now: Timestamp) -> bool {
        !self.is_a_trial
            && !self.was_kept()
            && (!self.was_approved() || self.is_a_waiting_deletion(now))
    }

    /// Whether it is a deletion that would go through by itself, if nothing refused it any more.
    pub(crate) fn is_a_waiting_deletion(&self, now: Timestamp) -> bool {
        self.is_destructive && self.is_retried && now.duration_since(self.last) < STILL_TRIED_FOR
    }
}

/// Stored data: one write, or all that one tool was refused in one go.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Request {
    pub(crate) id: String,
    /// Replicas write a note whole, so each has its own.
    pub(crate) replica: String,
    /// By a name that stays the same at each try.
    pub(crate) writes: BTreeMap<String, RefusedWrite>,
}

impl Request {
    pub(crate) fn last(&self) -> Timestamp {
        let times = self.writes.values().map(|write| write.last);
        times.max().unwrap_or_default()
    }

    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        now.duration_since(self.last()) > KEPT_FOR
    }

    /// The writes that an approval would let through.
    pub(crate) fn to_approve(&self) -> impl Iterator<Item = &RefusedWrite> {
        self.writes.values().filter(|write| !write.was_kept())
    }

    pub(crate) fn approved_at(&self, now: Timestamp) -> Self {
        let mut request = self.clone();
        for write in request.writes.values_mut() {
            write.approved = Some(now);
        }
        request
    }

    /// Whether it says no more than `earlier`, but that the same writes have been refused again.
    pub(crate) fn only_renews(&self, earlier: &Self) -> bool {
        self.writes.iter().all(|(name, write)| {
            earlier.writes.get(name).is_some_and(|known| {
                let renewed = RefusedWrite {
                    last: write.last,
                    ..known.clone()
                };
                renewed == *write && !known.was_approved() && !known.was_kept()
            })
        })
    }

    /// Whether another write of this size would be noted.
    pub(crate) fn has_room_for(&self, write: &RefusedWrite) -> bool {
        let used: usize = self.writes.values().map(RefusedWrite::bytes).sum();
        used + write.bytes() <= MAX_BYTES
    }

    /// Adds what `other` knows, which is the same request in another note.
    pub(crate) fn absorb(&mut self, other: &Self) {
        for (name, write) in &other.writes {
            let known = self
                .writes
                .entry(name.clone())
                .or_insert_with(|| write.clone());
            let since = known.since.min(write.since);
            let approved = known.approved.max(write.approved);
            let kept = known.kept.max(write.kept);
            if known.last < write.last {
                known.clone_from(write);
            }
            known.since = since;
            known.approved = approved;
            known.kept = kept;
        }
        let last = self.last();
        self.writes
            .retain(|_, write| last.duration_since(write.last) <= TOGETHER);
    }

    /// Whether nothing that is refused at `now` belongs with what it has.
    pub(crate) fn is_over(&self, now: Timestamp) -> bool {
        now.duration_since(self.last()) > TOGETHER
    }
}

/// All replicas' notes, by id.
pub(crate) fn merged<'n>(notes: impl Iterator<Item = &'n Request>) -> BTreeMap<String, Request> {
    let mut requests = BTreeMap::new();
    for note in notes {
        requests
            .entry(note.id.clone())
            .and_modify(|known: &mut Request| known.absorb(note))
            .or_insert_with(|| note.clone());
    }
    requests
}
