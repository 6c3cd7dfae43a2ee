//! The serving certificate, which can be replaced while the server runs.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use jiff::{SignedDuration, Timestamp};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};

use crate::controller::authority::{CertificateInfo, KeyedCertificate};

const CERTIFICATE_FILE: &str = "tls.crt";
const KEY_FILE: &str = "tls.key";

struct ServingCertificate {
    config: Arc<ServerConfig>,
    expires: Timestamp,
}

#[derive(Default)]
pub(crate) struct Tls(ArcSwapOption<ServingCertificate>);

impl Tls {
    pub(super) fn current(&self) -> Option<Arc<ServerConfig>> {
        self.0
            .load()
            .as_ref()
            .map(|current| Arc::clone(&current.config))
    }

    pub(super) fn expiry(&self) -> Option<Timestamp> {
        self.0.load().as_ref().map(|current| current.expires)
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
            Some(pem) => client_verifier(pem, Arc::clone(&provider))?,
        };
        let builder = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier);
        let mut config = builder
            .with_single_cert(chain, key)
            .context("the key does not go with the certificate")?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let config = Arc::new(config);
        self.0
            .store(Some(Arc::new(ServingCertificate { config, expires })));
        Ok(())
    }
}

fn client_verifier(
    client_ca: &[u8],
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(client_ca) {
        roots.add(certificate.context("the client CA cannot be read")?)?;
    }
    WebPkiClientVerifier::builder_with_provider(roots.into(), provider)
        .build()
        .context("the client CA cannot be used")
}

pub(super) fn read_pem(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The certificate and key in `folder`, made there with a `ca.crt` if neither exists yet.
pub(crate) fn ensure_self_made(folder: &Path, hosts: &[String]) -> Result<(PathBuf, PathBuf)> {
    const LIFETIME: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
    let certificate = folder.join(CERTIFICATE_FILE);
    let key = folder.join(KEY_FILE);
    if !certificate.exists() && !key.exists() {
        let authority = KeyedCertificate::new_authority(Timestamp::now(), LIFETIME)?;
        let serving = authority.issue(hosts, Timestamp::now(), LIFETIME)?;
        write_files(folder, &authority, &serving).with_context(|| {
            format!(
                "cannot make certificates in {}; pass --tls-cert and --tls-key",
                folder.display()
            )
        })?;
        tracing::info!(folder = %folder.display(), "made a CA and a serving certificate");
    }
    Ok((certificate, key))
}

fn write_files(
    folder: &Path,
    authority: &KeyedCertificate,
    serving: &KeyedCertificate,
) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(folder.join(KEY_FILE))?
        .write_all(serving.key.as_bytes())?;
    fs::write(folder.join("ca.crt"), &authority.certificate)?;
    fs::write(folder.join(CERTIFICATE_FILE), &serving.certificate)
}
