//! Two replicas that reach the API server, and are reached by it, only through proxies.

use std::fs;

use serde_json::json;

use crate::lab::proxy::Proxies;
use crate::lab::{Certificate, Cluster, Server, free_port};

pub struct Pair {
    ports: [u16; 2],
    flags: Vec<String>,
}

impl Pair {
    pub fn behind(cluster: &Cluster, proxies: &Proxies) -> Self {
        // A long run outlasts the usual hour.
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": 86_400}});
        let token = cluster
            .within("tenure-system")
            .send("POST", "serviceaccounts/tenure/token", "json", &request)
            .allowed();
        let direct = cluster.write_kubeconfig("tenure", token["status"]["token"].as_str().unwrap());
        let server = format!("http://127.0.0.1:{}", proxies.api_server(&direct));
        let kubeconfig = json!({"apiVersion": "v1", "kind": "Config", "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}]});
        fs::write(cluster.file("proxy.kubeconfig"), kubeconfig.to_string()).unwrap();

        let ports = [free_port(), free_port()];
        let service = proxies.service(&Certificate::new(&cluster.file(""), "tenure"), ports);
        let files = [
            ("kubeconfig", "proxy.kubeconfig"),
            ("tls-cert", "tenure.crt"),
            ("tls-key", "tenure.key"),
        ]
        .map(|(flag, name)| format!("--{flag}={}", cluster.file(name).display()));
        let flags = files.into_iter().chain([
            "--register".to_owned(),
            format!("--url=https://127.0.0.1:{service}"),
        ]);
        Self {
            ports,
            flags: flags.collect(),
        }
    }

    pub fn start(&self, number: usize) -> Server {
        Server::spawn(
            self.ports[number],
            &self.flags.iter().map(String::as_str).collect::<Vec<_>>(),
            None,
        )
    }

    pub fn start_both(&self) -> [Server; 2] {
        [0, 1].map(|number| self.start(number)).map(Server::ready)
    }
}
