//! Which objects a policy or a rule applies to.

use std::collections::BTreeMap;

use super::{Glob, Match, Problem, ResourcePattern, Selector, Target};
use crate::json::Json;

/// The labels of the target's namespace: none if unknown, and two sets for a Namespace's own
/// update.
pub(crate) type NamespaceLabels<'a> = &'a [&'a BTreeMap<String, String>];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InScope {
    Yes,
    No,
    /// It depends on namespace labels that are not known.
    Unknown,
}

/// A `match`, ready to use. An empty list sets no limit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    pub(crate) resources: Vec<ResourcePattern>,
    pub(crate) namespaces: Vec<Glob>,
    pub(crate) excluded_namespaces: Vec<Glob>,
    pub(crate) selector: Option<Selector>,
    pub(crate) object_selector: Option<Selector>,
    pub(crate) names: Vec<Glob>,
}

/// Fails at the first of `names` that is empty or has a character that is not allowed.
fn check_names(
    field: &str,
    names: &[String],
    is_allowed: impl Fn(char) -> bool,
    expected: &str,
) -> Result<(), Problem> {
    for (index, name) in names.iter().enumerate() {
        if name.is_empty() || !name.chars().all(&is_allowed) {
            return Err(Problem::at(
                format!("{field}[{index}]"),
                format!("{name:?} is not {expected}"),
            ));
        }
    }
    Ok(())
}

fn is_namespace_character(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '*')
}

fn resource_patterns(resources: &[String]) -> Result<Vec<ResourcePattern>, Problem> {
    let is_allowed = |c| is_namespace_character(c) || c == '.';
    let expected = "a resource; write the plural in lower case, such as deployments.apps";
    check_names("resources", resources, is_allowed, expected)?;
    Ok(resources
        .iter()
        .map(|text| ResourcePattern::new(text))
        .collect())
}

fn namespace_globs(field: &str, names: &[String]) -> Result<Vec<Glob>, Problem> {
    check_names(field, names, is_namespace_character, "a namespace name")?;
    Ok(names.iter().map(Glob::new).collect())
}

fn name_globs(names: &[String]) -> Result<Vec<Glob>, Problem> {
    check_names("names", names, |_| true, "a name")?;
    Ok(names.iter().map(Glob::new).collect())
}

impl Scope {
    pub(crate) fn new(spec: Option<&Match>) -> Result<Self, Problem> {
        let Some(spec) = spec else {
            return Ok(Self::default());
        };
        Problem::unless_filled("resources", spec.resources.as_ref())?;
        Problem::unless_filled("namespaces", spec.namespaces.as_ref())?;
        Problem::unless_filled("names", spec.names.as_ref())?;
        if let Some(selector) = &spec.namespace_selector {
            selector
                .check()
                .map_err(|problem| problem.within("namespaceSelector"))?;
        }
        if let Some(selector) = &spec.object_selector {
            selector
                .check()
                .map_err(|problem| problem.within("objectSelector"))?;
        }
        let resources = spec.resources.as_deref().unwrap_or_default();
        let namespaces = spec.namespaces.as_deref().unwrap_or_default();
        let names = spec.names.as_deref().unwrap_or_default();
        Ok(Self {
            resources: resource_patterns(resources)?,
            namespaces: namespace_globs("namespaces", namespaces)?,
            excluded_namespaces: namespace_globs("excludeNamespaces", &spec.exclude_namespaces)?,
            selector: spec.namespace_selector.clone(),
            object_selector: spec.object_selector.clone(),
            names: name_globs(names)?,
        })
    }

    pub(crate) fn is_limited_to_namespaces(&self) -> bool {
        !self.namespaces.is_empty() || self.selector.is_some()
    }

