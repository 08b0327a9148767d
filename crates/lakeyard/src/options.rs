//! The server's settings.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use clap::builder::BoolishValueParser;

#[derive(clap::Args)]
pub struct ServeOptions {
    /// The data folder, which is made if it is missing
    #[arg(long, env = "LAKEYARD_DATA", default_value = lakeyard_cli::DEFAULT_DATA, value_name = "DIR")]
    pub data: PathBuf,
    /// The port of every AWS API; 0 picks a free one
    #[arg(long, env = "LAKEYARD_PORT", default_value_t = 4566)]
    pub port: u16,
    /// The port of Redshift's wire protocol; 0 picks a free one [default: 5439 if it is free]
    #[arg(long, env = "LAKEYARD_PG_PORT", value_name = "PORT")]
    pub pg_port: Option<u16>,
    /// The address to listen on; any but loopback needs --allow-plain-text
    #[arg(long, env = "LAKEYARD_BIND", default_value_t = Ipv4Addr::LOCALHOST.into(), value_name = "ADDRESS")]
    pub bind: IpAddr,
    /// Serve other machines without encryption, as on a container's private network
    #[arg(long, env = "LAKEYARD_ALLOW_PLAIN_TEXT", value_parser = BoolishValueParser::new())]
    pub allow_plain_text: bool,
    /// A host name under which BUCKET.NAME addresses a bucket, as under localhost, and for which
    /// Redshift's certificate is valid
    #[arg(long, env = "LAKEYARD_DOMAIN", value_delimiter = ',', value_name = "NAME")]
    pub domain: Vec<String>,
    /// The memory that queries may use together [default: 60% of the machine's]
    #[arg(long, env = "LAKEYARD_QUERY_MEMORY_MIB", value_name = "MIB", value_parser = clap::value_parser!(u32).range(16..))]
    pub query_memory_mib: Option<u32>,
    /// Refuse S3's signature version 2, with which boto3 presigns by default
    #[arg(long, env = "LAKEYARD_NO_SIGV2", value_parser = BoolishValueParser::new())]
    pub no_sigv2: bool,
    /// Lift the limits that are mere quotas on AWS, such as 100 partitions a write
    #[arg(long, env = "LAKEYARD_NO_AWS_QUOTAS", value_parser = BoolishValueParser::new())]
    pub no_aws_quotas: bool,
    /// Throttle a DynamoDB partition key at 3,000 read or 1,000 write units a second, as AWS does
    #[arg(long, env = "LAKEYARD_DYNAMODB_HOT_PARTITIONS", value_parser = BoolishValueParser::new())]
    pub dynamodb_hot_partitions: bool,
    /// Let root move the service clock forward, with `lakeyard clock advance`
    #[arg(long, env = "LAKEYARD_TEST_CLOCK", value_parser = BoolishValueParser::new())]
    pub test_clock: bool,
}

impl ServeOptions {
    pub fn query_memory_bytes(&self) -> usize {
        if let Some(mib) = self.query_memory_mib {
            return (mib as usize) << 20;
        }
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let total =
            system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        total as usize / 10 * 6
    }
}
