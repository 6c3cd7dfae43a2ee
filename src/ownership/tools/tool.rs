//! The keys of a tool's YAML file, and what follows from them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::condition::Condition;
use super::finalizing::Generator;
use super::kind::Kind;
use super::scheme::ClaimScheme;
use super::source::{Inventory, Source, SourceTemplate};
use super::template::{Template, Values};
use crate::fields::documents;
use crate::json::Json;
use crate::ownership::{Mark, Object};
use crate::policy::{Preset, Subject, SubjectKind};

/// One file of this folder. A manager without a preset has the default.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "independent keys of a data file"
)]
pub(crate) struct Tool {
    pub(crate) preset: Option<Preset>,
    /// The variant's description in the CRD.
    pub(crate) description: String,
    /// Its place among the presets. Of two claims on one object, the earlier holds.
    pub(crate) rank: u32,
    /// What a manager with this preset is called when Tenure has to name it.
    pub(crate) name: String,
    /// Other words for it, by which `scan --suggest` knows the accounts that run it.
    pub(crate) also_called: Vec<String>,
    /// Whether `tenure serve` enforces it when it is given no policy.
    pub(crate) built_in: bool,

    /// `NAMESPACE/NAME` of the service accounts of a default install.
    pub(crate) accounts: Vec<String>,
    /// Users that it runs as on some platforms.
    pub(crate) users: Vec<String>,
    /// Who else has to be in `subjects`.
    pub(crate) other_users: Option<String>,
    /// Where `scan --suggest` finds the accounts that it impersonates.
    pub(crate) impersonates: Vec<Impersonation>,
    pub(crate) field_managers: Vec<String>,
    /// Names that it has only in some modes or installs. A manager that lists one of them keeps it.
    pub(crate) other_field_managers: Vec<String>,
    /// Other programs embed it, and write its marks under their own names.
    pub(crate) embedded: bool,
    /// Names that show it at work, and hold nothing.
    pub(crate) seen_as: Vec<String>,
    /// Names that show that a person has made the write in its web page, under one of its accounts.
    pub(crate) people_write_as: Vec<String>,
    /// The API groups of its own kinds, whose children need no other manager.
    pub(crate) own_groups: Vec<String>,
    /// Where it notes how the stored object differed from what it sent. It then leaves that difference
    /// alone.
    pub(crate) accepts_the_difference_in: Option<Mark>,
    /// For an autoscaler, the objects that point it at a workload, by `spec.scaleTargetRef`.
    pub(crate) scalers: Vec<Kind>,
    /// What it has to change on objects that others hold.
    pub(crate) may_change: Vec<Allowance>,
    /// Objects that it makes as copies of others, with their tracking labels and managedFields.
    pub(crate) copies: Vec<Copied>,
    /// It puts objects back as a backup has them, whoever holds them.
    pub(crate) restores: bool,
    /// The label that it gives them.
    pub(crate) restore_label: Option<Mark>,
    /// Fields by which it is given orders, on objects that may themselves be claimed.
    pub(crate) anyone_may_change: Vec<Allowance>,
    /// It runs by itself, tries again when it is refused, and prunes.
    pub(crate) reconciles: bool,
    /// Its server-side applies take a field from other owners, where others stop at a conflict.
    pub(crate) forces_its_applies: bool,
    /// It sends whole objects, and so removes whatever others have added.
    pub(crate) replaces_objects: bool,
    /// It prunes by what it saw when the sync began, and does not look at the object's marks again.
    pub(crate) prunes_unchecked: bool,
    /// Its source shows what it is about to prune.
    pub(crate) shows_its_prunes: bool,
    /// The type of the Secrets in which it keeps its own state.
    pub(crate) release_secret_type: Option<String>,
    /// Config Sync's rules between reconcilers apply.
    pub(crate) reconciler_rules: bool,

    /// One of its instances may take an object from another, as a new version of an operator does
    /// from the old one.
    pub(crate) succeeds_itself: bool,
    /// What `scan --suggest` says beside it.
    pub(crate) caution: Option<String>,

