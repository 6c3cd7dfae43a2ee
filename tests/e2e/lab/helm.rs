//! Helm 3, which patches from the client, and Helm 4, which applies on the server.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::api::WRITERS;
use super::tools::tofu_prefix;
use super::{Account, Api, Output, run, tool};

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Three,
    Four,
}

impl Version {
    pub fn program(self) -> PathBuf {
        match self {
            Self::Three => tofu_prefix().join("bin/helm"),
            Self::Four => tool("helm"),
        }
    }
}

/// One user's Helm, in one namespace.
#[derive(Clone)]
pub struct Helm<'c> {
    api: Api<'c>,
    program: PathBuf,
    identity: Vec<String>,
    driver: &'static str,
}

impl<'c> Helm<'c> {
    pub fn new(version: Version, api: &Api<'c>, account: &Account<'_>) -> Self {
        let program = version.program();
        Self {
            api: api.clone(),
            program,
            identity: vec![format!("--kubeconfig={}", account.kubeconfig.display())],
            driver: "secret",
        }
    }

    /// Where it keeps its records.
    pub fn with_driver(self, driver: &'static str) -> Self {
        Self { driver, ..self }
    }

    /// The same program in the hands of someone whom RBAC lets do anything.
    pub fn by(&self, user: &str) -> Self {
        Self {
            identity: vec![
                format!("--kube-as-user={user}"),
                format!("--kube-as-group={WRITERS}"),
            ],
            ..self.clone()
        }
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        run(self
            .api
            .cluster
            .command(&self.program)
            .env("HELM_DRIVER", self.driver)
            .args(&self.identity)
            .args(["-n", &self.api.namespace])
            .args(arguments))
    }

    /// Installs or upgrades `release` to a chart that holds `objects`.
    pub fn upgrade(&self, release: &str, objects: &[&Value], flags: &[&str]) -> Output {
        self.run(
            &[
                &["upgrade", "--install", release, &chart(&self.api, objects)],
                flags,
            ]
            .concat(),
        )
    }

    /// Such as `deployed`, and the revision.
    pub fn status(&self, release: &str) -> (String, u64) {
        let release = self
            .run(&["status", release, "--output=json"])
            .succeeded()
            .json();
        (
            release["info"]["status"].as_str().unwrap().to_owned(),
            release["version"].as_u64().unwrap(),
        )
    }
}

/// The folder of a new chart that holds `objects`.
pub fn chart(api: &Api<'_>, objects: &[&Value]) -> String {
    let folder = api.cluster.file(&format!("chart-{}", fastrand::u64(..)));
    fs::create_dir_all(folder.join("templates")).unwrap();
    fs::write(
        folder.join("Chart.yaml"),
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    )
    .unwrap();
    for (number, object) in objects.iter().enumerate() {
        fs::write(
            folder.join(format!("templates/{number}.yaml")),
            format!("{object:#}"),
        )
        .unwrap();
    }
    folder.to_str().unwrap().to_owned()
}
