//! Reading a source: whether its list of objects can be believed, and whether it still wants one.

use jiff::Timestamp;

use super::{Inventory, Object};
use crate::json::Json;

fn condition<'a>(source: Json<'a>, name: &str) -> Json<'a> {
    source
        .get("status")
        .get("conditions")
        .items()
        .find(|one| one.get("type").text() == name)
        .unwrap_or(Json::ABSENT)
}

/// False for a source whose objects are in another cluster.
pub(crate) fn applies_here(format: &Inventory, source: Json<'_>) -> bool {
    let (spec, destination) = (source.get("spec"), source.get("spec").get("destination"));
    match format {
        Inventory::Application => {
            destination.get("name").text() == "in-cluster"
                || destination.get("server").text().trim_end_matches('/')
                    == "https://kubernetes.default.svc"
        }
        Inventory::Flux => !spec.get("kubeConfig").exists(),
        Inventory::ResourceGroup(_) => true,
    }
}

/// The group, kind, namespace and name of each object that `inventory` lists.
pub(crate) fn listed(format: &Inventory, inventory: Json<'_>) -> Vec<[String; 4]> {
    let identity = |item: Json<'_>| {
        ["group", "kind", "namespace", "name"].map(|key| item.get(key).text().into_owned())
    };
    let status = inventory.get("status");
    match format {
        Inventory::Application => status
            .get("resources")
            .items()
            .filter(|item| !item.get("hook").is_true())
            .map(identity)
            .collect(),
        Inventory::Flux => status
            .get("inventory")
            .get("entries")
            .items()
            .filter_map(|entry| read_id(&entry.get("id").text()))
            .collect(),
        Inventory::ResourceGroup(_) => inventory
            .get("spec")
            .get("resources")
            .items()
            .map(identity)
            .collect(),
    }
}

/// `NAMESPACE_NAME_GROUP_KIND`. In the name of an RBAC object, a colon is written as two underscores.
fn read_id(id: &str) -> Option<[String; 4]> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    Some([
        group.into(),
        kind.into(),
        namespace.into(),
        name.replace("__", ":"),
    ])
}

/// How many objects an Application shows that it is about to delete, if `object` is one of them.
pub(crate) fn planned_deletions(application: Json<'_>, object: &Object<'_>) -> Option<usize> {
    let identity = |item: Json<'_>| {
        ["group", "kind", "namespace", "name"].map(|key| item.get(key).text().into_owned())
    };
    let is_terminating = application
        .get("metadata")
        .get("deletionTimestamp")
        .exists();
    // A sync of chosen objects prunes only those, and may leave out their namespaces.
    let chosen = application.get("operation").get("sync").get("resources");
    let is_chosen = |item: Json<'_>| {
        let is_it = |one: Json<'_>| {
            ["kind", "name"]
                .iter()
                .all(|key| one.get(key).text() == item.get(key).text())
        };
        !chosen.has_children() || chosen.items().any(is_it)
    };
    let goes = |item: &Json<'_>| {
        !item.get("hook").is_true()
            && (is_terminating || (item.get("requiresPruning").is_true() && is_chosen(*item)))
    };
    let doomed: Vec<_> = application
        .get("status")
        .get("resources")
        .items()
        .filter(goes)
        .map(identity)
        .collect();
    let own = [
        object.group(),
        &object.kind,
        &object.namespace,
        &object.name,
    ];
    doomed.iter().any(|one| *one == own).then_some(doomed.len())
}

/// False for a source that is failing, syncing, suspended or being deleted, or that applies to another cluster.
pub(crate) fn is_settled(format: &Inventory, source: Json<'_>) -> bool {
    let (spec, status) = (source.get("spec"), source.get("status"));
    let is_true = |name| condition(source, name).get("status").text() == "True";
    let observed = status.get("observedGeneration");
    let is_behind =
        observed.exists() && observed.raw() != source.get("metadata").get("generation").raw();
    let is_settled = match format {
        // When it cannot read Git, Argo CD marks every object as one to prune.
        Inventory::Application => {
            let doubts = [
                "ComparisonError",
                "InvalidSpecError",
                "UnknownError",
                "SyncError",
                "ExcludedResourceWarning",
            ];
            applies_here(format, source)
                && ["Synced", "OutOfSync"].contains(&&*status.get("sync").get("status").text())
                && ["", "Succeeded"].contains(&&*status.get("operationState").get("phase").text())
                && !source.get("operation").exists()
                && !doubts.iter().any(|name| condition(source, name).exists())
        }
        Inventory::Flux => {
            applies_here(format, source)
                && !spec.get("suspend").is_true()
                && (is_true("Ready") || !condition(source, "Ready").exists())
                && !["Reconciling", "Stalled"].into_iter().any(is_true)
        }
        Inventory::ResourceGroup(_) => {
            let has_errors = |stage| status.get(stage).get("errors").has_children();
            !["Reconciling", "Stalled", "Syncing"]
                .into_iter()
                .any(is_true)
                && !["source", "rendering", "sync"].into_iter().any(has_errors)
        }
    };
    is_settled && !is_behind && !source.get("metadata").get("deletionTimestamp").exists()
}

