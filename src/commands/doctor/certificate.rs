//! Whether the API server will trust the certificate that the replicas serve.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::Value;

use super::{Diagnosis, Facts, Status};
use crate::controller::authority::CertificateInfo;
use crate::policy::Glob;

fn certificates_in(pem: &[u8]) -> Vec<CertificateInfo> {
    let pem = String::from_utf8_lossy(pem);
    pem.split_inclusive("-----END CERTIFICATE-----")
        .filter_map(|one| CertificateInfo::of(one.as_bytes()).ok())
        .collect()
}

/// The name that the API server asks for.
fn host_of(webhook: &Value) -> Option<String> {
    let text = |key: &str| {
        webhook
            .pointer(&format!("/clientConfig/{key}"))
            .and_then(Value::as_str)
    };
    match text("url") {
        Some(url) => Some(
            url.parse::<http::Uri>()
                .ok()?
                .host()?
                .trim_matches(['[', ']'])
                .to_owned(),
        ),
        None => Some(format!(
            "{}.{}.svc",
            text("service/name")?,
            text("service/namespace")?
        )),
    }
}

/// By names alone. The write that `doctor` sends tries the signatures.
fn trusts(webhook: &Value, chain: &[CertificateInfo]) -> bool {
    let bundle = webhook
        .pointer("/clientConfig/caBundle")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let roots = certificates_in(&BASE64_STANDARD.decode(bundle).unwrap_or_default());
    roots
        .iter()
        .any(|root| chain.iter().any(|link| link.issuer == root.subject))
}

impl Facts {
    pub(super) fn serving_certificate(&self, now: Timestamp) -> Result<Diagnosis, &String> {
        let (secret, pem) = self.certificate.as_ref()?;
        let chain = certificates_in(pem.as_deref().unwrap_or_default());
        let Some(CertificateInfo {
            issued,
            expires,
            hosts,
            issuer,
            ..
        }) = chain.first()
        else {
            // A server outside the cluster may have a certificate of its own.
            let is_elsewhere = self
                .webhooks()
                .any(|webhook| webhook.pointer("/clientConfig/url").is_some());
            let status = if is_elsewhere && pem.is_none() {
                Status::Warning
            } else {
                Status::Failed
            };
            return Ok(status
                .because(format!("there is no certificate in the Secret {secret}"))
                .help(self.logs()));
        };
        let is_named = |host: &String| hosts.iter().any(|name| Glob::new(name).matches(host));
        let until = expires.strftime("%F");
        Ok(if *expires < now {
            Status::Failed
                .because(format!(
                    "the certificate in the Secret {secret} expired on {until}"
                ))
                .help(self.logs())
        } else if let Some(host) = self
            .webhooks()
            .filter_map(host_of)
            .find(|host| !is_named(host))
        {
            Status::Failed.because(format!(
                "the certificate is for {}, not for {host}",
                hosts.join(", ")
            ))
        } else if !self.webhooks().all(|webhook| trusts(webhook, &chain)) {
            Status::Failed
                .because(format!("a webhook's caBundle lacks the certificate's issuer, {issuer}"))
                .help("see who set it: kubectl get validatingwebhookconfiguration/tenure -o yaml --show-managed-fields")
        } else if expires.duration_since(now) < expires.duration_since(*issued) / 4 {
            // Tenure and cert-manager both renew when a third is left.
            Status::Warning
                .because(format!("valid until {until}, and overdue for renewal"))
                .help(self.logs())
        } else {
            Status::Ok.because(format!("valid until {until}"))
        })
    }
}
