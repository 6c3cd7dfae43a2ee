//! Passes over one object, with steps that do as each test says.

use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenure::kit::lifecycle::{
    Action, Context, HasConditions, HasSchedule, Lifecycle, Outcome, REFRESH_LABEL, Schedule,
    Spread, Step, StepMetrics, StepResult,
};

use crate::lab::objects::condition;
use crate::lab::{Api, Cluster};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Gadget",
    namespaced,
    status = "GadgetStatus"
)]
struct GadgetSpec {
    size: u8,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
struct GadgetStatus {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    conditions: Vec<Condition>,
    #[serde(flatten)]
    schedule: Schedule,
    initializers: Option<Vec<String>>,
    terminators: Option<Vec<String>>,
}

impl HasConditions for Gadget {
    fn conditions_mut(&mut self) -> &mut Vec<Condition> {
        &mut self.status.get_or_insert_default().conditions
    }
}

impl HasSchedule for Gadget {
    fn schedule_mut(&mut self) -> &mut Schedule {
        &mut self.status.get_or_insert_default().schedule
    }
}

type Work = Box<dyn Fn(&mut Gadget, &Context) -> Option<Outcome> + Send + Sync>;

/// Fails where its work gives no outcome.
struct Scripted {
    name: &'static str,
    work: Work,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Step<Gadget> for Scripted {
    fn name(&self) -> &'static str {
        self.name
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Process, Action::Initialize, Action::Terminate]
    }

    fn finalizers(&self) -> &'static [&'static str] {
        if self.name == "A" {
            &["example.com/a"]
        } else {
            &["example.com/b"]
        }
    }

    fn run<'a>(
        &'a self,
        action: Action,
        gadget: &'a mut Gadget,
        context: &'a Context,
    ) -> StepResult<'a> {
        self.calls
            .lock()
            .unwrap()
            .push(format!("{} {}", action.as_str(), self.name));
        Box::pin(std::future::ready(
            (self.work)(gadget, context).ok_or_else(|| "it broke".into()),
        ))
    }
}

const GADGET: &str = "gadgets/one";
const MINUTE: Duration = Duration::from_mins(1);

struct Bench {
    space: Api<'static>,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Bench {
    fn new(namespace: &str) -> Self {
        static DEFINED: Once = Once::new();
        DEFINED.call_once(|| Cluster::shared().define(&json!(Gadget::crd())));
        let space = Cluster::shared().namespace(namespace);
        space
            .create(&json!(Gadget::new("one", GadgetSpec { size: 1 })))
            .allowed();
        Self {
            space,
            calls: Arc::default(),
        }
    }

    /// The steps `A`, which does `work`, and `B`, which is simply done.
    async fn lifecycle(
        &self,
        work: impl Fn(&mut Gadget, &Context) -> Option<Outcome> + Send + Sync + 'static,
    ) -> Lifecycle<Gadget> {
        let step = |name, work| Scripted {
            name,
            work,
            calls: Arc::clone(&self.calls),
        };
        let lifecycle = Lifecycle::new(self.space.namespace.clone(), self.space.client().await)
            .with_conditions();
        lifecycle
            .step(step("A", Box::new(work)))
            .step(step("B", Box::new(|_, _| Some(Outcome::Done))))
    }

    /// The wait that the pass asks for, and the calls that it made.
    async fn pass(
        &self,
        lifecycle: &Lifecycle<Gadget>,
    ) -> (Result<Option<Duration>, String>, String) {
        let result = lifecycle
            .reconcile(Some(&self.space.namespace), "one")
            .await
            .map_err(|error| error.to_string());
        (
            result,
            std::mem::take(&mut *self.calls.lock().unwrap()).join(", "),
        )
    }
}

