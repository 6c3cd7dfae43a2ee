//! Which objects a policy or a rule applies to.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Glob, Match, Problem, Selector};
use crate::json::Json;

/// Groups and resources that no policy can guard, so that a wrong policy can always be repaired.
const NEVER_GUARDED: [(&str, Option<&str>); 7] = [
    ("coordination.k8s.io", Some("leases")),
    ("", Some("events")),
    ("events.k8s.io", Some("events")),
    ("", Some("nodes")),
    ("authentication.k8s.io", None),
    ("authorization.k8s.io", None),
    ("tenure.dev", None),
];

/// The API server's own groups that end in `.k8s.io`. Others that end so are CRDs'.
const BUILT_IN_GROUPS: [&str; 19] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "lifecycle",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
];

/// As in kubectl, these names mean the core group even where a CRD has taken the same one.
const CORE_RESOURCES: [&str; 15] = [
    "configmaps",
    "endpoints",
    "events",
    "limitranges",
    "namespaces",
    "nodes",
    "persistentvolumeclaims",
    "persistentvolumes",
    "pods",
    "podtemplates",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "serviceaccounts",
    "services",
];

/// The object that a write goes to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Target<'a> {
    pub(crate) group: Cow<'a, str>,
    pub(crate) resource: Cow<'a, str>,
    /// Empty for a cluster-scoped object, a Namespace included.
    pub(crate) namespace: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
}

impl Target<'_> {
    pub(crate) fn is_namespace(&self) -> bool {
        self.is("", "namespaces")
    }

    /// Whether deleting it deletes other objects: a Namespace, or a CRD.
    pub(crate) fn is_a_container(&self) -> bool {
        self.is_namespace() || self.is("apiextensions.k8s.io", "customresourcedefinitions")
    }

    pub(crate) fn is(&self, group: &str, resource: &str) -> bool {
        self.resource == resource && self.group == group
    }

    /// `deployments.apps`
    pub(crate) fn resource_name(&self) -> String {
        [
            &*self.resource,
            if self.group.is_empty() { "" } else { "." },
            &self.group,
        ]
        .concat()
    }

    /// Whether its group is one that only a CRD or an aggregated API can serve.
    pub(crate) fn is_custom(&self) -> bool {
        self.group.contains('.')
            && !self
                .group
                .strip_suffix(".k8s.io")
                .is_some_and(|name| BUILT_IN_GROUPS.contains(&name))
    }

    /// The namespace that the object is in, or is.
    pub(crate) fn home(&self) -> Option<&str> {
        if self.is_namespace() {
            Some(&self.name)
        } else {
            Some(&*self.namespace).filter(|name| !name.is_empty())
        }
    }

    pub(crate) fn is_never_guarded(&self, own_namespace: &str) -> bool {
        self.home() == Some(own_namespace)
            || NEVER_GUARDED.iter().any(|(group, resource)| {
                *group == self.group && resource.is_none_or(|name| name == self.resource)
            })
    }
}

/// The labels of the target's namespace: none if unknown, and two sets for a Namespace's own update.
pub(crate) type NamespaceLabels<'a> = &'a [&'a BTreeMap<String, String>];

/// One entry of `match.resources`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ResourcePattern {
    pub(crate) resource: Glob,
    /// Any of these.
    pub(crate) groups: Vec<Glob>,
}

impl ResourcePattern {
    pub(crate) fn new(text: &str) -> Self {
        let (resource, mut groups) = match text.split_once('.') {
            // A group can itself start like a version, so both readings count.
            Some((resource, group)) => (
                resource,
                vec![group.to_owned(), without_version(group).to_owned()],
            ),
            None if CORE_RESOURCES.contains(&text) => (text, vec![String::new()]),
            None => (text, vec!["*".to_owned()]),
        };
        groups.dedup();
        // `*.example.com` covers the groups beneath that one too.
        let beneath = groups
            .iter()
            .filter(|group| resource == "*" && *group != "*")
            .map(|group| format!("*.{group}"));
        Self {
            resource: Glob::new(resource),
            groups: groups
                .iter()
                .cloned()
                .chain(beneath)
                .map(Glob::new)
                .collect(),
        }
    }

    pub(crate) fn names_secrets(&self) -> bool {
        self.resource.as_str() == "secrets"
            && self.groups.iter().any(|group| group.as_str().is_empty())
    }

    pub(crate) fn matches(&self, group: &str, resource: &str) -> bool {
        if group.is_empty() && resource == "secrets" {
            return self.names_secrets();
        }
        self.resource.matches(resource) && self.groups.iter().any(|known| known.matches(group))
    }
}

