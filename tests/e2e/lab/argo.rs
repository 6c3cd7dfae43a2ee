//! Argo CD's controllers and repo server. Its one binary holds them all, and picks by its
//! own name.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::objects::{config_map, open_definition, with};
use super::{Account, Api, Cluster, Process, Reply, eventually, found, free_port, run, tool};

const IN_ARGOCD: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd";
const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";

pub struct ArgoCd<'c> {
    api: Api<'c>,
    home: PathBuf,
    processes: Vec<Process>,
}

impl<'c> ArgoCd<'c> {
    pub fn start(cluster: &'c Cluster) -> Self {
        let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]},
            {"nonResourceURLs": ["*"], "verbs": ["*"]}]);
        let account = cluster
            .account("argocd", "argocd-application-controller")
            .allowed_to(&everything);
        let mut argo = Self {
            api: cluster.within("argocd"),
            home: cluster.file("argocd"),
            processes: Vec::new(),
        };
        argo.configure(cluster);
        fs::create_dir(&argo.home).unwrap();
        let [redis, repo, repo_metrics, metrics] = std::array::from_fn(|_| free_port());
        for (name, program, flags) in [
            (
                "redis-server",
                "redis-server",
                format!("--bind 127.0.0.1 --port {redis}"),
            ),
            (
                "argocd-repo-server",
                "argocd",
                format!(
                    "--redis=127.0.0.1:{redis} --address=127.0.0.1 --port={repo} --disable-tls \
                     --metrics-address=127.0.0.1 --metrics-port={repo_metrics}"
                ),
            ),
            (
                "argocd-application-controller",
                "argocd",
                format!(
                    "--redis=127.0.0.1:{redis} --repo-server=127.0.0.1:{repo} --repo-server-plaintext \
                     --commit-server=127.0.0.1:1 --metrics-port={metrics} --namespace=argocd \
                     --self-heal-timeout-seconds=2"
                ),
            ),
        ] {
            argo.spawn(name, program, &flags, &account);
        }
        for port in [redis, repo] {
            eventually("Argo CD to listen", || {
                std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
            });
        }
        argo
    }

    /// Adds the `ApplicationSet` controller, with the rights that its manifests give it.
    pub fn with_application_sets(mut self) -> Self {
        let cluster = self.api.cluster;
        let mut definition = open_definition("ApplicationSet", "argoproj.io");
        let version = &mut definition["spec"]["versions"][0];
        version["name"] = json!("v1alpha1");
        version["subresources"] = json!({"status": {}});
        cluster.define(&definition);
        let rights = json!([{"apiGroups": [""], "resources": ["secrets", "configmaps", "events"], "verbs": ["*"]},
            {"apiGroups": ["argoproj.io"], "resources": ["*"], "verbs": ["*"]}]);
        let name = "argocd-applicationset-controller";
        let account = cluster.account("argocd", name).allowed_to(&rights);
        let [metrics, probe, webhook] = std::array::from_fn(|_| free_port());
        let flags = format!(
            "--namespace=argocd --argocd-repo-server=127.0.0.1:1 --metrics-addr=127.0.0.1:{metrics} \
             --probe-addr=127.0.0.1:{probe} --webhook-addr=127.0.0.1:{webhook}"
        );
        self.spawn(name, "argocd", &flags, &account);
        self
    }

    fn spawn(&mut self, name: &str, program: &str, flags: &str, account: &Account<'_>) {
        std::os::unix::fs::symlink(tool(program), self.home.join(name)).unwrap();
        let mut command = self.command(self.home.join(name));
        command
            .args(flags.split_whitespace())
            .stdout(std::process::Stdio::null())
            .env("KUBECONFIG", &account.kubeconfig)
            .env("ARGOCD_PLUGINSOCKFILEPATH", &self.home)
            .env("HOSTNAME", "argocd-0")
            .env("ARGOCD_FAKE_IN_CLUSTER", "true")
            .env("ARGOCD_GPG_ENABLED", "false");
        let log = self.home.join(format!("{name}.log"));
        self.processes.push(Process::start(&mut command, &log));
    }

    fn configure(&self, cluster: &Cluster) {
        for (kind, plural) in [
            ("Application", "applications"),
            ("AppProject", "appprojects"),
        ] {
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            cluster.define(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.argoproj.io")},
                "spec": {"group": "argoproj.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                    "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]}}));
        }
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "argocd-secret"},
            "stringData": {"server.secretkey": "lab"}});
        for object in [secret, config_map("argocd-cm", &json!({}))] {
            let labelled = json!({"metadata": {"labels": {"app.kubernetes.io/part-of": "argocd"}}});
            self.api.create(&with(&object, &labelled)).allowed();
        }
        let project = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": {"name": "default"},
            "spec": {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}],
                "clusterResourceWhitelist": [{"group": "*", "kind": "CustomResourceDefinition"}]}});
        self.api
            .send(
                "POST",
                &format!("{IN_ARGOCD}/appprojects"),
                "json",
                &project,
            )
            .allowed();
    }

    /// A program that sees none of the user's settings.
    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .current_dir(&self.home);
        command.env("HOME", &self.home).env("TMPDIR", &self.home);
        command
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.home.join("argocd-application-controller.log")).unwrap()
    }

    /// An application with an empty Git repository of its own. `spec` is laid over the usual one.
    pub fn application(&self, name: &str, namespace: &str, spec: &Value) -> Application<'_> {
        let application = Application {
            argo: self,
            name: name.to_owned(),
            repository: self.home.join("git").join(name),
        };
        fs::create_dir_all(&application.repository).unwrap();
        application.git("init --initial-branch=main");
        application.commit(&[]);
        let url = format!("file://{}", application.repository.display());
        let usual = json!({"project": "default", "source": {"repoURL": url, "path": ".", "targetRevision": "main"},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": namespace}});
        let object = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name},
            "spec": with(&usual, spec)});
        self.api
            .send(
                "POST",
                &format!("{IN_ARGOCD}/applications"),
                "json",
                &object,
            )
            .allowed();
        application
    }
}

