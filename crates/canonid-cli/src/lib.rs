//! The `canonid` command as a library, so that the native binary and the Python wheel share it.

mod calls;
mod data;

use std::{
    ffi::OsString,
    io::{self, Write},
};

use clap::{CommandFactory, Parser, Subcommand};

/// The exit status of every error.
const FAILURE: u8 = 2;

/// The identity function for data: content IDs, data set jobs, and call replay.
#[derive(Parser)]
#[command(name = "canonid", bin_name = "canonid", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Data(data::Command),
    #[command(flatten)]
    Calls(calls::Command),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the command with these arguments, the program's name first, and returns its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments.command,
        Err(message) => {
            // Nothing is left to tell the user with if this fails.
            let _ = message.print();
            return if message.use_stderr() { FAILURE } else { 0 };
        }
    };
    let outcome = match command {
        Command::Data(command) => command.run(),
        Command::Calls(command) => command.run(),
        Command::Completions { shell } => print_completions(shell),
    };
    // The Python entry point does not flush Rust's buffer at exit.
    outcome.and_then(|status| Ok(io::stdout().flush().map(|()| status)?)).unwrap_or_else(report)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "canonid", &mut script);
    io::stdout().write_all(&script)?;
    Ok(0)
}

/// A reader that has seen enough, such as `head`, is no error.
fn report(error: anyhow::Error) -> u8 {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return 0;
    }
    let _ = writeln!(io::stderr(), "canonid: {error:#}");
    FAILURE
}

/// The Rust examples of the manual, which need this crate's dependencies.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/ids.md")]
#[doc = include_str!("../../../docs/calls.md")]
struct Manual;
