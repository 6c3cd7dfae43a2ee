//! Who may write what, by RBAC. An object records the program that wrote it but not the account, so
//! this is the only evidence of who runs a tool.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;
use serde_json::Value;

use super::traces::Location;
use crate::commands::shared::input::text_at;
use crate::policy::{Subject, SubjectKind, is_dns_subdomain};

/// One role, as one binding gives it.
struct BoundRole {
    /// Nothing for a binding across the cluster.
    namespace: Option<String>,
    role: Rc<RbacRole>,
}

/// A Role or a ClusterRole.
struct RbacRole {
    rules: Vec<PolicyRule>,
    /// `cluster-admin`, `admin` and `edit` take in every operator's kinds, and so point to none.
    is_general: bool,
}

#[derive(Default)]
pub(crate) struct Rights(BTreeMap<Subject, Vec<BoundRole>>);

fn has(list: Option<&Vec<String>>, words: &[&str]) -> bool {
    list.into_iter()
        .flatten()
        .any(|word| words.contains(&word.as_str()))
}

/// A policy reads `*` as a wildcard, so a subject with one in its name is left out.
fn subject(written: &Value, home: Option<&str>) -> Option<Subject> {
    let name = text_at(written, "/name")?;
    let kind = SubjectKind::deserialize(written.get("kind")?).ok()?;
    let subject = if kind == SubjectKind::ServiceAccount {
        Subject::service_account(text_at(written, "/namespace").or(home)?, name)
    } else if kind == SubjectKind::User
        && let Some(account) = name.strip_prefix("system:serviceaccount:")
        && let Some((namespace, name)) = account.split_once(':')
    {
        Subject::service_account(namespace, name)
    } else {
        Subject::named(kind, name)
    };
    let is_usable = is_plain(&subject.name) && subject.namespace.as_deref().is_none_or(is_plain);
    is_usable.then_some(subject)
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.contains('*') && name.len() <= 253
}

/// The roles among `objects`, by namespace and name.
fn roles_in(objects: &[Value]) -> BTreeMap<(Option<&str>, &str), Rc<RbacRole>> {
    let mut roles = BTreeMap::new();
    for object in objects {
        if let Some(rules) = object.get("rules")
            && let Ok(rules) = Vec::<PolicyRule>::deserialize(rules)
            && let Some(name) = text_at(object, "/metadata/name")
        {
            let namespace = text_at(object, "/metadata/namespace");
            let bootstrapping = text_at(object, "/metadata/labels/kubernetes.io~1bootstrapping");
            let role = RbacRole {
                rules,
                is_general: bootstrapping.is_some(),
            };
            roles.insert((namespace, name), Rc::new(role));
        }
    }
    roles
}

/// The service account called `name` in the namespace of `object`.
fn account_beside(object: &Value, name: Option<&str>) -> Option<Subject> {
    let namespace = text_at(object, "/metadata/namespace")?;
    Some(Subject::service_account(namespace, name?))
}

fn default_service_account(deployment: &Value) -> Option<&str> {
    let arguments = deployment.pointer("/spec/template/spec/containers/0/args")?;
    let mut arguments = arguments.as_array()?.iter().filter_map(Value::as_str);
    arguments.find_map(|argument| argument.strip_prefix("--default-service-account="))
}

impl Rights {
    /// From roles and bindings, namespaced or not.
    pub(crate) fn new(objects: &[Value]) -> Self {
        let roles = roles_in(objects);
        let mut rights = Self::default();
        for binding in objects {
            let Some(role_name) = text_at(binding, "/roleRef/name") else {
                continue;
            };
            let home = text_at(binding, "/metadata/namespace");
            let role_namespace = match text_at(binding, "/roleRef/kind") {
                Some("Role") => home,
                _ => None,
            };
            let Some(role) = roles.get(&(role_namespace, role_name)) else {
                continue;
            };
            let Some(Value::Array(subjects)) = binding.get("subjects") else {
                continue;
            };
            for subject in subjects.iter().filter_map(|written| subject(written, home)) {
                let grant = BoundRole {
                    namespace: home.map(Into::into),
                    role: Rc::clone(role),
                };
                rights.0.entry(subject).or_default().push(grant);
            }
        }
        rights
    }

    pub(super) fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.0.keys()
    }

    fn grants(&self, subject: &Subject) -> impl Iterator<Item = &BoundRole> {
        self.0.get(subject).into_iter().flatten()
    }

    pub(super) fn may_create(&self, subject: &Subject, location: &Location) -> bool {
        let Location {
            namespace,
            group,
            resource,
        } = location;
        let there = self
            .grants(subject)
            .filter(|grant| grant.namespace.as_ref().is_none_or(|own| own == namespace));
        there.flat_map(|grant| &grant.role.rules).any(|rule| {
            has(Some(&rule.verbs), &["create", "*"])
                && has(rule.api_groups.as_ref(), &[group, "*"])
                && has(rule.resources.as_ref(), &[resource, "*"])
        })
    }

    /// That takes a binding across the cluster, which no administrator of a namespace can make.
    pub(super) fn may_write_everywhere(&self, subject: &Subject) -> bool {
        // Everyone may create access reviews, so `create` shows nothing.
        let mut rules = self
            .grants(subject)
            .filter(|grant| grant.namespace.is_none())
            .flat_map(|grant| &grant.role.rules);
        rules.any(|rule| {
            rule.resources.is_some() && has(Some(&rule.verbs), &["update", "patch", "*"])
        })
    }

    /// Whether a binding gives it rights in one of these namespaces alone.
    pub(super) fn is_bound_in(&self, subject: &Subject, locations: &BTreeSet<Location>) -> bool {
        let mut namespaces = self
            .grants(subject)
            .filter_map(|grant| grant.namespace.as_ref());
        namespaces.any(|namespace| {
            locations
                .iter()
                .any(|location| location.namespace == *namespace)
        })
    }

    /// Whether a role made for the purpose lets it use one of `verbs` on one of `resources` of
    /// `group`.
    pub(super) fn is_given(
        &self,
        subject: &Subject,
        verbs: &[&str],
        group: &str,
        resources: &[&str],
    ) -> bool {
        self.grants(subject)
            .filter(|grant| !grant.role.is_general)
            .flat_map(|grant| &grant.role.rules)
            .any(|rule| {
                has(Some(&rule.verbs), verbs)
                    && has(rule.api_groups.as_ref(), &[group])
                    && has(rule.resources.as_ref(), resources)
            })
    }

    /// The accounts of a controller's `deployments`, and those that it impersonates for `objects`:
    /// each one's `serviceAccountName`, or else the controller's `--default-service-account`.
    pub(crate) fn impersonated(&self, deployments: &[Value], objects: &[Value]) -> Vec<Subject> {
        let mut accounts = Vec::new();
        let mut default = None;
        for deployment in deployments {
            let name = text_at(deployment, "/spec/template/spec/serviceAccountName");
            // Anyone can give a Deployment the controller's name, so its account's rights must bear
            // that out.
            if let Some(account) = account_beside(deployment, name)
                && self.may_write_everywhere(&account)
            {
                accounts.push(account);
                default = default.or_else(|| default_service_account(deployment));
            }
        }
        for object in objects {
            // An object with a kubeConfig is applied to another cluster.
            if object.pointer("/spec/kubeConfig").is_none() {
                let name = text_at(object, "/spec/serviceAccountName").or(default);
                accounts.extend(account_beside(object, name));
            }
        }
        accounts.retain(|account| is_dns_subdomain(&account.name));
        accounts
    }
}
