//! Policies that have been checked and are ready to judge with.

use serde_json::Value;

use super::{Allowance, Author, Manager, Mark, Protection, Rule};
use crate::fields::FieldPath;
use crate::policy::{
    ConflictPolicy, Delegate, Deletions, FailurePolicy, FieldRule, ManagerSpec, Match, Mode,
    OwnershipPolicy, Problem, Recorded, ResourcePattern, Scope, SecondPerson, Subject, SubjectKind,
    Subjects, UndeclaredFields, User, is_dns_subdomain,
};

/// Leaves room for the suffix of the policy's webhook names.
const MAX_NAME_LENGTH: usize = 200;

/// One valid policy.
#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) name: String,
    pub(crate) generation: Option<i64>,
    pub(crate) mode: Mode,
    /// For a ServiceAccount that is no manager. It is never stricter than `mode`.
    pub(crate) unknown_controllers: Mode,
    pub(crate) undeclared_fields: UndeclaredFields,
    pub(crate) on_failure: FailurePolicy,
    pub(crate) scope: Scope,
    pub(crate) managers: Vec<Manager>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) exempt: Subjects,
    pub(crate) break_glass: Subjects,
    pub(crate) contact: Option<String>,
    pub(crate) second_person: SecondPerson,
    /// `deletions.protect`. Each narrows `scope`.
    pub(crate) protected: Vec<Scope>,
    pub(crate) deletion_limit: Option<usize>,
    pub(crate) delegated: Option<Delegated>,
    pub(crate) records_all_by_people: bool,
}

/// `spec.delegate`
#[derive(Debug)]
pub(crate) struct Delegated {
    pub(crate) paths: Vec<FieldPath>,
    pub(crate) unlocks: bool,
}

impl Delegated {
    fn new(delegate: &Delegate) -> Result<Self, Problem> {
        let paths = Problem::each("spec.delegate.paths", &delegate.paths, |path| {
            path.parse().map_err(|error| Problem::at("", error))
        })?;
        Ok(Self {
            paths,
            unlocks: delegate.unlocks,
        })
    }

    pub(crate) fn covers(&self, field: &FieldPath) -> bool {
        self.paths.iter().any(|path| path.covers(field))
    }
}

impl Policy {
    pub(crate) fn new(policy: &OwnershipPolicy) -> Result<Self, Problem> {
        let name = policy.metadata.name.clone().unwrap_or_default();
        if !is_dns_subdomain(&name) || name.len() > MAX_NAME_LENGTH {
            let cause =
                format!("{name:?} is not a DNS name of at most {MAX_NAME_LENGTH} characters");
            return Err(Problem::at("metadata.name", cause));
        }
        let spec = &policy.spec;
        let mut scope =
            Scope::new(spec.matches.as_ref()).map_err(|problem| problem.within("spec.match"))?;
        if scope.resources.is_empty() {
            scope.resources.push(ResourcePattern::new("*"));
        }
        let managers = Problem::each("spec.managers", &spec.managers, |manager| {
            Manager::new(manager, &spec.managers)
        })?;
        check_distinct(&managers, &spec.managers)?;
        let mut rules = Problem::each("spec.fields", &spec.fields, |rule| {
            Rule::of_policy(rule, &managers)
        })?;
        for rule in managers.iter().flat_map(built_in_rules) {
            rules.push(Rule::new(&rule, Author::Preset)?);
        }
        let Deletions { protect, limit } = spec.deletions.clone().unwrap_or_default();
        let protected = Problem::each("spec.deletions.protect", &protect, |objects| {
            Scope::new(Some(objects))
        })?;
        let delegated = spec.delegate.as_ref().map(Delegated::new).transpose()?;
        let exempt = Subjects::new("spec.exempt", &spec.exempt)?;
        let administrators = ["system:masters", "kubeadm:cluster-admins"]
            .map(|group| Subject::named(SubjectKind::Group, group));
        let break_glass = spec.break_glass.as_deref().unwrap_or(&administrators);
        let break_glass = Subjects::new("spec.breakGlass", break_glass)?;
        Ok(Self {
            name,
            generation: policy.metadata.generation,
            mode: spec.mode,
            unknown_controllers: spec.unknown_controllers.unwrap_or(spec.mode).min(spec.mode),
            undeclared_fields: spec
                .undeclared_fields
                .unwrap_or(UndeclaredFields::HeldFromPeople),
            on_failure: spec.failure_policy,
            scope,
            managers,
            rules,
            exempt,
            break_glass,
            contact: spec.contact.clone(),
            second_person: spec.second_person.unwrap_or(SecondPerson::Never),
            protected,
            deletion_limit: limit.map(usize::from),
            delegated,
            records_all_by_people: spec.record == Some(Recorded::AllByPeople),
        })
    }

