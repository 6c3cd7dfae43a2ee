//! Putting the suggested policy together.

use std::collections::BTreeMap;

use serde_json::json;

use super::manager::{DraftManager, MAX_MANAGERS};
use super::operators::{self, Operator};
use super::protection::Protected;
use super::{Evidence, programs};
use crate::commands::shared::proposal::{Item, Proposal, flow};
use crate::commands::shared::wording::{counted, listed};
use crate::fields::documents;
use crate::ownership::Tool;
use crate::policy::{API_VERSION, Subject, is_dns_label};

const HEADER: [&str; 5] = [
    "Under Warn nothing is refused. \
     Check each guess below, and read the audit log before you enforce it.",
    "deletions.protect keeps every PersistentVolumeClaim, \
     even from its holder and when its owner or namespace goes.",
    "deletions.limit stops one application or release \
     from deleting more than 20 objects in ten minutes.",
    "unknownControllers: Audit lets a ServiceAccount that is no manager through, \
     even under Enforce.",
    "Secrets are guarded only if match.resources names them.",
];

const ABOUT_BREAK_GLASS: [&str; 2] = [
    "Who may get past Tenure in an incident. These two groups are the default, and on a managed cluster",
    "often nobody is in them. Add the people on call, such as {kind: Group, name: sre}.",
];
const ABOUT_CONTACT: [&str; 2] = [
    "Whom a refused person should ask. Complete the next line, and remove its first #.",
    "contact: \"#platform-oncall\"",
];

/// Whether the tool has no account of its own, so that people or pipelines run it.
fn is_run_by_others(tool: &Tool) -> bool {
    tool.subjects().is_empty()
}

fn subjects_of(managers: &[DraftManager]) -> Vec<Subject> {
    managers
        .iter()
        .flat_map(|manager| manager.subjects.clone())
        .collect()
}

impl Evidence<'_> {
    pub(super) fn suggest(&self) -> Proposal {
        let mut notes = self.opening_notes();
        let (run_by_others, installed): (Vec<_>, Vec<_>) =
            self.tools_found().partition(|tool| is_run_by_others(tool));
        let mut managers: Vec<_> = installed
            .into_iter()
            .map(|tool| self.installed(tool))
            .collect();
        // A tool that holds nothing yet is no candidate for another's account either.
        let of_presets = Tool::all()
            .iter()
            .flat_map(|tool| tool.subjects().into_iter().chain(self.namesakes(tool)));
        let mut taken: Vec<_> = of_presets.chain(subjects_of(&managers)).collect();
        let operators = self.operators(&managers, &taken, &mut notes);
        taken.extend(subjects_of(&operators));

        for tool in run_by_others {
            managers.push(self.run_by_others(tool, &taken));
        }
        managers.extend(operators);
        self.add_programs(&mut managers, taken, &mut notes);
        for (preset, name) in &self.traces.doubtful_names {
            let tool = &Tool::of(Some(*preset)).name;
            notes.push(format!(
                "Tracking metadata of {tool} was written as {name:?}. \
                 If that is {tool}, add the name to its fieldManagers."
            ));
        }
        if managers.is_empty() {
            notes.push("No known tool was found, so there are no managers yet.".to_owned());
        }
        self.proposal(managers, notes)
    }

    fn opening_notes(&self) -> Vec<String> {
        let mut notes = Vec::from(HEADER.map(str::to_owned));
        if !self.unread.is_empty() {
            notes.push(format!(
                "Tools and accounts may be missing. These could not be read: {}.",
                listed(self.unread)
            ));
        }
        if let Some(cause) = self.policies.unknown {
            notes.push(format!(
                "Check that no policy has this name, or applying this would replace it: {cause}."
            ));
        }
        notes
    }

    fn operators(
        &self,
        tools: &[DraftManager],
        taken: &[Subject],
        notes: &mut Vec<String>,
    ) -> Vec<DraftManager> {
        let operators = operators::find(self, taken);
        // The tools that people run are added later.
        let reserved = Tool::all().iter().filter(|tool| is_run_by_others(tool));
        let room = MAX_MANAGERS - tools.len() - reserved.count();
        let mut managers = Vec::new();
        for operator in &operators {
            if let Some(tool) = tools.iter().find(|tool| operator.is_one_of(&tool.subjects)) {
                let why = format!("their controller is {}", tool.name);
                notes.push(left_out(operator, &why));
            } else if managers.len() >= room {
                notes.push(left_out(operator, "the policy is full"));
            } else {
                managers.push(manager_for(operator, &operators, &managers));
            }
        }
        managers
    }

    fn add_programs(
        &self,
        managers: &mut Vec<DraftManager>,
        mut taken: Vec<Subject>,
        notes: &mut Vec<String>,
    ) {
        taken.extend(subjects_of(managers));
        let in_use = managers
            .iter()
            .filter_map(|manager| manager.field_managers.clone())
            .flatten()
            .collect();
        for (name, trace) in programs::find(self, in_use, notes) {
            if managers.len() >= MAX_MANAGERS {
                notes.push(format!(
                    "No claim is drafted for what {name:?} made, since the policy is full."
                ));
                continue;
            }
            let names = std::iter::once(programs::label_for(name));
            let mut manager =
                DraftManager::new(&free_name(names, "program", managers), Tool::of(None));
            manager.field_managers = Some(vec![name.clone()]);
            manager.claim = Some(json!({"byFieldManager": true}));
            let made = format!(
                "{name:?} made {} that nothing claims.",
                counted(trace.objects, "object")
            );
            let guess = self.program(name, trace, &taken);
            // With the wrong subjects, the claim would shut the program out of its own objects.
            if guess.accounts.is_empty() {
                notes.push(format!(
                    "{made} No account was found for it. To guard them, add this with its subjects:"
                ));
                notes.push(format!("  - {}", flow(&manager.into_item().value)));
                continue;
            }
            manager.comments.push(format!(
                "A draft: {made} Remove it if people are meant to edit those."
            ));
            manager.add_guess(guess);
            manager.made.clone_from(&trace.locations);
            managers.push(manager);
        }
    }

    fn proposal(&self, managers: Vec<DraftManager>, notes: Vec<String>) -> Proposal {
        let name = self.unused_name().unwrap_or_default();
        let protected = Protected::of(self);
        let mut document = json!({
            "apiVersion": API_VERSION,
            "kind": "OwnershipPolicy",
            "metadata": {"name": name},
            "spec": {
                "mode": "Warn",
                "unknownControllers": "Audit",
                "breakGlass": [
                    {"kind": "Group", "name": "system:masters"},
                    {"kind": "Group", "name": "kubeadm:cluster-admins"},
                ],
                "deletions": {"protect": protected.items, "limit": 20},
                "match": self.namespace.map(|namespace| json!({"namespaces": [namespace]})),
            },
        });
        documents::drop_nulls(&mut document);
        let mut fields = Vec::from_iter(replicas_rule(&managers));
        fields.extend(disk_rules(&managers));
        let role = self.role(&name, &managers, &protected.cloud_kinds);
        let about_keys = BTreeMap::from([
            (
                "breakGlass".to_owned(),
                ABOUT_BREAK_GLASS.map(str::to_owned).into(),
            ),
            (
                "contact".to_owned(),
                ABOUT_CONTACT.map(str::to_owned).into(),
            ),
            ("deletions".to_owned(), protected.comments),
        ]);
        Proposal {
            document,
            managers: managers.into_iter().map(DraftManager::into_item).collect(),
            fields,
            notes,
            about_keys,
            role,
            ..Proposal::default()
        }
    }

    /// Applied under an existing policy's name, a suggestion would turn that one's Enforce into
    /// Warn.
    fn unused_name(&self) -> Option<String> {
        let usual = self.namespace.unwrap_or("default");
        if self.policies.unknown.is_some() {
            return Some(format!("{usual}-suggested"));
        }
        let existing = &self.policies.own;
        let numbered = (2..=existing.len() + 1).map(|number| format!("{usual}-{number}"));
        std::iter::once(usual.to_owned())
            .chain(numbered)
            .find(|name| existing.iter().all(|policy| policy.name != *name))
    }
}

