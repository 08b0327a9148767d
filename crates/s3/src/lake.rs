//! S3 for the other services. Each call is checked as the same request would be.

use std::io;

use lakeyard_base::{Caller, Clock, S3Url, UnixMillis, arn};
use lakeyard_protocol::Access;
use lakeyard_store::{BlobWriter, Body, Content, Snapshot, Transaction};

use crate::objects::check_key;
use crate::receive::{DEFAULT_ALGORITHM, Digests, Received};
use crate::records::{Attributes, Bucket, Object};
use crate::{S3, S3Error, StorageClass};

#[derive(Clone, Debug)]
pub struct ObjectInfo {
    pub url: S3Url,
    pub size: u64,
    pub modified: UnixMillis,
    /// With its quotes.
    pub etag: String,
    pub storage_class: StorageClass,
    content: Content,
}

impl ObjectInfo {
    fn new(url: S3Url, Object { content, etag, modified, attributes, .. }: Object) -> Self {
        Self { url, size: content.size(), modified, etag, storage_class: attributes.class, content }
    }

    /// Whether `open` refuses it for its storage class.
    pub fn is_archived(&self) -> bool {
        self.storage_class.is_archive()
    }
}

impl S3 {
    fn allow(&self, caller: &Caller, action: &'static str, url: &S3Url) -> Result<(), S3Error> {
        Ok(self
            .authorizer
            .authorize(caller, &Access::new(action, arn::object(&url.bucket, &url.key)))?)
    }

    /// The objects whose keys start with the URL's key, in key order.
    pub fn list<'a>(
        &self,
        snapshot: &'a Snapshot,
        caller: &Caller,
        prefix: &S3Url,
    ) -> Result<impl Iterator<Item = Result<ObjectInfo, S3Error>> + use<'a>, S3Error> {
        let access = Access::new("s3:ListBucket", arn::bucket(&prefix.bucket));
        self.authorizer.authorize(caller, &access.with("s3:prefix", Some(&prefix.key)))?;
        check_key(&prefix.key)?;
        let bucket = Bucket::find(snapshot, &prefix.bucket)?;
        let (base, within) = (bucket.objects(), bucket.objects().tail(&prefix.key));
        Ok(snapshot.entries(&within, &within).map(move |entry| {
            let entry = entry?;
            let url = S3Url::new(&bucket.name, String::from_utf8_lossy(entry.rest(&base)));
            Ok(ObjectInfo::new(url, entry.record()?))
        }))
    }

    /// S3 tells anybody this, in its answer to a request that went to another region.
    pub fn region_of(&self, snapshot: &Snapshot, bucket: &str) -> Result<String, S3Error> {
        Ok(Bucket::find(snapshot, bucket)?.region)
    }

    pub fn head(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        url: &S3Url,
    ) -> Result<ObjectInfo, S3Error> {
        self.allow(caller, "s3:GetObject", url)?;
        Ok(ObjectInfo::new(url.clone(), self.existing(snapshot, caller, &url.bucket, &url.key)?))
    }

    /// The bytes of an object that was found in `snapshot`. They outlive the snapshot.
    pub fn open(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        object: &ObjectInfo,
    ) -> Result<Body, S3Error> {
        self.allow(caller, "s3:GetObject", &object.url)?;
        if object.is_archived() {
            return Err(S3Error::Archived(object.storage_class));
        }
        Ok(self.store.open_body(object.content.clone(), snapshot))
    }

    /// Starts an object. Nothing is visible until its [`NewObject`] is committed.
    pub fn writer(&self, caller: &Caller, url: S3Url) -> Result<ObjectWriter, S3Error> {
        self.allow(caller, "s3:PutObject", &url)?;
        check_key(&url.key)?;
        Bucket::find(&self.store.snapshot(), &url.bucket)?;
        let (blob, digests) = (self.store.blob_writer(), Digests::new(DEFAULT_ALGORITHM));
        Ok(ObjectWriter { url, blob, digests, clock: self.store.clock().clone() })
    }

    /// Deletes the object, if there is one.
    pub fn delete(
        &self,
        transaction: &mut Transaction,
        caller: &Caller,
        url: &S3Url,
    ) -> Result<(), S3Error> {
        self.allow(caller, "s3:DeleteObject", url)?;
        Bucket::find(transaction, &url.bucket)?.remove(transaction, &url.key, |_| Ok(()))
    }
}

/// Like a `BlobWriter`, it waits for the disk once it holds more than a small object.
pub struct ObjectWriter {
    url: S3Url,
    blob: BlobWriter,
    digests: Digests,
    clock: Clock,
}

impl ObjectWriter {
    pub fn finish(self) -> Result<NewObject, S3Error> {
        let received = self.digests.of(self.blob.finish()?);
        Ok(NewObject { url: self.url, received, clock: self.clock })
    }
}

impl io::Write for ObjectWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.digests.update(bytes);
        io::Write::write(&mut self.blob, bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A written object. Dropping it leaves nothing behind.
pub struct NewObject {
    url: S3Url,
    received: Received,
    clock: Clock,
}

impl NewObject {
    pub fn url(&self) -> &S3Url {
        &self.url
    }

    pub fn size(&self) -> u64 {
        self.received.body.size()
    }

    /// Makes it visible with the transaction, in place of any object of its key, and returns its ETag.
    pub fn commit(self, transaction: &mut Transaction) -> Result<String, S3Error> {
        let bucket = Bucket::find(transaction, &self.url.bucket)?;
        let object =
            Object::retaining(transaction, self.received, Attributes::default(), self.clock.now())?;
        bucket.put(transaction, &self.url.key, &object, |_| Ok(()))?;
        Ok(object.etag)
    }
}
