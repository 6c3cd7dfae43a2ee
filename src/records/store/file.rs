//! An audit file that rotates by size.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Writes to `F`. Once that is full it becomes `F.1`, the old `F.1` becomes `F.2`, and so on.
pub(crate) struct RotatingFile {
    path: PathBuf,
    max_bytes: u64,
    keep: u32,
    file: Option<File>,
    /// Whether an earlier process died halfway through a line, which has to be ended before the
    /// next record.
    is_torn: bool,
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o640)
        .open(path)
}

fn ends_mid_line(path: &Path) -> io::Result<bool> {
    let metadata = fs::metadata(path)?;
    let mut last = *b"\n";
    if metadata.is_file() && metadata.len() > 0 {
        File::open(path)?.read_exact_at(&mut last, metadata.len() - 1)?;
    }
    Ok(last != *b"\n")
}

fn inode(metadata: io::Result<fs::Metadata>) -> Option<(u64, u64)> {
    metadata.ok().map(|found| (found.dev(), found.ino()))
}

impl RotatingFile {
    pub(crate) fn open(path: &Path, max_bytes: u64, keep: u32) -> io::Result<Self> {
        // Opening a named pipe waits for its reader, so that is left to the writing thread.
        let is_pipe = fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo());
        let file = if is_pipe {
            None
        } else {
            Some(append_to(path)?)
        };
        // If the file cannot be read, a blank line does less harm than a lost record.
        let is_torn = ends_mid_line(path).unwrap_or(true);
        Ok(Self {
            path: path.to_owned(),
            max_bytes,
            keep,
            file,
            is_torn,
        })
    }

    fn numbered(&self, number: u32) -> PathBuf {
        if number == 0 {
            self.path.clone()
        } else {
            self.path.with_added_extension(number.to_string())
        }
    }

    fn rotate(&mut self) -> io::Result<()> {
        for number in (0..self.keep).rev() {
            match fs::rename(self.numbered(number), self.numbered(number + 1)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// The file now at the path: logrotate may have moved the one that is open.
    fn current(&mut self) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(open) if inode(open.metadata()) == inode(fs::metadata(&self.path)) => open,
            _ => append_to(&self.path)?,
        };
        Ok(self.file.insert(file))
    }
}

impl Write for RotatingFile {
    /// Writes as many whole lines as fit, so that no record spans two files.
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        if self.is_torn {
            self.current()?.write_all(b"\n")?;
            self.is_torn = false;
        }
        let metadata = self.current()?.metadata()?;
        // A device, or a link such as /dev/stdout, is not ours to rename.
        if !fs::symlink_metadata(&self.path)?.is_file() {
            return self.current()?.write(lines);
        }
        let room =
            usize::try_from(self.max_bytes.saturating_sub(metadata.len())).unwrap_or(usize::MAX);
        let last_fitting = memchr::memrchr(b'\n', lines.get(..room).unwrap_or(lines));
        let is_full = last_fitting.is_none() && metadata.len() > 0;
        // Where rotation is impossible, an oversized file is better than lost records.
        if is_full && self.rotate().is_err() {
            return self.current()?.write(lines);
        }
        let end = last_fitting
            .or_else(|| memchr::memchr(b'\n', lines))
            .map_or(lines.len(), |newline| newline + 1);
        self.current()?.write(lines.get(..end).unwrap_or(lines))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_the_last_process_left_torn_spoils_no_other() {
        for (left, expected) in [
            ("", "new\n"),
            ("old\n", "old\nnew\n"),
            ("old\nto", "old\nto\nnew\n"),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, left).unwrap();
            RotatingFile::open(file.path(), 100, 1)
                .unwrap()
                .write_all(b"new\n")
                .unwrap();
            assert_eq!(fs::read_to_string(&file).unwrap(), expected);
        }
    }

    #[test]
    fn rotates_between_lines_and_follows_logrotate() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.jsonl");
        let mut file = RotatingFile::open(&path, 8, 2).unwrap();
        file.write_all(b"111\n222\n333\n444\n5555555555\n666\n")
            .unwrap();
        fs::rename(&path, folder.path().join("moved")).unwrap();
        file.write_all(b"777\n").unwrap();
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!(
            ["a.jsonl.2", "a.jsonl.1", "moved", "a.jsonl"].map(read),
            ["333\n444\n", "5555555555\n", "666\n", "777\n"]
        );
    }
}
