//! How the cost grows with the input.

use serde_json::{Value, json};

use crate::lab::objects::{edit_review, flux_policy, with};
use crate::load::{cost, server};

/// A person changes one of `count` held keys, or all of them.
fn keys(count: usize, changes_all: bool) -> Value {
    let data = |value: &str| {
        (0..count)
            .map(|number| (format!("key-{number}"), value))
            .collect::<Value>()
    };
    let review = edit_review("alice", &data("held"), "key-0");
    if changes_all {
        with(
            &review,
            &json!({"request": {"object": {"data": data("edited")}}}),
        )
    } else {
        review
    }
}

/// A person changes the first of `count` held list items, or removes it, which moves all the
/// others.
fn items(count: usize, removes: bool) -> Value {
    let mut review = edit_review("alice", &json!({"a": "edited"}), "a");
    let key = |number| {
        (
            format!(r#"k:{{"name":"item-{number}"}}"#),
            json!({".": {}, "f:name": {}, "f:value": {}}),
        )
    };
    let mut list: Vec<_> = (0..count)
        .map(|number| json!({"name": format!("item-{number}"), "value": 1}))
        .collect();
    for side in ["oldObject", "object"] {
        let object = &mut review["request"][side];
        object["list"] = json!(list);
        object["metadata"]["managedFields"][0]["fieldsV1"]["f:list"] =
            (0..count).map(key).collect();
        list[0]["value"] = json!(2);
        list.drain(..usize::from(removes));
    }
    review
}

pub fn measure() {
    let rules = json!({"spec": {"fields": [{"path": "data", "onConflict": "Defer"}]}});
    let (refusing, deferring) = (
        server(&[flux_policy()]),
        server(&[with(&flux_policy(), &rules)]),
    );
    println!("| CPU µs per review | 300 | 3,000 | 30,000 |\n|---|--:|--:|--:|");
    for (name, server, route, build, is_wide) in [
        (
            "Keys, one changed",
            &refusing,
            "validate",
            keys as fn(usize, bool) -> Value,
            false,
        ),
        ("Keys, all changed", &refusing, "validate", keys, true),
        (
            "Keys, all put back by `Defer`",
            &deferring,
            "mutate",
            keys,
            true,
        ),
        (
            "List items, one changed",
            &refusing,
            "validate",
            items,
            false,
        ),
        (
            "List items, the first removed",
            &refusing,
            "validate",
            items,
            true,
        ),
    ] {
        let [small, medium, large] = [(300, 2), (3_000, 2), (30_000, 8)].map(|(count, seconds)| {
            let review = build(count, is_wide);
            assert!(
                server
                    .post(route, review.to_string().as_bytes())
                    .unwrap()
                    .1
                    .contains("decisions")
            );
            cost(&server.process, &server.url(route), &review, seconds).0
        });
        println!("| {name} | {small:.0} | {medium:.0} | {large:.0} |");
    }
    println!("\n| CPU µs per review | 1 policy | 10 | 100 | 1,000 |\n|---|--:|--:|--:|--:|");
    for (name, all_match) in [("All match and refuse", true), ("One matches", false)] {
        let costs = [1, 10, 100, 1000].map(|count| {
            let policy = |number| {
                let namespace = if all_match || number == 0 { "shop".to_owned() } else { format!("team-{number}") };
                with(&flux_policy(), &json!({"metadata": {"name": format!("p{number}")}, "spec": {"match": {"namespaces": [namespace]}}}))
            };
            let server = server(&(0..count).map(policy).collect::<Vec<_>>());
            format!("{:.0}", cost(&server.process, &server.url("validate"), &keys(10, false), 2).0)
        });
        println!("| {name} | {} |", costs.join(" | "));
    }
}
