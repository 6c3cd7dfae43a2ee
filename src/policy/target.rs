//! The address of a write, which is what a scope is matched against.

use std::borrow::Cow;

/// Groups and resources that no policy can guard, so that a wrong policy can always be repaired.
const NEVER_GUARDED: [(&str, Option<&str>); 8] = [
    // The API server sends none of these to a webhook.
    ("admissionregistration.k8s.io", None),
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

/// The object that a write goes to.
#[derive(Clone, Debug, Default, PartialEq)]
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
        let dot = if self.group.is_empty() { "" } else { "." };
        [&*self.resource, dot, &self.group].concat()
    }

    /// Whether its group is one that only a CRD or an aggregated API can serve.
    pub(crate) fn is_custom(&self) -> bool {
        match self.group.strip_suffix(".k8s.io") {
            Some(name) => !BUILT_IN_GROUPS.contains(&name),
            None => self.group.contains('.'),
        }
    }

    /// The namespace that the object is in, or is.
    pub(crate) fn home(&self) -> Option<&str> {
        if self.is_namespace() {
            Some(&self.name)
        } else if self.namespace.is_empty() {
            None
        } else {
            Some(&self.namespace)
        }
    }

    pub(crate) fn is_never_guarded(&self, own_namespace: &str) -> bool {
        self.home() == Some(own_namespace)
            || NEVER_GUARDED.iter().any(|(group, resource)| {
                *group == self.group && resource.is_none_or(|name| name == self.resource)
            })
    }
}
