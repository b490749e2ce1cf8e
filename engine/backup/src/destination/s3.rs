//! A destination in S3, set up by the standard `AWS_` variables.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read, Write};
use std::{env, iter, mem};

use futures_util::{StreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{
    Error, GetOptions, MultipartUpload, ObjectStore, ObjectStoreExt, Result, RetryConfig,
};
use tokio::runtime::{self, Runtime};
use tokio::task::JoinHandle;

use super::{Draft, Store};

/// What one request carries. Each has its own time-out and retries.
const PART: usize = 8 << 20;
/// An upload has 10,000 parts at most, so those after this many are larger.
const SMALL_PARTS: usize = 5000;
const LARGE_PART: usize = 128 << 20;
const PARTS_IN_FLIGHT: usize = 3;
const RETRIES: usize = 6;
const ENCRYPTION: &str = "AWS_SERVER_SIDE_ENCRYPTION";
const ENCRYPTION_KINDS: [&str; 4] = ["AES256", "aws:kms", "aws:kms:dsse", "sse-c"];

pub(super) struct Bucket {
    runtime: Runtime,
    client: AmazonS3,
    prefix: Path,
}

impl Bucket {
    /// `place` is `BUCKET/PREFIX`.
    pub(super) fn new(place: &str) -> io::Result<Self> {
        // Fails only if it was done before.
        amber_tls::provider().install_default().ok();
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        if bucket.is_empty() || bucket.contains(['@', ':']) {
            return Err(io::Error::other(
                "give s3://BUCKET/PREFIX, and the keys in AWS_ variables",
            ));
        }
        // The library's own refusal names values that it does not take.
        if env::var(ENCRYPTION).is_ok_and(|kind| !ENCRYPTION_KINDS.contains(&kind.as_str())) {
            let kinds = ENCRYPTION_KINDS.join(", ");
            return Err(io::Error::other(format!("{ENCRYPTION} must be one of {kinds}")));
        }
        let retry = RetryConfig { max_retries: RETRIES, ..RetryConfig::default() };
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        let endpoint = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
            .iter()
            .find_map(|key| builder.get_config_value(key));
        if endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")) {
            builder = builder.with_allow_http(true);
        }
        Ok(Self {
            runtime: runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
            client: builder.build()?,
            prefix: Path::parse(prefix).map_err(io::Error::other)?,
        })
    }

    fn path(&self, name: &str) -> Path {
        let parts = name.split('/').filter(|part| !part.is_empty());
        parts.fold(self.prefix.clone(), Path::join)
    }

    fn wait<T>(&self, request: impl Future<Output = Result<T>>) -> io::Result<T> {
        self.runtime.block_on(request).map_err(explain)
    }
}

/// The library's text buries the server's answer in XML, and leaves out why a connection failed.
fn explain(error: Error) -> io::Error {
    let text = error.to_string();
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once("</")?.0);
    let causes = iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source());
    let root = causes.last().map(ToString::to_string).filter(|root| !text.contains(root));
    let message = match (element("Code").zip(element("Message")), root) {
        (Some((code, message)), _) => format!("S3 answers {code}: {message}"),
        (None, Some(root)) => format!("{text}: {root}"),
        (None, None) => text.clone(),
    };
    io::Error::new(io::Error::from(error).kind(), message)
}

impl Store for Bucket {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let found = self.wait(self.client.list_with_delimiter(Some(&self.path(folder))))?;
        let paths = found.objects.iter().map(|object| &object.location);
        let names = paths.chain(&found.common_prefixes).filter_map(Path::filename);
        Ok(names.map(str::to_owned).collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Read + '_>> {
        let (path, part) = (self.path(name), Cursor::default());
        let mut download = Download { bucket: self, path, part, fetched: 0, size: 0 };
        download.fetch()?;
        Ok(Box::new(download))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn Draft + '_>> {
        let (path, part, in_flight) = (self.path(name), Vec::new(), VecDeque::new());
        Ok(Box::new(Upload { bucket: self, path, part, multipart: None, in_flight, parts: 0 }))
    }

    fn remove(&self, names: &[String]) -> io::Result<()> {
        let paths: Vec<_> = names.iter().map(|name| Ok(self.path(name))).collect();
        let removals = self.client.delete_stream(stream::iter(paths).boxed());
        let results: Vec<_> = self.runtime.block_on(removals.collect());
        let mut errors = results.into_iter().filter_map(Result::err);
        let error = errors.find(|error| !matches!(error, Error::NotFound { .. }));
        error.map_or(Ok(()), |error| Err(explain(error)))
    }
}

struct Download<'a> {
    bucket: &'a Bucket,
    path: Path,
    part: Cursor<Vec<u8>>,
    fetched: u64,
    size: u64,
}

impl Download<'_> {
    fn fetch(&mut self) -> io::Result<()> {
        let range = self.fetched..self.fetched + PART as u64;
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        let answer = self.bucket.wait(self.bucket.client.get_opts(&self.path, options))?;
        (self.size, self.fetched) = (answer.meta.size, answer.range.end);
        self.part = Cursor::new(self.bucket.wait(answer.bytes())?.into());
        Ok(())
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.position() == self.part.get_ref().len() as u64 && self.fetched < self.size {
            self.fetch()?;
        }
        self.part.read(buffer)
    }
}

/// One request for a small file, and a multipart upload for any other.
struct Upload<'a> {
    bucket: &'a Bucket,
    path: Path,
    part: Vec<u8>,
    multipart: Option<Box<dyn MultipartUpload>>,
    in_flight: VecDeque<JoinHandle<Result<()>>>,
    parts: usize,
}

impl Upload<'_> {
    fn part_size(&self) -> usize {
        if self.parts < SMALL_PARTS { PART } else { LARGE_PART }
    }

    fn send_part(&mut self) -> io::Result<()> {
        let Bucket { runtime, client, .. } = self.bucket;
        self.wait_for_all_but(PARTS_IN_FLIGHT - 1)?;
        let multipart = match &mut self.multipart {
            Some(begun) => begun,
            none => none.insert(self.bucket.wait(client.put_multipart(&self.path))?),
        };
        let request = multipart.put_part(mem::take(&mut self.part).into());
        self.in_flight.push_back(runtime.spawn(request));
        self.parts += 1;
        Ok(())
    }

    fn wait_for_all_but(&mut self, left: usize) -> io::Result<()> {
        while self.in_flight.len() > left
            && let Some(request) = self.in_flight.pop_front()
        {
            self.bucket.runtime.block_on(request)?.map_err(explain)?;
        }
        Ok(())
    }
}

impl Write for Upload<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() == self.part_size() {
            self.send_part()?;
        }
        let room = self.part_size() - self.part.len();
        self.part.write(&bytes[..bytes.len().min(room)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Draft for Upload<'_> {
    fn commit(mut self: Box<Self>) -> io::Result<()> {
        let bucket = self.bucket;
        if self.multipart.is_none() {
            let content = mem::take(&mut self.part).into();
            return bucket.wait(bucket.client.put(&self.path, content)).map(drop);
        }
        self.send_part()?;
        self.wait_for_all_but(0)?;
        if let Some(multipart) = &mut self.multipart {
            bucket.wait(multipart.complete())?;
        }
        self.multipart = None;
        Ok(())
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        self.in_flight.iter().for_each(JoinHandle::abort);
        if let Some(multipart) = &mut self.multipart {
            // The error that ended the upload is the one to report. Parts alone are no object.
            self.bucket.wait(multipart.abort()).ok();
        }
    }
}
