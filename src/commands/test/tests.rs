use anyhow::{Result, bail};
use jiff::Timestamp;

use super::{CaseResult, Suite, junit, play};
use crate::fields::documents;
use crate::ownership::PolicySet;
use crate::simulator::Policies;

const POLICY: &str = "
apiVersion: tenure.dev/v1alpha1
kind: OwnershipPolicy
metadata: {name: p}
spec:
  mode: Enforce
  unknownControllers: Warn
  fields: [{path: data.b, writers: [argocd], onConflict: Defer}]
  match: {resources: ['*', secrets], namespaceSelector: {matchLabels: {env: prod}}}
  managers: [{name: flux, preset: Flux}, {name: argocd, preset: ArgoCD}]
  breakGlass: [{kind: Group, name: sre}]";

const SUITE: &str = "
apiVersion: tenure.dev/v1alpha1
kind: PolicyTest
defaults:
  name: it
  object: {apiVersion: v1, kind: ConfigMap, metadata: {name: cfg, namespace: shop}, data: {a: '1', b: '2'}}
  heldBy: flux
  namespaceLabels: {env: prod}
  write: {user: alice, patch: {data: {a: '2'}}}
  expect: Deny
cases:
  - ";

fn outcome(case: &str) -> Result<CaseResult> {
    let mut own = PolicySet::default();
    own.read("policy", POLICY)?;
    let document = documents::objects(&format!("{SUITE}{{{case}}}"))
        .unwrap()
        .remove(0);
    let suite = Suite::new(document, |path| bail!("no file {path}"))?;
    play(&suite.cases[0], &Policies::new(own)?, Timestamp::UNIX_EPOCH)
}

#[test]
fn each_key_of_a_case_reaches_the_verdict() {
    let unlocked = "steps: [{write: {user: bob, groups: [sre], unlock: {}}, expect: Allow}], time: '2030-01-01T11:00:00Z', \
        write: {user: bob, groups: [sre], patch: {data: {a: null}}";
    let widget = "apiVersion: example.com/v1, kind: Widget, spec: {replicas: 1, parts: [{id: a}]}";
    let real = r#"managedFields: [{manager: argocd-controller, operation: Apply, apiVersion: example.com/v1,
        fieldsV1: {'f:spec': {'f:parts': {'k:{"id":"a"}': {'.': {}, 'f:id': {}}}}}}],
        annotations: {argocd.argoproj.io/tracking-id: 'shop:example.com/Widget:shop/toy'}"#;
    let add_a_part =
        "write: {user: alice, patch: [{op: add, path: /spec/parts/-, value: {id: b}}]}";
    let toy = |metadata| {
        format!("object: {{{widget}, metadata: {{name: toy, namespace: shop, {metadata}}}}}")
    };
    for case in [
        "expect: {verdict: Deny, reason: FieldConflict, fields: [data.a], refused: true}",
        "write: {user: 'system:serviceaccount:a:b', delete: true}, expect: {verdict: Deny, refused: false}",
        "write: {user: 'system:serviceaccount:a:b', delete: true}, expect: {verdict: Deny, mode: Warn}",
        "expect: {verdict: Deny, fields: [data]}",
        "namespaceLabels: {env: test}, expect: Allow",
        "heldBy: null, expect: Allow",
        "heldBy: helm, expect: Allow",
        "write: {user: alice, apply: {}}, expect: Allow",
        "write: {user: alice, replace: {}}, expect: {verdict: Deny, reason: MarkEdited}",
        "write: {manager: flux, apply: {data: {a: null, b: '3'}}}, expect: Allow",
        "before: [{manager: flux, apply: {data: {a: null}}}], write: {user: 'system:serviceaccount:a:b', patch: {data: {a: '2'}}}, \
         expect: {verdict: Allow, reason: Unheld}",
        "write: {manager: argocd, apply: {}}, expect: {verdict: Deny, reason: Takeover}",
        "write: {manager: flux, user: alice, create: {}}, expect: {verdict: Deny, reason: ReservedFieldManager}",
        "write: {manager: argocd, user: alice, fieldManager: x, create: {}}, expect: {verdict: Deny, reason: ForgedClaim}",
        "write: {user: alice, delete: true}, expect: {verdict: Deny, reason: Claimed}",
        &format!("{unlocked}}}, expect: {{verdict: Allow, reason: Unlocked}}"),
        &format!("{unlocked}, after: 2h}}"),
        "object: {apiVersion: v1, kind: Secret, metadata: {name: s, namespace: shop}, stringData: {a: '1'}}, \
         write: {user: alice, patch: {stringData: {a: '2'}}}, expect: {verdict: Deny, fields: [data.a]}",
        &format!(
            "{}, write: {{user: alice, scale: 2}}, expect: {{verdict: Deny, fields: [spec.replicas]}}",
            toy("")
        ),
        &format!(
            "{}, {add_a_part}, expect: {{verdict: Deny, fields: [spec.parts]}}",
            toy("")
        ),
        &format!(
            "{}, heldBy: null, {add_a_part}, expect: {{verdict: Deny, fields: ['spec.parts[id=\"b\"]']}}",
            toy(real)
        ),
        &format!(
            "{}, heldBy: null, write: {{user: alice, patch: {{spec: {{parts: null}}}}}}",
            toy(real)
        ),
    ] {
        assert_eq!(outcome(case).unwrap().differences, [""; 0], "{case}");
    }
}

