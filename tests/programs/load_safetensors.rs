//! examples/load-safetensors.rs.

use crate::gpu::{Double, Vendor};
use crate::program::{Listening, example, isolated, outcome};
use crate::support::{self, content::object};
use objring::Driver;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

#[test]
fn it_prints_each_tensor_and_the_rate() {
    let (server, double, bytes) = (Listening::server(Driver::Auto), Double::new(Vendor::Cuda), object(1, 120));
    let view = |shape: &[usize]| TensorView::new(Dtype::F32, shape.to_vec(), &bytes).unwrap();
    let file = safetensors::serialize([("weight", view(&[6, 5])), ("bias", view(&[30]))], None).unwrap();
    let client = support::builder(&server.url, Driver::Auto).build().unwrap();
    support::run(client.put("s3://test/tiny/model.safetensors", file).into_future()).unwrap();

    let split =
        ["weight F32 [6, 3] on gpu:0 at 0x", "weight F32 [6, 2] on gpu:1", "bias F32 [30] on gpu:1", "360 bytes"];
    for (arguments, expected, words) in [
        ("s3://test/tiny/", 0, &["[2/2, ", "weight F32 [6, 5] on host at 0x", "2 tensors, 240 bytes", " GB/s\n"][..]),
        ("s3://test/tiny bias", 0, &["1 tensors, 120 bytes"]),
        ("s3://test/tiny --gpu 0,1 --split 1", 0, &split),
        ("s3://test/tiny absent", 1, &["no tensor 'absent'"]),
        ("s3://test/other", 1, &["s3://test/other is no model"]),
    ] {
        let mut program = isolated(example("load-safetensors"));
        double.lend_to(&mut program, "devices=2").env("AWS_ENDPOINT_URL", &server.url);
        let (status, text) = outcome(program.args(arguments.split(' ')));
        assert!(status == expected && words.iter().all(|word| text.contains(word)), "{arguments}: {text}");
    }
}

#[test]
fn no_call_reaches_the_library_while_the_process_exits() {
    let (server, double, bytes) = (Listening::server(Driver::Auto), Double::new(Vendor::Hip), object(1, 4));
    let tensors = (0..200).map(|number| (number.to_string(), TensorView::new(Dtype::F32, vec![1], &bytes).unwrap()));
    let (file, client) = (safetensors::serialize(tensors, None), support::builder(&server.url, Driver::Auto).build());
    support::run(client.unwrap().put("s3://test/model.safetensors", file.unwrap()).into_future()).unwrap();

    let mut program = isolated(example("load-safetensors"));
    double.lend_to(&mut program, "free.delay_us=2000,exit_us=100000").env("AWS_ENDPOINT_URL", &server.url);
    let (status, text) = outcome(program.args(["s3://test/model.safetensors", "--gpu", "0"]));
    assert!(status == 0 && text.contains("200 tensors"), "{text}");
}
