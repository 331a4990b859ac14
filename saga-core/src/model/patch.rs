//! A state stored as one edit of an earlier one, since most steps change little.

use bytes::Bytes;

use super::Seq;

/// No JSON begins with it.
const MARK: u8 = b'@';

/// Stored as `@base head cut tail insert`: of the whole state at entry `base`, it keeps the first
/// `head` and the last `tail` bytes, and has `insert` in place of the `cut` bytes between.
pub(crate) struct Patch<'a> {
    pub base: Seq,
    head: usize,
    cut: usize,
    tail: usize,
    insert: &'a [u8],
}

impl<'a> Patch<'a> {
    /// The edit from `old`, which entry `base` stored whole, if it is well under half of `new`.
    pub fn between(base: Seq, old: &[u8], new: &'a [u8]) -> Option<Self> {
        let head = common_head(old, new);
        let tail = common_tail(&old[head..], &new[head..]);
        let cut = old.len() - head - tail;
        let insert = &new[head..new.len() - tail];
        (insert.len() + 32 <= new.len() / 2).then_some(Self { base, head, cut, tail, insert })
    }

    /// `None` for a whole state, and for damage, which then fails to load as one.
    pub fn parse(stored: &'a [u8]) -> Option<Self> {
        let mut parts = stored.strip_prefix(&[MARK])?.splitn(5, |byte| *byte == b' ');
        let mut number = || str::from_utf8(parts.next()?).ok()?.parse::<usize>().ok();
        let base = number()?.try_into().ok()?;
        let head = number()?;
        let cut = number()?;
        let tail = number()?;
        Some(Self { base, head, cut, tail, insert: parts.next()? })
    }

    pub fn to_bytes(&self) -> Bytes {
        let &Self { base, head, cut, tail, insert } = self;
        let mut stored = Vec::with_capacity(32 + insert.len());
        stored.push(MARK);
        for number in [base as usize, head, cut, tail] {
            stored.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            stored.push(b' ');
        }
        stored.extend_from_slice(insert);
        stored.into()
    }

    /// `None` if `old` has not the length of the state that it was made from.
    pub fn apply(&self, old: &[u8]) -> Option<Bytes> {
        let (head, rest) = old.split_at_checked(self.head)?;
        let tail = rest.get(self.cut..).filter(|tail| tail.len() == self.tail)?;
        Some([head, self.insert, tail].concat().into())
    }
}

// Both compare blocks first, which is many times faster than comparing bytes.

fn common_head(a: &[u8], b: &[u8]) -> usize {
    let same = 16 * matching(a.as_chunks::<16>().0.iter(), b.as_chunks().0.iter());
    same + matching(a[same..].iter(), b[same..].iter())
}

fn common_tail(a: &[u8], b: &[u8]) -> usize {
    let same = 16 * matching(a.as_rchunks::<16>().1.iter().rev(), b.as_rchunks().1.iter().rev());
    same + matching(a[..a.len() - same].iter().rev(), b[..b.len() - same].iter().rev())
}

fn matching<T: PartialEq>(a: impl Iterator<Item = T>, b: impl Iterator<Item = T>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn any_edit_is_undone_exactly() {
        let mut random = StdRng::seed_from_u64(1);
        let mut patched = 0;
        for _ in 0..5000 {
            let mut text = |longest| -> Vec<u8> {
                let length = random.random_range(0..longest);
                (0..length).map(|_| b"aaa @"[random.random_range(0..5)]).collect()
            };
            let head = text(150);
            let cut = text(9);
            let insert = text(9);
            let tail = text(150);
            let old = [&*head, &cut, &tail].concat();
            let new = [&*head, &insert, &tail].concat();
            let Some(patch) = Patch::between(7, &old, &new) else { continue };
            let stored = patch.to_bytes();
            let read = Patch::parse(&stored).unwrap();
            assert_eq!((read.base, read.apply(&old)), (7, Some(new.into())));
            assert!(read.insert.len() <= insert.len());
            assert_eq!(read.apply(&[&*old, b" "].concat()), None);
            patched += 1;
        }
        assert!(patched > 4000, "{patched}");
    }

    #[test]
    fn damage_is_not_a_patch_or_does_not_apply() {
        let most = usize::MAX;
        let huge =
            [format!("@0 {most} 0 0 "), format!("@0 1 {most} 0 "), format!("@{most} 0 0 2 ")];
        for stored in ["", "@", "@0 1 1", "@0 1 -1 0 x"].map(String::from).iter().chain(&huge) {
            assert_eq!(Patch::parse(stored.as_bytes()).and_then(|patch| patch.apply(b"{}")), None);
        }
    }
}
