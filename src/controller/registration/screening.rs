//! Finding the policies with which the API server accepts the registration, so that one cannot
//! break the others'.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::Value;

use super::configuration::size_of;
use super::live::LiveRegistration;
use super::webhooks::Setting;
use crate::ownership::{Policy, PolicySet};

type PoliciesByName = BTreeMap<String, Arc<Policy>>;

/// What the API server has said of the policies so far. It outlasts a search that is cut short.
#[derive(Clone, Default)]
pub(crate) struct Screening {
    /// A policy whose latest version is refused stays here in the version that was accepted.
    accepted: PoliciesByName,
    /// Each with the API server's reason.
    refused: Vec<(Arc<Policy>, String)>,
}

fn webhooks(setting: &Setting, policies: &PoliciesByName) -> [Vec<Value>; 2] {
    setting.webhooks(&policies.values().map(Arc::as_ref).collect::<Vec<_>>())
}

async fn refusal(
    live: &LiveRegistration,
    setting: &Setting,
    policies: &PoliciesByName,
) -> Result<Option<String>> {
    for (configuration, webhooks) in live.both().into_iter().zip(webhooks(setting, policies)) {
        if let Some(cause) = configuration.refusal(&webhooks).await? {
            return Ok(Some(shortened(&setting.token.hidden_in(&cause))));
        }
    }
    Ok(None)
}

/// The API server quotes the whole value between naming a field and saying what is wrong with it.
fn shortened(cause: &str) -> String {
    const KEPT: usize = 200;
    let start = cause.floor_char_boundary(KEPT);
    let end = cause.floor_char_boundary(cause.len().saturating_sub(KEPT));
    match (cause.get(..start), cause.get(end..)) {
        (Some(head), Some(tail)) if start < end => format!("{head} … {tail}"),
        _ => cause.to_owned(),
    }
}

impl Screening {
    pub(crate) fn accepted(&self, name: &str) -> Option<&Policy> {
        self.accepted.get(name).map(Arc::as_ref)
    }

    pub(crate) fn refused(&self) -> impl Iterator<Item = (&Policy, &str)> {
        self.refused
            .iter()
            .map(|(policy, cause)| (&**policy, &**cause))
    }

    pub(super) fn webhooks(&self, setting: &Setting) -> [Vec<Value>; 2] {
        webhooks(setting, &self.accepted)
    }

    /// For a change of the policies, which may have made room for one that was refused.
    pub(super) fn restart(&mut self, policies: &PolicySet) {
        self.refused.clear();
        self.accepted
            .retain(|name, _| policies.iter().any(|policy| policy.name == *name));
    }

    /// Whether this very version of the policy has been accepted or refused.
    fn is_decided(&self, policy: &Arc<Policy>) -> bool {
        let accepted = self.accepted.get(&policy.name);
        accepted.is_some_and(|accepted| Arc::ptr_eq(accepted, policy))
            || self
                .refused
                .iter()
                .any(|(refused, _)| Arc::ptr_eq(refused, policy))
    }

    fn undecided(&self, policies: &PolicySet) -> Vec<Arc<Policy>> {
        policies
            .shared()
            .iter()
            .filter(|policy| !self.is_decided(policy))
            .cloned()
            .collect()
    }

    /// Accepts all of `batch`, or gives the reason why not.
    async fn try_with(
        &mut self,
        live: &LiveRegistration,
        setting: &Setting,
        batch: &[Arc<Policy>],
    ) -> Result<Option<String>> {
        let mut trial = self.accepted.clone();
        for policy in batch {
            trial.insert(policy.name.clone(), Arc::clone(policy));
        }
        let cause = refusal(live, setting, &trial).await?;
        if cause.is_none() {
            self.accepted = trial;
        }
        Ok(cause)
    }

    /// Decides on each policy by dry runs. That takes one if all is well, and otherwise halves the
    /// list.
    pub(super) async fn run(
        &mut self,
        live: &LiveRegistration,
        setting: &Setting,
        policies: &PolicySet,
    ) -> Result<()> {
        let undecided = self.undecided(policies);
        if self.try_with(live, setting, &undecided).await?.is_none() {
            return Ok(());
        }
        if let Some(cause) = refusal(live, setting, &PoliciesByName::new()).await? {
            bail!("the API server refuses them whatever the policies: {cause}");
        }
        if refusal(live, setting, &self.accepted).await?.is_some() {
            self.accepted.clear();
        }
        // Where there is no room for all, the largest are left out.
        let mut undecided = self.undecided(policies);
        undecided.sort_by_cached_key(|policy| size_of(&setting.webhooks(&[policy]).concat()));
        self.bisect(live, setting, &undecided).await
    }

    /// Halves each batch that is refused until a single policy is to blame. Earlier policies are
    /// tried first.
    async fn bisect(
        &mut self,
        live: &LiveRegistration,
        setting: &Setting,
        undecided: &[Arc<Policy>],
    ) -> Result<()> {
        let mut batches = vec![undecided];
        while let Some(batch) = batches.pop() {
            let Some(cause) = self.try_with(live, setting, batch).await? else {
                continue;
            };
            match batch {
                [] => {}
                [policy] => {
                    tracing::error!(
                        policy = policy.name,
                        cause,
                        "cannot register this policy; the others stay in force"
                    );
                    self.refused.push((Arc::clone(policy), cause));
                }
                _ => {
                    let (first, second) = batch.split_at(batch.len() / 2);
                    batches.extend([second, first]);
                }
            }
        }
        Ok(())
    }
}
