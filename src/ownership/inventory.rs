//! Reading a source: whether its list of objects can be believed, and whether it still wants one.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{Identity, Inventory, Kind, Object, Tool};
use crate::json::Json;

/// The conditions under which an Application's list of objects cannot be believed. When it cannot
/// read Git, Argo CD marks every object as one to prune.
const APPLICATION_FAULTS: [&str; 5] = [
    "ComparisonError",
    "InvalidSpecError",
    "UnknownError",
    "SyncError",
    "ExcludedResourceWarning",
];

fn is_item_for(item: Json<'_>, object: &Object<'_>) -> bool {
    let listed = item.get_each(["group", "kind", "namespace", "name"]);
    listed.map(Json::text)
        == [
            object.group(),
            &object.kind,
            &object.namespace,
            &object.name,
        ]
}

fn condition<'a>(source: Json<'a>, name: &str) -> Json<'a> {
    source
        .get("status")
        .get("conditions")
        .items()
        .find(|condition| condition.get("type").text() == name)
        .unwrap_or(Json::ABSENT)
}

fn condition_is_true(source: Json<'_>, name: &str) -> bool {
    condition(source, name).get("status").text() == "True"
}

fn is_terminating(source: Json<'_>) -> bool {
    source.get("metadata").get("deletionTimestamp").exists()
}

/// Where a source's objects are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Destination {
    Here,
    /// Argo CD can know this cluster under any name, and only its own Secrets say so. An object
    /// here that has the application's marks shows it too.
    Unknown,
    Elsewhere,
}

pub(crate) fn destination(format: &Inventory, source: Json<'_>) -> Destination {
    let spec = source.get("spec");
    match format {
        Inventory::Application => {
            let [name, server] = spec.get("destination").get_each(["name", "server"]);
            if name.text() == "in-cluster"
                || server.text().trim_end_matches('/') == "https://kubernetes.default.svc"
            {
                Destination::Here
            } else {
                Destination::Unknown
            }
        }
        Inventory::Flux if spec.get("kubeConfig").exists() => Destination::Elsewhere,
        Inventory::Flux | Inventory::ResourceGroup(_) => Destination::Here,
    }
}

/// Those of the listed objects that can be taken to exist in this cluster without a look at them.
pub(crate) fn surely_here(format: &Inventory, inventory: Json<'_>) -> Vec<Identity> {
    if destination(format, inventory) != Destination::Here {
        return Vec::new();
    }
    if !matches!(format, Inventory::Application) {
        return listed(format, inventory);
    }
    // It lists what Git declares, and shows one that is missing like one that differs.
    let status = inventory.get("status");
    let last_sync = status.get("operationState").get("syncResult");
    let results = last_sync.get("resources").items();
    let applied = results.filter(|result| result.get("status").text() == "Synced");
    let applied: HashSet<_> = applied.map(Identity::listed_in).collect();
    let mut existing = Vec::new();
    for item in status.get("resources").items() {
        let identity = Identity::listed_in(item);
        let exists = match &*item.get("health").get("status").text() {
            "Missing" => false,
            "" if item.get("status").text() == "OutOfSync" => {
                item.get("requiresPruning").is_true() || applied.contains(&identity)
            }
            _ => true,
        };
        if exists && !item.get("hook").is_true() {
            existing.push(identity);
        }
    }
    existing
}

/// The instance of `tool` that an inventory of `kind` belongs to.
pub(crate) fn instance_behind(tool: &Tool, kind: &Kind, inventory: Json<'_>) -> Option<String> {
    let Object {
        namespace, name, ..
    } = Object::new(inventory);
    // Argo CD leaves its own namespace out.
    let home = inventory.get("status").get("controllerNamespace").text();
    let at_home = tool.instance_of(kind, None, &name);
    if at_home.is_some() && (home.is_empty() || home == namespace) {
        return at_home;
    }
    tool.instance_of(kind, Some(&namespace), &name)
}

/// `KIND/NAME` of each listed object that the tool has put no marks on.
pub(crate) fn unmarked(tool: &Tool, format: &Inventory, inventory: Json<'_>) -> Vec<String> {
    if tool.unmarked_kinds.is_empty() {
        return Vec::new();
    }
    let mut objects = listed(format, inventory);
    objects.retain(|object| tool.never_marks(&object.kind));
    objects
        .iter()
        .map(|object| format!("{}/{}", object.kind, object.name))
        .collect()
}

