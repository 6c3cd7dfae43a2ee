//! One CA for all replicas, and its rotation.

use std::net::{Shutdown, TcpListener, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{VALIDATING, failing_closed};
use crate::lab::objects::{APPS, cfg};
use crate::lab::{Certificate, Cluster, Reply, Server, eventually, free_port};

fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap()
}

pub fn registered_ca(cluster: &Cluster) -> Certificate {
    Certificate {
        pem: decoded(&cluster.admin().get(VALIDATING)["webhooks"][0]["clientConfig"]["caBundle"]),
        key: String::new(),
    }
}

/// Stands in for the Service: each connection goes to the next of `ports`.
pub fn balance(ports: [u16; 2]) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (client, port) in listener.incoming().flatten().zip(ports.into_iter().cycle()) {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else {
                continue;
            };
            for (mut from, mut to) in [
                (client.try_clone().unwrap(), server.try_clone().unwrap()),
                (server, client),
            ] {
                to.set_nodelay(true).unwrap();
                std::thread::spawn(move || {
                    (
                        std::io::copy(&mut from, &mut to),
                        to.shutdown(Shutdown::Write),
                    )
                });
            }
        }
    });
    port
}

#[test]
fn two_replicas_share_one_ca_and_no_call_fails_while_it_is_replaced() {
    let cluster = Cluster::start();
    cluster.install();
    let ports = [free_port(), free_port()];
    let service = balance(ports);
    let replicas = ports
        .map(|port| cluster.replica(port, service))
        .map(Server::ready);
    cluster.adopt(&failing_closed());
    let (own, shop) = (cluster.within("tenure-system"), cluster.namespace("shop"));
    shop.flux(&cfg()).passed();
    let serve_under = |ca: &Certificate| {
        replicas
            .iter()
            .filter(|replica| ca.agent().get(replica.url("")).call().is_ok())
            .count()
    };
    assert_eq!(registered_ca(&cluster).pem.matches("BEGIN").count(), 1);

    let request = || own.annotate("secrets/tenure-tls", &json!({"tenure.dev/rotate": "1"}));
    let deletion = || own.delete("secrets/tenure-tls");
    for start_rotation in [&request as &dyn Fn() -> Reply, &deletion] {
        let old = registered_ca(&cluster);
        assert_eq!(serve_under(&old), 2);
        start_rotation().allowed();
        eventually("both replicas to leave the old CA", || {
            shop.by("alice")
                .annotate(
                    "configmaps/cfg",
                    &json!({"free": fastrand::u64(..).to_string()}),
                )
                .passed();
            shop.by("alice")
                .patch("configmaps/cfg", &json!({"data": {"a": "2"}}))
                .denied(&[APPS]);
            // The API server reuses its connections. Another one would have to make new ones.
            assert_eq!(serve_under(&registered_ca(&cluster)), 2);
            serve_under(&old) == 0
        });
    }
    assert_eq!(
        decoded(&own.get("secrets/tenure-tls")["data"]["ca.crt"]),
        registered_ca(&cluster).pem
    );
}
