//! Suggestions, from objects and RBAC.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Evidence, Rights, Traces};
use crate::commands::shared::tests::policy;
use crate::fields::documents;
use crate::k8s::catalog::Catalog;
use crate::ownership::PolicySet;
use crate::ownership::config_sync::with_object;
use crate::policy::Target;
use crate::verdict::tests::{annotations, applied, bare, held, marks, tracked};

fn propose<'o>(
    objects: impl Iterator<Item = (Target<'o>, &'o Value)>,
    rbac: &[[Value; 2]],
    sources: &[Value],
    unread: &[String],
    catalog: &Catalog,
) -> crate::commands::shared::proposal::Proposal {
    let policies = policy(&json!({}));
    let mut traces = Traces::default();
    for (target, object) in objects {
        with_object(object, |object| {
            traces.add(object, &target, policies.presets.iter().next().unwrap());
        });
    }
    let evidence = Evidence {
        traces: &traces,
        rights: &Rights::new(rbac.as_flattened()),
        impersonated: &BTreeMap::new(),
        sources,
        unread,
        catalog,
        policies: &policies,
        namespace: None,
    };
    evidence.suggest()
}

/// The suggested policy, which must be valid as printed, and all that is printed.
fn suggested(objects: &[Value], rbac: &[[Value; 2]]) -> (Value, String) {
    suggested_with(objects, rbac, &[], &[])
}

fn suggested_with(
    objects: &[Value],
    rbac: &[[Value; 2]],
    sources: &[Value],
    unread: &[String],
) -> (Value, String) {
    let target = Target {
        resource: "configmaps".into(),
        namespace: "shop".into(),
        ..Target::default()
    };
    let found = objects.iter().map(|object| (target.clone(), object));
    let proposal = propose(found, rbac, sources, unread, &Catalog::of([], Vec::new()));
    let text = proposal.to_yaml().join("\n");
    PolicySet::default()
        .read("suggested", &text)
        .unwrap_or_else(|error| panic!("{error}\n{text}"));
    (proposal.policy(), text)
}

/// `NAME=SUBJECT,…` for each manager.
fn managers(policy: &Value) -> String {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let name = |value: &Value| value["name"].as_str().unwrap().to_owned();
    let one = |one: &Value| {
        format!(
            "{}={}",
            name(one),
            list(&one["subjects"])
                .iter()
                .map(name)
                .collect::<Vec<_>>()
                .join(",")
        )
    };
    list(&policy["spec"]["managers"])
        .iter()
        .map(one)
        .collect::<Vec<_>>()
        .join(" ")
}

/// A role with all verbs on ConfigMaps and on `resources`, bound to `NS/ACCOUNT` or to a user.
fn bound(who: &str, group: &str, resources: &[&str]) -> [Value; 2] {
    let subject = match who.split_once('/') {
        Some((namespace, name)) => {
            json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
        }
        None => json!({"kind": "User", "name": who}),
    };
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]},
        {"apiGroups": [group], "resources": resources, "verbs": ["*"]}]);
    [
        json!({"metadata": {"name": who}, "rules": rules}),
        json!({"roleRef": {"name": who}, "subjects": [subject]}),
    ]
}

fn admin(who: &str) -> [Value; 2] {
    bound(who, "*", &["*"])
}

fn released_by(name: &str) -> Value {
    let release =
        json!({"meta.helm.sh/release-name": "a", "meta.helm.sh/release-namespace": "shop"});
    applied(bare(), name, &annotations(&release))
}

fn child_of(kind: &str, group: &str) -> Value {
    let owner =
        json!({"apiVersion": format!("{group}/v1"), "kind": kind, "name": "x", "controller": true});
    applied(
        bare(),
        "manager",
        &json!({"metadata": {"ownerReferences": [owner]}}),
    )
}

fn written_by(name: &str) -> Value {
    applied(bare(), name, &json!({"data": {"a": "1"}}))
}

