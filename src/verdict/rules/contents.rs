//! Deleting a Namespace or a CRD is judged as deleting each object in it.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::json::Json;
use crate::ownership::{Claim, Claims, Object, Policy, Protection};
use crate::policy::{Mode, Target};
use crate::verdict::answer::Route;
use crate::verdict::decision::{Decision, Ruling};
use crate::verdict::facts::actor::{Actor, Role};
use crate::verdict::facts::context::{Container, Context};
use crate::verdict::facts::inside::{self, Inside};
use crate::verdict::facts::ledger::{Amendment, Note};
use crate::verdict::facts::lookup::{Fetched, Lookup, Needs, Topic};
use crate::verdict::facts::permit::{ActiveUnlock, Permit};
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::facts::sources;
use crate::verdict::facts::tally::{Tally, id_of};
use crate::verdict::finding::{Contents, Fields, Finding};
use crate::verdict::judge::judge;
use crate::verdict::reason::{Reason, Verdict};
use crate::verdict::wording::message;

/// What judging one object takes, whatever its size.
const STEPS_FOR_AN_OBJECT: usize = 400;

/// Each namespace's labels, by its name.
type Namespaces = HashMap<String, BTreeMap<String, String>>;

/// One ruling for each policy that guards something in what `review` deletes.
pub(crate) fn judge_all<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Vec<Ruling<'p>>> {
    let Review { target, old, .. } = review;
    let deletes = review.verb == Verb::Delete && target.is_a_container() && !old.is_terminating();
    if !deletes || context.looked_up.is_offline() {
        return Ok(Vec::new());
    }
    let place = inside::place_of(review);
    if place.is_never_guarded(context.own_namespace) || has_never_been_served(old) {
        return Ok(Vec::new());
    }
    let own_labels = old.labels();
    let deletions: Vec<_> = policies
        .iter()
        .filter_map(|policy| Deletion::new(policy, review, context, &place, &own_labels))
        .collect();
    if deletions.is_empty() {
        return Ok(Vec::new());
    }

    let guarding = deletions.iter().map(|deletion| deletion.policy);
    let inside = Inside::look_up(&place, guarding.clone(), context)?;
    let mut namespaces = Namespaces::new();
    if target.is_namespace() {
        namespaces.insert(target.name.to_string(), own_labels);
    } else if inside.is_ok() && guarding.into_iter().any(Policy::selects_namespaces) {
        namespaces = all_namespaces(context)?;
    }
    let mut rulings = Vec::new();
    for deletion in &deletions {
        rulings.push(match inside {
            Ok(inside) => deletion.judge(inside, &namespaces)?,
            Err(cause) => deletion.with_unknown_contents(cause)?,
        });
    }
    Ok(rulings)
}

/// A CRD whose names were not accepted has never had an object.
fn has_never_been_served(container: &Object<'_>) -> bool {
    let mut conditions = container.json.get("status").get("conditions").items();
    conditions.any(|condition| {
        condition.get("type").text() == "Established" && condition.get("status").text() == "False"
    })
}

fn all_namespaces(context: &Context<'_>) -> Needs<Namespaces> {
    let lookup = Lookup::new(Topic::Namespace, ["", "v1", "namespaces"], "", "");
    let Fetched::Found(all) = context.looked_up.get(lookup)? else {
        return Ok(HashMap::new());
    };
    let namespaces = all.get("items").items().map(Object::new);
    Ok(namespaces
        .map(|namespace| (namespace.name.to_string(), namespace.labels()))
        .collect())
}

/// The deletion of a Namespace or CRD, as one policy sees it.
struct Deletion<'p, 'a> {
    policy: &'p Policy,
    review: &'a Review<'a>,
    context: &'a Context<'a>,
    actor: Actor<'p, 'a>,
    claim: Option<Claim<'p>>,
    /// Those of the policy's that can name something inside.
    protections: Vec<Protection<'p>>,
    id: String,
}

/// What the objects inside have come to so far.
#[derive(Default)]
struct Progress<'p> {
    refused: BTreeMap<Mode, Contents<'p>>,
    held: usize,
    /// By holder, how many count against its limit.
    counted: HashMap<String, usize>,
    unlock: Option<ActiveUnlock>,
    /// Gathered, so that they are fetched together and the container is judged once more, not once
    /// for each.
    wanted: HashSet<Lookup>,
}

