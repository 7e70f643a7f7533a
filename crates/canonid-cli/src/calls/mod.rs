//! The commands on calls.

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    /// Runs the command and returns its exit status.
    pub fn run(self) -> anyhow::Result<u8> {
        match self {}
    }
}
