//! The pages in Chromium, against a real API server.

use serde_json::{Value, json};

use super::earlier_days;
use crate::lab::objects::{APPS, HPA, cfg, config_map, policy, service, volume, web};
use crate::lab::{Api, Browser, Cluster, Ui, eventually, run};

const DOWNSCALER: &str = "system:serviceaccount:ops:downscaler";
const MARKUP: &str =
    r#"<img src=x onerror="document.title='owned'"></td><script>document.title='owned'</script>"#;

fn guarding(name: &str, mode: &str, namespaces: &[&str]) -> Value {
    let managers = [("flux", "Flux"), ("hpa", "Autoscaler")]
        .map(|(name, preset)| json!({"name": name, "preset": preset}));
    policy(
        name,
        &json!({"mode": mode, "match": {"namespaces": namespaces}, "managers": managers,
            "breakGlass": [{"kind": "User", "name": "oncall"}], "delegate": {"paths": ["spec.replicas"]},
            "deletions": {"protect": [{"resources": ["persistentvolumeclaims"]}]}}),
    )
}

fn edit(api: &Api<'_>, user: &str) -> crate::lab::Reply {
    api.by(user).patch(
        "configmaps/cfg?fieldManager=kubectl-edit",
        &json!({"data": {"a": user}}),
    )
}

/// `shop` is enforced, `blog` and `staging` have been on trial for days, and `legacy` has no
/// policy.
fn furnish(cluster: &Cluster) {
    for name in ["shop", "blog", "staging", "legacy"] {
        let space = cluster.namespace(name);
        for object in [cfg(), web("app:1"), service()] {
            space.flux(&object).passed();
        }
    }
    let (shop, legacy) = (cluster.within("shop"), cluster.within("legacy"));
    shop.flux(&volume("data")).passed();
    shop.by(HPA)
        .scale("deployments/web", "kube-controller-manager", 4)
        .passed();
    legacy
        .by("bob")
        .apply("kubectl", &config_map("notes", &json!({"a": "1"})))
        .passed();
    edit(&legacy, "bob").passed();

    let scaled = |user: &str, namespace: &str| {
        json!({"user": user, "holder": APPS, "fields": [{"path": "spec.replicas", "holder": APPS, "resolution": "Error", "taken": true}],
            "object": {"group": "apps", "resource": "deployments", "namespace": namespace, "name": "web"}})
    };
    let mut earlier: Vec<_> = [50, 22, 21, 20, 9, 8]
        .map(|hours| (hours, scaled(DOWNSCALER, "staging")))
        .into();
    earlier.extend([
        (200, scaled(DOWNSCALER, "blog")),
        (5, scaled("bob", "blog")),
    ]);
    cluster.install();
    cluster
        .within("tenure-system")
        .create(&earlier_days(&earlier))
        .allowed();
    cluster
        .admin()
        .create(&guarding("trial", "Warn", &["blog", "staging"]))
        .allowed();
}

#[test]
#[ignore = "needs chromium on PATH; .ci/run installs it and runs this"]
fn a_person_follows_links_filters_and_sees_a_refusal_arrive() {
    let cluster = Cluster::uncached();
    let start = || Ui::start(cluster.command(env!("CARGO_BIN_EXE_tenure")).arg("ui"));
    let (mut browser, ui) = (Browser::start(), start());
    browser.open(&ui.address);
    browser.sees(
        "main",
        &[
            "Not working",
            "there is no history",
            "Nothing is held in any namespace",
        ],
    );
    browser.look("empty");
    browser.open("about:blank");
    drop(ui);

    furnish(&cluster);
    let (_replica, shop) = (cluster.start_replica(), cluster.within("shop"));
    cluster.adopt(&guarding("production", "Enforce", &["shop"]));
    eventually("the guard", || {
        !shop
            .by("alice")
            .delete("persistentvolumeclaims/data")
            .is_allowed()
    });
    let ui = start();
    browser.open(&ui.address);
    browser.sees(
        "#readiness",
        &[
            "staging Not ready",
            "blog Ready",
            "legacy No policy",
            "shop Enforced",
        ],
    );
    browser.sees("#latest", &["persistentvolumeclaims/data"]);
    browser.sees("#health", &["1 replica serving"]);
    browser.look("overview");
    browser.follow("#readiness", "6");
    browser.sees("main", &["6 writes recorded", DOWNSCALER]);

    holders(&mut browser);
    a_refusal_arrives(&mut browser, &shop);
    unlocks_and_markup(&mut browser, &shop);
    assert_eq!(browser.errors, [Value::Null; 0]);
    drop(ui);
    eventually("the notice", || {
        browser.evaluate("document.getElementById('offline').hidden") == false
    });
}