    pub(crate) fn from_document(object: Value) -> Result<Self, Problem> {
        Self::new(&crate::policy::from_document(object)?)
    }

    /// What stays in force while the spec of a stored policy is invalid.
    pub(crate) fn last_valid(mut stored: Value) -> Option<Self> {
        let text = stored.pointer("/status/lastValidSpec")?.as_str()?;
        let spec = serde_json::from_str(text).ok()?;
        *stored.get_mut("spec")? = spec;
        Some(Self {
            generation: None,
            ..Self::from_document(stored).ok()?
        })
    }

    /// The first manager whose subjects match.
    pub(crate) fn writer(&self, user: &User<'_>) -> Option<&Manager> {
        self.managers
            .iter()
            .find(|manager| manager.subjects.include(user))
    }

    pub(crate) fn manager(&self, name: &str) -> Option<&Manager> {
        self.managers.iter().find(|manager| *manager.name == *name)
    }

    /// The mark that has to go before the holder `NAME:INSTANCE` can take an object over.
    pub(crate) fn mark_that_keeps_out(&self, holder: &str) -> Option<&'static Mark> {
        let (name, instance) = holder.split_once(':')?;
        self.manager(name)?.tool.mark_that_keeps_out(instance)
    }

    /// The manager that a person means: by its name, or else by its preset's.
    pub(crate) fn manager_called(&self, name: &str) -> Option<&Manager> {
        if let Some(manager) = self.manager(name) {
            return Some(manager);
        }
        self.managers
            .iter()
            .find(|manager| manager.tool.is_called(name))
    }

    pub(crate) fn protections(&self) -> impl Iterator<Item = Protection<'_>> + Clone {
        self.protected.iter().map(|item| Protection {
            scopes: [&self.scope, item],
        })
    }

    /// The most comparisons that it takes to find out who `user` is to this policy.
    pub(crate) fn comparisons_for(&self, user: &User<'_>) -> usize {
        let for_managers: usize = self
            .managers
            .iter()
            .map(|manager| manager.subjects.comparisons_for(user))
            .sum();
        for_managers + self.exempt.comparisons_for(user) + self.break_glass.comparisons_for(user)
    }

    /// Whether it protects something, or has a limit.
    pub(crate) fn guards_deletions(&self) -> bool {
        !self.protected.is_empty() || self.deletion_limit.is_some()
    }

    /// Whether it keeps something from being deleted.
    pub(crate) fn enforces_protection(&self) -> bool {
        self.mode == Mode::Enforce && !self.protected.is_empty()
    }

    pub(crate) fn selects_namespaces(&self) -> bool {
        self.scope.selector.is_some()
            || self.rules.iter().any(|rule| rule.scope.selector.is_some())
            || self.protected.iter().any(|scope| scope.selector.is_some())
    }

    /// Whether a person who does not hold a claimed object may add to it.
    pub(crate) fn holds_undeclared_fields(&self) -> bool {
        self.undeclared_fields != UndeclaredFields::Free
    }

    pub(crate) fn delegated_paths(&self) -> &[FieldPath] {
        self.delegated
            .as_ref()
            .map_or(&[], |delegated| &delegated.paths)
    }

    /// Whether an Unlock that `author` made counts here.
    pub(crate) fn honours_an_unlock_by(&self, author: &User<'_>, is_for_deletions: bool) -> bool {
        let delegates_unlocks = self
            .delegated
            .as_ref()
            .is_some_and(|delegated| delegated.unlocks);
        self.break_glass.include(author) || (delegates_unlocks && !is_for_deletions)
    }

    /// The managers that keep release records in Secrets.
    pub(crate) fn release_keepers(&self) -> impl Iterator<Item = &Manager> + Clone {
        self.managers
            .iter()
            .filter(|manager| manager.tool.release_secret_type.is_some())
    }

    /// Whether it needs writes to this resource: those that it matches, and Secrets for their
    /// release records.
    pub(crate) fn needs_resource(&self, group: &str, resource: &str) -> bool {
        let reads_records = self.guards_deletions() || self.release_keepers().next().is_some();
        self.scope.has_resource(group, resource)
            || (group.is_empty() && resource == "secrets" && reads_records)
    }

    pub(crate) fn fails_closed(&self) -> bool {
        self.mode == Mode::Enforce && self.on_failure == FailurePolicy::Fail
    }
}

