//! What else protects a volume, and what lets one go.

use serde_json::json;

use super::{DATA, LIMIT, cluster, world};
use crate::lab::eventually;
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::{config_maps, disk_of, volume};

#[test]
fn a_bound_disk_stays_and_a_released_one_goes() {
    let shop = cluster().namespace("disks");
    let alice = shop.by("alice");
    let claim = alice.create(&volume("data")).allowed();
    let mut earlier_claim = claim.clone();
    earlier_claim["metadata"]["uid"] = json!("00000000-0000-4000-8000-000000000001");
    let [bound, released] =
        [(&claim, "Bound"), (&earlier_claim, "Released")].map(|(claim, phase)| {
            let disk = shop.create(&disk_of(claim)).allowed();
            let target = format!(
                "persistentvolumes/{}",
                disk["metadata"]["name"].as_str().unwrap()
            );
            shop.patch(
                &format!("{target}/status"),
                &json!({"status": {"phase": phase}}),
            )
            .allowed();
            target
        });

    alice.delete(&bound).denied(&["[Contains]", DATA]);
    alice.delete(&released).passed();
    assert!(shop.has(&bound) && !shop.has(&released));
}

#[test]
fn a_namespace_goes_with_all_in_it_once_someone_who_may_has_marked_it_deletable() {
    let shop = cluster().namespace("marked");
    let pipeline = shop.by(&world().deployer.user());
    let mut objects = config_maps(LIMIT + 5);
    objects.push(volume("data"));
    Helm::new(Version::Four, &shop, &world().deployer)
        .upgrade("db", &Vec::from_iter(&objects), &[])
        .succeeded();
    let target = "namespaces/marked";
    pipeline.delete(target).denied(&["[Contains]", DATA]);

    let deletable = json!({"tenure.dev/deletable": "true"});
    shop.by("alice")
        .annotate(target, &deletable)
        .denied(&[DATA]);
    shop.by("oncall").annotate(target, &deletable).allowed();
    shop.by("alice")
        .delete("configmaps/cfg-0")
        .denied(&["[Claimed]"]);
    pipeline.delete(target).passed();
    eventually("the namespace to go", || shop.find(target).is_none());
}
