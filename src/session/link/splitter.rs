//! Takes the reply to a `multiRead` apart as it arrives.

use super::incoming::{Body, Incoming};
use crate::{
    Stat,
    wire::{Malformed, MultiHeader, Reader, ReplyHeader, opcode},
};

const OVERRUN: Malformed = Malformed("a merged result runs past its frame");

/// Finds where each result ends, so that the reply limit holds for each read and the reply is never held whole.
pub(in crate::session) struct Splitter {
    frame_left: usize,
    results_left: usize,
    current: Option<Extent>,
}

/// What is known of the length of a result: some fields, each behind its length, and then `trailer` bytes.
struct Extent {
    opcode: i32,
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

    /// How many bytes of the frame follow the last result, once that has come.
    pub fn rest_of_frame(&self) -> Option<usize> {
        (self.results_left == 0).then_some(self.frame_left)
    }

    /// Returns how much of `input` it used, and the next result if that is complete.
    #[inline]
    pub fn next<'a>(
        &mut self,
        input: &'a [u8],
        limit: usize,
    ) -> Result<(usize, Option<Incoming<'a>>), Malformed> {
        // A result may be a header alone, but then another header follows it.
        const SHORTEST: usize = MultiHeader::SIZE + 4;
        let mut extent = match self.current.take() {
            Some(extent) => extent,
            None if self.frame_left < SHORTEST => return Err(OVERRUN),
            None if input.len() < SHORTEST => return Ok((0, None)),
            None => {
                let mut reader = Reader::new(input);
                let header = MultiHeader::decode(&mut reader)?;
                let (measured, fields_left, trailer) = match (header.failure(&mut reader)?, header.opcode) {
                    (Some(0), _) => return Err(Malformed("a merged read failed without a cause")),
                    (Some(code), _) => {
                        let size = input.len() - reader.rest().len();
                        return Ok((size, self.finish(size, None, code, Body::Whole(&[]))));
                    }
                    (None, opcode::GET_DATA) => (MultiHeader::SIZE, 1, Stat::SIZE),
                    (None, opcode::GET_CHILDREN) => (SHORTEST, reader.length()?.unwrap_or(0), 0),
                    (None, _) => return Err(Malformed("a merged result has the wrong type")),
                };
                Extent { opcode: header.opcode, measured, fields_left, trailer, discarded: 0 }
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
            let body = match size_alone > limit {
                true => Body::TooLarge(size_alone),
                false => Body::Whole(&input[MultiHeader::SIZE..size]),
            };
            return Ok((rest, self.finish(size, Some(extent.opcode), 0, body)));
        }
        let used = if size_alone > limit { input.len().min(extent.measured - extent.discarded) } else { 0 };
        extent.discarded += used;
        self.current = Some(extent);
        Ok((used, None))
    }

    fn finish<'a>(
        &mut self,
        size: usize,
        opcode: Option<i32>,
        code: i32,
        body: Body<'a>,
    ) -> Option<Incoming<'a>> {
        self.frame_left -= size;
        self.results_left -= 1;
        Some(Incoming::Result { opcode, code, body })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(opcode: i32, code: i32) -> Vec<u8> {
        [&opcode.to_be_bytes()[..], &[0], &code.to_be_bytes()].concat()
    }

    #[test]
    fn the_first_of_two_faults_is_named_however_much_has_arrived() {
        let result =
            [&header(opcode::GET_CHILDREN, 0)[..], &1000_i32.to_be_bytes(), &(-2_i32).to_be_bytes()].concat();
        for arrived in [result.len() - 4, result.len()] {
            assert_eq!(Splitter::new(100, 1).next(&result[..arrived], 1000).err(), Some(OVERRUN));
        }
    }

    #[test]
    fn a_code_in_the_header_is_the_error_of_a_read_that_has_no_body() {
        let results = [header(opcode::GET_DATA, -101), header(opcode::GET_DATA, 0)].concat();
        let result = Splitter::new(100, 2).next(&results, 1000);
        assert!(matches!(result, Ok((MultiHeader::SIZE, Some(Incoming::Result { code: -101, .. })))));
    }
}
