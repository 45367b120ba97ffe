//! A sorted map of nodes, packed into pages of bytes.
//!
//! Most nodes are smaller than the pointers and allocations that an ordinary map would spend on them. A record here
//! is three numbers (the length of what its key shares with the page's, of the rest of its key, and of its body),
//! then that rest, then the body.

use std::{
    cmp::Ordering,
    collections::BTreeMap,
    ops::{Bound, Range},
};

use bytes::Bytes;
use integer_encoding::VarInt;
use slab::Slab;

use super::{CachedNode, key::Key};

const PAGE_BYTES: usize = 3072;
/// Larger data is kept apart, and shared with readers instead of copied.
const INLINE_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Pages {
    /// No page is empty, and each has a key that is at most that of its first record.
    pages: BTreeMap<Key, Vec<u8>>,
    large: Slab<Bytes>,
    len: usize,
}

struct Record<'a> {
    place: Range<usize>,
    shared: usize,
    rest: &'a [u8],
    body: &'a [u8],
}

impl Pages {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, key: &Key) -> Option<CachedNode> {
        let (page_key, page) = self.pages.range(..=key).next_back()?;
        Some(unpack(key.clone(), find(page_key, page, key).ok()?.body, &self.large))
    }

    /// The keys from `start` on.
    pub fn keys_from(&self, start: &Key) -> impl Iterator<Item = Key> {
        self.records_from(start).map(|(key, _)| key)
    }

    /// The nodes from `start` on.
    pub fn nodes_from(&self, start: &Key) -> impl Iterator<Item = CachedNode> {
        self.records_from(start).map(|(key, body)| unpack(key, body, &self.large))
    }

    fn records_from(&self, start: &Key) -> impl Iterator<Item = (Key, &[u8])> {
        let first = self.pages.range(..=start).next_back().map(|(page_key, page)| {
            (page_key, &page[find(page_key, page, start).map_or_else(|at| at, |record| record.place.start)..])
        });
        let later = self.pages.range((Bound::Excluded(start), Bound::Unbounded));
        let pages = first.into_iter().chain(later.map(|(page_key, page)| (page_key, &page[..])));
        pages.flat_map(|(page_key, page)| records(page).map(|record| (record.key(page_key), record.body)))
    }

    /// Adds a node whose key is not there yet.
    pub fn insert(&mut self, key: &Key, node: &CachedNode) {
        self.len += 1;
        let body = pack(node, &mut self.large);
        let Some((page_key, page)) = self.pages.range_mut(..=key).next_back() else {
            return self.open_page(key, &body, 0);
        };
        let (Err(at) | Ok(Record { place: Range { start: at, .. }, .. })) = find(page_key, page, key);
        let record = record(page_key, key, &body);
        let is_full = page.len() + record.len() > PAGE_BYTES;
        // Nodes often come in order. Pages that then grew in steps would leave holes in the heap.
        if is_full && at == page.len() {
            let is_last = self.pages.last_key_value().is_some_and(|(last, _)| last < key);
            return self.open_page(key, &body, if is_last { PAGE_BYTES } else { 0 });
        }
        if page.capacity() - page.len() < record.len() {
            page.reserve_exact(record.len().max((page.len() / 4).min(PAGE_BYTES.saturating_sub(page.len()))));
        }
        page.extend_from_slice(&record);
        page[at..].rotate_right(record.len());
        if is_full && let Some((key, half)) = split(page_key, page) {
            self.pages.insert(key, half);
        }
    }

    fn open_page(&mut self, key: &Key, body: &[u8], capacity: usize) {
        let mut page = Vec::with_capacity(capacity);
        page.extend_from_slice(&record(key, key, body));
        self.pages.insert(key.clone(), page);
    }

    pub fn remove(&mut self, key: &Key) -> Option<CachedNode> {
        let (page_key, page) = self.pages.range_mut(..=key).next_back()?;
        let Record { place, mut body, .. } = find(page_key, page, key).ok()?;
        let node = unpack(key.clone(), body, &self.large);
        if let Some(slot) = take::<usize>(&mut body).checked_sub(1) {
            self.large.remove(slot);
        }
        page.drain(place);
        if page.is_empty() {
            let page_key = page_key.clone();
            self.pages.remove(&page_key);
        } else if page.len() < page.capacity() / 2 {
            page.shrink_to_fit();
        }
        self.len -= 1;
        Some(node)
    }
}

impl Record<'_> {
    fn key(&self, page_key: &Key) -> Key {
        Key([&page_key.0[..self.shared], self.rest].concat())
    }
}

fn records(page: &[u8]) -> impl Iterator<Item = Record<'_>> {
    let mut left = page;
    std::iter::from_fn(move || {
        let start = page.len() - left.len();
        let [shared, rest, body] = (!left.is_empty()).then(|| [(); 3].map(|()| take::<usize>(&mut left)))?;
        let (rest, body) = (left.split_off(..rest)?, left.split_off(..body)?);
        Some(Record { place: start..page.len() - left.len(), shared, rest, body })
    })
}

