//! What Tenure knows about each tool. A new tool is one file here and one variant of `Preset`.

mod argo_cd;
mod autoscaler;
mod config_sync;
mod flux;
mod helm;

use super::{Mark, Marking, Object};
use crate::policy::Preset;

pub(crate) const ALL: [Preset; 5] =
    [Preset::ConfigSync, Preset::Flux, Preset::ArgoCD, Preset::Helm, Preset::Autoscaler];

#[derive(Debug)]
pub(crate) struct Tool {
    /// What a manager with this preset is called when Tenure has to name it.
    pub(crate) usual_name: &'static str,
    /// Namespaces and names of the service accounts of a default install.
    pub(crate) accounts: &'static [(&'static str, &'static str)],
    pub(crate) field_managers: &'static [&'static str],
    pub(crate) markings: &'static [Marking],
    /// Keys that tell the tool to leave an object alone. They are guarded like its marks.
    pub(crate) opt_outs: &'static [Mark],
    /// What an instance looks like, for error messages.
    pub(crate) instance_form: &'static str,
    /// Whether the tool does not apply this object at all.
    pub(crate) skips: fn(&Object<'_>) -> bool,
    /// Whether the tool leaves this object in place when it is no longer declared.
    pub(crate) keeps: fn(&Object<'_>) -> bool,
    /// Where a change to an instance's objects belongs.
    pub(crate) change_it: fn(&str) -> String,
    /// How to stop an instance from reverting an edit.
    pub(crate) pause_it: fn(&str) -> String,
    /// Who else has to be in `subjects`.
    pub(crate) other_users: &'static str,
}

/// A manager without a preset.
static CUSTOM: Tool = Tool {
    usual_name: "",
    accounts: &[],
    field_managers: &[],
    markings: &[],
    opt_outs: &[],
    instance_form: "INSTANCE",
    skips: |_| false,
    keeps: |_| false,
    change_it: |_| "ask the holder to make this change".to_owned(),
    pause_it: |_| "pause it by its own means".to_owned(),
    other_users: "every account that it runs as",
};

pub(crate) fn tool(preset: Option<Preset>) -> &'static Tool {
    match preset {
        Some(Preset::ConfigSync) => &config_sync::TOOL,
        Some(Preset::Flux) => &flux::TOOL,
        Some(Preset::ArgoCD) => &argo_cd::TOOL,
        Some(Preset::Helm) => &helm::TOOL,
        Some(Preset::Autoscaler) => &autoscaler::TOOL,
        None => &CUSTOM,
    }
}

/// Whether `key`, as a label or an annotation, has `value`.
fn says(object: &Object<'_>, key: &'static str, value: &str) -> bool {
    [Mark::label(key), Mark::annotation(key)]
        .iter()
        .any(|mark| object.mark(mark).is_some_and(|found| found.eq_ignore_ascii_case(value)))
}
