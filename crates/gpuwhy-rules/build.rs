//! Makes `CauseId` from the folders under `src/causes`, so that a cause is named in one place: its folder.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/causes");
    let (mut variants, mut ids, mut pages) = (String::new(), String::new(), String::new());
    for section in folders(&Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("src/causes"))? {
        for cause in folders(&section)? {
            let name = cause.file_name().unwrap_or_default().to_string_lossy();
            let variant: String = name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
            writeln!(variants, "{variant},")?;
            writeln!(ids, "CauseId::{variant} => {:?},", name.replace('_', "-"))?;
            writeln!(pages, "CauseId::{variant} => include_str!({:?}),", cause.join("page.md"))?;
        }
    }
    let code = format!(
        "#[derive(Clone, Copy, Debug, PartialEq, Eq)]
         pub enum CauseId {{ {variants} }}
         impl CauseId {{
             pub const fn as_str(self) -> &'static str {{ match self {{ {ids} }} }}
             /// Markdown. Its first line is a heading that says what the cause is.
             pub const fn page(self) -> &'static str {{ match self {{ {pages} }} }}
         }}"
    );
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("cause_id.rs"), code)?)
}

fn folders(parent: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(parent)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.is_dir());
    paths.sort();
    Ok(paths)
}
