//! kapp's writes, played as it makes them.

use serde_json::{Value, json};

use super::{cluster, enforce, settings};
use crate::lab::objects::with;
use crate::lab::{Api, run};

const DIFFERENCE: &str = "kapp.k14s.io/original-diff-md5";

/// Gives kapp's view of a namespace in which it has deployed `configmaps/cfg`.
fn deployed(namespace: &str) -> Api<'static> {
    let shop = cluster().namespace(namespace);
    let managers = json!([{"name": "kapp", "preset": "Kapp", "subjects": [{"kind": "User", "name": "deployer"}]},
        {"name": "flux", "preset": "Flux"}]);
    enforce(&shop, &json!({"managers": managers}));
    let kapp = shop.by("deployer");
    kapp.send(
        "POST",
        "configmaps?fieldManager=kapp",
        "json",
        &manifest(&kapp),
    )
    .passed();
    kapp
}

fn manifest(kapp: &Api<'_>) -> Value {
    let identity = format!("v1;{}//ConfigMap/cfg;v1", kapp.namespace);
    let marks = json!({"labels": {"kapp.k14s.io/app": "17"},
        "annotations": {"kapp.k14s.io/identity": identity, DIFFERENCE: "0"}});
    with(&settings("cfg", "1"), &json!({"metadata": marks}))
}

/// It replaces the whole object, with its labels and annotations.
fn deploy(kapp: &Api<'_>) -> Value {
    kapp.replace("configmaps/cfg?fieldManager=kapp", &manifest(kapp))
        .allowed()
}

#[test]
fn an_offer_outlives_a_deploy() {
    let kapp = deployed("kapp-offer");
    run(&mut kapp
        .by("oncall")
        .tenure(&["hand-over", "cm/cfg", "--to", "flux"]))
    .succeeded();
    assert_eq!(
        deploy(&kapp)["metadata"]["annotations"]["tenure.dev/hand-over-to"],
        "flux"
    );
    kapp.delete("configmaps/cfg").denied(&["[MovePending]"]);
    kapp.flux(&settings("cfg", "2")).allowed();
    super::assert_held(&kapp, "cfg", "flux");
}

#[test]
fn a_kept_edit_stays_a_difference_that_the_deploy_after_the_unlock_reverts() {
    let kapp = deployed("kapp-kept");
    let oncall = kapp.by("oncall");
    run(&mut oncall.tenure(&["unlock", "cm/cfg", "--keep", "--reason", "INC-1"])).succeeded();
    oncall
        .patch("configmaps/cfg", &json!({"data": {"a": "fixed"}}))
        .allowed();
    let kept = deploy(&kapp);
    assert_eq!(kept["data"]["a"], "fixed");
    assert_eq!(kept["metadata"]["annotations"].get(DIFFERENCE), None);

    run(&mut oncall.tenure(&["lock", "cm/cfg"])).succeeded();
    let reverted = deploy(&kapp);
    assert_eq!(reverted["data"]["a"], "1");
    assert_eq!(reverted["metadata"]["annotations"][DIFFERENCE], "0");
}