/// They come after the policy's own, which can therefore narrow them.
fn built_in_rules(manager: &Manager) -> impl Iterator<Item = FieldRule> {
    let tool = manager.tool;
    let for_the_manager = tool
        .may_change
        .iter()
        .flat_map(|allowance| override_rules(allowance, Some(manager)));
    let for_anyone = tool
        .anyone_may_change
        .iter()
        .flat_map(|allowance| override_rules(allowance, None));
    for_the_manager.chain(for_anyone)
}

/// Without a `writer`, they are for anyone.
fn override_rules(
    allowance: &Allowance,
    writer: Option<&Manager>,
) -> impl Iterator<Item = FieldRule> {
    allowance.paths.iter().map(move |path| FieldRule {
        path: path.clone(),
        owner: None,
        writers: writer.map(|manager| vec![manager.name.to_string()]),
        subjects: None,
        on_conflict: Some(ConflictPolicy::Override),
        matches: Some(Match {
            resources: Some(allowance.resources.clone()),
            ..Match::default()
        }),
    })
}

fn check_distinct(managers: &[Manager], specs: &[ManagerSpec]) -> Result<(), Problem> {
    for (index, (manager, spec)) in managers.iter().zip(specs).enumerate() {
        for (earlier, earlier_spec) in managers.iter().zip(specs).take(index) {
            check_distinct_from(manager, spec, earlier, earlier_spec)
                .map_err(|problem| problem.within(format_args!("spec.managers[{index}]")))?;
        }
    }
    Ok(())
}

fn check_distinct_from(
    manager: &Manager,
    spec: &ManagerSpec,
    earlier: &Manager,
    earlier_spec: &ManagerSpec,
) -> Result<(), Problem> {
    if earlier == manager {
        return Err(Problem::at(
            "name",
            format!("{:?} is used twice", manager.name),
        ));
    }
    if manager.is_another_installation_of(earlier) {
        if spec.subjects == earlier_spec.subjects {
            let cause = format!(
                "are those of {:?}; each installation needs its own",
                earlier.name
            );
            return Err(Problem::at("subjects", cause));
        }
        return Ok(());
    }
    let shared = manager
        .shared_name(earlier)
        .or_else(|| earlier.shared_name(manager));
    let Some(shared) = shared else {
        return Ok(());
    };
    let is_one_tool = spec.preset == earlier_spec.preset && manager.tool.installation_key.is_some();
    let advice = if is_one_tool {
        "; give each a different installation"
    } else {
        ""
    };
    let cause = format!(
        "{shared:?} is already a field manager name of {:?}{advice}",
        earlier.name
    );
    Err(Problem::at("fieldManagers", cause))
}

#[cfg(test)]
mod tests {
    use crate::ownership::PolicySet;
    use crate::policy::PolicyError;

