//! The policy as users write it. The doc comments become the CRD's descriptions.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConflictPolicy, Selector, Subject};

/// Who holds objects and fields, and what happens when someone else writes to them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tenure.dev",
    version = "v1alpha1",
    kind = "OwnershipPolicy",
    status = "OwnershipPolicyStatus",
    doc = "Makes ownership binding for the objects that it matches.",
    attr = "non_exhaustive",
    attr = "allow(missing_docs)"
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct OwnershipPolicySpec {
    /// Enforce acts on verdicts, Warn only warns the writer, and Audit only records.
    #[serde(default)]
    pub mode: Mode,
    /// What happens to a contested write when Tenure is down or cannot decide. Fail takes effect
    /// under Enforce only.
    #[serde(default)]
    pub failure_policy: FailurePolicy,
    /// A milder mode for writes by a ServiceAccount that is no manager and not exempt. The default is mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown_controllers: Option<Mode>,
    /// Who may change a field of a claimed object that nobody holds, outside metadata and status. The default is
    /// HeldFromPeople, under which a person's addition is a conflict and a controller's is recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undeclared_fields: Option<UndeclaredFields>,
    /// The objects to guard. The default is everything but Secrets.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub matches: Option<Match>,
    /// The tools and teams that can hold something. A user is the first one whose subjects match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub managers: Vec<ManagerSpec>,
    /// Owners and conflict handling for single fields. The first rule that applies wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub fields: Vec<FieldRule>,
    /// Users whose writes are never judged, such as a backup tool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub exempt: Vec<Subject>,
    /// Users who may approve a refused write, or unlock an object. The default is the groups system:masters and
    /// kubeadm:cluster-admins.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub break_glass: Option<Vec<Subject>>,
    /// Whom a refused writer should ask for an approval, such as a chat channel. The default is the breakGlass subjects.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub contact: Option<String>,
    /// When an unlock does nothing for the user who opened it. The default is Never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_person: Option<SecondPerson>,
    /// Guards against deletion that bind the holder too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletions: Option<Deletions>,
    /// What teams may decide for themselves, each in its own namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delegate: Option<Delegate>,
    /// Which writes are recorded. The default is Held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<Recorded>,
}

/// Guards against deletion that bind the holder too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Deletions {
    /// Those of the policy's objects that nobody may delete, claimed or not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub protect: Vec<Match>,
    /// How many objects one instance of a manager may delete in ten minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1000))]
    pub limit: Option<u16>,
}

/// What teams may decide for themselves, each in its own namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Delegate {
    /// The fields for which an OwnershipException counts. A source's ignore rules then count only inside them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 64),
        inner(length(max = 1024), pattern(super::syntax::path_pattern()))
    )]
    pub paths: Vec<String>,
    /// An Unlock by anyone whom RBAC lets make one counts, unless it is for deletions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unlocks: bool,
}

/// When it takes someone else's unlock or approval to get a write through.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[non_exhaustive]
pub enum SecondPerson {
    /// One's own is enough.
    Never,
    /// For deleting something, and for marking it deletable by hand.
    ForDeletions,
    /// For every write.
    Always,
}

/// Which writes are recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Recorded {
    /// Those that concern what someone holds.
    Held,
    /// Those, and every other write by a person.
    AllByPeople,
}

/// Whether the policy is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OwnershipPolicyStatus {
    /// Ready is true when the policy is valid and registered with the API server.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The last spec that was valid, as JSON. It stays in force while the spec is not.
    #[serde(rename = "lastValidSpec", skip_serializing_if = "Option::is_none")]
    pub last_valid_spec: Option<String>,
}

/// What is done with a verdict.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[non_exhaustive]
pub enum Mode {
    /// Record it.
    Audit,
    /// Record it and warn the writer.
    #[default]
    Warn,
    /// Record it and act on it.
    Enforce,
}

/// What happens when Tenure is down or cannot decide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum FailurePolicy {
    /// The write goes through.
    #[default]
    Ignore,
    /// The write is refused.
    Fail,
}

/// Who may change a field of a claimed object that no manager has declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum UndeclaredFields {
    /// Anyone.
    Free,
    /// Only the claim's holder.
    Held,
    /// The claim's holder and any controller.
    HeldFromPeople,
}

