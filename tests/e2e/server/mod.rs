//! The server by itself: its flags, its limits, and faults around it.

mod basics;
mod faults;
mod limits;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::lab::Server;
use crate::lab::objects::edit_review;

fn hand_edit() -> Value {
    edit_review("alice", &json!({"a": "1"}), "a")
}

fn trusting(pem: &str) -> rustls::ConfigBuilder<rustls::ClientConfig, rustls::client::WantsClientCert> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
    #[expect(deprecated, reason = "the provider that Tenure itself uses")]
    let builder = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots)
}

/// An HTTP/1.1 connection that does only as it is told.
struct Wire(rustls::StreamOwned<rustls::ClientConnection, TcpStream>);

impl Wire {
    fn to(server: &Server) -> Self {
        Self::with(server, trusting(&server.certificate.pem).with_no_client_auth())
    }

    fn with(server: &Server, config: rustls::ClientConfig) -> Self {
        let connection = rustls::ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap()).unwrap();
        let socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        socket.set_read_timeout(Some(std::time::Duration::from_mins(1))).unwrap();
        Self(rustls::StreamOwned::new(connection, socket))
    }

    /// Announces `length` bytes, and sends `start`.
    fn begin(mut self, length: usize, start: &[u8]) -> Self {
        let head =
            format!("POST /validate HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
        let _ = self.0.write_all(&[head.as_bytes(), start].concat());
        self
    }

    /// Sends `rest`, and gives what arrives.
    fn finish(mut self, rest: &[u8]) -> String {
        let _ = self.0.write_all(rest);
        let mut answer = vec![0; 1 << 16];
        let length = self.0.read(&mut answer).unwrap_or(0);
        String::from_utf8_lossy(&answer[..length]).into_owned()
    }
}
