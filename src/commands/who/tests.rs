//! Why each field is held or free. That the answers are the webhook's is tested against a real API
//! server.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::why::Why;
use super::{ObjectReport, WriteOutcome, report};
use crate::commands::shared::authenticated;
use crate::commands::shared::tests::{policy, with_sources};
use crate::simulator::settled;
use crate::verdict::tests::{annotations, applied, bare, held, with};

fn flux(more: &Value) -> Value {
    with(
        json!({"mode": "Enforce", "managers": [{"name": "flux", "preset": "Flux"}]}),
        more,
    )
}

/// `sources` are the Kustomizations of that name, if they can be read.
fn asked(
    object: &Value,
    spec: &Value,
    sources: Option<&Value>,
    user: Option<&str>,
) -> ObjectReport {
    let policies = policy(spec);
    let user = user.map(|name| authenticated(name, &[]));
    with_sources(sources, |looked_up| {
        settled(report(
            object,
            "configmaps",
            &policies,
            user.as_ref(),
            Timestamp::UNIX_EPOCH,
            looked_up,
        ))
    })
    .unwrap()
}

fn why(report: &ObjectReport, path: &str) -> (bool, Why) {
    let field = report
        .fields
        .iter()
        .find(|field| field.path == path)
        .unwrap();
    (field.holder.is_some(), field.why)
}

#[test]
fn each_field_has_its_reason() {
    let object = applied(
        held(&json!({"spec": {"resources": {}}})),
        "alice",
        &json!({"data": {"mine": "1"}}),
    );
    let let_go = held(&annotations(
        &json!({"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}),
    ));
    let usual = flux(&json!({"undeclaredFields": "Free"}));
    let strict = flux(&json!({}));
    let releasing =
        json!({"managers": [{"name": "flux", "preset": "Flux", "whenOwnerIsGone": "Release"}]});
    let ops = json!({"fields": [{"path": "data.mine", "owner": "ops"}],
        "managers": [{"name": "ops", "subjects": [{"kind": "User", "name": "ops"}]}]});
    let gone = json!([]);
    let ignoring = json!([{"spec": {"ignore": [{"paths": ["/data/a"]}]}}]);
    for (object, spec, sources, path, expected) in [
        (&object, &usual, None, "data.a", (true, Why::Declared)),
        (
            &object,
            &usual,
            None,
            "data.mine",
            (false, Why::NotDeclared),
        ),
        (
            &object,
            &usual,
            None,
            "spec.resources",
            (false, Why::EmptyMap),
        ),
        (
            &object,
            &usual,
            None,
            r#"metadata.labels["kustomize.toolkit.fluxcd.io/name"]"#,
            (true, Why::Mark),
        ),
        (&object, &strict, None, "data.mine", (true, Why::Undeclared)),
        (
            &object,
            &strict,
            None,
            "spec.resources",
            (true, Why::Undeclared),
        ),
        (&object, &ops, None, "data.mine", (true, Why::Rule)),
        (&object, &ops, None, "data.a", (false, Why::NotDeclared)),
        (&let_go, &strict, None, "data.a", (false, Why::LetGo)),
        (
            &object,
            &usual,
            Some(&ignoring),
            "data.a",
            (false, Why::IgnoredBySource),
        ),
        (
            &object,
            &usual,
            Some(&ignoring),
            "data.kept",
            (true, Why::Declared),
        ),
        (
            &object,
            &usual,
            Some(&gone),
            "data.a",
            (true, Why::Declared),
        ),
        (
            &object,
            &releasing,
            Some(&gone),
            "data.a",
            (false, Why::SourceGone),
        ),
    ] {
        assert_eq!(
            why(&asked(object, spec, sources, None), path),
            expected,
            "{path} under {spec}"
        );
    }
}

#[test]
fn a_users_outcome_follows_rules_and_modes() {
    let spec = flux(&json!({
        "fields": [
            {"path": "data.kept", "onConflict": "Defer"},
            {"path": "data.open", "onConflict": "Override"},
        ],
        "unknownControllers": "Warn",
        "exempt": [{"kind": "User", "name": "backup"}],
    }));
    for (user, expected) in [
        (
            "alice",
            [
                WriteOutcome::Refused,
                WriteOutcome::Deferred,
                WriteOutcome::Allowed,
                WriteOutcome::Refused,
            ],
        ),
        (
            "system:serviceaccount:a:b",
            [
                WriteOutcome::Warned,
                WriteOutcome::Warned,
                WriteOutcome::Allowed,
                WriteOutcome::Warned,
            ],
        ),
        (
            "system:serviceaccount:flux-system:kustomize-controller",
            [WriteOutcome::Allowed; 4],
        ),
        ("backup", [WriteOutcome::Allowed; 4]),
    ] {
        let report = asked(&held(&json!({})), &spec, None, Some(user));
        let data = report
            .fields
            .iter()
            .filter(|field| field.path.starts_with("data."))
            .map(|field| field.change.unwrap());
        assert_eq!(
            data.chain(report.asked_for.as_ref().map(|asked| asked.deletion))
                .collect::<Vec<_>>(),
            expected,
            "{user}"
        );
    }
}

#[test]
fn a_policy_covers_only_the_objects_that_it_selects() {
    let spec = flux(&json!({"match": {"objectSelector": {"matchLabels": {"tier": "critical"}}}}));
    for (tier, policies) in [("critical", 1), ("scratch", 0)] {
        let object = held(&json!({"metadata": {"labels": {"tier": tier}}}));
        assert_eq!(
            asked(&object, &spec, None, None).policies.unwrap().len(),
            policies
        );
    }
}

#[test]
fn marks_without_managed_fields_are_not_called_copies() {
    let marked = with(bare(), &crate::verdict::tests::marks("apps"));
    let large = with(marked.clone(), &json!({"data": {"a": "1".repeat(200_000)}}));
    for (spec, expected) in [
        (json!({"undeclaredFields": "Free"}), (false, Why::Untracked)),
        (json!({}), (true, Why::Undeclared)),
    ] {
        let report = asked(&large, &flux(&spec), None, None);
        assert_eq!(
            (why(&report, "data.a"), report.copied_marks.len()),
            (expected, 0)
        );
    }
    assert!(
        asked(&marked, &flux(&json!({})), None, None).notes[0]
            .contains("no managedFields say who wrote them")
    );
}