#[test]
fn it_turns_the_keys_on_and_takes_no_name_in_use() {
    let spec = json!({"mode": "Warn", "unknownControllers": "Audit",
        "breakGlass": [{"kind": "Group", "name": "system:masters"}, {"kind": "Group", "name": "kubeadm:cluster-admins"}],
        "deletions": {"protect": [{"resources": ["persistentvolumeclaims"]}], "limit": 20}});
    let (policy, _) = suggested(&[], &[]);
    assert_eq!(
        (&policy["metadata"]["name"], &policy["spec"]),
        (&json!("default-2"), &spec)
    );
}

#[test]
fn release_takes_seeing_every_source_in_this_cluster() {
    let source = |version, kind, name, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"namespace": "f", "name": name}, "spec": spec});
    let flux = |spec| {
        source(
            "kustomize.toolkit.fluxcd.io/v1",
            "Kustomization",
            "apps",
            spec,
        )
    };
    let argo = |server| {
        source(
            "argoproj.io/v1alpha1",
            "Application",
            "app",
            json!({"destination": {"server": server}}),
        )
    };
    let (ours, remote, tracked) = (
        held(&json!({})),
        held(&marks("remote")),
        applied(bare(), "a", &tracked()),
    );
    for (objects, sources, unread, releases) in [
        (vec![ours.clone()], vec![flux(json!({}))], vec![], true),
        (vec![ours.clone()], vec![], vec![], false),
        (
            vec![ours.clone(), remote],
            vec![flux(json!({}))],
            vec![],
            false,
        ),
        (
            vec![ours.clone()],
            vec![flux(json!({"kubeConfig": {}}))],
            vec![],
            false,
        ),
        (
            vec![ours],
            vec![flux(json!({}))],
            vec!["services".to_owned()],
            false,
        ),
        (
            vec![tracked.clone()],
            vec![argo("https://kubernetes.default.svc")],
            vec![],
            true,
        ),
        (
            vec![tracked],
            vec![argo("https://this-cluster-by-another-name.example")],
            vec![],
            true,
        ),
    ] {
        let (policy, text) = suggested_with(&objects, &[], &sources, &unread);
        assert_eq!(
            policy["spec"]["managers"][0]["whenOwnerIsGone"] == "Release",
            releases,
            "{text}"
        );
        assert_eq!(text.contains("stays Hold"), !releases, "{text}");
    }
}

#[test]
fn an_account_elsewhere_takes_more_than_its_name() {
    let real = admin("platform/argo-rollouts");
    let (mut local, mut reader) = (real.clone(), real.clone());
    local[1]["metadata"] = json!({"namespace": "platform"});
    reader[0]["rules"] =
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    assert_eq!(
        managers(&suggested(&[], &[real]).0),
        "rollouts=argo-rollouts,argo-rollouts"
    );
    for faked in [[local], [reader]] {
        assert_eq!(managers(&suggested(&[], &faked).0), "");
        let (policy, text) = suggested(&[written_by("rollouts-controller")], &faked);
        assert!(
            managers(&policy) == "rollouts="
                && text.contains("points to them: platform/argo-rollouts"),
            "{text}"
        );
    }
}

#[test]
fn subjects_are_likely_accounts_and_never_people() {
    let (helm, terraform, argo) = (
        released_by("helm"),
        written_by("HashiCorp"),
        applied(bare(), "a", &tracked()),
    );
    let database = child_of("Database", "db.example");
    for (objects, rbac, expected) in [
        (vec![helm.clone()], vec![admin("alice")], "helm=helm-users"),
        (
            vec![helm.clone()],
            vec![
                admin("alice"),
                admin("ci/deployer"),
                admin("backup/restorer"),
            ],
            "helm=deployer",
        ),
        (
            vec![helm.clone()],
            vec![admin("a/one"), admin("b/two")],
            "helm=helm-users",
        ),
        (
            vec![helm.clone()],
            vec![admin("argocd/argocd-application-controller"), admin("ci/*")],
            "helm=helm-users",
        ),
        (
            vec![helm, terraform],
            vec![admin("ci/deployer"), admin("ci/tofu")],
            "helm=deployer terraform=tofu",
        ),
        (
            vec![argo],
            vec![admin("gitops/prod-argocd-application-controller")],
            "argocd=argocd-application-controller,argocd-manager,prod-argocd-application-controller",
        ),
        (
            vec![written_by("rollouts-controller"), written_by("flagger")],
            vec![],
            "rollouts= flagger=",
        ),
        (
            vec![database.clone()],
            vec![bound("alice", "db.example", &["*"])],
            "database-operator=database-operator-users",
        ),
        (
            vec![database.clone()],
            vec![
                admin("a/db"),
                bound("a/ui", "db.example", &["databases"]),
                bound("a/pg", "db.example", &["databases/status"]),
            ],
            "pg=pg",
        ),
        (
            vec![database],
            vec![admin("tools/operator"), admin("ci/deployer")],
            "operator=operator",
        ),
        (
            vec![
                child_of("ReplicaSet", "apps"),
                child_of("*", "a.example"),
                child_of("A", "b\n.example"),
            ],
            vec![],
            "",
        ),
    ] {
        let (policy, text) = suggested(&objects, &rbac);
        assert_eq!(managers(&policy), expected, "{text}");
        assert!(!text.contains("exempt"), "{text}");
    }
}

