//! What the objects behind a holder say: an Application, a Kustomization, an autoscaler.

use std::collections::HashSet;

use jiff::SignedDuration;

use super::context::Context;
use super::ledger::MoveRecord;
use super::lookup::{Fetched, LookedUp, Lookup, Needs, Topic, together};
use crate::fields::text::printable;
use crate::json::Json;
use crate::ownership::{
    Claim, Claims, Holder, Identity, Ignored, Inventory, Kind, Manager, Object, Policy, Source,
    Tool, inventory,
};

/// A source lists an object some time after it has made it.
const TIME_TO_LIST: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug)]
pub(crate) struct GoneSource<'p> {
    pub(crate) manager: &'p Manager,
    /// Such as `Kustomization flux-system/apps was not found`.
    pub(crate) evidence: String,
    /// Whether the manager holds nothing there any more.
    pub(crate) is_released: bool,
}

/// What the sources behind an object's holders say.
#[derive(Debug, Default)]
pub(crate) struct SourcesAnswers<'p> {
    pub(crate) gone: Vec<GoneSource<'p>>,
    pub(crate) ignored: Ignored,
    /// Why one could not be asked.
    pub(crate) unasked: Option<String>,
}

impl<'p> SourcesAnswers<'p> {
    /// Asks all that a refused write to `object` could, for the commands that show it.
    pub(crate) fn about(
        object: &Object<'_>,
        claims: &Claims<'p>,
        policy: &'p Policy,
        context: &Context<'_>,
    ) -> Needs<Self> {
        let managers = policy.managers.iter();
        let with_entries = managers.filter(|manager| manager.entries(object).next().is_some());
        Self::ask(claims.holding(), with_entries, [object; 2], context)
    }

    /// Of `managers`, the autoscalers are asked.
    pub(crate) fn ask(
        claim: Option<&Claim<'p>>,
        managers: impl Iterator<Item = &'p Manager>,
        sides @ [old, _]: [&Object<'_>; 2],
        context: &Context<'_>,
    ) -> Needs<Self> {
        let mut answers = Self::default();
        if let Some(held) = claim {
            answers.ask_about_claim(held, sides, context)?;
        }
        for autoscaler in managers.filter(|manager| manager.is_an_autoscaler()) {
            answers.ask_about_autoscaler(autoscaler, old, context)?;
        }
        if context.looked_up.is_offline() {
            answers.unasked = None;
        }
        Ok(answers)
    }

    pub(crate) fn releases(&self, manager: &Manager) -> bool {
        let mut gone = self.gone.iter();
        gone.any(|gone| gone.manager == manager && gone.is_released)
    }

    fn ask_about_claim(
        &mut self,
        held: &Claim<'p>,
        sides @ [old, new]: [&Object<'_>; 2],
        context: &Context<'_>,
    ) -> Needs<()> {
        let Some(source) = held.source() else {
            return Ok(());
        };
        let found = match list(source.kind, &source.namespace, &source.name, context)? {
            Fetched::Found(list) => Ok(items_of(list)),
            Fetched::Missing => Err("this cluster has no such kind"),
            Fetched::Unknown(cause) => Err(cause),
        };
        let found = match found {
            Ok(found) => found,
            Err(cause) => {
                self.unasked = Some(about(&source, &format!("could not be asked: {cause}")));
                return Ok(());
            }
        };
        // Anyone who may make an Application can give it the name of one in another namespace. And
        // nothing that is ignored lets an object be deleted.
        if let [only] = found.as_slice()
            && old.exists()
            && new.exists()
        {
            self.ignored = Ignored::by(source.inventory, *only, sides);
        }
        let evidence = if found.is_empty() && !held.may_be_cut_short(old) {
            "was not found in this cluster"
        } else if has_dropped(held, old, &source, &found, context)? {
            "no longer lists the object"
        } else {
            return Ok(());
        };
        self.gone.push(GoneSource {
            manager: held.holder.manager,
            evidence: about(&source, evidence),
            is_released: ends_with_its_source(held, old),
        });
        Ok(())
    }

    fn ask_about_autoscaler(
        &mut self,
        manager: &'p Manager,
        object: &Object<'_>,
        context: &Context<'_>,
    ) -> Needs<()> {
        let kinds = &manager.tool.scalers;
        for kind in kinds {
            match list(kind, &object.namespace, "", context)? {
                Fetched::Found(list) => {
                    let mut scalers = list.get("items").items();
                    if scalers.any(|scaler| inventory::scales(scaler, object)) {
                        return Ok(());
                    }
                }
                // A kind that the cluster does not serve scales nothing.
                Fetched::Missing => {}
                Fetched::Unknown(cause) => {
                    let cause = format!("no {} could be asked: {cause}", kind.kind);
                    self.unasked.get_or_insert(cause);
                    return Ok(());
                }
            }
        }
        let names: Vec<_> = kinds.iter().map(|kind| kind.kind.as_str()).collect();
        self.gone.push(GoneSource {
            manager,
            evidence: format!("no {} scales it any more", names.join(" or ")),
            is_released: manager.is_released_with_its_source,
        });
        Ok(())
    }
}

/// A restore into another namespace gives the copy the marks of a source that has never seen it.
pub(crate) fn ends_with_its_source(held: &Claim<'_>, object: &Object<'_>) -> bool {
    held.holder.manager.is_released_with_its_source || Tool::has_restored(object)
}

/// The object with the instance that lists it, if its tool puts no marks on such objects.
pub(crate) fn with_its_lister<'a>(
    object: &Object<'a>,
    looked_up: &'a LookedUp,
) -> Needs<Option<Object<'a>>> {
    let Some(tool) = Tool::behind_unmarked(object) else {
        return Ok(None);
    };
    let sources = tool
        .inventories()
        .next()
        .map_or("", |(kind, _)| &kind.resource);
    let lookup = Lookup::new(Topic::Unmarked, ["", "", sources], "", &tool.name);
    let Fetched::Found(instances) = looked_up.get(lookup)? else {
        return Ok(None);
    };
    let instance = instances.get(&format!("{}/{}", object.kind, object.name));
    let instance = instance.as_str();
    Ok(instance.map(|instance| object.as_listed_by(tool.name.as_str().into(), instance)))
}

