//! Taking a manager's tracking labels and annotations (its marks) and managedFields entries off an
//! object.

use anyhow::{Error, Result, anyhow, bail};
use serde_json::{Value, json};

use super::Change;
use crate::commands::shared::PolicyCoverage;
use crate::ownership::{Holder, Manager, Object, Place, Tool};
use crate::simulator::Policies;

pub(crate) struct Releasing<'a> {
    /// A manager, one instance of it, or a field manager's name. The default is the claim's holder.
    pub(crate) manager: Option<&'a str>,
}

impl Releasing<'_> {
    pub(crate) fn of(
        &self,
        object: &Object<'_>,
        coverage: &PolicyCoverage<'_, '_>,
        policies: &Policies,
    ) -> Result<Change> {
        let holder = coverage.holding().map(|claim| &*claim.holder.manager.name);
        let Some(given) = self.manager.or(holder) else {
            if let Some(tool) = Tool::behind_unmarked(object) {
                return Err(held_by_a_listing(tool));
            }
            if let Some(cause) = policies.unknown {
                bail!(
                    "no preset claims it, and {cause}; pass --policy, or name a holder with \
                     --manager"
                );
            }
            return Ok(Change::none(
                "has no claim; name a holder of fields with --manager",
            ));
        };
        let (name, instance) = Holder::split(given);
        let covering = coverage.views.iter().map(|(policy, _)| *policy);
        let mut known = covering
            .chain(policies.own.iter())
            .chain(policies.presets.iter());
        let manager = known.find_map(|policy| policy.manager_called(name));
        if let Some(tool) = Tool::behind_unmarked(object)
            && manager.is_some_and(|manager| manager.tool.name == tool.name)
        {
            return Err(held_by_a_listing(tool));
        }
        let claim = manager.and_then(|manager| coverage.claims()?.of(manager));
        if instance.is_some() && instance != claim.map(|claim| &*claim.holder.instance) {
            return Ok(Change::none(format!("is not claimed by {given}")));
        }
        if manager.is_none() && object.entries.iter().all(|entry| entry.manager != name) {
            return Err(policies
                .no_manager(name)
                .context(format!("{name:?} is not in its managedFields")));
        }

        let marks = manager.map_or_else(Vec::new, |manager| marks_of(manager, object));
        let kept = entries_of_others(object, name, manager)?;
        if marks.is_empty() && kept.len() == object.entries.len() {
            return Ok(Change::none(format!("has nothing of {name}'s")));
        }
        let mut advice = Vec::new();
        if !marks.is_empty() {
            advice.push(format!(
                "{name} will claim it again if its source still declares it"
            ));
        }
        Ok(Change {
            patch: Some(removal(object, &marks, kept)),
            outcome: format!("released from {name}"),
            advice,
        })
    }
}

fn held_by_a_listing(tool: &Tool) -> Error {
    anyhow!(
        "{} puts no marks on it, and holds it for as long as a source lists it; \
         take it out of that source",
        tool.name
    )
}

fn marks_of(manager: &Manager, object: &Object<'_>) -> Vec<(Place, String)> {
    let mut schemes: Vec<_> = manager.schemes.iter().collect();
    schemes.retain(|scheme| scheme.is_on(object));
    object
        .marks()
        .filter(|(place, key, _)| schemes.iter().any(|scheme| scheme.covers(*place, key)))
        .map(|(place, key, _)| (place, key.into_owned()))
        .collect()
}

/// The entries that are not `manager`'s, or without one, not the field manager `name`'s.
fn entries_of_others(
    object: &Object<'_>,
    name: &str,
    manager: Option<&Manager>,
) -> Result<Vec<Value>> {
    let mut kept = Vec::new();
    for entry in &object.entries {
        let is_released = match manager {
            Some(manager) => manager.owns_entry(entry, object),
            None => entry.manager == name,
        };
        if !is_released {
            kept.push(serde_json::from_str(entry.json.raw())?);
        }
    }
    Ok(kept)
}

/// The patch that removes `marks`, and leaves the entries `kept`.
fn removal(object: &Object<'_>, marks: &[(Place, String)], mut kept: Vec<Value>) -> Value {
    // The API server takes an empty list to mean "no change", and one empty entry to mean "none".
    if kept.is_empty() {
        kept.push(json!({}));
    }
    json!({"metadata": {
        "managedFields": kept,
        "resourceVersion": object.metadata.get("resourceVersion").text(),
        "labels": nulls_for(marks, Place::Labels),
        "annotations": nulls_for(marks, Place::Annotations),
    }})
}

fn nulls_for(marks: &[(Place, String)], wanted: Place) -> Value {
    let there = marks.iter().filter(|(place, _)| *place == wanted);
    there.map(|(_, key)| (key.clone(), Value::Null)).collect()
}
