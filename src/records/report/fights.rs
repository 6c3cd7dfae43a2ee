//! Finding fights: two parties that keep reversing each other on one field or claim.
//!
//! Only writes that went through can be reversed, so a stream of refusals is no fight. A holder's
//! own writes leave no record, but show all the same: a field can be taken from a holder's entry
//! a second time only if the holder took it back in between. A write that the API server retries
//! seems to take it twice, but leaves the time in the holder's entry as it was. In the same way, a
//! field can be added a second time only if someone has removed it.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::unfolding::{SharedRecord, TimedRecord};
use crate::policy::{ConflictPolicy, Mode};
use crate::records::format::record::Record;
use crate::records::format::repeats::SAME_WRITE;
use crate::verdict::Reason;

/// How many reversals make a fight, with no longer pause between two writes than this.
#[derive(Clone, Copy)]
struct Pace {
    reversals: u64,
    pause: SignedDuration,
}

/// One change of mind is no fight. The pause is longer than the interval at which reconcilers
/// usually run.
const FAST: Pace = Pace {
    reversals: 2,
    pause: SignedDuration::from_hours(2),
};
/// Once on each day of a working week. The pause spans a weekend.
const SLOW: Pace = Pace {
    reversals: 4,
    pause: SignedDuration::from_hours(80),
};
/// How long the API server goes on with one request.
const MAX_RETRY: SignedDuration = SignedDuration::from_mins(1);
/// An entry's time has whole seconds, so within this the holder may have written again unseen.
pub(super) const JUST_WRITTEN: SignedDuration = SignedDuration::from_secs(2);
const MAX_TRACKED: usize = 20_000;
const MAX_SIDES: usize = 16;
/// How many writes to a field are held back, to be counted in order of time.
const REORDERED: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fight {
    pub(crate) object: String,
    /// A field's path, or `claim`.
    pub(crate) over: String,
    pub(crate) parties: BTreeSet<String>,
    pub(crate) reversals: u64,
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
    /// Whether it has pauses of hours or days.
    pub(crate) slow: bool,
    /// A record of each side that leaves any.
    #[serde(skip)]
    pub(crate) rounds: Vec<SharedRecord>,
}

impl Fight {
    pub(crate) fn between(&self) -> String {
        self.parties
            .iter()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(" and ")
    }

    pub(super) fn fiercest_first(&self, other: &Self) -> Ordering {
        let by_name = (&self.object, &self.over).cmp(&(&other.object, &other.over));
        other.reversals.cmp(&self.reversals).then(by_name)
    }

    /// Whether a next round could still come in time to count.
    pub(crate) fn goes_on(&self, now: Timestamp) -> bool {
        let pace = if self.slow { SLOW } else { FAST };
        now.duration_since(self.last) <= pace.pause
    }
}

/// Who wrote, and against which holder.
type Side = (String, String);

/// What a write does that it could not do twice, unless it was undone in between.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Takes,
    Adds,
    Neither,
}

#[derive(Clone, Copy)]
struct FieldWrite {
    time: Timestamp,
    /// A position in the track's sides.
    side: usize,
    effect: Effect,
    holder_wrote: Option<Timestamp>,
}

impl FieldWrite {
    /// Whether this follows `earlier` closely, with no write of the holder's in between.
    fn repeats(&self, earlier: &Self) -> bool {
        self.time.duration_since(earlier.time).abs() <= MAX_RETRY
            && self.holder_wrote == earlier.holder_wrote
            && self
                .holder_wrote
                .is_some_and(|wrote| earlier.time.duration_since(wrote) > JUST_WRITTEN)
    }
}

/// The writes to one field or claim.
#[derive(Default)]
struct Track {
    sides: Vec<Side>,
    /// The latest writes, in order of time. Replicas' logs are read one after the other.
    uncounted: VecDeque<FieldWrite>,
    latest: Option<FieldWrite>,
    fast: Reversals,
    slow: Reversals,
    /// By side. They are kept from the third write on, since it takes that many to make a fight.
    rounds: BTreeMap<usize, SharedRecord>,
}

