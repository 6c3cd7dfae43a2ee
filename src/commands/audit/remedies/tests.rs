use serde_json::{Value, json};

use super::*;
use crate::fields::documents;
use crate::ownership::PolicySet;
use crate::policy::API_VERSION;
use crate::records::sample;

const FLUX: &str = "system:serviceaccount:flux-system:kustomize-controller";

/// A refusal of the account `ops/bot`.
fn bot(patch: &Value) -> Value {
    let mut record =
        json!({"user": "system:serviceaccount:ops:bot", "holder": "flux:kustomization/a/b"});
    json_patch::merge(&mut record, patch);
    record
}

fn field(path: &str, holder: &str) -> Value {
    json!([{"path": path, "holder": holder, "resolution": "Error"}])
}

fn account(namespace: &str, name: &str) -> Value {
    json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
}

fn rule(path: &str, writer: &str, resolution: &str) -> Value {
    json!({"path": path, "writers": [writer], "onConflict": resolution, "match": {"resources": ["configmaps"]}})
}

fn shared_with_bot(path: &str) -> Value {
    json!({"path": path, "subjects": [account("ops", "bot")], "onConflict": "Share", "match": {"resources": ["configmaps"]}})
}

fn managers() -> Vec<Value> {
    vec![
        json!({"name": "flux", "preset": "Flux"}),
        json!({"name": "scaler", "preset": "Autoscaler"}),
    ]
}

fn policy(spec: &Value) -> Value {
    let mut policy = json!({"apiVersion": API_VERSION, "kind": "OwnershipPolicy", "metadata": {"name": "p"},
        "spec": {"mode": "Enforce", "managers": managers()}});
    json_patch::merge(&mut policy, &json!({"spec": spec}));
    policy
}

fn suggestion(records: &[Value], policies: Vec<Value>) -> Suggestion {
    let mut refusals = Refusals::default();
    for record in records {
        refusals.add(&serde_json::from_str(&sample(0, &[record])).unwrap());
    }
    suggest(refusals, policies).unwrap()
}

/// The policy and its text, which must be valid, say the same, and need nothing more.
fn proposed(records: &[Value], base: Option<Value>) -> (Value, String) {
    let is_whole = base.is_some();
    let proposal = suggestion(records, Vec::from_iter(base))
        .proposals
        .remove(0);
    let (policy, text) = (proposal.policy(), proposal.to_yaml().join("\n"));
    PolicySet::default()
        .read("printed", &text)
        .unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(
        documents::parse(&text).unwrap(),
        std::slice::from_ref(&policy),
        "{text}"
    );
    if is_whole {
        assert_eq!(
            suggestion(records, vec![policy.clone()]).proposals[0].policy(),
            policy,
            "{text}"
        );
    }
    (policy, text)
}

#[test]
fn each_refusal_gets_its_narrowest_cure() {
    let exempt = json!({"exempt": [account("ops", "bot")]});
    let mut joined = managers();
    joined[0]["subjects"] = json!([
        account("flux-system", "kustomize-controller"),
        account("flux-system", "helm-controller"),
        account("ops", "bot")
    ]);
    let by_flux = |patch: Value| {
        let mut record = bot(&json!({"user": FLUX, "writer": "flux"}));
        json_patch::merge(&mut record, &patch);
        record
    };
    for (records, added, comment) in [
        (
            vec![bot(&json!({})), bot(&json!({"dryRun": true}))],
            json!({"fields": [shared_with_bot("a")]}),
            "# ops/bot changed this. Its value then stays until flux sends a new one",
        ),
        (
            vec![bot(&json!({"fields": field("spec.replicas", "scaler")}))],
            json!({"fields": [shared_with_bot("spec.replicas")]}),
            "until scaler sends",
        ),
        (
            vec![by_flux(
                json!({"fields": field("spec.replicas", "scaler"), "dryRun": true}),
            )],
            json!({"fields": [rule("spec.replicas", "flux", "Defer")]}),
            "against the autoscaler scaler",
        ),
        (
            vec![bot(&json!({})), bot(&json!({"reason": "Claimed"}))],
            exempt.clone(),
            "# No rule allows Claimed on configmaps.",
        ),
        (
            vec![bot(&json!({"reason": "MarkEdited"}))],
            exempt.clone(),
            "This lets ops/bot do anything",
        ),
        (
            vec![bot(&json!({"reason": "ForgedClaim", "claim": "flux:x"}))],
            exempt,
            "ForgedClaim",
        ),
        (
            vec![
                bot(&json!({"reason": "ReservedFieldManager"})),
                bot(&json!({"reason": "Claimed"})),
                bot(&json!({})),
            ],
            json!({"managers": joined}),
            "so flux probably runs as it",
        ),
        (
            vec![bot(
                &json!({"reason": "ReservedFieldManager", "holder": null}),
            )],
            json!({"managers": joined}),
            "probably",
        ),
        (
            vec![by_flux(json!({"reason": "Takeover"}))],
            json!({}),
            "stays refused for Takeover on configmaps",
        ),
        (
            vec![bot(&json!({"writer": "flux", "dryRun": true}))],
            json!({}),
            "nothing to add",
        ),
        (
            vec![bot(&json!({"verdict": "Allow", "reason": "Overridden"}))],
            json!({}),
            "nothing to add",
        ),
        (
            vec![bot(&json!({"reason": "Undecided"}))],
            json!({}),
            "such as Undecided: 1",
        ),
    ] {
        let (found, text) = proposed(&records, Some(policy(&json!({}))));
        assert_eq!(found, policy(&added), "{text}");
        assert!(text.contains(comment), "{text}");
        proposed(&records, None);
    }
}

