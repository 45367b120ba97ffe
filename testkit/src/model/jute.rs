//! ZooKeeper's encoding. It shares no code with the client's, so that each checks the other.

use super::Code;

pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Code> {
        let (head, rest) = self.0.split_first_chunk().ok_or(Code::MarshallingError)?;
        self.0 = rest;
        Ok(*head)
    }

    pub fn bool(&mut self) -> Result<bool, Code> {
        self.array().map(|[byte]| byte != 0)
    }

    pub fn int(&mut self) -> Result<i32, Code> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn long(&mut self) -> Result<i64, Code> {
        self.array().map(i64::from_be_bytes)
    }

    pub fn buffer(&mut self) -> Result<Option<&'a [u8]>, Code> {
        match self.int()? {
            -1 => Ok(None),
            length => {
                let bytes = usize::try_from(length).ok().and_then(|length| self.0.split_off(..length));
                bytes.map(Some).ok_or(Code::MarshallingError)
            }
        }
    }

    pub fn nullable_string(&mut self) -> Result<Option<String>, Code> {
        Ok(self.buffer()?.map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
    }

    pub fn string(&mut self) -> Result<String, Code> {
        self.nullable_string()?.ok_or(Code::MarshallingError)
    }

    pub fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T, Code>) -> Result<Option<Vec<T>>, Code> {
        match self.int()? {
            ..0 => Ok(None),
            count => (0..count).map(|_| item(self)).collect::<Result<_, _>>().map(Some),
        }
    }
}

#[derive(Default)]
pub(super) struct Writer(pub Vec<u8>);

impl Writer {
    /// A whole frame: what `body` writes, after its length.
    pub fn frame(body: impl FnOnce(&mut Self)) -> Vec<u8> {
        let mut out = Self(vec![0; 4]);
        body(&mut out);
        let length = (out.0.len() - 4) as i32;
        out.0[..4].copy_from_slice(&length.to_be_bytes());
        out.0
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn bool(&mut self, value: bool) -> &mut Self {
        self.raw(&[value.into()])
    }

    pub fn int(&mut self, value: i32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn long(&mut self, value: i64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn buffer(&mut self, bytes: Option<&[u8]>) -> &mut Self {
        match bytes {
            Some(bytes) => self.int(bytes.len() as i32).raw(bytes),
            None => self.int(-1),
        }
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        self.buffer(Some(text.as_bytes()))
    }

    pub fn strings<'a>(&mut self, items: impl IntoIterator<Item = &'a str>) -> &mut Self {
        let items = Vec::from_iter(items);
        self.int(items.len() as i32);
        items.into_iter().fold(self, Self::string)
    }

    /// The header of one result of a multi.
    pub fn multi_result(&mut self, opcode: i32) -> &mut Self {
        self.int(opcode).bool(false).int(0)
    }

    pub fn multi_error(&mut self, code: i32) -> &mut Self {
        self.int(-1).bool(false).int(code).int(code)
    }

    pub fn multi_end(&mut self) -> &mut Self {
        self.int(-1).bool(true).int(-1)
    }
}