fn replicas_rule(managers: &[DraftManager]) -> Option<Item> {
    let writers: Vec<_> = managers
        .iter()
        .filter(|manager| manager.claims_objects())
        .map(|manager| &manager.name)
        .collect();
    let has_an_autoscaler = managers
        .iter()
        .any(|manager| manager.tool.is_an_autoscaler());
    if writers.is_empty() || !has_an_autoscaler {
        return None;
    }
    let comment = "Where an autoscaler holds the count, these keep its value and are not refused.";
    let rule = json!({"path": "spec.replicas", "writers": writers, "onConflict": "Defer"});
    Some(Item::new(rule, vec![comment.to_owned()]))
}

/// A provisioner sets these fields once and for all. Changing them is how a person saves a disk.
fn disk_rules(managers: &[DraftManager]) -> Vec<Item> {
    let provisioners = managers.iter().filter(|manager| manager.provisions_disks());
    let names = listed(provisioners.map(|manager| &manager.name));
    if names.is_empty() {
        return Vec::new();
    }
    vec![
        disk_rule(
            "spec.persistentVolumeReclaimPolicy",
            format!(
                "Disks are held by {names}. Whoever RBAC lets may still set one to Retain, or back to Delete."
            ),
        ),
        disk_rule(
            "spec.claimRef",
            "They may also clear a disk's claim, to bind it again.".to_owned(),
        ),
    ]
}

fn disk_rule(path: &str, comment: String) -> Item {
    let rule = json!({
        "path": path,
        "onConflict": "Override",
        "match": {"resources": ["persistentvolumes"]},
    });
    Item::new(rule, vec![comment])
}

/// The first of `names` that a manager can have, or else `stem` with a number.
fn free_name(names: impl Iterator<Item = String>, stem: &str, earlier: &[DraftManager]) -> String {
    names
        .chain((1..=MAX_MANAGERS).map(|number| format!("{stem}-{number}")))
        .find(|name| is_free_name(name, earlier))
        .unwrap_or_default()
}

fn is_free_name(name: &str, earlier: &[DraftManager]) -> bool {
    is_dns_label(name)
        && earlier.iter().all(|manager| manager.name != name)
        && Tool::all().iter().all(|tool| tool.name != name)
}

fn left_out(operator: &Operator<'_>, why: &str) -> String {
    format!("The children of {} are left out: {why}.", operator.kinds())
}

fn manager_for(
    operator: &Operator<'_>,
    operators: &[Operator<'_>],
    earlier: &[DraftManager],
) -> DraftManager {
    let mut manager = DraftManager::new(
        &free_name(operator.names(), "operator", earlier),
        Tool::of(None),
    );
    manager.comments.push(format!(
        "The operator of {}, which controls {}.",
        operator.kinds(),
        counted(operator.children, "object")
    ));
    manager.add_guess(operator.guess.clone());
    manager.made.clone_from(&operator.locations);
    let pattern = operator.pattern(operators).unwrap_or_else(|| {
        let main_kind = operator.main_kind();
        manager.comments.push(format!(
            "No one pattern covers just its kinds, so only {main_kind} is claimed."
        ));
        main_kind
    });
    manager.claim = Some(json!({"controller": pattern}));
    manager
}
