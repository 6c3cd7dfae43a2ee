//! The API server as the oracle: for random edits, Tenure's conflicts are exactly the fields that
//! the API server takes from the holder's entry; and with `undeclaredFields: Held`, every edit that
//! changes the stored content is one. `TENURE_EDITS` sets how many edits there are.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use tenure::fields::{FieldPath, FieldSet};

use crate::lab::objects::{config_map, flux_policy, review, service, web, widget, with};
use crate::lab::{Cluster, Server};

/// The pointer of every value that an edit may touch.
fn places(value: &Value, pointer: &str, found: &mut Vec<String>) {
    let children: Vec<_> = match value {
        Value::Object(members) => members
            .iter()
            .map(|(name, child)| (name.replace('/', "~1"), child))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(at, child)| (at.to_string(), child))
            .collect(),
        _ => Vec::new(),
    };
    for (name, child) in children {
        let place = format!("{pointer}/{name}");
        let is_content = [
            "/spec",
            "/data",
            "/metadata/annotations",
            "/metadata/finalizers",
        ]
        .iter()
        .any(|root| place.starts_with(root));
        found.extend(is_content.then(|| place.clone()));
        places(child, &place, found);
    }
}

/// Another value of the same type.
fn varied(value: &Value, rng: &mut Rng) -> Value {
    match value {
        Value::String(text) => json!(format!("{text}{}", rng.lowercase())),
        Value::Number(number) => json!(number.as_i64().unwrap() + rng.i64(1..9)),
        Value::Bool(flag) => json!(!flag),
        Value::Array(items) => {
            let mut items = items.clone();
            match rng.choice(&items) {
                Some(item) if rng.bool() => {
                    items.insert(rng.usize(..=items.len()), sibling(item, rng));
                }
                _ => rng.shuffle(&mut items),
            }
            items.into()
        }
        _ => with(value, &json!({format!("k{}", rng.u8(..3)): "v"})),
    }
}

/// A list item with other keys.
fn sibling(item: &Value, rng: &mut Rng) -> Value {
    let Some(members) = item.as_object() else {
        return varied(item, rng);
    };
    let is_key = |name: &str| ["name", "id", "port", "containerPort"].contains(&name);
    members
        .iter()
        .map(|(name, value)| {
            (
                name,
                if is_key(name) {
                    varied(value, rng)
                } else {
                    value.clone()
                },
            )
        })
        .collect()
}

pub fn edited(object: &Value, rng: &mut Rng) -> Value {
    let mut object = object.clone();
    for _ in 0..rng.u8(1..=3) {
        let mut found = Vec::new();
        places(&object, "", &mut found);
        let Some(path) = rng.choice(found) else { break };
        let operation = match rng.u8(..3) {
            0 => json!({"op": "remove", "path": path}),
            _ => {
                json!({"op": "replace", "path": path, "value": varied(object.pointer(&path).unwrap(), rng)})
            }
        };
        json_patch::patch(&mut object, &[serde_json::from_value(operation).unwrap()]).unwrap();
    }
    object
}

