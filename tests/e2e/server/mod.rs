//! The server by itself: its flags, its limits, and faults around it.

mod basics;
mod faults;
mod limits;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::lab::Server;
use crate::lab::objects::edit_review;

fn hand_edit() -> Value {
    edit_review("alice", &json!({"a": "1"}), "a")
}

fn trusting(
    pem: &str,
) -> rustls::ConfigBuilder<rustls::ClientConfig, rustls::client::WantsClientCert> {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap())
        .unwrap();
    #[expect(deprecated, reason = "the provider that Tenure itself uses")]
    let builder = rustls::ClientConfig::builder_with_provider(Arc::new(
        rustls::crypto::ring::default_provider(),
    ));
    builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
}

async fn validate_over_http2(server: &Server, review: &Value) -> String {
    let mut config = trusting(&server.certificate.pem).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    let socket = tokio::net::TcpStream::connect(("127.0.0.1", server.port))
        .await
        .unwrap();
    let tls = tokio_rustls::TlsConnector::from(Arc::new(config))
        .connect("127.0.0.1".try_into().unwrap(), socket);
    let io = hyper_util::rt::TokioIo::new(tls.await.unwrap());
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(hyper_util::rt::TokioExecutor::new(), io)
            .await
            .unwrap();
    tokio::spawn(connection);
    let body = Full::new(bytes::Bytes::from(review.to_string()));
    let answer = sender
        .send_request(
            hyper::Request::post(server.url("validate"))
                .body(body)
                .unwrap(),
        )
        .await
        .unwrap();
    String::from_utf8_lossy(&answer.into_body().collect().await.unwrap().to_bytes()).into_owned()
}

/// An HTTP/1.1 connection that does only as it is told.
struct Wire(rustls::StreamOwned<rustls::ClientConnection, TcpStream>);

impl Wire {
    fn to(server: &Server) -> Self {
        Self::with(
            server,
            trusting(&server.certificate.pem).with_no_client_auth(),
        )
    }

    fn with(server: &Server, config: rustls::ClientConfig) -> Self {
        let connection =
            rustls::ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap()).unwrap();
        let socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        socket
            .set_read_timeout(Some(std::time::Duration::from_mins(1)))
            .unwrap();
        Self(rustls::StreamOwned::new(connection, socket))
    }

    /// Announces `length` bytes, and sends `start`.
    fn begin(mut self, length: usize, start: &[u8]) -> Self {
        let head = format!(
            "POST /validate HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
        );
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
