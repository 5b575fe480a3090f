//! What the level `plain` learns from samples of `/proc`, and from the command's zombie.

use serde_json::{Value, json};

use crate::support::Sandbox;

pub const TESTS: crate::Tests = &[
    ("plain_sees_through_launchers_however_short_the_run", "prlimit", launchers),
    ("plain_takes_a_sampled_child_only_if_the_error_names_it", "", child),
];

fn failed(sandbox: &Sandbox, command: &str) -> Value {
    sandbox.sh(&format!("gpuwhy run --observe plain --save e.json -- {command}"));
    sandbox.json("e.json")["run"]["processes"][0].clone()
}

fn has_variable(process: &Value) -> bool {
    process["context"]["environment"].as_array().unwrap().contains(&json!(["ONLY_HERE", "1"]))
}

fn launchers() {
    let process = failed(&Sandbox::new(), "env ONLY_HERE=1 prlimit --nofile=77 false");
    let limits = process["context"]["limits"].as_array().unwrap();
    assert!(limits.iter().any(|limit| limit["name"] == "nofile" && limit["soft"] == 77), "{process}");
    assert!(process["program"] == "/usr/bin/false" && has_variable(&process), "{process}");
}

fn child() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "solver",
        "",
        r#"int main(int argc, char **argv) { sleep(3); return argc > 1 ? puts("solver: error: no mesh") : 0; }"#,
    );
    let named = failed(&sandbox, "sh -c 'ONLY_HERE=1 ./solver fails; exit'");
    assert!(named["program"] == sandbox.path("solver").to_str().unwrap() && has_variable(&named), "{named}");
    assert!(!has_variable(&failed(&sandbox, "sh -c 'ONLY_HERE=1 ./solver; cat none'")));
}
