//! Which seeds are played, and how a failed one can be played again.

/// What was done, which is printed if the test fails.
pub struct Story {
    seed: u64,
    pub steps: Vec<String>,
}

impl Story {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            steps: Vec::new(),
        }
    }
}

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "TENURE_SEED={} failed after these steps:\n  {}",
                self.seed,
                self.steps.join("\n  ")
            );
        }
    }
}

pub fn seeds() -> std::ops::Range<u64> {
    let given = std::env::var("TENURE_SEED").unwrap_or_else(|_| "1..4".to_owned());
    match given.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => given.parse().map(|seed| seed..seed + 1).unwrap(),
    }
}
