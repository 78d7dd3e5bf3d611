"""Uses the built-in server through boto3: with_boto3.py SCENARIO ENDPOINT. real_clients.rs runs it."""

import io
import random
import sys
import urllib.parse
import urllib.request

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

SCENARIO, ENDPOINT = sys.argv[1:]
s3 = boto3.client(
    "s3",
    endpoint_url=ENDPOINT,
    region_name="us-east-1",
    config=Config(retries={"max_attempts": 0}),
)


def refusal(call, **arguments):
    try:
        call(**arguments)
    except ClientError as error:
        return error.response["Error"]["Code"]
    return None


def listed(call, field, **arguments):
    pages = s3.get_paginator(call).paginate(PaginationConfig={"PageSize": 2}, **arguments)
    return [entry for page in pages for entry in page.get(field, [])]


def read(**arguments):
    return s3.get_object(**arguments)["Body"].read()


def directory_bucket():
    name = "fast--use1-az4--x-s3"
    at = {"Bucket": name}
    zone = {"Type": "AvailabilityZone", "Name": "use1-az4"}
    kind = {"Type": "Directory", "DataRedundancy": "SingleAvailabilityZone"}
    s3.create_bucket(**at, CreateBucketConfiguration={"Location": zone, "Bucket": kind})
    s3.head_bucket(**at)
    assert [bucket["Name"] for bucket in s3.list_directory_buckets()["Buckets"]] == [name]

    keys = [f"folder/a +é{number}" for number in range(9)]
    for key in keys:
        s3.put_object(**at, Key=key, Body=b"one")
    found = [entry["Key"] for entry in listed("list_objects_v2", "Contents", **at, Prefix="folder/")]
    assert found != keys and sorted(found) == keys, found
    assert refusal(s3.list_objects_v2, **at, Prefix="fol") == "InvalidRequest"

    assert s3.put_object(**at, Key=keys[0], Body=b"two", WriteOffsetBytes=3)["Size"] == 6
    assert refusal(s3.put_object, **at, Key=keys[0], Body=b"two", WriteOffsetBytes=3) == "InvalidWriteOffset"
    s3.rename_object(
        **at,
        Key="renamed",
        RenameSource=urllib.parse.quote(keys[0]),
        DestinationIfNoneMatch="*",
    )
    assert refusal(s3.get_object, **at, Key=keys[0]) == "NoSuchKey"
    s3.copy_object(**at, Key="copy", CopySource={**at, "Key": "renamed"})
    assert read(**at, Key="copy") == b"onetwo"
    url = s3.generate_presigned_url("get_object", {**at, "Key": "copy"})
    assert url.startswith(ENDPOINT) and urllib.request.urlopen(url).read() == b"onetwo"

    large, back = random.Random(1).randbytes(9 << 20), io.BytesIO()
    s3.upload_fileobj(io.BytesIO(large), name, "large")
    s3.copy({**at, "Key": "large"}, name, "large copy")
    s3.download_fileobj(name, "large copy", back)
    assert back.getvalue() == large

    everything = [{"Key": entry["Key"]} for entry in listed("list_objects_v2", "Contents", **at)]
    assert len(s3.delete_objects(**at, Delete={"Objects": everything})["Deleted"]) == 12
    s3.delete_bucket(**at)


def ordinary_bucket():
    at = {"Bucket": "test"}
    keys = [f"a +é{number}" for number in range(5)]
    s3.put_bucket_versioning(**at, VersioningConfiguration={"Status": "Enabled"})
    assert s3.get_bucket_versioning(**at)["Status"] == "Enabled"
    old = [s3.put_object(**at, Key=key, Body=b"old", Tagging="age=old")["VersionId"] for key in keys]
    assert [entry["Key"] for entry in listed("list_objects", "Contents", **at)] == keys

    tags = [{"Key": "a b", "Value": ""}, {"Key": "c", "Value": "<d>"}]
    s3.put_object(**at, Key=keys[0], Body=b"new")
    s3.put_object_tagging(**at, Key=keys[0], Tagging={"TagSet": tags})
    assert s3.get_object_tagging(**at, Key=keys[0])["TagSet"] == tags
    assert s3.get_object_tagging(**at, Key=keys[0], VersionId=old[0])["TagSet"] == [{"Key": "age", "Value": "old"}]
    assert s3.delete_object(**at, Key=keys[0])["DeleteMarker"]
    assert read(**at, Key=keys[0], VersionId=old[0]) == b"old"

    upload = {
        **at,
        "Key": "parts",
        "UploadId": s3.create_multipart_upload(**at, Key="parts")["UploadId"],
    }
    s3.upload_part(**upload, PartNumber=1, Body=b"part")
    assert [entry["UploadId"] for entry in listed("list_multipart_uploads", "Uploads", **at)] == [upload["UploadId"]]
    parts = [
        {"PartNumber": part["PartNumber"], "ETag": part["ETag"]} for part in listed("list_parts", "Parts", **upload)
    ]
    first, again = (s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts}) for _ in range(2))
    assert (first["ETag"], first["VersionId"]) == (again["ETag"], again["VersionId"])

    versions, markers = (listed("list_object_versions", field, **at) for field in ["Versions", "DeleteMarkers"])
    assert (len(versions), len(markers)) == (7, 1)
    everything = [{"Key": entry["Key"], "VersionId": entry["VersionId"]} for entry in versions + markers]
    s3.delete_objects(**at, Delete={"Objects": everything})
    s3.delete_bucket(**at)
    assert s3.list_buckets()["Buckets"] == []


{"directory_bucket": directory_bucket, "ordinary_bucket": ordinary_bucket}[SCENARIO]()
