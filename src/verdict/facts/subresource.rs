//! Writes to `/scale`, which are judged as the same change to the parent, and evictions, which delete it.

use serde_json::{Value, json};

use super::lookup::{Fetched, LookedUp, Lookup, Needs, Topic};
use super::review::{Review, Verb};
use crate::fields::patch::Patch;
use crate::json::{Document, Json};
use crate::ownership::{Manager, Policy};
use crate::policy::Glob;

/// A count of zero is left out of a `Scale`.
fn replicas(scale: Json<'_>) -> &str {
    Some(scale.get("spec").get("replicas"))
        .filter(|count| count.exists())
        .map_or("0", Json::raw)
}

fn changes_replicas(review: &Review<'_>) -> bool {
    review.is_scale()
        && review.verb == Verb::Update
        && replicas(review.old.json) != replicas(review.new.json)
}

/// The object that a `Scale` or an `Eviction` belongs to. Neither has its labels or annotations.
pub(crate) fn look_up_parent<'l>(
    review: &Review<'_>,
    looked_up: &'l LookedUp,
) -> Needs<Fetched<'l>> {
    let Review {
        target, version, ..
    } = review;
    let lookup = Lookup::new(
        Topic::Parent,
        [&target.group, version, &target.resource],
        &target.namespace,
        &target.name,
    );
    looked_up.get(Lookup {
        as_of: review.old.metadata.get("resourceVersion").text().into(),
        ..lookup
    })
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
}

pub(crate) fn parent_of<'l>(review: &Review<'_>, looked_up: &'l LookedUp) -> Needs<Parent<'l>> {
    if !changes_replicas(review) && !review.is_eviction() {
        return Ok(Parent::None);
    }
    let failed = |cause| {
        Ok(Parent::Unknown(format!(
            "the lookup of its parent failed: {cause}"
        )))
    };
    let parent = match look_up_parent(review, looked_up)? {
        Fetched::Found(pod) if review.is_eviction() => return Ok(Parent::Evicted(pod)),
        Fetched::Found(parent) => parent,
        Fetched::Missing => return failed("it was not found"),
        Fetched::Unknown(cause) => return failed(cause),
    };
    // A custom resource names its replicas field in its CRD. Every other kind has `spec.replicas`.
    let definitions = ["apiextensions.k8s.io", "v1", "customresourcedefinitions"];
    let lookup = || {
        Lookup::new(
            Topic::Parent,
            definitions,
            "",
            &review.target.resource_name(),
        )
    };
    let versions = match if review.target.group.contains('.') {
        looked_up.get(lookup())?
    } else {
        Fetched::Missing
    } {
        Fetched::Found(definition) => definition.get("spec").get("versions"),
        Fetched::Missing => Json::ABSENT,
        Fetched::Unknown(cause) => return failed(cause),
    };
    let served = versions
        .items()
        .find(|one| one.get("name").text() == review.version)
        .unwrap_or(Json::ABSENT);
    let path = served
        .get("subresources")
        .get("scale")
        .get("specReplicasPath")
        .as_str()
        .unwrap_or(".spec.replicas".into());

    let kept = ["apiVersion", "kind", "metadata"]
        .into_iter()
        .filter(|field| parent.get(field).exists());
    let kept: String = kept
        .flat_map(|field| ["\"", field, "\":", parent.get(field).raw(), ","])
        .collect();
    let names: Vec<_> = path
        .split('.')
        .skip(1)
        .map(|name| Value::from(name).to_string())
        .collect();
    let with_count = |scale| {
        Document::parse(format!(
            "{{{kept}{}:{}{}",
            names.join(":{"),
            replicas(scale),
            "}".repeat(names.len())
        ))
    };
    let sides = with_count(review.old.json).and_then(|old| Ok([old, with_count(review.new.json)?]));
    Ok(sides.map_or_else(|error| Parent::Unknown(error.to_string()), Parent::Scaled))
}

/// A `Scale` leaves a zero out, so a forced apply of zero takes the field though nothing changes.
pub(crate) fn takes_the_count_unchanged(
    policy: &Policy,
    writer: Option<&Manager>,
    review: &Review<'_>,
) -> bool {
    let mut others = policy
        .managers
        .iter()
        .filter(|manager| Some(*manager) != writer);
    !changes_replicas(review)
        && others.any(|manager| {
            manager
                .entries(&review.old)
                .any(|entry| review.new.entry_like(entry).is_none())
        })
}

/// Keeps the old count and the old owners. The API server carries both to the parent.
pub(crate) fn keep_replicas(review: &Review<'_>, patch: &mut Patch) {
    patch.add("/spec/replicas", replicas(review.old.json));
    let entries = review.objects().get("metadata").get("managedFields");
    if entries.old.exists() {
        keep_owners(review, std::iter::empty(), patch);
    } else if entries.new.exists() {
        patch.remove("/metadata/managedFields");
    }
}

/// Lets the new count stand, with the old owners and the entries named `beside` them.
pub(crate) fn keep_owners<'n>(
    review: &Review<'_>,
    beside: impl Iterator<Item = &'n String>,
    patch: &mut Patch,
) {
    let added = beside.filter(|name| review.old.entries.iter().all(|entry| entry.manager != **name)).map(|name| {
        // Without the subresource it would replace the parent's entry of that name, which a Scale does not show.
        json!({"manager": name, "operation": "Apply", "apiVersion": "autoscaling/v1", "subresource": "scale",
            "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:replicas": {}}}})
    });
    // The API server tells an updater's entries apart by their version. With the Scale's, it would split the parent's
    // entry in two, and drop one of them at the next write.
    let version = format!("{}/{}", review.target.group, review.version);
    let kept = review.old.entries.iter().map(|entry| {
        let mut kept: Value = serde_json::from_str(entry.json.raw()).unwrap_or_default();
        if !entry.is_apply {
            json_patch::merge(
                &mut kept,
                &json!({"apiVersion": version.trim_start_matches('/')}),
            );
        }
        kept
    });
    patch.add(
        "/metadata/managedFields",
        &kept.chain(added).collect::<Value>().to_string(),
    );
}

/// A scale to zero leaves the count with no owner, and while it has none the API server records no
/// write to `/scale`. Without its entry, an autoscaler would hold nothing.
pub(crate) fn add_missing_entry(autoscaler: &Manager, review: &Review<'_>, patch: &mut Patch) {
    let is_recorded = autoscaler.entries(&review.new).any(|entry| {
        entry
            .fields
            .get_field("spec")
            .get_field("replicas")
            .exists()
    });
    let mut names = autoscaler
        .field_managers
        .iter()
        .filter(|name| name.is_literal())
        .map(Glob::as_str);
    let name = Some(&*review.field_manager).filter(|name| autoscaler.writes_as(name));
    let name = name
        .or_else(|| names.clone().find(|name| review.user.name.contains(name)))
        .or_else(|| names.next());
    let Some(name) = name.filter(|_| changes_replicas(review) && !is_recorded) else {
        return;
    };
    let entry = json!({"manager": name, "operation": "Update", "apiVersion": "autoscaling/v1", "subresource": "scale",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:replicas": {}}}});
    if review.new.entries.is_empty() {
        patch.add("/metadata/managedFields", &format!("[{entry}]"));
    } else {
        patch.add("/metadata/managedFields/-", &entry.to_string());
    }
}
