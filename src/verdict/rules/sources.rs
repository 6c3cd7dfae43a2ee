//! Asking the source before refusing: does it still want the object, and does it ignore these fields?
//! Only a definite answer changes a verdict.

use jiff::SignedDuration;

use super::chain as rules;
use crate::fields::text::printable;
use crate::json::Json;
use crate::ownership::{
    Claim, Claims, Holder, Ignored, Inventory, Kind, Manager, Object, Policy, Source, Tool,
    inventory,
};
use crate::verdict::decision::{GoneSource, Sources};
use crate::verdict::facts::context::Context;
use crate::verdict::facts::ledger::MoveRecord;
use crate::verdict::facts::lookup::{Fetched, LookedUp, Lookup, Needs, Topic};
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Fields, Finding};
use crate::verdict::reason::Verdict;

/// A source lists an object some time after it has made it.
const TIME_TO_LIST: SignedDuration = SignedDuration::from_secs(30);

/// What asking about a holder's source came to.
#[derive(Default)]
enum Standing<'p> {
    /// Or nothing proves otherwise.
    #[default]
    There,
    Gone(GoneSource<'p>),
    /// With the reason why there is no answer.
    Unasked(String),
}

/// What the sources behind an object's holders say.
#[derive(Debug, Default)]
pub(crate) struct SourcesAnswers<'p> {
    pub(crate) gone: Vec<GoneSource<'p>>,
    pub(crate) ignored: Ignored,
    unasked: Option<String>,
}

impl<'p> SourcesAnswers<'p> {
    /// Asks all that a refused write to `object` could, for the commands that show it.
    pub(crate) fn about(
        object: &Object<'_>,
        claims: &Claims<'p>,
        policy: &'p Policy,
        context: &Context<'_>,
    ) -> Needs<Self> {
        let with_entries = policy
            .managers
            .iter()
            .filter(|manager| manager.entries(object).next().is_some());
        Self::ask(claims.holding(), with_entries, [object; 2], context)
    }

    /// Of `managers`, the autoscalers are asked.
    fn ask(
        claim: Option<&Claim<'p>>,
        managers: impl Iterator<Item = &'p Manager>,
        sides @ [old, _]: [&Object<'_>; 2],
        context: &Context<'_>,
    ) -> Needs<Self> {
        let (standing, ignored) = claim
            .map(|held| ask_about_claim(held, sides, context))
            .transpose()?
            .unwrap_or_default();
        let autoscalers = managers.filter(|manager| manager.is_an_autoscaler());
        let mut answers = Self {
            ignored,
            ..Self::default()
        };
        for standing in [Ok(standing)]
            .into_iter()
            .chain(autoscalers.map(|one| ask_about_autoscaler(one, old, context)))
        {
            match standing? {
                Standing::Gone(source) => answers.gone.push(source),
                Standing::Unasked(cause) if !context.looked_up.is_offline() => {
                    _ = answers.unasked.get_or_insert(cause);
                }
                _ => {}
            }
        }
        Ok(answers)
    }

    pub(crate) fn releases(&self, manager: &Manager) -> bool {
        manager.is_released_with_its_source && self.gone.iter().any(|gone| gone.manager == manager)
    }
}

/// Applies the rules again, without whatever the sources turn out not to hold.
pub(crate) fn reconsider<'p>(
    write: &Write<'p, '_>,
    finding: Finding<'p>,
) -> Needs<(Finding<'p>, Sources<'p>)> {
    if !rests_on_a_hold(&finding)
        || write.context.spares_sources
        || write.context.looked_up.is_offline()
    {
        return Ok((finding, Sources::default()));
    }
    let conflicts = finding.conflicts();
    let is_at_issue = |manager: &&Manager| {
        conflicts
            .iter()
            .any(|conflict| conflict.holder.manager == *manager)
    };
    let claim = write
        .held()
        .filter(|held| conflicts.is_empty() || is_at_issue(&held.holder.manager));
    let managers = write.policy.managers.iter().filter(is_at_issue);
    let SourcesAnswers {
        gone,
        ignored,
        unasked,
    } = SourcesAnswers::ask(claim, managers, [write.old, write.new], write.context)?;
    let (released, holding_on): (Vec<_>, Vec<_>) = gone
        .into_iter()
        .partition(|gone| gone.manager.is_released_with_its_source);
    let finding = if released.is_empty() && ignored.is_empty() {
        finding
    } else {
        rules::apply(&write.without(ignored, released.iter().map(|gone| gone.manager).collect()))
    };
    Ok(match finding.verdict() {
        Verdict::Allow if released.is_empty() => (finding, Sources::default()),
        Verdict::Allow => {
            // With both claims named, `/mutate` clears the lapsed one away as after a hand-over.
            let fields = Fields {
                new_claim: write.added_claims().next().cloned(),
                ..finding.fields().cloned().unwrap_or_default()
            };
            (
                Finding::OwnerGone(fields),
                Sources {
                    gone: released,
                    unasked: None,
                },
            )
        }
        Verdict::Defer | Verdict::Deny => (
            finding,
            Sources {
                gone: holding_on,
                unasked,
            },
        ),
    })
}

