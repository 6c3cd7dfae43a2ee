//! The forms in which logs reach `tenure audit`.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::audit::line;
use super::files::utf16;
use crate::lab::{Process, eventually, run, run_with_input, tenure};

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

fn save(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    fs::write(folder.join(name), bytes).unwrap();
}

#[test]
fn every_log_beneath_a_folder_is_read_once() {
    let folder = tempfile::tempdir().unwrap();
    let (root, record) = (folder.path(), |minute| {
        line(minute, &json!({"user": "zoë"}))
    });
    save(
        root,
        "pods/a/tenure/0.log",
        format!("2026-01-05T10:01:00Z stdout F {}", record(1)),
    );
    save(
        root,
        "pods/b/docker.log",
        format!("{}\n", json!({"log": record(2), "stream": "stdout"})),
    );
    save(
        root,
        "windows/saved.txt",
        utf16(&record(3).replace('\n', "\r\n")),
    );
    save(root, "windows/saved.gz", gzipped(&utf16(&record(4))));
    save(root, ".DS_Store", [0, 0, 0, 1]);
    std::os::unix::fs::symlink(root.join("pods/a/tenure/0.log"), root.join("link.log")).unwrap();
    std::os::unix::fs::symlink(root, root.join("pods/loop")).unwrap();
    let read = run(tenure(&["audit", "--user=zoë"]).arg(root)).ended(1);
    let minutes: Vec<_> = read
        .out
        .lines()
        .skip(1)
        .map(|row| row.split(':').nth(1).unwrap())
        .collect();
    assert_eq!(minutes, ["01", "02", "03", "04"]);
    assert_eq!(
        read.err,
        "This covers 2026-01-05T10:01:00Z to 2026-01-05T10:04:00Z.\n"
    );
}

/// As `logcli query --output jsonl` prints a fleet's logs, with and without the container runtime's
/// prefix.
#[test]
fn a_log_stores_export_is_read_with_each_clusters_name() {
    let entry = |text: String| json!({"labels": {"container": "tenure"}, "line": text.trim_end(), "timestamp": "2026-01-05T10:01:00Z"});
    let record = |minute, cluster: &str| line(minute, &json!({"cluster": cluster}));
    let lines = [
        record(1, "eu"),
        format!("2026-01-05T10:02:00Z stdout F {}", record(2, "us")),
        "INFO serving".to_owned(),
    ];
    let export = lines.map(|text| entry(text).to_string()).join("\n");
    let read = |flags: &[&str]| {
        run_with_input(tenure(&["audit", "-o=json"]).args(flags), &export)
            .ended(1)
            .json()
    };
    assert_eq!(read(&["--cluster=us"])["time"], "2026-01-05T10:02:00.000Z");
    let summary = read(&["--summary"]);
    assert_eq!(
        json!([
            summary["records"],
            summary["damagedLines"],
            summary["covers"][1]["cluster"]
        ]),
        json!([2, 0, "us"])
    );
}

#[test]
fn there_is_no_all_clear_on_what_was_not_read() {
    let allowed = line(1, &json!({"verdict": "Allow", "reason": "Overridden"}));
    let packed = gzipped(allowed.repeat(50).as_bytes());
    let diagnostics = "2026-01-05T10:00:00Z  INFO serving\n".repeat(9);
    for (bytes, cause) in [
        (
            b"\x28\xb5\x2f\xfd\x04\x58 packed with zstd".to_vec(),
            "odd is no audit log",
        ),
        (packed[..packed.len() - 12].to_vec(), "odd ends early"),
        (
            (diagnostics + &allowed.replace('"', "\"\"")).into_bytes(),
            "odd is no audit log",
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let audit = |view| run(tenure(&["audit", view]).arg(folder.path()));
        fs::create_dir(folder.path().join("old")).unwrap();
        audit("--summary").ended(2).says(&["there is no log in"]);
        save(folder.path(), "good.jsonl", &allowed);
        audit("--summary").succeeded();
        save(folder.path(), "old/odd", bytes);
        for view in ["-A", "--summary", "--fights", "--unlocks", "--suggest"] {
            audit(view).ended(2).says(&[cause]);
        }
        save(folder.path(), "refused.jsonl", line(2, &json!({})));
        audit("--summary").ended(1).says(&[cause]);
    }
    let unread = run_with_input(&mut tenure(&["audit", "--summary"]), "kind: ConfigMap\n").ended(2);
    assert_eq!(unread.out, "");
    run(&mut tenure(&["audit", "--summary"]))
        .succeeded()
        .says(&["standard input is empty"]);
}

#[test]
fn a_file_that_cannot_be_followed_is_read_once() {
    let (folder, record) = (tempfile::tempdir().unwrap(), line(1, &json!({})));
    let follow = |bytes: &[u8]| {
        save(folder.path(), "log", bytes);
        run(tenure(&["audit", "--follow"]).arg(folder.path().join("log")))
    };
    for bytes in [gzipped(record.as_bytes()), utf16(&record)] {
        follow(&bytes)
            .ended(1)
            .says(&["FieldConflict alice", "was read once"]);
    }
    follow(b"kind: ConfigMap\n")
        .ended(2)
        .says(&["is no audit log"]);
}

#[test]
fn every_replicas_log_is_followed() {
    let folder = tempfile::tempdir().unwrap();
    let (logs, output) = (folder.path().join("logs"), folder.path().join("followed"));
    save(&logs, "a/log.1", line(1, &json!({})));
    save(&logs, "a/log", line(2, &json!({})));
    save(&logs, "b/log", "");
    let mut follow = tenure(&["audit", "--follow", "-o", "json"]);
    follow.arg(&logs).stdout(fs::File::create(&output).unwrap());
    let _follower = Process::start(&mut follow, &folder.path().join("diagnostics"));
    let has = |count| {
        eventually("the records", || {
            fs::read_to_string(&output).unwrap().lines().count() == count
        });
    };
    has(2);
    for (count, name) in [(3, "a/log"), (4, "b/log")] {
        let mut log = fs::OpenOptions::new()
            .append(true)
            .open(logs.join(name))
            .unwrap();
        log.write_all(line(9, &json!({})).as_bytes()).unwrap();
        has(count);
    }
}

#[test]
fn it_joins_the_lines_that_a_container_runtime_split() {
    let record = line(1, &json!({"user": "a user with spaces"}));
    let (start, end) = record.split_once(" with").unwrap();
    let time = "2026-01-05T10:01:00.5Z";
    let log = format!(
        "{time} stdout P {start}\n{time} stderr F  INFO between\n{time} stdout P  with\n{time} stdout F {end}"
    );
    let read = run_with_input(&mut tenure(&["audit", "-o", "json"]), &log).ended(1);
    assert!(
        read.json()["user"] == "a user with spaces" && !read.err.contains("damaged"),
        "{read:?}"
    );
    run_with_input(
        &mut tenure(&["audit"]),
        format!("{log}{time} stdout P {start}\n"),
    )
    .says(&["skipped 1 damaged line"]);
}
