//! Who holds what.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use crate::commands::shared::wording::listed;
use crate::policy::Glob;
use crate::web::filters::{Control, form, paged};
use crate::web::frame::{Page, notice};
use crate::web::html::{Place, Query, card, number, table, tile, time};
use crate::web::inventory::{Item, Kind};
use crate::web::state::View;

/// With its cluster's label.
pub(super) type Found<'v> = (&'v str, &'v Item);

pub(super) fn page(view: &View<'_>, query: &Query) -> Page {
    let title = "Holders".to_owned();
    if view.files.is_some() {
        let content = notice(
            "Log files do not say who holds what. Run `tenure ui` with no file, to scan a cluster.",
        );
        return Page {
            title,
            form: html! {},
            content,
        };
    }
    let controls = vec![
        Control::Text("namespace", "Namespace", "shop*"),
        Control::Text("holder", "Holder", "flux"),
        Control::Text("name", "Name", "web*"),
        Control::Choice(
            "show",
            "Objects",
            Kind::ALL.map(|kind| kind.words()[0]).into(),
        ),
    ];
    let (items, filters) = (
        chosen(view, query),
        query.with(&[("page", ""), ("show", "")]),
    );
    let content = html! {
        @if let Some(scanned) = view.inventories().map(|(_, inventory)| inventory.time).min() {
            section .wide { (tiles(&items, &filters)) p { "As scanned at " (time(scanned)) "." } }
            @if let Some(kind) = Kind::ALL.into_iter().find(|kind| query.get("show") == Some(kind.words()[0])) {
                (objects(&items, kind, query))
            } @else {
                (by_tool(&items, &filters))
                (by_namespace(&items, &filters, query))
            }
        }
    };
    Page {
        title,
        form: form("holders", query, view.labels, controls),
        content,
    }
}

fn tool_of(holder: &str) -> &str {
    holder.split_once(':').map_or(holder, |(tool, _)| tool)
}

pub(super) fn namespace_key(namespace: &str) -> &str {
    if namespace.is_empty() {
        Query::CLUSTER_SCOPED
    } else {
        namespace
    }
}

pub(super) fn namespace_title(cluster: &str, namespace: &str) -> String {
    let namespace = if namespace.is_empty() {
        "(cluster-scoped)"
    } else {
        namespace
    };
    if cluster.is_empty() {
        namespace.to_owned()
    } else {
        format!("{namespace} in {cluster}")
    }
}

fn chosen<'v>(view: &'v View<'_>, query: &Query) -> Vec<Found<'v>> {
    let [namespace, holder, name] =
        ["namespace", "holder", "name"].map(|key| query.get(key).map(Glob::new));
    let is_chosen = |(_, item): &Found<'_>| {
        let holds = |glob: &Glob| {
            item.holders
                .iter()
                .any(|one| glob.matches(one) || glob.matches(tool_of(one)))
        };
        namespace
            .as_ref()
            .is_none_or(|glob| glob.matches(namespace_key(&item.namespace)))
            && name.as_ref().is_none_or(|glob| glob.matches(&item.name))
            && holder.as_ref().is_none_or(holds)
    };
    view.items().filter(is_chosen).collect()
}

