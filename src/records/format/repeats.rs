//! One record that stands for many, as the history keeps those that differ only in their time.

use jiff::{SignedDuration, Timestamp};

use super::record::Record;

/// The same answer within this time of a write's first record is a retry of that write. It counts
/// from the first, so that a writer that never gives up is not one endless write.
pub(crate) const SAME_WRITE: SignedDuration = SignedDuration::from_secs(1);

/// The keys of such a record. One that stands only for itself has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Repeats {
    pub(crate) count: Option<u64>,
    writes: Option<u64>,
    last_time: Option<Timestamp>,
}

impl Repeats {
    /// `latest_write` is the time of the first record of the latest write.
    pub(crate) fn add(&mut self, time: Timestamp, latest_write: &mut Timestamp) {
        let is_another = time.duration_since(*latest_write) > SAME_WRITE;
        if is_another {
            *latest_write = time;
        }
        self.count = Some(self.count.unwrap_or(1) + 1);
        self.writes = Some(self.writes.unwrap_or(1) + u64::from(is_another));
        self.last_time = self.last_time.max(time.round(jiff::Unit::Millisecond).ok());
    }
}

impl Record<'_> {
    /// What its repeats have in common with it. Nothing if each time must be kept: a contested
    /// write that went through may be a round of a fight, and so may one that adds a field.
    pub(crate) fn likeness(&self) -> Option<String> {
        let changed_nothing = !self.went_through() || self.dry_run;
        let is_routine = self.is_uncontested()
            && self.operation == "UPDATE"
            && !self.fields.iter().any(|field| field.added);
        let may_fold = changed_nothing || is_routine;
        if !may_fold {
            return None;
        }
        let timeless = Self {
            time: Timestamp::UNIX_EPOCH,
            request_uid: "".into(),
            ..self.clone()
        };
        Some(timeless.to_line())
    }

    pub(crate) fn repeats(&self) -> Repeats {
        Repeats {
            count: self.count,
            writes: self.writes,
            last_time: self.last_time,
        }
    }

    pub(crate) fn repeated(self, repeats: Repeats) -> Self {
        Self {
            count: repeats.count,
            writes: repeats.writes,
            last_time: repeats.last_time,
            ..self
        }
    }

    /// The repeats that came after those in `earlier`, if any did.
    pub(crate) fn after(self, earlier: Repeats) -> Option<Self> {
        let count = self
            .count()
            .checked_sub(earlier.count.unwrap_or(1))
            .filter(|count| *count > 0)?;
        let writes = self.writes().saturating_sub(earlier.writes.unwrap_or(1));
        Some(Self {
            time: self.last_time(),
            request_uid: "".into(),
            count: Some(count),
            writes: Some(writes),
            last_time: None,
            ..self
        })
    }

    /// How many records it stands for. The limit keeps sums from overflowing, whatever a file says.
    pub(crate) fn count(&self) -> u64 {
        self.count.unwrap_or(1).clamp(1, u32::MAX.into())
    }

    /// How many writes left those records.
    pub(crate) fn writes(&self) -> u64 {
        self.writes.unwrap_or(u64::MAX).clamp(1, self.count())
    }

    pub(crate) fn last_time(&self) -> Timestamp {
        self.last_time.unwrap_or(self.time).max(self.time)
    }
}
