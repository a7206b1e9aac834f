//! The `truecount` command: arguments, signals, the terminal, files and exit statuses.
//!
//! Each subcommand has one module, and none imports another. The work is done by the libraries.

mod arm_rows;
mod catalog;
mod choice;
mod compare;
mod completions;
mod descriptor;
mod doctor;
mod encode;
mod eval;
mod event_row;
mod fail_if;
mod generate;
mod git;
mod input;
mod list;
mod man;
mod method;
mod output;
mod overwrite;
mod plan;
mod process;
mod provenance;
mod report;
mod require;
mod session;
mod sources;
mod stat;
mod status;
mod survey;
mod trust;
mod verify;

use std::env;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::status::Status;

/// Proves that performance counters count what they claim, and turns counts into metrics.
#[derive(Debug, Parser)]
#[command(name = "truecount", version, after_long_help = status::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Each subcommand's help is the doc comment of its `Args`.
#[derive(Debug, Subcommand)]
enum Command {
    Verify(Box<verify::Args>),
    Survey(Box<survey::Args>),
    Stat(Box<stat::Args>),
    Compare(Box<compare::Args>),
    Eval(eval::Args),
    Doctor(doctor::Args),
    Generate(generate::Args),
    List(list::Args),
    Catalog(catalog::Args),
    Encode(encode::Args),
    Plan(plan::Args),
    Report(report::Args),
    Completions(completions::Args),
    Man(man::Args),
}

fn run(matches: &ArgMatches) -> anyhow::Result<Status> {
    matches.subcommand().map_or(Ok(()), |(name, args)| overwrite::check(name, args))?;
    match Cli::from_arg_matches(matches)?.command {
        Command::Stat(args) => stat::run(*args),
        Command::Compare(args) => compare::run(*args),
        Command::Verify(args) => verify::run(*args),
        Command::Survey(args) => survey::run(*args),
        Command::Eval(args) => eval::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Generate(args) => generate::run(args),
        Command::List(args) => list::run(args),
        Command::Catalog(args) => catalog::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Encode(args) => encode::run(args),
        Command::Report(args) => report::run(args),
        Command::Completions(args) => completions::run(args, Cli::command()),
        Command::Man(args) => man::run(args, Cli::command()),
    }
}

fn main() -> ExitCode {
    let command = Cli::command();
    let words = stat::with_perfs_spelling(&command, env::args_os().collect());
    status::exit_code(words.and_then(|words| run(&command.get_matches_from(words))))
}
