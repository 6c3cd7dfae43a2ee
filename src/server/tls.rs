//! The serving certificate, which can be replaced while the server runs.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use jiff::{SignedDuration, Timestamp};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use crate::controller::authority::{CertificateInfo, KeyedCertificate};

#[derive(Default)]
pub(crate) struct Tls(ArcSwapOption<(Arc<ServerConfig>, Timestamp)>);

impl Tls {
    pub(super) fn current(&self) -> Option<Arc<ServerConfig>> {
        self.0.load().as_ref().map(|current| Arc::clone(&current.0))
    }

    pub(super) fn expiry(&self) -> Option<Timestamp> {
        self.0.load().as_ref().map(|current| current.1)
    }

    /// Serves new connections with this PEM. A key that is not the certificate's is an error, so
    /// a pair that is replaced one file at a time is never served half done.
    pub(crate) fn set(&self, chain: &[u8], key: &[u8], client_ca: Option<&[u8]>) -> Result<()> {
        let expires = CertificateInfo::of(chain)
            .context("the certificate cannot be read")?
            .expires;
        let chain = CertificateDer::pem_slice_iter(chain)
            .collect::<Result<_, _>>()
            .context("the certificate cannot be read")?;
        let key = PrivateKeyDer::from_pem_slice(key).context("the private key cannot be read")?;
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is what kube and rcgen use"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = match client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                for certificate in CertificateDer::pem_slice_iter(pem) {
                    roots.add(certificate.context("the client CA cannot be read")?)?;
                }
                WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                    .build()
                    .context("the client CA cannot be used")?
            }
        };
        let builder = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier);
        let mut config = builder
            .with_single_cert(chain, key)
            .context("the key does not go with the certificate")?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        self.0.store(Some(Arc::new((config.into(), expires))));
        Ok(())
    }
}

/// The certificate and key in `folder`, made there with a `ca.crt` if neither exists yet.
pub(crate) fn ensure_self_made(folder: &Path, hosts: &[String]) -> Result<(PathBuf, PathBuf)> {
    const LIFETIME: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
    let (certificate, key) = (folder.join("tls.crt"), folder.join("tls.key"));
    if !certificate.exists() && !key.exists() {
        let authority = KeyedCertificate::new_authority(Timestamp::now(), LIFETIME)?;
        let serving = authority.issue(hosts, Timestamp::now(), LIFETIME)?;
        let write = || {
            fs::create_dir_all(folder)?;
            OpenOptions::new()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&key)?
                .write_all(serving.key.as_bytes())?;
            fs::write(folder.join("ca.crt"), &authority.certificate)?;
            fs::write(&certificate, &serving.certificate)
        };
        write().with_context(|| {
            format!(
                "cannot make certificates in {}; pass --tls-cert and --tls-key",
                folder.display()
            )
        })?;
        tracing::info!(folder = %folder.display(), "made a CA and a serving certificate");
    }
    Ok((certificate, key))
}