/// Whether an autoscaler targets `object`. Tools apply a workload before the autoscaler that
/// the same commit adds, so one that its source lists and that is not there yet counts too.
pub(crate) fn is_autoscaled(
    held: &Claim<'_>,
    object: &Object<'_>,
    context: &Context<'_>,
) -> Needs<bool> {
    let kinds: Vec<_> = Tool::all().iter().flat_map(|tool| &tool.scalers).collect();
    let lists = together(kinds.iter().map(|kind| {
        let mut lookup = lookup_of(kind, &object.namespace, "");
        lookup.as_of = context.now.to_string();
        context.looked_up.get(lookup)
    }))?;
    let mut existing = HashSet::new();
    for (kind, fetched) in kinds.iter().zip(lists) {
        let Fetched::Found(list) = fetched else {
            continue;
        };
        spend_on(list, context);
        for scaler in list.get("items").items() {
            if inventory::scales(scaler, object) {
                return Ok(true);
            }
            existing.insert((&kind.kind, Object::new(scaler).name));
        }
    }
    let Holder { manager, instance } = &held.holder;
    let listed = inventory_of(manager.tool, instance, context.looked_up)?.unwrap_or_default();
    Ok(listed.iter().any(|other| {
        other.namespace == object.namespace
            && kinds.iter().any(|kind| kind.kind == other.kind)
            && !existing.contains(&(&other.kind, other.name.as_str().into()))
    }))
}

/// A sentence about `source`.
fn about(source: &Source<'_>, predicate: &str) -> String {
    let Source {
        namespace, name, ..
    } = source;
    let slash = if namespace.is_empty() { "" } else { "/" };
    let kind = &source.kind.kind;
    printable(format!("{kind} {namespace}{slash}{name} {predicate}")).into_owned()
}

