//! From parameters to objects.

use kube::api::DynamicObject;
use serde::Serialize;

use crate::k8s::BoxError;

type Factory<P> = Box<dyn Fn(&P) -> Result<Option<DynamicObject>, BoxError> + Send + Sync>;

/// An ordered list of functions, each of which turns parameters `P` into one object or skips it.
#[must_use]
pub struct Builder<P>(Vec<Factory<P>>);

impl<P> Default for Builder<P> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<P> Builder<P> {
    /// A builder of nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an object that is always wanted: a typed one, or JSON with its `apiVersion` and `kind`.
    pub fn with<K: Serialize>(self, build: impl Fn(&P) -> K + Send + Sync + 'static) -> Self {
        self.try_with(move |parameters| Ok(Some(build(parameters))))
    }

    /// Adds an object that may be skipped, with `None`, or fail to build.
    pub fn try_with<K: Serialize>(
        mut self,
        build: impl Fn(&P) -> Result<Option<K>, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.0.push(Box::new(move |parameters| {
            let Some(object) = build(parameters)? else {
                return Ok(None);
            };
            Ok(Some(erased(&object)?))
        }));
        self
    }

    /// The wanted objects, in order.
    ///
    /// # Errors
    ///
    /// The first function's that fails. Later ones do not run.
    pub fn build(&self, parameters: &P) -> Result<Vec<DynamicObject>, BoxError> {
        self.0
            .iter()
            .filter_map(|build| build(parameters).transpose())
            .collect()
    }
}

/// A field that is null is not desired.
pub(super) fn erased(object: &impl Serialize) -> Result<DynamicObject, serde_json::Error> {
    let mut object = serde_json::to_value(object)?;
    crate::fields::documents::drop_nulls(&mut object);
    serde_json::from_value(object)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Secret};

    use super::*;

    #[test]
    fn skips_what_is_not_wanted_and_stops_at_an_error() {
        let builder = Builder::new()
            .with(|_| ConfigMap::default())
            .try_with(|secrets: &u8| match secrets {
                0 | 1 => Ok((*secrets == 1).then(Secret::default)),
                _ => Err("too many".into()),
            });
        let kinds = |secrets| {
            builder.build(&secrets).map(|objects| {
                objects
                    .into_iter()
                    .map(|object| object.types.unwrap().kind)
                    .collect::<Vec<_>>()
            })
        };
        assert_eq!(kinds(0).unwrap(), ["ConfigMap"]);
        assert_eq!(kinds(1).unwrap(), ["ConfigMap", "Secret"]);
        assert_eq!(kinds(2).unwrap_err().to_string(), "too many");
    }
}