pub struct Application<'a> {
    argo: &'a ArgoCd<'a>,
    pub name: String,
    repository: PathBuf,
}

impl Application<'_> {
    fn git(&self, arguments: &str) -> String {
        let mut git = self.argo.command("git");
        git.args(["-c", "user.name=lab", "-c", "user.email=lab@example.com"])
            .args(arguments.split(' '));
        run(git.current_dir(&self.repository))
            .succeeded()
            .out
            .trim()
            .to_owned()
    }

    /// Makes `objects` all that the repository holds, and returns the commit.
    fn commit(&self, objects: &[&Value]) -> String {
        let documents: Vec<_> = objects
            .iter()
            .map(|object| format!("---\n{object}\n"))
            .collect();
        fs::write(self.repository.join("all.yaml"), documents.concat()).unwrap();
        self.git("add .");
        self.git("commit --allow-empty --message=change");
        self.git("rev-parse HEAD")
    }

    fn target(&self) -> String {
        format!("{IN_ARGOCD}/applications/{}", self.name)
    }

    pub fn get(&self) -> Value {
        self.argo.api.get(&self.target())
    }

    pub fn patch(&self, patch: &Value) {
        self.argo.api.patch(&self.target(), patch).allowed();
    }

    /// Commits, and tells Argo CD as a Git host's webhook does.
    pub fn push(&self, objects: &[&Value]) {
        self.commit(objects);
        self.patch(&json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}}));
    }

    /// Commits, and syncs with pruning as the Sync button does. A failure gives Argo CD's message.
    pub fn sync(&self, objects: &[&Value]) -> Result<(), String> {
        let (revision, options) = (
            self.commit(objects),
            self.get()["spec"]["syncPolicy"]["syncOptions"].clone(),
        );
        self.patch(&json!({"operation": {"sync": {"revision": revision, "prune": true, "syncOptions": options}}}));
        let state = found("the sync to end", || {
            let application = self.get();
            let state = &application["status"]["operationState"];
            let is_over = application["operation"].is_null() && state["finishedAt"].is_string();
            (is_over && state["operation"]["sync"]["revision"] == revision).then(|| state.clone())
        });
        if state["phase"] == "Succeeded" {
            Ok(())
        } else {
            Err(state["message"].as_str().unwrap().to_owned())
        }
    }

    /// Waits until the latest commit is `Synced` or `OutOfSync`, with no sync under way.
    #[track_caller]
    pub fn becomes(&self, status: &str) {
        let revision = self.git("rev-parse HEAD");
        self.patch(&json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}}));
        eventually(&format!("{} to be {status}", self.name), || {
            let application = self.get();
            let is_busy = application["operation"].is_object()
                || application["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_string();
            let sync = &application["status"]["sync"];
            !is_busy && sync["status"] == status && sync["revision"] == revision
        });
    }

    /// As `argocd app delete` does: the application stays until Argo CD has deleted its objects.
    pub fn start_deleting(&self, user: &str) -> Reply {
        self.patch(&json!({"metadata": {"finalizers": [CASCADE]}}));
        self.argo.api.by(user).delete(&self.target())
    }

    pub fn exists(&self) -> bool {
        self.argo.api.find(&self.target()).is_some()
    }

    /// Its manifest, for an app-of-apps.
    pub fn manifest(&self) -> Value {
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "spec": self.get()["spec"],
            "metadata": {"name": self.name, "namespace": "argocd", "finalizers": [CASCADE]}})
    }

    /// Leaves its objects behind.
    pub fn delete(self) {
        assert!([200, 404].contains(&self.argo.api.delete(&self.target()).status));
    }
}

impl Drop for Application<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "Application {}: {}",
                self.name,
                self.argo.api.find(&self.target()).unwrap_or_default()["status"]
            );
        }
    }
}
