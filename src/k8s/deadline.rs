//! A client whose every call ends, for commands that someone waits for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Request, Response};
use kube::Client;
use kube::client::Body;
use kube::client::retry::RetryPolicy;
use tokio::time::{sleep, timeout};
use tower::BoxError;
use tower::retry::Retry;

/// `client`, with `limit` for each call from connecting to the last byte. Once the API server has
/// been found silent, later calls fail at once, so that a command of many calls waits only once.
///
/// A 429, 503 or 504 is tried three more times, and then given back with the server's message.
pub(crate) fn with_deadline(client: Client, limit: Duration) -> Client {
    let namespace = client.default_namespace().to_owned();
    let is_silent = Arc::new(AtomicBool::new(false));
    let service = tower::service_fn(move |request| {
        send_within(client.clone(), request, limit, Arc::clone(&is_silent))
    });
    Client::new(Retry::new(RetryPolicy::default(), service), namespace)
}

async fn send_within(
    client: Client,
    request: Request<Body>,
    limit: Duration,
    is_silent: Arc<AtomicBool>,
) -> Result<Response<Body>, BoxError> {
    if !is_silent.load(Ordering::Relaxed) {
        // One call can hang by itself, behind a webhook or in an aggregated API.
        let mut others_are_answered = false;
        let try_another = async {
            sleep(limit / 2).await;
            others_are_answered = matches!(
                client.apiserver_version().await,
                Ok(_) | Err(kube::Error::Api(_))
            );
            std::future::pending::<()>().await;
        };
        tokio::select! {
            answer = whole_answer(&client, request) => return Ok(answer?),
            _ = timeout(limit, try_another) => {}
        }
        is_silent.fetch_or(!others_are_answered, Ordering::Relaxed);
    }
    Err(format!("no answer within {limit:?}").into())
}

/// A watch has no last byte, and whoever starts one limits it.
async fn whole_answer(
    client: &Client,
    request: Request<Body>,
) -> Result<Response<Body>, kube::Error> {
    let is_watch = request
        .uri()
        .query()
        .is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
    let (head, body) = client.send(request).await?.into_parts();
    if is_watch {
        return Ok(Response::from_parts(head, body));
    }
    let bytes = body.collect_bytes().await?;
    Ok(Response::from_parts(head, bytes.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_call_that_hangs_ends_the_rest_only_if_the_whole_server_is_silent() {
        for hanging in ["/slow", "/slow /version"] {
            let server = tower::service_fn(move |request: Request<Body>| async move {
                if hanging.split(' ').any(|path| path == request.uri().path()) {
                    std::future::pending::<()>().await;
                }
                Response::builder().status(403).body(Body::empty())
            });
            let client = with_deadline(Client::new(server, "default"), Duration::from_secs(1));
            let get = |path| client.send(Request::get(path).body(Body::empty()).unwrap());
            assert!(
                get("/slow")
                    .await
                    .unwrap_err()
                    .to_string()
                    .contains("no answer within 1s")
            );
            assert_eq!(get("/other").await.is_ok(), hanging == "/slow");
        }
    }
}
