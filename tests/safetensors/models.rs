//! Model files, and what the `safetensors` crate finds in them.

use crate::support::bucket::Bucket;
use crate::support::content::{assert_same, object};
use bytes::Bytes;
use objring::safetensors::{Load, Model, Placement, Tensor};
use objring::{Client, Driver, Error, ErrorKind};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use std::ops::Range;

pub const FILE: &str = "s3://bucket/model.safetensors";

pub type Slice = Option<(usize, Range<usize>)>;

/// A file whose tensors all differ, from each other and from those of another `version`.
pub fn file<N: AsRef<str>>(version: u64, tensors: &[(N, Dtype, Vec<usize>)]) -> Bytes {
    let size = |dtype: &Dtype, shape: &[usize]| shape.iter().product::<usize>() * dtype.bitsize() / 8;
    let contents: Vec<Bytes> =
        (version << 16..).zip(tensors).map(|(seed, (_, dtype, shape))| object(seed, size(dtype, shape))).collect();
    let views = tensors.iter().zip(&contents).map(|((name, dtype, shape), content)| {
        (name.as_ref(), TensorView::new(*dtype, shape.clone(), content).unwrap())
    });
    safetensors::serialize(views, Some([("version".to_owned(), version.to_string())].into())).unwrap().into()
}

/// A file with this header, and `data_len` bytes after it.
pub fn raw_file(header: &str, data_len: usize) -> Bytes {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &object(1, data_len)].concat().into()
}

/// A bucket that holds `file` as [`FILE`], and a client with parts of 64 KiB.
pub async fn opened(driver: Driver, file: &Bytes) -> (Bucket, Client, Model) {
    let bucket = Bucket::start(driver);
    let client = bucket.client();
    let model = stored(&client, file).await;
    (bucket, client, model)
}

pub async fn stored(client: &Client, file: &Bytes) -> Model {
    client.put(FILE, file.clone()).await.unwrap();
    Model::open(client, FILE).await.unwrap()
}

pub fn on_host(model: &Model) -> Load {
    model.load(model.tensors().iter().map(|tensor| Placement::host(tensor.name())))
}

pub fn sliced(placement: Placement, slice: &Slice) -> Placement {
    slice.iter().fold(placement, |whole, (dimension, range)| whole.slice(*dimension, range.clone()))
}

/// The tensors of a load that must succeed, in the order of their placements.
pub async fn landed(load: Load, count: usize) -> Vec<Tensor> {
    let (mut stream, mut tensors) = (load.stream(), Vec::new());
    while let Some(tensor) = stream.next().await {
        tensors.push(tensor.unwrap());
    }
    tensors.sort_by_key(Tensor::placement);
    assert!(tensors.iter().map(Tensor::placement).eq(0..count));
    tensors
}

/// The error of a load that must hand nothing over.
pub async fn refusal(load: Load) -> Error {
    let mut stream = load.stream();
    let error = stream.next().await.unwrap().unwrap_err();
    assert!(stream.next().await.is_none());
    error
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, words: &[&str]) {
    assert!(error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)), "{words:?}: {error:?}");
}

/// Compares a tensor, whose memory holds `bytes`, with the crate's reading of its file.
#[track_caller]
pub fn assert_holds(file: &SafeTensors, tensor: &Tensor, slice: &Slice, bytes: &[u8]) {
    assert_holds_anywhere(file, tensor, slice, bytes);
    assert!(bytes.is_empty() || tensor.as_ptr().addr().is_multiple_of(256));
}

/// For the caller's own memory, which may be less aligned.
#[track_caller]
pub fn assert_holds_anywhere(file: &SafeTensors, tensor: &Tensor, slice: &Slice, bytes: &[u8]) {
    let view = file.tensor(tensor.name()).unwrap();
    let mut shape = view.shape().to_vec();
    match slice {
        None => assert_same(bytes, view.data()),
        Some((dimension, range)) => {
            let (length, rows) = (shape[*dimension], shape[..*dimension].iter().product::<usize>());
            let cut = |row: &'_ [u8]| row[row.len() * range.start / length..row.len() * range.end / length].to_vec();
            assert_same(bytes, &view.data().chunks(view.data().len() / rows).map(cut).collect::<Vec<_>>().concat());
            shape[*dimension] = range.len();
        }
    }
    assert_eq!((tensor.dtype().to_string(), tensor.shape()), (view.dtype().to_string(), &shape[..]));
    assert_eq!((tensor.size(), tensor.dtype().bits() as usize), (bytes.len() as u64, view.dtype().bitsize()));
}

/// Loads all of `model` to the host, and compares it with `file`.
pub async fn assert_loads(model: &Model, file: &[u8]) {
    let expected = SafeTensors::deserialize(file).unwrap();
    for tensor in landed(on_host(model), expected.len()).await {
        assert_holds(&expected, &tensor, &None, tensor.bytes().unwrap());
    }
}
