//! The narrowest addition to one policy for each refused account.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::paths;
use super::refusals::{Account, Refusal, Refused};
use super::rules::Wanted;
use crate::commands::shared::proposal::{Item, Proposal};
use crate::commands::shared::wording::listed;
use crate::ownership::{Manager, Policy, Tool};
use crate::policy::{Problem, Subjects, from_document};
use crate::verdict::Reason;

/// The CRD's limits.
const MAX_MANAGERS: usize = 32;
const MAX_ENTRIES: usize = 256;

/// It is edited as JSON, so that every key that the author wrote stays as it is.
pub(super) struct Draft {
    proposal: Proposal,
    /// As it was before any addition.
    policy: Policy,
    /// The positions in `policy.rules` of those that match by more than the resource.
    narrowed: BTreeSet<usize>,
    /// Whether this is the recorded policy, and not an empty one in its place.
    is_whole: bool,
}

/// The manager that an account writes as.
struct Writer {
    name: String,
    /// Whether it stands for a tool, and can hold something itself.
    is_tool: bool,
}

/// `Claimed on jobs.batch`
fn described(refusals: &[&Refusal]) -> String {
    let resources = listed(refusals.iter().map(|refusal| &*refusal.resource));
    format!(
        "{} on {resources}",
        listed(refusals.iter().map(|refusal| refusal.reason))
    )
}

impl Draft {
    pub(super) fn new(mut document: Value, is_whole: bool) -> Result<Self, Problem> {
        let policy = Policy::new(&from_document(document.clone())?)?;
        let [managers, fields, exempt] = ["managers", "fields", "exempt"].map(|key| {
            let list = document
                .get_mut("spec")
                .and_then(Value::as_object_mut)
                .and_then(|spec| spec.remove(key));
            let values = list.iter().filter_map(Value::as_array).flatten();
            values
                .map(|value| Item {
                    value: value.clone(),
                    comments: Vec::new(),
                })
                .collect::<Vec<_>>()
        });
        let is_narrowed = |rule: &Item| {
            rule.value
                .get("match")
                .and_then(Value::as_object)
                .is_some_and(|keys| keys.keys().any(|key| key != "resources"))
        };
        let narrowed = fields
            .iter()
            .enumerate()
            .filter(|(_, rule)| is_narrowed(rule))
            .map(|(at, _)| at)
            .collect();
        let proposal = Proposal {
            document,
            managers,
            fields,
            exempt,
            notes: Vec::new(),
        };
        Ok(Self {
            proposal,
            policy,
            narrowed,
            is_whole,
        })
    }

    pub(super) fn completed(mut self, refused: &Refused) -> Proposal {
        refused
            .accounts
            .iter()
            .for_each(|(account, refusals)| self.let_through(account, refusals));
        let mut proposal = self.proposal;
        let has_additions = proposal
            .lists()
            .flat_map(|(_, items)| items)
            .any(|item| !item.comments.is_empty());
        let outcome = if has_additions {
            "Each commented entry is a guess from the audit log. Remove those that should stay refused."
        } else {
            "There is nothing to add."
        };
        proposal.notes.insert(0, outcome.to_owned());
        let notes = [
            (refused.people > 0)
                .then(|| format!("People stay refused. Their records: {}.", refused.people)),
            (refused.incurable > 0).then(|| {
                format!(
                    "Refusals that no entry can lift, such as Undecided: {}.",
                    refused.incurable
                )
            }),
            refused.has_unlisted_fields.then(|| {
                "Some records list only their first fields, so more may be needed.".to_owned()
            }),
        ];
        proposal.notes.extend(notes.into_iter().flatten());
        proposal
    }

