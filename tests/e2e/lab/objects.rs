//! The users and objects that the tests write.

use serde_json::{Value, json};

pub const FLUX: &str = "system:serviceaccount:flux-system:kustomize-controller";
pub const HPA: &str = "system:serviceaccount:kube-system:horizontal-pod-autoscaler";
/// The claim that [`in_kustomization`] makes for `apps`.
pub const APPS: &str = "flux:kustomization/flux-system/apps";

/// `object` with a merge patch applied.
pub fn with(object: &Value, patch: &Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, patch);
    object
}

pub fn in_kustomization(name: &str, object: &Value) -> Value {
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    with(object, &json!({"metadata": {"labels": labels}}))
}

impl super::Api<'_> {
    /// Applies as the Kustomization `apps`.
    pub fn flux(&self, object: &Value) -> super::Reply {
        self.by(FLUX)
            .apply("kustomize-controller", &in_kustomization("apps", object))
    }
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn config_map(name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// `configmaps/cfg`, with `data.a`.
pub fn cfg() -> Value {
    config_map("cfg", &json!({"a": "1"}))
}

/// `deployments/web`, with one container.
pub fn web(image: &str) -> Value {
    let container = json!({"name": "app", "image": image, "resources": {}, "args": ["serve"],
        "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}], "ports": [{"containerPort": 80}]});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {
        "replicas": 2, "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}}}})
}

/// `services/web`
pub fn service() -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": {"app": "web"},
        "ports": [{"name": "http", "port": 80}, {"name": "dns", "port": 53, "protocol": "UDP"}]}})
}

/// A custom resource with each kind of list and map, and `spec.size` as its replicas.
pub fn widget_definition() -> Value {
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let part =
        json!({"type": "object", "required": ["id"], "properties": {"id": text, "weight": number}});
    let spec = json!({"type": "object", "properties": {
        "size": number,
        "tags": {"type": "array", "items": text, "x-kubernetes-list-type": "set"},
        "steps": {"type": "array", "items": text},
        "parts": {"type": "array", "items": part, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"]},
        "settings": {"type": "object", "additionalProperties": text},
        "selector": {"type": "object", "additionalProperties": text, "x-kubernetes-map-type": "atomic"},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}},
                "subresources": {"status": {},
                    "scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}}}]}})
}

/// `widgets/toy`
pub fn widget() -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "toy"}, "spec": {
        "size": 1, "tags": ["a", "b"], "steps": ["a", "b"], "parts": [{"id": "a", "weight": 1}, {"id": "b"}],
        "settings": {"a": "1", "b": "2"}, "selector": {"a": "1"}, "free": {"a": {"b": "1", "c": ["1"]}}}})
}

pub fn policy(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "OwnershipPolicy", "metadata": {"name": name}, "spec": spec})
}

/// Enforces what Flux holds.
pub fn flux_policy() -> Value {
    policy(
        "gitops",
        &json!({"mode": "Enforce", "managers": [{"name": "flux", "preset": "Flux"}]}),
    )
}

/// A review of `user`'s update of `resource` in `shop`.
pub fn review(user: &str, resource: &str, old: &Value, new: &Value) -> Value {
    let api_version = old["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "4f5c9d1e-7b1a-4c5e-9a53-0d1f6f0c2b77", "operation": "UPDATE", "dryRun": false,
        "kind": {"group": group, "version": version, "kind": old["kind"]},
        "resource": {"group": group, "version": version, "resource": resource},
        "namespace": "shop", "name": old["metadata"]["name"],
        "userInfo": {"username": user, "groups": ["system:authenticated"]},
        "options": {"apiVersion": "meta.k8s.io/v1", "kind": "UpdateOptions"}, "object": new, "oldObject": old}})
}

