//! The flags of the commands that read the history of one cluster or of several.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use jiff::SignedDuration;
use kube::Client;
use kube::config::Kubeconfig;

use super::kube::{KubeFlags, own_namespace};
use crate::k8s::has_code;
use crate::records::store::{History, HistoryStore};

#[derive(Args, Debug)]
#[command(next_help_heading = "Clusters")]
pub(crate) struct FleetFlags {
    /// The kubeconfig file [default: as for kubectl]
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "files")]
    context: Vec<String>,
    /// Every context of the kubeconfig
    #[arg(long, conflicts_with_all = ["context", "files"])]
    all_contexts: bool,
    /// The namespace that Tenure runs in [default: looked up, else tenure-system]
    #[arg(long, value_name = "NS", conflicts_with = "files")]
    tenure_namespace: Option<String>,
    /// How long to wait for each answer of an API server; 0s for no limit
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = super::arguments::duration)]
    request_timeout: SignedDuration,
}

impl FleetFlags {
    /// Whether the user asked for a cluster.
    pub(crate) fn is_explicit(&self) -> bool {
        self.kubeconfig.is_some()
            || !self.context.is_empty()
            || self.all_contexts
            || self.tenure_namespace.is_some()
    }

    pub(crate) fn members(&self) -> Result<Vec<Member>> {
        let config = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        if !self.all_contexts && self.context.is_empty() {
            let current = config.ok().and_then(|config| config.current_context);
            let name = current.as_deref().unwrap_or("the cluster");
            return Ok(vec![self.member(name, None)]);
        }
        let contexts: BTreeSet<_> = if self.all_contexts {
            let config = config.context("cannot read the kubeconfig")?;
            config
                .contexts
                .into_iter()
                .map(|context| context.name)
                .collect()
        } else {
            self.context.iter().cloned().collect()
        };
        ensure!(!contexts.is_empty(), "the kubeconfig has no context");
        let members = contexts
            .iter()
            .map(|context| self.member(context, Some(context.clone())));
        Ok(members.collect())
    }

    fn member(&self, name: &str, context: Option<String>) -> Member {
        Member {
            name: name.to_owned(),
            kube: KubeFlags::of_context(self.kubeconfig.clone(), context, self.request_timeout),
            tenure_namespace: self.tenure_namespace.clone(),
        }
    }
}

/// One cluster that was asked for.
#[derive(Clone)]
pub(crate) struct Member {
    /// Its context.
    pub(crate) name: String,
    pub(crate) kube: KubeFlags,
    tenure_namespace: Option<String>,
}

impl Member {
    /// A client, and the namespace that Tenure runs in.
    pub(crate) async fn connect(&self) -> Result<(Client, String)> {
        let client = self.kube.client().await?;
        let namespace = match &self.tenure_namespace {
            Some(given) => given.clone(),
            None => own_namespace(&client).await,
        };
        Ok((client, namespace))
    }
}

/// A cluster's history, as it was last read.
pub(crate) struct Remote {
    pub(crate) member: Member,
    pub(crate) history: History,
    /// With Tenure's namespace. It is dropped after a failure, since a client that met silence fails from then on.
    connection: Option<(Client, String)>,
}

impl Remote {
    pub(crate) fn new(member: Member) -> Self {
        Self {
            member,
            history: History::default(),
            connection: None,
        }
    }

    pub(crate) async fn refresh(&mut self) -> Result<()> {
        let (client, namespace) = match self.connection.take() {
            Some(connection) => connection,
            None => self.member.connect().await?,
        };
        let store = HistoryStore::within(&client, &namespace);
        let read = if self.history.pages.is_empty() {
            store.read().await
        } else {
            store.read_again(&self.history).await
        };
        match read {
            Ok(history) => {
                self.connection = Some((client, namespace.clone()));
                self.history = history;
            }
            Err(error) if has_code(&error, 403) => {
                // A refusal is an answer, so that connection is still good.
                self.connection = Some((client, namespace.clone()));
                bail!(
                    "you may not read the history; \
                     ask for the Role tenure-auditor in namespace {namespace}"
                );
            }
            Err(error) => return Err(error.into()),
        }
        ensure!(
            !self.history.pages.is_empty() || !self.history.unreadable.is_empty(),
            "there is no history in namespace {namespace}; \
             `tenure doctor` says whether Tenure runs there"
        );
        Ok(())
    }
}
