//! OpenTofu, with Terraform's providers for Kubernetes and Helm.

use serde_json::json;

use super::{assert_held, cluster, enforce, pipeline, settings};
use crate::lab::helm::chart;
use crate::lab::objects::with;
use crate::lab::tofu::Tofu;

#[test]
fn typed_resources_and_manifests_are_held_and_its_own_work_passes() {
    let shop = cluster().namespace("tofu-objects");
    // A manifest's type is looked for among the CRDs first.
    let reads_definitions = json!([{"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "verbs": ["list"]}]);
    let account = pipeline("tofu", &shop.namespace).allowed_to(&reads_definitions);
    enforce(
        &shop,
        &json!({"managers": [{"name": "terraform", "preset": "Terraform", "subjects": [account.subject()]}]}),
    );
    let tofu = Tofu::init("kubernetes", &account);
    for value in ["1", "2"] {
        let typed = json!({"metadata": {"name": "typed", "namespace": shop.namespace}, "data": {"a": value}});
        let raw = with(
            &settings("raw", value),
            &json!({"metadata": {"namespace": shop.namespace}}),
        );
        tofu.apply(
            &json!({"kubernetes_config_map_v1": {"typed": typed}, "kubernetes_manifest": {"raw": {"manifest": raw}}}),
        )
        .succeeded();
        for name in ["typed", "raw"] {
            assert_eq!(shop.get(&format!("configmaps/{name}"))["data"]["a"], value);
            assert_held(&shop, name, "terraform");
        }
    }
    tofu.run(&["plan", "-detailed-exitcode"])
        .succeeded()
        .says(&["No changes"]);
    tofu.run(&["destroy", "-auto-approve"]).succeeded();
    assert_eq!(
        (shop.find("configmaps/typed"), shop.find("configmaps/raw")),
        (None, None)
    );
}

#[test]
fn a_helm_release_is_held_under_the_providers_name() {
    let shop = cluster().namespace("tofu-release");
    let account = pipeline("tofu", &shop.namespace);
    let manager = json!({"name": "helm", "preset": "Helm", "subjects": [account.subject()],
        "fieldManagers": ["helm", "terraform-provider-helm*"]});
    enforce(&shop, &json!({"managers": [manager]}));
    let tofu = Tofu::init("helm", &account);
    for value in ["1", "2"] {
        let release = json!({"name": "shop", "namespace": shop.namespace, "chart": chart(&shop, &[&settings("cfg", value)])});
        tofu.apply(&json!({"helm_release": {"shop": release}}))
            .succeeded();
        assert_eq!(shop.get("configmaps/cfg")["data"]["a"], value);
        assert_held(&shop, "cfg", "helm:tofu-release/shop");
    }
    tofu.run(&["destroy", "-auto-approve"]).succeeded();
    assert_eq!(shop.find("configmaps/cfg"), None);
}
