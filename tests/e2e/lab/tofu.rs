//! OpenTofu, with its providers from a folder and not from a registry.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::tools::tofu_prefix;
use super::{Account, Output, run};

/// One configuration and its state.
pub struct Tofu {
    folder: PathBuf,
}

impl Tofu {
    /// `provider` is `kubernetes` or `helm`.
    pub fn init(provider: &str, account: &Account<'_>) -> Self {
        let tofu = Self {
            folder: account
                .home
                .cluster
                .file(&format!("tofu-{}", fastrand::u64(..))),
        };
        let access = json!({"config_path": account.kubeconfig});
        let settings = if provider == "helm" {
            json!({"kubernetes": access})
        } else {
            access
        };
        let source = json!({"source": format!("registry.terraform.io/hashicorp/{provider}")});
        let providers = json!({"terraform": {"required_providers": {provider: source}}, "provider": {provider: settings}});
        fs::create_dir(&tofu.folder).unwrap();
        fs::write(tofu.folder.join("providers.tf.json"), providers.to_string()).unwrap();
        tofu.run(&[
            "init",
            &format!("-plugin-dir={}", tofu_prefix().join("plugins").display()),
        ])
        .succeeded();
        tofu
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        let mut tofu = Command::new(tofu_prefix().join("bin/tofu"));
        tofu.env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", &self.folder);
        run(tofu
            .env("CHECKPOINT_DISABLE", "1")
            .current_dir(&self.folder)
            .args(arguments)
            .arg("-no-color"))
    }

    /// Makes `resources` all that the configuration holds, and applies it.
    pub fn apply(&self, resources: &Value) -> Output {
        fs::write(
            self.folder.join("main.tf.json"),
            json!({"resource": resources}).to_string(),
        )
        .unwrap();
        self.run(&["apply", "-auto-approve"])
    }
}
