//! Output that appears whole or not at all.

mod rows;
mod staged;
mod text;

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use rows::RowWriter;
pub use staged::{INTERRUPTED, discard_unfinished_outputs};
use staged::{Staged, resolve};

use crate::{
    Compression, Error, FileName, Result,
    input::{Input, named_by},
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

enum Packer {
    None(Sink),
    Gzip(Box<flate2::write::GzEncoder<Sink>>),
    Zstd(zstd::Encoder<'static, Sink>),
}

impl Packer {
    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::None(sink) => sink,
            Self::Gzip(encoder) => encoder,
            Self::Zstd(encoder) => encoder,
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::None(sink) => sink,
            Self::Gzip(encoder) => encoder.finish()?,
            Self::Zstd(encoder) => encoder.finish()?,
        }
        .flush()
    }
}

impl Write for Packer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    /// Flushing a compressor would cost space, and nobody reads its output as it comes.
    fn flush(&mut self) -> io::Result<()> {
        if let Self::None(sink) = self { sink.flush() } else { Ok(()) }
    }
}

/// A file under a temporary name, or a stream. Dropping it leaves any old file as it was.
pub(crate) struct Output {
    name: FileName,
    writer: BufWriter<Packer>,
    staged: Option<Staged>,
}

impl Output {
    /// The size of the buffer of a job's only or main output.
    pub const BUFFER_BYTES: usize = 128 << 10;

    /// An output that may take the place of one of `replaceable`, but not of one of `protected`.
    pub fn create(to: &Destination, replaceable: &[Input], protected: &[Input], buffer_bytes: usize) -> Result<Self> {
        Self::open(to, replaceable, protected, buffer_bytes, |sink| sink)
    }

    /// A report about the inputs, which must not overwrite any of them.
    pub fn create_beside(path: &Path, inputs: &[Input]) -> Result<Self> {
        let to = Destination { path: Some(path.to_owned()), compression: None };
        Self::open(&to, &[], inputs, Self::BUFFER_BYTES, |sink| Box::new(SideStream(sink)))
    }

    fn open(
        to: &Destination,
        replaceable: &[Input],
        protected: &[Input],
        buffer_bytes: usize,
        wrap: fn(Sink) -> Sink,
    ) -> Result<Self> {
        let path = to.path.as_deref().unwrap_or(Path::new("-"));
        let name = FileName::new(path, "standard output");
        let (sink, staged): (Sink, _) = if path == "-" {
            (Box::new(io::stdout()), None)
        } else if staged::is_stream(path) {
            (Box::new(File::options().append(true).open(path).map_err(Error::io(&name))?), None)
        } else {
            let target = resolve(path).map_err(Error::io(&name))?;
            let is_target =
                |input: &Input| target.exists() && input.path.canonicalize().is_ok_and(|path| path == target);
            if protected.iter().any(is_target) {
                return Err(Error::in_file(
                    &name,
                    "this output would overwrite an input and lose its rows; name another",
                ));
            }
            let staged = Staged::create(target.clone(), replaceable.iter().any(is_target)).map_err(Error::io(&name))?;
            (Box::new(Arc::clone(staged.file())), Some(staged))
        };
        let sink = wrap(sink);
        let packer = match to.compression.unwrap_or(named_by(path).1) {
            Compression::None => Packer::None(sink),
            Compression::Gzip => {
                Packer::Gzip(flate2::write::GzEncoder::new(sink, flate2::Compression::default()).into())
            }
            Compression::Zstd => {
                let mut encoder =
                    zstd::Encoder::new(sink, zstd::DEFAULT_COMPRESSION_LEVEL).map_err(Error::io(&name))?;
                encoder.include_checksum(true).map_err(Error::io(&name))?;
                Packer::Zstd(encoder)
            }
        };
        Ok(Self { name, writer: BufWriter::with_capacity(buffer_bytes, packer), staged })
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

/// Finishes every output, and only if all of that succeeds gives the files their names, in order.
pub(crate) fn commit(outputs: Vec<Output>) -> Result<()> {
    let mut files = Vec::new();
    for Output { name, writer, staged } in outputs {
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
    Staged::publish(&files)
}
