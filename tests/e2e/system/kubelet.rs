//! The shipped Deployment on a real kubelet, called through its Service.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::in_flight::{Shop, edit, policy};
use super::node::{Node, import};
use crate::lab::objects::{APPS, with};
use crate::lab::{eventually, run, tenure};

/// `TENURE_UPGRADE_FROM` names the binary of an earlier release to start from. Without it, this
/// build replaces itself.
#[test]
#[ignore = "needs root, cgroup v1, containerd, runc, the CNI plugins, iptables, iproute2 and busybox"]
fn it_guards_once_installed_and_all_through_a_rolling_upgrade() {
    Node::run(|node| {
        let this = Path::new(env!("CARGO_BIN_EXE_tenure"));
        let earlier = std::env::var_os("TENURE_UPGRADE_FROM").map(PathBuf::from);
        let (cluster, first) = (&node.cluster, earlier.as_deref().unwrap_or(this));
        let install = |binary: &Path, image: &str| {
            // As in the Dockerfile's last stage.
            import(
                image,
                binary,
                "tenure",
                &json!({"User": "65532:65532", "Entrypoint": ["/tenure"]}),
            );
            run(cluster.command(binary).args([
                "install",
                "--wait",
                "--timeout=90s",
                "--image",
                image,
            ]))
            .succeeded()
        };

        // The policy comes first, so that nothing but `--wait` stands between the install and the
        // edit.
        let manifests = run(&mut tenure(&["manifests", "-o", "json"])).json();
        let is_crd = |object: &&Value| object["kind"] == "CustomResourceDefinition";
        manifests["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(is_crd)
            .for_each(|crd| cluster.define(crd));
        let protecting = json!({"spec": {"deletions": {"protect": [{"resources": ["persistentvolumeclaims"]}]}}});
        cluster
            .admin()
            .create(&with(&policy(), &protecting))
            .allowed();
        let shop = Shop::deploy(cluster.namespace("shop"));
        install(first, "localhost/tenure:first");
        if earlier.is_some() {
            eventually("the earlier release to work", || {
                run(cluster.command(first).arg("doctor")).code == Some(0)
            });
        }
        edit(&shop.api.by("alice"), "busy").denied(&[APPS]);

        shop.begin_an_incident_and_a_move(first);
        shop.share_a_value();
        let own = cluster.within("tenure-system");
        shop.stays_guarded_during(|| {
            install(this, "localhost/tenure:next");
            eventually("the old pods to go", || {
                !own.get("pods").to_string().contains("tenure:first")
            });
            run(&mut own.tenure(&["doctor"]))
                .succeeded()
                .says(&["replicas ok", "Tenure works"]);
        });
        shop.keeps_the_shared_value();
        shop.finish_the_incident_and_the_move();
        let logs = [
            "logs",
            "--selector=app.kubernetes.io/name=tenure",
            "--tail=-1",
        ];
        eventually("a record in a pod's log", || {
            run(&mut own.kubectl(&logs))
                .out
                .contains(r#""reason":"HandedOver""#)
        });

        let audit = |view: &[&str]| {
            run(cluster
                .command(this)
                .args(["audit", "--context=lab", "-o", "json"])
                .args(view))
        };
        assert_eq!(audit(&["--summary"]).json()["gaps"], json!([]));
        edit(&shop.api.by("just-before-the-drain"), "busy").denied(&[APPS]);
        // With one node, the disruption budget would never let the second pod be evicted.
        let drain = [
            "drain",
            "only",
            "--disable-eviction",
            "--pod-selector=app.kubernetes.io/name=tenure",
            "--timeout=60s",
        ];
        run(&mut own.kubectl(&drain)).succeeded();
        audit(&[]).says(&[
            "just-before-the-drain",
            r#""reason":"HandedOver""#,
            "no replica was serving",
        ]);
        audit(&[]).says(&[r#""reason":"UnlockOpened""#]);
    });
}
