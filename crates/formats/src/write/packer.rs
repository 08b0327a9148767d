//! Compresses a file's text as it is written.

use std::io::{self, Write};

use super::{Packing, lacks, pack};
use crate::codec::Codec;
use crate::error::Result;

/// Hadoop's reader has a buffer of 256 KiB, which a block must fit even if it has grown.
const HADOOP_BLOCK_BYTES: usize = 128 << 10;

pub struct Packer(Stream);

enum Stream {
    Plain,
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Deflate(flate2::write::ZlibEncoder<Vec<u8>>),
    Bzip2(bzip2::write::BzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    HadoopBlocks(Codec),
}

impl Packer {
    pub fn new(packing: Packing) -> Result<Self> {
        use flate2::write::{GzEncoder, ZlibEncoder};
        let Some((codec, level)) = packing else { return Ok(Self(Stream::Plain)) };
        Ok(Self(match codec {
            Codec::Gzip => Stream::Gzip(GzEncoder::new(Vec::new(), Default::default())),
            Codec::Deflate => Stream::Deflate(ZlibEncoder::new(Vec::new(), Default::default())),
            Codec::Bzip2 => Stream::Bzip2(bzip2::write::BzEncoder::new(vec![], Default::default())),
            Codec::Zstd => Stream::Zstd(zstd::Encoder::new(Vec::new(), level)?),
            Codec::Snappy | Codec::Lz4 => Stream::HadoopBlocks(codec),
            Codec::Lzo => return Err(lacks("Text", codec)),
        }))
    }

    /// Appends to `out` what is ready.
    pub fn write(&mut self, text: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match &mut self.0 {
            Stream::Plain => out.write_all(text),
            Stream::Gzip(it) => it.write_all(text).map(|()| out.append(it.get_mut())),
            Stream::Deflate(it) => it.write_all(text).map(|()| out.append(it.get_mut())),
            Stream::Bzip2(it) => it.write_all(text).map(|()| out.append(it.get_mut())),
            Stream::Zstd(it) => it.write_all(text).map(|()| out.append(it.get_mut())),
            Stream::HadoopBlocks(codec) => text.chunks(HADOOP_BLOCK_BYTES).try_for_each(|block| {
                let packed = pack(block, (*codec, 0))?;
                out.extend(
                    [block.len(), packed.len()].map(|it| (it as u32).to_be_bytes()).concat(),
                );
                out.write_all(&packed)
            }),
        }
    }

    /// The last bytes.
    pub fn finish(self) -> io::Result<Vec<u8>> {
        match self.0 {
            Stream::Plain | Stream::HadoopBlocks(_) => Ok(Vec::new()),
            Stream::Gzip(it) => it.finish(),
            Stream::Deflate(it) => it.finish(),
            Stream::Bzip2(it) => it.finish(),
            Stream::Zstd(it) => it.finish(),
        }
    }
}
