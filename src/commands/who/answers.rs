//! What the verdict says of a change to each field.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

use serde::Serialize;
use serde_json::{Value, json};

use super::yaml::Field;
use crate::fields::manifest::is_never_held;
use crate::fields::{FieldPath, Step};
use crate::ownership::{Holder, Policy};
use crate::policy::{ConflictPolicy, Mode, User};
use crate::simulator::{Admission, Change, Judgement, Simulated, Stored, Writer};
use crate::verdict::{Conflict, Reason, Verdict};

const FIELD_MANAGER: &str = "tenure-who";

/// What becomes of one user's write, from the mildest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Outcome {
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

impl Outcome {
    fn of(finding: &Judgement<'_>, conflict: Option<&Conflict<'_>>) -> Self {
        let of_all = finding
            .conflicts
            .is_empty()
            .then_some(ConflictPolicy::Error);
        match (
            conflict.map(|conflict| conflict.resolution).or(of_all),
            finding.mode,
        ) {
            _ if finding.is_undecided => Self::Unknown,
            _ if finding.verdict == Verdict::Allow => Self::Allowed,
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
pub(super) struct Hold<'p> {
    pub(super) policy: &'p Policy,
    pub(super) holder: Holder<'p>,
    pub(super) reason: Reason,
    pub(super) resolution: ConflictPolicy,
    /// Nothing where the write is refused as a whole.
    pub(super) path: Option<FieldPath>,
}

impl<'p> Hold<'p> {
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
            None => (
                finding.holder.clone().filter(|_| is_refused_whole)?,
                ConflictPolicy::Error,
            ),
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
pub(super) struct Answer<'p> {
    pub(super) hold: Option<Hold<'p>>,
    /// Why the verdict could not tell.
    pub(super) undecided: Option<String>,
    /// These two are for the user who was asked about.
    pub(super) outcome: Option<Outcome>,
    pub(super) is_unlocked: bool,
}

pub(super) struct Questions<'p, 'a> {
    pub(super) object: &'a Value,
    pub(super) stored: Stored,
    pub(super) for_anyone: Admission<'p, 'a>,
    /// Nothing if the policies are not known.
    pub(super) for_the_user: Option<Admission<'p, 'a>>,
    pub(super) user: Option<&'a User<'static>>,
}

impl<'p> Questions<'p, '_> {
    /// One answer for each field.
    pub(super) fn ask(&self, fields: &[Field]) -> Simulated<Vec<Answer<'p>>> {
        let outcome = self.user.map(|_| self.unless_contested());
        let mut answers = vec![
            Answer {
                outcome,
                ..Answer::default()
            };
            fields.len()
        ];
        // Judging takes time linear in the object, so fields share an update where they can. A change to a tracking
        // label is ruled on before any other, and a changed key would hide its item's other fields.
        let asked = fields
            .iter()
            .zip(&mut answers)
            .filter(|(field, _)| !is_never_held(field.path.steps()));
        let (mut alone, mut together): (Vec<_>, Vec<_>) = asked
            .partition(|(Field { path, .. }, _)| path.starts_with(&["metadata"]) || is_key(path));
        for one in alone.chunks_mut(1) {
            self.try_changing(one, true)?;
        }
        self.try_changing(&mut together, false)?;
        Ok(answers)
    }

