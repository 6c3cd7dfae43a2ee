//! The narrowest addition to one policy for each refused account.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::comments::{Comments, OWN_MARK};
use super::refusals::{Account, Refusal, Refused, Sightings, seen_in};
use super::rules::RuleFinder;
use super::seen::Seen;
use super::{guards, paths};
use crate::commands::shared::proposal::{Item, Proposal, flow};
use crate::commands::shared::wording::listed;
use crate::fields::FieldPath;
use crate::ownership::{Policy, Tool};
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
    /// The author's comments at the top.
    heading: Vec<String>,
    /// Whether this is the recorded policy, and not an empty one in its place.
    is_whole: bool,
}

/// The manager that an account writes as.
struct WritingManager {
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
    pub(super) fn new(
        mut document: Value,
        comments: Comments,
        is_whole: bool,
    ) -> Result<Self, Problem> {
        let policy = Policy::new(&from_document(document.clone())?)?;
        let managers = take_list(&mut document, "managers");
        let fields = take_list(&mut document, "fields");
        let exempt = take_list(&mut document, "exempt");
        let mut proposal = Proposal {
            document,
            managers,
            fields,
            exempt,
            ..Proposal::default()
        };
        comments.put_into(&mut proposal);
        let heading = std::mem::take(&mut proposal.notes);
        Ok(Self {
            proposal,
            policy,
            heading,
            is_whole,
        })
    }

    pub(super) fn completed(mut self, refused: &Refused) -> Proposal {
        for (account, refusals) in &refused.accounts {
            let others = self.answer_guards(account, refusals);
            self.let_through(account, others, refusals);
        }
        let mut proposal = self.proposal;
        let has_additions = proposal
            .lists()
            .flat_map(|(_, items)| items)
            .any(|item| !item.comments.is_empty());
        let outcome = if has_additions {
            "Each entry with this mark is a guess from the audit log. \
             Remove those that should stay refused."
        } else if !proposal.notes.is_empty() {
            "There is no entry to add. What follows is for you to decide."
        } else {
            "There is nothing to add."
        };
        proposal.notes.insert(0, outcome.to_owned());
        let notes = &mut proposal.notes;
        if refused.people > 0 {
            notes.push(format!(
                "People stay refused. Their records: {}.",
                refused.people
            ));
        }
        if refused.incurable > 0 {
            notes.push(format!(
                "Refusals that no entry can lift, such as Undecided: {}.",
                refused.incurable
            ));
        }
        if refused.has_unlisted_fields {
            notes.push(
                "Some records list only their first fields, so more may be needed.".to_owned(),
            );
        }
        mark_own_comments(&mut proposal);
        proposal.notes.extend(self.heading);
        proposal
    }

