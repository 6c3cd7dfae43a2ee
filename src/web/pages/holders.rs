//! Who holds what.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use crate::commands::audit::patterns::ObjectPattern;
use crate::commands::shared::wording::listed;
use crate::policy::Glob;
use crate::web::filters::{Control, form, paged};
use crate::web::frame::{WebPage, notice};
use crate::web::html::{ObjectRef, Query, card, long_name, number, table, tile, time};
use crate::web::inventory::{Category, ScannedObject};
use crate::web::state::Snapshot;

/// With its cluster's label.
pub(super) type ClusterObject<'v> = (&'v str, &'v ScannedObject);

pub(super) fn page(view: &Snapshot<'_>, query: &Query) -> WebPage {
    let title = "Holders".to_owned();
    if view.files.is_some() {
        let content = notice(
            "Log files do not say who holds what. Run `tenure ui` with no file, to scan a cluster.",
        );
        return WebPage::without_form(title, content);
    }
    let controls = vec![
        Control::text("namespace", "Namespace", "shop*"),
        Control::text("holder", "Holder", "flux"),
        Control::text("name", "Name", "web or deploy/web"),
        Control::choice("show", "Objects", Category::ALL.map(Category::key).into()),
    ];
    let items = chosen(view, query);
    let filters = query.with(&[("page", ""), ("show", "")]);
    let shown_category = Category::ALL
        .into_iter()
        .find(|category| query.get("show") == Some(category.key()));
    let content = html! {
        @if view.inventories().next().is_some() {
            section .wide #totals { (tiles(view, &items, &filters, "holders")) }
            @if shown_category.is_some() || query.get("name").is_some() {
                (objects(view, &items, shown_category, query))
            } @else {
                (by_tool(view, &items, &filters))
                (by_namespace(view, &items, &filters, query))
            }
        }
    };
    WebPage {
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

fn is_held_by(item: &ScannedObject, glob: &Glob) -> bool {
    item.holders
        .iter()
        .any(|holder| glob.matches(holder) || glob.matches(tool_of(holder)))
}

fn chosen<'v>(view: &'v Snapshot<'_>, query: &Query) -> Vec<ClusterObject<'v>> {
    let glob = |key| query.get(key).map(|text| Glob::new(text.trim()));
    let (namespace, holder) = (glob("namespace"), glob("holder"));
    let name = query.get("name").map(ObjectPattern::part);
    view.items()
        .filter(|(_, item)| {
            namespace
                .as_ref()
                .is_none_or(|glob| glob.matches(namespace_key(&item.namespace)))
                && name.as_ref().is_none_or(|name| item.is_named_by(name))
                && query
                    .get("tool")
                    .is_none_or(|tool| tools_of(item).contains(tool))
                && holder.as_ref().is_none_or(|glob| is_held_by(item, glob))
        })
        .collect()
}

pub(super) fn count(items: &[ClusterObject<'_>], category: Category) -> usize {
    items
        .iter()
        .filter(|(_, item)| category.includes(item))
        .count()
}

fn address(filters: &Query, category: Category) -> String {
    filters.with(&[("show", category.key())]).at("holders")
}

/// Nothing if it depends on policies that the user may not list.
fn known_count(
    view: &Snapshot<'_>,
    items: &[ClusterObject<'_>],
    category: Category,
) -> Option<usize> {
    (view.knows_policies() || !category.depends_on_policies()).then(|| count(items, category))
}

/// `page` is the page that they are on.
pub(super) fn tiles(
    view: &Snapshot<'_>,
    items: &[ClusterObject<'_>],
    filters: &Query,
    page: &str,
) -> Markup {
    let oldest_scan = view.inventories().map(|(_, scan)| scan.time).min();
    let is_scanning = view.clusters.iter().any(|cluster| {
        let scan = &cluster.known.inventory;
        scan.problem.is_none()
            && cluster.known.scan_asked > scan.value.as_ref().map(|scan| scan.time)
    });
    html! {
        .tiles {
            @for category in Category::ALL {
                @let label = category.title().to_lowercase();
                @match known_count(view, items, category) {
                    Some(count) => (tile(Some(address(filters, category)), count, &label)),
                    None => .tile { b { "?" } " " (label) ": not known" },
                }
            }
        }
        @if let Some(scanned) = oldest_scan {
            p {
                "Unguarded also counts what nobody holds. As scanned at " (time(scanned)) ". "
                @if is_scanning {
                    "Scanning again…"
                } @else {
                    a href=(filters.with(&[("from", page)]).at("scan")) { "Scan again" }
                }
            }
        }
    }
}

/// A cell for each category.
fn counts(view: &Snapshot<'_>, items: &[ClusterObject<'_>], filters: &Query) -> Markup {
    html! {
        @for category in Category::ALL {
            @match known_count(view, items, category) {
                None => td .number.soft { "?" },
                Some(0) => td .number.soft { "0" },
                Some(count) => td .number { a href=(address(filters, category)) { (number(count)) } },
            }
        }
    }
}

const COUNTS: [&str; 6] = [
    "#Held",
    "#Guarded",
    "#Contested",
    "#Drifted",
    "#Source gone",
    "#Unguarded",
];

fn tools_of(item: &ScannedObject) -> BTreeSet<&str> {
    item.holders.iter().map(|holder| tool_of(holder)).collect()
}

fn by_tool(view: &Snapshot<'_>, items: &[ClusterObject<'_>], filters: &Query) -> Markup {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for found @ (_, item) in items {
        // A link can name only one tool.
        for tool in tools_of(item) {
            if filters.get("tool").is_none_or(|chosen| chosen == tool) {
                groups.entry(tool).or_default().push(*found);
            }
        }
    }
    let rows = groups.iter().map(|(tool, items)| {
        let filters = filters.with(&[("tool", tool)]);
        html! { td { a href=(filters.at("holders")) { (tool) } } (counts(view, items, &filters)) }
    });
    let if_empty = "Nothing here is held. Tenure knows Flux, Argo CD, Helm and others by their \
        labels. For a tool of your own, tenure scan --suggest drafts a claim.";
    let header = [&["Tool"][..], &COUNTS].concat();
    card("tools", "wide", "By tool", &table(&header, rows, if_empty))
}

pub(super) struct NamespaceObjects<'i, 'v> {
    pub(super) cluster: &'v str,
    pub(super) namespace: &'v str,
    pub(super) items: &'i [ClusterObject<'v>],
}

/// A scan is in order of namespace, so each one's objects are next to each other.
pub(super) fn namespaces<'i, 'v>(
    items: &'i [ClusterObject<'v>],
) -> impl Iterator<Item = NamespaceObjects<'i, 'v>> {
    let groups = items.chunk_by(|(cluster, item), (next_cluster, next)| {
        cluster == next_cluster && item.namespace == next.namespace
    });
    groups.filter_map(|items| {
        let (cluster, first) = items.first()?;
        Some(NamespaceObjects {
            cluster,
            namespace: &first.namespace,
            items,
        })
    })
}

fn by_namespace(
    view: &Snapshot<'_>,
    items: &[ClusterObject<'_>],
    filters: &Query,
    query: &Query,
) -> Markup {
    let groups = namespaces(items).collect::<Vec<_>>();
    let (shown, paging) = paged(&groups, "holders", query);
    let rows = shown.iter().map(|group| {
        let NamespaceObjects {
            cluster,
            namespace,
            items,
        } = group;
        let filters = filters.with(&[
            ("cluster", cluster),
            ("namespace", namespace_key(namespace)),
        ]);
        html! {
            td {
                a href=(address(&filters, Category::Held)) { (namespace_title(cluster, namespace)) }
            }
            td { (long_name(&listed(items.iter().flat_map(|(_, item)| &item.holders)))) }
            (counts(view, items, &filters))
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

/// With no `category`, all of `items`.
fn objects(
    view: &Snapshot<'_>,
    items: &[ClusterObject<'_>],
    category: Option<Category>,
    query: &Query,
) -> Markup {
    let title = category.map_or("Objects", Category::title);
    if category.is_some_and(|category| known_count(view, &[], category).is_none()) {
        let content = html! { p { "This is not known, since the policies cannot be read." } };
        return card("objects", "wide", title, &content);
    }
    let items: Vec<_> = items
        .iter()
        .filter(|(_, item)| category.is_none_or(|category| category.includes(item)))
        .collect();
    let (shown, paging) = paged(&items, "holders", query);
    let header = ["Object", "Namespace", "Holder", "Policy", "Notes"];
    let rows = shown
        .iter()
        .map(|(cluster, item)| object_row(cluster, item));
    let content = html! {
        @if let Some(category) = category { p { (category.meaning()) } }
        (table(&header, rows, "There is no such object."))
        (paging)
    };
    card("objects", "wide", title, &content)
}

fn object_row(cluster: &str, item: &ScannedObject) -> Markup {
    let place = ObjectRef {
        cluster,
        namespace: &item.namespace,
        resource: &item.resource,
        name: &item.name,
    };
    let drift = item
        .drift
        .iter()
        .map(|(path, field_manager)| format!("{path} by {field_manager}"));
    html! {
        td { a href=(place.address()) { (long_name(&format!("{}/{}", item.resource, item.name))) } }
        td { (namespace_title(cluster, &item.namespace)) }
        td { (long_name(&item.holders.join(", "))) }
        td { @match &item.policies {
            Some(policies) if !policies.is_empty() => (listed(policies)),
            None if !item.holders.is_empty() => span .soft { "not known" },
            _ => span .soft { "none" },
        } }
        td {
            @if !item.claims.is_empty() { small { "Claimed by " (item.claims.join(" and ")) } }
            @if !item.drift.is_empty() { small { "Drift: " (long_name(&listed(drift))) } }
            @if let Some(evidence) = &item.source_is_gone { small { (evidence) } }
            @if let Some(maker) = &item.maker { small { "Made by " (maker) } }
        }
    }
}