#[test]
fn kinds_that_share_an_account_share_a_manager() {
    let (a, b, c) = (
        child_of("A", "x.example"),
        child_of("B", "sub.x.example"),
        child_of("C", "x.example"),
    );
    let both = [
        bound("o/one", "x.example", &["as", "bs"]),
        bound("o/other", "x.example", &["cs"]),
    ];
    let mut rbac = both.to_vec();
    rbac[0][0]["rules"][1] = json!({"apiGroups": ["x.example", "sub.x.example"], "resources": ["ases", "as", "bs"], "verbs": ["*"]});
    for (objects, expected) in [
        (vec![a.clone(), b.clone()], vec!["*.x.example"]),
        (vec![a.clone(), a, b, c], vec!["A.x.example", "C.x.example"]),
    ] {
        let (policy, text) = suggested(&objects, &rbac);
        let claims = policy["spec"]["managers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| &one["claim"]["controller"]);
        assert_eq!(claims.collect::<Vec<_>>(), expected, "{text}");
    }
    let many: Vec<_> = (0..40)
        .map(|number| child_of(&format!("K{number}"), "x.example"))
        .collect();
    assert!(suggested(&many, &[]).1.contains("the policy is full"));
}

#[test]
fn only_a_tool_that_programs_embed_gains_their_names() {
    let objects = [
        "terraform-provider-helm_v3.1.2",
        "kubectl-create",
        "helm-controller",
        "*",
    ]
    .map(released_by);
    let (policy, text) = suggested(
        &[&objects[..], &[applied(bare(), "copier", &marks("apps"))]].concat(),
        &[],
    );
    assert_eq!(managers(&policy), "helm=helm-users");
    assert_eq!(
        policy["spec"]["managers"][0]["fieldManagers"],
        json!(["helm", "terraform-provider-helm_v*"])
    );
    assert!(
        text.contains(r#"Tracking metadata of flux was written as "copier""#),
        "{text}"
    );
}

#[test]
fn an_account_that_runs_two_tools_is_a_subject_of_both() {
    let objects = [
        released_by("terraform-provider-helm_v3.1.2"),
        written_by("Terraform"),
    ];
    let (policy, _) = suggested(&objects, &[admin("ci/tofu")]);
    assert_eq!(managers(&policy), "helm=tofu terraform=tofu");
}

#[test]
fn a_controller_impersonates_what_each_object_names_or_else_its_default() {
    let pod = json!({"serviceAccountName": "own", "containers": [{"args": ["--default-service-account=usual"]}]});
    let deployment = json!({"metadata": {"namespace": "f"}, "spec": {"template": {"spec": pod}}});
    let objects = [
        json!({"serviceAccountName": "named"}),
        json!({}),
        json!({"serviceAccountName": "far", "kubeConfig": {}}),
    ]
    .map(|spec| json!({"metadata": {"namespace": "team"}, "spec": spec}));
    let names = |rbac: &[Value]| -> Vec<_> {
        let found = Rights::new(rbac).impersonated(std::slice::from_ref(&deployment), &objects);
        found.into_iter().map(|one| one.name).collect()
    };
    assert_eq!(names(&admin("f/own")), ["own", "named", "usual"]);
    assert_eq!(names(&[]), ["named"]);
}

#[test]
fn a_claim_is_drafted_for_each_program_that_can_have_one() {
    let rbac = [
        admin("ops/quota-maker"),
        admin("ci/deployer"),
        admin("ci/ship"),
    ];
    for (names, expected, phrase) in [
        (
            vec!["quota-maker"],
            "quota-maker=quota-maker",
            r#""quota-maker" made 1 object"#,
        ),
        (
            vec!["Ship It_v1.2", "Ship It_v1.3"],
            "ship-it=ship",
            r#"fieldManagers: ["Ship It_v*"]"#,
        ),
        (
            vec!["gen-0a1b2c3d", "gen-9f8e7d6c"],
            "",
            r#""gen-*" made 2 objects"#,
        ),
        (
            vec!["\n#ü"],
            "",
            "#   - {name: program-1, claim: {byFieldManager: true}",
        ),
        (
            vec!["kubectl-create", "kube-controller-manager", "tenure"],
            "",
            "no managers yet",
        ),
        (vec!["manager"], "", "many programs write under that name"),
        (vec!["helm", "*", "k*l"], "", "would clash"),
    ] {
        let (policy, text) = suggested(
            &names.into_iter().map(written_by).collect::<Vec<_>>(),
            &rbac,
        );
        assert!(
            managers(&policy) == expected && text.contains(phrase),
            "{text}"
        );
    }
    let many: Vec<_> = (0..40)
        .map(|number| written_by(&format!("maker-{number}")))
        .collect();
    assert!(suggested(&many, &rbac).1.contains("the policy is full"));
}

/// `PLURAL.GROUP`, whose kind is its plural. Those of upbound.io are Crossplane's.
fn catalog_of(names: &[String]) -> Catalog {
    let lists = names.iter().map(|name| {
        let (plural, group) = name.split_once('.').unwrap();
        let categories = Vec::from_iter(group.ends_with("upbound.io").then_some("managed"));
        let resource = json!({"name": plural, "singularName": "", "kind": plural, "namespaced": true,
            "verbs": ["list"], "categories": categories});
        serde_json::from_value(json!({"groupVersion": format!("{group}/v1"), "resources": [resource]})).unwrap()
    });
    Catalog::of(lists, Vec::new())
}

/// What is suggested where `served` are served. The text must say the same.
fn objects_suggested(
    served: &[String],
    objects: &[(&str, Value)],
    rbac: &[[Value; 2]],
) -> (Vec<Value>, String) {
    let found = objects.iter().map(|(name, object)| {
        let (resource, group) = name.split_once('.').unwrap_or((name, ""));
        let target = Target {
            group: group.into(),
            resource: resource.into(),
            ..Target::default()
        };
        (target, object)
    });
    let proposal = propose(found, rbac, &[], &[], &catalog_of(served));
    let text = proposal.to_yaml().join("\n");
    assert_eq!(
        documents::parse(&text).unwrap(),
        proposal.objects(),
        "{text}"
    );
    PolicySet::default()
        .read("suggested", &proposal.policy().to_string())
        .unwrap();
    (proposal.objects(), text)
}

fn protected(policy: &Value) -> Vec<&str> {
    let items = policy["spec"]["deletions"]["protect"].as_array().unwrap();
    let resources = items
        .iter()
        .flat_map(|item| item["resources"].as_array().unwrap());
    resources.map(|name| name.as_str().unwrap()).collect()
}

fn owned(api_version: &str, kind: &str, owners: &[(&str, &str)]) -> Value {
    let references: Vec<_> = owners
        .iter()
        .map(|(api_version, kind)| json!({"apiVersion": api_version, "kind": kind, "name": "x"}))
        .collect();
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x", "ownerReferences": references}})
}

#[test]
fn cloud_resources_are_protected_and_their_controllers_bookkeeping_is_not() {
    let wanted = [
        "dbinstances.rds.services.k8s.aws",
        "resourcegroups.resources.azure.com",
        "clusters.cluster.x-k8s.io",
        "sqlinstances.sql.cnrm.cloud.google.com",
        "buckets.s3.aws.upbound.io",
    ];
    let others = [
        "fieldexports.services.k8s.aws",
        "configconnectors.core.cnrm.cloud.google.com",
        "controllerresources.customize.core.cnrm.cloud.google.com",
        "nodenetworkconfigs.acn.azure.com",
        "nginxingresscontrollers.approuting.kubernetes.azure.com",
        "installedresourcedefinitions.serviceoperator.azure.com",
        "machines.cluster.x-k8s.io",
        "clusters.postgresql.cnpg.io",
    ];
    let served: Vec<_> = wanted
        .iter()
        .chain(&others)
        .map(ToString::to_string)
        .collect();
    let (objects, text) = objects_suggested(&served, &[], &[]);
    assert_eq!(protected(&objects[0])[1..], wanted, "{text}");
    assert_eq!(objects[1]["rules"].as_array().unwrap().len(), wanted.len());
    assert!(
        text.contains("\n  # contact: \"#platform-oncall\"\n"),
        "{text}"
    );
    assert_eq!(
        objects_suggested(&others.map(str::to_owned), &[], &[])
            .0
            .len(),
        1
    );
}

#[test]
fn of_a_thousand_kinds_those_in_use_are_protected() {
    let served: Vec<_> = (0..1000)
        .map(|number| format!("k{number}.aws.upbound.io"))
        .collect();
    let in_use: Vec<_> = (0..300)
        .map(|number| {
            (
                &*served[number],
                owned("aws.upbound.io/v1", &format!("k{number}"), &[]),
            )
        })
        .collect();
    let (objects, text) = objects_suggested(&served, &in_use, &[]);
    assert_eq!(protected(&objects[0]).len(), 301);
    let first = &objects[0]["spec"]["deletions"]["protect"][1]["resources"];
    assert_eq!(first.as_array().unwrap().len(), 256);
    assert!(text.contains("700 kinds of Crossplane"), "{text}");
}

#[test]
fn the_role_has_held_kinds_and_the_owners_above_a_volume() {
    let served = ["dbs", "stacks", "toys", "helds"].map(|name| format!("{name}.a.example"));
    let objects = [
        (
            "persistentvolumeclaims",
            owned("v1", "PersistentVolumeClaim", &[("apps/v1", "StatefulSet")]),
        ),
        (
            "statefulsets.apps",
            owned("apps/v1", "StatefulSet", &[("a.example/v1", "dbs")]),
        ),
        (
            "dbs.a.example",
            owned(
                "a.example/v1",
                "dbs",
                &[("a.example/v1", "stacks"), ("a.example/v1", "dbs")],
            ),
        ),
        (
            "secrets",
            owned("v1", "Secret", &[("a.example/v1", "toys")]),
        ),
        ("helds.a.example", held(&json!({}))),
    ];
    let (objects, text) = objects_suggested(&served, &objects, &[]);
    let rule = json!({"apiGroups": ["a.example"], "resources": ["dbs", "helds", "stacks"], "verbs": ["list", "watch"]});
    assert_eq!(objects[1]["rules"], json!([rule]), "{text}");
}

#[test]
fn a_provisioner_leaves_people_the_fields_that_save_a_disk() {
    let rbac = [admin("disks/csi-provisioner")];
    for disk in [written_by("csi-provisioner"), child_of("Pool", "a.example")] {
        let (objects, text) = objects_suggested(&[], &[("persistentvolumes", disk.clone())], &rbac);
        let rules = &objects[0]["spec"]["fields"];
        assert_eq!(
            rules[0]["path"], "spec.persistentVolumeReclaimPolicy",
            "{text}"
        );
        assert_eq!(rules[1]["path"], "spec.claimRef");
        let (objects, _) = objects_suggested(&[], &[("configmaps", disk)], &rbac);
        assert_eq!(objects[0]["spec"]["fields"], Value::Null);
    }
}