/// Whether the objects `found` under the name of `source` surely do not want `object` any more.
fn has_dropped(
    held: &Claim<'_>,
    object: &Object<'_>,
    source: &Source<'_>,
    found: &[Json<'_>],
    context: &Context<'_>,
) -> Needs<bool> {
    let format = source.inventory;
    let last_write = held.holder.manager.last_write_to(object);
    let is_too_new = last_write.is_some_and(|at| context.now.duration_since(at) <= TIME_TO_LIST);
    if is_too_new || found.is_empty() {
        return Ok(false);
    }
    let inventories = match format {
        Inventory::ResourceGroup(kind) => {
            match list(kind, &source.namespace, &source.name, context)? {
                Fetched::Found(list) => items_of(list),
                _ => Vec::new(),
            }
        }
        _ => found.to_vec(),
    };
    let are_settled = found
        .iter()
        .all(|source| inventory::is_settled(format, *source));
    let may_want_it = inventories
        .iter()
        .any(|listing| inventory::may_want(format, *listing, object));
    Ok(!inventories.is_empty() && are_settled && !may_want_it)
}

fn items_of(list: Json<'_>) -> Vec<Json<'_>> {
    list.get("items").items().collect()
}

/// The source of a claim, if it is in this cluster and no other has its name.
fn only_source<'l>(held: &Claim<'_>, context: &Context<'l>) -> Needs<Option<Json<'l>>> {
    if context.spares_sources {
        return Ok(None);
    }
    let Some(source) = held.source() else {
        return Ok(None);
    };
    let Fetched::Found(list) = list_afresh(&source, context)? else {
        return Ok(None);
    };
    Ok(match items_of(list).as_slice() {
        [only] => Some(*only),
        _ => None,
    })
}

/// The same, for a caller that reads all of it.
pub(crate) fn of_claim<'l>(held: &Claim<'_>, context: &Context<'l>) -> Needs<Option<Json<'l>>> {
    Ok(only_source(held, context)?.inspect(|source| spend_on(*source, context)))
}

pub(crate) fn is_terminating(held: &Claim<'_>, context: &Context<'_>) -> Needs<bool> {
    let source = only_source(held, context)?;
    Ok(source.is_some_and(|source| source.get("metadata").get("deletionTimestamp").exists()))
}

/// Counts one reading of what a source lists.
fn spend_on(source: Json<'_>, context: &Context<'_>) {
    context.spend(source.raw().len() / 4);
}

/// The objects that an instance lists, or why that is not known.
pub(crate) fn inventory_of(
    tool: &Tool,
    instance: &str,
    looked_up: &LookedUp,
) -> Needs<Result<Vec<Identity>, String>> {
    let Some(source) = tool.source(instance) else {
        return Ok(Ok(Vec::new()));
    };
    let kind = match source.inventory {
        Inventory::ResourceGroup(kind) => kind,
        _ => source.kind,
    };
    let lookup = lookup_of(kind, &source.namespace, &source.name);
    Ok(match looked_up.get(lookup)? {
        Fetched::Found(list) => {
            let listings = list.get("items").items();
            let objects = listings.flat_map(|listing| inventory::listed(source.inventory, listing));
            Ok(objects.collect())
        }
        Fetched::Missing => Ok(Vec::new()),
        Fetched::Unknown(cause) => Err(cause.to_owned()),
    })
}

fn lookup_of(kind: &Kind, namespace: &str, name: &str) -> Lookup {
    let resource = [&*kind.group, &kind.version, &kind.resource];
    Lookup::new(Topic::Source, resource, namespace, name)
}

/// A list tells a missing object, which is an empty list, from a missing CRD, which is a 404.
fn list<'l>(kind: &Kind, namespace: &str, name: &str, context: &Context<'l>) -> Needs<Fetched<'l>> {
    let fetched = context.looked_up.get(lookup_of(kind, namespace, name))?;
    if let Fetched::Found(list) = fetched {
        spend_on(list, context);
    }
    Ok(fetched)
}

/// The whole object of `kind` that has the name of `object`. It is absent if there is none, and the
/// error says why that is not known.
pub(crate) fn one_like<'l>(
    kind: &Kind,
    object: &Object<'_>,
    context: &Context<'l>,
) -> Needs<Result<Json<'l>, &'l str>> {
    Ok(
        match list(kind, &object.namespace, &object.name, context)? {
            Fetched::Found(list) => Ok(list.get("items").items().next().unwrap_or(Json::ABSENT)),
            Fetched::Missing => Ok(Json::ABSENT),
            Fetched::Unknown(cause) => Err(cause),
        },
    )
}

/// An Application shows what a commit changes only just before it syncs, so this answer is shared
/// only for a moment.
fn list_afresh<'l>(source: &Source<'_>, context: &Context<'l>) -> Needs<Fetched<'l>> {
    let mut lookup = lookup_of(source.kind, &source.namespace, &source.name);
    lookup.as_of = (context.now.as_millisecond() / 250).to_string();
    context.looked_up.get(lookup)
}

fn of_rival<'p>(rival: &'p str, policy: &'p Policy) -> Option<Source<'p>> {
    let (manager, instance) = Holder::split(rival);
    policy.manager(manager)?.tool.source(instance?)
}

/// Whether the rival may declare `object`, though it has not asked for it. Only an Application can
/// rule that out: it lists what it has yet to apply, and Argo CD goes on to other objects after a
/// refusal.
pub(crate) fn may_declare(
    rival: &str,
    object: &Object<'_>,
    policy: &Policy,
    context: &Context<'_>,
) -> Needs<bool> {
    let Some(source) = of_rival(rival, policy) else {
        return Ok(true);
    };
    if !matches!(source.inventory, Inventory::Application) {
        return Ok(true);
    }
    Ok(match list_afresh(&source, context)? {
        Fetched::Found(list) => {
            spend_on(list, context);
            let mut applications = list.get("items").items();
            applications.any(|found| inventory::may_want(source.inventory, found, object))
        }
        Fetched::Missing => false,
        Fetched::Unknown(_) => true,
    })
}

/// Whether the rival's source is gone, or has synced since it was refused and so wants the object
/// no more.
pub(crate) fn has_stopped_asking(
    dispute: &MoveRecord,
    policy: &Policy,
    context: &Context<'_>,
) -> Needs<bool> {
    let Some(source) = of_rival(&dispute.rival, policy) else {
        return Ok(true);
    };
    let Fetched::Found(list) = list(source.kind, &source.namespace, &source.name, context)? else {
        return Ok(false);
    };
    let mut found = list.get("items").items();
    Ok(found.all(|found| inventory::synced_at(source.inventory, found) > Some(dispute.at)))
}
