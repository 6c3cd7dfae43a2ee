//! Each state of "Ready for Enforce", with a clock that is set ahead.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{DOWNSCALER, earlier_days, edit, guarding, scaled, show_the_pods_as_ready, start_ui};
use crate::lab::objects::{annotated, cfg, service, web, with};
use crate::lab::{Browser, Cluster, eventually};

fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * count)
}

/// The API server's clock is not ahead, so the entry's time is set by hand.
fn label_at(cluster: &Cluster, namespace: &str, time: Timestamp) {
    let (admin, target) = (cluster.admin(), format!("namespaces/{namespace}"));
    let label = json!({"metadata": {"labels": {"tenure": "on"}}});
    let mut entries = admin.patch(&target, &label).allowed()["metadata"]["managedFields"].take();
    // A write that changes nothing but a time is not stored.
    entries[0]["manager"] = "labeller".into();
    entries[0]["time"] = format!("{:.0}", time - SignedDuration::from_mins(1)).into();
    admin
        .patch(&target, &json!({"metadata": {"managedFields": entries}}))
        .allowed();
}

/// `blog` and `staging` share a policy, and `legacy` has none.
fn furnish(cluster: &Cluster, clock: Timestamp) {
    for name in [
        "blog", "staging", "legacy", "wiki", "news", "twice", "mixed", "shop", "joined",
        "excepted", "lapsed", "opened", "lenient", "apart",
    ] {
        let space = cluster.namespace(name);
        for object in [cfg(), web("app:1"), service()] {
            space.flux(&object).passed();
        }
    }
    let argos = annotated(
        &cfg(),
        "argocd.argoproj.io/tracking-id",
        "app:/ConfigMap:twice/cfg",
    );
    cluster
        .within("twice")
        .apply("argocd-controller", &argos)
        .allowed();

    cluster.install();
    show_the_pods_as_ready(cluster);
    let only_config_maps =
        json!({"spec": {"match": {"resources": ["configmaps"]}, "deletions": null}});
    let by_label =
        json!({"spec": {"match": {"namespaceSelector": {"matchLabels": {"tenure": "on"}}}}});
    for policy in [
        guarding("trial", "Warn", &["blog", "staging"]),
        guarding("wiki", "Warn", &["wiki"]),
        guarding("news", "Audit", &["news"]),
        guarding("twice", "Warn", &["twice"]),
        guarding("watched", "Warn", &["excepted", "lapsed", "opened"]),
        guarding("apart", "Warn", &["apart", "empty"]),
        with(&guarding("joined", "Warn", &["joined"]), &by_label),
        with(
            &guarding("lenient", "Enforce", &["lenient"]),
            &json!({"spec": {"unknownControllers": "Audit"}}),
        ),
        with(&guarding("mixed", "Enforce", &["mixed"]), &only_config_maps),
    ] {
        cluster.admin().create(&policy).allowed();
    }
    label_at(cluster, "joined", clock - days(3));
    let exception = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "OwnershipException", "metadata": {"name": "scaling"},
        "spec": {"reason": "nights", "until": format!("{:.0}", clock - days(4) - SignedDuration::from_mins(1)),
            "fields": [{"path": "spec.replicas", "onConflict": "Share"}]}});
    cluster.within("lapsed").create(&exception).allowed();
    let excepted = json!({"verdict": "Allow", "reason": "ExceptionChanged", "user": "alice", "operation": "DELETE",
        "object": {"group": "tenure.dev", "resource": "ownershipexceptions", "namespace": "excepted", "name": "scaling"}});
    let unlocked = json!({"verdict": "Allow", "reason": "Unlocked", "policy": "watched"});
    let changed = json!({"verdict": "Allow", "reason": "PolicyChanged", "user": "alice", "policy": "news",
        "object": {"group": "tenure.dev", "resource": "ownershippolicies", "name": "news"}});
    let of_wiki = |user| with(&scaled(user, "wiki"), &json!({"policy": "wiki"}));
    let records = [
        (180, of_wiki(DOWNSCALER)),
        (130, excepted),
        (50, changed),
        (30, with(&scaled(DOWNSCALER, "opened"), &unlocked)),
        (
            25,
            with(&scaled(DOWNSCALER, "empty"), &json!({"policy": "apart"})),
        ),
        (20, scaled(DOWNSCALER, "staging")),
        (5, of_wiki("bob")),
    ];
    earlier_days(cluster, clock, &records);
}

