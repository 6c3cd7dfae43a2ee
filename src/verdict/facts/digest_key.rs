//! The key of the digests that Tenure keeps on Secrets, so that a reader of their metadata learns
//! nothing from one.

use ring::hmac;

use crate::fields::text::hex;

/// No plain digest starts so.
const MARK: char = 'k';

/// It has no `Debug` or `Display`, so that it is never logged.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct DigestKey(pub(crate) [u8; 32]);

impl DigestKey {
    /// A command only plays writes, and stores none of its digests.
    pub(crate) const FOR_COMMANDS: Self = Self([0; 32]);

    fn sign(&self, text: &str) -> String {
        hex(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), text.as_bytes()).as_ref())
    }

    /// How the digests under this key start.
    fn prefix(&self) -> String {
        format!("{MARK}{:.6}", self.sign(""))
    }

    /// With the Secret's uid in it, nobody can have a guess sealed on a Secret of their own.
    pub(crate) fn seal(&self, uid: &str, plain_digest: &str) -> String {
        self.prefix() + &self.sign(&format!("{uid} {plain_digest}"))
    }

    pub(crate) fn is_sealed(digest: &str) -> bool {
        digest.starts_with(MARK)
    }

    pub(crate) fn made(&self, digest: &str) -> bool {
        digest.starts_with(&self.prefix())
    }
}
