//! A certificate authority of Tenure's own, and the serving certificates that it signs.

use std::net::IpAddr;
use std::time::SystemTime;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

/// Covers an API server whose clock is behind.
const BACKDATING: SignedDuration = SignedDuration::from_hours(1);

/// A certificate and its private key, as PEM.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct KeyedCertificate {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

fn parameters(
    name: &str,
    hosts: &[String],
    now: Timestamp,
    lifetime: SignedDuration,
) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_before = SystemTime::from(now.checked_sub(BACKDATING)?).into();
    parameters.not_after = SystemTime::from(now.checked_add(lifetime)?).into();
    Ok(parameters)
}

impl KeyedCertificate {
    pub(crate) fn new_authority(now: Timestamp, lifetime: SignedDuration) -> Result<Self> {
        // Each authority has a name of its own, so that two in one bundle are never confused.
        let name = format!("tenure-ca-{:016x}", fastrand::u64(..));
        let mut parameters = parameters(&name, &[], now, lifetime)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: parameters.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Whether both parts can be read, and the key is that of the first certificate.
    pub(crate) fn is_whole(&self) -> bool {
        let Ok(info) = CertificateInfo::of(self.certificate.as_bytes()) else {
            return false;
        };
        KeyPair::from_pem(&self.key).is_ok_and(|key| info.public_key == key.public_key_raw())
    }

    /// A serving certificate for `hosts`, signed by this authority.
    pub(crate) fn issue(
        &self,
        hosts: &[String],
        now: Timestamp,
        lifetime: SignedDuration,
    ) -> Result<Self> {
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?;
        let mut parameters = parameters("tenure", hosts, now, lifetime)?;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: parameters.signed_by(&key, &issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

/// What rotation needs to know about a certificate.
pub(crate) struct CertificateInfo {
    pub(crate) subject: String,
    pub(crate) issuer: String,
    pub(crate) issued: Timestamp,
    pub(crate) expires: Timestamp,
    pub(crate) hosts: Vec<String>,
    public_key: Vec<u8>,
}

impl CertificateInfo {
    /// Reads the first certificate in `pem`.
    pub(crate) fn of(pem: &[u8]) -> Result<Self> {
        let mut blocks = Pem::iter_from_buffer(pem).filter_map(Result::ok);
        let pem = blocks
            .find(|block| block.label == "CERTIFICATE")
            .context("no PEM certificate")?;
        let certificate = pem.parse_x509()?;
        let names = certificate.subject_alternative_name()?;
        Ok(Self {
            public_key: certificate.public_key().subject_public_key.data.to_vec(),
            subject: certificate.subject().to_string(),
            issuer: certificate.issuer().to_string(),
            issued: Timestamp::from_second(certificate.validity().not_before.timestamp())?
                .saturating_add(BACKDATING)?,
            // RFC 5280's "never expires" is a day past the last timestamp.
            expires: Timestamp::from_second(certificate.validity().not_after.timestamp())
                .unwrap_or(Timestamp::MAX),
            hosts: names
                .iter()
                .flat_map(|names| &names.value.general_names)
                .filter_map(host_of)
                .collect(),
        })
    }
}

fn host_of(name: &GeneralName<'_>) -> Option<String> {
    match name {
        GeneralName::DNSName(name) => Some((*name).to_owned()),
        GeneralName::IPAddress(bytes) => {
            let address = match <[u8; 4]>::try_from(*bytes) {
                Ok(v4) => IpAddr::from(v4),
                Err(_) => IpAddr::from(<[u8; 16]>::try_from(*bytes).ok()?),
            };
            Some(address.to_string())
        }
        _ => None,
    }
}