fn fields(object: &Value, is_wanted: impl Fn(&Value) -> bool) -> FieldSet {
    let entries = object["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|entry| is_wanted(entry));
    entries.fold(FieldSet::default(), |all, entry| {
        all.union(&entry["fieldsV1"].to_string().parse().unwrap())
    })
}

/// The fields that left the holder's entry. A map or list that only carries other fields is none.
fn taken(old: &Value, new: &Value) -> BTreeSet<String> {
    let held = |object| fields(object, |entry| entry["manager"] == "kustomize-controller");
    let known = fields(old, |_| true).union(&fields(new, |_| true)).paths();
    let is_item = |path: &FieldPath| {
        path.to_string()
            .rsplit_once('[')
            .is_some_and(|(_, last)| last.ends_with(']') && !last.starts_with('"'))
    };
    let is_field = |path: &FieldPath| {
        is_item(path)
            || !known
                .iter()
                .any(|other| other != path && path.covers(other))
    };
    held(old)
        .difference(&held(new))
        .paths()
        .into_iter()
        .filter(is_field)
        .map(|path| path.to_string())
        .collect()
}

#[test]
fn conflicts_are_what_the_api_server_takes_from_the_holder() {
    let edits: usize = std::env::var("TENURE_EDITS").map_or(400, |count| count.parse().unwrap());
    let space = Cluster::shared().namespace("differential");
    let [server, strict] = ["Free", "Held"].map(|undeclared| {
        Server::start(
            &[with(
                &flux_policy(),
                &json!({"spec": {"undeclaredFields": undeclared}}),
            )],
            &[],
        )
    });
    let metadata = json!({"metadata": {"annotations": {"a.io/b": "1", "team": "a"}, "finalizers": ["a.io/a", "a.io/b"]}});
    let subjects = [
        ("deployments", web("app:1")),
        ("services", service()),
        (
            "configmaps",
            config_map("cfg", &json!({"a": "1", "b.c": "2", "d": ""})),
        ),
        ("widgets", widget()),
    ];
    let mut rng = Rng::with_seed(7);
    let (mut judged, mut contested) = (0, 0);
    for (resource, manifest) in subjects.iter().cycle().take(20 * edits) {
        if judged == edits {
            break;
        }
        let target = format!(
            "{resource}/{}",
            manifest["metadata"]["name"].as_str().unwrap()
        );
        let old = space.find(&target).unwrap_or_else(|| {
            space.flux(&with(manifest, &metadata)).allowed();
            space
                .annotate(&format!("{target}?fieldManager=bob"), &json!({"bobs": "1"}))
                .allowed()
        });
        // A dry run leaves the object as it is for the next edit. An invalid edit is no case.
        let reply = space.replace(
            &format!("{target}?dryRun=All&fieldManager=alice"),
            &edited(&old, &mut rng),
        );
        if !reply.is_allowed() {
            continue;
        }
        let (new, expected) = (&reply.body, taken(&old, &reply.body));
        // The second has the old entries, so that Tenure has to find the conflicts in the values
        // alone. With a resourceVersion it would be the API server's, and such a change another
        // webhook's.
        let unaided = with(
            new,
            &json!({"metadata": {"managedFields": old["metadata"]["managedFields"]}}),
        );
        let by_hand = with(&old, &json!({"metadata": {"resourceVersion": null}}));
        let [found, unaided] = [(&old, new), (&by_hand, &unaided)].map(|(old, new)| {
            let answer = server.validate(&review("alice", resource, old, new));
            let records: Value = serde_json::from_str(
                answer["auditAnnotations"]["decisions"]
                    .as_str()
                    .unwrap_or("[]"),
            )
            .unwrap();
            let listed = records[0]["fields"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|field| field["holder"] != "");
            listed
                .map(|field| field["path"].as_str().unwrap().to_owned())
                .collect::<BTreeSet<_>>()
        });
        let change = json_patch::diff(
            &old,
            &with(
                new,
                &json!({"metadata": {"managedFields": old["metadata"]["managedFields"]}}),
            ),
        );
        assert_eq!(found, expected, "{target}: {change}");
        // Only the new entries tell an atomic map from an empty struct.
        assert!(
            expected
                .symmetric_difference(&unaided)
                .all(|path| path.ends_with("elector") || path.ends_with("resources")),
            "{unaided:?} for {change}"
        );
        let changes_content = ["spec", "data"].iter().any(|top| old[top] != new[top]);
        let is_refused = strict.validate(&review("alice", resource, &old, new))["allowed"] == false;
        assert_eq!(
            is_refused,
            changes_content || !expected.is_empty(),
            "{target}: {change}"
        );
        judged += 1;
        contested += usize::from(!expected.is_empty());
    }
    println!("{judged} edits, {contested} contested");
    assert!(
        judged == edits && contested > edits / 4 && contested < edits * 9 / 10,
        "{contested} of {judged}"
    );
}
