//! Runs the `$` lines of the guide "Try it".

use std::os::unix::fs::symlink;

use crate::lab::{Cluster, eventually, run, shipped, tool};

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether `said` has the pieces of `shown`, in order.
fn shows(said: &str, shown: &[&str]) -> bool {
    let (said, mut pieces) = (
        squeezed(said),
        shown.iter().flat_map(|line| line.split('…')).map(squeezed),
    );
    pieces
        .try_fold(said.as_str(), |rest, piece| {
            Some(rest.split_once(&piece)?.1)
        })
        .is_some()
}

#[test]
fn every_command_prints_what_the_page_shows() {
    let (cluster, _replica) = Cluster::uncached().with_tenure();
    std::fs::create_dir(cluster.file("bin")).unwrap();
    for (target, link) in [
        (env!("CARGO_BIN_EXE_tenure").into(), "bin/tenure"),
        (tool("kubectl"), "bin/kubectl"),
        (shipped("examples"), "examples"),
    ] {
        symlink(target, cluster.file(link)).unwrap();
    }
    let page = std::fs::read_to_string(shipped("docs/try-it.md")).unwrap();
    let blocks = page
        .split("```console")
        .skip(1)
        .map(|block| block.split("```").next().unwrap());
    let (mut script, mut steps) = ("exec 2>&1 </dev/null; PATH=$PWD/bin:$PATH".to_owned(), 0);
    for step in blocks.flat_map(|block| block.split("\n$ ").skip(1)) {
        let lines: Vec<_> = step.lines().collect();
        let (command, shown) = lines.split_first().unwrap();
        if command.contains("() {") {
            script = format!("{script}; {command}");
            continue;
        }
        let step = || {
            run(cluster
                .command("sh")
                .args(["-c", &format!("{script}; {command}")]))
        };
        if command.starts_with("tenure audit") {
            eventually("the record", || step().code == Some(1));
        }
        let output = step();
        assert!(
            shows(&output.out, shown) && (output.code == Some(0) || !shown.is_empty()),
            "$ {command}\n{}",
            output.out
        );
        steps += 1;
    }
    assert!(steps > 20);
}
