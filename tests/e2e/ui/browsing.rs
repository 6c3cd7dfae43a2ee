//! The pages in Chromium, against a real API server.

use serde_json::{Value, json};

use super::{DOWNSCALER, earlier_days, edit, guarding, scaled, show_the_pods_as_ready, start_ui};
use crate::lab::objects::{APPS, HPA, cfg, config_map, service, volume, web};
use crate::lab::{Api, Browser, Cluster, eventually, run};

const MARKUP: &str =
    r#"<img src=x onerror="document.title='owned'"></td><script>document.title='owned'</script>"#;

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

    let mut earlier: Vec<_> = [50, 22, 21, 20, 9, 8]
        .map(|hours| (hours, scaled(DOWNSCALER, "staging")))
        .into();
    earlier.extend([
        (200, scaled(DOWNSCALER, "blog")),
        (5, scaled("bob", "blog")),
    ]);
    cluster.install();
    show_the_pods_as_ready(cluster);
    earlier_days(cluster, jiff::Timestamp::now(), &earlier);
    cluster
        .admin()
        .create(&guarding("trial", "Warn", &["blog", "staging"]))
        .allowed();
}

#[test]
#[ignore = "needs chromium on PATH; .ci/run installs it and runs this"]
fn a_person_follows_links_filters_and_sees_a_refusal_arrive() {
    let cluster = Cluster::uncached();
    let start = || start_ui(&cluster, &[]);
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
    browser.sees("#readiness", &["blog Too early", "shop Enforced"]);
    browser.sees("#latest", &["persistentvolumeclaims/data"]);
    browser.sees("#health", &["Working", "2 replicas serving"]);
    browser.look("overview");
    browser.follow(".tiles", "1 fight");
    browser.sees("#fights", &[DOWNSCALER, "onConflict: Share"]);

    holders(&mut browser);
    a_refusal_arrives(&mut browser, &shop);
    unlocks_and_markup(&mut browser, &shop);
    a_deletion_under_warn(&mut browser, &cluster.within("blog"));
    for page in ["", "holders", "decisions", "unlocks"] {
        browser.open(&format!("{}{page}", ui.address));
        browser.finds_what_each_number_counts();
    }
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
        &[
            "13 held 10 guarded",
            "1 drifted",
            &format!("legacy {APPS} 3 0 0 1 0 4"),
        ],
    );
    browser.look("holders");
    browser.follow(".tiles", "drifted");
    browser.sees(
        "#objects",
        &["configmaps/cfg legacy", "Drift: data.a by kubectl-edit"],
    );
    browser.follow("#objects", "configmaps/cfg");
    browser.sees("#drift", &["data.a kubectl-edit"]);
    browser.follow("nav", "Holders");
    browser.enter("name", "deploy/we ");
    browser.sees("#objects", &["deployments.apps/web blog"]);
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
    browser.enter("user", "ops/downscaler");
    browser.sees("#totals", &["7 writes recorded", "1 fight"]);
    browser.enter("user", APPS);
    browser.sees("#totals", &["0 writes recorded", "1 fight"]);
    browser.go_back();
    let in_the_form = browser.evaluate("document.querySelector('[name=user]').value");
    assert_eq!(in_the_form, "ops/downscaler");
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

fn a_deletion_under_warn(browser: &mut Browser, blog: &Api<'_>) {
    blog.by("bob").delete("services/web").warned(&["[Claimed]"]);
    browser.follow("nav", "Decisions");
    browser.enter("name", "svc/web");
    browser.sees("#records", &["Deleted", "Enforce would have refused"]);
    browser.follow("#records", "services/web");
    browser.sees(
        "#deleted",
        &["Deleted by bob", "Enforce would have refused that"],
    );
    assert_eq!(browser.text("#advice"), "");
    browser.look("deleted");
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
    browser.sees(
        "#open",
        &[
            MARKUP,
            "configmaps named cfg",
            "for the policy's breakGlass subjects",
            "keeps edits",
        ],
    );
    browser.sees("#exception-changes", &["load-tests"]);
    browser.sees(
        "#exceptions",
        &["load-tests", "production", &format!("{MARKUP} 0")],
    );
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
