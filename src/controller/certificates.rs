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
use crate::k8s::watch::{Watch, WatchCache};
use crate::kit::declare::{Declaration, apply};
use crate::policy::ConflictPolicy;

/// Giving this annotation a new value replaces the CA.
const ROTATE: &str = "tenure.dev/rotate";
/// The key that remembers the last value acted on.
const ROTATED_FOR: &str = "rotated-for";

fn text(secret: &Secret, key: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok()
}

fn keyed_certificate(secret: &Secret, name: &str) -> Option<KeyedCertificate> {
    Some(KeyedCertificate {
        certificate: text(secret, &format!("{name}.crt"))?,
        key: text(secret, &format!("{name}.key"))?,
    })
}

/// Checking the keys is slow and this runs at every tick, so those that are `known` to be good are
/// not checked again.
fn read(secret: &Secret, known: Option<&Certificates>) -> Option<Certificates> {
    let stored = Certificates {
        authority: keyed_certificate(secret, "ca")?,
        serving: keyed_certificate(secret, "tls")?,
    };
    let is_good =
        known == Some(&stored) || (stored.authority.is_whole() && stored.serving.is_whole());
    is_good.then_some(stored)
}

fn serve_with(replica: &dyn Replica, serving: &KeyedCertificate) {
    match replica.serve_with(serving) {
        Ok(()) => {
            let info = CertificateInfo::of(serving.certificate.as_bytes()).ok();
            let expires = info.map(|info| tracing::field::display(info.expires));
            tracing::info!(expires, "loaded the serving certificate");
        }
        Err(error) => {
            tracing::error!(
                error = format!("{error:#}"),
                "cannot serve with the Secret's certificate"
            );
        }
    }
}

/// `rotated_for` is the value of the `ROTATE` annotation that these certificates answer.
fn declaration_of(certificates: &Certificates, rotated_for: Option<&str>) -> Declaration {
    let Certificates { authority, serving } = certificates;
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "data": {
            "ca.crt": bytes(&authority.certificate),
            "ca.key": bytes(&authority.key),
            "tls.crt": bytes(&serving.certificate),
            "tls.key": bytes(&serving.key),
            ROTATED_FOR: rotated_for.map(bytes),
        },
    });
    Declaration::new(FIELD_MANAGER, secret)
        .policy(FieldPath::of_fields(["data"]), ConflictPolicy::Override)
}

fn bytes(text: &str) -> ByteString {
    ByteString(text.as_bytes().to_vec())
}

pub(super) struct SharedSecret {
    api: Api<Secret>,
    mirror: WatchCache<Secret>,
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
            if let Ok(store) = seen
                && let Some(secret) = store.all().first()
                && let Some(certificates) = read(secret, None)
            {
                serve_with(&*replica, &certificates.serving);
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
        if let Some(secret) = self.mirror.all().first()
            && let Some(stored) = read(secret, self.last_good.as_ref())
        {
            self.last_good = Some(stored);
        }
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
        let bundle = certificates.authority.certificate.clone();
        self.last_good = Some(certificates);
        Ok(bundle)
    }

    /// What the Secret should hold, and the write that it takes, if any.
    fn next(
        &self,
        secret: Option<&Secret>,
        trusted: Option<&str>,
    ) -> Result<(Certificates, Option<Declaration>)> {
        let now = Timestamp::now();
        let stored = secret.and_then(|secret| read(secret, self.last_good.as_ref()));
        let request = secret.and_then(|secret| secret.annotations().get(ROTATE));
        let last_request = secret.and_then(|secret| text(secret, ROTATED_FOR));
        let is_requested = request.is_some() && request != last_request.as_ref();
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
        let declaration = declaration_of(&next, request.map(String::as_str));
        Ok((next, Some(declaration)))
    }
}
