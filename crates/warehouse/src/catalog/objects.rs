//! The catalog's objects, as they are stored. Relations are in `relation`.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakeyard_base::UnixMillis;
use serde::{Deserialize, Serialize};

use super::{Acl, ColumnType, Relation};

/// Names an object within its namespace for good: none is used twice.
pub type Oid = u32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    pub oid: Oid,
    pub name: String,
    /// The MD5 of the password followed by the name, in hex. With none, no password logs in.
    pub password_md5: Option<String>,
    pub is_superuser: bool,
    pub creates_databases: bool,
    pub valid_until: Option<UnixMillis>,
    pub connection_limit: Option<u32>,
    pub session_timeout_seconds: Option<u32>,
    /// Whether system tables show the user the rows of others.
    pub sees_all_logs: bool,
    pub external_id: Option<String>,
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Database {
    pub oid: Oid,
    pub name: String,
    pub owner: Oid,
    pub acl: Acl,
    pub comment: Option<String>,
    pub isolation: Isolation,
    pub collation: Collation,
    pub connection_limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Isolation {
    #[default]
    Snapshot,
    Serializable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Collation {
    #[default]
    CaseSensitive,
    CaseInsensitive,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    pub oid: Oid,
    pub database: Oid,
    pub name: String,
    pub owner: Oid,
    pub acl: Acl,
    pub comment: Option<String>,
    pub quota_megabytes: Option<u64>,
    pub external: Option<ExternalSchema>,
    /// The process id of the connection whose temporary relations it holds. Such a schema and all
    /// in it are never stored.
    #[serde(skip)]
    pub temporary_of: Option<i32>,
}

/// A database of the Glue Data Catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExternalSchema {
    pub database: String,
    /// As written: `default`, or a chain of ARNs.
    pub iam_role: String,
    pub region: Option<String>,
}

/// A function or a stored procedure. Its name and its input types together are unique in a schema.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Routine {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub acl: Acl,
    pub comment: Option<String>,
    pub kind: RoutineKind,
    pub arguments: Vec<Argument>,
    /// A procedure has none.
    pub returns: Option<ColumnType>,
    /// In lower case, such as `sql` or `plpgsql`.
    pub language: String,
    pub volatility: Volatility,
    pub body: String,
    /// SECURITY DEFINER.
    pub runs_as_owner: bool,
    pub is_nonatomic: bool,
    /// What its SET clause sets while it runs.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RoutineKind {
    #[default]
    Function,
    Procedure,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Volatility {
    #[default]
    Volatile,
    Stable,
    Immutable,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    pub name: Option<String>,
    pub mode: ArgumentMode,
    pub ty: ColumnType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArgumentMode {
    In,
    Out,
    InOut,
}

impl Routine {
    /// The types that tell overloads apart: those of the inputs, without their lengths.
    pub fn signature(&self) -> Vec<ColumnType> {
        let inputs = self.arguments.iter().filter(|argument| argument.mode != ArgumentMode::Out);
        inputs.map(|argument| argument.ty.without_size()).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Object {
    User(Arc<User>),
    Database(Arc<Database>),
    Schema(Arc<Schema>),
    Relation(Arc<Relation>),
    Routine(Arc<Routine>),
}

macro_rules! objects {
    ($($kind:ident),+) => {
        $(
            impl From<$kind> for Object {
                fn from(object: $kind) -> Self {
                    Self::$kind(Arc::new(object))
                }
            }
        )+

        impl Object {
            pub fn oid(&self) -> Oid {
                match self {
                    $(Self::$kind(object) => object.oid,)+
                }
            }

            pub fn name(&self) -> &str {
                match self {
                    $(Self::$kind(object) => &object.name,)+
                }
            }

            /// Whether both are one version of one object.
            pub(crate) fn is(&self, other: &Self) -> bool {
                match (self, other) {
                    $((Self::$kind(one), Self::$kind(other)) => Arc::ptr_eq(one, other),)+
                    _ => false,
                }
            }
        }
    };
}
objects!(User, Database, Schema, Relation, Routine);

impl Object {
    /// Its database or schema.
    pub fn parent(&self) -> Option<Oid> {
        match self {
            Self::User(_) | Self::Database(_) => None,
            Self::Schema(schema) => Some(schema.database),
            Self::Relation(relation) => Some(relation.schema),
            Self::Routine(routine) => Some(routine.schema),
        }
    }

    /// Its owner and what has been granted on it. A user has neither.
    pub fn rights(&self) -> Option<(Oid, &Acl)> {
        match self {
            Self::User(_) => None,
            Self::Database(it) => Some((it.owner, &it.acl)),
            Self::Schema(it) => Some((it.owner, &it.acl)),
            Self::Relation(it) => Some((it.owner, &it.acl)),
            Self::Routine(it) => Some((it.owner, &it.acl)),
        }
    }

    /// What messages call it, such as `materialized view`.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::User(_) => "user",
            Self::Database(_) => "database",
            Self::Schema(_) => "schema",
            Self::Relation(relation) => relation.noun(),
            Self::Routine(routine) if routine.kind == RoutineKind::Function => "function",
            Self::Routine(_) => "procedure",
        }
    }
}
