//! Accepting connections, bounding them, and letting them finish.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::{Engine, routes};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the API server's 90 seconds, so that it is always the one to close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
const FIRST_REQUEST_GRACE: Duration = Duration::from_millis(500);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// rustls asks for 4 KiB at a time, and each would be a system call.
const SOCKET_BUFFER: usize = 32 << 10;
const READ_BUFFER: usize = 64 << 10;
const MAX_STREAMS: u32 = 64;
const STREAM_WINDOW: u32 = 128 << 10;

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
        let (Ok(slot), Some(tls)) = (Arc::clone(&slots).try_acquire_owned(), engine.tls.current())
        else {
            engine.metrics.connections_refused.inc();
            continue;
        };
        let (engine, router, watcher) =
            (Arc::clone(&engine), router.clone(), connections.watcher());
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
    let _ = timeout(
        FIRST_REQUEST_GRACE,
        slots.acquire_many(max_connections.into()),
    )
    .await;
    if timeout(DRAIN_TIMEOUT, connections.shutdown())
        .await
        .is_err()
    {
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
    let stream = handshake
        .await
        .inspect_err(|_| _ = engine.metrics.handshakes_failed.inc())?;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    let (io, service) = (TokioIo::new(stream), TowerToHyperService::new(router));
    if is_http2 {
        let mut http = http2::Builder::new(TokioExecutor::new());
        // With a window for every stream, large reviews that wait their turn cannot block a small one.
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
        // A review whose caller has hung up is still judged and recorded, since under `Ignore` its write goes through.
        http.half_close(true);
        // An answer is small, and the API server reads no date.
        http.writev(false).auto_date_header(false);
        watcher.watch(http.serve_connection(io, service)).await?;
    }
    Ok(())
}
