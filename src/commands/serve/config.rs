//! `--config` files, whose settings become the defaults of the flags.

use std::path::PathBuf;
use std::{env, slice};

use anyhow::{Result, bail};
use clap::{Arg, Args, Command, FromArgMatches};
use serde_json::Value;

use super::flags::Serve;
use crate::commands::shared::arguments::command_first;
use crate::files;
use crate::kit::merge::{ConfigError, ConfigMerger};

impl Serve {
    /// The same command line, read again with the `--config` files as its defaults.
    pub(super) fn with_config(self) -> Result<Self> {
        if self.config.is_empty() {
            return Ok(self);
        }
        let names: Vec<_> = self
            .config
            .iter()
            .map(|path| path.display().to_string())
            .collect();
        let settings = read_merged(&self.config, &names)?;
        let files = names.join(", ");

        let mut command = Self::augment_args(Command::new("serve"));
        for (key, value) in settings.as_object().into_iter().flatten() {
            if !value.is_null() {
                command = with_default(command, &files, key, value)?;
            }
        }
        let arguments = command_first(env::args_os().collect());
        let matches = command.try_get_matches_from(arguments.into_iter().skip(1))?;
        Ok(Self::from_arg_matches(&matches)?)
    }
}

fn read_merged(paths: &[PathBuf], names: &[String]) -> Result<Value> {
    let layers = paths
        .iter()
        .map(|path| files::text_of(path))
        .collect::<Result<Vec<_>>>()?;
    match ConfigMerger::new().merge(&layers) {
        Err(ConfigError::Unreadable(layer, cause)) => {
            let name = names.get(layer - 1).map_or("--config", String::as_str);
            bail!("{name}: {cause}")
        }
        merged => Ok(merged?),
    }
}

/// `files` names the `--config` files, for an error.
fn with_default(command: Command, files: &str, key: &str, value: &Value) -> Result<Command> {
    let Some(flag) = settable_flags(&command).find(|flag| key_of(flag).eq_ignore_ascii_case(key))
    else {
        let known: Vec<_> = settable_flags(&command).map(key_of).collect();
        bail!(
            "{files}: unknown setting {key:?}; the settings are {}",
            known.join(", ")
        );
    };
    let Some(texts) = texts_for(flag, value) else {
        bail!("{files}: {key} takes a single value");
    };
    // Tried as a flag first, so that a bad value is reported with its file and key.
    if let Some(problem) = texts.iter().find_map(|text| problem_with(flag, text)) {
        bail!("{files}: {key}: {problem}");
    }
    let id = flag.get_id().clone();
    Ok(command.mut_arg(id, |flag| flag.default_values(texts)))
}

fn settable_flags(command: &Command) -> impl Iterator<Item = &Arg> {
    command
        .get_arguments()
        .filter(|flag| flag.get_id() != "config")
}

/// The flag's name in a file, which is in camel case.
fn key_of(flag: &Arg) -> String {
    let mut key = String::new();
    let mut starts_word = false;
    for letter in flag.get_id().as_str().chars() {
        match letter {
            '_' => {}
            _ if starts_word => key.push(letter.to_ascii_uppercase()),
            _ => key.push(letter),
        }
        starts_word = letter == '_';
    }
    key
}

/// `value` as it would be typed on the command line. Nothing if the flag cannot take its shape.
fn texts_for(flag: &Arg, value: &Value) -> Option<Vec<String>> {
    let values = match value {
        Value::Array(values) if flag.get_id() == "policy" => values.as_slice(),
        _ => slice::from_ref(value),
    };
    values.iter().map(scalar_text).collect()
}

fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::Array(_) | Value::Object(_) => None,
        Value::String(text) => Some(text.clone()),
        _ => Some(value.to_string()),
    }
}

/// What clap would say of `text` as the value of `flag`, if it would refuse it.
fn problem_with(flag: &Arg, text: &str) -> Option<String> {
    let long = flag.get_long().unwrap_or_default();
    let alone = Arg::new("value")
        .long(long.to_owned())
        .value_parser(flag.get_value_parser().clone());
    let parsed = Command::new("serve")
        .arg(alone)
        .try_get_matches_from(["serve", &format!("--{long}={text}")]);
    let message = parsed.err()?.to_string();
    let first_line = message.lines().next().unwrap_or_default();
    Some(first_line.trim_start_matches("error: ").to_owned())
}
