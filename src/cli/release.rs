//! `tenure release`

use anyhow::{Result, bail};
use clap::Args;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::Finding;
use super::kube::Policies;
use super::selection::{Change, Selection};
use super::standing::Standing;
use super::unlock::{from_now, unlock_patch};
use crate::ownership::{Entry, Manager, Object, UNLOCK_REASON, UNLOCKED_UNTIL};

/// Remove a manager's marks and managedFields entries, so that it holds nothing
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure release deploy/web -n shop
  tenure release deploy/web -n shop --manager hpa")]
pub(super) struct Release {
    /// The manager, or a field manager's name [default: the claim's holder]
    #[arg(long, value_name = "NAME[:INSTANCE]")]
    manager: Option<String>,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

impl Release {
    pub(super) async fn run(self) -> Result<Finding> {
        self.selection.change(|object, standing, policies| self.release(object, standing, policies)).await
    }

    fn release(&self, object: &Object<'_>, standing: &Standing<'_, '_>, policies: &Policies) -> Result<Change> {
        let nothing = |outcome: String| Ok(Change { patches: Vec::new(), outcome, advice: None });
        let (name, manager): (&str, Option<&Manager>) =
            match (&self.manager, standing.claims().and_then(|claims| claims.holding())) {
                (Some(name), _) => {
                    let name = name.split(':').next().unwrap_or(name);
                    let mut known = standing
                        .views
                        .iter()
                        .map(|(policy, _)| *policy)
                        .chain(policies.own.iter())
                        .chain(policies.presets.iter());
                    (name, known.find_map(|policy| policy.manager_called(name)))
                }
                (None, Some(claim)) => (&claim.holder.manager.name, Some(claim.holder.manager)),
                (None, None) => return nothing("has no claim; name a holder of fields with --manager".to_owned()),
            };
        if let Some((given, (_, instance))) =
            self.manager.as_ref().and_then(|given| Some((given, given.split_once(':')?)))
        {
            let claim = standing.claims().zip(manager).and_then(|(claims, manager)| claims.of(manager));
            if claim.is_none_or(|claim| *claim.holder.instance != *instance) {
                return nothing(format!("is not claimed by {given}"));
            }
        }
        let is_released =
            |entry: &&Entry<'_>| manager.map_or(entry.manager == name, |manager| manager.owns_entry(entry));
        let (released, kept): (Vec<_>, Vec<_>) = object.entries.iter().partition(is_released);
        if manager.is_none() && released.is_empty() {
            bail!(
                "{name:?} is neither a manager nor in its managedFields; the managers are: {}",
                policies.manager_names()
            );
        }
        let is_present =
            |marking: &&crate::ownership::Marking| marking.keys.first().is_some_and(|key| object.mark(key).is_some());
        let markings: Vec<_> = manager.iter().flat_map(|manager| &manager.markings).filter(is_present).collect();
        let marks: Vec<_> = object
            .marks()
            .filter(|(place, key, _)| markings.iter().any(|marking| marking.covers(*place, key)))
            .collect();
        if marks.is_empty() && released.is_empty() {
            return nothing(format!("has nothing of {name}'s"));
        }

        // The API server takes an empty list to mean "no change", and one empty entry to mean "none".
        let kept =
            kept.iter().map(|entry| serde_json::from_str(entry.json.raw())).collect::<Result<Vec<Value>, _>>()?;
        let entries = if kept.is_empty() { vec![json!({})] } else { kept };
        // Only an unlock gets this write past a policy. It is taken back by the next one.
        let reason = self.reason.clone().unwrap_or_else(|| format!("tenure release --manager {name}"));
        let mut patch = unlock_patch(Some(&reason), Some(&from_now(SignedDuration::from_mins(5))?));
        if let Some(metadata) = patch.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.insert("managedFields".to_owned(), entries.into());
            metadata.insert("resourceVersion".to_owned(), object.metadata.get("resourceVersion").text().into());
            for (place, key, _) in marks {
                metadata
                    .entry(place.field())
                    .or_insert(json!({}))
                    .as_object_mut()
                    .map(|map| map.insert(key.into_owned(), Value::Null));
            }
        }
        let as_it_was = unlock_patch(object.mark(&UNLOCK_REASON).as_deref(), object.mark(&UNLOCKED_UNTIL).as_deref());
        let advice =
            (!markings.is_empty()).then(|| format!("{name} will claim it again if its source still declares it"));
        Ok(Change { patches: vec![patch, as_it_was], outcome: format!("released from {name}"), advice })
    }
}
