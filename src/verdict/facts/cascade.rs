//! What goes with a deletion, to any depth.
//!
//! | Deleting | Takes along |
//! |---|---|
//! | A Namespace or a CRD | What is in it |
//! | An owner | Its dependents, unless they are orphaned or have another owner |
//! | A source | What its inventory lists, less what the tool keeps |
//! | A Helm release | What its manifest names, less what Helm keeps |
//! | A `PersistentVolume` | The claim that is bound to it |

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::context::Context;
use super::edges::{self, Candidate, Edge};
use super::inside::{self, Inside};
use super::listed::{self, Listed};
use super::lookup::{Needs, together};
use super::review::Review;
use crate::ownership::{Object, Policy, Tool};
use crate::policy::Target;

const STEPS_FOR_AN_OBJECT: usize = 150;
pub(crate) const TOO_MUCH: &str = "there is too much in it to judge in time";

/// An object that a deletion destroys.
pub(crate) struct Casualty<'a> {
    pub(crate) target: Target<'a>,
    pub(crate) object: Object<'a>,
    /// The position of the object that takes it along.
    parent: usize,
    /// Whether that is its Namespace or CRD.
    is_inside: bool,
    /// Whether its tool asks a person before it deletes it.
    pub(crate) needs_confirmation: bool,
}

impl Casualty<'_> {
    /// Whether it is in the very Namespace or CRD that the write deletes. The control plane then
    /// deletes it, so this is the only verdict on it.
    pub(crate) fn is_inside_the_first(&self) -> bool {
        self.is_inside && self.parent == 0
    }
}

/// The search of one Namespace or CRD.
pub(crate) struct Search<'a> {
    /// The container's.
    pub(crate) position: usize,
    pub(crate) place: Target<'a>,
    pub(crate) inside: Inside<'a>,
}

pub(crate) struct Cascade<'a> {
    /// The object of the write comes first, and every other after the one that takes it along.
    pub(crate) objects: Vec<Casualty<'a>>,
    pub(crate) searches: Vec<Search<'a>>,
    /// Why there may be more, if there may.
    pub(crate) doubt: Option<&'a str>,
}

impl<'a> Cascade<'a> {
    /// As far as it can matter to `policies`.
    pub(crate) fn of(
        review: &Review<'a>,
        policies: &[&Policy],
        context: &Context<'a>,
    ) -> Needs<Self> {
        let first = Casualty {
            target: review.target.clone(),
            object: review.old.clone(),
            parent: 0,
            is_inside: false,
            needs_confirmation: false,
        };
        let mut walk = Walk {
            review,
            policies,
            context,
            seen: HashSet::from([review.old.key()]),
            cascade: Self {
                objects: vec![first],
                searches: Vec::new(),
                doubt: None,
            },
        };
        let mut level = 0..1;
        while !level.is_empty() && !context.is_spent() {
            let end = level.end;
            walk.descend_from(level)?;
            level = end..walk.cascade.objects.len();
        }
        if context.is_spent() {
            walk.cascade.doubt = Some(TOO_MUCH);
        }
        Ok(walk.cascade)
    }

    /// The Namespace or CRD that an object goes with, if it goes with one.
    pub(crate) fn container_of(&self, casualty: &Casualty<'_>) -> Option<&Target<'a>> {
        let parent = self.objects.get(casualty.parent)?;
        casualty.is_inside.then_some(&parent.target)
    }

    /// Whether it goes only because it, or one of its owners, is in a Namespace or CRD that goes.
    pub(crate) fn is_a_bystander(&self, casualty: &Casualty<'_>) -> bool {
        casualty.is_inside
            || self
                .way_down_to(casualty)
                .iter()
                .any(|above| above.is_a_container())
    }

    /// The objects between the first and this one, from the top down.
    pub(crate) fn way_down_to(&self, casualty: &Casualty<'_>) -> Vec<&Target<'a>> {
        let mut way = Vec::new();
        let mut position = casualty.parent;
        while position > 0
            && let Some(parent) = self.objects.get(position)
        {
            way.push(&parent.target);
            position = parent.parent;
        }
        way.reverse();
        way
    }
}

struct Walk<'w, 'a> {
    review: &'w Review<'a>,
    policies: &'w [&'w Policy],
    context: &'w Context<'a>,
    /// The key of each object in the cascade.
    seen: HashSet<String>,
    cascade: Cascade<'a>,
}

impl<'a> Walk<'_, 'a> {
    /// Adds what the objects at these positions take along. Each step asks for all its lookups at
    /// once.
    fn descend_from(&mut self, level: Range<usize>) -> Needs<()> {
        let searches = together(level.clone().map(|position| self.search(position)))?;
        let candidates = self.candidates(level)?;
        for search in searches.into_iter().flatten() {
            match search {
                Ok(search) => self.add_contents(search),
                Err(cause) => self.cascade.doubt = Some(cause),
            }
        }
        let wanted: Vec<_> = candidates.iter().map(|one| &one.identity).collect();
        let with_secrets = inside::protect_secrets(self.policies.iter().copied());
        match listed::read(&wanted, with_secrets, self.context)? {
            Ok(found) => self.add_those_that_go(&candidates, found),
            Err(cause) => self.cascade.doubt = Some(cause),
        }
        Ok(())
    }

