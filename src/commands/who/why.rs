//! Putting a reason to the verdict's answer. Nothing here decides whether a field is held.

use serde::Serialize;

use super::answers::{Answer, Hold};
use super::yaml::Field;
use crate::commands::shared::Coverage;
use crate::fields::manifest::is_never_held;
use crate::fields::{FieldPath, Shape};
use crate::ownership::{
    Claims, Declared, Holder, Holders, Object, Origin, Policy, Rule, Unreadable,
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
pub(super) struct View<'p, 'a> {
    policy: &'p Policy,
    claims: &'a Claims<'p>,
    rules: Vec<&'a Rule>,
    holders: Holders<'p, 'a>,
    pub(super) sources: SourcesAnswers<'p>,
    /// What the holder's entries own, where it has let them go.
    let_go: Option<Declared<'a>>,
}

pub(super) struct Reasons<'p, 'a> {
    object: &'a Object<'a>,
    pub(super) views: Vec<View<'p, 'a>>,
    is_never_guarded: bool,
}

pub(super) type Explained<'p> = (Option<Holder<'p>>, Option<Origin>, Why);

/// The field that the API server moves when `path` changes. Items that share a key are one field, and so is an
/// atomic item.
pub(super) fn owned_as(path: &FieldPath, shape: &Shape<'_>) -> FieldPath {
    let mut around = (1..path.steps().len()).map(|length| path.first(length));
    around
        .find(|item| item.ends_in_item() && shape.looks_atomic(item.steps()))
        .unwrap_or_else(|| path.clone())
}

fn held(holder: Holder<'_>, source: Option<Origin>) -> Explained<'_> {
    let why = match source {
        Some(Origin::Rule) => Why::Rule,
        Some(Origin::Undeclared) => Why::Undeclared,
        _ if holder.manager.is_an_autoscaler() => Why::Autoscaler,
        _ => Why::Declared,
    };
    (Some(holder), source, why)
}

impl<'p, 'a> Reasons<'p, 'a> {
    pub(super) fn new(
        object: &'a Object<'a>,
        coverage: &'a Coverage<'p, '_>,
        context: &Context<'a>,
    ) -> Needs<Self> {
        let view = |(policy, claims): &'a (&'p Policy, Claims<'p>)| {
            let mut rules = context
                .matching_rules(
                    policy,
                    &coverage.target,
                    coverage.labels.as_ref().as_slice(),
                )
                .0;
            rules.retain(|rule| {
                rule.scope
                    .selects([object.map(crate::ownership::Place::Labels)])
            });
            let holder = claims.holding().map(|claim| claim.holder.manager);
            Ok(View {
                policy,
                claims,
                holders: Holders::new(policy, &rules, object, claims),
                rules,
                sources: SourcesAnswers::about(object, claims, policy, context)?,
                let_go: holder
                    .filter(|one| one.tool.holds_no_field_of(object))
                    .map(|one| Declared::by_entries(one, object)),
            })
        };
        let views = coverage.views.iter().map(view).collect::<Needs<_>>()?;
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
        answer: &Answer<'p>,
    ) -> Result<Explained<'p>, Unreadable> {
        if let Some(hold) = &answer.hold {
            return self.of_hold(field, hold);
        }
        if self.is_never_guarded || is_never_held(field.path.steps()) {
            return Ok((None, None, Why::NeverHeld));
        }
        for view in &self.views {
            let why = match view.holders.of(owned_as)? {
                Some((holder, source)) if answer.undecided.is_some() => {
                    return Ok(held(holder, Some(source)));
                }
                Some((holder, _)) if view.sources.releases(holder.manager) => Why::SourceGone,
                Some((_, source)) if field.is_open_map && source != Origin::Undeclared => {
                    Why::EmptyMap
                }
                Some(_) if !view.sources.ignored.is_empty() => Why::IgnoredBySource,
                None if view
                    .let_go
                    .as_ref()
                    .is_some_and(|declared| declared.contains(owned_as)) =>
                {
                    Why::LetGo
                }
                None if self.object.entries.is_empty() && view.claims.holding().is_some() => {
                    Why::Untracked
                }
                _ => continue,
            };
            return Ok((None, None, why));
        }
        Ok((None, None, Why::NotDeclared))
    }

    fn of_hold(&self, field: &Field, hold: &Hold<'p>) -> Result<Explained<'p>, Unreadable> {
        let mut source = None;
        for view in self
            .views
            .iter()
            .filter(|view| view.policy.name == hold.policy.name)
        {
            for path in hold.path.iter().chain([&field.path]) {
                source = source.or(view
                    .holders
                    .of(path)?
                    .filter(|(one, _)| *one == hold.holder)
                    .map(|found| found.1));
            }
            // What a holder with no source has left is undeclared.
            let is_left = view.holders.of_undeclared_fields() == Some(&hold.holder)
                && !field.path.starts_with(&["metadata"]);
            source = source.or(is_left.then_some(Origin::Undeclared));
        }
        let holder = hold.holder.clone();
        Ok(match hold.reason {
            Reason::MarkEdited | Reason::ForgedClaim => (Some(holder), source, Why::Mark),
            _ if hold.path.is_none() => (Some(holder), source, Why::ToolState),
            _ => held(holder, source),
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
