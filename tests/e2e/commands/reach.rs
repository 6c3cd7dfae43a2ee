//! What the commands that reach a cluster share: a timeout, and finding Tenure.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::lab::objects::{cfg, flux_policy, policy, with};
use crate::lab::{Certificate, Cluster, eventually, run, run_with_input, tenure};

#[test]
fn a_silent_api_server_fails_every_command() {
    // The system accepts connections to it, and nobody answers them.
    let (silent, folder) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let self_signed = BASE64_STANDARD.encode(Certificate::new(folder.path(), "own").pem);
    let (server, path) = (
        format!("https://{}", silent.local_addr().unwrap()),
        folder.path().join("kubeconfig"),
    );
    for (cluster, commands) in [
        (
            json!({"server": server, "insecure-skip-tls-verify": true}),
            &["scan"][..],
        ),
        (
            json!({"server": server, "certificate-authority-data": self_signed}),
            &[
                "scan",
                "who cm/cfg",
                "plan -f examples/walkthrough/web/deployment.yaml --manager flux",
                "lock cm/cfg",
                "check --policy examples/policies",
                "doctor",
                "install",
                "uninstall --yes",
            ],
        ),
    ] {
        let config = json!({"current-context": "c", "clusters": [{"name": "c", "cluster": cluster}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}]});
        std::fs::write(&path, config.to_string()).unwrap();
        for command in commands {
            let (started, mut tenure) = (
                Instant::now(),
                tenure(&command.split(' ').collect::<Vec<_>>()),
            );
            run(tenure
                .args(["--request-timeout=200ms", "--kubeconfig"])
                .arg(&path))
            .ended(2)
            .says(&["the API server cannot be reached (no answer within 200ms)"]);
            assert!(started.elapsed() < Duration::from_secs(9), "{command}");
        }
    }
}

#[test]
fn tenures_namespace_is_found_and_an_api_that_is_down_is_named() {
    let cluster = Cluster::start();
    let [own, usual] = ["platform", "tenure-system"].map(|name| cluster.namespace(name));
    run(&mut own.tenure(&["install"])).succeeded();
    own.apply("lab", &flux_policy()).allowed();
    for (api, policies) in [(&own, json!([])), (&usual, json!(["gitops"]))] {
        api.flux(&cfg()).allowed();
        assert_eq!(
            run(&mut api.tenure(&["who", "cm/cfg", "-o", "json"]))
                .succeeded()
                .json()["policies"],
            policies
        );
    }
    cluster
        .admin()
        .flux(&crate::lab::objects::namespace("shop"))
        .allowed();
    run(cluster.command(env!("CARGO_BIN_EXE_tenure")).arg("scan"))
        .succeeded()
        .says(&["- namespaces flux:"]);
    let doctor = run(cluster
        .command(env!("CARGO_BIN_EXE_tenure"))
        .args(["doctor", "-o", "json"]));
    assert_eq!(doctor.ended(1).json()["namespace"], "platform");

    // Its Service does not exist, so the API server calls nothing.
    let down = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.down.example"},
        "spec": {"group": "down.example", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
            "service": {"namespace": "default", "name": "gone"}}});
    own.send(
        "POST",
        "/apis/apiregistration.k8s.io/v1/apiservices",
        "json",
        &down,
    )
    .allowed();
    let who = |target| run(&mut own.tenure(&["who", target])).ended(2);
    eventually("the API to be listed", || {
        who("things/a")
            .err
            .contains("does not answer: down.example/v1")
    });
    who("things.down.example/a").says(&["does not answer: down.example/v1"]);
    who("things.example.com/a").says(&["has no resource type"]);
    let naming_it = policy(
        "p",
        &json!({"match": {"resources": ["things.down.example"]}}),
    )
    .to_string();
    run_with_input(
        &mut own.tenure(&["check", "--policy", "-", "--context", "lab"]),
        naming_it,
    )
    .succeeded()
    .says(&["warning:", "the API down.example/v1 does not answer"]);
}

