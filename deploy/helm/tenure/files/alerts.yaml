groups:
  - name: tenure
    rules:
      - alert: TenureDown
        expr: absent(tenure_policies)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Tenure replica has loaded its policies.
          description: Contested writes pass unjudged under failurePolicy Ignore, and are refused under Fail.
      - alert: TenureCallsFailing
        # These two series are the API server's own.
        expr: >-
          sum(rate(apiserver_admission_webhook_fail_open_count{name=~".+\\.tenure\\.dev"}[5m])) > 0
          or sum(rate(apiserver_admission_webhook_rejection_count{name=~".+\\.tenure\\.dev",error_type="calling_webhook_error"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The API server's calls to Tenure fail.
          description: Check the pods, any network policy or firewall in front of port 8443, and caBundle.
      - alert: TenureReloadFailing
        expr: max by (source) (tenure_reload_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Tenure cannot keep its {{ $labels.source }} current.
          description: The last good state is in force. The pods' logs give the cause.
      - alert: TenureWatchFailing
        expr: sum(rate(tenure_watch_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tenure cannot watch the cluster.
          description: It judges by the policies and Namespace labels that it last saw. The pods' logs give the cause.
      - alert: TenureWatchStale
        expr: max(tenure_watches_stale) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A watch of Tenure's has gone silent.
          description: A replica may be missing changes to policies, Namespaces or Unlocks. Check its path to the API server.
      - alert: TenureMissing
        expr: max by (what) (tenure_missing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Tenure's {{ if eq $labels.what "crd" }}OwnershipPolicy CRD{{ else }}webhook configuration{{ end }} is gone.
          description: Writes may pass unjudged. Install Tenure again, and check that the policies are still there.
      - alert: TenureSuspended
        expr: max(tenure_suspended) == 1
        labels: {severity: warning}
        annotations:
          summary: Tenure is suspended, and refuses no edit.
          description: "`tenure audit --reason Suspended` says who did that, and why. `tenure resume` ends it."
      - alert: TenureCallsRejected
        expr: sum(rate(tenure_requests_rejected_total{code="403"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tenure gets calls that did not come through its registration.
          description: They have no effect. Look for a pod that calls the Service, or a webhook configuration of your own.
      - alert: TenureUnlockOpenTooLong
        expr: max(tenure_unlock_oldest_age_seconds) > 86400
        # An unlock of exactly a day ends before this fires.
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An unlock has been renewed past a day.
          description: "`kubectl get unlocks -A` says whose it is. Put the fix in its source, then run `tenure lock`."
      - alert: TenureUnlockEnding
        expr: max(tenure_unlocks_ending) > 0
        labels: {severity: warning}
        annotations:
          summary: Edits that an unlock keeps will be reverted within 15 minutes.
          description: "`kubectl get unlocks -A` says where. Put them into Git with `tenure scan --drift -o patch`, or renew the unlock."
      - alert: TenureCertificateExpiring
        expr: min(tenure_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Tenure's serving certificate expires within a week.
          description: It is renewed long before this, unless rotation or cert-manager is failing.
      - alert: TenureAuditRecordsLost
        expr: sum(increase(tenure_audit_records_lost_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Tenure is losing audit records.
          description: The audit sink is full, blocked or too slow. Verdicts are not affected.
      - alert: TenureDeletionHeldBack
        expr: sum by (reason) (increase(tenure_deletions_held_back_total{reason=~"Contains|Protected|TooManyDeletions|ForcedRecreate"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Tenure is holding a deletion back ({{ $labels.reason }}).
          description: "`tenure approve` lists what is waiting, each with its command. If a commit caused it, revert that; if it is meant, approve it."
      - alert: TenureUndecided
        expr: sum by (policy) (rate(tenure_decisions_total{reason="Undecided"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Policy {{ $labels.policy }} cannot decide some writes.
          description: "`tenure audit --reason Undecided -o json` gives each cause."
      - alert: TenureSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(tenure_review_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One review in a hundred takes over half a second.
          description: Look for CPU throttling, and for slow parent lookups.
      - alert: TenureRefusingSteadily
        expr: sum by (policy) (rate(tenure_decisions_total{mode="Enforce",verdict="Deny"}[15m])) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Policy {{ $labels.policy }} has refused writes for an hour.
          description: A reconciler is probably stuck. `tenure audit --summary` says which.
      - alert: TenureFight
        expr: max(tenure_fights) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Two writers keep reversing each other.
          description: "`tenure audit --fights` says who, and on which field."
