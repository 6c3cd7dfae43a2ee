//! Unlocks with two replicas, and with none.

use serde_json::{Value, json};

use super::{edit, guarding, tenure, unlock, unlocks_in};
use crate::lab::objects::{APPS, cfg, edit_review, with};
use crate::lab::{Cluster, Server, eventually, free_port};
use crate::unattended::certificates::registered_ca;

#[test]
fn an_unlock_counts_at_once_on_every_replica_and_only_if_one_saw_it() {
    let cluster = Cluster::uncached();
    cluster.install();
    let oncall = cluster.namespace("shop").by("oncall");
    let stamped = json!({"metadata": {"annotations": {"tenure.dev/opened-by": "oncall"}}});
    for (name, hours) in [("forged", 1), ("last-night", -8), ("last-week", -170)] {
        oncall
            .by("mallory")
            .create(&with(&unlock(name, hours), &stamped))
            .passed();
    }
    let leader = cluster.start_replica();
    let follower = cluster.replica(free_port(), leader.port).ready();
    cluster.adopt(&guarding("shop", &json!({})));
    oncall.flux(&cfg()).passed();

    eventually("the leader's sweep", || {
        oncall.find("unlocks/last-week").is_none()
    });
    assert!(oncall.find("unlocks/last-night").is_some());
    edit(&oncall, "cfg").denied(&[APPS]);
    oncall
        .by("mallory")
        .patch("unlocks/forged", &json!({"spec": {"keepEdits": true}}))
        .denied(&["[UnlockRefused]"]);
    oncall.delete("unlocks/forged").passed();

    let (agent, review) = (
        registered_ca(&cluster).agent(),
        edit_review("oncall", &json!({"a": "1"}), "a").to_string(),
    );
    let allows = |replica: &Server| {
        let mut response = agent
            .post(replica.url(&cluster.registered_path("open")))
            .content_type("application/json")
            .send(&review)
            .unwrap();
        serde_json::from_reader::<_, Value>(response.body_mut().as_reader()).unwrap()["response"]["allowed"]
            == true
    };
    let open_unlocks = |count| {
        eventually("the metric", || {
            [&follower, &leader].map(|one| one.metric("tenure_unlocks_open")) == [count; 2]
        });
    };
    eventually("the follower to have the policy", || !allows(&follower));
    open_unlocks(0);
    for _ in 0..20 {
        oncall.create(&unlock("inc", 1)).passed();
        assert_eq!([&follower, &leader].map(allows), [true; 2]);
        oncall.delete("unlocks/inc").passed();
        assert_eq!([&follower, &leader].map(allows), [false; 2]);
    }
    tenure(&oncall, "unlock cm/cfg --reason=INC-1").succeeded();
    tenure(&oncall, "unlock cm/cfg --reason=INC-1 --for=2h").succeeded();
    open_unlocks(1);

    // With Tenure down, nothing void is left behind, and what is open is not made void.
    drop((leader, follower));
    let before = unlocks_in(&oncall);
    tenure(&oncall, "unlock namespace/shop --reason=INC-2")
        .ended(2)
        .says(&["nothing was unlocked", "no Tenure"]);
    tenure(&oncall, "unlock cm/cfg --reason=INC-2")
        .ended(2)
        .says(&["nothing was unlocked", "no Tenure"]);
    assert_eq!(unlocks_in(&oncall), before);
}
