//! Writes CBOR into memory, where nothing can fail.

/// A CBOR buffer whose methods chain. Lengths and integers take their shortest form.
#[derive(Clone, Debug, Default)]
pub struct Cbor(Vec<u8>);

impl Cbor {
    /// The bytes that `write` produces.
    pub fn encode(write: impl FnOnce(&mut Cbor) -> &mut Cbor) -> Vec<u8> {
        let mut cbor = Cbor::with_capacity(128);
        write(&mut cbor);
        cbor.0
    }

    pub fn with_capacity(capacity: usize) -> Self {
        Cbor(Vec::with_capacity(capacity))
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    pub fn uint(&mut self, value: impl Into<u64>) -> &mut Self {
        self.head(0, value.into())
    }

    /// A map key, or the number that tells the variants of a sum apart.
    pub fn label(&mut self, label: u8) -> &mut Self {
        self.uint(label)
    }

    pub fn int(&mut self, value: i64) -> &mut Self {
        if value < 0 { self.head(1, !value as u64) } else { self.head(0, value as u64) }
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.head(2, bytes.len() as u64).raw(bytes)
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.head(3, text.len() as u64).raw(text.as_bytes())
    }

    pub fn array(&mut self, length: usize) -> &mut Self {
        self.head(4, length as u64)
    }

    pub fn map(&mut self, length: usize) -> &mut Self {
        self.head(5, length as u64)
    }

    pub fn tag(&mut self, tag: u64) -> &mut Self {
        self.head(6, tag)
    }

    pub fn null(&mut self) -> &mut Self {
        self.raw(&[0xf6])
    }

    pub fn begin_array(&mut self) -> &mut Self {
        self.raw(&[0x9f])
    }

    pub fn end(&mut self) -> &mut Self {
        self.raw(&[0xff])
    }

    /// The head of a set, which Conway may mark with tag 258.
    pub fn set(&mut self, length: usize, tagged: bool) -> &mut Self {
        if tagged { self.tag(258).array(length) } else { self.array(length) }
    }

    pub fn ratio(&mut self, numerator: u64, denominator: u64) -> &mut Self {
        self.tag(30).array(2).uint(numerator).uint(denominator)
    }

    /// CBOR inside a byte string.
    pub fn embedded(&mut self, cbor: &[u8]) -> &mut Self {
        self.tag(24).bytes(cbor)
    }

    /// Bytes that are CBOR already.
    pub fn raw(&mut self, cbor: &[u8]) -> &mut Self {
        self.0.extend_from_slice(cbor);
        self
    }

    pub fn each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Cbor, T) -> &mut Cbor,
    ) -> &mut Self {
        for item in items {
            write(self, item);
        }
        self
    }

    fn head(&mut self, major: u8, value: u64) -> &mut Self {
        let major = major << 5;
        match value {
            0..24 => self.raw(&[major | value as u8]),
            24..0x100 => self.raw(&[major | 24, value as u8]),
            0x100..0x1_0000 => self.raw(&[major | 25]).raw(&(value as u16).to_be_bytes()),
            0x1_0000..0x1_0000_0000 => self.raw(&[major | 26]).raw(&(value as u32).to_be_bytes()),
            _ => self.raw(&[major | 27]).raw(&value.to_be_bytes()),
        }
    }
}

/// A map with small numeric keys, whose length is known only once its optional fields are in.
pub(super) struct Record {
    cbor: Cbor,
    fields: u8,
}

impl Record {
    const EMPTY_MAP: u8 = 0xa0;

    pub fn with_capacity(capacity: usize) -> Self {
        let mut cbor = Cbor::with_capacity(capacity);
        cbor.raw(&[Self::EMPTY_MAP]);
        Record { cbor, fields: 0 }
    }

    /// Starts a field; the caller writes its value.
    pub fn field(&mut self, key: u8) -> &mut Cbor {
        self.fields += 1;
        self.cbor.label(key)
    }

    /// A field that holds a set of encoded items, and is left out when there are none.
    pub fn set(&mut self, key: u8, items: &[Vec<u8>], tagged: bool) {
        if !items.is_empty() {
            self.field(key).set(items.len(), tagged).each(items, |cbor, item| cbor.raw(item));
        }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        assert!(self.fields < 24, "the length must fit the map's first byte");
        let mut bytes = self.cbor.0;
        bytes[0] = Self::EMPTY_MAP | self.fields;
        bytes
    }
}
