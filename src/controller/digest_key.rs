//! Sharing the key of the digests that Tenure keeps on Secrets. It lies beside the certificates.

use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use super::Replica;
use crate::install::manifests::SECRET;
use crate::json::Json;
use crate::k8s::collection::{Collection, decode};
use crate::k8s::watch::{Watch, WatchCache};
use crate::verdict::DigestKey;

const KEY: &str = "digest.key";
/// Not the one that applies the certificates, which would remove it.
const FIELD_MANAGER: &str = "tenure-digest-key";

pub(super) struct SharedDigestKey {
    api: Api<Secret>,
    stored: WatchCache<DigestKey>,
    replica: Arc<dyn Replica>,
}

fn read(secret: Json<'_>) -> Option<DigestKey> {
    let ByteString(bytes) = decode::<Secret>(secret)?.data?.remove(KEY)?;
    bytes.try_into().ok().map(DigestKey)
}

impl SharedDigestKey {
    /// Gives the replica the stored key from now on.
    pub(super) fn follow(client: &Client, namespace: &str, replica: Arc<dyn Replica>) -> Self {
        let follower = Arc::clone(&replica);
        let watch = Watch::new(
            Collection::of::<Secret>(client, Some(namespace)).named(SECRET),
            read,
        );
        let watch = watch.telling(move |seen| {
            if let Some(key) = seen.ok().and_then(|store| store.all().pop()) {
                follower.set_digest_key(key);
            }
        });
        Self {
            api: Api::namespaced(client.clone(), namespace),
            stored: watch.start(),
            replica,
        }
    }

    /// For the leader. It stores the key that it last saw, so digests stay valid if the Secret is
    /// deleted.
    pub(super) async fn store_if_missing(&self) -> Result<()> {
        if !self.stored.is_current() || !self.stored.all().is_empty() {
            return Ok(());
        }
        let key = ByteString(self.replica.digest_key().0.to_vec());
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": SECRET},
            "data": {KEY: key},
        });
        let parameters = PatchParams::apply(FIELD_MANAGER).force();
        self.api
            .patch_metadata(SECRET, &parameters, &Patch::Apply(secret))
            .await
            .with_context(|| format!("cannot write the Secret {SECRET}"))?;
        Ok(())
    }
}
