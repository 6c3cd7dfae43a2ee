//! Moves, unlocks and edits on two replicas, while Tenure's own calls to the API server go wrong.

use std::fs;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::in_flight::edit;
use super::pair::Pair;
use crate::lab::objects::{FLUX, config_map, in_kustomization, open_definition, policy, with};
use crate::lab::proxy::{Fault, Proxies};
use crate::lab::{Api, Cluster, Reply, Server, eventually};

const ARGO: &str = "system:serviceaccount:argocd:argocd-application-controller";
const NAMESPACES: usize = 6;

/// `each` of `items`, all at the same time.
fn at_once<T: Sync, R: Send>(items: &[T], each: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items
            .iter()
            .map(|item| scope.spawn(|| each(item)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

/// The objects on which a contested write went through, with the reason that its record must give.
#[derive(Default)]
struct Passed(Mutex<Vec<(String, &'static str)>>);

impl Passed {
    fn note(&self, reply: &Reply, name: &str, reason: &'static str) -> bool {
        if reply.is_allowed() {
            self.0.lock().unwrap().push((name.to_owned(), reason));
        }
        reply.is_allowed()
    }

    fn unrecorded(&self, replicas: &[Server]) -> Vec<(String, &'static str)> {
        let mut records: Vec<_> = replicas.iter().flat_map(Server::records).collect();
        let mut take = |name: &str, reason: &str| {
            let is_it = |record: &Value| {
                record["object"]["name"] == name
                    && record["reason"] == reason
                    && record["dryRun"] == false
            };
            records
                .iter()
                .position(is_it)
                .map(|index| records.swap_remove(index))
        };
        self.0
            .lock()
            .unwrap()
            .iter()
            .filter(|(name, reason)| take(name, reason).is_none())
            .cloned()
            .collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Flux,
    Argo,
}

struct Object<'c> {
    /// The tool's account, in the object's namespace.
    api: Api<'c>,
    name: String,
    uid: Value,
}

/// ConfigMaps in several namespaces, whose manifests move from the source `NAME-old` to `NAME-new`.
struct Move<'c> {
    tool: Tool,
    name: String,
    objects: Vec<Object<'c>>,
}

impl<'c> Move<'c> {
    fn deploy(cluster: &'c Cluster, tool: Tool, name: String, random: &mut fastrand::Rng) -> Self {
        let (user, count, group, kind, home) = match tool {
            Tool::Flux => (
                FLUX,
                random.usize(2..5),
                "kustomize.toolkit.fluxcd.io",
                "Kustomization",
                "flux-system",
            ),
            Tool::Argo => (
                ARGO,
                random.usize(6..12),
                "argoproj.io",
                "Application",
                "argocd",
            ),
        };
        for side in ["old", "new"] {
            let source = json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": format!("{name}-{side}")}});
            let sources = format!(
                "/apis/{group}/v1/namespaces/{home}/{}s",
                kind.to_lowercase()
            );
            cluster
                .admin()
                .send("POST", &sources, "json", &source)
                .allowed();
        }
        let mut this = Self {
            tool,
            name,
            objects: Vec::new(),
        };
        for number in 0..count {
            let api = cluster
                .within(&format!("team-{}", random.usize(..NAMESPACES)))
                .by(user);
            let mut object = Object {
                api,
                name: format!("{}-{number}", this.name),
                uid: Value::Null,
            };
            object.uid = this.apply("old", &object, "").passed()["metadata"]["uid"].take();
            this.objects.push(object);
        }
        this
    }

    fn apply(&self, side: &str, Object { api, name, .. }: &Object<'_>, query: &str) -> Reply {
        let (source, manifest) = (
            format!("{}-{side}", self.name),
            config_map(name, &json!({"side": side})),
        );
        if self.tool == Tool::Flux {
            return api.apply(
                &format!("kustomize-controller{query}"),
                &in_kustomization(&source, &manifest),
            );
        }
        let id = json!({"argocd.argoproj.io/tracking-id": format!("{source}:/ConfigMap:{}/{name}", api.namespace)});
        api.apply(
            "argocd-controller",
            &with(&manifest, &json!({"metadata": {"annotations": id}})),
        )
    }

    /// What the old source still has its tracking labels or annotations on.
    fn left_behind(&self) -> Vec<&Object<'c>> {
        let is_left = |object: &&Object<'_>| {
            object
                .api
                .find(&format!("configmaps/{}", object.name))
                .is_some_and(|live| live["data"]["side"] == "old")
        };
        self.objects.iter().filter(is_left).collect()
    }

    /// The new source applies, and then the old one prunes. Flux applies nothing unless every dry
    /// run passes, and stops at the first that does not. Argo CD sends everything at once.
    fn sync(&self, passed: &Passed) {
        let left = self.left_behind();
        let is_refused =
            |object: &&Object<'_>| !self.apply("new", object, "&dryRun=All").is_allowed();
        if self.tool == Tool::Argo || !left.iter().any(is_refused) {
            at_once(&left, |object| {
                passed.note(&self.apply("new", object, ""), &object.name, "HandedOver")
            });
        }
        at_once(&self.left_behind(), |object| {
            object.api.delete(&format!("configmaps/{}", object.name))
        });
    }

    fn lost(&self) -> impl Iterator<Item = &str> {
        let live = |object: &Object<'_>| {
            object
                .api
                .find(&format!("configmaps/{}", object.name))
                .unwrap_or_default()
        };
        self.objects
            .iter()
            .filter(move |object| live(object)["metadata"]["uid"] != object.uid)
            .map(|object| &*object.name)
    }
}

/// Someone on call unlocks an object and edits it. Gives whether the Unlock was accepted.
fn step_in(api: &Api<'_>, name: &str, passed: &Passed) -> bool {
    let until = format!("{:.0}", Timestamp::now() + SignedDuration::from_hours(1));
    let unlock = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "Unlock", "metadata": {"name": name},
        "spec": {"until": until, "reason": "INC-1", "match": {"names": [name]}}});
    let is_open = api.by("oncall").create(&unlock).is_allowed();
    let [oncall, alice] = <[_; 2]>::try_from(at_once(&["oncall", "alice"], |user| {
        edit(&api.by(user), name)
    }))
    .unwrap();
    assert!(!alice.is_allowed(), "a hand edit of {name} went through");
    assert!(
        !passed.note(&oncall, name, "Unlocked") || is_open,
        "a refused Unlock of {name} counted"
    );
    is_open
}

