//! What stays as it is while news arrives.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{earlier_days, scaled, start_ui};
use crate::lab::{Browser, Cluster, eventually};

/// A write by each of `users`, an hour apart. The last is `age` hours old.
fn record(cluster: &Cluster, users: std::ops::Range<i64>, age: i64) {
    let write = |user| {
        (
            age + users.end - 1 - user,
            scaled(&format!("user-{user}."), "shop"),
        )
    };
    let records: Vec<_> = users.clone().map(write).collect();
    earlier_days(cluster, Timestamp::now(), &records);
}

fn row_of(user: i64) -> String {
    format!(
        "[...document.querySelectorAll('#records .entry')].find(row => row.textContent.includes('user-{user}.'))"
    )
}

/// How far the row is from the window's top.
fn place_of(browser: &mut Browser, user: i64) -> Value {
    browser.evaluate(&format!(
        "Math.round({}.getBoundingClientRect().top)",
        row_of(user)
    ))
}

#[test]
#[ignore = "needs chromium on PATH; .ci/run installs it and runs this"]
fn a_reader_keeps_their_place_their_focus_and_their_selection() {
    let cluster = Cluster::uncached();
    cluster.install();
    record(&cluster, 0..40, 100);
    let (mut browser, ui) = (Browser::start(), start_ui(&cluster, &[]));
    browser.open(&format!("{}decisions", ui.address));
    browser.sees("#records", &["Writes: 40"]);

    browser.evaluate(&format!(
        "{}.scrollIntoView({{block: 'center'}})",
        row_of(20)
    ));
    let place = place_of(&mut browser, 20);
    record(&cluster, 40..45, 90);
    browser.sees("#records", &["Writes: 45"]);
    assert!(
        place
            .as_i64()
            .unwrap()
            .abs_diff(place_of(&mut browser, 20).as_i64().unwrap())
            <= 1
    );

    // Every row has a link like this one.
    let link = format!("{}.querySelector('a[href*=holder]')", row_of(19));
    browser.evaluate(&format!("{link}.focus()"));
    record(&cluster, 45..50, 80);
    browser.sees("#records", &["Writes: 50"]);
    assert_eq!(
        browser.evaluate(&format!("document.activeElement == {link}")),
        true
    );
    assert!(
        place
            .as_i64()
            .unwrap()
            .abs_diff(place_of(&mut browser, 20).as_i64().unwrap())
            <= 1
    );

    browser.evaluate(&format!("getSelection().selectAllChildren({})", row_of(20)));
    record(&cluster, 50..55, 70);
    let is_paused = "!document.getElementById('paused').hidden";
    eventually("the sign", || browser.evaluate(is_paused) == true);
    browser.sees("#records", &["Writes: 50"]);
    let state = "[getSelection().toString().includes('user-20.'), \
        document.getElementById('paused').getBoundingClientRect().top >= 0]";
    assert_eq!(browser.evaluate(state), json!([true, true]));
    browser.look("paused");
    browser.evaluate("document.querySelector('#paused button').click()");
    browser.sees("#records", &["Writes: 55"]);
    eventually("the sign to go", || browser.evaluate(is_paused) == false);
    assert_eq!(browser.errors, [Value::Null; 0]);
}
