//! A first policy, for the tools and operators that a scan found.

mod accounts;
mod evidence;
mod operators;
mod programs;
mod rights;
#[cfg(test)]
mod tests;
mod traces;

use serde_json::{Value, json};

pub(crate) use evidence::Evidence;
pub(crate) use rights::Rights;
pub(crate) use traces::Traces;

use self::accounts::{Accounts, Guess, shown};
use self::operators::Operator;
use self::traces::Trace;
use crate::commands::shared::proposal::{Item, Proposal, flow};
use crate::commands::shared::wording::{counted, listed};
use crate::fields::documents;
use crate::fields::text::quoted;
use crate::ownership::Tool;
use crate::policy::{API_VERSION, Subject, SubjectKind, is_dns_label};

/// The CRD's limits.
const MAX_MANAGERS: usize = 32;
const MAX_FIELD_MANAGERS: usize = 8;
const MAX_SUBJECTS: usize = 256;

const HEADER: [&str; 5] = [
    "Under Warn nothing is refused. Check each guess below, and read the audit log before you enforce it.",
    "deletions.protect keeps every PersistentVolumeClaim, even from its holder and when its owner or namespace goes.",
    "deletions.limit stops one application or release from deleting more than 20 objects in ten minutes.",
    "unknownControllers: Audit lets a ServiceAccount that is no manager through, even under Enforce.",
    "Secrets are guarded only if match.resources names them.",
];

/// One entry of `managers`.
struct Candidate {
    name: String,
    tool: &'static Tool,
    subjects: Vec<Subject>,
    field_managers: Option<Vec<String>>,
    claim: Option<Value>,
    when_source_is_gone: Option<&'static str>,
    comments: Vec<String>,
}

impl Candidate {
    fn new(name: &str, tool: &'static Tool) -> Self {
        let (name, subjects) = (name.to_owned(), tool.subjects());
        Self {
            name,
            tool,
            subjects,
            field_managers: None,
            claim: None,
            when_source_is_gone: None,
            comments: Vec::new(),
        }
    }

    fn add(&mut self, accounts: Accounts, because: &str) {
        let accounts: Vec<_> = accounts
            .into_iter()
            .filter(|account| !self.subjects.contains(account))
            .collect();
        if !accounts.is_empty() {
            self.comments.push(format!(
                "{}: {because}.",
                listed(accounts.iter().map(shown))
            ));
        }
        self.subjects.extend(accounts);
        if self.subjects.len() > MAX_SUBJECTS {
            self.comments.push(format!(
                "Only {MAX_SUBJECTS} subjects fit. Cover the rest with a wildcard."
            ));
            self.subjects.truncate(MAX_SUBJECTS);
        }
    }

    /// A policy needs subjects, so where RBAC points to none, a group that nobody is in stands in.
    fn add_guess(&mut self, Guess { accounts, because }: Guess) {
        self.add(accounts, &format!("a guess from RBAC, since {because}"));
        if self.subjects.is_empty() {
            let group = format!("{}-users", self.name);
            self.comments.push(format!(
                "No service account was found for it. Replace the group {group}."
            ));
            self.subjects
                .push(Subject::named(SubjectKind::Group, &group));
        }
    }

    fn claims_objects(&self) -> bool {
        self.claim.is_some() || !self.tool.claims.is_empty() || self.tool.claims_by_field_manager
    }

    fn into_item(self) -> Item {
        let mut value = json!({"name": self.name, "preset": self.tool.preset, "fieldManagers": self.field_managers,
            "subjects": (self.subjects != self.tool.subjects()).then_some(&self.subjects), "claim": self.claim,
            "whenOwnerIsGone": self.when_source_is_gone});
        documents::drop_nulls(&mut value);
        Item {
            value,
            comments: self.comments,
        }
    }
}

fn subjects_of(managers: &[Candidate]) -> Vec<Subject> {
    managers
        .iter()
        .flat_map(|manager| manager.subjects.clone())
        .collect()
}

