//! Each limit lies above what an API server sends, and past it the refusal is clear.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::json;

use super::{Wire, hand_edit};
use crate::lab::objects::{edit_review, flux_policy};
use crate::lab::{Server, eventually, run, tenure};

/// As Go writes it, with each `<` in six bytes.
fn twelve_megabytes(key: &str) -> String {
    edit_review(
        "system:serviceaccount:tools:operator",
        &json!({"a": "1", "page": "<".repeat(1_000_000)}),
        key,
    )
    .to_string()
    .replace('<', r"\u003c")
}

#[test]
fn a_body_over_64_mib_gets_413_before_it_is_sent() {
    let server = Server::start(&[flux_policy()], &[]);
    assert!(
        Wire::to(&server)
            .begin((64 << 20) + 1, b"{")
            .finish(b"")
            .starts_with("HTTP/1.1 413")
    );
    let mut endless = std::io::repeat(b' ').take(65 << 20);
    let chunked = server
        .certificate
        .agent()
        .post(server.url("validate"))
        .send(ureq::SendBody::from_reader(&mut endless));
    assert_eq!(chunked.unwrap().status(), 413);
}

#[test]
fn nesting_as_deep_as_the_api_servers_is_judged_and_deeper_is_refused() {
    let server = Server::start(&[flux_policy()], &[]);
    let nested = |depth: usize| {
        let deep = |leaf| format!("{}{leaf}{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        let review = edit_review("alice", &json!({"a": "held"}), "a").to_string();
        server
            .post(
                "validate",
                review
                    .replace(r#""held""#, &deep(1))
                    .replace(r#""edited""#, &deep(2))
                    .as_bytes(),
            )
            .unwrap()
    };
    assert_eq!(nested(9_990).0, 200);
    assert_eq!(
        nested(100_000),
        (
            400,
            "not an AdmissionReview: JSON nested more than 10100 levels deep\n".to_owned()
        )
    );
}

#[test]
fn fifty_huge_reviews_fit_in_the_pod_and_a_small_one_does_not_wait() {
    let manifests = run(&mut tenure(&["manifests"])).succeeded().out;
    let limit: f64 = manifests
        .split("memory: ")
        .nth(1)
        .unwrap()
        .split("Mi")
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let server = Server::start(&[flux_policy()], &[]);
    let bodies =
        [("a", false), ("free", true)].map(|(key, allowed)| (twelve_megabytes(key), allowed));

    // These take all the room for large bodies, and hold it until the small one is answered.
    let (huge, _) = &bodies[0];
    let holders: Vec<_> = (0..10)
        .map(|_| Wire::to(&server).begin(huge.len(), b"{"))
        .collect();
    assert_eq!(server.validate(&hand_edit())["allowed"], false);
    assert_eq!(server.metric("tenure_requests_rejected_total"), 0);
    drop(holders);

    let wrong = std::thread::scope(|scope| {
        let server = &server;
        let calls = bodies.iter().cycle().take(50).map(|(body, allowed)| {
            scope.spawn(move || {
                server
                    .post("validate?timeout=30s", body.as_bytes())
                    .unwrap()
                    .1
                    .contains(&format!(r#""allowed":{allowed}"#))
            })
        });
        calls
            .collect::<Vec<_>>()
            .into_iter()
            .map(|call| call.join().unwrap())
            .filter(|is_right| !is_right)
            .count()
    });
    let peak = server.process.memory("VmHWM");
    println!("peak {peak:.0} MiB of {limit}");
    assert!(wrong == 0 && peak < limit, "{wrong} wrong, {peak} MiB");
}

#[test]
fn stalled_and_vanishing_clients_are_dropped_and_harm_nobody() {
    let server = Server::start(&[flux_policy()], &[]);
    let body = hand_edit().to_string();
    let half = &body.as_bytes()[..body.len() / 2];
    let mut silent = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    let stalled: Vec<_> = (0..50)
        .map(|_| Wire::to(&server).begin(body.len(), half))
        .collect();
    (0..50).for_each(|_| drop(Wire::to(&server).begin(body.len(), half)));
    assert_eq!(
        (0..50)
            .filter(|_| server.validate(&hand_edit())["allowed"] != false)
            .count(),
        0,
        "wrong verdicts"
    );
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    assert!(
        stalled
            .into_iter()
            .all(|wire| wire.finish(b"").starts_with("HTTP/1.1 408"))
    );
    assert_eq!(server.records().len(), 50);
}

#[test]
fn a_review_is_recorded_though_its_caller_hangs_up_while_it_is_judged() {
    let (server, body) = (Server::start(&[flux_policy()], &[]), twelve_megabytes("a"));
    let mut wire = Wire::to(&server).begin(body.len(), body.as_bytes());
    wire.0.conn.send_close_notify();
    wire.0.flush().unwrap();
    eventually("its record", || server.records().len() == 1);
}

#[test]
fn with_one_core_it_judges_small_and_large_reviews_and_stops_in_order() {
    let on_one_core = || {
        // The server inherits this thread's cores.
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let value = |key| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(key))
                .unwrap()
                .trim()
        };
        let core = value("Cpus_allowed_list:")
            .split([',', '-'])
            .next()
            .unwrap();
        run(Command::new("taskset").args(["-pc", core, value("Pid:")])).succeeded();
        let mut server = Server::start(&[flux_policy()], &["--shutdown-delay=0s"]);
        assert_eq!(server.validate(&hand_edit())["allowed"], false);
        assert!(
            server
                .post("validate", twelve_megabytes("a").as_bytes())
                .unwrap()
                .1
                .contains(r#""allowed":false"#)
        );
        server.process.signal("TERM");
        assert_eq!(
            (server.process.wait().code(), server.records().len()),
            (Some(0), 2)
        );
    };
    std::thread::spawn(on_one_core).join().unwrap();
}

#[test]
fn connections_past_the_limit_are_closed_at_once() {
    let server = Server::start(&[flux_policy()], &["--max-connections=8"]);
    let body = hand_edit().to_string();
    let open: Vec<_> = (0..8)
        .map(|_| Wire::to(&server).begin(body.len(), b""))
        .collect();
    assert!(server.post("validate", body.as_bytes()).is_err());
    assert_eq!(server.metric("tenure_connections_refused_total"), 1);
    assert!(
        open.into_iter()
            .all(|wire| wire.finish(body.as_bytes()).starts_with("HTTP/1.1 200"))
    );
    eventually("room again", || {
        server.post("validate", body.as_bytes()).is_ok()
    });
}
