//! What a cluster feels: the CPU of the API server and Tenure together for a write, over that with
//! no webhook.

use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::objects::{FLUX, policy, web, widget, with};
use crate::lab::{Api, Cluster, Process, Server, eventually};

const ROUNDS: usize = 21;
const BURST: usize = 30;
const CONTROLLER: &str = "system:serviceaccount:tools:scanner";

#[derive(Clone, Copy)]
enum Write {
    /// Who writes, to what, and the field that changes.
    Patch(&'static str, &'static str, &'static str),
    /// Flux applies what it applied before.
    Resync,
}

const NOTE: &str = "/metadata/annotations/n";
const STATUS: &str = "/status/message";
const FREE_FIELD: &str = "/spec/template/spec/containers/0/workingDir";
const AS_FLUX: &str = "deployments/web?fieldManager=kustomize-controller";

const WRITES: [(&str, Write); 8] = [
    ("A Lease", Write::Patch(CONTROLLER, "leases/lock", NOTE)),
    (
        "A Pod's status",
        Write::Patch(CONTROLLER, "pods/pod/status", STATUS),
    ),
    (
        "A custom resource's status",
        Write::Patch(CONTROLLER, "widgets/toy/status", STATUS),
    ),
    (
        "An object nobody holds",
        Write::Patch(CONTROLLER, "deployments/free", NOTE),
    ),
    ("A resync", Write::Resync),
    (
        "A held object's free field",
        Write::Patch("alice", "deployments/web", NOTE),
    ),
    (
        "The holder's write",
        Write::Patch(FLUX, AS_FLUX, "/metadata/annotations/m"),
    ),
    (
        "A free field of `spec`",
        Write::Patch(CONTROLLER, "deployments/web", FREE_FIELD),
    ),
];

fn annotated(object: &Value) -> Value {
    with(object, &json!({"metadata": {"annotations": {"a": "1"}}}))
}

/// The API server's audit log is off, since it would add to every write and so lower the ratios.
fn cluster() -> Cluster {
    let cluster = Cluster::with_flags("--audit-policy-file=");
    let team = cluster.namespace("team-0");
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "lock"}});
    team.flux(&annotated(&web("app:1"))).allowed();
    team.flux(&widget()).allowed();
    team.patch("widgets/toy/status", &json!({"status": {"message": "0"}}))
        .allowed();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": web("app:1")["spec"]["template"]["spec"]});
    for object in [
        with(&web("app:1"), &json!({"metadata": {"name": "free"}})),
        lease,
        pod,
    ] {
        team.apply("alice", &annotated(&object)).allowed();
    }
    cluster
}

fn team_policy(number: usize, on_failure: &str) -> Value {
    let presets = [
        ("flux", "Flux"),
        ("argocd", "ArgoCD"),
        ("hpa", "Autoscaler"),
    ];
    let mut managers: Vec<_> = presets
        .map(|(name, preset)| json!({"name": name, "preset": preset}))
        .into();
    managers.push(json!({"name": "helm", "preset": "Helm", "subjects": [{"kind": "User", "name": "deployer"}]}));
    let spec = json!({"mode": "Enforce", "failurePolicy": on_failure, "match": {"namespaces": [format!("team-{number}")]},
        "managers": managers, "fields": [{"path": "spec.replicas", "writers": ["flux"], "onConflict": "Defer"}],
        "breakGlass": [{"kind": "Group", "name": "on-call"}]});
    policy(&format!("team-{number}"), &spec)
}

/// Lets only Flux change the `spec` of an object with Flux's label.
fn peer() -> [Value; 2] {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["UPDATE"]});
    let expression = format!(
        "request.userInfo.username == '{FLUX}' || object.spec == oldObject.spec \
         || !oldObject.metadata.?labels[?'kustomize.toolkit.fluxcd.io/name'].hasValue()"
    );
    let specs = [
        (
            "",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}),
        ),
        // It would refuse the free field of `spec`, and a refused write is cheaper than a stored
        // one.
        (
            "Binding",
            json!({"policyName": "peer", "validationActions": ["Warn"]}),
        ),
    ];
    specs.map(|(kind, spec)| {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("ValidatingAdmissionPolicy{kind}"),
            "metadata": {"name": "peer"}, "spec": spec})
    })
}

