//! What is in a Namespace or a CRD, as far as Tenure can see.

use super::context::Context;
use super::lookup::{AGGREGATE_TO_PARENTS, Fetched, Lookup, Needs, Topic};
use crate::json::Json;
use crate::ownership::{Object, Policy, Protection};
use crate::policy::Target;

const MAX_KINDS_NAMED: usize = 8;

/// The objects' namespace, or else their resource.
pub(crate) fn place_of(container: &Target<'_>) -> Target<'static> {
    if container.is_namespace() {
        return Target {
            namespace: container.name.to_string().into(),
            ..Target::default()
        };
    }
    let (resource, group) = container.name.split_once('.').unwrap_or_default();
    Target {
        group: group.to_owned().into(),
        resource: resource.to_owned().into(),
        ..Target::default()
    }
}

/// Whether `policy` may match something at `place`, which is that of `container`.
pub(crate) fn may_guard(policy: &Policy, place: &Target<'_>, container: &Object<'_>) -> bool {
    match place.home() {
        Some(name) => policy
            .scope
            .may_have_namespace(Some(name), Some(&container.labels())),
        None => policy.scope.has_resource(&place.group, &place.resource),
    }
}

/// Those of the policy's protections that can name something there.
pub(crate) fn protections_in<'p>(
    policy: &'p Policy,
    place: &Target<'_>,
    container: &Object<'_>,
) -> Vec<Protection<'p>> {
    let labels = container.labels();
    let there = policy
        .protections()
        .filter(|protection| match place.home() {
            Some(name) => {
                !container.is_marked_deletable()
                    && protection.may_have_namespace(name, Some(&labels))
            }
            None => protection.has_resource(&place.group, &place.resource),
        });
    there.collect()
}

pub(crate) fn protect_secrets<'p>(policies: impl Iterator<Item = &'p Policy>) -> bool {
    let mut protections = policies.flat_map(Policy::protections);
    protections.any(|protection| protection.has_resource("", "secrets"))
}

/// The answer to a lookup of [`Topic::Contents`] or [`Topic::Listed`].
#[derive(Clone, Copy)]
pub(crate) struct Inside<'a>(Json<'a>);

impl<'a> Inside<'a> {
    /// What is at `place`, which `policies` are to judge. The error says why that is not known.
    pub(crate) fn look_up<'p>(
        place: &Target<'_>,
        policies: impl Iterator<Item = &'p Policy>,
        context: &Context<'a>,
    ) -> Needs<Result<Self, &'a str>> {
        let with_secrets = protect_secrets(policies);
        let topic = Topic::Contents { with_secrets };
        let resource = [&*place.group, "", &place.resource];
        let lookup = Lookup::new(topic, resource, &place.namespace, "");
        Ok(Self::of(context.looked_up.get(lookup)?))
    }

    pub(crate) fn of(fetched: Fetched<'a>) -> Result<Self, &'a str> {
        match fetched {
            Fetched::Found(found) => Ok(Self(found)),
            Fetched::Missing => Ok(Self(Json::ABSENT)),
            Fetched::Unknown(cause) => Err(cause),
        }
    }

    /// For the answer about one kind, that kind if it could not be listed.
    pub(crate) fn unlisted_kind(self) -> Option<Target<'a>> {
        let kind = self.0.get("unlisted").items().next()?;
        let [group, resource, namespace] = kind
            .get_each(["group", "resource", "namespace"])
            .map(Json::text);
        Some(Target {
            group,
            resource,
            namespace,
            ..Target::default()
        })
    }

    pub(crate) fn objects(self) -> impl Iterator<Item = (Target<'a>, Object<'a>)> {
        self.0.get("lists").items().flat_map(|list| {
            let [api_version, kind, resource, page] =
                list.get_each(["apiVersion", "kind", "resource", "list"]);
            page.get("items").items().map(move |item| {
                let mut object = Object::new(item).typed(api_version.text(), kind.text());
                let listed_by = item.get("listedBy");
                if listed_by.exists() {
                    object.listed_by = Some((
                        listed_by.get("tool").text(),
                        listed_by.get("instance").text(),
                    ));
                }
                let target = Target {
                    group: object.group().to_owned().into(),
                    resource: resource.text(),
                    namespace: object.namespace.clone(),
                    name: object.name.clone(),
                };
                (target, object)
            })
        })
    }

    /// Why an object that one of `protections` names could be here unseen, if it could.
    pub(crate) fn blind_spot(self, protections: &[Protection<'_>]) -> Option<String> {
        let mut forbidden = Vec::new();
        for kind in self.0.get("unlisted").items() {
            let [group, resource, outage] = kind
                .get_each(["group", "resource", "outage"])
                .map(Json::text);
            let is_protected = protections.iter().any(|protection| match &*resource {
                "" => protection.has_group(&group),
                resource => protection.has_resource(&group, resource),
            });
            if !is_protected {
                continue;
            }
            if !outage.is_empty() {
                return Some(format!("{outage}, and it may have protected objects"));
            }
            let kind = Target {
                group,
                resource,
                ..Target::default()
            };
            forbidden.push(kind.resource_name());
        }
        if forbidden.is_empty() {
            return None;
        }
        let more = match forbidden.len().saturating_sub(MAX_KINDS_NAMED) {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        forbidden.truncate(MAX_KINDS_NAMED);
        Some(format!(
            "it may not list {}{more}, which the policy protects. Grant `list` on them in a ClusterRole labelled \
             {AGGREGATE_TO_PARENTS}=true; `tenure doctor` prints the command",
            forbidden.join(", ")
        ))
    }
}
