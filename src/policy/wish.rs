//! The id of a request, which an Unlock names to approve it.

use serde_json::Value;

const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// What is asked for. An id starts with its letter, so that much is known without the note.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wish {
    Edit,
    Takeover,
    Deletion,
    /// To run Helm on one release.
    Release,
}

impl Wish {
    fn letter(self) -> char {
        match self {
            Self::Edit => 'e',
            Self::Takeover => 't',
            Self::Deletion => 'd',
            Self::Release => 'h',
        }
    }

    /// Nothing for a text that is no id.
    pub(crate) fn of(id: &str) -> Option<Self> {
        let is_well_formed = id.len() == 26 && id.bytes().all(|byte| DIGITS.contains(&byte));
        let all = [Self::Edit, Self::Takeover, Self::Deletion, Self::Release];
        all.into_iter()
            .find(|wish| is_well_formed && id.starts_with(wish.letter()))
    }

    /// With 125 bits of the hash, nobody can find two writes that have one id. So it needs no secret,
    /// and the commands can work it out too.
    pub(crate) fn id(self, what: &Value) -> String {
        let hash = ring::digest::digest(&ring::digest::SHA256, what.to_string().as_bytes());
        let bits = hash.as_ref().first_chunk().copied();
        let bits = bits.map_or(0, u128::from_be_bytes);
        let digits = (0..25).filter_map(|place| DIGITS.get((bits >> (5 * place)) as usize % 32));
        let digits = digits.copied().map(char::from);
        std::iter::once(self.letter()).chain(digits).collect()
    }
}