/// `user` sets `key` in a ConfigMap whose `data` Flux holds.
pub fn edit_review(user: &str, data: &Value, key: &str) -> Value {
    let mut old = in_kustomization("apps", &config_map("cfg", data));
    let owned = |map: &Value| {
        map.as_object()
            .unwrap()
            .keys()
            .map(|key| (format!("f:{key}"), json!({})))
            .collect::<Value>()
    };
    let fields = json!({"f:data": owned(data), "f:metadata": {"f:labels": owned(&old["metadata"]["labels"])}});
    old["metadata"]["managedFields"] = json!([{"manager": "kustomize-controller", "operation": "Apply", "apiVersion": "v1", "fieldsV1": fields}]);
    review(
        user,
        "configmaps",
        &old,
        &with(&old, &json!({"data": {key: "edited"}})),
    )
}

/// The condition of this type, or null.
pub fn condition(object: &Value, type_: &str) -> Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == type_)
        .cloned()
        .unwrap_or_default()
}

/// The field managers that own `path`.
pub fn owners(object: &Value, path: &str) -> Vec<String> {
    let owns = |entry: &&Value| {
        entry["fieldsV1"]
            .to_string()
            .parse::<tenure::fields::FieldSet>()
            .unwrap()
            .contains(&path.parse().unwrap())
    };
    let entries = object["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    entries
        .filter(owns)
        .map(|entry| entry["manager"].as_str().unwrap().to_owned())
        .collect()
}

/// `user` scales `deployments/web`.
pub fn scale_review(user: &str) -> Value {
    let scale = |replicas| json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "web"}, "spec": {"replicas": replicas}});
    let parent = json!({"request": {"resource": {"group": "apps"}, "subResource": "scale"}});
    with(&review(user, "deployments", &scale(2), &scale(3)), &parent)
}

/// A CRD that takes any fields.
pub fn open_definition(kind: &str, group: &str) -> Value {
    let (plural, schema) = (
        format!("{}s", kind.to_lowercase()),
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    );
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]}})
}

/// A `PersistentVolumeClaim`.
pub fn volume(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
}

/// A patch that makes `owner`, as it is stored, an object's only owner.
pub fn owned_by(owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"], "blockOwnerDeletion": true});
    json!({"metadata": {"ownerReferences": [reference]}})
}

/// The same, with `owner` as its controller.
pub fn controlled_by(owner: &Value) -> Value {
    let mut patch = owned_by(owner);
    patch["metadata"]["ownerReferences"][0]["controller"] = json!(true);
    patch
}

/// An object of a kind in `example.com`.
pub fn custom(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": name}})
}

pub fn secret(name: &str, password: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"password": password}})
}

pub fn annotated(object: &Value, key: &str, value: &str) -> Value {
    with(object, &json!({"metadata": {"annotations": {key: value}}}))
}

/// `configmaps/cfg-0` and so on.
pub fn config_maps(count: usize) -> Vec<Value> {
    (0..count)
        .map(|number| config_map(&format!("cfg-{number}"), &json!({"a": "1"})))
        .collect()
}

/// `statefulsets/db`, whose volumes `data-db-0` and so on go when it is deleted or scaled down.
pub fn stateful_set(replicas: u32) -> Value {
    let labels = json!({"app": "db"});
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
        "replicas": replicas, "podManagementPolicy": "Parallel", "selector": {"matchLabels": labels},
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete", "whenScaled": "Delete"},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db:1"}]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": volume("data")["spec"]}]}})
}

/// A Job whose Pod has a volume of its own.
pub fn job(name: &str) -> Value {
    let scratch = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": volume("scratch")["spec"]}}});
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": "app:1"}], "volumes": [scratch]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": {"spec": pod}}})
}

/// A `PersistentVolume` that is named after the stored `claim`, and bound to it.
pub fn disk_of(claim: &Value) -> Value {
    let metadata = &claim["metadata"];
    let reference = json!({"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]});
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": metadata["uid"]}, "spec": {
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "persistentVolumeReclaimPolicy": "Delete",
        "csi": {"driver": "disk.example.com", "volumeHandle": metadata["uid"]}, "claimRef": reference}})
}
