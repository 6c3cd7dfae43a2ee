//! A policy's manager, with its preset filled in.

use std::sync::Arc;

use super::{ClaimScheme, Entry, Installation, MAX_UPDATE_ENTRIES, Mark, Object, Place, Tool};
use crate::fields::text::printable;
use crate::json::Json;
use crate::policy::{
    ClaimKey, Glob, ManagerSpec, Problem, Subjects, WhenOwnerIsGone, is_dns_label,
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
    /// `all` are the policy's managers.
    pub(super) fn new(spec: &ManagerSpec, all: &[ManagerSpec]) -> Result<Self, Problem> {
        if !is_dns_label(&spec.name) {
            return Err(Problem::at(
                "name",
                format!(
                    "{:?} is not a DNS label: use lower case, digits and `-`",
                    spec.name
                ),
            ));
        }
        let tool = Tool::of(spec.preset);
        let subjects = spec.subjects.clone().unwrap_or_else(|| tool.subjects());
        if subjects.is_empty() {
            let kind = spec
                .preset
                .map_or("a manager without a preset".to_owned(), |preset| {
                    preset.to_string()
                });
            return Err(Problem::at(
                "subjects",
                format!("{kind} needs subjects: list {}", tool.other_users()),
            ));
        }
        Problem::unless_filled("fieldManagers", spec.field_managers.as_ref())?;
        let is_free = |name: &&String| {
            !all.iter()
                .flat_map(|other| other.field_managers.iter().flatten())
                .any(|own| Glob::new(own).matches(name))
        };
        let usual = || {
            tool.field_managers
                .iter()
                .chain(tool.other_field_managers.iter().filter(is_free))
                .cloned()
                .collect()
        };
        let field_managers = spec.field_managers.clone().unwrap_or_else(usual);
        if field_managers.iter().any(String::is_empty) {
            return Err(Problem::at("fieldManagers", "a name is empty"));
        }
        let mut manager = Self {
            name: spec.name.as_str().into(),
            tool,
            subjects: Subjects::new("subjects", &subjects)?,
            field_managers: field_managers.into_iter().map(Glob::new).collect(),
            schemes: tool.claims.clone(),
            controller: None,
            claims_by_entries: tool.claims_by_field_manager,
            precedence: spec.precedence.unwrap_or_default(),
            is_released_with_its_source: spec.when_owner_is_gone == Some(WhenOwnerIsGone::Release),
            installation: spec.installation.clone(),
            help: spec.help.clone(),
        };
        if spec
            .help
            .as_ref()
            .is_some_and(|help| help.trim().is_empty())
        {
            return Err(Problem::at(
                "help",
                "is empty; say where a change belongs, or leave the key out",
            ));
        }
        spec.claim
            .iter()
            .try_for_each(|claim| manager.claim_by(claim))?;
        manager.limit_to_its_installation(all)?;
        Ok(manager)
    }

    fn limit_to_its_installation(&mut self, all: &[ManagerSpec]) -> Result<(), Problem> {
        let (key, installation) = match (&self.tool.installation_key, &self.installation) {
            (None, None) => return Ok(()),
            (None, Some(_)) => {
                return Err(Problem::at(
                    "installation",
                    "this manager's tool has no installation id",
                ));
            }
            (Some(_), Some(id)) if id.is_empty() => {
                return Err(Problem::at("installation", "is empty"));
            }
            (Some(key), Some(id)) => (key, Installation::Only(id.clone())),
            (Some(key), None) => {
                let alike = all.iter().filter(|other| other.preset == self.tool.preset);
                (
                    key,
                    Installation::AllBut(
                        alike
                            .filter_map(|other| other.installation.clone())
                            .collect(),
                    ),
                )
            }
        };
        self.schemes
            .iter_mut()
            .for_each(|scheme| scheme.limit_to(key, installation.clone()));
        Ok(())
    }

    /// Whether the two are one tool, installed twice. Both then write under the same field manager names.
    pub(crate) fn is_another_installation_of(&self, other: &Self) -> bool {
        self.tool.preset == other.tool.preset && self.installation != other.installation
    }

    /// What the policy tells a refused writer, in place of the tool's usual advice.
    pub(crate) fn help(&self, instance: &str) -> Option<String> {
        Some(printable(self.help.as_ref()?.trim()).replace("{instance}", instance))
    }

    fn claim_by(
        &mut self,
        ClaimKey {
            annotation,
            label,
            controller,
            by_field_manager,
        }: &ClaimKey,
    ) -> Result<(), Problem> {
        let scheme = |place, key: &String| {
            let scheme = is_qualified_name(key).then(|| {
                vec![ClaimScheme::by_key(Mark {
                    place,
                    key: key.clone().into(),
                })]
            });
            scheme.ok_or_else(|| {
                Problem::at("claim", format!("{key:?} is not a label or annotation key"))
            })
        };
        let takes_it = self.tool.claim_label.is_some() && (label.is_some() || annotation.is_some());
        if let Some(preset) = self.tool.preset.filter(|_| !takes_it) {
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
        match (
            label,
            annotation,
            controller,
            by_field_manager.unwrap_or_default(),
        ) {
            (Some(key), None, None, false) => self.schemes = scheme(Place::Labels, key)?,
            (None, Some(key), None, false) => self.schemes = scheme(Place::Annotations, key)?,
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

    /// The field manager names that nobody else may use. An autoscaler shares its name with the whole controller
    /// manager, so it has none, and only the entries that come through `/scale` are its own.
    pub(crate) fn reserved_names(&self) -> impl Iterator<Item = &Glob> {
        self.field_managers
            .iter()
            .filter(|_| !self.is_an_autoscaler())
    }

    pub(crate) fn reserves(&self, field_manager: &str) -> bool {
        self.reserved_names()
            .any(|name| name.matches(field_manager))
    }

    /// Whether `object` is a copy that this manager has made of another's object.
    pub(crate) fn has_copied(&self, object: &Object<'_>) -> bool {
        let is_controlled_by = |kind: &str| {
            object
                .controller()
                .is_some_and(|owner| owner.get("kind").text() == kind)
        };
        self.tool
            .copies
            .iter()
            .any(|copy| copy.kind == object.kind && is_controlled_by(&copy.controller))
    }

    /// The object's controller reference, if it is of a kind that this manager claims by.
    pub(crate) fn controller_of<'a>(&self, object: &Object<'a>) -> Option<Json<'a>> {
        let (wanted, owner) = (self.controller.as_ref()?, object.controller()?);
        let (kind, version) = (
            owner.get("kind").text().to_lowercase(),
            owner.get("apiVersion").text(),
        );
        let kind = version
            .split_once('/')
            .map_or_else(|| kind.clone(), |(group, _)| format!("{kind}.{group}"));
        wanted.matches(&kind).then_some(owner)
    }

    /// An operator's entries are known by the name under which the controller reference was written.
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

    /// Whether the API server, for want of room, merges an entry of this manager's into `ancient-changes`.
    pub(crate) fn is_merged_away(&self, old: &Object<'_>, new: &Object<'_>) -> bool {
        new.entries.len() >= MAX_UPDATE_ENTRIES
            && self.entries(old).any(|entry| {
                new.entry_like(entry).is_none() && new.merged_entry_for(entry).is_some()
            })
    }

    /// A write of the status takes no field back, so it does not count.
    pub(crate) fn last_write_to(&self, object: &Object<'_>) -> Option<jiff::Timestamp> {
        self.entries(object)
            .filter(|entry| entry.subresource != "status")
            .map(Entry::time)
            .max()?
            .parse()
            .ok()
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