    /// With what stands in its way that the claim does not show. Without a user, that is for a person who is no manager.
    pub(super) fn ask_about_deletion(&self) -> Simulated<(Outcome, Vec<String>)> {
        let Some(admission) = self.for_the_user else {
            return Ok((Outcome::Unknown, Vec::new()));
        };
        let writer = Writer {
            user: self.user.cloned().unwrap_or_default(),
            field_manager: FIELD_MANAGER.to_owned(),
        };
        let findings = admission
            .play(&self.stored, Change::Delete, &writer)?
            .findings;
        let is_hidden = |one: &&Judgement<'_>| {
            one.verdict == Verdict::Deny
                && !matches!(one.reason, Reason::Claimed | Reason::Undecided)
        };
        let obstacle = |one: &Judgement<'_>| match self.user {
            None if one.reason == Reason::Contains && !one.is_undecided => {
                format!(
                    "its deletion would destroy {} [Contains]",
                    one.cause.as_deref().unwrap_or_default()
                )
            }
            _ => format!("{} [{}]", one.summary, one.reason),
        };
        let outcome = findings
            .iter()
            .map(|finding| Outcome::of(finding, None))
            .max()
            .unwrap_or_default();
        Ok((
            outcome,
            findings.iter().filter(is_hidden).map(obstacle).collect(),
        ))
    }

    fn unless_contested(&self) -> Outcome {
        if self.for_the_user.is_some() {
            Outcome::Allowed
        } else {
            Outcome::Unknown
        }
    }

    fn as_the_user(&self, change: Change<'_>) -> Simulated<Vec<Judgement<'p>>> {
        let Some((admission, user)) = self.for_the_user.zip(self.user.cloned()) else {
            return Ok(Vec::new());
        };
        Ok(admission
            .play(
                &self.stored,
                change,
                &Writer {
                    user,
                    field_manager: FIELD_MANAGER.to_owned(),
                },
            )?
            .findings)
    }

    fn try_changing(
        &self,
        asked: &mut [(&Field, &mut Answer<'p>)],
        is_alone: bool,
    ) -> Simulated<()> {
        let mut edited = self.object.clone();
        for (field, _) in &*asked {
            edit(&mut edited, field);
        }
        let anyone = Writer {
            user: User::default(),
            field_manager: FIELD_MANAGER.to_owned(),
        };
        for finding in self
            .for_anyone
            .play(&self.stored, Change::Update(&edited), &anyone)?
            .findings
        {
            let conflicts = ByPath::of(&finding, is_alone);
            for (field, answer) in &mut *asked {
                let holds = Hold::of(&finding, conflicts.about(field))
                    .into_iter()
                    .chain(answer.hold.take());
                answer.hold = holds.max_by_key(|hold| hold.resolution.strictness());
                if finding.reason == Reason::Undecided {
                    answer.undecided.clone_from(&finding.cause);
                }
            }
        }
        for finding in self.as_the_user(Change::Update(&edited))? {
            let conflicts = ByPath::of(&finding, is_alone);
            for (field, answer) in &mut *asked {
                answer.outcome = answer
                    .outcome
                    .max(Some(Outcome::of(&finding, conflicts.about(field))));
                answer.is_unlocked |= finding.reason == Reason::Unlocked;
            }
        }
        Ok(())
    }
}

/// Whether changing the field makes its list item another item.
fn is_key(path: &FieldPath) -> bool {
    match path.steps() {
        [.., Step::Key(keys), Step::Field(name)] => keys.iter().any(|(key, _)| key == name),
        steps => matches!(steps.last(), Some(Step::Value(_))),
    }
}

/// Gives the field another value that is no shorter, since the size of an object can matter.
fn edit(object: &mut Value, field: &Field) {
    let found = field
        .place
        .iter()
        .try_fold(object, |value, step| match step {
            Step::Field(name) => value.get_mut(name.as_str()),
            Step::Index(position) => value.get_mut(position),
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
struct ByPath<'f, 'p> {
    conflicts: BTreeMap<&'f [Step], &'f Conflict<'p>>,
    /// Whether the write changed one field, so that every conflict is about it.
    is_alone: bool,
}

impl<'f, 'p> ByPath<'f, 'p> {
    fn of(finding: &'f Judgement<'p>, is_alone: bool) -> Self {
        let mut all = Vec::from_iter(&finding.conflicts);
        all.sort_by_key(|one| one.resolution.strictness());
        Self {
            conflicts: all.into_iter().map(|one| (one.path.steps(), one)).collect(),
            is_alone,
        }
    }

    /// The strictest. Of two that are as strict, the one on the field itself says more, and `max` takes the last.
    fn about(&self, field: &Field) -> Option<&'f Conflict<'p>> {
        let steps = field.path.steps();
        let anywhere = self.conflicts.values().take_while(|_| self.is_alone);
        let around = (1..steps.len()).filter_map(|length| self.conflicts.get(steps.get(..length)?));
        let within = self
            .conflicts
            .range::<[Step], _>((Included(steps), Unbounded));
        let within = within
            .take_while(|(path, _)| path.starts_with(steps))
            .map(|(_, conflict)| conflict);
        anywhere
            .chain(around)
            .chain(within)
            .copied()
            .max_by_key(|one| one.resolution.strictness())
    }
}
