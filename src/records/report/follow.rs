//! Reading a file as it grows and rotates.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(crate) struct Follower {
    path: PathBuf,
    reader: BufReader<File>,
    /// Newer files, to be read once this one is finished.
    successors: VecDeque<File>,
    /// The start of a line whose end has not been written yet.
    partial: Vec<u8>,
}

impl Follower {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            reader: BufReader::new(File::open(path)?),
            successors: VecDeque::new(),
            partial: Vec::new(),
        })
    }

    /// The next whole line, or nothing for now.
    pub(crate) fn next_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            self.reader.read_until(b'\n', &mut self.partial)?;
            if self.partial.ends_with(b"\n") {
                return Ok(Some(std::mem::take(&mut self.partial)));
            }
            if let Some(next) = self.successors.pop_front() {
                self.reader = BufReader::new(next);
                if !self.partial.is_empty() {
                    return Ok(Some(std::mem::take(&mut self.partial)));
                }
            } else if !self.notice_rotation()? {
                return Ok(None);
            }
        }
    }

    /// The open file gets one more read afterwards, for what was written just before it rotated.
    fn notice_rotation(&mut self) -> io::Result<bool> {
        let open = self.reader.get_ref().metadata()?;
        if open.len() < self.reader.stream_position()? {
            self.partial.clear();
            self.reader.rewind()?;
            return Ok(true);
        }
        let Ok(newest) = File::open(&self.path) else {
            return Ok(false);
        };
        let has_rotated = newest
            .metadata()
            .is_ok_and(|found| !is_same_file(&found, &open));
        if has_rotated {
            self.successors = self.files_after(&open, newest);
        }
        Ok(has_rotated)
    }

    /// The oldest first. The log may have rotated several times since the last look.
    fn files_after(&self, open: &fs::Metadata, newest: File) -> VecDeque<File> {
        let numbered = (1..).map_while(|number: u32| {
            File::open(self.path.with_added_extension(number.to_string())).ok()
        });
        let mut newest_first: Vec<_> = std::iter::once(newest).chain(numbered).collect();
        let newer = newest_first.iter().position(|file| {
            file.metadata()
                .is_ok_and(|found| is_same_file(&found, open))
        });
        newest_first.truncate(newer.unwrap_or(1));
        newest_first.dedup_by_key(|file| file.metadata().map(|found| found.ino()).ok());
        newest_first.into_iter().rev().collect()
    }
}

fn is_same_file(a: &fs::Metadata, b: &fs::Metadata) -> bool {
    a.dev() == b.dev() && a.ino() == b.ino()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::records::RotatingFile;

    #[test]
    fn no_line_is_missed_across_rotations_or_read_half_written() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.jsonl");
        let mut file = RotatingFile::open(&path, 8, 5).unwrap();
        let mut follower = Follower::open(&path).unwrap();
        let mut after = |written: &str| {
            file.write_all(written.as_bytes()).unwrap();
            String::from_utf8(
                std::iter::from_fn(|| follower.next_line().unwrap())
                    .flatten()
                    .collect(),
            )
            .unwrap()
        };
        assert_eq!(after("11"), "");
        assert_eq!(after("1\n"), "111\n");
        assert_eq!(
            after("222\n333\n444\n555\n666\n777\n"),
            "222\n333\n444\n555\n666\n777\n"
        );
    }
}
