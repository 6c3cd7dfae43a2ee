//! What the commands work out, as tables.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::authenticated;
use crate::commands::plan::{Live, Planner};
use crate::commands::scan::{ScanReport, Survey};
use crate::commands::who::{self, WriteOutcome};
use crate::json::Document;
use crate::k8s::catalog::Catalog;
use crate::ownership::PolicySet;
use crate::ownership::config_sync::with_object;
use crate::simulator::{FakeCluster, Policies, Requester, SimulatedWrite, id_of, settled};
use crate::verdict::tests::{applied, bare, held, marks, tracked, with};
use crate::verdict::{Found, LookedUp, Needs};

const APPS: &str = "flux:kustomization/f/apps";

fn presets() -> Policies {
    Policies::new(PolicySet::default()).unwrap()
}

pub(crate) fn policy(spec: &Value) -> Policies {
    let policy = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "OwnershipPolicy", "metadata": {"name": "default"}, "spec": spec});
    let mut set = PolicySet::default();
    set.read("test", &policy.to_string()).unwrap();
    Policies::new(set).unwrap()
}

/// Answers each question about a source with this list, if there is one.
pub(crate) fn with_sources<T>(
    sources: Option<&Value>,
    mut ask: impl FnMut(&LookedUp) -> Needs<T>,
) -> T {
    let mut looked_up = LookedUp::default();
    loop {
        let found = sources.map_or(Found::Unknown(String::new()), |items| {
            Document::of(&json!({"items": items})).unwrap().into()
        });
        match ask(&looked_up) {
            Ok(result) => return result,
            Err(wanted) => wanted
                .into_iter()
                .for_each(|lookup| looked_up.add(lookup, found.clone())),
        }
    }
}

fn scanned(object: &Value, policies: &Policies, sources: Option<&Value>) -> ScanReport {
    let mut survey = Survey::new(policies, true);
    with_sources(sources, |looked_up| {
        with_object(object, |one| {
            survey.add("configmaps", one, Timestamp::UNIX_EPOCH, looked_up)
        })
    });
    survey.finish()
}

fn flux(when_owner_is_gone: &str) -> Policies {
    policy(
        &json!({"managers": [{"name": "flux", "preset": "Flux", "whenOwnerIsGone": when_owner_is_gone},
        {"name": "terraform", "preset": "Terraform", "subjects": [{"kind": "User", "name": "ci"}]}]}),
    )
}

#[test]
fn a_scan_tells_claims_from_rivals_copies_and_labels() {
    let by_label = json!({"metadata": {"labels": {"app.kubernetes.io/instance": "shop"}}});
    // Claimed, contested, copied, and tracked by label.
    for (object, expected) in [
        (bare(), [0, 0, 0, 0]),
        (held(&json!({})), [1, 0, 0, 0]),
        (held(&tracked()), [1, 1, 0, 0]),
        (with(bare(), &marks("apps")), [0, 0, 1, 0]),
        (
            applied(bare(), "argocd-controller", &by_label),
            [0, 0, 0, 1],
        ),
    ] {
        let report = scanned(&object, &presets(), None);
        let found = [
            report.claimed,
            report.contested.len(),
            report.copied_marks.len(),
            report.tracked_by_label,
        ];
        assert_eq!(found, expected, "{object}");
    }
}

#[test]
fn a_scan_counts_each_holder_once_and_asks_its_source() {
    let (typed, gone) = (
        applied(bare(), "Terraform", &json!({"data": {"a": "1"}})),
        json!([]),
    );
    // The holders, and how many sources are gone.
    for (object, policies, sources, expected) in [
        (&typed, flux("Hold"), None, (vec!["terraform"], 0)),
        (&held(&json!({})), flux("Release"), None, (vec![APPS], 0)),
        (
            &held(&json!({})),
            flux("Hold"),
            Some(&gone),
            (vec![APPS], 1),
        ),
        (&held(&json!({})), flux("Release"), Some(&gone), (vec![], 1)),
    ] {
        let report = scanned(object, &policies, sources);
        assert!(
            report.holdings.iter().all(|row| row.names == ["cfg"])
                && report.claimed == expected.0.len()
        );
        assert_eq!(
            (
                report.holdings.iter().map(|row| &*row.holder).collect(),
                report.owner_gone.len()
            ),
            expected
        );
    }
}

