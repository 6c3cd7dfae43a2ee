//! Files are read as kubectl reads them.

use std::fs;

use serde_json::{Value, json};

use crate::lab::objects::{config_map, edit_review, flux_policy, policy};
use crate::lab::{Cluster, Server, free_port, run, run_with_input, tenure};

/// As PowerShell's `>` writes it.
pub(super) fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

/// The same two objects in each form. They must have `metadata`, and no annotations.
fn forms(first: &Value, second: &Value) -> Vec<(&'static str, Vec<u8>)> {
    let block = |object: &Value| {
        let lines = object
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| format!("{key}: {value}\n"));
        lines.collect::<Vec<_>>().concat()
    };
    let (one, two) = (block(first), block(second));
    let aliases: Vec<_> = (0..150).map(|number| format!("a{number}: *x")).collect();
    let annotated = format!(
        "metadata: {{annotations: {{a: &x b, {}}}, ",
        aliases.join(", ")
    );
    let big_endian = format!("\u{feff}{one}---\n{two}")
        .encode_utf16()
        .flat_map(u16::to_be_bytes)
        .collect();
    vec![
        (
            "UTF-16",
            utf16(&format!("{one}---\n{two}").replace('\n', "\r\n")),
        ),
        ("big-endian UTF-16", big_endian),
        (
            "Latin-1",
            [b"# caf\xe9\n", one.as_bytes(), b"---\n", two.as_bytes()].concat(),
        ),
        (
            "JSON objects",
            format!("{first:#}\n{second:#}\n").into_bytes(),
        ),
        (
            "a later mark",
            format!("\u{feff}{one}---\n\u{feff}{two}").into_bytes(),
        ),
        (
            "aliases",
            format!("{}---\n{two}", one.replace("metadata: {", &annotated)).into_bytes(),
        ),
    ]
}

#[test]
fn plan_reads_what_kubectl_applies() {
    let space = Cluster::shared().namespace("forms");
    for (form, bytes) in forms(
        &config_map("one", &json!({"a": "é"})),
        &config_map("two", &json!({})),
    ) {
        let applied = run_with_input(
            &mut space.kubectl(&["apply", "--dry-run=server", "-o=name", "-f", "-"]),
            &bytes,
        );
        assert_eq!(
            applied.succeeded().out,
            "configmap/one\nconfigmap/two\n",
            "{form}"
        );
        let mut plan = space.tenure(&[
            "plan",
            "-f",
            "-",
            "--manager=flux:kustomization/flux-system/apps",
            "-o",
            "json",
        ]);
        let plan = run_with_input(&mut plan, &bytes).succeeded().json();
        let names: Vec<_> = plan["objects"]
            .as_array()
            .unwrap()
            .iter()
            .map(|object| &object["name"])
            .collect();
        assert_eq!(names, ["one", "two"], "{form}");
    }
}

#[test]
fn check_and_serve_read_them_too() {
    let folder = tempfile::tempdir().unwrap();
    let (file, review) = (
        folder.path().join("policies.yaml"),
        edit_review("alice", &json!({"a": "1"}), "a"),
    );
    for (form, bytes) in forms(&policy("other", &json!({})), &flux_policy()) {
        fs::write(&file, bytes).unwrap();
        run(tenure(&["check", "--policy"]).arg(&file))
            .succeeded()
            .says(&["other is valid", "gitops is valid"]);
        let flags = [
            "--tls-cert=tls.crt",
            "--tls-key=tls.key",
            "--policy",
            file.to_str().unwrap(),
        ];
        assert_eq!(
            Server::spawn(free_port(), &flags, None)
                .ready()
                .validate(&review)["allowed"],
            false,
            "{form}"
        );
    }
    run_with_input(&mut tenure(&["check", "-"]), utf16(&review.to_string()))
        .ended(1)
        .says(&["Deny"]);
}
