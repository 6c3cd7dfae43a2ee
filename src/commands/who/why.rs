//! Putting a reason to the verdict's answer. Nothing here decides whether a field is held.

use serde::Serialize;

use super::answers::{FieldAnswer, FieldHold};
use super::yaml::Field;
use crate::commands::shared::PolicyCoverage;
use crate::fields::manifest::is_never_held;
use crate::fields::{FieldPath, Shape};
use crate::ownership::{
    Claims, CorruptAnnotation, Declared, Holder, Holders, Object, Origin, Place, Policy, Rule,
};
use crate::verdict::{Context, Needs, Reason, SourcesAnswers};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Why {
    Declared,
    /// The policy's `undeclaredFields` gives it to the holder.
    Undeclared,
    /// A rule names its owner.
    Rule,
    Autoscaler,
    /// It says who holds the object, or how.
    Mark,
    /// The whole object is a tool's own bookkeeping.
    ToolState,

    NotDeclared,
    #[serde(rename = "ignoredByOwner")]
    IgnoredBySource,
    /// The object tells its tool to leave it alone.
    LetGo,
    #[serde(rename = "ownerGone")]
    SourceGone,
    /// The holder declared an empty map, to which anyone may add.
    EmptyMap,
    /// With no managedFields, nothing says what the holder declared.
    Untracked,
    /// No policy can hold it.
    NeverHeld,
}

/// The object as one policy sees it.
pub(super) struct PolicyView<'p, 'a> {
    policy: &'p Policy,
    claims: &'a Claims<'p>,
    rules: Vec<&'a Rule>,
    holders: Holders<'p, 'a>,
    pub(super) sources: SourcesAnswers<'p>,
    /// What the holder's entries own, where it has let them go.
    let_go: Option<Declared<'a>>,
}

impl<'p, 'a> PolicyView<'p, 'a> {
    fn new(
        policy: &'p Policy,
        claims: &'a Claims<'p>,
        object: &'a Object<'a>,
        coverage: &'a PolicyCoverage<'p, '_>,
        context: &Context<'a>,
    ) -> Needs<Self> {
        let labels = coverage.labels.as_ref();
        let (mut rules, _) = context.matching_rules(policy, &coverage.target, labels.as_slice());
        rules.retain(|rule| rule.scope.selects([object.map(Place::Labels)]));
        let holder = claims.holding().map(|claim| claim.holder.manager);
        Ok(Self {
            policy,
            claims,
            holders: Holders::new(policy, &rules, object, claims),
            rules,
            sources: SourcesAnswers::about(object, claims, policy, context)?,
            let_go: holder
                .filter(|manager| manager.tool.holds_no_field_of(object))
                .map(|manager| Declared::by_entries(manager, object)),
        })
    }

    fn has_let_go_of(&self, path: &FieldPath) -> bool {
        self.let_go
            .as_ref()
            .is_some_and(|declared| declared.contains(path))
    }
}

pub(super) struct Reasons<'p, 'a> {
    object: &'a Object<'a>,
    pub(super) views: Vec<PolicyView<'p, 'a>>,
    is_never_guarded: bool,
}

pub(super) struct Explained<'p> {
    pub(super) holder: Option<Holder<'p>>,
    pub(super) source: Option<Origin>,
    pub(super) why: Why,
}

impl Explained<'_> {
    fn free(why: Why) -> Self {
        Self {
            holder: None,
            source: None,
            why,
        }
    }
}

/// The field that the API server moves when `path` changes. Items that share a key are one field,
/// and so is an atomic item.
pub(super) fn owned_as(path: &FieldPath, shape: &Shape<'_>) -> FieldPath {
    let mut around = (1..path.steps().len()).map(|length| path.first(length));
    around
        .find(|item| item.ends_in_item() && shape.looks_atomic(item.steps()))
        .unwrap_or_else(|| path.clone())
}

fn why_held(holder: &Holder<'_>, source: Option<Origin>) -> Why {
    match source {
        Some(Origin::Rule) => Why::Rule,
        Some(Origin::Undeclared) => Why::Undeclared,
        _ if holder.manager.is_an_autoscaler() => Why::Autoscaler,
        _ => Why::Declared,
    }
}

impl<'p, 'a> Reasons<'p, 'a> {
    pub(super) fn new(
        object: &'a Object<'a>,
        coverage: &'a PolicyCoverage<'p, '_>,
        context: &Context<'a>,
    ) -> Needs<Self> {
        let views = coverage
            .views
            .iter()
            .map(|(policy, claims)| PolicyView::new(policy, claims, object, coverage, context))
            .collect::<Needs<_>>()?;
        Ok(Self {
            object,
            views,
            is_never_guarded: coverage.target.is_never_guarded(context.own_namespace),
        })
    }

    /// `owned_as` is the field that managedFields know it by.
    pub(super) fn explain(
        &self,
        field: &Field,
        owned_as: &FieldPath,
        answer: &FieldAnswer<'p>,
    ) -> Result<Explained<'p>, CorruptAnnotation> {
        if let Some(hold) = &answer.hold {
            return self.of_hold(field, hold);
        }
        if self.is_never_guarded || is_never_held(field.path.steps()) {
            return Ok(Explained::free(Why::NeverHeld));
        }
        for view in &self.views {
            let why = match view.holders.of(owned_as)? {
                Some((holder, source)) if answer.undecided.is_some() => {
                    return Ok(Explained {
                        why: why_held(&holder, Some(source)),
                        holder: Some(holder),
                        source: Some(source),
                    });
                }
                Some((holder, _)) if view.sources.releases(holder.manager) => Why::SourceGone,
                Some((_, source)) if field.is_open_map && source != Origin::Undeclared => {
                    Why::EmptyMap
                }
                Some(_) if !view.sources.ignored.is_empty() => Why::IgnoredBySource,
                None if view.has_let_go_of(owned_as) => Why::LetGo,
                None if self.object.entries.is_empty() && view.claims.holding().is_some() => {
                    Why::Untracked
                }
                _ => continue,
            };
            return Ok(Explained::free(why));
        }
        Ok(Explained::free(Why::NotDeclared))
    }

    fn of_hold(
        &self,
        field: &Field,
        hold: &FieldHold<'p>,
    ) -> Result<Explained<'p>, CorruptAnnotation> {
        let mut source = None;
        for view in &self.views {
            if view.policy.name != hold.policy.name {
                continue;
            }
            for path in hold.path.iter().chain([&field.path]) {
                if let Some((holder, origin)) = view.holders.of(path)?
                    && holder == hold.holder
                {
                    source.get_or_insert(origin);
                }
            }
            // If nothing else gives the field to its holder, it holds it as an undeclared one.
            if view.holders.of_undeclared_fields() == Some(&hold.holder)
                && !field.path.starts_with(&["metadata"])
            {
                source.get_or_insert(Origin::Undeclared);
            }
        }
        let why = match hold.reason {
            Reason::MarkEdited | Reason::ForgedClaim => Why::Mark,
            _ if hold.path.is_none() => Why::ToolState,
            _ => why_held(&hold.holder, source),
        };
        Ok(Explained {
            holder: Some(hold.holder.clone()),
            source,
            why,
        })
    }

    /// The paths of the rules that treat a part of this field differently from the rest.
    pub(super) fn rules_inside(&self, field: &FieldPath) -> Vec<String> {
        let paths = self
            .views
            .iter()
            .flat_map(|view| &view.rules)
            .map(|rule| rule.path_on(self.object.is_secret()));
        paths
            .filter(|path| path.beneath(field).is_some_and(|rest| !rest.is_empty()))
            .map(ToString::to_string)
            .collect()
    }
}