fn count(items: &[Found<'_>], kind: Kind) -> usize {
    items.iter().filter(|(_, item)| kind.includes(item)).count()
}

fn address(filters: &Query, kind: Kind) -> String {
    filters.with(&[("show", kind.words()[0])]).at("holders")
}

pub(super) fn tiles(items: &[Found<'_>], filters: &Query) -> Markup {
    let one = |kind: Kind| {
        tile(
            Some(address(filters, kind)),
            count(items, kind),
            &kind.words()[1].to_lowercase(),
        )
    };
    html! { .tiles { @for kind in Kind::ALL { (one(kind)) } } }
}

/// A cell for each kind.
fn counts(items: &[Found<'_>], filters: &Query) -> Markup {
    html! {
        @for kind in Kind::ALL {
            @match count(items, kind) {
                0 => td .number.soft { "0" },
                count => td .number { a href=(address(filters, kind)) { (number(count)) } },
            }
        }
    }
}

const COUNTS: [&str; 5] = [
    "#Held",
    "#Contested",
    "#Drifted",
    "#Source gone",
    "#Unguarded",
];

fn tools_of(item: &Item) -> BTreeSet<&str> {
    item.holders.iter().map(|holder| tool_of(holder)).collect()
}

fn by_tool(items: &[Found<'_>], filters: &Query) -> Markup {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for found @ (_, item) in items {
        for tool in tools_of(item) {
            groups.entry(tool).or_default().push(*found);
        }
    }
    let rows = groups.iter().map(|(tool, items)| {
        let filters = filters.with(&[("holder", tool)]);
        html! { td { a href=(filters.at("holders")) { (tool) } } (counts(items, &filters)) }
    });
    let if_empty = "Nothing here is held. Tenure knows Flux, Argo CD, Helm and others by their labels. For a tool of \
        your own, tenure scan --suggest drafts a claim.";
    card(
        "tools",
        "wide",
        "By tool",
        &table(&[&["Tool"][..], &COUNTS].concat(), rows, if_empty),
    )
}

/// An inventory is in order of namespace.
pub(super) fn namespaces<'i, 'v>(
    items: &'i [Found<'v>],
) -> impl Iterator<Item = (&'v str, &'v str, &'i [Found<'v>])> {
    let groups = items.chunk_by(|a, b| a.0 == b.0 && a.1.namespace == b.1.namespace);
    groups.filter_map(|group| {
        group
            .first()
            .map(|(cluster, item)| (*cluster, item.namespace.as_str(), group))
    })
}

fn by_namespace(items: &[Found<'_>], filters: &Query, query: &Query) -> Markup {
    let groups = namespaces(items).collect::<Vec<_>>();
    let (shown, paging) = paged(&groups, "holders", query);
    let rows = shown.iter().map(|(cluster, namespace, items)| {
        let filters = filters.with(&[
            ("cluster", cluster),
            ("namespace", namespace_key(namespace)),
        ]);
        html! {
            td { a href=(address(&filters, Kind::Held)) { (namespace_title(cluster, namespace)) } }
            td { (listed(items.iter().flat_map(|(_, item)| &item.holders))) }
            (counts(items, &filters))
        }
    });
    let table = table(
        &[&["Namespace", "Holders"][..], &COUNTS].concat(),
        rows,
        "No object matches.",
    );
    card(
        "namespaces",
        "wide",
        "By namespace",
        &html! { (table) (paging) },
    )
}

fn objects(items: &[Found<'_>], kind: Kind, query: &Query) -> Markup {
    let items: Vec<_> = items
        .iter()
        .filter(|(_, item)| kind.includes(item))
        .collect();
    let (shown, paging) = paged(&items, "holders", query);
    let rows = shown.iter().map(|(cluster, item @ Item { namespace, resource, name, .. })| {
        let drift = item.drift.iter().map(|(path, field_manager)| format!("{path} by {field_manager}"));
        html! {
            td { a href=(Place { cluster, namespace, resource, name }.address()) { (resource) "/" (name) } }
            td { (namespace_title(cluster, namespace)) }
            td { (item.holders.join(", ")) }
            td { @match &item.policies {
                Some(policies) if !policies.is_empty() => (listed(policies)),
                None if !item.holders.is_empty() => span .soft { "not known" },
                _ => span .soft { "none" },
            } }
            td {
                @if !item.claims.is_empty() { small { "Claimed by " (item.claims.join(" and ")) } }
                @if !item.drift.is_empty() { small { "Drift: " (listed(drift)) } }
                @if let Some(evidence) = &item.source_is_gone { small { (evidence) } }
                @if let Some(maker) = &item.maker { small { "Made by " (maker) } }
            }
        }
    });
    let [_, title, meaning] = kind.words();
    let table = table(
        &["Object", "Namespace", "Holder", "Policy", "Notes"],
        rows,
        "There is no such object.",
    );
    card(
        "objects",
        "wide",
        title,
        &html! { p { (meaning) } (table) (paging) },
    )
}
