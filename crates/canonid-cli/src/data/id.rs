//! `canonid id` and `canonid canon`.

use std::io::{self, Write};

use canonid::Profile;
use canonid_data::jobs::{Ids, Listing};

use super::{
    report::remarks,
    settings::{Files, OutputFlags, Settings},
};

#[derive(clap::Args)]
pub struct Id {
    /// Write the rows themselves, each with its ID in a new field of this name
    #[arg(long, value_name = "NAME")]
    add_field: Option<String>,
    #[command(flatten)]
    listed: Canon,
}

#[derive(clap::Args)]
pub struct Canon {
    #[command(flatten)]
    files: Files,
    /// content, digest or rfc8785
    #[arg(long, default_value_t)]
    profile: Profile,
    /// Take the elements of a JSON file's top-level array as the rows
    #[arg(long)]
    rows: bool,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

impl Id {
    pub fn run(self) -> anyhow::Result<u8> {
        self.listed.list(self.add_field.map_or(Listing::Id, Listing::RowWithId))
    }
}

impl Canon {
    pub fn run(self) -> anyhow::Result<u8> {
        self.list(Listing::Text)
    }

    fn list(self, listing: Listing) -> anyhow::Result<u8> {
        let Self { files: Files { files }, profile, rows, output, settings } = self;
        let uses_stdout = output.is_stdout();
        let job = Ids { files, rows, profile, listing, output: output.into_destination() };
        let totals = job.run(&settings.into_options(uses_stdout)?)?;
        // The job is done, and is no less so if nobody reads this.
        let _ = io::stderr().write_all(remarks(&totals).as_bytes());
        Ok(0)
    }
}