pub(crate) fn listed(format: &Inventory, inventory: Json<'_>) -> Vec<Identity> {
    let status = inventory.get("status");
    match format {
        Inventory::Application => status
            .get("resources")
            .items()
            .filter(|item| !item.get("hook").is_true())
            .map(Identity::listed_in)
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
            .map(Identity::listed_in)
            .collect(),
    }
}

/// `NAMESPACE_NAME_GROUP_KIND`. In the name of an RBAC object, a colon is written as two
/// underscores.
fn read_id(id: &str) -> Option<Identity> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    Some(Identity {
        group: group.into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.replace("__", ":"),
    })
}

/// What an Application shows of its next sync, or of its deletion.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) going: Vec<Identity>,
    /// What it declares.
    pub(crate) staying: Vec<Identity>,
}

/// Nothing unless the Application shows that it is about to delete `object`.
pub(crate) fn plan_with(application: Json<'_>, object: &Identity) -> Option<Plan> {
    let deletes_everything = is_terminating(application);
    let chosen = application.get("operation").get("sync").get("resources");
    let resources = application.get("status").get("resources").items();
    let mut plan = Plan::default();
    for item in resources.filter(|item| !item.get("hook").is_true()) {
        if deletes_everything || is_pruned(item, chosen) {
            plan.going.push(Identity::listed_in(item));
        } else if !item.get("requiresPruning").is_true() {
            plan.staying.push(Identity::listed_in(item));
        }
    }
    plan.going.contains(object).then_some(plan)
}

/// Whether the Application still wanted `object` when it last stored its status. A sync that is
/// started by hand prunes before it does that.
pub(crate) fn was_wanted(application: Json<'_>, object: &Identity) -> bool {
    let mut resources = application.get("status").get("resources").items();
    resources
        .any(|item| !item.get("requiresPruning").is_true() && Identity::listed_in(item) == *object)
}

/// A sync of `chosen` objects prunes only those, and may leave out their namespaces.
fn is_pruned(item: Json<'_>, chosen: Json<'_>) -> bool {
    if !item.get("requiresPruning").is_true() {
        return false;
    }
    !chosen.has_children()
        || chosen.items().any(|choice| {
            choice.get("kind").text() == item.get("kind").text()
                && choice.get("name").text() == item.get("name").text()
        })
}

/// False for a source that is failing, syncing, suspended or being deleted, or that applies to
/// another cluster.
pub(crate) fn is_settled(format: &Inventory, source: Json<'_>) -> bool {
    if destination(format, source) == Destination::Elsewhere {
        return false;
    }
    let is_at_rest = match format {
        Inventory::Application => application_is_at_rest(source),
        Inventory::Flux => flux_source_is_at_rest(source),
        Inventory::ResourceGroup(_) => config_sync_is_at_rest(source),
    };
    is_at_rest && !status_is_stale(source) && !is_terminating(source)
}

fn application_is_at_rest(application: Json<'_>) -> bool {
    let status = application.get("status");
    let sync_status = status.get("sync").get("status").text();
    let phase = status.get("operationState").get("phase").text();
    matches!(&*sync_status, "Synced" | "OutOfSync")
        && matches!(&*phase, "" | "Succeeded")
        && !application.get("operation").exists()
        && !APPLICATION_FAULTS
            .iter()
            .any(|name| condition(application, name).exists())
}

fn flux_source_is_at_rest(source: Json<'_>) -> bool {
    !source.get("spec").get("suspend").is_true()
        && (condition_is_true(source, "Ready") || !condition(source, "Ready").exists())
        && !condition_is_true(source, "Reconciling")
        && !condition_is_true(source, "Stalled")
}

fn config_sync_is_at_rest(sync: Json<'_>) -> bool {
    let status = sync.get("status");
    let has_errors = |stage| status.get(stage).get("errors").has_children();
    !condition_is_true(sync, "Reconciling")
        && !condition_is_true(sync, "Stalled")
        && !condition_is_true(sync, "Syncing")
        && !["source", "rendering", "sync"].into_iter().any(has_errors)
}

fn status_is_stale(source: Json<'_>) -> bool {
    let observed = source.get("status").get("observedGeneration");
    observed.exists() && observed.raw() != source.get("metadata").get("generation").raw()
}

