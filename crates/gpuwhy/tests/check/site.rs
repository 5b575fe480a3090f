//! A site's own knowledge. The file that they start from is the manual's example.

use crate::support::{Sandbox, Tests};

pub const TESTS: Tests = &[
    ("the_manuals_example_does_all_that_it_says", "namespaces python3", the_manuals_example_does_all_that_it_says),
    (
        "a_broken_file_is_named_with_its_line_and_nothing_in_one_runs",
        "namespaces python3",
        a_broken_file_is_named_with_its_line_and_nothing_in_one_runs,
    ),
    (
        "captures_fill_a_rules_text_only_where_it_asks",
        "namespaces python3",
        captures_fill_a_rules_text_only_where_it_asks,
    ),
];

const EXAMPLE: &str = concat!(
    "mkdir rules; export GPUWHY_RULES_PATH=$PWD/rules; cp ",
    env!("CARGO_MANIFEST_DIR"),
    "/../../examples/site.toml rules"
);

fn the_manuals_example_does_all_that_it_says() {
    Sandbox::new().isolated(&[EXAMPLE, r#"
echo 'solver: FLEXLM checkout refused: cfd' > a.log; exits 2 gpuwhy explain --format json -o r.json a.log
json r.json 'r["causes"][0]["id"] == "licence-server"'
echo 'SOLVER-E42 cannot reserve exchange buffer' > b.log; exits 1 gpuwhy explain --format json -o r.json b.log
json r.json 'r["causes"][0]["id"] == "shm-too-small" and r["causes"][0]["remedies"][0]["title"].startswith("at this site")'
exits 1 env LOADEDMODULES=gcc/12:cuda/10.1 gpuwhy check --format json -o r.json; json r.json 'r["hazards"][0]["id"] == "retired-cuda"'
LOADEDMODULES=cuda/12.4 gpuwhy check
echo "md.c:4:9: error: 'IBV_ACCESS_TELEPATHIC' undeclared (first use in this function)" > c.log
gpuwhy explain c.log | grep 'rdma-core 99'"#].concat());
}

fn a_broken_file_is_named_with_its_line_and_nothing_in_one_runs() {
    Sandbox::new().isolated(&[EXAMPLE, r#"
printf '\n\n[[rule]]\nid = "x"\nrun = "touch ran"\n' > rules/broken.toml; mkfifo rules/pipe.toml
printf '[[rule]]\nid = "y"\nheadline = "h"\ncommand = "touch ran"\nwording = [{ literal = "it broke" }]\n' > rules/own.toml
gpuwhy check --format json -o r.json; json r.json '[u["what"].split("/")[-1] for u in r["unchecked"]][:2] == ["broken.toml:5", "pipe.toml"]'
exits 2 gpuwhy fix --yes --format json -o r.json -- sh -c 'echo it broke; false'; json r.json 'r["causes"][0]["id"] == "y"'
test ! -e ran"#].concat());
}

fn captures_fill_a_rules_text_only_where_it_asks() {
    Sandbox::new().isolated(&[EXAMPLE, r#"
rule() { printf '[[rule]]\nid = "own"\nheadline = "%s"\ncommand = """%s"""\n%s\nwording = [{ literal = "no seat", pattern = "for (?P<name>.+)" }]\n' "$@" > rules/own.toml; }
explain() { exits "$1" gpuwhy explain --format json -o r.json a.log; }
echo "error: no seat for it's \$(touch ran); x" > a.log
rule 'none for {name}' 'printf %s {name} ${HOME}' 'captures = true'; explain 2
json r.json 'r["causes"][0]["headline"].startswith("none for it")'
test "$(python3 -c 'import json; print(json.load(open("r.json"))["causes"][0]["remedies"][0]["command"])' | bash)" = "it's \$(touch ran); x$HOME"
test ! -e ran
rule 'none for {name}' 'echo {other}' ''; explain 2
json r.json 'r["causes"][0]["headline"] == "none for {name}" and r["causes"][0]["remedies"][0]["command"] == "echo {other}"'
rule 'none for {nmae}' true 'captures = true'; gpuwhy check | grep -F '{nmae}'
rule none 'echo "{name}" ' 'captures = true'; gpuwhy check --format json -o r.json; json r.json '"inside quotes" in r["unchecked"][0]["why"]'"#].concat());
}
