//! Chromium, driven over its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::eventually;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --no-proxy-server --hide-scrollbars --remote-debugging-pipe";

const WIDTH: u32 = 1024;

pub struct Browser {
    /// It ends when its input closes.
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
    /// Failed scripts and loads, and what the content security policy blocked.
    pub errors: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    /// Its window is as wide as a small laptop's.
    pub fn start() -> Self {
        let (profile, mut shell) = (tempfile::tempdir().unwrap(), Command::new("sh"));
        shell
            .args([
                "-c",
                r#"exec chromium "$@" 3<&0 4>&1 0</dev/null 1>/dev/null"#,
                "sh",
            ])
            .args(FLAGS.split(' '));
        shell.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        shell.arg(format!("--user-data-dir={}", profile.path().display()));
        // It refuses to start as root with its sandbox.
        shell.args((profile.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let mut process = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self {
            process,
            replies,
            session: Value::Null,
            calls: 0,
            errors: Vec::new(),
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", &json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = browser.call("Target.attachToTarget", &attach)["sessionId"].take();
        let screen =
            json!({"width": WIDTH, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        browser.call("Emulation.setDeviceMetricsOverride", &screen);
        browser.call(
            "Emulation.setFocusEmulationEnabled",
            &json!({"enabled": true}),
        );
        for domain in ["Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), &json!({}));
        }
        browser
    }

    /// Null if it failed, as a call does while the page changes.
    fn call(&mut self, method: &str, parameters: &Value) -> Value {
        self.calls += 1;
        let call = json!({"id": self.calls, "method": method, "params": parameters});
        let call = super::objects::with(&call, &json!({"sessionId": self.session}));
        write!(self.process.stdin.as_mut().unwrap(), "{call}\0").unwrap();
        loop {
            let mut message = Vec::new();
            self.replies.read_until(0, &mut message).unwrap();
            assert!(
                message.pop().is_some(),
                "chromium has ended, or is not on PATH"
            );
            let mut message: Value = serde_json::from_slice(&message).unwrap();
            if message["id"] == self.calls {
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["level"] == "error"
            {
                self.errors.push(message);
            }
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        self.call(
            "Runtime.evaluate",
            &json!({"expression": script, "returnByValue": true}),
        )["result"]["value"]
            .take()
    }

    /// Waits for the page that `act` leads to.
    fn leave(&mut self, act: impl FnOnce(&mut Self)) {
        self.evaluate("window.isOld = true");
        act(self);
        eventually("the next page", || {
            self.evaluate("!window.isOld && document.readyState == 'complete'") == true
        });
    }

    pub fn open(&mut self, address: &str) {
        self.leave(|browser| drop(browser.call("Page.navigate", &json!({"url": address}))));
    }

    pub fn go_back(&mut self) {
        let address = self.evaluate("location.href");
        self.evaluate("history.back()");
        eventually("the earlier page", || {
            self.evaluate(&format!(
                "location.href != {address} && document.readyState == 'complete'"
            )) == true
        });
    }

    /// Opens each link that shows a number of writes or objects, and counts the list behind it.
    #[track_caller]
    pub fn finds_what_each_number_counts(&mut self) {
        const LINKS: &str = r"[...document.querySelectorAll('#live a')].flatMap(link => {
            const address = new URL(link.getAttribute('href'), location);
            const bar = link.querySelector('title')?.textContent.split(', ').slice(1);
            const text = (link.querySelector('b') ?? link).textContent;
            const count = bar ? bar.reduce((sum, part) => sum + parseInt(part), 0) : Number(text);
            const isAList = /\/(decisions|holders)$/.test(address.pathname) && !address.hash;
            return isAList && !isNaN(count) ? [[address.href, count]] : [];
        })";
        const LISTED: &str = "[...document.querySelectorAll(\
            location.pathname.endsWith('holders') ? '#objects tbody tr' : '#records .entry')]\
            .reduce((sum, row) => sum + Number(row.dataset.writes ?? 1), 0)";
        let (here, links) = (self.evaluate("location.href"), self.evaluate(LINKS));
        assert_ne!(links, json!([]), "{here}");
        for link in links.as_array().unwrap() {
            self.open(link[0].as_str().unwrap());
            assert_eq!(self.evaluate(LISTED), link[1], "from {here} to {}", link[0]);
        }
        self.open(here.as_str().unwrap());
    }

    /// With runs of white space as one space.
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.evaluate(&format!(
            "document.querySelector({})?.innerText",
            json!(selector)
        ));
        text.as_str()
            .unwrap_or_default()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Waits, without reloading, until that part of the page has each of `phrases`.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, phrases: &[&str]) {
        let started = std::time::Instant::now();
        loop {
            let text = self.text(selector);
            let Some(missing) = phrases.iter().find(|phrase| !text.contains(**phrase)) else {
                return;
            };
            assert!(
                started.elapsed() < super::TIMEOUT,
                "{missing:?} is not in {selector}:\n{}",
                self.text("body")
            );
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }

    pub fn press(&mut self, key: &str) {
        let (code, text) = if key == "Enter" { (13, "\r") } else { (9, "") };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", &event);
        }
    }

    /// Moves to the first link under `selector` that has `text`.
    #[track_caller]
    pub fn focus(&mut self, selector: &str, text: &str) {
        let script = format!(
            "(link => (link?.focus(), link == document.activeElement))\
             ([...document.querySelectorAll({} + ' a')].find(link => link.textContent.includes({})))",
            json!(selector),
            json!(text)
        );
        assert_eq!(
            self.evaluate(&script),
            true,
            "{selector} has no link {text:?}:\n{}",
            self.text("body")
        );
    }

    #[track_caller]
    pub fn follow(&mut self, selector: &str, text: &str) {
        self.focus(selector, text);
        self.leave(|browser| browser.press("Enter"));
    }

    /// Types into a form's field, and submits the form.
    pub fn enter(&mut self, field: &str, text: &str) {
        self.evaluate(&format!(
            "(field => (field.focus(), field.select()))(document.querySelector('[name={field}]'))"
        ));
        self.call("Input.insertText", &json!({"text": text}));
        self.leave(|browser| browser.press("Enter"));
    }

    /// `light` or `dark`.
    pub fn prefer(&mut self, scheme: &str) {
        self.call(
            "Emulation.setEmulatedMedia",
            &json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    fn picture(&mut self) -> Vec<u8> {
        let height = self.evaluate("document.documentElement.scrollHeight");
        let clip = json!({"x": 0, "y": 0, "width": WIDTH, "height": height, "scale": 1});
        let whole_page = json!({"captureBeyondViewport": true, "clip": clip});
        let picture = self.call("Page.captureScreenshot", &whole_page);
        BASE64_STANDARD
            .decode(picture["data"].as_str().unwrap())
            .unwrap()
    }

    /// Checks that the page fits the window. With `TENURE_SCREENSHOTS=FOLDER`, it also saves a
    /// picture there in each theme.
    #[track_caller]
    pub fn look(&mut self, name: &str) {
        if let Some(folder) = std::env::var_os("TENURE_SCREENSHOTS") {
            for scheme in ["dark", "light"] {
                self.prefer(scheme);
                let path = std::path::Path::new(&folder).join(format!("{name}-{scheme}.png"));
                std::fs::write(path, self.picture()).unwrap();
            }
        }
        let overflows = "[...document.querySelectorAll('html, section')].some(one => one.scrollWidth > one.clientWidth)";
        assert_eq!(self.evaluate(overflows), false, "{name} is too wide");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
