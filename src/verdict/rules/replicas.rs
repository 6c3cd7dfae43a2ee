//! Handing `replicas` to an autoscaler keeps the count.
//!
//! When a holder stops declaring the field, the API server sets it to its default. That takes a
//! workload down to one Pod, until the autoscaler next looks at it.

use crate::fields::FieldPath;
use crate::ownership::{Basis, Claim, Declared, Origin};
use crate::policy::ConflictPolicy;
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::sources;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Conflict, Finding};

pub(crate) fn path() -> FieldPath {
    FieldPath::of_fields(["spec", "replicas"])
}

pub(crate) fn keep_for_an_autoscaler<'p>(
    write: &Write<'p, '_>,
    finding: Finding<'p>,
) -> Needs<Finding<'p>> {
    let Finding::Fields(mut fields) = finding else {
        return Ok(finding);
    };
    if let Some(own) = write.own_claim()
        && falls_to_the_default(write)
        && !fields.defers(&path())
        && !still_declares_it(write, own)
        && sources::is_autoscaled(own, write.old, write.context)?
    {
        let path = path();
        let known = fields.conflicts.iter().find(|known| known.path == path);
        let holder = known.map_or(&own.holder, |known| &known.holder).clone();
        fields.conflicts.retain(|known| known.path != path);
        let kept = Conflict::new(path, holder, ConflictPolicy::Defer);
        fields.conflicts.push(kept);
        fields.leaves_the_count = true;
    }
    Ok(Finding::Fields(fields))
}

fn falls_to_the_default(write: &Write<'_, '_>) -> bool {
    if !write.is_an_update() || !write.review.subresource.is_empty() {
        return false;
    }
    let count = write.objects().get("spec").get("replicas");
    count.old.raw().parse::<u32>().is_ok_and(|old| old > 1)
        && (count.new.raw() == "1" || !count.new.exists())
}

/// An `Update` entry owns a default like a value that was sent. So Helm 3's and kapp's 1 counts as
/// the default, which costs nothing where an autoscaler sets the count anyway.
fn still_declares_it(write: &Write<'_, '_>, own: &Claim<'_>) -> bool {
    let manager = own.holder.manager;
    match Declared::by(manager, write.new) {
        _ if matches!(own.basis, Basis::Controller) => true,
        Ok(declared) if declared.source == Origin::ManagedFields => {
            let mut entries = manager.entries(write.new);
            entries.any(|entry| entry.is_apply && entry.lists(&path()))
        }
        Ok(declared) => declared.contains(&path()),
        Err(_) => true,
    }
}
