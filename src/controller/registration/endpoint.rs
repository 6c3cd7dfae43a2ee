//! Where the API server finds Tenure.

use std::net::IpAddr;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::Uri;
use serde_json::{Value, json};

use crate::install::manifests::NAME;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Endpoint {
    Service,
    Url(Uri),
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse::<Uri>() {
            Ok(url) if url.scheme_str() == Some("https") && url.query().is_none() => {
                Ok(Self::Url(url))
            }
            _ => Err("expected a URL such as https://host:8443"),
        }
    }
}

impl Endpoint {
    /// The names that the serving certificate needs.
    pub(crate) fn hosts(&self, namespace: &str) -> Vec<String> {
        let mut hosts = vec![format!("{NAME}.{namespace}.svc")];
        if let Self::Url(url) = self {
            let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
            hosts.push(match host.parse::<IpAddr>() {
                Ok(address) => address.to_string(),
                Err(_) => host.to_owned(),
            });
        }
        hosts
    }

    pub(super) fn client_config(&self, namespace: &str, path: &str, bundle: &str) -> Value {
        let bundle = BASE64_STANDARD.encode(bundle);
        match self {
            Self::Service => json!({
                "caBundle": bundle,
                "service": {"namespace": namespace, "name": NAME, "port": 443, "path": path},
            }),
            Self::Url(base) => {
                let url = format!("{}{path}", base.to_string().trim_end_matches('/'));
                json!({"caBundle": bundle, "url": url})
            }
        }
    }
}