    /// The key whose value tells two installations apart. Such a preset takes `installation` in a
    /// policy.
    pub(crate) installation_key: Option<Mark>,
    /// Each way in which it claims an object.
    pub(crate) claims: Vec<ClaimScheme>,
    /// It has no marks, and claims what its entries own.
    pub(crate) claims_by_field_manager: bool,
    /// It also patches others' objects, under the same names. There it holds only its fields.
    pub(crate) claims_only_what_it_made: bool,
    /// The cluster-scoped kinds that it puts no marks on. Such an object is the instance's that lists
    /// it.
    pub(crate) unmarked_kinds: Vec<String>,
    /// JSON pointers to the further maps to which it adds its tracking labels.
    pub(crate) also_labels: Vec<String>,
    /// A label that it can be set to track objects by. Such a preset takes `claim` in a policy.
    pub(crate) claim_label: Option<String>,
    /// An annotation in which it lists its fields, as FieldsV1.
    pub(crate) declared_fields: Option<String>,
    /// Keys that tell it to leave an object alone. They are guarded like its marks.
    pub(crate) opt_outs: Vec<Mark>,
    holds_no_field_if: Vec<Condition>,
    /// When it does not apply an object at all.
    skips_if: Vec<Condition>,
    /// When it leaves an object in place that is no longer declared.
    keeps_if: Vec<Condition>,
    keeps_namespaces: Vec<String>,
    /// When it asks a person before it prunes an object.
    asks_if: Vec<Condition>,
    /// Its kinds that make sources from a template.
    generators: Vec<Generator>,

    /// What an instance looks like, for error messages.
    instance_form: Option<String>,
    pub(crate) default_instance: Option<String>,
    /// The first whose spelling fits is used.
    instances: Vec<InstanceKind>,
    /// Where a change belongs, and how to stop the tool from reverting one, unless an instance
    /// says.
    change_it: Option<String>,
    pause_it: Option<String>,
    /// What to tell it when its value is dropped. `{pointers}` are the fields.
    if_deferred: Option<Template>,
    /// What it takes for the tool to apply an object that it did not make.
    pub(crate) to_adopt: Option<String>,
    /// What ends its tries to prune an object that has moved to another holder.
    pub(crate) to_forget: Option<String>,
    /// How to have it leave an object in place, and finish its work.
    pub(crate) to_keep: Option<String>,
    /// The annotations with which `tenure keep` says so on the live object.
    pub(crate) keep_with: BTreeMap<String, String>,
    /// Instances for the table test.
    pub(crate) examples: Vec<String>,
}

/// A controller that applies each object of `resource` as the account that the object names.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Impersonation {
    /// The name of its Deployment.
    pub(crate) controller: String,
    pub(crate) resource: String,
}

/// A copy is known by its kind, and that of its controller.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Copied {
    pub(crate) kind: String,
    pub(crate) controller: String,
}

impl Copied {
    pub(crate) fn describes(&self, object: &Object<'_>) -> bool {
        self.kind == object.kind
            && object
                .controller()
                .is_some_and(|owner| owner.get("kind").text() == self.controller)
    }
}

/// Built-in `Override` rules.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Allowance {
    pub(crate) resources: Vec<String>,
    pub(crate) paths: Vec<String>,
}

/// One kind of instance. The other keys can use the variables of `spelling`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct InstanceKind {
    spelling: Template,
    source: Option<SourceTemplate>,
    /// The namespace of manifests that name none.
    applies_in: Option<Template>,
    /// It sends no write to an object on which another instance has set this.
    skips_objects_with: Option<Mark>,
    change_it: Option<Template>,
    pause_it: Option<Template>,
}

/// Each file's name and text, by rank.
pub(super) const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/tool_files.rs"));

pub(super) fn read((name, text): &(&str, &str)) -> Result<Tool, String> {
    let mut documents = documents::parse(text).map_err(|cause| format!("{name}: {cause}"))?;
    let document = documents.pop().unwrap_or_default();
    serde_path_to_error::deserialize(document).map_err(|cause| format!("{name}: {cause}"))
}

