//! What stepping in writes and says, as tables.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Change, Extent, NamedHolder, NewHolder, Releasing, Unlocking, end_of_unlock, lock};
use crate::commands::shared::PolicyCoverage;
use crate::ownership::config_sync::with_object;
use crate::ownership::{Object, PolicySet};
use crate::policy::{Target, Unlock, User, is_dns_subdomain};
use crate::simulator::Policies;
use crate::verdict::tests::{annotations, applied, bare, held, with};

const APPS: &str = "flux:kustomization/f/apps";
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn policies(specs: &[(&str, Value)]) -> Policies {
    let mut set = PolicySet::default();
    for (name, spec) in specs {
        let policy = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "OwnershipPolicy", "metadata": {"name": name}, "spec": spec});
        set.read(name, &policy.to_string()).unwrap();
    }
    Policies::new(set).unwrap()
}

/// One manager of each kind.
fn every_kind() -> Value {
    let subjects = |name| json!([{"kind": "User", "name": name}]);
    json!({"mode": "Enforce", "breakGlass": subjects("oncall"), "managers": [
        {"name": "flux", "preset": "Flux"}, {"name": "argocd", "preset": "ArgoCD"}, {"name": "hpa", "preset": "Autoscaler"},
        {"name": "ci", "subjects": subjects("ci"), "fieldManagers": ["ci"], "claim": {"byFieldManager": true}},
        {"name": "op", "subjects": subjects("op"), "claim": {"controller": "*.example.com"}}]})
}

fn child() -> Value {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Db", "name": "main", "uid": "1", "controller": true});
    with(bare(), &json!({"metadata": {"ownerReferences": [owner]}}))
}

fn on<T>(
    object: &Value,
    policies: &Policies,
    work: impl Fn(&Object<'_>, &PolicyCoverage<'_, '_>) -> T,
) -> T {
    with_object(object, |object| {
        work(object, &PolicyCoverage::of(object, "configmaps", policies))
    })
}

fn said(result: Result<Change>) -> String {
    let worded = |change: Change| {
        format!(
            "{}: {} {}",
            change.outcome,
            json!(change.patch),
            change.advice.join(" ")
        )
    };
    result.map_or_else(|error| error.to_string(), worded)
}

#[track_caller]
fn expect(rows: &[(String, &str)]) {
    for (said, expected) in rows {
        assert!(said.contains(expected), "{expected} is not in {said}");
    }
}

fn unlocking(user: &str) -> Unlocking<'_> {
    let (user, until) = (
        User {
            name: user.into(),
            groups: Vec::new(),
        },
        NOW + SignedDuration::from_hours(1),
    );
    Unlocking {
        is_for_deletions: false,
        reason: "why",
        now: NOW,
        until,
        keeps_edits: false,
        for_users: &[],
        user: Some(user),
    }
}

fn target<'t>(namespace: &'t str, name: &'t str) -> Target<'t> {
    Target {
        resource: "configmaps".into(),
        namespace: namespace.into(),
        name: name.into(),
        ..Target::default()
    }
}

