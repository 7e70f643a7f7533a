//! Leaving no temporary file behind when the command is stopped.

use std::{io, sync::Once};

/// From now on Ctrl-C and `kill` first remove unfinished output, and then end the process as usual.
pub fn clean_up_on_signals() -> io::Result<()> {
    static WATCHING: Once = Once::new();
    let mut outcome = Ok(());
    WATCHING.call_once(|| outcome = watch());
    outcome
}

#[cfg(unix)]
fn watch() -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, &canonid_data::INTERRUPTED)?;
    }
    let wait = move || {
        // With SIGXFSZ caught, a write past the file size limit fails like one on a full disk.
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            canonid_data::discard_unfinished_outputs(|| drop(signal_hook::low_level::emulate_default_handler(signal)));
        }
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(wait).map(drop)
}

/// Elsewhere the old file is just as safe, but a stopped job leaves its temporary file.
#[cfg(not(unix))]
fn watch() -> io::Result<()> {
    Ok(())
}
