//! Who may write what, by RBAC. An object records the program that wrote it but not the account, so this
//! is the only evidence of who runs a tool.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;
use serde_json::Value;

use super::traces::Location;
use crate::policy::{Subject, SubjectKind};

/// One role, as one binding gives it.
struct Grant {
    /// Nothing for a binding across the cluster.
    namespace: Option<String>,
    rules: std::rc::Rc<[PolicyRule]>,
    /// `cluster-admin`, `admin` and `edit` take in every operator's kinds, and so point to none.
    is_general: bool,
}

#[derive(Default)]
pub(crate) struct Rights(BTreeMap<Subject, Vec<Grant>>);

pub(super) fn text<'v>(object: &'v Value, pointer: &str) -> Option<&'v str> {
    object
        .pointer(pointer)?
        .as_str()
        .filter(|text| !text.is_empty())
}

fn has(list: Option<&Vec<String>>, words: &[&str]) -> bool {
    list.into_iter()
        .flatten()
        .any(|word| words.contains(&word.as_str()))
}

/// A policy reads `*` as a wildcard, so a subject with one in its name is left out.
fn subject(written: &Value, home: Option<&str>) -> Option<Subject> {
    let name = text(written, "/name")?;
    let subject = match SubjectKind::deserialize(written.get("kind")?).ok()? {
        SubjectKind::ServiceAccount => {
            Subject::service_account(text(written, "/namespace").or(home)?, name)
        }
        kind => match name
            .strip_prefix("system:serviceaccount:")
            .and_then(|rest| rest.split_once(':'))
        {
            Some((namespace, name)) if kind == SubjectKind::User => {
                Subject::service_account(namespace, name)
            }
            _ => Subject::named(kind, name),
        },
    };
    let is_plain = |text: &String| !text.is_empty() && !text.contains('*') && text.len() <= 253;
    (is_plain(&subject.name) && subject.namespace.iter().all(is_plain)).then_some(subject)
}

impl Rights {
    /// From roles and bindings, namespaced or not.
    pub(crate) fn new(objects: &[Value]) -> Self {
        let parsed = objects.iter().filter_map(|role| {
            let rules = Vec::<PolicyRule>::deserialize(role.get("rules")?).ok()?;
            let is_general = text(role, "/metadata/labels/kubernetes.io~1bootstrapping").is_some();
            Some((
                (
                    text(role, "/metadata/namespace"),
                    text(role, "/metadata/name")?,
                ),
                (rules.into(), is_general),
            ))
        });
        let (by_name, mut rights): (BTreeMap<_, (std::rc::Rc<[_]>, _)>, _) =
            (parsed.collect(), Self::default());
        for binding in objects {
            let home = text(binding, "/metadata/namespace");
            let of_role = home.filter(|_| text(binding, "/roleRef/kind") == Some("Role"));
            let role =
                text(binding, "/roleRef/name").and_then(|name| by_name.get(&(of_role, name)));
            let Some((rules, is_general)) = role else {
                continue;
            };
            let subjects = binding
                .get("subjects")
                .and_then(Value::as_array)
                .into_iter()
                .flatten();
            for subject in subjects.filter_map(|written| subject(written, home)) {
                let grant = Grant {
                    namespace: home.map(Into::into),
                    rules: rules.clone(),
                    is_general: *is_general,
                };
                rights.0.entry(subject).or_default().push(grant);
            }
        }
        rights
    }

    pub(super) fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.0.keys()
    }

    fn grants(&self, subject: &Subject) -> impl Iterator<Item = &Grant> {
        self.0.get(subject).into_iter().flatten()
    }

    pub(super) fn may_create(
        &self,
        subject: &Subject,
        Location {
            namespace,
            group,
            resource,
        }: &Location,
    ) -> bool {
        let there = self
            .grants(subject)
            .filter(|grant| grant.namespace.as_ref().is_none_or(|own| own == namespace));
        there.flat_map(|grant| grant.rules.iter()).any(|rule| {
            rule.verbs
                .iter()
                .any(|verb| verb == "create" || verb == "*")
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
            .flat_map(|grant| &*grant.rules);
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

    /// Whether a role made for the purpose lets it use one of `verbs` on one of `resources` of `group`.
    pub(super) fn is_given(
        &self,
        subject: &Subject,
        verbs: &[&str],
        group: &str,
        resources: &[&str],
    ) -> bool {
        self.grants(subject)
            .filter(|grant| !grant.is_general)
            .flat_map(|grant| grant.rules.iter())
            .any(|rule| {
                has(Some(&rule.verbs), verbs)
                    && has(rule.api_groups.as_ref(), &[group])
                    && has(rule.resources.as_ref(), resources)
            })
    }

    /// The accounts of a controller's `deployments`, and those that it impersonates for `objects`: each
    /// one's `serviceAccountName`, or else the controller's `--default-service-account`.
    pub(crate) fn impersonated(&self, deployments: &[Value], objects: &[Value]) -> Vec<Subject> {
        let account = |object, name: Option<&str>| {
            Some(Subject::service_account(
                text(object, "/metadata/namespace")?,
                name?,
            ))
        };
        // Anyone can give a Deployment the controller's name.
        let (deployments, own): (Vec<_>, Vec<_>) = deployments
            .iter()
            .filter_map(|one| {
                Some((
                    one,
                    account(one, text(one, "/spec/template/spec/serviceAccountName"))?,
                ))
            })
            .filter(|(_, account)| self.may_write_everywhere(account))
            .unzip();
        let arguments = deployments.iter().filter_map(|one| {
            one.pointer("/spec/template/spec/containers/0/args")?
                .as_array()
        });
        let default = arguments.flatten().find_map(|argument| {
            argument
                .as_str()?
                .strip_prefix("--default-service-account=")
        });
        // An object with a kubeConfig is applied to another cluster.
        let local = objects
            .iter()
            .filter(|object| object.pointer("/spec/kubeConfig").is_none());
        let named =
            local.filter_map(|one| account(one, text(one, "/spec/serviceAccountName").or(default)));
        own.into_iter()
            .chain(named)
            .filter(|account| crate::policy::is_dns_subdomain(&account.name))
            .collect()
    }
}
