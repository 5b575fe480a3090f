//! What the search of 10,000 modules costs, against Lmod's `module spider` without its cache. It needs the Lmod of
//! `tests/modules/fetch`. Each figure is a median of paired rounds.

#[path = "../tests/support/mod.rs"]
mod support;

use support::{Sandbox, median};

/// 2,000 products in five versions, of which one has the library. gpuwhy's time is that of the whole failed run.
const SCRIPT: &str = r#"lmod /opt/m
for name in P{1..2000}x; do
  mkdir -p /opt/sw/"$name"/{1..5}/{bin,include,lib/pkgconfig}
  for version in {1..5}; do modulefile /opt/m "$name/$version" 'whatis("Description: a product")' 'depends_on("base/1")'; done
done
modulefile /opt/m base/1; install_zoo 2; modulefile /opt/m Zoo/2; (module load Zoo; cc use.c -lzoo -o use)
for _ in {1..5}; do
  start=$EPOCHREALTIME; gpuwhy run -- ./use 2> report || true
  middle=$EPOCHREALTIME; module --ignore_cache spider Zoo &> spider
  echo "$start $middle $EPOCHREALTIME"; grep -q 'module load Zoo/2' report; grep -q Zoo/2 spider
done"#;

fn main() {
    let blocks = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/blocks/shell.bash");
    let spans = |line: &str| {
        let times = Vec::from_iter(line.split(' ').map(|time| time.parse::<f64>().unwrap()));
        (times[1] - times[0], times[2] - times[1])
    };
    let rounds = Vec::from_iter(Sandbox::new().isolated(&format!(". {blocks}\n{SCRIPT}")).lines().map(spans));
    let of = |value: fn(&(f64, f64)) -> f64| median(rounds.iter().map(value).collect());
    println!(
        "10,000 modules: gpuwhy run {:.2} s, module spider {:.2} s; {:.1} times as fast",
        of(|r| r.0),
        of(|r| r.1),
        of(|r| r.1 / r.0)
    );
}
