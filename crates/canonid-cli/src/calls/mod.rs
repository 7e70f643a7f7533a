//! The commands on calls.

mod browse;
mod compare;
mod proxy;
mod run;
mod serve;

use std::{
    fmt::Display,
    io::{self, Write},
    path::PathBuf,
};

use canonid::Quoted;
use canonid_replay::{DEFAULT_PATH, Store};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a program with its API calls cached, recorded, replayed, stubbed or shadowed
    Run(run::Arguments),
    /// Run the same proxy for programs that you start yourself
    Serve(serve::Arguments),
    /// Check that two runs made the same calls and got the same answers
    Compare(compare::Arguments),
    /// List, show, prune, export and import runs and calls
    Calls(browse::Arguments),
}

impl Command {
    /// Runs the command and returns its exit status.
    pub fn run(self) -> anyhow::Result<u8> {
        match self {
            Self::Run(arguments) => arguments.run(),
            Self::Serve(arguments) => arguments.run(),
            Self::Compare(arguments) => arguments.run(),
            Self::Calls(arguments) => arguments.run(),
        }
    }
}

#[derive(clap::Args)]
struct StoreOption {
    /// The store's file
    #[arg(long = "store", value_name = "FILE", default_value = DEFAULT_PATH, global = true)]
    path: PathBuf,
}

impl StoreOption {
    fn existing(&self) -> canonid_replay::Result<Store> {
        Store::open_existing(&self.path)
    }
}

/// Tells the user something. A closed stderr must not stop a run.
fn note(message: impl Display) {
    // One write, so that the line is not mixed with the child's.
    let _ = io::stderr().write_all(format!("canonid: {message}\n").as_bytes());
}

/// Text with an escape for each character that could control a terminal. JSON stays JSON.
fn printable(text: &str) -> String {
    text.chars().fold(String::new(), |mut safe, c| {
        match c {
            ' '..='~' => safe.push(c),
            _ => safe.push_str(Quoted::whole(c.encode_utf8(&mut [0; 4])).to_string().trim_matches('"')),
        }
        safe
    })
}

fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