/// A track's reversals, as counted at one pace.
#[derive(Default)]
struct Reversals {
    /// The side that wrote before the latest one did.
    before: Option<usize>,
    fighters: BTreeSet<usize>,
    count: u64,
    first: Timestamp,
    last: Timestamp,
}

impl Reversals {
    fn add(&mut self, write: FieldWrite, latest: Option<FieldWrite>, pace: Pace) {
        let Some(latest) =
            latest.filter(|latest| write.time.duration_since(latest.time).abs() <= pace.pause)
        else {
            self.before = None;
            if self.count < pace.reversals {
                *self = Self {
                    first: write.time,
                    ..Self::default()
                };
            }
            return;
        };
        let is_reversal = if write.side == latest.side {
            match write.effect {
                _ if write.effect != latest.effect => false,
                Effect::Takes => !write.repeats(&latest),
                // A removal leaves the holder's entry as it was, so only the time tells a retry.
                Effect::Adds => write.time.duration_since(self.first.max(self.last)) > SAME_WRITE,
                Effect::Neither => false,
            }
        } else {
            let side_before = self.before.replace(latest.side);
            side_before == Some(write.side)
        };
        if is_reversal {
            self.count += 1;
            self.last = write.time;
            self.fighters.extend([write.side, latest.side]);
        }
    }
}

impl Track {
    fn add(&mut self, timed: &TimedRecord, holder: &str, effect: Effect) {
        let record = &timed.record;
        let side = (record.party().to_owned(), holder.to_owned());
        let side = match self.sides.iter().position(|known| *known == side) {
            Some(known) => known,
            None if self.sides.len() == MAX_SIDES => return,
            None => {
                self.sides.push(side);
                self.sides.len() - 1
            }
        };
        let write = FieldWrite {
            time: timed.when.time,
            side,
            effect,
            holder_wrote: record.holder_wrote,
        };
        let position = self
            .uncounted
            .partition_point(|other| other.time <= write.time);
        self.uncounted.insert(position, write);
        if self.uncounted.len() > 2 {
            self.rounds.insert(side, record.clone());
        }
        self.count_all_but(REORDERED - 1);
    }

    fn count_all_but(&mut self, kept: usize) {
        while self.uncounted.len() > kept
            && let Some(write) = self.uncounted.pop_front()
        {
            let latest = self.latest.replace(write);
            self.fast.add(write, latest, FAST);
            self.slow.add(write, latest, SLOW);
        }
    }

    fn into_fight(mut self, object: String, over: String) -> Option<Fight> {
        self.count_all_but(0);
        let slow = self.slow.count >= SLOW.reversals && self.slow.count > self.fast.count;
        let reversals = if slow { &self.slow } else { &self.fast };
        if reversals.count < FAST.reversals {
            return None;
        }
        self.rounds
            .retain(|side, _| reversals.fighters.contains(side));
        Some(Fight {
            object,
            over,
            parties: self.parties(&reversals.fighters),
            reversals: reversals.count,
            first: reversals.first,
            last: reversals.last,
            slow,
            rounds: self.rounds.into_values().collect(),
        })
    }

    fn parties(&self, fighters: &BTreeSet<usize>) -> BTreeSet<String> {
        let sides = fighters.iter().filter_map(|side| self.sides.get(*side));
        let names: BTreeSet<_> = sides.flat_map(|(party, holder)| [party, holder]).collect();
        // `flux` says nothing that `flux:kustomization/a/b` does not.
        names
            .iter()
            .filter(|name| !names.iter().any(|other| is_instance_of(other, name)))
            .map(|name| (*name).clone())
            .collect()
    }

    /// The tracks that rank lowest are forgotten first.
    fn rank(&self) -> (u64, usize, Option<Timestamp>) {
        let latest = self.uncounted.back().map(|write| write.time);
        (self.slow.count, self.uncounted.len(), latest)
    }
}

fn is_instance_of(name: &str, manager: &str) -> bool {
    name.strip_prefix(manager)
        .is_some_and(|rest| rest.starts_with(':'))
}