#[test]
fn drift_is_what_no_manager_owns() {
    let app = |more| json!({"spec": {"containers": [with(json!({"name": "app"}), &more)]}});
    let ignoring = json!([{"spec": {"ignore": [{"paths": ["/data/new"]}]}}]);
    for (name, written, sources, expected) in [
        (
            "alice",
            json!({"data": {"a": "1", "new": "1"}}),
            None,
            "data.new",
        ),
        ("alice", json!({"data": {"new": "1"}}), Some(&ignoring), ""),
        (
            "alice",
            app(json!({"env": [{"name": "X", "value": "1"}]})),
            None,
            r#"spec.containers[name="app"].env[name="X"]"#,
        ),
        (
            "kube-controller-manager",
            json!({"data": {"new": "1"}}),
            None,
            "",
        ),
        ("Terraform", json!({"data": {"new": "1"}}), None, ""),
        (
            "tenure-unlock-1",
            json!({"data": {"a": "2"}}),
            None,
            "data.a",
        ),
    ] {
        let drift = scanned(
            &applied(held(&app(json!({}))), name, &written),
            &flux("Hold"),
            sources,
        )
        .drift
        .unwrap();
        assert_eq!(
            drift
                .iter()
                .map(|row| &*row.path)
                .collect::<Vec<_>>()
                .join(" "),
            expected,
            "{name}: {written}"
        );
    }
}

#[test]
fn a_plan_has_one_row_for_each_object() {
    let (catalog, policies) = (catalog(), presets());
    let (ours, theirs) = (
        Live::Found(held(&json!({}))),
        Live::Found(applied(bare(), "argocd-controller", &tracked())),
    );
    let of_version = |version| with(bare(), &json!({"apiVersion": version}));
    for (declared, previous, live, expected) in [
        (vec![bare()], vec![], Live::Absent, "create"),
        (
            vec![with(bare(), &json!({"metadata": {"namespace": null}}))],
            vec![bare()],
            ours.clone(),
            "update",
        ),
        (vec![], vec![bare()], ours.clone(), "delete"),
        (vec![bare()], vec![], theirs, "management-conflict"),
        (vec![bare(), bare()], vec![], ours, "error"),
        (
            vec![of_version("none.io/v1")],
            vec![],
            Live::Absent,
            "error",
        ),
        (
            vec![of_version("down.io/v1")],
            vec![],
            Live::Absent,
            "unknown",
        ),
    ] {
        let [declared, previous] = [declared, previous]
            .map(|all| all.into_iter().map(|one| (String::new(), one)).collect());
        let planner = Planner::new(
            &catalog,
            &policies,
            APPS,
            (None, "shop"),
            declared,
            previous,
        )
        .unwrap();
        let rows = planner.ids().map(|id| {
            let read = planner.served_for(id).map(|_| live.clone());
            LookedUp::offline(|looked_up| {
                settled(planner.row(id, &read, (Timestamp::UNIX_EPOCH, 0), looked_up))
            })
            .unwrap()
            .operation
        });
        assert_eq!(rows.collect::<Vec<_>>(), [expected]);
    }
}

fn catalog() -> Catalog {
    let config_maps = json!({"name": "configmaps", "singularName": "", "kind": "ConfigMap", "namespaced": true, "verbs": []});
    let core =
        serde_json::from_value(json!({"groupVersion": "v1", "resources": [config_maps]})).unwrap();
    Catalog::of([core], vec!["down.io/v1".to_owned()])
}

