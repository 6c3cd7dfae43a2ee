//! The files behind a `--policy` or `-f` argument.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail};

use crate::ownership::PolicySet;

/// A file's name and its text.
pub(crate) type InputFile = (String, String);

pub(crate) const STANDARD_INPUT: &str = "standard input";
/// Stops a link that points at its own folder.
const MAX_FOLDER_DEPTH: usize = 32;

/// Reads files, the YAML and JSON files in and beneath folders, and standard input for `-`.
pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<InputFile>> {
    let mut sources = Vec::new();
    for path in paths {
        let before = sources.len();
        collect(path, 0, &mut sources)?;
        if sources.len() == before {
            bail!("{} holds no .yaml, .yml or .json file", path.display());
        }
    }
    Ok(sources)
}

pub(crate) fn text_of(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(decoded(&bytes))
}

/// As in kubectl: a byte order mark chooses UTF-16, and a byte that is no UTF-8 becomes U+FFFD.
fn decoded(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

fn collect(path: &Path, depth: usize, sources: &mut Vec<InputFile>) -> Result<()> {
    if path == Path::new("-") {
        let mut bytes = Vec::new();
        io::stdin()
            .read_to_end(&mut bytes)
            .context("cannot read standard input")?;
        sources.push((STANDARD_INPUT.to_owned(), decoded(&bytes)));
    } else if !path.is_dir() {
        sources.push((path.display().to_string(), text_of(path)?));
    } else if depth < MAX_FOLDER_DEPTH {
        let entries =
            sorted_entries(path).with_context(|| format!("cannot read {}", path.display()))?;
        for entry in entries {
            // A mounted ConfigMap keeps a second copy of each file in a hidden folder.
            if !is_hidden(&entry) && (is_manifest(&entry) || entry.is_dir()) {
                collect(&entry, depth + 1, sources)?;
            }
        }
    }
    Ok(())
}

pub(crate) fn sorted_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        paths.push(entry?.path());
    }
    paths.sort();
    Ok(paths)
}

pub(crate) fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_manifest(path: &Path) -> bool {
    let Some(extension) = path.extension() else {
        return false;
    };
    ["yaml", "yml", "json"]
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

pub(crate) fn policies(sources: &[InputFile]) -> Result<PolicySet> {
    let mut policies = PolicySet::default();
    for (name, text) in sources {
        policies.read(name, text)?;
    }
    Ok(policies)
}