#[test]
#[ignore = "needs chromium on PATH; .ci/run installs it and runs this"]
fn each_state_has_its_advice_and_following_it_stops_no_controller() {
    let (cluster, clock) = (Cluster::uncached(), Timestamp::now() + days(8));
    furnish(&cluster, clock);
    let _replica = cluster.start_replica();
    cluster.adopt(&guarding("production", "Enforce", &["shop"]));
    let at = |time: Timestamp| start_ui(&cluster, &["--clock", &time.to_string()]);
    let (mut browser, ui) = (Browser::start(), at(clock));
    browser.open(&ui.address);
    browser.sees("#health", &["Working"]);
    browser.sees(
        "#readiness",
        &[
            "staging Not ready trial · Warn 3 of 3 1 0 For the rules that it lacks, run tenure audit --suggest -n staging",
            "twice Not ready twice · Warn 3 of 3 0 0 Settle the contested objects",
            "blog Split first trial · Warn 3 of 3 0 0 Policy trial also guards staging, which is not ready",
            "wiki Ready wiki · Warn 3 of 3 0 1 Set mode: Enforce in policy wiki",
            "news Too early news · Audit 3 of 3 0 0 It has been watched for 2 of 7 days, since its policy changed",
            "joined Too early joined · Warn 3 of 3 0 0 It has been watched for 3 of 7 days, since it was labelled",
            "excepted Too early watched · Warn 3 of 3 0 0 It has been watched for 5 of 7 days, since an exception",
            "lapsed Too early watched · Warn 3 of 3 0 0 It has been watched for 4 of 7 days, since an exception",
            "opened Too early watched · Warn 3 of 3 0 0 It has been watched for 1 of 7 days, since a controller wrote under an unlock",
            "apart Split first apart · Warn 3 of 3 0 0 Policy apart would have refused a controller elsewhere",
            "lenient Partly enforced lenient · Enforce 3 of 3 0 0 Controllers that are no managers are not refused",
            "legacy No policy 0 of 3",
            "mixed Partly enforced mixed · Enforce 1 of 3",
            "shop Enforced production · Enforce 3 of 3",
        ],
    );
    browser.look("readiness");
    browser.finds_what_each_number_counts();

    cluster.adopt(&guarding("blog", "Enforce", &["blog"]));
    eventually("the guard", || {
        !edit(&cluster.within("blog"), "alice").is_allowed()
    });
    let downscaler = cluster.within("staging").by(DOWNSCALER);
    downscaler
        .scale("deployments/web", "downscaler", 0)
        .allowed();
    browser.follow("#held", "Scan again");
    browser.sees("#readiness", &["blog Enforced", "staging Not ready"]);

    let after_an_outage = at(clock + days(2));
    browser.open(&after_an_outage.address);
    browser.sees("#readiness", &["wiki Not known", "No replica served"]);

    let suspended = json!({"verdict": "Allow", "reason": "Suspended", "user": "oncall",
        "suspendedUntil": clock - days(1), "object": {"resource": "configmaps", "name": "tenure-suspension"}});
    earlier_days(&cluster, clock, &[(25, suspended)]);
    browser.open(&ui.address);
    browser.sees(
        "#readiness",
        &["wiki Not known", "suspended, for 60 minutes"],
    );
    assert_eq!(browser.errors, [Value::Null; 0]);
}
