//! This binary beside an installation from before Unlocks, then its upgrade, and its removal.

use serde_json::{Value, json};

use super::{edit, guarding, tenure, unlocks_in};
use crate::lab::objects::{APPS, cfg};
use crate::lab::{Cluster, eventually};

const DEFINITION: &str = "customresourcedefinitions/unlocks.tenure.dev";

#[test]
fn nothing_is_unlocked_until_the_crd_and_the_role_are_upgraded() {
    let cluster = Cluster::uncached();
    cluster.install();
    let (own, oncall) = (
        cluster.within("tenure-system"),
        cluster.namespace("shop").by("oncall"),
    );
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "unlocks.tenure.dev"}, "spec": own.get(DEFINITION)["spec"]});
    own.delete(DEFINITION).allowed();
    for (role, resource) in [
        ("roles/tenure", "configmaps"),
        ("clusterroles/tenure", "unlocks"),
    ] {
        let mut rules = own.get(role)["rules"].as_array().unwrap().clone();
        rules.retain(|rule: &Value| rule["resources"][0] != resource);
        own.patch(
            &format!("{role}?fieldManager=tenure"),
            &json!({"rules": rules}),
        )
        .allowed();
    }
    let _replica = cluster.start_replica();
    cluster.adopt(&guarding("shop", &json!({})));
    oncall.flux(&cfg()).passed();

    let fails = |cause: &str| {
        tenure(&oncall, "unlock cm/cfg --reason=x").ended(2).says(&[
            "nothing was",
            "tenure suspend",
            cause,
        ]);
        edit(&oncall, "cfg").denied(&[APPS]);
    };
    fails("no Unlock CRD");
    cluster.define(&definition);
    fails("write its ledger");
    own.delete(DEFINITION).allowed();
    eventually("the CRD to go", || own.find(DEFINITION).is_none());

    tenure(&own, "install")
        .succeeded()
        .says(&["unlocks.tenure.dev created", "role/tenure configured"]);
    eventually("an Unlock", || {
        tenure(&oncall, "unlock namespace/shop --reason=x").code == Some(0)
    });
    eventually("it to count", || edit(&oncall, "cfg").is_allowed());
    tenure(&own, "install").succeeded();
    edit(&oncall, "cfg").warned(&["[Unlocked]"]);

    tenure(&own, "uninstall")
        .succeeded()
        .says(&["configmap/tenure-ledger deleted", "unlock/shop-"]);
    assert_eq!(unlocks_in(&oncall).len(), 0);
    tenure(&own, "uninstall --delete-policies").succeeded();
    eventually("the CRD to go", || own.find(DEFINITION).is_none());
}
