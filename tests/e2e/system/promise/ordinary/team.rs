//! A team's application, and the tool that delivers it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Site;
use crate::lab::Api;
use crate::lab::argo::Application;
use crate::lab::helm::{Helm, Version};
use crate::lab::objects::{config_map, service, volume, web};
use crate::system::promise::stage::selective;

/// Three releases replace more of these than the limit.
const GENERATED: usize = 8;

#[derive(Clone, Copy, Debug)]
pub enum Tool {
    ArgoCd,
    Helm3,
    Helm4,
}

pub enum Delivery<'c> {
    ArgoCd(Application<'c>),
    Helm(Helm<'c>, String),
}

impl<'c> Delivery<'c> {
    pub fn new(site: &Site<'c>, shop: &Api<'c>, name: &str, tool: Tool) -> Self {
        let version = match tool {
            Tool::ArgoCd => {
                return Self::ArgoCd(site.argo.application(name, &shop.namespace, &selective()));
            }
            Tool::Helm3 => Version::Three,
            Tool::Helm4 => Version::Four,
        };
        Self::Helm(Helm::new(version, shop, &site.pipeline), name.to_owned())
    }

    #[track_caller]
    pub fn deliver(&self, objects: &[&Value]) {
        match self {
            Self::ArgoCd(application) => application.sync(objects).unwrap(),
            Self::Helm(helm, release) => drop(helm.upgrade(release, objects, &[]).succeeded()),
        }
    }

    /// With its objects.
    #[track_caller]
    pub fn remove(&self, user: &str) {
        match self {
            Self::ArgoCd(application) => drop(application.start_deleting(user).allowed()),
            Self::Helm(helm, release) => drop(helm.run(&["uninstall", release]).succeeded()),
        }
    }
}

pub struct Team<'c> {
    pub shop: Api<'c>,
    pub tool: Tool,
    delivery: Delivery<'c>,
    pub version: u64,
    /// What it delivers beside each version's objects, by what it is for.
    pub parts: BTreeMap<&'static str, Value>,
}

impl<'c> Team<'c> {
    pub fn deploy(site: &Site<'c>, name: &str, tool: Tool) -> Self {
        let shop = site.cluster.namespace(name);
        let team = Self {
            delivery: Delivery::new(site, &shop, name, tool),
            shop,
            tool,
            version: 1,
            parts: BTreeMap::from([("service", service()), ("volume", volume("data"))]),
        };
        team.deliver();
        team
    }

    #[track_caller]
    pub fn deliver(&self) {
        let mut objects = vec![web(&format!("app:{}", self.version))];
        objects.extend((0..GENERATED).map(|number| generated(number, self.version)));
        objects.extend(self.parts.values().cloned());
        self.delivery.deliver(&Vec::from_iter(&objects));
    }

    /// To the version of the delivery before the last.
    pub fn roll_back(&mut self) {
        self.version -= 1;
        match &self.delivery {
            Delivery::ArgoCd(_) => self.deliver(),
            Delivery::Helm(helm, release) => drop(helm.run(&["rollback", release]).succeeded()),
        }
    }

    /// The limit is for one person, and seeds follow each other faster than one works.
    pub fn member(&self) -> String {
        format!("member-of-{}", self.shop.namespace)
    }

    /// Spares Argo CD the work of following it. Its objects stay.
    pub fn leave(self) {
        if let Delivery::ArgoCd(application) = self.delivery {
            application.delete();
        }
    }
}

/// A ConfigMap that is named as kustomize names it.
fn generated(number: usize, version: u64) -> Value {
    let mut random = fastrand::Rng::with_seed(version);
    let hash: String = (0..10)
        .map(|_| char::from(*random.choice(b"2456789bcdfghkmt").unwrap()))
        .collect();
    config_map(
        &format!("part{number}-{hash}"),
        &json!({"version": version.to_string()}),
    )
}
