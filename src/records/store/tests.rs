use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::page::{BUDGET, Header, MAX_TEXT, Serving};
use super::*;
use crate::records::report::coverage::{Coverage, GapKind};
use crate::records::{Record, sample};

const DAY: i64 = 86_400;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn add(queue: &Queue, millisecond: i64, patch: &Value) {
    let line = sample(millisecond, &[patch]);
    let record: Record<'_> = serde_json::from_str(&line).unwrap();
    queue.add(&record, &record.to_line());
}

fn parsed(text: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(text)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

/// A closed page of one replica, which served from `from` to `until`.
fn page(name: &str, (from, until): (i64, i64), lines: &[String]) -> Arc<Page> {
    let from = at(from);
    let until = at(until);
    let serving = vec![Serving {
        replica: name.to_owned(),
        from,
        until,
        stopped: false,
    }];
    let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
    Arc::new(
        Page::new(
            name.to_owned(),
            Header {
                from,
                until,
                serving,
                ..Header::default()
            },
            text.as_bytes(),
        )
        .unwrap(),
    )
}

fn history(pages: impl IntoIterator<Item = Arc<Page>>) -> History {
    History::of(pages.into_iter().map(Ok).collect())
}

/// With `deletes` false, as a leader leaves it that is stopped before it deletes anything.
fn tidied(before: &History, now: i64, deletes: bool) -> History {
    let mut pages = before.pages.clone();
    for step in tidying(before, at(now)).unwrap() {
        pages.retain(|page| !deletes || step.delete.iter().all(|(name, _)| *name != page.name));
        pages.extend(step.write.map(Arc::new));
    }
    history(pages)
}

fn records(history: &History) -> Vec<Value> {
    let lines = in_order(history.since(at(0)).map(|page| ((), page)));
    lines
        .flat_map(|((), line)| parsed(&line.unwrap()))
        .collect()
}

#[test]
fn repeats_fold_unless_a_fight_could_hide_in_them() {
    let queue = Queue::default();
    for millisecond in [0, 300, 5000, 700_000] {
        add(
            &queue,
            millisecond,
            &json!({"requestUID": millisecond.to_string()}),
        );
        add(&queue, millisecond, &json!({"mode": "Audit"}));
    }
    let records = parsed(&queue.take(at(700), false).unwrap().text());
    let (refusals, passed): (Vec<_>, Vec<_>) = records
        .iter()
        .partition(|record| record["mode"] == "Enforce");
    let counts: Value = refusals
        .iter()
        .map(|record| json!([record["count"], record["writes"], record["lastTime"]]))
        .collect();
    assert_eq!(
        counts,
        json!([[3, 2, "1970-01-01T00:00:05Z"], [null, null, null]])
    );
    assert_eq!(passed.len(), 4);
    assert!(queue.take(at(705), false).is_none());
    assert!(!queue.take(at(2 * DAY), false).unwrap().header.open);
}

#[test]
fn the_times_of_repeats_count_towards_a_pages_size() {
    let (queue, mut random) = (Queue::default(), fastrand::Rng::with_seed(1));
    for round in 0..400 {
        for user in 0..100 {
            let time = round * 1500 + random.i64(0..400);
            add(&queue, time, &json!({"user": format!("bot-{user}")}));
        }
    }
    let (mut writes, mut pages) = (0, 0);
    while let Some(page) = queue.take(at(600), true) {
        assert!(page.text().len() <= MAX_TEXT);
        for record in parsed(&page.text()) {
            writes += record["repeats"].as_array().unwrap().len();
        }
        pages += 1;
    }
    assert_eq!((writes, queue.dropped()), (40_000, 0));
    assert!(pages > 1);
}

#[test]
fn a_flood_in_the_queue_neither_drops_nor_delays_another_account() {
    let queue = Queue::default();
    let padding = "x".repeat(10_000);
    for number in 0..1000 {
        add(
            &queue,
            number,
            &json!({"user": "bot", "cause": format!("{number}{padding}")}),
        );
    }
    add(&queue, 1000, &json!({}));
    add(&queue, 1000, &json!({"user": "bot", "operation": "DELETE"}));
    let first = queue.take(at(1), false).unwrap();
    let stored = parsed(&first.text());
    assert!(
        stored.iter().any(|record| record["user"] == "alice")
            && stored.iter().any(|record| record["operation"] == "DELETE")
    );
    assert_eq!(first.header.dropped.0.keys().collect::<Vec<_>>(), ["bot"]);
    let rest = std::iter::from_fn(|| queue.take(at(1), true)).map(|batch| batch.text());
    let rest: usize = rest
        .inspect(|text| assert!(text.len() <= MAX_TEXT))
        .map(|text| parsed(&text).len())
        .sum();
    assert_eq!((stored.len() + rest) as u64 + queue.dropped(), 1002);
}

#[test]
fn a_trim_takes_only_the_oldest_records_of_the_flood() {
    let padding = "x".repeat(60_000);
    for flood in ["UPDATE", "DELETE"] {
        let pages = (0..220).map(|number| {
            let line = |patch: Value| sample(number * 1000, &[&patch]);
            let mut lines = vec![line(json!({"user": "bot", "operation": flood, "cause": padding})); 10];
            lines.extend([json!({}), json!({"operation": "DELETE"})].map(line));
            lines.push(line(json!({"user": "bot", "reason": "PolicyChanged", "aLaterKey": 1})));
            lines.push(line(json!({"user": "bot", "operation": "DELETE", "verdict": "Allow", "reason": "Deleted"})));
            lines.push(line(json!({"user": "bot", "verdict": "Allow", "reason": "ExceptionChanged"})));
            page(&format!("p{number}"), (number, number + 1), &lines)
        });
        let before = history(pages);
        assert!(before.weight() > BUDGET / 16 * 15);
        let after = tidied(&before, 1000, true);
        assert!(after.weight() < BUDGET / 16 * 14, "{}", after.weight());
        let (left, others): (Vec<_>, Vec<_>) = records(&after)
            .into_iter()
            .partition(|record| record["cause"].is_string());
        assert_eq!(
            (
                others.len(),
                others
                    .iter()
                    .filter(|record| record["aLaterKey"] == 1)
                    .count()
            ),
            (1100, 220)
        );
        assert_eq!(left.last().unwrap()["time"], "1970-01-01T00:03:39Z");

        let mut coverage = Coverage::default();
        after.cover(&mut coverage, None, at(220));
        let gaps = coverage.within(None, None).gaps;
        let gaps: Vec<_> = gaps
            .iter()
            .map(|gap| (gap.kind, gap.user.as_deref(), gap.from, gap.count))
            .collect();
        assert_eq!(
            gaps,
            [(
                GapKind::Dropped,
                Some("bot"),
                at(0),
                Some(2200 - left.len() as u64)
            )]
        );
    }
}

#[test]
fn old_pages_go_and_small_ones_are_joined_with_nothing_read_twice() {
    let start = 10 * DAY;
    let small = (start..start + 200)
        .map(|at| page(&format!("p{at}"), (at, at + 1), &[sample(at * 1000, &[])]));
    let before = history(small.chain([page("old", (0, 1), &[sample(0, &[])])]));
    let after = tidied(&before, 31 * DAY, true);
    assert_eq!(
        (after.pages.len(), records(&after).as_slice()),
        (2, &records(&before)[1..])
    );
    let interrupted = tidied(&before, 31 * DAY, false);
    assert_eq!(records(&interrupted), records(&before));
    assert_eq!(
        tidying(&interrupted, at(31 * DAY)).unwrap()[0].delete.len(),
        201
    );
}

#[test]
fn a_gap_is_a_time_when_no_replica_served() {
    let history = history([
        page("a", (0, 100), &[]),
        page("b", (50, 200), &[]),
        page("c", (300, 400), &[]),
    ]);
    for (now, expected) in [
        (410, vec![(200, Some(300))]),
        (500, vec![(200, Some(300)), (400, None)]),
    ] {
        let mut coverage = Coverage::default();
        history.cover(&mut coverage, None, at(now));
        let gaps = coverage.within(None, None).gaps;
        let gaps: Vec<_> = gaps
            .iter()
            .map(|gap| (gap.from.as_second(), gap.until.map(Timestamp::as_second)))
            .collect();
        assert_eq!(gaps, expected);
    }
}
