//! S3 over real verbs, through the public API: `scripts/rdma-vm -- TEST_EXECUTABLE --ignored`.

#[path = "../support/gpu/card.rs"]
mod card;
#[path = "../support/gpu/mod.rs"]
mod gpu;
#[path = "../support/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;

/// Turns each `async fn name(Setup)` into a test for each driver and each dialect that is listed.
macro_rules! with_a_device {
    ($dialects:tt: $($name:ident),* $(,)?) => {$(with_a_device!(@tests $name $dialects);)*};
    (@tests $name:ident [$($dialect:ident),*]) => {
        mod $name {$(
            mod $dialect {
                with_a_device!(@test $name $dialect uring Uring);
                with_a_device!(@test $name $dialect epoll Epoll);
            }
        )*}
    };
    (@test $name:ident $dialect:ident $test:ident $driver:ident) => {
        #[test]
        #[ignore = "needs an RDMA device: run under scripts/rdma-vm"]
        fn $test() {
            $crate::setup::run_alone(super::super::$name($crate::setup::Setup::$dialect(objring::Driver::$driver)));
        }
    };
}

mod carrying;
mod choosing;
mod crowd;
mod emptying;
mod foreign;
mod front;
mod gpu_loop;
mod gpu_memory;
mod habits;
mod hip_object;
mod links;
mod programs;
mod revocation;
mod server;
mod sessions;
mod setup;
mod wire;
