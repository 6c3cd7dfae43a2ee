//! Following a refusal's advice as it is printed.

use super::{Api, Output, run};

/// The arguments of the `tenure approve` command in what a refused writer was told.
#[track_caller]
pub fn command_in(said: &str) -> Vec<String> {
    let Some((_, rest)) = said.split_once("to run: tenure approve ") else {
        panic!("there is no command in: {said}");
    };
    let mut words = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let mut command = vec!["approve".to_owned(), words.next().unwrap().to_owned()];
    if words.next() == Some("-n") {
        command.extend(["-n".to_owned(), words.next().unwrap().to_owned()]);
    }
    command
}

impl Api<'_> {
    /// Runs that command as this user, with no namespace but the one that it names.
    #[track_caller]
    pub fn approve(&self, said: &str) -> Output {
        let mut command = self.cluster.command(super::binary());
        command.args(command_in(said));
        command.args(["--reason=INC-1", "--yes"]);
        if let Some(user) = &self.user {
            command.args(["--as", user, "--as-group", super::api::WRITERS]);
        }
        run(&mut command)
    }
}