fn holders(browser: &mut Browser) {
    browser.follow("nav", "Holders");
    browser.sees(
        "main",
        &["13 held", "1 drifted", &format!("legacy {APPS} 3 0 1 0 4")],
    );
    browser.look("holders");
    browser.follow(".tiles", "drifted");
    browser.sees(
        "#objects",
        &["configmaps/cfg legacy", "Drift: data.a by kubectl-edit"],
    );
    browser.follow("form", "Clear");
    browser.enter("namespace", "sh*");
    browser.follow(".tiles", "4 held");
    browser.look("held");
    browser.follow("#objects", "deployments.apps/web");
    browser.sees(
        "#fields",
        &["spec.replicas hpa", &format!(".image {APPS} declared")],
    );
}

fn a_refusal_arrives(browser: &mut Browser, shop: &Api<'_>) {
    browser.follow("nav", "Decisions");
    browser.enter("namespace", "shop");
    assert!(
        browser
            .evaluate("location.search")
            .as_str()
            .unwrap()
            .contains("namespace=shop")
    );
    assert!(!browser.text("#records").contains("downscaler"));
    browser.focus("#records", "alice");
    browser.evaluate("window.isTheSamePage = true");
    edit(shop, "carol").denied(&[APPS]);
    browser.sees("#records", &["carol"]);
    assert_eq!(
        browser.evaluate("[window.isTheSamePage, document.activeElement.textContent]"),
        json!([true, "alice"])
    );
    browser.follow("#records", "What to do");
    browser.sees(
        "#advice",
        &[
            "change it in the source of Kustomization flux-system/apps",
            "whoever is on call can run: tenure approve ",
        ],
    );
    browser.look("object");
    browser.follow("nav", "Decisions");
    browser.look("decisions");
    browser.press("Tab");
    assert_eq!(
        browser.evaluate("document.activeElement.textContent"),
        "Skip to the content"
    );
    let background = "getComputedStyle(document.body).backgroundColor";
    let light = browser.evaluate(background);
    browser.prefer("dark");
    assert_ne!(browser.evaluate(background), light);
}

fn unlocks_and_markup(browser: &mut Browser, shop: &Api<'_>) {
    browser.follow("nav", "Unlocks");
    browser.sees("main", &["None is open", "There are none"]);
    run(&mut shop
        .by("oncall")
        .tenure(&["unlock", "cm/cfg", "--keep", "--reason", MARKUP]))
    .succeeded();
    edit(shop, "oncall").warned(&["[Unlocked]"]);
    let rule = json!({"path": "spec.replicas", "onConflict": "Share"});
    let exception = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "OwnershipException",
        "metadata": {"name": "load-tests"}, "spec": {"reason": MARKUP, "fields": [rule]}});
    shop.create(&exception).allowed();
    browser.sees("#open", &[MARKUP, "keeps edits", "oncall"]);
    browser.sees("#exceptions", &["load-tests", "production", MARKUP]);
    browser.sees(".unlock", &["oncall changed configmaps/cfg -n shop data.a"]);
    browser.look("unlocks");

    let name = r#"<b onclick="x"> & 'y'"#;
    let reader = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": name}});
    shop.by(MARKUP)
        .send(
            "POST",
            "roles?fieldManager=kustomize-controller",
            "json",
            &reader,
        )
        .denied(&[]);
    browser.follow("nav", "Decisions");
    browser.sees("#records", &[MARKUP, name]);
    browser.follow("#records", MARKUP);
    browser.sees(".tiles", &["1 write recorded"]);
    browser.follow("#records", name);
    browser.sees("main", &[name, "ReservedFieldManager", MARKUP]);
    browser.look("markup");
    assert_eq!(
        browser.evaluate("document.querySelectorAll('body img, body script, [onclick]').length"),
        0
    );
}