#[test]
fn no_person_is_ever_let_through() {
    let people = [
        "alice",
        "oidc:bob",
        "system:serviceaccount:*:*",
        "system:serviceaccount:argocd:argocd-server",
    ];
    for (user, reason) in people
        .into_iter()
        .flat_map(|user| ["FieldConflict", "Claimed"].map(|reason| (user, reason)))
    {
        let (found, text) = proposed(
            &[json!({"user": user, "reason": reason})],
            Some(policy(&json!({}))),
        );
        assert_eq!(found, policy(&json!({})), "{text}");
        assert!(
            text.contains("People stay refused. Their records: 1."),
            "{text}"
        );
    }
}

#[test]
fn what_the_author_wrote_stays_and_a_new_rule_comes_before_one_that_refuses() {
    let mut elsewhere =
        json!({"path": "data.a", "onConflict": "Override", "match": {"namespaces": ["other"]}});
    let spec = json!({"failurePolicy": "Fail", "breakGlass": [{"kind": "Group", "name": "it's \"on\" call\u{202e}"}],
        "match": {"namespaceSelector": {"matchLabels": {"on": "no", "a": "1", "b": ""}}},
        "fields": [elsewhere, {"path": "data", "onConflict": "Error"}]});
    let mut stored = policy(&spec);
    let added = json!({"status": {"conditions": []}, "metadata": {"uid": "1", "resourceVersion": "2", "labels": {"a": "b"}}});
    json_patch::merge(&mut stored, &added);
    let (found, text) = proposed(
        &[bot(&json!({"fields": field("data.a", "flux")}))],
        Some(stored),
    );
    let mut expected = policy(&spec);
    expected["metadata"]["labels"] = json!({"a": "b"});
    expected["spec"]["fields"] = json!([
        elsewhere.take(),
        shared_with_bot("data.a"),
        spec["fields"][1]
    ]);
    assert_eq!(found, expected, "{text}");
}

#[test]
fn additions_alone_cannot_replace_the_policy() {
    let records = [
        bot(&json!({"fields": field(r#"data["a.b"]"#, "flux")})),
        bot(&json!({"user": FLUX, "writer": "flux", "fields": field("spec.replicas", "hpa")})),
    ];
    let (found, text) = proposed(&records, None);
    assert_eq!(
        [&found["metadata"]["name"], &found["spec"]["mode"]],
        ["p-additions", "Audit"]
    );
    assert_eq!(
        found["spec"]["fields"],
        json!([
            rule("spec.replicas", "flux", "Defer"),
            shared_with_bot(r#"data["a.b"]"#)
        ])
    );
    assert!(
        text.contains("Your policy has flux already") && text.contains(r#"path: 'data["a.b"]'"#),
        "{text}"
    );
    assert_eq!(proposed(&[], None).0["spec"], json!({"mode": "Audit"}));
}

#[test]
fn each_policy_gets_the_cures_for_its_own_records() {
    let records = [
        bot(&json!({"policy": "q\nx: y"})),
        bot(&json!({"policy": "r"})),
        json!({"user": "alice"}),
    ];
    assert_eq!(suggestion(&records, Vec::new()).proposals.len(), 2);
    proposed(&records, None);
    let Suggestion {
        proposals,
        warnings,
    } = suggestion(&records, vec![policy(&json!({}))]);
    assert_eq!(
        (proposals[0].policy(), warnings.len()),
        (policy(&json!({})), 2)
    );
}

#[test]
fn a_full_policy_falls_back_on_exemptions() {
    let by = |team| bot(&json!({"user": format!("system:serviceaccount:team-{team}:operator")}));
    let (found, text) = proposed(
        &(0..260).map(by).collect::<Vec<_>>(),
        Some(policy(&json!({}))),
    );
    assert_eq!(
        ["fields", "exempt"].map(|key| found["spec"][key].as_array().unwrap().len()),
        [256, 4]
    );
    assert!(text.contains("has no room"), "{text}");
}

#[test]
fn a_known_tool_is_pointed_to_its_preset() {
    let keda = bot(&json!({"user": "system:serviceaccount:keda:keda-operator"}));
    assert!(
        proposed(&[keda], None)
            .1
            .contains("preset: Autoscaler may suit it")
    );
}
