//! Writing one webhook configuration, beside whoever else writes to it.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::live::{LiveConfiguration, is_tenures, name_of, webhooks_of};
use super::purpose::Purpose;
use crate::install::manifests::NAME;
use crate::k8s::{FIELD_MANAGER, has_code};
use crate::kit::declare::{Applied, ApplyError, Declaration, apply};
use crate::policy::ConflictPolicy::{Defer, Override};
use crate::verdict::Suspended;

/// etcd takes 1.5 MiB by default, and a dry run does not find that out.
const MAX_BYTES: usize = 1 << 20;

pub(super) fn size_of(webhooks: &[Value]) -> usize {
    webhooks
        .iter()
        .map(|webhook| webhook.to_string().len())
        .sum()
}

/// Whether every webhook's `caBundle` has `bundle` in it.
pub(super) fn trusts(configuration: &DynamicObject, bundle: &str) -> bool {
    webhooks_of(configuration).iter().all(|webhook| {
        let encoded = webhook
            .pointer("/clientConfig/caBundle")
            .and_then(Value::as_str)
            .unwrap_or_default();
        let stored = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        String::from_utf8_lossy(&stored).contains(bundle.trim())
    })
}

fn owning_role(configuration: &DynamicObject) -> Option<&OwnerReference> {
    configuration
        .owner_references()
        .iter()
        .find(|owner| owner.kind == "ClusterRole" && owner.name == NAME)
}

fn is_retired(webhook: &Value, wanted: &[Value]) -> bool {
    is_tenures(webhook)
        && wanted
            .iter()
            .all(|wanted| name_of(wanted) != name_of(webhook))
}

impl LiveConfiguration {
    /// Why the API server would refuse `webhooks`, if it would.
    pub(super) async fn refusal(&self, webhooks: &[Value]) -> Result<Option<String>, kube::Error> {
        if size_of(webhooks) > MAX_BYTES {
            return Ok(Some(
                "the webhook configuration would be larger than 1 MiB".to_owned(),
            ));
        }
        let whole = json!({
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "metadata": {"name": NAME},
            "webhooks": webhooks,
        });
        // A merge patch replaces the list, so what others have added to it plays no part.
        let patch = if self.get().is_some() {
            Patch::Merge(whole)
        } else {
            Patch::Apply(whole)
        };
        let dry_run = PatchParams::apply(FIELD_MANAGER).dry_run();
        match self.api.patch(NAME, &dry_run, &patch).await {
            Ok(_) => Ok(None),
            Err(kube::Error::Api(status)) if [400, 413, 422].contains(&status.code) => {
                Ok(Some(status.message))
            }
            Err(error) => Err(error),
        }
    }

    /// Webhooks that are no longer wanted go only once the API server has stored those that replace
    /// them.
    pub(super) async fn write(&self, client: &Client, wanted: &[Value]) -> Result<DynamicObject> {
        let applied = match self.declare(client, wanted, false).await {
            // An apply cannot remove a webhook of which another manager owns a field, and what it
            // leaves is invalid.
            Err(ApplyError::Api(error)) if has_code(&error, 422) => {
                self.declare(client, wanted, true).await?
            }
            result => result?,
        };
        let written = applied.or_refused()?.context("nothing was written")?;
        self.remove_retired(written, wanted).await
    }

    async fn remove_retired(
        &self,
        written: DynamicObject,
        wanted: &[Value],
    ) -> Result<DynamicObject> {
        let kept: Vec<_> = webhooks_of(&written)
            .iter()
            .filter(|webhook| !is_retired(webhook, wanted))
            .collect();
        if kept.len() == webhooks_of(&written).len() {
            return Ok(written);
        }
        let patch =
            json!({"metadata": {"resourceVersion": written.resource_version()}, "webhooks": kept});
        let parameters = PatchParams::apply(FIELD_MANAGER);
        let patched = self
            .api
            .patch(NAME, &parameters, &Patch::Merge(patch))
            .await?;
        Ok(patched)
    }

    async fn declare(
        &self,
        client: &Client,
        wanted: &[Value],
        keeps_retired: bool,
    ) -> Result<Applied<DynamicObject>, ApplyError> {
        // A configuration that no installer made belongs to Tenure's role, and is collected with
        // it.
        let roles = Api::<ClusterRole>::all(client.clone());
        let role = if self.get().is_none() {
            roles.get_opt(NAME).await?
        } else {
            None
        };
        let applied = apply(&self.api, NAME, |live| {
            let owner = match live {
                Some(live) => owning_role(live).cloned(),
                None => role.as_ref().and_then(|role| role.owner_ref(&())),
            };
            let mut webhooks: Vec<_> = wanted.iter().collect();
            if keeps_retired && let Some(live) = live {
                let registered = webhooks_of(live).iter();
                webhooks.extend(registered.filter(|webhook| is_retired(webhook, wanted)));
            }
            let fields = json!({
                "apiVersion": self.resource.api_version,
                "kind": self.resource.kind,
                "metadata": {"ownerReferences": owner.map(|owner| [owner])},
                "webhooks": webhooks,
            });
            let declaration = Declaration::new(FIELD_MANAGER, fields)
                .policy("metadata.ownerReferences".parse()?, Override)
                .policy("webhooks".parse()?, Override)
                .policy("webhooks[*].clientConfig.caBundle".parse()?, Defer)
                .policy("webhooks[*].namespaceSelector".parse()?, Defer);
            Ok(Some(declaration))
        });
        applied.await
    }
}

/// Makes the fail-closed webhooks fail open for a suspension, or closed again after one. The leader
/// does the same, but there may be none. Says whether that changed any.
pub(crate) async fn set_suspended(
    client: &Client,
    suspended: Suspended,
) -> Result<bool, kube::Error> {
    let api = Api::<ValidatingWebhookConfiguration>::all(client.clone());
    let Some(live) = api.get_opt(NAME).await? else {
        return Ok(false);
    };
    let mut changes = Vec::new();
    for webhook in live.webhooks.iter().flatten() {
        let Some(purpose) = Purpose::failing_closed(&webhook.name) else {
            continue;
        };
        let wanted = purpose.failure_policy(suspended);
        if webhook.failure_policy.as_deref() != Some(wanted) {
            changes.push(json!({"name": webhook.name, "failurePolicy": wanted}));
        }
    }
    if changes.is_empty() {
        return Ok(false);
    }
    let patch =
        json!({"metadata": {"resourceVersion": live.resource_version()}, "webhooks": changes});
    let parameters = PatchParams::apply(FIELD_MANAGER);
    api.patch(NAME, &parameters, &Patch::Strategic(patch))
        .await?;
    Ok(true)
}
