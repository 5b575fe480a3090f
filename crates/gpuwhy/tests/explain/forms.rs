//! However a log was saved, the answer is that of the clean one.

use crate::support::Sandbox;
use crate::{answer, report};

pub const TESTS: crate::Tests = &[
    ("encodings_and_line_ends", "iconv", || same(ENCODINGS)),
    ("decorations_and_prefixes", "python3", || same(DECORATIONS)),
    ("compression_and_archives", "gzip bzip2 xz zstd tar zip", || same(PACKINGS)),
    ("notebooks", "python3", || same(NOTEBOOKS)),
    ("a_snapshot_with_a_byte_order_mark", "iconv", marked_snapshot),
];

const LOGS: [(&str, &str); 2] = [
    (
        "make[2]: Entering directory '/build/café'\nbase/ib_md.c: In function 'uct_ib_md_access_flags':\n\
         base/ib_md.c:638:25: error: 'IBV_ACCESS_ON_DEMAND' undeclared (first use in this function); did you mean 'IBV_EXP_ACCESS_ON_DEMAND'?\n\
         make[2]: *** [Makefile:7: ib_md.lo] Error 1\n",
        "header-too-old infiniband/verbs.h likely",
    ),
    (
        "starting\nclinfo: /home/ana/miniconda3/lib/libstdc++.so.6: version `GLIBCXX_3.4.30' not found (required by /usr/lib/libLLVM-15.so.1)\n",
        "library-shadowed /home/ana/miniconda3/lib/libstdc++.so.6 likely",
    ),
];

/// Each is a filter from the clean log to a saved one.
const ENCODINGS: &[&str] = &[
    "cat",
    r"sed 's/$/\r/'",
    r"tr '\n' '\r'",
    r"{ printf '\xef\xbb\xbf'; cat; }",
    "iconv -t utf-16",
    "iconv -t utf-16le",
    "iconv -t utf-16be",
    "iconv -t latin1",
    r"sed 's/^/\xff\xc3 /; 1s/^/x/'",
    r"{ echo hole; head -c 3000 /dev/zero; cat; }",
    "{ head -c 4097 /dev/zero; cat; }",
    "{ printf 'cut sh'; head -c 40M /dev/zero; cat; head -c 9000 /dev/zero; }",
    "head -c -1",
];

const DECORATIONS: &[&str] = &[
    r"sed 's/error/\x1b[1;31m&\x1b[0m/; s/not found/not \x1b[Kfound/; s/undeclared/\x1b[1m&/'",
    r"sed 's/^/ 10%|#   |\r100%|####|\r/'",
    r#"sed "s/[\`']\([^']*\)'/‘\1’/g""#,
    r#"sed "s/[\`']\([^']*\)'/‘\1’/g" | iconv -t cp1252"#,
    "fold -s -w 72 | sed 's/^/> > /'",
    "fold -s -w 60 | sed G",
    "fold -w 80",
    "{ echo '```console'; cat; echo '```'; }",
    "sed 's/^/  3: /'",
    "sed 's/^/gpu012: [rank0]: /'",
    "sed 's/^/[1,0]<stderr>:/'",
    "fold -s -w 72 | sed 's/^/gpu01.cluster.org: [3] /'",
    "fold -s -w 72 | sed 's/^/[2026-01-02 03:04:05] (Worker pid=12) /'",
    "{ yes 'compiling a file' | head -45000; fold -s -w 72; yes ---- | head -15000; }",
    "sed 's/^/trainer-1  | /'",
    "sed 's/^/#12 3.456 /'",
    "sed 's/^/2026-01-02T03:04:05.6789Z stderr F /'",
    "sed 's/^/Jan 02 03:04:05 node7 job[12]: /'",
    r#"python3 -c 'import json, sys; [print(json.dumps({"stream": "stderr", "log": line})) for line in sys.stdin]'"#,
    "{ yes 'compiling a file' | head -45000; cat; yes ---- | head -15000; }",
    r"{ yes $'\e[32mok\e[0m' | head -60000; sed 's/ not/ \x1b[mnot/; s/error/\x1b[31m&/'; yes $'\e[32m----\e[0m' | head -15000; }",
];

const PACKINGS: &[&str] = &[
    "gzip",
    "bzip2",
    "xz",
    "zstd",
    "{ echo first | gzip; gzip; }",
    "{ echo first | bzip2; bzip2; }",
    "{ echo first | xz; xz; }",
    "{ echo first | zstd; zstd; }",
    "iconv -t utf-16 | gzip",
    "{ mkdir -p d; gzip > d/log.gz; cp /bin/true d; tar cJ d; }",
    "{ head -c 40M /dev/zero; cat; } | gzip",
    "{ truncate -s 40M sparse; cat >> sparse; tar cS sparse; }",
    "zip -q | cat",
    "zip -q -Z bzip2 | gzip",
    "{ mkdir -p d; gzip > d/log.gz; cp /bin/true d; zip -qr - d; }",
];

/// The cell that was executed last is the first on the page.
const NOTEBOOKS: &[&str] = &[
    r#"python3 -c 'import json, sys; json.dump({"cells": [
        {"execution_count": 7, "outputs": [{"output_type": "error", "traceback": sys.stdin.read().splitlines()}]},
        {"execution_count": 3, "outputs": [{"output_type": "stream", "text": "hello"}],
         "source": "x: libz.so.9: cannot open shared object file"}]}, sys.stdout, indent=1)'"#,
    r#"python3 -c 'import json, sys; json.dump({"nbformat": 4, "cells": [
        {"outputs": [{"output_type": "stream", "text": list(sys.stdin)}]}]}, sys.stdout)' | iconv -t utf-16"#,
];

fn marked_snapshot() {
    let sandbox = Sandbox::new();
    sandbox
        .ok(r"gpuwhy snapshot -o plain; { printf '\xef\xbb\xbf'; cat plain; } > marked; iconv -t utf-16 plain > wide");
    for command in ["explain node.json", "diff plain node.json", "fleet .", "bisect --dry-run --good node.json -- true"]
    {
        let [plain, marked, wide] =
            ["plain", "marked", "wide"].map(|file| sandbox.sh(&format!("cp {file} node.json; gpuwhy {command}")));
        assert!(plain.status < 3 && !plain.stdout.is_empty(), "{plain:#?}");
        assert_eq!([&marked.stdout, &wide.stdout], [&plain.stdout; 2], "{command}");
    }
}

fn same(filters: &[&str]) {
    let sandbox = Sandbox::new();
    for (log, expected) in LOGS {
        sandbox.write("clean", log);
        for filter in filters {
            assert_eq!(answer(&report(&sandbox, &format!("cat clean | {filter} | explain -"))), expected, "{filter}");
        }
    }
}
