//! Who is writing, as one policy sees it.

use super::context::Context;
use super::control_plane;
use super::review::{Review, Verb};
use crate::fields::FieldSet;
use crate::fields::owned::{changed_in, collapsed, dropped};
use crate::json::Pair;
use crate::ownership::{Claims, Entry, Manager, Policy};
use crate::policy::{Mode, SecondPerson};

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
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub(crate) struct Actor<'p, 'r> {
    pub(crate) role: Role,
    /// The manager whose write this counts as.
    pub(crate) manager: Option<&'p Manager>,
    /// Rule 2: it is someone else's dry run under that manager's field manager name, as `flux diff`
    /// makes.
    pub(crate) is_preview: bool,
    /// Another manager's field manager name that the write uses.
    pub(crate) borrowed: Option<(&'p Manager, &'r str)>,
    /// Its name, if it is a Config Sync reconciler.
    pub(crate) reconciler: Option<&'r str>,
    pub(crate) is_exempt: bool,
    pub(crate) may_break_glass: bool,
    /// Whether it takes someone else's yes for it to end a protection.
    pub(crate) needs_a_second_person: bool,
    /// The policy's mode for it.
    pub(crate) mode: Mode,
}

impl<'p, 'r> Actor<'p, 'r> {
    pub(crate) fn of(policy: &'p Policy, review: &'r Review<'_>, context: &Context<'_>) -> Self {
        let user = &review.user;
        let mut role = role_of(review, context);
        let mut own = match context.acting_as {
            Some(name) => policy.manager(name),
            None => manager_of(policy, review),
        };
        if own.is_some_and(|manager| is_from_its_web_page(manager, review)) {
            role = Role::Person;
            own = None;
        }
        let is_unknown = role == Role::Controller && own.is_none();
        let mode = if is_unknown {
            policy.unknown_controllers
        } else {
            policy.mode
        };
        let mut actor = Self {
            role,
            manager: own,
            is_preview: false,
            borrowed: None,
            reconciler: None,
            is_exempt: policy.exempt.include(user),
            may_break_glass: policy.break_glass.include(user),
            needs_a_second_person: policy.second_person != SecondPerson::Never
                && (role == Role::Person || own.is_none()),
            mode: context.mode(mode),
        };
        match borrowed(policy, review, own) {
            Some((manager, _)) if review.dry_run => {
                actor.manager = Some(manager);
                actor.is_preview = true;
            }
            borrowed => actor.borrowed = borrowed,
        }
        if !actor.is_preview && own.is_some_and(|manager| manager.tool.reconciler_rules) {
            let account = user.service_account().map_or(&*user.name, |(_, name)| name);
            actor.reconciler = Some(account).filter(|name| !name.is_empty());
        }
        actor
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

    /// A holder may end only that of its own objects.
    pub(crate) fn may_end_any_protection(&self) -> bool {
        (self.may_break_glass && !self.needs_a_second_person) || self.restores_backups()
    }
}

fn role_of(review: &Review<'_>, context: &Context<'_>) -> Role {
    let user = &review.user;
    if !control_plane::includes(user) {
        return if user.is_person() {
            Role::Person
        } else {
            Role::Controller
        };
    }
    let follows_an_owner = review.verb == Verb::Delete
        && (context.container.is_some() || review.old.owner_references().next().is_some());
    if follows_an_owner && control_plane::collects_garbage(user) {
        Role::GarbageCollector
    } else {
        Role::ControlPlane
    }
}

/// Such a write sends no field manager name, so only the entry that it leaves shows it.
fn is_from_its_web_page(manager: &Manager, review: &Review<'_>) -> bool {
    let names = &manager.tool.people_write_as;
    !names.is_empty()
        && review.field_manager.is_empty()
        && !review.has_too_many_entries()
        && review.new.entries.iter().any(|entry| {
            names.iter().any(|name| *name == entry.manager) && is_written(entry, review)
        })
}

/// One account may be in several managers, as a pipeline is that runs Terraform and Helm. Tenure
/// then picks the one whose field manager name it uses or whose object it deletes, or else the
/// first.
fn manager_of<'p>(policy: &'p Policy, review: &Review<'_>) -> Option<&'p Manager> {
    let managers = policy.managers.iter();
    let mut own = managers.filter(|manager| manager.subjects.include(&review.user));
    let first = own.next()?;
    let mut others = own.peekable();
    if others.peek().is_none() {
        return Some(first);
    }
    let meant = if review.verb == Verb::Delete {
        let claims = Claims::on(&review.old, policy);
        claims.holding().map(|held| held.holder.manager)
    } else {
        borrowed(policy, review, Some(first)).map(|(named, _)| named)
    };
    Some(others.find(|other| Some(*other) == meant).unwrap_or(first))
}

/// A name that this write uses, and the manager other than `writer` that reserves it.
fn borrowed<'p, 'r>(
    policy: &'p Policy,
    review: &'r Review<'_>,
    writer: Option<&Manager>,
) -> Option<(&'p Manager, &'r str)> {
    if let Some(manager) = reserving(&review.field_manager, policy, review, writer) {
        return Some((manager, &review.field_manager));
    }
    if review.has_too_many_entries() || !review.is_readable() {
        return None;
    }
    let mut compared = 0;
    for entry in &review.new.entries {
        let Some(manager) = reserving(&entry.manager, policy, review, writer) else {
            continue;
        };
        // Each of a new object's entries is compared with the whole object, and a real one has few
        // under reserved names.
        if !review.old.exists() {
            compared += 1;
        }
        if compared > MAX_COPIED_ENTRIES || is_written(entry, review) {
            return Some((manager, &entry.manager));
        }
    }
    None
}

/// The manager that reserves `name`, unless `writer` does too.
fn reserving<'p>(
    name: &str,
    policy: &'p Policy,
    review: &Review<'_>,
    writer: Option<&Manager>,
) -> Option<&'p Manager> {
    if writer.is_some_and(|writer| writer.reserves(name)) {
        return None;
    }
    let managers = policy.managers.iter();
    let candidates = managers.filter(|manager| manager.reserves(name));
    // Two installations of one tool have the same names, and the object says which one is meant.
    candidates.min_by_key(|manager| {
        let mut schemes = manager.schemes.iter();
        !schemes.any(|scheme| scheme.is_on(&review.new))
    })
}

/// A name from the User-Agent is not in the options, but its entry appears, grows or gets a new
/// time.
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
