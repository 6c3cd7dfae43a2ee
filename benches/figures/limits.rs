//! Each pair of sizes that a user controls, grown to the limits together. No review may take a
//! second of CPU, and no replica 512 MiB.

use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::objects::{
    config_map, edit_review, flux_policy, open_definition, policy, volume, with,
};
use crate::lab::{Cluster, Server, at_once, eventually};

/// About what etcd takes in one object.
const KEYS: usize = 30_000;
const ENTRIES: usize = 255;
const RULES: usize = 256;
const MANAGERS: usize = 31;
const POLICIES: usize = 500;
const OBJECTS: usize = 10_000;
const ARGO: &str = "system:serviceaccount:argocd:argocd-application-controller";

struct Case {
    review: Value,
    policy: Value,
    policies: usize,
}

type Growth = (&'static str, fn(&mut Case));

/// Changes the old and the new object, and says which is which.
fn in_both(case: &mut Case, change: impl Fn(&mut Value, &str)) {
    for side in ["oldObject", "object"] {
        change(&mut case.review["request"][side], side);
    }
}

fn add_keys(case: &mut Case, path: &[&str], prefix: &str, count: usize) {
    in_both(case, |object, side| {
        for key in (0..count).map(|number| format!("{prefix}{number}")) {
            let fields = &mut object["metadata"]["managedFields"][0]["fieldsV1"];
            path.iter()
                .fold(fields, |set, step| &mut set[format!("f:{step}")])[format!("f:{key}")] =
                json!({});
            path.iter()
                .fold(&mut *object, |value, step| &mut value[step])[key] = json!(side);
        }
    });
}

fn add_items(case: &mut Case) {
    in_both(case, |object, side| {
        let key = |number| {
            (
                format!(r#"k:{{"name":"i{number}"}}"#),
                json!({".": {}, "f:name": {}, "f:value": {}}),
            )
        };
        let items =
            (0..KEYS / 3).map(|number| json!({"name": format!("i{number}"), "value": side}));
        object["list"] = if side == "object" {
            items.rev().collect()
        } else {
            items.collect()
        };
        object["metadata"]["managedFields"][0]["fieldsV1"]["f:list"] =
            (0..KEYS / 3).map(key).collect();
    });
}

fn add_entries(case: &mut Case) {
    in_both(case, |object, side| {
        let entry = |number| {
            let owned: Value = (0..50)
                .map(|key| (format!("f:k{}", number * 50 + key + side.len()), json!({})))
                .collect();
            json!({"manager": format!("m{number}"), "operation": "Apply", "apiVersion": "v1", "fieldsV1": {"f:data": owned}})
        };
        object["metadata"]["managedFields"]
            .as_array_mut()
            .unwrap()
            .extend((0..ENTRIES).map(entry));
    });
}

fn add_rules(case: &mut Case) {
    let paths = ["data", "list[*].value", "metadata.annotations"];
    let rule = |number: usize| {
        let path = if number < paths.len() {
            paths[number].to_owned()
        } else {
            format!("data.k{number}")
        };
        json!({"path": path, "onConflict": (["Defer", "Share", "Error"][number % 3]), "match": {"names": [format!("*{number}*"), "c*"]}})
    };
    case.policy["spec"]["fields"] = (0..RULES).rev().map(rule).collect();
}

fn add_managers(case: &mut Case) {
    let manager = |number| {
        let subjects: Value = (0..32)
            .map(|group| json!({"kind": "Group", "name": format!("*-{number}-{group}-*")}))
            .collect();
        json!({"name": format!("m{number}"), "subjects": subjects, "fieldManagers": [format!("m{number}"), format!("m{number}?*")],
            "claim": {"annotation": format!("example.com/{number}")}})
    };
    case.policy["spec"]["managers"]
        .as_array_mut()
        .unwrap()
        .extend((0..MANAGERS).map(manager));
}

const GROWTHS: [Growth; 8] = [
    ("keys", |case| add_keys(case, &["data"], "k", KEYS)),
    ("annotations", |case| {
        add_keys(case, &["metadata", "annotations"], "tenure.dev/", KEYS / 3);
    }),
    ("list items", add_items),
    ("entries", add_entries),
    ("rules", add_rules),
    ("managers", add_managers),
    ("groups", |case| {
        case.review["request"]["userInfo"]["groups"] =
            (0..1000).map(|n| format!("team-{n}-of-many")).collect();
    }),
    ("policies", |case| case.policies = POLICIES),
];

fn print_row(name: &str, server: &Server, review: impl FnOnce() -> String) {
    let before = server.process.cpu_seconds();
    let answer = review();
    let (seconds, peak) = (
        server.process.cpu_seconds() - before,
        server.process.memory("VmHWM"),
    );
    let outcome = if answer.contains("too large") || answer.contains("too much") {
        "Refused as too large"
    } else {
        "Judged"
    };
    let mark = if seconds < 1.0 && peak < 512.0 {
        ""
    } else {
        " **over the limit**"
    };
    println!(
        "| {name} | {:.0} | {peak:.0} | {outcome}{mark} |",
        seconds * 1000.0
    );
}

/// It asks both routes, so the time is that of two reviews.
fn edit(grown: [&Growth; 2]) {
    let mut case = Case {
        review: edit_review("alice", &json!({"a": "1"}), "a"),
        policy: flux_policy(),
        policies: 1,
    };
    for (_, grow) in grown {
        grow(&mut case);
    }
    let named = |number| {
        with(
            &case.policy,
            &json!({"metadata": {"name": format!("p{number}")}}),
        )
    };
    let (server, body) = (
        Server::start(&(0..case.policies).map(named).collect::<Vec<_>>(), &[]),
        case.review.to_string(),
    );
    let answer = |route| {
        Some(server.post(route, body.as_bytes()).unwrap())
            .filter(|(status, _)| *status == 200)
            .unwrap()
            .1
    };
    print_row(
        &format!("{} × {}", grown[0].0, grown[1].0),
        &server,
        || answer("mutate") + &answer("validate"),
    );
}

/// Argo CD deletes a namespace of many objects, each of one of `sources` applications.
fn namespace(sources: usize) {
    let cluster = Cluster::with_flags("--audit-policy-file=").with_controllers();
    cluster.define(&with(
        &open_definition("Application", "argoproj.io"),
        &json!({"spec": {"versions": [{"name": "v1alpha1",
        "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}),
    ));
    let large = cluster.namespace("large").by(ARGO);
    at_once(8, OBJECTS, |number| {
        let id = format!("app-{}:/ConfigMap:large/c{number}", number % sources);
        let tracked = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": id}}});
        large
            .apply(
                "argocd-controller",
                &with(&config_map(&format!("c{number}"), &json!({})), &tracked),
            )
            .allowed();
    });
    large.create(&volume("data")).allowed();
    let (cluster, server) = (&cluster, {
        cluster.install();
        cluster.start_replica()
    });
    let item = |number: usize| json!({"resources": ["persistentvolumeclaims"], "names": [format!("*{number}"), "data"]});
    let spec = json!({"mode": "Enforce", "managers": [{"name": "argocd", "preset": "ArgoCD"}],
        "deletions": {"limit": 20, "protect": (0..16).map(item).collect::<Value>()}});
    cluster.adopt(&policy("gitops", &spec));
    eventually("the guard", || {
        !large
            .delete("persistentvolumeclaims/data?dryRun=All")
            .is_allowed()
    });
    let delete = || large.delete("namespaces/large?dryRun=All").denied(&[]);
    print_row(
        &format!("{OBJECTS} objects × {sources} sources × protections"),
        &server,
        delete,
    );

    at_once(4, 2000, |number| {
        large.delete(&format!("configmaps/c{number}")).status
    });
    std::thread::sleep(Duration::from_secs(1));
    print_row("The same × notes of 2,000 prunes", &server, delete);
}

pub fn measure() {
    println!("| Sizes | CPU ms for both reviews of the write | Peak MiB | |\n|---|--:|--:|---|");
    for (position, first) in GROWTHS.iter().enumerate() {
        for second in &GROWTHS[position + 1..] {
            edit([first, second]);
        }
    }
    for sources in [1, 1000] {
        namespace(sources);
    }
}
