//! Makes the `Preset` enum, and the list of embedded files, from the tools' YAML files.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

const TOOLS: &str = "src/ownership/tools";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={TOOLS}");
    let mut tools = Vec::new();
    for entry in fs::read_dir(TOOLS)? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "yaml")
        {
            let text = fs::read_to_string(&path)?;
            let key = |name: &str| {
                let value = text
                    .lines()
                    .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
                value
                    .map(str::to_owned)
                    .ok_or_else(|| format!("{} has no line `{name}: …`", path.display()))
            };
            tools.push((
                key("rank")?.parse::<u32>()?,
                key("preset")?,
                key("description")?,
                path.display().to_string(),
            ));
        }
    }
    tools.sort();

    let (mut variants, mut files) = (String::new(), String::new());
    for (_, preset, description, path) in tools {
        writeln!(variants, "    /// {description}\n    {preset},")?;
        writeln!(
            files,
            "    ({path:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?}))),"
        )?;
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(
        out.join("presets.rs"),
        format!("presets! {{\n{variants}}}\n"),
    )?;
    Ok(fs::write(
        out.join("tool_files.rs"),
        format!("&[\n{files}]\n"),
    )?)
}
