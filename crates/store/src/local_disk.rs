//! The real disk: fjall for records and small blobs, and one file for each large blob.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use fjall::config::{CompressionPolicy, PartitioningPolicy};
use fjall::{
    CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode, Readable, Slice,
};

use crate::blob::BlobId;
use crate::disk::{BODY_PREFIX, BlobFile, Changes, Disk, Pairs, RAW_PREFIX, Records, Span};
use crate::folder::{create_private_directory, sync_directory};
use crate::{DataFolder, StoreError};

const MIB: u64 = 1 << 20;
const SHARDS: u8 = 64;

pub(crate) struct LocalDisk {
    database: Database,
    trees: Trees,
    blobs: PathBuf,
    /// Holds the folder's lock for as long as anything can write.
    _folder: DataFolder,
}

/// Small blobs and raw spaces have trees of their own, so that reads of records never meet them.
#[derive(Clone)]
struct Trees {
    records: Keyspace,
    bodies: Keyspace,
    raw: Keyspace,
}

impl Trees {
    fn of(&self, key: &[u8]) -> &Keyspace {
        match key.first() {
            Some(&BODY_PREFIX) => &self.bodies,
            Some(&RAW_PREFIX) => &self.raw,
            _ => &self.records,
        }
    }
}

impl LocalDisk {
    pub fn open(folder: DataFolder) -> Result<Self, StoreError> {
        let (records, blobs) = (folder.path().join("records"), folder.path().join("blobs"));
        if !records.try_exists()? {
            // Blobs come after records, and with no records the sweep would delete them all.
            if blobs.try_exists()? {
                return Err(StoreError::Corrupt(format!("{} is missing", records.display())));
            }
            // A first start that is cut short must leave no half-made database behind.
            let draft = folder.scratch().join("records");
            create_private_directory(&draft)?;
            drop(open_database(&draft)?);
            fs::rename(draft, &records)?;
            sync_directory(folder.path())?;
        }
        for shard in 0..SHARDS {
            create_private_directory(&blobs.join(format!("{shard:02x}")))?;
        }
        sync_directory(&blobs)?;
        sync_directory(folder.path())?;
        let (database, trees) = open_database(&records)?;
        Ok(Self { database, trees, blobs, _folder: folder })
    }

    fn shard(&self, id: BlobId) -> PathBuf {
        self.blobs.join(format!("{:02x}", id.0 as u8 % SHARDS))
    }

    fn blob(&self, id: BlobId) -> PathBuf {
        self.shard(id).join(id.to_string())
    }
}

fn open_database(path: &Path) -> Result<(Database, Trees), StoreError> {
    let database = Database::builder(path)
        .cache_size(32 * MIB)
        .journal_compression(CompressionType::None)
        .max_journaling_size(64 * MIB)
        .open()?;
    let options = || KeyspaceCreateOptions::default().max_memtable_size(16 * MIB);
    let records = database.keyspace("records", options)?;
    let bodies = database.keyspace("bodies", || {
        options().data_block_compression_policy(CompressionPolicy::disabled())
    })?;
    // This tree outgrows the cache. Its filters and indexes are cut into small
    // blocks, so that a read which misses the cache loads a few KiB, however large the tree is.
    let raw = database.keyspace("raw", || {
        options()
            .max_memtable_size(32 * MIB)
            .filter_block_partitioning_policy(PartitioningPolicy::all(true))
            .index_block_partitioning_policy(PartitioningPolicy::all(true))
            .data_block_compression_policy(CompressionPolicy::disabled())
    })?;
    Ok((database, Trees { records, bodies, raw }))
}

impl Disk for LocalDisk {
    fn records(&self) -> Box<dyn Records> {
        Box::new(LocalRecords { snapshot: self.database.snapshot(), trees: self.trees.clone() })
    }

    fn write_records(&self, changes: Changes) -> Result<(), StoreError> {
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        for (key, value) in changes {
            let tree = self.trees.of(&key);
            match value {
                Some(value) => batch.insert(tree, key, value),
                None => batch.remove(tree, key),
            }
        }
        Ok(batch.commit()?)
    }

    fn create_blob(&self, id: BlobId) -> Result<Box<dyn BlobFile>, StoreError> {
        let file = File::create_new(self.blob(id))?;
        Ok(Box::new(LocalFile { file, length: 0, started: 0 }))
    }

    fn sync_blob_name(&self, id: BlobId) -> Result<(), StoreError> {
        Ok(sync_directory(&self.shard(id))?)
    }

    fn read_blob(&self, id: BlobId, spans: [Span; 2]) -> Result<[Vec<u8>; 2], StoreError> {
        let mut file = File::open(self.blob(id))?;
        let mut read = |span: Span| {
            let mut bytes = Vec::with_capacity(span.length);
            file.seek(SeekFrom::Start(span.offset))?;
            if (&mut file).take(span.length as u64).read_to_end(&mut bytes)? < span.length {
                return Err(StoreError::Corrupt(format!("blob {id} is cut short")));
            }
            Ok(bytes)
        };
        Ok([read(spans[0])?, read(spans[1])?])
    }

    fn remove_blob(&self, id: BlobId) -> Result<(), StoreError> {
        match fs::remove_file(self.blob(id)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn list_blobs(&self) -> Result<Vec<BlobId>, StoreError> {
        let mut ids = Vec::new();
        for shard in 0..SHARDS {
            for file in fs::read_dir(self.shard(BlobId(shard.into())))? {
                let name = file?.file_name();
                ids.extend(u128::from_str_radix(&name.to_string_lossy(), 16).map(BlobId));
            }
        }
        Ok(ids)
    }

    fn free_bytes(&self) -> Result<u64, StoreError> {
        let status = rustix::fs::statvfs(&self.blobs).map_err(io::Error::from)?;
        Ok(status.f_bavail.saturating_mul(status.f_frsize))
    }
}

struct LocalRecords {
    snapshot: fjall::Snapshot,
    trees: Trees,
}

impl Records for LocalRecords {
    fn get(&self, key: &[u8]) -> Result<Option<Slice>, StoreError> {
        Ok(self.snapshot.get(self.trees.of(key), key)?)
    }

    fn range(&self, start: &[u8], end: &[u8]) -> Pairs<'_> {
        let pairs = self.snapshot.range(self.trees.of(start), start..end);
        Box::new(pairs.map(|pair| Ok(pair.into_inner()?)))
    }

    fn range_back(&self, start: &[u8], end: &[u8]) -> Pairs<'_> {
        let pairs = self.snapshot.range(self.trees.of(start), start..end).rev();
        Box::new(pairs.map(|pair| Ok(pair.into_inner()?)))
    }
}

struct LocalFile {
    file: File,
    length: u64,
    /// How much of the file the system has been asked to write out.
    started: u64,
}

impl BlobFile for LocalFile {
    fn append(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        self.file.write_all(bytes)?;
        self.length += bytes.len() as u64;
        if self.length - self.started >= 4 * MIB {
            // This advice starts writing dirty pages, which leaves the last sync little to do.
            #[cfg(target_os = "linux")]
            rustix::fs::fadvise(&self.file, self.started, None, rustix::fs::Advice::DontNeed)
                .map_err(io::Error::from)?;
            self.started = self.length;
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<(), StoreError> {
        Ok(self.file.sync_data()?)
    }
}