/// False only if `inventory` would list `object` if it wanted it, and does not.
pub(crate) fn may_want(format: &Inventory, inventory: Json<'_>, object: &Object<'_>) -> bool {
    match format {
        Inventory::Application => application_may_want(inventory, object),
        Inventory::Flux => flux_source_may_want(inventory, object),
        Inventory::ResourceGroup(_) => resource_group_may_want(inventory, object),
    }
}

fn application_may_want(application: Json<'_>, object: &Object<'_>) -> bool {
    let resources = application.get("status").get("resources");
    if !resources.exists() {
        return true;
    }
    let mut items = resources.items();
    let Some(item) = items.find(|item| is_item_for(*item, object)) else {
        // An application for another cluster may have the name of this object's.
        let is_here = destination(&Inventory::Application, application) == Destination::Here;
        return object.is_a_hook() || !is_here;
    };
    // A hook is listed as one to prune, or not at all.
    object.is_a_hook() || item.get("hook").is_true() || !item.get("requiresPruning").is_true()
}

fn flux_source_may_want(source: Json<'_>, object: &Object<'_>) -> bool {
    let inventory = source.get("status").get("inventory");
    if !inventory.exists() {
        return true;
    }
    let mut entries = inventory.get("entries").items();
    if entries.any(|entry| is_id_of(&entry.get("id").text(), object)) {
        return true;
    }
    // A HelmRelease lists neither its hooks nor the HelmChart that it makes.
    let is_never_listed = object.is_a_hook() || object.is("source.toolkit.fluxcd.io", "HelmChart");
    is_never_listed && source.get("kind").text() != "Kustomization"
}

fn resource_group_may_want(resource_group: Json<'_>, object: &Object<'_>) -> bool {
    let resources = resource_group.get("spec").get("resources");
    !resources.exists() || resources.items().any(|item| is_item_for(item, object))
}

/// A HelmRelease takes the namespace from the manifest, whatever the kind's scope.
fn is_id_of(id: &str, object: &Object<'_>) -> bool {
    let Some(Identity {
        group,
        kind,
        namespace,
        name,
    }) = read_id(id)
    else {
        return false;
    };
    object.is(&group, &kind)
        && name == object.name.replace("__", ":")
        && (namespace.is_empty() || object.namespace.is_empty() || namespace == object.namespace)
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
    let time = time.text().parse().ok()?;
    is_settled(format, source).then_some(time)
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
        let mut merged = json!({});
        let mut web = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"namespace": "shop", "name": "web"},
        });
        for part in source {
            json_patch::merge(&mut merged, part);
        }
        json_patch::merge(&mut web, object);
        let source = Document::of(&merged).unwrap();
        let web = Document::of(&web).unwrap();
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
        let healthy = json!({
            "spec": {"destination": {"server": "https://kubernetes.default.svc"}},
            "status": {"sync": {"status": "OutOfSync"}},
        });
        let pruning = listing(json!({"requiresPruning": true}));
        let plain = json!({});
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
            json!({"spec": {"destination": {"server": "https://other.example"}}, "status": {"resources": []}}),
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
    fn an_application_lists_objects_that_may_not_exist() {
        let item = |name: &str, more: Value| {
            let mut item = json!({"kind": "Secret", "name": name, "status": "OutOfSync"});
            json_patch::merge(&mut item, &more);
            item
        };
        let resources = [
            item("synced", json!({"status": "Synced"})),
            item("never-made", json!({})),
            item("edited", json!({})),
            item("deleted", json!({"health": {"status": "Missing"}})),
            item("dropped", json!({"requiresPruning": true})),
        ];
        let applied = ["edited", "deleted"].map(|name| item(name, json!({"status": "Synced"})));
        let status = json!({"resources": resources, "operationState": {"syncResult": {"resources": applied}}});
        for (cluster, expected) in [("in-cluster", "synced edited dropped"), ("prod", "")] {
            let application = json!({"spec": {"destination": {"name": cluster}}, "status": status});
            let application = Document::of(&application).unwrap();
            let found = surely_here(&Inventory::Application, application.root());
            let names: Vec<_> = found.into_iter().map(|object| object.name).collect();
            assert_eq!(names.join(" "), expected);
        }
    }

    #[test]
    fn flux_drops_an_object_only_while_it_is_healthy_and_would_list_it() {
        let listing = |id: &str| {
            json!({
                "kind": "HelmRelease",
                "status": {"inventory": {"entries": [{"id": id}]}},
            })
        };
        let other = listing("blog_web_apps_Deployment");
        let plain = json!({});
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
