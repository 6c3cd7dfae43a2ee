//! What one write's verdict leaves for a later one's. All replicas share it, so it is stored in
//! Tenure's namespace. A verdict only reads the ledger and proposes amendments; the server stores
//! them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::clearance::{Clearance, Clearances};
use super::grants::{Grant, Grants, KEPT_EDITS, grant_key};
use super::request::{self, RefusedWrite, Request};
use super::scale_notes::ScaleNotes;
use super::tally::{Count, Tally, id_of};
use super::uninstall::RefusedUninstall;
use crate::fields::text::digest;
use crate::ownership::{Holder, Identity};

/// How long a note about a move counts once nobody is waiting for the object.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);

/// A forced apply deletes as soon as it has been told that the object is invalid.
const DEFERRED_FOR: SignedDuration = SignedDuration::from_mins(2);

/// A sync writes its inventory once it has waited for its other objects.
const DEPARTED_FOR: SignedDuration = SignedDuration::from_mins(30);

/// One entry. Later releases must go on reading these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub(crate) enum Note {
    /// A reconciler was refused an object that another holds.
    Dispute(MoveRecord),
    /// The holder tried to prune an object during a dispute.
    LetGo(MoveRecord),
    Grant(Grant),
    /// What a holder has deleted lately, under a policy with a limit.
    Tally(Tally),
    /// One deletion, which is read as a tally of its own and no longer written.
    Deleted(WriteRecord),
    /// The same for one that the limit held back.
    HeldBack(WriteRecord),
    /// `/mutate` has patched a write that has not yet reached `/validate`.
    Deferred(WriteRecord),
    /// A deletion has passed, and with it all that it takes along.
    Clearance(Clearance),
    Uninstall(RefusedUninstall),
    /// What has been refused, and can be approved.
    Request(Request),
    Scale(ScaleNotes),
    Departure(Departure),
}

/// A Config Sync reconciler has tried to prune an object that another holds by now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Departure {
    pub(crate) reconciler: String,
    pub(crate) object: Identity,
    pub(crate) at: Timestamp,
}

impl Departure {
    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        now.duration_since(self.at) > DEPARTED_FOR
    }
}

/// A recent write to one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WriteRecord {
    pub(crate) policy: String,
    /// The holder that deleted, or the user who was deferred.
    pub(crate) by: String,
    pub(crate) uid: String,
    pub(crate) at: Timestamp,
}

/// An object that may be moving from its holder to a rival, under one policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MoveRecord {
    pub(crate) policy: String,
    pub(crate) holder: String,
    /// Empty for a cluster-scoped object.
    pub(crate) namespace: String,
    pub(crate) uid: String,
    /// Who asked for this object, or for another of the holder's.
    pub(crate) rival: String,
    pub(crate) at: Timestamp,
    /// Tenure has let the rival take the object. The note stays, because that write may yet have
    /// failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_handed_over: bool,
}

impl MoveRecord {
    pub(crate) fn age(&self, now: Timestamp) -> SignedDuration {
        now.duration_since(self.at)
    }

    pub(crate) fn is_about_the_same(&self, other: &Self) -> bool {
        self.uid == other.uid && self.policy == other.policy && self.holder == other.holder
    }
}

/// The notes of one section are indexed together, and have their own room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Section {
    Disputes,
    LetGo,
    Grants,
    Deletions,
    Deferrals,
    Clearances,
    Uninstalls,
    Requests,
    Scales,
    Departures,
}

impl Section {
    pub(crate) const ALL: [Self; 10] = [
        Self::Disputes,
        Self::LetGo,
        Self::Grants,
        Self::Deletions,
        Self::Deferrals,
        Self::Clearances,
        Self::Uninstalls,
        Self::Requests,
        Self::Scales,
        Self::Departures,
    ];
}

impl Note {
    pub(crate) fn section(&self) -> Section {
        match self {
            Self::Dispute(_) => Section::Disputes,
            Self::LetGo(_) => Section::LetGo,
            Self::Grant(_) => Section::Grants,
            Self::Tally(_) | Self::Deleted(_) | Self::HeldBack(_) => Section::Deletions,
            Self::Deferred(_) => Section::Deferrals,
            Self::Clearance(_) => Section::Clearances,
            Self::Uninstall(_) => Section::Uninstalls,
            Self::Request(_) => Section::Requests,
            Self::Scale(_) => Section::Scales,
            Self::Departure(_) => Section::Departures,
        }
    }

