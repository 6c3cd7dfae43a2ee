//! The OwnershipPolicy resource: its types, how it is read, and what it matches.

mod crd;
mod document;
mod error;
mod exception;
mod glob;
mod resource_pattern;
mod schema;
mod scope;
mod selector;
mod subject;
mod syntax;
mod target;
mod types;
mod unlock;
mod wish;

pub use crate::fields::ConflictPolicy;
pub use selector::{Requirement, Selector, SelectorOperator};
pub use subject::{Subject, SubjectKind};
pub use types::{
    ClaimKey, Delegate, Deletions, FailurePolicy, FieldRule, ManagerSpec, Match, Mode,
    OwnershipPolicy, OwnershipPolicySpec, OwnershipPolicyStatus, Preset, Recorded, SecondPerson,
    UndeclaredFields, WhenOwnerIsGone,
};

pub(crate) use crd::{PresetTraits, definition};
pub(crate) use document::from_document;
pub(crate) use error::{PolicyError, Problem};
pub(crate) use exception::{OwnershipException, OwnershipExceptionSpec, exception_definition};
pub(crate) use glob::Glob;
pub(crate) use resource_pattern::ResourcePattern;
pub(crate) use scope::{InScope, NamespaceLabels, Scope};
pub(crate) use subject::{PEOPLE_ACCOUNTS, Subjects, User};
pub(crate) use syntax::{is_dns_label, is_dns_subdomain, is_qualified_name};
pub(crate) use target::Target;
pub(crate) use unlock::{OPENED_BY, Unlock, UnlockMatch, UnlockSpec, unlock_definition};

pub(crate) const API_VERSION: &str = "tenure.dev/v1alpha1";
pub(crate) use wish::Wish;
