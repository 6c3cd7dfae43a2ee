//! Owner references, with the real garbage collector.

use serde_json::{Value, json};

use super::{DATA, OPERATOR, cluster, world};
use crate::lab::objects::{config_map, controlled_by, custom, owned_by, volume, with};
use crate::lab::tofu::Tofu;
use crate::lab::{Api, Snapshot, eventually};

/// Has the operator make `object` for `owner`.
fn make_for(shop: &Api<'_>, owner: &Value, object: &Value) -> Value {
    let object = with(object, &controlled_by(owner));
    shop.by(OPERATOR).create(&object).allowed()
}

#[test]
fn the_top_of_a_chain_is_refused_for_the_volume_at_its_end_unless_it_orphans() {
    let shop = cluster().namespace("chain");
    let alice = shop.by("alice");
    let top = alice.create(&custom("Gadget", "top")).allowed();
    let middle = make_for(&shop, &top, &custom("Gadget", "middle"));
    let bottom = make_for(&shop, &middle, &config_map("bottom", &json!({})));
    make_for(&shop, &bottom, &volume("data"));
    let before = Snapshot::of(&shop);

    alice.await_the_guard_of("gadgets/top");
    let way_down = format!("gadgets.example.com/middle > configmaps/bottom > {DATA}");
    for propagation in ["Background", "Foreground"] {
        alice
            .delete(&format!("gadgets/top?propagationPolicy={propagation}"))
            .denied(&["[Contains]", &way_down]);
    }
    assert!(shop.has("gadgets/top"));

    alice
        .delete("gadgets/top?propagationPolicy=Orphan")
        .passed();
    eventually("the top to go", || shop.find("gadgets/top").is_none());
    assert!(shop.get("gadgets/middle")["metadata"]["ownerReferences"].is_null());

    // The garbage collector may take an owner off the protected object itself, too.
    let orphaning = "configmaps/bottom?propagationPolicy=Orphan";
    assert_eq!(Snapshot::of(&shop), before);
    shop.by(OPERATOR).delete(orphaning).passed();
    eventually("the bottom to go", || {
        shop.find("configmaps/bottom").is_none()
    });
    assert!(shop.has(DATA) && shop.get(DATA)["metadata"]["ownerReferences"].is_null());
}

#[test]
fn a_volume_with_two_owners_holds_back_only_the_last() {
    let shop = cluster().namespace("two-owners");
    let alice = shop.by("alice");
    let mut data = volume("data");
    data["metadata"]["ownerReferences"] = ["one", "two"]
        .map(|name| alice.create(&custom("Gadget", name)).allowed())
        .iter()
        .map(|owner| owned_by(owner)["metadata"]["ownerReferences"][0].take())
        .collect();
    shop.by(OPERATOR).create(&data).allowed();

    alice.delete("gadgets/one").passed();
    alice.await_the_guard_of("gadgets/two");
    alice.delete("gadgets/two").denied(&["[Contains]", DATA]);
    assert!(shop.has("gadgets/two") && shop.has(DATA));
}

/// As Crossplane's packages are.
#[test]
fn a_provider_is_refused_for_the_objects_of_its_revisions_crd() {
    let shop = cluster().namespace("provider");
    let alice = shop.by("alice");
    let provider = alice.create(&custom("Provider", "cloud")).allowed();
    let revision = make_for(&shop, &provider, &custom("ProviderRevision", "cloud-1"));
    let definition = "customresourcedefinitions/databases.example.com";
    shop.by(OPERATOR)
        .patch(definition, &controlled_by(&revision))
        .allowed();
    alice.create(&custom("Database", "orders")).allowed();

    alice.await_the_guard_of("providers/cloud");
    alice.delete("providers/cloud").denied(&[
        "[Contains]",
        "providerrevisions.example.com/cloud-1 > customresourcedefinitions",
        "databases.example.com/orders",
    ]);
    for target in [
        "providers/cloud",
        "providerrevisions/cloud-1",
        definition,
        "databases/orders",
    ] {
        assert!(shop.has(target), "{target}");
    }
}

#[test]
fn tofu_keeps_an_owner_that_it_may_not_destroy() {
    let shop = cluster().namespace("tofu-owner");
    let tofu = Tofu::init("kubernetes", &world().tofu);
    let owner =
        json!({"metadata": {"name": "owner", "namespace": shop.namespace}, "data": {"a": "1"}});
    tofu.apply(&json!({"kubernetes_config_map_v1": {"owner": owner}}))
        .succeeded();
    make_for(&shop, &shop.get("configmaps/owner"), &volume("data"));
    shop.by(&world().tofu.user())
        .await_the_guard_of("configmaps/owner");
    let before = Snapshot::of(&shop);

    tofu.run(&["destroy", "-auto-approve"])
        .ended(1)
        .says(&["[Contains]", DATA]);
    assert_eq!(Snapshot::of(&shop), before);
    tofu.run(&["plan", "-detailed-exitcode"])
        .succeeded()
        .says(&["No changes"]);
}
