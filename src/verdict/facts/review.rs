//! An AdmissionReview, read in place.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::uninstall::Uninstall;
use crate::json::{Document, Json, JsonError, Pair};
use crate::ownership::{HAND_OVER_TO, Manager, Object, Policy, release};
use crate::policy::{Target, User};

/// In bytes. Below this, lining the two objects up takes longer than scanning both.
const SMALL_REVIEW: usize = 4 << 10;

/// An object has an entry for each applier, and at most ten others. Many steps of a verdict run
/// once for each.
pub(crate) const MAX_ENTRIES: usize = 256;

/// A body that is not an AdmissionReview. It never quotes the body.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not an AdmissionReview: {0}")]
pub(crate) struct ReviewError(Cow<'static, str>);

impl From<JsonError> for ReviewError {
    fn from(error: JsonError) -> Self {
        Self(error.to_string().into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Create,
    Update,
    Delete,
    Connect,
}

impl Verb {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

/// One write, as the API server describes it.
#[derive(Clone, Debug)]
pub(crate) struct Review<'a> {
    pub(crate) api_version: &'static str,
    pub(crate) uid: Cow<'a, str>,
    pub(crate) verb: Verb,
    pub(crate) target: Target<'a>,
    pub(crate) version: Cow<'a, str>,
    pub(crate) subresource: Cow<'a, str>,
    pub(crate) user: User<'a>,
    pub(crate) dry_run: bool,
    /// Empty unless the client sent one. A name from the User-Agent shows only in the entries.
    pub(crate) field_manager: Cow<'a, str>,
    /// Whether it is a deletion that leaves the object's dependents in place.
    pub(crate) orphans: bool,
    pub(crate) old: Object<'a>,
    pub(crate) new: Object<'a>,
    /// Read once, however often the verdict starts again.
    pub(crate) uninstall: OnceLock<Uninstall>,
}

fn or_else<'a>(text: &Cow<'a, str>, other: Json<'a>) -> Cow<'a, str> {
    if text.is_empty() {
        other.text()
    } else {
        text.clone()
    }
}

/// A deletion that names no policy goes by the object's finalizers.
fn orphans(options: Json<'_>, object: &Object<'_>) -> bool {
    let [policy, older_option] = options.get_each(["propagationPolicy", "orphanDependents"]);
    if policy.exists() || older_option.exists() {
        return policy.text() == "Orphan" || older_option.is_true();
    }
    let mut finalizers = object.metadata.get("finalizers").items();
    finalizers.any(|finalizer| finalizer.text() == "orphan")
}

impl<'a> Review<'a> {
    pub(crate) fn scan(body: &[u8]) -> Result<Document<'_>, ReviewError> {
        let text = simdutf8::compat::from_utf8(body)
            .map_err(|error| JsonError::Syntax(error.valid_up_to()))?;
        Ok(if text.len() < SMALL_REVIEW {
            Document::parse(text)
        } else {
            Document::parse_review(text)
        }?)
    }

    pub(crate) fn new(root: Json<'a>) -> Result<Self, ReviewError> {
        let invalid = |cause: &'static str| ReviewError(cause.into());
        let [kind, api_version, request] = root.get_each(["kind", "apiVersion", "request"]);
        if kind.text() != "AdmissionReview" {
            return Err(invalid("its kind is missing, or is something else"));
        }
        let api_version = ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"]
            .into_iter()
            .find(|version| api_version.text() == *version)
            .ok_or_else(|| invalid("its apiVersion is not admission.k8s.io/v1"))?;
        let [
            uid,
            operation,
            resource,
            subresource,
            user,
            old,
            new,
            options,
            dry_run,
        ] = request.get_each([
            "uid",
            "operation",
            "resource",
            "subResource",
            "userInfo",
            "oldObject",
            "object",
            "options",
            "dryRun",
        ]);
        let uid = uid
            .as_str()
            .ok_or_else(|| invalid("request.uid is missing"))?;
        let operation = operation.text();
        let verb = [Verb::Update, Verb::Create, Verb::Delete, Verb::Connect]
            .into_iter()
            .find(|known| known.as_str() == operation)
            .ok_or_else(|| invalid("request.operation is missing or unknown"))?;
        let old = Object::new(old);
        let new = Object::new(new);

        // A collection DELETE has no request name, and a Namespace has itself as request namespace.
        let named = if old.exists() { &old } else { &new };
        let mut target = Target {
            group: resource.get("group").text(),
            resource: resource
                .get("resource")
                .as_str()
                .ok_or_else(|| invalid("request.resource is missing"))?,
            namespace: or_else(&named.namespace, request.get("namespace")),
            name: or_else(&named.name, request.get("name")),
        };
        if target.is_namespace() {
            target.namespace = Cow::default();
        }
        Ok(Self {
            api_version,
            uid,
            verb,
            target,
            version: resource.get("version").text(),
            subresource: subresource.text(),
            user: User {
                name: user.get("username").text(),
                groups: user.get("groups").items().map(Json::text).collect(),
            },
            dry_run: dry_run.is_true(),
            field_manager: options.get("fieldManager").text(),
            orphans: verb == Verb::Delete && orphans(options, &old),
            old,
            new,
            uninstall: OnceLock::new(),
        })
    }

    /// The deletion of another object by the same user.
    pub(crate) fn deletion_of(&self, target: Target<'a>, object: Object<'a>) -> Self {
        Self {
            api_version: self.api_version,
            uid: self.uid.clone(),
            verb: Verb::Delete,
            target,
            version: Cow::default(),
            subresource: Cow::default(),
            user: self.user.clone(),
            dry_run: false,
            field_manager: Cow::default(),
            orphans: false,
            old: object,
            new: Object::new(Json::ABSENT),
            uninstall: OnceLock::new(),
        }
    }

    /// Whether it is the update with which Helm marks the record of a release that it uninstalls.
    pub(crate) fn begins_an_uninstall(&self) -> bool {
        self.verb == Verb::Update
            && release::status_in(&self.new).is_some_and(|status| status == release::UNINSTALLING)
    }

    /// Whether it changes the versions of a CRD, or their schemas.
    pub(crate) fn changes_a_definition(&self) -> bool {
        self.verb == Verb::Update
            && self
                .target
                .is("apiextensions.k8s.io", "customresourcedefinitions")
            && self.subresource.is_empty()
            && self.objects().get("spec").get("versions").differs()
    }

    pub(crate) fn is_scale(&self) -> bool {
        self.subresource == "scale"
    }

    pub(crate) fn is_eviction(&self) -> bool {
        self.subresource == "eviction" && self.target.is("", "pods")
    }

    /// Whether it can change more of the object than its metadata and status.
    pub(crate) fn carries_content(&self) -> bool {
        ["", "scale", "resize", "ephemeralcontainers"].contains(&&*self.subresource)
    }

    /// The manager of `policy` whose release record this writes, if it writes one.
    pub(crate) fn release_keeper<'p>(&self, policy: &'p Policy) -> Option<&'p Manager> {
        if !self.target.is("", "secrets") {
            return None;
        }
        let old_type = self.old.json.get("type").as_str();
        let new_type = self.new.json.get("type").as_str();
        policy.release_keepers().find(|manager| {
            let of_a_record = manager.tool.release_secret_type.as_deref();
            old_type.as_deref() == of_a_record || new_type.as_deref() == of_a_record
        })
    }

    /// Whether the objects that the operation should carry are there and well formed.
    pub(crate) fn is_readable(&self) -> bool {
        (self.verb == Verb::Create || self.old.is_readable())
            && (self.verb == Verb::Delete || self.new.is_readable())
    }

    pub(crate) fn has_too_many_entries(&self) -> bool {
        self.old.entries.len().max(self.new.entries.len()) > MAX_ENTRIES
    }

    /// Whether this is an update with the maps that a patch adds to. An API server's always has
    /// them.
    pub(crate) fn can_be_patched(&self) -> bool {
        self.verb == Verb::Update
            && self.is_readable()
            && self.new.metadata.is_object()
            && (!self.is_scale() || self.new.json.get("spec").is_object())
    }

    pub(crate) fn objects(&self) -> Pair<'a> {
        Pair::new(self.old.json, self.new.json)
    }

    /// The API server's filter keeps the same writes back, and says why.
    pub(crate) fn changes_nothing(&self) -> bool {
        self.verb == Verb::Update
            && !self.is_scale()
            && self.is_readable()
            && self.old.json.raw() == self.new.json.raw()
            && self.new.mark(&HAND_OVER_TO).is_none()
    }

    /// Whether any metadata that can be held differs.
    pub(crate) fn changes_metadata(&self) -> bool {
        let metadata = Pair::new(self.old.metadata, self.new.metadata);
        ["labels", "annotations", "ownerReferences", "finalizers"]
            .iter()
            .any(|field| metadata.get(field).differs())
    }
}
