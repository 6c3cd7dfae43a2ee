//! A policy's manager, with its preset filled in.

use std::sync::Arc;

use super::{ClaimScheme, Entry, Installation, MAX_UPDATE_ENTRIES, Mark, Object, Place, Tool};
use crate::fields::text::printable;
use crate::json::Json;
use crate::policy::{
    ClaimKey, Glob, ManagerSpec, Problem, Subject, Subjects, WhenOwnerIsGone, is_dns_label,
    is_qualified_name,
};

#[derive(Debug)]
pub(crate) struct Manager {
    pub(crate) name: Arc<str>,
    pub(crate) tool: &'static Tool,
    pub(crate) subjects: Subjects,
    pub(crate) field_managers: Vec<Glob>,
    /// The marks that it claims objects by.
    pub(crate) schemes: Vec<ClaimScheme>,
    /// It claims objects whose controller is of this `KIND.GROUP`.
    pub(crate) controller: Option<Glob>,
    /// It claims objects on which its entries own something.
    pub(crate) claims_by_entries: bool,
    pub(crate) precedence: i32,
    pub(crate) is_released_with_its_source: bool,
    /// The id of the one installation of its tool that it stands for.
    pub(crate) installation: Option<String>,
    help: Option<String>,
}

/// Names are unique within a policy, and managers of different policies are never compared.
impl PartialEq for Manager {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Manager {
    /// `specs` are all of the policy's managers.
    pub(super) fn new(spec: &ManagerSpec, specs: &[ManagerSpec]) -> Result<Self, Problem> {
        if !is_dns_label(&spec.name) {
            let cause = format!(
                "{:?} is not a DNS label: use lower case, digits and `-`",
                spec.name
            );
            return Err(Problem::at("name", cause));
        }
        let tool = Tool::of(spec.preset);
        let subjects = subjects_of(spec, tool)?;
        let field_managers = field_managers_of(spec, tool, specs)?;
        let mut manager = Self {
            name: spec.name.as_str().into(),
            tool,
            subjects: Subjects::new("subjects", &subjects)?,
            field_managers,
            schemes: tool.claims.clone(),
            controller: None,
            claims_by_entries: tool.claims_by_field_manager,
            precedence: spec.precedence.unwrap_or_default(),
            is_released_with_its_source: spec.when_owner_is_gone == Some(WhenOwnerIsGone::Release),
            installation: spec.installation.clone(),
            help: spec.help.clone(),
        };
        if let Some(help) = &spec.help
            && help.trim().is_empty()
        {
            return Err(Problem::at(
                "help",
                "is empty; say where a change belongs, or leave the key out",
            ));
        }
        if let Some(claim) = &spec.claim {
            manager.claim_by(claim)?;
        }
        manager.limit_to_its_installation(specs)?;
        Ok(manager)
    }

    fn limit_to_its_installation(&mut self, specs: &[ManagerSpec]) -> Result<(), Problem> {
        let Some(key) = &self.tool.installation_key else {
            if self.installation.is_some() {
                return Err(Problem::at(
                    "installation",
                    "this manager's tool has no installation id",
                ));
            }
            return Ok(());
        };
        let installation = match &self.installation {
            Some(id) if id.is_empty() => return Err(Problem::at("installation", "is empty")),
            Some(id) => Installation::Only(id.clone()),
            None => {
                let named_by_others = specs
                    .iter()
                    .filter(|other| other.preset == self.tool.preset)
                    .filter_map(|other| other.installation.clone());
                Installation::AllBut(named_by_others.collect())
            }
        };
        for scheme in &mut self.schemes {
            scheme.limit_to(key, installation.clone());
        }
        Ok(())
    }

    /// Whether the two are one tool, installed twice. Both then write under the same field manager
    /// names.
    pub(crate) fn is_another_installation_of(&self, other: &Self) -> bool {
        self.tool.preset == other.tool.preset && self.installation != other.installation
    }

    /// What the policy tells a refused writer, in place of the tool's usual advice.
    pub(crate) fn help(&self, instance: &str) -> Option<String> {
        Some(printable(self.help.as_ref()?.trim()).replace("{instance}", instance))
    }

