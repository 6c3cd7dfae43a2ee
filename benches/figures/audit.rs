//! Summarising a large log.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Stdio;
use std::time::Instant;

use serde_json::json;

use crate::lab::objects::{edit_review, flux_policy, with};
use crate::lab::{Server, tenure};

pub fn measure() {
    let server = Server::start(
        &[with(&flux_policy(), &json!({"spec": {"mode": "Warn"}}))],
        &[],
    );
    server.validate(&edit_review("alice", &json!({"a": "1"}), "a"));
    let (record, log) = (
        server.record(&json!({})).to_string(),
        server.file("large.jsonl"),
    );
    println!("| Records, each on another object | Seconds | Peak MiB |\n|--:|--:|--:|");
    for count in [100_000, 1_000_000] {
        let mut file = BufWriter::new(File::create(&log).unwrap());
        (0..count).for_each(|number| {
            writeln!(file, "{}", record.replace("cfg", &format!("cfg-{number}"))).unwrap();
        });
        drop(file);
        let started = Instant::now();
        let mut audit = tenure(&["audit", "--summary", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        std::io::copy(
            &mut File::open(&log).unwrap(),
            audit.stdin.as_mut().unwrap(),
        )
        .unwrap();
        // While its input is open it still runs, so its peak can be read.
        let peak = crate::lab::process::memory(audit.id(), "VmHWM");
        assert_eq!(audit.wait().unwrap().code(), Some(1));
        println!(
            "| {count} | {:.1} | {peak:.0} |",
            started.elapsed().as_secs_f64()
        );
    }
}
