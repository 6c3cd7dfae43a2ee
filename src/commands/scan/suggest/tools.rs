//! One manager for each tool that has a preset.

use serde_json::json;

use super::Evidence;
use super::accounts::{Accounts, shown};
use super::manager::{DraftManager, MAX_FIELD_MANAGER_LENGTH, MAX_FIELD_MANAGERS};
use super::traces::Trace;
use crate::commands::shared::wording::{counted, listed};
use crate::fields::text::quoted;
use crate::ownership::Tool;
use crate::policy::Subject;

impl Evidence<'_> {
    pub(super) fn tools_found(&self) -> impl Iterator<Item = &'static Tool> {
        let mut presets = self.traces.presets();
        presets.extend(&self.traces.label_trackers);
        // A tool that claims nothing, such as Velero, may leave no trace until it is needed.
        for tool in Tool::all() {
            if tool.claims.is_empty() && self.is_installed(tool) {
                presets.extend(tool.preset);
            }
        }
        presets.into_iter().map(|preset| Tool::of(Some(preset)))
    }

    fn trace_of(&self, tool: &Tool) -> Option<&Trace> {
        self.traces.tools.get(&tool.preset?)
    }

    fn manager_of(&self, tool: &'static Tool) -> DraftManager {
        let mut manager = DraftManager::new(&tool.name, tool);
        let trace = self.trace_of(tool);
        if let Some(trace) = trace {
            let objects = counted(trace.objects, "object");
            manager.comments.push(format!("Found on {objects}."));
        }
        manager.comments.extend(
            tool.other_users
                .iter()
                .map(|users| format!("Its subjects must list {users}.")),
        );
        manager.comments.extend(tool.caution.clone());
        if let Some(trace) = trace
            && trace.installations.len() > 1
        {
            let ids = listed(trace.installations.iter().map(|id| {
                if id.is_empty() {
                    "none".to_owned()
                } else {
                    quoted(id)
                }
            }));
            manager.comments.push(format!(
                "Its objects have several installation ids: {ids}. To keep those apart, \
                 give each a manager with installation and its own subjects."
            ));
        }
        manager
    }

    /// A tool that runs in the cluster, under accounts of its own.
    pub(super) fn installed(&self, tool: &'static Tool) -> DraftManager {
        let mut manager = self.manager_of(tool);
        let impersonated = tool
            .preset
            .and_then(|preset| self.impersonated.get(&preset));
        manager.add_accounts(
            impersonated.cloned().unwrap_or_default(),
            "its Deployments and resources name these accounts",
        );
        self.add_namesakes(&mut manager);
        self.add_when_source_is_gone(&mut manager);
        self.add_label_claim(&mut manager);
        manager
    }

    fn add_namesakes(&self, manager: &mut DraftManager) {
        let (trusted, mut doubtful): (Accounts, Accounts) = self
            .namesakes(manager.tool)
            .partition(|account| self.rights.may_write_everywhere(account));
        manager.add_accounts(
            trusted,
            "it is named like the usual account, and a ClusterRoleBinding lets it write",
        );
        doubtful.retain(|account| !manager.subjects.contains(account));
        let doubtful = listed(doubtful.iter().map(shown));
        if !doubtful.is_empty() {
            manager.comments.push(format!(
                "Left out, since only the name points to them: {doubtful}."
            ));
        }
    }

    fn add_label_claim(&self, manager: &mut DraftManager) {
        let tool = manager.tool;
        let Some(label) = &tool.claim_label else {
            return;
        };
        let tracks_by_label = tool
            .preset
            .is_some_and(|preset| self.traces.label_trackers.contains(&preset));
        if !tracks_by_label {
            return;
        }
        if self.trace_of(tool).is_none() {
            manager
                .comments
                .push("It seems to track its objects by label.".to_owned());
            manager.claim = Some(json!({"label": label}));
        } else {
            manager.comments.push(format!(
                "It tracks some objects by label alone. \
                 They take a policy with claim: {{label: {label}}}."
            ));
        }
    }

    /// `Release` would free every object whose source is in another cluster, so it takes seeing
    /// them all here.
    fn add_when_source_is_gone(&self, manager: &mut DraftManager) {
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
    pub(super) fn run_by_others(&self, tool: &'static Tool, taken: &[Subject]) -> DraftManager {
        let mut manager = self.manager_of(tool);
        let no_trace = Trace::default();
        let trace = self.trace_of(tool).unwrap_or(&no_trace);
        manager.add_guess(self.runners(tool, trace, taken));
        let people = self.people(trace);
        if !people.is_empty() {
            let people = listed(people);
            manager.comments.push(format!(
                "These could run it too, and are left out: {people}."
            ));
        }
        if !trace.names.is_empty() {
            add_embedding_programs(&mut manager, trace);
        }
        manager
    }
}

/// Lists the names under which other programs wrote the tool's annotations, after the tool's own.
fn add_embedding_programs(manager: &mut DraftManager, trace: &Trace) {
    let tool = manager.tool;
    let names = tool
        .field_managers
        .iter()
        .chain(&tool.other_field_managers)
        .chain(&trace.names);
    let mut fitting = Vec::new();
    let mut left_over = Vec::new();
    for (position, name) in names.enumerate() {
        if position < MAX_FIELD_MANAGERS && name.len() <= MAX_FIELD_MANAGER_LENGTH {
            fitting.push(name.clone());
        } else {
            left_over.push(name);
        }
    }
    let programs = listed(&trace.names);
    manager.comments.push(format!(
        "Its annotations were also written as {programs}, which probably embeds it."
    ));
    if !left_over.is_empty() {
        let left_over = listed(left_over);
        manager
            .comments
            .push(format!("These do not fit in fieldManagers: {left_over}."));
    }
    manager.field_managers = Some(fitting);
}
