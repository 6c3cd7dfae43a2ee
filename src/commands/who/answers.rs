//! What the verdict says of a change to each field.

use std::collections::btree_map::{BTreeMap, Values};
use std::ops::Bound::{Included, Unbounded};

use serde::Serialize;
use serde_json::{Value, json};

use super::yaml::Field;
use crate::fields::manifest::is_never_held;
use crate::fields::{FieldPath, PathStep};
use crate::ownership::{Holder, Policy};
use crate::policy::{ConflictPolicy, Mode, User};
use crate::simulator::{Admission, Judgement, Requester, Simulated, SimulatedWrite, StoredObject};
use crate::verdict::{Conflict, Reason, Verdict};

const FIELD_MANAGER: &str = "tenure-who";

/// What becomes of one user's write, from the mildest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum WriteOutcome {
    #[default]
    Allowed,
    /// It goes through under `Audit`, and would not under `Enforce`.
    Recorded,
    /// The same under `Warn`.
    Warned,
    Deferred,
    /// What it depends on could not be read.
    Unknown,
    Refused,
}

impl WriteOutcome {
    fn of(finding: &Judgement<'_>, conflict: Option<&Conflict<'_>>) -> Self {
        if finding.is_undecided {
            return Self::Unknown;
        }
        if finding.verdict == Verdict::Allow {
            return Self::Allowed;
        }
        let resolution = match conflict {
            Some(conflict) => Some(conflict.resolution),
            // With no conflict on any field, the write is refused as a whole.
            None if finding.conflicts.is_empty() => Some(ConflictPolicy::Error),
            None => None,
        };
        match (resolution, finding.mode) {
            (None | Some(ConflictPolicy::Override | ConflictPolicy::Share), _) => Self::Allowed,
            (_, Mode::Audit) => Self::Recorded,
            (_, Mode::Warn) => Self::Warned,
            (Some(ConflictPolicy::Defer), Mode::Enforce) => Self::Deferred,
            (Some(ConflictPolicy::Error), Mode::Enforce) => Self::Refused,
        }
    }
}

/// What a change by a person who is no manager runs into.
#[derive(Clone)]
pub(super) struct FieldHold<'p> {
    pub(super) policy: &'p Policy,
    pub(super) holder: Holder<'p>,
    pub(super) reason: Reason,
    pub(super) resolution: ConflictPolicy,
    /// Nothing where the write is refused as a whole.
    pub(super) path: Option<FieldPath>,
}

impl<'p> FieldHold<'p> {
    fn of(finding: &Judgement<'p>, conflict: Option<&Conflict<'p>>) -> Option<Self> {
        let Judgement {
            policy,
            verdict,
            reason,
            ..
        } = *finding;
        let is_refused_whole =
            verdict == Verdict::Deny && finding.conflicts.is_empty() && reason != Reason::Undecided;
        let (holder, resolution) = match conflict {
            Some(conflict) => (conflict.holder.clone(), conflict.resolution),
            None if is_refused_whole => (finding.holder.clone()?, ConflictPolicy::Error),
            None => return None,
        };
        Some(Self {
            policy,
            holder,
            reason,
            resolution,
            path: conflict.map(|conflict| conflict.path.clone()),
        })
    }
}

#[derive(Clone, Default)]
pub(super) struct FieldAnswer<'p> {
    pub(super) hold: Option<FieldHold<'p>>,
    /// Why the verdict could not tell.
    pub(super) undecided: Option<String>,
    /// These two are for the user who was asked about.
    pub(super) outcome: Option<WriteOutcome>,
    pub(super) is_unlocked: bool,
}

pub(super) struct Questions<'p, 'a> {
    pub(super) object: &'a Value,
    pub(super) stored: StoredObject,
    pub(super) for_anyone: Admission<'p, 'a>,
    /// Nothing if the policies are not known.
    pub(super) for_the_user: Option<Admission<'p, 'a>>,
    pub(super) user: Option<&'a User<'static>>,
}