    /// Whether the `objectSelector` takes one of these maps of labels. [`Self::covers`] asks the
    /// rest.
    pub(crate) fn selects<'j>(&self, labels: impl IntoIterator<Item = Json<'j>>) -> bool {
        let Some(selector) = &self.object_selector else {
            return true;
        };
        labels
            .into_iter()
            .any(|labels| selector.matches(|key| labels.get(key).as_str()))
    }

    pub(crate) fn has_resource(&self, group: &str, resource: &str) -> bool {
        self.resources.is_empty()
            || self
                .resources
                .iter()
                .any(|pattern| pattern.matches(group, resource))
    }

    /// Whether it may have a resource of `group`, whose resources are not known.
    pub(crate) fn has_group(&self, group: &str) -> bool {
        self.resources.is_empty()
            || self
                .resources
                .iter()
                .any(|pattern| Glob::any(&pattern.groups, group))
    }

    /// By name alone. `home` is nothing for a cluster-scoped object.
    pub(crate) fn has_namespace(&self, home: Option<&str>) -> bool {
        let Some(home) = home else {
            return !self.is_limited_to_namespaces();
        };
        let is_included = self.namespaces.is_empty() || Glob::any(&self.namespaces, home);
        is_included && !Glob::any(&self.excluded_namespaces, home)
    }

    /// By name, and by `labels` if they are known.
    pub(crate) fn may_have_namespace(
        &self,
        home: Option<&str>,
        labels: Option<&BTreeMap<String, String>>,
    ) -> bool {
        if !self.has_namespace(home) {
            return false;
        }
        match (&self.selector, labels) {
            (Some(selector), Some(labels)) => selector.matches(|key| labels.get(key)),
            _ => true,
        }
    }

    pub(crate) fn covers(&self, target: &Target<'_>, labels: NamespaceLabels<'_>) -> InScope {
        let by_name = (self.names.is_empty() || Glob::any(&self.names, &target.name))
            && self.has_resource(&target.group, &target.resource);
        if by_name {
            self.covers_namespace(target.home(), labels)
        } else {
            InScope::No
        }
    }

    pub(crate) fn covers_namespace(
        &self,
        home: Option<&str>,
        labels: NamespaceLabels<'_>,
    ) -> InScope {
        if !self.has_namespace(home) {
            return InScope::No;
        }
        let Some(selector) = &self.selector else {
            return InScope::Yes;
        };
        if *selector == Selector::default() {
            return InScope::Yes;
        }
        if labels.is_empty() {
            return InScope::Unknown;
        }
        let is_selected = labels
            .iter()
            .any(|labels| selector.matches(|key| labels.get(key)));
        if is_selected {
            InScope::Yes
        } else {
            InScope::No
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn namespace_limits_reach_a_namespace_and_no_other_cluster_object() {
        let prod = BTreeMap::from([("env".to_owned(), "prod".to_owned())]);
        let none = BTreeMap::new();
        let selector = json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}});
        let named = json!({"namespaces": ["p-*"], "excludeNamespaces": ["p-box"]});
        for (spec, resource, namespace, name, labels, expected) in [
            (&named, "pods", "p-1", "x", vec![], InScope::Yes),
            (&named, "pods", "p-box", "x", vec![], InScope::No),
            (&named, "namespaces", "", "p-1", vec![], InScope::Yes),
            (&named, "persistentvolumes", "", "p-1", vec![], InScope::No),
            (
                &json!({"excludeNamespaces": ["*"]}),
                "persistentvolumes",
                "",
                "x",
                vec![],
                InScope::Yes,
            ),
            (
                &selector,
                "namespaces",
                "",
                "x",
                vec![&prod, &none],
                InScope::Yes,
            ),
            (&selector, "pods", "a", "x", vec![&none], InScope::No),
            (&selector, "pods", "a", "x", vec![], InScope::Unknown),
            (&selector, "persistentvolumes", "", "x", vec![], InScope::No),
            (
                &json!({"names": ["web-*"]}),
                "pods",
                "a",
                "db-1",
                vec![],
                InScope::No,
            ),
        ] {
            let scope = Scope::new(Some(&serde_json::from_value(spec.clone()).unwrap())).unwrap();
            let target = Target {
                resource: resource.into(),
                namespace: namespace.into(),
                name: name.into(),
                ..Target::default()
            };
            assert_eq!(
                scope.covers(&target, &labels),
                expected,
                "{spec} {target:?}"
            );
        }
    }
}
