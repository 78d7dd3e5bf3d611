//! On a kernel that does not copy pinned pages for a child, registered memory is protected, or RDMA is declined.

use crate::prelude::*;

on_the_double!(
    memory_is_protected_and_a_child_still_gets_what_was_downloaded,
    rdma_is_declined_where_it_is_too_late_to_protect,
    a_kernel_that_copies_needs_no_protection,
);

const DISABLED: i32 = 0;
const ENABLED: i64 = 1;

async fn memory_is_protected_and_a_child_still_gets_what_was_downloaded(driver: Driver) {
    set("fork_status", DISABLED);
    let (bucket, content, mut status) = (conforming(driver).holding(LARGE), object(1, LARGE), -1);
    let got = client(&bucket).get(OBJECT).await.unwrap();
    assert_by_dc(got.report());
    assert_eq!(seen("fork_status"), ENABLED);
    // SAFETY: the child only compares bytes, and exits.
    unsafe {
        match libc::fork() {
            0 => libc::_exit((got.bytes()[..] != content[..]).into()),
            child => libc::waitpid(child, &raw mut status, 0),
        }
    };
    assert_eq!(status, 0, "the child could not read the object");
}

async fn rdma_is_declined_where_it_is_too_late_to_protect(driver: Driver) {
    set("fork_status", DISABLED);
    set("fork_init_error", libc::EINVAL);
    let bucket = conforming(driver).holding(SINGLE);
    assert_by_tcp(&read(&client(&bucket), SINGLE).await, "RDMAV_FORK_SAFE=1");
    failure(bucket.builder().transport(TransportChoice::Rdma).build(), ErrorKind::Rdma, "would not survive a fork");
    assert_eq!(seen("regions_made"), 0);
}

async fn a_kernel_that_copies_needs_no_protection(driver: Driver) {
    set("fork_init_error", libc::EINVAL);
    let bucket = conforming(driver).holding(SINGLE);
    assert_by_dc(&read(&client(&bucket), SINGLE).await);
}
