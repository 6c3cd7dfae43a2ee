//! Taking a manager's tracking labels and annotations (its marks) and managedFields entries off an
//! object.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::Change;
use crate::commands::shared::PolicyCoverage;
use crate::ownership::{Holder, Manager, Object, Place};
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
        let Some(given) = self
            .manager
            .or(coverage.holding().map(|claim| &*claim.holder.manager.name))
        else {
            if let Some(cause) = policies.unknown {
                bail!(
                    "no preset claims it, and {cause}; pass --policy, or name a holder with --manager"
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
        let claim = coverage
            .claims()
            .zip(manager)
            .and_then(|(claims, manager)| claims.of(manager));
        if instance.is_some() && instance != claim.map(|claim| &*claim.holder.instance) {
            return Ok(Change::none(format!("is not claimed by {given}")));
        }
        if manager.is_none() && object.entries.iter().all(|entry| entry.manager != name) {
            return Err(policies
                .no_manager(name)
                .context(format!("{name:?} is not in its managedFields")));
        }
        let Some((patch, had_marks)) = removal(object, name, manager)? else {
            return Ok(Change::none(format!("has nothing of {name}'s")));
        };
        let advice = had_marks
            .then(|| format!("{name} will claim it again if its source still declares it"));
        let advice = advice.into_iter().collect();
        Ok(Change {
            patch: Some(patch),
            outcome: format!("released from {name}"),
            advice,
        })
    }
}

/// The patch that removes what `manager`, or else the field manager `name`, has on `object`, and
/// whether that includes marks.
fn removal(
    object: &Object<'_>,
    name: &str,
    manager: Option<&Manager>,
) -> Result<Option<(Value, bool)>> {
    let kept = object.entries.iter().filter(|entry| {
        !manager.map_or(entry.manager == name, |one| one.owns_entry(entry, object))
    });
    let mut kept = kept
        .map(|entry| serde_json::from_str(entry.json.raw()))
        .collect::<Result<Vec<Value>, _>>()?;
    let schemes = || {
        manager
            .iter()
            .flat_map(|manager| &manager.schemes)
            .filter(|scheme| scheme.is_on(object))
    };
    let marks: Vec<_> = object
        .marks()
        .filter(|(place, key, _)| schemes().any(|one| one.covers(*place, key)))
        .collect();
    if marks.is_empty() && kept.len() == object.entries.len() {
        return Ok(None);
    }
    // The API server takes an empty list to mean "no change", and one empty entry to mean "none".
    if kept.is_empty() {
        kept.push(json!({}));
    }
    let removed = |wanted| -> Value {
        marks
            .iter()
            .filter(|(place, ..)| *place == wanted)
            .map(|(_, key, _)| (key.clone(), Value::Null))
            .collect()
    };
    let metadata = json!({"managedFields": kept, "resourceVersion": object.metadata.get("resourceVersion").text(),
        "labels": removed(Place::Labels), "annotations": removed(Place::Annotations)});
    Ok(Some((json!({"metadata": metadata}), !marks.is_empty())))
}
