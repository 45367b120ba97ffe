//! A fuzzer's input, read as a run of choices. Past its end every choice is 0.

#[derive(Default)]
pub struct Tape<'a>(pub &'a [u8]);

impl<'a> Tape<'a> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn bytes(&mut self) -> &'a [u8] {
        let length = usize::from(self.byte()).min(self.0.len());
        self.0.split_off(..length).unwrap_or_default()
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[usize::from(self.byte()) % options.len()]
    }

    /// Success, or one of the 128 error codes that ZooKeeper has room for.
    pub fn code(&mut self) -> i32 {
        self.byte().cast_signed().min(0).into()
    }

    pub fn zxid(&mut self) -> i64 {
        self.pick(&[5, 6, 1, 0, -1, 1 << 32, (1 << 32) + 1, i64::MAX, i64::MIN])
    }
}
