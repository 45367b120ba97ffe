//! Takes a merged reply apart as it arrives.

use crate::{
    Stat,
    wire::{Malformed, MultiHeader, Reader, ReplyHeader, opcode},
};

pub(super) enum Part<'a> {
    Whole { code: i32, body: &'a [u8] },
    TooLarge(usize),
}

/// Finds where each result ends, so that the reply limit holds for each read and the batch is never held whole.
pub(super) struct Splitter {
    pub frame_left: usize,
    pub results_left: usize,
    current: Option<Extent>,
}

/// What is known of the length of a result: some fields, each behind its length, and then `trailer` bytes.
struct Extent {
    measured: usize,
    fields_left: usize,
    trailer: usize,
    /// How much of a result that is too large has been thrown away.
    discarded: usize,
}

impl Extent {
    fn least_size(&self) -> usize {
        self.measured.saturating_add(self.fields_left.saturating_mul(4)).saturating_add(self.trailer)
    }
}

impl Splitter {
    pub fn new(frame_left: usize, results: usize) -> Self {
        Self { frame_left, results_left: results, current: None }
    }

    pub fn next<'a>(
        &mut self,
        input: &'a [u8],
        opcode: i32,
        limit: usize,
    ) -> Result<(usize, Option<Part<'a>>), Malformed> {
        const OVERRUN: Malformed = Malformed("a merged result runs past its frame");
        const SHORTEST: usize = MultiHeader::SIZE + 4;
        let mut extent = match self.current.take() {
            Some(extent) => extent,
            None if self.frame_left < SHORTEST => return Err(OVERRUN),
            None if input.len() < SHORTEST => return Ok((0, None)),
            None => {
                let mut reader = Reader::new(input);
                let (measured, fields_left, trailer) = match MultiHeader::decode(&mut reader)?.opcode {
                    opcode::ERROR => match reader.int()? {
                        0 => return Err(Malformed("a merged read failed without a cause")),
                        code => return Ok(self.finish(SHORTEST, SHORTEST, Part::Whole { code, body: &[] })),
                    },
                    found if found != opcode => return Err(Malformed("a merged result has the wrong type")),
                    opcode::GET_DATA => (MultiHeader::SIZE, 1, Stat::SIZE),
                    _ => (SHORTEST, reader.length()?.unwrap_or(0), 0),
                };
                Extent { measured, fields_left, trailer, discarded: 0 }
            }
        };
        while extent.fields_left > 0
            && extent.least_size() <= self.frame_left
            && let Some(length) =
                input.get(extent.measured - extent.discarded..).and_then(|rest| rest.get(..4))
        {
            extent.measured += 4 + Reader::new(length).length()?.unwrap_or(0);
            extent.fields_left -= 1;
        }
        if extent.least_size() > self.frame_left {
            return Err(OVERRUN);
        }
        let size = extent.measured + extent.trailer;
        let size_alone = size - MultiHeader::SIZE + ReplyHeader::SIZE;
        let rest = size - extent.discarded;
        if extent.fields_left == 0 && rest <= input.len() {
            let part = match size_alone > limit {
                true => Part::TooLarge(size_alone),
                false => Part::Whole { code: 0, body: &input[MultiHeader::SIZE..size] },
            };
            return Ok(self.finish(size, rest, part));
        }
        let used = if size_alone > limit { input.len().min(extent.measured - extent.discarded) } else { 0 };
        extent.discarded += used;
        self.current = Some(extent);
        Ok((used, None))
    }

    fn finish<'a>(&mut self, size: usize, used: usize, part: Part<'a>) -> (usize, Option<Part<'a>>) {
        self.frame_left -= size;
        self.results_left -= 1;
        (used, Some(part))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Writer;

    #[test]
    fn the_first_of_two_faults_is_named_however_much_has_arrived() {
        let mut result = Vec::new();
        let mut out = Writer::new(&mut result);
        MultiHeader::encode(Some(opcode::GET_CHILDREN), &mut out);
        [1000, -2].into_iter().for_each(|length| out.int(length));
        for arrived in [result.len() - 4, result.len()] {
            let fault = Splitter::new(100, 1).next(&result[..arrived], opcode::GET_CHILDREN, 1000).err();
            assert_eq!(fault.map(|fault| fault.0), Some("a merged result runs past its frame"));
        }
    }
}
