//! Helm's record of a release. It holds the release's values, and only names are read from it.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;

use super::mark::HELM_HOOK;
use super::{Identity, Mark, Object};
use crate::fields::documents;
use crate::json::Json;

pub(crate) const RECORD_TYPE: &str = "helm.sh/release.v1";
/// A record in a ConfigMap, under `HELM_DRIVER=configmap`, has no type and only this name.
pub(crate) const RECORD_PREFIX: &str = "sh.helm.release.v1.";
pub(crate) static STATUS: Mark = Mark::label("status");
pub(crate) const INSTALLING: &str = "pending-install";
pub(crate) const UNINSTALLING: &str = "uninstalling";
/// On each object of a release, whichever program embeds Helm.
pub(crate) static NAME: Mark = Mark::annotation("meta.helm.sh/release-name");
static NAMESPACE: Mark = Mark::annotation("meta.helm.sh/release-namespace");
static NAME_OF_A_RECORD: Mark = Mark::label("name");

/// A record is at most 1 MiB, and a real one unpacks to a tenth of this.
const MAX_UNPACKED_BYTES: u64 = 48 << 20;

#[derive(Debug, Deserialize)]
pub(crate) struct Release {
    name: String,
    namespace: String,
    #[serde(default)]
    manifest: String,
    info: Info,
}

#[derive(Debug, Deserialize)]
struct Info {
    first_deployed: Option<String>,
    last_deployed: Option<String>,
}

/// One object of a release.
#[derive(Clone, Debug)]
pub(crate) struct Rendered {
    pub(crate) identity: Identity,
    /// An uninstall goes by the manifest alone, and spares an object with any resource policy.
    pub(crate) is_kept: bool,
}

/// The status in a release record. Nothing for any other object.
pub(crate) fn status_in(record: &Object<'_>) -> Option<String> {
    let is_a_record = if record.is_secret() {
        record.json.get("type").text() == RECORD_TYPE
    } else {
        record.is("", "ConfigMap") && record.name.starts_with(RECORD_PREFIX)
    };
    is_a_record.then(|| record.mark(&STATUS).unwrap_or_default().into_owned())
}

/// `NAMESPACE/NAME` of the release that a record is of. Nothing for any other object.
pub(crate) fn of_record(record: &Object<'_>) -> Option<String> {
    status_in(record)?;
    let name = record.mark(&NAME_OF_A_RECORD).unwrap_or_default();
    Some(format!("{}/{name}", record.namespace))
}

/// `NAMESPACE/NAME` of the release that an object says it is in.
pub(crate) fn of_object(object: &Object<'_>) -> Option<String> {
    let name = object.mark(&NAME)?;
    Some(format!("{}/{name}", object.mark(&NAMESPACE)?))
}

/// `NAMESPACE/NAME` of the release that an object of this name would record.
pub(crate) fn of_record_named(namespace: &str, name: &str) -> Option<String> {
    let (release, _) = name.strip_prefix(RECORD_PREFIX)?.rsplit_once(".v")?;
    Some(format!("{namespace}/{release}"))
}

pub(crate) fn is_a_pre_delete_hook(object: &Object<'_>) -> bool {
    let events = object.mark(&HELM_HOOK).unwrap_or_default();
    events.split(',').any(|event| event.trim() == "pre-delete")
}

impl Release {
    /// Helm packs its JSON and encodes that, and a Secret encodes it once more.
    pub(crate) fn in_record(record: Json<'_>) -> Option<Self> {
        let stored = record.get("data").get("release").text();
        let mut packed = BASE64_STANDARD.decode(&*stored).ok()?;
        if record.get("type").exists() {
            packed = BASE64_STANDARD.decode(packed).ok()?;
        }
        let mut text = Vec::new();
        let mut unpacking = GzDecoder::new(&*packed).take(MAX_UNPACKED_BYTES);
        unpacking.read_to_end(&mut text).ok()?;
        serde_json::from_slice(&text).ok()
    }

    /// `NAMESPACE/NAME`
    pub(crate) fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// An upgrade or a rollback copies the first time from the revision before it.
    pub(crate) fn is_an_install(&self) -> bool {
        self.info.first_deployed.is_some() && self.info.first_deployed == self.info.last_deployed
    }

    pub(crate) fn manifest_bytes(&self) -> usize {
        self.manifest.len()
    }

    /// Each document is read by itself, since Helm takes some that are not quite YAML, such as one
    /// with a key twice. Such a one is left out.
    pub(crate) fn objects(&self) -> Vec<Rendered> {
        let documents = self.manifest.split("\n---\n");
        let objects = documents.flat_map(|text| documents::objects(text).unwrap_or_default());
        objects
            .filter_map(|object| self.rendered(&object))
            .collect()
    }

    fn rendered(&self, object: &Value) -> Option<Rendered> {
        let text_at = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let namespace = text_at("/metadata/namespace").filter(|name| !name.is_empty());
        Some(Rendered {
            identity: Identity::new(
                text_at("/apiVersion")?,
                text_at("/kind")?,
                namespace.unwrap_or(&self.namespace),
                text_at("/metadata/name")?,
            ),
            is_kept: text_at("/metadata/annotations/helm.sh~1resource-policy").is_some(),
        })
    }
}