/// By policy, object and field: each policy that sees a write records it in its own words.
#[derive(Default)]
pub(crate) struct Fights(HashMap<(String, String, String), Track>);

fn key_of(record: &Record<'_>, over: &str) -> (String, String, String) {
    (record.policy.to_string(), record.place(), over.to_owned())
}

impl Fights {
    pub(crate) fn add(&mut self, timed: &TimedRecord) {
        let record = &timed.record;
        if record.dry_run || !record.went_through() {
            return;
        }
        if matches!(record.reason, Reason::Takeover | Reason::HandedOver)
            && let Some(holder) = &record.holder
        {
            self.note(timed, "claim", holder, Effect::Neither);
        }
        for field in &record.fields {
            // Enforce defers a holder that repeats itself on a shared field, so each change to one
            // is meant.
            let is_shared =
                field.resolution == ConflictPolicy::Share && record.mode == Mode::Enforce;
            let effect = match (field.taken, field.added) {
                (true, _) => Effect::Takes,
                (_, true) => Effect::Adds,
                _ => Effect::Neither,
            };
            if record.reason == Reason::Unheld
                && let Some(holder) = &record.holder
            {
                self.note_a_free_field(timed, &field.path, holder, effect);
            } else if !field.holder.is_empty() && !is_shared && !record.is_uncontested() {
                self.note(timed, &field.path, &field.holder, effect);
            }
        }
    }

    /// Only an addition starts a track. A writer's own removal then shows that the holder did not
    /// remove it.
    fn note_a_free_field(&mut self, timed: &TimedRecord, over: &str, holder: &str, effect: Effect) {
        if effect == Effect::Adds {
            self.note(timed, over, holder, effect);
        } else if let Some(track) = self.0.get_mut(&key_of(&timed.record, over)) {
            track.add(timed, holder, effect);
        }
    }

    fn note(&mut self, timed: &TimedRecord, over: &str, holder: &str, effect: Effect) {
        if self.0.len() >= MAX_TRACKED {
            self.forget_the_quietest();
        }
        let track = self.0.entry(key_of(&timed.record, over)).or_default();
        track.add(timed, holder, effect);
    }

    fn forget_the_quietest(&mut self) {
        let mut ranks: Vec<_> = self.0.values().map(Track::rank).collect();
        let (_, median, _) = ranks.select_nth_unstable(MAX_TRACKED / 2);
        self.0.retain(|_, track| track.rank() > *median);
    }

