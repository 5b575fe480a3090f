//! No known credential leaves gpuwhy, and no secret's value changes what it finds or does. The cases are seeded.

use crate::support::Sandbox;

pub const TESTS: crate::Tests = &[
    ("no_credential_survives_in_any_format_however_it_is_cut_or_quoted", "", no_leak),
    ("no_secrets_value_changes_a_diagnosis_or_a_repair", "", no_change),
    ("anonymize_knows_the_hosts_in_prefixes_and_users_where_a_line_is_cut", "", anonymize),
];

fn credential(random: &mut fastrand::Rng, punctuation: &[u8]) -> String {
    let length = random.usize(12..40);
    let mut character =
        |at| if at % 7 == 6 { char::from(*random.choice(punctuation).unwrap()) } else { random.alphanumeric() };
    "Z9".chars().chain((0..length).map(&mut character)).collect()
}

fn no_leak() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(15));
    for _ in 0..6 {
        let [variable, inner, argument] = [0; 3].map(|_| credential(&mut random, br#"'"\/@:$& <"#));
        let printed = credential(&mut random, b"_-");
        let long = |secret: &str, random: &mut fastrand::Rng| {
            let filler = [" ", "y"][random.usize(..2)];
            format!("RuntimeError: login failed{}{secret} z", filler.repeat(random.usize(540..580)))
        };
        let mut lines = Vec::new();
        for secret in [&variable, &inner, &argument] {
            let quoted = shlex::try_quote(secret).unwrap().into_owned();
            lines.extend([
                format!("{secret:?}"),
                quoted,
                format!("cannot open /data/{secret}/x"),
                long(secret, &mut random),
            ]);
        }
        lines.extend([
            format!("['train', '--api-key', '{printed}']"),
            long(&format!(" token={printed}x1"), &mut random),
        ]);
        random.shuffle(&mut lines);
        sandbox.write("said", &lines.join("\n")).write("inner", &inner);
        let job = "export DB_PASSWORD=$(cat inner); cat said; mkdir \"/proc/$MY_TOKEN\"; exit 1";
        for format in ["text", "json", "markdown", "html"] {
            let mut command = sandbox.command("gpuwhy");
            command.args([
                "run",
                "--verbose",
                "--format",
                format,
                "-o",
                "report",
                "--save",
                "saved",
                "sh",
                "-c",
                job,
                "sh",
                "--secret",
                &argument,
            ]);
            let outcome = command.env("MY_TOKEN", &variable).output().unwrap();
            assert!(outcome.status.code() == Some(1) && sandbox.read("saved").contains("<masked>[3]"), "{outcome:?}");

            let letters = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "");
            let written = letters(&(sandbox.read("report") + &sandbox.read("saved")));
            for secret in [&variable, &inner, &argument, &printed].map(|secret| letters(secret)) {
                let leak = (0..secret.len() - 5).map(|at| &secret[at..at + 6]).find(|part| written.contains(part));
                assert_eq!(leak, None, "of {secret} in {format}:\n{}", sandbox.read("report"));
            }
        }
    }
}

/// The library lies below a directory that has the password for its name, and an older copy hides it.
fn no_change() {
    let mut random = fastrand::Rng::with_seed(15);
    let words = ["postgres", "libnet", "library-shadowed"].map(String::from);
    for secret in words.into_iter().chain([0; 3].map(|_| credential(&mut random, b"_-+"))) {
        let sandbox = Sandbox::new();
        sandbox.ok(&format!(
            "mkdir -p {secret}/new old; echo 'int f(void) {{ return 0; }}' | cc -shared -xc - -o {secret}/new/libnet.so
             cc -shared -xc /dev/null -o old/libnet.so"
        ));
        sandbox.cc("app", &format!("-L{secret}/new -lnet"), "int f(void); int main(void) { return f(); }");
        let start = format!("export LD_LIBRARY_PATH=$PWD/old:$PWD/{secret}/new; mkdir -p home");
        let with = format!("{start}; export DB_PASSWORD={secret}");
        let outline = |setting: &str, command: &str| {
            sandbox.sh(&format!("{setting}; gpuwhy {command}"));
            let report = sandbox.json("r.json");
            let cause = &report["causes"][0];
            (
                [&report["verdict"], &cause["id"], &cause["confidence"]].map(ToString::to_string),
                cause["remedies"][0]["command"].clone(),
            )
        };
        let run = "run --format json -o r.json --save saved.json ./app";
        let (expected, (found, line)) = (outline(&start, run).0, outline(&with, run));
        assert!(found == expected && found[1].contains("library-shadowed"), "{secret}: {found:?}");
        sandbox.ok(&format!("{with}; {}; ./app", line.as_str().unwrap()));
        assert_eq!(outline(":", "explain --format json -o r.json saved.json").0, expected, "{secret}");

        let repair = |setting: &str| {
            let lines =
                sandbox.ok(&format!("{setting}; gpuwhy fix --yes ./app > /dev/null; grep -v '^#' gpuwhy-env.sh"));
            sandbox.ok(&format!("{setting}; . ./gpuwhy-env.sh; ./app && gpuwhy undo --yes"));
            lines
        };
        assert_eq!(repair(&with), repair(&start), "{secret}");
    }
}

fn anonymize() {
    let sandbox = Sandbox::new();
    for shift in (0..40).step_by(5) {
        let side = " /scratch/20231234/x [2001:db8:0:1::5] ".repeat(20);
        let line =
            format!("{side}{} RuntimeError: CUDA error: no CUDA-capable device is detected{side}", "y".repeat(shift));
        sandbox.write("log", &format!("privatenode12: {line}\nprivatenode13: {line}\n"));
        let report = sandbox
            .sh("for format in text json; do USER=20231234 gpuwhy explain --anonymize --format $format log; done")
            .stdout;
        assert!(report.contains("host-") && report.contains("user-"), "{report}");
        assert!(!["privatenode", "/2023", "1234/", "db8", "1::5"].iter().any(|name| report.contains(name)), "{report}");
    }
}
