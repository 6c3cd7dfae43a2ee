//! Load from `wrk` on one core, against a server on the other.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::lab::{Process, Server, run, tool};

/// Runs `start` so that the processes which it starts have the second core to themselves.
pub fn pinned<T>(start: impl FnOnce() -> T) -> T {
    let pin = |cores: &str| {
        run(Command::new("taskset").args(["-pc", cores, &std::process::id().to_string()]))
            .succeeded()
    };
    let status = fs::read_to_string("/proc/self/status").unwrap();
    pin("1");
    let started = start();
    pin(status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"))
        .unwrap()
        .trim());
    started
}

/// With the audit record on, into a file that rotates.
pub fn server(policies: &[Value]) -> Server {
    pinned(|| Server::start(policies, &["--audit-log=log", "--audit-log-keep=1"]))
}

/// The kernel counts in hundredths of a second.
fn cpu_microseconds(process: &Process) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    let user_and_system = stat
        .rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .skip(11)
        .take(2);
    user_and_system
        .map(|ticks| ticks.parse::<f64>().unwrap() * 1e4)
        .sum()
}

/// Posts `review` over 16 connections. Gives the server's CPU microseconds for each, and their
/// number.
pub fn cost(server: &Process, url: &str, review: &Value, seconds: u8) -> (f64, u32) {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"wrk.method = "POST"; wrk.headers["Content-Type"] = "application/json"; wrk.body = io.open("body"):read("*a")"#;
    fs::write(folder.path().join("post.lua"), script).unwrap();
    fs::write(folder.path().join("body"), review.to_string()).unwrap();
    let before = cpu_microseconds(server);
    let arguments = format!("-t1 -c16 -d{seconds}s --timeout 30s -s post.lua {url}");
    let report = run(Command::new("taskset")
        .args(["-c", "0"])
        .arg(tool("wrk"))
        .args(arguments.split(' '))
        .current_dir(&folder))
    .succeeded()
    .out;
    assert!(
        !report.contains("Non-2xx") && !report.contains("Socket errors"),
        "{report}"
    );
    let count: u32 = report
        .split(" requests in")
        .next()
        .unwrap()
        .split_whitespace()
        .last()
        .unwrap()
        .parse()
        .unwrap();
    (
        (cpu_microseconds(server) - before) / f64::from(count),
        count,
    )
}
