//! GPT-2's published weights, from MinIO.

use crate::gpu::{Double, Vendor};
use crate::gpus::{open, peek};
use crate::models::{assert_holds, assert_loads, landed};
use crate::support::{self, on_both_drivers};
use objring::Driver;
use objring::safetensors::{Model, Placement};
use safetensors::SafeTensors;

on_both_drivers!(
    #[ignore = "needs MinIO and GPT-2: run under scripts/with-servers, with OBJRING_GPT2=$(scripts/fetch-gpt2)"]
    gpt2_loads_from_minio
);

async fn gpt2_loads_from_minio(driver: Driver) {
    let [endpoint, path] = ["OBJRING_MINIO", "OBJRING_GPT2"].map(|name| std::env::var(name).expect(name));
    let client = support::builder(&endpoint, driver).build().unwrap();
    let folder = format!("s3://test/gpt2-{:016x}", fastrand::u64(..));
    client.put_file(format!("{folder}/model.safetensors"), &path).await.unwrap();
    let (model, file) = (Model::open(&client, folder).await.unwrap(), std::fs::read(path).unwrap());
    assert_eq!((model.tensors().len(), &*model.metadata()["format"]), (160, "pt"));
    assert_loads(&model, &file).await;

    let (double, expected) = (Double::new(Vendor::Cuda), SafeTensors::deserialize(&file).unwrap());
    let gpu = open(&double, 0);
    for tensor in landed(model.load(expected.names().into_iter().map(|name| Placement::gpu(name, &gpu))), 160).await {
        assert_holds(&expected, &tensor, &None, &peek(&double, &tensor));
    }
    client.delete(model.location()).await.unwrap();
}
