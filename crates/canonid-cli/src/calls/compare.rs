//! `canonid compare`.

use std::{
    fmt::Write as _,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use canonid::Quoted;
use canonid_replay::{
    Outcome, Store,
    compare::{Comparison, Finding, Pair},
};

use super::{StoreOption, counted, printable};

/// How many calls of each finding, and how many paths of each call, are printed.
const SHOWN: usize = 10;
const SHOWN_VALUE_CHARS: usize = 400;

#[derive(clap::Args)]
pub struct Arguments {
    /// The name of the run that sets the standard
    legacy: String,
    /// The name of the run to check
    new: String,
    #[command(flatten)]
    store: StoreOption,
    /// Write every finding as stable JSON, without users' data
    #[arg(long, value_name = "FILE")]
    evidence: Option<PathBuf>,
    /// Show the values that differ, also in the evidence file
    #[arg(long)]
    show_values: bool,
    /// Let writes to one server come in any order, as from a program that sends them in parallel
    #[arg(long)]
    any_order: bool,
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<u8> {
        ensure!(self.legacy != self.new, "a run always agrees with itself; name two runs");
        let store = self.store.existing()?;
        let mut comparison = store.compare(&self.legacy, &self.new, self.show_values)?;
        if self.any_order {
            comparison.reordered.clear();
        }
        if let Some(path) = &self.evidence {
            refuse_store(&store, path)?;
            fs::write(path, comparison.evidence()).with_context(|| format!("cannot write {path:?}"))?;
        }
        match io::stdout().write_all(report(&comparison)?.as_bytes()) {
            // The verdict must reach a script that pipes the report into `head`.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(u8::from(!comparison.is_parity())),
        }
    }
}

/// An output must not take the store's place.
pub fn refuse_store(store: &Store, output: &Path) -> anyhow::Result<()> {
    ensure!(output.canonicalize().ok().as_deref() != Some(store.path()), "{output:?} is the store; name another file");
    Ok(())
}

fn report(comparison: &Comparison) -> Result<String, std::fmt::Error> {
    let mut out = String::new();
    let labels = [
        (Finding::RequestDiffers, "request differs"),
        (Finding::AnswerDiffers, "answer differs"),
        (Finding::Missing, "missing"),
        (Finding::Extra, "extra"),
    ];
    for (finding, label) in labels {
        for pair in comparison.pairs.iter().filter(|pair| pair.finding == finding).take(SHOWN) {
            describe(&mut out, label, pair)?;
        }
        if let Some(more @ 1..) = comparison.count(finding).checked_sub(SHOWN) {
            writeln!(out, "{label}: {more} more, which --evidence lists")?;
        }
    }
    let [changed, answered, missing, extra] = labels.map(|(finding, _)| comparison.count(finding));
    writeln!(
        out,
        "{}: {} match, {changed} differ in request, {answered} differ in answer, {missing} missing, {extra} extra",
        if comparison.is_parity() { "parity" } else { "NOT parity" },
        comparison.count(Finding::Match),
    )?;
    for objection in &comparison.objections {
        writeln!(out, "  {objection}")?;
    }
    for writes in &comparison.reordered {
        let [legacy, new] = writes.each_ref().map(|write| format!("{} {:.12}", printable(&write.name), write.key));
        writeln!(out, "  writes in another order: {new} came in place of {legacy}; --any-order allows that")?;
    }
    for ((run, totals), unseen) in comparison.runs.iter().zip(&comparison.unseen) {
        let (name, requests) = (Quoted::whole(&run.name), counted(totals.requests(), "answer"));
        write!(out, "{name} ({}): {} of {requests} reused from the store", run.mode, totals.hits)?;
        if totals.stubbed > 0 {
            write!(out, ", {} made up by the stub", totals.stubbed)?;
        }
        if totals.withheld > 0 {
            write!(out, ", {} withheld", counted(totals.withheld, "write"))?;
        }
        if !unseen.is_empty() {
            write!(out, "; not seen: {}", printable(&unseen.join(", ")))?;
        }
        writeln!(out)?;
    }
    writeln!(out, "Only calls and exit statuses are compared, not the program's own output.")?;
    Ok(out)
}

fn describe(out: &mut String, label: &str, pair: &Pair) -> std::fmt::Result {
    let entry = &pair.first().entry;
    write!(out, "{label}: {} {:.12}", printable(&entry.name), entry.key)?;
    match &pair.calls {
        [Some(a), Some(b)] if a.entry.key != b.entry.key => write!(out, " -> {:.12}", b.entry.key)?,
        [Some(_), Some(_)] => {}
        _ => entry.outcome.iter().try_for_each(|outcome| write!(out, " ({outcome})"))?,
    }
    if matches!(&pair.calls, [Some(_), Some(new)] if new.entry.outcome == Some(Outcome::Withheld)) {
        write!(out, " (withheld)")?;
    }
    writeln!(out)?;
    let differences = || pair.in_request.iter().chain(&pair.in_answer);
    for difference in differences().take(SHOWN) {
        let mut difference = difference.clone();
        for value in difference.values.iter_mut().flatten() {
            if let Some((end, _)) = value.char_indices().nth(SHOWN_VALUE_CHARS) {
                value.replace_range(end.., "...");
            }
        }
        writeln!(out, "  {}", printable(&difference.to_string()))?;
    }
    if let Some(more @ 1..) = differences().count().checked_sub(SHOWN) {
        writeln!(out, "  and {more} more")?;
    }
    Ok(())
}