impl Evidence<'_> {
    pub(crate) fn suggest(&self) -> Proposal {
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
        let mut presets = &self.traces.presets() | &self.traces.label_trackers;
        // A tool that claims nothing, such as Velero, may leave no trace until it is needed.
        let unmarked = Tool::all().iter().filter(|tool| tool.claims.is_empty());
        presets.extend(
            unmarked
                .filter(|tool| self.is_installed(tool))
                .filter_map(|tool| tool.preset),
        );
        let (run_by_others, installed): (Vec<_>, Vec<_>) = presets
            .into_iter()
            .map(|preset| Tool::of(Some(preset)))
            .partition(|tool| tool.subjects().is_empty());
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

        managers.extend(
            run_by_others
                .into_iter()
                .map(|tool| self.run_by_others(tool, &taken)),
        );
        managers.extend(operators);
        self.add_programs(&mut managers, taken, &mut notes);
        notes.extend(self.traces.doubtful_names.iter().map(|(preset, name)| {
            let tool = &Tool::of(Some(*preset)).name;
            format!("Tracking metadata of {tool} was written as {name:?}. If that is {tool}, add the name to its fieldManagers.")
        }));
        if managers.is_empty() {
            notes.push("No known tool was found, so there are no managers yet.".to_owned());
        }
        self.proposal(managers, notes)
    }

    fn trace_of(&self, tool: &Tool) -> Option<&Trace> {
        self.traces.tools.get(&tool.preset?)
    }

    fn candidate(&self, tool: &'static Tool) -> Candidate {
        let mut manager = Candidate::new(&tool.name, tool);
        manager.comments.extend(
            self.trace_of(tool)
                .map(|trace| format!("Found on {}.", counted(trace.objects, "object"))),
        );
        manager.comments.extend(
            tool.other_users
                .iter()
                .map(|users| format!("Its subjects must list {users}.")),
        );
        manager.comments.extend(tool.caution.clone());
        if let Some(Trace { installations, .. }) = self
            .trace_of(tool)
            .filter(|trace| trace.installations.len() > 1)
        {
            let ids = listed(installations.iter().map(|id| {
                if id.is_empty() {
                    "none".to_owned()
                } else {
                    quoted(id)
                }
            }));
            manager.comments.push(format!(
                "Its objects have several installation ids: {ids}. To keep those apart, give each a manager with \
                 installation and its own subjects."
            ));
        }
        manager
    }

    /// A tool that runs in the cluster, under accounts of its own.
    fn installed(&self, tool: &'static Tool) -> Candidate {
        let mut manager = self.candidate(tool);
        let impersonated = tool
            .preset
            .and_then(|preset| self.impersonated.get(&preset))
            .cloned()
            .unwrap_or_default();
        manager.add(
            impersonated,
            "its Deployments and resources name these accounts",
        );
        let (trusted, doubtful): (Accounts, Accounts) = self
            .namesakes(tool)
            .partition(|account| self.rights.may_write_everywhere(account));
        manager.add(
            trusted,
            "it is named like the usual account, and a ClusterRoleBinding lets it write",
        );
        let doubtful = listed(
            doubtful
                .iter()
                .filter(|account| !manager.subjects.contains(account))
                .map(shown),
        );
        if !doubtful.is_empty() {
            manager.comments.push(format!(
                "Left out, since only the name points to them: {doubtful}."
            ));
        }
        self.add_when_source_is_gone(&mut manager);
        let tracks_by_label = tool
            .preset
            .is_some_and(|preset| self.traces.label_trackers.contains(&preset));
        match tool.claim_label.as_ref().filter(|_| tracks_by_label) {
            Some(label) if self.trace_of(tool).is_none() => {
                manager.comments.push("It seems to track its objects by label.".to_owned());
                manager.claim = Some(json!({"label": label}));
            }
            label => manager.comments.extend(label.map(|label| {
                format!("It tracks some objects by label alone. They take a policy with claim: {{label: {label}}}.")
            })),
        }
        manager
    }

    /// `Release` would free every object whose source is in another cluster, so it takes seeing them all here.
    fn add_when_source_is_gone(&self, manager: &mut Candidate) {
        let tool = manager.tool;
        if tool.kinds_read().next().is_none() {
            return;
        }
        let unseen = self
            .trace_of(tool)
            .map(|trace| self.unseen_sources(tool, &trace.instances))
            .unwrap_or_default();
        let doubt = if !unseen.is_empty() {
            format!(
                "the sources of {} were not seen in this cluster",
                listed(unseen)
            )
        } else if !self.has_a_source_of(tool) || self.trace_of(tool).is_none() {
            "no source of its objects was seen".to_owned()
        } else if !self.unread.is_empty() {
            "not everything could be read".to_owned()
        } else {
            manager.when_source_is_gone = Some("Release");
            manager.comments.push(
                "Its sources are in this cluster. If one is ever in another, write Hold."
                    .to_owned(),
            );
            return;
        };
        manager
            .comments
            .push(format!("whenOwnerIsGone stays Hold, since {doubt}."));
    }

    /// A tool that people or pipelines run.
    fn run_by_others(&self, tool: &'static Tool, taken: &[Subject]) -> Candidate {
        let (mut manager, none) = (self.candidate(tool), Trace::default());
        let trace = self.trace_of(tool).unwrap_or(&none);
        manager.add_guess(self.runners(tool, trace, taken));
        let people = self.people(trace);
        if !people.is_empty() {
            let people = listed(people);
            manager.comments.push(format!(
                "These could run it too, and are left out: {people}."
            ));
        }
        if !trace.names.is_empty() {
            let names = tool
                .field_managers
                .iter()
                .chain(&tool.other_field_managers)
                .chain(&trace.names);
            let (names, more): (Vec<_>, Vec<_>) = names
                .enumerate()
                .partition(|(at, name)| *at < MAX_FIELD_MANAGERS && name.len() <= 128);
            let all = listed(&trace.names);
            manager.comments.push(format!(
                "Its annotations were also written as {all}, which probably embeds it."
            ));
            manager.comments.extend((!more.is_empty()).then(|| {
                format!(
                    "These do not fit in fieldManagers: {}.",
                    listed(more.iter().map(|(_, name)| name.as_str()))
                )
            }));
            manager.field_managers =
                Some(names.into_iter().map(|(_, name)| name.clone()).collect());
        }
        manager
    }

    fn operators(
        &self,
        tools: &[Candidate],
        taken: &[Subject],
        notes: &mut Vec<String>,
    ) -> Vec<Candidate> {
        let (all, mut managers) = (operators::find(self, taken), Vec::<Candidate>::new());
        // The tools that people run are added later.
        let room = MAX_MANAGERS
            - tools.len()
            - Tool::all()
                .iter()
                .filter(|tool| tool.subjects().is_empty())
                .count();
        for operator in &all {
            let left_out =
                |why: &str| format!("The children of {} are left out: {why}.", operator.kinds());
            if let Some(tool) = tools.iter().find(|tool| operator.is_one_of(&tool.subjects)) {
                notes.push(left_out(&format!("their controller is {}", tool.name)));
            } else if managers.len() >= room {
                notes.push(left_out("the policy is full"));
            } else {
                managers.push(manager_for(operator, &all, &managers));
            }
        }
        managers
    }

    fn add_programs(
        &self,
        managers: &mut Vec<Candidate>,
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
                Candidate::new(&free_name(names, "program", managers), Tool::of(None));
            (manager.field_managers, manager.claim) = (
                Some(vec![name.clone()]),
                Some(json!({"byFieldManager": true})),
            );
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
            managers.push(manager);
        }
    }

    fn proposal(&self, managers: Vec<Candidate>, notes: Vec<String>) -> Proposal {
        let writers: Vec<_> = managers
            .iter()
            .filter(|one| one.claims_objects())
            .map(|one| &one.name)
            .collect();
        let defers = !writers.is_empty()
            && managers
                .iter()
                .any(|manager| manager.tool.is_an_autoscaler());
        let rule = Item {
            value: json!({"path": "spec.replicas", "writers": writers, "onConflict": "Defer"}),
            comments: vec![
                "Where an autoscaler holds the count, these keep its value and are not refused."
                    .to_owned(),
            ],
        };
        let mut document = json!({"apiVersion": API_VERSION, "kind": "OwnershipPolicy",
            "metadata": {"name": self.unused_name()},
            "spec": {"mode": "Warn", "unknownControllers": "Audit", "deletions": {"protect": [{"resources": ["persistentvolumeclaims"]}], "limit": 20},
                "match": self.namespace.map(|namespace| json!({"namespaces": [namespace]}))}});
        documents::drop_nulls(&mut document);
        let managers = managers.into_iter().map(Candidate::into_item).collect();
        Proposal {
            document,
            managers,
            fields: Vec::from_iter(defers.then_some(rule)),
            exempt: Vec::new(),
            notes,
        }
    }

    /// Applied under an existing policy's name, a suggestion would turn that one's Enforce into Warn.
    fn unused_name(&self) -> Option<String> {
        let usual = self.namespace.unwrap_or("default");
        if self.policies.unknown.is_some() {
            return Some(format!("{usual}-suggested"));
        }
        let existing = &self.policies.own;
        let numbered = (2..=existing.len() + 1).map(|number| format!("{usual}-{number}"));
        std::iter::once(usual.to_owned())
            .chain(numbered)
            .find(|name| existing.iter().all(|one| one.name != *name))
    }
}

