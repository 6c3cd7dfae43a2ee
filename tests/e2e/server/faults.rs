//! Faults under load. Each test counts wrong verdicts and lost records.

use std::fs;
use std::io::ErrorKind::{ConnectionRefused, ConnectionReset};
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;

use super::{Wire, hand_edit, validate_over_http2};
use crate::lab::objects::{FLUX, edit_review, flux_policy, policy, scale_review, with};
use crate::lab::{Certificate, Cluster, Server, eventually, run};

#[derive(Debug, Default)]
struct Load {
    denied: AtomicU64,
    wrong: AtomicU64,
    unanswered: AtomicU64,
    is_over: AtomicBool,
}

/// Ends the load even if the test panics.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

impl Load {
    /// Four clients send a refused and an allowed write in turn while `fault` runs. They trust
    /// `roots`.
    fn during(server: &Server, roots: &Certificate, fault: impl FnOnce(&Self)) -> Self {
        let load = Self::default();
        let bodies = [("alice", false), (FLUX, true)].map(|(user, allowed)| {
            (
                edit_review(user, &json!({"a": "1"}), "a").to_string(),
                allowed,
            )
        });
        let client = || {
            let agent = roots.agent();
            for (turn, (body, allowed)) in bodies
                .iter()
                .cycle()
                .enumerate()
                .take_while(|_| !load.is_over.load(Relaxed))
            {
                let request = agent.post(server.url("validate")).header(
                    "Connection",
                    if turn % 9 == 0 { "close" } else { "keep-alive" },
                );
                let count = match request
                    .send(body)
                    .and_then(|mut answer| answer.body_mut().read_to_string())
                {
                    // The port has closed, before or just as this connection was made.
                    Err(ureq::Error::Io(error))
                        if matches!(error.kind(), ConnectionRefused | ConnectionReset)
                            && TcpStream::connect(("127.0.0.1", server.port)).is_err() =>
                    {
                        return;
                    }
                    Err(_) => &load.unanswered,
                    Ok(text) if !text.contains(&format!(r#""allowed":{allowed}"#)) => &load.wrong,
                    Ok(_) if *allowed => continue,
                    Ok(_) => &load.denied,
                };
                count.fetch_add(1, Relaxed);
            }
        };
        std::thread::scope(|scope| {
            let _ending = Ending(&load);
            (0..4).for_each(|_| _ = scope.spawn(client));
            load.goes_on();
            fault(&load);
        });
        load
    }

    fn goes_on(&self) {
        let so_far = self.denied.load(Relaxed);
        eventually("more answers", || self.denied.load(Relaxed) > so_far + 50);
    }

    #[track_caller]
    fn assert_flawless(&self, records: impl Fn() -> usize) {
        assert_eq!(
            [&self.wrong, &self.unanswered].map(|count| count.load(Relaxed)),
            [0, 0],
            "{self:?}"
        );
        eventually("every record", || {
            records() as u64 == self.denied.load(Relaxed)
        });
    }
}

#[test]
fn sigterm_under_load_loses_nothing() {
    let mut server = Server::start(&[flux_policy()], &["--shutdown-delay=3s"]);
    let load = Load::during(&server, &server.certificate, |load| {
        let body = hand_edit().to_string();
        let in_flight = Wire::to(&server).begin(body.len(), b"");
        server.process.signal("TERM");
        eventually("unreadiness", || server.admin("readyz").unwrap().0 == 503);
        load.goes_on();
        eventually("the port to close", || {
            TcpStream::connect(("127.0.0.1", server.port)).is_err()
        });
        assert!(
            in_flight
                .finish(body.as_bytes())
                .starts_with("HTTP/1.1 200")
        );
        load.denied.fetch_add(1, Relaxed);
        eventually("the end", || server.admin("readyz").is_none());
    });
    assert!(server.process.wait().success());
    load.assert_flawless(|| server.records().len());
}

#[test]
fn a_half_written_or_swapped_policy_never_opens_a_gap() {
    let server = Server::start(&[flux_policy()], &[]);
    let folder = server.file("policies");
    let failing = || server.metric(r#"tenure_reload_failing{source="policies"}"#);
    let load = Load::during(&server, &server.certificate, |load| {
        let whole = flux_policy().to_string();
        for broken in ["", whole.split_at(60).0] {
            fs::write(folder.join("all.json"), broken).unwrap();
            eventually("the bad edit to be noticed", || failing() == 1);
            load.goes_on();
            fs::write(folder.join("all.json"), &whole).unwrap();
            eventually("the good edit to be noticed", || failing() == 0);
        }
        // As the kubelet does it: a new hidden folder, a renamed link, and the old folder removed.
        for version in 1..=3 {
            let extra = (0..version).map(|number| policy(&format!("extra-{number}"), &json!({})));
            fs::create_dir(folder.join(format!("..{version}"))).unwrap();
            fs::write(
                folder.join(format!("..{version}/all.json")),
                json!(extra.chain([flux_policy()]).collect::<Vec<_>>()).to_string(),
            )
            .unwrap();
            for (target, link) in [
                (&*format!("..{version}"), "..data"),
                ("..data/all.json", "all.json"),
            ] {
                symlink(target, folder.join("..new")).unwrap();
                fs::rename(folder.join("..new"), folder.join(link)).unwrap();
            }
            let _ = fs::remove_dir_all(folder.join(format!("..{}", version - 1)));
            eventually("the swap", || {
                server.metric(r#"tenure_policies{mode="Warn"}"#) == version
            });
        }
    });
    load.assert_flawless(|| server.records().len());
    assert!(server.read("diagnostics.log").contains("policies/all.json"));
}

#[test]
fn a_certificate_and_key_that_change_apart_fail_no_call() {
    let server = Server::start(&[flux_policy()], &[]);
    let next = Certificate::new(&server.file(""), "next");
    let both = Certificate {
        pem: [&*server.certificate.pem, &next.pem].concat(),
        key: String::new(),
    };
    let load = Load::during(&server, &both, |load| {
        fs::write(server.file("tls.crt"), &next.pem).unwrap();
        eventually("the mismatch to be noticed", || {
            server.metric(r#"tenure_reload_failing{source="certificate"}"#) == 1
        });
        load.goes_on();
        fs::write(server.file("tls.key"), &next.key).unwrap();
        eventually("the new certificate", || {
            next.agent().get(server.url("")).call().is_ok()
        });
        load.goes_on();
    });
    load.assert_flawless(|| server.records().len());
}

#[test]
fn rotation_under_load_loses_no_record() {
    let server = Server::start(
        &[flux_policy()],
        &[
            "--audit-log=log",
            "--audit-log-max-bytes=50000",
            "--audit-log-keep=1000",
        ],
    );
    let load = Load::during(&server, &server.certificate, |_| {
        eventually("rotations", || server.file("log.20").exists());
    });
    let logs = || {
        std::iter::once("log".to_owned())
            .chain((1..=1000).map(|number| format!("log.{number}")))
            .map(|name| server.read(&name))
    };
    load.assert_flawless(|| {
        logs()
            .map(|log| {
                log.lines()
                    .filter(|line| serde_json::from_str::<serde_json::Value>(line).is_ok())
                    .count()
            })
            .sum()
    });
}

#[test]
fn a_full_sink_changes_no_verdict_and_every_loss_is_counted() {
    let server = Server::start(&[flux_policy()], &["--audit-log=/dev/full"]);
    let load = Load::during(&server, &server.certificate, |_| {
        eventually("the loss to be logged", || {
            server.read("diagnostics.log").contains("No space left")
        });
    });
    load.assert_flawless(|| {
        server
            .metric("tenure_audit_records_lost_total")
            .try_into()
            .unwrap()
    });
}

#[test]
fn a_blocked_sink_stalls_nothing_and_what_was_queued_arrives() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    run(Command::new("mkfifo").arg(&pipe)).succeeded();
    let mut server = Server::start(&[flux_policy()], &["--audit-log", pipe.to_str().unwrap()]);
    // Long records fill the queue sooner.
    let review = edit_review(&"a".repeat(100_000), &json!({"a": "1"}), "a");
    assert_eq!(
        (0..120)
            .filter(|_| server.validate(&review)["allowed"] != false)
            .count(),
        0,
        "wrong verdicts"
    );
    let lost = server.metric("tenure_audit_records_lost_total");
    server.process.signal("TERM");
    let written = fs::read_to_string(pipe).unwrap().lines().count() as u64;
    assert!(server.process.wait().success());
    assert!(
        lost > 0 && written + lost == 120,
        "{written} written, {lost} lost"
    );
}

#[test]
fn a_hanging_parent_lookup_is_undecided_and_holds_up_no_other_review() {
    let cluster = Cluster::start();
    let failing = with(&flux_policy(), &json!({"spec": {"failurePolicy": "Fail"}}));
    let server = Server::start(
        &[failing],
        &["--kubeconfig", cluster.kubeconfig().to_str().unwrap()],
    );
    cluster.signal_api_server("STOP");
    let load = Load::during(&server, &server.certificate, |_| {
        let answer = server.validate(&scale_review("alice"));
        assert!(
            answer["status"]["message"]
                .as_str()
                .unwrap()
                .contains("timed out"),
            "{answer}"
        );
    });
    load.assert_flawless(|| {
        server
            .records()
            .iter()
            .filter(|record| record["reason"] == "FieldConflict")
            .count()
    });
    server.record(&json!({"reason": "Undecided", "verdict": "Deny"}));
    assert_eq!(server.validate(&hand_edit())["allowed"], false);
    assert_eq!(server.metric(r#"tenure_lookups_total{topic="parent""#), 1);
}

#[test]
fn a_review_is_recorded_though_its_caller_cancels_it_during_a_lookup() {
    let cluster = Cluster::start();
    let server = Server::start(
        &[flux_policy()],
        &["--kubeconfig", cluster.kubeconfig().to_str().unwrap()],
    );
    cluster.signal_api_server("STOP");
    let (runtime, review) = (
        tokio::runtime::Runtime::new().unwrap(),
        scale_review("alice"),
    );
    // The lookup hangs for two seconds.
    let call = async {
        tokio::time::timeout(
            Duration::from_millis(1500),
            validate_over_http2(&server, &review),
        )
        .await
    };
    runtime.block_on(call).unwrap_err();
    server.record(&json!({"reason": "Undecided", "verdict": "Allow"}));
}
