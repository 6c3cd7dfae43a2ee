//! No protected object goes without a yes: mistakes and faults at random, with the real garbage
//! collector, StatefulSet controller, Argo CD and Helm. `reverts` and `ordinary` play the other
//! properties.
//!
//! `TENURE_SEED` is one seed, or a range such as `2..52`. `TENURE_BINARY` names another build to
//! test.

mod faults;
mod oracle;
mod ordinary;
mod reverts;
mod stage;
mod story;
mod teams;
mod yes;

use std::time::Duration;

use faults::{FAULTS, Fault};
use oracle::Oracle;
use stage::Stage;
use story::{Story, seeds};
use teams::{MISTAKES, Teams};

use crate::lab::argo::ArgoCd;
use crate::lab::{Cluster, eventually};

const STEPS: usize = 24;

#[test]
#[ignore = "takes both cores for minutes"]
fn no_protected_object_goes_without_a_yes() {
    let cluster = Cluster::start().with_controllers();
    let argo = ArgoCd::start(&cluster);
    let mut stage = Stage::new(&cluster, &argo);
    for seed in seeds() {
        play(&mut stage, seed);
    }
}

fn play(stage: &mut Stage<'_>, seed: u64) {
    let mut story = Story::new(seed);
    let mut random = fastrand::Rng::with_seed(seed);
    let teams = Teams::deploy(stage, seed);
    let mut oracle = Oracle::new(stage.cluster, teams.namespaces());
    for _ in 0..STEPS {
        if random.u8(..5) < 2 {
            let fault = FAULTS[random.usize(..FAULTS.len())];
            story.steps.push(format!("{fault:?}"));
            stage.suffer(fault, &teams);
        } else {
            let mistake = MISTAKES[random.usize(..MISTAKES.len())];
            story.steps.push(format!("{mistake:?}"));
            teams.make(mistake, stage);
        }
        std::thread::sleep(Duration::from_millis(random.u64(..400)));
        oracle.check();
    }

    story
        .steps
        .push("an outage, for all that is still being tried".to_owned());
    stage.suffer(Fault::KillBoth, &teams);
    std::thread::sleep(Duration::from_secs(2));
    oracle.check();

    story.steps.push("a yes for one volume".to_owned());
    stage.recover();
    eventually("a yes to count", || teams.delete_the_spare_with_a_yes());
    oracle.check();

    story.steps.push("a yes for everything".to_owned());
    teams.tear_down(stage);
    println!(
        "seed {seed}: {} protected objects outlasted {}",
        oracle.count(),
        story.steps[..STEPS].join(", ")
    );
}