impl Tool {
    /// Every preset's tool, by rank. A file that cannot be read is left out, and fails the table
    /// test.
    pub(crate) fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Tool>> = LazyLock::new(|| FILES.iter().flat_map(read).collect());
        &ALL
    }

    pub(crate) fn of(preset: Option<Preset>) -> &'static Self {
        static CUSTOM: LazyLock<Tool> = LazyLock::new(Tool::default);
        Self::all()
            .iter()
            .find(|tool| tool.preset == preset)
            .unwrap_or(&CUSTOM)
    }

    /// Whether a person means this preset by `name`.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        let Some(preset) = self.preset else {
            return false;
        };
        name == self.name || name.eq_ignore_ascii_case(&preset.to_string())
    }

    /// Empty for a tool that people run.
    pub(crate) fn subjects(&self) -> Vec<Subject> {
        let accounts = self
            .accounts
            .iter()
            .filter_map(|account| account.split_once('/'))
            .map(|(namespace, name)| Subject::service_account(namespace, name));
        let users = self
            .users
            .iter()
            .map(|name| Subject::named(SubjectKind::User, name));
        accounts.chain(users).collect()
    }

    /// Stands in for the people who run it, where nothing says who they are.
    pub(crate) fn placeholder(&self) -> Option<Subject> {
        if !self.subjects().is_empty() {
            return None;
        }
        let group = format!("{}-users", self.name);
        Some(Subject::named(SubjectKind::Group, &group))
    }

    pub(crate) fn other_users(&self) -> &str {
        self.other_users
            .as_deref()
            .unwrap_or("every account that it runs as")
    }

    pub(crate) fn holds_no_field_of(&self, object: &Object<'_>) -> bool {
        Condition::any_holds(&self.holds_no_field_if, object, Json::ABSENT)
    }

    pub(crate) fn skips(&self, object: &Object<'_>) -> bool {
        Condition::any_holds(&self.skips_if, object, Json::ABSENT)
    }

    pub(crate) fn asks_before_pruning(&self, object: &Object<'_>, source: Json<'_>) -> bool {
        Condition::any_holds(&self.asks_if, object, source)
    }

    /// In a prune. `source` is absent where it is not known.
    pub(crate) fn keeps(&self, object: &Object<'_>, source: Json<'_>) -> bool {
        if Condition::any_holds(&self.keeps_if, object, source) {
            return true;
        }
        object.is("", "Namespace")
            && self
                .keeps_namespaces
                .iter()
                .any(|name| *name == object.name)
    }

    /// The first kind of instance whose spelling fits, with the values of its variables.
    fn parse_instance<'t>(&'t self, instance: &'t str) -> Option<(&'t InstanceKind, Values<'t>)> {
        if instance.is_empty() {
            return None;
        }
        self.instances
            .iter()
            .find_map(|kind| Some((kind, kind.spelling.read(instance)?)))
    }

    /// Fills in one of the templates of `instance`'s kind.
    fn fill_in(
        &self,
        instance: &str,
        template_of: impl Fn(&InstanceKind) -> &Option<Template>,
    ) -> Option<String> {
        let (kind, values) = self.parse_instance(instance)?;
        let template = template_of(kind).as_ref()?;
        Some(template.write(&values, None))
    }

    /// Where a change to an instance's objects belongs.
    pub(crate) fn change_it(&self, instance: &str) -> String {
        self.fill_in(instance, |kind| &kind.change_it)
            .or_else(|| self.change_it.clone())
            .unwrap_or_else(|| "ask the holder to make this change".to_owned())
    }

    /// How to stop an instance from reverting an edit.
    pub(crate) fn pause_it(&self, instance: &str) -> String {
        self.fill_in(instance, |kind| &kind.pause_it)
            .or_else(|| self.pause_it.clone())
            .unwrap_or_else(|| "pause it by its own means".to_owned())
    }

    /// The mark that has to go before `instance` can take an object over.
    pub(crate) fn mark_that_keeps_out<'t>(&'t self, instance: &str) -> Option<&'t Mark> {
        let mut kinds = self.instances.iter();
        let kind = kinds.find(|kind| kind.spelling.read(instance).is_some())?;
        kind.skips_objects_with.as_ref()
    }

    pub(crate) fn never_marks(&self, kind: &str) -> bool {
        self.unmarked_kinds.iter().any(|unmarked| unmarked == kind)
    }

    /// The tool that has written to `object`, and puts no marks on its kind.
    pub(crate) fn behind_unmarked(object: &Object<'_>) -> Option<&'static Self> {
        if !object.namespace.is_empty() {
            return None;
        }
        Self::all().iter().find(|tool| {
            let mut names = tool.field_managers.iter().chain(&tool.other_field_managers);
            tool.never_marks(&object.kind)
                && names.any(|name| object.entries.iter().any(|entry| entry.manager == *name))
        })
    }

    pub(crate) fn restore_labels() -> impl Iterator<Item = &'static Mark> {
        Self::all().iter().flat_map(|tool| &tool.restore_label)
    }

    /// Whether `object` comes from a backup, which may be of another namespace.
    pub(crate) fn has_restored(object: &Object<'_>) -> bool {
        Self::restore_labels().any(|label| object.mark(label).is_some())
    }

    pub(crate) fn instance_form(&self) -> &str {
        self.instance_form.as_deref().unwrap_or("INSTANCE")
    }

    pub(crate) fn if_deferred(&self, object: &Object<'_>, pointers: &str) -> Option<String> {
        let template = self.if_deferred.as_ref()?;
        Some(template.write(&vec![("pointers", pointers)], Some(object)))
    }

    pub(crate) fn source<'t>(&'t self, instance: &'t str) -> Option<Source<'t>> {
        let (kind, values) = self.parse_instance(instance)?;
        Some(kind.source.as_ref()?.with(&values))
    }

    fn source_templates(&self) -> impl Iterator<Item = &SourceTemplate> {
        self.instances
            .iter()
            .filter_map(|kind| kind.source.as_ref())
    }

    /// The tool whose sources are of this kind, with what it says about them.
    pub(crate) fn behind(
        group: &str,
        kind: &str,
    ) -> Option<(&'static Self, &'static SourceTemplate)> {
        Self::all().iter().find_map(|tool| {
            let mut templates = tool.source_templates();
            let found = templates.find(|source| source.is.kind == kind && source.is.group == group);
            Some((tool, found?))
        })
    }

    pub(crate) fn generators() -> impl Iterator<Item = &'static Generator> {
        Self::all().iter().flat_map(|tool| &tool.generators)
    }

    pub(crate) fn generator_of(object: &Object<'_>) -> Option<&'static Generator> {
        Self::generators().find(|generator| object.is(&generator.is.group, &generator.is.kind))
    }

    /// A tool deletes a listed object only while that has the source's marks. One that can be set to
    /// use other marks may take an object that seems to have none, if its source `is_here`.
    pub(crate) fn takes_for_its_own(
        &self,
        source: &Object<'_>,
        is_here: bool,
        object: &Object<'_>,
    ) -> bool {
        let on_it = self.claims.iter().filter(|scheme| scheme.is_on(object));
        let instances: Vec<_> = on_it
            .filter_map(|scheme| scheme.instance_on(object))
            .collect();
        if instances.is_empty() {
            return is_here && self.claim_label.is_some();
        }
        let mut named = instances
            .iter()
            .filter_map(|instance| self.source(instance));
        named.any(|named| {
            named.kind.kind == source.kind
                && named.name == source.name
                && (named.namespace.is_empty() || named.namespace == source.namespace)
        })
    }

    /// Each kind that lists this tool's objects, with its format. A kind may come more than once.
    pub(crate) fn inventories(&self) -> impl Iterator<Item = (&Kind, &Inventory)> {
        self.source_templates()
            .map(|source| (source.inventory_kind(), &source.inventory))
    }

    /// The instance behind an inventory of `kind`. Argo CD leaves its own namespace out, and so
    /// must the caller.
    pub(crate) fn instance_of(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Option<String> {
        let mut spellings = Vec::new();
        for instance in &self.instances {
            if let Some(source) = &instance.source
                && source.inventory_kind().kind == kind.kind
                && let Some(values) = source.read(namespace, name)
            {
                spellings.push(instance.spelling.write(&values, None));
            }
        }
        // A default name is left out.
        spellings.into_iter().min_by_key(String::len)
    }

    /// Every kind that Tenure reads to ask about this tool's sources.
    pub(crate) fn kinds_read(&self) -> impl Iterator<Item = &Kind> {
        self.source_templates()
            .flat_map(|source| [&source.is, source.inventory_kind()])
            .chain(self.generators.iter().map(|generator| &generator.is))
            .chain(&self.scalers)
    }

    pub(crate) fn is_an_autoscaler(&self) -> bool {
        !self.scalers.is_empty()
    }

    /// The namespace to which an instance applies manifests that name none.
    pub(crate) fn applies_in(&self, instance: &str) -> Option<String> {
        self.fill_in(instance, |kind| &kind.applies_in)
    }
}
