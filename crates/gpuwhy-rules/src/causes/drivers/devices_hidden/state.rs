use gpuwhy_model::{Change, counted};

use super::Hidden;
use crate::causes::drivers::allocation::{granted, is_in_job, job_without_gpu};
use crate::causes::drivers::selection::{self, Selection};
use crate::causes::drivers::view::GpuView;
use crate::engine::prelude::*;

pub struct Hiding<'a> {
    view: GpuView<'a>,
    chosen: Selection<'a>,
}

/// It never refutes: a program can set the variable for itself, where that cannot be seen.
pub fn look<'a>(view: &GpuView<'a>) -> Machine<Hidden<'a>> {
    let all = selection::all(view);
    if view.is_only_nvml() || (view.is_check() && job_without_gpu(view).is_some()) {
        return Machine::Silent;
    }
    let wants_more = view.says(&[kind::INVALID_DEVICE_NUMBER]);
    let hides_some = |chosen: &&Selection| chosen.among.is_some_and(|among| chosen.leaves < among);
    let cut_short = |chosen: &&Selection| chosen.flaw.is_some() && hides_some(chosen) && view.said.is_empty();
    // Where nothing tells how many GPUs there are, any but the first may not exist.
    let doubtful = |chosen: &&Selection| chosen.among.is_none() && selection::index(&chosen.value.lossy()) > Some(0);
    let fault = |chosen: &Selection<'a>| Hidden::Seen(Hiding { view: view.clone(), chosen: chosen.clone() });
    let hides_all = all.iter().find(|chosen| chosen.leaves == 0);
    match hides_all.or(all.iter().find(|chosen| cut_short(chosen) || (wants_more && hides_some(chosen)))) {
        Some(chosen) => Machine::Confirms(fault(chosen)),
        None => all.iter().find(doubtful).map(fault).map_or(Machine::Silent, Machine::Suggests),
    }
}

impl Hiding<'_> {
    pub fn describe(&self) -> Description {
        let (view, chosen @ Selection { name, value, leaves, among, .. }) = (&self.view, &self.chosen);
        let description = match (leaves, among) {
            (0, _) if value.is_empty() => with_remedy(
                view,
                finding(view, chosen, format!("{name} is set but empty, which hides every GPU")),
                chosen,
            ),
            // An empty value and -1 are also how one asks for the CPU.
            (0, _) => with_remedy(view, finding(view, chosen, format!("{name}={value} hides every GPU")), chosen)
                .critical_if(**value != "-1"),
            (_, None) => {
                with_remedy(view, finding(view, chosen, format!("{name}={value} may name no GPU here")), chosen)
            }
            (_, Some(_)) => finding(
                view,
                chosen,
                format!("{name}={value} leaves only {}, numbered from 0", counted(*leaves as u64, "GPU")),
            )
            .remedy(Remedy::new(format!("have the program use device numbers below {leaves}, or list more GPUs"))),
        };
        description.verify_command("env | grep -E 'VISIBLE_DEVICES|ZE_AFFINITY_MASK'")
    }
}

fn finding<'a>(view: &GpuView<'a>, chosen: &Selection, headline: String) -> Description {
    let mut description = Description::new(chosen.name, headline);
    let all = selection::all(view);
    if let Some(outer) = all.first().filter(|outer| outer.name != chosen.name) {
        let says = format!("{}={} applies first, and renumbers the GPUs from 0", outer.name, outer.value);
        description = description.because(says, "environment");
    }
    match (&chosen.flaw, chosen.among) {
        (Some(flaw), _) if !chosen.value.is_empty() => description.because(flaw, "environment"),
        (_, Some(among)) => {
            description.because(format!("without it there would be {}", counted(among as u64, "GPU")), "/dev")
        }
        _ => description.because(format!("{} is {}", chosen.name, chosen.value.quoted()), "environment"),
    }
}

/// In a job, no change may reach for GPUs that are not the job's.
fn with_remedy<'a>(view: &GpuView<'a>, description: Description, chosen: &Selection) -> Description {
    let (case, who, name) = (view.case, view.who, chosen.name);
    let is_valid = |value: &&_| selection::read(view, name, value, chosen.among).flaw.is_none();
    let inherited = selection::value_of(view, Who::Shell, name).filter(|value| *value != chosen.value).filter(is_valid);
    let is_inner = selection::all(view).first().is_some_and(|outer| outer.name != name);
    let is_confined = granted(view).zip(chosen.among).is_some_and(|(ours, all)| all <= ours.lossy().split(',').count());
    match (inherited, granted(view).filter(is_valid)) {
        (Some(value), _) => description.remedy(case.remedy_by(
            who,
            "keep the value that the command was given",
            [Change::set(name, value)],
        )),
        _ if is_inner || is_confined || !is_in_job(view) => {
            description.remedy(case.remedy_by(who, "unset it", [Change::unset(name)]))
        }
        (_, Some(ours)) => {
            description.remedy(case.remedy_by(who, "name the GPUs that Slurm gave this job", [Change::set(name, ours)]))
        }
        _ => description
            .remedy(Remedy::new(format!("leave {name} as the scheduler set it, and see that the job asks for a GPU"))),
    }
}
