//! Generators for property tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::{FieldPath, FieldSet, Literal, PathStep};

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn name() -> impl Strategy<Value = String> {
    prop_oneof![4 => "[ab]", 1 => r#"[a-c.*/"\\\[\]=, :<é😀\n\x1b-]{0,12}"#]
}

fn scalar() -> impl Strategy<Value = Value> {
    prop_oneof![
        name().prop_map(Value::from),
        (-2..100i64).prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        Just(Value::from(1.5)),
        Just(Value::Null),
    ]
}

pub(crate) fn value() -> impl Strategy<Value = Value> {
    scalar().prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(name(), inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

pub(crate) fn path() -> impl Strategy<Value = FieldPath> {
    let step = prop_oneof![
        6 => name().prop_map(PathStep::field),
        1 => prop::collection::btree_map(name(), scalar().prop_map(Literal::new), 1..3).prop_map(PathStep::key),
        1 => value().prop_map(|value| PathStep::Value(Literal::new(value))),
        1 => (0..3usize).prop_map(PathStep::Index),
    ];
    prop::collection::vec(step, 1..4).prop_map(FieldPath::from_steps)
}

pub(crate) fn set() -> impl Strategy<Value = FieldSet> {
    prop::collection::vec(path(), 0..8).prop_map(FieldSet::from_iter)
}
