//! Many Unlocks, and many sources to ask.

use serde_json::json;

use super::{argo, edit, guarding, unlock};
use crate::lab::objects::{cfg, config_map, open_definition, with};
use crate::lab::{Cluster, at_once, eventually};

#[test]
fn two_thousand_unlocks_count_and_a_hundred_sources_are_all_asked() {
    let (cluster, replica) = Cluster::start().with_tenure();
    let oncall = cluster.namespace("shop").by("oncall");
    let mut applications = open_definition("Application", "argoproj.io");
    applications["spec"]["versions"][0]["name"] = json!("v1alpha1");
    cluster.define(&applications);
    cluster.adopt(&guarding("shop", &json!({})));
    argo(&oncall, &cfg()).passed();
    eventually("the guard", || !edit(&oncall, "cfg").is_allowed());

    // Each application ignores the field, and none has been asked before.
    let argocd = "/apis/argoproj.io/v1alpha1/namespaces/shop/applications";
    at_once(10, 100, |number| {
        let (name, ignored) = (
            format!("app-{number}"),
            json!([{"kind": "ConfigMap", "jsonPointers": ["/data/a"]}]),
        );
        let application = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
            "metadata": {"name": name}, "spec": {"ignoreDifferences": ignored}});
        cluster
            .admin()
            .send("POST", argocd, "json", &application)
            .allowed();
        let id =
            json!({"argocd.argoproj.io/tracking-id": format!("{name}:/ConfigMap:shop/{name}")});
        let tracked = with(
            &config_map(&name, &json!({"a": "1"})),
            &json!({"metadata": {"annotations": id}}),
        );
        oncall
            .by(super::ARGO)
            .apply("argocd-controller", &tracked)
            .passed();
    });
    at_once(10, 500, |number| {
        edit(&oncall.by("alice"), &format!("app-{}", number % 100)).passed()
    });

    let for_one = |name: &str| {
        with(
            &unlock(name, 1),
            &json!({"spec": {"match": {"names": [name]}}}),
        )
    };
    oncall.create(&for_one("cfg")).passed();
    at_once(200, 200, |number| {
        oncall.create(&for_one(&format!("first-{number}"))).passed()
    });
    at_once(50, 1799, |number| {
        oncall.create(&for_one(&format!("later-{number}"))).passed()
    });
    eventually("the metric", || {
        replica.metric("tenure_unlocks_open") == 2000
    });
    edit(&oncall, "cfg").warned(&["[Unlocked]"]);
    oncall
        .flux(&config_map("later-1798", &json!({"a": "1"})))
        .passed();
    edit(&oncall, "later-1798").warned(&["[Unlocked]"]);
}
