//! examples/get-object.rs and put-object.rs, as far as they go with no RDMA device. tests/rdma has the rest.

use crate::gpu::{Double, Vendor};
use crate::program::{example, isolated, outcome};
use crate::support::bucket::Bucket;
use objring::Driver;

const BOTH: [&str; 2] = ["get-object", "put-object"];

#[test]
fn with_no_rdma_device_they_say_so_and_fail() {
    let (bucket, double) = (Bucket::start(Driver::Auto), Double::new(Vendor::Hip));
    for name in BOTH {
        for (arguments, devices) in [(vec!["4096"], 0), (vec!["4096", "--live", &bucket.server.url()], 1)] {
            let mut program = isolated(example(name));
            // The host may have a device, but none of this name.
            double.lend_to(&mut program, &format!("devices={devices}")).env("HIPOBJ_NIC_HINT", "absent0");
            let (status, text) = outcome(program.args(arguments));
            assert!(status == 1 && text.contains("no RDMA device"), "{text}");
            assert!(!text.contains("succeeded") && !text.contains("token"), "{text}");
            assert_eq!(text.contains("no GPU, so using host memory"), devices == 0, "{text}");
        }
    }
    assert_eq!(bucket.server.connections_accepted(), 0);
}

#[test]
fn a_wrong_call_is_explained() {
    for name in BOTH {
        for arguments in ["", "0", "many", "1 --live", "1 extra", "1 --live http://127.0.0.1:1 bucket key extra"] {
            let (status, text) = outcome(isolated(example(name)).args(arguments.split_whitespace()));
            assert!(status == 2 && text.contains("error:"), "{arguments}: {text}");
        }
    }
}
