//! A module as a change, with the real `module` commands.

use crate::support::{Sandbox, Tests};

const NEEDS: &str = "namespaces python3 /var/tmp/gpuwhy-lmod /usr/share/modules";
pub const TESTS: Tests = &[
    ("with_loads_swaps_and_unloads_a_module", NEEDS, with),
    ("bisect_names_the_module_and_not_its_variables", NEEDS, bisect),
    ("looking_runs_no_module_file_and_names_one_that_is_broken", NEEDS, looking),
    ("explain_here_finds_the_module_for_a_log", NEEDS, here),
];

/// Plays `script` once under each module command.
fn under_both(script: &str) {
    for system in ["lmod", "tcl_modules"] {
        let blocks = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/blocks/shell.bash");
        let site = "for version in 1 2; do install_zoo $version; modulefile /opt/m Zoo/$version; done; modulefile /opt/m other/1";
        Sandbox::new().isolated(&format!(". {blocks}; {system} /opt/m; {site}\n{script}"));
    }
}

fn with() {
    under_both(
        r#"loaded() { gpuwhy run "$@" -- printenv LOADEDMODULES; }
        [ "$(loaded --with module:Zoo/1 --with module:other)" = Zoo/1:other/1 ]
        module load Zoo/1 other
        [ "$(loaded --with swap:Zoo/1=Zoo/2 --with unload:other)" = Zoo/2 ]
        exits 125 gpuwhy run --with module:absent -- touch ran 2> said
        grep -q 'module load absent failed' said; [ ! -e ran ]
        # As in a job whose shell has only the variables.
        unset -f module; unset BASH_ENV
        [ "$(loaded --with unload:Zoo)" = other/1 ]"#,
    );
}

fn bisect() {
    under_both(
        r#"module load Zoo/2 other; gpuwhy snapshot --output good.json
        job=(sh -c '[ "$(command -v zootool)" = /opt/sw/Zoo/2/bin/zootool ] && [ -z "$POISON" ]')
        module unload other; module swap Zoo/2 Zoo/1; export HARMLESS=1
        exits 2 gpuwhy bisect --good good.json --format json --output r.json -- "${job[@]}"
        json r.json 'r["differences"] == [{"kind": "module", "name": "Zoo", "good": "Zoo/2", "bad": "Zoo/1"}]'
        module swap Zoo/1 Zoo/2; export POISON=1
        exits 2 gpuwhy bisect --good good.json --format json --output r.json -- "${job[@]}"
        json r.json '[it["name"] for it in r["differences"]] == ["POISON"]'"#,
    );
}

fn looking() {
    under_both(
        r#"mkdir /opt/m/odd; echo "os.execute('touch $PWD/ran')" > /opt/m/odd/1.lua
        printf '#%%Module\nprepend-path PATH [exec touch %s/ran]\n' "$PWD" > /opt/m/odd/2; echo 'load("x' > /opt/m/odd/3.lua
        mkfifo /opt/m/odd/4.lua
        exits 127 gpuwhy run --format json --output r.json -- zootool
        json r.json 'r["causes"][0]["subject"] == "Zoo/2"'; [ ! -e ran ]
        json r.json '[it["what"] for it in r["unchecked"]] == ["/opt/m/odd/2", "/opt/m/odd/3.lua", "/opt/m/odd/4.lua"]'"#,
    );
}

fn here() {
    under_both(
        r#"echo 'slurm_script: line 9: zootool: command not found' > job.out
        exits 2 gpuwhy explain --here --format json --output r.json job.out
        json r.json 'r["causes"][0]["remedies"][0]["command"] == "module load Zoo/2"'"#,
    );
}
