//! The real `ApplicationSet` controller.

use serde_json::{Value, json};

use super::{DATA, cluster, world};
use crate::lab::objects::{config_maps, volume};
use crate::lab::{Api, Snapshot, eventually};

/// One Application for each of its namespaces, named after it.
struct ApplicationSet {
    argocd: Api<'static>,
    target: String,
    shops: Vec<Api<'static>>,
}

impl ApplicationSet {
    fn deploy(name: &str, count: usize, objects: &[Value]) -> Self {
        // This one is made for its repository, and never syncs.
        let model = world().argo_cd.application(name, "{{name}}", &json!({}));
        model.push(&Vec::from_iter(objects));
        let mut spec = model.manifest()["spec"].take();
        model.delete();
        spec["syncPolicy"] = json!({"automated": {"prune": true}});

        let set = Self {
            argocd: cluster().within("argocd"),
            target: format!("applicationsets/{name}"),
            shops: (0..count)
                .map(|number| cluster().namespace(&format!("{name}-{number}")))
                .collect(),
        };
        let object = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": name},
            "spec": {"generators": set.generators(count), "template": {"metadata": {"name": "{{name}}"}, "spec": spec}}});
        set.argocd.create(&object).allowed();
        set.becomes_synced();
        set
    }

    fn generators(&self, count: usize) -> Value {
        let shops = self.shops.iter().take(count);
        let elements: Value = shops.map(|shop| json!({"name": shop.namespace})).collect();
        json!([{"list": {"elements": elements}}])
    }

    fn change(&self, spec: &Value) {
        self.argocd
            .patch(&self.target, &json!({"spec": spec}))
            .allowed();
    }

    fn generate(&self, count: usize) {
        self.change(&json!({"generators": self.generators(count)}));
    }

    fn application_in(&self, shop: &Api<'_>) -> Option<Value> {
        self.argocd
            .find(&format!("applications/{}", shop.namespace))
    }

    fn becomes_synced(&self) {
        for shop in &self.shops {
            eventually("a generated application", || {
                let application = self.application_in(shop).unwrap_or_default();
                application["status"]["sync"]["status"] == "Synced"
                    && application["operation"].is_null()
                    && application["metadata"]["deletionTimestamp"].is_null()
            });
        }
    }

    fn snapshots(&self) -> Vec<Snapshot> {
        self.shops.iter().map(Snapshot::of).collect()
    }
}

/// The controller only logs one. The `ApplicationSet` has no Event for it, and says it is up to date.
fn await_a_refusal(reason: &str) {
    let user = "system:serviceaccount:argocd:argocd-applicationset-controller";
    world()
        .replica
        .record(&json!({"user": user, "verdict": "Deny", "reason": reason}));
}

#[test]
fn one_that_generates_nothing_loses_whole_applications_and_no_more_than_the_limit() {
    let set = ApplicationSet::deploy("emptied", 3, &config_maps(12));
    let before = set.snapshots();
    set.generate(0);
    await_a_refusal("Contains");
    eventually("the one application that fits in the limit to go", || {
        set.shops
            .iter()
            .any(|shop| set.application_in(shop).is_none())
    });

    set.generate(3);
    set.becomes_synced();
    let after = set.snapshots();
    assert!(
        after.iter().all(|snapshot| snapshot.count() == 12),
        "{after:?}"
    );
    let untouched = after.iter().filter(|snapshot| before.contains(snapshot));
    assert_eq!(untouched.count(), 2);
}

#[test]
fn one_is_deleted_only_if_its_applications_volumes_stay() {
    let set = ApplicationSet::deploy("stateful", 2, &[volume("data")]);
    let before = set.snapshots();
    let carol = set.argocd.by("carol");
    carol.await_the_guard_of(&set.target);
    carol
        .delete(&set.target)
        .denied(&["[Contains]", "applications.argoproj.io/stateful-", DATA]);
    assert!(carol.has(&set.target) && carol.has("applications/stateful-0"));

    set.change(&json!({"syncPolicy": {"preserveResourcesOnDeletion": true}}));
    eventually("the controller to take its finalizers off", || {
        carol.delete(&set.target).is_allowed()
    });
    eventually("the applications to go", || {
        set.shops
            .iter()
            .all(|shop| set.application_in(shop).is_none())
    });
    assert_eq!(set.snapshots(), before);
}

#[test]
fn its_template_marks_protected_applications_deletable() {
    let set = ApplicationSet::deploy("protected", 1, &[]);
    let target = "applications/protected-0";
    let uid = set.argocd.get(target)["metadata"]["uid"].take();
    set.generate(0);
    await_a_refusal("Protected");

    let deletable = json!({"tenure.dev/deletable": "true"});
    set.argocd
        .by("carol")
        .annotate(target, &deletable)
        .denied(&["protected"]);
    set.change(&json!({"generators": set.generators(1), "template": {"metadata": {"annotations": deletable}}}));
    eventually("the mark", || {
        set.argocd.get(target)["metadata"]["annotations"]["tenure.dev/deletable"] == "true"
    });
    assert_eq!(set.argocd.get(target)["metadata"]["uid"], uid);
    set.generate(0);
    eventually("the application to go", || {
        set.argocd.find(target).is_none()
    });
}
