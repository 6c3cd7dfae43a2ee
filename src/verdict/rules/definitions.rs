//! A change to a CRD may not drop a version or a field that held objects use.
//!
//! An older CRD, as a second chart or a revert brings one, takes those fields out of every object
//! with no write to any of them. What each holder has declared is in the objects' metadata, except
//! inside a list or map that is one field.

use std::collections::{BTreeMap, HashMap};

use super::container;
use crate::fields::schema::{PrunedFields, pruned_fields};
use crate::json::{Json, Pair};
use crate::ownership::{Claim, Claims, Declared, Object, Origin, Place, Policy};
use crate::policy::{InScope, Target};
use crate::verdict::decision::Ruling;
use crate::verdict::facts::actor::{Actor, Role};
use crate::verdict::facts::cascade::TOO_MUCH;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::inside::{self, Inside};
use crate::verdict::facts::lookup::{Fetched, Lookup, Needs, Topic};
use crate::verdict::facts::namespaces::Namespaces;
use crate::verdict::facts::review::Review;
use crate::verdict::finding::{Contents, Finding};
use crate::verdict::reason::Reason;
use crate::verdict::wording::message;

/// What a change takes away.
#[derive(Default)]
struct Losses {
    /// The versions that are no longer served.
    versions: Vec<String>,
    /// For the objects that are written in each version.
    fields: BTreeMap<String, Vec<PrunedFields>>,
    /// For all objects. Without a conversion webhook, the stored version's schema prunes them too.
    stored_fields: Vec<PrunedFields>,
}

fn schemas_of(versions: Pair<'_>) -> Pair<'_> {
    versions.get("schema").get("openAPIV3Schema")
}

fn stored_version(versions: Json<'_>) -> Json<'_> {
    let stored = versions.items().find(|one| one.get("storage").is_true());
    stored.unwrap_or(Json::ABSENT)
}

impl Losses {
    fn of(specs: Pair<'_>) -> Self {
        let versions = specs.get("versions");
        let served_now: BTreeMap<_, _> = versions
            .new
            .items()
            .filter(|version| version.get("served").is_true())
            .map(|version| (version.get("name").text(), version))
            .collect();
        let mut losses = Self::default();
        for old in versions.old.items() {
            let name = old.get("name").text();
            if let Some(new) = served_now.get(&name) {
                let pruned = pruned_fields(schemas_of(Pair::new(old, *new)));
                losses.fields.insert(name.into_owned(), pruned);
            } else if old.get("served").is_true() {
                losses.versions.push(name.into_owned());
            }
        }
        if specs.new.get("conversion").get("strategy").text() != "Webhook" {
            let stored = Pair::new(stored_version(versions.old), stored_version(versions.new));
            losses.stored_fields = pruned_fields(schemas_of(stored));
        }
        losses
    }

    fn is_empty(&self) -> bool {
        self.versions.is_empty()
            && self.stored_fields.is_empty()
            && self.fields.values().all(Vec::is_empty)
    }

    /// One of them that the holder of `object` uses.
    fn used_by(
        &self,
        object: &Object<'_>,
        held: &Claim<'_>,
        context: &Context<'_>,
    ) -> Option<Use<'_>> {
        let manager = held.holder.manager;
        let writes = manager
            .entries(object)
            .filter(|entry| entry.subresource.is_empty());
        let latest = writes.max_by_key(|entry| entry.time())?;
        let api_version = latest.api_version();
        let version = api_version.rsplit('/').next()?;
        if self.versions.iter().any(|dropped| dropped == version) {
            return Some(Use::Known(format!("version {version}")));
        }
        let declared = Declared::by(manager, object).ok()?;
        // An `Update` entry also owns what the API server has filled in.
        let has_defaults = declared.source == Origin::ManagedFields && !latest.is_apply;
        let of_its_version = self.fields.get(version).into_iter().flatten();
        let mut doubtful = Vec::new();
        for pruned in of_its_version.chain(&self.stored_fields) {
            context.spend(pruned.size() * object.metadata.raw().len() / 64);
            if context.is_spent() {
                break;
            }
            if let Some(path) = pruned.find_in(declared.fields())
                && !(has_defaults && pruned.had_a_default())
            {
                return Some(Use::Known(message::shown(&path)));
            }
            if pruned.may_be_inside(declared.fields()) {
                doubtful.push(pruned);
            }
        }
        (!doubtful.is_empty()).then(|| Use::Possible {
            version: version.to_owned(),
            fields: doubtful,
        })
    }
}

enum Use<'l> {
    Known(String),
    /// Only the whole object, in this version, shows whether it has one of these.
    Possible {
        version: String,
        fields: Vec<&'l PrunedFields>,
    },
}

/// The CRD's objects by their uids, in each version that was asked for. Nothing where they cannot be
/// read.
#[derive(Default)]
struct WholeObjects<'a>(HashMap<String, Option<HashMap<String, Json<'a>>>>);

