//! Finding the Kubernetes programs, and installing them if need be.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

/// Each program's package on conda-forge.
fn package(program: &str) -> &str {
    match program {
        "etcd" | "opa" | "wrk" => program,
        "kubectl" => "kubernetes-client=1.34.3",
        "helm" => "kubernetes-helm",
        _ => "kubernetes-server=1.34.3",
    }
}

/// The program from `KUBEBUILDER_ASSETS`, or else from an installation under `target/`.
pub fn tool(program: &str) -> PathBuf {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let given = std::env::var_os("KUBEBUILDER_ASSETS").map(|folder| Path::new(&folder).join(program));
    if let Some(given) = given.filter(|path| path.exists()) {
        return given;
    }
    let package = package(program);
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tools").join(package.replace('=', "-"));
    let installed = prefix.join("bin").join(program);
    let _turn = INSTALLING.lock();
    let install = |installer: &&str| {
        let arguments = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", package];
        Command::new(installer).args(arguments).arg("--prefix").arg(&prefix).status().is_ok() && installed.exists()
    };
    assert!(
        installed.exists() || ["micromamba", "mamba", "conda"].iter().any(install),
        "{program} is needed. Put it in a folder that KUBEBUILDER_ASSETS names, or install micromamba, mamba or \
         conda, which will fetch {package} from conda-forge"
    );
    installed
}