#[test]
fn a_plan_asks_sources_and_knows_every_kind_of_claim() {
    let (ours, typed) = (
        held(&json!({})),
        applied(bare(), "Terraform", &json!({"data": {"a": "1"}})),
    );
    let offered = with(
        ours.clone(),
        &json!({"metadata": {"annotations": {"tenure.dev/hand-over-to": "argocd"}}}),
    );
    let (gone, other, catalog) = (json!([]), "flux:kustomization/f/other", catalog());
    let mut strict = flux("Hold");
    strict.own =
        policy(&json!({"mode": "Enforce", "unknownControllers": "Audit", "fields": [{"path": "data", "owner": "ops"}],
        "managers": [{"name": "ops", "subjects": [{"kind": "User", "name": "ops"}]}]}))
        .own;
    let of_flux = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "OwnershipPolicy", "metadata": {"name": "flux"},
        "spec": {"managers": [{"name": "flux", "preset": "Flux"}]}});
    strict.own.read("test", &of_flux.to_string()).unwrap();
    for (policies, manager, is_declared, live, sources, expected) in [
        (
            flux("Release"),
            other,
            true,
            &ours,
            None,
            "management-conflict: held by",
        ),
        (
            flux("Hold"),
            other,
            true,
            &ours,
            Some(&gone),
            "Kustomization f/apps was not found",
        ),
        (
            flux("Release"),
            other,
            true,
            &ours,
            Some(&gone),
            "update: takes it from flux:kustomization/f/apps [OwnerGone]",
        ),
        (flux("Hold"), APPS, true, &typed, None, "update"),
        (flux("Hold"), "terraform", false, &typed, None, "delete"),
        (flux("Hold"), "terraform", false, &bare(), None, "no-op"),
        (
            flux("Hold"),
            APPS,
            false,
            &offered,
            None,
            "management-conflict: policy default",
        ),
        (
            strict,
            APPS,
            true,
            &ours,
            None,
            "update: passes as an unknown controller, under Audit",
        ),
    ] {
        let manifests = || vec![(String::new(), bare())];
        let declared = if is_declared { manifests() } else { Vec::new() };
        let planner = Planner::new(
            &catalog,
            &policies,
            manager,
            (None, "shop"),
            declared,
            manifests(),
        )
        .unwrap();
        let (id, read) = (planner.ids().next().unwrap(), Ok(Live::Found(live.clone())));
        let row = with_sources(sources, |looked_up| {
            settled(planner.row(id, &read, (Timestamp::UNIX_EPOCH, 0), looked_up))
        })
        .unwrap();
        let said = format!("{}: {}", row.operation, row.notes.join("; "));
        assert!(said.contains(expected), "{expected} is not in {said}");
    }
}

/// What `plan` and `who` say of `held()` in a cluster with a history.
struct History {
    policies: Policies,
    cluster: FakeCluster,
}

impl History {
    const FLUX: &str = "system:serviceaccount:flux-system:kustomize-controller";

    fn new() -> Self {
        let spec = json!({"mode": "Enforce", "breakGlass": [{"kind": "User", "name": "oncall"}],
            "managers": [{"name": "flux", "preset": "Flux", "whenOwnerIsGone": "Release"}]});
        let mut cluster = FakeCluster::default();
        cluster.add(&held(&json!({}))).unwrap();
        Self {
            policies: policy(&spec),
            cluster,
        }
    }

    /// Whether the write was refused.
    fn write(
        &mut self,
        (user, field_manager): (&str, &str),
        object: &Value,
        change: SimulatedWrite<'_>,
    ) -> bool {
        let writer = Requester {
            user: authenticated(user, &[]),
            field_manager: field_manager.to_owned(),
        };
        let played = self.cluster.submit(
            &self.policies,
            &id_of(object),
            change,
            &writer,
            Timestamp::UNIX_EPOCH,
        );
        let is_refused = played.unwrap().is_refused;
        self.policies.ledger = self.cluster.ledger();
        is_refused
    }

    fn live(&self) -> Value {
        self.cluster.get(&id_of(&bare())).to_json()
    }

