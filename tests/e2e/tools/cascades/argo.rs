//! Argo CD's applications, and what goes with one.

use serde_json::{Value, json};

use super::{DATA, LIMIT, cluster, world};
use crate::lab::argo::Application;
use crate::lab::objects::{annotated, cfg, config_map, config_maps, service, volume, web};
use crate::lab::{Api, Snapshot, eventually, found};

const OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// An application with `objects` in a new namespace of the same name.
fn deployed(name: &str, spec: &Value, objects: &[Value]) -> (Api<'static>, Application<'static>) {
    let shop = cluster().namespace(name);
    let application = world().argo_cd.application(name, name, spec);
    application.sync(&Vec::from_iter(objects)).unwrap();
    application.becomes("Synced");
    (shop, application)
}

/// With the Application itself.
fn snapshot(shop: &Api<'_>) -> Snapshot {
    let mut snapshot = Snapshot::of(shop);
    let target = format!("applications/{}", shop.namespace);
    snapshot.add(&cluster().within("argocd"), &target);
    snapshot
}

#[test]
fn a_child_with_a_volume_is_not_dropped_and_a_revert_is_the_whole_recovery() {
    let objects = [web("app:1"), service(), volume("data")];
    let (shop, child) = deployed("dropped", &json!({}), &objects);
    let retry = json!({"limit": 2, "backoff": {"duration": "1s", "factor": 1}});
    let automated = json!({"syncPolicy": {"automated": {"prune": true}, "retry": retry}});
    let root = world()
        .argo_cd
        .application("dropped-root", "argocd", &automated);
    let stays = config_map("dropped-root", &json!({}));
    root.push(&[&stays, &child.manifest()]);
    root.becomes("Synced");
    let before = snapshot(&shop);

    root.push(&[&stays]);
    let failure = found("the sync to fail", || {
        let state = root.get()["status"]["operationState"].take();
        (state["phase"] == "Failed").then(|| state["message"].to_string())
    });
    assert!(
        failure.contains("[Contains]") && failure.contains(DATA),
        "{failure}"
    );
    root.becomes("OutOfSync");
    assert_eq!(snapshot(&shop), before);

    root.push(&[&stays, &child.manifest()]);
    root.becomes("Synced");
    assert_eq!(snapshot(&shop), before);
    child
        .sync(&[&web("app:2"), &service(), &volume("data")])
        .unwrap();
}

#[test]
fn a_child_goes_whole_or_not_at_all() {
    let (large_shop, large) = deployed("large", &json!({}), &config_maps(LIMIT + 1));
    let (small_shop, small) = deployed("small", &json!({}), &config_maps(LIMIT - 2));
    let (last_shop, last) = deployed("last", &json!({}), &config_maps(5));
    let root = world()
        .argo_cd
        .application("limit-root", "argocd", &json!({}));
    let [large, small, last] = [&large, &small, &last].map(Application::manifest);
    root.sync(&[&large, &small, &last]).unwrap();
    let before = [&large_shop, &last_shop].map(snapshot);

    let failure = root.sync(&[&small, &last]).unwrap_err();
    assert!(failure.contains("[Contains]"), "{failure}");

    // The refused child has used up nothing of the limit.
    root.sync(&[&large, &last]).unwrap();
    eventually("the small child to go", || {
        cluster()
            .within("argocd")
            .find("applications/small")
            .is_none()
    });
    assert_eq!(Snapshot::of(&small_shop).count(), 0);

    // Only a part of this one would fit in what is left of it.
    let failure = root.sync(&[&large]).unwrap_err();
    assert!(failure.contains("[Contains]"), "{failure}");
    root.sync(&[&large, &last]).unwrap();
    root.becomes("Synced");
    assert_eq!([&large_shop, &last_shop].map(snapshot), before);
}

#[test]
fn a_child_that_is_refused_for_its_volume_uses_up_nothing_of_the_limit() {
    let mut objects = config_maps(LIMIT - 5);
    let (_, plain) = deployed("spent-plain", &json!({}), &objects);
    objects.push(volume("data"));
    let (_, database) = deployed("spent-database", &json!({}), &objects);
    let root = world()
        .argo_cd
        .application("spent-root", "argocd", &json!({}));
    root.sync(&[&plain.manifest(), &database.manifest()])
        .unwrap();

    let failure = root.sync(&[&plain.manifest()]).unwrap_err();
    assert!(failure.contains(DATA), "{failure}");
    root.sync(&[&database.manifest()]).unwrap();
    eventually("the plain child to go", || !plain.exists());
}

#[test]
fn an_application_goes_without_the_volume_that_argo_cd_keeps() {
    let kept = annotated(&volume("data"), OPTIONS, "Delete=false");
    let (shop, application) = deployed("keeps-one", &json!({}), &[cfg(), kept]);
    application.start_deleting("bob").passed();
    eventually("the application to go", || !application.exists());
    assert!(shop.has(DATA) && !shop.has("configmaps/cfg"));
}

#[test]
fn an_application_that_keeps_everything_goes_alone() {
    let spec = json!({"syncPolicy": {"syncOptions": ["Delete=false"]}});
    let (shop, application) = deployed("keeps-all", &spec, &[cfg(), volume("data")]);
    let before = Snapshot::of(&shop);
    application.start_deleting("bob").passed();
    eventually("the application to go", || !application.exists());
    assert_eq!(Snapshot::of(&shop), before);
}

#[test]
fn prune_false_does_not_keep_a_volume_from_going_with_its_application() {
    let unpruned = annotated(&volume("data"), OPTIONS, "Prune=false");
    let (shop, application) = deployed("unpruned", &json!({}), &[cfg(), unpruned]);
    let before = snapshot(&shop);
    application
        .start_deleting("bob")
        .denied(&["[Contains]", DATA]);
    assert_eq!(snapshot(&shop), before);

    // As `argocd app delete --cascade=false` does.
    application.patch(&json!({"metadata": {"finalizers": null}}));
    let bob = cluster().within("argocd").by("bob");
    bob.delete("applications/unpruned").passed();
    assert!(shop.has(DATA) && shop.has("configmaps/cfg"));
}
