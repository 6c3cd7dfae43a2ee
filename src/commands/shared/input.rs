//! The objects in the files that a command is given.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::fields::documents;
use crate::files::{self, Source};

/// Every document and list item, each with its file's name.
pub(crate) fn objects_in(files: &[Source]) -> Result<Vec<(String, Value)>> {
    let mut all = Vec::new();
    for (file, text) in files {
        let objects = documents::objects(text).map_err(|cause| anyhow!("{file}: {cause}"))?;
        all.extend(objects.into_iter().map(|object| (file.clone(), object)));
    }
    Ok(all)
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
        for (number, (file, mut object)) in
            (1_usize..).zip(objects_in(std::slice::from_ref(source))?)
        {
            documents::drop_nulls(&mut object);
            let text = |pointer| {
                object
                    .pointer(pointer)
                    .and_then(Value::as_str)
                    .filter(|text| !text.is_empty())
            };
            let is_kustomization = match text("/apiVersion") {
                Some(version) => version.starts_with("kustomize.config.k8s.io/"),
                None => file.ends_with("kustomization.yaml"),
            };
            ensure!(
                !is_kustomization,
                "{file} is a kustomization; pipe in `kustomize build` with -f -"
            );
            match ["/apiVersion", "/kind", "/metadata/name"]
                .into_iter()
                .find(|pointer| text(pointer).is_none())
            {
                None => manifests.push((file, object)),
                // A hook that is named on creation can conflict with nothing.
                Some("/metadata/name") if text("/metadata/generateName").is_some() => {}
                Some(missing) => {
                    bail!(
                        "{file}: object {number} has no {}",
                        missing.trim_matches('/').replace('/', ".")
                    )
                }
            }
        }
    }
    Ok(manifests)
}
