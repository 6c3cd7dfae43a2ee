//! Who holds each field of an object under one policy.

use std::cell::OnceCell;

use super::{Claims, Declared, Holder, Manager, Object, Origin, Policy, Rule, Unreadable};
use crate::fields::FieldPath;
use crate::fields::manifest::is_never_held;

pub(crate) struct Holders<'p, 'a> {
    object: &'a Object<'a>,
    claims: &'a Claims<'p>,
    /// The rules that name an owner who can hold something here, in the policy's order.
    pub(crate) owned: Vec<(&'a FieldPath, Holder<'p>)>,
    /// The managers without marks that have entries, in the policy's order.
    pub(crate) unmarked: Vec<(&'p Manager, Declared<'a>)>,
    declared: OnceCell<Result<Declared<'a>, Unreadable>>,
    holds_undeclared_fields: bool,
}

/// What is free unless someone has declared it: metadata, and what `kubectl rollout restart` and `kubectl debug` set.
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
        let owner = |rule: &&'a Rule| {
            let manager = policy.manager(rule.owner.as_ref()?)?;
            let holder = if manager.has_marks() {
                claims.of(manager)?.holder.clone()
            } else {
                Holder::whole(manager)
            };
            Some((rule.path_on(object.is_secret()), holder))
        };
        let claimant = claims.holding().map(|claim| claim.holder.manager);
        let unmarked = policy.managers.iter().filter(|manager| {
            !manager.has_marks()
                && claimant != Some(manager)
                && manager.entries(object).next().is_some()
        });
        Self {
            object,
            claims,
            owned: rules.iter().filter_map(owner).collect(),
            unmarked: unmarked
                .map(|manager| (manager, Declared::by_entries(manager, object)))
                .collect(),
            declared: OnceCell::new(),
            holds_undeclared_fields: policy.holds_undeclared_fields()
                && claimant.is_some_and(|manager| !manager.tool.holds_no_field_of(object)),
        }
    }

    /// The claim's holder and what it declared, which is read only when it matters.
    pub(crate) fn claimed(&self) -> Result<Option<(&Holder<'p>, &Declared<'a>)>, Unreadable> {
        let Some(claim) = self.claims.holding() else {
            return Ok(None);
        };
        let declared = self
            .declared
            .get_or_init(|| Declared::by(claim.holder.manager, self.object));
        Ok(Some((
            &claim.holder,
            declared.as_ref().map_err(|error| *error)?,
        )))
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
    pub(crate) fn of(&self, field: &FieldPath) -> Result<Option<(Holder<'p>, Origin)>, Unreadable> {
        if is_never_held(field.steps()) {
            return Ok(None);
        }
        if let Some(holder) = self.by_rule(field) {
            return Ok(Some((holder.clone(), Origin::Rule)));
        }
        if let Some((holder, declared)) = self
            .claimed()?
            .filter(|(_, declared)| declared.contains(field))
        {
            return Ok(Some((holder.clone(), declared.source)));
        }
        let unmarked = self
            .unmarked
            .iter()
            .find(|(_, declared)| declared.contains(field));
        let rest = self
            .of_undeclared_fields()
            .filter(|_| !FREE.iter().any(|free| field.starts_with(free)));
        let unmarked = unmarked.map(|(manager, _)| (Holder::whole(manager), Origin::ManagedFields));
        Ok(unmarked.or_else(|| Some((rest?.clone(), Origin::Undeclared))))
    }
}
