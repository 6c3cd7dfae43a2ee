//! RBAC subjects, and the users that they match.

use std::borrow::Cow;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Glob, Problem};

/// A user, a group or a service account, as in a role binding. `*` is a wildcard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Subject {
    /// User, Group or ServiceAccount.
    pub kind: SubjectKind,
    /// The namespace of a service account.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub namespace: Option<String>,
    /// The name of the user, group or service account.
    #[schemars(length(min = 1, max = 1024))]
    pub name: String,
    /// Ignored, so that subjects can be pasted from a role binding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
}

/// The kinds of RBAC subject.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[non_exhaustive]
pub enum SubjectKind {
    /// An authenticated user name.
    User,
    /// One of the user's groups.
    Group,
    /// A service account.
    ServiceAccount,
}

impl Subject {
    pub(crate) fn service_account(namespace: &str, name: &str) -> Self {
        Self {
            namespace: Some(namespace.to_owned()),
            ..Self::named(SubjectKind::ServiceAccount, name)
        }
    }

    pub(crate) fn named(kind: SubjectKind, name: &str) -> Self {
        Self {
            kind,
            namespace: None,
            name: name.to_owned(),
            api_group: None,
        }
    }
}

/// The accounts of web pages and API servers that write for whoever asks. Any namespace will do, because
/// being taken for a person frees nothing.
pub(crate) static PEOPLE_ACCOUNTS: LazyLock<Vec<Glob>> = LazyLock::new(|| {
    [
        "argocd-server",
        "*-argocd-server",
        "headlamp",
        "*-headlamp",
        "headlamp-admin",
        "kubernetes-dashboard*",
        // It deletes the Namespace behind `oc delete project`.
        "openshift-apiserver-sa",
    ]
    .map(|name| Glob::new(format!("system:serviceaccount:*:{name}")))
    .into()
});

/// Who the API server says is writing.
#[derive(Clone, Debug, Default)]
pub(crate) struct User<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) groups: Vec<Cow<'a, str>>,
}

impl User<'_> {
    /// The namespace and name, if this is a service account.
    pub(crate) fn service_account(&self) -> Option<(&str, &str)> {
        self.name
            .strip_prefix("system:serviceaccount:")?
            .split_once(':')
    }

    /// Whether this is no ServiceAccount, or one of the [`PEOPLE_ACCOUNTS`]. The control plane's
    /// users count too, so the caller must rule them out first.
    pub(crate) fn is_person(&self) -> bool {
        self.service_account().is_none() || Glob::any(&PEOPLE_ACCOUNTS, &self.name)
    }
}

/// A list of subjects, ready to match.
#[derive(Clone, Debug, Default)]
pub(crate) struct Subjects {
    pub(crate) users: Vec<Glob>,
    pub(crate) groups: Vec<Glob>,
}

impl Subjects {
    pub(crate) fn new(field: &str, subjects: &[Subject]) -> Result<Self, Problem> {
        let mut checked = Self::default();
        Problem::each(field, subjects, |subject| checked.add(subject))?;
        Ok(checked)
    }

    fn add(&mut self, subject: &Subject) -> Result<(), Problem> {
        let name = &subject.name;
        if name.is_empty() {
            return Err(Problem::at("name", "is empty"));
        }
        match (subject.kind, subject.namespace.as_deref()) {
            (SubjectKind::User, None) => self.users.push(Glob::new(name)),
            (SubjectKind::Group, None) => self.groups.push(Glob::new(name)),
            (SubjectKind::ServiceAccount, None | Some("")) => {
                return Err(Problem::at("namespace", "a ServiceAccount needs one"));
            }
            (SubjectKind::ServiceAccount, Some(namespace)) => {
                let user = format!("system:serviceaccount:{namespace}:{name}");
                self.users.push(Glob::new(user));
            }
            (_, Some(_)) => {
                return Err(Problem::at("namespace", "only a ServiceAccount has one"));
            }
        }
        Ok(())
    }

    /// The most comparisons that [`Self::include`] makes.
    pub(crate) fn comparisons_for(&self, user: &User<'_>) -> usize {
        self.users.len() + self.groups.len() * user.groups.len()
    }

    pub(crate) fn include(&self, user: &User<'_>) -> bool {
        self.users.iter().any(|glob| glob.matches(&user.name))
            || self
                .groups
                .iter()
                .any(|glob| user.groups.iter().any(|group| glob.matches(group)))
    }
}
