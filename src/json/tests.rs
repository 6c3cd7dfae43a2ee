//! The in-place reader, checked against `serde_json`.

use std::collections::BTreeSet;

use proptest::prelude::*;
use serde_json::Value;

use super::*;
use crate::fields::arbitrary::{seeded, value};

fn rebuilt(json: Json<'_>) -> Value {
    if json.is_object() {
        json.members()
            .map(|(name, value)| (name.into_owned(), rebuilt(value)))
            .collect()
    } else if json.is_array() {
        json.items().map(rebuilt).collect()
    } else {
        json.as_str()
            .map_or_else(|| serde_json::from_str(json.raw()).unwrap(), Value::from)
    }
}

fn assert_read_alike(new: &str, old: &str) {
    let text = format!(r#"{{"request":{{"object":{new},"oldObject":{old},"dryRun":true}}}}"#);
    let copied = Document::parse_review(&text);
    let scanned = Document::parse(text.as_str());
    assert_eq!(
        copied.map(|document| document.tokens),
        scanned.map(|document| document.tokens),
        "{text}"
    );
}

#[test]
fn only_equal_text_is_copied() {
    let nested =
        |depth: usize, leaf: &str| format!("{}{leaf}{}", "[".repeat(depth), "]".repeat(depth));
    for (new, old) in [
        (r#"{"a":1,"b":2}"#, r#"{"a":12,"b":2}"#),
        (r#"{"a":1,"b":2}"#, r#"{"b":2}"#),
        (r#"{"b":2,"c":3}"#, r#"{"a":1,"b":2,"c":3,}"#),
        (r#"{"a":["b",1,2]}"#, r#"{"a":{"b",1,2}}"#),
        (r#"{"a":{"b":1,"c":2}}"#, r#"{"a":["b":1,"c":2]}"#),
        (r#"{"a":[1,2]}"#, r#"{"a":[ ]}"#),
        (r#"{"a":[1,2]}"#, r#"{"a":[1,2"#),
        (r#""a""#, r#""a""#),
        (&nested(10_098, "1"), &nested(10_098, "2")),
        (&nested(10_098, "1"), &nested(10_099, "1")),
    ] {
        assert_read_alike(new, old);
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn reads_what_serde_json_reads(value in value(), pretty: bool) {
        let text = if pretty { format!("{value:#}") } else { value.to_string() };
        prop_assert_eq!(rebuilt(Document::parse(text).unwrap().root()), value);
    }

    #[test]
    fn refuses_what_serde_json_refuses(value in value(), at: prop::sample::Index, junk in r#"[\[\]{}",:\\0-9eE.+tu \x00\n-]{0,2}"#, cut in 0..3usize) {
        let mut chars: Vec<char> = value.to_string().chars().collect();
        let at = at.index(chars.len());
        chars.splice(at..chars.len().min(at + cut), junk.chars());
        let text: String = chars.into_iter().collect();
        let valid = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        prop_assert_eq!(Document::parse(text.as_str()).is_ok(), valid, "{}", text);
    }

    #[test]
    fn a_review_reads_the_same_by_copying(
        object in (value(), value()),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..9usize, r#"[\[\]{}",:\\0-9a-c ]{0,2}|"b":\[1\],"#), 0..3),
    ) {
        let new = serde_json::json!({"a": object.0, "c": [12, object.1]}).to_string();
        let mut old: Vec<char> = new.chars().collect();
        for (at, cut, junk) in edits {
            let at = at.index(old.len() + 1);
            old.splice(at..old.len().min(at + cut), junk.chars());
        }
        assert_read_alike(&new, &String::from_iter(old));
    }

    #[test]
    fn a_review_of_two_valid_objects_does_too(new in value(), old in value(), both in value()) {
        let [new, old] = [new, old].map(|side| serde_json::json!({"a": [both, side, both], "b": side, "c": both}).to_string());
        assert_read_alike(&new, &old);
    }

    #[test]
    fn skipping_common_text_misses_no_change(old in prop::collection::btree_map("[a-z]{1,9}", value(), 1..12), at: prop::sample::Index, other in value()) {
        let (mut new, key) = (old.clone(), old.keys().nth(at.index(old.len())).unwrap());
        let expected = Vec::from_iter((new.insert(key.clone(), other.clone()) != Some(other)).then_some(key.as_str()));
        let [before, after] = [&old, &new].map(|side| Document::of(&serde_json::json!(side)).unwrap());
        let found = changed_members(Pair::new(before.root(), after.root()));
        prop_assert_eq!(found.iter().map(|(name, _)| &**name).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn finds_changed_members_in_any_order(
        old in prop::collection::btree_map("[a-f]-a-key-that-fills-a-block", prop_oneof![8 => Just(1), 1 => Just(10u8)], 0..6).prop_map(Vec::from_iter).prop_shuffle(),
        new in prop::collection::btree_map("[a-f]-a-key-that-fills-a-block", prop_oneof![8 => Just(1), 1 => Just(10u8)], 0..6).prop_map(Vec::from_iter).prop_shuffle(),
    ) {
        let parse = |members: &[(String, u8)]| {
            let members: Vec<_> = members.iter().map(|(name, value)| format!("\"{name}\":{value}")).collect();
            Document::parse(format!("{{{}}}", members.join(","))).unwrap()
        };
        let (before, after) = (parse(&old), parse(&new));
        let pair = Pair::new(before.root(), after.root());
        let found: Vec<_> = changed_members(pair).into_iter().map(|(name, _)| name.into_owned()).collect();
        let (old, new) = (BTreeSet::from_iter(old), BTreeSet::from_iter(new));
        let expected: BTreeSet<_> = old.symmetric_difference(&new).map(|(name, _)| name.clone()).collect();
        prop_assert_eq!(pair.differs(), !expected.is_empty());
        prop_assert_eq!(found, Vec::from_iter(expected));
    }
}

#[test]
fn a_common_prefix_ends_at_the_first_difference_in_any_block() {
    let text = [b'a'; 1100];
    for at in 0..text.len() {
        let mut other = text;
        other[at] = b'b';
        assert_eq!(
            [&other, &text[..at]].map(|other| token::common_prefix(&text, other)),
            [at, at]
        );
    }
}

#[test]
fn spelling_is_no_difference() {
    for (old, new, equal) in [
        ("1", "1.0", true),
        ("9007199254740993", "9007199254740992", false),
        (r#""<""#, r#""\u003c""#, true),
        (r#"{"a":null}"#, "{}", true),
        (r#"{"\u003c":1}"#, r#"{"<":1}"#, true),
        ("[1,2]", "[2,1]", false),
        ("1", r#""1""#, false),
        ("true", "false", false),
        ("{}", "[]", false),
    ] {
        let (a, b) = (Document::parse(old).unwrap(), Document::parse(new).unwrap());
        assert_eq!(same(a.root(), b.root()), equal, "{old} and {new}");
    }
}

#[test]
fn nesting_is_bounded_above_the_api_servers() {
    let nested =
        |depth: usize, leaf: u8| format!("{}{leaf}{}", "[".repeat(depth), "]".repeat(depth));
    let (a, b) = (
        Document::parse(nested(10_050, 1)).unwrap(),
        Document::parse(nested(10_050, 2)).unwrap(),
    );
    assert!(!same(a.root(), b.root()));
    assert_eq!(
        Document::parse(nested(10_101, 1)).unwrap_err(),
        JsonError::TooDeep
    );
}