impl<'p> Questions<'p, '_> {
    /// One answer for each field.
    pub(super) fn ask(&self, fields: &[Field]) -> Simulated<Vec<FieldAnswer<'p>>> {
        let uncontested = FieldAnswer {
            outcome: self.user.is_some().then(|| self.unless_contested()),
            ..FieldAnswer::default()
        };
        let mut answers = vec![uncontested; fields.len()];
        // Judging takes time linear in the object, so fields share an update where they can. A
        // change to a tracking label is ruled on before any other, and a changed key would hide its
        // item's other fields.
        let mut together = Vec::new();
        for (field, answer) in fields.iter().zip(&mut answers) {
            if is_never_held(field.path.steps()) {
                continue;
            }
            if field.path.starts_with(&["metadata"]) || is_key(&field.path) {
                self.try_changing(&mut [(field, answer)], true)?;
            } else {
                together.push((field, answer));
            }
        }
        self.try_changing(&mut together, false)?;
        Ok(answers)
    }

    /// What becomes of a deletion, and what stands in its way besides the claim. Without a user, it
    /// is asked for a person who is no manager.
    pub(super) fn ask_about_deletion(&self) -> Simulated<(WriteOutcome, Vec<String>)> {
        let Some(admission) = self.for_the_user else {
            return Ok((WriteOutcome::Unknown, Vec::new()));
        };
        let writer = writing_as(self.user.cloned().unwrap_or_default());
        let played = admission.play(&self.stored, SimulatedWrite::Delete, &writer)?;
        let mut outcome = WriteOutcome::Allowed;
        let mut obstacles = Vec::new();
        for finding in &played.findings {
            outcome = outcome.max(WriteOutcome::of(finding, None));
            if finding.verdict == Verdict::Deny
                && !matches!(finding.reason, Reason::Claimed | Reason::Undecided)
            {
                obstacles.push(self.obstacle(finding));
            }
        }
        Ok((outcome, obstacles))
    }

    fn obstacle(&self, finding: &Judgement<'_>) -> String {
        if self.user.is_none() && finding.reason == Reason::Contains && !finding.is_undecided {
            let contents = finding.cause.as_deref().unwrap_or_default();
            format!("its deletion would destroy {contents} [Contains]")
        } else {
            format!("{} [{}]", finding.summary, finding.reason)
        }
    }

    fn unless_contested(&self) -> WriteOutcome {
        if self.for_the_user.is_some() {
            WriteOutcome::Allowed
        } else {
            WriteOutcome::Unknown
        }
    }

    fn as_the_user(&self, change: SimulatedWrite<'_>) -> Simulated<Vec<Judgement<'p>>> {
        let (Some(admission), Some(user)) = (self.for_the_user, self.user) else {
            return Ok(Vec::new());
        };
        let played = admission.play(&self.stored, change, &writing_as(user.clone()))?;
        Ok(played.findings)
    }

    fn try_changing(
        &self,
        asked: &mut [(&Field, &mut FieldAnswer<'p>)],
        is_alone: bool,
    ) -> Simulated<()> {
        let mut edited = self.object.clone();
        for (field, _) in &*asked {
            edit(&mut edited, field);
        }
        let change = SimulatedWrite::Update(&edited);
        let anyone = writing_as(User::default());
        let played = self.for_anyone.play(&self.stored, change, &anyone)?;
        for finding in played.findings {
            let conflicts = ConflictsByPath::of(&finding, is_alone);
            for (field, answer) in &mut *asked {
                let holds = FieldHold::of(&finding, conflicts.about(field))
                    .into_iter()
                    .chain(answer.hold.take());
                answer.hold = holds.max_by_key(|hold| hold.resolution.strictness());
                if finding.reason == Reason::Undecided {
                    answer.undecided.clone_from(&finding.cause);
                }
            }
        }
        for finding in self.as_the_user(change)? {
            let conflicts = ConflictsByPath::of(&finding, is_alone);
            for (field, answer) in &mut *asked {
                let outcome = WriteOutcome::of(&finding, conflicts.about(field));
                answer.outcome = answer.outcome.max(Some(outcome));
                answer.is_unlocked |= finding.reason == Reason::Unlocked;
            }
        }
        Ok(())
    }
}

fn writing_as(user: User<'static>) -> Requester {
    Requester {
        user,
        field_manager: FIELD_MANAGER.to_owned(),
    }
}

/// Whether changing the field makes its list item another item.
fn is_key(path: &FieldPath) -> bool {
    match path.steps() {
        [.., PathStep::Key(keys), PathStep::Field(name)] => keys.iter().any(|(key, _)| key == name),
        steps => matches!(steps.last(), Some(PathStep::Value(_))),
    }
}

/// Gives the field another value that is no shorter, since the size of an object can matter.
fn edit(object: &mut Value, field: &Field) {
    let found = field
        .place
        .iter()
        .try_fold(object, |value, step| match step {
            PathStep::Field(name) => value.get_mut(name.as_str()),
            PathStep::Index(position) => value.get_mut(position),
            _ => None,
        });
    let Some(value) = found else { return };
    let other = Value::from("x".repeat(value.to_string().len() + 1));
    *value = match value {
        Value::Object(_) => json!({FIELD_MANAGER: other}),
        Value::Array(_) => json!([other]),
        _ => other,
    };
}

/// One finding's conflicts.
struct ConflictsByPath<'f, 'p> {
    conflicts: BTreeMap<&'f [PathStep], &'f Conflict<'p>>,
    /// Whether the write changed one field, so that every conflict is about it.
    is_alone: bool,
}

impl<'f, 'p> ConflictsByPath<'f, 'p> {
    fn of(finding: &'f Judgement<'p>, is_alone: bool) -> Self {
        // Of several conflicts on one path, the map keeps the last, which is then the strictest.
        let mut sorted = Vec::from_iter(&finding.conflicts);
        sorted.sort_by_key(|conflict| conflict.resolution.strictness());
        let conflicts = sorted
            .into_iter()
            .map(|conflict| (conflict.path.steps(), conflict))
            .collect();
        Self {
            conflicts,
            is_alone,
        }
    }

    /// The strictest. Of two that are as strict, the one on the field itself says more, and `max`
    /// takes the last.
    fn about(&self, field: &Field) -> Option<&'f Conflict<'p>> {
        let steps = field.path.steps();
        let anywhere = if self.is_alone {
            self.conflicts.values()
        } else {
            Values::default()
        };
        let around = (1..steps.len()).filter_map(|length| self.conflicts.get(steps.get(..length)?));
        let within = self
            .conflicts
            .range::<[PathStep], _>((Included(steps), Unbounded))
            .take_while(|(path, _)| path.starts_with(steps))
            .map(|(_, conflict)| conflict);
        anywhere
            .chain(around)
            .chain(within)
            .copied()
            .max_by_key(|conflict| conflict.resolution.strictness())
    }
}
