//! Helm releases, from the command line and from OpenTofu.

use serde_json::json;

use super::{DATA, cluster, world};
use crate::lab::helm::{Helm, Version, chart};
use crate::lab::objects::{annotated, cfg, job, secret, service, volume, web};
use crate::lab::tofu::Tofu;
use crate::lab::{Api, Snapshot, eventually};

fn pipeline(namespace: &str, version: Version) -> (Api<'static>, Helm<'static>) {
    let shop = cluster().namespace(namespace);
    let helm = Helm::new(version, &shop, &world().deployer);
    (shop, helm)
}

#[test]
fn a_wrong_uninstall_changes_nothing() {
    for (namespace, version, driver) in [
        ("wrong-3", Version::Three, "secret"),
        ("wrong-4", Version::Four, "secret"),
        ("wrong-driver", Version::Four, "configmap"),
    ] {
        let (shop, helm) = pipeline(namespace, version);
        let helm = helm.with_driver(driver);
        let hook = annotated(&job("farewell"), "helm.sh/hook", "pre-delete");
        let login = secret("login", "one");
        let data = volume("data");
        helm.upgrade(
            "db",
            &[&web("app:1"), &service(), &login, &data, &hook],
            &[],
        )
        .succeeded();
        let before = Snapshot::of(&shop);

        // A refused hook ends the uninstall. Without one, Helm goes on to each object.
        for flag in ["--timeout=5s", "--no-hooks"] {
            helm.run(&["uninstall", "db", flag])
                .ended(1)
                .says(&["[Contains]", DATA]);
            assert_eq!(Snapshot::of(&shop), before);
            assert_eq!(helm.status("db"), ("deployed".to_owned(), 1));
        }

        helm.upgrade("db", &[&web("app:2"), &login, &data, &hook], &[])
            .succeeded();
        assert_eq!(helm.status("db"), ("deployed".to_owned(), 2));
        assert_eq!(shop.find("services/web"), None);
        assert!(shop.has(DATA) && shop.has("secrets/login"));
    }
}

/// No Pod gets ready here, so every wait fails.
#[test]
fn a_failed_first_install_removes_the_volume_that_it_made_and_not_one_that_it_adopted() {
    for (namespace, version, atomic) in [
        ("atomic-3", Version::Three, "--atomic"),
        ("atomic-4", Version::Four, "--rollback-on-failure"),
    ] {
        let (shop, helm) = pipeline(namespace, version);
        let objects = [&web("app:1"), &volume("data")];
        helm.upgrade("db", &objects, &[atomic, "--timeout=3s"])
            .ended(1)
            .says(&["has been uninstalled"]);
        eventually("the release's objects to go", || {
            Snapshot::of(&shop).count() == 0
        });
        helm.run(&["status", "db"]).ended(1).says(&["not found"]);

        let adopted = shop.by("alice").create(&volume("data")).allowed();
        let remedy = format!("kubectl delete secret sh.helm.release.v1.db.v1 -n {namespace}");
        helm.upgrade(
            "db",
            &objects,
            &[atomic, "--timeout=3s", "--take-ownership"],
        )
        .ended(1)
        .says(&["[Contains]", DATA, &remedy]);
        assert!(shop.has(DATA) && shop.has("deployments/web"));

        // Helm never records the failure, and takes the install to be still under way.
        assert_eq!(helm.status("db").0, "pending-install");
        let pipeline = shop.by(&world().deployer.user());
        pipeline.delete("secrets/sh.helm.release.v1.db.v1").passed();
        helm.upgrade("db", &objects, &[]).succeeded();
        assert!(shop.has(DATA));
        assert_eq!(
            shop.get(DATA)["metadata"]["uid"],
            adopted["metadata"]["uid"]
        );
    }
}

#[test]
fn tofu_keeps_a_release_that_it_may_not_destroy() {
    let (shop, helm) = pipeline("tofu-release", Version::Three);
    let tofu = Tofu::init("helm", &world().deployer);
    let release = json!({"name": "db", "namespace": shop.namespace, "wait": false,
        "chart": chart(&shop, &[&cfg(), &secret("login", "one"), &volume("data")])});
    tofu.apply(&json!({"helm_release": {"db": release}}))
        .succeeded();
    let before = Snapshot::of(&shop);

    tofu.run(&["destroy", "-auto-approve"]).ended(1);
    world()
        .replica
        .record(&json!({"reason": "Contains", "object": {"namespace": shop.namespace}}));
    assert_eq!(Snapshot::of(&shop), before);
    assert_eq!(helm.status("db"), ("deployed".to_owned(), 1));
    tofu.run(&["plan", "-detailed-exitcode"])
        .succeeded()
        .says(&["No changes"]);
}
