//! Proxies on loopback: faulty or slow ones in front of the API server, and one that stands in for
//! Tenure's Service.

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::time::sleep;

use crate::lab::{Certificate, free_port};

/// What happens to Tenure's calls. Watches that are already open go on.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    None,
    /// Each call is late by up to 300 ms. One in five fails, half of those after it has taken
    /// effect.
    Flaky,
    /// One call in three is answered with 429.
    Throttled,
    /// Every write of a ConfigMap fails, and all else works.
    LedgerUnwritable,
    /// Each call takes longer than the webhooks' timeout.
    Slow,
}

pub struct Proxies {
    runtime: Runtime,
    fault: Arc<Mutex<Fault>>,
    random: Arc<Mutex<fastrand::Rng>>,
}

impl Proxies {
    pub fn new(seed: u64) -> Self {
        let random = Arc::new(Mutex::new(fastrand::Rng::with_seed(seed)));
        Self {
            runtime: Runtime::new().unwrap(),
            fault: Arc::new(Mutex::new(Fault::None)),
            random,
        }
    }

    pub fn inject(&self, fault: Fault) {
        *self.fault.lock().unwrap() = fault;
    }

    /// A port for plain HTTP, whose calls reach the API server as the user of `kubeconfig`.
    pub fn api_server(&self, kubeconfig: &Path) -> u16 {
        let upstream = self.upstream(kubeconfig);
        let (fault, random) = (Arc::clone(&self.fault), Arc::clone(&self.random));
        self.listen(None, move |request| {
            let (fault, random) = (*fault.lock().unwrap(), random.lock().unwrap().fork());
            suffer(fault, random, upstream.clone(), request)
        })
    }

    /// The same, but each call is late by `latency`, and finds `namespace` in place of
    /// `tenure-system`.
    pub fn far_api_server(&self, kubeconfig: &Path, namespace: String, latency: Duration) -> u16 {
        let upstream = self.upstream(kubeconfig);
        self.listen(None, move |mut request| {
            *request.uri_mut() = request
                .uri()
                .to_string()
                .replace("tenure-system", &namespace)
                .parse()
                .unwrap();
            request.headers_mut().remove("authorization");
            let upstream = upstream.clone();
            async move {
                sleep(latency).await;
                forward(upstream, request).await
            }
        })
    }

    fn upstream(&self, kubeconfig: &Path) -> Client {
        self.runtime.block_on(async {
            let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
            connect(
                Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                    .await
                    .unwrap(),
            )
        })
    }

    /// A port that sends each review to a random replica. The API server alone would keep to one
    /// connection.
    pub fn service(&self, certificate: &Certificate, replicas: [u16; 2]) -> u16 {
        let _within = self.runtime.enter();
        let der = CertificateDer::from_pem_slice(certificate.pem.as_bytes()).unwrap();
        let replicas = replicas.map(|port| {
            let mut config = Config::new(format!("https://127.0.0.1:{port}").parse().unwrap());
            config.root_cert = Some(vec![der.to_vec()]);
            connect(config)
        });
        let key = PrivateKeyDer::from_pem_slice(certificate.key.as_bytes()).unwrap();
        #[expect(deprecated, reason = "the provider that Tenure itself uses")]
        let tls = rustls::ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![der], key)
            .unwrap();
        let random = Arc::clone(&self.random);
        self.listen(Some(Arc::new(tls).into()), move |request| {
            forward(replicas[random.lock().unwrap().usize(..2)].clone(), request)
        })
    }

    fn listen<F: Future<Output = Response<Body>> + Send + 'static>(
        &self,
        tls: Option<tokio_rustls::TlsAcceptor>,
        answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> u16 {
        let port = free_port();
        let listener = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        self.runtime.spawn(async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, answer, _) = (tls.clone(), answer.clone(), stream.set_nodelay(true));
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(stream).await.ok()?, answer).await,
                        None => serve(stream, answer).await,
                    }
                });
            }
        });
        port
    }
}

fn connect(mut config: Config) -> Client {
    (config.proxy_url, config.default_retry) = (None, false);
    tenure::kit::connect(config).unwrap()
}

async fn serve<F: Future<Output = Response<Body>>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl Fn(Request<Incoming>) -> F,
) -> Option<()> {
    let service = hyper::service::service_fn(move |request| {
        futures::FutureExt::map(answer(request), Ok::<_, Infallible>)
    });
    hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await
        .ok()
}

async fn suffer(
    fault: Fault,
    mut random: fastrand::Rng,
    upstream: Client,
    request: Request<Incoming>,
) -> Response<Body> {
    let writes_a_config_map =
        request.method() != Method::GET && request.uri().path().contains("/configmaps");
    match fault {
        Fault::Flaky => {
            sleep(Duration::from_millis(random.u64(..300))).await;
            match random.u8(..10) {
                0 => return failure(500),
                1 => {
                    forward(upstream, request).await;
                    return failure(504);
                }
                _ => {}
            }
        }
        Fault::Throttled if random.u8(..3) == 0 => return failure(429),
        Fault::LedgerUnwritable if writes_a_config_map => return failure(500),
        Fault::Slow => sleep(Duration::from_secs(4)).await,
        _ => {}
    }
    forward(upstream, request).await
}

async fn forward(upstream: Client, request: Request<Incoming>) -> Response<Body> {
    let (mut head, body) = request.into_parts();
    head.headers.remove("host");
    let Ok(body) = body.collect().await else {
        return failure(400);
    };
    upstream
        .send(Request::from_parts(head, body.to_bytes().into()))
        .await
        .unwrap_or_else(|_| failure(502))
}

fn failure(code: u16) -> Response<Body> {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "injected"});
    let head = Response::builder()
        .status(code)
        .header("Content-Type", "application/json");
    let head = if code == 429 {
        head.header("Retry-After", "1")
    } else {
        head
    };
    head.body(status.to_string().into_bytes().into()).unwrap()
}