    fn let_through(&mut self, account: &Account, refusals: &BTreeSet<Refusal>) {
        if self.policy.exempt.include(&account.user()) {
            return;
        }
        let mut writer = self.writer(account, refusals);
        let name = writer.as_ref().map(|writer| &writer.name);
        // A dry run under another manager's name, as `flux diff` makes, was judged as that manager's.
        let is_preview = |refusal: &Refusal| {
            refusal.dry_run && refusal.writer.is_some() && refusal.writer.as_ref() != name
        };
        let mut open: Vec<_> = refusals
            .iter()
            .filter(|refusal| !is_preview(refusal))
            .collect();
        if writer.is_none()
            && let Some(name) = self.tool_behind(&open)
            && self.join(&name, account)
        {
            writer = Some(Writer {
                name,
                is_tool: true,
            });
        }
        if let Some(Writer {
            name,
            is_tool: true,
        }) = &writer
        {
            // These were refused only because the account was not yet known as that tool's.
            let is_own = |refusal: &Refusal| {
                refusal.reason == Reason::ReservedFieldManager || refusal.holder == *name
            };
            open.retain(|refusal| refusal.writer.is_some() || !is_own(refusal));
        }
        let (fields, objects): (Vec<_>, Vec<_>) = open
            .iter()
            .partition(|refusal| refusal.reason == Reason::FieldConflict);
        let is_tool = writer.as_ref().is_some_and(|writer| writer.is_tool);
        if !objects.is_empty() && !is_tool {
            return self.exempt(account, &format!("No rule allows {}.", described(&objects)));
        }
        let has_room = self.allow(account, writer.as_ref(), &fields);
        match writer.filter(|writer| writer.is_tool) {
            None if !has_room => self.exempt(account, "The policy has no room for more managers or rules."),
            Some(Writer { name, .. }) if !has_room || !objects.is_empty() => self.proposal.notes.push(format!(
                "{name} ({account}) stays refused for {}. Remove the object from one source, or use tenure hand-over.",
                described(if has_room { &objects } else { &open }),
            )),
            _ => {}
        }
    }

    fn writer(&self, account: &Account, refusals: &BTreeSet<Refusal>) -> Option<Writer> {
        if !self.is_whole {
            return refusals
                .iter()
                .find_map(|refusal| refusal.writer.clone())
                .map(|name| Writer {
                    name,
                    is_tool: true,
                });
        }
        self.policy.writer(&account.user()).map(|manager| Writer {
            name: manager.name.to_string(),
            is_tool: manager.tool.preset.is_some() || !manager.field_managers.is_empty(),
        })
    }

    /// The manager whose field manager name the account used. A record does not say, but a tool mostly
    /// writes to what it holds.
    fn tool_behind(&self, refusals: &[&Refusal]) -> Option<String> {
        let mut borrowings = refusals
            .iter()
            .filter(|refusal| refusal.reason == Reason::ReservedFieldManager)
            .peekable();
        borrowings.peek()?;
        let mut names: BTreeSet<_> = borrowings
            .map(|refusal| &*refusal.holder)
            .filter(|name| !name.is_empty())
            .collect();
        if self.is_whole {
            let reserves = |manager: &&Manager| manager.reserved_names().next().is_some();
            let all: BTreeSet<_> = self
                .policy
                .managers
                .iter()
                .filter(reserves)
                .map(|manager| &*manager.name)
                .collect();
            names = if names.is_empty() { all } else { &names & &all };
        }
        names
            .pop_first()
            .filter(|_| names.is_empty())
            .map(str::to_owned)
    }

    /// Adds the account to a manager that the recorded policy has, and says whether there was room.
    fn join(&mut self, name: &str, account: &Account) -> bool {
        // Subjects replace the preset's, so those have to be spelled out.
        let usual = self
            .policy
            .manager(name)
            .map(|manager| manager.tool.subjects())
            .unwrap_or_default();
        let Some(Item {
            value: Value::Object(manager),
            comments,
        }) = self.recorded_manager(name)
        else {
            return false;
        };
        let subjects = manager
            .entry("subjects")
            .or_insert_with(|| json!(usual))
            .as_array_mut();
        let Some(subjects) = subjects.filter(|subjects| subjects.len() < MAX_ENTRIES) else {
            return false;
        };
        subjects.push(json!(account.subject()));
        comments.push(format!(
            "{account} used a reserved field manager name, so {name} probably runs as it."
        ));
        true
    }

