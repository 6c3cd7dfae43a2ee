//! Finding the namespace that Tenure runs in, however it was installed.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::manifests::NAME;

/// Nothing if Tenure is not installed, or the user may not see where.
pub(crate) async fn namespace(client: &Client) -> Option<String> {
    let bindings = Api::<ClusterRoleBinding>::all(client.clone());
    if let Ok(binding) = bindings.get_opt(NAME).await {
        return binding?
            .subjects?
            .into_iter()
            .find_map(|subject| subject.namespace);
    }
    // The `view` role shows no bindings, but it does show accounts.
    let ours = ListParams::default()
        .labels(&format!("app.kubernetes.io/name={NAME}"))
        .fields(&format!("metadata.name={NAME}"));
    let accounts = Api::<ServiceAccount>::all(client.clone())
        .list_metadata(&ours)
        .await
        .ok()?;
    accounts.iter().find_map(ResourceExt::namespace)
}

/// Whether Tenure is installed in `namespace`, or runs elsewhere with its state there.
pub(crate) async fn is_in(client: &Client, namespace: &str) -> Result<bool, kube::Error> {
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
    if accounts.get_metadata_opt(NAME).await?.is_some() {
        return Ok(true);
    }
    let leases = Api::<Lease>::namespaced(client.clone(), namespace);
    Ok(leases.get_metadata_opt(NAME).await?.is_some())
}