fn rests_on_a_hold(finding: &Finding<'_>) -> bool {
    use Finding::{AnotherReconcilers, Claimed, Collected, Fields, MarkEdited, Takeover};
    matches!(
        finding,
        Claimed | Collected | Takeover(_) | AnotherReconcilers { .. } | MarkEdited(_) | Fields(_)
    ) && finding.verdict() != Verdict::Allow
}

/// The source of a claim, if it is in this cluster and no other has its name.
fn only_source<'l>(held: &Claim<'_>, context: &Context<'l>) -> Needs<Option<Json<'l>>> {
    let Some(source) = held.source().filter(|_| !context.spares_sources) else {
        return Ok(None);
    };
    let Fetched::Found(found) = list_afresh(&source, context)? else {
        return Ok(None);
    };
    Ok(
        <[_; 1]>::try_from(found.get("items").items().collect::<Vec<_>>())
            .ok()
            .map(|[only]| only),
    )
}

/// The same, for a caller that reads all of it.
pub(crate) fn of_claim<'l>(held: &Claim<'_>, context: &Context<'l>) -> Needs<Option<Json<'l>>> {
    Ok(only_source(held, context)?.inspect(|source| spend_on(*source, context)))
}

pub(crate) fn is_terminating(held: &Claim<'_>, context: &Context<'_>) -> Needs<bool> {
    Ok(only_source(held, context)?
        .is_some_and(|source| source.get("metadata").get("deletionTimestamp").exists()))
}

/// Counts one reading of what a source lists.
fn spend_on(source: Json<'_>, context: &Context<'_>) {
    context.spend(source.raw().len() / 4);
}

/// The group, kind, namespace and name of each object that an instance lists, or why that is not known.
pub(crate) fn inventory_of(
    tool: &Tool,
    instance: &str,
    looked_up: &LookedUp,
) -> Needs<Result<Vec<[String; 4]>, String>> {
    let Some(Source {
        kind,
        namespace,
        name,
        inventory: format,
    }) = tool.source(instance)
    else {
        return Ok(Ok(Vec::new()));
    };
    let kind = if let Inventory::ResourceGroup(kind) = format {
        kind
    } else {
        kind
    };
    Ok(match looked_up.get(lookup_of(kind, &namespace, &name))? {
        Fetched::Found(list) => Ok(list
            .get("items")
            .items()
            .flat_map(|one| inventory::listed(format, one))
            .collect()),
        Fetched::Missing => Ok(Vec::new()),
        Fetched::Unknown(cause) => Err(cause.to_owned()),
    })
}

fn lookup_of(kind: &Kind, namespace: &str, name: &str) -> Lookup {
    Lookup::new(
        Topic::Source,
        [&kind.group, &kind.version, &kind.resource],
        namespace,
        name,
    )
}

/// A list tells a missing object, which is an empty list, from a missing CRD, which is a 404.
fn list<'l>(kind: &Kind, namespace: &str, name: &str, context: &Context<'l>) -> Needs<Fetched<'l>> {
    let fetched = context.looked_up.get(lookup_of(kind, namespace, name))?;
    if let Fetched::Found(list) = fetched {
        spend_on(list, context);
    }
    Ok(fetched)
}

/// An Application shows what a commit changes only just before it syncs, so this answer is shared only for a moment.
fn list_afresh<'l>(source: &Source<'_>, context: &Context<'l>) -> Needs<Fetched<'l>> {
    let as_of = (context.now.as_millisecond() / 250).to_string();
    context.looked_up.get(Lookup {
        as_of,
        ..lookup_of(source.kind, &source.namespace, &source.name)
    })
}

