//! Who holds each field of an object under one policy.

use std::cell::OnceCell;

use super::{Claims, CorruptAnnotation, Declared, Holder, Manager, Object, Origin, Policy, Rule};
use crate::fields::FieldPath;
use crate::fields::manifest::is_never_held;

pub(crate) struct Holders<'p, 'a> {
    object: &'a Object<'a>,
    claims: &'a Claims<'p>,
    /// The rules that name an owner who can hold something here, in the policy's order.
    pub(crate) owned: Vec<(&'a FieldPath, Holder<'p>)>,
    /// The managers without marks that have entries, in the policy's order.
    pub(crate) unmarked: Vec<(&'p Manager, Declared<'a>)>,
    declared: OnceCell<Result<Declared<'a>, CorruptAnnotation>>,
    holds_undeclared_fields: bool,
}

/// What is free unless someone has declared it: metadata, and what `kubectl rollout restart` and
/// `kubectl debug` set.
const FREE: [&[&str]; 3] = [
    &["metadata"],
    &[
        "spec",
        "template",
        "metadata",
        "annotations",
        "kubectl.kubernetes.io/restartedAt",
    ],
    &["spec", "ephemeralContainers"],
];

impl<'p, 'a> Holders<'p, 'a> {
    /// `rules` are those of the policy that match the object.
    pub(crate) fn new(
        policy: &'p Policy,
        rules: &[&'a Rule],
        object: &'a Object<'a>,
        claims: &'a Claims<'p>,
    ) -> Self {
        let mut owned = Vec::new();
        for rule in rules {
            if let Some(holder) = owner_named_by(rule, policy, claims) {
                owned.push((rule.path_on(object.is_secret()), holder));
            }
        }
        let claimant = claims.holding().map(|claim| claim.holder.manager);
        let unmarked = policy
            .managers
            .iter()
            .filter(|manager| !manager.has_marks() && claimant != Some(manager))
            .filter(|manager| manager.entries(object).next().is_some())
            .map(|manager| (manager, Declared::by_entries(manager, object)))
            .collect();
        let holds_undeclared_fields = policy.holds_undeclared_fields()
            && claimant.is_some_and(|manager| !manager.tool.holds_no_field_of(object));
        Self {
            object,
            claims,
            owned,
            unmarked,
            declared: OnceCell::new(),
            holds_undeclared_fields,
        }
    }

    /// The claim's holder and what it declared, which is read only when it matters.
    pub(crate) fn claimed(
        &self,
    ) -> Result<Option<(&Holder<'p>, &Declared<'a>)>, CorruptAnnotation> {
        let Some(claim) = self.claims.holding() else {
            return Ok(None);
        };
        let declared = self
            .declared
            .get_or_init(|| Declared::by(claim.holder.manager, self.object));
        let declared = declared.as_ref().map_err(|error| *error)?;
        Ok(Some((&claim.holder, declared)))
    }

    pub(crate) fn by_rule(&self, field: &FieldPath) -> Option<&Holder<'p>> {
        self.owned
            .iter()
            .find(|(path, _)| path.covers(field))
            .map(|(_, holder)| holder)
    }

    /// Who holds, outside `metadata`, what nobody has declared.
    pub(crate) fn of_undeclared_fields(&self) -> Option<&Holder<'p>> {
        if self.holds_undeclared_fields {
            self.claims.holding().map(|claim| &claim.holder)
        } else {
            None
        }
    }

    /// A rule's owner, else the claim's holder if it declared the field, else the first manager
    /// without marks whose entries own it, else the holder of undeclared fields.
    pub(crate) fn of(
        &self,
        field: &FieldPath,
    ) -> Result<Option<(Holder<'p>, Origin)>, CorruptAnnotation> {
        if is_never_held(field.steps()) {
            return Ok(None);
        }
        if let Some(holder) = self.by_rule(field) {
            return Ok(Some((holder.clone(), Origin::Rule)));
        }
        if let Some((holder, declared)) = self.claimed()?
            && declared.contains(field)
        {
            return Ok(Some((holder.clone(), declared.source)));
        }
        for (manager, declared) in &self.unmarked {
            if declared.contains(field) {
                return Ok(Some((Holder::whole(manager), Origin::ManagedFields)));
            }
        }
        if let Some(holder) = self.of_undeclared_fields()
            && !FREE.iter().any(|free| field.starts_with(free))
        {
            return Ok(Some((holder.clone(), Origin::Undeclared)));
        }
        Ok(None)
    }
}

/// A manager with marks holds a rule's field only on an object that it claims.
fn owner_named_by<'p>(rule: &Rule, policy: &'p Policy, claims: &Claims<'p>) -> Option<Holder<'p>> {
    let manager = policy.manager(rule.owner.as_ref()?)?;
    if manager.has_marks() {
        claims.of(manager).map(|claim| claim.holder.clone())
    } else {
        Some(Holder::whole(manager))
    }
}
