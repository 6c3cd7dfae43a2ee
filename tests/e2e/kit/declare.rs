//! Declared writes against a rival.

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tenure::kit::declare::{Applied, ApplyError, Declaration, FieldConflict, apply};
use tenure::policy::ConflictPolicy::{self, Defer, Error, Override};

use crate::lab::Cluster;
use crate::lab::objects::{config_map, owners, web};

fn declaration(owned: Value, policies: &[(&str, ConflictPolicy)]) -> Declaration {
    let declare =
        |all: Declaration, (path, policy): &(&str, _)| all.policy(path.parse().unwrap(), *policy);
    policies
        .iter()
        .fold(Declaration::new("operator", owned), declare)
}

async fn write(api: &Api<ConfigMap>, declaration: Declaration) -> Applied<ConfigMap> {
    apply(api, "cfg", |_| Ok(Some(declaration.clone())))
        .await
        .unwrap()
}

#[tokio::test]
async fn each_policy_meets_a_rival() {
    let space = Cluster::shared().namespace("declare-rival");
    let api = Api::default_namespaced(space.client().await);
    let ours = |value: &str| {
        let data = json!({"a.b/error": null, "error": value, "defer": value, "override": value, "calm": value});
        declaration(
            config_map("cfg", &data),
            &[
                ("data", Error),
                ("data.defer", Defer),
                ("data.override", Override),
            ],
        )
    };
    write(&api, ours("1")).await.or_refused().unwrap();
    let theirs = json!({"data": {"error": "x", "defer": "x", "override": "x", "own": "x"}});
    space
        .patch("configmaps/cfg?fieldManager=rival", &theirs)
        .allowed();

    let applied = write(&api, ours("2")).await;
    assert_eq!(applied.deferred, ["data.defer".parse().unwrap()]);
    let refusal = anyhow::Error::new(applied.or_refused().unwrap_err()).context("reconciling");
    let conflict = FieldConflict::find(refusal.as_ref()).unwrap();
    assert_eq!(
        conflict.to_string(),
        "ConfigMap declare-rival/cfg: another writer changed data.error"
    );
    let stored = space.get("configmaps/cfg");
    assert_eq!(
        stored["data"],
        json!({"error": "x", "defer": "x", "override": "2", "calm": "2", "own": "x"})
    );
    assert_eq!(
        [
            owners(&stored, "data.defer"),
            owners(&stored, "data.override")
        ],
        [["rival"], ["operator"]]
    );

    let again = write(&api, ours("2")).await.object.unwrap();
    assert_eq!(
        again.resource_version().unwrap(),
        stored["metadata"]["resourceVersion"]
    );
}