    /// Whose room it takes up in its section: a namespace's, a manager's or a user's.
    pub(crate) fn share(&self) -> &str {
        match self {
            Self::Dispute(record) | Self::LetGo(record) => &record.namespace,
            Self::Grant(grant) => &grant.namespace,
            Self::Tally(tally) => Holder::split(&tally.holder).0,
            Self::Deleted(write) | Self::HeldBack(write) | Self::Deferred(write) => &write.by,
            Self::Clearance(clearance) => &clearance.namespace,
            Self::Uninstall(uninstall) => uninstall.namespace(),
            Self::Scale(scale) => &scale.namespace,
            Self::Departure(departure) => &departure.reconciler,
            Self::Request(request) => request
                .writes
                .values()
                .next()
                .map_or("", |write| &write.user),
        }
    }

    /// What is stored when this is added under the key of `earlier`.
    pub(crate) fn after(&self, earlier: Option<&Self>) -> Self {
        match (self, earlier) {
            (Self::Tally(tally), Some(Self::Tally(earlier))) => Self::Tally(tally.after(earlier)),
            (Self::Request(request), Some(Self::Request(earlier))) => {
                let mut all = request.clone();
                all.absorb(earlier);
                Self::Request(all)
            }
            _ => self.clone(),
        }
    }

    fn as_a_tally(&self) -> Option<Tally> {
        let of = |write: &WriteRecord| Tally::new(&write.policy, write.by.clone());
        match self {
            Self::Tally(tally) => Some(tally.clone()),
            Self::Deleted(write) => Some(of(write).with_deletion(id_of(&write.uid), 1, write.at)),
            Self::HeldBack(write) => Some(of(write).with_refusal(id_of(&write.uid), write.at)),
            _ => None,
        }
    }

