//! One ConfigMap of the history. This is stored data: keys may be added, and any other change takes
//! a new `VERSION`.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::k8s::HISTORY_LABEL;

pub(super) const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
/// The most that all pages may weigh.
pub(super) const BUDGET: usize = 16 << 20;
/// The most text in a page. Even text that does not compress then fits in a ConfigMap.
pub(super) const MAX_TEXT: usize = 700 << 10;

const VERSION: &str = "v1";
const HEADER: &str = "page.json";
const RECORDS: &str = "records.jsonl.gz";
/// Lets a replica add up the pages from their metadata alone.
const WEIGHT: &str = "tenure.dev/bytes";
/// About what etcd stores for a ConfigMap beside its data.
const OVERHEAD: usize = 1024;
/// Text weighs at least this fraction of its length, which bounds the work of reading a full
/// history.
const BEST_COMPRESSION: usize = 8;
const MAX_DROPPED_USERS: usize = 50;
const MAX_USER_BYTES: usize = 512;

/// When one replica answered reviews.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Serving {
    pub(super) replica: String,
    pub(super) from: Timestamp,
    pub(super) until: Timestamp,
    /// Whether it shut down at `until`. Otherwise that is only when it last wrote.
    #[serde(default)]
    pub(super) stopped: bool,
}

/// The last that each replica said.
pub(super) fn latest<'a>(
    spans: impl IntoIterator<Item = &'a Serving>,
) -> BTreeMap<&'a str, &'a Serving> {
    let mut oldest_first = Vec::from_iter(spans);
    oldest_first.sort_by_key(|serving| (serving.until, serving.stopped));
    oldest_first
        .into_iter()
        .map(|serving| (serving.replica.as_str(), serving))
        .collect()
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Loss {
    pub(super) from: Timestamp,
    pub(super) until: Timestamp,
    pub(super) count: u64,
}

impl Loss {
    pub(super) fn include(&mut self, other: Self) {
        self.from = self.from.min(other.from);
        self.until = self.until.max(other.until);
        self.count = self.count.saturating_add(other.count);
    }
}

/// Records for which there was no room, by user. The empty name stands for any further users.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Dropped(pub(super) BTreeMap<String, Loss>);

impl Dropped {
    pub(super) fn add(&mut self, user: &str, loss: Loss) {
        let has_room = self.0.len() < MAX_DROPPED_USERS && user.len() <= MAX_USER_BYTES;
        let user = if has_room || self.0.contains_key(user) {
            user
        } else {
            ""
        };
        self.0
            .entry(user.to_owned())
            .and_modify(|known| known.include(loss))
            .or_insert(loss);
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Header {
    /// The earliest and the latest time that the page says anything about.
    pub(super) from: Timestamp,
    pub(super) until: Timestamp,
    pub(super) text_bytes: usize,
    /// Whether its replica may write to it again. It then only adds lines, and raises their counts.
    pub(super) open: bool,
    pub(super) serving: Vec<Serving>,
    pub(super) dropped: Dropped,
    /// The ids of the pages that this was made from. They no longer count, even if they are not
    /// deleted yet.
    pub(super) replaces: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Page {
    pub(crate) name: String,
    /// The ConfigMap's resourceVersion, once it is stored.
    pub(crate) version: String,
    pub(super) header: Header,
    packed: Vec<u8>,
}

/// What a stored page counts against the budget.
pub(super) fn weight_of(metadata: &ObjectMeta) -> usize {
    let stated = metadata
        .annotations
        .as_ref()
        .and_then(|annotations| annotations.get(WEIGHT)?.parse().ok());
    stated.unwrap_or(OVERHEAD).min(BUDGET)
}

impl Page {
    pub(super) fn new(name: String, header: Header, text: &[u8]) -> io::Result<Self> {
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        packer.write_all(text)?;
        let header = Header {
            text_bytes: text.len(),
            ..header
        };
        Ok(Self {
            name,
            version: String::new(),
            header,
            packed: packer.finish()?,
        })
    }

    /// The error says what is wrong with the ConfigMap.
    pub(super) fn read(stored: ConfigMap) -> Result<Self, &'static str> {
        if stored
            .labels()
            .get(HISTORY_LABEL)
            .is_none_or(|version| version != VERSION)
        {
            return Err("is in the format of another release of Tenure");
        }
        let name = stored.name_any();
        let version = stored.resource_version().unwrap_or_default();
        let header = stored
            .data
            .and_then(|data| serde_json::from_str::<Header>(data.get(HEADER)?).ok())
            .filter(|header| header.text_bytes <= MAX_TEXT)
            .ok_or("is damaged")?;
        let ByteString(packed) = stored
            .binary_data
            .and_then(|mut data| data.remove(RECORDS))
            .ok_or("is damaged")?;
        Ok(Self {
            name,
            version,
            header,
            packed,
        })
    }

    pub(super) fn to_config_map(&self) -> ConfigMap {
        ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                labels: Some(map_of(HISTORY_LABEL, VERSION.to_owned())),
                annotations: Some(map_of(WEIGHT, self.weight().to_string())),
                ..ObjectMeta::default()
            },
            data: Some(map_of(HEADER, self.header_json())),
            binary_data: Some(map_of(RECORDS, ByteString(self.packed.clone()))),
            ..ConfigMap::default()
        }
    }

    fn header_json(&self) -> String {
        serde_json::json!(self.header).to_string()
    }

    pub(super) fn id(&self) -> String {
        format!("{}@{}", self.name, self.version)
    }

    pub(super) fn weight(&self) -> usize {
        let least = self.header.text_bytes / BEST_COMPRESSION;
        OVERHEAD + self.header_json().len() + self.packed.len().max(least)
    }

    /// The latest time that it says anything about.
    pub(crate) fn until(&self) -> Timestamp {
        self.header.until
    }

    /// Whether the leader made it from earlier pages, so that it has no news.
    pub(crate) fn is_rewritten(&self) -> bool {
        !self.header.replaces.is_empty()
    }

    /// A record each, in the order in which they were stored.
    pub(crate) fn lines(&self) -> io::Result<Vec<Bytes>> {
        let mut text = Vec::with_capacity(self.header.text_bytes);
        GzDecoder::new(self.packed.as_slice())
            .take(MAX_TEXT as u64 + 1)
            .read_to_end(&mut text)?;
        if text.len() != self.header.text_bytes || text.last().is_some_and(|last| *last != b'\n') {
            return Err(io::Error::other(
                "its records are not as long as its header says",
            ));
        }
        let text = Bytes::from(text);
        let mut lines = Vec::new();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &text) {
            lines.push(text.slice(start..end));
            start = end + 1;
        }
        Ok(lines)
    }
}

fn map_of<T>(key: &str, value: T) -> BTreeMap<String, T> {
    BTreeMap::from([(key.to_owned(), value)])
}