#[tokio::test]
async fn fields_in_lists_and_keys_with_dots_are_told_apart() {
    let space = Cluster::shared().namespace("declare-lists");
    let api = Api::<Deployment>::default_namespaced(space.client().await);
    let mut owned = web("app:1");
    owned["metadata"]["annotations"] = json!({"a.io/b": "1", "a.io": "1"});
    let port = "/spec/template/spec/containers/0/ports/0";
    *owned.pointer_mut(port).unwrap() = json!({"containerPort": 80, "name": "ours"});
    let policies = [
        ("spec", Override),
        ("metadata", Override),
        (r#"metadata.annotations["a.io/b"]"#, Defer),
        ("spec.template.spec.containers[*].image", Defer),
    ];
    let write = async || {
        apply(&api, "web", |_| {
            Ok(Some(declaration(owned.clone(), &policies)))
        })
        .await
        .unwrap()
    };
    write().await.or_refused().unwrap();
    let mut theirs = web("app:2");
    theirs["metadata"]["annotations"] = json!({"a.io/b": "2", "a.io": "2"});
    theirs["spec"]["replicas"] = json!(5);
    *theirs.pointer_mut(port).unwrap() = json!({"containerPort": 80, "name": "theirs"});
    space.apply("rival", &theirs).allowed();

    let stored = json!(write().await.or_refused().unwrap());
    let annotations = &stored["metadata"]["annotations"];
    assert_eq!([&annotations["a.io/b"], &annotations["a.io"]], ["2", "1"]);
    assert_eq!(
        stored["spec"]["template"]["spec"]["containers"][0]["image"],
        "app:2"
    );
    assert_eq!(
        [
            &stored["spec"]["replicas"],
            &stored.pointer(port).unwrap()["name"]
        ],
        [&json!(2), &json!("ours")]
    );
}

#[tokio::test]
async fn a_write_that_lands_in_between_is_never_overwritten() {
    let space = Cluster::shared().namespace("declare-race");
    let api = Api::<ConfigMap>::default_namespaced(space.client().await);
    // First the rival creates the object, and then it takes a second field, each just after a read.
    let mut rivals = vec![
        json!({"forced": "x", "precious": "x"}),
        json!({"forced": "x"}),
    ];
    let mut seen = Vec::new();
    let applied = apply(&api, "cfg", |current| {
        seen.push(current.map(|current| current.data.as_ref().unwrap().len()));
        if let Some(data) = rivals.pop() {
            space.apply("rival", &config_map("cfg", &data)).allowed();
        }
        let owned = config_map("cfg", &json!({"forced": "ours", "precious": "ours"}));
        Ok(Some(declaration(
            owned,
            &[("data.forced", Override), ("data.precious", Error)],
        )))
    });
    assert!(applied.await.unwrap().refused.is_some());
    assert_eq!(seen, [None, Some(1), Some(2)]);
    assert_eq!(
        space.get("configmaps/cfg")["data"],
        json!({"forced": "ours", "precious": "x"})
    );
}

#[tokio::test]
async fn fields_are_reclaimed_from_an_earlier_manager() {
    let space = Cluster::shared().namespace("declare-reclaim");
    let api = Api::default_namespaced(space.client().await);
    let earlier = config_map(
        "cfg",
        &json!({"kept": "old", "dropped": "old", "unrelated": "old"}),
    );
    space
        .send("POST", "configmaps?fieldManager=earlier", "json", &earlier)
        .allowed();
    let ours = declaration(
        config_map("cfg", &json!({"kept": "new"})),
        &[("data.kept", Error), ("data.dropped", Error)],
    );
    assert!(write(&api, ours.clone()).await.refused.is_some());
    write(&api, ours.reclaim_from("earlier"))
        .await
        .or_refused()
        .unwrap();
    assert_eq!(
        space.get("configmaps/cfg")["data"],
        json!({"kept": "new", "unrelated": "old"})
    );
}

#[tokio::test]
async fn a_field_without_a_policy_writes_nothing() {
    let space = Cluster::shared().namespace("declare-unruled");
    let api = Api::<ConfigMap>::default_namespaced(space.client().await);
    let unruled = declaration(
        config_map("cfg", &json!({"a": "1", "b": "1"})),
        &[("data.a", Error)],
    );
    let result = apply(&api, "cfg", |_| Ok(Some(unruled.clone()))).await;
    assert!(matches!(result, Err(ApplyError::NoPolicy(path)) if path.to_string() == "data.b"));
    assert_eq!(space.find("configmaps/cfg"), None);
}

#[tokio::test]
async fn an_object_without_managed_fields_is_someone_elses() {
    let space = Cluster::shared().namespace("declare-untracked");
    space
        .create(&config_map("cfg", &json!({"a": "x", "b": "x"})))
        .allowed();
    space
        .patch(
            "configmaps/cfg",
            &json!({"metadata": {"managedFields": [{}]}}),
        )
        .allowed();
    let ours = declaration(
        config_map("cfg", &json!({"a": "1", "b": "1"})),
        &[("data.a", Override), ("data.b", Defer)],
    );
    write(&Api::default_namespaced(space.client().await), ours)
        .await
        .or_refused()
        .unwrap();
    assert_eq!(
        space.get("configmaps/cfg")["data"],
        json!({"a": "1", "b": "x"})
    );
}

#[tokio::test]
async fn an_object_deleted_after_the_read_stays_deleted() {
    let space = Cluster::shared().namespace("declare-deleted");
    let api = Api::<ConfigMap>::default_namespaced(space.client().await);
    space.create(&config_map("cfg", &json!({}))).allowed();
    let applied = apply(&api, "cfg", |current| {
        Ok(current.map(|_| {
            space.delete("configmaps/cfg").allowed();
            declaration(config_map("cfg", &json!({"a": "1"})), &[("data", Override)])
        }))
    });
    assert_eq!(
        (applied.await.unwrap().object, space.find("configmaps/cfg")),
        (None, None)
    );
}

#[tokio::test]
async fn a_typed_declaration_owns_only_what_is_set() {
    let space = Cluster::shared().namespace("declare-typed");
    let api = Api::<Deployment>::default_namespaced(space.client().await);
    space.create(&web("app:1")).allowed();
    let spec = DeploymentSpec {
        replicas: Some(0),
        ..DeploymentSpec::default()
    };
    let owned = Deployment {
        spec: Some(spec),
        ..Deployment::default()
    };
    let applied = apply(&api, "web", |_| {
        Declaration::of("operator", &owned, &[("spec.replicas", Override)]).map(Some)
    });
    assert_eq!(
        applied
            .await
            .unwrap()
            .or_refused()
            .unwrap()
            .unwrap()
            .spec
            .unwrap()
            .replicas,
        Some(0)
    );
    assert_eq!(
        owners(&space.get("deployments/web"), "spec.replicas"),
        ["operator"]
    );
    let error = Declaration::of("operator", &owned, &[("spec[", Override)]).unwrap_err();
    assert!(error.to_string().contains("is not a field path"), "{error}");
}
