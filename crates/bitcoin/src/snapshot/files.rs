//! Where a snapshot's bytes are: in a plain file, a zstd file, or a folder of zstd parts.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use chainsink_engine::{WithHint, refuse};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const ZSTD_HEADER_BYTES: u64 = 18;
/// What `zstd --long=31` needs. Only a file that was packed so takes that memory.
const LARGEST_WINDOW_LOG: u32 = 31;

#[derive(Clone)]
pub struct FileParts {
    pub path: PathBuf,
    parts: Vec<PathBuf>,
    pub compressed: bool,
    /// The uncompressed size, if the files state it. In a part with several zstd frames, only the first frame is
    /// counted.
    pub bytes: Option<u64>,
    /// Each part's size and time of change.
    pub stamps: Vec<(u64, SystemTime)>,
}

impl FileParts {
    pub fn at(path: &Path) -> Result<Self> {
        Self::inspect(path)
            .with_context(|| format!("cannot read {}", path.display()))
            .hint("check the path, and that this user may read it")
    }

    fn inspect(path: &Path) -> Result<Self> {
        let parts = if path.is_dir() { parts_in(path)? } else { vec![path.to_owned()] };
        let mut compressed = path.is_dir() || is_named_zst(path);
        let (mut bytes, mut stamps) = (Some(0u64), Vec::new());
        for part in &parts {
            let metadata = part.metadata()?;
            if !metadata.is_file() {
                refuse!(
                    "{} is not a regular file", part.display();
                    "save it to a file, plain or as zstd: a pipe cannot be resumed"
                );
            }
            let mut start = Vec::new();
            File::open(part)?.take(ZSTD_HEADER_BYTES).read_to_end(&mut start)?;
            compressed |= start.starts_with(&ZSTD_MAGIC);
            let held = match compressed {
                true => zstd::zstd_safe::get_frame_content_size(&start).ok().flatten(),
                false => Some(metadata.len()),
            };
            bytes = bytes.zip(held).and_then(|(before, held)| before.checked_add(held));
            stamps.push((metadata.len(), metadata.modified()?));
        }
        Ok(Self { path: path.to_owned(), parts, compressed, bytes, stamps })
    }

    /// The name that the bytes have when they are not compressed.
    pub fn plain_path(&self) -> PathBuf {
        if is_named_zst(&self.path) { self.path.with_extension("") } else { self.path.clone() }
    }

    /// Opens the bytes at `offset`, or at 0 if they are compressed. Also returns the offset at which it did.
    pub fn open_towards(&self, offset: u64) -> io::Result<(Box<dyn Read + Send>, u64)> {
        if self.compressed {
            let mut decoder =
                zstd::Decoder::new(Joined { current: None, rest: self.parts.clone().into_iter() })?;
            decoder.window_log_max(LARGEST_WINDOW_LOG)?;
            return Ok((Box::new(decoder), 0));
        }
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok((Box::new(file), offset))
    }
}

fn is_named_zst(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zst")
}

fn parts_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut parts = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    parts.retain(|part| is_named_zst(part));
    parts.sort();
    if parts.is_empty() {
        refuse!("the folder holds no .zst parts"; "name a snapshot file, or a folder of its .zst parts");
    }
    Ok(parts)
}

/// Files end to end, with only one open at a time.
struct Joined {
    current: Option<File>,
    rest: std::vec::IntoIter<PathBuf>,
}

impl Read for Joined {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.current.as_mut().map_or(Ok(0), |file| file.read(buffer))? {
                0 if !buffer.is_empty() => match self.rest.next() {
                    Some(next) => self.current = Some(File::open(next)?),
                    None => return Ok(0),
                },
                read => return Ok(read),
            }
        }
    }
}
