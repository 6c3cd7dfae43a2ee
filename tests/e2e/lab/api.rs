//! Calls to the API server, as one user in one namespace.

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use ureq::http::Request;

use super::Cluster;

/// Everyone in this group may do anything, so that only Tenure refuses.
pub(super) const WRITERS: &str = "writers";

#[derive(Clone)]
pub struct Api<'c> {
    pub(super) cluster: &'c Cluster,
    pub(super) user: Option<String>,
    pub namespace: String,
}

#[derive(Debug)]
#[must_use]
pub struct Reply {
    pub status: u16,
    pub body: Value,
    pub warnings: String,
}

impl Reply {
    pub fn is_allowed(&self) -> bool {
        self.status < 300
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    #[track_caller]
    pub fn allowed(self) -> Value {
        assert!(self.is_allowed(), "{}", self.body);
        self.body
    }

    /// Allowed, and with no warning.
    #[track_caller]
    pub fn passed(self) -> Value {
        assert_eq!(self.warnings, "");
        self.allowed()
    }

    #[track_caller]
    pub fn warned(self, phrases: &[&str]) -> Value {
        assert!(
            phrases.iter().all(|phrase| self.warnings.contains(phrase)),
            "{phrases:?} are not in {self:?}"
        );
        self.allowed()
    }

    #[track_caller]
    pub fn denied(self, phrases: &[&str]) -> String {
        assert!(
            self.status == 403 && self.message().contains("denied the request"),
            "{}",
            self.body
        );
        assert!(
            phrases.iter().all(|phrase| self.message().contains(phrase)),
            "{phrases:?}: {}",
            self.message()
        );
        self.message().to_owned()
    }
}

/// The API path of a resource, and whether it is namespaced.
fn served_at(resource: &str) -> (&'static str, bool) {
    match resource {
        "deployments" | "replicasets" | "statefulsets" => ("apis/apps/v1", true),
        "jobs" => ("apis/batch/v1", true),
        "leases" => ("apis/coordination.k8s.io/v1", true),
        "widgets" | "gadgets" | "greetings" | "databases" | "backups" => {
            ("apis/example.com/v1", true)
        }
        "providers" | "providerrevisions" => ("apis/example.com/v1", false),
        "applications" | "applicationsets" => ("apis/argoproj.io/v1alpha1", true),
        "horizontalpodautoscalers" => ("apis/autoscaling/v2", true),
        "kustomizations" => ("apis/kustomize.toolkit.fluxcd.io/v1", true),
        "routes" => ("apis/gateway.example.com/v1", true),
        "resourcegroups" => ("apis/kpt.dev/v1alpha1", true),
        "namespaces" | "persistentvolumes" => ("api/v1", false),
        "ownershippolicies" => ("apis/tenure.dev/v1alpha1", false),
        "unlocks" | "ownershipexceptions" => ("apis/tenure.dev/v1alpha1", true),
        "roles" => ("apis/rbac.authorization.k8s.io/v1", true),
        "customresourcedefinitions" => ("apis/apiextensions.k8s.io/v1", false),
        _ if resource.starts_with("clusterrole") => ("apis/rbac.authorization.k8s.io/v1", false),
        _ if resource.starts_with("validating") || resource.starts_with("mutating") => {
            ("apis/admissionregistration.k8s.io/v1", false)
        }
        _ => ("api/v1", true),
    }
}

fn resource_of(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    kind.strip_suffix('y')
        .map_or_else(|| format!("{kind}s"), |stem| format!("{stem}ies"))
}

/// A `target` is `RESOURCE[/NAME[/SUBRESOURCE]][?QUERY]`, or a whole path.
impl Api<'_> {
    pub fn by(&self, user: &str) -> Self {
        Self {
            user: Some(user.to_owned()),
            ..self.clone()
        }
    }