fn ask_about_claim<'p>(
    held: &Claim<'p>,
    sides @ [old, _]: [&Object<'_>; 2],
    context: &Context<'_>,
) -> Needs<(Standing<'p>, Ignored)> {
    let manager = held.holder.manager;
    let Some(Source {
        kind,
        namespace,
        name,
        inventory: format,
    }) = held.source()
    else {
        return Ok(Default::default());
    };
    let slash = if namespace.is_empty() { "" } else { "/" };
    let about = |finding: &str| {
        printable(format!("{} {namespace}{slash}{name} {finding}", kind.kind)).into_owned()
    };
    let unasked = |cause: &str| {
        (
            Standing::Unasked(about(&format!("could not be asked: {cause}"))),
            Ignored::default(),
        )
    };
    let sources: Vec<_> = match list(kind, &namespace, &name, context)? {
        Fetched::Found(list) => list.get("items").items().collect(),
        Fetched::Missing => return Ok(unasked("this cluster has no such kind")),
        Fetched::Unknown(cause) => return Ok(unasked(cause)),
    };
    let ignored = match sources.as_slice() {
        // Nothing that is ignored lets an object be deleted.
        [only] if sides.iter().all(|side| side.exists()) => Ignored::by(format, *only, sides),
        // Anyone who may make an Application can give it the name of one in another namespace.
        _ => Ignored::default(),
    };
    let is_settled = manager
        .last_write_to(old)
        .is_none_or(|time| context.now.duration_since(time) > TIME_TO_LIST);
    let inventories = match format {
        _ if !is_settled || sources.is_empty() => Vec::new(),
        Inventory::ResourceGroup(kind) => match list(kind, &namespace, &name, context)? {
            Fetched::Found(list) => list.get("items").items().collect(),
            _ => Vec::new(),
        },
        _ => sources.clone(),
    };
    let gone = |finding| {
        Standing::Gone(GoneSource {
            manager,
            evidence: about(finding),
        })
    };
    let standing = if sources.is_empty() && !held.may_be_cut_short(old) {
        gone("was not found in this cluster")
    } else if !inventories.is_empty()
        && sources
            .iter()
            .all(|source| inventory::is_settled(format, *source))
        && !inventories
            .iter()
            .any(|one| inventory::may_want(format, *one, old))
    {
        gone("no longer lists the object")
    } else {
        Standing::There
    };
    Ok((standing, ignored))
}

fn ask_about_autoscaler<'p>(
    manager: &'p Manager,
    object: &Object<'_>,
    context: &Context<'_>,
) -> Needs<Standing<'p>> {
    for kind in &manager.tool.scalers {
        match list(kind, &object.namespace, "", context)? {
            Fetched::Found(list)
                if list
                    .get("items")
                    .items()
                    .any(|scaler| inventory::scales(scaler, object)) =>
            {
                return Ok(Standing::There);
            }
            // A kind that the cluster does not serve scales nothing.
            Fetched::Found(_) | Fetched::Missing => {}
            Fetched::Unknown(cause) => {
                return Ok(Standing::Unasked(format!(
                    "no {} could be asked: {cause}",
                    kind.kind
                )));
            }
        }
    }
    let kinds: Vec<_> = manager
        .tool
        .scalers
        .iter()
        .map(|kind| kind.kind.as_str())
        .collect();
    Ok(Standing::Gone(GoneSource {
        manager,
        evidence: format!("no {} scales it any more", kinds.join(" or ")),
    }))
}

fn of_rival<'p>(rival: &'p str, policy: &'p Policy) -> Option<Source<'p>> {
    let (manager, instance) = Holder::split(rival);
    policy.manager(manager)?.tool.source(instance?)
}

/// Whether the rival may declare the object, though it has not asked for it. Only an Application can rule that out: it
/// lists what it has yet to apply, and Argo CD goes on to other objects after a refusal.
pub(crate) fn may_declare(rival: &str, write: &Write<'_, '_>) -> Needs<bool> {
    let source = of_rival(rival, write.policy)
        .filter(|source| matches!(source.inventory, Inventory::Application));
    let Some(source) = source else {
        return Ok(true);
    };
    Ok(match list_afresh(&source, write.context)? {
        Fetched::Found(list) => {
            spend_on(list, write.context);
            list.get("items")
                .items()
                .any(|one| inventory::may_want(source.inventory, one, write.old))
        }
        Fetched::Missing => false,
        Fetched::Unknown(_) => true,
    })
}

/// Whether the rival's source is gone, or has synced since it was refused and so wants the object no more.
pub(crate) fn has_stopped_asking(
    dispute: &MoveRecord,
    policy: &Policy,
    context: &Context<'_>,
) -> Needs<bool> {
    let Some(Source {
        kind,
        namespace,
        name,
        inventory: format,
    }) = of_rival(&dispute.rival, policy)
    else {
        return Ok(true);
    };
    let Fetched::Found(sources) = list(kind, &namespace, &name, context)? else {
        return Ok(false);
    };
    Ok(sources
        .get("items")
        .items()
        .all(|source| inventory::synced_at(format, source) > Some(dispute.at)))
}
