//! The store's promises, on a simulated disk and on the real one.

mod durability;
mod folder;
mod raw;
mod records;
mod sim_disk;
mod timers;

use futures::executor::block_on;
use serde::{Deserialize, Serialize};

use crate::transaction::{Garbage, References};
use crate::{Body, Content, Key, Record, Store, StoreError, Transaction, sweep};

/// A named content, as S3 keeps one.
#[derive(Serialize, Deserialize)]
struct Object(Content);

impl Record for Object {
    const SPACE: &'static str = "test.object";
}

fn key(name: &str) -> Key<Object> {
    Key::new().text(name)
}

fn set(transaction: &mut Transaction, name: &str, body: Option<&Body>) -> Result<(), StoreError> {
    if let Some(Object(old)) = transaction.get(&key(name))? {
        transaction.release(&old)?;
        transaction.delete(&key(name));
    }
    let Some(body) = body else { return Ok(()) };
    let content = transaction.retain(body)?;
    transaction.put(&key(name), &Object(content))
}

impl Store {
    fn link(&self, name: &'static str, body: Option<Body>) -> Result<(), StoreError> {
        block_on(self.write(move |transaction| set(transaction, name, body.as_ref())))
    }

    fn put(&self, name: &'static str, bytes: &[u8]) -> Result<(), StoreError> {
        let mut writer = self.blob_writer();
        bytes.chunks(100_000).try_for_each(|chunk| writer.write(chunk))?;
        self.link(name, Some(writer.finish()?))
    }

    fn body(&self, name: &str) -> Option<Body> {
        let snapshot = self.snapshot();
        snapshot.get(&key(name)).unwrap().map(|object| self.open_body(object.0, &snapshot))
    }

    fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        self.body(name).map(|body| body.read_blocking(0..u64::MAX).unwrap().into())
    }

    fn sweep(&self) -> Result<(), StoreError> {
        sweep::find_leftovers(&self.shared)?;
        sweep::sweep(&self.shared)
    }

    /// After a sweep, the blobs on disk are exactly those that objects refer to.
    fn assert_nothing_leaks(&self) {
        self.sweep().unwrap();
        let snapshot = self.snapshot();
        let objects = snapshot.scan(&Key::<Object>::new()).map(Result::unwrap);
        let mut ids: Vec<_> = objects.flat_map(|o| o.0.blob_ids().collect::<Vec<_>>()).collect();
        let counts = snapshot.scan(&Key::<References>::new()).map(|count| count.unwrap().0);
        assert_eq!(counts.sum::<u64>(), ids.len() as u64);
        ids.sort();
        ids.dedup();
        let files = self.shared.disk.list_blobs().unwrap().len();
        assert_eq!(files + snapshot.pairs(&[0], &[0]).count(), ids.len());
        assert_eq!(snapshot.scan(&Key::<Garbage>::new()).count(), 0);
    }
}

fn pattern(seed: u8, length: usize) -> Vec<u8> {
    (0..length).map(|at| (at % 251) as u8 ^ seed).collect()
}
