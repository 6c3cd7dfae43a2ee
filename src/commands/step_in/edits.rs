//! Exit what was edited under an unlock that `tenure lock` has ended.

use super::selection::Chosen;
use super::steps::Steps;
use super::{Extent, Locking, aftermath};
use crate::commands::scan::Survey;
use crate::commands::scan::survey::{add, list};
use crate::commands::shared::PolicyCoverage;
use crate::commands::shared::output::show_progress;
use crate::commands::shared::wording::listed;

/// The lock has been made by now, so what cannot be read is only mentioned.
pub(crate) async fn of(
    steps: &Steps<'_>,
    chosen: &Chosen<'_>,
    coverage: &PolicyCoverage<'_, '_>,
    locking: &Locking,
) -> Vec<String> {
    let (mut survey, mut unread) = (Survey::new(&steps.policies, true), Vec::new());
    let namespace = coverage.target.home().unwrap_or_default();
    if chosen.extent == Extent::WholeNamespace {
        let is_guarded = |group: &str, resource: &str| {
            steps
                .policies
                .or_presets()
                .iter()
                .any(|policy| policy.scope.has_resource(group, resource))
        };
        let kinds = steps.cluster.guardable(true, &steps.policies);
        for served in
            kinds.filter(|served| is_guarded(&served.resource.group, &served.resource.plural))
        {
            let progress = |_| show_progress(format!("looking for edits: {}", served.name()));
            if list(
                &steps.cluster,
                served,
                Some(namespace),
                &mut survey,
                &progress,
            )
            .await
            .is_err()
            {
                unread.push(served.name());
            }
        }
        show_progress("");
    } else if add(&steps.cluster, chosen.served, &chosen.object, &mut survey)
        .await
        .is_err()
    {
        unread.push(chosen.served.name());
    }
    let report = survey.finish();
    unread.extend(report.skipped.into_iter().map(|skipped| skipped.resource));
    let mut lines = aftermath(&report.drift.unwrap_or_default(), locking.opened, namespace);
    if locking.has_unseen_edits
        && (chosen.extent == Extent::WholeNamespace || coverage.holding().is_some())
    {
        lines.push(
            "An edit made without --keep to a field that the holder declares will be reverted too."
                .to_owned(),
        );
    }
    if !unread.is_empty() {
        lines.push(format!(
            "Edits to these are not shown, since they could not be read: {}.",
            listed(unread)
        ));
    }
    lines
}
