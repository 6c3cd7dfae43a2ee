//! The filter hides nothing that Tenure would act on: random users make random writes, and each
//! fares the same behind the filter as where every write is sent.

use std::cell::RefCell;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{ARGO, OPERATOR, ROLLOUTS, Scene, play_under};
use crate::differential::edited;
use crate::lab::objects::{
    FLUX, HPA, cfg, config_map, flux_policy, in_kustomization, web, widget, with,
};
use crate::lab::{Cluster, Reply, eventually};

const WRITES: usize = 300;

/// Labels and annotations: free ones, declared ones, marks and what goes with them.
const KEYS: [&str; 8] = [
    "note",
    "other.example/note",
    "a",
    "team",
    "acme.io/instance",
    "app.kubernetes.io/managed-by",
    "kustomize.toolkit.fluxcd.io/reconcile",
    "tenure.dev/anything",
];

const SCANNER: &str = "system:serviceaccount:tools:scanner";

/// Each user, and the field manager name that it usually writes under.
const USERS: [(&str, &str); 13] = [
    (FLUX, "kustomize-controller"),
    (ARGO, "argocd-controller"),
    ("deployer", "helm"),
    ("deployer", "pipeline-a"),
    ("acme", "acme"),
    ("tuner", "tuner"),
    (HPA, "kube-controller-manager"),
    (OPERATOR, "manager"),
    (ROLLOUTS, "rollouts-controller"),
    ("ops-1", "kubectl"),
    ("oncall", "kubectl"),
    ("alice", "kubectl"),
    (SCANNER, "scanner"),
];

fn marked(scene: &Scene, object: &Value, field_manager: &str, rng: &mut Rng) -> Value {
    let (instance, name) = (
        rng.choice(["a", "b"]).unwrap(),
        object["metadata"]["name"].as_str().unwrap(),
    );
    let kind = if object["kind"] == "Widget" {
        "example.com/Widget"
    } else {
        "/ConfigMap"
    };
    let annotations = match field_manager {
        // Each scene has instances of its own, since a dispute over one can reach into other
        // namespaces.
        "kustomize-controller" => {
            return in_kustomization(&format!("{instance}{}", scene.namespace), object);
        }
        "argocd-controller" => {
            json!({"argocd.argoproj.io/tracking-id": format!("{instance}{0}:{kind}:{0}/{name}", scene.namespace)})
        }
        "helm" => {
            json!({"meta.helm.sh/release-name": instance, "meta.helm.sh/release-namespace": "shop"})
        }
        "acme" => json!({"acme.io/instance": instance}),
        _ => json!({"a": instance}),
    };
    with(object, &json!({"metadata": {"annotations": annotations}}))
}

