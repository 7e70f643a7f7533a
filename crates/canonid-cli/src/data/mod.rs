//! The commands on data.

mod dedup;
mod diff;
mod id;
mod leaks;
mod overlap;
mod report;
mod sample;
mod settings;
mod signals;
mod split;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print each row's content ID, in input order
    Id(id::Id),
    /// Print each row's canonical text, which is what its ID is the hash of
    Canon(id::Canon),
    /// Keep each key's first row, or with --near the first of rows that are nearly the same
    Dedup(dedup::Dedup),
    /// Deal rows into piles by their keys, so that no row ever moves
    Split(split::Split),
    /// Draw N keys, the same ones whatever the rows' order
    Sample(sample::Sample),
    /// List the rows of A whose key is in B; exit 1 if there are any
    Overlap(overlap::Overlap),
    /// List the test rows that stand inside training rows, verbatim or lightly edited; exit 1 if there are any
    Leaks(leaks::Leaks),
    /// List the added, removed and changed rows, whatever their order; exit 1 if there are any
    Diff(diff::Diff),
}

impl Command {
    /// Runs the command and returns its exit status.
    pub fn run(self) -> anyhow::Result<u8> {
        match self {
            Self::Id(command) => command.run(),
            Self::Canon(command) => command.run(),
            Self::Dedup(command) => command.run(),
            Self::Split(command) => command.run(),
            Self::Sample(command) => command.run(),
            Self::Overlap(command) => command.run(),
            Self::Leaks(command) => command.run(),
            Self::Diff(command) => command.run(),
        }
    }
}
