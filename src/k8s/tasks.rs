//! Tasks that a replica cannot do without. One that went on without a watch would judge by an old
//! state for ever, and look healthy. So the process ends, and is started again.

use std::sync::LazyLock;

use tokio::sync::watch::Sender;
use tokio::task::JoinHandle;

static DEAD: LazyLock<Sender<Option<String>>> = LazyLock::new(Sender::default);

/// Held by a task or a thread that is meant to run for ever. It reports a panic.
pub(crate) struct Vital(pub(crate) String);

impl Drop for Vital {
    fn drop(&mut self) {
        if std::thread::panicking() {
            DEAD.send_replace(Some(self.0.clone()));
        }
    }
}

/// Runs `task` until it is aborted. If it panics or ends by itself, [`first_to_die`] returns.
pub(crate) fn spawn(
    name: impl Into<String>,
    task: impl Future<Output = ()> + Send + 'static,
) -> JoinHandle<()> {
    let name = name.into();
    tokio::spawn(async move {
        let _vital = Vital(name.clone());
        task.await;
        DEAD.send_replace(Some(name));
    })
}

/// The name of the first task that is gone.
pub(crate) async fn first_to_die() -> String {
    let mut dead = DEAD.subscribe();
    match dead.wait_for(Option::is_some).await {
        Ok(name) => name.clone().unwrap_or_default(),
        Err(_) => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_or_an_end_is_a_death_and_an_abort_is_not() {
        let aborted = spawn("aborted", std::future::pending());
        tokio::task::yield_now().await;
        aborted.abort();
        assert!(aborted.await.is_err() && DEAD.borrow().is_none());
        drop(spawn("panicked", async { panic!("a bug") }).await);
        assert_eq!(first_to_die().await, "panicked");
        drop(spawn("ended", async {}).await);
        assert_eq!(first_to_die().await, "ended");
    }
}
