//! One block of the served chain, in memory or in a chunk file.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use minicbor::Decoder;
use minicbor::data::Type;
use pallas_network::miniprotocols::Point;
use pallas_network::miniprotocols::chainsync::HeaderContent;

use crate::cardano::{Block, Hash32};

pub struct Stored {
    pub slot: u64,
    pub height: u64,
    pub hash: Hash32,
    pub layout: Layout,
    pub place: Place,
}

pub enum Place {
    Memory(Vec<u8>),
    File { path: Arc<Path>, offset: u64 },
}

pub struct Layout {
    /// 0 for a boundary block, 1 for Byron's others, 2 for Shelley, and so on.
    pub wrapper_tag: u8,
    pub header: Range<usize>,
    pub size: usize,
}

/// Keeps the chunk last read open.
#[derive(Default)]
pub struct Files(Option<(Arc<Path>, File)>);

impl Layout {
    pub fn of(block: &[u8]) -> Result<Self> {
        let mut decoder = Decoder::new(block);
        decoder.array()?;
        let wrapper_tag = decoder.u8()?;
        decoder.array()?;
        let start = decoder.position();
        decoder.skip()?;
        Ok(Self { wrapper_tag, header: start..decoder.position(), size: block.len() })
    }
}

impl Stored {
    pub fn in_memory(block: &Block) -> Result<Self> {
        let (layout, place) = (Layout::of(&block.bytes)?, Place::Memory(block.bytes.clone()));
        Ok(Self { slot: block.slot, height: block.height, hash: block.hash, layout, place })
    }

    pub fn point(&self) -> Point {
        Point::Specific(self.slot, self.hash.to_vec())
    }

    pub fn bytes(&self, files: &mut Files) -> Result<Vec<u8>> {
        self.read(0..self.layout.size, files)
    }

    /// Between nodes both kinds of Byron block are era 0, and a prefix gives the kind and the size.
    pub fn header(&self, files: &mut Files) -> Result<HeaderContent> {
        let Layout { wrapper_tag, ref header, size } = self.layout;
        Ok(HeaderContent {
            variant: wrapper_tag.saturating_sub(1),
            byron_prefix: (wrapper_tag < 2).then_some((wrapper_tag, size as u64)),
            cbor: self.read(header.clone(), files)?,
        })
    }

    /// Flips a bit in the last hash, key or signature, which only the body's hash can show. A block that
    /// has none gets an empty list encoded the other way.
    pub fn spoil(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        const EMPTY_LISTS: [&[u8]; 2] = [&[0x80], &[0x9f, 0xff]];
        let (mut last_string_end, mut last_empty_list) = (None, None);
        let mut decoder = Decoder::new(&bytes);
        decoder.set_position(self.layout.header.end);
        while let rest @ [_, ..] = &bytes[decoder.position()..] {
            if let Some(form) = EMPTY_LISTS.iter().position(|list| rest.starts_with(list)) {
                last_empty_list = Some((decoder.position(), form));
            }
            match decoder.datatype()? {
                Type::Array | Type::ArrayIndef => drop(decoder.array()?),
                Type::Map | Type::MapIndef => drop(decoder.map()?),
                Type::Tag => drop(decoder.tag()?),
                Type::Break => decoder.set_position(decoder.position() + 1),
                Type::Bytes => {
                    if decoder.bytes()?.len() >= 28 {
                        last_string_end = Some(decoder.position());
                    }
                }
                _ => decoder.skip()?,
            }
        }
        if let Some(end) = last_string_end {
            bytes[end - 1] ^= 1;
        } else {
            let (at, form) = last_empty_list.context("the body has nothing to spoil")?;
            bytes.splice(at..at + EMPTY_LISTS[form].len(), EMPTY_LISTS[1 - form].iter().copied());
        }
        Ok(bytes)
    }

    fn read(&self, range: Range<usize>, files: &mut Files) -> Result<Vec<u8>> {
        let (path, offset) = match &self.place {
            Place::Memory(bytes) => return Ok(bytes[range].to_vec()),
            Place::File { path, offset } => (path, offset),
        };
        let (_, file) = match &mut files.0 {
            Some(open) if Arc::ptr_eq(&open.0, path) => open,
            other => other.insert((Arc::clone(path), File::open(path)?)),
        };
        let mut bytes = vec![0; range.len()];
        file.read_exact_at(&mut bytes, offset + range.start as u64)?;
        Ok(bytes)
    }
}
