//! A job's scripts, the commands that they call, and the environments and modules that they ask for.

mod commands;
mod environments;
mod scripts;
mod startup;
mod syntax;

use gpuwhy_model::facts::{ShellFacts, Who};

use crate::{Host, modules};

pub fn answer(host: &Host, asked: ShellFacts) -> ShellFacts {
    ShellFacts {
        job_scripts: host.each(asked.job_scripts, |_| Who::Shell, scripts::of_the_job),
        commands_elsewhere: host.each(asked.commands_elsewhere, |q| q.who, commands::elsewhere),
        environments_named: host.each(asked.environments_named, |q| q.who, environments::named),
        setters: host.each(asked.setters, |q| q.who, startup::setter),
        module_searches: host.each(asked.module_searches, |q| q.who, modules::search),
        module_refusals: host.each(asked.module_refusals, |q| q.who, modules::refusal),
        module_setups: host.each(asked.module_setups, |q| q.who, startup::module_setup),
    }
}
