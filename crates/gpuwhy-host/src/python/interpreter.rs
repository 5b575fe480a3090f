//! The installation behind a name: through `PATH`, scripts' first lines, pyenv's shims and virtual environments.

use gpuwhy_model::Text;
use gpuwhy_model::facts::EnvironmentKind;

use crate::Side;

pub struct Interpreter {
    /// With its links kept: a virtual environment is told by the link's place.
    pub file: Text,
    pub real: Text,
    /// The name of its directories below `lib`, such as `python3.12`.
    pub name: String,
    /// `sys.prefix` and `sys.base_prefix`.
    pub prefix: Text,
    pub base: Text,
    /// The text of `pyvenv.cfg`.
    venv: Option<String>,
}

impl Interpreter {
    /// `named` is an interpreter, or a script for one. The interpreter of a virtual environment may be a dead link.
    pub fn find(side: &Side, named: &Text) -> Option<Interpreter> {
        let mut file = locate(side, named)?;
        if let Some(words) = launcher(side, &file) {
            file = locate(side, words.first()?)?;
        }
        if file.dir().name() == "shims" {
            file = behind_shim(side, &file)?;
        }
        let (real, above) = (side.real(&file), file.dir().dir());
        let venv = Some(side.text(above.join("pyvenv.cfg"))).filter(|text| !text.is_empty());
        if !(is_python(&file) || is_python(&real)) || (venv.is_none() && !side.root.is_file(&real)) {
            return None;
        }
        // A virtual environment may hold a copy of the interpreter, under a name without the version.
        let is_copy = venv.is_some() && real.dir() == side.real(&file.dir());
        let home = venv.as_deref().and_then(|text| setting(text, "home")).filter(|_| is_copy);
        let home = home.map_or(real.dir(), Text::from);
        let beside = |prefix: Text| side.root.list(prefix.join("lib")).iter().find_map(|it| versioned(&side.real(it)));
        let name = versioned(&real).or_else(|| beside(if venv.is_some() { above.clone() } else { home.dir() }))?;
        let has_library = |prefix: &Text| libraries(prefix, &name).iter().any(|it| side.root.is_file(it.join("os.py")));
        let base = home.path().ancestors().map(Text::new).find(has_library).unwrap_or(home.dir());
        let prefix = if venv.is_some() { above } else { base.clone() };
        Some(Interpreter { file, real, name, prefix, base, venv })
    }

    /// Whether both have the same packages.
    pub fn is(&self, side: &Side, other: &Interpreter) -> bool {
        self.name == other.name && side.real(&self.prefix) == side.real(&other.prefix)
    }

    pub fn is_virtual(&self) -> bool {
        self.venv.is_some()
    }

    /// Whether it sees the packages of its base installation and of the user.
    pub fn is_open(&self) -> bool {
        let is_included =
            |text| setting(text, "include-system-site-packages").is_none_or(|it| it.eq_ignore_ascii_case("true"));
        self.venv.as_deref().is_none_or(is_included)
    }

    /// `11` for Python 3.11.
    pub fn minor(&self) -> u32 {
        self.name.trim_start_matches("python3.").trim_end_matches('t').parse().unwrap_or(0)
    }

    pub fn version(&self, side: &Side) -> String {
        let minor = format!("3.{}", self.minor());
        let header = side.text(self.base.join(format!("include/{}/patchlevel.h", self.name)));
        let defined = header.lines().find_map(|line| line.strip_prefix("#define PY_VERSION ")?.split('"').nth(1));
        let noted = ["version", "version_info"].into_iter().find_map(|key| setting(self.venv.as_deref()?, key));
        let numbers = |text: &str| {
            let parts =
                text.split('.').map(|part| part.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default());
            Vec::from_iter(parts.take(3)).join(".")
        };
        defined.or(noted).map(numbers).filter(|full| full.starts_with(&format!("{minor}."))).unwrap_or(minor)
    }