    /// The fiercest first.
    pub(crate) fn found(self) -> Vec<Fight> {
        let mut fights: Vec<_> = self
            .0
            .into_iter()
            .filter_map(|((_, object, over), track)| track.into_fight(object, over))
            .collect();
        fights.sort_by(Fight::fiercest_first);
        let mut seen = BTreeSet::new();
        fights.retain(|fight| seen.insert((fight.object.clone(), fight.over.clone())));
        fights
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::records::Unfolder;

    /// The parties of each fight in sixty rounds of `writes`, `minutes` apart, which two replicas
    /// log in turn.
    fn fights(writes: &[Value], minutes: i64) -> Vec<String> {
        fights_in_logs(2, writes, minutes)
    }

    fn fights_in_logs(replicas: i64, writes: &[Value], minutes: i64) -> Vec<String> {
        let mut fights = Fights::default();
        let mut turns: Vec<_> = (0..)
            .zip(writes.iter().cycle().take(60 * writes.len()))
            .collect();
        turns.sort_by_key(|(turn, _)| turn % replicas);
        for (turn, write) in turns {
            let mut record = json!({
                "apiVersion": "",
                "kind": "Decision",
                "time": Timestamp::from_second(turn * minutes * 60).unwrap(),
                "policy": "p",
                "mode": "Warn",
                "verdict": "Deny",
                "reason": "FieldConflict",
                "operation": "UPDATE",
                "user": "alice",
                "object": {"name": "web"},
            });
            json_patch::merge(&mut record, write);
            let line = record.to_string();
            for timed in Unfolder::default().unfold(&serde_json::from_str(&line).unwrap()) {
                fights.add(&timed);
            }
        }
        fights
            .found()
            .into_iter()
            .map(|fight| {
                format!(
                    "{}: {}",
                    fight.over,
                    Vec::from_iter(fight.parties).join(" ")
                )
            })
            .collect()
    }

    #[test]
    fn a_field_is_taken_again_only_if_its_holder_may_have_written() {
        let fields = json!([{"path": "a", "holder": "flux", "resolution": "Error", "taken": true}]);
        let after = |second| json!({"fields": fields, "holderWrote": Timestamp::from_second(second).unwrap()});
        for (writes, minutes, count) in [
            (vec![after(-60)], 0, 0),
            (vec![after(-1)], 0, 1),
            // The API server's clock is behind.
            ((0..3).map(|second| after(second - 60)).collect(), 0, 1),
            // Taking a field back at the value that it has leaves the entry's time alone.
            (vec![after(-60)], 5, 1),
        ] {
            assert_eq!(fights(&writes, minutes).len(), count, "{writes:?}");
        }
    }

    #[test]
    fn a_key_is_added_again_only_if_someone_has_removed_it() {
        let key = |added| {
            let fields =
                json!([{"path": "a", "holder": "", "resolution": "Override", "added": added}]);
            json!({"verdict": "Allow", "reason": "Unheld", "holder": "op", "user": "mesh", "fields": fields})
        };
        assert_eq!(fights(&[key(true)], 1), ["a: mesh op"]);
        assert_eq!(fights(&[key(true)], 0), [""; 0]);
        assert_eq!(fights(&[key(false)], 1), [""; 0]);
        assert_eq!(fights_in_logs(1, &[key(true), key(false)], 1), [""; 0]);
    }

    #[test]
    fn a_fight_is_reversal_and_not_rate() {
        let field = |holder: &str, taken: bool| json!([{"path": "spec.replicas", "holder": holder, "resolution": "Error", "taken": taken}]);
        let takeover =
            |holder: &str| json!({"reason": "Takeover", "writer": "flux", "holder": holder});
        let hand_edit = json!({"fields": field("flux:a", true)});
        assert_eq!(
            fights(&[takeover("flux:a"), takeover("flux:b")], 1),
            ["claim: flux:a flux:b"]
        );
        assert_eq!(
            fights(std::slice::from_ref(&hand_edit), 1),
            ["spec.replicas: alice flux:a"]
        );
        assert_eq!(
            fights(std::slice::from_ref(&hand_edit), 24 * 60),
            ["spec.replicas: alice flux:a"]
        );
        let rivals = [
            json!({"writer": "a", "fields": field("b", false)}),
            json!({"writer": "b", "fields": field("a", false)}),
        ];
        assert_eq!(fights(&rivals, 1), ["spec.replicas: a b"]);
        let free = ["alice", "bob"]
            .map(|user| json!({"user": user, "reason": "Unlocked", "fields": field("", false)}));
        assert_eq!(fights(&free, 1), [""; 0]);
        let shared = json!([{"path": "a", "holder": "flux", "resolution": "Share", "taken": true}]);
        let shared = |mode| json!({"mode": mode, "verdict": "Allow", "reason": "Overridden", "fields": shared});
        assert_eq!(fights(&[shared("Audit")], 1), ["a: alice flux"]);
        for (writes, minutes) in [
            (shared("Enforce"), 1),
            (hand_edit, 7 * 24 * 60),
            (
                json!({"reason": "Ignored", "verdict": "Allow", "fields": field("flux:a", true)}),
                1,
            ),
            (takeover("flux:a"), 1),
            (json!({"fields": field("ops", false)}), 1),
            (
                json!({"mode": "Enforce", "fields": field("flux:a", true)}),
                1,
            ),
            (json!({"dryRun": true, "fields": field("flux:a", true)}), 1),
        ] {
            assert_eq!(
                fights(std::slice::from_ref(&writes), minutes),
                [""; 0],
                "{writes}"
            );
        }
    }
}