    /// Fails only if the API server cannot be reached.
    pub fn try_send(
        &self,
        method: &str,
        target: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> Option<Reply> {
        let (root, is_namespaced) = served_at(target.split(['/', '?']).next().unwrap());
        let scope = if is_namespaced {
            format!("namespaces/{}/", self.namespace)
        } else {
            String::new()
        };
        let path = if target.starts_with('/') {
            target.to_owned()
        } else {
            format!("/{root}/{scope}{target}")
        };
        let url = format!("https://127.0.0.1:{}{path}", self.cluster.port);
        let identity = self.user.iter().flat_map(|user| {
            [
                ("Impersonate-User", &**user),
                ("Impersonate-Group", WRITERS),
            ]
        });
        let request = Request::builder()
            .method(method)
            .uri(url)
            .header("Authorization", "Bearer admin");
        let request = identity
            .chain(headers.iter().copied())
            .fold(request, |all, (name, value)| all.header(name, value));
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let mut response = self.cluster.agent.run(request.body(body).unwrap()).ok()?;
        let warnings = response
            .headers()
            .get_all("Warning")
            .iter()
            .map(|warning| warning.to_str().unwrap())
            .collect();
        let body =
            serde_json::from_reader(std::io::BufReader::new(response.body_mut().as_reader()))
                .ok()?;
        Some(Reply {
            status: response.status().as_u16(),
            body,
            warnings,
        })
    }

    pub fn send(&self, method: &str, target: &str, content_type: &str, body: &Value) -> Reply {
        let content_type = format!("application/{content_type}");
        self.try_send(method, target, &[("Content-Type", &content_type)], body)
            .expect("the API server is away")
    }

    pub fn find(&self, target: &str) -> Option<Value> {
        self.try_send("GET", target, &[], &Value::Null)
            .filter(Reply::is_allowed)
            .map(|reply| reply.body)
    }

    /// Whether the object is there, and not being deleted.
    pub fn has(&self, target: &str) -> bool {
        self.find(target)
            .is_some_and(|object| object["metadata"]["deletionTimestamp"].is_null())
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Value {
        self.send("GET", target, "json", &Value::Null).allowed()
    }

    pub fn create(&self, object: &Value) -> Reply {
        self.send("POST", &resource_of(object), "json", object)
    }

    pub fn replace(&self, target: &str, object: &Value) -> Reply {
        self.send("PUT", target, "json", object)
    }

    /// A forced server-side apply. More of the query may follow `manager`.
    pub fn apply(&self, manager: &str, object: &Value) -> Reply {
        let name = object["metadata"]["name"].as_str().unwrap();
        let target = format!(
            "{}/{name}?force=true&fieldManager={manager}",
            resource_of(object)
        );
        self.send("PATCH", &target, "apply-patch+yaml", object)
    }

    /// A merge patch, or a JSON patch if it is a list.
    pub fn patch(&self, target: &str, patch: &Value) -> Reply {
        self.send(
            "PATCH",
            target,
            if patch.is_array() {
                "json-patch+json"
            } else {
                "merge-patch+json"
            },
            patch,
        )
    }

    pub fn annotate(&self, target: &str, annotations: &Value) -> Reply {
        self.patch(target, &json!({"metadata": {"annotations": annotations}}))
    }

    pub fn scale(&self, target: &str, field_manager: &str, replicas: u32) -> Reply {
        self.patch(
            &format!("{target}/scale?fieldManager={field_manager}"),
            &json!({"spec": {"replicas": replicas}}),
        )
    }

    pub fn delete(&self, target: &str) -> Reply {
        self.send("DELETE", target, "json", &Value::Null)
    }

    /// Waits until Tenure has seen enough to refuse a dry run of this deletion.
    #[track_caller]
    pub fn await_the_guard_of(&self, target: &str) {
        super::eventually(&format!("the guard of {target}"), || {
            self.delete(&format!("{target}?dryRun=All")).status == 403
        });
    }

    /// The user's client for the library.
    pub async fn client(&self) -> kube::Client {
        let kubeconfig = Kubeconfig::read_from(self.cluster.kubeconfig()).unwrap();
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .unwrap();
        config.proxy_url = None;
        config.default_namespace.clone_from(&self.namespace);
        config.auth_info.impersonate.clone_from(&self.user);
        config.auth_info.impersonate_groups = self.user.as_ref().map(|_| vec![WRITERS.to_owned()]);
        tenure::kit::connect(config).unwrap()
    }

    /// The user's `kubectl`.
    pub fn kubectl(&self, arguments: &[&str]) -> std::process::Command {
        let mut kubectl = self.cluster.command(super::tool("kubectl"));
        kubectl
            .args(["-n", &self.namespace])
            .args(arguments)
            .args(self.impersonation());
        kubectl
    }

    /// The user's `tenure`.
    pub fn tenure(&self, arguments: &[&str]) -> std::process::Command {
        let mut tenure = self.cluster.command(super::binary());
        tenure
            .args(arguments)
            .args(["-n", &self.namespace])
            .args(self.impersonation());
        tenure
    }

    fn impersonation(&self) -> impl Iterator<Item = &str> {
        self.user
            .iter()
            .flat_map(|user| ["--as", user, "--as-group", WRITERS])
    }
}
