//! Rules 2 to 9, in order. The first that decides ends it.

use jiff::Timestamp;

use super::conflicts::Search;
use super::decision::Conflict;
use super::{Decision, MAX_LISTED_FIELDS, Operation, Reason, Review, Verdict};
use crate::fields::FieldSet;
use crate::fields::json::{Pair, changed_members};
use crate::fields::touched::{collapsed, dropped, touched};
use crate::ownership::config_sync::{self, MANAGER, ObjectId, validate_manager};
use crate::ownership::{
    Charter, Claim, Claims, Declared, Entry, Holders, LAST_APPLIED, Manager, OWN_ANNOTATIONS, Object, Place, Rule,
};
use crate::policy::{ConflictPolicy, Preset};

/// One write under one policy.
pub(super) struct Case<'p, 'a> {
    pub(super) policy: &'p Charter,
    /// The policy's rules that match the object.
    pub(super) rules: &'a [&'p Rule],
    pub(super) review: &'a Review<'a>,
    /// The review's objects, or for a `Scale` its parent before and after.
    pub(super) old: &'a Object<'a>,
    pub(super) new: &'a Object<'a>,
    pub(super) writer: Option<&'p Manager>,
}

impl<'p, 'a> Case<'p, 'a> {
    /// `unknown` says why the objects cannot be relied on. The error says why there is no verdict.
    pub(super) fn decide(mut self, unknown: Option<&str>) -> Result<Option<Decision<'p>>, String> {
        let claims = Claims::on(self.old, self.policy);
        let authenticated = self.writer;
        let mut borrowed = self.borrowed_name();
        // Rule 2: `flux diff` and the like preview the truth.
        if let Some((manager, _)) = borrowed.take_if(|_| self.review.dry_run) {
            self.writer = Some(manager);
        }
        let decision = match (borrowed, unknown) {
            // Rule 3.
            (Some((manager, name)), _) => Some(Decision {
                impersonated: Some(manager),
                detail: name.to_owned(),
                ..self.deny(Reason::ReservedFieldManager)
            }),
            (None, Some(cause)) => return Err(cause.to_owned()),
            (None, None) => self.by_ownership(&claims, self.writer == authenticated)?,
        };
        Ok(decision.map(|decision| Decision { writer: self.writer, held: claims.holding().cloned(), ..decision }))
    }

    fn by_ownership(&self, claims: &Claims<'p>, is_authenticated: bool) -> Result<Option<Decision<'p>>, String> {
        let held = claims.holding();
        let new_claims = Claims::on(self.new, self.policy);
        let mut added = new_claims.all.iter().filter(|claim| !claims.include(&claim.holder));

        // Rule 4.
        let reconciler = self.reconciler().filter(|_| is_authenticated);
        if let Some(denial) = self.config_sync(reconciler, &new_claims) {
            return Ok(Some(denial));
        }
        // Rule 5.
        if let Some(forged) = added.clone().find(|claim| !self.is_writer(claim.holder.manager)) {
            return Ok(Some(Decision { new_claim: Some(forged.clone()), ..self.deny(Reason::ForgedClaim) }));
        }
        let mut new_claim = None;
        if let Some(held) = held.filter(|held| reconciler.is_none() || !self.is_writer(held.holder.manager)) {
            let is_holder = self.is_writer(held.holder.manager);
            // Rule 6.
            if self.review.operation == Operation::Delete && !is_holder {
                return Ok(Some(self.deny(Reason::Claimed)));
            }
            // Rule 7.
            if let Some(rival) = added.clone().find(|claim| !claim.holder.may_take_over(&held.holder, self.old)) {
                return Ok(Some(Decision { new_claim: Some(rival.clone()), ..self.deny(Reason::Takeover) }));
            }
            new_claim = added.next().cloned();
            // Rule 8.
            if self.review.operation == Operation::Update && !is_holder && new_claim.is_none() {
                let conflicts = self.edited_marks(held);
                if !conflicts.is_empty() {
                    return Ok(Some(Decision { conflicts, ..self.deny(Reason::MarkEdited) }));
                }
            }
        }
        if self.review.operation != Operation::Update {
            return Ok(None);
        }

        // Rule 9.
        let holders = Holders::new(self.policy, self.rules, self.old, claims);
        let predecessor = held.filter(|_| new_claim.is_some()).map(|held| held.holder.manager);
        let conflicts = Search::new(self, &holders, predecessor).run(held).map_err(|error| error.to_string())?;
        let any = |resolution| conflicts.iter().any(|conflict| conflict.resolution == resolution);
        let (verdict, reason) = match () {
            () if any(ConflictPolicy::Error) => (Verdict::Deny, Reason::FieldConflict),
            () if any(ConflictPolicy::Defer) => (Verdict::Defer, Reason::Deferred),
            () if new_claim.is_some() => (Verdict::Allow, Reason::HandedOver),
            () if any(ConflictPolicy::Override) => (Verdict::Allow, Reason::Overridden),
            () => return Ok(None),
        };
        let holder_wrote = self.holder_wrote(&conflicts);
        Ok(Some(Decision { new_claim, conflicts, holder_wrote, ..Decision::new(self.policy, verdict, reason) }))
    }

    /// A write of the status takes no field back, so it does not count.
    fn holder_wrote(&self, conflicts: &[Conflict<'_>]) -> Option<Timestamp> {
        let taken = conflicts.iter().filter(|conflict| conflict.taken).take(MAX_LISTED_FIELDS);
        let mut holders: Vec<_> = taken.map(|conflict| conflict.holder.manager).collect();
        holders.dedup();
        let entries = holders.into_iter().flat_map(|holder| holder.entries(self.old));
        entries.filter(|entry| entry.subresource != "status").map(Entry::time).max()?.parse().ok()
    }

    fn deny(&self, reason: Reason) -> Decision<'p> {
        Decision::new(self.policy, Verdict::Deny, reason)
    }

    pub(super) fn is_writer(&self, manager: &Manager) -> bool {
        self.writer == Some(manager)
    }

    /// Another manager's field manager name that this write is made under. A name from the
    /// User-Agent is not in the options, but its entry appears, grows or gets a new time.
    fn borrowed_name(&self) -> Option<(&'p Manager, &'a str)> {
        let other =
            |name: &str| self.policy.managers.iter().find(|manager| manager.reserves(name) && !self.is_writer(manager));
        let Review { field_manager, old, new, .. } = self.review;
        other(field_manager).map(|manager| (manager, &**field_manager)).or_else(|| {
            new.entries.iter().filter(|_| self.review.is_readable()).find_map(|entry| {
                let manager = other(&entry.manager)?;
                let is_written = match old.entry_like(entry) {
                    Some(before) => entry.time() > before.time() || has_grown(Pair::new(before.fields, entry.fields)),
                    None if old.exists() => true,
                    // A copy of another object keeps what its entries list beyond the copy's own fields.
                    None => entry.subresource.is_empty() && !touched(entry.fields, self.review.objects()).is_empty(),
                };
                is_written.then_some((manager, &*entry.manager))
            })
        })
    }

    /// The name of the Config Sync reconciler that is writing.
    fn reconciler(&self) -> Option<&str> {
        let user = &self.review.user;
        self.writer.filter(|writer| writer.is(Preset::ConfigSync) && !user.name.is_empty())?;
        Some(user.service_account().map_or(&user.name, |(_, name)| name))
    }

    fn config_sync(&self, reconciler: Option<&str>, new_claims: &Claims<'p>) -> Option<Decision<'p>> {
        let manager = self.policy.managers.iter().find(|manager| manager.is(Preset::ConfigSync))?;
        let Some(reconciler) = reconciler else {
            let is_closed = [self.old, self.new].into_iter().any(config_sync::is_inventory)
                && !self.writer.is_some_and(|writer| writer.is(Preset::ConfigSync));
            return is_closed.then(|| Decision { impersonated: Some(manager), ..self.deny(Reason::Claimed) });
        };
        let operation = match self.review.operation {
            Operation::Create => config_sync::Operation::Create,
            Operation::Delete => config_sync::Operation::Delete,
            Operation::Update | Operation::Connect => config_sync::Operation::Update,
        };
        let id = ObjectId::of(if self.old.exists() { self.old } else { self.new });
        // The new annotation is checked too, or a reconciler could sign its object over to any other.
        let mut annotations = [self.old, self.new].into_iter().filter_map(|object| object.mark(&MANAGER));
        let conflict =
            annotations.find_map(|annotation| validate_manager(reconciler, &annotation, &id, operation).err())?;
        let new_claim = self.writer.and_then(|writer| new_claims.of(writer)).cloned();
        Some(Decision { new_claim, detail: conflict.to_string(), ..self.deny(Reason::Takeover) })
    }

    pub(super) fn may_edit_own_annotations(&self) -> bool {
        self.policy.break_glass.include(&self.review.user)
    }

    fn edited_marks(&self, held: &Claim<'p>) -> Vec<Conflict<'p>> {
        let manager = held.holder.manager;
        let is_guarded = |place, key: &str| {
            held.marking.covers(place, key)
                || manager.tool.opt_outs.iter().any(|mark| mark.covers(place, key))
                || (LAST_APPLIED.covers(place, key) && Declared::is_client_side(manager, self.old))
                || (OWN_ANNOTATIONS.covers(place, key) && !self.may_edit_own_annotations())
        };
        let mut conflicts = Vec::new();
        for place in Place::BOTH {
            for (key, values) in changed_members(Pair::new(self.old.map(place), self.new.map(place))) {
                if values.differs() && is_guarded(place, &key) {
                    let holder = held.holder.clone();
                    conflicts.push(Conflict {
                        path: place.path(&key),
                        holder,
                        resolution: ConflictPolicy::Error,
                        taken: false,
                    });
                }
            }
        }
        conflicts
    }
}

/// An entry whose struct the schema has since made atomic has not grown.
fn has_grown(sets: Pair<'_>) -> bool {
    let gained = dropped(Pair::new(sets.new, sets.old));
    !gained.is_empty() && !FieldSet::from_iter(gained).difference(&collapsed(sets).into_iter().collect()).is_empty()
}
