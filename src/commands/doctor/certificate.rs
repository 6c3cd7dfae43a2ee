//! Whether the API server will trust the certificate that the replicas serve.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::Value;

use super::diagnosis::{Diagnosis, Health};
use super::facts::Facts;
use crate::controller::authority::CertificateInfo;
use crate::policy::Glob;

fn certificates_in(pem: &[u8]) -> Vec<CertificateInfo> {
    let pem = String::from_utf8_lossy(pem);
    pem.split_inclusive("-----END CERTIFICATE-----")
        .filter_map(|block| CertificateInfo::of(block.as_bytes()).ok())
        .collect()
}

/// The name that the API server asks for.
fn host_of(webhook: &Value) -> Option<String> {
    let config = webhook.get("clientConfig")?;
    if let Some(url) = config.get("url").and_then(Value::as_str) {
        let url: http::Uri = url.parse().ok()?;
        return Some(url.host()?.trim_matches(['[', ']']).to_owned());
    }
    let name = config.pointer("/service/name")?.as_str()?;
    let namespace = config.pointer("/service/namespace")?.as_str()?;
    Some(format!("{name}.{namespace}.svc"))
}

/// Compares only the issuers' names. The write that `doctor` sends tests the signatures.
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
                Health::Warning
            } else {
                Health::Failed
            };
            return Ok(status
                .because(format!("there is no certificate in the Secret {secret}"))
                .help(self.logs_command()));
        };
        let until = expires.strftime("%F");
        if *expires < now {
            let message = format!("the certificate in the Secret {secret} expired on {until}");
            return Ok(Health::Failed.because(message).help(self.logs_command()));
        }
        if let Some(host) = self.host_missing_from(hosts) {
            let message = format!(
                "the certificate is for {}, not for {host}",
                hosts.join(", ")
            );
            return Ok(Health::Failed.because(message));
        }
        if !self.webhooks().all(|webhook| trusts(webhook, &chain)) {
            let message = format!("a webhook's caBundle lacks the certificate's issuer, {issuer}");
            let help = "see who set it: kubectl get validatingwebhookconfiguration/tenure \
                        -o yaml --show-managed-fields";
            return Ok(Health::Failed.because(message).help(help));
        }
        // Tenure and cert-manager both renew when a third is left.
        if expires.duration_since(now) < expires.duration_since(*issued) / 4 {
            let message = format!("valid until {until}, and overdue for renewal");
            return Ok(Health::Warning.because(message).help(self.logs_command()));
        }
        Ok(Health::Ok.because(format!("valid until {until}")))
    }

    /// A host that a webhook calls, and that none of a certificate's `names` covers.
    fn host_missing_from(&self, names: &[String]) -> Option<String> {
        self.webhooks()
            .filter_map(host_of)
            .find(|host| !names.iter().any(|name| Glob::new(name).matches(host)))
    }
}
