//! The integers and byte strings of Bitcoin's serialisation.

/// The bytes end too soon. More of a stream may cure that.
#[derive(Debug, thiserror::Error)]
#[error("it is cut short")]
pub struct Short;

/// What is left to read.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn bytes(&mut self, count: u64) -> Result<&'a [u8], Short> {
        self.0.split_off(..usize::try_from(count).map_err(|_| Short)?).ok_or(Short)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<&'a [u8; N], Short> {
        let array;
        (array, self.0) = self.0.split_first_chunk().ok_or(Short)?;
        Ok(array)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Short> {
        self.array().copied().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Short> {
        self.array().copied().map(u64::from_le_bytes)
    }

    #[inline]
    pub fn compact_size(&mut self) -> Result<u64, Short> {
        match *self.array()? {
            [0xfd] => Ok(u16::from_le_bytes(*self.array()?).into()),
            [0xfe] => Ok(self.u32()?.into()),
            [0xff] => self.u64(),
            [small] => Ok(small.into()),
        }
    }

    /// Bytes after their count.
    #[inline]
    pub fn sized(&mut self) -> Result<&'a [u8], Short> {
        self.compact_size().and_then(|count| self.bytes(count))
    }

    /// The bytes that `read` goes over.
    #[inline]
    pub fn span(&mut self, read: impl FnOnce(&mut Self) -> Result<(), Short>) -> Result<&'a [u8], Short> {
        let before = self.0;
        read(self)?;
        Ok(&before[..before.len() - self.0.len()])
    }
}

#[inline]
pub fn write_compact_size(number: u64, out: &mut Vec<u8>) {
    let (tag, bytes) = match number {
        ..0xfd => (number as u8, 0),
        0xfd..0x1_0000 => (0xfd, 2),
        0x1_0000..0x1_0000_0000 => (0xfe, 4),
        _ => (0xff, 8),
    };
    out.push(tag);
    out.extend_from_slice(&number.to_le_bytes()[..bytes]);
}
