//! Accepting connections, bounding them, and letting them finish.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::{Engine, routes};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the API server's 90 seconds, so that it is always the one to close an idle
/// connection.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
const FIRST_REQUEST_GRACE: Duration = Duration::from_millis(500);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// rustls asks for 4 KiB at a time, and each would be a system call.
const SOCKET_BUFFER: usize = 32 << 10;
const READ_BUFFER: usize = 64 << 10;
const MAX_STREAMS: u32 = 64;
const STREAM_WINDOW: u32 = 128 << 10;

pub(super) fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let mut listener = listen(address);
    // `[::]` means every address, also on a node without IPv6.
    if listener.is_err() && address.is_ipv6() && address.ip().is_unspecified() {
        listener = listen(SocketAddr::from(([0, 0, 0, 0], address.port())));
    }
    listener.with_context(|| format!("cannot listen on {address}"))
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        TcpSocket::new_v6()?
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    // A burst of writes opens a connection each, far beyond the default backlog.
    socket.listen(4096)
}

/// Serves until `stop` ends, then waits for the reviews in flight.
pub(crate) async fn serve_reviews(
    listener: TcpListener,
    engine: Arc<Engine>,
    max_connections: u16,
    stop: impl Future<Output = ()>,
) {
    let router = routes::router(Arc::clone(&engine));
    let slots = Arc::new(Semaphore::new(max_connections.into()));
    let connections = GracefulShutdown::new();
    let mut stop = std::pin::pin!(stop);
    loop {
        let accepted = tokio::select! {
            // Closing the port resets whoever still waits to be accepted.
            biased;
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Most likely out of file descriptors, which takes time to pass.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::select! {
                    () = tokio::time::sleep(Duration::from_millis(100)) => continue,
                    () = &mut stop => break,
                }
            }
        };
        let slot = Arc::clone(&slots).try_acquire_owned();
        let (Ok(slot), Some(tls)) = (slot, engine.tls.current()) else {
            engine.metrics.connections.refused.inc();
            continue;
        };
        let engine = Arc::clone(&engine);
        let router = router.clone();
        let watcher = connections.watcher();
        tokio::spawn(async move {
            if let Err(error) = serve_connection(stream, tls.into(), router, watcher, &engine).await
            {
                tracing::debug!(%error, "a connection ended badly");
            }
            drop(slot);
        });
    }
    drop(listener);
    // A connection that was accepted just now looks idle, and a graceful shutdown would close it.
    let all_closed = slots.acquire_many(max_connections.into());
    let _ = timeout(FIRST_REQUEST_GRACE, all_closed).await;
    let drained = timeout(DRAIN_TIMEOUT, connections.shutdown()).await;
    if drained.is_err() {
        tracing::warn!("closing connections that did not finish in time");
    }
}

async fn serve_connection(
    stream: TcpStream,
    tls: TlsAcceptor,
    router: Router,
    watcher: Watcher,
    engine: &Engine,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let stream = BufReader::with_capacity(SOCKET_BUFFER, stream);
    let handshake = async { anyhow::Ok(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??) };
    let stream = handshake.await.inspect_err(|_| {
        engine.metrics.connections.handshakes_failed.inc();
    })?;
    let (_, session) = stream.get_ref();
    let is_http2 = session.alpn_protocol() == Some(b"h2");
    let io = TokioIo::new(stream);
    let service = TowerToHyperService::new(router);
    if is_http2 {
        let mut http = http2::Builder::new(TokioExecutor::new());
        // With a window for every stream, large reviews that wait their turn cannot block a small
        // one.
        http.max_concurrent_streams(MAX_STREAMS)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW);
        http.timer(TokioTimer::new())
            .keep_alive_interval(IDLE_TIMEOUT);
        watcher.watch(http.serve_connection(io, service)).await?;
    } else {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(READ_BUFFER);
        // A review whose caller has hung up is still judged and recorded, since under `Ignore` its
        // write goes through.
        http.half_close(true);
        // An answer is small, and the API server reads no date.
        http.writev(false).auto_date_header(false);
        watcher.watch(http.serve_connection(io, service)).await?;
    }
    Ok(())
}
