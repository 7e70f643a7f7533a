//! Output that appears whole or not at all.

mod crew;
mod ipc;
mod packer;
mod parquet;
mod rows;
mod staged;
mod text;

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use crew::Crew;
use packer::Packer;
pub(crate) use rows::RowWriter;
pub use staged::{INTERRUPTED, discard_unfinished_outputs};
use staged::{Staged, resolve};

use crate::{
    Compression, Error, FileName, Format, Result,
    input::{Input, Layout, OTHER_PACKINGS, Origin, Stamp, has_extension, named_by},
};

/// Where a job's rows go.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    /// A file, or standard output if there is none or it is `-`.
    pub path: Option<PathBuf>,
    /// The default is what the file's name says.
    pub compression: Option<Compression>,
}

type Sink = Box<dyn Write + Send>;

/// A closed pipe ends a job quietly, as under `| head`. If that happened to a side output, the main
/// one would be missing or cut short with nothing to say so.
struct SideStream(Sink);

impl SideStream {
    fn strict(error: io::Error) -> io::Error {
        let problem = "its reader left before the job was done; write it to a file";
        if error.kind() == io::ErrorKind::BrokenPipe { io::Error::other(problem) } else { error }
    }
}

impl Write for SideStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(Self::strict)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(Self::strict)
    }
}

/// A file under a temporary name, or a stream. Dropping it leaves any old file as it was.
pub(crate) struct Output {
    name: FileName,
    writer: BufWriter<Packer>,
    staged: Option<Staged>,
    /// The input that it takes the place of.
    replaced: Option<usize>,
}

impl Output {
    /// The size of the buffer of a job's only or main output.
    pub const BUFFER_BYTES: usize = 128 << 10;

    /// An output that may take the place of one of the `replaceable` inputs, but of no other.
    pub fn create(
        to: &Destination,
        inputs: &[Input],
        replaceable: Range<usize>,
        buffer_bytes: usize,
        crew: &Arc<Crew>,
    ) -> Result<Self> {
        Self::open(to, inputs, replaceable, buffer_bytes, crew, |sink| sink)
    }

    /// A report about the inputs, which must not overwrite any of them.
    pub fn create_beside(path: &Path, inputs: &[Input], crew: &Arc<Crew>) -> Result<Self> {
        refuse_names(path, &[Format::Csv, Format::Tsv, Format::Parquet, Format::Arrow])?;
        let to = Destination { path: Some(path.to_owned()), compression: None };
        Self::open(&to, inputs, 0..0, Self::BUFFER_BYTES, crew, |sink| Box::new(SideStream(sink)))
    }

    fn open(
        to: &Destination,
        inputs: &[Input],
        replaceable: Range<usize>,
        buffer_bytes: usize,
        crew: &Arc<Crew>,
        wrap: fn(Sink) -> Sink,
    ) -> Result<Self> {
        let path = to.path.as_deref().unwrap_or(Path::new("-"));
        let name = FileName::new(path, "standard output");
        if has_extension(path, &OTHER_PACKINGS) {
            return Err(Error::in_file(
                &name,
                "this kind of file is not written; end the name in .gz or .zst to compress",
            ));
        }
        let stamp = if path == "-" { Stamp::of_stream(io::stdout()) } else { Stamp::of(path.metadata()) };
        let is_same_file = |input: &Input| input.stamp.zip(stamp).is_some_and(|(a, b)| a.identity == b.identity);
        let mut replaced = None;
        let (sink, staged): (Sink, _) = if path == "-" || staged::is_stream(path) {
            if let Some(input) = inputs.iter().find(|input| is_same_file(input)) {
                return Err(Error::in_file(&input.name, "this input is also where the output goes; write it with -o"));
            }
            let open = || File::options().append(true).open(path).map_err(Error::io(&name));
            (if path == "-" { Box::new(io::stdout()) } else { Box::new(open()?) }, None)
        } else {
            let target = resolve(path).map_err(Error::io(&name))?;
            // Another hard link keeps the old content.
            let is_target = |input: &Input| {
                input.path == Path::new("-") || input.path.canonicalize().is_ok_and(|path| path == target)
            };
            for (number, input) in
                inputs.iter().enumerate().filter(|(_, input)| is_same_file(input) && is_target(input))
            {
                let problem = match input.origin {
                    Origin::Found { .. } => "this output is among the files that are read; put it outside their folder",
                    _ if !replaceable.contains(&number) || input.layout == Layout::InnerRows => {
                        "this output would overwrite an input and lose its content; name another"
                    }
                    _ => {
                        replaced = Some(number);
                        continue;
                    }
                };
                return Err(Error::in_file(&name, problem));
            }
            let staged = Staged::create(target, replaced.is_some()).map_err(Error::io(&name))?;
            (Box::new(Arc::clone(staged.file())), Some(staged))
        };
        let compression = to.compression.unwrap_or(named_by(path).1);
        let packer = Packer::new(wrap(sink), compression, buffer_bytes, crew).map_err(Error::io(&name))?;
        Ok(Self { name, writer: BufWriter::with_capacity(buffer_bytes, packer), staged, replaced })
    }

    pub fn name(&self) -> &FileName {
        &self.name
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).map_err(Error::io(&self.name))
    }

    /// Lets the reader of a stream have what has been written so far.
    pub fn pass_on(&mut self) -> Result<()> {
        if self.staged.is_some() { Ok(()) } else { self.writer.flush().map_err(Error::io(&self.name)) }
    }
}

impl Write for Output {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Refuses to write lines of text under the name of one of these formats.
pub(crate) fn refuse_names(path: &Path, formats: &[Format]) -> Result<()> {
    named_by(path).0.filter(|named| formats.contains(named)).map_or(Ok(()), |named| {
        let problem = format!("this file gets lines of text, not {named}; end the name in .jsonl or .txt");
        Err(Error::in_file(&FileName::new(path, "-"), problem))
    })
}

/// Finishes every output, and only if all of that succeeds gives the files their names, in order.
pub(crate) fn commit(outputs: Vec<Output>, inputs: &[Input]) -> Result<()> {
    let replaced: Vec<_> = outputs.iter().filter_map(|output| output.replaced).collect();
    let mut files = Vec::new();
    for Output { name, writer, staged, .. } in outputs {
        writer
            .into_inner()
            .map_err(io::IntoInnerError::into_error)
            .and_then(Packer::finish)
            .map_err(Error::io(&name))?;
        if let Some(staged) = staged {
            staged.settle().map_err(Error::io(&name))?;
            files.push((name, staged));
        }
    }
    // What another program has added to an input would be lost with it.
    replaced.into_iter().try_for_each(|number| inputs[number].check_unchanged())?;
    Staged::publish(&files)
}
