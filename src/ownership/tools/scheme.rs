//! The marks by which a tool claims an object, and the instance that they spell.

use serde::Deserialize;

use super::condition::Condition;
use super::template::Template;
use crate::json::Json;
use crate::ownership::{Mark, Object, Place};

/// One way in which a tool claims an object.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ClaimScheme {
    marks: Vec<ClaimMark>,
    /// The instance, from the variables of the marks.
    instance: Template,
    /// Marks that the tool writes along with them.
    #[serde(default)]
    companions: Vec<Mark>,
    /// Other tools write each of these keys too, so only all of them together point to this one.
    #[serde(default)]
    shares_its_keys: bool,
    /// Objects on which the marks claim nothing.
    #[serde(default)]
    unless: Vec<Condition>,
    /// From the policy, with the key that holds an installation's id.
    #[serde(skip)]
    installation: Option<(Mark, Installation)>,
}

/// The installations of a tool that one manager stands for.
#[derive(Clone, Debug)]
pub(crate) enum Installation {
    Only(String),
    /// Those that no other manager names, and one that has no id.
    AllBut(Vec<String>),
}

impl Installation {
    fn includes(&self, id: &str) -> bool {
        match self {
            Self::Only(own) => own == id,
            Self::AllBut(others) => others.iter().all(|other| other != id),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimMark {
    #[serde(flatten)]
    key: Mark,
    value: Template,
    /// In place of `value`, on an object that has no namespace.
    if_cluster_scoped: Option<Template>,
    #[serde(default)]
    optional: bool,
}

impl ClaimMark {
    fn value_on(&self, object: &Object<'_>) -> &Template {
        match &self.if_cluster_scoped {
            Some(template) if object.namespace.is_empty() => template,
            _ => &self.value,
        }
    }
}

impl ClaimScheme {
    /// A single mark whose value is the instance.
    pub(crate) fn by_key(key: Mark) -> Self {
        let instance = Template::from("{instance}".to_owned());
        let mark = ClaimMark {
            key,
            value: instance.clone(),
            if_cluster_scoped: None,
            optional: false,
        };
        Self {
            marks: vec![mark],
            instance,
            companions: Vec::new(),
            shares_its_keys: false,
            unless: Vec::new(),
            installation: None,
        }
    }

    pub(crate) fn limit_to(&mut self, key: &Mark, installation: Installation) {
        self.installation = Some((key.clone(), installation));
    }

    /// The marks that say which instance it is.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &Mark> {
        self.marks.iter().map(|mark| &mark.key)
    }

    /// The mark that names the object which it is on. Controllers copy marks to child objects, so
    /// without such a mark they count only if the tool's own entry owns them.
    pub(crate) fn self_naming_key(&self) -> Option<&Mark> {
        self.marks
            .iter()
            .find(|mark| mark.value.names_the_object())
            .map(|mark| &mark.key)
    }

    /// Whether the object has these marks, be they a claim or a copy. Usually the first one is
    /// enough to tell.
    pub(crate) fn is_on(&self, object: &Object<'_>) -> bool {
        let needed = if self.shares_its_keys {
            self.marks.len()
        } else {
            1
        };
        let has_keys = self
            .keys()
            .take(needed)
            .all(|key| object.mark(key).is_some());
        has_keys
            && self.is_for_the_installation_on(object)
            && !Condition::any_holds(&self.unless, object, Json::ABSENT)
    }

    fn is_for_the_installation_on(&self, object: &Object<'_>) -> bool {
        let Some((key, installation)) = &self.installation else {
            return true;
        };
        installation.includes(&object.mark(key).unwrap_or_default())
    }

    /// The keys and their companions.
    pub(crate) fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.keys()
            .chain(&self.companions)
            .chain(self.installation.iter().map(|(key, _)| key))
    }

    pub(crate) fn covers(&self, place: Place, key: &str) -> bool {
        self.marks().any(|mark| mark.covers(place, key))
    }

    /// The instance that the marks on `object` spell.
    pub(crate) fn instance_on(&self, object: &Object<'_>) -> Option<String> {
        let texts: Vec<_> = self
            .keys()
            .map(|key| object.mark(key).unwrap_or_default())
            .collect();
        let mut values = Vec::new();
        for (position, (mark, text)) in self.marks.iter().zip(&texts).enumerate() {
            if text.is_empty() && position > 0 && !mark.optional {
                return None;
            }
            mark.value_on(object)
                .read_into(text, Some(object), &mut values)?;
        }
        Some(self.instance.write(&values, None))
    }

    /// The reverse: the marks that `instance` puts on `object`.
    pub(crate) fn marks_of(
        &self,
        instance: &str,
        object: &Object<'_>,
    ) -> Option<Vec<(&Mark, String)>> {
        let values = self.instance.read(instance)?;
        let mut marks = Vec::new();
        for mark in &self.marks {
            let value = mark.value_on(object).write(&values, Some(object));
            marks.push((&mark.key, value));
        }
        if let Some((key, Installation::Only(id))) = &self.installation {
            marks.push((key, id.clone()));
        }
        Some(marks)
    }
}