    /// These guards bind exempt accounts too. Returns the other refusals.
    fn answer_guards<'s>(
        &mut self,
        account: &Account,
        sightings: &'s Sightings,
    ) -> Vec<&'s Refusal> {
        let mut answers = BTreeSet::new();
        let mut others = Vec::new();
        for (refusal, seen) in sightings {
            match guards::answer(account, refusal, seen) {
                Some(answer) => {
                    answers.insert(answer);
                }
                None => others.push(refusal),
            }
        }
        self.proposal.notes.extend(answers.into_iter().flatten());
        others
    }

    fn let_through(&mut self, account: &Account, mut open: Vec<&Refusal>, sightings: &Sightings) {
        if self.policy.exempt.include(&account.user()) {
            return;
        }
        let mut writer = self.writer(account, &open);
        open.retain(|refusal| !is_preview(refusal, writer.as_ref()));
        if writer.is_none()
            && let Some(name) = self.tool_behind(&open)
            && self.join(&name, account)
        {
            writer = Some(WritingManager {
                name,
                is_tool: true,
            });
        }
        let tool = writer.as_ref().filter(|writer| writer.is_tool);
        if let Some(tool) = tool {
            // These were refused only because the account was not yet known as that tool's.
            open.retain(|refusal| {
                let is_own =
                    refusal.reason == Reason::ReservedFieldManager || refusal.holder == tool.name;
                refusal.writer.is_some() || !is_own
            });
        }
        let (fields, objects): (Vec<_>, Vec<_>) = open
            .iter()
            .partition(|refusal| refusal.reason == Reason::FieldConflict);
        let Some(tool) = tool else {
            if !objects.is_empty() {
                let seen = seen_in(sightings, &objects);
                if self.exempt(account, &why_no_rule(&objects), &seen) {
                    return;
                }
            }
            if !self.allow(account, writer.as_ref(), &fields, sightings) {
                let why = "The policy has no room for more managers or rules.";
                self.exempt(account, why, &seen_in(sightings, &fields));
            }
            return;
        };
        let has_room = self.allow(account, Some(tool), &fields, sightings);
        if has_room && objects.is_empty() {
            return;
        }
        let still_refused = if has_room { &objects } else { &open };
        self.proposal.notes.push(format!(
            "{} ({account}) stays refused for {}. \
             Remove the object from one source, or use tenure hand-over.",
            tool.name,
            described(still_refused),
        ));
    }

    fn writer(&self, account: &Account, refusals: &[&Refusal]) -> Option<WritingManager> {
        if !self.is_whole {
            let name = refusals.iter().find_map(|refusal| refusal.writer.clone())?;
            return Some(WritingManager {
                name,
                is_tool: true,
            });
        }
        self.policy
            .writer(&account.user())
            .map(|manager| WritingManager {
                name: manager.name.to_string(),
                is_tool: manager.tool.preset.is_some() || !manager.field_managers.is_empty(),
            })
    }

    /// The manager whose field manager name the account used. A record does not say, but a tool
    /// mostly writes to what it holds.
    fn tool_behind(&self, refusals: &[&Refusal]) -> Option<String> {
        let mut candidates: BTreeSet<&str> = refusals
            .iter()
            .filter(|refusal| refusal.reason == Reason::ReservedFieldManager)
            .map(|refusal| &*refusal.holder)
            .collect();
        if candidates.is_empty() {
            return None;
        }
        candidates.remove("");
        if self.is_whole {
            let reserving: BTreeSet<_> = self
                .policy
                .managers
                .iter()
                .filter(|manager| manager.reserved_names().next().is_some())
                .map(|manager| &*manager.name)
                .collect();
            if candidates.is_empty() {
                candidates = reserving;
            } else {
                candidates.retain(|name| reserving.contains(name));
            }
        }
        if candidates.len() > 1 {
            return None;
        }
        candidates.pop_first().map(str::to_owned)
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
            ..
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
            self.proposal
                .managers
                .push(Item::new(json!({"name": name}), comments));
        }
        self.proposal
            .managers
            .iter_mut()
            .find(|manager| is_named(manager, name))
    }

    fn has_manager(&self, name: &str) -> bool {
        self.proposal
            .managers
            .iter()
            .any(|manager| is_named(manager, name))
    }

    /// An exemption cannot be narrowed, so it takes refusals across the cluster. Otherwise it is only
    /// offered. Says whether it was added.
    fn exempt(&mut self, account: &Account, why: &str, seen: &Seen) -> bool {
        if self.proposal.exempt.len() >= MAX_ENTRIES {
            let note = format!("{account} stays refused: the policy is full.");
            self.proposal.notes.push(note);
            return false;
        }
        let subject = json!(account.subject());
        if !seen.is_cluster_wide() {
            self.proposal.notes.extend([
                format!("{account} stays refused ({seen}). {why}"),
                format!(
                    "  To let it do anything anywhere, add to exempt: {}",
                    flow(&subject)
                ),
            ]);
            self.proposal.notes.extend(preset_hint(account));
            return false;
        }
        let mut comments = vec![format!("{why} This lets {account} do anything.")];
        comments.extend(preset_hint(account));
        self.proposal.exempt.push(Item::new(subject, comments));
        true
    }

    /// Adds rules for the fields. Says whether there was room.
    fn allow(
        &mut self,
        account: &Account,
        writer: Option<&WritingManager>,
        fields: &[&Refusal],
        sightings: &Sightings,
    ) -> bool {
        let name = writer.map(|writer| &*writer.name);
        let finder = RuleFinder {
            policy: &self.policy,
            sightings,
            account,
            name,
            is_tool: writer.is_some_and(|writer| writer.is_tool),
        };
        let mut rules = finder.rules(fields);
        rules.retain(|(_, rule)| !self.has_rule(rule));
        let Some((_, first)) = rules.first_mut() else {
            return true;
        };
        if writer.is_none() {
            first.comments.extend(preset_hint(account));
        }
        let lacks_room = name.is_some_and(|name| !self.has_manager(name))
            && self.proposal.managers.len() >= MAX_MANAGERS;
        if lacks_room || self.proposal.fields.len() + rules.len() > MAX_ENTRIES {
            return false;
        }
        if !self.is_whole
            && let Some(name) = name
            && let Some(stand_in) = self.recorded_manager(name)
            && let Value::Object(manager) = &mut stand_in.value
        {
            manager
                .entry("subjects")
                .or_insert(json!([account.subject()]));
        }
        for (path, rule) in rules {
            self.insert_rule(&path, rule);
        }
        true
    }

    fn has_rule(&self, rule: &Item) -> bool {
        self.proposal
            .fields
            .iter()
            .any(|known| known.value == rule.value)
    }

    /// The first rule that applies wins, so it goes before any that refuses the same fields.
    fn insert_rule(&mut self, path: &FieldPath, rule: Item) {
        let rules = &mut self.proposal.fields;
        let refusing = rules.iter().position(|earlier| refuses(earlier, path));
        rules.insert(refusing.unwrap_or(rules.len()), rule);
    }
}

