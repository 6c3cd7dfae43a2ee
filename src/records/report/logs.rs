//! Which files are to be read, and in which order.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::read;
use crate::files::{is_hidden, sorted_entries};
use crate::records::parse_line;

/// The files that `paths` name or hold at any depth, each once, and without `output`.
///
/// Fights show only in order, and a shell lists rotated files newest first.
pub(crate) fn oldest_first(paths: &[PathBuf], output: Option<&Path>) -> Result<Vec<PathBuf>> {
    let mut search = LogSearch {
        files: Vec::new(),
        seen: HashSet::new(),
    };
    if let Some(output) = output
        && let Ok(metadata) = fs::metadata(output)
    {
        search.seen.insert(identity(&metadata));
    }
    for path in paths {
        if path == Path::new("-") {
            search.files.push(path.clone());
        } else {
            search.visit(path)?;
        }
    }
    let names: Vec<_> = paths
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    ensure!(
        !search.files.is_empty(),
        "there is no log in {}",
        names.join(" or ")
    );
    search
        .files
        .sort_by_cached_key(|path| first_time(path).unwrap_or(Timestamp::MAX));
    Ok(search.files)
}

struct LogSearch {
    files: Vec<PathBuf>,
    /// A node's logs have links to them, and a link may point at its own folder.
    seen: HashSet<(u64, u64)>,
}

fn identity(metadata: &fs::Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

impl LogSearch {
    fn visit(&mut self, path: &Path) -> Result<()> {
        let cannot_read = || format!("cannot read {}", path.display());
        let metadata = fs::metadata(path).with_context(cannot_read)?;
        if !self.seen.insert(identity(&metadata)) {
            return Ok(());
        }
        if !metadata.is_dir() {
            self.files.push(path.to_owned());
            return Ok(());
        }
        for entry in sorted_entries(path).with_context(cannot_read)? {
            if may_be_a_log(&entry) {
                self.visit(&entry)?;
            }
        }
        Ok(())
    }
}

/// Reading a pipe or a socket that nobody named would wait for ever. Only root may enter a volume's
/// `lost+found`.
fn may_be_a_log(entry: &Path) -> bool {
    let name = entry.file_name().unwrap_or_default();
    let is_special = fs::metadata(entry).is_ok_and(|found| !found.is_file() && !found.is_dir());
    // A policy is often kept beside the logs that it is tried on.
    let is_yaml = entry.is_file()
        && entry
            .extension()
            .is_some_and(|end| end == "yaml" || end == "yml");
    !is_special && !is_yaml && !is_hidden(entry) && name != "lost+found"
}

/// The time of the first record. Only a regular file can be read twice.
pub(crate) fn first_time(path: &Path) -> Option<Timestamp> {
    if !path.is_file() {
        return None;
    }
    let mut reader = read::open(path).ok()?;
    let mut line = Vec::new();
    let mut time = None;
    while time.is_none() && read::next_line(&mut reader, &mut line).ok()? {
        parse_line(&line, |record| time = Some(record.time));
    }
    time
}

/// Whether a server may still be writing to `file`: it is plain text, and not what another of
/// `logs` was rotated to.
pub(crate) fn may_grow(file: &Path, logs: &[PathBuf]) -> bool {
    let is_numbered = file
        .extension()
        .and_then(|end| end.as_encoded_bytes().first())
        .is_some_and(u8::is_ascii_digit);
    let is_rotated = is_numbered && logs.contains(&file.with_extension(""));
    !is_rotated && file.is_file() && starts_as_utf8(file)
}

fn starts_as_utf8(path: &Path) -> bool {
    let Ok(file) = File::open(path) else {
        return false;
    };
    let mut start = Vec::new();
    file.take(4).read_to_end(&mut start).is_ok() && std::str::from_utf8(&start).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_beside_the_logs_is_passed_over_unless_it_is_named() {
        let folder = Path::new("examples/audit");
        assert_eq!(
            oldest_first(&[folder.to_owned()], None).unwrap(),
            [folder.join("decisions.jsonl")]
        );
        let named = [folder.join("staging.yaml")];
        assert_eq!(oldest_first(&named, None).unwrap(), named);
    }
}
