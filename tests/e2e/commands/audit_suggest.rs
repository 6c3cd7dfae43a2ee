//! `tenure audit --suggest`

use std::fs;

use serde_json::json;

use crate::lab::objects::{cfg, config_map, flux_policy, in_kustomization, web, with};
use crate::lab::{Cluster, eventually, run, run_with_input, shipped, tenure};

#[test]
fn the_suggested_policy_lets_the_controllers_through_and_nobody_else() {
    let (cluster, replica) = Cluster::uncached().with_tenure();
    cluster.adopt(&with(&flux_policy(), &json!({"spec": {"mode": "Audit"}})));
    let account = |name| format!("system:serviceaccount:ops:{name}");
    let work = |namespace| {
        let shop = cluster.namespace(namespace);
        for object in [
            config_map("cfg", &json!({"ca.crt": "1", "a": "1"})),
            config_map("old", &json!({})),
            web("app:1"),
        ] {
            shop.flux(&object).passed();
        }
        shop.by(&account("injector"))
            .patch("configmaps/cfg", &json!({"data": {"ca.crt": "2"}}))
            .passed();
        shop.by(&account("downscaler"))
            .scale("deployments/web", "downscaler", 0)
            .passed();
        shop.by(&account("janitor"))
            .delete("configmaps/old")
            .passed();
        let tenants = in_kustomization(
            "tenant",
            &with(&cfg(), &json!({"metadata": {"name": "tenants"}})),
        );
        shop.by(&account("tenant"))
            .apply("kustomize-controller", &tenants)
            .passed();
        shop
    };
    // Three namespaces show a habit, so the rules reach a fourth.
    work("first");
    work("second");
    work("before")
        .by("alice")
        .patch("configmaps/cfg", &json!({"data": {"a": "2"}}))
        .passed();
    replica.record(&json!({"user": "alice"}));

    let admin = cluster.admin();
    let stored = run(&mut admin.kubectl(&["get", "ownershippolicy", "gitops", "-o", "yaml"]))
        .succeeded()
        .out;
    let suggest = |flags: &[&str]| {
        run_with_input(
            tenure(&["audit", "--suggest"])
                .args(flags)
                .arg(replica.file("audit.jsonl")),
            &stored,
        )
        .succeeded()
    };
    let dry_run = ["apply", "--dry-run=server", "-f", "-"];
    run_with_input(&mut admin.kubectl(&dry_run), suggest(&[]).out)
        .succeeded()
        .says(&["gitops-additions created"]);
    let merged = suggest(&["--policy=-"]).says(&["People stay refused"]).out;
    run_with_input(
        &mut admin.kubectl(&["apply", "-f", "-"]),
        merged.replace("mode: Audit", "mode: Enforce"),
    )
    .succeeded();

    let before = cluster.within("before");
    eventually("the policy to be enforced", || {
        before.flux(&config_map("probe", &json!({}))).passed();
        !before.by("alice").delete("configmaps/probe").is_allowed()
    });
    let shop = work("after");
    for user in ["alice", &account("injector")] {
        shop.by(user)
            .patch("configmaps/cfg", &json!({"data": {"a": "2"}}))
            .denied(&["data.a"]);
    }
    shop.by(&account("downscaler"))
        .delete("deployments/web")
        .denied(&["Claimed"]);
}

#[test]
fn the_docs_show_what_it_prints() {
    let suggest = || {
        tenure(&[
            "audit",
            "examples/audit/decisions.jsonl",
            "-n",
            "staging",
            "--suggest",
            "--policy",
        ])
    };
    let printed = run(suggest().arg("examples/audit/staging.yaml"))
        .succeeded()
        .out;
    assert!(
        fs::read_to_string(shipped("docs/audit.md"))
            .unwrap()
            .contains(&printed),
        "{printed}"
    );
    let policy = run(suggest().args(["examples/audit/staging.yaml", "-o", "json"]))
        .succeeded()
        .json();
    assert_eq!(
        policy["spec"]["fields"][0]["subjects"][0]["name"],
        "downscaler"
    );

    run(suggest().arg("staging"))
        .ended(2)
        .says(&["--policy names a file", "cannot read staging"]);
    run(suggest().arg("examples/policies/flux.yaml"))
        .succeeded()
        .says(&[r#"policy "staging" are left out"#]);
    run(&mut tenure(&["audit", "--suggest", "--policy=-"]))
        .ended(2)
        .says(&["cannot both come from standard input"]);
}

#[test]
fn one_write_makes_a_narrow_rule_and_a_refused_deletion_gets_an_answer() {
    let (cluster, replica) = Cluster::uncached().with_tenure();
    // No controller fills the role `view` here.
    let binding = "create clusterrolebinding sees --clusterrole=cluster-admin --serviceaccount=tenure-system:tenure";
    run(&mut cluster
        .admin()
        .kubectl(&binding.split(' ').collect::<Vec<_>>()))
    .succeeded();
    let deletions = json!({"protect": [{"resources": ["configmaps"], "names": ["data"]}]});
    let policy = with(
        &flux_policy(),
        &json!({"spec": {"mode": "Audit", "deletions": deletions}}),
    );
    cluster.adopt(&policy);
    let shop = cluster.namespace("shop");
    for name in ["cfg", "old", "data"] {
        shop.flux(&config_map(name, &json!({"a": "1"}))).passed();
    }
    let bot = shop.by("system:serviceaccount:ops:bot");
    bot.patch("configmaps/cfg", &json!({"data": {"a": "2"}}))
        .passed();
    bot.delete("configmaps/old").passed();
    cluster
        .admin()
        .by("system:serviceaccount:ops:bot")
        .delete("namespaces/shop?dryRun=All")
        .passed();
    bot.delete("configmaps/data").passed();
    replica.record(&json!({"reason": "Protected"}));

    let file = format!("# Ask Dana first.\n{policy}\n---\n{{kind: ClusterRole}}\n");
    let mut suggest = tenure(&["audit", "--suggest", "--policy=-"]);
    let printed = run_with_input(suggest.arg(replica.file("audit.jsonl")), file)
        .succeeded()
        .says(&[
            "# Ask Dana first.",
            "match: {names: [cfg], namespaces: [shop], resources: [configmaps]}",
            "ops/bot stays refused (old in shop). No rule allows Claimed on configmaps.",
            "on configmaps (data in shop): it is protected.",
            "on namespaces (shop): protected objects would go with it.",
        ]);
    assert!(!printed.out.contains("\n  exempt:"), "{}", printed.out);
}
