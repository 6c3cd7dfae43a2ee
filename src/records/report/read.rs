//! A log's lines, whether it is plain, gzipped or UTF-16.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;

/// Above an API server's audit event with both bodies in it.
const MAX_LINE: u64 = 32 << 20;

/// A log file, or standard input for `-`, as UTF-8.
pub(crate) fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut reader = BufReader::new(source);
    let is_gzipped = reader.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let unpacked: Box<dyn Read> = if is_gzipped {
        Box::new(MultiGzDecoder::new(reader))
    } else {
        Box::new(reader)
    };
    let decoded = DecodeReaderBytes::new(unpacked);
    Ok(Box::new(BufReader::with_capacity(1 << 16, decoded)))
}

/// Reads the next line into `line`, and says whether there was one. An endless line is cut short.
pub(crate) fn next_line(reader: &mut dyn BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    let length = reader.take(MAX_LINE).read_until(b'\n', line)?;
    if length as u64 == MAX_LINE && !line.ends_with(b"\n") {
        reader.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}
