//! Outcomes as the XML that CI systems show.

use std::fmt::Write;

use super::CaseResult;
use crate::commands::shared::wording::escaped;

fn counts<'o>(outcomes: impl Iterator<Item = &'o CaseResult> + Clone) -> String {
    format!(
        r#"tests="{}" failures="{}""#,
        outcomes.clone().count(),
        outcomes.filter(|outcome| !outcome.passed).count()
    )
}

/// One `testsuite` for each file.
pub(crate) fn report(files: &[(String, Vec<CaseResult>)]) -> Result<String, std::fmt::Error> {
    let mut xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_owned();
    writeln!(
        xml,
        "<testsuites {}>",
        counts(files.iter().flat_map(|(_, outcomes)| outcomes))
    )?;
    for (file, outcomes) in files {
        let file = escaped(file);
        writeln!(
            xml,
            r#"  <testsuite name="{file}" {}>"#,
            counts(outcomes.iter())
        )?;
        for outcome in outcomes {
            let name = escaped(&outcome.name);
            write!(xml, r#"    <testcase classname="{file}" name="{name}">"#)?;
            let lines: Vec<_> = outcome.differences.iter().map(escaped).collect();
            if let Some(first) = lines.first() {
                write!(
                    xml,
                    r#"<failure message="{first}">{}</failure>"#,
                    lines.join("\n")
                )?;
            }
            writeln!(xml, "</testcase>")?;
        }
        writeln!(xml, "  </testsuite>")?;
    }
    Ok(xml + "</testsuites>\n")
}