impl<'a> WholeObjects<'a> {
    fn get(
        &mut self,
        target: &Target<'_>,
        version: &str,
        uid: &str,
        context: &Context<'a>,
    ) -> Needs<Option<Json<'a>>> {
        if !self.0.contains_key(version) {
            let resource = [&*target.group, version, &target.resource];
            let mut lookup = Lookup::new(Topic::Source, resource, "", "");
            lookup.as_of = context.now.to_string();
            let by_uid = match context.looked_up.get(lookup)? {
                Fetched::Found(list) => {
                    let uid = |one: Json<'_>| one.get("metadata").get("uid").text().into_owned();
                    Some(
                        list.get("items")
                            .items()
                            .map(|one| (uid(one), one))
                            .collect(),
                    )
                }
                Fetched::Missing | Fetched::Unknown(_) => None,
            };
            self.0.insert(version.to_owned(), by_uid);
        }
        let objects = self.0.get(version).and_then(Option::as_ref);
        Ok(objects.map(|objects| objects.get(uid).copied().unwrap_or(Json::ABSENT)))
    }
}

/// One ruling for each policy that holds an object which would lose something.
pub(crate) fn judge_all<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Vec<Ruling<'p>>> {
    if !review.changes_a_definition() || context.looked_up.is_offline() {
        return Ok(Vec::new());
    }
    let place = inside::place_of(&review.target);
    let mut guarding = policies.to_vec();
    guarding.retain(|policy| {
        let actor = Actor::of(policy, review, context);
        inside::may_guard(policy, &place, &review.old)
            && !actor.is_exempt
            && actor.role != Role::ControlPlane
    });
    if guarding.is_empty() || place.is_never_guarded(context.own_namespace) {
        return Ok(Vec::new());
    }
    let losses = Losses::of(review.objects().get("spec"));
    if losses.is_empty() {
        return Ok(Vec::new());
    }
    let found = Inside::look_up(&place, std::iter::empty(), context)?;
    let mut rulings = Vec::new();
    for policy in guarding {
        let finding = match found {
            Ok(inside) => judge(policy, &losses, inside, context)?,
            Err(cause) => Some(Finding::undecided(cause.to_owned(), policy)),
        };
        if let Some(finding) = finding {
            let mode = Actor::of(policy, review, context).mode;
            rulings.push(container::ruling_on_an_update(
                policy, mode, finding, review, context,
            )?);
        }
    }
    Ok(rulings)
}

fn judge<'p>(
    policy: &'p Policy,
    losses: &Losses,
    inside: Inside<'_>,
    context: &Context<'_>,
) -> Needs<Option<Finding<'p>>> {
    let mut users = Vec::new();
    let mut has_unread_objects = false;
    let mut whole_objects = WholeObjects::default();
    for (target, object) in inside.objects() {
        context.spend(object.metadata.raw().len() * (1 + policy.managers.len() / 8));
        if context.is_spent() {
            return Ok(Some(Finding::undecided(TOO_MUCH.to_owned(), policy)));
        }
        let claims = Claims::on(&object, policy);
        let Some(held) = claims.holding() else {
            continue;
        };
        has_unread_objects |= object.is_unread();
        if object.is_terminating() || !policy.scope.selects([object.map(Place::Labels)]) {
            continue;
        }
        let used = match losses.used_by(&object, held, context) {
            None => None,
            Some(Use::Known(what)) => Some(what),
            Some(Use::Possible { version, fields }) => {
                let whole = whole_objects.get(&target, &version, &object.uid(), context)?;
                has_unread_objects |= whole.is_none();
                let whole = whole.unwrap_or(Json::ABSENT);
                context.spend(fields.len() * whole.raw().len() / 8);
                let found = fields.iter().find_map(|pruned| pruned.find_in_value(whole));
                found.map(|path| message::shown(&path))
            }
        };
        users.extend(used.map(|used| (target, held.holder.clone(), used)));
    }
    let namespaces = Namespaces::named(
        users.iter().filter_map(|(target, ..)| target.home()),
        context,
    )?;
    let mut contents = Contents::default();
    for (target, holder, used) in &users {
        let labels = namespaces
            .context_in(target.home(), context)
            .namespace_labels;
        if policy.scope.covers(target, labels.as_slice()) != InScope::No
            && !target.is_never_guarded(context.own_namespace)
        {
            let name = || format!("{} uses {used}", message::object_arguments(target));
            contents.add(name, Some(holder), Reason::Contains);
        }
    }
    Ok(if contents.count > 0 {
        Some(Finding::Narrows(contents))
    } else if has_unread_objects {
        // Most upgrades drop something, so refusing here would stop nearly all of them.
        Some(Finding::Undecided {
            cause: "it cannot list the objects, which may use what this drops".to_owned(),
            fails_closed: false,
        })
    } else {
        None
    })
}
