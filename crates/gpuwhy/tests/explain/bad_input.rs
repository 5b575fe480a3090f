//! A bad file is named, and the others are still read.

use crate::support::Sandbox;

pub const TESTS: crate::Tests = &[
    ("each_bad_file_is_named_and_the_rest_are_read", "gzip xz zstd zip", bad_files),
    ("a_newer_or_damaged_saved_run_is_refused", "", saved),
    ("a_log_cannot_steer_the_terminal_or_a_remedy_or_leak_a_secret", "", hostile),
    ("the_input_is_never_overwritten", "", overwrite),
];

fn bad_files() {
    let sandbox = Sandbox::new();
    sandbox.ok(
        "echo 'x: libz.so.9: cannot open shared object file' > good; touch empty; cp /bin/true binary; mkdir folder
                seq 99999 | gzip | head -c 9000 > cut.gz; seq 99999 | xz | head -c 900 > cut.xz; ln -s loop loop
                { echo start; head -c 20M /dev/zero | tr '\\0' x; } > line; truncate -s 1G line
                yes | head -c 100M | zstd > bomb.zst; gzip < good | gzip | gzip | gzip | gzip | gzip > onion
                yes | head -c 40M | zip -q > bomb.zip; seq 99999 | zip -q | head -c 9000 > cut.zip; zip -qP x locked good
                zip -q - good > model.pt; truncate -s 1M zeros; cat zeros binary > image
                echo '{\"cells\": [{' > cut.ipynb; echo '{\"cells\": []}' > clear.ipynb",
    );
    for (file, message) in [
        ("empty", "it is empty"),
        ("binary", "it is binary"),
        ("none", "No such file"),
        ("loop", "Too many levels"),
        ("folder", "there is no file in it"),
        ("cut.gz", "it is cut short"),
        ("cut.xz", "it is cut short"),
        ("line", "it has a line of over 16 MiB"),
        ("bomb.zst", "it unpacks to over 250 times"),
        ("bomb.zip", "it unpacks to over 250 times"),
        ("cut.zip", "it is a zip archive that is damaged or cut short"),
        ("model.pt", "it is binary"),
        ("zeros", "it is binary"),
        ("image", "it is binary"),
        ("/dev/zero", "it has over 1 GiB of NUL bytes"),
        ("cut.ipynb", "it is a damaged notebook"),
        ("clear.ipynb", "it is a notebook that was saved without outputs"),
        ("onion", "it is packed too many times"),
    ] {
        let outcome = sandbox.sh(&format!("gpuwhy explain {file} good"));
        assert!(outcome.stderr.contains(&format!("gpuwhy: {file}: {message}")), "{outcome:#?}");
        assert!(outcome.status == 2 && outcome.stdout.starts_with("cause[library-missing]"), "{outcome:#?}");
    }
    assert!(sandbox.sh("gpuwhy explain locked.zip").stderr.contains("locked.zip/good: it is encrypted"));
    assert_eq!(sandbox.sh("gpuwhy explain empty binary").status, 3);
}

fn saved() {
    let sandbox = Sandbox::new();
    sandbox
        .ok(r#"! gpuwhy run --save run -- false; head -c 300 run > cut; sed 's/"schema":1/"schema":9/' run > newer"#);
    for (file, message) in [("cut", "it is damaged"), ("newer", "it has format 9")] {
        let outcome = sandbox.sh(&format!("gpuwhy explain {file}"));
        assert!(outcome.status == 3 && outcome.stdout.is_empty() && outcome.stderr.contains(message), "{outcome:#?}");
    }
}

fn hostile() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "API_TOKEN=s3cr3t \u{202e}\x07 lib;touch${IFS}pwned;.so: cannot open shared object file\n");
    let text = sandbox.sh("CLICOLOR_FORCE=1 gpuwhy explain log").stdout;
    assert!(
        text.contains("library-missing") && !text.contains(['\u{202e}', '\x07']) && !text.contains("s3cr3t"),
        "{text}"
    );
    sandbox.write("log", "warning: lib;touch${IFS}pwned;.so: cannot open shared object file\n");
    let report = crate::report(&sandbox, "explain log");
    assert!(report["causes"][0]["settle"].as_str().unwrap().contains("-name 'lib;touch${IFS}pwned;.so'"), "{report}");
}

fn overwrite() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.sh("echo precious > log; gpuwhy explain -o ./log log").status, 3);
    assert_eq!(sandbox.read("log"), "precious\n");
}
