//! For seeded histories, windows and filters: every total is a plain count of the writes that were
//! made, and every link's list has that many.

use std::io::Write;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;

use super::html::Query;
use super::records::{MAX_RECORDS, Records};
use super::state::UiState;
use super::{filters, pages};
use crate::commands::audit::Collected;
use crate::commands::audit::counter::Counter;
use crate::records::store::Queue;
use crate::records::{Record, sample};

const USERS: [&str; 3] = ["alice", "bob", "system:serviceaccount:ops:bot"];
const NAMESPACES: [&str; 2] = ["shop", "blog"];
const NAMES: [&str; 2] = ["cfg", "web"];
const OPERATIONS: [&str; 3] = ["UPDATE", "UPDATE", "DELETE"];
const ANSWERS: [[&str; 3]; 4] = [
    ["Enforce", "Deny", "FieldConflict"],
    ["Warn", "Deny", "FieldConflict"],
    ["Enforce", "Defer", "Deferred"],
    ["Enforce", "Allow", "Unheld"],
];
const SPAN_SECONDS: i64 = 3600;

/// What a writer did, before any record was made of it.
#[derive(Clone, Copy)]
struct Made {
    millisecond: i64,
    user: &'static str,
    namespace: &'static str,
    name: &'static str,
    operation: &'static str,
    answer: [&'static str; 3],
    is_a_dry_run: bool,
    policies: usize,
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// Writers that try a few things again and again, each write at least two seconds after the last.
fn writes(random: &mut Rng) -> Vec<Made> {
    let mut habits = Vec::new();
    for _ in 0..random.usize(1..10) {
        habits.push(Made {
            millisecond: 0,
            user: pick(random, &USERS),
            namespace: pick(random, &NAMESPACES),
            name: pick(random, &NAMES),
            operation: pick(random, &OPERATIONS),
            answer: pick(random, &ANSWERS),
            is_a_dry_run: random.u8(..8) == 0,
            policies: random.usize(1..=2),
        });
    }
    let (mut made, mut millisecond) = (Vec::new(), 0);
    while millisecond < SPAN_SECONDS * 1000 {
        let habit = pick(random, &habits);
        made.push(Made {
            millisecond,
            ..habit
        });
        let longest_pause = pick(random, &[3000, 20_000, 200_000]);
        millisecond += random.i64(2000..longest_pause);
    }
    made
}

/// As two replicas keep them. The API server asks up to three times about one write, and either
/// replica may get each call.
fn history(made: &[Made], random: &mut Rng) -> Vec<u8> {
    let replicas = [Queue::default(), Queue::default()];
    for write in made {
        let [under, verdict, reason] = write.answer;
        for retry in 0..random.i64(1..=3) {
            let replica = &replicas[random.usize(..2)];
            let time = write.millisecond + retry * 7;
            for policy in 0..write.policies {
                let keys = json!({"apiVersion": "tenure.dev/v1alpha1", "requestUID": time.to_string(),
                    "policy": format!("p{policy}"), "mode": under, "verdict": verdict, "reason": reason,
                    "user": write.user, "operation": write.operation, "dryRun": write.is_a_dry_run,
                    "holder": "flux", "object": {"namespace": write.namespace, "name": write.name}});
                let line = sample(time, &[&keys]);
                let record: Record<'_> = serde_json::from_str(&line).unwrap();
                replica.add(&record, &record.to_line());
            }
        }
    }
    replicas.iter().flat_map(Queue::drain).collect()
}

/// A filter, and the writes that it should choose.
fn choice(made: &[Made], random: &mut Rng) -> (Query, Vec<Made>) {
    let (mut query, mut chosen) = (Query::default(), made.to_vec());
    let model = pick(random, made);
    let [since, until] =
        [0..SPAN_SECONDS / 2, SPAN_SECONDS / 3..SPAN_SECONDS].map(|range| random.i64(range));
    let mut perhaps = |key: &str, value: &str, keeps: &dyn Fn(&Made) -> bool| {
        if random.u8(..3) == 0 {
            query = query.with(&[(key, value)]);
            chosen.retain(keeps);
        }
    };
    let time = |second| Timestamp::from_second(second).unwrap().to_string();
    perhaps("since", &time(since), &|one| {
        one.millisecond >= since * 1000
    });
    perhaps("until", &time(until), &|one| one.millisecond < until * 1000);
    perhaps("user", model.user, &|one| one.user == model.user);
    perhaps("namespace", model.namespace, &|one| {
        one.namespace == model.namespace
    });
    perhaps("name", model.name, &|one| one.name == model.name);
    perhaps("operation", model.operation, &|one| {
        one.operation == model.operation
    });
    perhaps("verdict", model.answer[1], &|one| {
        one.answer[1] == model.answer[1]
    });
    perhaps("policy", "p1", &|one| one.policies == 2);
    (query, chosen)
}

/// All of them, those that were refused, and those that `Enforce` would have refused.
fn plain_counts(chosen: &[Made]) -> [u64; 3] {
    let denied_under = |mode| {
        let denied = |one: &&Made| one.answer[..2] == [mode, "Deny"] && !one.is_a_dry_run;
        chosen.iter().filter(denied).count()
    };
    [chosen.len(), denied_under("Enforce"), denied_under("Warn")].map(|count| count as u64)
}

fn between<'t>(text: &'t str, start: &'t str, end: &'t str) -> impl Iterator<Item = &'t str> {
    let rests = text.split(start).skip(1);
    rests.filter_map(move |rest| Some(rest.split_once(end)?.0))
}

