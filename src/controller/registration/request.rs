//! What a match condition can see of a write, whatever the policies. `before` and `after` are the
//! object's metadata.

use super::cel::{FALSE, Limit, TRUE, all, any, list, matches, not, quoted};
use crate::ownership::{DELETABLE, HAND_OVER_TO, release};
use crate::policy::{PEOPLE_ACCOUNTS, Requirement, SelectorOperator};
use crate::verdict::control_plane;

pub(super) const USER: &str = "request.userInfo.username";
pub(super) const GROUPS: &str = "request.userInfo.?groups.orValue([])";
pub(super) const NAMESPACE: &str = "request.?namespace.orValue('')";
pub(super) const HAS_A_SUBRESOURCE: &str = "has(request.subResource)";
/// The deletion of a collection has no name in its request.
pub(super) const NAME: &str = "before.?name.orValue(after.?name.orValue(''))";
pub(super) const IS_UPDATE: &str = "request.operation == 'UPDATE'";
pub(super) const IS_CREATE: &str = "request.operation == 'CREATE'";
pub(super) const IS_DELETE: &str = "request.operation == 'DELETE'";

pub(super) const CHANGES_THE_LABELS: &str = "before.?labels != after.?labels";

/// Conditions do not walk more labels, annotations or top-level fields than this.
pub(super) const MAX_KEYS: usize = 500;

/// Match conditions have no variables. A comprehension over one value stands in for one.
pub(super) fn with_metadata(body: String) -> String {
    bind_metadata(
        &metadata_or_empty("oldObject"),
        &metadata_or_empty("object"),
        body,
    )
}

/// The same at less cost, for a webhook that gets only updates, which have both objects.
pub(super) fn with_an_updates_metadata(body: String) -> String {
    bind_metadata("oldObject.metadata", "object.metadata", body)
}

fn metadata_or_empty(object: &str) -> String {
    format!("{object} != null && has({object}.metadata) ? {object}.metadata : dyn({{}})")
}

fn bind_metadata(before: &str, after: &str, body: String) -> String {
    if body == TRUE || body == FALSE {
        return body;
    }
    format!("[{before}].all(before,\n[{after}].all(after,\n{body}))")
}

pub(super) fn is_to(group: &str, resource: &str) -> String {
    format!("request.resource.resource == '{resource}' && request.resource.group == '{group}'")
}

pub(super) fn is_to_subresource(name: &str) -> String {
    all([
        HAS_A_SUBRESOURCE.to_owned(),
        format!("request.subResource == '{name}'"),
    ])
}

pub(super) fn is_by_the_control_plane() -> String {
    let controllers: Vec<_> = control_plane::CONTROLLERS
        .iter()
        .map(|name| format!("system:serviceaccount:kube-system:{name}"))
        .collect();
    let users = control_plane::USERS
        .iter()
        .copied()
        .chain(controllers.iter().map(String::as_str));
    let node_prefix = quoted(control_plane::NODE_PREFIX);
    let node_group = quoted(control_plane::NODE_GROUP);
    any([
        format!("{USER} in {}", list(users)),
        format!("{USER}.startsWith({node_prefix}) && {node_group} in {GROUPS}"),
    ])
}

pub(super) fn is_by_a_controller() -> String {
    all([
        format!("{USER}.startsWith('system:serviceaccount:')"),
        not(&matches(USER, PEOPLE_ACCOUNTS.iter(), Limit::ONCE)),
    ])
}

/// Kubelets and controllers delete Pods all day, and few of those are held.
pub(super) fn is_a_deletion_worth_a_look() -> String {
    let is_the_collectors = format!("{USER} in {}", list(control_plane::GARBAGE_COLLECTORS));
    all([
        IS_DELETE.to_owned(),
        any([not(&is_to("", "pods")), is_the_collectors]),
    ])
}

/// Tenure's own CRDs hold nothing that it guards, and must go with it.
pub(super) fn deletes_a_definition() -> String {
    all([
        IS_DELETE,
        &is_to("apiextensions.k8s.io", "customresourcedefinitions"),
        "oldObject.spec.group != 'tenure.dev'",
    ])
}

pub(super) fn changes_a_definition() -> String {
    all([
        IS_UPDATE,
        &is_to("apiextensions.k8s.io", "customresourcedefinitions"),
        "oldObject.spec.group != 'tenure.dev' && object.spec.versions != oldObject.spec.versions",
    ])
}

