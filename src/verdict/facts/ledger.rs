//! What one write's verdict leaves for a later one's. All replicas share it, so it is stored in
//! Tenure's namespace. A verdict only reads the ledger and proposes amendments; the server stores
//! them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::clearance::{Clearance, Clearances};
use super::request::{self, Address, RefusedWrite, Request};
use super::tally::{Count, Tally, id_of};
use super::uninstall::RefusedUninstall;
use crate::fields::text::digest;
use crate::ownership::Holder;
use crate::policy::{Glob, Scope, Subjects, Target, UnlockSpec, User};

/// How long a note about a move counts once nobody is waiting for the object.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);

/// With an Unlock's uid, the name of the managedFields entry that lists the fields edited under it.
pub(crate) const KEPT_EDITS: &str = "tenure-unlock-";

/// A forced apply deletes as soon as it has been told that the object is invalid.
const DEFERRED_FOR: SignedDuration = SignedDuration::from_mins(2);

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

    fn is_about_the_same(&self, other: &Self) -> bool {
        self.uid == other.uid && self.policy == other.policy && self.holder == other.holder
    }
}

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
}

impl Section {
    pub(crate) const ALL: [Self; 8] = [
        Self::Disputes,
        Self::LetGo,
        Self::Grants,
        Self::Deletions,
        Self::Deferrals,
        Self::Clearances,
        Self::Uninstalls,
        Self::Requests,
    ];
}

/// The key of the grant for this version of an Unlock. An edit may yet fail, so the grant before it
/// has to stay.
pub(crate) fn grant_key(uid: &str, spec: &UnlockSpec) -> String {
    format!("grant-{}", digest(&json!([uid, spec]).to_string()))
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

/// A grant, ready to match.
#[derive(Debug)]
pub(crate) struct Granted {
    pub(crate) grant: Grant,
    pub(crate) subjects: Option<Subjects>,
    pub(crate) scope: Scope,
}

#[derive(Debug, Default)]
struct GrantIndex {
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

impl GrantIndex {
    fn of<'n>(notes: impl Iterator<Item = &'n Note>) -> Self {
        let mut index = Self::default();
        for note in notes {
            let Note::Grant(grant) = note else { continue };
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
    grants: Arc<GrantIndex>,
    counts: Arc<Counts>,
    deferrals: Arc<Deferrals>,
    pub(crate) clearances: Arc<Clearances>,
    pub(crate) uninstalls: Arc<Vec<RefusedUninstall>>,
    /// By id.
    pub(crate) requests: Arc<BTreeMap<String, Request>>,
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
            Section::Grants => self.grants = GrantIndex::of(notes).into(),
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

    /// The grants in `namespace` that may be for an object of this name.
    pub(crate) fn granted_for<'l>(
        &'l self,
        namespace: &str,
        name: &str,
    ) -> impl Iterator<Item = &'l Granted> + use<'l> {
        let by_name = self.grants.by_object.get(namespace);
        let positions = [name, ""].map(|name| by_name.and_then(|by_name| by_name.get(name)));
        positions
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|position| self.grants.all.get(*position))
    }

    pub(crate) fn grants(&self) -> impl Iterator<Item = &Grant> {
        let in_advance = self.grants.all.iter().map(|granted| &granted.grant);
        in_advance.chain(&self.grants.approvals)
    }

    pub(crate) fn has_approvals(&self) -> bool {
        !self.grants.approvals.is_empty()
    }

    pub(crate) fn may_approve_an_edit(&self, now: Timestamp) -> bool {
        let mut approvals = self.grants.approvals.iter();
        approvals.any(|grant| grant.is_open(now) && !grant.spec.is_for_deletions())
    }

    /// `key` is an id, an object's key, or the name of the entry that lists an approval's edits.
    pub(crate) fn approvals_of<'l>(
        &'l self,
        key: &str,
    ) -> impl Iterator<Item = &'l Grant> + use<'l> {
        let positions = self.grants.by_key.get(key).into_iter().flatten();
        positions.filter_map(|position| self.grants.approvals.get(*position))
    }

    pub(crate) fn open_approvals(&self, now: Timestamp) -> impl Iterator<Item = &Grant> {
        let approvals = self.grants.approvals.iter();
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

    /// The refused writes that nobody has approved, each with its request's id. Dry runs are left out.
    pub(crate) fn waiting(&self, now: Timestamp) -> impl Iterator<Item = (&str, &RefusedWrite)> {
        let requests = self
            .requests
            .values()
            .filter(move |one| !one.has_expired(now));
        let writes = requests.flat_map(|one| one.writes.values().map(|write| (&*one.id, write)));
        writes.filter(move |(_, write)| !write.is_a_trial && !self.approves(write, now))
    }

    fn approves(&self, write: &RefusedWrite, now: Timestamp) -> bool {
        let mut keys = write.keys.iter();
        keys.all(|key| self.approvals_of(key).any(|grant| grant.is_open(now)))
    }

    /// Whether a managedFields entry of this name belongs to an Unlock with a grant.
    pub(crate) fn keeps_edits_in(&self, entry: &str) -> bool {
        entry
            .strip_prefix(KEPT_EDITS)
            .is_some_and(|uid| self.grants.keeping_edits.contains_key(uid))
    }

    /// Whether a managedFields entry of this name lists the edits under an Unlock that has surely
    /// ended.
    pub(crate) fn has_ended(&self, entry: &str, now: Timestamp) -> bool {
        let Some(uid) = entry.strip_prefix(KEPT_EDITS) else {
            return false;
        };
        self.is_known
            && self
                .grants
                .keeping_edits
                .get(uid)
                .is_none_or(|until| *until <= now)
    }
}