/// The query of each link to a list of writes that shows a number, with that number.
fn counting_links(html: &str) -> Vec<(Query, u64)> {
    let mut found = Vec::new();
    for link in between(html, r#"<a href="./decisions"#, "</a>") {
        let (address, text) = link.split_once(r#"">"#).unwrap();
        let shown = match between(text, "<title>", "</title>").next() {
            // A bar has a count for each verdict.
            Some(title) => {
                let counts = title.split(", ").skip(1);
                let counts = counts.map(|part| part.split(' ').next()?.parse::<u64>().ok());
                counts.sum()
            }
            None => between(text, "<b>", "</b>")
                .next()
                .unwrap_or(text)
                .parse()
                .ok(),
        };
        if let Some(count) = shown.filter(|_| !address.contains('#')) {
            let query = address.trim_start_matches('?').replace("&amp;", "&");
            found.push((Query::parse(&query), count));
        }
    }
    found
}

/// How many writes the rows stand for, on all pages of the list.
async fn listed(state: &UiState, query: &Query) -> u64 {
    let mut count = 0;
    for page in 1.. {
        let query = query.with(&[("page", &page.to_string())]);
        let (_, html) = pages::render(state, "decisions", &query).await;
        let rows = between(&html, r#"data-writes=""#, r#"""#);
        count += rows
            .map(|writes| writes.parse::<u64>().unwrap())
            .sum::<u64>();
        if !html.contains(r#"rel="next""#) {
            break;
        }
    }
    count
}

#[tokio::test]
async fn every_total_is_a_plain_count_and_every_link_lists_that_many() {
    let (mut links, mut folded) = (0, 0);
    for seed in 0..30 {
        let random = &mut Rng::with_seed(seed);
        let made = writes(random);
        let text = String::from_utf8(history(&made, random)).unwrap();
        folded += text.matches(r#""repeats""#).count();
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        let collected = Collected::read(&[file.path().into()], MAX_RECORDS).unwrap();
        let state = UiState::of_files(Records::of_files(collected));

        for _ in 0..4 {
            let (query, chosen) = choice(&made, random);
            let (expected, case) = (plain_counts(&chosen), query.at(&format!("seed {seed}")));

            let filter = filters::parse(&query, Timestamp::now()).unwrap();
            let mut audit = Counter::new(&filter);
            for line in text.lines() {
                audit.add(&serde_json::from_str(line).unwrap());
            }
            let summary = audit.finish();
            let totals = [summary.records, summary.refused, summary.would_refuse];
            assert_eq!(totals, expected, "{case}");
            for bucket in &summary.timeline {
                let start = bucket.start.as_second();
                let seconds = start..start + summary.bucket_seconds;
                let within = chosen
                    .iter()
                    .filter(|one| seconds.contains(&(one.millisecond / 1000)));
                assert_eq!(
                    bucket.verdicts.values().sum::<u64>(),
                    within.count() as u64,
                    "{case}"
                );
            }

            let (_, html) = pages::render(&state, "decisions", &query).await;
            let mut shown = counting_links(&html);
            let tiles: Vec<_> = shown.iter().take(3).map(|(_, count)| *count).collect();
            assert_eq!(tiles, expected, "{case}");
            let (_, overview) = pages::render(&state, "", &Query::default()).await;
            shown.extend(
                counting_links(&overview)
                    .into_iter()
                    .filter(|_| random.u8(..4) == 0),
            );
            for (link, count) in shown {
                assert_eq!(
                    listed(&state, &link).await,
                    count,
                    "{case}: {}",
                    link.at("")
                );
                links += 1;
            }
        }
    }
    assert!(
        links > 1000 && folded > 100,
        "{links} links, {folded} folded"
    );
}