#[tokio::test]
async fn every_outcome_has_its_conditions_and_its_wait() {
    let why = || "why".to_owned();
    let (both, first) = ("process A, process B", "process A");
    for (number, (outcome, wait, calls, expected)) in [
        (
            Some(Outcome::Done),
            Ok(None),
            both,
            "True/Complete True/Complete True/Complete",
        ),
        (
            Some(Outcome::DoneUntil(MINUTE)),
            Ok(Some(MINUTE)),
            both,
            "True/Complete True/Complete True/Complete",
        ),
        (
            Some(Outcome::Pending(MINUTE, why())),
            Ok(Some(MINUTE)),
            both,
            "Unknown/Pending True/Complete Unknown/Pending",
        ),
        (
            Some(Outcome::Skip(why())),
            Ok(None),
            both,
            "True/Skipped True/Complete True/Complete",
        ),
        (
            Some(Outcome::Stop(why())),
            Ok(None),
            first,
            "False/Stopped Unknown/Unknown False/Stopped",
        ),
        (
            Some(Outcome::StopFor(MINUTE, why())),
            Ok(Some(MINUTE)),
            first,
            "False/Stopped Unknown/Unknown False/Stopped",
        ),
        (
            Some(Outcome::SkipRestReady(why())),
            Ok(None),
            first,
            "True/Complete True/Skipped True/Complete",
        ),
        (
            Some(Outcome::SkipRestNotReady(why())),
            Ok(None),
            first,
            "True/Complete False/Skipped False/Stopped",
        ),
        (
            None,
            Err("step A failed".to_owned()),
            first,
            "False/Error Unknown/Unknown False/Error",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let bench = Bench::new(&format!("lifecycle-outcome-{number}"));
        let lifecycle = bench.lifecycle(move |_, _| outcome.clone()).await;
        assert_eq!(
            bench.pass(&lifecycle).await,
            (wait, calls.to_owned()),
            "{expected}"
        );
        let stored = bench.space.get(GADGET);
        let states = ["A", "B", "Ready"].map(|type_| condition(&stored, type_));
        let states =
            states.map(|state| format!("{}/{}", state["status"], state["reason"]).replace('"', ""));
        assert_eq!(states.join(" "), expected);

        let writes = Cluster::shared().writes_as(&bench.space.namespace);
        let _ = bench.pass(&lifecycle).await;
        assert_eq!(
            (writes, Cluster::shared().writes_as(&bench.space.namespace)),
            (2, 2),
            "{expected}"
        );
    }
}

#[tokio::test]
async fn metadata_and_status_both_land_and_a_concurrent_finalizer_survives() {
    let bench = Bench::new("lifecycle-concurrent");
    let rival = bench.space.clone();
    let lifecycle = bench.lifecycle(move |gadget, _| {
        if !gadget.finalizers().iter().any(|name| name == "example.com/theirs") {
            let addition = json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/theirs"}]);
            rival.patch(GADGET, &addition).allowed();
        }
        gadget.labels_mut().insert("seen".to_owned(), "yes".to_owned());
        gadget.spec.size = 2;
        Some(Outcome::Done)
    });
    let lifecycle = lifecycle.await;
    assert_eq!(bench.pass(&lifecycle).await.0, Ok(None));
    let stored = bench.space.get(GADGET);
    assert_eq!(
        [
            &stored["metadata"]["labels"]["seen"],
            &condition(&stored, "Ready")["status"]
        ],
        ["yes", "True"]
    );
    assert_eq!(stored["spec"]["size"], 1);

    bench
        .space
        .patch(
            GADGET,
            &json!({"metadata": {"finalizers": ["example.com/a", "example.com/b"]}}),
        )
        .allowed();
    bench.space.delete(GADGET).allowed();
    // The API server lets nobody add a finalizer now, so the rival's write is of another kind.
    let rival = bench.space.clone();
    let finalizing = bench.lifecycle(move |_, _| {
        rival.annotate(GADGET, &json!({"theirs": "1"})).allowed();
        Some(Outcome::Done)
    });
    assert_eq!(
        bench.pass(&finalizing.await).await,
        (Ok(None), "finalize B, finalize A".to_owned())
    );
    assert_eq!(bench.space.find(GADGET), None);
    assert_eq!(
        stored["metadata"]["finalizers"],
        json!(["example.com/a", "example.com/b", "example.com/theirs"])
    );
}

#[tokio::test]
async fn initializers_and_terminators_come_first_and_are_removed() {
    let bench = Bench::new("lifecycle-markers");
    let markers = json!({"status": {"initializers": ["ours", "theirs"], "terminators": ["ours"]}});
    bench.space.patch("gadgets/one/status", &markers).allowed();
    let lifecycle = bench
        .lifecycle(|_, _| Some(Outcome::Done))
        .await
        .with_initializer("ours")
        .with_terminator("ours");
    assert_eq!(bench.pass(&lifecycle).await.1, "initialize A, initialize B");
    assert_eq!(
        bench.space.get(GADGET)["status"]["initializers"],
        json!(["theirs"])
    );
    assert_eq!(bench.pass(&lifecycle).await.1, "process A, process B");
    bench.space.delete(GADGET).allowed();
    assert_eq!(bench.pass(&lifecycle).await.1, "terminate B, terminate A");
    assert_eq!(
        bench.pass(&bench.lifecycle(|_, _| None).await).await.1,
        "finalize B, finalize A"
    );
    assert_eq!(
        bench.space.get(GADGET)["metadata"]["finalizers"],
        json!(["example.com/a"])
    );
    assert_eq!(
        bench.pass(&lifecycle).await,
        (Ok(None), "finalize A".to_owned())
    );
    assert_eq!(bench.pass(&lifecycle).await, (Ok(None), String::new()));
}

#[tokio::test]
async fn a_spread_object_rests_until_it_changes_or_is_asked() {
    let bench = Bench::new("lifecycle-spread");
    let lifecycle = bench
        .lifecycle(|_, _| Some(Outcome::Done))
        .await
        .with_spread(Spread::new(10 * MINUTE, MINUTE));
    for change in [
        json!({}),
        json!({"spec": {"size": 2}}),
        json!({"metadata": {"labels": {REFRESH_LABEL: ""}}}),
    ] {
        bench.space.patch(GADGET, &change).allowed();
        let (wait, calls) = bench.pass(&lifecycle).await;
        assert!(
            (10 * MINUTE..=11 * MINUTE).contains(&wait.unwrap().unwrap()) && !calls.is_empty(),
            "{change}"
        );
        assert_eq!(bench.pass(&lifecycle).await.1, "", "{change}");
    }
}

#[tokio::test]
async fn the_hooks_and_modes_do_their_jobs() {
    let bench = Bench::new("lifecycle-hooks");
    let resize = |gadget: &mut Gadget, context: &Context| {
        gadget.spec.size = *context.get()?;
        Some(Outcome::Done)
    };
    let (reports, mut registry) = (
        Arc::<Mutex<String>>::default(),
        prometheus_client::registry::Registry::default(),
    );
    let (before, reported) = (bench.space.get(GADGET), Arc::clone(&reports));
    let unprepared = bench
        .lifecycle(resize)
        .await
        .read_only()
        .with_metrics(StepMetrics::register(&mut registry));
    let unprepared = unprepared.with_error_reporter(move |failure| {
        *reported.lock().unwrap() = format!(
            "{} on {}: {}",
            failure.step,
            failure.object.name_any(),
            failure.error
        );
    });
    assert!(bench.pass(&unprepared).await.0.is_err());
    assert_eq!(
        (bench.space.get(GADGET), reports.lock().unwrap().clone()),
        (before, "A on one: it broke".to_owned())
    );
    let mut metrics = String::new();
    prometheus_client::encoding::text::encode(&mut metrics, &registry).unwrap();
    assert!(metrics.contains(
        r#"errors_total{controller="lifecycle-hooks",subroutine="A",action="process"} 1"#
    ));

    let prepared = bench
        .lifecycle(resize)
        .await
        .with_spec_patch()
        .with_prepare(|_, context| {
            context.insert(7_u8);
            Box::pin(async { Ok(()) })
        });
    assert_eq!(bench.pass(&prepared).await.0, Ok(None));
    assert_eq!(bench.space.get(GADGET)["spec"]["size"], Value::from(7));
}

#[tokio::test]
async fn a_pass_whose_metadata_is_refused_does_not_count_as_done() {
    let bench = Bench::new("lifecycle-refused");
    let mislabel = |gadget: &mut Gadget, _: &Context| {
        gadget
            .labels_mut()
            .insert("not a key".to_owned(), String::new());
        Some(Outcome::Done)
    };
    let lifecycle = bench
        .lifecycle(mislabel)
        .await
        .with_spread(Spread::default());
    for _ in 0..2 {
        assert_eq!(
            bench.pass(&lifecycle).await,
            (
                Err("cannot read or save the object".to_owned()),
                "process A, process B".to_owned()
            )
        );
    }
}

#[tokio::test]
async fn functions_and_closures_are_steps() {
    async fn measure(gadget: &mut Gadget, context: &Context) -> anyhow::Result<Outcome> {
        tokio::task::yield_now().await;
        Ok(Outcome::skip(format!(
            "{} {}",
            gadget.spec.size,
            context.get::<&str>().unwrap()
        )))
    }
    let bench = Bench::new("lifecycle-functions");
    let lifecycle = Lifecycle::new("functions", bench.space.client().await)
        .with_conditions()
        .with_value("cm");
    let lifecycle = lifecycle.step_fn("Measured", measure).step_fn_with_cleanup(
        "Rented",
        async |_: &mut Gadget, _: &Context| anyhow::Ok(Outcome::pending(MINUTE, "ordered")),
        &["example.com/rent"],
        async |gadget: &mut Gadget, _: &Context| {
            anyhow::ensure!(gadget.spec.size == 0, "not empty");
            Ok(Outcome::Done)
        },
    );
    assert_eq!(bench.pass(&lifecycle).await.0, Ok(Some(MINUTE)));
    let message = |type_| condition(&bench.space.get(GADGET), type_)["message"].clone();
    assert_eq!([message("Measured"), message("Ready")], ["1 cm", "ordered"]);

    bench.space.delete(GADGET).allowed();
    assert_eq!(
        bench.pass(&lifecycle).await.0,
        Err("step Rented failed".to_owned())
    );
    assert_eq!(message("RentedFinalize"), "not empty");
    bench
        .space
        .patch(GADGET, &json!({"spec": {"size": 0}}))
        .allowed();
    assert_eq!(
        (bench.pass(&lifecycle).await.0, bench.space.find(GADGET)),
        (Ok(None), None)
    );
}

#[tokio::test]
async fn every_outcome_of_a_cleanup_has_its_finalizers_and_its_wait() {
    let (second, both) = (
        Duration::from_secs(1),
        json!(["example.com/a", "example.com/b"]),
    );
    for (number, (outcome, wait, left)) in [
        (Outcome::DoneUntil(MINUTE), MINUTE, &both),
        (Outcome::pending(MINUTE, "why"), MINUTE, &both),
        (Outcome::stop("why"), 10 * second, &both),
        (Outcome::stop_for(MINUTE, "why"), MINUTE, &both),
        (
            Outcome::SkipRestReady("why".to_owned()),
            second,
            &json!(["example.com/b"]),
        ),
        (
            Outcome::SkipRestNotReady("why".to_owned()),
            second,
            &json!(["example.com/b"]),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let bench = Bench::new(&format!("lifecycle-cleanup-{number}"));
        bench
            .space
            .patch(GADGET, &json!({"metadata": {"finalizers": both}}))
            .allowed();
        bench.space.delete(GADGET).allowed();
        let step = |name, outcome: Outcome| Scripted {
            name,
            work: Box::new(move |_, _| Some(outcome.clone())),
            calls: Arc::clone(&bench.calls),
        };
        let lifecycle = Lifecycle::new("cleanup", bench.space.client().await);
        let lifecycle = lifecycle
            .step(step("B", Outcome::Done))
            .step(step("A", outcome.clone()));
        assert_eq!(
            bench.pass(&lifecycle).await,
            (Ok(Some(wait)), "finalize A".to_owned()),
            "{outcome:?}"
        );
        assert_eq!(
            bench.space.get(GADGET)["metadata"]["finalizers"],
            *left,
            "{outcome:?}"
        );
    }
}
