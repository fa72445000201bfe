//! A node's blocks folder, with all the untidiness that a real one has.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bitcoin::Block;
use bitcoin::consensus::{deserialize, serialize};

pub const MAINNET_MAGIC: [u8; 4] = [0xf9, 0xbe, 0xb4, 0xd9];
pub const REGTEST_MAGIC: [u8; 4] = [0xfa, 0xbf, 0xb5, 0xda];

/// Appends frames in the order given, which is the order of arrival. Nothing is buffered.
pub struct BlockFiles {
    pub magic: [u8; 4],
    /// The next frame goes into a new file once this one has so many bytes.
    pub file_size: u64,
    /// Writes each length as SV Node does for a block of 4 GiB.
    pub long_lengths: bool,
    folder: PathBuf,
    key: Option<[u8; 8]>,
    file: Option<File>,
    files: u32,
    offset: u64,
}

impl BlockFiles {
    /// With a key, it also writes `xor.dat`.
    pub fn create(folder: &Path, key: Option<[u8; 8]>) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        key.map_or(Ok(()), |key| fs::write(folder.join("xor.dat"), key))?;
        Ok(Self {
            magic: REGTEST_MAGIC,
            file_size: 128 << 20,
            long_lengths: false,
            folder: folder.to_owned(),
            key,
            file: None,
            files: 0,
            offset: 0,
        })
    }

    pub fn append<'a>(&mut self, blocks: impl IntoIterator<Item = &'a Block>) -> io::Result<()> {
        blocks.into_iter().try_for_each(|block| self.append_raw(&serialize(block)))
    }

    /// A whole frame around any bytes.
    pub fn append_raw(&mut self, block: &[u8]) -> io::Result<()> {
        self.append_torn(block, block.len())
    }

    /// A frame that ends after `kept` bytes of its block, as when the node is still writing it.
    pub fn append_torn(&mut self, block: &[u8], kept: usize) -> io::Result<()> {
        if self.offset >= self.file_size {
            self.end_file();
        }
        self.append_junk(&match self.long_lengths {
            true => serialize(&(self.magic, u32::MAX, block.len() as u64)),
            false => serialize(&(self.magic, block.len() as u32)),
        })?;
        self.append_junk(&block[..kept])
    }

    /// Bytes with no frame.
    pub fn append_junk(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(key) = self.key else { return self.write(bytes) };
        let key = key.iter().cycle().skip(self.offset as usize % key.len());
        self.write(&bytes.iter().zip(key).map(|(byte, key)| byte ^ key).collect::<Vec<_>>())
    }

    /// Ends the file with preallocated space, which the key does not cover.
    pub fn end_with_zeros(&mut self, length: usize) -> io::Result<()> {
        self.write(&vec![0; length])?;
        self.end_file();
        Ok(())
    }

    pub fn end_file(&mut self) {
        (self.file, self.offset) = (None, 0);
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                self.files += 1;
                self.file.insert(File::create(self.folder.join(format!("blk{:05}.dat", self.files - 1)))?)
            }
        };
        self.offset += bytes.len() as u64;
        file.write_all(bytes)
    }
}

/// The blocks of a tidy file that has no key.
pub fn read_block_file(path: &Path) -> anyhow::Result<Vec<Block>> {
    let (bytes, mut blocks) = (fs::read(path)?, Vec::new());
    let mut rest = &bytes[..];
    while let Some((&[_, _, _, _, length @ ..], after)) = rest.split_first_chunk::<8>() {
        let block;
        (block, rest) = after.split_at(u32::from_le_bytes(length) as usize);
        blocks.push(deserialize(block)?);
    }
    Ok(blocks)
}