fn random_write(scene: &Scene, rng: &mut Rng) -> Reply {
    let data = json!({"a": "1", "kept": "1", "open": "1", "app.yaml": "log: {level: a}"});
    let subjects = [
        ("configmaps", config_map("cfg", &data)),
        ("widgets", widget()),
        (
            "widgets",
            with(&widget(), &json!({"metadata": {"name": "deferred"}})),
        ),
    ];
    let (resource, manifest) = rng.choice(subjects).unwrap();
    let manifest = with(&manifest, &json!({"metadata": {"labels": {"team": "a"}}}));
    let target = format!(
        "{resource}/{}",
        manifest["metadata"]["name"].as_str().unwrap()
    );
    let (user, own_name) = USERS[rng.usize(
        ..if scene.find(&target).is_some() {
            USERS.len()
        } else {
            6
        },
    )];
    let name = if rng.u8(..8) == 0 {
        rng.choice(USERS).unwrap().1
    } else {
        own_name
    };
    let query = format!(
        "{name}{}",
        if rng.u8(..5) == 0 { "&dryRun=All" } else { "" }
    );
    let (api, live) = (scene.by(user), scene.find(&target));
    let at = |subresource: &str| format!("{target}{subresource}?fieldManager={query}");
    match (rng.u8(..15), live) {
        (_, None) | (0..=2, _) => api.apply(&query, &marked(scene, &manifest, name, rng)),
        (3, _) => api.delete(&target),
        (4, _) => {
            api.annotate(&at(""), &json!({"tenure.dev/hand-over-to": rng.choice([Some("argocd"), Some("flux"), None])}))
        }
        (5, _) => api.patch(&at("/scale"), &json!({"spec": {"replicas": rng.u8(..3)}})),
        (6, Some(live)) => api.replace(&at("/status"), &edited(&live, rng)),
        (7, _) => api.patch(
            &at(""),
            &json!({"data": {"motd": rng.u8(..).to_string(), "app.yaml": format!("log: {{level: {}}}", rng.u8(..))}}),
        ),
        (8, _) => {
            api.patch(&at(""), &json!({"metadata": {"labels": rng.choice([json!({"tier": "scratch"}), Value::Null])}}))
        }
        (9..=11, _) => {
            let (place, key) = (rng.choice(["labels", "annotations"]).unwrap(), rng.choice(KEYS).unwrap());
            let value = rng.choice([None, Some("a"), Some("b"), Some("disabled")]);
            api.patch(&at(rng.choice(["", "", "/status"]).unwrap()), &json!({"metadata": {place: {key: value}}}))
        }
        (_, Some(live)) => api.replace(&at(""), &edited(&live, rng)),
    }
}

/// All of a reply that does not depend on the namespace or the clock.
fn outcome(scene: &Scene, reply: &Reply) -> String {
    let metadata = &reply.body["metadata"];
    let entries = metadata["managedFields"].as_array().into_iter().flatten();
    let mut entries: Vec<_> = entries
        .map(|entry| with(entry, &json!({"time": null})).to_string())
        .collect();
    entries.sort();
    let seen = json!([
        reply.status,
        reply.warnings,
        reply
            .message()
            .split_once("denied the request")
            .map(|parts| parts.1),
        metadata["labels"],
        metadata["annotations"],
        reply.body["spec"],
        reply.body["data"],
        entries
    ]);
    // A request's id stands for one object.
    let id = regex::Regex::new(r"tenure approve \w+").unwrap();
    let seen = seen.to_string().replace(&scene.namespace, "NS");
    id.replace_all(&seen, "tenure approve ID").into_owned()
}

#[test]
fn random_writes_fare_the_same_with_and_without_the_filter() {
    for (seed, policy) in [(1, "enforce"), (2, "strict"), (3, "warn")] {
        let first_side = RefCell::new(Vec::new());
        play_under(policy, |scene| {
            let (mut rng, mut expected) = (Rng::with_seed(seed), first_side.borrow_mut());
            for number in 0..WRITES {
                let seen = outcome(scene, &random_write(scene, &mut rng));
                match expected.get(number) {
                    Some(expected) => assert_eq!(&seen, expected, "write {number} under {policy}"),
                    None => expected.push(seen),
                }
            }
        });
        let acted_on = first_side
            .borrow()
            .iter()
            .filter(|seen| seen.contains("policy"))
            .count();
        assert!(
            acted_on > WRITES / 10 && acted_on < WRITES * 9 / 10,
            "{acted_on} of {WRITES} under {policy}"
        );
    }
}

#[test]
fn a_custom_resources_status_cannot_end_its_claim() {
    super::play(|scene| {
        scene.flux(&widget()).passed();
        let relabelled =
            json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "other"}}});
        scene
            .by("alice")
            .patch("widgets/toy/status", &relabelled)
            .allowed();
        scene.by("alice").delete("widgets/toy").denied(&[]);
    });
}