/// `TENURE_SEED` picks another order of faults, other moves and other failing calls.
#[test]
#[ignore = "needs the machine to itself, since a starved replica misses the webhooks' timeout"]
fn no_object_is_lost_and_no_contested_write_passes_unrecorded() {
    let seed = std::env::var("TENURE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (cluster, proxies, mut random) = (
        Cluster::start(),
        Proxies::new(seed),
        fastrand::Rng::with_seed(seed),
    );
    cluster.install();
    cluster.define(&open_definition(
        "Kustomization",
        "kustomize.toolkit.fluxcd.io",
    ));
    cluster.define(&open_definition("Application", "argoproj.io"));
    for name in (0..NAMESPACES)
        .map(|team| format!("team-{team}"))
        .chain(["flux-system", "argocd"].map(String::from))
    {
        cluster.namespace(&name);
    }
    let replicas = Pair::behind(&cluster, &proxies).start_both();
    let spec = json!({"mode": "Enforce", "breakGlass": [{"kind": "User", "name": "oncall"}],
        "managers": [{"name": "flux", "preset": "Flux"}, {"name": "argocd", "preset": "ArgoCD"}]});
    cluster.adopt(&policy("gitops", &spec));

    let (passed, team, mut lost) = (Passed::default(), cluster.within("team-0"), Vec::new());
    let mut faults = [
        Fault::None,
        Fault::Flaky,
        Fault::Throttled,
        Fault::LedgerUnwritable,
        Fault::Slow,
    ];
    random.shuffle(&mut faults);
    for fault in faults {
        let name = |what: &str, number: usize| format!("{fault:?}-{what}{number}").to_lowercase();
        let tools = [Tool::Flux, Tool::Argo].repeat(3).into_iter().enumerate();
        let moves: Vec<_> = tools
            .map(|(n, tool)| Move::deploy(&cluster, tool, name("move", n), &mut random))
            .collect();
        let broken: Vec<_> = (0..4).map(|number| name("broken", number)).collect();
        at_once(&broken, |name| {
            team.flux(&config_map(name, &json!({"a": "1"}))).passed()
        });

        let started = Instant::now();
        proxies.inject(fault);
        let opened = std::thread::scope(|scope| {
            scope.spawn(|| at_once(&moves, |one| one.sync(&passed)));
            at_once(&broken, |name| step_in(&team, name, &passed))
        });
        proxies.inject(Fault::None);

        eventually("the moves to end", || {
            at_once(&moves, |one| one.sync(&passed));
            std::thread::sleep(Duration::from_millis(200));
            moves.iter().all(|one| one.left_behind().is_empty())
        });
        for (name, _) in broken.iter().zip(&opened).filter(|(_, is_open)| **is_open) {
            eventually("an accepted Unlock to count", || {
                passed.note(&edit(&team.by("oncall"), name), name, "Unlocked")
            });
        }
        let gone: Vec<_> = moves
            .iter()
            .flat_map(Move::lost)
            .map(str::to_owned)
            .collect();
        let objects: usize = moves.iter().map(|one| one.objects.len()).sum();
        println!(
            "{fault:?}: {} of {objects} objects lost, Unlocks {opened:?}, {:.1?}",
            gone.len(),
            started.elapsed()
        );
        lost.extend(gone);
    }

    let unanswered = fs::read_to_string(cluster.file("apiserver-audit.jsonl"))
        .unwrap()
        .matches("failed-open.")
        .count();
    assert!(
        lost.is_empty() && unanswered == 0,
        "{unanswered} reviews got no answer in time; lost: {lost:?}"
    );
    assert!(
        replicas.iter().all(|replica| !replica.records().is_empty()),
        "one replica did all the work"
    );
    for replica in &replicas {
        replica.process.signal("INT");
    }
    let replicas = replicas.map(|mut replica| {
        replica.process.wait();
        replica
    });
    assert_eq!(passed.unrecorded(&replicas), []);
}
