//! Listing objects a page at a time, as plain JSON.
//!
//! kube's `Api` decodes a page whole, and the API server stores things that its types refuse, such
//! as a managedFields time in the year 9999. One tenant's object would then hide everyone's.

use kube::api::{ApiResource, DynamicObject, ListParams, WatchParams};
use kube::core::Request;
use kube::{Client, Error, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::calls::read;
use super::has_code;
use super::memory::{MemoryShare, NoRoom};
use crate::json::{Document, Json};

const OBJECTS_IN_A_PAGE: u32 = 500;
/// A larger page is asked for again, with fewer objects.
const MAX_PAGE_BYTES: usize = 8 << 20;
/// Under a [`MemoryShare`], which bounds their size. Each page takes a round trip, and a review is
/// waiting.
const OBJECTS_IN_A_SEARCHED_PAGE: u32 = 2500;

#[derive(Clone)]
pub(crate) struct Collection {
    pub(crate) client: Client,
    pub(crate) path: String,
    fields: Option<String>,
    labels: Option<String>,
    only_metadata: bool,
}

impl Collection {
    /// In one namespace, or in all.
    pub(crate) fn new(client: &Client, resource: &ApiResource, namespace: Option<&str>) -> Self {
        let path = DynamicObject::url_path(resource, namespace);
        Self {
            client: client.clone(),
            path,
            fields: None,
            labels: None,
            only_metadata: false,
        }
    }

    pub(crate) fn of<K: Resource<DynamicType = ()>>(
        client: &Client,
        namespace: Option<&str>,
    ) -> Self {
        Self::new(client, &ApiResource::erase::<K>(&()), namespace)
    }

    pub(crate) fn named(self, name: &str) -> Self {
        self.with_fields(format!("metadata.name={name}"))
    }

    pub(crate) fn with_fields(self, selector: String) -> Self {
        Self {
            fields: Some(selector),
            ..self
        }
    }

    pub(crate) fn with_labels(self, selector: Option<String>) -> Self {
        Self {
            labels: selector,
            ..self
        }
    }

    pub(crate) fn only_metadata(self) -> Self {
        Self {
            only_metadata: true,
            ..self
        }
    }

    pub(crate) fn pages(&self) -> Pages<'_> {
        let parameters = ListParams {
            field_selector: self.fields.clone(),
            label_selector: self.labels.clone(),
            ..ListParams::default()
        };
        Pages {
            collection: self,
            parameters,
            size: OBJECTS_IN_A_PAGE,
            is_at_the_end: false,
        }
    }

    /// What `read` makes of each object. It leaves out those that it gives nothing for.
    pub(crate) async fn list<T>(
        &self,
        read: impl Fn(Json<'_>) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let mut pages = self.pages();
        let mut found = Vec::new();
        while let Some(page) = pages.next().await? {
            found.extend(page.root().get("items").items().filter_map(&read));
        }
        Ok(found)
    }

    /// Each object without its managedFields. Nothing if the cluster has no CRD for them.
    pub(crate) async fn list_if_served<K: DeserializeOwned>(
        &self,
    ) -> Result<Option<Vec<K>>, Error> {
        match self.list(decode).await {
            Err(error) if has_code(&error, 404) => Ok(None),
            listed => listed.map(Some),
        }
    }

    pub(crate) fn watch_request(
        &self,
        version: &str,
        seconds: u32,
    ) -> Result<http::Request<Vec<u8>>, Error> {
        let parameters = WatchParams {
            field_selector: self.fields.clone(),
            label_selector: self.labels.clone(),
            ..WatchParams::default().timeout(seconds)
        };
        let path = Request::new(&self.path);
        let request = if self.only_metadata {
            path.watch_metadata(&parameters, version)
        } else {
            path.watch(&parameters, version)
        };
        request.map_err(Error::BuildRequest)
    }
}

pub(crate) struct Pages<'c> {
    collection: &'c Collection,
    parameters: ListParams,
    size: u32,
    is_at_the_end: bool,
}

impl Pages<'_> {
    pub(crate) async fn next(&mut self) -> Result<Option<Document<'static>>, Error> {
        loop {
            let may_shrink = self.size > 1;
            let mut bytes = 0;
            let page = self
                .fetch(self.size, |more| {
                    bytes += more;
                    if may_shrink && bytes > MAX_PAGE_BYTES {
                        Err(NoRoom::TooLarge)
                    } else {
                        Ok(())
                    }
                })
                .await;
            if may_shrink && bytes > MAX_PAGE_BYTES {
                self.size = self.size.div_ceil(4);
                continue;
            }
            if bytes < MAX_PAGE_BYTES / 4 {
                self.size = OBJECTS_IN_A_PAGE.min(self.size * 2);
            }
            return page;
        }
    }

    /// The next page for a caller that keeps the pages, which are charged to `memory`.
    pub(crate) async fn next_within(
        &mut self,
        memory: &MemoryShare,
    ) -> Result<Option<Document<'static>>, Error> {
        self.fetch(OBJECTS_IN_A_SEARCHED_PAGE, |bytes| memory.take(bytes))
            .await
    }

    async fn fetch(
        &mut self,
        size: u32,
        take: impl FnMut(usize) -> Result<(), NoRoom>,
    ) -> Result<Option<Document<'static>>, Error> {
        if self.is_at_the_end {
            return Ok(None);
        }
        let Collection {
            client,
            path,
            only_metadata,
            ..
        } = self.collection;
        self.parameters.limit = Some(size);
        let path = Request::new(path);
        let request = if *only_metadata {
            path.list_metadata(&self.parameters)
        } else {
            path.list(&self.parameters)
        };
        let page = read(client, request.map_err(Error::BuildRequest)?, take).await?;
        let metadata = page.root().get("metadata");
        let token = metadata.get("continue").text().into_owned();
        self.is_at_the_end = token.is_empty();
        self.parameters.continue_token = Some(token);
        Ok(Some(page))
    }
}

/// Whether a name from a user can stand in a path or a selector, and lead to no other.
pub(crate) fn is_path_segment(text: &str) -> bool {
    !text.contains(['/', '?', '%', '#', '&', ',', '=', '\\']) && text != ".."
}

/// The object without its managedFields, which any writer can fill with what no type takes.
pub(crate) fn decode<K: DeserializeOwned>(object: Json<'_>) -> Option<K> {
    let metadata = object.get("metadata");
    let managed_fields = metadata.get("managedFields").raw();
    let decoded = if managed_fields.is_empty() {
        serde_json::from_str(object.raw())
    } else {
        // Both are slices of the same text, so their addresses give the offset.
        let start = managed_fields.as_ptr().addr() - object.raw().as_ptr().addr();
        let (before, rest) = object.raw().split_at_checked(start)?;
        let after = rest.strip_prefix(managed_fields)?;
        serde_json::from_str(&[before, "null", after].concat())
    };
    if decoded.is_err() {
        let namespace = metadata.get("namespace").text();
        let name = metadata.get("name").text();
        tracing::warn!(
            ?namespace,
            ?name,
            "leaving out an object that cannot be decoded"
        );
    }
    decoded.ok()
}

/// The object whole, or else without its managedFields.
pub(crate) fn as_value(object: Json<'_>) -> Option<Value> {
    serde_json::from_str(object.raw())
        .ok()
        .or_else(|| decode(object))
}