#[test]
fn what_could_matter_is_sent_once_and_nothing_else_is() {
    let (cluster, tenure) = Cluster::uncached().with_tenure();
    let shop = cluster.namespace("shop");
    let managers = json!([{"name": "flux", "preset": "Flux"}, {"name": "helm", "preset": "Helm", "subjects": [{"kind": "User", "name": "deployer"}]}]);
    let spec =
        json!({"failurePolicy": "Fail", "match": {"namespaces": ["shop"]}, "managers": managers});
    cluster.adopt(&with(&flux_policy(), &json!({"spec": spec})));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": web("app:1")["spec"]["template"]["spec"]});
    for object in [cfg(), pod, web("app:1")] {
        shop.flux(&object).passed();
    }
    shop.create(&config_map("free", &json!({}))).passed();
    let (alice, scanner, note) = (shop.by("alice"), shop.by(SCANNER), json!({"note": "1"}));
    eventually("a refusal", || {
        !alice.delete("configmaps/cfg?dryRun=All").is_allowed()
    });

    let secret = |user: &str, kind: &str| {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "type": kind});
        shop.by(user).apply("helm&dryRun=All", &secret)
    };
    let of_kube_system = |name: &str| shop.by(&format!("system:serviceaccount:kube-system:{name}"));
    let debugged =
        json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "debug:1"}]}});
    let to_the_pod = |part: &str, patch| {
        alice.send(
            "PATCH",
            &format!("pods/bare/{part}?dryRun=All"),
            "strategic-merge-patch+json",
            patch,
        )
    };
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "bare"}});
    let many: Value = (0..40_000)
        .map(|number| (format!("k{number}"), ""))
        .collect();
    let status = json!({"status": {"message": "1", "collisionCount": 1}});
    let writes: [(&str, u64, &dyn Fn() -> Reply); 15] = [
        ("a free object", 0, &|| {
            alice.annotate("configmaps/free", &note)
        }),
        ("a held object", 1, &|| {
            scanner.annotate("configmaps/cfg", &note)
        }),
        ("an object too large to look at", 1, &|| {
            scanner.patch(
                "configmaps/free?dryRun=All",
                &json!({"metadata": {"labels": many}}),
            )
        }),
        ("a status", 0, &|| {
            scanner.patch("deployments/web/status", &status)
        }),
        ("metadata through a status", 1, &|| {
            scanner.annotate("deployments/web/status", &note)
        }),
        ("the control plane", 1, &|| {
            of_kube_system("namespace-controller").delete("configmaps/cfg?dryRun=All")
        }),
        ("the garbage collector", 1, &|| {
            of_kube_system("generic-garbage-collector").delete("configmaps/cfg?dryRun=All")
        }),
        ("the holder's deletion", 1, &|| {
            shop.by(FLUX).delete("configmaps/cfg?dryRun=All")
        }),
        ("a CRD's deletion", 1, &|| {
            alice.delete("customresourcedefinitions/widgets.example.com?dryRun=All")
        }),
        ("a Namespace's deletion", 1, &|| {
            alice.delete("namespaces/kube-node-lease?dryRun=All")
        }),
        ("anyone else's release record", 1, &|| {
            secret("alice", "helm.sh/release.v1")
        }),
        ("the manager's release record", 0, &|| {
            secret("deployer", "helm.sh/release.v1")
        }),
        ("another Secret", 0, &|| secret("alice", "Opaque")),
        ("a debug container", 1, &|| {
            to_the_pod("ephemeralcontainers", &debugged)
        }),
        ("an eviction", 1, &|| {
            alice.send("POST", "pods/bare/eviction?dryRun=All", "json", &eviction)
        }),
    ];
    let reviews = || tenure.metric(r#"tenure_reviews_total{route="validate""#);
    for (name, expected, write) in writes {
        let (before, reply) = (reviews(), write());
        assert!(
            reply.is_allowed() || reply.message().contains("denied the request"),
            "{name}: {}",
            reply.message()
        );
        assert_eq!(reviews() - before, expected, "{name}");
    }
    let registration = shop
        .get("validatingwebhookconfigurations/tenure")
        .to_string();
    let has_resize = shop.get("/api/v1").to_string().contains("pods/resize");
    assert_eq!(registration.contains("pods/resize"), has_resize);
}
