//! A prefix in an S3 bucket. It has no locks, so the manifest is replaced only on condition.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use chainsink_engine::{WithHint, describe, refuse};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{
    ClientConfigKey, Error, GetResult, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode,
};
use tokio::runtime::Runtime;

use super::{Draft, Storage, Version};
use crate::names::MANIFEST;

/// S3 takes no part smaller than `PART_BYTES`, and no more than `MAX_PARTS` for one file.
const PART_BYTES: u64 = 5 << 20;
const MAX_PARTS: u64 = 10_000;
const MOST_UPLOADS: usize = 16;
/// The time limit of a request, which is enough for `MOST_UPLOADS` parts at once on a slow line.
const REQUEST_TIME: &str = "5min";
const SETTINGS: &str =
    "check the bucket's name, and AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL";

pub struct Bucket {
    name: String,
    prefix: Path,
    store: AmazonS3,
    runtime: Runtime,
    spill_folder: PathBuf,
    /// How many uploads run at once. Each holds a part in memory.
    uploads: usize,
}

impl Bucket {
    /// `address` is `BUCKET/PREFIX`.
    pub fn new(address: &str, spill_folder: &std::path::Path, buffer_bytes: usize) -> Result<Self> {
        let (name, prefix) = address.split_once('/').unwrap_or((address, ""));
        let builder = AmazonS3Builder::from_env().with_bucket_name(name);
        let builder = builder.with_config(Key::Client(ClientConfigKey::Timeout), REQUEST_TIME);
        let endpoint = [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));
        if name.contains([':', '@']) || endpoint.as_ref().is_some_and(|endpoint| endpoint.contains('@')) {
            refuse!(
                "an S3 address may hold no login and no port";
                "write s3://BUCKET/PREFIX, and set AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            );
        }
        let scheme = endpoint.map(|endpoint| url::Url::parse(&endpoint).map(|url| url.scheme().to_owned()));
        let is_plain = match scheme.as_ref().map(Result::as_deref) {
            _ if name.is_empty() => refuse!("no bucket is named"; "write s3://BUCKET/PREFIX"),
            None | Some(Ok("https")) => false,
            Some(Ok("http")) => true,
            Some(_) => refuse!("AWS_ENDPOINT_URL is no URL"; "write it as https://HOST:PORT"),
        };
        Ok(Self {
            name: name.to_owned(),
            prefix: Path::parse(prefix)
                .context("the prefix is not valid")
                .hint("write s3://BUCKET/PREFIX")?,
            store: builder
                .with_allow_http(is_plain)
                .build()
                .map_err(|error| without_secrets(error.into()))
                .hint(SETTINGS)?,
            runtime: tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
            spill_folder: spill_folder.to_owned(),
            uploads: (buffer_bytes / PART_BYTES as usize).clamp(1, MOST_UPLOADS),
        })
    }

    fn key(&self, path: &str) -> Path {
        self.prefix.parts().chain(Path::from(path).parts()).collect()
    }

    fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(work).map_err(without_secrets).hint(SETTINGS)
    }

    async fn find(&self, path: &str) -> Result<Option<GetResult>> {
        match self.store.get(&self.key(path)).await {
            Err(Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    async fn upload(&self, path: &str, mut file: File) -> Result<()> {
        let bytes = file.metadata()?.len();
        file.rewind()?;
        if bytes <= PART_BYTES {
            self.store.put(&self.key(path), next_part(&file, bytes)?.into()).await?;
            return Ok(());
        }
        let mut upload = self.store.put_multipart(&self.key(path)).await?;
        let sent = send_parts(&mut *upload, &file, bytes, self.uploads).await;
        if sent.is_err() {
            // The first error is the one to report.
            _ = upload.abort().await;
        }
        sent
    }
}

fn next_part(file: &File, bytes: u64) -> Result<Vec<u8>> {
    let mut part = Vec::with_capacity(bytes as usize);
    file.take(bytes).read_to_end(&mut part)?;
    Ok(part)
}

async fn send_parts(upload: &mut dyn MultipartUpload, file: &File, bytes: u64, at_once: usize) -> Result<()> {
    let part_bytes = PART_BYTES.max(bytes.div_ceil(MAX_PARTS));
    let parts = stream::iter(0..bytes.div_ceil(part_bytes)).map(|_| {
        let sending = next_part(file, part_bytes).map(|part| upload.put_part(part.into()));
        async { anyhow::Ok(sending?.await?) }
    });
    parts.buffer_unordered(at_once).try_collect::<()>().await?;
    upload.complete().await?;
    Ok(())
}

/// A server that refuses a request quotes it, with its key and token. So only the code of its answer is kept.
fn without_secrets(error: anyhow::Error) -> anyhow::Error {
    let mut text = describe(&error);
    if let Some((start, answer)) = text.split_once('<') {
        let code = answer.split_once("Code>").and_then(|(_, rest)| rest.split_once('<'));
        text = format!("{start}{}", code.map_or("", |(code, _)| code));
    }
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"] {
        if let Some(secret) = std::env::var(name).ok().filter(|secret| !secret.is_empty()) {
            text = text.replace(&secret, name);
        }
    }
    anyhow!(text)
}

impl Storage for Bucket {
    fn check_guard(&self, manifest: &[u8]) -> Result<()> {
        let stale = Version { e_tag: Some(format!("\"{:032}\"", 0)), version: None };
        if self.replace_manifest(manifest, Some(&stale))? {
            refuse!(
                "the server of {self} ignores If-Match, so two writers could spoil its files";
                "upgrade it, or write to a folder and copy that"
            );
        }
        Ok(())
    }

    fn read_manifest(&self) -> Result<Option<(Vec<u8>, Version)>> {
        let read = self.run(async {
            let Some(found) = self.find(MANIFEST).await? else { return Ok(None) };
            let version = Version { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
            Ok(Some((found.bytes().await?.into(), version)))
        });
        read.with_context(|| format!("cannot read {self}"))
    }

    fn replace_manifest(&self, bytes: &[u8], version: Option<&Version>) -> Result<bool> {
        let mode = version.cloned().map_or(PutMode::Create, PutMode::Update);
        self.run(async {
            match self.store.put_opts(&self.key(MANIFEST), bytes.to_vec().into(), mode.into()).await {
                Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
                put => Ok(put.map(|_| true)?),
            }
        })
    }

    fn draft(&self) -> Result<Draft> {
        let file = std::fs::create_dir_all(&self.spill_folder)
            .and_then(|()| tempfile::tempfile_in(&self.spill_folder));
        let file = file.with_context(|| format!("cannot write to {}", self.spill_folder.display()));
        Ok(Draft { file: file.hint("pass a --data-dir that this user may write to")?, path: None })
    }

    fn put(&self, files: Vec<(String, Draft)>) -> Result<()> {
        let is_large =
            |(_, draft): &(String, Draft)| draft.file.metadata().is_ok_and(|found| found.len() > PART_BYTES);
        let (large, small): (Vec<_>, Vec<_>) = files.into_iter().partition(is_large);
        // A large file's parts go at once, so the files go one by one.
        [(large, 1), (small, self.uploads)].into_iter().try_for_each(|(files, at_once)| {
            let uploads =
                stream::iter(files).map(|(path, draft)| async move { self.upload(&path, draft.file).await });
            self.run(uploads.buffer_unordered(at_once).try_collect())
        })
    }

    fn get(&self, path: &str) -> Result<Option<File>> {
        let mut copy = self.draft()?.file;
        self.run(async {
            let key = &self.key(path);
            let bytes = match self.store.head(key).await {
                Err(Error::NotFound { .. }) => return Ok(None),
                found => found?.size,
            };
            // A request has a time limit, so each is for one part.
            let parts = stream::iter((0..bytes).step_by(PART_BYTES as usize));
            let parts = parts.map(|start| self.store.get_range(key, start..bytes.min(start + PART_BYTES)));
            let mut parts = parts.buffered(self.uploads);
            while let Some(part) = parts.try_next().await? {
                copy.write_all(&part)?;
            }
            copy.rewind()?;
            Ok(Some(copy))
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let start = self.key(folder);
        let files = self.store.list(Some(&start)).map_ok(|found| {
            let rest = found.location.as_ref().strip_prefix(start.as_ref()).unwrap_or_default();
            (format!("{folder}{rest}"), found.size)
        });
        self.run(async { Ok(files.try_collect().await?) }).with_context(|| format!("cannot list {self}"))
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.run(async { Ok(self.store.delete(&self.key(path)).await?) })
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.name, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_refusal_only_the_code_is_shown() {
        let answer = "403 Forbidden: <?xml?><Error><Code>SignatureDoesNotMatch</Code><AWSAccessKeyId>AKIA1</AWSAccessKeyId>";
        assert_eq!(without_secrets(anyhow!(answer)).to_string(), "403 Forbidden: SignatureDoesNotMatch");
    }
}
