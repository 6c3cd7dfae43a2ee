//! Writes to `/scale`, which are judged as the same change to the parent, and evictions, which
//! delete it.

use std::borrow::Cow;

use serde_json::Value;

use super::lookup::{Fetched, LookedUp, Lookup, Needs, Topic};
use super::review::{Review, Verb};
use crate::json::{Document, Json, JsonError};

const USUAL_REPLICAS_PATH: &str = ".spec.replicas";

/// A count of zero is left out of a `Scale`.
pub(crate) fn replicas(scale: Json<'_>) -> &str {
    let count = scale.get("spec").get("replicas");
    if count.exists() { count.raw() } else { "0" }
}

pub(crate) fn changes_replicas(review: &Review<'_>) -> bool {
    review.is_scale()
        && review.verb == Verb::Update
        && replicas(review.old.json) != replicas(review.new.json)
}

/// The object that a `Scale` or an `Eviction` belongs to. Neither has its labels or annotations.
pub(crate) fn look_up_parent<'l>(
    review: &Review<'_>,
    looked_up: &'l LookedUp,
) -> Needs<Fetched<'l>> {
    let target = &review.target;
    let resource = [&*target.group, &review.version, &target.resource];
    let mut lookup = Lookup::new(Topic::Parent, resource, &target.namespace, &target.name);
    lookup.as_of = review.old.metadata.get("resourceVersion").text().into();
    looked_up.get(lookup)
}

/// What a write to a subresource does to its parent.
pub(crate) enum Parent<'l> {
    /// The review's own objects say all.
    None,
    /// Its metadata with the old count, and with the new one.
    Scaled([Document<'static>; 2]),
    Evicted(Json<'l>),
    /// With the reason why it is not known.
    Unknown(String),
}

impl Parent<'_> {
    pub(crate) fn sides(&self) -> Option<[Json<'_>; 2]> {
        match self {
            Self::Scaled(sides) => Some(sides.each_ref().map(Document::root)),
            Self::Evicted(pod) => Some([*pod, Json::ABSENT]),
            Self::None | Self::Unknown(_) => None,
        }
    }

    fn not_found(cause: &str) -> Self {
        Self::Unknown(format!("the lookup of its parent failed: {cause}"))
    }
}

pub(crate) fn parent_of<'l>(review: &Review<'_>, looked_up: &'l LookedUp) -> Needs<Parent<'l>> {
    if !changes_replicas(review) && !review.is_eviction() {
        return Ok(Parent::None);
    }
    let parent = match look_up_parent(review, looked_up)? {
        Fetched::Found(pod) if review.is_eviction() => return Ok(Parent::Evicted(pod)),
        Fetched::Found(parent) => parent,
        Fetched::Missing => return Ok(Parent::not_found("it was not found")),
        Fetched::Unknown(cause) => return Ok(Parent::not_found(cause)),
    };
    let path = match look_up_definition(review, looked_up)? {
        Fetched::Found(definition) => replicas_path(definition, &review.version),
        Fetched::Missing => USUAL_REPLICAS_PATH.into(),
        Fetched::Unknown(cause) => return Ok(Parent::not_found(cause)),
    };
    let before = with_count(parent, &path, replicas(review.old.json));
    let after = with_count(parent, &path, replicas(review.new.json));
    Ok(match (before, after) {
        (Ok(before), Ok(after)) => Parent::Scaled([before, after]),
        (Err(error), _) | (_, Err(error)) => Parent::Unknown(error.to_string()),
    })
}

fn look_up_definition<'l>(review: &Review<'_>, looked_up: &'l LookedUp) -> Needs<Fetched<'l>> {
    if !review.target.group.contains('.') {
        return Ok(Fetched::Missing);
    }
    let definitions = ["apiextensions.k8s.io", "v1", "customresourcedefinitions"];
    let name = review.target.resource_name();
    looked_up.get(Lookup::new(Topic::Parent, definitions, "", &name))
}

/// A custom resource names its replicas field in its CRD.
fn replicas_path<'l>(definition: Json<'l>, version: &str) -> Cow<'l, str> {
    let mut versions = definition.get("spec").get("versions").items();
    let served = versions.find(|served| served.get("name").text() == version);
    let scale = served.map(|served| served.get("subresources").get("scale"));
    let path = scale.and_then(|scale| scale.get("specReplicasPath").as_str());
    path.unwrap_or(USUAL_REPLICAS_PATH.into())
}

/// The parent's type and metadata, with `count` at `path` and nothing else.
fn with_count(parent: Json<'_>, path: &str, count: &str) -> Result<Document<'static>, JsonError> {
    let mut text = String::from("{");
    for field in ["apiVersion", "kind", "metadata"] {
        let value = parent.get(field);
        if value.exists() {
            text.extend(["\"", field, "\":", value.raw(), ","]);
        }
    }
    let steps = path.split('.').skip(1);
    let names: Vec<_> = steps.map(|name| Value::from(name).to_string()).collect();
    text.extend([&names.join(":{"), ":", count, &"}".repeat(names.len())]);
    Document::parse(text)
}