impl<'p, 'a> Deletion<'p, 'a> {
    /// Nothing if the policy guards nothing at `place`, or not from this user.
    fn new(
        policy: &'p Policy,
        review: &'a Review<'a>,
        context: &'a Context<'a>,
        place: &Target<'_>,
        own_labels: &BTreeMap<String, String>,
    ) -> Option<Self> {
        let namespace = review.target.home();
        let may_guard = match namespace {
            Some(_) => policy.scope.may_have_namespace(namespace, Some(own_labels)),
            None => policy.scope.has_resource(&place.group, &place.resource),
        };
        let actor = Actor::of(policy, review, context);
        if !may_guard || actor.role == Role::ControlPlane {
            return None;
        }
        let protections = policy.protections().filter(|protection| match namespace {
            Some(namespace) => protection.may_have_namespace(namespace, Some(own_labels)),
            None => protection.has_resource(&place.group, &place.resource),
        });
        Some(Self {
            policy,
            review,
            context,
            actor,
            claim: Claims::on(&review.old, policy).holding().cloned(),
            protections: protections.collect(),
            id: id_of(&review.old.uid()),
        })
    }

    fn ruling(&self, mode: Mode, finding: Finding<'p>) -> Ruling<'p> {
        let decision = Decision::new(self.policy, mode, finding);
        let decision = decision.map(|decision| Decision {
            writer: self.actor.manager,
            held: self.claim.clone(),
            ..decision
        });
        Ruling {
            decision,
            ..Ruling::default()
        }
    }

    fn unlock_for_deletions(&self) -> Needs<Option<ActiveUnlock>> {
        Permit::of(self.policy, self.review, self.context).to_pass_the_deletion_guards()
    }

    /// This is the one write that cannot be undone, so it is refused whatever `failurePolicy` says.
    fn with_unknown_contents(&self, cause: &str) -> Needs<Ruling<'p>> {
        let may_protect = !self.protections.is_empty();
        // Nothing in it could be refused to this user.
        if self.actor.is_exempt && !may_protect {
            return Ok(Ruling::default());
        }
        let finding = match self.unlock_for_deletions()? {
            Some(unlock) => Finding::Unlocked(unlock, Fields::default()),
            None => Finding::ContentsUnknown(cause.to_owned()),
        };
        let mode = if may_protect {
            self.context.protection_mode(self.policy)
        } else {
            self.actor.mode
        };
        Ok(self.ruling(mode, finding))
    }

