//! Real programs on loopback: a control plane, Tenure, and clients for both.

mod accounts;
mod api;
pub mod approval;
pub mod argo;
mod browser;
mod cluster;
pub mod helm;
pub mod history;
pub mod objects;
pub mod process;
pub mod proxy;
mod server;
mod snapshot;
pub mod tofu;
mod tools;
mod ui;

use std::time::{Duration, Instant};

pub use accounts::Account;
pub use api::{Api, Reply};
pub use browser::Browser;
pub use cluster::Cluster;
pub use process::{Output, Process, run, run_with_input};
pub use server::{Certificate, Server, tenure};
pub use snapshot::Snapshot;
pub use tools::tool;
pub use ui::Ui;

/// Generous, because it only ends a test that has already failed.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Waits until `probe` finds something.
#[track_caller]
pub fn found<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    found(what, || holds().then_some(()));
}

/// Runs `work` on each number below `count`, in that many threads.
pub fn at_once<T: Send>(threads: usize, count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    std::thread::scope(|scope| {
        let share = |first| {
            scope.spawn(move || {
                (first..count)
                    .step_by(threads)
                    .map(work)
                    .collect::<Vec<_>>()
            })
        };
        (0..threads)
            .map(share)
            .collect::<Vec<_>>()
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    })
}

/// A port that stays free until it is used: the system hands out none of these by itself.
pub fn free_port() -> u16 {
    use std::sync::atomic::{AtomicU32, Ordering};
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let first = std::process::id() % 100 * 200;
    let next = || {
        u16::try_from(10_000 + (first + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000).unwrap()
    };
    std::iter::repeat_with(next)
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// The build under test.
pub fn binary() -> std::ffi::OsString {
    std::env::var_os("TENURE_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_tenure").into())
}

/// A file of this repository.
pub fn shipped(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
