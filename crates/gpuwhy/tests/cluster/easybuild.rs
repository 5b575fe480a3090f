//! Real EasyBuild, with Environment Modules as its modules tool.

use crate::support::{Sandbox, Tests};

const NEEDS: &str = "namespaces python3 autoconf /usr/share/modules/init/bash /var/tmp/gpuwhy-wheels/easybuild/bin/eb";

pub const TESTS: Tests = &[
    ("run_follows_easybuilds_log_to_config_log", NEEDS, run_follows_easybuilds_log_to_config_log),
    ("real_easybuild_calls_the_hook", NEEDS, real_easybuild_calls_the_hook),
];

/// `easyconfig COMMAND` packs `a/`, to be installed by that command. This easyblock downloads nothing.
const START: &str = r#"
own_network; set +u; . /usr/share/modules/init/bash; PATH=/var/tmp/gpuwhy-wheels/easybuild/bin:$PATH
mkdir a scratch; export TMPDIR=$PWD/scratch PYTHONDONTWRITEBYTECODE=1
easyconfig() {
  tar czf a-1.tar.gz a
  printf '%s\n' "easyblock = 'Binary'" "name = 'a'" "version = '1'" "homepage = 'none'" "description = 'a'" \
    'toolchain = SYSTEM' "sources = ['a-1.tar.gz']" 'extract_sources = True' "install_cmd = '$1'" > a-1.eb
}
eb=(eb a-1.eb --prefix "$PWD/site" --modules-tool EnvironmentModules --module-syntax Tcl --ignore-checksums
  --allow-use-as-root-and-accept-consequences)
"#;

fn run_follows_easybuilds_log_to_config_log() {
    let script = r#"
(cd a; printf '%s\n' 'AC_INIT([a], [1])' AC_PROG_CC AC_OUTPUT > configure.ac; autoconf)
easyconfig 'CFLAGS=-qopenmp ./configure'
for level in calls plain; do
  if gpuwhy run --observe $level --format json -o r.json -- "${eb[@]}" > out 2>&1; then exit 1; fi
  json r.json '(r["causes"][0]["id"], r["causes"][0]["confidence"]) == ("build-flags-invalid", "likely")'
  json r.json '"config.log" in r["causes"][0]["evidence"][0]["source"] and "cannot create executables" in r["error"]["text"]'
done"#;
    Sandbox::new().cluster(&format!("{START}{script}"));
}

fn real_easybuild_calls_the_hook() {
    let script = r#"
mkdir -p home/sw/zoo/include; touch home/sw/zoo/include/zoo.h; echo '#include <zoo.h>' > a/a.c; easyconfig 'gcc -c a.c'
if "${eb[@]}" --hooks "$top/examples/cluster/easybuild_hooks.py" > out 2>&1; then exit 1; fi
tr -s ' \n' ' ' < out | grep 'header-missing.*prebuildopts = "export CPATH=.*sw/zoo/include' || { cat out; exit 1; }"#;
    Sandbox::new().cluster(&format!("{START}{script}"));
}
