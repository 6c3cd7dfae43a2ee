//! Starting, settings, routes and TLS.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use super::{Wire, hand_edit, trusting, validate_over_http2};
use crate::lab::objects::{APPS, FLUX, edit_review, flux_policy, policy, scale_review, with};
use crate::lab::{Certificate, Server, free_port, run, shipped, tenure};

#[test]
fn with_no_flags_it_makes_certificates_and_refuses_the_sample_as_the_readme_shows() {
    let server = Server::spawn(free_port(), &[], None).ready();
    let agent = Certificate {
        pem: server.read("certs/ca.crt"),
        key: String::new(),
    }
    .agent();
    let sample = fs::read(shipped("examples/reviews/hand-edit.json")).unwrap();
    let answer = agent
        .post(server.url("validate"))
        .send(sample)
        .unwrap()
        .body_mut()
        .read_to_string()
        .unwrap();
    let status = &serde_json::from_str::<serde_json::Value>(&answer).unwrap()["response"]["status"];
    assert_eq!(
        (&status["code"], &status["reason"]),
        (&json!(403), &json!("Forbidden"))
    );
    let message = status["message"].as_str().unwrap();
    assert!(
        fs::read_to_string(shipped("README.md"))
            .unwrap()
            .contains(message),
        "{message}"
    );
    server.record(&json!({"policy": "built-in", "holder": APPS}));
    assert_eq!(
        server
            .file("certs/tls.key")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

#[test]
fn a_bad_start_is_exit_2_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let helm = policy(
        "p",
        &json!({"managers": [{"name": "helm", "preset": "Helm"}]}),
    );
    for (name, text) in [
        ("p.json", &*helm.to_string()),
        ("typo.yaml", "auditLg: x"),
        ("bad.yaml", "listen: 12"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    for (flag, cause) in [
        (
            "--policy=p.json",
            "p.json: policy \"p\": spec.managers[0].subjects: Helm needs subjects",
        ),
        ("--policy=none.yaml", "cannot read none.yaml"),
        (
            "--config=typo.yaml",
            "typo.yaml: unknown setting \"auditLg\"",
        ),
        ("--config=bad.yaml", "bad.yaml: listen:"),
        ("--tls-cert=a", "--tls-cert and --tls-key go together"),
        ("--register", "--register needs"),
        ("--audit-log=no/such/folder", "cannot open the audit log"),
    ] {
        let mut serve = tenure(&[
            "serve",
            "--listen=127.0.0.1:0",
            "--admin-listen=127.0.0.1:0",
            flag,
        ]);
        run(serve.current_dir(&folder)).ended(2).says(&[cause]);
    }
}

#[test]
fn later_layers_win_then_the_environment_then_flags() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("1.yaml"),
        "\u{feff}listen: 127.0.0.1:0\r\nadminListen: 127.0.0.1:0\r\npolicy: [first]\r\n",
    )
    .unwrap();
    fs::write(
        folder.path().join("2.json"),
        r#"{"policy": ["second"], "inCluster": false}"#,
    )
    .unwrap();
    let mut serve = tenure(&["serve", "--config=1.yaml"]);
    run(serve.current_dir(&folder)).says(&["cannot read first"]);
    run(serve.arg("--config=2.json")).says(&["cannot read second"]);
    run(serve.env("TENURE_POLICY", "third")).says(&["cannot read third"]);
    run(serve.arg("--policy=fourth")).says(&["cannot read fourth"]);
}

#[test]
fn what_cannot_be_read_is_never_simply_allowed() {
    let failing = with(&flux_policy(), &json!({"spec": {"failurePolicy": "Fail"}}));
    let (open, closed) = (
        Server::start(&[flux_policy()], &[]),
        Server::start(&[failing], &[]),
    );
    let without = |key: &str| with(&hand_edit(), &json!({"request": {key: null}}));
    for body in [
        b"".to_vec(),
        b"{".to_vec(),
        b"[]".to_vec(),
        b"\xff".to_vec(),
        without("uid").to_string().into_bytes(),
    ] {
        let (status, text) = open.post("validate", &body).unwrap();
        assert!(
            status == 400 && text.starts_with("not an AdmissionReview"),
            "{text}"
        );
    }
    assert_eq!(
        open.metric(r#"tenure_requests_rejected_total{code="400"}"#),
        5
    );
    let mangled = with(
        &hand_edit(),
        &json!({"request": {"oldObject": {"metadata": {"managedFields": "x"}}}}),
    );
    for review in [
        without("oldObject"),
        without("object"),
        mangled,
        scale_review("alice"),
    ] {
        let (ignored, failed) = (open.validate(&review), closed.validate(&review));
        assert!(
            ignored["allowed"] == true && ignored["warnings"].to_string().contains("Undecided"),
            "{ignored}"
        );
        assert!(
            failed["allowed"] == false && failed["uid"] == review["request"]["uid"],
            "{failed}"
        );
    }
}

#[test]
fn mutate_never_denies_and_metrics_count_without_names() {
    let server = Server::start(&[flux_policy()], &[]);
    assert!(
        server
            .post("mutate", hand_edit().to_string().as_bytes())
            .unwrap()
            .1
            .contains(r#""allowed":true"#)
    );
    assert_eq!(server.validate(&hand_edit())["allowed"], false);
    assert_eq!(
        server.validate(&edit_review(FLUX, &json!({"a": "1"}), "a"))["allowed"],
        true
    );
    for series in [
        r#"tenure_reviews_total{route="validate",result="denied"}"#,
        r#"tenure_reviews_total{route="validate",result="uncontested"}"#,
        r#"tenure_decisions_total{policy="gitops",mode="Enforce",verdict="Deny",reason="FieldConflict"}"#,
    ] {
        assert_eq!(server.metric(series), 1, "{series}");
    }
    let (_, metrics) = server.admin("metrics").unwrap();
    assert!(!metrics.contains("alice") && !metrics.contains("shop"));
    assert_eq!(server.admin("healthz").unwrap().0, 200);
}

#[tokio::test]
async fn it_speaks_http_2() {
    let server = Server::start(&[flux_policy()], &[]);
    let review = edit_review(
        "alice",
        &json!({"a": "1", "page": "x".repeat(600_000)}),
        "a",
    );
    assert!(
        validate_over_http2(&server, &review)
            .await
            .contains("data.a")
    );
}

#[test]
fn a_client_ca_shuts_out_other_callers() {
    let folder = tempfile::tempdir().unwrap();
    let [known, unknown] = ["known", "unknown"].map(|name| Certificate::new(folder.path(), name));
    let server = Server::start(
        &[flux_policy()],
        &[
            "--client-ca",
            folder.path().join("known.crt").to_str().unwrap(),
        ],
    );
    let body = hand_edit().to_string();
    let call = |client: &Certificate| {
        let chain = vec![CertificateDer::from_pem_slice(client.pem.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(client.key.as_bytes()).unwrap();
        let config = trusting(&server.certificate.pem)
            .with_client_auth_cert(chain, key)
            .unwrap();
        Wire::with(&server, config)
            .begin(body.len(), b"")
            .finish(body.as_bytes())
    };
    assert!(call(&known).starts_with("HTTP/1.1 200"));
    assert_eq!(call(&unknown), "");
    assert!(server.post("validate", body.as_bytes()).is_err());
}

#[tokio::test]
async fn the_client_reaches_a_server_that_is_its_own_ca_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let made = [(); 2].map(|()| {
        let (mut parameters, key) = (
            rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(),
            rcgen::KeyPair::generate().unwrap(),
        );
        parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        (parameters.self_signed(&key).unwrap(), key)
    });
    let flags = [
        ("cert", made[0].0.pem()),
        ("key", made[0].1.serialize_pem()),
    ]
    .map(|(name, pem)| {
        fs::write(folder.path().join(name), pem).unwrap();
        format!("--tls-{name}={}", folder.path().join(name).display())
    });
    let server = Server::spawn(free_port(), &[&flags[0], &flags[1]], None).ready();
    for ((root, _), is_reached) in made.iter().zip([true, false]) {
        let mut config = kube::Config::new(server.url("").parse().unwrap());
        config.root_cert = Some(vec![root.der().to_vec()]);
        let error = tenure::kit::connect(config)
            .unwrap()
            .apiserver_version()
            .await
            .unwrap_err();
        assert_eq!(matches!(error, kube::Error::Api(_)), is_reached, "{error}");
    }
}
