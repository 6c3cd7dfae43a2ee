//! The ways in which deleting one object deletes others that it names, or that name it.

use std::collections::{HashMap, HashSet};

use super::context::Context;
use super::lookup::{Fetched, Lookup, Needs, Topic};
use super::sources;
use crate::json::Json;
use crate::ownership::inventory::{self, Destination};
use crate::ownership::{Identity, Inventory, Object, Teardown, Tool};

/// What has to be true of the live object as well, for it to go.
#[derive(Clone)]
pub(crate) enum Edge<'a> {
    /// All of its owners go.
    Owner,
    /// It is this source's, and the tool does not keep it.
    Inventory(TornDown<'a>),
    /// Nothing: Helm deletes all that its manifest names.
    Release,
    /// It is the claim with this uid, whose storage is deleted.
    Volume(String),
}

/// An object that may go with the one at position `parent` of a cascade.
pub(crate) struct Candidate<'a> {
    pub(crate) identity: Identity,
    pub(crate) parent: usize,
    pub(crate) edge: Edge<'a>,
}

/// A source that is deleted along with its objects.
#[derive(Clone, Copy)]
pub(crate) struct TornDown<'a> {
    tool: &'static Tool,
    teardown: &'static Teardown,
    source: Json<'a>,
    is_here: bool,
    /// Whether the source shows that the object exists, for one that cannot be read.
    is_sure_of_it: bool,
}

impl TornDown<'_> {
    pub(crate) fn deletes(self, object: &Object<'_>) -> bool {
        let source = Object::new(self.source);
        let is_its_own = if object.is_unread() {
            self.is_sure_of_it
        } else {
            self.tool.takes_for_its_own(&source, self.is_here, object)
        };
        is_its_own && !self.teardown.keeps(object, self.source)
    }

    pub(crate) fn asks_about(self, object: &Object<'_>) -> bool {
        self.teardown.asks_about(object, self.source)
    }
}

/// The candidates, or why they are not known.
pub(crate) type Candidates<'a> = Needs<Result<Vec<Candidate<'a>>, &'a str>>;

/// What a source lists, if deleting it deletes that. Only the first object of a cascade is known
/// whole.
pub(crate) fn of_a_source<'a>(
    position: usize,
    object: &Object<'a>,
    context: &Context<'a>,
) -> Candidates<'a> {
    let Some((tool, kind)) = Tool::behind(object.group(), &object.kind) else {
        return Ok(Ok(Vec::new()));
    };
    if !kind.teardown.happens.is_armed(object) {
        return Ok(Ok(Vec::new()));
    }
    let mut source = object.json;
    if position > 0 {
        source = match sources::one_like(&kind.is, object, context)? {
            Ok(whole) => whole,
            Err(cause) => return Ok(Err(cause)),
        };
    }
    let destination = inventory::destination(&kind.inventory, source);
    if !kind.teardown.happens.fires(&Object::new(source)) || destination == Destination::Elsewhere {
        return Ok(Ok(Vec::new()));
    }
    let mut listing = source;
    if let Inventory::ResourceGroup(group) = &kind.inventory {
        listing = match sources::one_like(group, object, context)? {
            Ok(whole) => whole,
            Err(cause) => return Ok(Err(cause)),
        };
    }
    let surely_here: HashSet<_> = inventory::surely_here(&kind.inventory, listing)
        .into_iter()
        .collect();
    let listed = inventory::listed(&kind.inventory, listing).into_iter();
    let candidates = listed.map(|identity| Candidate {
        edge: Edge::Inventory(TornDown {
            tool,
            teardown: &kind.teardown,
            source,
            is_here: destination == Destination::Here,
            is_sure_of_it: surely_here.contains(&identity),
        }),
        identity,
        parent: position,
    });
    Ok(Ok(candidates.collect()))
}

/// The objects that name one of `owners`, which are positions by uid. They come from a watch of the
/// kinds that matter, so what it cannot tell is left to the guard on each object.
pub(crate) fn of_owners<'a>(
    owners: &HashMap<String, usize>,
    context: &Context<'a>,
) -> Needs<Vec<Candidate<'a>>> {
    if owners.is_empty() {
        return Ok(Vec::new());
    }
    let mut uids: Vec<_> = owners.keys().map(String::as_str).collect();
    uids.sort_unstable();
    let lookup = Lookup::new(Topic::Dependents, ["", "", ""], "", &uids.join(" "));
    let Fetched::Found(found) = context.looked_up.get(lookup)? else {
        return Ok(Vec::new());
    };
    let mut candidates = Vec::new();
    for item in found.items() {
        if let Some(parent) = owners.get(&*item.get("owner").text()) {
            candidates.push(Candidate {
                identity: Identity::listed_in(item),
                parent: *parent,
                edge: Edge::Owner,
            });
        }
    }
    Ok(candidates)
}

/// The claim that a `PersistentVolume` is bound to.
pub(crate) fn of_a_volume<'a>(position: usize, object: &Object<'_>) -> Option<Candidate<'a>> {
    let claim = object.json.get("spec").get("claimRef");
    if !object.is("", "PersistentVolume") || !claim.get("uid").exists() {
        return None;
    }
    let [namespace, name, uid] = claim.get_each(["namespace", "name", "uid"]).map(Json::text);
    Some(Candidate {
        identity: Identity::new("v1", "PersistentVolumeClaim", &namespace, &name),
        parent: position,
        edge: Edge::Volume(uid.into_owned()),
    })
}