#[test]
fn a_release_writes_only_what_it_must() {
    let presets = policies(&[]);
    let release = |manager| {
        let release = Releasing { manager };
        said(on(&held(&json!({})), &presets, |object, coverage| {
            release.of(object, coverage, &presets)
        }))
    };
    expect(&[
        (release(None), r#""kustomize.toolkit.fluxcd.io/name":null"#),
        (release(Some(APPS)), r#""managedFields":[{}]"#),
        (
            release(Some("flux:kustomization/f/other")),
            "is not claimed by flux:kustomization/f/other: null",
        ),
        (release(Some("hpa")), "has nothing of hpa's: null"),
        (release(Some("nobody")), "is not in its managedFields"),
    ]);
}

#[test]
fn an_object_is_offered_to_any_manager_that_can_claim_it() {
    let only_flux = json!({"mode": "Enforce", "managers": [{"name": "flux", "preset": "Flux"}]});
    let (one, two) = (
        policies(&[("all", every_kind())]),
        policies(&[("all", every_kind()), ("narrow", only_flux)]),
    );
    let offer = |object: &Value, policies, to| {
        said(on(object, policies, |object, coverage| {
            NewHolder::new(to, policies)?.offer(object, coverage)
        }))
    };
    let object = held(&json!({}));
    let offered = with(
        object.clone(),
        &annotations(&json!({"tenure.dev/hand-over-to": "argocd"})),
    );
    expect(&[
        (
            offer(&object, &one, "argocd:shop"),
            r#"{"tenure.dev/hand-over-to":"argocd:shop"}"#,
        ),
        (offer(&object, &one, "flux"), "may be taken over by flux"),
        (offer(&object, &one, "ci"), "until ci applies it"),
        (
            offer(&object, &one, "op:Db/main"),
            "until op:Db/main becomes its controller",
        ),
        (
            offer(&child(), &one, "argocd"),
            "may be taken over by argocd",
        ),
        (
            offer(&object, &one, APPS),
            "is already held by flux:kustomization/f/apps: null",
        ),
        (
            offer(&offered, &one, "argocd"),
            "is already offered to argocd: null",
        ),
        (
            offer(&object, &one, "flux:shop"),
            "expected kustomization/NS/NAME",
        ),
        (offer(&object, &one, "op:main"), "expected KIND/NAME"),
        (offer(&object, &one, "ci:one"), "has no instances"),
        (offer(&object, &one, "hpa"), "cannot claim an object"),
        (
            offer(&object, &one, "flx"),
            "there are: argocd, ci, flux, hpa, op",
        ),
        (
            offer(&child(), &one, "ci"),
            "op:Db/main holds it as its controller",
        ),
        (
            offer(&object, &two, "argocd"),
            "policy narrow guards it and has no manager argocd",
        ),
    ]);
}

#[test]
fn a_holder_chooses_what_it_holds() {
    let elsewhere = json!({"match": {"namespaces": ["other"]}, "managers": [{"name": "gitops", "preset": "Flux"}]});
    let (all, elsewhere) = (
        policies(&[("all", every_kind())]),
        policies(&[("elsewhere", elsewhere)]),
    );
    let fields = json!({"data": {"ci": "1"}});
    let (object, shared, pipelines) = (
        held(&json!({})),
        applied(held(&json!({})), "ci", &fields),
        applied(bare(), "ci", &fields),
    );
    for (object, policies, holder, expected) in [
        (&object, &all, APPS, Some(("flux", true))),
        (&object, &all, "flux", Some(("flux", true))),
        (&object, &all, "flux:kustomization/f/other", None),
        (&object, &all, "ci", None),
        (&shared, &all, "ci", Some(("ci", false))),
        (&pipelines, &all, "ci", Some(("ci", true))),
        (&child(), &all, "op:Db/main", Some(("op", true))),
        (&object, &elsewhere, "gitops", Some(("flux", true))),
    ] {
        let named = NamedHolder::new(holder, policies).unwrap();
        let hold = on(object, policies, |object, coverage| {
            named.hold_on(object, coverage)
        });
        assert_eq!(
            hold.as_ref()
                .map(|hold| (&*hold.manager, hold.is_of_the_object)),
            expected,
            "{holder}"
        );
    }
    assert!(
        ["flx", "flux:apps", "ci:one"]
            .iter()
            .all(|holder| NamedHolder::new(holder, &all).is_err())
    );
}

#[test]
fn the_same_request_renews_the_same_unlock() {
    let name = |unlocking: &Unlocking<'_>, name| {
        unlocking
            .name(&target("shop", name), Extent::Object)
            .unwrap()
    };
    let (own, alice, long) = (unlocking("oncall"), ["alice".to_owned()], "a.".repeat(120));
    assert_eq!(
        name(&own, "cfg"),
        name(
            &Unlocking {
                reason: "other",
                keeps_edits: true,
                ..unlocking("oncall")
            },
            "cfg"
        )
    );
    assert_ne!(name(&own, "cfg"), name(&unlocking("platform"), "cfg"));
    assert_ne!(
        name(&own, "cfg"),
        name(
            &Unlocking {
                for_users: &alice,
                ..unlocking("oncall")
            },
            "cfg"
        )
    );
    assert!(
        ["system:Leader", "::", "ü", &long]
            .into_iter()
            .all(|odd| is_dns_subdomain(&name(&own, odd)))
    );
    assert!(own.name(&target("shop", "c*"), Extent::Object).is_err());

    let cfg = target("shop", "cfg");
    let kept = Unlocking {
        keeps_edits: true,
        ..unlocking("oncall")
    }
    .object("a", &cfg, Extent::Object, None);
    let later = Unlocking {
        now: NOW + SignedDuration::from_hours(2),
        ..unlocking("oncall")
    };
    let keeps = [own, later].map(|one| {
        one.object("a", &cfg, Extent::Object, Some(&kept))
            .spec
            .keep_edits
    });
    assert_eq!(keeps, [true, false]);
}

#[test]
fn an_unlock_that_would_open_nothing_is_an_error() {
    let other = json!({"match": {"namespaces": ["other"]}, "breakGlass": [{"kind": "User", "name": "platform"}]});
    let all = policies(&[("all", every_kind()), ("other", with(every_kind(), &other))]);
    let object = held(&json!({}));
    let check = |user| {
        format!(
            "{:?}",
            on(&object, &all, |_, coverage| {
                unlocking(user)
                    .check(coverage, Extent::Object, &all)
                    .map_err(|error| error.to_string())
            })
        )
    };
    let end = |hours| end_of_unlock(NOW, SignedDuration::from_hours(hours), "why");
    expect(&[
        (check("oncall"), "Ok"),
        (
            check("platform"),
            "not among the breakGlass subjects of policy all",
        ),
        (end(24).unwrap().to_string(), "T23:59:00Z"),
        (end(25).unwrap_err().to_string(), "at most 24h"),
    ]);
}

#[test]
fn a_lock_ends_what_is_for_the_object_alone() {
    let unlock = |name: &str, hour: &str, matches: Value| -> Unlock {
        let spec = json!({"until": format!("1970-01-01T{hour}:00:00Z"), "reason": "why", "match": matches});
        let mut unlock = Unlock::new(name, serde_json::from_value(spec).unwrap());
        unlock
            .annotations_mut()
            .insert("tenure.dev/opened-by".to_owned(), "oncall".to_owned());
        unlock
    };
    let only = |resource, name| json!({"resources": [resource], "names": [name]});
    let unlocks = [
        unlock("own", "01", only("configmaps", "cfg")),
        unlock("expired", "00", only("configmaps", "cfg")),
        unlock("namesake", "01", only("services", "cfg")),
        unlock("pattern", "01", only("configmaps", "c*")),
        unlock("all", "01", Value::Null),
    ];
    let locked = |extent, unlocks| {
        let locking = with_object(&bare(), |object| {
            lock(
                object,
                &target("shop", "cfg"),
                extent,
                "shop",
                unlocks,
                &crate::verdict::Ledger::default(),
                NOW,
            )
        });
        said(Ok(locking.change)) + &locking.ended.join("+")
    };
    expect(&[
        (
            locked(Extent::Object, &unlocks[..3]),
            "locked (ended Unlock own): null",
        ),
        (
            locked(Extent::Object, &unlocks),
            "unlock pattern -n shop To end that: kubectl delete unlock all -n shopown",
        ),
        (
            locked(Extent::WholeNamespace, &unlocks),
            "own+namesake+pattern+all",
        ),
        (locked(Extent::Object, &[]), "was not unlocked: null"),
    ]);
}
