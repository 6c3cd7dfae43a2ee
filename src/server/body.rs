//! Reading request bodies within a fixed amount of memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A 1 MB ConfigMap full of `<` makes a 12 MB review.
const MAX_BODY: usize = 64 * MIB;
/// The longest that an API server can be told to wait for a webhook.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(30);
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum BodyError {
    #[error("the body is larger than 64 MiB")]
    TooLarge,
    #[error("the body did not arrive within 10 seconds")]
    TooSlow,
    #[error("too many bytes are in flight")]
    Busy,
    #[error("the body was cut short")]
    Broken,
}

/// A whole body, and its share of the memory for as long as it lives.
pub(super) struct Received {
    bytes: Bytes,
    _share: OwnedSemaphorePermit,
}

impl Received {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn is_large(&self) -> bool {
        self.bytes.len() > MIB
    }
}

/// The memory for bodies up to one size.
struct Lane {
    largest_body: usize,
    /// A permit for each byte that the lane may hold at once.
    bytes: Arc<Semaphore>,
}

impl Lane {
    fn new(largest_body: usize, total_bytes: usize) -> Self {
        Self {
            largest_body,
            bytes: Arc::new(Semaphore::new(total_bytes)),
        }
    }
}

/// Each size of body waits only behind its own kind.
pub(super) struct BodyBudget {
    lanes: [Lane; 3],
}

impl BodyBudget {
    pub(super) fn new() -> Self {
        Self {
            lanes: [
                Lane::new(64 * KIB, 64 * MIB),
                Lane::new(MIB, 32 * MIB),
                Lane::new(MAX_BODY, 96 * MIB),
            ],
        }
    }

    /// Room for `needed` bytes, or, if more may follow, for the most that their lane takes.
    async fn reserve(
        &self,
        needed: usize,
        is_exact: bool,
    ) -> Result<OwnedSemaphorePermit, BodyError> {
        let lane = self
            .lanes
            .iter()
            .find(|lane| needed <= lane.largest_body)
            .ok_or(BodyError::TooLarge)?;
        let bytes = if is_exact { needed } else { lane.largest_body };
        let bytes = u32::try_from(bytes).map_err(|_| BodyError::TooLarge)?;
        if let Ok(share) = Arc::clone(&lane.bytes).try_acquire_many_owned(bytes) {
            return Ok(share);
        }
        let queued = Arc::clone(&lane.bytes).acquire_many_owned(bytes);
        match timeout(QUEUE_TIMEOUT, queued).await {
            Ok(Ok(share)) => Ok(share),
            _ => Err(BodyError::Busy),
        }
    }

    pub(super) async fn read(&self, mut body: Body) -> Result<Received, BodyError> {
        let result = self.read_from(&mut body).await;
        if matches!(result, Err(BodyError::TooLarge)) {
            // A client that is still sending would get a reset in place of the answer.
            tokio::spawn(timeout(BODY_TIMEOUT, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
        }
        result
    }

    async fn read_from(&self, body: &mut Body) -> Result<Received, BodyError> {
        let length = body
            .size_hint()
            .exact()
            .map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let mut share = self.reserve(length.unwrap_or(0), length.is_some()).await?;
        let mut deadline = Instant::now() + BODY_TIMEOUT;
        let mut bytes = Vec::new();
        while let Some(frame) = timeout_at(deadline, body.frame())
            .await
            .map_err(|_| BodyError::TooSlow)?
        {
            let Ok(chunk) = frame.map_err(|_| BodyError::Broken)?.into_data() else {
                continue;
            };
            if length == Some(chunk.len()) {
                return Ok(Received {
                    bytes: chunk,
                    _share: share,
                });
            }
            if bytes.len() + chunk.len() > share.num_permits() {
                let queued = Instant::now();
                share = self.reserve(bytes.len() + chunk.len(), false).await?;
                deadline += queued.elapsed();
            }
            bytes.reserve_exact(share.num_permits() - bytes.len());
            bytes.extend_from_slice(&chunk);
        }
        Ok(Received {
            bytes: bytes.into(),
            _share: share,
        })
    }
}
