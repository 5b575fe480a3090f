//! Modules, commands and scripts.

questions!(ShellFacts in shell {});