pub(super) fn deletes_a_container() -> String {
    any([
        all([IS_DELETE, &is_to("", "namespaces")]),
        deletes_a_definition(),
    ])
}

pub(super) fn relabels_a_namespace() -> String {
    all([
        IS_UPDATE,
        &is_to("", "namespaces"),
        "object.metadata.?labels != oldObject.metadata.?labels",
    ])
}

pub(super) fn is_deletable(metadata: &str) -> String {
    format!(
        "{metadata}.?annotations[?'{}'] == optional.of('true')",
        DELETABLE.key
    )
}

pub(super) fn marks_a_namespace_deletable() -> String {
    all([
        IS_UPDATE,
        &is_to("", "namespaces"),
        &is_deletable("object.metadata"),
        &not(&is_deletable("oldObject.metadata")),
    ])
}

/// The update with which `helm uninstall` begins, or its deletion of one of the release's Secrets.
pub(super) fn uninstalls() -> String {
    let is_a_record = any([
        format!("object.?type == optional.of('{}')", release::RECORD_TYPE),
        format!("after.name.startsWith('{}')", release::RECORD_PREFIX),
    ]);
    let is_uninstalling = format!(
        "after.?labels[?'{}'] == optional.of('{}')",
        release::STATUS.key,
        release::UNINSTALLING
    );
    let marks_the_record = all([IS_UPDATE, &is_uninstalling, &is_a_record]);
    let is_of_a_release = format!(
        "{IS_DELETE} && before.?annotations[?'{}'].hasValue()",
        release::NAME.key
    );
    all([
        "request.resource.resource in ['secrets', 'configmaps']".to_owned(),
        any([marks_the_record, is_of_a_release]),
        not(&is_by_the_control_plane()),
    ])
}

/// Whether the labels in `metadata` meet all of a selector's requirements.
pub(super) fn meets(metadata: &str, requirements: &[Requirement]) -> String {
    all(requirements
        .iter()
        .map(|requirement| meets_requirement(metadata, requirement)))
}

fn meets_requirement(metadata: &str, requirement: &Requirement) -> String {
    let label = format!("{metadata}.?labels[?{}]", quoted(&requirement.key));
    let is_there = format!("{label}.hasValue()");
    let is_listed = all([
        is_there.clone(),
        format!("{label}.value() in {}", list(&requirement.values)),
    ]);
    match requirement.operator {
        SelectorOperator::In => is_listed,
        SelectorOperator::NotIn => not(&is_listed),
        SelectorOperator::Exists => is_there,
        SelectorOperator::DoesNotExist => not(&is_there),
    }
}

pub(super) fn is_a_plain_status_update() -> String {
    let unchanged = "['labels', 'annotations', 'ownerReferences', 'finalizers']\
                     .all(part, before[?part] == after[?part])";
    all([is_to_subresource("status"), unchanged.to_owned()])
}

/// Whether it is an update that changes nothing but labels, annotations and the status.
pub(super) fn is_metadata_only() -> String {
    let keeps_its_size =
        format!("{IS_UPDATE} && size(object) == size(oldObject) && size(object) <= {MAX_KEYS}");
    let keeps_owners_and_finalizers = "before.?ownerReferences == after.?ownerReferences && \
                                       before.?finalizers == after.?finalizers";
    let keeps_other_fields = "object.all(field, field in ['metadata', 'status'] || \
                              object[?field] == oldObject[?field])";
    all([
        &keeps_its_size,
        keeps_owners_and_finalizers,
        keeps_other_fields,
    ])
}

/// Nearly all that a GitOps tool writes changes nothing. A Scale does not show all that its write
/// changes. And a new holder that already shares an object's fields takes it by applying them again.
pub(super) fn changes_something() -> String {
    let is_on_offer = format!(
        "object.?metadata.?annotations[?'{}'].hasValue()",
        HAND_OVER_TO.key
    );
    any([
        "object != oldObject".to_owned(),
        is_to_subresource("scale"),
        is_on_offer,
    ])
}

pub(super) fn finishes_a_deletion() -> String {
    let removes_a_finalizer =
        "size(after.?finalizers.orValue([])) < size(before.?finalizers.orValue([]))";
    all([
        "has(before.deletionTimestamp)".to_owned(),
        any([IS_DELETE, removes_a_finalizer]),
    ])
}
