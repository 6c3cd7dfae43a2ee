//! The rows of a summary that a write counts in. The page lists a row's writes by the same facets,
//! so a number and its list cannot differ.

use std::fmt;

use super::write::RecordedWrite;
use crate::records::against;
use crate::verdict::{Reason, Verdict};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Facet<'w> {
    Verdict(Verdict),
    Reason(Reason),
    Pairing {
        writer: &'w str,
        holder: &'w str,
    },
    ContestedObject(String),
    ContestedField(&'w str),
    Uncontested {
        user: &'w str,
        reason: Reason,
        object: String,
    },
    UseOfException(&'w str),
}

/// Its name in an address, and in the page's form.
impl fmt::Display for Facet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Verdict(verdict) => write!(f, "verdict {verdict}"),
            Self::Reason(reason) => write!(f, "reason {reason}"),
            Self::Pairing { writer, holder } => write!(f, "conflicts of {writer} with {holder}"),
            Self::ContestedObject(object) => write!(f, "conflicts on {object}"),
            Self::ContestedField(path) => write!(f, "conflicts over {path}"),
            Self::Uncontested {
                user,
                reason,
                object,
            } => write!(f, "{reason} by {user} on {object}"),
            Self::UseOfException(name) => write!(f, "uses of exception {name}"),
        }
    }
}

/// Whether the reason only notes an act, such as the opening of an unlock.
fn is_an_act(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::HandOverOffered
            | Reason::Released
            | Reason::PolicyChanged
            | Reason::ExceptionChanged
            | Reason::UnlockOpened
            | Reason::UnlockClosed
            | Reason::Suspended
            | Reason::Resumed
    )
}

impl RecordedWrite {
    /// No two are the same.
    pub(crate) fn facets(&self) -> Vec<Facet<'_>> {
        let gravest = self.gravest();
        let mut facets = Vec::with_capacity(6);
        facets.push(Facet::Verdict(gravest.verdict));
        let mut is_contested = false;
        for record in self.answers() {
            facets.push(Facet::Reason(record.reason));
            if is_an_act(record.reason) {
                continue;
            }
            if let Some(name) = &record.exception
                && !record.dry_run
            {
                facets.push(Facet::UseOfException(name));
            }
            if !record.is_uncontested() {
                is_contested = true;
            } else if self.was_stored() {
                facets.push(Facet::Uncontested {
                    user: &record.user,
                    reason: record.reason,
                    object: record.place(),
                });
            }
        }
        if is_contested {
            facets.push(Facet::Pairing {
                writer: gravest.party(),
                holder: against(gravest),
            });
            facets.push(Facet::ContestedObject(gravest.place()));
            let fields = self.answers().flat_map(|record| &record.fields);
            let held = fields.filter(|field| !field.holder.is_empty());
            facets.extend(held.map(|field| Facet::ContestedField(&field.path)));
        }
        facets.sort_unstable();
        facets.dedup();
        facets
    }
}
