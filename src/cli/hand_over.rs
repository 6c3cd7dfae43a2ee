//! `tenure hand-over`

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;

use super::Finding;
use super::selection::{Change, Selection};
use crate::ownership::HAND_OVER_TO;
use crate::plan::Applier;
use crate::policy::{Preset, is_dns_label};

/// Let another manager or instance take an object over
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure hand-over deploy/web -n shop --to flux:kustomization/flux-system/infra
  tenure hand-over deploy,svc -l app=web --to argocd:shop --dry-run")]
pub(super) struct HandOver {
    /// The manager, or the one instance of it, that may claim the object
    #[arg(long, value_name = "NAME[:INSTANCE]")]
    to: String,
    #[command(flatten)]
    selection: Selection,
}

impl HandOver {
    pub(super) async fn run(self) -> Result<Finding> {
        let to = &self.to;
        let (name, instance) =
            to.split_once(':').map_or((to.as_str(), None), |(name, instance)| (name, Some(instance)));
        if !is_dns_label(name) {
            bail!("{name:?} is not a manager's name; --to takes NAME or NAME:INSTANCE");
        }
        let handing = self.selection.change(|_, standing, policies| {
            match policies.or_presets().shared().iter().find_map(|policy| Some((policy, policy.manager(name)?))) {
                Some((_, manager)) if !manager.has_marks() => bail!("{name} has no marks, so it cannot claim an object"),
                Some((policy, manager)) => _ = Applier::under(policy, manager, instance)?,
                // Without policies here, the server may have files that know the name.
                None if policies.own.len() == 0 => {}
                None => bail!("no policy has a manager {name:?}; there are: {}", policies.manager_names()),
            }
            let is_helm = policies.or_presets().iter().any(|policy| policy.manager(name).is_some_and(|manager| manager.is(Preset::Helm)));
            let helm = if is_helm { ". Helm needs --take-ownership for it" } else { "" };
            let advice = standing.claims().and_then(|claims| claims.holding()).map(|claim| {
                format!("{} holds it until {to} applies it. Let that happen before the old source drops it, or it may be pruned{helm}", claim.holder)
            });
            let patch = json!({"metadata": {"annotations": {&*HAND_OVER_TO.key: to}}});
            Ok(Change { patches: vec![patch], outcome: format!("may be taken over by {to}"), advice })
        });
        handing.await
    }
}
