//! The shape of the code, as `docs/architecture.md` gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::lab::shipped;

/// From the top. A folder may import from the rows below its own.
const LAYERS: [&[&str]; 12] = [
    &["commands", "web"],
    &["simulator"],
    &["server"],
    &["controller"],
    &["install"],
    &["state", "records", "kit"],
    &["k8s", "files"],
    &["verdict"],
    &["ownership"],
    &["policy"],
    &["fields"],
    &["json"],
];
const PURE: [&str; 6] = [
    "simulator",
    "verdict",
    "ownership",
    "policy",
    "fields",
    "json",
];
const IMPURE_WORDS: [&str; 12] = [
    "::now(",
    "std::fs",
    "io::std",
    "std::net",
    "std::env",
    "std::process",
    "tokio",
    "tracing",
    "async ",
    "Client",
    "print!",
    "println!",
];

/// Each line of code beneath `path` with its file, without comments and tests.
fn code_in(path: &Path) -> Vec<(String, String)> {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .flat_map(|entry| code_in(&entry.unwrap().path()))
            .collect();
    }
    let is_code = path.extension().is_some_and(|extension| extension == "rs")
        && !path
            .strip_prefix(shipped("src"))
            .unwrap()
            .to_str()
            .unwrap()
            .contains("tests");
    let text = if is_code {
        fs::read_to_string(path).unwrap()
    } else {
        String::new()
    };
    let lines = text
        .split("#[cfg(test)]\nmod tests {")
        .next()
        .unwrap()
        .lines();
    lines
        .filter(|line| !line.trim().starts_with("//"))
        .map(|line| (path.display().to_string(), line.into()))
        .collect()
}

#[test]
fn imports_point_down() {
    let row = |folder: &str| LAYERS.iter().position(|row| row.contains(&folder));
    for entry in fs::read_dir(shipped("src"))
        .unwrap()
        .flatten()
        .filter(|entry| entry.path().is_dir())
    {
        let folder = entry.file_name().into_string().unwrap();
        let (own, code) = (
            row(&folder).expect("a folder with no layer"),
            code_in(&entry.path()),
        );
        assert!(!code.is_empty(), "{folder}");
        for (file, line) in &code {
            for rest in line.split("crate::").skip(1) {
                let used = rest
                    .split(|c: char| !c.is_ascii_alphanumeric())
                    .next()
                    .unwrap();
                let is_allowed = match folder.as_str() {
                    "kit" => ["kit", "k8s", "fields", "json"].contains(&used),
                    // `audit --html` prints what the web page shows, and that page asks what the
                    // commands do.
                    "commands" | "web" => row(used).is_some(),
                    _ => used == folder || row(used) > Some(own),
                };
                assert!(is_allowed, "{file}: {line}");
            }
            assert!(!line.contains("super::super"), "{file}: {line}");
        }
    }
}

#[test]
fn the_pure_folders_do_no_io_and_read_no_clock() {
    for (file, line) in PURE
        .iter()
        .flat_map(|folder| code_in(&shipped("src").join(folder)))
    {
        assert!(
            !IMPURE_WORDS.iter().any(|word| line.contains(word)),
            "{file}: {line}"
        );
    }
}

/// Each path that a `use` tree names, in full.
fn paths_in(tree: &str) -> Vec<String> {
    let Some((head, rest)) = tree.split_once('{') else {
        return vec![tree.split(" as ").next().unwrap().trim().to_owned()];
    };
    let mut depth = 0;
    let parts = rest.trim_end().strip_suffix('}').unwrap().split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    parts
        .flat_map(paths_in)
        .map(|path| format!("{}{path}", head.trim()))
        .collect()
}

static USE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^ *(?:pub[^ ]*(?: [^ ]*\))? )?use ([\w:{},*\s]+);").unwrap());
static INLINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\b(crate|super)(::\w+)+").unwrap());

/// The paths that a file imports or spells out.
fn imports_of(file: &Path) -> Vec<String> {
    let code = code_in(file)
        .into_iter()
        .map(|(_, line)| line)
        .collect::<Vec<_>>()
        .join("\n");
    let imported = USE
        .captures_iter(&code)
        .flat_map(|found| paths_in(&found[1]));
    imported
        .chain(
            INLINE
                .find_iter(&code)
                .map(|found| found.as_str().to_owned()),
        )
        .collect()
}

/// The file in which `path` is defined, as seen from `module`. A folder's `mod.rs` only passes
/// names on.
fn defining(module: &Path, path: &str) -> Option<PathBuf> {
    let (first, rest) = path.split_once("::").unwrap_or((path, ""));
    match first {
        _ if module.with_extension("rs").is_file() && !["super", "crate"].contains(&first) => {
            Some(module.with_extension("rs"))
        }
        "" => None,
        "crate" => defining(&shipped("src"), rest),
        "super" => defining(module.parent().unwrap(), rest),
        _ if module.join(first).is_dir() || module.join(first).with_extension("rs").is_file() => {
            defining(&module.join(first), rest)
        }
        _ => {
            let passed_on = imports_of(&module.join("mod.rs"))
                .into_iter()
                .find(|one| one.ends_with(&format!("::{first}")))?;
            defining(module, &passed_on)
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let files: BTreeSet<_> = code_in(&shipped("src"))
        .into_iter()
        .map(|(file, _)| PathBuf::from(file))
        .collect();
    let imported_by = |file: &PathBuf| {
        let own = imports_of(file)
            .into_iter()
            .filter(|path| path.starts_with("crate::") || path.starts_with("super::"));
        let others = own
            .filter_map(|path| defining(&file.with_extension(""), &path))
            .filter(|other| other != file);
        (file.clone(), others.collect::<BTreeSet<_>>())
    };
    let mut left: BTreeMap<_, _> = files
        .iter()
        .filter(|file| !file.ends_with("mod.rs"))
        .map(imported_by)
        .collect();
    assert!(left[&shipped("src/server/judging.rs")].contains(&shipped("src/verdict/answer.rs")));
    // What imports nothing that is left, or is imported by nothing that is left, is in no circle.
    loop {
        let before = left.clone();
        left.retain(|file, imports| {
            imports.iter().any(|one| before.contains_key(one))
                && before.values().any(|others| others.contains(file))
        });
        if left.len() == before.len() {
            break;
        }
    }
    assert!(left.is_empty(), "{:#?}", left.keys());
}
