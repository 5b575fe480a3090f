//! The Python kernels that are registered with Jupyter.

use gpuwhy_model::Text;
use gpuwhy_model::facts::{JupyterKernel, JupyterKernels};
use serde_json::Value;

use super::interpreter::is_python;
use crate::{Answer, Side};

const MOST_KERNELS: usize = 32;

pub fn find(side: &Side, _: &JupyterKernels) -> Answer<JupyterKernels> {
    let below = |name, rest: &str| side.variable(name).map(|directory| directory.join(rest));
    let user =
        below("JUPYTER_DATA_DIR", "").or(below("XDG_DATA_HOME", "jupyter")).or(below("HOME", ".local/share/jupyter"));
    let active = side.active_environments().map(|prefix| prefix.join("share/jupyter"));
    let listed = side.variable("JUPYTER_PATH").into_iter().flat_map(Text::entries);
    let places = listed.chain(user).chain(active);
    let places = places.chain(["/usr/local/share/jupyter", "/usr/share/jupyter"].map(Text::from));
    let mut directories: Vec<Text> = Vec::new();
    for directory in places.flat_map(|place| side.root.list(side.absolute(&place).join("kernels"))) {
        if directories.iter().all(|earlier| earlier.name() != directory.name()) {
            directories.push(directory);
        }
    }
    Ok(directories.iter().filter_map(|it| kernel(side, it.join("kernel.json"))).take(MOST_KERNELS).collect())
}

/// A bare `python` is the server's own, and a kernel with variables of its own would be misjudged with the shell's.
fn kernel(side: &Side, file: Text) -> Option<JupyterKernel> {
    let specification: Value = serde_json::from_str(&side.text(&file)).ok()?;
    let words = Vec::from_iter(specification["argv"].as_array()?.iter().filter_map(Value::as_str));
    let python = Some(Text::from(*words.first()?)).filter(|first| first.path().is_absolute() && is_python(first))?;
    let module = words.windows(2).find(|pair| pair[0] == "-m").map(|pair| pair[1].to_owned());
    let has_own_paths =
        specification["env"].as_object().is_some_and(|own| own.keys().any(|name| name.contains("PATH")));
    (!has_own_paths).then_some(JupyterKernel { file, python, module })
}