    /// What its key starts with.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Dispute(_) => "dispute",
            Self::LetGo(_) => "let-go",
            Self::Grant(_) => "grant",
            Self::Tally(_) => "tally",
            Self::Deleted(_) => "deleted",
            Self::HeldBack(_) => "held-back",
            Self::Deferred(_) => "deferred",
            Self::Clearance(_) => "clearance",
            Self::Uninstall(_) => "uninstall",
            Self::Request(_) => "request",
            Self::Scale(_) => "scale",
            Self::Departure(_) => "departure",
        }
    }

    /// Its name in the ledger. A note replaces the one of the same name.
    pub(crate) fn key(&self) -> String {
        let identity = match self {
            Self::Dispute(record) | Self::LetGo(record) => {
                json!([record.policy, record.holder, record.uid])
            }
            Self::Deleted(write) | Self::HeldBack(write) | Self::Deferred(write) => {
                json!([write.policy, write.by, write.uid])
            }
            Self::Tally(tally) => json!([tally.policy, tally.holder, tally.replica]),
            Self::Clearance(clearance) => json!([clearance.policy, clearance.first]),
            Self::Uninstall(uninstall) => json!([uninstall.release, uninstall.by]),
            Self::Request(request) => json!([request.id, request.replica]),
            Self::Scale(scale) => json!([scale.uid]),
            Self::Departure(departure) => json!([departure.reconciler, departure.object]),
            Self::Grant(grant) => return grant_key(&grant.uid, &grant.spec),
        };
        format!("{}-{}", self.kind(), digest(&identity.to_string()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Amendment {
    Add(Note),
    Remove(Note),
}

impl Amendment {
    pub(crate) fn counts_a_deletion(&self) -> bool {
        matches!(self, Self::Add(Note::Tally(tally)) if tally.has_deletions())
    }

    /// Whether it would be untrue of a write that is refused.
    pub(crate) fn presumes_a_deletion(&self) -> bool {
        self.counts_a_deletion() || matches!(self, Self::Add(Note::Clearance(_)))
    }
}

/// Notes of one kind about moves.
#[derive(Debug, Default)]
pub(crate) struct MoveRecords {
    by_uid: BTreeMap<String, Vec<MoveRecord>>,
    /// Those that have not ended in a hand-over, latest first.
    by_holder: BTreeMap<String, Vec<MoveRecord>>,
}

impl MoveRecords {
    fn of<'n>(notes: impl Iterator<Item = &'n Note>) -> Self {
        let mut all = Self::default();
        for note in notes {
            let (Note::Dispute(record) | Note::LetGo(record)) = note else {
                continue;
            };
            all.by_uid
                .entry(record.uid.clone())
                .or_default()
                .push(record.clone());
            if !record.is_handed_over {
                all.by_holder
                    .entry(record.holder.clone())
                    .or_default()
                    .push(record.clone());
            }
        }
        for records in all.by_holder.values_mut() {
            records.sort_by_key(|record| Reverse(record.at));
        }
        all
    }

    pub(crate) fn about(&self, uid: &str) -> &[MoveRecord] {
        self.by_uid.get(uid).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn with_holder(&self, holder: &str) -> &[MoveRecord] {
        self.by_holder.get(holder).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &MoveRecord> {
        self.by_uid.values().flatten()
    }
}

/// By policy, and there by holder.
type Counts = BTreeMap<String, BTreeMap<String, Count>>;

fn counts_of<'n>(notes: impl Iterator<Item = &'n Note>) -> Counts {
    let mut tallies: Vec<_> = notes.filter_map(Note::as_a_tally).collect();
    tallies.sort_by(|a, b| (&a.policy, &a.holder).cmp(&(&b.policy, &b.holder)));
    let mut counts = Counts::new();
    for alike in tallies.chunk_by(|a, b| a.policy == b.policy && a.holder == b.holder) {
        let Some(first) = alike.first() else { continue };
        counts
            .entry(first.policy.clone())
            .or_default()
            .insert(first.holder.clone(), Count::of(alike));
    }
    counts
}

/// By the object's uid.
type Deferrals = BTreeMap<String, Vec<WriteRecord>>;

fn deferrals_of<'n>(notes: impl Iterator<Item = &'n Note>) -> Deferrals {
    let mut deferrals = Deferrals::new();
    for note in notes {
        if let Note::Deferred(write) = note {
            deferrals
                .entry(write.uid.clone())
                .or_default()
                .push(write.clone());
        }
    }
    deferrals
}

/// A copy shares its sections, so that a new note costs only its own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    /// False where there is no cluster, or the ledger cannot be read.
    pub(crate) is_known: bool,
    /// True for a replica's copy, which may be behind what another replica has noted.
    pub(crate) is_a_replicas: bool,
    pub(crate) disputes: Arc<MoveRecords>,
    pub(crate) let_go: Arc<MoveRecords>,
    pub(crate) grants: Arc<Grants>,
    counts: Arc<Counts>,
    deferrals: Arc<Deferrals>,
    pub(crate) clearances: Arc<Clearances>,
    pub(crate) uninstalls: Arc<Vec<RefusedUninstall>>,
    /// By id.
    pub(crate) requests: Arc<BTreeMap<String, Request>>,
    /// By the object's uid.
    pub(crate) scales: Arc<BTreeMap<String, ScaleNotes>>,
    pub(crate) departures: Arc<Vec<Departure>>,
}

impl Ledger {
    pub(crate) fn unknown() -> &'static Self {
        static UNKNOWN: LazyLock<Ledger> = LazyLock::new(Ledger::default);
        &UNKNOWN
    }

    pub(crate) fn of(notes: impl IntoIterator<Item = Note>) -> Self {
        let notes: Vec<_> = notes.into_iter().collect();
        let mut ledger = Self {
            is_known: true,
            ..Self::default()
        };
        for section in Section::ALL {
            ledger.replace(
                section,
                notes.iter().filter(|note| note.section() == section),
            );
        }
        ledger
    }

    /// Makes `notes` all that the section holds.
    pub(crate) fn replace<'n>(&mut self, section: Section, notes: impl Iterator<Item = &'n Note>) {
        match section {
            Section::Disputes => self.disputes = MoveRecords::of(notes).into(),
            Section::LetGo => self.let_go = MoveRecords::of(notes).into(),
            Section::Grants => {
                let all = notes.filter_map(|note| match note {
                    Note::Grant(grant) => Some(grant),
                    _ => None,
                });
                self.grants = Grants::of(all).into();
            }
            Section::Departures => {
                let all = notes.filter_map(|note| match note {
                    Note::Departure(departure) => Some(departure.clone()),
                    _ => None,
                });
                self.departures = Arc::new(all.collect());
            }
            Section::Scales => {
                let all = notes.filter_map(|note| match note {
                    Note::Scale(scale) => Some((scale.uid.clone(), scale.clone())),
                    _ => None,
                });
                self.scales = Arc::new(all.collect());
            }
            Section::Deletions => self.counts = counts_of(notes).into(),
            Section::Deferrals => self.deferrals = deferrals_of(notes).into(),
            Section::Clearances => {
                let all = notes.filter_map(|note| match note {
                    Note::Clearance(clearance) => Some(clearance.clone()),
                    _ => None,
                });
                self.clearances = Clearances::of(all.collect()).into();
            }
            Section::Uninstalls => {
                let all = notes.filter_map(|note| match note {
                    Note::Uninstall(uninstall) => Some(uninstall.clone()),
                    _ => None,
                });
                self.uninstalls = Arc::new(all.collect());
            }
            Section::Requests => {
                let all = notes.filter_map(|note| match note {
                    Note::Request(request) => Some(request),
                    _ => None,
                });
                self.requests = request::merged(all).into();
            }
        }
    }

    /// Whether `note` counts for nothing any more. Time alone never ends a dispute that is still
    /// open.
    pub(crate) fn has_expired(&self, note: &Note, now: Timestamp) -> bool {
        match note {
            Note::Dispute(record) => Self::is_closed(record, now),
            Note::LetGo(record) => self.is_forgotten(record, now),
            Note::Grant(grant) => !grant.is_open(now),
            Note::Tally(tally) => tally.has_expired(now),
            Note::Deleted(_) | Note::HeldBack(_) => {
                note.as_a_tally().is_none_or(|tally| tally.has_expired(now))
            }
            Note::Deferred(write) => now.duration_since(write.at) > DEFERRED_FOR,
            Note::Clearance(clearance) => clearance.until <= now,
            Note::Uninstall(uninstall) => uninstall.has_expired(now),
            Note::Request(request) => request.has_expired(now),
            Note::Scale(scale) => scale.has_expired(now),
            Note::Departure(departure) => departure.has_expired(now),
        }
    }

    pub(crate) fn count(&self, policy: &str, holder: &str) -> &Count {
        static NOTHING: LazyLock<Count> = LazyLock::new(Count::default);
        self.counts
            .get(policy)
            .and_then(|by_holder| by_holder.get(holder))
            .unwrap_or(&NOTHING)
    }

    /// Whether a deletion that `amendments` count was judged by a count that has changed since
    /// `earlier`.
    pub(crate) fn has_counted_since(&self, earlier: &Self, amendments: &[Amendment]) -> bool {
        amendments.iter().any(|amendment| match amendment {
            Amendment::Add(Note::Tally(tally)) if tally.has_deletions() => {
                let count = self.count(&tally.policy, &tally.holder);
                !count.has_the_same_deletions(earlier.count(&tally.policy, &tally.holder))
            }
            _ => false,
        })
    }

    pub(crate) fn deferrals_of<'l>(
        &'l self,
        uid: &str,
        now: Timestamp,
    ) -> impl Iterator<Item = &'l WriteRecord> + use<'l> {
        self.deferrals
            .get(uid)
            .into_iter()
            .flatten()
            .filter(move |write| now.duration_since(write.at) <= DEFERRED_FOR)
    }

    pub(crate) fn is_closed(dispute: &MoveRecord, now: Timestamp) -> bool {
        dispute.is_handed_over && dispute.age(now) > KEPT_FOR
    }

    pub(crate) fn is_forgotten(&self, let_go: &MoveRecord, now: Timestamp) -> bool {
        let is_awaited = |dispute: &MoveRecord| {
            dispute.is_about_the_same(let_go) && !Self::is_closed(dispute, now)
        };
        let_go.age(now) > KEPT_FOR && !self.disputes.about(&let_go.uid).iter().any(is_awaited)
    }

    /// The refused writes that nobody has answered, each with its request's id. Dry runs are left out.
    pub(crate) fn waiting(&self, now: Timestamp) -> impl Iterator<Item = (&str, &RefusedWrite)> {
        let requests = self
            .requests
            .values()
            .filter(move |one| !one.has_expired(now));
        let writes = requests.flat_map(|one| one.writes.values().map(|write| (&*one.id, write)));
        writes.filter(move |(_, write)| write.is_waiting(now) && !self.approves(write, now))
    }

    fn approves(&self, write: &RefusedWrite, now: Timestamp) -> bool {
        let mut keys = write.keys.iter();
        keys.all(|key| {
            self.grants
                .approvals_of(key)
                .any(|grant| grant.is_open(now))
        })
    }

    /// Whether a managedFields entry of this name lists the edits under an Unlock that has surely
    /// ended.
    pub(crate) fn has_ended(&self, entry: &str, now: Timestamp) -> bool {
        let end = self.grants.end_of_kept_edits(entry);
        self.is_known && entry.starts_with(KEPT_EDITS) && end.is_none_or(|until| until <= now)
    }
}