#[test]
fn what_may_not_be_read_is_never_a_no() {
    let space = Cluster::shared().namespace("blind");
    space.flux(&cfg()).passed();
    run(&mut space.kubectl(&[
        "create",
        "role",
        "r",
        "--verb=get,list",
        "--resource=configmaps",
    ]))
    .succeeded();
    run(&mut space.kubectl(&[
        "create",
        "rolebinding",
        "r",
        "--role=r",
        "--serviceaccount=blind:dev",
    ]))
    .succeeded();
    let kubeconfig = Cluster::shared().account("blind", "dev").kubeconfig;
    let dev = |command: &str, input: &str| {
        let mut tenure = tenure(&command.split(' ').collect::<Vec<_>>());
        run_with_input(
            tenure
                .args(["-n", "blind", "--kubeconfig"])
                .arg(&kubeconfig),
            input,
        )
    };
    eventually("the role", || dev("who cm/cfg", "").code == Some(0));

    let who = dev("who cm/cfg --as=alice", "")
        .says(&["# policy: not known", "whose deletion of it is not known"]);
    assert!(
        !who.out.contains("none guards it") && !who.out.contains("allowed"),
        "{}",
        who.out
    );
    assert!(dev("who cm/cfg -o json", "").json()["policies"].is_null());
    dev("scan cm", "")
        .succeeded()
        .says(&["/apps 1 not known", "This is incomplete"]);
    dev("scan --suggest", "").succeeded().says(&[
        "name: blind-suggested",
        "could not be read",
        "stays Hold",
    ]);
    dev("plan -f- --manager=flux", &cfg().to_string())
        .ended(2)
        .says(&["as far as is known", "plan is incomplete"]);
    dev("plan -f- --manager=ci", &cfg().to_string())
        .ended(2)
        .says(&["you may not list the cluster's policies"]);

    let spec = json!({"mode": "Enforce", "match": {"namespaceSelector": {"matchLabels": {"env": "prod"}}}});
    let selecting = with(&flux_policy(), &json!({"spec": spec})).to_string();
    dev("who cm/cfg --as=alice --policy=-", &selecting).says(&[
        r#"a: "1" # not known: held by"#,
        "open Unlocks and pending moves could not be read",
        "kustomizations could not be read",
    ]);
    dev("scan cm --policy=-", &selecting).says(&["/apps 1 not known"]);
}

/// Serves one connection, for the user `me` with the password `p@ss`.
async fn be_a_socks_proxy(mut client: tokio::net::TcpStream) -> std::io::Result<()> {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let (mut greeting, mut login, mut request) = ([0; 3], [0; 9], [0; 10]);
    client.read_exact(&mut greeting).await?;
    client.write_all(&[5, 2]).await?;
    client.read_exact(&mut login).await?;
    assert_eq!(&login, b"\x01\x02me\x04p@ss");
    client.write_all(&[1, 0]).await?;
    client.read_exact(&mut request).await?;
    let port = u16::from_be_bytes([request[8], request[9]]);
    let mut server = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

#[test]
fn a_socks_proxy_in_the_kubeconfig_is_used_with_its_password() {
    let (cluster, runtime) = (Cluster::shared(), tokio::runtime::Runtime::new().unwrap());
    cluster.namespace("socks").flux(&cfg()).allowed();
    let proxy = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let mut config: serde_json::Value =
        serde_json::from_slice(&std::fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["proxy-url"] =
        format!("socks5://me:p%40ss@{}", proxy.local_addr().unwrap()).into();
    let path = cluster.file("socks.kubeconfig");
    std::fs::write(&path, config.to_string()).unwrap();
    runtime.spawn(async move {
        while let Ok((client, _)) = proxy.accept().await {
            tokio::spawn(be_a_socks_proxy(client));
        }
    });
    let who = || run(tenure(&["who", "cm/cfg", "-n", "socks", "--kubeconfig"]).arg(&path));
    who().succeeded().says(&["flux"]);
    drop(runtime);
    who().ended(2);
}
