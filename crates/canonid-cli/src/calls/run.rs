//! `canonid run`: a child program behind the proxy.

use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    process::{Child, Command},
};

use canonid::Quoted;
use nix::{sys::signal, unistd::Pid};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
    low_level::siginfo::Cause,
};

use super::{note, proxy::Flags};

type Signals = SignalsInfo<WithOrigin>;

const STOPPING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    flags: Flags,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<u8> {
        let session = self.flags.start(0)?;
        let mut signals = Signals::new([SIGCHLD, SIGTERM, SIGUSR1, SIGUSR2])?;
        let spawned = Command::new(&self.command[0])
            .args(&self.command[1..])
            .envs(session.proxy.env())
            .env("CANONID_STORE", session.run.store().path())
            .env("CANONID_MODE", session.run.mode().name())
            .env("CANONID_RUN", session.run.name())
            .spawn();
        let child = match spawned {
            Ok(child) => child,
            Err(error) => {
                note(format_args!("cannot run {}: {error}", Quoted::short(&self.command[0].to_string_lossy())));
                // As in a shell.
                let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
                session.run.finish(status.into())?;
                return Ok(status);
            }
        };
        session.proxy.watch(child.id());
        // Only now, so that the child still ignores those that `nohup` or `&` set to be ignored.
        STOPPING.iter().try_for_each(|&number| signals.add_signal(number))?;
        let (status, was_signalled) = supervise(child, &mut signals)?;
        session.end(status, was_signalled, || signals.pending().any(|origin| STOPPING.contains(&origin.signal)))
    }
}

/// Forwards signals until the child ends. Returns its status, and whether it was asked to stop.
fn supervise(mut child: Child, signals: &mut Signals) -> io::Result<(u8, bool)> {
    let mut was_signalled = false;
    loop {
        if let Some(status) = child.try_wait()? {
            was_signalled |= signals.pending().filter(|origin| STOPPING.contains(&origin.signal)).count() > 0;
            let code = status.code().or(status.signal().map(|number| 128 + number));
            return Ok((code.map_or(u8::MAX, |code| code as u8), was_signalled));
        }
        for origin in signals.wait().filter(|origin| origin.signal != SIGCHLD) {
            was_signalled |= STOPPING.contains(&origin.signal);
            // A terminal sends Ctrl-C to the child itself, and a second one would cut its clean-up short.
            let is_from_keyboard = matches!(origin.signal, SIGINT | SIGQUIT) && !matches!(origin.cause, Cause::Sent(_));
            if !is_from_keyboard {
                let _ = signal::kill(Pid::from_raw(child.id().cast_signed()), signal::Signal::try_from(origin.signal)?);
            }
        }
    }
}
