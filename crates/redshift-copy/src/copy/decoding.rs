//! A file's bytes as UTF-8: unpacked and transcoded, and with the bytes marked that are no UTF-8.

use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult};
use lakeyard_formats::{Codec, Source, unpacked};

use super::errors::{Code, Fault};
use super::syntax::Reading;
use crate::options::CODECS;

/// Stands for what the file's encoding does not have. It is no UTF-8, so its field is refused.
const MALFORMED: u8 = 0xff;

#[derive(Clone, Copy, Default)]
pub enum Encoding {
    #[default]
    Utf8,
    /// Without a byte order, the file must begin with a mark.
    Utf16(Option<&'static encoding_rs::Encoding>),
    Latin1,
}

pub type Input = Box<dyn BufRead + Send>;

pub fn unreadable(error: impl std::fmt::Display) -> Fault {
    Fault::new(Code::Unknown, error.to_string())
}

/// The file's plain bytes. A codec is never guessed, but an error says which one it would take.
pub fn open_plain(source: Arc<dyn Source>, codec: Option<Codec>) -> Result<Input, Fault> {
    let head = source.read_range(0..source.size().min(16)).map_err(unreadable)?;
    let option = |codec| CODECS.iter().find(|(_, own)| Some(*own) == codec).map(|(name, _)| name);
    let reason = match (option(codec), option(Codec::of_magic(&head))) {
        (None, Some(own)) => format!("The file is compressed. Add {own} to the COPY command"),
        (Some(named), Some(own)) if named != own => format!("The file is {own}, not {named}"),
        _ => return unpacked(source, codec).map_err(unreadable),
    };
    Err(Fault::new(Code::Line, reason))
}

/// The file as UTF-8, without a byte-order mark and its header lines.
pub fn open_text(source: Arc<dyn Source>, reading: &Reading) -> Result<Input, Fault> {
    let mut input = open_plain(source, reading.codec)?;
    let head = input.fill_buf().map_err(unreadable)?;
    let (is_empty, marked) = (head.is_empty(), encoding_rs::Encoding::for_bom(head));
    let own = marked.map(|(encoding, _)| encoding);
    let is_utf16 = own.is_some_and(|own| own != encoding_rs::UTF_8);
    let mismatch = |what| Err(Fault::new(Code::Encoding, format!("Mismatched encoding: {what}")));
    let decoder = match (reading.encoding, own) {
        _ if is_empty => None,
        (Encoding::Utf8 | Encoding::Latin1, _) if is_utf16 => {
            return mismatch("the file is UTF-16. Add ENCODING UTF16");
        }
        (Encoding::Utf8, _) | (Encoding::Latin1, None) => None,
        (Encoding::Utf16(None), Some(own)) if is_utf16 => Some(own),
        (Encoding::Utf16(None), None) => return mismatch("UTF16 needs a byte order mark"),
        (Encoding::Utf16(Some(named)), _) if own.is_none_or(|own| own == named) => Some(named),
        _ => return mismatch("the file's byte order mark is that of another"),
    };
    input.consume(marked.map_or(0, |(_, length)| length));
    if !matches!(reading.encoding, Encoding::Utf8) && !is_empty {
        let decoder = decoder.map(encoding_rs::Encoding::new_decoder_without_bom_handling);
        let transcoded = Transcoded { input, decoder, text: Default::default(), has_ended: false };
        input = Box::new(io::BufReader::new(transcoded));
    }
    for _ in 0..reading.header_lines {
        // Were its lines ended by carriage returns alone, all of the file would pass for a header.
        let head = input.fill_buf().map_err(unreadable)?.trim_ascii_end();
        if head.contains(&b'\r') && !head.contains(&b'\n') {
            return Err(Fault::new(Code::Line, "Missing newline: lines end in carriage returns"));
        }
        if input.skip_until(b'\n').map_err(unreadable)? == 0 {
            break;
        }
    }
    Ok(input)
}

struct Transcoded {
    input: Input,
    /// `None` for Latin-1, which the library would read as Windows-1252.
    decoder: Option<Decoder>,
    text: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Read for Transcoded {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        const STEP_BYTES: usize = 64 << 10;
        while self.text.fill_buf()?.is_empty() && !self.has_ended {
            let raw = self.input.fill_buf()?;
            let (raw, is_last) = (&raw[..raw.len().min(STEP_BYTES)], raw.is_empty());
            let mut text = std::mem::take(self.text.get_mut());
            text.resize(text.len().max(2 * raw.len() + 16), 0);
            let (outcome, read, written) = match &mut self.decoder {
                Some(decoder) => {
                    decoder.decode_to_utf8_without_replacement(raw, &mut text, is_last)
                }
                None => {
                    let written = encoding_rs::mem::convert_latin1_to_utf8(raw, &mut text);
                    (DecoderResult::InputEmpty, raw.len(), written)
                }
            };
            text.truncate(written);
            text.extend(matches!(outcome, DecoderResult::Malformed(..)).then_some(MALFORMED));
            self.has_ended = is_last && outcome == DecoderResult::InputEmpty;
            self.text = io::Cursor::new(text);
            self.input.consume(read);
        }
        self.text.read(into)
    }
}

/// The places, in order, of the bytes of a text that were replaced, and what they were.
#[derive(Default)]
pub struct Replaced(pub Vec<(u32, u8)>);

impl Replaced {
    pub fn within(&self, range: Range<u32>) -> &[(u32, u8)] {
        let rest = &self.0[self.0.partition_point(|(at, _)| *at < range.start)..];
        &rest[..rest.partition_point(|(at, _)| *at < range.end)]
    }
}

/// Puts `stand_in` for each byte that is no UTF-8, so that no offset changes. With `is_strict`,
/// also for the code points that Unicode says are no characters.
pub fn repaired(bytes: Vec<u8>, stand_in: u8, is_strict: bool) -> (String, Replaced) {
    let is_none = |c: &char| matches!(*c as u32, 0xfdd0..=0xfdef) || *c as u32 & 0xfffe == 0xfffe;
    let bytes = match String::from_utf8(bytes) {
        Ok(text) if !is_strict || text.is_ascii() || !text.chars().any(|c| is_none(&c)) => {
            return (text, Replaced::default());
        }
        Ok(text) => text.into_bytes(),
        Err(error) => error.into_bytes(),
    };
    let (mut text, mut places) = (String::with_capacity(bytes.len()), Vec::new());
    let mut replace = |text: &mut String, bytes: &[u8]| {
        for &byte in bytes {
            places.push((text.len() as u32, byte));
            text.push(stand_in.into());
        }
    };
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match is_strict && is_none(&c) {
                true => replace(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes()),
                false => text.push(c),
            }
        }
        replace(&mut text, chunk.invalid());
    }
    (text, Replaced(places))
}
