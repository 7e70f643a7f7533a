//! `canonid calls`.

use std::{
    fs::{File, Permissions},
    io::{self, BufReader, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use canonid_replay::{Entry, Error, Keep, Outcome, RunInfo, Store};
use serde_json::json;

use super::{StoreOption, compare::refuse_store, counted, note, printable};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    store: StoreOption,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the runs, oldest first (the default)
    Runs {
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
    },
    /// List a run's requests, or else every recording
    List {
        /// A run's name
        run: Option<String>,
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
    },
    /// Print a request with its answer, one line of JSON for each sample
    Show {
        /// The first digits of its key
        key: String,
        /// Show what this run got
        #[arg(long)]
        run: Option<String>,
    },
    /// Remove the calls that no kept run used; unless runs are chosen, every run and recording is kept
    Prune {
        /// Keep this run
        #[arg(long, value_name = "RUN")]
        keep: Vec<String>,
        /// Keep this many of the latest runs
        #[arg(long, value_name = "COUNT")]
        keep_last: Option<usize>,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    /// Write the recordings as sorted JSON Lines
    Export {
        /// Only those that this run used
        #[arg(long)]
        run: Vec<String>,
        /// Write here instead of to stdout
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Add the recordings of an export
    Import {
        /// The export, or - for stdin
        file: PathBuf,
    },
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<u8> {
        let mut out = BufWriter::new(io::stdout().lock());
        let store = || self.store.existing();
        match self.action.unwrap_or(Action::Runs { json: false }) {
            Action::Runs { json } => list_runs(&store()?, json, &mut out)?,
            Action::List { run, json } => {
                let store = store()?;
                let entries = run.map_or_else(|| store.recordings(), |name| store.log(&store.run_info(&name)?))?;
                entries.iter().try_for_each(|entry| list_entry(entry, json, &mut out))?;
            }
            Action::Show { key, run } => {
                let store = store()?;
                for entry in store.find(&key, run.map(|name| store.run_info(&name)).transpose()?.as_ref())? {
                    writeln!(out, "{}", printable(&store.call(&entry)?.to_json()?))?;
                }
            }
            Action::Prune { keep, keep_last, dry_run } => {
                let pruned = store()?.prune(&Keep { names: keep, last: keep_last }, dry_run)?;
                let verb = if dry_run { "would remove" } else { "removed" };
                note(format_args!("{verb} {} and {}", counted(pruned.runs, "run"), counted(pruned.calls, "call")));
            }
            Action::Export { run, output } => {
                let store = store()?;
                let runs = run.iter().map(|name| store.run_info(name)).collect::<Result<Vec<_>, _>>()?;
                let count = match output.filter(|path| path != Path::new("-")) {
                    Some(path) => export_to(&store, &runs, &path).with_context(|| format!("cannot write {path:?}"))?,
                    None => store.export(&runs, &mut out).map_err(expose_io)?,
                };
                note(format_args!("exported {}", counted(count, "recording")));
            }
            Action::Import { file } => {
                import(&self.store.path, &file).with_context(|| format!("cannot import {file:?}"))?
            }
        }
        out.flush()?;
        Ok(0)
    }
}

/// Lets a closed pipe be seen for what it is.
fn expose_io(error: Error) -> anyhow::Error {
    match error {
        Error::Io(error) => error.into(),
        other => other.into(),
    }
}

fn list_runs(store: &Store, as_json: bool, out: &mut impl Write) -> anyhow::Result<()> {
    let runs = store.runs()?;
    let width = runs.iter().map(|run| printable(&run.name).chars().count()).max().unwrap_or(0);
    for run in runs {
        let (totals, started, is_running) = (store.summary(&run)?, run.started_at(), store.is_in_progress(&run)?);
        let RunInfo { name, mode, exit_status, .. } = run;
        let line = if as_json {
            let started = started.to_string();
            json!({"name": name, "mode": mode, "started": started, "exit_status": exit_status, "running": is_running, "totals": totals}).to_string()
        } else {
            let unended = if is_running { "running" } else { "unfinished" };
            let state = exit_status.map_or(unended.into(), |status| format!("exit {status}"));
            format!("{:width$}  {mode:6}  {started}  {state:10}  {totals}", printable(&name))
        };
        writeln!(out, "{}", printable(&line))?;
    }
    Ok(())
}

fn list_entry(entry: &Entry, as_json: bool, out: &mut impl Write) -> anyhow::Result<()> {
    let Entry { key, sample, outcome, status, name, .. } = entry;
    let line = if as_json {
        serde_json::to_string(entry)?
    } else {
        let status = if *status == 0 { "-".into() } else { status.to_string() };
        format!("{key:.12}  #{sample:<2} {:10}  {status:3}  {name}", outcome.map_or("stored", Outcome::name))
    };
    Ok(writeln!(out, "{}", printable(&line))?)
}

/// A file is replaced only by a whole export.
fn export_to(store: &Store, runs: &[RunInfo], path: &Path) -> anyhow::Result<usize> {
    refuse_store(store, path)?;
    let write = |file: &File| -> anyhow::Result<usize> {
        let mut out = BufWriter::new(file);
        let count = store.export(runs, &mut out)?;
        out.flush()?;
        Ok(count)
    };
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return write(&File::create(path)?);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    let count = write(file.as_file())?;
    file.as_file()
        .set_permissions(existing.map_or(Permissions::from_mode(0o600), |metadata| metadata.permissions()))?;
    file.persist(&path)?;
    Ok(count)
}

fn import(store: &Path, file: &Path) -> anyhow::Result<()> {
    let input: Box<dyn io::Read> =
        if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let done = Store::open(store)?.import(BufReader::new(input))?;
    note(format_args!(
        "{} added, {} replaced, {} unchanged",
        counted(done.added, "recording"),
        done.replaced,
        done.unchanged
    ));
    Ok(())
}
