//! Records as they are counted: one for each time, with all that repeats have in common kept once.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;

use crate::records::Record;
use crate::records::format::repeats::Occurrence;

/// A record without its time, its UID and its counts.
pub(crate) type SharedRecord = Arc<Record<'static>>;

/// Roughly what one takes in memory.
pub(crate) fn bytes_of(record: &Record<'_>) -> usize {
    let paths: usize = record.fields.iter().map(|one| one.path.len() + 128).sum();
    let texts = [&record.cause, &record.unlock_reason].into_iter().flatten();
    let names = record.user.len() + record.object.name.len();
    size_of::<Record<'_>>() + 400 + paths + names + texts.map(String::len).sum::<usize>()
}

#[derive(Clone)]
pub(crate) struct TimedRecord {
    pub(crate) record: SharedRecord,
    pub(crate) when: Occurrence,
    /// A hash of the admission call's UID, if that is known.
    pub(crate) call: Option<NonZeroU64>,
}

pub(crate) struct Unfolder {
    /// By their hashes.
    known: HashMap<u64, SharedRecord>,
    /// Past this many it starts again, which only costs memory where records are kept.
    capacity: usize,
}

impl Default for Unfolder {
    fn default() -> Self {
        Self::remembering(1024)
    }
}

impl Unfolder {
    pub(crate) fn remembering(capacity: usize) -> Self {
        Self {
            known: HashMap::default(),
            capacity,
        }
    }

    pub(crate) fn unfold(
        &mut self,
        record: &Record<'_>,
    ) -> impl Iterator<Item = TimedRecord> + use<> {
        static UIDS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let shared = self.shared(record.timeless());
        let uid = Some(&record.request_uid).filter(|uid| !uid.is_empty());
        // It is the first write's.
        let mut call = uid.and_then(|uid| NonZeroU64::new(UIDS.hash_one(uid)));
        record
            .occurrences()
            .into_iter()
            .map(move |when| TimedRecord {
                record: Arc::clone(&shared),
                when,
                call: call.take(),
            })
    }

    fn shared(&mut self, record: Record<'_>) -> SharedRecord {
        let hash = self.known.hasher().hash_one(&record);
        if let Some(known) = self.known.get(&hash)
            && **known == record
        {
            return Arc::clone(known);
        }
        if self.known.len() >= self.capacity {
            self.known.clear();
        }
        let shared = Arc::new(record.into_owned());
        self.known.insert(hash, Arc::clone(&shared));
        shared
    }

    /// Frees those that nobody else has any more.
    pub(crate) fn forget_the_unused(&mut self) {
        self.known.retain(|_, record| Arc::strong_count(record) > 1);
    }
}
