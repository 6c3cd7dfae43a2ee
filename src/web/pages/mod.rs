//! The pages.

mod decisions;
mod holders;
mod namespaces;
mod object;
mod overview;
mod unlocks;

use http::StatusCode;
use maud::html;

use super::frame::{Page, Uses, framed, notice};
use super::html::Query;
use super::state::State;

pub(super) async fn render(state: &State, name: &str, query: &Query) -> (StatusCode, String) {
    let view = state.view(query.get("cluster"));
    let page = match name {
        "" => overview::page(&view, query),
        "holders" => holders::page(&view, query),
        "object" => object::page(&view, query).await,
        "decisions" => decisions::page(&view, query),
        "unlocks" => unlocks::page(&view, query),
        _ => {
            let page = Page {
                title: "Not found".to_owned(),
                form: html! {},
                content: notice("There is no such page."),
            };
            return (
                StatusCode::NOT_FOUND,
                framed(
                    &view,
                    name,
                    Uses {
                        records: false,
                        scan: false,
                    },
                    &page,
                ),
            );
        }
    };
    let uses = Uses {
        records: name != "holders",
        scan: ["", "holders"].contains(&name),
    };
    (StatusCode::OK, framed(&view, name, uses, &page))
}
