//! Text in other encodings. Bad bytes are an error, which rules out the ready-made readers: they
//! put U+FFFD in their place, and that would give different rows one ID.

use std::{
    io::{self, BufRead, Read},
    str::FromStr,
};

use encoding_rs::DecoderResult;

use crate::Error;

/// A text encoding, by any of its WHATWG labels. The default is UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(encoding_rs::UTF_8)
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self, Error> {
        // Python's spellings, such as `latin-1` and `utf_16_le`, differ from the labels in their hyphens.
        let python = match &*label.to_ascii_lowercase().replace(['-', '_'], "") {
            "utf8sig" => "utf8".into(),
            "utf16le" => "utf-16le".into(),
            "utf16be" => "utf-16be".into(),
            "cp932" => "sjis".into(),
            "cp936" => "gbk".into(),
            "cp949" => "euc-kr".into(),
            "macroman" => "mac".into(),
            bare => bare.to_owned(),
        };
        let find = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        find(label).or_else(|| find(&python)).map(Self).ok_or_else(|| {
            Error::Refused("this is no known encoding; some are windows-1252, utf-16le, shift_jis and gbk".into())
        })
    }
}

const BUFFER_BYTES: usize = 64 << 10;

/// Reads UTF-8 out of another encoding.
pub(super) struct Decoder<R> {
    source: R,
    decoder: encoding_rs::Decoder,
    decoded: io::Cursor<Vec<u8>>,
    line: u64,
    state: State,
}

enum State {
    Reading,
    Malformed,
    Finished,
}

impl<R: BufRead> Decoder<R> {
    pub fn new(source: R, encoding: Encoding) -> Self {
        let decoder = encoding.0.new_decoder_without_bom_handling();
        Self { source, decoder, decoded: io::Cursor::default(), line: 1, state: State::Reading }
    }

    fn decode_more(&mut self) -> io::Result<()> {
        let (bytes, text) = (self.source.fill_buf()?, self.decoded.get_mut());
        text.resize(BUFFER_BYTES, 0);
        let (result, read, written) = self.decoder.decode_to_utf8_without_replacement(bytes, text, bytes.is_empty());
        text.truncate(written);
        self.line += u64::from(super::json_lines::count_lines(text));
        self.state = match result {
            DecoderResult::Malformed(..) => State::Malformed,
            DecoderResult::InputEmpty if bytes.is_empty() => State::Finished,
            _ => State::Reading,
        };
        self.source.consume(read);
        self.decoded.set_position(0);
        Ok(())
    }
}

impl<R: BufRead> Read for Decoder<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() {
            match self.state {
                State::Reading => self.decode_more()?,
                State::Finished => break,
                State::Malformed => {
                    let (line, name) = (self.line, self.decoder.encoding().name());
                    let problem = format!("line {line}: the text is not valid {name}; check --encoding");
                    return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
                }
            }
        }
        self.decoded.read(out)
    }
}
