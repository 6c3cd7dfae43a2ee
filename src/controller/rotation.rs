//! When certificates are replaced. A CA goes in three moves, so that no call ever fails: the new
//! one joins the bundle, then signs the serving certificate, and only then the old one leaves.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::authority::{CertificateInfo, KeyedCertificate};

const AUTHORITY_LIFETIME: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
const SERVING_LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
/// Time for every replica to take up the new serving certificate.
const RETIREMENT_DELAY: SignedDuration = SignedDuration::from_mins(10);

/// What the Secret holds.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Certificates {
    /// Every CA that is trusted, newest first, with the newest one's key.
    pub(super) authority: KeyedCertificate,
    pub(super) serving: KeyedCertificate,
}

pub(super) struct Situation<'a> {
    pub(super) now: Timestamp,
    pub(super) hosts: &'a [String],
    /// Whether the API server has had the current bundle for long enough.
    pub(super) bundle_is_trusted: bool,
    pub(super) rotation_is_forced: bool,
}

/// A certificate is renewed when a third of its life is left.
fn is_due(info: &CertificateInfo, now: Timestamp) -> bool {
    info.expires.duration_since(now) < info.expires.duration_since(info.issued) / 3
}

impl Certificates {
    pub(super) fn new(hosts: &[String], now: Timestamp) -> Result<Self> {
        let authority = KeyedCertificate::new_authority(now, AUTHORITY_LIFETIME)?;
        Ok(Self {
            serving: authority.issue(hosts, now, SERVING_LIFETIME)?,
            authority,
        })
    }

    /// The certificates after the next move, which are the same if none is due.
    pub(super) fn advanced(mut self, situation: &Situation<'_>) -> Result<Self> {
        let Situation {
            now,
            hosts,
            bundle_is_trusted,
            rotation_is_forced,
        } = *situation;
        let authority = CertificateInfo::of(self.authority.certificate.as_bytes())?;
        let serving = CertificateInfo::of(self.serving.certificate.as_bytes())?;
        let is_signed_by_newest = serving.issuer == authority.subject;
        let is_unusable =
            serving.expires < now || !hosts.iter().all(|host| serving.hosts.contains(host));
        let is_time_to_reissue = if is_signed_by_newest {
            is_due(&serving, now)
        } else {
            bundle_is_trusted
        };
        if rotation_is_forced || is_due(&authority, now) {
            self.add_authority(now)?;
        } else if is_unusable || is_time_to_reissue {
            self.serving = self.authority.issue(hosts, now, SERVING_LIFETIME)?;
        } else if is_signed_by_newest && now.duration_since(serving.issued) > RETIREMENT_DELAY {
            self.retire_old_authorities();
        }
        Ok(self)
    }

    fn add_authority(&mut self, now: Timestamp) -> Result<()> {
        let newest = KeyedCertificate::new_authority(now, AUTHORITY_LIFETIME)?;
        self.authority = KeyedCertificate {
            certificate: newest.certificate + &self.authority.certificate,
            key: newest.key,
        };
        Ok(())
    }

    fn retire_old_authorities(&mut self) {
        const END: &str = "-----END CERTIFICATE-----\n";
        let bundle = &mut self.authority.certificate;
        if let Some(position) = bundle.find(END) {
            bundle.truncate(position + END.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many CAs are trusted, and whether the newest signed the serving certificate.
    fn stage(certificates: &Certificates) -> (usize, bool) {
        let authority = CertificateInfo::of(certificates.authority.certificate.as_bytes()).unwrap();
        let serving = CertificateInfo::of(certificates.serving.certificate.as_bytes()).unwrap();
        (
            certificates.authority.certificate.matches("BEGIN").count(),
            serving.issuer == authority.subject,
        )
    }

    #[test]
    fn an_ageing_ca_is_replaced_with_an_overlap() {
        let hosts = ["tenure.svc".to_owned(), "127.0.0.1".to_owned()];
        let start = Timestamp::from_second(1_800_000_000).unwrap();
        let mut certificates = Certificates::new(&hosts, start).unwrap();
        let mut advance = |days: i64, minutes: i64, bundle_is_trusted| {
            let now = start + SignedDuration::from_mins(days * 24 * 60 + minutes);
            let next = certificates
                .clone()
                .advanced(&Situation {
                    now,
                    hosts: &hosts,
                    bundle_is_trusted,
                    rotation_is_forced: false,
                })
                .unwrap();
            let is_reissued = next.serving != certificates.serving;
            certificates = next;
            (stage(&certificates), is_reissued)
        };
        assert_eq!(advance(200, 0, true), ((1, true), false));
        assert_eq!(advance(250, 0, true), ((1, true), true));
        assert_eq!(advance(2400, 0, true), ((1, true), true));
        assert_eq!(advance(2440, 0, true), ((2, false), false));
        assert_eq!(advance(2440, 1, false), ((2, false), false));
        assert_eq!(advance(2440, 2, true), ((2, true), true));
        assert_eq!(advance(2440, 5, true), ((2, true), false));
        assert_eq!(advance(2440, 15, true), ((1, true), false));
    }
}