    /// Nothing unless the object is a container of something that a policy guards.
    fn search(&self, position: usize) -> Needs<Option<Result<Search<'a>, &'a str>>> {
        let Some(Casualty { target, object, .. }) = self.cascade.objects.get(position) else {
            return Ok(None);
        };
        if !target.is_a_container() || has_never_been_served(object) {
            return Ok(None);
        }
        let place = inside::place_of(target);
        let guarding = self.policies.iter().copied().filter(|policy| {
            (position == 0 || policy.guards_deletions())
                && inside::may_guard(policy, &place, object)
        });
        if place.is_never_guarded(self.context.own_namespace) || guarding.clone().next().is_none() {
            return Ok(None);
        }
        let found = Inside::look_up(&place, guarding, self.context)?;
        Ok(Some(found.map(|inside| Search {
            position,
            place,
            inside,
        })))
    }

    /// Only protection and the limit can refuse for these.
    fn candidates(&mut self, level: Range<usize>) -> Needs<Vec<Candidate<'a>>> {
        if !self.policies.iter().any(|policy| policy.guards_deletions()) {
            return Ok(Vec::new());
        }
        let of_this_level = self.cascade.objects.get(level.clone()).unwrap_or_default();
        let mut candidates = Vec::new();
        let mut of_sources = Vec::new();
        let mut owners = HashMap::new();
        for (position, casualty) in level.zip(of_this_level) {
            let object = &casualty.object;
            candidates.extend(edges::of_a_volume(position, object));
            of_sources.push(edges::of_a_source(position, object, self.context));
            match self.takes_its_dependents(position, casualty) {
                Ok(true) => drop(owners.insert(object.key(), position)),
                Ok(false) => {}
                Err(lookups) => of_sources.push(Err(lookups)),
            }
            if position == 0 {
                candidates.extend(self.of_the_release());
            }
        }
        let of_sources = together(of_sources)?;
        candidates.extend(edges::of_owners(&owners, self.context)?);
        for found in of_sources {
            match found {
                Ok(listed) => candidates.extend(listed),
                Err(cause) => self.cascade.doubt = Some(cause),
            }
        }
        Ok(candidates)
    }

    fn takes_its_dependents(&self, position: usize, casualty: &Casualty<'a>) -> Needs<bool> {
        let object = &casualty.object;
        let container = self.cascade.container_of(casualty);
        // Its dependents are in the same namespace.
        let goes_with_its_namespace = container.is_some_and(Target::is_namespace);
        let is_orphaning = position == 0 && self.review.orphans;
        if goes_with_its_namespace
            || is_orphaning
            || (position == 0 && self.review.begins_an_uninstall())
        {
            return Ok(false);
        }
        let Some(generator) = Tool::generator_of(object) else {
            return Ok(true);
        };
        if position == 0 || !generator.orphans.is_armed(object) {
            return Ok(!generator.orphans.fires(object));
        }
        let whole = super::sources::one_like(&generator.is, object, self.context)?;
        Ok(!whole.is_ok_and(|whole| generator.orphans.fires(&Object::new(whole))))
    }

    fn of_the_release(&self) -> Vec<Candidate<'a>> {
        let Some(uninstall) = self.context.uninstall_in(self.review) else {
            return Vec::new();
        };
        let deleted = uninstall.objects.iter().filter(|object| !object.is_kept);
        deleted
            .map(|object| Candidate {
                identity: object.identity.clone(),
                parent: 0,
                edge: Edge::Release,
            })
            .collect()
    }

    fn add_contents(&mut self, search: Search<'a>) {
        for (target, object) in search.inside.objects() {
            self.add(Casualty {
                target,
                object,
                parent: search.position,
                is_inside: true,
                needs_confirmation: false,
            });
        }
        self.cascade.searches.push(search);
    }

    fn add_those_that_go(&mut self, candidates: &[Candidate<'a>], found: Vec<Listed<'a>>) {
        for listed in found {
            let Some(Candidate { parent, edge, .. }) = candidates.get(listed.position) else {
                continue;
            };
            let object = listed.object;
            let goes = match edge {
                Edge::Owner => self.loses_all_its_owners(&object),
                Edge::Inventory(source) => source.deletes(&object),
                Edge::Release => true,
                Edge::Volume(uid) => object.uid() == *uid,
            };
            if goes {
                self.add(Casualty {
                    needs_confirmation: matches!(edge, Edge::Inventory(source) if source.asks_about(&object)),
                    target: listed.target,
                    object,
                    parent: *parent,
                    is_inside: false,
                });
            }
        }
    }

    fn loses_all_its_owners(&self, object: &Object<'_>) -> bool {
        let mut owners = object.owner_references().peekable();
        owners.peek().is_some() && owners.all(|owner| self.seen.contains(&*owner.get("uid").text()))
    }

    fn add(&mut self, casualty: Casualty<'a>) {
        self.context.spend(STEPS_FOR_AN_OBJECT);
        let is_lost = !casualty.object.is_terminating()
            && !casualty.target.is_never_guarded(self.context.own_namespace);
        if is_lost && !self.context.is_spent() && self.seen.insert(casualty.object.key()) {
            self.cascade.objects.push(casualty);
        }
    }
}

/// A CRD whose names were not accepted has never had an object.
fn has_never_been_served(container: &Object<'_>) -> bool {
    let mut conditions = container.json.get("status").get("conditions").items();
    conditions.any(|condition| {
        condition.get("type").text() == "Established" && condition.get("status").text() == "False"
    })
}
