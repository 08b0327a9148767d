//! Builds the services, each from those below it.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use lakeyard_athena::{Athena, AthenaOptions};
use lakeyard_catalog::Catalog;
use lakeyard_dynamodb::{DynamoDb, DynamoOptions};
use lakeyard_engine::{Engine, EngineConfig};
use lakeyard_glue::Glue;
use lakeyard_iceberg_rest::RestCatalog;
use lakeyard_identity::{Identity, RootKeys};
use lakeyard_load::Loader;
use lakeyard_protocol::{Api, Authorizer, DoorOptions, FrontDoor, Model, Protocol, Route};
use lakeyard_redshift::{Parts, Redshift};
use lakeyard_redshift_api::{RedshiftApi, RedshiftApiOptions};
use lakeyard_s3::S3;
use lakeyard_secrets::Secrets;
use lakeyard_store::{DataFolder, Store, Timers};
use lakeyard_tables::Lake;

use crate::admin::{self, Admin};
use crate::keys::{Keys, secrets_key};
use crate::options::ServeOptions;

/// Our own routes, under `/_lakeyard/`.
static OWN: LazyLock<Model> = LazyLock::new(|| Model {
    signing_name: "lakeyard",
    protocol: Protocol::RestJson,
    namespace: None,
    invalid_input: "ValidationException",
    internal_error: "InternalFailure",
    routes: admin::ROUTES
        .into_iter()
        .chain(lakeyard_glue::ROUTES)
        .chain(lakeyard_load::ROUTES)
        .collect::<Vec<Route>>()
        .leak(),
});

pub async fn wire(
    options: &ServeOptions,
    folder: &DataFolder,
    store: &Store,
    keys: &Keys,
    pg_address: SocketAddr,
) -> Result<(FrontDoor, Arc<Timers>, Arc<Redshift>)> {
    let mut timers = Timers::new(store);
    let root = RootKeys {
        access_key_id: keys.access_key_id.clone(),
        secret_access_key: keys.secret_access_key.clone(),
    };
    let identity = Identity::new(store.clone(), root, &mut timers);
    let authorizer: Arc<dyn Authorizer> = identity.clone();
    let s3 = S3::new(store.clone(), authorizer.clone());
    let secrets =
        Secrets::new(store.clone(), authorizer.clone(), &secrets_key(folder)?, &mut timers);
    let limits = DynamoOptions {
        aws_quotas: !options.no_aws_quotas,
        hot_partitions: options.dynamodb_hot_partitions,
    };
    let dynamodb =
        DynamoDb::start(store.clone(), authorizer.clone(), s3.clone(), limits, &mut timers).await?;
    let catalog = Catalog::new(store.clone(), authorizer.clone());
    let lake = Lake::new(store.clone(), catalog.clone(), s3.clone());
    let engine =
        Arc::new(Engine::new(EngineConfig::new(options.query_memory_bytes(), folder.scratch())));
    let glue = Glue::start(
        authorizer.clone(),
        lake.clone(),
        dynamodb.clone(),
        engine.clone(),
        &mut timers,
    )
    .await?;
    let quotas = AthenaOptions { aws_quotas: !options.no_aws_quotas };
    let athena =
        Athena::start(authorizer.clone(), lake.clone(), engine.clone(), quotas, &mut timers)
            .await?;
    let parts = Parts {
        store: store.clone(),
        lake: lake.clone(),
        dynamodb: dynamodb.clone(),
        engine: engine.clone(),
        authorizer: authorizer.clone(),
        aws_quotas: !options.no_aws_quotas,
    };
    let redshift = Redshift::start(parts, &keys.db_password, &mut timers).await?;
    let reached = RedshiftApiOptions {
        host: pg_address.ip().to_string(),
        port: pg_address.port(),
        aws_quotas: !options.no_aws_quotas,
    };
    let redshift_api = RedshiftApi::new(
        store.clone(),
        authorizer.clone(),
        redshift.clone(),
        secrets.clone(),
        reached,
        &mut timers,
    );

    let (timers, mut own) = (Arc::new(timers), Api::new(&OWN));
    glue.register(&mut own);
    Loader::new(store.clone(), authorizer.clone(), lake.clone(), s3.clone(), engine)
        .register(&mut own);
    let test_clock = options.test_clock.then(|| timers.clone());
    Admin { store: store.clone(), dynamodb: dynamodb.clone(), test_clock }.register(&mut own);

    let rest = RestCatalog::new(store.clone(), authorizer.clone(), catalog, lake.iceberg.clone());
    let apis = [secrets.api(), dynamodb.api(), glue.api(), rest.api(), athena.api(), own];
    let others = identity.apis().into_iter().chain(redshift_api.apis()).chain(apis).collect();
    let domains = options.domain.iter().cloned().chain(["localhost".into()]).collect();
    let door = FrontDoor::new(
        s3.api(),
        others,
        authorizer,
        DoorOptions { domains, allow_sigv2: !options.no_sigv2 },
    );
    Ok((door, timers, redshift))
}