    fn read(spec: &str) -> Result<(), PolicyError> {
        let text = format!(
            "apiVersion: tenure.dev/v1alpha1\nkind: OwnershipPolicy\nmetadata: {{name: p}}\nspec: {spec}"
        );
        PolicySet::default().read("p.yaml", &text)
    }

    #[test]
    fn a_mistake_is_named_with_its_file_and_place() {
        for (spec, expected) in [
            ("{mod: Warn}", "spec.mod: unknown field `mod`"),
            ("{mode: enforce}", "spec.mode: unknown variant `enforce`"),
            (
                "{managers: [{name: h, preset: Helm}]}",
                "spec.managers[0].subjects: Helm needs subjects",
            ),
            (
                "{managers: [{name: A, preset: Flux}]}",
                "spec.managers[0].name:",
            ),
            (
                "{managers: [{name: a, preset: Flux}, {name: a, preset: ArgoCD}]}",
                "spec.managers[1].name:",
            ),
            (
                "{managers: [{name: a, preset: Flux}, {name: b, preset: Flux}]}",
                "spec.managers[1].fieldManagers:",
            ),
            (
                "{managers: [{name: a, preset: Flux, installation: a}]}",
                "spec.managers[0].installation:",
            ),
            (
                "{managers: [{name: a, preset: Flux, help: ' '}]}",
                "spec.managers[0].help:",
            ),
            (
                "{managers: [{name: a, preset: ArgoCD}, {name: b, preset: ArgoCD, installation: b}]}",
                "spec.managers[1].subjects:",
            ),
            (
                "{managers: [{name: a, preset: Flux, claim: {label: x}}]}",
                "spec.managers[0].claim:",
            ),
            (
                "{managers: [{name: a, subjects: [{kind: User, name: a}], claim: {label: x}}]}",
                "spec.managers[0].fieldManagers:",
            ),
            (
                "{exempt: [{kind: ServiceAccount, name: a}]}",
                "spec.exempt[0].namespace:",
            ),
            (
                "{fields: [{path: a, owner: ghost}]}",
                "spec.fields[0].owner: unknown manager \"ghost\"",
            ),
            (
                "{fields: [{path: a, writers: [ghost], onConflict: Defer}]}",
                "spec.fields[0].writers:",
            ),
            (
                "{fields: [{path: a..b, onConflict: Defer}]}",
                "spec.fields[0].path: \"a..b\" is not a field path",
            ),
            (
                "{fields: [{path: a|b, onConflict: Defer}]}",
                "spec.fields[0].onConflict: Defer cannot reach inside",
            ),
            (
                "{managers: [{name: a, preset: Flux}, {name: b, preset: ArgoCD, fieldManagers: [helm-*]}]}",
                "spec.managers[1].fieldManagers:",
            ),
            ("{fields: [{path: a}]}", "spec.fields[0].onConflict:"),
            (
                "{match: {resources: [Deployment]}}",
                "spec.match.resources[0]:",
            ),
            (
                "{match: {namespaces: []}}",
                "spec.match.namespaces: is empty",
            ),
            (
                "{match: {namespaceSelector: {matchLabel: {a: b}}}}",
                "spec.match.namespaceSelector.matchLabel:",
            ),
            ("{}\nmode: Enforce", "mode: unknown field"),
        ] {
            let error = read(spec).unwrap_err().to_string();
            assert!(
                error.starts_with(&format!("p.yaml: policy \"p\": {expected}")),
                "{error}"
            );
        }
    }

    #[test]
    fn a_manager_keeps_a_name_that_a_preset_has_only_in_some_installs() {
        let own = "{name: k3s, subjects: [{kind: User, name: a}], fieldManagers: [k3s]}";
        assert_eq!(
            read(&format!(
                "{{managers: [{{name: hpa, preset: Autoscaler}}, {own}]}}"
            )),
            Ok(())
        );
    }

    #[test]
    fn keys_without_values_are_left_out() {
        assert_eq!(read("\n  fields:\n  exempt:\n  mode:"), Ok(()));
    }
}
