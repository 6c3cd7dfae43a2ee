//! What these commands share: their flags, and taking one step on each chosen object.

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use kube::api::{Patch, PatchParams};

use super::report::Progress;
use super::selection::{Choice, Chosen, Selection};
use super::{Change, namespace_of_unlocks};
use crate::commands::shared::PolicyCoverage;
use crate::commands::shared::kube::{Cluster, KubeFlags, PolicyFlag};
use crate::commands::shared::output::{Exit, OutputFlag, note};
use crate::json::Document;
use crate::k8s::{FIELD_MANAGER, has_code};
use crate::ownership::Object;
use crate::policy::Target;
use crate::simulator::{Policies, id_of};
use crate::state::unlocks::Unlocks;
use crate::verdict::message;

/// How often a step is worked out again because the object changed meanwhile.
const RETRIES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum DryRun {
    Server,
    Client,
    None,
}

#[derive(Args, Debug)]
pub(crate) struct Flags {
    #[command(flatten)]
    selection: Selection,
    /// Have the API server and Tenure judge the write, and store nothing
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "server")]
    dry_run: Option<DryRun>,
    #[command(flatten)]
    policy: PolicyFlag,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    kube: KubeFlags,
}

impl Flags {
    pub(crate) async fn connect(&self) -> Result<Steps<'_>> {
        let cluster = self.kube.cluster().await?;
        let policies = self.policy.load(Some(&cluster)).await?;
        Ok(Steps {
            flags: self,
            cluster,
            policies,
            dry_run: self.dry_run.unwrap_or(DryRun::None),
        })
    }
}

pub(crate) struct Steps<'f> {
    flags: &'f Flags,
    pub(crate) cluster: Cluster,
    pub(crate) policies: Policies,
    pub(crate) dry_run: DryRun,
}

impl Steps<'_> {
    pub(crate) async fn choose(&self) -> Result<Choice<'_>> {
        self.flags
            .selection
            .choose(
                &self.cluster,
                &self.policies,
                self.flags.kube.namespace.as_deref(),
            )
            .await
    }

    pub(crate) fn unlocks(&self, target: &Target<'_>) -> Unlocks {
        let namespace = namespace_of_unlocks(target, &self.policies);
        Unlocks::within(
            &self.cluster.client,
            namespace,
            self.dry_run != DryRun::None,
        )
    }

    pub(crate) fn needs_an_object(&self, choice: &Choice<'_>) -> Result<()> {
        if choice.objects.is_empty() && choice.unread.is_empty() {
            bail!("{}", self.flags.selection.nothing_in(&self.cluster));
        }
        Ok(())
    }

    /// Sends the patch that `step` gives for each object, and goes on past a failure.
    pub(crate) async fn each(
        &self,
        choice: Choice<'_>,
        step: impl AsyncFn(&Chosen<'_>, &Object<'_>, &PolicyCoverage<'_, '_>) -> Result<Change>,
    ) -> Result<Exit> {
        let selection = &self.flags.selection;
        match self.needs_an_object(&choice) {
            // That is how a finished migration looks.
            Err(nothing) if selection.has_holder() => note(nothing),
            checked => checked?,
        }
        let total = selection
            .is_bulk()
            .then_some(choice.objects.len() + choice.unread.len());
        let mut report = Progress::new(
            self.flags.output.is_json(),
            self.dry_run != DryRun::None,
            total,
        );
        for chosen in choice.objects {
            let id = id_of(&chosen.object);
            let target = Target {
                namespace: id.namespace.as_str().into(),
                name: id.name.as_str().into(),
                ..chosen.served.target()
            };
            let name = message::object_arguments(&target);
            match self.take_with_retries(chosen, &step).await {
                Ok(change) => report.done(&name, &change),
                Err(error) => report.not_done(name, &error),
            }
        }
        for (name, error) in choice.unread {
            report.not_done(name, &error);
        }
        report.finish()
    }

    async fn take_with_retries(
        &self,
        mut chosen: Chosen<'_>,
        step: &impl AsyncFn(&Chosen<'_>, &Object<'_>, &PolicyCoverage<'_, '_>) -> Result<Change>,
    ) -> Result<Change> {
        let id = id_of(&chosen.object);
        let api = chosen.served.api(&self.cluster.client, Some(&id.namespace));
        let mut result = self.take(&chosen, step).await;
        for _ in 0..RETRIES {
            let cause = result.as_ref().err().and_then(anyhow::Error::downcast_ref);
            if !cause.is_some_and(|cause| has_code(cause, 409)) {
                break;
            }
            let Ok(current) = api.get_metadata(&id.name).await else {
                break;
            };
            chosen.object = chosen.served.typed(&current);
            result = self.take(&chosen, step).await;
        }
        result
    }

    async fn take(
        &self,
        chosen: &Chosen<'_>,
        step: &impl AsyncFn(&Chosen<'_>, &Object<'_>, &PolicyCoverage<'_, '_>) -> Result<Change>,
    ) -> Result<Change> {
        let document = Document::of(&chosen.object)?;
        let object = Object::new(document.root());
        let coverage = PolicyCoverage::of(&object, &chosen.served.resource.plural, &self.policies);
        let change = step(chosen, &object, &coverage).await?;
        self.send(chosen, &object, change).await
    }

    /// Gives `change` back without its patch.
    pub(crate) async fn send(
        &self,
        chosen: &Chosen<'_>,
        object: &Object<'_>,
        mut change: Change,
    ) -> Result<Change> {
        if let Some(patch) = change.patch.take()
            && self.dry_run != DryRun::Client
        {
            let api = chosen
                .served
                .api(&self.cluster.client, Some(&object.namespace));
            let parameters = PatchParams {
                dry_run: self.dry_run != DryRun::None,
                ..PatchParams::apply(FIELD_MANAGER)
            };
            api.patch_metadata(&object.name, &parameters, &Patch::Merge(patch))
                .await?;
        }
        Ok(change)
    }
}
