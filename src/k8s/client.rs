//! A client that trusts the API servers that kubectl trusts.

use std::sync::Arc;

use http::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::ConfigExt;
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, SignatureScheme};
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceBuilder};

/// A client for `config`.
///
/// Unlike `Client::try_from`, it also reaches an API server whose self-signed certificate is its
/// own CA, as `openssl req -x509` makes them. Go accepts that, and rustls does not.
///
/// # Errors
///
/// The configuration's credentials or certificates cannot be used.
pub fn connect(config: Config) -> Result<Client, kube::Error> {
    let certificate = certificate_to_pin(&config);
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_connect_timeout(config.connect_timeout);
    match (socks(&config, direct.clone()), certificate) {
        (Some(proxy), Some(certificate)) => over(pinned(&config, certificate, proxy)?, config),
        (Some(proxy), None) => over(config.rustls_https_connector_with_connector(proxy)?, config),
        (None, Some(certificate)) => over(pinned(&config, certificate, direct)?, config),
        (None, None) => Client::try_from(config),
    }
}

/// kube's own SOCKS connector sends no password.
fn socks(config: &Config, direct: HttpConnector) -> Option<SocksV5<HttpConnector>> {
    let url = config.proxy_url.as_ref().filter(|url| is_socks(url))?;
    let proxy = SocksV5::new(url.clone(), direct);
    let Some((login, _)) = url.authority()?.as_str().rsplit_once('@') else {
        return Some(proxy);
    };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some(proxy.with_auth(decoded(user), decoded(password)))
}

fn is_socks(proxy: &Uri) -> bool {
    matches!(proxy.scheme_str(), Some("socks5" | "socks5h"))
}

fn pinned<C>(
    config: &Config,
    certificate: CertificateDer<'static>,
    tcp: C,
) -> Result<HttpsConnector<C>, kube::Error> {
    let mut tls = config.rustls_client_config()?;
    let algorithms = tls.crypto_provider().signature_verification_algorithms;
    tls.dangerous().set_certificate_verifier(Arc::new(Pinned {
        certificate,
        algorithms,
    }));
    Ok(hyper_rustls::HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_only()
        .enable_http1()
        .wrap_connector(tcp))
}

fn over<C>(connector: HttpsConnector<C>, config: Config) -> Result<Client, kube::Error>
where
    C: Service<Uri, Response = TokioIo<TcpStream>> + Clone + Send + Sync + 'static,
    C::Future: Send,
    C::Error: Into<BoxError>,
{
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(
            hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(connector),
        );
    Ok(Client::new(service, config.default_namespace))
}

/// The root certificate that names the API server itself, if the connection is verified, and direct
/// or through SOCKS.
fn certificate_to_pin(config: &Config) -> Option<CertificateDer<'static>> {
    let is_tunnelled = config.proxy_url.as_ref().is_some_and(|url| !is_socks(url));
    if is_tunnelled || config.tls_server_name.is_some() || config.accept_invalid_certs {
        return None;
    }
    let host = config.cluster_url.host()?.trim_matches(['[', ']']);
    let host = ServerName::try_from(host).ok()?;
    let roots = config.root_cert.as_ref()?;
    roots
        .iter()
        .map(|root| CertificateDer::from(root.clone()))
        .find(|root| verify_name(root, &host).is_ok())
}

fn is_valid_now(certificate: &CertificateDer<'_>) -> bool {
    x509_parser::parse_x509_certificate(certificate)
        .is_ok_and(|(_, parsed)| parsed.validity().is_valid())
}

fn verify_name(
    certificate: &CertificateDer<'_>,
    host: &ServerName<'_>,
) -> Result<(), rustls::Error> {
    rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, host)
}

/// Trusts one certificate: as the server's own while it is valid, or as the issuer of the server's.
#[derive(Debug)]
struct Pinned {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if *presented != self.certificate {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(self.certificate.clone())?;
            let parsed = ParsedCertificate::try_from(presented)?;
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        } else if !is_valid_now(presented) {
            return Err(CertificateError::Expired.into());
        }
        verify_name(presented, host)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
