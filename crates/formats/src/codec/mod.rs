//! Compression of text files: which codec a file has, and a stream of its plain bytes.

mod blocks;

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use self::blocks::{Blocks, LZOP};
use crate::error::{ErrorKind, Result};
use crate::source::{RangeReader, Source, read_exactly};

const BUFFER_BYTES: usize = 128 << 10;
const LZ4_FRAMED: &[u8] = b"\x04\x22\x4d\x18";
const SNAPPY_FRAMED: &[u8] = b"\xff\x06\x00\x00sNaPpY";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Codec {
    Gzip,
    Zstd,
    Bzip2,
    /// Hadoop's blocks, or the framing format.
    Snappy,
    Deflate,
    /// Hadoop's blocks, or the frame format.
    Lz4,
    /// `lzop`'s files, or Hadoop's blocks.
    Lzo,
}

impl Codec {
    const ALL: [Self; 7] =
        [Self::Gzip, Self::Zstd, Self::Bzip2, Self::Snappy, Self::Deflate, Self::Lz4, Self::Lzo];

    /// The value of the table parameter `compressionType`.
    pub fn name(self) -> &'static str {
        self.name_and_extension().0
    }

    /// With its dot.
    pub fn extension(self) -> &'static str {
        self.name_and_extension().1
    }

    fn name_and_extension(self) -> (&'static str, &'static str) {
        match self {
            Self::Gzip => ("gzip", ".gz"),
            Self::Zstd => ("zstd", ".zst"),
            Self::Bzip2 => ("bzip2", ".bz2"),
            Self::Snappy => ("snappy", ".snappy"),
            Self::Deflate => ("deflate", ".deflate"),
            Self::Lz4 => ("lz4", ".lz4"),
            Self::Lzo => ("lzo", ".lzo"),
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|codec| codec.name().eq_ignore_ascii_case(name))
    }

    /// Athena goes by the extension, in lower case only.
    pub(crate) fn of_file_name(name: &str) -> Option<Self> {
        let by_extension = Self::ALL.into_iter().find(|codec| name.ends_with(codec.extension()));
        by_extension.or(name.ends_with(".lzo_deflate").then_some(Self::Lzo))
    }

    /// By a file's first 16 bytes.
    pub fn of_magic(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', _, rest @ ..] if rest.starts_with(b"1AY&SY") => Some(Self::Bzip2),
            _ if head.starts_with(LZ4_FRAMED) => Some(Self::Lz4),
            _ if head.starts_with(LZOP) => Some(Self::Lzo),
            _ => head.starts_with(SNAPPY_FRAMED).then_some(Self::Snappy),
        }
    }
}

/// A file's plain bytes, whatever its name says. An empty file is empty under any codec.
pub fn unpacked(source: Arc<dyn Source>, codec: Option<Codec>) -> Result<Box<dyn BufRead + Send>> {
    let head = read_exactly(source.as_ref(), 0..source.size().min(16))?;
    Ok(Probed { source, codec: codec.filter(|_| !head.is_empty()), head }.open()?)
}

/// A file, with what its name and first bytes say about it.
#[derive(Clone)]
pub(crate) struct Probed {
    pub source: Arc<dyn Source>,
    pub codec: Option<Codec>,
    pub head: bytes::Bytes,
}

impl Probed {
    /// `declared` is the table's `compressionType`. Only Hadoop's blocks need it, having no magic.
    pub fn new(source: Arc<dyn Source>, declared: Option<Codec>) -> Result<Self> {
        if source.size() == 0 {
            return Ok(Self { source, codec: None, head: bytes::Bytes::new() });
        }
        let head = read_exactly(source.as_ref(), 0..source.size().min(16))?;
        let name = source.name();
        let lacking = match head.as_ref() {
            [b'P', b'K', 3, 4, ..] => Some("ZIP archives and Excel workbooks"),
            [b'P', b'A', b'R', b'E', 0x15, ..] | [b'P', b'A', b'R', b'E', _, _, 0, 0, ..] => {
                Some("Encrypted Parquet files")
            }
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some("XZ files"),
            _ => None,
        };
        if let Some(lacking) = lacking {
            return Err(ErrorKind::Unsupported.because(format!("{lacking} are not supported")));
        }
        let codec =
            Codec::of_file_name(name).or(Codec::of_magic(&head)).or(declared.filter(|codec| {
                matches!(codec, Codec::Snappy | Codec::Lz4 | Codec::Lzo) && head.starts_with(&[0])
            }));
        Ok(Self { source, codec, head })
    }

    /// `Parquet`, `Avro` or `ORC`, if the file is one of them.
    pub fn binary_format(&self) -> Result<Option<&'static str>> {
        Ok(match self.head.as_ref() {
            [b'P', b'A', b'R', b'1', 0x15, ..] => Some("Parquet"),
            [b'O', b'b', b'j', 1, ..] => Some("Avro"),
            // Text can start with these letters too, but does not end in them and a length.
            [b'O', b'R', b'C', _, _, _, _, ..] => {
                let size = self.source.size();
                let tail = read_exactly(self.source.as_ref(), size - 5..size - 1)?;
                (tail == "\x03ORC").then_some("ORC")
            }
            _ => None,
        })
    }

    /// The whole file, decompressed.
    pub fn open(&self) -> io::Result<Box<dyn BufRead + Send>> {
        let raw = RangeReader::new(&self.source, 0..self.source.size());
        let plain: Box<dyn Read + Send> = match self.codec {
            None => return Ok(Box::new(raw)),
            Some(Codec::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(raw)),
            Some(Codec::Deflate) => Box::new(flate2::bufread::ZlibDecoder::new(raw)),
            Some(Codec::Zstd) => Box::new(zstd::Decoder::with_buffer(raw)?),
            Some(Codec::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(raw)),
            Some(Codec::Snappy) if self.head.starts_with(SNAPPY_FRAMED) => {
                Box::new(snap::read::FrameDecoder::new(raw))
            }
            Some(Codec::Lz4) if self.head.starts_with(LZ4_FRAMED) => {
                let decoder = lz4_flex::frame::FrameDecoder::new(Endless(raw));
                Box::new(Lz4Frames { decoder, is_between_frames: true })
            }
            Some(Codec::Lzo) if self.head.starts_with(LZOP) => Box::new(Blocks::lzop(raw)?),
            Some(codec @ (Codec::Snappy | Codec::Lz4 | Codec::Lzo)) => {
                Box::new(Blocks::hadoop(raw, codec))
            }
        };
        Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, plain)))
    }
}

/// The library's decoder reports an end after each frame, and also where a file is cut off.
struct Lz4Frames {
    decoder: lz4_flex::frame::FrameDecoder<Endless>,
    is_between_frames: bool,
}

/// Reading past its end is an error.
struct Endless(RangeReader);

impl Read for Endless {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        match self.0.read(into)? {
            0 if !into.is_empty() => Err(io::Error::other("it is cut off")),
            length => Ok(length),
        }
    }
}

impl Read for Lz4Frames {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while !(self.is_between_frames && self.decoder.get_mut().0.fill_buf()?.is_empty()) {
            self.is_between_frames = self.decoder.fill_buf()?.is_empty();
            if !self.is_between_frames {
                return self.decoder.read(into);
            }
        }
        Ok(0)
    }
}
