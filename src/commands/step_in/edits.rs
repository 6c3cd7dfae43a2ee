//! Finding out what was edited under an unlock that `tenure lock` has ended.

use super::selection::{Chosen, is_guarded};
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
    let namespace = coverage.target.home().unwrap_or_default();
    let is_whole = chosen.extent == Extent::WholeNamespace;
    let mut survey = Survey::new(&steps.policies, true);
    let mut unread = Vec::new();
    if is_whole {
        unread = survey_the_namespace(steps, namespace, &mut survey).await;
    } else {
        let added = add(&steps.cluster, chosen.served, &chosen.object, &mut survey).await;
        if added.is_err() {
            unread.push(chosen.served.name());
        }
    }
    let report = survey.finish();
    unread.extend(report.skipped.into_iter().map(|skipped| skipped.resource));

    let mut lines = aftermath(&report.drift.unwrap_or_default(), locking.opened, namespace);
    if locking.has_unseen_edits && (is_whole || coverage.holding().is_some()) {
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

/// Adds every guarded object, and gives the resources that could not be listed.
async fn survey_the_namespace(
    steps: &Steps<'_>,
    namespace: &str,
    survey: &mut Survey<'_>,
) -> Vec<String> {
    let cluster = &steps.cluster;
    let mut unread = Vec::new();
    for served in cluster.guardable(true, &steps.policies) {
        if !is_guarded(served, &steps.policies) {
            continue;
        }
        let progress = |_| show_progress(format!("looking for edits: {}", served.name()));
        let listing = list(cluster, served, Some(namespace), survey, &progress).await;
        if listing.is_err() {
            unread.push(served.name());
        }
    }
    show_progress("");
    unread
}