    /// Without the policy, a stand-in keeps the rules that name it valid.
    fn recorded_manager(&mut self, name: &str) -> Option<&mut Item> {
        if !self.is_whole && !self.has_manager(name) && self.proposal.managers.len() < MAX_MANAGERS
        {
            let comments = vec![format!(
                "Your policy has {name} already: keep what it says there."
            )];
            self.proposal.managers.push(Item {
                value: json!({"name": name}),
                comments,
            });
        }
        self.proposal
            .managers
            .iter_mut()
            .find(|manager| manager.value.get("name").is_some_and(|found| found == name))
    }

    fn has_manager(&self, name: &str) -> bool {
        self.proposal
            .managers
            .iter()
            .any(|manager| manager.value.get("name").is_some_and(|found| found == name))
    }

    fn exempt(&mut self, account: &Account, why: &str) {
        if self.proposal.exempt.len() >= MAX_ENTRIES {
            return self
                .proposal
                .notes
                .push(format!("{account} stays refused: the policy is full."));
        }
        let comments = [format!("{why} This lets {account} do anything.")]
            .into_iter()
            .chain(preset_hint(account));
        self.proposal.exempt.push(Item {
            value: json!(account.subject()),
            comments: comments.collect(),
        });
    }

    /// Adds rules for the fields. Says whether there was room.
    fn allow(&mut self, account: &Account, writer: Option<&Writer>, fields: &[&Refusal]) -> bool {
        let (name, is_tool) = (
            writer.map(|writer| &*writer.name),
            writer.is_some_and(|writer| writer.is_tool),
        );
        let mut rules = Wanted {
            policy: &self.policy,
            narrowed: &self.narrowed,
            account,
            name,
            is_tool,
        }
        .rules(fields);
        rules.retain(|(_, rule)| {
            self.proposal
                .fields
                .iter()
                .all(|known| known.value != rule.value)
        });
        let Some((_, first)) = rules.first_mut() else {
            return true;
        };
        first
            .comments
            .extend(preset_hint(account).filter(|_| writer.is_none()));
        let lacks_room = name.is_some_and(|name| !self.has_manager(name))
            && self.proposal.managers.len() >= MAX_MANAGERS;
        if lacks_room || self.proposal.fields.len() + rules.len() > MAX_ENTRIES {
            return false;
        }
        if let Some(name) = name.filter(|_| !self.is_whole)
            && let Some(Item {
                value: Value::Object(manager),
                ..
            }) = self.recorded_manager(name)
        {
            manager
                .entry("subjects")
                .or_insert(json!([account.subject()]));
        }
        for (path, rule) in rules {
            // The first rule that applies wins.
            let refuses = |earlier: &Item| {
                let other = earlier
                    .value
                    .get("path")
                    .and_then(Value::as_str)
                    .and_then(paths::recorded);
                earlier
                    .value
                    .get("onConflict")
                    .is_some_and(|resolution| resolution == "Error")
                    && other.is_some_and(|other| other.covers(&path) || path.covers(&other))
            };
            let at = self
                .proposal
                .fields
                .iter()
                .position(refuses)
                .unwrap_or(self.proposal.fields.len());
            self.proposal.fields.insert(at, rule);
        }
        true
    }
}

/// A preset makes its tool hold things too, which may refuse others, so it is only mentioned.
fn preset_hint(account: &Account) -> Option<String> {
    let runs_as_it = |tool: &&Tool| {
        Subjects::new("", &tool.subjects()).is_ok_and(|usual| usual.include(&account.user()))
    };
    let preset = Tool::all().iter().find(runs_as_it)?.preset?;
    Some(format!(
        "A manager with preset: {preset} may suit it better."
    ))
}
