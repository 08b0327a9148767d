//! A store with the bucket `b`, whose tables are in the database `default`.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use lakeyard_base::{Caller, Principal, S3Url, UnixMillis, id};
use lakeyard_catalog::Catalog;
use lakeyard_iceberg::spec::{
    DataContentType, DataFileBuilder, DataFileFormat, Literal, Struct, Transform,
};
use lakeyard_iceberg::{
    Change, Commit, Committed, Entry, Error, Files, Iceberg, NewColumn, NewFile, NewTable, Result,
    Table, new_schema, parse_type,
};
use lakeyard_protocol::{Access, Authorizer, Credentials, Fault, FaultKind};
use lakeyard_s3::{NewObject, S3};
use lakeyard_store::{DataFolder, Key, Record, Store, Timers, Transaction};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

pub const WEEK: Duration = Duration::from_secs(7 * 86_400);

/// Allows all but one action on the resources that contain a text.
#[derive(Default)]
pub struct Rights(pub Mutex<Option<(&'static str, &'static str)>>);

impl Authorizer for Rights {
    fn credentials(&self, _: &str, _: Option<&str>) -> std::result::Result<Credentials, Fault> {
        Err(FaultKind::Denied.because("nobody signs requests here"))
    }

    fn authorize(&self, _: &Caller, access: &Access) -> std::result::Result<(), Fault> {
        match *self.0.lock() {
            Some((action, text)) if access.action == action && access.resource.contains(text) => {
                Err(FaultKind::Denied.because("denied"))
            }
            _ => Ok(()),
        }
    }

    fn role_arn(&self, _: &str) -> std::result::Result<Option<String>, Fault> {
        Ok(None)
    }

    fn assume(&self, _: &Caller, _: &str, _: &str) -> std::result::Result<Principal, Fault> {
        Err(FaultKind::Denied.because("there are no roles here"))
    }

    fn assume_for_service(
        &self,
        _: &'static str,
        _: &str,
        _: &str,
        _: &str,
    ) -> std::result::Result<Principal, Fault> {
        Err(FaultKind::Denied.because("there are no roles here"))
    }
}

/// As S3 stores it. Only a request can make one.
#[derive(Serialize, Deserialize)]
struct Bucket {
    id: u64,
    name: String,
    region: String,
    created: UnixMillis,
}

impl Record for Bucket {
    const SPACE: &'static str = "s3.bucket";
}

pub struct Lake {
    pub iceberg: Arc<Iceberg>,
    pub catalog: Arc<Catalog>,
    pub s3: Arc<S3>,
    pub store: Store,
    pub caller: Caller,
    pub rights: Arc<Rights>,
    pub runtime: Runtime,
    _folder: (DataFolder, tempfile::TempDir),
}

pub fn column(name: &str, ty: &str) -> NewColumn {
    NewColumn { name: name.into(), ty: parse_type(ty).unwrap(), comment: None }
}

/// A table of `id` and `part`, partitioned by the second.
pub fn new_table(name: &str, location: &str, properties: &[(&str, &str)]) -> NewTable {
    let schema = new_schema(vec![column("id", "int"), column("part", "int")]).unwrap();
    let mut new = NewTable::new("default", name, location, schema);
    new.partition_by("part", Transform::Identity).unwrap();
    new.properties = pairs(properties);
    new
}

pub fn pairs(pairs: &[(&str, &str)]) -> HashMap<String, String> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

pub fn described(path: &str, content: DataContentType, part: i32, rows: u64) -> DataFileBuilder {
    let mut file = DataFileBuilder::default();
    file.content(content).file_path(path.into()).file_format(DataFileFormat::Parquet);
    file.partition(Struct::from_iter([Some(Literal::int(part))]));
    file.record_count(rows).file_size_in_bytes(1);
    file
}

pub fn part_of(entry: &Entry) -> i32 {
    (0..).find(|&part| entry.file.partition()[0] == Some(Literal::int(part))).unwrap()
}

pub fn paths(files: &Files) -> Vec<String> {
    files.data.iter().map(|file| file.entry.file.file_path().into()).collect()
}

#[track_caller]
pub fn refusal<T>(outcome: Result<T>) -> Error {
    outcome.err().expect("it was accepted")
}

#[track_caller]
pub fn assert_conflict<T>(outcome: Result<T>, cause: &str) {
    let error = refusal(outcome);
    assert!(matches!(&error, Error::Conflict(text) if text.contains(cause)), "{error:?}");
}

