//! Histories that no replica wrote, and many clusters that one API server plays.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use serde_json::{Value, json};

use super::Cluster;
use super::proxy::Proxies;

/// A closed page of the history. `records` are in order of time.
pub fn page(name: &str, records: &[Value], compression: Compression) -> Value {
    let text: String = records
        .iter()
        .map(|record| record.to_string() + "\n")
        .collect();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), compression);
    encoder.write_all(text.as_bytes()).unwrap();
    let packed = encoder.finish().unwrap();
    let header = json!({"from": records[0]["time"], "until": records.last().unwrap()["time"], "textBytes": text.len()});
    let metadata = json!({"name": name, "labels": {"tenure.dev/history": "v1"},
        "annotations": {"tenure.dev/bytes": packed.len().to_string()}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"page.json": header.to_string()},
        "binaryData": {"records.jsonl.gz": BASE64_STANDARD.encode(packed)}})
}

/// A kubeconfig with a context for each of `namespaces`, which has that namespace in place of
/// `tenure-system`.
pub struct Fleet {
    pub kubeconfig: PathBuf,
    _proxies: Proxies,
}

impl Fleet {
    /// Each call takes `latency` longer. The shell command `login` is the credential plugin, and
    /// has the context in `$0`.
    pub fn new(cluster: &Cluster, namespaces: &[String], latency: Duration, login: &str) -> Self {
        let proxies = Proxies::new(0);
        let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "t"}});
        let each = |part: &str, value: &dyn Fn(&String) -> Value| -> Value {
            namespaces
                .iter()
                .map(|name| json!({"name": name, part: value(name)}))
                .collect()
        };
        let port =
            |name: &String| proxies.far_api_server(&cluster.kubeconfig(), name.clone(), latency);
        let config = json!({"apiVersion": "v1", "kind": "Config",
            "clusters": each("cluster", &|name| json!({"server": format!("http://127.0.0.1:{}", port(name))})),
            "users": each("user", &|name| json!({"exec": {"apiVersion": credential["apiVersion"], "command": "sh",
                "args": ["-c", format!("{login} && echo '{credential}'"), name], "interactiveMode": "Never"}})),
            "contexts": each("context", &|name| json!({"cluster": name, "user": name}))});
        let kubeconfig = cluster.file("fleet.kubeconfig");
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Self {
            kubeconfig,
            _proxies: proxies,
        }
    }
}
