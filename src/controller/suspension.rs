//! Writing suspensions to the audit log.
//!
//! One can start and end while no replica is up. So the leader records it from the ConfigMap, and
//! notes there how far it got.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Replica;
use crate::k8s::has_code;
use crate::records::{Record, RecordedObject};
use crate::state::suspension::{AuditProgress, SUSPENSION, Suspension, Switch, WatchedSwitch};
use crate::verdict::Reason;

const INTERVAL: Duration = Duration::from_millis(500);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn record(
    switch: Switch,
    watched: WatchedSwitch,
    namespace: String,
    replica: Arc<dyn Replica>,
) {
    let log = SuspensionLog { namespace, replica };
    let mut was_active = false;
    let mut was_failing = false;
    loop {
        let latest = watched.latest();
        let now = Timestamp::now();
        if was_active && latest.is_none() {
            log.write(
                Reason::Resumed,
                now,
                "",
                "its ConfigMap was deleted or damaged",
                None,
            );
        }
        was_active = latest
            .as_ref()
            .is_some_and(|suspension| suspension.is_active(now));
        if let Some(suspension) = latest {
            let result = log.catch_up(&switch, &suspension, now).await;
            if !was_failing && let Err(error) = &result {
                tracing::error!(%error, "cannot record the suspension");
            }
            was_failing = result.is_err();
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

struct SuspensionLog {
    namespace: String,
    replica: Arc<dyn Replica>,
}

impl SuspensionLog {
    async fn catch_up(
        &self,
        switch: &Switch,
        suspension: &Suspension,
        now: Timestamp,
    ) -> anyhow::Result<()> {
        let reached = if suspension.is_active(now) {
            AuditProgress::Start
        } else {
            AuditProgress::End
        };
        if suspension.recorded == Some(reached) {
            return Ok(());
        }
        let mut noted = suspension.clone();
        noted.recorded = Some(reached);
        match tokio::time::timeout(CALL_TIMEOUT, switch.update(&noted)).await? {
            // The watch is behind, and will show what is left to record.
            Err(error) if has_code(&error, 409) || has_code(&error, 404) => return Ok(()),
            result => result?,
        }
        if suspension.recorded != Some(AuditProgress::Start) {
            self.write_start(suspension, now);
        }
        if reached == AuditProgress::End {
            self.write_end(suspension);
        }
        Ok(())
    }

    fn write_start(&self, suspension: &Suspension, now: Timestamp) {
        let cause = if suspension.lifts_protection() {
            &format!("{} (with --deletions)", suspension.reason)
        } else {
            &suspension.reason
        };
        let time = suspension.since.unwrap_or(now);
        self.write(
            Reason::Suspended,
            time,
            &suspension.by,
            cause,
            Some(suspension.until),
        );
    }

    fn write_end(&self, suspension: &Suspension) {
        let (time, cause) = match suspension.resumed_at {
            Some(resumed_at) => (resumed_at, "it was ended early"),
            None => (suspension.until, "it expired"),
        };
        let user = suspension.resumed_by.as_deref().unwrap_or_default();
        self.write(Reason::Resumed, time, user, cause, None);
    }

    fn write(
        &self,
        reason: Reason,
        time: Timestamp,
        user: &str,
        cause: &str,
        until: Option<Timestamp>,
    ) {
        tracing::warn!(user, cause, "{reason}");
        let object = RecordedObject {
            resource: "configmaps".into(),
            namespace: self.namespace.as_str().into(),
            name: SUSPENSION.into(),
            ..RecordedObject::default()
        };
        self.replica.record(&Record::of_suspension(
            reason, time, user, object, cause, until,
        ));
    }
}
