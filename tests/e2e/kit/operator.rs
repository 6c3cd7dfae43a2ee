//! The example operator, under the example's own policy.

use serde_json::json;

use crate::lab::objects::condition;
use crate::lab::{Cluster, eventually, found, run, shipped};

#[tokio::test(flavor = "multi_thread")]
async fn a_greeting_goes_from_creation_to_ready_to_deletion_and_other_users_are_refused() {
    let (cluster, _tenure) = Cluster::start().with_controllers().with_tenure();
    let shop = cluster.namespace("shop");
    let apply = |file: &str| {
        run(shop
            .kubectl(&["apply", "-f"])
            .arg(shipped("examples/operator").join(file)))
    };
    apply("policy.yaml").succeeded();
    run(&mut shop.kubectl(&[
        "wait",
        "--for=condition=Ready",
        "ownershippolicy/greeter",
        "--timeout=90s",
    ]))
    .succeeded();
    let operator = tokio::spawn(super::greeting::run(
        shop.by("system:serviceaccount:greeter:greeter")
            .client()
            .await,
    ));

    eventually("the CRD", || apply("hello.yaml").code == Some(0));
    let ready = |status: &str| {
        found("Ready", || {
            Some(condition(&shop.get("greetings/hello"), "Ready"))
                .filter(|ready| ready["status"] == status)
        })
    };
    ready("True");
    let settings = "{\"language\":\"en\",\"port\":8080,\"text\":\"Hello, world\"}\n";
    assert_eq!(
        shop.get("configmaps/hello")["data"]["settings.json"],
        settings
    );
    assert_eq!(
        shop.get("configmaps/directory")["data"]["greetings"],
        "hello"
    );

    let alice = shop.by("alice");
    run(&mut alice.kubectl(&["set", "image", "deploy/hello", "server=other"]))
        .ended(1)
        .says(&["held by greeter"]);
    alice
        .patch("configmaps/directory", &json!({"data": {"greetings": ""}}))
        .denied(&["data.greetings"]);
    alice
        .patch(
            "configmaps/directory",
            &json!({"data": {"visitors": "alice"}}),
        )
        .passed();

    alice
        .patch(
            "greetings/hello",
            &json!({"spec": {"settings": "language: de"}}),
        )
        .passed();
    assert_eq!(
        ready("False")["message"],
        "text is required, and is missing"
    );
    alice
        .patch(
            "greetings/hello",
            &json!({"spec": {"settings": "text: Hallo", "image": "nginx:2"}}),
        )
        .passed();
    ready("True");
    assert_eq!(
        shop.get("deployments/hello")["spec"]["template"]["spec"]["containers"][0]["image"],
        "nginx:2"
    );

    alice.delete("greetings/hello").passed();
    eventually("all to go", || {
        ["greetings/hello", "deployments/hello"]
            .iter()
            .all(|target| shop.find(target).is_none())
    });
    assert_eq!(
        shop.get("configmaps/directory")["data"],
        json!({"greetings": "", "visitors": "alice"})
    );
    operator.abort();
}
