//! The list of ordinary work. Each chore waits until what it deletes is gone.

use fastrand::Rng;
use serde_json::{Value, json};

use super::Site;
use super::team::{Delivery, Team};
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::{
    annotated, config_map, config_maps, controlled_by, custom, job, namespace, open_definition,
    secret, service, stateful_set, volume, web, with,
};
use crate::lab::{Api, eventually, found};

const MOVER: &str = "system:serviceaccount:backups:mover";
const OPERATOR: &str = "system:serviceaccount:operators:gadget-operator";

#[derive(Clone, Copy, Debug)]
pub enum Chore {
    Releases,
    Preview,
    Backup,
    Drain,
    Rollback,
    Retirement,
    Restore,
    ScaleDown,
    Rename,
    Job,
    OperatorUpgrade,
}

pub const CHORES: [Chore; 11] = [
    Chore::Releases,
    Chore::Preview,
    Chore::Backup,
    Chore::Drain,
    Chore::Rollback,
    Chore::Retirement,
    Chore::Restore,
    Chore::ScaleDown,
    Chore::Rename,
    Chore::Job,
    Chore::OperatorUpgrade,
];

pub fn run<'c>(chore: Chore, team: &mut Team<'c>, site: &Site<'c>, random: &mut Rng) {
    match chore {
        Chore::Releases => (0..3).for_each(|_| release(team)),
        Chore::Preview => preview(team, site, random),
        Chore::Backup => back_up(team, random),
        Chore::Drain => drain(team),
        Chore::Rollback => {
            release(team);
            team.roll_back();
        }
        Chore::Retirement => retire_a_small_application(team, site, random),
        Chore::Restore => restore(team),
        Chore::ScaleDown => scale_down(team, random),
        Chore::Rename => rename(team),
        Chore::Job => run_a_job(team, random),
        Chore::OperatorUpgrade => upgrade_the_operator(team, site, random),
    }
}

#[track_caller]
fn goes(shop: &Api<'_>, target: &str) {
    eventually(&format!("{target} to go"), || shop.find(target).is_none());
}

fn named(object: &Value, name: &str) -> Value {
    with(object, &json!({"metadata": {"name": name}}))
}

fn release(team: &mut Team<'_>) {
    team.version += 1;
    team.deliver();
}

fn rename(team: &mut Team<'_>) {
    team.parts
        .insert("service", named(&service(), "storefront"));
    team.deliver();
    goes(&team.shop, "services/web");
}

/// With a volume, and more objects than the limit.
fn preview<'c>(team: &Team<'c>, site: &Site<'c>, random: &mut Rng) {
    let name = format!("{}-preview", team.shop.namespace);
    let shop = site.cluster.within(&name);
    let pipeline = shop.by(&site.pipeline.user());
    pipeline
        .create(&annotated(
            &namespace(&name),
            "tenure.dev/deletable",
            "true",
        ))
        .allowed();
    let mut objects = config_maps(21);
    objects.push(volume("data"));
    let delivery = Delivery::new(site, &shop, &name, team.tool);
    delivery.deliver(&Vec::from_iter(&objects));
    if matches!(delivery, Delivery::ArgoCd(_)) || random.bool() {
        delivery.remove(&team.member());
        goes(&shop, "persistentvolumeclaims/data");
    }
    pipeline.delete(&format!("namespaces/{name}")).allowed();
}

fn retire_a_small_application<'c>(team: &Team<'c>, site: &Site<'c>, random: &mut Rng) {
    let name = format!("{}-small", team.shop.namespace);
    let mut objects = config_maps(random.usize(1..8));
    objects.extend([named(&service(), "small"), secret("small", "one")]);
    let mut deployment = named(&web("small:1"), "small");
    deployment["spec"]["replicas"] = json!(0);
    objects.push(deployment);
    let delivery = Delivery::new(site, &team.shop, &name, team.tool);
    delivery.deliver(&Vec::from_iter(&objects));
    delivery.remove(&team.member());
    for target in [
        "deployments/small",
        "services/small",
        "secrets/small",
        "configmaps/cfg-0",
    ] {
        goes(&team.shop, target);
    }
}

/// A volume of `owner`'s, which the mover deletes once it has copied the data.
fn use_a_scratch_volume(shop: &Api<'_>, owner: &Value) {
    let mover = shop.by(MOVER);
    mover
        .create(&with(&volume("scratch"), &controlled_by(owner)))
        .allowed();
    mover.delete("persistentvolumeclaims/scratch").allowed();
    goes(shop, "persistentvolumeclaims/scratch");
}

