//! Finding the Kubernetes programs, and installing them if need be.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

/// Each program's package on conda-forge.
fn package(program: &str) -> &str {
    match program {
        "etcd" | "opa" | "redis-server" | "wrk" => program,
        "argocd" => "argocd-cli=3.4.3",
        "kubectl" => "kubernetes-client=1.34.3",
        "kubelet" | "kube-proxy" => "kubernetes-node=1.34.3",
        "helm" => "kubernetes-helm=4",
        _ => "kubernetes-server=1.34.3",
    }
}

/// The program from `KUBEBUILDER_ASSETS`, or else from an installation under `target/`.
/// `TENURE_KUBERNETES=1.30.3` asks for that version of the control plane, whatever the folder
/// holds.
pub fn tool(program: &str) -> PathBuf {
    let given =
        std::env::var_os("KUBEBUILDER_ASSETS").map(|folder| Path::new(&folder).join(program));
    let version = std::env::var("TENURE_KUBERNETES")
        .ok()
        .filter(|_| program.starts_with("kube-"));
    if let Some(given) = given.filter(|path| path.exists() && version.is_none()) {
        return given;
    }
    let package = version.map_or_else(
        || package(program).to_owned(),
        |version| format!("kubernetes-server={version}"),
    );
    install(
        &[&package],
        program,
        "Put it in a folder that KUBEBUILDER_ASSETS names",
    )
    .join("bin")
    .join(program)
}

/// A conda prefix with OpenTofu, its two providers and Helm 3, which cannot share a folder with
/// Helm 4.
pub(super) fn tofu_prefix() -> PathBuf {
    let packages = [
        "opentofu=1.11",
        "terraform-provider-kubernetes=3",
        "terraform-provider-helm=3",
        "kubernetes-helm=3",
    ];
    std::env::var_os("TOFU_PREFIX").map_or_else(
        || {
            install(
                &packages,
                "tofu",
                "Name a conda prefix that has it in TOFU_PREFIX",
            )
        },
        PathBuf::from,
    )
}

/// The prefix under `target/` that holds `packages`.
fn install(packages: &[&str], program: &str, other_way: &str) -> PathBuf {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("tools")
        .join(packages[0].replace('=', "-"));
    let installed = prefix.join("bin").join(program);
    let _turn = INSTALLING.lock();
    let install = |installer: &&str| {
        let arguments = [
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
        ];
        Command::new(installer)
            .args(arguments)
            .args(packages)
            .arg("--prefix")
            .arg(&prefix)
            .status()
            .is_ok()
            && installed.exists()
    };
    assert!(
        installed.exists() || ["micromamba", "mamba", "conda"].iter().any(install),
        "{program} is needed. {other_way}, or install micromamba, mamba or conda, which will fetch {} from conda-forge",
        packages.join(", ")
    );
    prefix
}