impl Lake {
    pub fn new() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let folder = DataFolder::lock(&temporary.path().join("data")).unwrap();
        let (store, rights) = (Store::open(&folder).unwrap(), Arc::new(Rights::default()));
        let catalog = Catalog::new(store.clone(), rights.clone());
        let s3 = S3::new(store.clone(), rights.clone());
        let lake = Self {
            iceberg: Iceberg::new(store.clone(), catalog.clone(), s3.clone()),
            caller: Caller::new(Principal::Root, "us-east-1"),
            runtime: tokio::runtime::Builder::new_current_thread().build().unwrap(),
            catalog,
            s3,
            store,
            rights,
            _folder: (folder, temporary),
        };
        let (name, region) = ("b".into(), "us-east-1".into());
        let bucket = Bucket { id: 1, name, region, created: UnixMillis(0) };
        lake.write(move |transaction| transaction.put(&Key::new().tail("b"), &bucket).unwrap());
        lake
    }

    pub fn write(&self, work: impl FnOnce(&mut Transaction) + Send + 'static) {
        let write = self.store.write(|transaction| {
            work(transaction);
            Result::Ok(())
        });
        self.runtime.block_on(write).unwrap();
    }

    pub fn wait(&self, span: Duration) {
        // What happened in this very millisecond would not be older than the jump.
        std::thread::sleep(Duration::from_millis(3));
        self.runtime.block_on(Timers::new(&self.store).advance_clock(span)).unwrap();
    }

    pub fn object(&self, path: &str, bytes: &[u8]) -> NewObject {
        let mut writer = self.s3.writer(&self.caller, path.parse().unwrap()).unwrap();
        writer.write_all(bytes).unwrap();
        writer.finish().unwrap()
    }

    pub fn put(&self, path: &str, bytes: &[u8]) {
        let object = self.object(path, bytes);
        self.write(|transaction| drop(object.commit(transaction).unwrap()));
    }

    pub fn get(&self, path: &str) -> Vec<u8> {
        let snapshot = self.store.snapshot();
        let object = self.s3.head(&snapshot, &self.caller, &path.parse().unwrap()).unwrap();
        let body = self.s3.open(&snapshot, &self.caller, &object).unwrap();
        body.read_blocking(0..body.size()).unwrap().into()
    }

    pub fn delete(&self, path: &str) {
        let (s3, caller, url) = (self.s3.clone(), self.caller.clone(), path.parse().unwrap());
        self.write(move |transaction| s3.delete(transaction, &caller, &url).unwrap());
    }

    pub fn listing(&self) -> BTreeSet<String> {
        let snapshot = self.store.snapshot();
        let objects = self.s3.list(&snapshot, &self.caller, &S3Url::new("b", "")).unwrap();
        objects.map(|object| object.unwrap().url.to_string()).collect()
    }

    pub fn commit(&self, commit: Commit) -> Result<Committed> {
        self.runtime.block_on(self.iceberg.commit(&self.caller, commit))
    }

    #[track_caller]
    pub fn done(&self, commit: Commit) -> Table {
        self.commit(commit).unwrap().table.unwrap()
    }

    pub fn create_from(&self, new: NewTable) -> Table {
        self.done(Commit::create(self.iceberg.stage(&self.caller, new).unwrap()))
    }

    pub fn create(&self, name: &str, properties: &[(&str, &str)]) -> Table {
        self.create_from(new_table(name, &format!("s3://b/{name}"), properties))
    }

    pub fn load(&self, name: &str) -> Result<Table> {
        self.iceberg.table(&self.store.snapshot(), &self.caller, "default", name)
    }

    pub fn files_at(&self, table: &Table, snapshot_id: Option<i64>) -> Result<Arc<Files>> {
        self.iceberg.files(&self.store.snapshot(), &self.caller, table, snapshot_id)
    }

    pub fn files(&self, table: &Table) -> Arc<Files> {
        self.files_at(table, table.metadata().current_snapshot_id()).unwrap()
    }

    /// Adds a file to the change, and gives its path. One with a target deletes rows of that file.
    pub fn add(
        &self,
        table: &Table,
        change: &mut Change,
        (part, rows): (i32, usize),
        target: Option<&Entry>,
    ) -> String {
        let path = table.data_folder().unwrap().join(&id::uuid()).to_string();
        let content = target.map_or(DataContentType::Data, |_| DataContentType::PositionDeletes);
        let mut file = described(&path, content, part, rows as u64);
        file.referenced_data_file(target.map(|target| target.file.file_path().into()));
        change.objects.push(self.object(&path, b"x"));
        change.added.push(NewFile { spec_id: 0, file: file.build().unwrap() });
        path
    }

    pub fn appending(&self, table: &Table, part: i32) -> Commit {
        let mut change = Change::default();
        self.add(table, &mut change, (part, 1), None);
        Commit::change(table.clone(), change)
    }

    pub fn append(&self, table: &Table, part: i32) -> Table {
        self.done(self.appending(table, part))
    }

    /// Removes all of its files.
    pub fn empty(&self, table: &Table) -> Table {
        let removed = self.files(table).data.iter().map(|file| file.entry.clone()).collect();
        self.done(Commit::change(table.clone(), Change { removed, ..Change::default() }))
    }

    /// Every file that the table needs or logs.
    pub fn needed(&self, table: &Table) -> BTreeSet<String> {
        let log = table.metadata().metadata_log().iter().map(|it| it.metadata_file.clone());
        let mut needed: BTreeSet<_> =
            log.chain(table.metadata_location().map(Into::into)).collect();
        for snapshot in table.snapshots() {
            let id = snapshot.snapshot_id();
            let manifests = self.iceberg.manifests(&self.store.snapshot(), &self.caller, table, id);
            needed.insert(snapshot.manifest_list().into());
            needed.extend(manifests.unwrap().iter().map(|it| it.manifest_path.clone()));
            let files = self.files_at(table, Some(id)).unwrap();
            needed.extend(paths(&files));
            needed.extend(files.deletes.iter().map(|it| it.file.file_path().into()));
        }
        needed
    }
}