fn burst(cluster: &Cluster, tenure: Option<&Server>, write: Write) -> f64 {
    let cpu = || {
        cluster.with_api_server(Process::cpu_seconds)
            + tenure.map_or(0.0, |tenure| tenure.process.cpu_seconds())
    };
    let team = cluster.within("team-0");
    let before = cpu();
    for _ in 0..BURST {
        let reply = match write {
            Write::Patch(user, target, path) => {
                let value = fastrand::u32(..).to_string();
                let operations = json!([{"op": "add", "path": path, "value": value}]);
                team.by(user).patch(target, &operations)
            }
            Write::Resync => team.flux(&annotated(&web("app:1"))),
        };
        reply.allowed();
    }
    cpu() - before
}

/// The two clusters take each burst in turn, so that the machine's moods fall on both.
fn row(name: &str, plain: &Cluster, guarded: &Cluster, tenure: Option<&Server>) {
    let edit = |team: Api<'_>| {
        team.patch(
            "deployments/web?dryRun=All",
            &json!({"spec": {"replicas": 9}}),
        )
    };
    eventually("the guard", || {
        let reply = edit(guarded.within("team-0").by("alice"));
        !reply.is_allowed() || !reply.warnings.is_empty()
    });
    std::thread::sleep(Duration::from_secs(3));
    let medians = WRITES.map(|(_, write)| {
        let mut ratios: Vec<_> = (0..ROUNDS)
            .map(|_| burst(guarded, tenure, write) / burst(plain, None, write))
            .collect();
        ratios.sort_by(f64::total_cmp);
        format!("{:.2}", ratios[ROUNDS / 2])
    });
    println!("| {name} | {} |", medians.join(" | "));
}

pub fn measure() {
    let (plain, guarded) = (cluster(), cluster());
    println!(
        "| | {} |\n|---|{}",
        WRITES.map(|write| write.0).join(" | "),
        "--:|".repeat(WRITES.len())
    );
    for object in peer() {
        guarded.admin().create(&object).allowed();
    }
    row("A ValidatingAdmissionPolicy", &plain, &guarded, None);
    for resource in [
        "validatingadmissionpolicybindings",
        "validatingadmissionpolicies",
    ] {
        guarded
            .admin()
            .delete(&format!("{resource}/peer"))
            .allowed();
    }
    let (guarded, tenure) = guarded.with_tenure();
    let adopt = |count: usize, on_failure: &str| {
        (0..count).for_each(|number| {
            drop(
                guarded
                    .admin()
                    .apply("lab", &team_policy(number, on_failure))
                    .allowed(),
            );
        });
        (0..count).for_each(|number| guarded.adopt(&team_policy(number, on_failure)));
    };
    for (count, on_failure) in [(1, "Ignore"), (100, "Fail"), (100, "Ignore")] {
        adopt(count, on_failure);
        row(
            &format!("Tenure, {count} under {on_failure}"),
            &plain,
            &guarded,
            Some(&tenure),
        );
    }

    // The API server speaks HTTP/1.1 to a Service, and HTTP/2 only to loopback. The Service's port
    // takes root.
    if let Err(error) = std::net::TcpListener::bind("127.0.0.1:443") {
        return println!(
            "Nothing was measured through a Service, because port 443 cannot be used: {error}"
        );
    }
    drop(tenure);
    let own = guarded.within("tenure-system");
    own.delete("services/tenure").allowed();
    let to_loopback = json!({"type": "ExternalName", "externalName": "localhost"});
    own.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "tenure"}, "spec": to_loopback}))
        .allowed();
    row(
        "The same, through a Service",
        &plain,
        &guarded,
        Some(&guarded.serve(443, &[]).ready()),
    );
}
