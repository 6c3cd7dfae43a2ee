//! The Unlock resource. The doc comments become the CRD's descriptions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Match, Problem, Scope, Subject, Subjects, Wish, schema};

/// Shows who made an Unlock. What counts is Tenure's own note of that, which users cannot write.
pub(crate) const OPENED_BY: &str = "tenure.dev/opened-by";

/// Who may get past Tenure's refusals in this namespace, and until when.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tenure.dev",
    version = "v1alpha1",
    kind = "Unlock",
    namespaced,
    doc = "Approves a refused write, or lets its subjects past the refusals in its namespace, for a while."
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UnlockSpec {
    /// When it ends. At most 24 hours ahead.
    pub(crate) until: Time,
    /// Why. It goes into the record of every write under it.
    #[schemars(length(min = 1, max = 1024))]
    pub(crate) reason: String,
    /// The id from a refusal, to let just that through. It stands in place of the keys below.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub(crate) request: Option<String>,
    /// Who is let through. The default is each policy's breakGlass subjects.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub(crate) subjects: Option<Vec<Subject>>,
    /// Which objects. The default is all in the namespace. In Tenure's namespace, it names cluster-scoped objects.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub(crate) matches: Option<UnlockMatch>,
    /// While it is open, the holder's writes leave the fields that were edited under it as they are.
    #[serde(default)]
    pub(crate) keep_edits: bool,
    /// It allows deletions too, and lifts deletions.protect and deletions.limit for these objects, whoever deletes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) deletions: bool,
}

/// Objects in the Unlock's namespace. `*` is a wildcard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct UnlockMatch {
    /// Plural names, such as deployments.apps.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 253)))]
    pub(crate) resources: Option<Vec<String>>,
    /// The objects' names.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 253)))]
    pub(crate) names: Option<Vec<String>>,
}

impl UnlockSpec {
    fn wish(&self) -> Option<Wish> {
        Wish::of(self.request.as_ref()?)
    }

    /// An approved edit is always kept.
    pub(crate) fn keeps_edits(&self) -> bool {
        match self.wish() {
            Some(wish) => wish == Wish::Edit,
            None => self.keep_edits,
        }
    }

    pub(crate) fn is_for_deletions(&self) -> bool {
        self.deletions || self.wish() == Some(Wish::Deletion)
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        let Some(request) = &self.request else {
            return self.reach().map(drop);
        };
        if self.wish().is_none() {
            let cause = format!("{request:?} is no request's id; copy it from the refusal");
            return Err(Problem::at("spec.request", cause));
        }
        if self.subjects.is_some() || self.matches.is_some() || self.deletions {
            let cause = "says by itself who may do what; leave out subjects, match and deletions";
            return Err(Problem::at("spec.request", cause));
        }
        Ok(())
    }

    /// Its subjects, if it names any, and its objects. An approval has neither, and gives an error.
    pub(crate) fn reach(&self) -> Result<(Option<Subjects>, Scope), Problem> {
        if self.request.is_some() {
            return Err(Problem::at("spec.request", "names no objects"));
        }
        let UnlockMatch { resources, names } = self.matches.clone().unwrap_or_default();
        let subjects = match &self.subjects {
            Some(subjects) => Some(Subjects::new("spec.subjects", subjects)?),
            None => None,
        };
        let objects = Match {
            resources,
            names,
            ..Match::default()
        };
        let scope = Scope::new(Some(&objects)).map_err(|problem| problem.within("spec.match"))?;
        Ok((subjects, scope))
    }
}

/// The CRD of Unlock.
pub(crate) fn unlock_definition() -> Value {
    let mut definition = json!(Unlock::crd());
    let opened_by = format!(".metadata.annotations.{}", OPENED_BY.replace('.', r"\."));
    let columns = json!([
        {"name": "By", "type": "string", "jsonPath": opened_by},
        {"name": "For", "type": "string", "jsonPath": ".spec.subjects[*].name", "priority": 1},
        {"name": "Request", "type": "string", "jsonPath": ".spec.request", "priority": 1},
        {"name": "Until", "type": "string", "jsonPath": ".spec.until"},
        {"name": "Keep", "type": "boolean", "jsonPath": ".spec.keepEdits"},
        {"name": "Deletions", "type": "boolean", "jsonPath": ".spec.deletions", "priority": 1},
        {"name": "Reason", "type": "string", "jsonPath": ".spec.reason"},
    ]);
    schema::set_printer_columns(&mut definition, columns);
    schema::add_size_limits(&mut definition);
    definition
}
