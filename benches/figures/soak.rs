//! Memory over a million reviews.

use crate::lab::objects::flux_policy;
use crate::load::{cost, server};

pub fn measure() {
    let (reviews, server) = (crate::peer::reviews(), server(&[flux_policy()]));
    let mut total = 0;
    println!("| Reviews | Resident MiB |\n|--:|--:|");
    while total < 1_000_000 {
        total += reviews
            .iter()
            .map(|(_, review, _)| cost(&server.process, &server.url("validate"), review, 1).1)
            .sum::<u32>();
        println!("| {total} | {:.1} |", server.process.memory("VmRSS"));
    }
    println!(
        "\nRecords lost: {}.",
        server.metric("tenure_audit_records_lost_total")
    );
}