#[test]
fn a_failure_shows_the_difference_and_the_cause() {
    for (case, difference, cause) in [
        (
            "expect: Allow",
            "verdict: expected Allow, got Deny",
            "policy p says Deny [FieldConflict]: this write",
        ),
        (
            "expect: {verdict: Deny, reason: Claimed}",
            "reason: expected Claimed, got FieldConflict",
            "policy p",
        ),
        (
            "expect: {verdict: Deny, fields: [data.a, data.b]}",
            "fields: expected data.a, data.b, got data.a",
            "policy p",
        ),
        (
            "expect: {verdict: Deny, object: {data: {a: '2'}}}",
            r#"object: data.a: expected "2", got "1""#,
            "policy p",
        ),
        (
            "expect: {verdict: Deny, object: {data: {b: null}}}",
            r#"object: data.b: expected nothing, got "2""#,
            "policy p",
        ),
        (
            "steps: [{write: {user: bob, unlock: {}}, expect: Allow}]",
            "steps[0]: verdict: expected Allow, got Deny",
            "steps[0]: policy p says Deny [UnlockRefused]",
        ),
        (
            "expect: {verdict: Deny, fields: []}",
            "fields: expected none, got data.a",
            "policy p",
        ),
        (
            "expect: {verdict: Deny, refused: false}",
            "refused: expected false, got true",
            "policy p",
        ),
        (
            "expect: {verdict: Deny, mode: Audit}",
            "mode: expected Audit, got Enforce",
            "policy p",
        ),
        (
            "write: {user: 'system:serviceaccount:a:b', delete: true}",
            "mode: under Warn the write goes through, and is only recorded; if that is meant, expect `mode: Warn`",
            "policy p",
        ),
        (
            "heldBy: null",
            "verdict: expected Deny, got Allow",
            "no policy contests this write to configmaps/cfg -n shop",
        ),
    ] {
        let CaseResult {
            passed,
            differences,
            ..
        } = outcome(case).unwrap();
        assert!(
            !passed && differences[0] == difference && differences[1].starts_with(cause),
            "{differences:?}"
        );
    }
}

#[test]
fn a_case_that_makes_no_sense_is_an_error() {
    for (case, expected) in [
        ("expct: Deny", "case 1: expct: unknown field `expct`"),
        (
            "name: x, expect: deny",
            "case \"x\": expect.verdict: unknown variant `deny`",
        ),
        (
            "expect: {verdict: Deny, fields: [a..b]}",
            "expect.fields: \"a..b\" is not a field path",
        ),
        ("object: gone.yaml", "case 1: no file gone.yaml"),
        (
            "object: {kind: ConfigMap}",
            "case 1: object has no apiVersion",
        ),
        (
            "heldBy: flx",
            "heldBy: no policy has a manager \"flx\"; there are: argocd, flux",
        ),
        (
            "heldBy: 'flux:apps'",
            "heldBy: \"apps\" is no instance of flux",
        ),
        ("write: {delete: true}", "write: takes a user or a manager"),
        (
            "write: {user: a, delete: true, scale: 1}",
            "write: takes one of patch",
        ),
        (
            "write: {user: a, patch: 1}",
            "write: patch is a map, or a JSON patch",
        ),
        (
            "write: {user: a, patch: [{op: remove, path: /x}]}",
            "write: patch: ",
        ),
        (
            "write: {user: a, patch: {metadata: {name: other}}}",
            "write: is to another object",
        ),
        (
            "write: {user: a, to: cm/x, delete: true}",
            "write: to: there is no \"cm/x\"",
        ),
        (
            "steps: [{write: {manager: flux, delete: true}, expect: Allow}]",
            "write: the object does not exist",
        ),
        (
            "steps: [{write: {user: a, after: -1s, delete: true}, expect: Deny}]",
            "steps[0]: write: after is negative",
        ),
        (
            "steps: [{write: {user: a, unlock: {keep: true}}, expect: Allow}]",
            "steps[0]: write: unlock: unknown key \"keep\"",
        ),
        (
            "cluster: [{kind: Application}]",
            "case 1: an object in cluster has no apiVersion",
        ),
        (
            "before: [{user: a, delete: true}]",
            "before[0] cannot create or delete",
        ),
    ] {
        let error = format!("{:#}", outcome(case).unwrap_err());
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn names_stay_text_in_the_xml() {
    let failed = outcome(r#"name: "<a> & \"b\" \e", expect: Allow"#).unwrap();
    let xml = junit::report(&[("a.yaml".to_owned(), vec![failed, outcome("").unwrap()])]).unwrap();
    assert!(
        xml.contains(r#"<testsuite name="a.yaml" tests="2" failures="1">"#),
        "{xml}"
    );
    assert!(
        xml.contains(r#"name="&lt;a&gt; &amp; &quot;b&quot; \u001b"><failure message="verdict: "#),
        "{xml}"
    );
}
