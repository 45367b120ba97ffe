/// The server sent bytes that are not the record that was due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

const TRUNCATED: Malformed = Malformed("a record ends too early");

/// A bounds-checked cursor over one frame.
#[derive(Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// What has not been read.
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<&'a [u8; N], Malformed> {
        let (head, rest) = self.0.split_first_chunk().ok_or(TRUNCATED)?;
        self.0 = rest;
        Ok(head)
    }

    #[inline]
    pub fn bool(&mut self) -> Result<bool, Malformed> {
        Ok(self.array()? != &[0])
    }

    #[inline]
    pub fn int(&mut self) -> Result<i32, Malformed> {
        Ok(i32::from_be_bytes(*self.array()?))
    }

    #[inline]
    pub fn long(&mut self) -> Result<i64, Malformed> {
        Ok(i64::from_be_bytes(*self.array()?))
    }

    /// A length or a count; `None` is null.
    #[inline]
    pub fn length(&mut self) -> Result<Option<usize>, Malformed> {
        match self.int()? {
            -1 => Ok(None),
            length => usize::try_from(length).map(Some).map_err(|_| Malformed("a length is negative")),
        }
    }

    #[inline]
    pub fn buffer(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        let Some(length) = self.length()? else { return Ok(None) };
        let (head, rest) = self.0.split_at_checked(length).ok_or(TRUNCATED)?;
        self.0 = rest;
        Ok(Some(head))
    }

    #[inline]
    pub fn str(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.buffer()?.unwrap_or_default()).map_err(|_| Malformed("a string is not UTF-8"))
    }

    pub fn string(&mut self) -> Result<String, Malformed> {
        self.str().map(str::to_owned)
    }

    pub fn vec<T>(&mut self, item: impl Fn(&mut Self) -> Result<T, Malformed>) -> Result<Vec<T>, Malformed> {
        let count = self.length()?.unwrap_or(0);
        // Every item takes at least four bytes, so a false count cannot reserve much.
        let mut items = Vec::with_capacity(count.min(self.0.len() / 4));
        for _ in 0..count {
            items.push(item(self)?);
        }
        Ok(items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_and_empty_differ() {
        let mut reader = Reader::new(&[255, 255, 255, 255, 0, 0, 0, 0]);
        assert_eq!((reader.buffer(), reader.buffer()), (Ok(None), Ok(Some(&[][..]))));
    }

    #[test]
    fn false_lengths_are_refused() {
        assert_eq!(Reader::new(&[127, 255, 255, 255, 0]).buffer(), Err(TRUNCATED));
        assert_eq!(Reader::new(&[127, 255, 255, 255]).vec(Reader::string), Err(TRUNCATED));
        assert_eq!(Reader::new(&[255, 255, 255, 254]).buffer(), Err(Malformed("a length is negative")));
        assert_eq!(Reader::new(&[0, 0, 0, 1, 255]).str(), Err(Malformed("a string is not UTF-8")));
    }
}