/// The record of `key`, or where it would go. `key` is not less than `page_key`.
fn find<'a>(page_key: &Key, page: &'a [u8], key: &Key) -> Result<Record<'a>, usize> {
    let shared = common_length(page_key, key);
    // A record that stays with the page's key for longer lies before ours, and one that leaves it sooner after.
    for record in records(page) {
        match shared.cmp(&record.shared).then_with(|| record.rest.cmp(&key.0[shared..])) {
            Ordering::Less => {}
            Ordering::Equal => return Ok(record),
            Ordering::Greater => return Err(record.place.start),
        }
    }
    Err(page.len())
}

fn record(page_key: &Key, key: &Key, body: &[u8]) -> Vec<u8> {
    let shared = common_length(page_key, key);
    let rest = &key.0[shared..];
    let mut record = Vec::with_capacity(6 + rest.len() + body.len());
    [shared, rest.len(), body.len()].into_iter().for_each(|length| put(length, &mut record));
    record.extend_from_slice(rest);
    record.extend_from_slice(body);
    record
}

/// Takes off the second half, as a page of its own.
fn split(page_key: &Key, page: &mut Vec<u8>) -> Option<(Key, Vec<u8>)> {
    let first = records(page).skip(1).find(|record| record.place.end > page.len() / 2)?;
    let (key, at) = (first.key(page_key), first.place.start);
    let moved: Vec<_> =
        records(&page[at..]).map(|moved| record(&key, &moved.key(page_key), moved.body)).collect();
    page.truncate(at);
    page.shrink_to_fit();
    Some((key, moved.concat()))
}

fn common_length(a: &Key, b: &Key) -> usize {
    a.0.iter().zip(&b.0).take_while(|(a, b)| a == b).count()
}

/// A body is the slot of large data plus one, or zero; then the stat; then small data.
fn pack(node: &CachedNode, large: &mut Slab<Bytes>) -> Vec<u8> {
    let is_small = node.data.len() <= INLINE_BYTES;
    let inline = if is_small { &node.data[..] } else { &[] };
    let mut body = Vec::with_capacity(64 + inline.len());
    put(if is_small { 0 } else { large.insert(node.data.clone()) + 1 }, &mut body);
    let CachedNode { czxid, mzxid, ctime, mtime, version, ephemeral_owner, .. } = *node;
    for number in [czxid, mzxid.wrapping_sub(czxid), ctime, mtime.wrapping_sub(ctime), ephemeral_owner] {
        put(number, &mut body);
    }
    put(version, &mut body);
    body.extend_from_slice(inline);
    body
}

fn unpack(key: Key, mut body: &[u8], large: &Slab<Bytes>) -> CachedNode {
    let slot = take::<usize>(&mut body).checked_sub(1);
    let [czxid, zxids_since, ctime, time_since, ephemeral_owner] = [(); 5].map(|()| take::<i64>(&mut body));
    let version = take(&mut body);
    CachedNode {
        path: key.into_path(),
        data: slot.map_or_else(|| Bytes::copy_from_slice(body), |slot| large[slot].clone()),
        czxid,
        mzxid: czxid.wrapping_add(zxids_since),
        ctime,
        mtime: ctime.wrapping_add(time_since),
        version,
        ephemeral_owner,
    }
}

fn put(number: impl VarInt, out: &mut Vec<u8>) {
    let mut bytes = [0; 10];
    let length = number.encode_var(&mut bytes);
    out.extend_from_slice(&bytes[..length]);
}

fn take<N: VarInt>(bytes: &mut &[u8]) -> N {
    let (number, length) = N::decode_var(bytes).expect("only `put` writes pages");
    *bytes = &bytes[length..];
    number
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stat;

    #[test]
    fn it_agrees_with_an_ordinary_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut pages, mut model) = (Pages::default(), BTreeMap::new());
        let long = "x".repeat(PAGE_BYTES);
        for step in 0..20_000 {
            let segment = |_| ["/a", "/a-", "/ab", "/é", "/ê", "/b", "/c"][random.usize(..7)];
            let mut path: String = (0..=step % 4).map(segment).collect();
            path += if step % 97 == 0 { &long } else { "" };
            let key = Key::new(&path);
            assert_eq!(pages.get(&key).as_ref(), model.get(&key));
            assert!(
                pages.keys_from(&key).take(3).eq(model.range(&key..).take(3).map(|(key, _)| key).cloned())
            );
            assert_eq!(pages.remove(&key), model.remove(&key));
            if random.u32(..20_000) > step {
                let mut number = || [0, 1, i64::MIN, i64::MAX, random.i64(..)][random.usize(..5)];
                let (czxid, mzxid, ctime, mtime, owner) = (number(), number(), number(), number(), number());
                let version = number() as i32;
                let stat =
                    Stat { czxid, mzxid, ctime, mtime, version, ephemeral_owner: owner, ..Stat::default() };
                let node = CachedNode::new(path, vec![step as u8; random.usize(..600)].into(), &stat);
                pages.insert(&key, &node);
                model.insert(key, node);
            }
            assert_eq!(pages.len(), model.len());
        }
        assert!(pages.nodes_from(&Key::default()).eq(model.values().cloned()));
        model.keys().for_each(|key| drop(pages.remove(key)));
        assert!(pages.pages.is_empty() && pages.large.is_empty());
    }
}