    fn judge(&self, inside: Inside<'_>, namespaces: &Namespaces) -> Needs<Ruling<'p>> {
        let mut progress = Progress::default();
        // As a real deletion, so that a dry run counts against the limit in the same way.
        let absent = Object::new(Json::ABSENT);
        let mut deletion = Review {
            dry_run: false,
            old: absent.clone(),
            new: absent,
            ..self.review.clone()
        };
        let steps = STEPS_FOR_AN_OBJECT + self.policy.comparisons_for(&self.review.user);
        for (target, object) in inside.objects() {
            self.context.spend(steps);
            if self.context.is_spent() {
                return self.too_much(progress);
            }
            deletion.target = target;
            deletion.old = object;
            if let Err(lookups) = self.judge_object(&deletion, namespaces, &mut progress) {
                progress.wanted.extend(lookups);
            }
        }
        if !progress.wanted.is_empty() {
            return Err(progress.wanted.into_iter().collect());
        }
        let protection_mode = self.context.protection_mode(self.policy);
        if !progress.refused.contains_key(&protection_mode)
            && let Some(cause) = inside.blind_spot(&self.protections)
        {
            match self.unlock_for_deletions()? {
                Some(unlock) => progress.unlock = Some(unlock),
                None => return self.with_unknown_contents(&cause),
            }
        }
        Ok(self.conclude(progress))
    }

    /// One object that may not go is an answer, however many were not reached.
    fn too_much(&self, progress: Progress<'p>) -> Needs<Ruling<'p>> {
        if progress.refused.contains_key(&Mode::Enforce) {
            return Ok(self.conclude(progress));
        }
        self.with_unknown_contents("there is too much in it to judge in time")
    }

    fn conclude(&self, mut progress: Progress<'p>) -> Ruling<'p> {
        let mut ruling = if let Some((strictest, contents)) = progress.refused.pop_last() {
            self.ruling(strictest, Finding::Contains(contents))
        } else if let Some(unlock) = progress.unlock {
            let finding = Finding::Unlocked(unlock, Fields::default());
            self.ruling(self.actor.mode, finding)
        } else if progress.held > 0 {
            let inside = progress.held;
            self.ruling(self.actor.mode, Finding::Deleted { inside })
        } else {
            return Ruling::default();
        };
        if !self.review.dry_run {
            for (holder, objects) in progress.counted {
                let tally = Tally::new(&self.policy.name, holder);
                let tally = tally.with_deletion(self.id.clone(), objects, self.context.now);
                ruling.amendments.push(Amendment::Add(Note::Tally(tally)));
            }
        }
        ruling
    }

    fn judge_object(
        &self,
        deletion: &Review<'_>,
        namespaces: &Namespaces,
        progress: &mut Progress<'p>,
    ) -> Needs<()> {
        let claims = Claims::on(&deletion.old, self.policy);
        let claim = claims.holding();
        let holder = claim
            .map(|claim| claim.holder.to_string())
            .unwrap_or_default();
        let source_may_matter = claim.is_some_and(|claim| {
            claim.holder.manager.is_released_with_its_source || self.actor.is(claim.holder.manager)
        });
        let context = Context {
            namespace_labels: namespaces.get(&*deletion.target.namespace),
            container: Some(Container {
                target: &self.review.target,
                id: &self.id,
            }),
            deleted_along: progress.counted.get(&holder).copied().unwrap_or_default(),
            spares_sources: !source_may_matter || progress.refused.contains_key(&self.actor.mode),
            ..*self.context
        };
        let ruling = judge(Route::Validate, self.policy, deletion, &context)?.unwrap_or_default();
        let Some(decision) = ruling.decision else {
            return Ok(());
        };
        if matches!(decision.finding, Finding::ByAPerson(_)) {
            return Ok(());
        }
        progress.held += 1;
        if ruling.amendments.iter().any(Amendment::counts_a_deletion) {
            *progress.counted.entry(holder).or_default() += 1;
        }
        if progress.unlock.is_none() {
            progress.unlock = decision.finding.unlock().cloned();
        }
        if let Some(reason) = self.refusal(&decision, deletion, &context)? {
            let name = if self.review.target.is_namespace() {
                message::object_name
            } else {
                message::object_arguments
            };
            let contents = progress.refused.entry(decision.mode).or_default();
            contents.add(
                || name(&deletion.target),
                claim.map(|claim| &claim.holder),
                reason,
            );
        }
        Ok(())
    }

    /// Why one object may not go with the container, if it may not.
    fn refusal(
        &self,
        decision: &Decision<'p>,
        deletion: &Review<'_>,
        context: &Context<'_>,
    ) -> Needs<Option<Reason>> {
        if decision.verdict != Verdict::Allow || decision.reason == Reason::Undecided {
            return Ok(Some(decision.reason));
        }
        // A deletion does not say which application sent it, but the container's claim does.
        let (Some(own), Some(held)) = (&self.claim, &decision.held) else {
            return Ok(None);
        };
        let is_another_instances = decision.reason == Reason::Deleted
            && self.actor.is(own.holder.manager)
            && own.holder.manager == held.holder.manager
            && own.holder != held.holder
            && held.guards_against_deletion(&deletion.old);
        if !is_another_instances {
            return Ok(None);
        }
        // One sync may prune a Namespace together with the HelmRelease or Application that fills
        // it.
        if sources::is_terminating(held, context)? {
            return Ok(None);
        }
        let permit = Permit::of(self.policy, deletion, context);
        if permit.to_step_in()?.is_some() || permit.to_pass_the_deletion_guards()?.is_some() {
            return Ok(None);
        }
        Ok(Some(Reason::Claimed))
    }
}
