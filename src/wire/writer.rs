/// Appends jute primitives to a buffer, or only counts their bytes.
#[derive(Debug)]
pub struct Writer<'a> {
    output: Option<&'a mut Vec<u8>>,
    size: usize,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(output: &'a mut Vec<u8>) -> Self {
        Self { output: Some(output), size: 0 }
    }

    #[inline]
    pub fn measuring() -> Self {
        Self { output: None, size: 0 }
    }

    #[inline]
    pub fn is_measuring(&self) -> bool {
        self.output.is_none()
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.size += bytes.len();
        if let Some(output) = &mut self.output {
            output.extend_from_slice(bytes);
        }
    }

    #[inline]
    pub fn bool(&mut self, value: bool) {
        self.raw(&[value.into()]);
    }

    #[inline]
    pub fn int(&mut self, value: i32) {
        self.raw(&value.to_be_bytes());
    }

    #[inline]
    pub fn long(&mut self, value: i64) {
        self.raw(&value.to_be_bytes());
    }

    /// A length or a count. One that does not fit is over the request limit, and never sent.
    #[inline]
    pub fn length(&mut self, length: usize) {
        self.int(length.try_into().unwrap_or(i32::MAX));
    }

    #[inline]
    pub fn buffer(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => {
                self.length(bytes.len());
                self.raw(bytes);
            }
            None => self.int(-1),
        }
    }

    pub fn str(&mut self, text: &str) {
        self.buffer(Some(text.as_bytes()));
    }
}

/// Appends what `body` writes, behind its length.
#[inline]
pub fn frame(output: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    let start = output.len();
    output.extend_from_slice(&[0; 4]);
    body(output);
    let length = i32::try_from(output.len() - start - 4).unwrap_or(i32::MAX);
    output[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

/// Appends a frame that starts with a request header.
#[inline]
pub fn request(output: &mut Vec<u8>, xid: i32, opcode: i32, body: impl FnOnce(&mut Vec<u8>)) {
    frame(output, |output| {
        let mut header = Writer::new(output);
        header.int(xid);
        header.int(opcode);
        body(output);
    });
}
