//! The Secret in which all replicas share their certificates.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::Replica;
use super::authority::{CertificateInfo, KeyedCertificate};
use super::rotation::{Certificates, Situation};
use crate::fields::FieldPath;
use crate::install::manifests::SECRET;
use crate::k8s::FIELD_MANAGER;
use crate::k8s::collection::{Collection, decode};
use crate::k8s::watch::{Store, Watch};
use crate::kit::declare::{Declaration, apply};
use crate::policy::ConflictPolicy;

/// Giving this annotation a new value replaces the CA.
const ROTATE: &str = "tenure.dev/rotate";
/// The key that remembers the last value acted on.
const ROTATED_FOR: &str = "rotated-for";

fn text(secret: &Secret, key: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok()
}

/// Checking the keys is slow and this runs at every tick, so those that are `known` to be good are not checked again.
fn read(secret: &Secret, known: Option<&Certificates>) -> Option<Certificates> {
    let pair = |name: &str| {
        let (certificate, key) = (
            text(secret, &format!("{name}.crt"))?,
            text(secret, &format!("{name}.key"))?,
        );
        Some(KeyedCertificate { certificate, key })
    };
    let stored = Certificates {
        authority: pair("ca")?,
        serving: pair("tls")?,
    };
    (known == Some(&stored) || (stored.authority.is_whole() && stored.serving.is_whole()))
        .then_some(stored)
}

pub(super) struct SharedSecret {
    api: Api<Secret>,
    mirror: Store<Secret>,
    hosts: Vec<String>,
    /// What to carry on from if the Secret is deleted or damaged, so that calls go on working.
    last_good: Option<Certificates>,
}

impl SharedSecret {
    /// Serves with what the Secret holds from now on.
    pub(super) fn follow(
        client: &Client,
        namespace: &str,
        hosts: Vec<String>,
        replica: Arc<dyn Replica>,
    ) -> Self {
        let api = Api::<Secret>::namespaced(client.clone(), namespace);
        let watch = Watch::new(
            Collection::of::<Secret>(client, Some(namespace)).named(SECRET),
            decode::<Secret>,
        );
        let watch = watch.telling(move |seen| {
            let Some(certificates) = seen.ok().and_then(|store| read(store.all().first()?, None))
            else {
                return;
            };
            match replica.serve_with(&certificates.serving) {
                Ok(()) => {
                    let expires = CertificateInfo::of(certificates.serving.certificate.as_bytes())
                        .map(|info| info.expires);
                    tracing::info!(
                        expires = expires.ok().map(tracing::field::display),
                        "loaded the serving certificate"
                    );
                }
                Err(error) => {
                    tracing::error!(
                        error = format!("{error:#}"),
                        "cannot serve with the Secret's certificate"
                    );
                }
            }
        });
        Self {
            api,
            mirror: watch.start(),
            hosts,
            last_good: None,
        }
    }

    /// Notes the Secret's state, as every replica should in case it has to lead.
    pub(super) fn remember(&mut self) {
        let stored = self
            .mirror
            .all()
            .first()
            .and_then(|secret| read(secret, self.last_good.as_ref()));
        self.last_good = stored.or(self.last_good.take());
    }

    pub(super) fn last_bundle(&mut self) -> Option<String> {
        self.remember();
        self.last_good
            .as_ref()
            .map(|certificates| certificates.authority.certificate.clone())
    }

    /// Makes the next move of a rotation if one is due, and gives the CA bundle. `trusted` is the
    /// bundle that the API server has had for long enough.
    pub(super) async fn advance(&mut self, trusted: Option<&str>) -> Result<String> {
        let cached = self.mirror.all().pop();
        let (mut certificates, declaration) = self.next(cached.as_deref(), trusted)?;
        if declaration.is_some() {
            let applied = apply(&self.api, SECRET, |secret| {
                let (next, declaration) = self.next(secret, trusted)?;
                certificates = next;
                Ok(declaration)
            });
            applied.await?.or_refused()?;
        }
        Ok(self
            .last_good
            .insert(certificates)
            .authority
            .certificate
            .clone())
    }

    /// What the Secret should hold, and the write that it takes, if any.
    fn next(
        &self,
        secret: Option<&Secret>,
        trusted: Option<&str>,
    ) -> Result<(Certificates, Option<Declaration>)> {
        let (now, stored) = (
            Timestamp::now(),
            secret.and_then(|secret| read(secret, self.last_good.as_ref())),
        );
        let request = secret.and_then(|secret| secret.annotations().get(ROTATE));
        let is_requested = request.is_some()
            && request.cloned() != secret.and_then(|secret| text(secret, ROTATED_FOR));
        let next = match stored.clone().or_else(|| self.last_good.clone()) {
            None => Certificates::new(&self.hosts, now)?,
            Some(current) => {
                let bundle_is_trusted = trusted == Some(&current.authority.certificate);
                current.advanced(&Situation {
                    now,
                    hosts: &self.hosts,
                    bundle_is_trusted,
                    rotation_is_forced: is_requested || stored.is_none(),
                })?
            }
        };
        if stored.as_ref() == Some(&next) {
            return Ok((next, None));
        }
        let bytes = |text: &String| ByteString(text.clone().into_bytes());
        let Certificates { authority, serving } = &next;
        let data = json!({"ca.crt": bytes(&authority.certificate), "ca.key": bytes(&authority.key),
            "tls.crt": bytes(&serving.certificate), "tls.key": bytes(&serving.key), ROTATED_FOR: request.map(bytes)});
        let declaration = Declaration::new(
            FIELD_MANAGER,
            json!({"apiVersion": "v1", "kind": "Secret", "data": data}),
        );
        Ok((
            next,
            Some(declaration.policy(FieldPath::of_fields(["data"]), ConflictPolicy::Override)),
        ))
    }
}
