//! Writing the rows of text files with their own bytes, in their own encoding.

use encoding_rs::{EncoderResult, UTF_8, UTF_16BE, UTF_16LE};

use super::Output;
use crate::{
    Encoding, Error, Format, Result,
    chunk::Chunk,
    input::{BOM, Input, Layout},
};

pub(crate) struct TextWriter {
    output: Output,
    encoding: Encoding,
    format: Format,
    has_rows: bool,
    /// The latest line end, for a row that lacks one.
    line_end: &'static [u8],
}

impl TextWriter {
    pub fn new(output: Output, model: &Input, new_field: Option<&str>) -> Result<Self> {
        let format = model.layout.format();
        let mut writer = Self { output, encoding: model.encoding, format, has_rows: false, line_end: b"\n" };
        // Excel needs the mark to read UTF-8, but many JSON readers refuse it.
        if model.has_bom && (matches!(model.layout, Layout::Csv(_)) || model.encoding != Encoding::default()) {
            writer.put(BOM)?;
        }
        match &model.layout {
            Layout::JsonArray => writer.put(b"[")?,
            Layout::Csv(header) => {
                writer.put(&header.preamble)?;
                writer.put_lines(&new_field.map_or_else(|| header.clone(), |name| header.with_column(name)).line)?;
            }
            _ => {}
        }
        Ok(writer)
    }

    pub fn write(&mut self, chunk: &Chunk, rows: &[u32]) -> Result<()> {
        let (spans, text) = (&chunk.found.spans, chunk.text.bytes());
        let is_prepared = chunk.prepared.len() > 0;
        let are_adjacent = |&a: &u32, &b: &u32| !is_prepared && spans[a as usize].end == spans[b as usize].start;
        for run in rows.chunk_by(are_adjacent) {
            let (first, last) = (run[0] as usize, run[run.len() - 1] as usize);
            let bytes = if is_prepared {
                chunk.prepared.get(first)
            } else {
                &text[spans[first].start as usize..spans[last].end as usize]
            };
            if self.format != Format::Json {
                self.put_lines(bytes)?;
                continue;
            }
            if std::mem::replace(&mut self.has_rows, true) {
                self.put(b",")?;
            }
            self.put(bytes)?;
            self.line_end = [&b"\r\n"[..], b"\n"].into_iter().find(|end| bytes.starts_with(end)).unwrap_or_default();
        }
        self.output.pass_on()
    }

    #[inline]
    fn put_lines(&mut self, lines: &[u8]) -> Result<()> {
        self.put(lines)?;
        self.line_end = match lines {
            [] => self.line_end,
            [.., b'\r', b'\n'] => b"\r\n",
            [.., b'\n'] => b"\n",
            [.., b'\r'] if self.format == Format::Jsonl => return self.put(b"\n"),
            [.., b'\r'] => b"\r",
            _ => return self.put(self.line_end),
        };
        Ok(())
    }

    #[inline]
    fn put(&mut self, text: &[u8]) -> Result<()> {
        if self.encoding.0 == UTF_8 { self.output.put(text) } else { self.put_encoded(text) }
    }

    fn put_encoded(&mut self, text: &[u8]) -> Result<()> {
        let encoding = self.encoding.0;
        let unfit = || {
            Error::in_file(
                self.output.name(),
                format_args!("a row cannot be written in {}, the first input's encoding", encoding.name()),
            )
        };
        let text = str::from_utf8(text).map_err(|_| unfit())?;
        let mut bytes = Vec::with_capacity(4 * text.len() + 16);
        if encoding == UTF_16LE || encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(if encoding == UTF_16LE {
                u16::to_le_bytes
            } else {
                u16::to_be_bytes
            }));
        } else if encoding.new_encoder().encode_from_utf8_to_vec_without_replacement(text, &mut bytes, true).0
            != EncoderResult::InputEmpty
        {
            return Err(unfit());
        }
        self.output.put(&bytes)
    }

    pub fn finish(mut self) -> Result<Output> {
        if self.format == Format::Json {
            let line_end = if self.has_rows { self.line_end } else { b"" };
            self.put(&[line_end, b"]", if line_end.is_empty() { b"\n" } else { line_end }].concat())?;
        }
        Ok(self.output)
    }
}