    /// Of a manifest with `data.a: "1"`, or of its removal.
    fn plan(&self, manager: &str, is_declared: bool) -> String {
        let (catalog, manifests) = (
            catalog(),
            vec![(String::new(), with(bare(), &json!({"data": {"a": "1"}})))],
        );
        let declared = if is_declared {
            manifests.clone()
        } else {
            Vec::new()
        };
        let planner = Planner::new(
            &catalog,
            &self.policies,
            manager,
            (None, "shop"),
            declared,
            manifests,
        )
        .unwrap();
        let (id, read) = (id_of(&bare()), Ok(Live::Found(self.live())));
        let row = self.cluster.settle(|looked_up| {
            settled(planner.row(&id, &read, (Timestamp::UNIX_EPOCH, 0), looked_up))
        });
        let row = row.unwrap().unwrap();
        let deferred = row
            .deferred
            .iter()
            .map(|field| format!("deferred {}", field.path));
        format!(
            "{}: {}",
            row.operation,
            row.notes
                .iter()
                .cloned()
                .chain(deferred)
                .collect::<Vec<_>>()
                .join("; ")
        )
    }

    /// What becomes of the user's change to `data.a`, and of their deletion.
    fn who(&self, user: &str) -> [WriteOutcome; 2] {
        let (live, user, now) = (self.live(), authenticated(user, &[]), Timestamp::UNIX_EPOCH);
        let ask = |looked_up: &LookedUp| {
            settled(who::report(
                &live,
                "configmaps",
                &self.policies,
                Some(&user),
                now,
                looked_up,
            ))
        };
        let report = self.cluster.settle(ask).unwrap().unwrap();
        let field = report
            .fields
            .iter()
            .find(|field| field.path == "data.a")
            .unwrap();
        [field.change.unwrap(), report.asked_for.unwrap().deletion]
    }
}

#[test]
fn who_and_plan_see_an_open_unlock() {
    let mut history = History::new();
    assert_eq!(history.who("oncall"), [WriteOutcome::Refused; 2]);
    let unlock = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "Unlock", "metadata": {"namespace": "shop", "name": "inc"},
        "spec": {"until": "1970-01-01T01:00:00Z", "reason": "INC-1", "keepEdits": true}});
    assert!(!history.write(
        ("oncall", "kubectl"),
        &unlock,
        SimulatedWrite::Update(&unlock)
    ));
    assert_eq!(
        [history.who("oncall"), history.who("alice")],
        [
            [WriteOutcome::Allowed, WriteOutcome::Refused],
            [WriteOutcome::Refused; 2]
        ]
    );

    let fixed = with(history.live(), &json!({"data": {"a": "fixed"}}));
    assert!(!history.write(
        ("oncall", "kubectl"),
        &fixed,
        SimulatedWrite::Update(&fixed)
    ));
    assert_eq!(history.plan(APPS, true), "update: deferred data.a");
}

#[test]
fn who_and_plan_see_a_move() {
    let (mut history, flux) = (History::new(), (History::FLUX, "kustomize-controller"));
    let (infra, manifest) = ("flux:kustomization/f/infra", with(bare(), &marks("infra")));
    assert_eq!(
        (
            history.plan(APPS, false).as_str(),
            history.who(History::FLUX)[1]
        ),
        ("delete: ", WriteOutcome::Allowed)
    );

    assert!(history.write(
        flux,
        &bare(),
        SimulatedWrite::Apply {
            manifest: &manifest,
            last: None
        }
    ));
    assert!(
        history
            .plan(infra, true)
            .starts_with("management-conflict: held by")
    );
    assert!(
        history
            .plan(APPS, false)
            .contains("may be moving to flux:kustomization/f/infra")
    );
    assert_eq!(history.who(History::FLUX)[1], WriteOutcome::Refused);

    assert!(history.write(flux, &bare(), SimulatedWrite::Delete));
    assert_eq!(
        history.plan(infra, true),
        format!("update: takes it from {APPS} [HandedOver]")
    );
}

#[test]
fn who_and_plan_see_that_a_source_is_gone() {
    let (mut history, other) = (History::new(), "flux:kustomization/f/other");
    history.cluster.is_complete = true;
    assert_eq!(history.who("alice"), [WriteOutcome::Allowed; 2]);
    assert_eq!(
        history.plan(other, true),
        format!("update: takes it from {APPS} [OwnerGone]")
    );

    let source = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
        "metadata": {"namespace": "f", "name": "apps"}});
    history.cluster.add(&source).unwrap();
    assert_eq!(history.who("alice"), [WriteOutcome::Refused; 2]);
    assert!(history.plan(other, true).starts_with("management-conflict"));
}
