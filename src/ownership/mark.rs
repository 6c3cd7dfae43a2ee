//! The labels and annotations with which tools mark their objects.

use std::borrow::Cow;

use serde::Deserialize;

use crate::fields::FieldPath;

pub(crate) static HAND_OVER_TO: Mark = Mark::annotation("tenure.dev/hand-over-to");
pub(crate) static DELETABLE: Mark = Mark::annotation("tenure.dev/deletable");
pub(super) static HELM_HOOK: Mark = Mark::annotation("helm.sh/hook");
pub(crate) static OWN_ANNOTATIONS: Mark = Mark::annotation("tenure.dev/");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Labels,
    Annotations,
}

impl Place {
    pub(crate) const BOTH: [Self; 2] = [Self::Labels, Self::Annotations];

    /// Its field in `metadata`.
    pub(crate) fn field(self) -> &'static str {
        match self {
            Self::Labels => "labels",
            Self::Annotations => "annotations",
        }
    }

    pub(crate) fn path(self, key: &str) -> FieldPath {
        FieldPath::of_fields(["metadata", self.field(), key])
    }
}

/// The key of a label or an annotation. One that ends in `/` stands for all with that prefix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "WrittenMark")]
pub(crate) struct Mark {
    pub(crate) place: Place,
    pub(crate) key: Cow<'static, str>,
}

/// `label: KEY` or `annotation: KEY`
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum WrittenMark {
    Label(String),
    Annotation(String),
}

impl From<WrittenMark> for Mark {
    fn from(written: WrittenMark) -> Self {
        match written {
            WrittenMark::Label(key) => Self {
                place: Place::Labels,
                key: key.into(),
            },
            WrittenMark::Annotation(key) => Self {
                place: Place::Annotations,
                key: key.into(),
            },
        }
    }
}

impl Mark {
    pub(crate) const fn label(key: &'static str) -> Self {
        Self {
            place: Place::Labels,
            key: Cow::Borrowed(key),
        }
    }

    pub(crate) const fn annotation(key: &'static str) -> Self {
        Self {
            place: Place::Annotations,
            key: Cow::Borrowed(key),
        }
    }

    pub(crate) fn covers(&self, place: Place, key: &str) -> bool {
        if place != self.place {
            return false;
        }
        if self.key.ends_with('/') {
            key.starts_with(&*self.key)
        } else {
            key == self.key
        }
    }
}