    pub fn kind(&self, side: &Side) -> EnvironmentKind {
        let is_managed = |library: &Text| side.root.is_file(library.join("EXTERNALLY-MANAGED"));
        match &self.venv {
            Some(text) if setting(text, "uv").is_some() => EnvironmentKind::Uv,
            Some(_) => EnvironmentKind::Venv,
            None if side.root.is_dir(self.prefix.join("conda-meta")) => EnvironmentKind::Conda,
            None if libraries(&self.base, &self.name).iter().any(is_managed) => EnvironmentKind::Managed,
            None => EnvironmentKind::Standalone,
        }
    }

    /// When the system's Python is upgraded, a virtual environment's link follows and its packages stay behind.
    pub fn packages_for_another_version(&self, side: &Side) -> Option<Text> {
        if !self.is_virtual() {
            return None;
        }
        let all = side.root.list(self.prefix.join("lib")).into_iter().filter(|it| versioned(it).is_some());
        let all = Vec::from_iter(all.map(|it| it.join("site-packages")).filter(|it| side.root.is_dir(it)));
        let has_own = all.iter().any(|site| site.dir().name() == self.name);
        all.into_iter().next().filter(|_| !has_own)
    }
}

/// The places of the standard library below a prefix.
pub fn libraries(prefix: &Text, name: &str) -> [Text; 2] {
    ["lib64", "lib"].map(|lib| prefix.join(lib).join(name))
}

/// The interpreter that a script starts, and the options that it gives it. `None` if it is no script for Python.
pub fn launcher(side: &Side, script: &Text) -> Option<Vec<Text>> {
    let start = side.root.read(script, 1024).ok()?;
    let start = String::from_utf8_lossy(&start);
    let mut lines = start.strip_prefix("#!")?.lines();
    let words = Vec::from_iter(lines.next()?.split_whitespace().map(Text::from).skip_while(|word| !is_python(word)));
    if !words.is_empty() {
        return Some(words);
    }
    // pip and uv go through the shell for a path that is too long, has blanks, or is relative to the script.
    let (command, _) = lines.next()?.strip_prefix("'''exec' ")?.split_once(" \"$0\" \"$@\"")?;
    Some(vec![match command.split_once("\"/'") {
        Some((_, name)) => side.real(script).dir().join(name.trim_end_matches('\'')),
        None => command.trim_matches(['\'', '"']).into(),
    }])
}

pub fn locate(side: &Side, name: &Text) -> Option<Text> {
    match name.bytes().contains(&b'/') {
        true => Some(side.absolute(name).tidy()),
        false => side.programs_named(&name.lossy()).into_iter().next(),
    }
}

/// The first of the chosen versions that has the program, or else the next one on `PATH`.
fn behind_shim(side: &Side, shim: &Text) -> Option<Text> {
    let root = shim.dir().dir();
    let files = side.context.cwd.path().ancestors().map(|above| Text::new(above.join(".python-version")));
    let from_file = || files.chain([root.join("version")]).map(|file| side.text(file)).find(|text| !text.is_empty());
    let chosen = side.variable("PYENV_VERSION").map(|it| it.to_string()).or_else(from_file).unwrap_or_default();
    let installed = side.root.list(root.join("versions"));
    let program = |version: &str| {
        let fits = |it: &&Text| it.name() == version || it.name().starts_with(&format!("{version}."));
        Some(installed.iter().rfind(fits)?.join("bin").join(&*shim.name())).filter(|file| side.root.is_file(file))
    };
    let of_the_system = || side.programs_named(&shim.name()).into_iter().find(|file| file.dir().name() != "shims");
    chosen.split([':', ' ', '\n']).find_map(program).or_else(of_the_system)
}

pub fn is_python(file: &Text) -> bool {
    let rest = file.name().strip_prefix("python").map(|rest| rest.trim_end_matches(['t', 'm', 'd']).to_owned());
    rest.is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit() || c == '.') && !rest.starts_with('2'))
}

fn versioned(path: &Text) -> Option<String> {
    (path.name().starts_with("python3.") && is_python(path)).then(|| path.name().trim_end_matches(['m', 'd']).into())
}

fn setting<'t>(text: &'t str, name: &str) -> Option<&'t str> {
    text.lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == name).map(|it| it.1.trim())
}
