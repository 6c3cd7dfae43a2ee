//! The objects in the files that a command is given.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::fields::documents;
use crate::files::{self, InputFile};

/// Every document and list item, each with its file's name.
pub(crate) fn objects_in(files: &[InputFile]) -> Result<Vec<(String, Value)>> {
    let mut found = Vec::new();
    for (file, text) in files {
        let objects = documents::objects(text).map_err(|cause| anyhow!("{file}: {cause}"))?;
        found.extend(objects.into_iter().map(|object| (file.clone(), object)));
    }
    Ok(found)
}

/// The same for objects that could be applied.
pub(crate) fn read_manifests(paths: &[PathBuf]) -> Result<Vec<(String, Value)>> {
    let mut manifests = Vec::new();
    for source @ (file, text) in &files::read(paths)? {
        // A build that failed earlier in the pipe would look like the removal of everything.
        ensure!(
            file != files::STANDARD_INPUT || !text.trim().is_empty(),
            "{file} is empty"
        );
        ensure!(
            !file.ends_with("Chart.yaml"),
            "{file} is a chart; pipe in `helm template` with -f -"
        );
        let objects = objects_in(std::slice::from_ref(source))?;
        for (index, (file, mut object)) in objects.into_iter().enumerate() {
            documents::drop_nulls(&mut object);
            ensure!(
                !is_kustomization(&file, &object),
                "{file} is a kustomization; pipe in `kustomize build` with -f -"
            );
            let missing = ["/apiVersion", "/kind", "/metadata/name"]
                .into_iter()
                .find(|pointer| text_at(&object, pointer).is_none());
            match missing {
                None => manifests.push((file, object)),
                // A hook that is named on creation can conflict with nothing.
                Some("/metadata/name") if text_at(&object, "/metadata/generateName").is_some() => {}
                Some(pointer) => {
                    let key = pointer.trim_matches('/').replace('/', ".");
                    bail!("{file}: object {} has no {key}", index + 1)
                }
            }
        }
    }
    Ok(manifests)
}

fn is_kustomization(file: &str, object: &Value) -> bool {
    match text_at(object, "/apiVersion") {
        Some(version) => version.starts_with("kustomize.config.k8s.io/"),
        None => file.ends_with("kustomization.yaml"),
    }
}

/// The string at a JSON pointer, unless it is empty.
pub(crate) fn text_at<'v>(object: &'v Value, pointer: &str) -> Option<&'v str> {
    object
        .pointer(pointer)?
        .as_str()
        .filter(|text| !text.is_empty())
}
