//! What `tenure scan` and `tenure doctor` do for the guards against deletion.

use serde_json::{Value, json};

use crate::lab::objects::{policy, widget_definition, with};
use crate::lab::{Cluster, eventually, run, run_with_input};

const DATABASES: &str = "dbinstances.rds.services.k8s.aws";

fn databases() -> Value {
    let names = json!({"kind": "DBInstance", "plural": "dbinstances"});
    with(
        &widget_definition(),
        &json!({"metadata": {"name": DATABASES}, "spec": {"group": "rds.services.k8s.aws", "names": names}}),
    )
}

#[test]
fn the_suggestion_protects_a_cloud_database_and_leaves_a_disk_to_be_saved() {
    let (cluster, _replica) = Cluster::uncached().with_tenure();
    let admin = cluster.admin();
    cluster.define(&databases());
    for command in [
        "create clusterrole disks --verb=create --resource=persistentvolumes",
        "create clusterrolebinding disks --clusterrole=disks --serviceaccount=disks:csi-provisioner",
    ] {
        run(&mut admin.kubectl(&command.split(' ').collect::<Vec<_>>())).succeeded();
    }
    let disk = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "persistentVolumeReclaimPolicy": "Delete",
        "csi": {"driver": "disk.example", "volumeHandle": "1"}, "claimRef": {"namespace": "shop", "name": "data"}}});
    let create = ["create", "--field-manager=csi-provisioner", "-f-"];
    run_with_input(&mut admin.kubectl(&create), disk.to_string()).succeeded();

    let suggest =
        |format| run(&mut admin.tenure(&["scan", "-A", "--suggest", "-o", format])).succeeded();
    eventually("the kind", || suggest("text").out.contains(DATABASES));
    let list = suggest("json").json();
    assert_eq!(
        list["items"][0]["spec"]["deletions"]["protect"][1]["resources"],
        json!([DATABASES])
    );
    assert_eq!(
        list["items"][1]["rules"][0]["verbs"],
        json!(["list", "watch"])
    );
    let enforced = suggest("text").out.replace("mode: Warn", "mode: Enforce");
    run_with_input(&mut admin.kubectl(&["apply", "-f-"]), enforced)
        .succeeded()
        .says(&[
            "ownershippolicy.tenure.dev/default created",
            "tenure-kinds-default created",
        ]);

    let alice = admin.by("alice");
    let patch = |spec: &Value, dry_run| {
        let body = json!({"spec": spec}).to_string();
        run(&mut alice.kubectl(&["patch", "pv/disk", "--type=merge", "-p", &body, dry_run]))
    };
    eventually("the policy to be enforced", || {
        patch(&json!({"capacity": {"storage": "2Gi"}}), "--dry-run=server").code != Some(0)
    });
    for spec in [
        json!({"persistentVolumeReclaimPolicy": "Retain"}),
        json!({"claimRef": null}),
    ] {
        patch(&spec, "--dry-run=none").succeeded();
    }
}

#[test]
fn doctor_misses_the_right_to_watch_a_protected_kind() {
    let (cluster, _replica) = Cluster::uncached().with_tenure();
    let own = cluster.within("tenure-system");
    let kubectl =
        |command: &str| run(&mut own.kubectl(&command.split(' ').collect::<Vec<_>>())).succeeded();
    let grant = |verb| {
        kubectl(&format!(
            "create clusterrole {verb} --verb={verb} --resource={DATABASES}"
        ));
        kubectl(&format!(
            "create clusterrolebinding {verb} --clusterrole={verb} --serviceaccount=tenure-system:tenure"
        ));
    };
    let is_named = || {
        run(&mut own.tenure(&["doctor"]))
            .out
            .contains(&format!("--verb=list,watch --resource={DATABASES} "))
    };
    cluster.define(&databases());
    let spec = json!({"match": {"resources": [DATABASES]}, "deletions": {"protect": [{"resources": [DATABASES]}]}});
    cluster.adopt(&policy("cloud", &spec));
    eventually("the kind to be named", is_named);
    grant("list");
    assert!(is_named());
    grant("watch");
    eventually("the kind to be seen", || !is_named());
}
