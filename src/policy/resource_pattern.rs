//! Resource names as kubectl takes them, with wildcards.

use super::Glob;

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
            Some((resource, group)) => (resource, vec![group, without_version(group)]),
            None if CORE_RESOURCES.contains(&text) => (text, vec![""]),
            None => (text, vec!["*"]),
        };
        groups.dedup();
        let mut globs: Vec<_> = groups.iter().copied().map(Glob::new).collect();
        // `*.example.com` covers the groups beneath that one too.
        if resource == "*" {
            for group in groups {
                if group != "*" {
                    globs.push(Glob::new(format!("*.{group}")));
                }
            }
        }
        Self {
            resource: Glob::new(resource),
            groups: globs,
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
    match group.split_once('.') {
        Some((first, rest)) if is_version(first) => rest,
        _ => group,
    }
}

fn is_version(text: &str) -> bool {
    let Some(rest) = text.strip_prefix('v') else {
        return false;
    };
    let digits = rest.replacen("alpha", "", 1).replacen("beta", "", 1);
    digits.parse::<u16>().is_ok()
}

#[cfg(test)]
mod tests {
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
}
