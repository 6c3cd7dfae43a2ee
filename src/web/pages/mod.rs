//! The pages.

mod decisions;
mod exceptions;
mod holders;
mod listing;
mod namespaces;
mod object;
mod overview;
mod stored;
mod trials;
mod unlocks;
mod week;

use http::StatusCode;

use super::frame::{Uses, WebPage, framed, notice};
use super::html::Query;
use super::state::UiState;

pub(super) async fn render(state: &UiState, name: &str, query: &Query) -> (StatusCode, String) {
    let view = state.view(query.get("cluster"));
    let page = match name {
        "" => overview::page(&view, query),
        "holders" => holders::page(&view, query),
        "object" => object::page(&view, query).await,
        "decisions" => decisions::page(&view, query),
        "unlocks" => unlocks::page(&view, query),
        _ => {
            let page = WebPage::without_form("Not found", notice("There is no such page."));
            let uses = Uses {
                records: false,
                scan: false,
            };
            return (StatusCode::NOT_FOUND, framed(&view, name, uses, &page));
        }
    };
    let uses = Uses {
        records: name != "holders",
        scan: ["", "holders"].contains(&name),
    };
    (StatusCode::OK, framed(&view, name, uses, &page))
}
