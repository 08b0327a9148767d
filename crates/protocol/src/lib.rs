//! The front door: verify the signature, route by its signing name, decode, validate,
//! authorize, run, encode.
//!
//! - [`FrontDoor`] does that for every [`Api`], and [`serve`] puts it on a socket.
//! - A service implements [`Service`], and [`Operation`] for each of its generated requests.
//! - The Iceberg REST catalog has no AWS model, so its operations take a [`PlainCall`].
//! - [`Authorizer`] is what identity provides: secrets, roles and decisions on each [`Access`].
//! - `tags` gives an [`Access`] the condition keys of tags, and has [`check_tags`].
//! - [`Fault`] is a refusal that any service can meet. [`ApiError`] is any error as AWS names it.
//! - [`wire`] has the shapes that generated code is made of, and their codecs.
//! - [`Upload`], [`Download`] and [`Checksum`] are streamed bodies and their integrity.
//! - [`paging`] cuts a list into pages.
//! - [`sign`] signs requests, for the client commands.

mod api;
mod auth;
mod authorizer;
mod body;
mod error;
mod front_door;
pub mod paging;
mod plain;
mod route;
mod server;
mod stall;
mod tags;
mod target;
pub mod wire;

pub use api::{Api, Model, Operation, Protocol, Request, Service};
pub use auth::{Signer, UNSIGNED_PAYLOAD, sign};
pub use authorizer::{Access, Authorizer, Credentials};
pub use body::{Algorithm, Checksum, Download, Hasher, Upload};
pub use error::{ApiError, Fault, FaultKind};
pub use front_door::{DoorOptions, FrontDoor};
pub use plain::PlainCall;
pub use route::Route;
pub use server::serve;
pub use tags::{TAGS_MAX, check_tags};
pub use target::{encode_component, encode_path};
