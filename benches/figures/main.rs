//! The figures of `docs/performance.md`. `cargo bench` measures them all, and `cargo bench -- peer`
//! one part. It needs Linux, two cores and `taskset`. All load goes to loopback.

#![allow(
    unreachable_pub,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing
)]

mod audit;
mod deletions;
mod history;
#[allow(
    dead_code,
    unused_imports,
    reason = "the benchmark uses a part of the tests' lab"
)]
#[path = "../../tests/e2e/lab/mod.rs"]
mod lab;
mod latency;
mod ledger;
mod limits;
mod load;
mod overhead;
mod peer;
mod rewrites;
mod scaling;
mod soak;

fn main() {
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let parts: [(&str, fn()); 11] = [
        ("overhead", overhead::measure),
        ("peer", peer::measure),
        ("scaling", scaling::measure),
        ("limits", limits::measure),
        ("latency", latency::measure),
        ("ledger", ledger::measure),
        ("rewrites", rewrites::measure),
        ("deletions", deletions::measure),
        ("history", history::measure),
        ("soak", soak::measure),
        ("audit", audit::measure),
    ];
    for (name, measure) in parts {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("\n## {name}\n");
            measure();
        }
    }
}
