//! Who is writing, as one policy sees it.

use super::context::Context;
use super::control_plane;
use super::review::{Review, Verb};
use crate::fields::FieldSet;
use crate::fields::owned::{changed_in, collapsed, dropped};
use crate::json::Pair;
use crate::ownership::{Claims, Entry, Manager, Policy};
use crate::policy::Mode;

const MAX_COPIED_ENTRIES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    ControlPlane,
    /// The one part of the control plane that anyone can set to work, by adding an owner reference.
    GarbageCollector,
    Controller,
    Person,
}

#[derive(Clone, Copy)]
pub(crate) struct Actor<'p, 'r> {
    pub(crate) role: Role,
    /// The manager whose write this counts as.
    pub(crate) manager: Option<&'p Manager>,
    /// Rule 2: it is someone else's dry run under that manager's field manager name, as `flux diff` makes.
    pub(crate) is_preview: bool,
    /// Another manager's field manager name that the write uses.
    pub(crate) borrowed: Option<(&'p Manager, &'r str)>,
    /// Its name, if it is a Config Sync reconciler.
    pub(crate) reconciler: Option<&'r str>,
    pub(crate) is_exempt: bool,
    pub(crate) may_break_glass: bool,
    /// The policy's mode for it.
    pub(crate) mode: Mode,
}

impl<'p, 'r> Actor<'p, 'r> {
    pub(crate) fn of(policy: &'p Policy, review: &'r Review<'_>, context: &Context<'_>) -> Self {
        let user = &review.user;
        let has_an_owner = || review.old.owner_references().next().is_some();
        let collects =
            || review.verb == Verb::Delete && (context.container.is_some() || has_an_owner());
        let role = match control_plane::includes(user) {
            true if control_plane::GARBAGE_COLLECTORS.contains(&&*user.name) && collects() => {
                Role::GarbageCollector
            }
            true => Role::ControlPlane,
            false if user.is_person() => Role::Person,
            false => Role::Controller,
        };
        let own = context
            .acting_as
            .map_or_else(|| manager_of(policy, review), |name| policy.manager(name));
        let mut borrowed = borrowed(policy, review, own);
        let previewed = borrowed
            .take_if(|_| review.dry_run)
            .map(|(manager, _)| manager);
        let is_a_reconciler =
            previewed.is_none() && own.is_some_and(|manager| manager.tool.reconciler_rules);
        let account = user.service_account().map_or(&*user.name, |(_, name)| name);
        let is_unknown = role == Role::Controller && own.is_none();
        Self {
            role,
            manager: previewed.or(own),
            is_preview: previewed.is_some(),
            borrowed,
            reconciler: Some(account).filter(|name| is_a_reconciler && !name.is_empty()),
            is_exempt: policy.exempt.include(user),
            may_break_glass: policy.break_glass.include(user),
            mode: context.mode(if is_unknown {
                policy.unknown_controllers
            } else {
                policy.mode
            }),
        }
    }

    pub(crate) fn is(&self, manager: &Manager) -> bool {
        self.manager == Some(manager)
    }

    pub(crate) fn is_a_controller(&self) -> bool {
        self.role == Role::Controller
    }

    pub(crate) fn is_an_autoscaler(&self) -> bool {
        self.manager.is_some_and(Manager::is_an_autoscaler)
    }

    pub(crate) fn restores_backups(&self) -> bool {
        self.manager.is_some_and(|manager| manager.tool.restores)
    }
}

/// One account may be in several managers, as a pipeline is that runs Terraform and Helm. Tenure then picks the one
/// whose field manager name it uses or whose object it deletes, or else the first.
fn manager_of<'p>(policy: &'p Policy, review: &Review<'_>) -> Option<&'p Manager> {
    let mut own = policy
        .managers
        .iter()
        .filter(|manager| manager.subjects.include(&review.user));
    let first = own.next()?;
    let is_meant = |manager: &&Manager| match review.verb {
        Verb::Delete => Claims::on(&review.old, policy)
            .holding()
            .is_some_and(|held| held.holder.manager == *manager),
        _ => borrowed(policy, review, Some(first)).is_some_and(|(named, _)| named == *manager),
    };
    Some(own.find(is_meant).unwrap_or(first))
}

/// A name that this write uses, and the manager other than `writer` that reserves it.
fn borrowed<'p, 'r>(
    policy: &'p Policy,
    review: &'r Review<'_>,
    writer: Option<&Manager>,
) -> Option<(&'p Manager, &'r str)> {
    let reserved = |name: &'r str| {
        // Two installations of one tool have the same names, and the object says which one is meant.
        let is_on_it = |manager: &Manager| {
            manager
                .schemes
                .iter()
                .any(|scheme| scheme.is_on(&review.new))
        };
        let manager = policy
            .managers
            .iter()
            .filter(|one| one.reserves(name))
            .min_by_key(|one| !is_on_it(one))?;
        writer
            .is_none_or(|writer| !writer.reserves(name))
            .then_some((manager, name))
    };
    if let Some(found) = reserved(&review.field_manager) {
        return Some(found);
    }
    if review.has_too_many_entries() || !review.is_readable() {
        return None;
    }
    let mut candidates = review
        .new
        .entries
        .iter()
        .filter_map(|entry| Some((entry, reserved(&entry.manager)?)));
    // Each of a new object's entries is compared with the whole object, and a real one has few under reserved names.
    let mut compared = 0;
    candidates.find_map(|(entry, found)| {
        compared += usize::from(!review.old.exists());
        (compared > MAX_COPIED_ENTRIES || is_written(entry, review)).then_some(found)
    })
}

/// A name from the User-Agent is not in the options, but its entry appears, grows or gets a new time.
pub(crate) fn is_written(entry: &Entry<'_>, review: &Review<'_>) -> bool {
    match review.old.entry_like(entry) {
        Some(before) => {
            entry.time() > before.time() || has_grown(Pair::new(before.fields, entry.fields))
        }
        None if review.old.exists() => true,
        // A copy of another object keeps what its entries list beyond the copy's own fields.
        None => {
            entry.subresource.is_empty() && !changed_in(entry.fields, review.objects()).is_empty()
        }
    }
}

/// An entry whose struct the schema has since made atomic has not grown.
fn has_grown(sets: Pair<'_>) -> bool {
    let gained = dropped(Pair::new(sets.new, sets.old));
    !gained.is_empty()
        && !FieldSet::from_iter(gained)
            .difference(&collapsed(sets).into_iter().collect())
            .is_empty()
}
