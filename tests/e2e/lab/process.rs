//! Child processes that never outlive the tests.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use serde_json::Value;

/// Runs `script` once its input closes, which also happens if this process is killed.
pub(super) fn at_exit(script: &str, argument: impl AsRef<std::ffi::OsStr>) -> Child {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!("read _; {script} \"$0\"")])
        .arg(argument);
    shell
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

/// A line of `/proc/PID/status` in MiB: `VmRSS` for now, `VmHWM` for the peak.
pub fn memory(process: u32, key: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(key)).unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

pub struct Process {
    child: Child,
    watchdog: Child,
}

impl Process {
    /// Starts `command` with its diagnostics appended to `log`.
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let log = std::fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(log)
            .unwrap();
        let child = command.stdin(Stdio::null()).stderr(log).spawn().unwrap();
        Self {
            watchdog: at_exit("kill -9", child.id().to_string()),
            child,
        }
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]))
            .succeeded();
    }

    pub fn wait(&mut self) -> ExitStatus {
        let _ = (self.watchdog.kill(), self.watchdog.wait());
        super::found("the process to end", || self.child.try_wait().unwrap())
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.wait();
    }

    pub fn memory(&self, key: &str) -> f64 {
        memory(self.id(), key)
    }

    #[allow(dead_code, reason = "for the benchmark")]
    pub fn cpu_seconds(&self) -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.id())).unwrap();
        let times = threads.filter_map(|thread| {
            std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()
        });
        times
            .map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9)
            .sum()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a finished command said.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub fn run(command: &mut Command) -> Output {
    run_with_input(command, "")
}

pub fn run_with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Output {
    let child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = child
        .unwrap_or_else(|error| panic!("cannot run {}: {error}", command.get_program().display()));
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output {
        code: output.status.code(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

impl Output {
    #[track_caller]
    pub fn ended(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.ended(0)
    }

    /// Checks for each of `phrases` on either stream, with runs of white space as one space.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        let said = format!("{} {}", self.out, self.err)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        for phrase in phrases {
            assert!(
                said.contains(phrase),
                "{phrase:?} is not in:\n{}{}",
                self.out,
                self.err
            );
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|error| panic!("{error}:\n{}{}", self.out, self.err))
    }
}
