//! What all commands print with: tables, JSON and colour.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use clap::{Args, ValueEnum};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::proposal::Proposal;
pub(crate) use super::wording::counted;
use crate::fields::text::printable;
use crate::verdict::Verdict;

/// How a command that did its job ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Fine,
    Conflict,
}

impl Exit {
    pub(crate) fn conflict_if(found: bool) -> Self {
        if found { Self::Conflict } else { Self::Fine }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Args, Debug)]
pub(crate) struct OutputFlag {
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

impl OutputFlag {
    pub(crate) fn is_json(&self) -> bool {
        self.output == Format::Json
    }
}

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(crate) const CYAN: Style = AnsiColor::Cyan.on_default();

pub(crate) fn style_of(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Allow => GREEN,
        Verdict::Defer => YELLOW,
        Verdict::Deny => RED,
    }
}

/// A table's cell.
pub(crate) struct Cell {
    text: String,
    style: Style,
}

pub(crate) fn cell(text: impl Display) -> Cell {
    styled(text, PLAIN)
}

pub(crate) fn cells(row: Vec<String>) -> Vec<Cell> {
    row.into_iter().map(cell).collect()
}

pub(crate) fn styled(text: impl Display, style: Style) -> Cell {
    let text = text.to_string();
    let text = if text.is_empty() {
        "-".to_owned()
    } else {
        printable(&text).into_owned()
    };
    Cell { text, style }
}

/// A reader that has gone away is no error, so that the exit status still says what was found.
struct Pipe {
    out: AutoStream<StdoutLock<'static>>,
    is_closed: bool,
}

impl Pipe {
    fn unless_closed<T>(&mut self, result: io::Result<T>, otherwise: T) -> io::Result<T> {
        self.is_closed |= result
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        if self.is_closed {
            Ok(otherwise)
        } else {
            result
        }
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.out.write(bytes);
        self.unless_closed(result, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.out.flush();
        self.unless_closed(result, ())
    }
}

/// Standard output. Whatever goes through `line`, `paint` or `table` is shown as text.
pub(crate) struct Terminal {
    out: BufWriter<Pipe>,
}

impl Terminal {
    pub(crate) fn new() -> Self {
        Self {
            out: BufWriter::new(Pipe {
                out: anstream::stdout().lock(),
                is_closed: false,
            }),
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.out.get_ref().is_closed
    }

    pub(crate) fn paint(&mut self, text: impl Display, style: Style) -> io::Result<()> {
        write!(self.out, "{style}{}{style:#}", printable(text.to_string()))
    }

    pub(crate) fn line(&mut self, text: impl Display) -> io::Result<()> {
        self.paint(text, PLAIN)?;
        writeln!(self.out)
    }

    pub(crate) fn heading(&mut self, text: impl Display) -> io::Result<()> {
        self.paint(text, BOLD)?;
        writeln!(self.out)
    }

    /// Writes `text` as it is, so the caller must have escaped whatever came from someone else.
    pub(crate) fn own_text(&mut self, text: &[u8]) -> io::Result<()> {
        self.out.write_all(text)
    }

    pub(crate) fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_string_pretty(value)?
            .lines()
            .try_for_each(|line| self.line(line))
    }

    /// Suggested policies. JSON has no comments, so they go to standard error.
    pub(crate) fn proposals(&mut self, proposals: &[Proposal], as_json: bool) -> io::Result<()> {
        if !as_json {
            let documents: Vec<_> = proposals.iter().map(Proposal::to_yaml).collect();
            return documents
                .join(&"---".to_owned())
                .iter()
                .try_for_each(|line| self.line(line));
        }
        proposals.iter().flat_map(Proposal::comments).for_each(note);
        let objects: Vec<_> = proposals.iter().flat_map(Proposal::objects).collect();
        match objects.as_slice() {
            [policy] => self.json(policy),
            items => {
                self.json(&serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items}))
            }
        }
    }

    pub(crate) fn table(
        &mut self,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> io::Result<()> {
        let header = header.iter().map(|title| styled(title, BOLD)).collect();
        let rows: Vec<Vec<Cell>> = std::iter::once(header).chain(rows).collect();
        let widths = column_widths(&rows);
        rows.iter().try_for_each(|row| self.row(row, &widths))
    }

    /// One row of a table whose widths are known.
    pub(crate) fn row(&mut self, cells: &[Cell], widths: &[usize]) -> io::Result<()> {
        let mut padding = 0;
        for (Cell { text, style }, width) in cells.iter().zip(widths) {
            self.out.write_all(" ".repeat(padding).as_bytes())?;
            self.paint(text, *style)?;
            padding = width.saturating_sub(text.width()) + 3;
        }
        writeln!(self.out)
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn column_widths(rows: &[Vec<Cell>]) -> Vec<usize> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or_default();
    let mut widths = vec![0; columns];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.text.width().max(*width);
        }
    }
    widths
}

/// A line on standard error that each call replaces, if that is a terminal. An empty text clears it.
pub(crate) fn show_progress(text: impl Display) {
    if io::stderr().is_terminal() {
        // The cursor goes back, so that a warning overwrites the line and does not follow it.
        let _ = write!(
            io::stderr(),
            "\x1b[K{}\r",
            crate::fields::text::clipped(&printable(text.to_string()), 60)
        );
    }
}

/// A line on standard error, beside a command's output.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(text.to_string()));
}

/// An error with its causes. Of an API server's answer, only the message is for people.
pub(crate) fn explain(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        match cause.downcast_ref::<kube::Error>() {
            Some(kube::Error::Api(status)) => {
                let words: Vec<_> = status.message.split_whitespace().collect();
                parts.push(words.join(" "));
                break;
            }
            Some(kube::Error::Service(_) | kube::Error::HyperError(_)) => {
                parts.push(format!(
                    "the API server cannot be reached ({}); check --kubeconfig and --context",
                    error.root_cause()
                ));
                break;
            }
            _ => {
                let text = cause.to_string();
                let is_repeated = parts.last().is_some_and(|last| last.contains(&text));
                if !is_repeated {
                    parts.push(text);
                }
            }
        }
    }
    parts.join(": ")
}

/// Whether the user answers yes. An input that has ended says no.
pub(crate) fn ask(question: &str) -> io::Result<bool> {
    note(format!("{question} [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
