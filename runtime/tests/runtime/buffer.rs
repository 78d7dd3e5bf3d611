//! Buffers. The tests that count the pool's bytes are in `accounting.rs`.

use crate::support::{OnDrop, begin, wait};
use objring_runtime::{Buffer, pool};
use std::ptr::NonNull;
use std::sync::mpsc;
use std::thread;

#[test]
fn new_buffers_are_zeroed_and_page_aligned() {
    for len in [0, 1, 4096, 4097, 128 << 10, (2 << 20) + 1, (16 << 20) + 1] {
        let buffer = Buffer::new(len);
        assert_eq!((buffer.len(), buffer.as_ptr().addr() % 4096), (len, 0));
        assert!(buffer[..] == vec![0; len]);
    }
}

#[test]
fn a_footprint_wastes_at_most_a_page_or_an_eighth() {
    for len in (0..30).flat_map(|shift| [(1 << shift) - 1, 1 << shift, (1 << shift) + 1]) {
        assert!((len..=len + (len / 8).max(4096)).contains(&pool::footprint(len)), "{len}");
    }
}

#[test]
fn an_impossible_size_is_an_error() {
    for len in [usize::MAX, 1 << 62] {
        assert_eq!(Buffer::for_overwrite(len).unwrap_err().kind(), std::io::ErrorKind::OutOfMemory);
    }
}

#[test]
fn parts_are_disjoint_and_join_again() {
    let mut middle = Buffer::new(6);
    let start = middle.as_ptr();
    let (mut front, mut back) = (middle.split_to(1), middle.split_off(2));
    thread::scope(|scope| {
        for (part, byte) in [(&mut front, b'f'), (&mut middle, b'm'), (&mut back, b'b')] {
            scope.spawn(move || part.fill(byte));
        }
    });
    middle.unsplit(back).unwrap();
    front.unsplit(middle).unwrap();
    assert_eq!((&front[..], front.as_ptr()), (&b"fmmbbb"[..], start));
}

#[test]
fn only_the_next_part_joins() {
    let mut first = Buffer::from(b"aabbcc".to_vec());
    let (third, mut second) = (first.split_off(4), first.split_off(2));
    assert_eq!(&first.unsplit(third).unwrap_err()[..], b"cc");
    let mut first = second.unsplit(first).unwrap_err();
    // Next in memory, but kept alive by another owner.
    let (stand_in, loan) = second.lend();
    drop(first.unsplit(stand_in).unwrap_err());
    first.truncate(1);
    first.truncate(9);
    assert_eq!(&first.unsplit(wait(loan).unwrap()).unwrap_err()[..], b"bb");
    assert_eq!(&first[..], b"a");
}

#[test]
#[should_panic(expected = "split at 9")]
fn a_split_past_the_end_is_refused() {
    Buffer::new(8).split_to(9);
}

#[test]
fn conversions_do_not_copy() {
    let vector = b"in place".to_vec();
    let place = vector.as_ptr_range();
    let bytes = Buffer::from(vector).into_bytes();
    assert_eq!((bytes.as_ptr_range(), &bytes[..]), (place, &b"in place"[..]));
}

#[test]
fn a_loan_ends_with_its_last_part() {
    let (mut stand_in, loan) = Buffer::new(4).lend();
    stand_in.copy_from_slice(b"lent");
    let part = stand_in.split_to(2).into_bytes();
    drop(stand_in);
    let loan = begin(loan);
    thread::spawn(move || drop(part));
    assert_eq!(&wait(loan).unwrap()[..], b"lent");
}

#[test]
fn a_foreign_owner_is_dropped_with_the_last_part() {
    let (report, freed) = mpsc::channel();
    let mut memory = vec![0; 4];
    let start = NonNull::new(memory.as_mut_ptr()).unwrap();
    let owner = OnDrop(move || report.send(std::mem::take(&mut memory)).unwrap());
    // SAFETY: the owner holds the four bytes, and touches them only when it is dropped.
    let mut buffer = unsafe { Buffer::from_raw_parts(start, 4, owner) };
    let mut back = buffer.split_off(2);
    drop(buffer);
    assert!(freed.try_recv().is_err());
    back.fill(7);
    drop(back);
    assert_eq!(freed.try_recv().unwrap(), [0, 0, 7, 7]);
}

#[test]
fn adopted_memory_goes_back_to_its_owner_and_stays_mapped() {
    let (report, freed) = mpsc::channel();
    let mut memory = Buffer::new(1 << 20);
    let (start, mut memory) = (NonNull::new(memory.as_mut_ptr()).unwrap(), Some(memory));
    let owner = OnDrop(move || report.send(memory.take().unwrap()).unwrap());
    // SAFETY: the owner holds the bytes, and touches them only when it is dropped.
    let mut back = unsafe { Buffer::adopt(start, 1 << 20, owner) }.split_off(2);
    back.fill(7);
    assert!(freed.try_recv().is_err());
    drop(back);
    assert_eq!(freed.try_recv().unwrap()[..4], [0, 0, 7, 7]);
}