/// False only if `inventory` would list `object` if it wanted it, and does not.
pub(crate) fn may_want(format: &Inventory, inventory: Json<'_>, object: &Object<'_>) -> bool {
    let (status, identity) = (
        inventory.get("status"),
        [
            object.group(),
            &object.kind,
            &object.namespace,
            &object.name,
        ],
    );
    let is_it = |item: &Json<'_>| {
        ["group", "kind", "namespace", "name"].map(|key| item.get(key).text()) == identity
    };
    match format {
        // A hook is listed as one to prune, or not at all.
        Inventory::Application => {
            let is_kept = |item: Json<'_>| {
                item.get("hook").is_true() || !item.get("requiresPruning").is_true()
            };
            let resources = status.get("resources");
            !resources.exists()
                || resources.items().filter(is_it).any(is_kept)
                || object.is_a_hook()
        }
        // A HelmRelease lists neither its hooks nor the HelmChart that it makes.
        Inventory::Flux => {
            let is_never_listed =
                object.is_a_hook() || object.is("source.toolkit.fluxcd.io", "HelmChart");
            !status.get("inventory").exists()
                || status
                    .get("inventory")
                    .get("entries")
                    .items()
                    .any(|entry| is_id_of(&entry.get("id").text(), object))
                || (is_never_listed && inventory.get("kind").text() != "Kustomization")
        }
        Inventory::ResourceGroup(_) => {
            let resources = inventory.get("spec").get("resources");
            !resources.exists() || resources.items().any(|item| is_it(&item))
        }
    }
}

/// A HelmRelease takes the namespace from the manifest, whatever the kind's scope.
fn is_id_of(id: &str, object: &Object<'_>) -> bool {
    read_id(id).is_some_and(|[group, kind, namespace, name]| {
        object.is(&group, &kind)
            && name == object.name.replace("__", ":")
            && (namespace.is_empty()
                || object.namespace.is_empty()
                || namespace == object.namespace)
    })
}

/// When the source was last found to have all that it declares, if it has that now.
pub(crate) fn synced_at(format: &Inventory, source: Json<'_>) -> Option<Timestamp> {
    let status = source.get("status");
    let time = match format {
        Inventory::Application if status.get("sync").get("status").text() != "Synced" => {
            return None;
        }
        Inventory::Application => status.get("reconciledAt"),
        Inventory::Flux => condition(source, "Ready").get("lastTransitionTime"),
        Inventory::ResourceGroup(_) => status.get("sync").get("lastUpdate"),
    };
    time.text()
        .parse()
        .ok()
        .filter(|_| is_settled(format, source))
}

/// Whether a `HorizontalPodAutoscaler` or a `ScaledObject` aims at `object`.
pub(crate) fn scales(scaler: Json<'_>, object: &Object<'_>) -> bool {
    let target = scaler.get("spec").get("scaleTargetRef");
    // KEDA's default kind is Deployment, and both take a kind in lower case.
    let kind = target.get("kind").text();
    target.get("name").text() == object.name
        && (kind.is_empty() || kind.eq_ignore_ascii_case(&object.kind))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json::Document;

    fn has_dropped(format: &Inventory, source: &[&Value], object: &Value) -> bool {
        let [mut merged, mut web] = [
            json!({}),
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": "web"}}),
        ];
        for part in source {
            json_patch::merge(&mut merged, part);
        }
        json_patch::merge(&mut web, object);
        let (source, web) = (Document::of(&merged).unwrap(), Document::of(&web).unwrap());
        is_settled(format, source.root())
            && !may_want(format, source.root(), &Object::new(web.root()))
    }

    #[test]
    fn an_application_drops_an_object_only_while_it_is_healthy_and_here() {
        let listing = |more: Value| {
            let mut item =
                json!({"group": "apps", "kind": "Deployment", "namespace": "shop", "name": "web"});
            json_patch::merge(&mut item, &more);
            json!({"status": {"resources": [item]}})
        };
        let healthy = json!({"spec": {"destination": {"server": "https://kubernetes.default.svc"}}, "status": {"sync": {"status": "OutOfSync"}}});
        let (pruning, plain) = (listing(json!({"requiresPruning": true})), json!({}));
        assert!(has_dropped(
            &Inventory::Application,
            &[&healthy, &pruning],
            &plain
        ));
        for doubt in [
            listing(json!({})),
            listing(json!({"requiresPruning": true, "hook": true})),
            json!({"operation": {}}),
            json!({"status": {"resources": null}}),
            json!({"status": {"sync": {"status": "Unknown"}}}),
            json!({"status": {"conditions": [{"type": "ComparisonError"}]}}),
            json!({"status": {"operationState": {"phase": "Failed"}}}),
            json!({"spec": {"destination": {"server": "https://other.example"}}}),
            json!({"metadata": {"deletionTimestamp": "2026-01-05T10:00:00Z"}}),
        ] {
            assert!(
                !has_dropped(
                    &Inventory::Application,
                    &[&healthy, &pruning, &doubt],
                    &plain
                ),
                "{doubt}"
            );
        }
        let hook = json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}});
        assert!(!has_dropped(
            &Inventory::Application,
            &[&healthy, &pruning],
            &hook
        ));
    }

    #[test]
    fn flux_drops_an_object_only_while_it_is_healthy_and_would_list_it() {
        let listing = |id: &str| json!({"kind": "HelmRelease", "status": {"inventory": {"entries": [{"id": id}]}}});
        let (other, plain) = (listing("blog_web_apps_Deployment"), json!({}));
        assert!(has_dropped(&Inventory::Flux, &[&other], &plain));
        for doubt in [
            listing("shop_web_apps_Deployment"),
            listing("_web_apps_Deployment"),
            json!({"status": {"inventory": null}}),
            json!({"status": {"conditions": [{"type": "Reconciling", "status": "True"}]}}),
            json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
            json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}}),
            json!({"spec": {"kubeConfig": {}}}),
            json!({"spec": {"suspend": true}}),
        ] {
            assert!(
                !has_dropped(&Inventory::Flux, &[&other, &doubt], &plain),
                "{doubt}"
            );
        }
        for object in [
            json!({"metadata": {"namespace": null}}),
            json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}}),
            json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmChart"}),
        ] {
            assert!(
                !has_dropped(&Inventory::Flux, &[&other], &object),
                "{object}"
            );
        }
    }
}