/// The first of `names` that a manager can have, or else `stem` with a number.
fn free_name(names: impl Iterator<Item = String>, stem: &str, earlier: &[Candidate]) -> String {
    let is_free = |name: &String| {
        let mut used = earlier
            .iter()
            .map(|one| &one.name)
            .chain(Tool::all().iter().map(|tool| &tool.name));
        is_dns_label(name) && used.all(|used| used != name)
    };
    names
        .chain((1..=MAX_MANAGERS).map(|number| format!("{stem}-{number}")))
        .find(is_free)
        .unwrap_or_default()
}

fn manager_for(operator: &Operator<'_>, all: &[Operator<'_>], earlier: &[Candidate]) -> Candidate {
    let mut manager = Candidate::new(
        &free_name(operator.names(), "operator", earlier),
        Tool::of(None),
    );
    manager.comments.push(format!(
        "The operator of {}, which controls {}.",
        operator.kinds(),
        counted(operator.children, "object")
    ));
    manager.add_guess(Guess {
        accounts: operator.guess.accounts.clone(),
        because: operator.guess.because.clone(),
    });
    let pattern = operator.pattern(all).unwrap_or_else(|first| {
        manager.comments.push(format!(
            "No one pattern covers just its kinds, so only {first} is claimed."
        ));
        first
    });
    Candidate {
        claim: Some(json!({"controller": pattern})),
        ..manager
    }
}
