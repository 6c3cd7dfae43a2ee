//! Writing suspensions to the audit log.
//!
//! One can start and end while no replica is up. So the leader records it from the ConfigMap, and notes there
//! how far it got.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Replica;
use crate::k8s::has_code;
use crate::records::{Record, RecordedObject};
use crate::state::suspension::{Recorded, SUSPENSION, Suspension, Switch, WatchedSwitch};
use crate::verdict::Reason;

const INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn record(
    switch: Switch,
    watched: WatchedSwitch,
    namespace: String,
    replica: Arc<dyn Replica>,
) {
    let log = Log { namespace, replica };
    let (mut was_active, mut was_failing) = (false, false);
    loop {
        let (latest, now) = (watched.latest(), Timestamp::now());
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
            if let Some(error) = result.as_ref().err().filter(|_| !was_failing) {
                tracing::error!(%error, "cannot record the suspension");
            }
            was_failing = result.is_err();
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

struct Log {
    namespace: String,
    replica: Arc<dyn Replica>,
}

impl Log {
    async fn catch_up(
        &self,
        switch: &Switch,
        suspension: &Suspension,
        now: Timestamp,
    ) -> anyhow::Result<()> {
        let reached = if suspension.is_active(now) {
            Recorded::Start
        } else {
            Recorded::End
        };
        if suspension.recorded == Some(reached) {
            return Ok(());
        }
        let mut noted = suspension.clone();
        noted.recorded = Some(reached);
        match tokio::time::timeout(Duration::from_secs(10), switch.update(&noted)).await? {
            // The watch is behind, and will show what is left to record.
            Err(error) if has_code(&error, 409) || has_code(&error, 404) => return Ok(()),
            result => result?,
        }
        let Suspension {
            by,
            reason,
            since,
            until,
            resumed_by,
            resumed_at,
            recorded,
            ..
        } = suspension;
        if *recorded != Some(Recorded::Start) {
            let cause = if suspension.lifts_protection() {
                &format!("{reason} (with --deletions)")
            } else {
                reason
            };
            self.write(
                Reason::Suspended,
                since.unwrap_or(now),
                by,
                cause,
                Some(*until),
            );
        }
        if reached == Recorded::End {
            let cause = if resumed_at.is_some() {
                "it was ended early"
            } else {
                "it expired"
            };
            let user = resumed_by.as_deref().unwrap_or_default();
            self.write(
                Reason::Resumed,
                resumed_at.unwrap_or(*until),
                user,
                cause,
                None,
            );
        }
        Ok(())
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
