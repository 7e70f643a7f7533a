//! Writing rows as text: with their own bytes and in their own encoding, or else as JSON in UTF-8.

use encoding_rs::{EncoderResult, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE};

use super::Output;
use crate::{
    Encoding, Error, Format, Result,
    chunk::Chunk,
    input::{BOM, Input, Layout, named_by, push_on_one_line},
    scan::Inputs,
};

pub(crate) struct TextWriter {
    output: Output,
    inputs: Inputs,
    encoding: Encoding,
    format: Format,
    /// The name promises a line for each row.
    is_named_jsonl: bool,
    has_rows: bool,
    /// The latest line end, for a row that lacks one.
    line_end: &'static [u8],
}

/// A text, and the bytes that its file has for it if encoding it again might give others.
#[derive(Clone, Copy)]
struct Original<'a> {
    text: &'a [u8],
    encoded: &'a [u8],
}

impl TextWriter {
    /// `written` are the inputs whose rows it gets.
    pub fn new(
        output: Output,
        format: Format,
        model: &Input,
        written: &[Input],
        all: &Inputs,
        new_field: Option<&str>,
    ) -> Result<Self> {
        let is_json = matches!(format, Format::Jsonl | Format::Json);
        let is_converted = is_json && written.iter().any(|input| !input.is_blank && input.layout.format() != format);
        let encoding = if is_converted { Encoding::default() } else { model.encoding };
        if encoding.0 == ISO_2022_JP {
            return Err(Error::in_file(
                &model.name,
                "rows in ISO-2022-JP cannot keep their bytes; convert it to UTF-8",
            ));
        }
        let is_named_jsonl = named_by(output.name().as_str().as_ref()).0 == Some(Format::Jsonl);
        let mut writer =
            Self { output, inputs: all.clone(), encoding, format, is_named_jsonl, has_rows: false, line_end: b"\n" };
        // Excel needs the mark to read UTF-8, but many JSON readers refuse it.
        if model.has_bom && (!is_json || encoding != Encoding::default()) {
            writer.put(BOM)?;
        }
        match &model.layout {
            _ if format == Format::Json => writer.put(b"[")?,
            Layout::Csv(header) if !is_json => {
                writer.put(&header.preamble)?;
                let line = new_field.map_or_else(|| header.clone(), |name| header.with_column(name)).line;
                writer.put_lines(&line, Original { text: &header.line, encoded: &model.encoded_header })?;
            }
            _ => {}
        }
        Ok(writer)
    }

    /// Whether the rows of a CSV or a table must come as JSON.
    pub fn converts_rows(&self) -> bool {
        matches!(self.format, Format::Jsonl | Format::Json)
    }

    pub fn write(&mut self, chunk: &Chunk, rows: &[u32]) -> Result<()> {
        let (input, found, text) = (&self.inputs[chunk.input], &chunk.found, chunk.text.bytes());
        let (is_element, encoding) = (input.layout == Layout::JsonArray, input.encoding);
        let has_long_rows =
            input.layout == Layout::JsonLines && found.lines + u32::from(!text.ends_with(b"\n")) > found.rows();
        let joins_lines = self.format == Format::Jsonl
            && (is_element || has_long_rows && self.is_named_jsonl && named_by(&input.path).0 != Some(Format::Jsonl));
        let is_rewritten = chunk.prepared.len() > 0 || found.json.len() > 0;
        let copies_runs = !is_rewritten && !joins_lines && is_element == (self.format == Format::Json);
        let are_adjacent =
            |&a: &u32, &b: &u32| copies_runs && found.spans[a as usize].end == found.spans[b as usize].start;
        let mut unwritten = Original { text, encoded: if encoding == self.encoding { &chunk.encoded } else { &[] } };
        let mut line = Vec::new();
        for run in rows.chunk_by(are_adjacent) {
            let (first, last) = (run[0] as usize, run[run.len() - 1] as usize);
            let (start, end) = (found.spans[first].start as usize, found.spans[last].end as usize);
            let mut bytes = if chunk.prepared.len() > 0 {
                chunk.prepared.get(first)
            } else if is_rewritten {
                chunk.row_text(first)
            } else {
                &text[start..end]
            };
            if !unwritten.encoded.is_empty() {
                let passed = &text[text.len() - unwritten.text.len()..start];
                let encoded = &unwritten.encoded[encoding.encoded_length(unwritten.encoded, passed)..];
                unwritten = Original { text: &text[start..], encoded };
            }
            if joins_lines && (is_element || bytes.trim_ascii_end().contains(&b'\n')) {
                line.clear();
                push_on_one_line(bytes, &mut line);
                bytes = &line;
            }
            if self.format == Format::Json {
                self.put_element(bytes, is_element, unwritten)?;
            } else {
                self.put_lines(bytes, unwritten)?;
            }
        }
        self.output.pass_on()
    }

    /// A row that was an element already has its own white space before it.
    fn put_element(&mut self, row: &[u8], was_element: bool, original: Original) -> Result<()> {
        if std::mem::replace(&mut self.has_rows, true) {
            self.put(b",")?;
        }
        if !was_element {
            self.line_end = b"\n";
            self.put(b"\n")?;
            return self.put(row.trim_ascii_end());
        }
        self.line_end = [&b"\r\n"[..], b"\n"].into_iter().find(|end| row.starts_with(end)).unwrap_or_default();
        self.put_like(row, original)
    }

    #[inline]
    fn put_lines(&mut self, lines: &[u8], original: Original) -> Result<()> {
        self.put_like(lines, original)?;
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

    /// Writes the file's own bytes for as much of `text` as `original` starts with.
    #[inline]
    fn put_like(&mut self, text: &[u8], original: Original) -> Result<()> {
        if original.encoded.is_empty() {
            return self.put(text);
        }
        let same = text.iter().zip(original.text).take_while(|(a, b)| a == b).count();
        let same = (0..=same).rfind(|&at| text.get(at).is_none_or(|byte| byte & 0xC0 != 0x80)).unwrap_or(0);
        self.output.put(&original.encoded[..self.encoding.encoded_length(original.encoded, &text[..same])])?;
        self.put(&text[same..])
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
            // Some encoders put a look-alike in the place of a character that they lack.
            || encoding.decode_without_bom_handling(&bytes).0 != text
            || self.encoding.named_prefix(&bytes) < bytes.len()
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
