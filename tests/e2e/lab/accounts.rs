//! The accounts that real tools run as: each with a token, and only the rights that it is given.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Api, Cluster};

pub struct Account<'c> {
    /// The administrator, in the account's namespace.
    pub(super) home: Api<'c>,
    name: String,
    pub kubeconfig: PathBuf,
}

impl Cluster {
    /// Creates a ServiceAccount, and its namespace if need be.
    pub fn account(&self, namespace: &str, name: &str) -> Account<'_> {
        let home = self.within(namespace);
        home.apply("lab", &super::objects::namespace(namespace))
            .allowed();
        home.create(
            &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}),
        )
        .allowed();
        let request =
            json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        let token = home
            .send(
                "POST",
                &format!("serviceaccounts/{name}/token"),
                "json",
                &request,
            )
            .allowed();
        let kubeconfig = self.write_kubeconfig(
            &format!("{namespace}.{name}"),
            token["status"]["token"].as_str().unwrap(),
        );
        Account {
            home,
            name: name.to_owned(),
            kubeconfig,
        }
    }
}

impl Account<'_> {
    /// As a policy or a binding names it.
    pub fn subject(&self) -> Value {
        json!({"kind": "ServiceAccount", "namespace": self.home.namespace, "name": self.name})
    }

    pub fn user(&self) -> String {
        format!(
            "system:serviceaccount:{}:{}",
            self.home.namespace, self.name
        )
    }

    /// Binds it to the built-in role `admin` there.
    pub fn administering(self, namespace: &str) -> Self {
        let bindings =
            format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings");
        self.home
            .send(
                "POST",
                &bindings,
                "json",
                &self.binding("RoleBinding", "admin"),
            )
            .allowed();
        self
    }

    /// Binds it to a ClusterRole of its own, with `rules`.
    pub fn allowed_to(self, rules: &Value) -> Self {
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
            "metadata": {"name": self.name}, "rules": rules});
        self.home.create(&role).allowed();
        self.home
            .create(&self.binding("ClusterRoleBinding", &self.name))
            .allowed();
        self
    }

    fn binding(&self, kind: &str, role: &str) -> Value {
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": self.name},
            "subjects": [self.subject()], "roleRef": {"kind": "ClusterRole", "name": role}})
    }
}
