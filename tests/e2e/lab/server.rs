//! `tenure serve` as a process.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use super::{Process, eventually, found, free_port};

/// The command, with no way to a cluster.
pub fn tenure(arguments: &[&str]) -> Command {
    let mut command = Command::new(super::binary());
    command
        .args(arguments)
        .env_clear()
        .env("KUBECONFIG", "/dev/null")
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

/// A self-signed certificate for 127.0.0.1, and for the address at which pods find the API server.
pub struct Certificate {
    pub pem: String,
    pub key: String,
}

impl Certificate {
    /// Also writes `NAME.crt` and `NAME.key`.
    pub fn new(folder: &Path, name: &str) -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1", "10.96.0.1"].map(String::from))
            .unwrap();
        let certificate = Self {
            pem: made.cert.pem(),
            key: made.signing_key.serialize_pem(),
        };
        fs::write(folder.join(format!("{name}.crt")), &certificate.pem).unwrap();
        fs::write(folder.join(format!("{name}.key")), &certificate.key).unwrap();
        certificate
    }

    /// A client that trusts only this.
    pub fn agent(&self) -> ureq::Agent {
        #[expect(deprecated, reason = "the provider that Tenure itself uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let roots = RootCerts::from(
            ureq::tls::parse_pem(self.pem.as_bytes()).filter_map(|item| match item.unwrap() {
                PemItem::Certificate(certificate) => Some(certificate),
                _ => None,
            }),
        );
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(roots)
            .build();
        let config = ureq::Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .http_status_as_error(false);
        config
            .timeout_global(Some(Duration::from_mins(2)))
            .build()
            .into()
    }
}

pub struct Server {
    pub process: Process,
    pub port: u16,
    pub certificate: Certificate,
    agent: ureq::Agent,
    admin_port: u16,
    folder: TempDir,
}

impl Server {
    /// A ready server that reads `policies` from `policies/all.json`, and has the certificate
    /// `tls.crt`.
    pub fn start(policies: &[Value], flags: &[&str]) -> Self {
        let own = [
            "--policy=policies",
            "--tls-cert=tls.crt",
            "--tls-key=tls.key",
        ];
        Self::spawn(free_port(), &[&own, flags].concat(), Some(policies)).ready()
    }

    /// Its working folder is a new one, where standard output goes to `audit.jsonl`.
    pub fn spawn(port: u16, flags: &[&str], policies: Option<&[Value]>) -> Self {
        let (folder, admin_port) = (tempfile::tempdir().unwrap(), free_port());
        let certificate = Certificate::new(folder.path(), "tls");
        if let Some(policies) = policies {
            fs::create_dir(folder.path().join("policies")).unwrap();
            fs::write(
                folder.path().join("policies/all.json"),
                Value::from(policies).to_string(),
            )
            .unwrap();
        }
        let [listen, admin] = [port, admin_port].map(|port| format!("127.0.0.1:{port}"));
        let mut command = tenure(&["serve", "--listen", &listen, "--admin-listen", &admin]);
        command
            .args(flags)
            .current_dir(&folder)
            .stdout(fs::File::create(folder.path().join("audit.jsonl")).unwrap());
        let process = Process::start(&mut command, &folder.path().join("diagnostics.log"));
        Self {
            process,
            port,
            agent: certificate.agent(),
            certificate,
            admin_port,
            folder,
        }
    }

    pub fn ready(self) -> Self {
        eventually("Tenure to be ready", || {
            self.admin("readyz")
                .is_some_and(|(status, _)| status == 200)
        });
        self
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.file(name)).unwrap_or_default()
    }

    pub fn url(&self, route: &str) -> String {
        format!("https://127.0.0.1:{}/{route}", self.port)
    }

    pub fn post(&self, route: &str, body: &[u8]) -> Result<(u16, String), ureq::Error> {
        let mut response = self
            .agent
            .post(self.url(route))
            .content_type("application/json")
            .send(body)?;
        Ok((
            response.status().as_u16(),
            response.body_mut().read_to_string()?,
        ))
    }

    /// The `response` to a review.
    #[track_caller]
    pub fn validate(&self, review: &Value) -> Value {
        let (status, text) = self
            .post("validate", review.to_string().as_bytes())
            .unwrap();
        assert_eq!(status, 200, "{text}");
        serde_json::from_str::<Value>(&text).unwrap()["response"].take()
    }

    pub fn admin(&self, route: &str) -> Option<(u16, String)> {
        let mut response = self
            .agent
            .get(format!("http://127.0.0.1:{}/{route}", self.admin_port))
            .call()
            .ok()?;
        Some((
            response.status().as_u16(),
            response.body_mut().read_to_string().ok()?,
        ))
    }

    /// The sum of the series that start with `prefix`.
    pub fn metric(&self, prefix: &str) -> u64 {
        let (_, text) = self.admin("metrics").unwrap();
        let values = text
            .lines()
            .filter(|line| line.starts_with(prefix))
            .filter_map(|line| line.rsplit(' ').next());
        values.map(|value| value.parse::<u64>().unwrap()).sum()
    }

    /// The whole lines of its audit log.
    pub fn records(&self) -> Vec<Value> {
        let log = self.read("audit.jsonl");
        let lines = log
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Waits for a record that has all that `part` has.
    #[track_caller]
    pub fn record(&self, part: &Value) -> Value {
        let has_it = |record: &Value| {
            let mut merged = record.clone();
            json_patch::merge(&mut merged, part);
            merged == *record
        };
        found(&format!("the record {part}"), || {
            self.records().into_iter().find(has_it)
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Tenure's diagnostics:\n{}", self.read("diagnostics.log"));
        }
    }
}
