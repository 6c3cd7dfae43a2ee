//! The object that an instance stands for, such as an Application or a Kustomization.

use serde::Deserialize;

use super::finalizing::Teardown;
use super::kind::Kind;
use super::template::{Template, Values};

/// Where a source lists its objects, and in whose format.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Inventory {
    /// `status.resources`, with `spec.ignoreDifferences`.
    Application,
    /// `status.inventory`, with `spec.ignore` or `spec.driftDetection.ignore`.
    Flux,
    /// `spec.resources` of an object of this kind, which has the source's name.
    ResourceGroup(Kind),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceTemplate {
    pub(crate) is: Kind,
    /// Left out where the instance does not say. The source is then looked for in every namespace.
    namespace: Option<Template>,
    name: Template,
    pub(crate) inventory: Inventory,
    pub(crate) teardown: Teardown,
}

#[derive(Debug)]
pub(crate) struct Source<'t> {
    pub(crate) kind: &'t Kind,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) inventory: &'t Inventory,
}

impl SourceTemplate {
    pub(super) fn inventory_kind(&self) -> &Kind {
        if let Inventory::ResourceGroup(kind) = &self.inventory {
            kind
        } else {
            &self.is
        }
    }

    pub(super) fn with(&self, values: &Values<'_>) -> Source<'_> {
        let namespace = match &self.namespace {
            Some(template) => template.write(values, None),
            None => String::new(),
        };
        Source {
            kind: &self.is,
            namespace,
            name: self.name.write(values, None),
            inventory: &self.inventory,
        }
    }

    /// The reverse: the variables of the instance that the source with this name stands for.
    pub(super) fn read<'t>(
        &'t self,
        namespace: Option<&'t str>,
        name: &'t str,
    ) -> Option<Values<'t>> {
        let mut values = self.name.read(name)?;
        match (&self.namespace, namespace) {
            (Some(template), Some(namespace)) => values.extend(template.read(namespace)?),
            (None, None) => {}
            _ => return None,
        }
        Some(values)
    }
}
