//! `canonid serve`: the proxy with no child.

use std::io::{self, Write};

use anyhow::ensure;
use canonid::Quoted;
use canonid_replay::Mode;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};

use super::{note, proxy::Flags};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    flags: Flags,
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<u8> {
        ensure!(
            !matches!(self.flags.mode, Mode::Cache | Mode::Shadow) || self.flags.repeats.is_some(),
            "serve cannot tell a program's second run from a repeat within one; choose --repeats same (a request \
             always gets one answer) or --repeats distinct (each repeat is a new sample until serve restarts)"
        );
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        let session = self.flags.start(self.port.unwrap_or(0))?;
        let mut script = String::new();
        for (name, value) in session.proxy.env() {
            script += &format!("export {name}={}\n", shlex::try_quote(&value)?);
        }
        io::stdout().write_all(script.as_bytes())?;
        note(format_args!("serving run {}; Ctrl-C ends it", Quoted::whole(session.run.name())));
        signals.forever().next();
        session.end(0, true, || signals.pending().next().is_some())
    }
}
