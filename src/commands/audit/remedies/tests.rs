use std::collections::BTreeMap;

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
    json!({"path": path, "writers": [writer], "onConflict": resolution, "match": {"resources": ["configmaps"], "namespaces": ["shop"], "names": ["cfg"]}})
}

fn shared_with_bot(path: &str) -> Value {
    json!({"path": path, "subjects": [account("ops", "bot")], "onConflict": "Share", "match": {"resources": ["configmaps"], "namespaces": ["shop"], "names": ["cfg"]}})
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

/// The same refusal in three namespaces.
fn everywhere(patch: &Value) -> Vec<Value> {
    let mut records = vec![bot(patch); 3];
    for (record, namespace) in records.iter_mut().zip(["a", "b", "c"]) {
        json_patch::merge(record, &json!({"object": {"namespace": namespace}}));
    }
    records
}

fn refusals(records: &[Value]) -> Refusals {
    let mut refusals = Refusals::default();
    for record in records {
        refusals.add(&serde_json::from_str(&sample(0, &[record])).unwrap());
    }
    refusals
}

fn suggestion(records: &[Value], policies: Vec<Value>) -> Suggestion {
    suggest(refusals(records), policies, BTreeMap::new()).unwrap()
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
            "# audit: ops/bot changed this. Its value then stays until flux sends a new one",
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
            everywhere(&json!({"reason": "Claimed"})),
            exempt.clone(),
            "# audit: No rule allows Claimed on configmaps.",
        ),
        (
            everywhere(&json!({"reason": "MarkEdited"})),
            exempt.clone(),
            "This lets ops/bot do anything",
        ),
        (
            everywhere(&json!({"reason": "ForgedClaim", "claim": "flux:x"})),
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
    let by =
        |team| everywhere(&json!({"user": format!("system:serviceaccount:team-{team}:operator")}));
    let (found, text) = proposed(
        &(0..260).flat_map(by).collect::<Vec<_>>(),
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

#[test]
fn a_rule_reaches_as_far_as_the_evidence() {
    let on = |namespace: &str, name: &str| {
        bot(&json!({"object": {"namespace": namespace, "name": name}}))
    };
    for (records, mut expected) in [
        (
            vec![on("a", "x"), on("b", "x")],
            json!({"namespaces": ["a", "b"], "names": ["x"]}),
        ),
        (
            vec![on("a", "x"), on("a", "y"), on("a", "z")],
            json!({"namespaces": ["a"]}),
        ),
        (
            vec![on("a", "x"), on("b", "x"), on("c", "x")],
            json!({"names": ["x"]}),
        ),
        (vec![on("a", "x"), on("b", "y"), on("c", "z")], json!({})),
        (vec![on("", "x")], json!({"names": ["x"]})),
    ] {
        expected["resources"] = json!(["configmaps"]);
        let (found, text) = proposed(&records, Some(policy(&json!({}))));
        assert_eq!(found["spec"]["fields"][0]["match"], expected, "{text}");
    }
}

#[test]
fn each_refused_deletion_is_answered_and_no_guard_is_weakened() {
    let base =
        policy(&json!({"deletions": {"limit": 20, "protect": [{"resources": ["configmaps"]}]}}));
    for (reason, cause, answer) in [
        (
            "Claimed",
            "",
            "add to exempt: {kind: ServiceAccount, namespace: ops, name: bot}",
        ),
        ("Protected", "", "narrow deletions.protect"),
        ("TooManyDeletions", "", "raise deletions.limit"),
        (
            "Contains",
            "1 object: pvc/data [Protected]",
            "tenure.dev/deletable",
        ),
        (
            "Contains",
            "1 object: cm/a, held by flux [Claimed]",
            "acts for flux",
        ),
        ("Contains", "it took too long", "tenure doctor"),
        (
            "Contains",
            "the uninstall of release a/b was refused",
            "nothing to add",
        ),
    ] {
        let record = bot(&json!({"operation": "DELETE", "reason": reason, "cause": cause}));
        let (found, text) = proposed(&[record], Some(base.clone()));
        assert_eq!(found, base, "{text}");
        assert!(
            text.contains(answer) && !text.contains("Undecided"),
            "{text}"
        );
    }
    let exempt = policy(&json!({"exempt": [account("ops", "bot")]}));
    let records = everywhere(&json!({"operation": "DELETE", "reason": "Protected"}));
    let (_, text) = proposed(&records, Some(exempt));
    assert!(
        text.contains("configmaps (cfg in a, b, c, ...): it is protected"),
        "{text}"
    );
}

#[test]
fn the_authors_comments_stay_with_their_entries_run_after_run() {
    let again = |text: &str| {
        let policies = documents::objects(text).unwrap();
        let found = suggest(
            refusals(&[bot(&json!({}))]),
            policies,
            Comments::by_policy(text),
        )
        .unwrap();
        let documents: Vec<_> = found
            .proposals
            .iter()
            .map(|one| one.to_yaml().join("\n"))
            .collect();
        documents.join("\n---\n")
    };
    let first = again(
        r##"# Ours.
apiVersion: tenure.dev/v1alpha1
kind: OwnershipPolicy
metadata: {name: p}
spec:
  mode: Audit # Until May.
  managers:
    # From Git.
    - name: flux
      preset: Flux # Version 2.
      help: "# no comment"
  fields:
    # Never.
    - {path: a, onConflict: Error}
  # The end.
---
# Theirs.
apiVersion: tenure.dev/v1alpha1
kind: OwnershipPolicy
metadata: {name: q}
spec: {}
"##,
    );
    let second = again(&first);
    for text in [&first, &second] {
        for part in [
            "# Ours.\napiVersion",
            "  # Until May.\n  mode: Audit",
            "    # From Git.\n    # Version 2.\n    - {name: flux",
            "    # Never.\n    - {path: a, onConflict: Error}\n  # The end.\n---",
            "# Theirs.\napiVersion",
            "no comment",
            "ops/bot changed this",
        ] {
            assert_eq!(text.matches(part).count(), 1, "{part}\n{text}");
        }
    }
    assert!(!second.contains("Each entry"), "{second}");
    assert_eq!(again(&second), second);
}
