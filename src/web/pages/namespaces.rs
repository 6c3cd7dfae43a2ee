//! Which namespaces are ready for `Enforce`.

use maud::{Markup, html};

use super::holders::{namespace_key, namespace_title};
use super::trials::{NamespaceTrial, Obstacle, trials};
use crate::commands::audit::remedies::additions;
use crate::commands::shared::wording::listed;
use crate::fields::text::shell_word;
use crate::web::filters::paged;
use crate::web::html::{Query, card, copyable, header, number};
use crate::web::inventory::Category;
use crate::web::readiness::Readiness;
use crate::web::state::Snapshot;

impl NamespaceTrial<'_> {
    fn objects_address(&self, category: Category) -> String {
        self.filters()
            .with(&[("show", category.key())])
            .at("holders")
    }

    fn refusals_cell(&self, by: &str) -> Markup {
        html! {
            @match self.count_refusals(by) {
                0 if self.trial.watched.is_none() => td .number.soft { "?" },
                0 => td .number.soft { "0" },
                count => td .number {
                    a href=(self.refusals_query(by).at("decisions")) { (number(count)) }
                },
            }
        }
    }

    fn guarded_cell(&self) -> Markup {
        html! {
            td .number {
                @match self.guarded {
                    Some(count) => a href=(self.objects_address(Category::Guarded)) { (number(count)) },
                    None => "?",
                }
                " of "
                a href=(self.objects_address(Category::Held)) { (number(self.held)) }
            }
        }
    }

    fn about_the_controllers(&self, view: &Snapshot<'_>) -> Markup {
        let policies = view.policies().get(self.cluster).copied();
        if additions(self.to_let_through(), policies.unwrap_or_default()).is_empty() {
            let address = self.refusals_query("controllers").at("decisions");
            return html! {
                "No new rule would let " a href=(address) { "these writes" } " through. "
                "Each says what to do about it."
            };
        }
        let mut words = vec!["tenure", "audit", "--suggest"];
        if let Some(cluster) = view.cluster(self.cluster)
            && let Some(context) = &cluster.site.member.kube.context
        {
            words.extend(["--context", context]);
        }
        if !self.namespace.is_empty() {
            words.extend(["-n", self.namespace]);
        }
        let words: Vec<_> = words.into_iter().map(shell_word).collect();
        html! { "For the rules that it lacks, run " (copyable(&words.join(" "))) }
    }

    fn how_to_split(&self) -> Markup {
        let Some((policy, obstacle)) = self.held_up_by else {
            return html! {};
        };
        html! {
            "Policy " (policy)
            @match obstacle {
                Obstacle::NotReady("") => " also guards cluster-scoped objects, which are not ready. ",
                Obstacle::NotReady(other) => { " also guards " (other) ", which is not ready. " }
                Obstacle::Refusal(other) => {
                    @let refusals = [
                        ("namespace", namespace_key(other)), ("policy", policy), ("since", "8d"),
                    ];
                    " would have refused "
                    a href=(self.refusals_query("controllers").with(&refusals).at("decisions")) {
                        "a controller elsewhere"
                    } ". "
                }
                Obstacle::NotScanned => " may also guard namespaces that were not scanned. ",
            }
            @if self.namespace.is_empty() {
                "Enforce the namespaces first."
            } @else {
                "Leave it as it is. Copy it under a new name, with "
                code .word { "mode: Enforce" } " and "
                code .word { "match.namespaces: [" (self.namespace) "]" } "."
            }
        }
    }

    fn next_step(&self, view: &Snapshot<'_>) -> Markup {
        let days = self.trial.watched.unwrap_or_default().as_hours() / 24;
        let week = Query::default().with(&[("cluster", self.cluster), ("since", "7d")]);
        html! {
            @match self.readiness {
                Readiness::WouldStopAController => (self.about_the_controllers(view)),
                Readiness::Contested => {
                    "Settle the "
                    a href=(self.objects_address(Category::Contested)) { "contested objects" } "."
                }
                Readiness::SplitFirst => (self.how_to_split()),
                Readiness::Ready => {
                    "Set " code .word { "mode: Enforce" } " in policy " (listed(&self.on_trial)) "."
                }
                Readiness::TooEarly => {
                    "It has been watched for " (days) " of 7 days, since " (self.watched_since) "."
                }
                Readiness::Blind => {
                    "No replica served, or Tenure was suspended, for "
                    (number(self.trial.blind.as_mins())) " minutes of this week. See "
                    a href={ (week.at("decisions")) "#gaps" } { "the gaps" } "."
                }
                Readiness::Unknown if self.guarded.is_none() => "The policies cannot be read.",
                Readiness::Unknown => "The history cannot be read whole, or Tenure is not working.",
                Readiness::Unguarded => { "For a policy, run " (copyable("tenure scan --suggest")) }
                Readiness::Suspended => {
                    "No edit is refused until the suspension ends, or you run " (copyable("tenure resume"))
                }
                Readiness::SparesControllers => {
                    "Controllers that are no managers are not refused, by "
                    code .word { "unknownControllers" } ". "
                    @if self.trial.controller_refusals > 0 { (self.about_the_controllers(view)) }
                }
                Readiness::PartlyEnforced => {
                    "No policy guards "
                    a href=(self.objects_address(Category::Unguarded)) { "the other objects" } "."
                }
                Readiness::Enforced => {}
            }
        }
    }

    fn render(&self, view: &Snapshot<'_>) -> Markup {
        let (word, tone) = match self.readiness {
            Readiness::WouldStopAController | Readiness::Contested => ("Not ready", "bad"),
            Readiness::SplitFirst => ("Split first", "warn"),
            Readiness::Ready => ("Ready", "good"),
            Readiness::TooEarly => ("Too early", "warn"),
            Readiness::Blind | Readiness::Unknown => ("Not known", ""),
            Readiness::Unguarded => ("No policy", "warn"),
            Readiness::Suspended => ("Suspended", "warn"),
            Readiness::SparesControllers | Readiness::PartlyEnforced => ("Partly enforced", "warn"),
            Readiness::Enforced => ("Enforced", "good"),
        };
        html! {
            tbody .entry id={ "trial-" (self.cluster) "/" (self.namespace) } {
                tr {
                    td { (namespace_title(self.cluster, self.namespace)) }
                    td .word { span .badge.(tone) { (word) } }
                    td {
                        (listed(&self.policies))
                        @if let Some(mode) = self.trial.mode { span .soft { " · " (mode) } }
                    }
                    (self.guarded_cell())
                    (self.refusals_cell("controllers"))
                    (self.refusals_cell("people"))
                }
                @if self.readiness != Readiness::Enforced {
                    tr { td {} td .soft colspan="5" { (self.next_step(view)) } }
                }
            }
        }
    }
}

pub(super) fn readiness(view: &Snapshot<'_>, query: &Query) -> Markup {
    let clusters = view.clusters.iter();
    let mut rows: Vec<_> = clusters.flat_map(|one| trials(one, view.now)).collect();
    rows.sort_by_key(|row| row.readiness);
    let (shown, paging) = paged(&rows, "", query);
    let titles = [
        "Namespace",
        "State",
        "Policy",
        "#Guarded",
        "#Would refuse controllers",
        "#Would refuse people",
    ];
    let content = html! {
        p {
            "A namespace is ready when Enforce would have stopped no controller for a week, "
            "with its policies as they are now."
        }
        @if rows.is_empty() {
            p { "Nothing is held in any namespace, so there is nothing to enforce." }
        } @else {
            table { (header(&titles)) @for row in shown { (row.render(view)) } }
            (paging)
        }
    };
    card("readiness", "wide", "Ready for Enforce?", &content)
}
