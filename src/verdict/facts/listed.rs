//! Reading the objects that an inventory, a manifest or an owner reference names.

use std::collections::{BTreeMap, HashMap};

use super::context::Context;
use super::inside::Inside;
use super::lookup::{Fetched, Lookup, Needs, Topic, together};
use crate::ownership::{Identity, Object};
use crate::policy::Target;

/// One of them. Of a kind that Tenure may not list, only the name is known.
pub(crate) struct Listed<'a> {
    /// Where it stands among those that were asked for.
    pub(crate) position: usize,
    pub(crate) target: Target<'a>,
    pub(crate) object: Object<'a>,
}

/// The lookup of one kind in one namespace. Without a name, it is for all of them.
fn lookup_of(kind: &Identity, name: &str, with_secrets: bool) -> Lookup {
    let topic = Topic::Listed { with_secrets };
    Lookup::new(topic, [&kind.group, "", &kind.kind], &kind.namespace, name)
}

fn fetch<'a>(lookup: Lookup, context: &Context<'a>) -> Needs<Result<Inside<'a>, &'a str>> {
    let fetched = context.looked_up.get(lookup)?;
    if let Fetched::Found(answer) = fetched {
        context.spend(answer.raw().len() / 16);
    }
    Ok(Inside::of(fetched))
}

/// All objects of the kind of `one`, in its namespace. The error says why they are not known.
pub(crate) fn beside<'a>(
    one: &Identity,
    context: &Context<'a>,
) -> Needs<Result<Inside<'a>, &'a str>> {
    fetch(lookup_of(one, "", false), context)
}

/// The metadata of those that exist and are not terminating. The error says why that is not known.
pub(crate) fn read<'a>(
    wanted: &[&Identity],
    with_secrets: bool,
    context: &Context<'a>,
) -> Needs<Result<Vec<Listed<'a>>, &'a str>> {
    let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (position, identity) in wanted.iter().enumerate() {
        let key = (&identity.group, &identity.kind, &identity.namespace);
        by_kind.entry(key).or_default().push((position, *identity));
    }
    let lists = together(
        by_kind
            .values()
            .map(|alike| read_alike(alike, with_secrets, context)),
    )?;
    let lists: Result<Vec<_>, _> = lists.into_iter().collect();
    Ok(lists.map(|lists| lists.into_iter().flatten().collect()))
}

/// For objects of one kind in one namespace.
fn read_alike<'a>(
    wanted: &[(usize, &Identity)],
    with_secrets: bool,
    context: &Context<'a>,
) -> Needs<Result<Vec<Listed<'a>>, &'a str>> {
    let lookup = match wanted {
        [] => return Ok(Ok(Vec::new())),
        [(_, only)] => lookup_of(only, &only.name, with_secrets),
        [(_, first), ..] => lookup_of(first, "", with_secrets),
    };
    Ok(
        fetch(lookup, context)?.map(|found| match found.unlisted_kind() {
            Some(kind) => by_name_alone(wanted, &kind),
            None => among(wanted, found),
        }),
    )
}

fn among<'a>(wanted: &[(usize, &Identity)], found: Inside<'a>) -> Vec<Listed<'a>> {
    let by_name: HashMap<_, _> = found
        .objects()
        .filter(|(_, object)| !object.is_terminating())
        .map(|(target, object)| (object.name.clone(), (target, object)))
        .collect();
    let mut listed = Vec::new();
    for (position, identity) in wanted {
        if let Some((target, object)) = by_name.get(&*identity.name).cloned() {
            listed.push(Listed {
                position: *position,
                target,
                object,
            });
        }
    }
    listed
}

/// `kind` has no namespace if it is cluster-scoped.
fn by_name_alone<'a>(wanted: &[(usize, &Identity)], kind: &Target<'a>) -> Vec<Listed<'a>> {
    let mut listed = Vec::new();
    for (position, identity) in wanted {
        let object = Object::unread(Identity {
            namespace: kind.namespace.to_string(),
            ..(*identity).clone()
        });
        let target = Target {
            name: object.name.clone(),
            ..kind.clone()
        };
        listed.push(Listed {
            position: *position,
            target,
            object,
        });
    }
    listed
}