/// kubectl also takes `deployments.v1.apps`. Ownership is the same in every version.
fn without_version(group: &str) -> &str {
    let is_version = |text: &str| {
        let digits = text
            .strip_prefix('v')
            .map(|rest| rest.replacen("alpha", "", 1).replacen("beta", "", 1));
        digits.is_some_and(|digits| digits.parse::<u16>().is_ok())
    };
    group
        .split_once('.')
        .filter(|(first, _)| is_version(first))
        .map_or(group, |(_, rest)| rest)
}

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

fn checked<'a>(
    field: &str,
    names: Option<&'a Vec<String>>,
    is_allowed: impl Fn(char) -> bool,
    expected: &str,
) -> Result<impl Iterator<Item = &'a String>, Problem> {
    let names = names.map_or(&[][..], Vec::as_slice);
    match names
        .iter()
        .enumerate()
        .find(|(_, name)| name.is_empty() || !name.chars().all(&is_allowed))
    {
        Some((index, name)) => Err(Problem::at(
            format!("{field}[{index}]"),
            format!("{name:?} is not {expected}"),
        )),
        None => Ok(names.iter()),
    }
}

impl Scope {
    pub(crate) fn new(spec: Option<&Match>) -> Result<Self, Problem> {
        let Some(spec) = spec else {
            return Ok(Self::default());
        };
        for (field, list) in [
            ("resources", &spec.resources),
            ("namespaces", &spec.namespaces),
            ("names", &spec.names),
        ] {
            Problem::unless_filled(field, list.as_ref())?;
        }
        for (field, selector) in [
            ("namespaceSelector", &spec.namespace_selector),
            ("objectSelector", &spec.object_selector),
        ] {
            selector
                .iter()
                .try_for_each(Selector::check)
                .map_err(|problem| problem.within(field))?;
        }
        let in_label =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '*');
        let plural = "a resource; write the plural in lower case, such as deployments.apps";
        let namespaces = |field, list| {
            Ok(checked(field, list, in_label, "a namespace name")?
                .map(Glob::new)
                .collect())
        };
        Ok(Self {
            resources: checked(
                "resources",
                spec.resources.as_ref(),
                |c| in_label(c) || c == '.',
                plural,
            )?
            .map(|text| ResourcePattern::new(text))
            .collect(),
            namespaces: namespaces("namespaces", spec.namespaces.as_ref())?,
            excluded_namespaces: namespaces("excludeNamespaces", Some(&spec.exclude_namespaces))?,
            selector: spec.namespace_selector.clone(),
            object_selector: spec.object_selector.clone(),
            names: checked("names", spec.names.as_ref(), |_| true, "a name")?
                .map(Glob::new)
                .collect(),
        })
    }

    pub(crate) fn is_limited_to_namespaces(&self) -> bool {
        !self.namespaces.is_empty() || self.selector.is_some()
    }

    /// Whether the `objectSelector` takes one of these maps of labels. [`Self::covers`] asks the rest.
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
        home.map_or(!self.is_limited_to_namespaces(), |home| {
            (self.namespaces.is_empty() || Glob::any(&self.namespaces, home))
                && !Glob::any(&self.excluded_namespaces, home)
        })
    }

    /// By name, and by `labels` if they are known.
    pub(crate) fn may_have_namespace(
        &self,
        home: Option<&str>,
        labels: Option<&BTreeMap<String, String>>,
    ) -> bool {
        let mut selected = self.selector.iter().zip(labels);
        self.has_namespace(home)
            && selected.all(|(selector, labels)| selector.matches(|key| labels.get(key)))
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
        match &self.selector {
            _ if !self.has_namespace(home) => InScope::No,
            Some(selector) if *selector == Selector::default() => InScope::Yes,
            Some(_) if labels.is_empty() => InScope::Unknown,
            Some(selector)
                if !labels
                    .iter()
                    .any(|labels| selector.matches(|key| labels.get(key))) =>
            {
                InScope::No
            }
            _ => InScope::Yes,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn resources_are_spelt_as_in_kubectl() {
        for (pattern, group, resource, matches) in [
            ("*", "apps", "deployments", true),
            ("*", "", "secrets", false),
            ("secret*", "", "secrets", false),
            ("secrets", "", "secrets", true),
            ("*", "vault.io", "secrets", true),
            ("deployments", "apps", "deployments", true),
            ("deployments.v1.apps", "apps", "deployments", true),
            ("clients.v1.edp.example", "v1.edp.example", "clients", true),
            ("deployments.apps", "other.io", "deployments", false),
            ("services", "serving.knative.dev", "services", false),
            ("*.example.com", "example.com", "widgets", true),
            ("*.example.com", "shop.example.com", "widgets", true),
            ("*.example.com", "badexample.com", "widgets", false),
        ] {
            assert_eq!(
                ResourcePattern::new(pattern).matches(group, resource),
                matches,
                "{pattern} {resource}.{group}"
            );
        }
    }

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
