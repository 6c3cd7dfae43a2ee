//! One budget for all that a replica is reading from the API server on behalf of reviews.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const MIB: usize = 1 << 20;
/// What each read may take whatever the others do, so that a few large ones keep no small one out.
const GUARANTEED: usize = MIB;
const MOST_FOR_ONE: usize = 32 * MIB;
/// For all that goes beyond the guarantee.
const POOL: usize = 64 * MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NoRoom {
    #[error("there is more than {} MiB to check", MOST_FOR_ONE / MIB)]
    TooLarge,
    #[error("other large searches are under way")]
    Busy,
}

#[derive(Clone, Default)]
pub(crate) struct Budget(Arc<AtomicUsize>);

impl Budget {
    pub(crate) fn share(&self) -> MemoryShare {
        MemoryShare {
            pool: Arc::clone(&self.0),
            taken: AtomicUsize::new(0),
        }
    }
}

/// What one search has taken. Dropping it gives that back.
pub(crate) struct MemoryShare {
    pool: Arc<AtomicUsize>,
    taken: AtomicUsize,
}

impl MemoryShare {
    pub(crate) fn take(&self, bytes: usize) -> Result<(), NoRoom> {
        let before = self.taken.fetch_add(bytes, Ordering::Relaxed);
        let after = before + bytes;
        let from_the_pool = beyond_the_guarantee(after) - beyond_the_guarantee(before);
        let used = self.pool.fetch_add(from_the_pool, Ordering::Relaxed) + from_the_pool;
        if after > MOST_FOR_ONE {
            return Err(NoRoom::TooLarge);
        }
        if from_the_pool > 0 && used > POOL {
            return Err(NoRoom::Busy);
        }
        Ok(())
    }
}

impl Drop for MemoryShare {
    fn drop(&mut self) {
        let from_the_pool = beyond_the_guarantee(*self.taken.get_mut());
        self.pool.fetch_sub(from_the_pool, Ordering::Relaxed);
    }
}

fn beyond_the_guarantee(bytes: usize) -> usize {
    bytes.saturating_sub(GUARANTEED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_reads_share_one_pool_and_keep_no_small_one_out() {
        let budget = Budget::default();
        let [first, second, third, small] = [(); 4].map(|()| budget.share());
        assert_eq!([first.take(32 * MIB), second.take(32 * MIB)], [Ok(()); 2]);
        assert_eq!(third.take(4 * MIB), Err(NoRoom::Busy));
        assert_eq!(small.take(MIB), Ok(()));
        assert_eq!(first.take(1), Err(NoRoom::TooLarge));
        drop((first, third));
        assert_eq!(budget.share().take(32 * MIB), Ok(()));
    }
}
