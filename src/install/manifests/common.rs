//! The names, parameters and labels that the objects share.

use serde_json::{Value, json};

/// The name of nearly everything.
pub(crate) const NAME: &str = "tenure";
pub(crate) const SECRET: &str = "tenure-tls";
pub(crate) const INJECT_CA: &str = "cert-manager.io/inject-ca-from";
/// A leader of 59b74db takes the tokens out of the registration if the pods that replace it lack
/// this label.
pub(crate) const PRIVATE_PATHS: &str = "tenure.dev/private-paths";
/// Selects what `tenure install` made.
pub(crate) const INSTALLED: &str =
    "app.kubernetes.io/name=tenure,app.kubernetes.io/managed-by=tenure";

pub(super) const CERT_MANAGER_SECRET: &str = "tenure-cert-manager";

pub(crate) struct Parameters {
    pub(crate) namespace: String,
    pub(crate) image: String,
    pub(crate) replicas: u16,
    /// To use in place of Tenure's own CA.
    pub(crate) issuer: Option<IssuerRef>,
}

/// A cert-manager issuer.
pub(crate) struct IssuerRef {
    pub(crate) kind: String,
    pub(crate) name: String,
}

pub(super) fn object(
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
    name: &str,
    body: &Value,
) -> Value {
    let labels = json!({"app.kubernetes.io/name": NAME, "app.kubernetes.io/managed-by": NAME});
    let mut object = json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
    });
    json_patch::merge(&mut object, body);
    object
}