    fn claim_by(&mut self, claim: &ClaimKey) -> Result<(), Problem> {
        let ClaimKey {
            annotation,
            label,
            controller,
            by_field_manager,
        } = claim;
        let by_field_manager = by_field_manager.unwrap_or_default();
        let preset_takes_it =
            self.tool.claim_label.is_some() && (label.is_some() || annotation.is_some());
        if let Some(preset) = self.tool.preset
            && !preset_takes_it
        {
            return Err(Problem::at(
                "claim",
                format!("the {preset} preset does not take this one"),
            ));
        }
        if self.field_managers.is_empty() && controller.is_none() {
            return Err(Problem::at(
                "fieldManagers",
                "this claim needs them, to tell the manager's entries by",
            ));
        }
        match (label, annotation, controller, by_field_manager) {
            (Some(key), None, None, false) => {
                self.schemes = vec![scheme_by_key(Place::Labels, key)?];
            }
            (None, Some(key), None, false) => {
                self.schemes = vec![scheme_by_key(Place::Annotations, key)?];
            }
            (None, None, Some(kind), false) if !kind.is_empty() => {
                self.controller = Some(Glob::new(kind.to_lowercase()));
            }
            (None, None, None, true) => self.claims_by_entries = true,
            _ => {
                return Err(Problem::at(
                    "claim",
                    "takes one of label, annotation, controller and byFieldManager",
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn has_marks(&self) -> bool {
        !self.schemes.is_empty()
    }

    pub(crate) fn has_mark(&self, place: Place, key: &str) -> bool {
        self.schemes.iter().any(|scheme| scheme.covers(place, key))
    }

    pub(crate) fn writes_as(&self, field_manager: &str) -> bool {
        Glob::any(&self.field_managers, field_manager)
    }

    /// One of this manager's field manager names that is `other`'s too.
    pub(crate) fn shared_name(&self, other: &Self) -> Option<&str> {
        self.field_managers
            .iter()
            .map(Glob::as_str)
            .find(|name| other.writes_as(name))
    }

    pub(crate) fn is_an_autoscaler(&self) -> bool {
        self.tool.is_an_autoscaler()
    }

    /// The field manager names that nobody else may use. An autoscaler shares its name with the
    /// whole controller manager, so it has none, and only the entries that come through `/scale`
    /// are its own.
    pub(crate) fn reserved_names(&self) -> impl Iterator<Item = &Glob> {
        let names: &[Glob] = if self.is_an_autoscaler() {
            &[]
        } else {
            &self.field_managers
        };
        names.iter()
    }

    pub(crate) fn reserves(&self, field_manager: &str) -> bool {
        self.reserved_names()
            .any(|name| name.matches(field_manager))
    }

    /// Whether `object` is a copy that this manager has made of another's object.
    pub(crate) fn has_copied(&self, object: &Object<'_>) -> bool {
        self.tool.copies.iter().any(|copy| copy.describes(object))
    }

    /// The object's controller reference, if it is of a kind that this manager claims by.
    pub(crate) fn controller_of<'a>(&self, object: &Object<'a>) -> Option<Json<'a>> {
        let wanted = self.controller.as_ref()?;
        let owner = object.controller()?;
        let kind = owner.get("kind").text().to_lowercase();
        let api_version = owner.get("apiVersion").text();
        let qualified_kind = match api_version.split_once('/') {
            Some((group, _)) => format!("{kind}.{group}"),
            None => kind,
        };
        wanted.matches(&qualified_kind).then_some(owner)
    }

    /// An operator's entries are known by the name under which the controller reference was
    /// written.
    pub(crate) fn owns_entry(&self, entry: &Entry<'_>, object: &Object<'_>) -> bool {
        if self.writes_as(&entry.manager)
            && (!self.is_an_autoscaler() || entry.subresource == "scale")
        {
            return true;
        }
        self.controller.is_some()
            && object.controllers_names().contains(&*entry.manager)
            && self.controller_of(object).is_some()
    }

    /// Whether the API server, for want of room, merges an entry of this manager's into
    /// `ancient-changes`.
    pub(crate) fn is_merged_away(&self, old: &Object<'_>, new: &Object<'_>) -> bool {
        new.entries.len() >= MAX_UPDATE_ENTRIES
            && self.entries(old).any(|entry| {
                new.entry_like(entry).is_none() && new.merged_entry_for(entry).is_some()
            })
    }

    /// A write of the status takes no field back, so it does not count.
    pub(crate) fn last_write_to(&self, object: &Object<'_>) -> Option<jiff::Timestamp> {
        let latest = self
            .entries(object)
            .filter(|entry| entry.subresource != "status")
            .map(Entry::time)
            .max()?;
        latest.parse().ok()
    }

    pub(crate) fn entries<'o, 'a>(
        &self,
        object: &'o Object<'a>,
    ) -> impl Iterator<Item = &'o Entry<'a>> {
        object
            .entries
            .iter()
            .filter(|entry| self.owns_entry(entry, object))
    }
}

fn subjects_of(spec: &ManagerSpec, tool: &Tool) -> Result<Vec<Subject>, Problem> {
    let subjects = spec.subjects.clone().unwrap_or_else(|| tool.subjects());
    if !subjects.is_empty() {
        return Ok(subjects);
    }
    let kind = match spec.preset {
        Some(preset) => preset.to_string(),
        None => "a manager without a preset".to_owned(),
    };
    Err(Problem::at(
        "subjects",
        format!("{kind} needs subjects: list {}", tool.other_users()),
    ))
}

fn field_managers_of(
    spec: &ManagerSpec,
    tool: &Tool,
    specs: &[ManagerSpec],
) -> Result<Vec<Glob>, Problem> {
    Problem::unless_filled("fieldManagers", spec.field_managers.as_ref())?;
    let names = match &spec.field_managers {
        Some(names) => names.clone(),
        None => default_field_managers(tool, specs),
    };
    if names.iter().any(String::is_empty) {
        return Err(Problem::at("fieldManagers", "a name is empty"));
    }
    Ok(names.into_iter().map(Glob::new).collect())
}

/// A name that the tool has only in some installs stays with a manager that lists it.
fn default_field_managers(tool: &Tool, specs: &[ManagerSpec]) -> Vec<String> {
    let unlisted = tool
        .other_field_managers
        .iter()
        .filter(|name| !is_listed_by_a_manager(name, specs));
    tool.field_managers
        .iter()
        .chain(unlisted)
        .cloned()
        .collect()
}

fn is_listed_by_a_manager(field_manager: &str, specs: &[ManagerSpec]) -> bool {
    specs
        .iter()
        .flat_map(|spec| spec.field_managers.iter().flatten())
        .any(|listed| Glob::new(listed).matches(field_manager))
}

fn scheme_by_key(place: Place, key: &str) -> Result<ClaimScheme, Problem> {
    if !is_qualified_name(key) {
        return Err(Problem::at(
            "claim",
            format!("{key:?} is not a label or annotation key"),
        ));
    }
    Ok(ClaimScheme::by_key(Mark {
        place,
        key: key.to_owned().into(),
    }))
}
