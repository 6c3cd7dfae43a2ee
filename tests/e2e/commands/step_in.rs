//! `tenure unlock`, `lock`, `hand-over` and `release`, under an enforcing policy.

use serde_json::{Value, json};

use crate::lab::objects::{
    APPS, FLUX, HPA, cfg, config_map, flux_policy, in_kustomization, web, with,
};
use crate::lab::{Cluster, run};

#[test]
fn they_get_listed_people_past_a_policy_and_nobody_else() {
    let (cluster, replica) = Cluster::uncached().with_tenure();
    let managers =
        json!([{"name": "flux", "preset": "Flux"}, {"name": "hpa", "preset": "Autoscaler"}]);
    cluster.adopt(&with(
        &flux_policy(),
        &json!({"spec": {"managers": managers}}),
    ));
    let shop = cluster.namespace("shop");
    for object in &[cfg(), config_map("other", &json!({})), web("app:1")] {
        shop.flux(object).passed();
    }
    let tenure = |arguments: &str| run(&mut shop.tenure(&arguments.split(' ').collect::<Vec<_>>()));
    let edit = || shop.patch("configmaps/cfg?dryRun=All", &json!({"data": {"a": "2"}}));

    for (refused, advice) in [
        ("unlock cm/cfg --reason=x", "breakGlass"),
        ("hand-over cm/cfg --to=flux", "tenure approve"),
        ("release cm/cfg", "tenure approve"),
    ] {
        run(&mut shop
            .by("alice")
            .tenure(&refused.split(' ').collect::<Vec<_>>()))
        .ended(1)
        .says(&[advice]);
    }
    let before = shop.get("configmaps/cfg");
    for previewed in [
        "unlock cm/cfg --reason=x",
        "hand-over cm/cfg --to=flux",
        "release cm/cfg",
    ] {
        tenure(&format!("{previewed} --dry-run"))
            .succeeded()
            .says(&["(dry run)"]);
    }
    assert_eq!(shop.get("configmaps/cfg"), before);
    assert_eq!(shop.get("unlocks")["items"], json!([]));
    tenure("lock cm/gone")
        .ended(2)
        .says(&["not found in namespace shop"]);
    tenure("unlock cm/cfg --for=25h --reason=x")
        .ended(2)
        .says(&["at most 24h"]);
    edit().denied(&[APPS]);

    tenure("unlock cm -l kustomize.toolkit.fluxcd.io/name=apps --for=24h --reason=INC-42")
        .succeeded()
        .says(&[
            "configmaps/cfg -n shop unlocked",
            "configmaps/other -n shop unlocked",
            "flux suspend kustomization apps -n flux-system",
        ]);
    assert_eq!(shop.get("configmaps/cfg"), before);
    edit().warned(&["[Unlocked]"]);
    tenure("lock cm cfg other").succeeded();
    edit().denied(&[APPS]);

    tenure("hand-over cm/cfg --to=flx")
        .ended(2)
        .says(&["there are: flux, hpa"]);
    tenure("hand-over cm/cfg --to=flux:kustomization/flux-system/infra").succeeded();
    shop.by(FLUX)
        .apply("kustomize-controller", &in_kustomization("infra", &cfg()))
        .allowed();
    edit().denied(&["flux-system/infra"]);

    tenure(&format!("release cm/cfg --manager={APPS}"))
        .succeeded()
        .says(&["is not claimed by"]);
    edit().denied(&["flux-system/infra"]);
    tenure("release cm/cfg --reason=retired")
        .succeeded()
        .says(&["released from flux"]);
    let metadata = &shop.get("configmaps/cfg")["metadata"];
    assert_eq!(
        [&metadata["labels"], &metadata["annotations"]],
        [&Value::Null; 2]
    );
    edit().passed();
    replica.record(&json!({"reason": "Released", "unlockReason": "retired", "dryRun": false}));

    shop.by(HPA)
        .scale("deployments/web", "kube-controller-manager", 3)
        .passed();
    shop.flux(&web("app:1"))
        .denied(&["tenure release deployments.apps/web -n shop --manager hpa"]);
    tenure("release deployments.apps/web --manager hpa").succeeded();
    assert_eq!(shop.flux(&web("app:1")).passed()["spec"]["replicas"], 2);
    shop.delete("deployments/web").denied(&[APPS]);
}
