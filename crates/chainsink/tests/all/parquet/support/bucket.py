"""bucket.py ENDPOINT BUCKET [KEY | PREFIX FOLDER]: makes the bucket, deletes a key, or downloads a prefix."""

import os
import sys
from pathlib import Path

import boto3
from botocore.config import Config


def main(endpoint, bucket, prefix=None, folder=None):
    client = boto3.client(
        "s3",
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id=os.environ["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        config=Config(proxies={}),
    )
    if prefix is None:
        client.create_bucket(Bucket=bucket)
        return
    if folder is None:
        client.delete_object(Bucket=bucket, Key=prefix)
        return
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{prefix}/"):
        for key in (found["Key"] for found in page.get("Contents", [])):
            path = Path(folder, key.removeprefix(f"{prefix}/"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(client.get_object(Bucket=bucket, Key=key)["Body"].read())


if __name__ == "__main__":
    main(*sys.argv[1:])
