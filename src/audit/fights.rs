//! Finding fights: two parties that keep reversing each other on one field or claim.
//!
//! Only writes that went through can be reversed, so a stream of refusals is no fight. A holder's
//! own writes leave no record, but show all the same: a field can be taken from a holder's entry
//! a second time only if the holder took it back in between.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::Record;
use crate::verdict::Reason;

/// One change of mind is no fight.
const MIN_REVERSALS: u64 = 2;
/// Longer than the interval at which reconcilers usually run.
const MAX_PAUSE: SignedDuration = SignedDuration::from_hours(2);
const MAX_TRACKED: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fight {
    pub(crate) object: String,
    /// A field's path, or `claim`.
    pub(crate) over: String,
    pub(crate) parties: BTreeSet<String>,
    pub(crate) reversals: u64,
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
}

/// Who wrote, and against which holder.
type Side = (String, String);

struct Track {
    fight: Fight,
    latest: Side,
    before: Option<Side>,
    was_taken: bool,
}

/// By policy, object and field: each policy that sees a write records it in its own words.
#[derive(Default)]
pub(crate) struct Fights(HashMap<(String, String, String), Track>);

impl Fights {
    pub(crate) fn add(&mut self, record: &Record<'_>) {
        if record.dry_run || !record.went_through() {
            return;
        }
        if let (Reason::Takeover | Reason::HandedOver, Some(holder)) = (record.reason, &record.holder) {
            self.note(record, "claim", holder, false);
        }
        for field in &record.fields {
            self.note(record, &field.path, &field.holder, field.taken);
        }
    }

    fn note(&mut self, record: &Record<'_>, over: &str, holder: &str, is_taken: bool) {
        if self.0.len() >= MAX_TRACKED {
            self.forget_the_quietest();
        }
        let (object, time) = (record.object.to_string(), record.time);
        let side = (record.party().to_owned(), holder.to_owned());
        let fight = || Fight {
            object: object.clone(),
            over: over.to_owned(),
            parties: BTreeSet::new(),
            reversals: 0,
            first: time,
            last: time,
        };
        let track = self.0.entry((record.policy.to_string(), object.clone(), over.to_owned()));
        let track =
            track.or_insert_with(|| Track { fight: fight(), latest: side.clone(), before: None, was_taken: false });
        if time.duration_since(track.fight.last).abs() > MAX_PAUSE {
            (track.before, track.was_taken) = (None, false);
            if track.fight.reversals < MIN_REVERSALS {
                track.fight = fight();
            }
        }
        let is_same_side = side == track.latest;
        if if is_same_side { is_taken && track.was_taken } else { track.before.as_ref() == Some(&side) } {
            track.fight.reversals += 1;
            let sides = [&side, &track.latest].map(|(party, holder)| [party.clone(), holder.clone()]);
            track
                .fight
                .parties
                .extend(sides.into_iter().flatten().take(8_usize.saturating_sub(track.fight.parties.len())));
        }
        if !is_same_side {
            track.before = Some(std::mem::replace(&mut track.latest, side));
        }
        (track.was_taken, track.fight.last) = (is_taken, time);
    }

    fn forget_the_quietest(&mut self) {
        let rank = |track: &Track| (track.fight.reversals, track.fight.last);
        let mut ranks: Vec<_> = self.0.values().map(rank).collect();
        let median = *ranks.select_nth_unstable(MAX_TRACKED / 2).1;
        self.0.retain(|_, track| rank(track) > median);
    }

    /// The fiercest first.
    pub(crate) fn found(&self) -> Vec<Fight> {
        let mut fights: Vec<_> = self
            .0
            .values()
            .map(|track| &track.fight)
            .filter(|fight| fight.reversals >= MIN_REVERSALS)
            .cloned()
            .collect();
        fights.sort_by(|a, b| (b.reversals, &a.object, &a.over).cmp(&(a.reversals, &b.object, &b.over)));
        let mut seen = BTreeSet::new();
        fights.retain(|fight| seen.insert((fight.object.clone(), fight.over.clone())));
        for fight in &mut fights {
            // `flux` says nothing that `flux:kustomization/a/b` does not.
            let all = fight.parties.clone();
            fight.parties.retain(|party| {
                !all.iter().any(|other| other.strip_prefix(party).is_some_and(|rest| rest.starts_with(':')))
            });
        }
        fights
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The parties of each fight in six rounds of `writes`, `minutes` apart.
    fn fights(writes: &[Value], minutes: i64) -> Vec<String> {
        let mut fights = Fights::default();
        for (turn, write) in (0..).zip(writes.iter().cycle().take(6 * writes.len())) {
            let mut record = json!({"apiVersion": "", "kind": "Decision", "time": Timestamp::from_second(turn * minutes * 60).unwrap(), "policy": "p",
                "mode": "Warn", "verdict": "Deny", "reason": "FieldConflict", "operation": "UPDATE", "user": "alice", "object": {"name": "web"}});
            json_patch::merge(&mut record, write);
            fights.add(&serde_json::from_str(&record.to_string()).unwrap());
        }
        fights
            .found()
            .into_iter()
            .map(|fight| format!("{}: {}", fight.over, Vec::from_iter(fight.parties).join(" ")))
            .collect()
    }

    #[test]
    fn a_fight_is_reversal_and_not_rate() {
        let field = |holder: &str, taken: bool| json!([{"path": "spec.replicas", "holder": holder, "resolution": "Error", "taken": taken}]);
        let takeover = |holder: &str| json!({"reason": "Takeover", "writer": "flux", "holder": holder});
        let hand_edit = json!({"fields": field("flux:a", true)});
        assert_eq!(fights(&[takeover("flux:a"), takeover("flux:b")], 1), ["claim: flux:a flux:b"]);
        assert_eq!(fights(std::slice::from_ref(&hand_edit), 1), ["spec.replicas: alice flux:a"]);
        let rivals =
            [json!({"writer": "a", "fields": field("b", false)}), json!({"writer": "b", "fields": field("a", false)})];
        assert_eq!(fights(&rivals, 1), ["spec.replicas: a b"]);
        for (writes, minutes) in [
            (hand_edit, 24 * 60),
            (takeover("flux:a"), 1),
            (json!({"fields": field("ops", false)}), 1),
            (json!({"mode": "Enforce", "fields": field("flux:a", true)}), 1),
            (json!({"dryRun": true, "fields": field("flux:a", true)}), 1),
        ] {
            assert_eq!(fights(std::slice::from_ref(&writes), minutes), [""; 0], "{writes}");
        }
    }
}