/// As `VolSync` does, for a resource that is in Git and stays.
fn back_up(team: &mut Team<'_>, random: &mut Rng) {
    team.parts.insert("backup", custom("Backup", "nightly"));
    team.deliver();
    let backup = team.shop.get("backups/nightly");
    for _ in 0..random.usize(1..4) {
        use_a_scratch_volume(&team.shop, &backup);
    }
}

/// As Velero's data mover does, for a resource that lasts as long as the restore.
fn restore(team: &Team<'_>) {
    let mover = team.shop.by(MOVER);
    let download = mover.create(&custom("Backup", "download")).allowed();
    use_a_scratch_volume(&team.shop, &download);
    mover.create(&volume("restored")).allowed();
    mover.delete("backups/download").allowed();
}

fn scale_down(team: &mut Team<'_>, random: &mut Rng) {
    let replicas = random.u32(2..4);
    team.parts.insert("database", stateful_set(replicas));
    team.deliver();
    let last = format!("data-db-{}", replicas - 1);
    eventually("the last Pod", || {
        team.shop.has(&format!("pods/db-{}", replicas - 1))
    });
    team.parts.insert("database", stateful_set(1));
    team.deliver();
    goes(&team.shop, &format!("persistentvolumeclaims/{last}"));
}

/// With one volume that its Pod owns, and one that the Job itself does.
fn run_a_job(team: &Team<'_>, random: &mut Rng) {
    let member = team.shop.by(&team.member());
    let job = member.create(&job("report")).allowed();
    member
        .create(&with(&volume("workspace"), &controlled_by(&job)))
        .allowed();
    let scratch = found("the Pod's volume", || {
        names(&member, "persistentvolumeclaims")
            .into_iter()
            .find(|name| name.starts_with("report-"))
    });
    let propagation = random.choice(["Background", "Foreground"]).unwrap();
    member
        .delete(&format!("jobs/report?propagationPolicy={propagation}"))
        .allowed();
    for name in ["workspace", &scratch] {
        goes(&member, &format!("persistentvolumeclaims/{name}"));
    }
}

fn names(shop: &Api<'_>, resource: &str) -> Vec<String> {
    let list = shop.get(resource);
    let items = list["items"].as_array().unwrap().iter();
    items
        .map(|item| item["metadata"]["name"].as_str().unwrap().to_owned())
        .collect()
}

fn drain(team: &Team<'_>) {
    let member = team.shop.by(&team.member());
    let pods = found("Pods", || {
        Some(names(&member, "pods")).filter(|pods| !pods.is_empty())
    });
    for name in pods {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let reply = member.send("POST", &format!("pods/{name}/eviction"), "json", &eviction);
        // A rollout may have been faster.
        assert!(reply.is_allowed() || reply.status == 404, "{reply:?}");
    }
}

/// Installs or upgrades its chart, which has its CRD.
pub fn install_the_operator(site: &Site<'_>, version: u64) {
    let home = site.cluster.within("operators");
    home.apply("lab", &namespace("operators")).allowed();
    let mut definition = open_definition("Gadget", "example.com");
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] =
        json!(format!("As of version {version}"));
    let objects = [&definition, &web(&format!("operator:{version}"))];
    Helm::new(Version::Four, &home, &site.pipeline)
        .upgrade("operator", &objects, &["--history-max=3"])
        .succeeded();
}

/// The new version names its settings differently. It also changes what a StatefulSet does not let
/// it change, so it makes that again around the Pods and volumes.
fn upgrade_the_operator(team: &Team<'_>, site: &Site<'_>, random: &mut Rng) {
    let operator = team.shop.by(OPERATOR);
    let gadget = team
        .shop
        .by(&team.member())
        .create(&custom("Gadget", "cache"))
        .allowed();
    let make = |object: &Value| {
        operator
            .create(&with(object, &controlled_by(&gadget)))
            .allowed()
    };
    let mut members = named(&stateful_set(1), "cache");
    members["spec"]["selector"]["matchLabels"]["app"] = json!("cache");
    members["spec"]["template"]["metadata"]["labels"]["app"] = json!("cache");
    make(&members);
    let settings = random.usize(15..30);
    for number in 0..settings {
        make(&config_map(&format!("old-{number}"), &json!({})));
    }
    eventually("the operator's Pod", || operator.has("pods/cache-0"));

    install_the_operator(site, random.u64(1..));
    make(&config_map("new", &json!({})));
    for number in 0..settings {
        operator
            .delete(&format!("configmaps/old-{number}"))
            .allowed();
    }
    operator
        .delete("statefulsets/cache?propagationPolicy=Orphan")
        .allowed();
    goes(&operator, "statefulsets/cache");
    make(&with(&members, &json!({"spec": {"serviceName": "cache"}})));
    assert!(operator.has("persistentvolumeclaims/data-cache-0"));
}
