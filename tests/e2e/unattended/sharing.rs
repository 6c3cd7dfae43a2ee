//! Many policies in a few webhooks.

use serde_json::{Value, json};

use super::{MUTATING, VALIDATING, failing_closed};
use crate::lab::objects::{FLUX, cfg, condition, namespace, open_definition, policy, web, with};
use crate::lab::{Api, Cluster, eventually};

fn webhooks(admin: &Api<'_>) -> Vec<Value> {
    [VALIDATING, MUTATING]
        .iter()
        .flat_map(|target| admin.get(target)["webhooks"].as_array().unwrap().clone())
        .collect()
}

fn all_ready(admin: &Api<'_>) {
    eventually("every policy", || {
        admin.get("ownershippolicies")["items"]
            .as_array()
            .unwrap()
            .iter()
            .all(|policy: &Value| condition(policy, "Ready")["status"] == "True")
    });
}

#[test]
fn policies_stay_independent_inside_shared_webhooks_even_while_tenure_is_down() {
    let (cluster, replica) = Cluster::start().with_tenure();
    let admin = cluster.admin();
    let named = |name: &str| json!({"match": {"namespaces": [name]}});
    let selected = |team: u8| json!({"match": {"namespaceSelector": {"matchLabels": {"team": team.to_string()}}}});
    let (open, bot) = (
        json!({"failurePolicy": "Ignore"}),
        "system:serviceaccount:tools:bot",
    );
    // Each namespace, its policy, and whether Alice and a controller are refused while Tenure is up
    // and down.
    let mut cases = vec![
        (
            "closed".to_owned(),
            named("closed"),
            [true, true],
            [true, true],
        ),
        (
            "open".to_owned(),
            with(&named("open"), &open),
            [true, true],
            [false, false],
        ),
        (
            "warned".to_owned(),
            with(&named("warned"), &json!({"mode": "Warn"})),
            [false, false],
            [false, false],
        ),
        // Whoever passes in an outage under one policy passes under all.
        (
            "exempt".to_owned(),
            with(
                &named("exempt"),
                &json!({"exempt": [{"kind": "User", "name": "bo*"}]}),
            ),
            [true, true],
            [true, true],
        ),
        (
            "prod-eu".to_owned(),
            named("prod-*-none"),
            [false, false],
            [false, false],
        ),
        (
            "stage-eu".to_owned(),
            named("*age-e*"),
            [true, true],
            [true, true],
        ),
    ];
    cases.extend((0..10).map(|team| {
        (
            format!("team-{team}"),
            selected(team),
            [true, true],
            [true, true],
        )
    }));
    cases.push((
        "team-10".to_owned(),
        with(&selected(10), &open),
        [true, true],
        [false, false],
    ));
    for (name, spec, ..) in &cases {
        admin
            .create(&with(
                &namespace(name),
                &json!({"metadata": {"labels": {"team": name.strip_prefix("team-")}}}),
            ))
            .allowed();
        cluster.within(name).flux(&cfg()).passed();
        admin
            .create(&policy(name, &with(&failing_closed()["spec"], spec)))
            .allowed();
    }
    all_ready(&admin);
    let refused = |name: &str| {
        ["alice", bot].map(|user| {
            !cluster
                .within(name)
                .by(user)
                .delete("configmaps/cfg?dryRun=All")
                .is_allowed()
        })
    };
    for (name, _, while_up, _) in &cases {
        assert_eq!(&refused(name), while_up, "{name}");
    }
    cluster
        .within("team-10")
        .by("last")
        .delete("configmaps/cfg")
        .denied(&[]);
    replica.record(&json!({"user": "last"}));
    for name in ["closed", "open", "warned", "team-0", "team-9"] {
        let is_its =
            |record: &&Value| record["object"]["namespace"] == name && record["user"] == bot;
        assert_eq!(
            replica.records().iter().filter(is_its).count(),
            1,
            "records in {name}"
        );
    }

    // A new namespace is guarded from its first write. Only what an outage refuses may lag behind.
    let generation = || {
        admin.get(VALIDATING)["metadata"]["generation"]
            .as_u64()
            .unwrap()
    };
    let (before, started) = (generation(), std::time::Instant::now());
    for number in 0..20 {
        let name = format!("new-{number}");
        admin
            .create(&with(
                &namespace(&name),
                &json!({"metadata": {"labels": {"team": (number % 10).to_string()}}}),
            ))
            .allowed();
        cluster.within(&name).flux(&cfg()).passed();
        assert_eq!(refused(&name), [true, true], "{name}");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    assert!(generation() - before <= 1 + started.elapsed().as_secs() / 10);

    let by_bob = || {
        cluster
            .within("closed")
            .by("bob")
            .delete("configmaps/cfg?dryRun=All")
    };
    by_bob().denied(&[]);
    drop(replica);
    by_bob().passed();
    for (name, _, _, while_down) in &cases {
        assert_eq!(&refused(name), while_down, "{name}");
        cluster
            .within(name)
            .by(FLUX)
            .delete("configmaps/cfg")
            .passed();
    }
}

#[test]
fn a_hundred_policies_take_a_few_webhooks_and_writes_to_free_objects_stay_away() {
    let (cluster, replica) = Cluster::start().with_tenure();
    let (admin, team) = (cluster.admin(), cluster.namespace("team-99"));
    let of_team = |number: u8| {
        let own = json!([{"kind": "User", "name": FLUX}, {"kind": "ServiceAccount", "namespace": format!("team-{number}"), "name": "flux"}]);
        let spec = json!({"match": {"namespaces": [format!("team-{number}")]}, "managers": [{"name": "flux", "preset": "Flux", "subjects": own}],
            "fields": [{"path": "spec.replicas", "writers": ["flux"], "onConflict": "Defer"}]});
        policy(
            &format!("team-{number}"),
            &with(&failing_closed()["spec"], &spec),
        )
    };
    cluster.adopt(&of_team(0));
    for number in 1..100 {
        admin.create(&of_team(number)).allowed();
    }
    all_ready(&admin);
    let registered = webhooks(&admin);
    assert!(registered.len() <= 12, "{} webhooks", registered.len());
    for rule in registered
        .iter()
        .flat_map(|webhook| webhook["rules"].as_array().unwrap())
    {
        let names = format!("{}{}", rule["apiGroups"], rule["resources"]);
        assert!(
            [
                "*",
                "pods/status",
                "/binding",
                "/token",
                "\"leases",
                "\"events",
                "\"nodes",
                "authorization.k8s.io\"][\"s"
            ]
            .iter()
            .all(|never| !names.contains(never)),
            "{rule}"
        );
    }

    team.flux(&web("app:1")).passed();
    eventually("the guard", || {
        !team
            .by("system:serviceaccount:team-1:flux")
            .delete("deployments/web?dryRun=All")
            .is_allowed()
    });
    let calls = || {
        ["mutate", "validate"]
            .map(|route| replica.metric(&format!("tenure_reviews_total{{route=\"{route}\"")))
    };
    let before = calls();
    team.by("alice").create(&cfg()).passed();
    team.by("alice")
        .patch("configmaps/cfg", &json!({"data": {"a": "2"}}))
        .passed();
    assert_eq!(calls(), before);
    team.flux(&web("app:1")).passed();
    assert_eq!(calls(), before, "a write that changes nothing was sent");
    team.by("alice")
        .annotate("deployments/web", &json!({"free": "1"}))
        .passed();
    assert!(
        calls()[1] > before[1],
        "a write to a held object was not judged"
    );
}

#[test]
fn rules_follow_crds_in_a_few_writes_and_outlast_a_group_that_is_down() {
    let (cluster, _replica) = Cluster::start().with_tenure();
    let admin = cluster.admin();
    cluster.adopt(&failing_closed());
    let (registered, started) = (|| admin.get(VALIDATING), std::time::Instant::now());
    let before = registered()["metadata"]["generation"].as_u64().unwrap();
    for number in 0..60 {
        admin
            .create(&open_definition(
                &format!("Thing{number}"),
                "things.example.com",
            ))
            .allowed();
    }
    cluster.define(&open_definition("Gadget", "example.com"));
    let gadget = json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "g"}, "spec": {}});
    admin.flux(&gadget).passed();
    let is_guarded = || {
        !admin
            .by("alice")
            .delete("gadgets/g?dryRun=All")
            .is_allowed()
    };
    eventually("the new CRD to be guarded", is_guarded);
    let writes = registered()["metadata"]["generation"].as_u64().unwrap() - before;
    assert!(
        writes <= 3 + started.elapsed().as_secs() / 2,
        "{writes} writes"
    );
    admin
        .delete("customresourcedefinitions/thing0s.things.example.com")
        .allowed();
    eventually("the rule to go", || {
        !registered().to_string().contains("thing0s")
    });

    let away = json!({"spec": {"service": {"namespace": "default", "name": "nowhere", "port": 443}, "insecureSkipTLSVerify": true},
        "metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": null}}});
    admin
        .patch(
            "/apis/apiregistration.k8s.io/v1/apiservices/v1.things.example.com",
            &away,
        )
        .allowed();
    eventually("the group to be down", || {
        admin.find("/apis/things.example.com/v1").is_none()
    });
    cluster.define(&open_definition("Later", "example.com"));
    eventually("a later CRD", || {
        registered().to_string().contains("laters")
    });
    assert!(registered().to_string().contains("thing1s") && is_guarded());
}
