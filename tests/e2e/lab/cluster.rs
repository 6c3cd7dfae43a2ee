//! etcd, kube-apiserver and kube-controller-manager.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::{Mutex, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::api::WRITERS;
use super::process::at_exit;
use super::{Api, Certificate, Process, Server, eventually, found, free_port, objects, run, tool};

const CONTROLLERS: &str = "deployment-controller,replicaset-controller,garbage-collector-controller,\
    namespace-controller,clusterrole-aggregation-controller,endpoints-controller,serviceaccount-controller,\
    statefulset-controller,job-controller,ephemeral-volume-controller,persistentvolumeclaim-protection-controller";

pub struct Cluster {
    pub port: u16,
    pub agent: ureq::Agent,
    pub etcd_port: u16,
    /// For the API server. Each replaces the usual flag of its name.
    flags: String,
    certificate: Certificate,
    api_server: Mutex<Option<Process>>,
    others: Vec<Process>,
    folder: PathBuf,
    /// Last, so that the folder goes after the processes.
    _cleaner: Child,
}

impl Cluster {
    /// A cluster for tests that keep to a namespace of their own.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Cluster> = OnceLock::new();
        SHARED.get_or_init(|| Self::start().with_controllers())
    }

    pub fn start() -> Self {
        Self::with_flags("")
    }

    /// A cluster for tests that count records, Events or warnings. With its watch cache, the API
    /// server may ask a webhook about a stale copy before it asks about the stored object.
    pub fn uncached() -> Self {
        Self::with_flags("--watch-cache=false")
    }

    pub fn with_flags(flags: &str) -> Self {
        let folder = tempfile::tempdir().unwrap().keep();
        let certificate = Certificate::new(&folder, "apiserver");
        let key = rcgen::KeyPair::generate().unwrap();
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]}]});
        for (name, text) in [
            ("accounts.key", key.serialize_pem()),
            ("accounts.pub", key.public_key_pem()),
            (
                "tokens.csv",
                "admin,admin,1,system:masters\ncontrollers,system:kube-controller-manager,2\n"
                    .to_owned(),
            ),
            ("audit.json", audit.to_string()),
        ] {
            fs::write(folder.join(name), text).unwrap();
        }
        let mut cluster = Self {
            port: free_port(),
            etcd_port: free_port(),
            flags: flags.to_owned(),
            agent: certificate.agent(),
            certificate,
            api_server: Mutex::default(),
            others: Vec::new(),
            _cleaner: at_exit("sleep 1; rm -rf", &folder),
            folder,
        };
        let [clients, peers] =
            [cluster.etcd_port, free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={clients} --advertise-client-urls={clients} \
             --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
        );
        cluster.others.push(cluster.spawn("etcd", &flags));
        cluster.start_api_server();
        cluster.write_kubeconfig("admin", "admin");
        let binding = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
            "metadata": {"name": WRITERS}, "subjects": [{"kind": "Group", "name": WRITERS}],
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}});
        cluster.admin().create(&binding).allowed();
        cluster.define(&objects::widget_definition());
        cluster
    }

    /// Installs Tenure, and starts one replica.
    pub fn with_tenure(self) -> (Self, Server) {
        self.install();
        let replica = self.start_replica();
        (self, replica)
    }

    pub fn with_controllers(mut self) -> Self {
        self.write_kubeconfig("controllers", "controllers");
        let flags = format!(
            "--kubeconfig=controllers.kubeconfig --secure-port=0 --leader-elect=false \
             --use-service-account-credentials --controllers={CONTROLLERS}"
        );
        self.others
            .push(self.spawn("kube-controller-manager", &flags));
        found("the controllers", || {
            self.admin().find("serviceaccounts/default")
        });
        self
    }

    pub fn spawn(&self, program: &str, flags: &str) -> Process {
        let mut command = Command::new(tool(program));
        command
            .current_dir(&self.folder)
            .args(flags.split_whitespace())
            .stdout(std::process::Stdio::null());
        Process::start(&mut command, &self.file(&format!("{program}.log")))
    }

    pub fn start_api_server(&self) {
        let usual = format!(
            "--etcd-servers=http://127.0.0.1:{} --secure-port={} --bind-address=127.0.0.1 \
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --tls-cert-file=apiserver.crt \
             --tls-private-key-file=apiserver.key --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --service-cluster-ip-range=10.96.0.0/16 --service-account-issuer=https://127.0.0.1 \
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key \
             --disable-admission-plugins=ServiceAccount --audit-policy-file=audit.json \
             --audit-log-path=apiserver-audit.jsonl",
            self.etcd_port, self.port
        );
        let is_replaced = |flag: &str| {
            self.flags
                .contains(flag.split_inclusive('=').next().unwrap())
        };
        let flags: Vec<_> = usual
            .split_whitespace()
            .filter(|flag| !is_replaced(flag))
            .chain([&*self.flags])
            .collect();
        let flags = flags.join(" ");
        *self.api_server.lock().unwrap() = Some(self.spawn("kube-apiserver", &flags));
        let ready = || {
            self.agent
                .get(format!("https://127.0.0.1:{}/readyz", self.port))
                .call()
        };
        eventually("kube-apiserver", || {
            ready().is_ok_and(|response| response.status() == 200)
        });
        found("the default namespace", || {
            self.admin().find("namespaces/default")
        });
    }

    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    pub fn signal_api_server(&self, name: &str) {
        self.with_api_server(|process| process.signal(name));
    }

    pub fn with_api_server<T>(&self, look: impl FnOnce(&Process) -> T) -> T {
        look(self.api_server.lock().unwrap().as_ref().unwrap())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.file("admin.kubeconfig")
    }

    pub fn write_kubeconfig(&self, name: &str, token: &str) -> PathBuf {
        let cluster = json!({"server": format!("https://127.0.0.1:{}", self.port),
            "certificate-authority-data": BASE64_STANDARD.encode(&self.certificate.pem)});
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}], "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}]});
        let path = self.file(&format!("{name}.kubeconfig"));
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// A program that finds this cluster and no other.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("HOME", &self.folder)
            .env("NO_PROXY", "127.0.0.1");
        command.current_dir(&self.folder);
        command
    }

    pub fn admin(&self) -> Api<'_> {
        self.within("default")
    }

    pub fn within(&self, namespace: &str) -> Api<'_> {
        Api {
            cluster: self,
            user: None,
            namespace: namespace.to_owned(),
        }
    }

    /// Creates a namespace.
    pub fn namespace(&self, name: &str) -> Api<'_> {
        self.admin().create(&objects::namespace(name)).allowed();
        self.within(name)
    }

    /// Creates a CRD, and waits until its resource is served.
    pub fn define(&self, definition: &Value) {
        self.admin().apply("lab", definition).allowed();
        let target = format!(
            "customresourcedefinitions/{}",
            definition["metadata"]["name"].as_str().unwrap()
        );
        eventually("the CRD", || {
            objects::condition(&self.admin().get(&target), "Established")["status"] == "True"
        });
    }

    /// Runs `tenure install`. No pod can start here, so [`Self::replica`] stands in for one.
    pub fn install(&self) {
        run(self.command(super::binary()).arg("install")).succeeded();
    }

    /// Adds the role that `docs/install.md` shows. It takes the controllers.
    pub fn let_tenure_read(&self, group: &str, resource: &str) {
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
            "metadata": {"name": format!("tenure-{resource}"), "labels": {"tenure.dev/aggregate-to-parents": "true"}},
            "rules": [{"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "watch"]}]});
        self.admin().create(&role).allowed();
    }

    /// A server with the shipped ServiceAccount's rights, which registers the URL of
    /// `registered_port`.
    pub fn replica(&self, port: u16, registered_port: u16) -> Server {
        self.replica_with(port, registered_port, &[])
    }

    pub fn replica_with(&self, port: u16, registered_port: u16, flags: &[&str]) -> Server {
        self.serve(
            port,
            &[
                &[&*format!("--url=https://127.0.0.1:{registered_port}")],
                flags,
            ]
            .concat(),
        )
    }

    /// Without `--url`, it registers its Service.
    pub fn serve(&self, port: u16, flags: &[&str]) -> Server {
        let request =
            json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        let token = self.within("tenure-system").send(
            "POST",
            "serviceaccounts/tenure/token",
            "json",
            &request,
        );
        let kubeconfig = self.write_kubeconfig(
            &format!("{port}"),
            token.allowed()["status"]["token"].as_str().unwrap(),
        );
        let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
        Server::spawn(port, &[&[&kubeconfig, "--register"], flags].concat(), None)
    }

    /// A ready replica that registers its own URL.
    pub fn start_replica(&self) -> Server {
        let port = free_port();
        self.replica(port, port).ready()
    }

    /// The path, with its token, at which the API server calls the webhook whose name starts with
    /// `prefix`.
    pub fn registered_path(&self, prefix: &str) -> String {
        let configurations = ["validating", "mutating"].map(|kind| {
            self.admin()
                .get(&format!("{kind}webhookconfigurations/tenure"))
        });
        let mut webhooks = configurations
            .iter()
            .flat_map(|configuration| configuration["webhooks"].as_array().unwrap());
        let webhook = webhooks
            .find(|webhook| webhook["name"].as_str().unwrap().starts_with(prefix))
            .unwrap();
        webhook["clientConfig"]["url"]
            .as_str()
            .unwrap()
            .splitn(4, '/')
            .last()
            .unwrap()
            .to_owned()
    }

    /// Applies a policy, and waits until it is `Ready`.
    pub fn adopt(&self, policy: &Value) {
        let applied = self.admin().apply("lab", policy).allowed();
        let target = format!(
            "ownershippolicies/{}",
            applied["metadata"]["name"].as_str().unwrap()
        );
        eventually("the policy to be Ready", || {
            let ready = objects::condition(&self.admin().get(&target), "Ready");
            ready["status"] == "True"
                && ready["observedGeneration"] == applied["metadata"]["generation"]
        });
    }

    /// Sends every write in the namespaces that `selector` picks to `server`, with no filter.
    pub fn register_by_hand(&self, name: &str, server: &Server, selector: &Value) {
        for (kind, route) in [("Mutating", "mutate"), ("Validating", "validate")] {
            let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"], "operations": ["*"]});
            let client = json!({"url": server.url(route), "caBundle": BASE64_STANDARD.encode(&server.certificate.pem)});
            let webhook = json!({"name": format!("{name}.example.com"), "admissionReviewVersions": ["v1"],
                "sideEffects": "NoneOnDryRun", "rules": [rule], "clientConfig": client, "namespaceSelector": selector,
                "matchConditions": [{"name": "namespaced", "expression": "has(request.namespace)"}]});
            let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1",
                "kind": format!("{kind}WebhookConfiguration"), "metadata": {"name": name}, "webhooks": [webhook]});
            self.admin().apply("lab", &configuration).allowed();
        }
    }

    /// How many writes the API server has been sent under this field manager name.
    pub fn writes_as(&self, field_manager: &str) -> usize {
        // The log is written after the answer, so a later write shows that it is complete.
        let marker = format!("marker-{}", fastrand::u64(..));
        self.admin()
            .apply(&marker, &objects::config_map(&marker, &json!({})))
            .allowed();
        let log = || {
            fs::read_to_string(self.file("apiserver-audit.jsonl"))
                .ok()
                .filter(|log| log.contains(&marker))
        };
        found("the audit log", log)
            .matches(&format!("fieldManager={field_manager}\""))
            .count()
    }
}
