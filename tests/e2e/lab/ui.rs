//! `tenure ui` as a process.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::{Process, eventually, found};

pub struct Ui {
    #[allow(dead_code, reason = "the benchmark reads its memory")]
    pub process: Process,
    /// It ends in a slash.
    pub address: String,
    pub agent: ureq::Agent,
    _folder: TempDir,
}

impl Ui {
    pub fn start(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let out = folder.path().join("out");
        let process = Process::start(
            command.stdout(fs::File::create(&out).unwrap()),
            &folder.path().join("err"),
        );
        let address = found("the address", || {
            Some(
                fs::read_to_string(&out)
                    .ok()?
                    .strip_suffix('\n')?
                    .to_owned(),
            )
        });
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .build()
            .into();
        Self {
            process,
            address,
            agent,
            _folder: folder,
        }
    }

    pub fn html(&self, page: &str) -> String {
        self.agent
            .get(format!("{}{page}", self.address))
            .call()
            .unwrap()
            .body_mut()
            .read_to_string()
            .unwrap()
    }

    /// The page without its tags.
    pub fn text(&self, page: &str) -> String {
        let html = self.html(page).replace("<wbr>", "");
        let texts = html
            .split('<')
            .filter_map(|part| Some(part.split_once('>')?.1));
        texts
            .flat_map(str::split_whitespace)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Waits until the page has each of `phrases`, and gives its text.
    #[track_caller]
    pub fn shows(&self, page: &str, phrases: &[&str]) -> String {
        let mut text = String::new();
        eventually(&format!("{phrases:?} on ./{page}"), || {
            let earlier = std::mem::replace(&mut text, self.text(page));
            if earlier != text {
                println!("./{page}: {text:.2000}");
            }
            phrases.iter().all(|phrase| text.contains(phrase))
        });
        text
    }
}