/// Takes the list `spec.KEY` out of a policy.
fn take_list(document: &mut Value, key: &str) -> Vec<Item> {
    let spec = document.get_mut("spec").and_then(Value::as_object_mut);
    let Some(Value::Array(values)) = spec.and_then(|spec| spec.remove(key)) else {
        return Vec::new();
    };
    values
        .into_iter()
        .map(|value| Item::new(value, Vec::new()))
        .collect()
}

fn is_named(manager: &Item, name: &str) -> bool {
    manager.value.get("name").is_some_and(|found| found == name)
}

fn why_no_rule(refusals: &[&Refusal]) -> String {
    let why = format!("No rule allows {}.", described(refusals));
    if refusals.iter().any(|refusal| refusal.is_a_deletion) {
        format!("{why} What is deleted should leave its holder's source instead.")
    } else {
        why
    }
}

fn mark_own_comments(proposal: &mut Proposal) {
    let lists = [
        &mut proposal.managers,
        &mut proposal.fields,
        &mut proposal.exempt,
    ];
    let of_entries = lists
        .into_iter()
        .flatten()
        .flat_map(|item| &mut item.comments);
    for comment in proposal.notes.iter_mut().chain(of_entries) {
        comment.insert_str(0, OWN_MARK);
    }
}

/// Whether `rule` refuses `path`, or a part of it.
fn refuses(rule: &Item, path: &FieldPath) -> bool {
    if rule.value.get("onConflict").and_then(Value::as_str) != Some("Error") {
        return false;
    }
    let refused = rule.value.get("path").and_then(Value::as_str);
    refused
        .and_then(paths::recorded)
        .is_some_and(|refused| refused.covers(path) || path.covers(&refused))
}

/// A dry run under another manager's name, as `flux diff` makes, was judged as that manager's.
fn is_preview(refusal: &Refusal, writer: Option<&WritingManager>) -> bool {
    let own_name = writer.map(|writer| &writer.name);
    refusal.dry_run && refusal.writer.is_some() && refusal.writer.as_ref() != own_name
}

fn usually_runs_as(tool: &Tool, account: &Account) -> bool {
    Subjects::new("", &tool.subjects()).is_ok_and(|usual| usual.include(&account.user()))
}

/// A preset makes its tool hold things too, which may refuse others, so it is only mentioned.
fn preset_hint(account: &Account) -> Option<String> {
    let tool = Tool::all()
        .iter()
        .find(|tool| usually_runs_as(tool, account))?;
    let preset = tool.preset?;
    Some(format!(
        "A manager with preset: {preset} may suit it better."
    ))
}
