//! Teams' exceptions, and how often each was used.

use std::borrow::Cow;
use std::collections::HashMap;

use kube::ResourceExt;
use kube::api::DynamicObject;
use maud::{Markup, html};
use serde_json::Value;

use super::holders::namespace_title;
use super::stored::{ListedObject, stored};
use crate::commands::shared::wording::listed;
use crate::policy::OwnershipExceptionSpec;
use crate::records::RecordedWrite;
use crate::records::report::facet::Facet;
use crate::web::filters::paged;
use crate::web::html::{Links, Query, card, long_name, number, table, time};
use crate::web::state::Snapshot;

/// By cluster, namespace and name.
fn uses<'w>(writes: &'w [Cow<'_, RecordedWrite>]) -> HashMap<[&'w str; 3], u64> {
    let mut uses = HashMap::new();
    for write in writes {
        let record = write.gravest();
        let cluster = record.cluster.as_deref().unwrap_or_default();
        for facet in write.facets() {
            if let Facet::UseOfException(name) = facet {
                *uses
                    .entry([cluster, record.object.home(), name])
                    .or_default() += write.count;
            }
        }
    }
    uses
}

pub(super) fn exceptions(
    view: &Snapshot<'_>,
    query: &Query,
    writes: &[Cow<'_, RecordedWrite>],
    links: &Links<'_>,
) -> Markup {
    let uses = uses(writes);
    let (objects, problems) =
        stored::<OwnershipExceptionSpec>(view, query, |known| &known.exceptions);
    let (shown, paging) = paged(&objects, "unlocks", query);
    let header = [
        "Exception",
        "Namespace",
        "Accepted by",
        "Until",
        "Why",
        "#Uses",
    ];
    let rows = shown.iter().map(|exception| {
        let ListedObject {
            cluster,
            object,
            spec,
        } = exception;
        let name = object.name_any();
        let namespace = object.namespace().unwrap_or_default();
        let count = uses
            .get(&[*cluster, &namespace, &name])
            .copied()
            .unwrap_or_default();
        let facet = Facet::UseOfException(&name).to_string();
        let filters = [
            ("cluster", *cluster),
            ("namespace", &namespace),
            (Query::FACET, &facet),
        ];
        html! {
            td { (name) (field_rules(spec)) }
            td { (namespace_title(cluster, &namespace)) }
            td { (accepted_by(object)) }
            td .word { @match &spec.until {
                Some(until) => (time(until.0)),
                None => span .soft { "no end" },
            } }
            td .prose { (spec.reason) }
            td .number {
                @if view.has_records() {
                    (links.decisions(&filters, number(count)))
                } @else {
                    span .soft { "?" }
                }
            }
        }
    });
    let if_empty = if problems.0.is_empty() {
        "There are none. Teams can make them where a policy has a delegate section."
    } else {
        ""
    };
    let content = html! { (problems) (table(&header, rows, if_empty)) (paging) };
    card("exceptions", "wide", "Exceptions", &content)
}

fn field_rules(spec: &OwnershipExceptionSpec) -> Markup {
    html! {
        @for rule in &spec.fields {
            small {
                (long_name(&rule.path))
                @if let Some(on_conflict) = rule.on_conflict { ": " (format!("{on_conflict:?}")) }
            }
        }
    }
}

/// The policies that accept an exception, or else why none does.
fn accepted_by(exception: &DynamicObject) -> Markup {
    let status = |key: &str| exception.data.get("status")?.get(key);
    let names = status("acceptedBy").and_then(Value::as_array);
    let policies = listed(names.into_iter().flatten().filter_map(Value::as_str));
    html! {
        @if policies.is_empty() {
            span .warn { "none" }
            small { (status("message").and_then(Value::as_str).unwrap_or_default()) }
        } @else {
            (policies)
        }
    }
}
