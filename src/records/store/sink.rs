//! A queue of lines in front of a writer that may be slow, blocked or full.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// About 15,000 records.
const QUEUE_BYTES: usize = 8 << 20;
/// The pause between writes, which turns a busy server's lines into a few large batches.
const BATCH_PAUSE: Duration = Duration::from_millis(10);

#[derive(Default)]
struct LineBuffer {
    queue: Vec<u8>,
    /// Lines accepted and not yet written.
    pending: u64,
    lost: u64,
    last_error: Option<String>,
}

#[derive(Default)]
struct Shared {
    buffer: Mutex<LineBuffer>,
    filled: Condvar,
    drained: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, LineBuffer> {
        self.buffer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Sending never waits for the writer. A line that does not fit, or cannot be written, is counted.
#[derive(Clone)]
pub(crate) struct Sink(Arc<Shared>);

impl Sink {
    pub(crate) fn new(name: &str, writer: impl Write + Send + 'static) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let sink = Self(Arc::clone(&shared));
        std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || drain(&shared, writer))?;
        Ok(sink)
    }

    pub(crate) fn send(&self, line: &[u8]) {
        let mut buffer = self.0.lock();
        if buffer.queue.len() + line.len() >= QUEUE_BYTES {
            buffer.lost += 1;
            return;
        }
        if buffer.pending == 0 {
            self.0.filled.notify_one();
        }
        buffer.queue.extend_from_slice(line);
        buffer.queue.push(b'\n');
        buffer.pending += 1;
    }

    /// How many lines were lost so far, and the likely cause.
    pub(crate) fn losses(&self) -> (u64, String) {
        let buffer = self.0.lock();
        let cause = buffer
            .last_error
            .as_deref()
            .unwrap_or("the sink is too slow or blocked");
        (buffer.lost, cause.to_owned())
    }

    /// Waits for the queue to be written, and gives the number of lines that were not.
    pub(crate) fn flush(&self, timeout: Duration) -> u64 {
        let waited = self
            .0
            .drained
            .wait_timeout_while(self.0.lock(), timeout, |buffer| buffer.pending > 0);
        let (buffer, _) = waited.unwrap_or_else(PoisonError::into_inner);
        buffer.pending
    }
}

/// Diagnostics go through a sink too, so that a blocked terminal cannot stall the server.
impl Write for Sink {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.send(line.trim_ascii_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn drain(shared: &Shared, mut writer: impl Write) {
    let mut batch = Vec::new();
    let mut is_torn = false;
    loop {
        let waited = shared
            .filled
            .wait_while(shared.lock(), |buffer| buffer.pending == 0);
        let mut buffer = waited.unwrap_or_else(PoisonError::into_inner);
        let lines = buffer.pending;
        std::mem::swap(&mut batch, &mut buffer.queue);
        drop(buffer);

        // Half a line is ended first, so that it cannot spoil the next one.
        if is_torn {
            is_torn = writer.write_all(b"\n").is_err();
        }
        let mut rest = batch.as_slice();
        let result = write_out(&mut writer, &mut rest);
        let written = batch.get(..batch.len() - rest.len()).unwrap_or_default();
        is_torn |= written.last().is_some_and(|last| *last != b'\n');

        let mut buffer = shared.lock();
        buffer.lost += memchr::memchr_iter(b'\n', rest).count() as u64;
        buffer.last_error = result.err().map(|error| error.to_string());
        buffer.pending -= lines;
        drop(buffer);
        shared.drained.notify_all();
        batch.clear();
        batch.shrink_to(1 << 20);
        std::thread::sleep(BATCH_PAUSE);
    }
}

/// Like `write_all`, but leaves what was not written in `rest`.
fn write_out(writer: &mut impl Write, rest: &mut &[u8]) -> io::Result<()> {
    while !rest.is_empty() {
        match writer.write(rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => *rest = rest.get(written..).unwrap_or_default(),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    writer.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A disk with a set amount of room.
    #[derive(Clone, Default)]
    struct Disk(Arc<Mutex<(Vec<u8>, usize)>>);

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let (written, room) = &mut *self.0.lock().unwrap();
            let fits = bytes.len().min(*room);
            *room -= fits;
            written.extend(&bytes[..fits]);
            if fits == 0 {
                Err(io::ErrorKind::StorageFull.into())
            } else {
                Ok(fits)
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_line_torn_by_a_full_disk_is_counted_and_spoils_no_other() {
        let disk = Disk::default();
        let sink = Sink::new("test", disk.clone()).unwrap();
        for (room, line) in [(4, "one"), (2, "two"), (0, "three"), (99, "four")] {
            disk.0.lock().unwrap().1 = room;
            sink.send(line.as_bytes());
            assert_eq!(sink.flush(Duration::from_secs(30)), 0);
        }
        assert_eq!(disk.0.lock().unwrap().0, b"one\ntw\nfour\n");
        assert_eq!(sink.losses().0, 2);
    }
}
