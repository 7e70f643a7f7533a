//! Text in other encodings. Bad bytes are an error, which rules out the ready-made readers: they
//! put U+FFFD in their place, and that would give different rows one ID.

use std::{
    io::{self, BufRead, Read},
    str::FromStr,
};

use encoding_rs::{BIG5, DecoderResult, EUC_JP, GB18030, GBK, SHIFT_JIS};

use crate::Error;

/// A text encoding, by any of its WHATWG labels. The default is UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding, Repertoire);

/// WHATWG reads some labels as a Windows code page that has more characters than the named encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Repertoire {
    Whole,
    Iso8859,
    Ascii,
}

impl Encoding {
    pub(super) fn whole(encoding: &'static encoding_rs::Encoding) -> Self {
        Self(encoding, Repertoire::Whole)
    }

    fn labelled(label: &str) -> Option<Self> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())?;
        let label = label.to_ascii_lowercase();
        let repertoire = match encoding.name().strip_prefix("windows-") {
            Some(_) if label.contains("ascii") || label.contains("ansi") => Repertoire::Ascii,
            Some(page) if !label.contains(page) => Repertoire::Iso8859,
            _ => Repertoire::Whole,
        };
        Some(Self(encoding, repertoire))
    }

    /// How many of `bytes` come before one that the named encoding has no printable character for.
    pub(crate) fn named_prefix(self, bytes: &[u8]) -> usize {
        match self.1 {
            Repertoire::Whole => bytes.len(),
            Repertoire::Iso8859 => bytes.iter().take_while(|byte| !(0x80..0xA0).contains(*byte)).count(),
            Repertoire::Ascii => encoding_rs::Encoding::ascii_valid_up_to(bytes),
        }
    }

    /// Whether encoding a text again may give other bytes than it was read from.
    pub(crate) fn has_rival_spellings(self) -> bool {
        [SHIFT_JIS, EUC_JP, BIG5, GBK, GB18030].contains(&self.0)
    }

    /// In such an encoding: how many bytes at the start of `encoded` were decoded as `text`.
    pub(crate) fn encoded_length(self, encoded: &[u8], text: &[u8]) -> usize {
        let mut at = 0;
        let mut characters = text.iter().filter(|&&byte| byte & 0xC0 != 0x80);
        while characters.next().is_some() && at < encoded.len() {
            at += match encoded[at..] {
                [..=0x80, ..] => 1,
                [0xA1..=0xDF, ..] if self.0 == SHIFT_JIS => 1,
                [0x8F, ..] if self.0 == EUC_JP => 3,
                [_, b'0'..=b'9', ..] => 4,
                // A letter and its combining mark.
                [0x88, 0x62 | 0x64 | 0xA3 | 0xA5, ..] if self.0 == BIG5 => characters.next().map_or(2, |_| 2),
                _ => 2,
            };
        }
        at.min(encoded.len())
    }
}

impl Default for Encoding {
    fn default() -> Self {
        Self::whole(encoding_rs::UTF_8)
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
            "cp950" | "big5hkscs" => "big5".into(),
            "cp874" => "windows-874".into(),
            "cp936" => "gbk".into(),
            "cp949" => "euc-kr".into(),
            "macroman" => "mac".into(),
            bare => bare.to_owned(),
        };
        Self::labelled(label).or_else(|| Self::labelled(&python)).ok_or_else(|| {
            Error::Refused("this is no known encoding; some are windows-1252, utf-16le, shift_jis and gbk".into())
        })
    }
}

const BUFFER_BYTES: usize = 64 << 10;

/// Reads UTF-8 out of another encoding.
pub(super) struct Decoder<R> {
    source: R,
    encoding: Encoding,
    decoder: encoding_rs::Decoder,
    decoded: io::Cursor<Vec<u8>>,
    line: u64,
    state: State,
}

enum State {
    Reading,
    Malformed,
    OutsideRepertoire,
    Finished,
}

impl<R: BufRead> Decoder<R> {
    pub fn new(source: R, encoding: Encoding) -> Self {
        let decoder = encoding.0.new_decoder_without_bom_handling();
        Self { source, encoding, decoder, decoded: io::Cursor::default(), line: 1, state: State::Reading }
    }

    fn decode_more(&mut self) -> io::Result<()> {
        let (bytes, text) = (self.source.fill_buf()?, self.decoded.get_mut());
        text.resize(BUFFER_BYTES, 0);
        let named = &bytes[..self.encoding.named_prefix(bytes)];
        let (result, read, written) = self.decoder.decode_to_utf8_without_replacement(named, text, bytes.is_empty());
        text.truncate(written);
        self.line += u64::from(super::json_lines::count_lines(text));
        self.state = match result {
            DecoderResult::Malformed(..) => State::Malformed,
            DecoderResult::InputEmpty if bytes.is_empty() => State::Finished,
            DecoderResult::InputEmpty if named.len() < bytes.len() => State::OutsideRepertoire,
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
            let (line, name) = (self.line, self.encoding.0.name());
            let problem = match self.state {
                State::Reading => {
                    self.decode_more()?;
                    continue;
                }
                State::Finished => break,
                State::Malformed => format!("the text is not valid {name}; check --encoding"),
                State::OutsideRepertoire => {
                    format!("a byte is no printable character in the named encoding; try --encoding {name}")
                }
            };
            return Err(io::Error::new(io::ErrorKind::InvalidData, format!("line {line}: {problem}")));
        }
        self.decoded.read(out)
    }
}
