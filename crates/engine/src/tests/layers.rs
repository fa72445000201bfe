//! The modules' order in `lib.rs` is the order in which they may use each other.

use std::fs;
use std::path::{Path, PathBuf};

fn files_in(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_in(entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

#[test]
fn no_module_uses_one_that_is_declared_after_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declarations = root.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
    let modules: Vec<&str> = declarations.map(|name| name.trim_end_matches(';')).collect();
    assert!(modules.len() > 5);
    for (ordinal, module) in modules.iter().enumerate().filter(|(_, module)| **module != "tests") {
        for file in files_in(source.join(module)) {
            let text = fs::read_to_string(&file).unwrap();
            for used in text.lines().filter_map(|line| line.strip_prefix("use crate::")) {
                // Exported macros can be named only at the root.
                let is_allowed =
                    used == "refuse;" || modules[..=ordinal].iter().any(|lower| used.starts_with(lower));
                assert!(is_allowed, "{} uses crate::{used}", file.display());
            }
        }
    }
}