/// What becomes of a hold when the Application, Kustomization or autoscaler behind it is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum WhenOwnerIsGone {
    /// It stays until someone releases it.
    Hold,
    /// It ends.
    Release,
}

macro_rules! presets {
    ($($(#[$description:meta])* $name:ident,)*) => {
        /// A tool whose accounts, field managers and marks Tenure knows.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub enum Preset {
            $($(#[$description])* $name,)*
        }
    };
}
// One variant for each file in `src/ownership/tools`.
include!(concat!(env!("OUT_DIR"), "/presets.rs"));

macro_rules! display_as_written {
    ($($kind:ty),*) => {$(
        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_written!(Mode, FailurePolicy, Preset);

/// A choice of objects. All given keys must match, and `*` is a wildcard in every name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Match {
    /// Plural names, such as configmaps, deployments.apps or *.example.com. No wildcard covers
    /// secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(pattern(r"^[a-z0-9*][a-z0-9*.-]*$")))]
    pub resources: Option<Vec<String>>,
    /// Only these namespaces, and what is in them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(pattern(r"^[a-z0-9*-]+$")))]
    pub namespaces: Option<Vec<String>>,
    /// Neither these namespaces nor what is in them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(pattern(r"^[a-z0-9*-]+$")))]
    pub exclude_namespaces: Vec<String>,
    /// Only namespaces with these labels, and what is in them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
    /// Only objects that have these labels, before or after the write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_selector: Option<Selector>,
    /// Only objects with these names.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(length(min = 1)))]
    pub names: Option<Vec<String>>,
}

/// A tool or a team that can hold objects or fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ManagerSpec {
    /// What rules, refusals and records call this manager: a DNS label.
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// A known tool, which supplies subjects, field managers and marks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<Preset>,
    /// Argo CD's installation id. This manager then claims only the objects that have it, so that another manager
    /// with other subjects can have the same preset.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub installation: Option<String>,
    /// Everyone who acts as this manager, impersonated accounts included. Replaces the preset's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub subjects: Option<Vec<Subject>>,
    /// The names of its managedFields entries, which nobody else may use. `*` is a wildcard. Replaces the preset's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 8), inner(length(min = 1, max = 128)))]
    pub field_managers: Option<Vec<String>>,
    /// How its objects are recognised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<ClaimKey>,
    /// A manager may take objects from one with a lower precedence. The default is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precedence: Option<i32>,
    /// Release ends its hold on an object whose source is gone or no longer lists it. The default is Hold,
    /// which is right where the sources are in another cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when_owner_is_gone: Option<WhenOwnerIsGone>,
    /// Tells a refused writer where the change belongs, in place of the usual first help line. `{instance}` stands
    /// for the application or release.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub help: Option<String>,
}

/// How a manager's objects are recognised. Exactly one key is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ClaimKey {
    /// The annotation with which it marks them. The value is the instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(super::syntax::QUALIFIED_NAME))]
    pub annotation: Option<String>,
    /// The label with which it marks them. The value is the instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(super::syntax::QUALIFIED_NAME))]
    pub label: Option<String>,
    /// They have a controller reference of this KIND.GROUP, such as *.monitoring.coreos.com.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(max = 317),
        pattern(r"^[A-Za-z0-9*]+(\.[a-z0-9*][a-z0-9*.-]*)?$")
    )]
    pub controller: Option<String>,
    /// Its managedFields entry owns something of theirs outside metadata.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_field_manager: Option<bool>,
}

/// An owner for a field, a way to resolve conflicts on it, or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct FieldRule {
    /// The field and all beneath it, such as `spec.replicas`, `spec.containers[*].image`, or
    /// `data["app.yaml"]|log.level` for a key inside a string that holds YAML or JSON.
    #[schemars(length(max = 1024), pattern(super::syntax::path_pattern()))]
    pub path: String,
    /// The manager that holds the field, whoever wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub owner: Option<String>,
    /// The managers to which onConflict applies. Without writers and subjects, it applies to anyone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32), inner(length(max = 63)))]
    pub writers: Option<Vec<String>>,
    /// The users to whom onConflict applies, beside the writers.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub subjects: Option<Vec<Subject>>,
    /// Error refuses the write, Defer keeps the holder's value, and Override allows the change. Share allows it, and
    /// keeps it until the holder sends a new value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_conflict: Option<ConflictPolicy>,
    /// Narrows the rule to some of the policy's objects.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub matches: Option<Match>,
}
